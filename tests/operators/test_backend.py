"""onnxcc.backend, driven by ONNX's own test runner and directly."""

import re
import unittest
import warnings
import zlib

import numpy as np
import onnx.backend.test
import pytest
from numpy.testing import assert_array_equal
from onnx import helper

import onnxcc
from onnxcc import backend
from tests.cases import MISMATCHED_OUTPUTS, SAMPLED
from tests.harness import make_model, noise
from tests.refusals import Refusal, read_refusals

GROUPS = {"OnnxBackendNodeModelTest": "node", "OnnxBackendSimpleModelTest": "simple"}
# The runner takes len() of each expected tensor in a sequence, and one of these is a scalar.
BEYOND_THE_RUNNER = "test_loop16_seq_none"


@pytest.mark.full
@pytest.mark.parametrize("part", range(16))
def test_onnx_runner(part):
    """Its other groups download their models. The suite checks the cases that are left out."""
    with warnings.catch_warnings(action="ignore"):
        classes = onnx.backend.test.BackendTest(backend, __name__).test_cases
    refusals, suite = read_refusals(), unittest.TestSuite()
    for title, group in GROUPS.items():
        for method in unittest.defaultTestLoader.getTestCaseNames(classes[title]):
            test = method.removesuffix("_cpu")
            where = refusals.get(f"{group}/{test.removeprefix('test_')}", Refusal("", "")).where
            lacks_truth = re.fullmatch(SAMPLED, test) or re.search(
                "|".join(MISMATCHED_OUTPUTS), test
            )
            is_taken = test != method and zlib.crc32(test.encode()) % 16 == part
            if is_taken and where != "*" and not lacks_truth and test != BEYOND_THE_RUNNER:
                suite.addTest(classes[title](method))
    result = unittest.TestResult()
    suite.run(result)
    assert result.testsRun > 100
    assert [f"{test}: {trace}" for test, trace in result.errors + result.failures] == []


def test_dynamic_model_is_compiled_as_it_is():
    model = backend.prepare(make_model("(float[N] x) => (float[N] y) { y = Neg(x) }"))
    for x in (noise(3), noise(5)):
        assert_array_equal(model.run(x)["y"], -x)
        assert_array_equal(model.run({"x": x})[0], -x)
    assert model.bound == {}
    with pytest.raises(onnxcc.InputError, match="takes"):
        model.run([x, x])


def test_inputs_that_act_as_attributes_are_compiled_in_anew():
    x = noise(2, 3, dtype=np.int32)
    model = backend.prepare(make_model("y = CumSum(x, axis)", {"x": x, "axis": 0}))
    for axis in (0, 1):
        assert_array_equal(model.run([x, np.int64(axis)])[0], x.cumsum(axis))
        assert list(model.bound) == ["axis"]


def test_a_dynamic_extent_may_stretch_from_one():
    model = make_model("(float[N] x, float[M] y) => (float[] z) { z = Add(x, y) }")
    x, y = noise(4), noise(1)
    assert_array_equal(onnxcc.compile(model).run(None, {"x": x, "y": y})[0], x + y)
    assert_array_equal(backend.run_model(model, [x, y])[0], x + y)


def test_one_node():
    x = noise(4)
    (y,) = backend.run_node(helper.make_node("Clip", ["x", "", "top"], ["y"]), [x, np.float32(0)])
    assert_array_equal(y, np.minimum(x, 0))


def test_refusals_keep_their_cause():
    assert not backend.supports_device("CUDA")
    with pytest.raises(onnxcc.CompileError, match="StringConcat"):
        backend.run_node(helper.make_node("StringConcat", ["a", "b"], ["y"]), [noise(2), noise(2)])
