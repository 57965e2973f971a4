"""What ONNX Runtime's optimizer and quantizers make of activations, products and convolutions."""

import itertools
import math

import numpy as np
import onnx
import onnxruntime
import pytest

from tests.harness import EXACT, make_model, noise, run_onnxcc, run_onnxruntime
from tests.operators.microsoft import Nodes, on_this_cpu, uniform
from tests.operators.sweeps import refusal

f32 = np.float32


def test_the_gelu_family(check):
    nodes, x, bias = Nodes(), 3 * noise(2, 5, 20), noise(20)
    nodes.add("Gelu", x).add("BiasGelu", x, bias).add("FastGelu", x).add("FastGelu", x, bias)
    nodes.add("ScaledSiLU", x, alpha=0.5).add("ScaledSiLU", x, f32(2), alpha=0.5)
    nodes.add("GatedAdd", x, noise(2, 5, 20, seed=1), noise(2, 5, 1))
    check(*nodes.add("QuickGelu", x).add("QuickGelu", x, alpha=1.0).parts())


@on_this_cpu
def test_fusions_that_have_no_cpu_kernel(check):
    x, bias, w, skip = noise(2, 5, 20), noise(20), noise(20, 20), noise(2, 5, 20, seed=1)
    nodes = Nodes().add("BiasAdd", x, bias, skip).add("BiasSplitGelu", x, bias)
    nodes.add("GemmFastGelu", x, w, bias).add("GemmFastGelu", x, w)
    left, right = np.split(x + bias, 2, -1)
    want = [x + bias + skip, left * right / 2 * (1 + np.vectorize(math.erf)(right / 2**0.5))]
    for y in [x @ w + bias, x @ w]:
        want.append(y / 2 * (1 + np.tanh((2 / np.pi) ** 0.5 * (y + 0.044715 * y**3))))
    check(*nodes.parts(), want=[f32(y) for y in want])


@on_this_cpu
def test_each_transposition_of_a_product(check):
    nodes = Nodes()
    for flags in itertools.product([0, 1], repeat=4):
        a, b = noise(2, 3, 4, 5), noise(2, 3, 5, 6)
        a, b = (x.swapaxes(2, 3) if flag else x for x, flag in zip((a, b), flags[:2], strict=True))
        a, b = (np.moveaxis(x, 2, 0) if f else x for x, f in zip((a, b), flags[2:], strict=True))
        names = ["transA", "transB", "transBatchA", "transBatchB"]
        nodes.add("FusedMatMul", a, b, alpha=0.3, **dict(zip(names, flags, strict=True)))
    nodes.add("FusedMatMul", noise(5), noise(6, 5), transA=1, transB=1)
    check(*nodes.add("TransposeMatMul", noise(2, 5, 4), noise(5, 3), transA=1).parts())


PLAIN = ["Relu", "Sigmoid", "Tanh"]


@on_this_cpu
def test_each_activation_of_a_gemm(check):
    alpha, beta = {"activation_alpha": 0.3}, {"activation_beta": 0.6}
    activations = {name: {} for name in [*PLAIN, "Softplus", "Softsign"]}
    activations |= dict.fromkeys(["Elu", "LeakyRelu", "ThresholdedRelu"], alpha)
    activations |= dict.fromkeys(["HardSigmoid", "ScaledTanh", "ParametricSoftplus"], alpha | beta)
    activations["Selu"] = alpha | {"activation_gamma": 1.5}
    nodes, operands = Nodes(), (noise(7, 3), noise(5, 7), noise(5))
    for name, own in activations.items():
        form = {"transA": 1, "transB": 1, "alpha": 0.5, "beta": 2.0}
        nodes.add("FusedGemm", *operands, activation=name, **form, **own)
    check(*nodes.add("FusedGemm", noise(3, 7), noise(7, 5), activation="Relu", beta=1.0).parts())


