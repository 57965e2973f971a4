"""Tree ensembles: what the operators mean, and the sizes at which their schedules change."""

import re

import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from onnx.helper import make_attribute

import onnxcc
from tests.harness import EXACT, RefusedError, run_onnxcc, run_onnxruntime
from tests.operators.ml import (
    LEVELS,
    MODES,
    PROBIT_CLOSE,
    TRANSFORMS,
    check_on_the_evaluator,
    forest,
    in_doubles,
    ml,
    ml_model,
    random_tree,
    table,
)


def regressor(sizes, targets=1, votes=None, extra=None, **shape):
    attributes = forest(sizes, votes or (lambda tree, node: range(targets)), **shape)
    return ml("TreeEnsembleRegressor", n_targets=targets, **attributes, **(extra or {}))


def classifier(labels, votes, signed=True, **extra):
    attributes = forest([3, 6, 2], votes, prefix="class", signed=signed)
    kind = "strings" if isinstance(labels[0], str) else "int64s"
    return ml("TreeEnsembleClassifier", **attributes, **{f"classlabels_{kind}": labels}, **extra)


def check_exactly(check, nodes, x, **options):
    """Leaves are summed in ONNX Runtime's order, so the bits agree."""
    check(ml_model(nodes, {"x": x}, **options), {"x": x}, tolerance=EXACT)


def forests_of_each_kind():
    boosted = regressor([30, 0, 7, 31, 1] * 11, 3, lambda tree, node: [tree % 7 % 3])
    return [boosted, regressor([200, 32, 90] * 6, 3, modes=MODES), regressor([60] * 3, lean=0.9)]


@pytest.mark.parametrize("rows", [1, 70, pytest.param(300, marks=pytest.mark.full)])
def test_boosted_bagged_and_lopsided_forests(check, rows):
    check_exactly(check, forests_of_each_kind(), table(rows, 5))


def test_one_library_takes_any_number_of_rows_on_any_number_of_threads():
    model = ml_model(forests_of_each_kind(), {"x": table(1, 5)})
    for port in [*model.graph.input, *model.graph.output]:
        port.type.tensor_type.shape.dim[0].dim_param = "rows"
    with onnxcc.compile(model, threads=3) as session:
        for rows in [0, 1, 8, 9, 63, 64, 65, 257, 3000]:
            feeds = {"x": table(rows, 5)}
            for got, want in zip(
                session.run(None, feeds), run_onnxruntime(model, feeds), strict=True
            ):
                np.testing.assert_array_equal(got, want)


@pytest.mark.full
def test_many_outputs_many_features_and_no_splits(check):
    wide = regressor([150] * 3, 19, features=700)
    check_exactly(check, [wide, regressor([0, 0], 2), regressor([0])], table(20, 700))


@pytest.mark.full
def test_keys_too_many_for_the_cache(check):
    check_exactly(check, [regressor([3000] * 3, features=6000)], table(20, 6000))


@pytest.mark.full
def test_nodes_too_many_for_the_cache(check):
    check_exactly(check, [regressor([1500] * 50)], table(300, 5))


@pytest.mark.full
def test_a_forest_of_constants_folds(check):
    x = table(3, 5)
    (want,) = run_onnxruntime(ml_model([regressor([9, 4], 2)], {"x": x}), {"x": x})
    model = ml_model([regressor([9, 4], 2)], {}, outputs=[want])
    model.graph.initializer.append(numpy_helper.from_array(x, "x"))
    check(model, {}, want=[want], tolerance=EXACT)


def test_aggregates_with_leaves_that_skip_outputs(check):
    nodes = [
        regressor([2, 5, 3], 4, votes, {"aggregate_function": name})
        for name in ["SUM", "AVERAGE", "MIN", "MAX"]
        for votes in [lambda tree, node: [node % 4], lambda tree, node: [tree]]
    ]
    check_exactly(check, nodes, table(12, 5))


@pytest.mark.full
def test_a_base_value_needs_no_vote(check):
    """ONNX adds it in any case, but ONNX Runtime gives 0 for an output without a vote."""
    inputs, bases = {"x": table(12, 5)}, np.float32([1, 2, 3])
    plain, based = (
        ml_model([regressor([4], 3, lambda tree, node: [node % 3], extra)], inputs)
        for extra in ({}, {"base_values": bases.tolist()})
    )
    check(based, inputs, want=[run_onnxruntime(plain, inputs)[0] + bases], tolerance=EXACT)


