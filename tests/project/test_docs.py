"""The manual: its commands run, what it cites exists, and it mentions every option."""

import os
import re
import shutil
import subprocess
import sys

import numpy as np
import onnx
import pytest
from PIL import Image

from tests.harness import COMPILER, ROOT, make_model, noise, run_onnxcc, write_tensors
from tests.harness.browser import browser_environment
from tests.harness.vulkan import VULKAN_ENVIRONMENT

PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("examples/*/README.md")]
PAGES.sort()
FOLDERS = ["support", "ir", "frontend", "passes", "codegen", "runtime", "driver", "cli"]
FOLDERS += ["tests", "scripts", "bench", "packaging", "examples"]
# Names from other projects that only the pages mention.
FOREIGN = {"maxComputeWorkGroupCount", "dot_i16x8_s", "ImageBitmap"}
FOREIGN |= {"ORT_ENABLE_ALL", "CONFIG_FPU", "target_sources", "idf_component_register"}
FOREIGN |= {"INCLUDE_DIRS", "ext_ram", "reduce_range", "ignoreSearch"}
X = noise(1, 3, 224, 224)
PICTURE = """(float[batch,3,h,w] input) => (float[batch,3] logits) {
    logits = ReduceMax<keepdims=0>(input, axes) }"""
FIXED = PICTURE.replace("batch,3,h,w", "1,3,8,8").replace("batch", "1")
MODELS = {
    "net": PICTURE,
    "style": "(float[1,3,h,w] x) => (float[1,3,h,w] y) { y = Relu(x) }",
    "stream": """(float[4] x, float[4] h, float[4] c)
        => (float[4] y, float[4] h_out, float[4] c_out) {
        c_out = Add(c, x)  h_out = Tanh(c_out)  y = Add(h, h_out) }""",
    "decoder": """(float[1,4] x, float[p,4] "past.key", float[p,4] "past.value")
        => (float[1,4] y, float[q,4] "present.key", float[q,4] "present.value") {
        "present.key" = Concat<axis=0>("past.key", x)
        "present.value" = Concat<axis=0>("past.value", x)
        y = Neg(x) }""",
    "smollm/model": """(float[1,n,4] x, float[1,p,4] "past_key_values.0")
        => (float[1,n,4] logits, float[1,q,4] "present.0") {
        "present.0" = Concat<axis=1>("past_key_values.0", x)
        logits = Neg(x) }""",
}


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


def commands(page):
    """Those of onnxcc itself, but not their syntax."""
    lines = "".join(blocks(page, "sh")).splitlines()
    return [line for line in lines if re.match(r"(build/)?onnxcc (?!.*MODEL)", line)]


def snippets(page):
    return [code for code in blocks(page, "python") if re.search(r'"model\.(onnx|so)"', code)]


def furnish(folder, page):
    """Gives the files that the pages speak of. Firmware needs fixed sizes."""
    needs_sizes = page.name in ("README.md", "firmware.md")
    (folder / "smollm").mkdir()
    for name, text in (MODELS | {"model": FIXED if needs_sizes else PICTURE}).items():
        onnx.save(make_model(text, constants={"axes": [2, 3]}), folder / f"{name}.onnx")
    np.save(folder / "x.npy", X)
    (folder / "case").mkdir()
    write_tensors(folder / "case", "input", {"input": X})
    write_tensors(folder / "case", "output", {"logits": X.max((2, 3))})
    Image.new("RGB", (8, 6), "orange").save(folder / "cat.jpg")
    shutil.copytree(ROOT / "examples/digits", folder.parent / "digits")
    (folder / "build").symlink_to(COMPILER.parent)


def name_of(page):
    return str(page.relative_to(ROOT))


@pytest.mark.no_sanitizer
@pytest.mark.parametrize("page", [p for p in PAGES if commands(p) or snippets(p)], ids=name_of)
def test_the_commands_run(page, tmp_path):
    folder = tmp_path / "work"
    folder.mkdir()
    furnish(folder, page)
    environment = os.environ | VULKAN_ENVIRONMENT | browser_environment()
    environment["PATH"] = f"{COMPILER.parent}:{environment['PATH']}"
    environment["PYTHONPATH"] = str(ROOT / "runtime/python")
    given = "import numpy as np, onnxcc\nx = np.load('x.npy')"
    given += "[..., :8, :8]\n" if page.name == "README.md" else "\n"
    lines = [["bash", "-c", line] for line in commands(page)]
    lines += [[sys.executable, "-c", given + code] for code in snippets(page)]
    for line in lines:
        if "x86-64-v" in line[-1] and os.uname().machine != "x86_64":
            line[-1] = line[-1].replace("--cpu", "--target x86_64-linux-gnu --cpu")
        result = subprocess.run(line, capture_output=True, text=True, cwd=folder, env=environment)
        assert result.returncode == 0, f"{line[-1]}\n{result.stdout}{result.stderr}"