@on_this_cpu
def test_each_activation_of_a_convolution(check):
    activations = dict.fromkeys(PLAIN) | {"LeakyRelu": [0.2], "Clip": [-0.5, 1.0]}
    activations["HardSigmoid"] = [0.3, 0.4]
    nodes, x, w, b = Nodes(), noise(2, 4, 6, 5), noise(6, 2, 3, 3), noise(6)
    for name, parameters in activations.items():
        form = {"group": 2, "pads": [1, 0, 1, 0], "strides": [2, 1], "kernel_shape": [3, 3]}
        z = noise(2, 6, 3, 3) if parameters else None
        nodes.add("FusedConv", x, w, b, z, activation=name, activation_params=parameters, **form)
    nodes.add("FusedConv", x, w, None, noise(2, 6, 6, 5), group=2, auto_pad="SAME_UPPER")
    check(*nodes.parts())


def channels_last(x):
    return np.ascontiguousarray(np.moveaxis(x, 1, -1))


def standard(text, inputs):
    return run_onnxruntime(make_model(text, inputs), inputs)


@on_this_cpu
def test_a_channels_last_convolution(check):
    x, w, b = noise(2, 4, 6, 5), noise(6, 2, 3, 2), noise(6)
    [y] = standard("y = Conv<group=2, pads=[1,0,2,1]>(x, w, b)", {"x": x, "w": w, "b": b})
    nodes = Nodes().add("NhwcConv", *map(channels_last, (x, w)), b, group=2, pads=[1, 0, 2, 1])
    check(*nodes.parts(), want=[channels_last(y)])


@on_this_cpu
def test_group_norms(check):
    x, gamma, beta, bias = noise(2, 6, 3, 4), noise(6), noise(6, seed=1), noise(6, seed=2)

    def normalized(x, activation):
        text = "y = GroupNormalization<num_groups=3, epsilon=0.1>(x, gamma, beta)"
        [y] = standard(text, {"x": x, "gamma": gamma, "beta": beta})
        return y / (1 + np.exp(-y)) if activation else y

    nodes, want = Nodes(), []
    for layout, activation in [(channels_last, 1), (np.asarray, 0)]:
        form = {"groups": 3, "epsilon": 0.1, "activation": activation}
        form["channels_last"] = None if layout is channels_last else 0
        nodes.add("GroupNorm", layout(x), gamma, beta, **form)
        want.append(layout(normalized(x, activation)))
        image, pixel = noise(2, 6, 3, 4, seed=1), noise(2, 6, 1, 1)
        for skip, given in [
            (image, layout(image)),
            (pixel, layout(pixel)),
            (pixel, pixel[..., 0, 0]),
        ]:
            nodes.add("SkipGroupNorm", layout(x), gamma, beta, given, bias, outputs=2, **form)
            total = x + skip + bias[:, None, None]
            want += [layout(normalized(total, activation)), layout(total)]
    check(*nodes.parts(), want=want)


@on_this_cpu
def test_integer_images_with_channels_last(check):
    nodes, x, w = Nodes(), uniform(256, 2, 7, 7, 7), uniform(256, 6, 7, 3, 3)
    steps = [(f32(2.0**power), np.uint8(120)) for power in (-3, -4, 3)]
    operands = x, *steps[0], w, *steps[1], *steps[2], uniform(999, 6, dtype=np.int32)
    for layout in [0, 1]:
        nodes.add("QLinearConv", *operands, channels_last=layout, strides=[1, 2])
    nodes.add("NhwcMaxPool", x, kernel_shape=[2, 3], strides=[2, 2], ceil_mode=1)
    check(*nodes.parts(), tolerance=EXACT)


@on_this_cpu
def test_a_quantized_mean(check):
    x, steps = uniform(256, 3, 7, 5), (f32(0.5), np.uint8(100), f32(0.25), np.uint8(128))
    want = np.clip(np.round((x.mean(1) - 100) * 2) + 128, 0, 255).astype(np.uint8)
    check(*Nodes().add("QLinearReduceMean", x, *steps, axes=[1], keepdims=0).parts(), want=[want])


