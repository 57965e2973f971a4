"""Models whose inputs and outputs are integers, as tf2onnx writes them from TensorFlow Lite."""

import json

import numpy as np
import onnx
import pytest

from tests.harness import make_model, run_onnxcc, run_onnxruntime
from tests.harness.integers import quantize

f32 = np.float32
QDQ = """
    planes = Transpose<perm=[0,3,1,2]>(x)   real = DequantizeLinear(planes, xs, xz)
    half = Mul(real, gain)                  rounded = QuantizeLinear(half, ys, yz)
    y = Transpose<perm=[0,2,3,1]>(rounded)
"""
OPERATORS = """
    xs_ = Constant<value_float=0.015625>()   planes = Transpose<perm=[0,3,1,2]>(x)
    y = QLinearConv(planes, xs_, xz, w, gain, wz, ys, yz)
"""
PIXELS = np.random.RandomState(0).randint(0, 256, [1, 5, 7, 3]).astype(np.uint8)


def network(graph, dtype):
    constants = {"xs": f32(1 / 64), "xz": dtype(20), "ys": f32(1 / 256), "yz": dtype(3)}
    constants |= {"gain": f32(0.5), "w": np.ones([2, 3, 1, 1], dtype), "wz": dtype(0)}
    return make_model(graph, {"x": PIXELS.astype(dtype)}, constants)


def ports(model, folder, *options):
    onnx.save(model, folder / "m.onnx")
    facts = json.loads(run_onnxcc("inspect", folder / "m.onnx", "--json", *options).stdout)
    return [(p.get("scale"), p.get("zero_point")) for p in facts["inputs"] + facts["outputs"]]


@pytest.mark.parametrize("options", [[], ["--io=quantized"]])
@pytest.mark.parametrize("graph", [QDQ, OPERATORS], ids=["qdq", "operators"])
def test_the_steps_are_told(graph, options, tmp_path):
    assert ports(network(graph, np.int8), tmp_path, *options) == [(1 / 64, 20), (1 / 256, 3)]
    run_onnxcc(tmp_path / "m.onnx", "-o", tmp_path / "m.c", *options)
    header = (tmp_path / "m.h").read_text()
    assert "#define M_INPUT_X_SCALE 0.0156250000f\n#define M_INPUT_X_ZERO_POINT (20)" in header
    assert "#define M_OUTPUT_Y_ZERO_POINT (3)" in header


def test_an_input_that_is_read_in_two_ways_has_no_steps(tmp_path):
    model = network("a = DequantizeLinear(x, xs, xz) b = DequantizeLinear(x, ys, xz)", np.int8)
    assert ports(model, tmp_path)[0] == (None, None)


@pytest.mark.parametrize(
    ("dtype", "scaling", "real"),
    [
        (np.int8, "", PIXELS / 255),
        (np.int8, ":mean=0.5:std=0.5", PIXELS / 127.5 - 1),
        (np.uint8, ":mean=0.1:std=0.3", (PIXELS / 255 - 0.1) / 0.3),
        (np.uint8, "", (PIXELS - 20.0) / 64),
    ],
    ids=["i8", "i8 scaled", "u8 scaled", "u8 as it is"],
)
def test_pixels_are_quantized(dtype, scaling, real, run):
    model = network(QDQ, dtype)
    want = run_onnxruntime(model, {"x": quantize(real * 64, dtype(20))})
    np.testing.assert_array_equal(run(model, ["--image", f"x:rgb{scaling}"], [PIXELS]), want)


def test_an_output_becomes_pixels(run):
    model, x = network(QDQ, np.int8), PIXELS.astype(np.int8)
    (y,) = run_onnxruntime(model, {"x": x})
    want = np.rint(np.clip((y - 3.0) / 256, 0, 1) * 255).astype(np.uint8)
    np.testing.assert_array_equal(run(model, ["--image-output", "y:rgb"], [x]), [want])
