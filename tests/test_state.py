"""--state in sessions: each step must match ONNX Runtime with the states fed back by hand."""

import json
import shutil

import numpy as np
import onnx
import pytest

import onnxcc
from tests.harness import CLOSE, RefusedError, assert_matches, make_model, noise, run_onnxcc
from tests.harness.oracles import onnxruntime_session
from tests.harness.targets import VULKAN_ENVIRONMENT
from tests.test_wasm import WEB, describe, run_node

# Attention over a cache that is appended to, a running total, and the last rows seen.
DECODER = """(float[B, 2, P, 8] keys, float[B, 2, N, 8] x, float[B, 8] total, float[L, 8] last)
  => (float[] all_keys, float[] y, float[] new_total, float[] new_last) {
    k = Tanh(x)  all_keys = Concat<axis=2>(keys, k)  t = Transpose<perm=[0, 1, 3, 2]>(all_keys)
    scores = MatMul(x, t)  weights = Softmax(scores)  mixed = MatMul(weights, all_keys)
    s = ReduceSum<keepdims=0>(mixed, middle)  new_total = Add(total, s)
    new_last = Reshape(k, rows)  old = ReduceSum<keepdims=0>(last, first)
    y = Add(new_total, old) }"""
STATE = {"all_keys": "keys", "new_total": "total", "new_last": "last"}


def decoder():
    return make_model(DECODER, constants={"middle": [1, 2], "rows": [-1, 8], "first": [0]})


def expected(steps):
    """The outputs of each step, from states that start empty or as zeros."""
    session, batch = onnxruntime_session(decoder()), len(steps[0])
    shapes = {"keys": (batch, 2, 0, 8), "total": (batch, 8), "last": (0, 8)}
    state = {name: np.zeros(shape, np.float32) for name, shape in shapes.items()}
    for x in steps:
        y, *values = session.run(["y", *STATE], {"x": x, **state})
        state = dict(zip(STATE.values(), values, strict=True))
        yield [y]


def steps_of(batch, lengths):
    return [noise(batch, 2, length, 8, seed=seed) for seed, length in enumerate(lengths)]


def check_steps(session, steps):
    for number, (x, want) in enumerate(zip(steps, expected(steps), strict=True)):
        assert_matches(session.run(None, {"x": x}), want, CLOSE, f"step {number}")


@pytest.fixture(params=[None, "vulkan"])
def device(request, monkeypatch):
    for name, value in VULKAN_ENVIRONMENT.items():
        monkeypatch.setenv(name, value)
    return request.param


def test_states_carry_over_until_a_reset(device):
    session = onnxcc.compile(decoder(), state=STATE, device=device)
    assert [info.name for info in (*session.get_inputs(), *session.get_outputs())] == ["x", "y"]
    check_steps(session, steps_of(1, [3, 1, 1, 1, 1, 40, 1, 2, 200, 1]))
    session.reset()
    check_steps(session, steps_of(3, [1, 1, 5]))


# A test named for WebGPU would get the shared browser, and this one starts its own.
@pytest.mark.parametrize(
    "backend", ["wasm", pytest.param("webgpu", id="browser", marks=pytest.mark.no_sanitizer)]
)
def test_states_in_javascript(backend, tmp_path):
    onnx.save(decoder(), tmp_path / "decoder.onnx")
    options = [f"--state={given}={taken}" for given, taken in STATE.items()]
    options += ["--device=webgpu"] if backend == "webgpu" else []
    run_onnxcc(tmp_path / "decoder.onnx", "-o", tmp_path / "decoder.wasm", *options)
    for name, steps in {"first": steps_of(1, [3, 1, 40, 1]), "second": steps_of(3, [1, 5])}.items():
        cases = [
            {"inputs": describe([("x", x)]), "outputs": describe([("y", y)])}
            for x, (y,) in zip(steps, expected(steps), strict=True)
        ]
        (tmp_path / f"{name}.json").write_text(json.dumps(cases))
    shutil.copy(WEB / "cases.js", tmp_path)
    (tmp_path / "package.json").write_text('{"type": "module"}')
    run_node(WEB / "state.js", tmp_path, backend, timeout=300)


def test_a_failed_run_changes_no_state():
    session = onnxcc.compile(decoder(), state=STATE, dims={"P": (0, 6)})
    steps = steps_of(2, [4, 2])
    wants = list(expected(steps))
    session.run(None, {"x": steps[0]})
    with pytest.raises(onnxcc.InputError, match="must stay the same until a reset"):
        session.run(None, {"x": noise(1, 2, 1, 8)})
    with pytest.raises(onnxcc.InputError, match=r"axis 2 of the state 'keys'.*at most 6"):
        session.run(None, {"x": noise(2, 2, 3, 8)})
    assert_matches(session.run(None, {"x": steps[1]}), wants[1], CLOSE, "after two failures")


def test_a_kernel_that_fails_changes_no_state(device):
    text = """(float[4] h, int64[1] i) => (float[] h2, float[] y) {
        h2 = Add(h, one)  y = Gather(h2, i) }"""
    session = onnxcc.compile(
        make_model(text, constants={"one": 1.0}), state={"h2": "h"}, device=device
    )
    assert session.run(None, {"i": [0]})[0] == [1]
    with pytest.raises(onnxcc.InputError, match="out of range"):
        session.run(None, {"i": [4]})
    assert session.run(None, {"i": [0]})[0] == [2]


def test_only_what_is_new_is_appended(tmp_path):
    text = """(float[P, 4] past, float[1, 4] x) => (float[] all, float[] y) {
        k = Tanh(x)  all = Concat<axis=0>(past, k)  y = ReduceMax<keepdims=0>(all) }"""
    onnx.save(make_model(text), tmp_path / "model.onnx")
    kernels = run_onnxcc(tmp_path / "model.onnx", "--state", "all=past", "--dump", "kernels").stdout
    each_run = kernels.partition("segment launch_2")[2]
    assert each_run.count("  launch ") == 2  # The Tanh, straight into place, and the maximum.
    report = run_onnxcc("inspect", tmp_path / "model.onnx", "--state", "all=past", "--json").stdout
    assert [tensor["name"] for tensor in json.loads(report)["inputs"]] == ["x"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--state", "y=keys"], "the two must be alike"),
        (["--state", "all_keys=keys", "--dim", "P=1..9"], "its range must start at 0"),
        (
            ["--state", "all_keys=keys", "--dim", "P=4", "--dim", "N=1"],
            "must be equal, but are 4 and 5",
        ),
    ],
)
def test_refusals(options, message, tmp_path):
    onnx.save(decoder(), tmp_path / "model.onnx")
    with pytest.raises(RefusedError, match=message):
        run_onnxcc(tmp_path / "model.onnx", "-o", tmp_path / "model.so", *options)