def small_weights(*shape, dtype=np.int8):
    """Of 7 bits, since ONNX Runtime's products saturate on some CPUs."""
    return uniform(128, *shape, dtype=dtype) - dtype(64 if dtype == np.int8 else 0)


def integer_products():
    nodes, a, bias = Nodes(), uniform(256, 2, 5, 40), noise(24)
    w, scales = small_weights(40, 24), abs(noise(24))
    nodes.add("MatMulIntegerToFloat", a, w, f32(0.1), scales, np.uint8(9), None, bias)
    return nodes.add("DynamicQuantizeMatMul", noise(2, 5, 40), w, f32(0.02), np.int8(3), bias)


def test_integer_products_that_give_floats(check):
    check(*integer_products().parts())


@on_this_cpu
def test_each_form_of_integer_product(check):
    nodes, a, scales = Nodes(), uniform(256, 5, 40), abs(noise(24))
    for dtype in [np.int8, np.uint8]:
        w, zeros = small_weights(40, 24, dtype=dtype), uniform(9, 24, dtype=dtype)
        nodes.add("MatMulIntegerToFloat", a, w, f32([0.1]), scales, None, zeros)
        nodes.add("MatMulIntegerToFloat", a, w, scales, f32(0.3))
        nodes.add("DynamicQuantizeMatMul", noise(5, 40), w, scales, zeros)
        nodes.add("DynamicQuantizeMatMul", noise(40), w, f32(0.1))
    signed, batch = small_weights(3, 5, 40), small_weights(3, 40, 24)
    nodes.add("MatMulIntegerToFloat", signed, batch, noise(5, 1), noise(3, 1, 24), np.int8(-2))
    wide = uniform(2000, 6, 6, dtype=np.int16) - 1000
    check(*nodes.add("MatMulInteger16", wide, wide).parts())


def quantized_lstm(nodes, directions=1, columns=(), dtype=np.int8, extras=(), **attributes):
    w, r = (small_weights(directions, inputs, 32, dtype=dtype) for inputs in (12, 8))
    zero = np.full((directions, *columns), 0 if dtype == np.int8 else 64, dtype)
    steps = [x for seed in (0, 1) for x in (abs(noise(directions, *columns, seed=seed)) / 99, zero)]
    operands = noise(4, 2, 12), w, r, *(extras or [None] * 5), *steps
    return nodes.add("DynamicQuantizeLSTM", *operands, outputs=3, hidden_size=8, **attributes)


def test_a_quantized_lstm(check):
    extras = noise(2, 64), None, noise(2, 2, 8), noise(2, 2, 8, seed=1), noise(2, 24)
    nodes = quantized_lstm(Nodes(), 2, (32,), extras=extras, direction="bidirectional")
    check(*nodes.parts())


@on_this_cpu
def test_each_form_of_quantized_lstm(check):
    nodes = quantized_lstm(Nodes(), dtype=np.uint8, direction="reverse", input_forget=1)
    quantized_lstm(nodes, extras=[None, np.int32([4, 4]), None, None, None])
    activations = {"activations": ["HardSigmoid", "Tanh", "Softsign"], "clip": 9.0}
    quantized_lstm(nodes, **activations, activation_alpha=[0.3], activation_beta=[0.4])
    check(*nodes.parts())


def test_quantized_operators_reach_the_integer_gemm(tmp_path):
    launches = quantized_lstm(integer_products()).inspect(tmp_path)["launches"]
    products = [launch["schedule"] for launch in launches if launch["multiply_adds"]]
    assert len(products) >= 4
    assert all(schedule.startswith("integer matmul") for schedule in products)