def test_doubles(check):
    attributes = forest([40, 9, 70], lambda tree, node: [0, 1], modes=MODES)
    attributes["nodes_values"] = [value + 1e-12 for value in attributes["nodes_values"]]
    attributes = in_doubles(
        attributes | {"base_values": [0.1, 0.2]}, "nodes_values", "target_weights", "base_values"
    )
    nodes = [ml("TreeEnsembleRegressor", n_targets=2, **attributes), regressor([20] * 9)]
    check_exactly(check, nodes, table(70, 5, np.float64, [np.nan, *(LEVELS + 1e-12)]))


@pytest.mark.parametrize("dtype", [np.int32, pytest.param(np.int64, marks=pytest.mark.full)])
def test_integers_in_the_first_opset(check, dtype):
    node = classifier([4, 5, 6], lambda tree, node: range(3))
    check_exactly(check, [node], table(9, 5, dtype, special=[]), opset=1)


def test_thresholds_that_no_float_equals(check):
    """ONNX Runtime takes such thresholds only with an input of doubles, so it gets that."""
    limits = [0.1, -0.1, 1e-50, -1e-50, 1e39, -1e39, np.inf, -np.inf, np.nan, 0.0]
    tests = [(mode, limit, missing) for mode in MODES for limit in limits for missing in (0, 1)]
    attributes = forest([1] * len(tests), lambda tree, node: [tree])
    for tree, (mode, limit, missing) in enumerate(tests):
        attributes["nodes_modes"][3 * tree] = f"BRANCH_{mode}"
        attributes["nodes_values"][3 * tree] = limit
        attributes["nodes_missing_value_tracks_true"][3 * tree] = missing
    attributes = in_doubles(attributes, "nodes_values")
    node = ml("TreeEnsembleRegressor", n_targets=len(tests), **attributes)
    with np.errstate(over="ignore"):
        nearest = np.float32(limits)
    near = [np.nextafter(nearest, np.float32(side)) for side in (-np.inf, np.inf)]
    x = np.concatenate([nearest, *near])[:, None].repeat(5, 1)
    doubles = {"x": np.float64(x)}
    want = run_onnxruntime(ml_model([node], doubles), doubles)
    check(ml_model([node], {"x": x}, outputs=want), {"x": x}, want=want, tolerance=EXACT)


def test_two_classes(tmp_path):
    nodes = [
        classifier(labels, lambda tree, node, ids=ids: ids, signed, **extra)
        for ids, labels in [([0], [5, 7]), ([1], [5, 7]), ([0, 1], [0, 1])]
        for signed in (True, False)
        for bases in (None, [0.1], [0.1, -0.2])[: 3 if 0 in ids else 2]
        for extra in [{"post_transform": name, "base_values": bases} for name in TRANSFORMS[:4]]
    ]
    check_on_the_evaluator(nodes, {"x": table(20, 5)}, tmp_path)


def test_votes_for_the_second_class_alone_with_two_base_values():
    """ONNX Runtime drops such votes."""
    inputs = {"x": table(20, 5)}
    plain, based = (
        ml_model([classifier([5, 7], lambda tree, node: [1], base_values=bases)], inputs)
        for bases in (None, [0.5, 0.5])
    )
    margins = run_onnxruntime(plain, inputs)[1][:, 1] + np.float32(0.5)
    with onnxcc.compile(based) as session:
        labels, scores = session.run(None, inputs)
    np.testing.assert_array_equal(labels, np.where(margins > 0, 7, 5))
    np.testing.assert_array_equal(scores, np.stack([-margins, margins], 1))


def test_labels_that_are_strings(check):
    nodes = [classifier(["no", "yes"], lambda tree, node: [0])]
    nodes.append(classifier(["Lyon", "", "東京"], lambda tree, node: range(3)))
    check_exactly(check, nodes, table(12, 5))


def test_transforms_of_classes_and_targets(tmp_path):
    nodes = []
    for name in TRANSFORMS:
        signed, extra = name != "PROBIT", {"post_transform": name}
        nodes.append(classifier([9, 8, 7, 6], lambda tree, node: [node % 4], signed, **extra))
        nodes += [regressor([3, 4], count, extra=extra, signed=signed) for count in (1, 3)]
    nodes.append(classifier([3, 2, 1], lambda tree, node: [tree], base_values=[0.5, 0, -0.5]))
    check_on_the_evaluator(nodes, {"x": table(40, 5)}, tmp_path, PROBIT_CLOSE)


