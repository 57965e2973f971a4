"""Bundles for WebGPU: their files, and tests/web/webgpu.test.js. The shared suite has the rest."""

import os
import shutil

import numpy as np
import onnx
import pytest

from tests.codegen.test_vulkan import LONG_LOOP
from tests.codegen.test_wasm import DIGITS, LOOKUP, NEGATIVE, WEB, add_bundle, files_in, run_node
from tests.harness import make_model, noise, run_onnxcc
from tests.harness.targets import NODE_ENVIRONMENT

WEBGPU = ("--device", "webgpu")
# SwiftShader takes seconds to compile a convolution, so these are plain.
TABLES = "(int64[n] ids) => (float[n] y) { a = Gather(u, ids)  b = Gather(v, ids)  y = Sub(a, b) }"
# The size of y depends on a sum that the GPU computes, and t must outlive the wait for it.
COUNTING = """(float[n] x, int64[2] ids) => (float[?] y, int64 total) {
    t = Sigmoid(x)  total = ReduceSum<keepdims=0>(ids)  r = Range(zero, total, one)
    f = Cast<to=1>(r)  y = Concat<axis=0>(t, f) }"""
SQUARE = "(float[n,1] x) => (float[n,n] y) { t = Transpose(x)  y = Mul(x, t) }"


@pytest.fixture
def site(tmp_path):
    sizes = [{"ids": np.arange(0, 1000, step)} for step in (200, 3, 1000)]
    tables = make_model(TABLES, constants={"u": noise(1000), "v": noise(1000, seed=1)})
    options = [*WEBGPU, "--split-weights", "4K"]
    add_bundle(tmp_path, "tables", tables, *options, cases=sizes)
    lookups = [{"x": noise(4, 3), "ids": np.int64([3, -4])}]
    add_bundle(tmp_path, "lookup", make_model(LOOKUP), *WEBGPU, cases=lookups)
    counts = [{"x": noise(n), "ids": np.int64([2**53 + n, 8 * n - 2**53])} for n in (1, 70, 0)]
    counting = make_model(COUNTING, constants={"zero": np.int64(0), "one": np.int64(1)})
    add_bundle(tmp_path, "counting", counting, *WEBGPU, cases=counts)
    add_bundle(tmp_path, "square", make_model(SQUARE), *WEBGPU, cases=[{"x": noise(3, 1)}])
    add_bundle(tmp_path, "long", LONG_LOOP, *WEBGPU, cases=[{"n": np.array(9000), "x": noise(1)}])
    negative = make_model(NEGATIVE, constants={"one": 1.0})
    pictures = ["--image", "x:rgb", "--image-output", "y:rgb"]
    add_bundle(tmp_path, "negative", negative, *WEBGPU, *pictures)
    shutil.copy(WEB / "cases.js", tmp_path)
    (tmp_path / "package.json").write_text('{"type": "module"}')
    return tmp_path


@pytest.mark.no_sanitizer
def test_javascript(site):
    environment = os.environ | {"SITE": str(site)}
    run_node("--test-reporter=spec", WEB / "webgpu.test.js", env=environment, timeout=900)


def test_a_bundle_has_weights_for_each_back_end_and_always_the_same_bytes(tmp_path):
    for folder in [tmp_path / "a", tmp_path / "b"]:
        folder.mkdir()
        result = run_onnxcc(DIGITS, "-o", "m.wasm", *WEBGPU, cwd=folder)
        assert result.stdout.startswith("m.wasm, m.mjs, m.d.mts, m.weights.bin, m.webgpu.bin: ")
    assert files_in(tmp_path / "a") == files_in(tmp_path / "b")


def test_f64_is_refused_with_its_node(tmp_path):
    onnx.save(make_model("y = Exp(x)", {"x": np.float64([1, 2])}), tmp_path / "m.onnx")
    message = run_onnxcc("m.onnx", "-o", "m.wasm", *WEBGPU, status=3, cwd=tmp_path).stderr
    assert "Exp" in message
    assert "computes in f64, which WebGPU lacks" in message
    assert list(files_in(tmp_path)) == ["m.onnx"]


def run_with_browser(program, status):
    environment = os.environ | dict(NODE_ENVIRONMENT) | {"CHROMIUM": program}
    return run_onnxcc("bench", DIGITS, "--on=webgpu", "--runs=1", status=status, env=environment)


@pytest.mark.full
@pytest.mark.no_sanitizer
def test_the_command_starts_its_own_browser():
    assert "on webgpu with SwiftShader" in run_with_browser("", 0).stdout


def test_a_browser_that_is_missing_or_ends_early_is_named():
    assert "cannot run the browser" in run_with_browser("/absent/chromium", 4).stderr
    assert "false ended early" in run_with_browser("false", 4).stderr