@on_this_cpu
def test_distances_and_copies_of_standard_operators(check):
    nodes, x = Nodes(), noise(2, 3, 4, 5)
    nodes.add("CDist", noise(9, 4), noise(20, 4))
    nodes.add("CDist", np.float64(noise(3, 4)), np.float64(noise(5, 4)), metric="euclidean")
    nodes.add("ExpandDims", x, np.int32(-2)).add("GatherND", x, np.int32([[1, 2], [0, 1]]))
    nodes.add("Trilu", x, np.int64(1), upper=0)
    nodes.add("GridSample", x, noise(2, 3, 3, 2), mode="bicubic", padding_mode="border")
    nodes.add("Pad", x, np.int64([0, 0, 1, 2, 0, 1, 0, -1]), f32([2]))
    nodes.add("Range", np.int32(2), np.int32(7)).add("Range", f32(3), f32(0), f32(-0.5))
    operands = noise(2, 3, 6), noise(3, 1, 4), noise(3), noise(2, 3, 3)
    nodes.add("CausalConvWithState", *operands, outputs=2, ndim=1, activation="silu")
    check(*nodes.parts())


def optimized(level, folder):
    """A small network as ONNX Runtime saves it, with every default attribute spelled out."""
    text = """c = Conv<pads=[1,1,1,1]>(x, w, b)  r = LeakyRelu(c)  f = Flatten(r)
        g = Gemm(f, v)  t = Tanh(g)  s = Sigmoid(t)  q = Mul(t, s)
        u = Transpose(q)  p = MatMul(u, q)  y = Mul(p, half)"""
    inputs = {"x": noise(2, 16, 4, 4)}
    constants = {"w": noise(16, 16, 3, 3) / 9, "b": noise(16), "v": noise(256, 5) / 9, "half": 0.5}
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = getattr(onnxruntime.GraphOptimizationLevel, level)
    options.optimized_model_filepath = str(folder / "optimized.onnx")
    options.log_severity_level = 3
    onnxruntime.InferenceSession(make_model(text, inputs, constants).SerializeToString(), options)
    return onnx.load(options.optimized_model_filepath), inputs


@on_this_cpu
def test_what_onnx_runtimes_optimizer_saves(check, tmp_path):
    model, inputs = optimized("ORT_ENABLE_EXTENDED", tmp_path)
    fused = {node.op_type for node in model.graph.node if node.domain}
    assert fused == {"FusedConv", "FusedGemm", "FusedMatMul", "QuickGelu"}
    check(model, inputs)


def test_a_layout_for_one_cpu_is_refused_with_the_way_out(tmp_path):
    text = "y = com.microsoft.nchwc.ReorderInput(x)"
    onnx.save(make_model(text, {"x": noise(1, 16, 2, 2)}), tmp_path / "model.onnx")
    assert "ORT_ENABLE_EXTENDED" in run_onnxcc("inspect", tmp_path / "model.onnx", status=3).stderr


@pytest.mark.parametrize(
    ("operator", "operands", "attributes", "cause"),
    [
        ("BiasGelu", [(2, 3), (2,)], {}, "the lengths of the bias"),
        ("BiasSplitGelu", [(1, 2, 3), (3,)], {}, "its two halves"),
        ("FusedGemm", [(2, 2), (2, 2)], {"activation": "Mish"}, "'Mish'"),
        ("FusedConv", [(1, 1, 2), (1, 1, 1)], {"activation": "Clip"}, "'activation_params'"),
        ("FusedMatMul", [(2, 2), (2, 2)], {"transBatchA": 1}, "rank at least 3"),
        ("CDist", [(2, 2), (2, 2)], {"metric": "cosine"}, "cosine"),
        ("DynamicQuantizeLSTM", [(1, 1, 1), (1, 1, 4), (1, 1, 4)], {}, "input 8"),
    ],
)
def test_refusals_name_their_cause(operator, operands, attributes, cause, tmp_path):
    nodes = Nodes().add(operator, *(noise(*shape) for shape in operands), **attributes)
    assert cause in refusal(tmp_path, *nodes.parts())
