"""The wheel, in a new environment with an empty PATH, and under real packages."""

import json
import re
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
from huggingface_hub import hf_hub_download

from tests.harness import ROOT
from tests.models.test_digits import MODEL
from tests.pretrained.sources import page
from tests.project.test_install import READ_THE_SAMPLE, call

pytestmark = [pytest.mark.full, pytest.mark.no_sanitizer]

PACKAGES = {"rapidocr": "rapidocr_onnxruntime==1.4.4", "piper": "piper-tts==1.8.0"}
PACKAGES |= {"magika": "magika==1.0.3"}
VOICE = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"


def new_environment(folder, *wanted):
    call(sys.executable, "-m", "venv", folder)
    call(folder / "bin/pip", "install", "--quiet", *wanted)
    return folder / "bin"


def built_wheel():
    """`scripts/test` has run scripts/wheel."""
    (wheel,) = (ROOT / "build/wheel").glob("onnxcc-*-py3-none-manylinux_*.whl")
    return wheel


def test_it_is_small_and_portable():
    assert built_wheel().stat().st_size < 50e6
    report = call(sys.executable, "-m", "auditwheel", "show", built_wheel())
    assert re.search(r'consistent with the\s+following\s+platform\s+tag:\s+"manylinux_', report)


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_it_needs_nothing_else(source, tmp_path):
    wanted = built_wheel() if source == "wheel" else f"git+{ROOT.as_uri()}"
    programs = new_environment(tmp_path / "environment", wanted)
    bare = {"env": {"PATH": "", "HOME": str(tmp_path)}, "cwd": tmp_path}
    outputs = [["m.so"], ["m.c"], ["m.wasm"], ["m.spv"], ["m.dll", "--target=x86_64-windows"]]
    outputs += [["m.dylib", "--target=aarch64-apple-macos"], ["r.so", "--target=riscv64-linux-gnu"]]
    for options in outputs:
        call(programs / "onnxcc", MODEL, "-o", *options, **bare)
    assert "median" in call(programs / "onnxcc", "bench", "m.so", "--runs=1", **bare)
    script = READ_THE_SAMPLE.replace("onnxcc.compile", "onnxcc.InferenceSession")
    assert call(programs / "python", "-c", script, **bare).endswith("/onnxcc/__init__.py 7\n")

    (compiler,) = programs.parent.glob("lib/*/site-packages/onnxcc/bin/onnxcc")
    loaded = re.findall(r"=> (\S+)", call("ldd", compiler))
    outside = {Path(path).name.partition(".")[0] for path in loaded if str(tmp_path) not in path}
    assert outside <= {"libc", "libm", "libgcc_s", "libstdc++"}


@pytest.mark.parametrize("package", PACKAGES)
def test_a_package_gives_the_same_with_one_word_replaced(package, tmp_path):
    programs = new_environment(tmp_path / "environment", built_wheel(), PACKAGES[package])
    lines = {"The quick brown fox": (20, 50), "jumps over 13 lazy dogs.": (40, 130)}
    page(lines, 200, 640).save(tmp_path / "page.png")
    for name in [VOICE, f"{VOICE}.json"]:
        file = hf_hub_download("rhasspy/piper-voices", name)
        shutil.copy(file, tmp_path / ("voice" + name.removeprefix(VOICE[:-5])))

    def run_example():
        command = [programs / "python", Path(__file__).with_name("examples.py"), package, tmp_path]
        return json.loads(call(*command, env={"HOME": str(tmp_path)}))

    before = run_example()
    call(programs / "pip", "uninstall", "--quiet", "--yes", "onnxruntime")
    for path in programs.parent.glob(f"lib/*/site-packages/{package}*/**/*.py"):
        path.write_text(re.sub(r"\bonnxruntime\b", "onnxcc", path.read_text()))
    first, second = run_example(), run_example()
    print(package, *(result["seconds"] for result in (before, first, second)))
    for after in first, second:
        assert after["words"] == before["words"] != []
        np.testing.assert_allclose(after["numbers"], before["numbers"], atol=2e-3)
