"""examples/chat, by the commands of its README, on the field's SmolLM2."""

import json
import os
import shlex
import shutil
import subprocess
import sys

import pytest
from huggingface_hub import hf_hub_download

from bench.field import cases
from tests.harness import ROOT, run_onnxcc
from tests.project.test_docs import commands

pytestmark = [pytest.mark.full, pytest.mark.no_sanitizer]

EXAMPLE = ROOT / "examples/chat"
# The model is sure of how each of these replies begins, so rounding does not change that.
SKY, PLANTS = "Why is the sky blue?", "Explain photosynthesis."


def prepare(name, output, folder):
    """A copy of the example, with the model compiled to `output`."""
    shutil.copytree(EXAMPLE, folder, ignore=shutil.ignore_patterns("smollm", "node_modules"))
    model = folder / "smollm"
    hf_hub_download("HuggingFaceTB/SmolLM2-135M-Instruct", "tokenizer.json", local_dir=model)
    for path in cases.built(name).glob("model.onnx*"):
        shutil.copy(path, model)
    (line,) = [line for line in commands(EXAMPLE / "README.md") if output in line]
    run_onnxcc(*shlex.split(line)[1:], cwd=folder)
    return folder


@pytest.mark.parametrize("name", ["smollm_genai", "smollm_q4"])
def test_in_a_terminal(name, tmp_path):
    printed = subprocess.check_output(
        [sys.executable, "chat.py", "smollm/chat.so", "smollm/tokenizer.json"],
        input=f"{SKY}\n{PLANTS}\n\n{SKY}\n",
        text=True,
        cwd=prepare(name, "chat.so", tmp_path / "chat"),
        env=os.environ | {"PYTHONPATH": str(ROOT / "runtime/python")},
    )
    first, second, _, again, _ = printed.removeprefix("> ").split("\n> ")
    assert first.startswith("The sky")
    assert second.startswith("Photosynthesis")
    assert again == first


def test_in_a_browser(tmp_path):
    folder = prepare("smollm_genai", "chat.wasm", tmp_path / "chat")
    subprocess.run(["npm", "install", "--ignore-scripts", "--no-audit"], cwd=folder, check=True)
    serve = [sys.executable, "serve.py", "0"]
    with subprocess.Popen(serve, cwd=folder, stdout=subprocess.PIPE, text=True) as server:
        try:
            url = server.stdout.readline().split()[-1]
            printed = subprocess.check_output(
                ["node", ROOT / "tests/web/chat.js", url, tmp_path, SKY, PLANTS]
            )
        finally:
            server.terminate()
    first, second, again = (reply.split() for reply in json.loads(printed))
    assert first[:2] == ["The", "sky"]
    assert second[0].startswith("Photosynthesis")
    assert again[:12] == first[:12]
