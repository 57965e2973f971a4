"""Reads what a library's descriptor says of its model. An older one lacks the later fields."""

import ctypes
import itertools
from dataclasses import dataclass, field

import numpy as np

from onnxcc._library import Info, Model, Part, decode
from onnxcc._types import NAMES, dtype_of
from onnxcc._values import Port, TensorInfo


@dataclass(frozen=True)
class ModelMetadata:
    """What the ONNX file says of itself. All but `producer_version` are as in ONNX Runtime."""

    producer_name: str = ""
    producer_version: str = ""
    domain: str = ""
    description: str = ""
    graph_name: str = ""
    graph_description: str = ""
    version: int = 2**63 - 1
    custom_metadata_map: dict[str, str] = field(default_factory=dict)


def padded(model: Model) -> Model:
    """A copy, in which the fields that the library lacks are zero."""
    copy = Model()
    ctypes.memmove(ctypes.byref(copy), ctypes.byref(model), min(model.size, ctypes.sizeof(Model)))
    return copy


def metadata_of(model: Model) -> ModelMetadata:
    if not model.metadata:
        return ModelMetadata()
    found = model.metadata.contents
    return ModelMetadata(
        decode(found.producer_name),
        decode(found.producer_version),
        decode(found.domain),
        decode(found.description),
        decode(found.graph_name),
        decode(found.graph_description),
        found.version,
        {decode(found.keys[i]): decode(found.values[i]) for i in range(found.key_count)},
    )


def strings_of(model: Model) -> list[str]:
    if not model.string_count:
        return []
    offsets = model.string_offsets[: model.string_count + 1]
    texts = ctypes.string_at(model.string_bytes, offsets[-1])
    return [decode(texts[start : end - 1]) for start, end in itertools.pairwise(offsets)]


def describe(info: Info) -> TensorInfo:
    dtype, axes = dtype_of(info.type), range(info.rank)
    return TensorInfo(
        name=decode(info.name),
        type=f"tensor({NAMES[info.type][0]})",
        shape=[info.dims[i] if info.dims[i] >= 0 else decode(info.labels[i]) for i in axes],
        dtype=dtype,
        bounds=[
            (info.min_dims[i], None if info.max_dims[i] < 0 else info.max_dims[i]) for i in axes
        ],
    )


def port_of(info: Info, strings: list[str]) -> Port:
    described = describe(info)
    if info.size <= Info.part.offset:
        return Port(described.name, described, Part.TENSOR, None, None)
    default = labels = None
    if info.default_data:
        elements = bytearray(ctypes.string_at(info.default_data, info.default_bytes))
        default = np.frombuffer(elements, described.dtype).reshape(info.dims[: info.rank])
    if info.class_labels:
        labels = info.class_labels[: info.dims[1]]
        labels = [strings[index] for index in labels] if info.class_names else labels
    part = Part(info.part)
    key = described.name if part < Part.SHAPES else (described.name, part)
    return Port(key, described, part, default, labels)
