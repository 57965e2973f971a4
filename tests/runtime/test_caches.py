"""A decoder's caches: naming them by a pattern, and what `inspect` suggests."""

import json

import onnx
import pytest

import onnxcc
from tests.harness import CLOSE, assert_matches, make_model, noise, run_onnxcc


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


SUGGESTIONS = {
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
