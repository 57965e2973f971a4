"""A decoder's caches: naming them by a pattern, what `inspect` suggests, and cutting them back."""

import json
import shutil

import numpy as np
import onnx
import pytest

import onnxcc
from tests.codegen.test_wasm import WEB, describe, run_node
from tests.harness import CLOSE, assert_matches, make_model, noise, run_onnxcc
from tests.harness.programs import build, execute
from tests.harness.vulkan import VULKAN_ENVIRONMENT
from tests.operators import test_fused_attention as fused


def caches(pairs, update="Concat<axis=0>", length="P"):
    """Each (output, input) pair takes in x, and y is the sum of all that they then hold."""
    inputs = "".join(f', float[{length}, 4] "{taken}"' for _, taken in pairs)
    outputs = "".join(f', float[] "{given}"' for given, _ in pairs)
    nodes = "".join(
        f'"{given}" = {update}("{taken}", x)  s{i} = ReduceSum("{given}", first)  '
        for i, (given, taken) in enumerate(pairs)
    )
    total = ", ".join(f"s{i}" for i in range(len(pairs)))
    text = f"(float[N, 4] x{inputs}) => (float[] y{outputs}) {{ {nodes} y = Sum({total}) }}"
    return make_model(text, constants={"first": [0]})


def layers(output, taken):
    return [(output.format(i), taken.format(i)) for i in (0, 1, 11)]


def names(session):
    return [info.name for info in (*session.get_inputs(), *session.get_outputs())]


def test_a_pattern_pairs_every_match():
    pairs = [*layers("present.{}.key", "past_key_values.{}.key"), ("present.sum", "total")]
    session = onnxcc.compile(caches(pairs), state={"present.*": "past_key_values.*"})
    assert names(session) == ["x", "total", "y", "present.sum"]
    session = onnxcc.compile(
        caches(pairs), state=["present.*=past_key_values.*", "present.sum=total"]
    )
    x = noise(5, 4)
    for start, end in [(0, 3), (3, 5)]:
        want = 4 * x[:end].sum(0, keepdims=True)
        assert_matches(session.run(None, {"x": x[start:end]}), [want], CLOSE)


def test_a_name_with_a_star_is_no_pattern():
    model = caches([("new*", "old*"), ("new1", "old1")], "Add", "N")
    assert names(onnxcc.compile(model, state="new*=old*")) == ["x", "old1", "y", "new1"]


def test_a_pattern_without_a_pair_is_refused(tmp_path):
    onnx.save(caches(layers("present.{}", "past.{}")), tmp_path / "model.onnx")
    for options, message in {
        ("presents.*=past.*",): "no output matches 'presents.*'",
        ("present.*=past_*",): "'present.0' matches, but the model has no input 'past_0'; did you",
        ("present.*=past.0",): "a pattern has one * on each side",
        ("*.*=*.*",): "a pattern has one * on each side",
        ("present.*=past.*", "present.1=past.1"): "'past.1' is in another --state too",
    }.items():
        flags = [f"--state={option}" for option in options]
        assert message in run_onnxcc("inspect", tmp_path / "model.onnx", *flags, status=2).stderr


# With its cache, a merged decoder gives only a placeholder for the encoder's keys.
MERGED = """(bool old, float[N, 4] x, float[E, 4] heard, float[P, 4] past_own, float[E, 4] past_e)
  => (float[] present_own, float[] present_e) {
    present_own, present_e = If(old) <
        then_branch = t () => (float[] a, float[] b) {
            a = Concat<axis=0>(past_own, x)  b = Constant<value=float[1, 4] {0, 0, 0, 0}>() },
        else_branch = e () => (float[] c, float[] d) { c = Neg(x)  d = Neg(heard) }> }"""
SUGGESTIONS = {
    "present_own=past_own": make_model(MERGED),
    "present.*=past_key_values.*": caches(layers("present.{}.key", "past_key_values.{}.key")),
    "present_*=past_*": caches(layers("present_key_{}", "past_key_{}")),
    "new_*=*": caches(layers("new_k{}", "k{}")),
    "*_out=*_in": caches(layers("cache{}_out", "cache{}_in"), "Add", "N"),
    "stateN=state": caches([("stateN", "state")], "Add", "N"),
    None: caches([("audio_out", "audio_in")], "Add", "N"),
}


@pytest.mark.parametrize("pair", SUGGESTIONS)
def test_inspect_suggests_the_flag(pair, tmp_path):
    onnx.save(SUGGESTIONS[pair], tmp_path / "model.onnx")
    report = json.loads(run_onnxcc("inspect", tmp_path / "model.onnx", "--json").stdout)
    flags = ["--state", pair] if pair else []
    assert report["state_flags"] == flags
    printed = run_onnxcc("inspect", tmp_path / "model.onnx").stdout.replace("'", "")
    assert ("--state" in printed, " ".join(flags) in printed) == (bool(pair), True)
    report = json.loads(run_onnxcc("inspect", tmp_path / "model.onnx", "--json", *flags).stdout)
    assert (len(report["outputs"]), report["state_flags"]) == (1 if pair else 2, [])


# Attention over keys and values, whose lengths have labels of their own.
PLAIN = """(float[B, N, 8] x, float[B, P, 8] past_k, float[B, Q, 8] past_v)
  => (float[] y, float[] present_k, float[] present_v) {
    k = Tanh(x)  present_k = Concat<axis=1>(past_k, k)  present_v = Concat<axis=1>(past_v, x)
    t = Transpose<perm=[0, 2, 1]>(present_k)  s = MatMul(x, t)  p = Softmax(s)
    y = MatMul(p, present_v) }"""
