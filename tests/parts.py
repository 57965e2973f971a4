"""The parts of `scripts/test --full PART`. Each test is in exactly one."""

from tests.harness.targets import TARGETS

COMPILED = [target.name for target in TARGETS if target.name != "ref"]
PART_OF_FILE = {
    "test_zoo.py": "zoo",
    "test_quantized_zoo.py": "zoo",
    "test_exact.py": "exact",
    "test_verify.py": "verify",
    "test_pretrained.py": "pretrained",
    "test_demo.py": "pretrained",
    "test_field.py": "field",
    "test_chat.py": "field",
    "test_windows.py": "windows",
    "test_wheel.py": "wheel",
    "test_gpu_kit.py": "wheel",
}
PARTS = [*COMPILED, "zoo", "zoo-gpu", "exact", "verify", "pretrained", "field"]
PARTS += ["windows", "wheel", "rest"]


def parameters_of(item):
    return item.callspec.params if hasattr(item, "callspec") else {}


def part_of(item):
    parameters, part = parameters_of(item), PART_OF_FILE.get(item.path.name)
    if part == "zoo" and "target" in parameters and parameters["target"].is_gpu:
        return "zoo-gpu"
    if "collection" in parameters:
        return {"zoo": "zoo-gpu", "field": "field"}[parameters["collection"]]
    if part is None and "setting" in parameters:
        target = parameters["setting"].target.name
        return "native" if target == "ref" else target
    return part or "rest"