def indexed_ensemble(dtype, **extra):
    """A TreeEnsemble of three trees, with every mode. Half of its nodes test sets, which ONNX
    Runtime takes only of integers, and tests rightly only on those."""
    random = np.random.default_rng(0)
    edges, roots, leaves = [], [], 0
    for splits in (12, 1, 40):
        tree, places = random_tree(random, splits, 0), []
        roots.append(len(edges))
        for node, children in enumerate(tree):
            inner = sum(map(bool, tree[:node]))
            places.append((len(edges) + inner, 0) if children else (leaves + node - inner, 1))
        edges += [(*places[pair[0]], *places[pair[1]]) for pair in tree if pair]
        leaves += splits + 1
    modes = np.uint8(np.minimum(random.integers(12, size=len(edges)), 6))
    sets = [[*random.integers(-2, 9, random.integers(1, 9)), np.nan] for mode in modes if mode == 6]
    names = ["nodes_truenodeids", "nodes_trueleafs", "nodes_falsenodeids", "nodes_falseleafs"]
    return ml(
        "TreeEnsemble",
        n_targets=2,
        tree_roots=roots,
        nodes_modes=numpy_helper.from_array(modes),
        nodes_featureids=random.integers(5, size=len(edges)).tolist(),
        nodes_splits=numpy_helper.from_array(dtype(random.choice(LEVELS, len(edges)))),
        nodes_missing_value_tracks_true=random.integers(2, size=len(edges)).tolist(),
        membership_values=numpy_helper.from_array(dtype(np.concatenate(sets))),
        leaf_targetids=random.integers(2, size=leaves).tolist(),
        leaf_weights=numpy_helper.from_array(dtype(random.choice(LEVELS, leaves))),
        **dict(zip(names, np.array(edges).T.tolist(), strict=True)),
        **extra,
    )


def test_sets_in_floats_and_halves(check):
    """ONNX Runtime has no kernel for halves. These hold every number of the test exactly."""
    x = np.round(table(50, 5, special=[np.nan, -0.0, 5, 8]))
    nodes = [indexed_ensemble(np.float32, aggregate_function=number) for number in (1, 0, 2, 3)]
    model = ml_model(nodes, {"x": x}, opset=5)
    check(model, {"x": x})
    halves, want = {"x": np.float16(x)}, [np.float16(run_onnxruntime(model, {"x": x})[0])]
    model = ml_model([indexed_ensemble(np.float16)], halves, opset=5, outputs=want)
    check(model, halves, want=want, tolerance=EXACT)


@pytest.mark.parametrize(("number", "swapped"), [(1, 2), (2, 1), (3, 3)])
def test_transforms_have_the_numbers_that_onnx_gives_them(number, swapped):
    """ONNX Runtime takes 1 for LOGISTIC and 2 for SOFTMAX."""
    inputs = {"x": np.round(table(20, 5))}
    ours, theirs = (
        ml_model([indexed_ensemble(np.float32, post_transform=n)], inputs, opset=5)
        for n in (number, swapped)
    )
    (want,) = run_onnxruntime(theirs, inputs)
    with onnxcc.compile(ours) as session:
        np.testing.assert_allclose(session.run(None, inputs)[0], want, rtol=1e-5)


def inspect(node, folder, *options):
    x = table(100, 5)
    onnx.save(ml_model([node], {"x": x}, opset=5, outputs=[x[:, :1]]), folder / "m.onnx")
    return run_onnxcc(folder / "m.onnx", *options).stdout


def test_the_text_form(tmp_path):
    text = inspect(regressor([3, 0]), tmp_path, "--dump", "import")
    assert re.search(r"= forest\.add %.* column_bits=8 depth=[23] : f32\[1, 100, 1\]", text)


def categories(members):
    """LightGBM's form of a set: a chain of tests for equality that share their true child."""
    count = len(members)
    attributes = forest([1], lambda tree, node: [0]) | {
        "nodes_treeids": [0] * (count + 2),
        "nodes_nodeids": list(range(count + 2)),
        "nodes_modes": ["BRANCH_EQ"] * count + ["LEAF"] * 2,
        "nodes_featureids": [2] * (count + 2),
        "nodes_values": [*map(float, members), 0.0, 0.0],
        "nodes_missing_value_tracks_true": [node == 3 for node in range(count + 2)],
        "nodes_truenodeids": [count + 1] * count + [0, 0],
        "nodes_falsenodeids": [*range(1, count + 1), 0, 0],
        "target_nodeids": [count, count + 1],
    }
    return ml("TreeEnsembleRegressor", n_targets=1, **attributes)


