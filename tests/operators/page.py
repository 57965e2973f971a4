"""Rewrites the counts in docs/operators.md: python -m tests.operators.page"""

import functools
import re
from collections import defaultdict

import onnx

from tests.cases import ONNX_GROUPS, SAMPLED, stored_cases
from tests.harness import ROOT
from tests.harness.targets import TARGETS, Setting, has_f64
from tests.refusals import read_refusals

PAGE = ROOT / "docs/operators.md"


def table_rows():
    """The rows of frontend/operators.def: name, since, least and most inputs."""
    text = (ROOT / "frontend/operators.def").read_text()
    rows = re.findall(r'^ONNX_OP\w*\("([\w.]+)", *(\d+), *(\d+), *(\w+),', text, re.MULTILINE)
    return [(n, int(s), int(a), 2**31 if b == "MANY" else int(b)) for n, s, a, b in rows]


def with_table(page, header, rows):
    """The page, with a new table in place of the one whose header begins alike."""
    lines = [header, ["---"] * len(header), *rows]
    table = "".join("| " + " | ".join(map(str, line)) + " |\n" for line in lines)
    return re.sub(rf"^\| {header[0]} \|.*\n(\|.*\n)*", table, page, flags=re.MULTILINE)


def is_sampled(name):
    return bool(re.fullmatch(SAMPLED, "test_" + name.partition("/")[2]))


@functools.cache
def needs_f64(name):
    return has_f64(stored_cases()[name].case)


def passes(name, target, refusals):
    is_refused = name in refusals and refusals[name].covers(Setting(target, "fixed"))
    return not (is_refused or is_sampled(name) or (target.lacks_f64 and needs_f64(name)))


def counts(names, refusals):
    """The number of cases, and how many of them each target passes."""
    return [len(names), *(sum(passes(n, target, refusals) for n in names) for target in TARGETS)]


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
    page = re.sub(r"\(onnx [\d.]+\)", f"(onnx {onnx.__version__})", PAGE.read_text())
    page = with_table(page, ["Group", *columns], totals)
    return with_table(page, ["Operator", "From opset", *columns], operators)


if __name__ == "__main__":
    PAGE.write_text(render())
