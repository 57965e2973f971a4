"""Writes docs/operators.md: python -m tests.operators.page"""

import re
from collections import defaultdict

import onnx

from tests.cases import ONNX_GROUPS, SAMPLED, stored_cases
from tests.harness import ROOT
from tests.harness.targets import TARGETS, Setting
from tests.refusals import read_refusals

PAGE = ROOT / "docs/operators.md"
INTRODUCTION = """\
# Operators

`python -m tests.operators.page` writes this page, and a test keeps it current.

Each count is how many of ONNX's own test cases (onnx {version}) a target passes with fixed shapes.
They follow from `tests/refusals.tsv`, which gives the reason for each case that onnxcc refuses, and
to which `scripts/test --full` holds every target.
{sampled} cases hold samples of numpy's random generator; only their types and shapes are compared,
and they do not count as passed.

{totals}

## Limits

| Operators | Limit |
|---|---|
| Strings, `ImageDecoder`, `ai.onnx.ml`, training | Refused. `TfIdfVectorizer` takes integers |
| Inputs that act as attributes | Axes, and the like, must be known when compiling: see `--bind` |
| Broadcasting | Only an extent that is 1 when compiling stretches. If a dynamic one has to, the run fails; fix it with `--dim` |
| Random operators, `Dropout` in training mode | A number follows from the seed and its position alone, so every run, and every trip of a loop, draws the same ones. A node without a seed has numbers of its own |
| `DequantizePacked` | The formats IQ1, IQ2 and IQ3 are refused |
| `DFT`, `STFT` | The work for an element grows with the sum of the length's factors. Of a dynamic length, only factors of 32 are split off, three at most |
| `Attention` | A `softmax_precision` below float32 is computed in float32 |
| `TopK`, `Unique` | Equal elements keep their order, and NaN is the greatest. To `Unique` all NaNs are one |
| Scatters | Updates to one element apply in order, so without a reduction the last wins |

## By operator

An operator works in every opset from the one shown. Cases of several nodes count only above.

{operators}
"""


def table_rows():
    """The rows of frontend/operators.def: name, since, least and most inputs."""
    text = (ROOT / "frontend/operators.def").read_text()
    rows = re.findall(r'^ONNX_OP\w*\("([\w.]+)", *(\d+), *(\d+), *(\w+),', text, re.MULTILINE)
    return [(n, int(s), int(a), 2**31 if b == "MANY" else int(b)) for n, s, a, b in rows]


def markdown(header, rows):
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join("| " + " | ".join(map(str, line)) + " |" for line in lines)


def is_sampled(name):
    return bool(re.fullmatch(SAMPLED, "test_" + name.partition("/")[2]))


def counts(names, refusals):
    """The number of cases, and how many of them each target passes."""
    judged = [name for name in names if not is_sampled(name)]
    settings = [Setting(target, "fixed") for target in TARGETS]
    passed = [sum(n not in refusals or not refusals[n].covers(s) for n in judged) for s in settings]
    return [len(names), *passed]


def render():
    refusals, by_group, by_operator = read_refusals(), defaultdict(list), defaultdict(list)
    for name, stored in stored_cases().items():
        group = name.partition("/")[0]
        if group not in ONNX_GROUPS:
            continue
        by_group[group].append(name)
        nodes = onnx.load(stored.case.model, load_external_data=False).graph.node
        if len(nodes) == 1:
            by_operator[".".join(filter(None, (nodes[0].domain, nodes[0].op_type)))].append(name)
    since = {name: opset or 1 for name, opset, _, _ in sorted(table_rows(), reverse=True)}
    standard = {schema.name for schema in onnx.defs.get_all_schemas() if not schema.domain}
    columns = ["Cases", *(f"`{target.name}`" for target in TARGETS)]
    totals = [[group, *counts(by_group[group], refusals)] for group in ONNX_GROUPS]
    operators = [
        [name, since.get(name, "refused"), *counts(by_operator[name], refusals)]
        for name in sorted({*standard, *since, *by_operator}, key=str.lower)
    ]
    return INTRODUCTION.format(
        version=onnx.__version__,
        sampled=sum(map(is_sampled, by_group["node"])),
        totals=markdown(["Group", *columns], totals),
        operators=markdown(["Operator", "From opset", *columns], operators),
    )


if __name__ == "__main__":
    PAGE.write_text(render())
