"""Element types, by their numbers in ONNX."""

import importlib
from typing import Any

import numpy as np

from onnxcc._errors import LoadError

# ONNX's name and numpy's.
NAMES = {
    1: ("float", "float32"),
    2: ("uint8", "uint8"),
    3: ("int8", "int8"),
    4: ("uint16", "uint16"),
    5: ("int16", "int16"),
    6: ("int32", "int32"),
    7: ("int64", "int64"),
    9: ("bool", "bool"),
    10: ("float16", "float16"),
    11: ("double", "float64"),
    12: ("uint32", "uint32"),
    13: ("uint64", "uint64"),
    16: ("bfloat16", "bfloat16"),
}


def dtype_of(number: int) -> np.dtype[Any]:
    if number not in NAMES:
        raise LoadError(f"the model has ONNX's type {number}, which needs a newer onnxcc package")
    name = NAMES[number][1]
    if name != "bfloat16":
        return np.dtype(name)
    try:
        scalar: type[np.generic] = getattr(importlib.import_module("ml_dtypes"), name)
    except ImportError:
        raise LoadError(f"numpy lacks the model's type {name}; install ml_dtypes") from None
    return np.dtype(scalar)


def number_of(dtype: np.dtype[Any]) -> int | None:
    return next((number for number, names in NAMES.items() if names[1] == dtype.name), None)
