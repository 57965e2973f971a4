"""Libraries for systems that cannot run here: read with LLVM's tools, and run on Linux's kernel."""

import hashlib
import re
import struct
import subprocess

import pytest

from tests.harness import noise
from tests.harness.programs import ARM, PROGRAMS, X86, build, compile_model, execute, symbols
from tests.library.models import assert_is_output, network

pytestmark = pytest.mark.no_sanitizer

X = noise(2, 5, 24, 21)
FILES = {
    "aarch64-apple-macos": "m.dylib",
    "x86_64-apple-macos": "m.dylib",
    "aarch64-apple-ios": "m.a",
    "aarch64-linux-android": "m.so",
}


def compiled(triple, folder, *options):
    return compile_model(network(), folder / FILES[triple], "--target", triple, *options)


def tool(name, *arguments):
    return subprocess.check_output([f"llvm-{name}-19", *map(str, arguments)], text=True)


@pytest.mark.parametrize("triple", [triple for triple in FILES if "aarch64" in triple])
def test_x18_is_left_to_the_system(triple, tmp_path):
    code = tool("objdump", "--disassemble", compiled(triple, tmp_path))
    assert re.search(r"\bx17\b", code)
    assert not re.search(r"\b[xw]18\b", code)


def check_signature(library, commands):
    """An ad hoc signature is a hash of each page before it."""
    offset = int(re.search(r"LC_CODE_SIGNATURE\s+cmdsize 16\s+dataoff (\d+)", commands)[1])
    contents = library.read_bytes()
    magic, _, _, _, start = struct.unpack_from(">5I", contents, offset)
    kind, _, _, flags, hashes, _, _, count, limit = struct.unpack_from(
        ">9I", contents, offset + start
    )
    assert (magic, kind, flags & 2, limit) == (0xFADE0CC0, 0xFADE0C02, 2, offset)
    pages = (contents[at : min(at + 4096, limit)] for at in range(0, limit, 4096))
    stored = contents[offset + start + hashes :][: 32 * count]
    assert stored == b"".join(hashlib.sha256(page).digest() for page in pages)


@pytest.mark.parametrize(("architecture", "page"), [("aarch64", 16384), ("x86_64", 4096)])
def test_a_dylib_is_signed_aligned_and_needs_only_libsystem(architecture, page, tmp_path):
    library = compiled(f"{architecture}-apple-macos", tmp_path)
    commands = tool("objdump", "--macho", "--private-headers", library)
    assert re.findall(r"name (\S+) \(offset", commands) == [
        "@rpath/m.dylib",
        "/usr/lib/libSystem.B.dylib",
    ]
    assert re.search(r"platform macos\s+sdk 11.0\s+minos 11.0", commands)
    assert all(int(start) % page == 0 for start in re.findall(r"fileoff (\d+)", commands))
    exported = {"_m_run", "_m_describe", "_m_header_HASH", "_onnxcc_describe"}
    assert symbols(library, "--defined-only") == exported
    check_signature(library, commands)


def test_an_archive_links_into_an_ios_program(tmp_path):
    library = compiled("aarch64-apple-ios", tmp_path)
    assert "_m_run in model.o" in tool("nm", "--print-armap", library)
    assert not [name for name in symbols(library, "--undefined-only") if name.startswith("___ul")]
    (tmp_path / "main.c").write_text('#include "m.h"\nint main(void) { return !m_describe(); }')
    flags = ["--target=arm64-apple-ios14", "-ffreestanding", "-Werror"]
    subprocess.run(["clang-19", *flags, "-c", "main.c"], cwd=tmp_path, check=True)
    link = "-arch arm64 -platform_version ios 14.0 14.0 -undefined dynamic_lookup -fatal_warnings"
    subprocess.run(["ld64.lld-19", *link.split(), "main.o", library], cwd=tmp_path, check=True)
    assert "_m_describe" in symbols(tmp_path / "a.out", "--defined-only")


LOADER = """
    #include <sys/mman.h>
    #include <stdint.h>
    #define WORD(at) *(uintptr_t *)(image + (at))
    static float x[2 * 5 * 24 * 21], y[2 * 19 * 24 * 21];
    static _Alignas(64) char workspace[1 << 22];
    int main(void) {
        char *image = mmap(0, 1 << 24, 7, MAP_PRIVATE | 0x20, -1, 0);
        FILE *file = fopen("%s", "rb");
        %s
        __builtin___clear_cache(image, image + (1 << 24));
        CHECK(fread(x, sizeof x, 1, stdin) == 1);
        CHECK(((int (*)(void *, void *, void *))(uintptr_t)(image + 0x%s))(x, y, workspace) == 0);
        fwrite(y, sizeof y, 1, stdout);
    }"""


@pytest.mark.parametrize(("on", "cpus"), [(ARM, "apple-m1"), (X86, "x86-64,x86-64-v3")])
def test_a_dylibs_kernels_run(on, cpus, tmp_path):
    """A program maps the file as dyld would. Its calls of m_run are the same on both systems."""
    library = compiled(on.triple.replace("linux-gnu", "apple-macos"), tmp_path, "--cpu", cpus)
    commands = tool("objdump", "--macho", "--private-headers", library)
    segments = re.findall(r"vmaddr (\w+)\s+vmsize \w+\s+fileoff (\d+)\s+filesize (\d+)", commands)
    steps = [
        f"fseek(file, {offset}, SEEK_SET); CHECK(fread(image + {at}, 1, {size}, file) == {size});"
        for at, offset, size in segments
    ]
    pointers = re.findall(r"(0x\w+) +pointer", tool("objdump", "--macho", "--rebase", library))
    steps += [f"WORD({at}) += (uintptr_t)image;" for at in pointers]
    entry = re.search(r"(\w+) T _m_run", tool("nm", library))[1]
    source = LOADER % (library, "\n".join(steps), entry)
    program = build(tmp_path, source, compiler=on.compiler)
    assert_is_output(execute(*on.qemu, "-cpu", "max", program, stdin=X.tobytes()), network(), X)


def test_androids_library_has_large_pages_and_runs_on_threads(tmp_path):
    """It asks of libc only what glibc has too, so that stands in for Android's."""
    library = compiled("aarch64-linux-android", tmp_path)
    described = tool("readelf", "--program-headers", "--dynamic", library)
    assert set(re.findall(r"LOAD .* (\w+)\n", described)) == {"0x4000"}
    assert re.findall(r"NEEDED.*\[(.*)\]", described) == ["libc.so"]
    assert "TEXTREL" not in described
    (tmp_path / "libc.so").symlink_to(f"/usr/{ARM.triple}/lib/libc.so.6")
    program = build(tmp_path.parent, PROGRAMS / "run_session.c", compiler=ARM.compiler)
    command = [*ARM.qemu, "-E", f"LD_LIBRARY_PATH={tmp_path}", program, library, 3, *X.shape]
    assert_is_output(execute(*command, stdin=X.tobytes()), network(), X)