@pytest.mark.no_sanitizer
def test_the_c_of_the_native_page_builds_and_runs(tmp_path):
    page = ROOT / "docs/native.md"
    fixed = "(float[1,4] image) => (float[1,4] scores) { scores = Relu(image) }"
    text = """(int64[1,seq] ids, int64[1,seq] mask) => (int64[1,seq] logits) {
        logits = Mul(ids, mask) }"""
    tensors = "static int64_t ids[37], mask[37];\n"
    memory = "static _Alignas(64) char workspace[MODEL_WORKSPACE_BYTES + 1]; int64_t logits[37];\n"
    use = "int status = 1;\n#define use(data, dims, rank) (status = (dims)[(rank) - 1] != 37)\n"
    cases = [
        (fixed, [], "", "status"),
        (text, ["--dim", "seq=1..512"], tensors + memory, "status || length != 37"),
        (text, [], tensors + use, "status"),
    ]
    links = re.findall(r"(?m)^cc .*", page.read_text())
    for code, (model, options, given, failed) in zip(blocks(page, "c"), cases, strict=True):
        onnx.save(make_model(model), tmp_path / "model.onnx")
        (tmp_path / "main.c").write_text(
            '#include <stdio.h>\n#include "model.h"\n'
            f"int main(void) {{\n{given}{code}return {failed};\n}}\n"
        )
        for library, link in zip(["model.so", "model.a"], links, strict=True):
            run_onnxcc(tmp_path / "model.onnx", "-o", tmp_path / library, *options)
            strict = link.replace("cc ", "cc -Wall -Wextra -Werror ", 1)
            subprocess.run(strict, shell=True, cwd=tmp_path, check=True)
            subprocess.run([tmp_path / "a.out"], check=True)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def test_links_lead_somewhere():
    broken = []
    for page in PAGES:
        text = page.read_text()
        for path, anchor in re.findall(r"\]\((?!\w+:)([^)#]*)#?([^)]*)\)", text):
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{name_of(page)}: {path}#{anchor}")
    assert broken == []


def cited(pattern):
    """Each match within the inline code of the pages, with its page."""
    for page in PAGES:
        prose = re.sub(r"(?ms)^```.*?^```", "", page.read_text())
        for code in re.findall(r"`([^`]+)`", prose):
            yield from ((name_of(page), match) for match in re.findall(pattern, code))


def exists(path):
    """It may have a `*`, and one list such as {a,b}. The table of schedules gives short paths."""
    before, choices, after = re.fullmatch(r"([^{]*)\{?([^}]*)\}?(.*)", path).groups()
    folder = ROOT if path.split("/")[0] in FOLDERS else ROOT / "codegen/lower"
    return all(any(folder.glob(before + choice + after)) for choice in choices.split(","))


def test_the_paths_exist():
    tops = "|".join([*FOLDERS, "generic", "cpu", "gpu"])
    paths = list(cited(rf"(?<!\S)(?:{tops})/[\w./*{{}},-]*"))
    assert paths
    assert [(page, path) for page, path in paths if not exists(path)] == []


def test_the_names_exist():
    """Those in snake_case or CamelCase, less the prefix that a model's own name gives them."""
    files = [path for folder in FOLDERS for path in (ROOT / folder).rglob("*") if path.is_file()]
    sources = [path for path in files if path.suffix not in (".md", ".pyc", ".xz")]
    sources.remove(ROOT / "tests/project/test_docs.py")
    tree = "".join(path.read_text(errors="ignore") for path in sources)
    names = set(cited(r"(?<![\w/])[A-Za-z]\w*(?:_|[a-z][A-Z])\w*"))
    assert names
    generated = r"^(model_run|model|MODEL|stream|my_net|lib)|HASH$"
    missing = [(page, name) for page, name in names if re.sub(generated, "", name) not in tree]
    assert sorted(f"{page}: {name}" for page, name in missing if name not in FOREIGN) == []


def test_every_option_is_in_the_manual():
    manual = "".join(
        (ROOT / "docs" / name).read_text() for name in ["command-line.md", "verify.md"]
    )
    for tool in ["compile", "inspect", "run", "bench", "verify"]:
        options = re.findall(r"^  (-\S+)", run_onnxcc(tool, "--help").stdout, re.MULTILINE)
        assert set(options) <= set(re.findall(r"-[\w-]+", manual))
