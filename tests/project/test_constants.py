"""JavaScript and Python cannot include a header, so a test compares the numbers they repeat."""

import re
import subprocess

import pytest

from tests.harness import ROOT

HEADERS = [
    "cli/run/timing.h",
    "ir/kernel/kernel.h",
    "runtime/abi.h",
    "runtime/onnxcc.h",
    "support/diagnostic.h",
]
REGIONS = [f"REGION_{kind}" for kind in ["INPUT", "OUTPUT", "WEIGHTS", "WORKSPACE", "STREAM"]]
RUNS = ["RUNS_NONE", "RUNS_FOR_A_SECOND", "FEWEST_RUNS", "MOST_RUNS"]
STATUSES = ["OK", "ERROR_SHAPE", "ERROR_MEMORY", "ERROR_DEVICE"]
# For each file of runtime/, its constants and what each is in C.
COPIES = {
    "js/engine.js": {
        "WORKSPACE_SLOT": "FRAME_WORKSPACE_BYTES",
        "SCRATCH_SLOT": "FRAME_SCRATCH_BYTES",
        "FIRST_KEPT_SLOT": "FRAME_FIRST_FREE",
    },
    "js/memory.js": {"ALIGNMENT": "MEMORY_ALIGNMENT", "MOST_PAGES": "FLAT_MEMORY_END >> 16"},
    "js/streams.js": {"STREAM_BYTES": "8 * STREAM_WORDS", "STREAM_STEP": "STREAM_STEP"},
    "js/runner/job.js": {
        "WIRE_ALIGNMENT": "MEMORY_ALIGNMENT",
        **{name: name for name in RUNS},
        **{name: f"ONNXCC_{name}" for name in STATUSES},
    },
    "js/webgpu/batch.js": {
        "SUBMISSION_WORK": "GPU_SUBMISSION_WORK",
        "ARGUMENT_ALIGNMENT": "GPU_OFFSET_ALIGNMENT",
    },
    "js/webgpu/buffers.js": {"GRAIN": "GPU_BUFFER_UNIT"},
    "js/webgpu/executor.js": {name: name for name in REGIONS},
    "python/onnxcc/_compile.py": {name: name for name in ["STATUS_DIFFERENT", "STATUS_MISSING"]},
    "python/onnxcc/_library.py": {
        name: f"ONNXCC_ERROR_{name}" for name in ["ARGUMENT", "MEMORY", "DEVICE"]
    },
}
# A = 1, or A, B = 1, 2, or the same in JavaScript.
DEFINITION = re.compile(
    r"^(?:export )?(?:const | *)\[?([A-Z_, ]+)\]? = (?:\[([^]]*)\]|([^;\n]*))", re.M
)


def definitions(file):
    for names, listed, plain in DEFINITION.findall((ROOT / "runtime" / file).read_text()):
        for name, value in zip(names.split(","), (listed or plain).split(","), strict=False):
            yield name.strip(), value.strip().removesuffix("n")


def assert_equal_in_c(pairs):
    lines = [f'#include "{header}"' for header in HEADERS]
    lines += [f'_Static_assert(({a}) == ({b}), "{a} is not {b}");' for a, b in pairs]
    command = ["cc", "-fsyntax-only", f"-I{ROOT}", "-xc", "-"]
    result = subprocess.run(
        command, input="\n".join(lines), capture_output=True, text=True, check=False
    )
    assert result.returncode == 0, result.stderr


@pytest.mark.parametrize("file", COPIES)
def test_a_constant_is_as_in_c(file):
    values = dict(definitions(file))
    assert_equal_in_c((in_c, values[name]) for name, in_c in COPIES[file].items())


@pytest.mark.parametrize(
    ("file", "row"),
    [
        ("js/runner/job.js", r'^  (\d+): \["(\w+)"'),
        ("python/onnxcc/_types.py", r'^    (\d+): \("\w+", "(\w+)"'),
    ],
)
def test_a_table_has_the_types_of_the_c_api(file, row):
    enum = re.search(r"enum onnxcc_type \{(.*?)\}", (ROOT / "runtime/onnxcc.h").read_text(), re.S)
    in_c = re.findall(r"ONNXCC_(\w+) = (\d+)", enum[1])
    rows = dict(re.findall(row, (ROOT / "runtime" / file).read_text(), re.M))
    assert list(rows) == [number for _, number in in_c]
    in_c.remove(("STRING", "8"))  # It is held as an index, or as an object.
    # numpy's names have an underscore, and some a suffix.
    assert all(rows[number].replace("_", "").startswith(name.lower()) for name, number in in_c)
