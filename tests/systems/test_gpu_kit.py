"""The folder of scripts/gpu-kit, on lavapipe, with a Python that knows nothing of the checkout."""

import re
import shutil
import subprocess

import pytest

from tests.harness import ROOT
from tests.harness.vulkan import LAVAPIPE

pytestmark = [pytest.mark.full, pytest.mark.no_sanitizer]
# It has PyTorch, which the report then includes.
PYTHON = ROOT / ".cache/exporters/bin/python"


@pytest.fixture(scope="module")
def kit(tmp_path_factory):
    return shutil.copytree(ROOT / "build/gpu-kit", tmp_path_factory.mktemp("elsewhere") / "kit")


def report_of(kit, *options, status=0):
    environment = {"VK_ICD_FILENAMES": LAVAPIPE, "NODEVICE_SELECT": "1", "PATH": ""}
    result = subprocess.run(
        [PYTHON, "-E", "run.py", *options], cwd=kit, env=environment, capture_output=True, text=True
    )
    assert result.returncode == status, result.stdout + result.stderr
    return (kit / "report.md").read_text()


def test_it_is_small(kit):
    assert sum(path.stat().st_size for path in kit.rglob("*")) < 60e6


def test_the_report_has_every_part(kit):
    models = ["lstm", "tiny_keywords", "tiny_resnet_int8"]
    report = report_of(kit, "--models", *models, "--cases", "softmax")
    assert report.count("Outputs: right") == report.count("--exact: the same bits") == len(models)
    assert len(re.findall(r"PyTorch .* ms, right", report)) == 2
    assert "onnxcc on 1 of the CPU's threads" in report
    assert re.search(r"\| conv_\d+ \|.* \d+% \|", report)
    assert re.search(r"(\d\d) of \1 cases are right", report)


def test_pytorch_computes_the_same_networks(kit):
    floats = [path.name for path in (kit / "models").iterdir() if "_int8" not in path.name]
    assert report_of(kit, "--parts", "pytorch").count("ms, right") == len(floats)


def test_a_fault_is_reported_and_the_rest_goes_on(kit):
    options = ["--gpu", "absent", "--models", "tiny_anomaly", "--parts", "models", "cpu"]
    report = report_of(kit, *options, status=1)
    assert "FAILED models: status 4" in report
    assert "onnxcc on 1 of the CPU's threads" in report
