"""Between the caller's values and the plain arrays at a model's ports; see ir/boundary.h."""

import math
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from onnxcc._errors import InputError
from onnxcc._library import Part, decode

Array = NDArray[Any]
NO_AXIS = -1
INDEX = np.dtype(np.int32)
# Beyond this, the code for a ZipMap's dictionaries does not spell out each key.
MOST_SPELLED_KEYS = 64


@dataclass(frozen=True)
class TensorInfo:
    """An input or an output. `name`, `type` and `shape` are as in ONNX Runtime."""

    name: str
    type: str
    shape: list[int | str | None]
    dtype: np.dtype[Any]
    bounds: list[tuple[int, int | None]]


@dataclass(frozen=True)
class Port:
    """One plain tensor of the model. `key` is the name of its value, if it is the first of that."""

    key: Hashable
    info: TensorInfo
    part: Part
    default: Array | None
    labels: list[int] | list[str] | None

    @property
    def holds_strings(self) -> bool:
        return self.info.dtype.hasobject

    @property
    def dtype(self) -> np.dtype[Any]:
        """As the model has it."""
        return INDEX if self.holds_strings else self.info.dtype


def converted(name: str, dtype: np.dtype[Any], value: ArrayLike) -> Array:
    """Arrays must have the right type. Python's numbers take it, if they are of its kind."""
    try:
        array = np.asarray(value)
        if isinstance(value, list | tuple | int | float) and not isinstance(value, np.generic):
            kinds = {"b": "b", "i": "biu", "u": "biu"}.get(dtype.kind, "biuf")
            if array.dtype.kind in kinds or not array.size:
                array = np.array(value, dtype)
    except (ValueError, OverflowError) as error:
        raise InputError(f"input {name!r}: {error}") from None
    if array.dtype != dtype and array.dtype != dtype.newbyteorder():
        raise InputError(
            f"input {name!r}: its type is {array.dtype}, but the model takes "
            f"{dtype}; convert it with .astype('{dtype}')"
        )
    return array


class Strings(dict[Any, int]):
    """The index of each string. One that the model lacks gets its own, until the next run."""

    def __init__(self, texts: list[str]) -> None:
        super().__init__(zip(texts, range(len(texts)), strict=True))
        self.texts = np.array(texts, object)
        self.unknown: dict[str, int] = {}

    def __missing__(self, text: object) -> int:
        if isinstance(text, bytes):
            return self[decode(text)]
        if not isinstance(text, str):
            raise TypeError(f"it holds {text!r}, but the model takes strings")
        return self.unknown.setdefault(text, len(self.texts) + len(self.unknown))

    def to_indices(self, name: str, value: Any) -> Array:
        try:
            array = value if isinstance(value, np.ndarray) else np.array(value, object)
            indices = np.fromiter(map(self.__getitem__, array.ravel().tolist()), INDEX, array.size)
        except (TypeError, ValueError) as error:
            raise InputError(f"input {name!r}: {error}") from None
        return indices.reshape(array.shape)

    def from_indices(self, indices: Array) -> Array:
        texts = self.texts
        if self.unknown and indices.max(initial=0) >= len(texts):
            texts = np.concatenate([texts, np.array(list(self.unknown), object)])
        return texts.take(indices) if indices.ndim else texts[indices, ...].copy()


def dictionary_maker(labels: Sequence[Hashable]) -> Callable[[Array], list[dict[Any, float]]]:
    """A function from a ZipMap's matrix to its list, with the keys in order as in ONNX Runtime.

    A dictionary display is over twice as fast as dict(zip()), so this writes one. Its text has
    only numbered variables, and nothing of the model's.
    """
    columns = dict(sorted({label: column for column, label in enumerate(labels)}.items()))
    if len(labels) > MOST_SPELLED_KEYS:
        keys, order = list(columns), list(columns.values())
        return lambda x: [dict(zip(keys, row, strict=True)) for row in x[:, order].tolist()]
    entries = ", ".join(f"k{column}: v{column}" for column in columns.values())
    row = "".join(f"v{column}, " for column in range(len(labels)))
    code = (
        f"lambda x: [{{{entries}}} for {row} in zip(*[iter(x.ravel().tolist())] * {len(labels)})]"
    )
    maker: Callable[[Array], list[dict[Any, float]]] = eval(
        code, {f"k{column}": label for label, column in columns.items()}
    )
    return maker


