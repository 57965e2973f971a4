"""Linear models, SVMs, and the operators of ai.onnx.ml that prepare numeric features."""

import numpy as np
import onnx
import pytest

from tests.harness import EXACT, RefusedError, noise, run_onnxcc
from tests.operators.ml import PROBIT_CLOSE, TRANSFORMS, check_on_the_evaluator, ml, ml_model, table

KERNELS = {"LINEAR": 0, "POLY": 3, "RBF": 0, "SIGMOID": 0}
TYPES = [np.float64, np.int32, np.int64]


def floats(*shape, scale=1.0, seed=0):
    return (noise(*shape, seed=seed) * scale).ravel().tolist()


def linear_classifier(labels, scores, scale=1.0, **extra):
    intercepts = [0.5 + number for number in floats(scores, scale=scale)]
    weights = {"coefficients": floats(scores, 4, scale=scale), "intercepts": intercepts}
    return ml("LinearClassifier", classlabels_ints=labels, **weights, **extra)


def svc(counts, kernel="RBF", gamma=0.3, has_probabilities=False, **extra):
    classes, vectors = len(counts), sum(counts)
    pairs = classes * (classes - 1) // 2
    if has_probabilities:
        extra |= {"prob_a": floats(pairs, seed=1, scale=3), "prob_b": floats(pairs, seed=2)}
    attributes = {
        "classlabels_ints": [10 * number for number in range(classes)],
        "kernel_type": kernel,
        "kernel_params": [gamma, 0.5, KERNELS[kernel]],
        "vectors_per_class": counts,
        "support_vectors": floats(vectors, 4),
        "coefficients": floats(classes - 1, vectors),
        "rho": floats(pairs, scale=0.1),
    }
    return ml("SVMClassifier", **attributes | extra)


def svr(kernel="RBF", parameters=(0.3, 0.5, 2.0), vectors=None, **extra):
    vectors = noise(7, 4) if vectors is None else vectors
    return ml(
        "SVMRegressor",
        kernel_type=kernel,
        kernel_params=parameters,
        n_supports=len(vectors),
        support_vectors=vectors.ravel().tolist(),
        coefficients=floats(len(vectors)),
        rho=[0.25],
        **extra,
    )


def test_linear_models_and_svms(check):
    inputs = {"x": noise(21, 4)}
    nodes = [linear_classifier([3, 1, 2], 3, post_transform="SOFTMAX"), svc([3, 4, 2]), svr()]
    nodes.append(ml("LinearRegressor", targets=2, coefficients=floats(2, 4), intercepts=floats(2)))
    check(ml_model(nodes, inputs), inputs)


def test_probabilities_of_an_svm(check):
    inputs = {"x": noise(21, 4)}
    check(ml_model([svc([3, 4, 2, 5], has_probabilities=True)], inputs), inputs)


@pytest.mark.full
def test_a_narrow_rbf_kernel_does_not_cancel(check):
    vectors = noise(7, 4) * 100
    inputs = {"x": np.concatenate([vectors + noise(7, 4, seed=1) / 10, table(8, 4)])}
    far = {"x": np.concatenate([noise(5, 4) + 1000, table(8, 4)])}
    check(ml_model([svr(parameters=[10.0, 0, 0], vectors=vectors)], inputs), inputs)
    check(ml_model([svr(vectors=noise(7, 4) + 1000)], far), far)


def test_linear_models_with_each_transform(tmp_path):
    nodes = []
    for name in TRANSFORMS:
        extra = {"post_transform": name}
        nodes += [linear_classifier(list(range(n)), n, 0.1, **extra) for n in (2, 3)]
        for count in (1, 3):
            weights = {"coefficients": floats(count, 4, scale=0.1), "intercepts": [0.8] * count}
            nodes.append(ml("LinearRegressor", targets=count, **weights, **extra))
    nodes += [linear_classifier([5, 7], 1, post_transform=name) for name in TRANSFORMS[:4]]
    nodes.append(ml("LinearRegressor", coefficients=floats(4)))
    check_on_the_evaluator(nodes, {"x": noise(9, 4)}, tmp_path, PROBIT_CLOSE)


