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
    8: ("string", "object"),
    9: ("bool", "bool"),
    10: ("float16", "float16"),
    11: ("double", "float64"),
    12: ("uint32", "uint32"),
    13: ("uint64", "uint64"),
    16: ("bfloat16", "bfloat16"),
    17: ("float8e4m3fn", "float8_e4m3fn"),
    18: ("float8e4m3fnuz", "float8_e4m3fnuz"),
    19: ("float8e5m2", "float8_e5m2"),
    20: ("float8e5m2fnuz", "float8_e5m2fnuz"),
    21: ("uint4", "uint4"),
    22: ("int4", "int4"),
    23: ("float4e2m1", "float4_e2m1fn"),
    24: ("float8e8m0", "float8_e8m0fnu"),
    25: ("uint2", "uint2"),
    26: ("int2", "int2"),
    27: ("float6e2m3", "float6_e2m3fn"),
    28: ("float6e3m2", "float6_e3m2fn"),
}
STRING, FIRST_IN_ML_DTYPES = 8, 16
# The bits of the types that take a byte in memory, but are packed in files.
PACKED_BITS = {21: 4, 22: 4, 23: 4, 25: 2, 26: 2, 27: 6, 28: 6}


def dtype_of(number: int) -> np.dtype[Any]:
    if number not in NAMES:
        raise LoadError(f"the model has ONNX's type {number}, which needs a newer onnxcc package")
    name = NAMES[number][1]
    if number < FIRST_IN_ML_DTYPES:
        return np.dtype(name)
    try:
        scalar: type[np.generic] = getattr(importlib.import_module("ml_dtypes"), name)
    except (ImportError, AttributeError):
        raise LoadError(f"numpy lacks the model's type {name}; install ml_dtypes") from None
    return np.dtype(scalar)


def number_of(dtype: np.dtype[Any]) -> int | None:
    if dtype.kind in "OUST":
        return STRING
    return next((number for number, names in NAMES.items() if names[1] == dtype.name), None)
