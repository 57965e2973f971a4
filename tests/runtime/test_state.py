"""--state in sessions: each step must match ONNX Runtime with the states fed back by hand."""

import json
import shutil

import numpy as np
import onnx
import pytest

import onnxcc
from tests.codegen.test_c import c_array, run_program
from tests.codegen.test_wasm import WEB, describe, run_node
from tests.harness import CLOSE, RefusedError, assert_matches, make_model, noise, run_onnxcc
from tests.harness.oracles import onnxruntime_session
from tests.harness.targets import VULKAN_ENVIRONMENT

# Attention over a cache that is appended to, a running total, and the last rows seen.
# Only the operators tell that the total's batch is the input's.
DECODER = """(float[B, 2, P, 8] keys, float[B, 2, N, 8] x, float[T, 8] total, float[L, 8] last)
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


# Each has x[B, N, 4], and states h and perhaps c. The lambda gives their first shapes.
FORCED = {
    "elementwise": ("float[S, 1, 4] h", "h2 = Add(h, m)  y = Tanh(h2)", lambda b, n: [(b, 1, 4)]),
    "replaced": ("float[?, ?, ?] h", "y = Sub(x, h)  h2 = Tanh(x)", lambda b, n: [(b, n, 4)]),
    "product": (
        "float[?, ?, 3] h",
        "y = MatMul(x, h)  h2 = Cos(h)",
        lambda b, n: [(b, 4, 3)],
    ),
    "cache": (
        "float[?, ?, ?] h",
        "h2 = Concat<axis=1>(h, x)  y = ReduceMean(h2, one)",
        lambda b, n: [(b, 0, 4)],
    ),
    "through_another": (
        "float[S, 1, 4] h, float[R, 1, 4] c",
        "c2 = Add(c, h)  h2 = Add(h, m)  y = Tanh(c2)",
        lambda b, n: [(b, 1, 4)] * 2,
    ),
    "lstm": (
        "float[?, ?, ?] h, float[1, S, 2] c",
        """t = Transpose<perm=[1, 0, 2]>(x)
           y, h2, c2 = LSTM<hidden_size=2>(t, w, r, "", "", h, c)""",
        lambda b, n: [(1, b, 2)] * 2,
    ),
    "function": (
        "float[B, S, 4] h",
        "twice = Concat<axis=1>(x, m, x)  h2 = Add(h, twice)  y = Tanh(h2)",
        lambda b, n: [(b, 2 * n + 1, 4)],
    ),
    "history": (
        "float[B, S, 4] h",
        """all = Concat<axis=1>(h, x)  old = Slice(all, zero, minus_two, one)  y = Add(old, x)
           h2 = Slice(all, minus_two, end, one)""",
        lambda b, n: [(b, 2, 4)],
    ),
    "branch": (
        "float[S, 1, 4] h",
        """top = ReduceMax<keepdims=0>(x)  holds = Greater(top, half)  y = Tanh(h2)
           h2 = If(holds) <then_branch = t () => (float[] p) { p = Add(h, m) },
                           else_branch = e () => (float[] q) { q = Neg(h) }>""",
        lambda b, n: [(b, 1, 4)],
    ),
}


def forced_model(name):
    """The model, and its pairs for --state."""
    states, nodes, _ = FORCED[name]
    pairs = {"h2": "h"} | ({"c2": "c"} if states.endswith(" c") else {})
    outputs = ", ".join(f"float[] {output}" for output in ["y", *pairs])
    text = f"(float[B, N, 4] x, {states}) => ({outputs}) {{ m = ReduceMean(x, one)  {nodes} }}"
    constants = {"zero": [0], "one": [1], "minus_two": [-2], "end": [2**62], "half": 0.5}
    constants |= {"w": noise(1, 8, 4), "r": noise(1, 8, 2)}
    return make_model(text, constants=constants), pairs


def forced_steps(name, batch, length):
    """Three inputs, each with its output."""
    model, pairs = forced_model(name)
    session = onnxruntime_session(model)
    state = [np.zeros(shape, np.float32) for shape in FORCED[name][2](batch, length)]
    for seed in range(3):
        x = noise(batch, length, 4, seed=seed)
        y, *state = session.run(None, {"x": x, **dict(zip(pairs.values(), state, strict=True))})
        yield x, y


@pytest.mark.parametrize("name", FORCED)
def test_a_state_takes_the_size_that_the_model_forces(name, device):
    model, pairs = forced_model(name)
    session = onnxcc.compile(model, state=pairs, device=device)
    for batch, length in [(2, 3), (1, 1), (5, 2)]:
        for x, y in forced_steps(name, batch, length):
            assert_matches(session.run(None, {"x": x}), [y], CLOSE, f"a batch of {batch}")
        session.reset()


@pytest.mark.parametrize("name", ["elementwise", "replaced", "through_another", "lstm", "branch"])
def test_a_state_follows_a_batch_that_is_fixed_at_one(name):
    model, pairs = forced_model(name)
    session = onnxcc.compile(model, state=pairs, dims={"B": 1})
    for x, y in forced_steps(name, 1, 3):
        assert_matches(session.run(None, {"x": x}), [y], CLOSE)


@pytest.mark.parametrize("batch", [1, pytest.param(2, marks=pytest.mark.full)])
@pytest.mark.parametrize("name", ["elementwise", "replaced", "lstm", "function", "history"])
def test_forced_sizes_are_fixed_in_generated_c(name, batch, tmp_path):
    model, pairs = forced_model(name)
    onnx.save(model, tmp_path / "given.onnx")
    options = [f"--shape=x={batch}x3x4", *(f"--state={a}={b}" for a, b in pairs.items())]
    run_onnxcc(tmp_path / "given.onnx", "-o", tmp_path / "model.c", *options)
    inputs, outputs = map(np.stack, zip(*forced_steps(name, batch, 3), strict=True))
    body = f"""
        static MODEL_WORKSPACE(workspace);
        model_state state;
        float y[MODEL_OUTPUT_Y_ELEMENTS];
        model_reset(&state);
        for (int step = 0; step < 3; step++) {{
            CHECK(model_run(&state, x + step * {inputs[0].size}, y, workspace) == 0);
            for (int i = 0; i < MODEL_OUTPUT_Y_ELEMENTS; i++) printf("%.9g ", (double)y[i]);
        }}"""
    got = np.float32(run_program(tmp_path, body, before=c_array("x", inputs)).split())
    assert_matches([got], [outputs.ravel()], CLOSE)


def test_a_forced_size_keeps_to_its_range_and_stays_until_a_reset():
    model, pairs = forced_model("elementwise")
    session = onnxcc.compile(model, state=pairs, dims={"S": (2, 3)})
    for batch, message in [(1, "must be equal"), (4, "at most 3")]:
        with pytest.raises(onnxcc.InputError, match=message):
            session.run(None, {"x": noise(batch, 1, 4)})
    for x, y in forced_steps("elementwise", 2, 1):
        assert_matches(session.run(None, {"x": x}), [y], CLOSE)
        with pytest.raises(
            onnxcc.InputError, match="input 'x' has 3 along axis 0 and input 'h' has 2"
        ):
            session.run(None, {"x": noise(3, 1, 4)})


def test_a_cache_starts_empty_whatever_its_mask_says():
    text = """(float[P] past, float[N] x, float[T] mask) => (float[] all, float[] y) {
        all = Concat<axis=0>(past, x)  y = Mul(all, mask) }"""
    session = onnxcc.compile(make_model(text), state={"all": "past"})
    x = noise(5)
    with pytest.raises(
        onnxcc.InputError, match="must be equal, or one of them 1; they are 2 and 5"
    ):
        session.run(None, {"x": x[:2], "mask": x})
    for start, end in [(0, 2), (2, 5)]:
        got = session.run(None, {"x": x[start:end], "mask": x[:end]})
        assert_matches(got, [x[:end] ** 2], CLOSE)


def test_a_state_that_would_always_be_empty_is_refused():
    text = """(float[L] window, float[1] x) => (float[] moved, float[] y) {
        all = Concat<axis=0>(window, x)  moved = Slice(all, one, end)  y = ReduceSum(moved) }"""
    model = make_model(text, constants={"one": [1], "end": [2**62]})
    with pytest.raises(onnxcc.Error, match="always be empty; give it one with --dim window:0=SIZE"):
        onnxcc.compile(model, state={"moved": "window"})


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


@pytest.mark.parametrize(("given", "kept"), [("4", "4"), ("4", "?"), ("W", "?")])
def test_only_what_is_new_is_appended(given, kept, tmp_path):
    text = f"""(float[1, {given}] x, float[P, {kept}] past) => (float[] all, float[] y) {{
        k = Tanh(x)  all = Concat<axis=0>(past, k)  y = ReduceMax<keepdims=0>(all) }}"""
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