# The length to cut back to, if any, and then how many tokens to add. The room doubles on the way.
STEPS = [(0, 3), (None, 4), (5, 1), (6, 2), (2, 30), (31, 1), (None, 1), (0, 2), (1, 1)]


def plain_feeds(x, length):
    return {"x": x}


def fused_feeds(x, length):
    return {"x": x, "mask": np.ones((len(x), length), np.int32)}


def replay(fresh, feeds_of, width):
    """Each step's cut and inputs, and what a session gives that never saw what was cut."""
    kept = noise(1, 0, width)
    for seed, (length, count) in enumerate(STEPS):
        kept, x = kept[:, :length], noise(1, count, width, seed=seed)
        fresh.reset()
        if kept.size:
            fresh.run(None, feeds_of(kept, kept.shape[1]))
        kept = np.concatenate([kept, x], 1)
        feeds = feeds_of(x, kept.shape[1])
        yield length, feeds, fresh.run(None, feeds)


@pytest.mark.parametrize("device", [None, "vulkan"])
@pytest.mark.parametrize("form", ["plain", "fused"])
def test_after_a_cut_the_results_are_a_fresh_sessions(form, device, tmp_path, monkeypatch):
    for name, value in VULKAN_ENVIRONMENT.items():
        monkeypatch.setenv(name, value)
    model, state, feeds_of, width = {
        "plain": (make_model(PLAIN), "present_*=past_*", plain_feeds, 8),
        "fused": (fused.decoder(np.float32), fused.STATE, fused_feeds, 128),
    }[form]
    session = onnxcc.compile(model, tmp_path / "model.so", state=state, device=device)
    for length, feeds, want in replay(onnxcc.load(tmp_path / "model.so"), feeds_of, width):
        if length is not None:
            session.truncate(length)
        assert_matches(session.run(None, feeds), want, CLOSE, f"after a cut to {length}")


# A test named for WebGPU would get the shared browser, and this one starts its own.
@pytest.mark.parametrize(
    "backend", ["wasm", pytest.param("webgpu", id="browser", marks=pytest.mark.no_sanitizer)]
)
def test_cuts_in_javascript(backend, tmp_path):
    onnx.save(make_model(PLAIN), tmp_path / "decoder.onnx")
    options = ["--state=present_*=past_*", *(["--device=webgpu"] if backend == "webgpu" else [])]
    run_onnxcc(tmp_path / "decoder.onnx", "-o", tmp_path / "decoder.wasm", *options)
    fresh = onnxcc.compile(tmp_path / "decoder.onnx", state="present_*=past_*")
    cases = [
        {"length": length, "inputs": describe(feeds.items()), "outputs": describe([("y", y)])}
        for length, feeds, (y,) in replay(fresh, plain_feeds, 8)
    ]
    for name in ["first", "second"]:
        (tmp_path / f"{name}.json").write_text(json.dumps(cases))
    shutil.copy(WEB / "cases.js", tmp_path)
    (tmp_path / "package.json").write_text('{"type": "module"}')
    run_node(WEB / "state.js", tmp_path, backend, timeout=300)


def test_a_cut_in_c(tmp_path):
    onnx.save(caches([("present", "past")]), tmp_path / "model.onnx")
    run_onnxcc(tmp_path / "model.onnx", "-o", tmp_path / "model.so", "--state=present=past")
    source = r"""
        #include "model.h"
        int main(void)
        {
            float x[] = {1, 0, 0, 0, 10, 0, 0, 0, 100, 0, 0, 0};
            onnxcc_tensor input = {ONNXCC_FLOAT32, 2, (int64_t[]){3, 4}, x}, output = {0};
            onnxcc_session *session;
            CHECK(onnxcc_session_create(model_describe(), NULL, &session) == ONNXCC_OK);
            CHECK(onnxcc_session_run(session, &input, &output) == ONNXCC_OK);
            CHECK(onnxcc_session_truncate(session, 4) == ONNXCC_ERROR_ARGUMENT);
            puts(onnxcc_session_error(session));
            CHECK(onnxcc_session_truncate(session, 2) == ONNXCC_OK);
            CHECK(!*onnxcc_session_error(session));
            CHECK(onnxcc_session_run(session, &input, &output) == ONNXCC_OK);
            CHECK(*(const float *)output.data == 122);
            onnxcc_session_destroy(session);
        }"""
    printed = execute(build(tmp_path, source, tmp_path / "model.so"))
    assert printed == b"cannot truncate to 4: the length of the caches is 3\n"


def test_a_refused_cut_changes_nothing():
    x = np.ones((2, 4), np.float32)
    session = onnxcc.compile(caches([("present", "past")]), state="present=past")
    session.run(None, {"x": x})
    for length in [3, -1, 2**64]:
        with pytest.raises(onnxcc.InputError, match=f"cannot truncate to {length}"):
            session.truncate(length)
    assert session.run(None, {"x": x})[0].tolist() == [[4] * 4]

    text = """(float[N, 4] x, float[P, 4] a, float[Q, 4] b, float[1, 4] total)
      => (float[] a2, float[] b2, float[] total2) {
        a2 = Concat<axis=0>(a, x)  b2 = Concat<axis=0>(b, x, x)  total2 = Neg(total) }"""
    given = {"x": x, "a": x, "b": x, "total": x[:1]}
    for states, message in {
        ("a", "total"): "does not just append to the state 'total'",
        ("a", "b"): "the caches differ in length",
        (): "keeps no cache; compile it with --state",
    }.items():
        session = onnxcc.compile(make_model(text), state={f"{name}2": name for name in states})
        session.run(None, {name: given[name] for name in given if name not in states})
        with pytest.raises(onnxcc.Error, match=message):
            session.truncate(1)
