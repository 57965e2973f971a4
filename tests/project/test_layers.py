"""Which folder may include which: the table in docs/architecture.md."""

import graphlib
import re

import pytest

from tests.harness import ROOT

BASE = ["support/", "ir/"]
KERNEL_IR = ["ir/kernel/kernel.h", "ir/kernel/program.h"]
KERNEL_IR += [f"ir/{name}.h" for name in ["boundary_json", "scalar", "state", "target", "type"]]
# The headers at the top of ir/: element types, scalar operators and targets.
IR_BASE = ["support/", "runtime/abi.h", *(f"ir/{path.name}" for path in (ROOT / "ir").glob("*.h"))]
LOWERINGS = [*BASE, *(f"frontend/{path.name}" for path in (ROOT / "frontend").glob("*.h"))]
ACCESS = [*BASE, "codegen/math/", "codegen/lower/plan/", "codegen/lower/access/"]
SHARED = [f"codegen/{name}.h" for name in ["cpus", "header", "query", "weight_file"]]
PRINTER = ["support/", *KERNEL_IR, *SHARED, "runtime/"]
# Of codegen/, the driver sees each folder's main header, and the few that it needs besides.
BACK_ENDS = ["codegen/llvm/native.h", "codegen/c/source.h", "codegen/c/interpreter.h"]
BACK_ENDS += ["codegen/wasm/wasm.h", "codegen/shader/shader.h", "codegen/spirv/plan.h"]
LOWERING = ["codegen/math/math.h", "codegen/lower/lower.h", "codegen/lower/plan/probe.h"]
TOOL = [*BASE, "driver/"]
MAY_INCLUDE = {
    "support": [],
    "ir": ["support/", "runtime/abi.h"],
    "ir/dim": IR_BASE,
    "ir/graph": [*IR_BASE, "ir/dim/"],
    "ir/evaluate": [*IR_BASE, "ir/dim/", "ir/graph/"],
    "ir/tensor": [*IR_BASE, "ir/dim/", "ir/graph/", "ir/evaluate/"],
    "ir/kernel": [*IR_BASE, "ir/dim/"],
    "frontend/file": ["support/"],
    "frontend": [*BASE, "frontend/file/"],
    **{f"frontend/ops/{family}": LOWERINGS for family in ["control", "math", "ml", "nn"]},
    "frontend/ops/microsoft": [*LOWERINGS, "frontend/ops/math/", "frontend/ops/nn/"],
    "frontend/ops/tensor": [*LOWERINGS, "frontend/ops/nn/window.h"],
    "frontend/ports": [*LOWERINGS, "frontend/file/"],
    "passes": BASE,
    "passes/firmware": [*BASE, "passes/"],
    "codegen": PRINTER,
    "codegen/math": [*IR_BASE, "ir/kernel/"],
    "codegen/lower/plan": BASE,
    "codegen/lower/access": ACCESS,
    "codegen/lower/entry": ACCESS,
    "codegen/lower/generic": ACCESS,
    "codegen/lower/products": [*ACCESS, "codegen/lower/generic/"],
    "codegen/lower/cpu": [*ACCESS, "codegen/lower/generic/", "codegen/lower/products/"],
    "codegen/lower/gpu": [*ACCESS, "codegen/lower/generic/"],
    "codegen/lower": [*BASE, "codegen/lower/"],
    "codegen/c": PRINTER,
    "codegen/shader": PRINTER,
    "codegen/spirv": [*PRINTER, "codegen/shader/shader.h"],
    "codegen/wasm": [*PRINTER, "codegen/shader/shader.h"],
    "codegen/llvm": [*PRINTER, "codegen/shader/shader.h", "codegen/spirv/spirv.h"],
    "runtime": ["runtime/system/system.h", "runtime/system/float_mode.h"],
    "runtime/system": [],
    "runtime/vulkan": ["runtime/"],
    "driver": [*BASE, "frontend/import.h", "passes/passes.h", *LOWERING, *SHARED, *BACK_ENDS],
    "cli/options": [*TOOL, "frontend/image.h"],
    "cli/data": [*TOOL, "frontend/import.h", "frontend/ports/datum.h", "codegen/wasm/wasm.h"],
    "cli/run": [*TOOL, "codegen/header.h", "runtime/"],
    "cli/report": [*TOOL, "cli/run/"],
    "cli/model": [*TOOL, "cli/options/", "cli/data/", "cli/run/"],
    "cli/verify": [*TOOL, "frontend/", *LOWERING, "cli/data/", "cli/model/", "cli/report/"],
    "cli": [*TOOL, "cli/", "codegen/llvm/linker.h"],
}
# Each library is used from one folder.
LIBRARIES = {
    "protobuf-c": "frontend/file",
    "llvm-c": "codegen/llvm",
    "binaryen": "codegen/wasm",
    "glslang": "codegen/spirv",
    "spirv-tools": "codegen/spirv",
}


def includes_of(folder):
    for path in sorted((ROOT / folder).glob("*.[ch]*")):
        for name in re.findall(r'^#include ["<](.*)[">]', path.read_text(), re.MULTILINE):
            yield path.name, name


@pytest.mark.parametrize("folder", MAY_INCLUDE)
def test_a_folder_includes_only_those_below_it(folder):
    allowed = tuple(MAY_INCLUDE[folder])
    own = [(file, name) for file, name in includes_of(folder) if (ROOT / name).exists()]
    assert own
    outside = [(file, name) for file, name in own if name.rpartition("/")[0] != folder]
    assert [(file, name) for file, name in outside if not name.startswith(allowed)] == []


def test_no_folders_include_one_another_in_a_cycle():
    uses = {}
    for folder in MAY_INCLUDE:
        names = [name for _, name in includes_of(folder) if (ROOT / name).exists()]
        uses[folder] = {name.rpartition("/")[0] for name in names} - {folder}
    # The order does not exist, and a CycleError names the folders, if there is a cycle.
    assert set(graphlib.TopologicalSorter(uses).static_order()) == set(MAY_INCLUDE)


def test_each_library_has_one_user():
    for folder in MAY_INCLUDE:
        for file, name in includes_of(folder):
            library = next((key for key in LIBRARIES if name.startswith(key)), None)
            assert LIBRARIES.get(library, folder) == folder, f"{folder}/{file} includes {name}"


def test_every_folder_of_the_compiler_has_a_rule():
    tops = {folder.partition("/")[0] for folder in MAY_INCLUDE}
    folders = {str(c.parent.relative_to(ROOT)) for top in tops for c in (ROOT / top).rglob("*.c")}
    assert folders == set(MAY_INCLUDE)


@pytest.mark.parametrize("folder", MAY_INCLUDE)
def test_a_listing_fits_a_screen(folder):
    assert len(list((ROOT / folder).glob("*.[ch]"))) <= 32
