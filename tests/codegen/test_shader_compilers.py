"""Real shader compilers that need no GPU: AMD's in Mesa, on its null device, and Firefox's naga."""

import os
import platform
import re
import subprocess

import pytest

from bench.field import NAMES, cases
from bench.zoo import zoo
from tests.codegen.test_wasm import WEB
from tests.harness import ROOT, run_onnxcc
from tests.harness.vulkan import VULKAN_ENVIRONMENT
from tests.models.test_zoo import zoo_model

pytestmark = pytest.mark.no_sanitizer
RADV = {
    "VK_ICD_FILENAMES": f"/usr/share/vulkan/icd.d/radeon_icd.{platform.machine()}.json",
    "RADV_FORCE_FAMILY": "navi21",
    "RADV_DEBUG": "shaderstats,nocache",
    "NODEVICE_SELECT": "1",
}
QUICK = ["lstm", "tiny_keywords_int8", "mobilenetv3", "minilm"]
MODELS = [
    pytest.param("zoo", name, id=f"zoo-{name}", marks=[] if name in QUICK else pytest.mark.full)
    for name in zoo.FLOAT + zoo.QUANTIZED
]
MODELS += [
    pytest.param("field", name, id=f"field-{name}", marks=pytest.mark.full) for name in NAMES
]


def compile_for(device, collection, name, output, *options):
    """Returns the number of kernels."""
    model = zoo_model(name) if collection == "zoo" else cases.built(name) / "model.onnx"
    result = run_onnxcc(model, "--device", device, "-o", output, *options)
    return int(re.search(rf"(\d+) kernels? for {device}", result.stdout + result.stderr)[1])


def check_with_radv(library, kernels):
    # The null device takes no work, so the session ends once it has its pipelines.
    result = run_onnxcc("bench", library, status=4, env=os.environ | RADV)
    assert "cannot set up a queue on Null hardware" in result.stderr
    printed = result.stdout + result.stderr
    for measure in ["Spilled VGPRs", "Scratch size"]:
        assert re.findall(rf"{measure}: (\d+)", printed) == ["0"] * kernels, measure


@pytest.mark.parametrize(("collection", "name"), MODELS)
def test_radv_compiles_every_kernel_without_spills(collection, name, tmp_path):
    library = tmp_path / "m.so"
    check_with_radv(library, compile_for("vulkan", collection, name, library))


def test_radv_compiles_exact_kernels(tmp_path):
    library = tmp_path / "m.so"
    check_with_radv(library, compile_for("vulkan", "zoo", "minilm", library, "--exact"))


@pytest.mark.parametrize(("collection", "name"), MODELS)
def test_naga_takes_every_kernel(collection, name, tmp_path):
    kernels = compile_for("webgpu", collection, name, tmp_path / "m.wasm")
    deno = min((ROOT / "node_modules" / "@deno").glob("*/deno"))
    driver = {key: VULKAN_ENVIRONMENT[key] for key in ["VK_ICD_FILENAMES", "NODEVICE_SELECT"]}
    environment = os.environ | driver | {"HOME": str(tmp_path), "DENO_NO_UPDATE_CHECK": "1"}
    command = [deno, "run", "--allow-read", "--unstable-webgpu", "--no-config", WEB / "naga.js"]
    result = subprocess.run(
        [*command, tmp_path / "m.wasm"], env=environment, capture_output=True, text=True
    )
    assert result.stdout == f"{kernels} checked\n", result.stderr
