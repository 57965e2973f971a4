"""The dumps in docs/architecture.md. To rewrite them: python -m tests.project.test_walkthrough"""

import re
import tempfile
from pathlib import Path

import onnx

from tests.harness import ROOT, make_model, noise, run_onnxcc

PAGE = ROOT / "docs/architecture.md"
MODEL = "(float[1,4,8,6] x) => (float[1,16,6,4] y) { c = Conv(x, w, b)  y = Relu(c) }"
BLOCK = re.compile(r"^```console\n\$ onnxcc (conv\.onnx .* --dump (\S+))\n(?s:.*?)^```", re.M)
WHOLE = [("", None)]
# The passages that the page shows of each stage: a pattern for the first line, and how many lines.
PASSAGES = {
    "import": WHOLE,
    "channels-last": [("= conv", None)],
    "kernels": [
        ("^workspace", 4),
        ("^launch 0", 18),
        (r"for tap\.", 14),
        (r"= max\(0", 1),
        (r"^ +out#", 1),
        ("^segment prepare", 4),
        ("^segment launch", None),
    ],
    "llvm": [("insertelement <8 x float>", 4)],
    "asm": [("prefetch", 10)],
}


def excerpt(text, passages):
    """The passages of the text, in order, with "..." for what lies between them."""
    lines, shown, end = text.expandtabs().splitlines(), [], 0
    for pattern, count in passages:
        starts = [i for i in range(end, len(lines)) if re.search(pattern, lines[i])]
        assert starts, f"no further line matches {pattern!r} in:\n{text}"
        shown += ["..."] * (starts[0] > end)
        end = starts[0] + count if count else len(lines)
        shown += lines[starts[0] : end]
    return "\n".join(shown + ["..."] * (end < len(lines)))


def current_page(folder):
    model = make_model(MODEL, constants={"w": noise(16, 4, 3, 3), "b": noise(16)})
    onnx.save(model, folder / "conv.onnx")

    def block(match):
        arguments, stage = match.groups()
        dump = run_onnxcc(*arguments.split(), cwd=folder).stdout
        return f"```console\n$ onnxcc {arguments}\n{excerpt(dump, PASSAGES[stage])}\n```"

    return BLOCK.sub(block, PAGE.read_text())


def test_the_page_shows_what_the_compiler_prints(tmp_path):
    page = PAGE.read_text()
    assert MODEL in page
    assert [stage for _, stage in BLOCK.findall(page)] == list(PASSAGES)
    assert page == current_page(tmp_path), f"{__doc__} Then check the prose around them."


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        PAGE.write_text(current_page(Path(temporary)))
