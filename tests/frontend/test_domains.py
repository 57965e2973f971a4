"""Operators outside ONNX's standard domain."""

import numpy as np
import onnx
import pytest

from tests.harness import RefusedError, make_model, run_onnxcc


def test_an_attribute_that_is_not_implemented_is_refused(tmp_path):
    inputs = {"x": np.zeros(3, np.uint8), "scale": np.float32(1)}
    model = make_model("y = com.microsoft.DequantizeLinear<dither = 1>(x, scale)", inputs)
    onnx.save(model, tmp_path / "model.onnx")
    with pytest.raises(RefusedError, match="the attribute 'dither' is not supported"):
        run_onnxcc("inspect", tmp_path / "model.onnx")
