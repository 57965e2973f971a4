"""Files of unusual kinds and sizes."""

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

import onnxcc
from tests.harness import make_model, noise, run_onnxcc


@pytest.mark.parametrize("tensors", [[], [noise(2), noise(3)]], ids=["empty", "two"])
def test_a_sequence_is_no_input(tmp_path, tensors):
    onnx.save(make_model("y = Relu(x)", {"x": noise(2)}), tmp_path / "model.onnx")
    (tmp_path / "x.pb").write_bytes(numpy_helper.from_list(tensors, "x").SerializeToString())
    message = run_onnxcc("run", "model.onnx", "--input", "x=x.pb", status=3, cwd=tmp_path).stderr
    assert "'x.pb' holds a sequence" in message


@pytest.mark.full
@pytest.mark.no_sanitizer
def test_model_above_two_gibibytes(tmp_path):
    """A table of 2.25 GiB, and after it a matrix. The file is sparse, so it is quick to write."""
    rows, width = 9 << 17, 512
    picked, matrix = np.array([0, 1 << 20, rows - 1]), noise(width, 8)
    values = noise(len(picked), width)
    with (tmp_path / "weights").open("wb") as file:
        for row, value in zip(picked, values, strict=True):
            file.seek(row * value.nbytes)
            file.write(value.tobytes())
        file.write(matrix.tobytes())
    model = make_model("(int64[3] i) => (float[3, 8] y) { e = Gather(table, i) y = MatMul(e, m) }")
    for name, dims, offset in (("table", [rows, width], 0), ("m", [width, 8], rows * width * 4)):
        tensor = model.graph.initializer.add(name=name, dims=dims, data_type=1, data_location=1)
        tensor.external_data.add(key="location", value="weights")
        tensor.external_data.add(key="offset", value=str(offset))
    (tmp_path / "model.onnx").write_bytes(model.SerializeToString())
    (y,) = onnxcc.compile(tmp_path / "model.onnx").run(None, {"i": picked})
    np.testing.assert_allclose(y, values @ matrix, atol=1e-4)
