"""runtime/onnxcc.h in ctypes, and the loading of a compiled model."""

import ctypes
import mmap
import os
from ctypes import CFUNCTYPE, POINTER, c_char_p, c_int, c_int32, c_int64, c_size_t, c_void_p
from enum import IntEnum
from pathlib import Path

from onnxcc._errors import LoadError
from onnxcc._system import check_file, close_library, open_library


class Status(IntEnum):
    """Those of `enum onnxcc_status` that the package tells apart."""

    ARGUMENT = 5
    MEMORY = 7
    DEVICE = 10
    CANCELLED = 12


class Part(IntEnum):
    """`enum onnxcc_part`. Those from SHAPES on continue the value that an earlier one starts."""

    TENSOR = 0
    ELEMENTS = 1
    VALUES = 2
    SHAPES = 3
    KEYS = 4
    PRESENCE = 5


def decode(text: bytes) -> str:
    return text.decode(errors="surrogateescape")


class Tensor(ctypes.Structure):
    _fields_ = (
        ("type", c_int32),
        ("rank", c_int32),
        ("dims", POINTER(c_int64)),
        ("data", c_void_p),
        ("bytes", c_size_t),
        ("capacity", c_size_t),
    )


class Info(ctypes.Structure):
    _fields_ = (
        ("size", c_size_t),
        ("name", c_char_p),
        ("type", c_int32),
        ("rank", c_int32),
        ("dims", POINTER(c_int64)),
        ("min_dims", POINTER(c_int64)),
        ("max_dims", POINTER(c_int64)),
        ("labels", POINTER(c_char_p)),
        ("default_data", c_void_p),
        ("class_labels", POINTER(c_int64)),
        ("class_names", POINTER(c_char_p)),
        ("part", c_int32),
        ("default_bytes", c_int32),
    )


class Metadata(ctypes.Structure):
    _fields_ = (
        ("size", c_size_t),
        ("producer_name", c_char_p),
        ("producer_version", c_char_p),
        ("domain", c_char_p),
        ("description", c_char_p),
        ("graph_name", c_char_p),
        ("graph_description", c_char_p),
        ("version", c_int64),
        ("keys", POINTER(c_char_p)),
        ("values", POINTER(c_char_p)),
        ("key_count", c_int32),
    )


ShouldCancel = CFUNCTYPE(c_int, c_void_p)


class Options(ctypes.Structure):
    _fields_ = (
        ("size", c_size_t),
        ("threads", c_int32),
        ("parallel_for", c_void_p),
        ("parallel_context", c_void_p),
        ("gpu", c_char_p),
        ("pipeline_cache", c_char_p),
        ("seed", ctypes.c_uint64),
        ("has_seed", c_int32),
        ("guard", c_int32),
        ("indexes_strings", c_int32),
        ("outgrows_buffers", c_int32),
        ("should_cancel", ShouldCancel),
        ("cancel_context", c_void_p),
    )


class GpuInfo(ctypes.Structure):
    _fields_ = (("size", c_size_t), ("name", c_char_p), ("kind", c_char_p), ("number", c_int32))


class Runtime(ctypes.Structure):
    _fields_ = (
        ("size", c_size_t),
        ("create", CFUNCTYPE(c_int, c_void_p, POINTER(Options), POINTER(c_void_p))),
        ("destroy", CFUNCTYPE(None, c_void_p)),
        ("run", CFUNCTYPE(c_int, c_void_p, c_void_p, c_void_p)),
        ("error", CFUNCTYPE(c_char_p, c_void_p)),
        ("threads", CFUNCTYPE(c_int32, c_void_p)),
        ("gpu", CFUNCTYPE(POINTER(GpuInfo), c_void_p)),
        ("reset", CFUNCTYPE(None, c_void_p)),
        ("run_with", CFUNCTYPE(c_int, c_void_p, c_void_p, c_void_p, c_void_p)),
        ("truncate_caches", CFUNCTYPE(c_int, c_void_p, c_int64)),
        ("cancel", CFUNCTYPE(None, c_void_p)),
    )


class Model(ctypes.Structure):
    _fields_ = (
        ("size", c_size_t),
        ("runtime", POINTER(Runtime)),
        ("program", c_void_p),
        ("name", c_char_p),
        ("target", c_char_p),
        ("cpu", c_char_p),
        ("input_count", c_int32),
        ("output_count", c_int32),
        ("inputs", POINTER(POINTER(Info))),
        ("outputs", POINTER(POINTER(Info))),
        ("weight_bytes", c_int64),
        ("workspace_bytes", c_int64),
        ("multiply_adds", c_int64),
        ("device", c_char_p),
        ("metadata", POINTER(Metadata)),
        ("overridable_count", c_int32),
        ("folded_count", c_int32),
        ("folded_inputs", POINTER(c_char_p)),
        ("string_bytes", c_void_p),
        ("string_offsets", POINTER(c_int32)),
        ("string_count", c_int32),
        ("remembers", c_int32),
    )


class Library:
    """A loaded model. Nothing may use `model` after `close`."""

    def __init__(self, path: Path) -> None:
        while not self._load(path):
            self.close()
        if not hasattr(self._library, "onnxcc_describe"):
            self.close()
            raise LoadError(f"'{path}' was not compiled by onnxcc")
        self._library.onnxcc_describe.restype = POINTER(Model)
        self.model: Model = self._library.onnxcc_describe().contents

    def _load(self, path: Path) -> bool:
        """False if the file was replaced meanwhile, so that `read` might give another model."""
        before = path.stat()
        # It stays open for `read`, since the path may be gone or replaced by then.
        self._file = path.open("rb")
        try:
            check_file(self._file, path)
            self._library = open_library(path, before)
        except BaseException:
            self._file.close()
            raise
        return not path.exists() or os.path.samestat(before, path.stat())

    def read(self) -> bytes:
        # A child of `fork` shares the file's position, which a mapping does not use.
        with mmap.mmap(self._file.fileno(), 0, access=mmap.ACCESS_READ) as contents:
            return contents[:]

    def close(self) -> None:
        self._file.close()
        close_library(self._library)
