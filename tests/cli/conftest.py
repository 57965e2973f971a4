"""Fixtures for the tests of the command."""

import numpy as np
import onnx
import pytest

from tests.cli.helpers import BIAS, PAIR, X
from tests.harness import make_model, run_onnxcc
from tests.harness.targets import TARGETS
from tests.harness.vulkan import VULKAN_ENVIRONMENT


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    """Each test works beside pair.onnx and its inputs, and must leave no temporary file."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    onnx.save(make_model(PAIR), "pair.onnx")
    np.save("x.npy", X)
    np.save("bias.npy", BIAS)
    yield tmp_path
    assert list(tmp_path.rglob(".*")) == []


@pytest.fixture(params=[*(target.name for target in TARGETS), "library"])
def pair(request, monkeypatch):
    """The arguments that make a tool run pair.onnx in one of the ways there are."""
    if request.param == "vulkan":
        for name, value in VULKAN_ENVIRONMENT.items():
            monkeypatch.setenv(name, value)
    if request.param != "library":
        return ["pair.onnx", "--on", request.param]
    run_onnxcc("pair.onnx", "-o", "pair.so")
    return ["pair.so"]