def test_a_chain_of_categories_is_searched_as_a_set(tmp_path):
    members = np.random.default_rng(0).permutation(90)[:60]
    assert "depth=7 " in inspect(categories(members), tmp_path, "--dump", "import")
    x = np.float32([*range(-1, 91), np.nan])[:, None].repeat(5, 1)
    want = np.isin(x[:, 2], members) | np.isnan(x[:, 2])
    weights = np.float32(forest([1], lambda tree, node: [0])["target_weights"])
    with onnxcc.compile(ml_model([categories(members)], {"x": x})) as session:
        np.testing.assert_array_equal(session.run(None, {"x": x})[0][:, 0], weights[want * 1])


def test_the_code_does_not_grow_with_the_forest(tmp_path):
    small, large = (
        inspect(regressor([size] * count), tmp_path, "--dump", "kernels").count("\n")
        for size, count in [(100, 10), (200, 30)]
    )
    assert small == large


def test_a_chain_of_shared_nodes_is_not_expanded(tmp_path):
    """Both children of each node are the next one or the one after, so paths are countless."""
    count = 5000
    attributes = forest([0], lambda tree, node: [0]) | {
        "nodes_treeids": [0] * count,
        "nodes_nodeids": list(range(count)),
        "nodes_modes": ["BRANCH_LEQ"] * (count - 2) + ["LEAF"] * 2,
        "nodes_featureids": [node % 5 for node in range(count)],
        "nodes_values": [0.0] * count,
        "nodes_truenodeids": list(range(1, count + 1)),
        "nodes_falsenodeids": list(range(2, count + 2)),
        "target_nodeids": [count - 1],
    }
    x = table(30, 5, special=[])
    node, want = np.zeros(len(x), int), attributes["target_weights"][0]
    for _ in range(count):
        node += np.where(x[np.arange(len(x)), node % 5] <= 0, 1, 2) * (node < count - 2)
    want = np.float32((node == count - 1) * want)[:, None]
    nodes = [ml("TreeEnsembleRegressor", n_targets=1, **attributes)]
    with onnxcc.compile(ml_model(nodes, {"x": x}, outputs=[want])) as session:
        np.testing.assert_array_equal(session.run(None, {"x": x})[0], want)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"nodes_truenodeids": [0, 0, 0]}, "tree 0 has a cycle"),
        ({"nodes_falsenodeids": [7, 0, 0]}, "tree 0 refers to node 7, which it does not have"),
        ({"target_nodeids": [1, -1]}, "tree 0 refers to node -1"),
        ({"nodes_nodeids": [0, 1, 1]}, "tree 0 has node 1 twice"),
        ({"nodes_featureids": [5, 0, 0]}, "asks for feature 5, but the input has 5 features"),
        ({"nodes_featureids": [-1, 0, 0]}, "asks for feature -1"),
        ({"nodes_featureids": [0]}, "'nodes_featureids' has 1 elements, but must have 3"),
        ({"nodes_modes": ["BRANCH", "LEAF", "LEAF"]}, "unknown mode 'BRANCH'"),
        ({"target_ids": [0, 1]}, "votes for class or target 1, but there are 1"),
        ({"n_targets": 2**30}, "leaves times its outputs may be at most"),
        ({"base_values": [1.0, 2.0]}, "'base_values' has 2 elements, but must have 1"),
    ],
)
def test_a_broken_forest_is_refused(change, message, tmp_path):
    attributes = forest([1], lambda tree, node: [0]) | {"n_targets": 1} | change
    with pytest.raises(RefusedError, match=message):
        inspect(ml("TreeEnsembleRegressor", **attributes), tmp_path, "--dump", "import")


@pytest.mark.full
def test_a_huge_tree_over_very_many_features_is_refused(tmp_path):
    x = table(1, 10**6)
    model = ml_model([regressor([70000], features=10**6)], {"x": x}, outputs=[x[:, :1]])
    onnx.save(model, tmp_path / "m.onnx")
    with pytest.raises(RefusedError, match="a tree may have about 32768 nodes"):
        run_onnxcc(tmp_path / "m.onnx", "--dump", "import")


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("tree_roots", [53], "refers to node 53, but there are 53"),
        ("nodes_truenodeids", [60] * 53, "refers to (node|leaf) 60"),
        ("membership_values", numpy_helper.from_array(np.float32([1, np.nan])), "has no set"),
        ("post_transform", 5, "'post_transform' is 5, but must be 0 to 4"),
    ],
)
def test_a_broken_indexed_forest_is_refused(name, value, message, tmp_path):
    node = indexed_ensemble(np.float32, post_transform=0)
    next(a for a in node.attribute if a.name == name).CopyFrom(make_attribute(name, value))
    with pytest.raises(RefusedError, match=message):
        inspect(node, tmp_path, "--dump", "import")
