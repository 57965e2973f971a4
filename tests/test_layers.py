"""Which folder may include which: the table in docs/architecture.md."""

import re

import pytest

from tests.harness import ROOT

BASE = ["support/", "ir/"]
KERNEL_IR = [f"ir/{name}.h" for name in ["kernel", "program", "scalar", "state", "target", "type"]]
SHARED = [f"codegen/{name}.h" for name in ["header", "query", "weight_file"]]
PRINTER = ["support/", *KERNEL_IR, *SHARED, "runtime/"]
MAY_INCLUDE = {
    "support": [],
    "ir": ["support/"],
    "frontend": BASE,
    "passes": BASE,
    "codegen": PRINTER,
    "codegen/schedule": BASE,
    "codegen/c": PRINTER,
    "codegen/shader": PRINTER,
    "codegen/spirv": [*PRINTER, "codegen/shader/shader.h"],
    "codegen/wasm": [*PRINTER, "codegen/shader/shader.h"],
    "codegen/llvm": [*PRINTER, "codegen/shader/shader.h", "codegen/spirv/spirv.h"],
    "runtime": [],
    "runtime/vulkan": ["runtime/"],
}
# Each library is used from one folder.
LIBRARIES = {
    "protobuf-c": "frontend",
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


def test_each_library_has_one_user():
    for folder in [*MAY_INCLUDE, "cli", "cli/verify"]:
        for file, name in includes_of(folder):
            library = next((key for key in LIBRARIES if name.startswith(key)), None)
            assert LIBRARIES.get(library, folder) == folder, f"{folder}/{file} includes {name}"


def test_every_folder_of_the_compiler_has_a_rule():
    tops = {folder.partition("/")[0] for folder in MAY_INCLUDE}
    folders = {str(c.parent.relative_to(ROOT)) for top in tops for c in (ROOT / top).rglob("*.c")}
    assert folders == set(MAY_INCLUDE)