def test_svms_of_each_kind(tmp_path):
    nodes = [svc(counts, kernel) for kernel in KERNELS for counts in ([3, 4], [2, 0, 3, 1])]
    nodes += [svc([3, 4], post_transform=name) for name in TRANSFORMS[1:4]]
    nodes += [svc([3, 4, 2], post_transform=name) for name in TRANSFORMS[1:4]]
    nodes += [svc(counts, has_probabilities=True) for counts in ([3, 4], [2] * 9)]
    nodes += [svr(kernel) for kernel in KERNELS]
    nodes += [svr("POLY", [0.3, 0.5, 4]), svr(one_class=1), svr(post_transform="LOGISTIC")]
    primal = {"kernel_params": [0.0, 0, 0], "rho": [0.1]}
    nodes.append(ml("SVMRegressor", coefficients=floats(4), **primal))
    for weights in (noise(2, 4), abs(noise(2, 4)), noise(3, 4)):
        own = {"coefficients": weights.ravel().tolist(), "classlabels_ints": range(len(weights))}
        nodes.append(ml("SVMClassifier", **own, **primal))
    check_on_the_evaluator(nodes, {"x": noise(30, 4)}, tmp_path)


def preparations():
    nodes = [ml("Normalizer", norm=norm) for norm in ("MAX", "L1", "L2")]
    nodes += [ml("Scaler", offset=floats(n), scale=floats(n, seed=1)) for n in (1, 4)]
    return [*nodes, ml("FeatureVectorizer", "x", "x", "x", inputdimensions=[2, 6, 4])]


def test_preparing_features(check):
    x = np.concatenate([table(9, 4, special=[np.nan, 0]), np.zeros((1, 4), np.float32)])
    inputs = {"x": x, "picks": np.int64([[3, 0], [0, 1]])}
    nodes = [*preparations(), ml("ArrayFeatureExtractor", "x", "picks")]
    for replaced, count in [(np.nan, 4), (0.0, 1)]:
        nodes.append(
            ml("Imputer", replaced_value_float=replaced, imputed_value_floats=floats(count))
        )
    check(ml_model(nodes, inputs), inputs)


@pytest.mark.parametrize("dtype", TYPES)
def test_other_types_of_input(dtype, tmp_path):
    nodes = [*preparations(), linear_classifier([1, 2, 3], 3), svc([3, 4, 2], gamma=0.01)]
    check_on_the_evaluator(nodes, {"x": noise(9, 4, dtype=dtype)}, tmp_path)


def test_a_vector_is_one_row(tmp_path):
    nodes = [*preparations(), linear_classifier([1, 2, 3], 3), svc([3, 4, 2])]
    nodes.append(ml("ArrayFeatureExtractor", "x", "picks"))
    check_on_the_evaluator(nodes, {"x": noise(4), "picks": np.int64([2, 1])}, tmp_path)


@pytest.mark.full
def test_integers_that_onnx_runtime_does_not_take(check):
    x = noise(5, 4, dtype=np.int32)
    nodes = [ml("Binarizer", threshold=-1.5)]
    nodes.append(ml("Imputer", replaced_value_int64=int(x[0, 1]), imputed_value_int64s=range(4)))
    want = [np.int32(x > -1.5), np.where(x == x[0, 1], np.arange(4, dtype=np.int32), x)]
    check(ml_model(nodes, {"x": x}, outputs=want), {"x": x}, want=want, tolerance=EXACT)


@pytest.mark.parametrize(
    ("node", "message"),
    [
        (ml("LinearRegressor", targets=3, coefficients=floats(8)), "do not make 3 rows"),
        (ml("LinearRegressor", coefficients=floats(5)), "the features of the input and the model"),
        (ml("LinearClassifier", coefficients=floats(4)), "it has no class labels"),
        (ml("Scaler", scale=floats(3)), "the length of 'scale'"),
        (ml("FeatureVectorizer", inputdimensions=[-1]), "out of range"),
        (svc([3, 4], rho=[1.0, 2.0]), "'rho' has 2 numbers"),
        (svc([3, 4], prob_a=[1.0]), "'prob_b' has 0 numbers"),
        (svc([3, 4], vectors_per_class=[8, -1]), "out of range"),
        (svc([3, 4], coefficients=[1.0]), "'coefficients'"),
        (svr(parameters=[1.0]), "'kernel_params' has 1 elements"),
    ],
    ids=lambda value: getattr(value, "op_type", ""),
)
def test_attributes_that_do_not_fit_are_refused(node, message, tmp_path):
    onnx.save(ml_model([node], {"x": noise(2, 4)}, outputs=[]), tmp_path / "m.onnx")
    with pytest.raises(RefusedError, match=message):
        run_onnxcc(tmp_path / "m.onnx", "--dump", "import")
