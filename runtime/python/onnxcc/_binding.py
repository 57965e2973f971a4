"""ONNX Runtime's OrtValue and IOBinding, for the CPU's memory."""

import ctypes
import math
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike

from onnxcc._errors import InputError
from onnxcc._options import refuse
from onnxcc._types import NAMES, dtype_of, number_of
from onnxcc._values import Array


def check_device(device_type: str) -> None:
    if device_type.lower() != "cpu":
        refuse(f"the device {device_type!r}", "keep the values on 'cpu'")


def as_dtype(element_type: DTypeLike | int) -> np.dtype[Any]:
    return dtype_of(element_type) if isinstance(element_type, int) else np.dtype(element_type)


def array_at(address: int, element_type: DTypeLike | int, shape: Sequence[int]) -> Array:
    dtype = as_dtype(element_type)
    memory = (ctypes.c_char * (math.prod(shape) * dtype.itemsize)).from_address(address)
    return np.frombuffer(memoryview(memory), dtype).reshape(shape)


class OrtValue:
    """It shares the memory of its array."""

    def __init__(self, array: Array) -> None:
        self._array = array

    @classmethod
    def ortvalue_from_numpy(
        cls, numpy_obj: Array, device_type: str = "cpu", device_id: int = 0
    ) -> Self:
        check_device(device_type)
        return cls(np.asarray(numpy_obj, order="C"))

    @classmethod
    def ortvalue_from_shape_and_type(
        cls,
        shape: Sequence[int],
        element_type: DTypeLike | int,
        device_type: str = "cpu",
        device_id: int = 0,
    ) -> Self:
        check_device(device_type)
        return cls(np.zeros(shape, as_dtype(element_type)))

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        return self._array.astype(dtype or self._array.dtype, copy=bool(copy))

    def numpy(self) -> Array:
        return self._array

    def shape(self) -> list[int]:
        return list(self._array.shape)

    def element_type(self) -> int:
        return number_of(self._array.dtype) or 0

    def data_type(self) -> str:
        return f"tensor({NAMES[self.element_type()][0]})"

    def data_ptr(self) -> int:
        return self._array.ctypes.data

    def device_name(self) -> str:
        return "cpu"

    def is_tensor(self) -> bool:
        return isinstance(self._array, np.ndarray)

    def update_inplace(self, array: Array) -> None:
        np.copyto(self._array, np.reshape(array, self._array.shape), "no")


class IOBinding:
    """A run reads its inputs in place, and copies its outputs to the buffers that are bound."""

    def __init__(self) -> None:
        self.inputs: dict[str, Any] = {}
        self.buffers: dict[str, OrtValue | None] = {}
        self._results: list[OrtValue] = []

    def bind_cpu_input(self, name: str, arr_on_cpu: Array) -> None:
        self.inputs[name] = arr_on_cpu

    def bind_input(
        self,
        name: str,
        device_type: str,
        device_id: int,
        element_type: DTypeLike | int,
        shape: Sequence[int],
        buffer_ptr: int,
    ) -> None:
        check_device(device_type)
        self.inputs[name] = array_at(buffer_ptr, element_type, shape)

    def bind_ortvalue_input(self, name: str, ortvalue: OrtValue) -> None:
        self.inputs[name] = ortvalue.numpy()

    def bind_output(
        self,
        name: str,
        device_type: str = "cpu",
        device_id: int = 0,
        element_type: DTypeLike | int | None = None,
        shape: Sequence[int] | None = None,
        buffer_ptr: int | None = None,
    ) -> None:
        check_device(device_type)
        if buffer_ptr is None:
            self.buffers[name] = None
        elif element_type is None or shape is None:
            raise InputError(f"output {name!r}: a buffer needs its element_type and its shape")
        else:
            self.buffers[name] = OrtValue(array_at(buffer_ptr, element_type, shape))

    def bind_ortvalue_output(self, name: str, ortvalue: OrtValue) -> None:
        self.buffers[name] = ortvalue

    def receive(self, results: list[Any]) -> None:
        self._results = []
        for (name, bound), result in zip(self.buffers.items(), results, strict=True):
            if bound:
                buffer = bound.numpy()
                if (buffer.dtype, buffer.shape) != (result.dtype, result.shape):
                    raise InputError(
                        f"output {name!r}: it is {result.dtype} {list(result.shape)}, but its "
                        f"buffer is {buffer.dtype} {list(buffer.shape)}"
                    )
                buffer[...] = result
            self._results.append(bound or OrtValue(result))

    def get_outputs(self) -> list[OrtValue]:
        return list(self._results)

    def copy_outputs_to_cpu(self) -> list[Any]:
        return [value.numpy().copy() for value in self._results]

    def clear_binding_inputs(self) -> None:
        self.inputs.clear()

    def clear_binding_outputs(self) -> None:
        self.buffers.clear()
        self._results = []

    def synchronize_inputs(self) -> None:
        """The CPU's memory needs nothing."""

    synchronize_outputs = synchronize_inputs
