"""The public names and layouts, against tests/api.txt.

After adding one: python -m tests.project.test_api
A line of a release may never change or go.
"""

import dataclasses
import inspect
import json
import re
import subprocess
import tempfile
from pathlib import Path

import onnx

import onnxcc
import onnxcc.backend
from tests.harness import ROOT, make_model, noise, run_onnxcc

PINNED = ROOT / "tests" / "api.txt"
HEADER = ROOT / "runtime/onnxcc.h"
MODEL = (
    """(float[n,3] x, int64[2] ids) => (float[2,3] y) { a = Add(x, bias)  y = Gather(a, ids) }"""
)


def without_comments(text):
    return re.sub(r"/\*.*?\*/|//[^\n]*", "", text, flags=re.DOTALL)


def flags():
    for tool in ["compile", "inspect", "run", "bench", "verify"]:
        for flag, value in re.findall(r"^  (-\S+)( \S)?", run_onnxcc(tool, "--help").stdout, re.M):
            yield f"{tool} {flag}{' VALUE' * bool(value)}"


def c_names():
    """A library is read through these layouts, so they are its format too."""
    text = " ".join(without_comments(HEADER.read_text()).split())
    yield from re.findall(r"ONNXCC_\w+ = \d+", text)
    yield from re.findall(r"ONNXCC_API ([^{#]*\)) \{", text)
    for target in ["x86_64-linux-gnu", "aarch64-linux-gnu"]:
        dump = ["-fsyntax-only", "-Xclang", "-fdump-record-layouts-complete", "-xc", HEADER]
        layouts = subprocess.check_output(
            ["clang-19", "-target", target, "-ffreestanding", *dump], text=True
        )
        for name, body in re.findall(r"\| struct (onnxcc_\w+)\n(.*?)\n\n", layouts, re.DOTALL):
            for offset, field in re.findall(r"(\d+) \|   (\S.*)", body):
                yield f"{name} at {offset}: {field}"


def generated_names(folder):
    for output in ["m.so", "m.c"]:
        run_onnxcc("m.onnx", "-o", output, "--dim=n=1..4", cwd=folder)
        header = without_comments((folder / "m.h").read_text()).partition("#ifndef ONNXCC_H")[0]
        header = re.sub(r"static inline [^}]*\}", "", header)  # The wrappers are private.
        for name in re.findall(
            r"(?<=#define )M_\w+|\w+ \*?m_\w+\([^)]*\)|int64_t \w+\[.\]", header
        ):
            yield f"{output} {' '.join(name.split())}"
    onnx.save(make_model("y = RandomUniform<shape=[4]>()"), folder / "draws.onnx")
    run_onnxcc("draws.onnx", "-o", "draws.so", cwd=folder)
    yield re.search(r"int draws_run\(.*\)", (folder / "draws.h").read_text())[0]


def parameters_of(name, function):
    for number, parameter in enumerate(inspect.signature(function).parameters.values()):
        is_ordered = parameter.kind == parameter.POSITIONAL_OR_KEYWORD
        bare = parameter.replace(annotation=parameter.empty)
        yield f"{name}({number if is_ordered else '*'}: {bare})"


def python_names():
    for name in onnxcc.__all__:
        member = getattr(onnxcc, name)
        if inspect.isfunction(member):
            yield from parameters_of(name, member)
            continue
        yield from (f"{name} is {base.__name__}" for base in member.__mro__[1:])
        if dataclasses.is_dataclass(member):
            yield from (f"{name}.{field.name}" for field in dataclasses.fields(member))
        for key, value in vars(member).items():
            if inspect.isfunction(value) and not key.startswith("_"):
                yield from parameters_of(f"{name}.{key}", value)
            elif isinstance(value, property):
                yield f"{name}.{key}"
    for name in ["prepare", "run_model", "run_node", "supports_device"]:
        yield from parameters_of(f"backend.{name}", getattr(onnxcc.backend, name))


def javascript_names(folder):
    run_onnxcc("m.onnx", "-o", "m.wasm", cwd=folder)
    owner = ""
    for line in without_comments((folder / "m.d.mts").read_text()).splitlines():
        if found := re.match(r"export (?:interface|type) (\w+)", line):
            owner = found[1] + "."
        if not line.startswith("export interface") and line.strip(" }"):
            yield owner * line.startswith(" ") + line.strip()


def keys_of(value, path):
    if isinstance(value, list):
        for item in value:
            yield from keys_of(item, path + "[]")
    elif isinstance(value, dict) and not path.endswith("operators"):
        for key, item in value.items():
            yield f"{path}.{key}"
            yield from keys_of(item, f"{path}.{key}")


def json_keys(folder):
    run_onnxcc("m.onnx", "-o", "m.spv", "--dim=n=4", cwd=folder)
    plan = json.loads((folder / "m.json").read_text())
    yield f"plan is {plan['format']} {plan['version']}"
    yield from keys_of(plan, "plan")
    nodes = "q = QuantizeLinear(x, s)  d = DequantizeLinear(q, s)  n = Neg(d)"
    nodes += " r = QuantizeLinear(n, s)  y = DequantizeLinear(r, s)"
    onnx.save(make_model(nodes, {"x": noise(4)}, {"s": 0.5}), folder / "q.onnx")
    run_onnxcc("q.onnx", "-o", "q.spv", "--io=quantized", cwd=folder)
    yield from keys_of(json.loads((folder / "q.json").read_text()), "plan")
    for tool, *options in [
        ["inspect"],
        ["bench", "--runs=1", "--profile"],
        ["verify", "--on=native"],
    ]:
        printed = run_onnxcc(tool, "m.onnx", "--json", *options, cwd=folder).stdout
        yield from keys_of(json.loads(printed), tool)


def public_lines(folder):
    onnx.save(make_model(MODEL, constants={"bias": noise(3)}), folder / "m.onnx")
    parts = {
        "flag": flags(),
        "c": c_names(),
        "header": generated_names(folder),
        "python": python_names(),
        "js": javascript_names(folder),
        "json": json_keys(folder),
    }
    return list(dict.fromkeys(f"{part} {line}" for part, lines in parts.items() for line in lines))


def test_the_public_names_are_those_pinned(tmp_path):
    pinned, present = set(PINNED.read_text().splitlines()), set(public_lines(tmp_path))
    assert pinned - present == set(), "programs and stored files may rely on these"
    assert present - pinned == set(), "run: python -m tests.project.test_api"


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        PINNED.write_text("".join(f"{line}\n" for line in public_lines(Path(scratch))))
