"""`onnxcc run`"""

import numpy as np
import onnx
import pytest
from numpy.testing import assert_array_equal

from tests.cli.helpers import BIAS, INPUTS, WANT, X, contents, error, report, save, shapes
from tests.harness import noise, read_tensors, run_onnxcc, write_tensors


def test_run_writes_npy(pair):
    printed = run_onnxcc("run", *pair, *INPUTS).stdout
    assert_array_equal(np.load("output_0.npy"), WANT, strict=True)
    assert printed.startswith("output_0.npy: positive  f32 [2, 3]")


@pytest.mark.parametrize(
    "data",
    [{"x": X, "bias": BIAS}, {"bias": BIAS, "x": X}, {"first": X, "second": BIAS}],
    ids=["in-order", "by-name", "by-number"],
)
def test_run_on_a_data_set(pair, data, folder):
    write_tensors(folder / "data", "input", data)
    run_onnxcc("run", *pair, "--data", "data", "--output-dir", "new/out", "--format", "pb")
    assert_array_equal(*read_tensors(folder / "new/out", "output"), WANT, strict=True)
    assert onnx.load_tensor("new/out/output_0.pb").name == "positive"


@pytest.mark.parametrize(
    ("data", "message"),
    [({"x": X}, "no input_1.pb"), ({"x": X, "bias": BIAS, "more": X}, "has 2 inputs")],
)
def test_a_data_set_of_the_wrong_length(data, message, folder):
    write_tensors(folder / "data", "input", data)
    assert message in error("run", "pair.onnx", "--on", "ref", "--data", "data", status=3)


@pytest.mark.parametrize(
    ("array", "causes"),
    [(noise(2, 4), ["x", "4", "3"]), (noise(3), ["x"]), (np.float64(X), ["x", "64", "32"])],
    ids=["size", "rank", "type"],
)
@pytest.mark.parametrize("options", [[], ["--dynamic"]])
def test_a_wrong_input_keeps_the_earlier_output(pair, array, causes, options, folder):
    run_onnxcc("run", *pair, *INPUTS)
    np.save("x.npy", array)
    before = contents(folder)
    bounds = ["--dim", "batch=0..9"] if "c" in pair else []
    message = error("run", *pair, *INPUTS, *options, *bounds, status=3)
    assert [cause for cause in causes if cause not in message.removeprefix("onnxcc")] == [], message
    assert contents(folder) == before


def test_bind_and_outputs():
    run_onnxcc("pair.onnx", "-o", "m.so", "--bind", "bias=bias.npy", "--outputs", "positive,sum")
    run_onnxcc("run", "m.so", "--input", "x.npy")
    assert_array_equal([np.load("output_0.npy"), np.load("output_1.npy")], [WANT, X - BIAS])


def test_tools_specialize_on_their_inputs():
    model = save("(float[a,b] x, int64[2] shape) => (float[c,d] y) { y = Reshape(x, shape) }")
    np.save("shape.npy", np.int64([3, -1]))
    given = ["--input", "x=x.npy", "--input", "shape=shape.npy"]
    assert shapes(report("inspect", model, *given)["outputs"]) == {"y": [3, 2]}
    dynamic = report("inspect", "pair.onnx", *INPUTS, "--dynamic")
    assert shapes(dynamic["outputs"]) == {"positive": ["batch", 3]}