class Value:
    """An input or an output as the caller sees it, and the ports that make it."""

    def __init__(self, ports: list[Port], start: int, strings: Strings) -> None:
        self.ports, self.first, self.strings = ports, ports[0], strings
        self.start, self.name = start, ports[0].info.name
        self.is_optional = ports[-1].part == Part.PRESENCE
        self.may_be_left_out = self.is_optional or self.first.default is not None
        self.is_plain = not (
            len(ports) > 1 or self.may_be_left_out or self.first.holds_strings or self.first.labels
        )

    def describe(self) -> TensorInfo:
        info, part, labels = self.first.info, self.first.part, self.first.labels
        text = info.type
        if labels:
            text = f"seq(map({'string' if isinstance(labels[0], str) else 'int64'},{text}))"
        elif part == Part.ELEMENTS:
            text = f"seq({text})"
        elif part == Part.VALUES:
            text = f"map({self.ports[1].info.type.removeprefix('tensor(')[:-1]},{text})"
        is_tensor = text == info.type
        return TensorInfo(
            info.name,
            f"optional({text})" if self.is_optional else text,
            info.shape if is_tensor else [],
            info.dtype,
            info.bounds if is_tensor else [],
        )

    def _array(self, port: Port, value: Any) -> Array:
        if port.holds_strings:
            return self.strings.to_indices(self.name, value)
        return converted(self.name, port.dtype, value)

    def _split_sequence(self, value: Any) -> list[Array]:
        if not isinstance(value, list | tuple):
            raise InputError(f"input {self.name!r}: it is a sequence, so give a list of arrays")
        arrays = [self._array(self.first, each) for each in value]
        width = self.ports[1].info.bounds[1][0]
        shapes = np.full((len(arrays), width), NO_AXIS, np.int64)
        for row, array in zip(shapes, arrays, strict=True):
            if array.ndim > width:
                raise InputError(
                    f"input {self.name!r}: it holds an array of shape {array.shape}, but the "
                    f"model takes rank {width}"
                )
            row[: array.ndim] = array.shape
        elements = [np.empty(0, self.first.dtype), *(array.ravel() for array in arrays)]
        return [np.concatenate(elements, dtype=self.first.dtype), shapes]

    def _split_map(self, value: Any) -> list[Array]:
        # ONNX Runtime also takes a map in a list of its own, and scikit-learn's users rely on it.
        if isinstance(value, list | tuple | np.ndarray) and np.shape(value) == (1,):
            value = value[0]
        if not isinstance(value, Mapping):
            raise InputError(f"input {self.name!r}: it is a map, so give a dict")
        sides = [list(value.values()), list(value)]
        return [self._array(port, side) for port, side in zip(self.ports, sides, strict=False)]

    def split(self, value: Any, feeds: dict[Any, Any]) -> None:
        """Sets what each of its ports is fed."""
        first = self.first
        if value is None and first.default is not None:
            arrays = [first.default]
        elif value is None and self.is_optional:
            arrays = [np.zeros([low for low, _ in p.info.bounds], p.dtype) for p in self.ports]
        elif first.part == Part.TENSOR:
            arrays = [self._array(first, value)]
        else:
            arrays = (self._split_map if first.part == Part.VALUES else self._split_sequence)(value)
        if len(arrays) < len(self.ports):
            arrays.append(np.ones((), bool))
        for port, array in zip(self.ports, arrays, strict=True):
            feeds[port.key] = array

    def joiner(self) -> Callable[[list[Array]], Any]:
        """A function from the arrays at all the output ports to this value."""
        start, first = self.start, self.first
        convert: Callable[[Array], Any] = lambda array: array  # noqa: E731
        if first.labels:
            convert = dictionary_maker(first.labels)
        elif first.holds_strings:
            convert = self.strings.from_indices
        if len(self.ports) == 1:
            return lambda arrays: convert(arrays[start])
        return lambda arrays: self._join(convert(arrays[start]), arrays[start + 1 :])

    def _join(self, first: Any, rest: list[Array]) -> Any:
        if self.is_optional and not rest[len(self.ports) - 2]:
            return None
        if self.first.part == Part.VALUES:
            keys = self.strings.from_indices(rest[0]) if self.ports[1].holds_strings else rest[0]
            return dict(zip(keys.tolist(), first.tolist(), strict=True))
        if self.first.part == Part.TENSOR:
            return first
        tensors, end = [], 0
        for row in rest[0].tolist():
            shape = [size for size in row if size != NO_AXIS]
            start, end = end, end + math.prod(shape)
            tensors.append(first[start:end].reshape(shape))
        return tensors


def values_of(ports: list[Port], strings: Strings) -> list[Value]:
    starts = [number for number, port in enumerate(ports) if port.part < Part.SHAPES]
    ends = [*starts[1:], len(ports)]
    return [Value(ports[a:b], a, strings) for a, b in zip(starts, ends, strict=False)]
