"""What differs between Linux, Windows and macOS in loading a library."""

import _ctypes
import ctypes
import os
import struct
import sys
from pathlib import Path
from typing import BinaryIO

from onnxcc._errors import LoadError

SUFFIX = {"win32": ".dll", "darwin": ".dylib"}.get(sys.platform, ".so")
# How each kind of library starts, and the system that it is for.
KINDS = {
    ".so": (b"\x7fELF", "Linux"),
    ".dll": (b"MZ", "Windows"),
    ".dylib": (b"\xcf\xfa\xed\xfe", "macOS"),
}
# The machine, and the section headers' offset, size and count.
ELF_HEADER = struct.Struct("<18xH20xQ10xHH2x")


def own_machine() -> int:
    with Path("/proc/self/exe").open("rb") as python:
        return int(ELF_HEADER.unpack(python.read(ELF_HEADER.size))[0])


def check_elf(header: bytes, size: int, path: Path) -> None:
    """The loader dies of SIGBUS on a short file, and calls one for another machine "not found"."""
    if len(header) == ELF_HEADER.size:
        machine, offset, entry_size, count = ELF_HEADER.unpack(header)
        # This comes first, since a 32-bit file has the other fields elsewhere.
        if machine != own_machine():
            raise LoadError(f"'{path}' was compiled for another architecture than this machine's")
        if offset + entry_size * count <= size:
            return
    raise LoadError(f"'{path}' is truncated; compile or copy it again")


def check_file(file: BinaryIO, path: Path) -> None:
    header = file.read(ELF_HEADER.size)
    kind = next((kind for kind, (start, _) in KINDS.items() if header.startswith(start)), None)
    if not kind:
        raise LoadError(f"'{path}' is not a shared library; onnxcc.compile takes an ONNX file")
    if kind != SUFFIX:
        raise LoadError(
            f"'{path}' was compiled for {KINDS[kind][1]}; compile the model with the --target of "
            f"{KINDS[SUFFIX][1]}"
        )
    if kind == ".so":
        check_elf(header, os.fstat(file.fileno()).st_size, path)


def spell_uniquely(path: Path, file: os.stat_result) -> str:
    """The path, with the file's device and inode written into it as a run of "/" and "/.".

    For a path that it has loaded, the loader hands back the same library even if the file has
    since been compiled anew.
    """
    bits = f"{file.st_dev:b}{file.st_ino:064b}"
    return "".join("/." if bit == "1" else "/" for bit in bits) + str(path.absolute())


def open_library(path: Path, file: os.stat_result) -> ctypes.CDLL:
    spelling = spell_uniquely(path, file) if SUFFIX == ".so" else str(path.absolute())
    try:
        return ctypes.CDLL(spelling)
    except OSError as error:
        reason = str(error).removeprefix(f"{spelling}: ")
        raise LoadError(f"cannot load '{path}': {reason}") from None


def close_library(library: ctypes.CDLL) -> None:
    if sys.platform == "win32":
        _ctypes.FreeLibrary(library._handle)
    else:
        _ctypes.dlclose(library._handle)
