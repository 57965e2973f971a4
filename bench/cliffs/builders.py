"""What the cases are made with.

A case's nodes are in ONNX's text syntax, and y, y1 and y2 are its outputs. An array is an input of
that fixed shape, and Open one with open axes. Fixed is a constant, as is a plain list or number.
"""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
from numpy.typing import DTypeLike, NDArray
from onnx import helper, numpy_helper

Array = NDArray[Any]
f16, f32, f64 = np.float16, np.float32, np.float64
i8, u8, i32, i64 = np.int8, np.uint8, np.int32, np.int64
rng = np.random.default_rng(0)


@dataclass(frozen=True)
class Fixed:
    array: Array


@dataclass(frozen=True)
class Open:
    array: Array
    labels: str  # Of the first axes, as in "N,_,H". An underscore keeps that extent.


@dataclass(frozen=True)
class Case:
    model: onnx.ModelProto
    feeds: dict[str, Array]


Operand = Array | Fixed | Open


def normal(*shape: int, dtype: DTypeLike = f32, scale: float = 1.0) -> Array:
    return (rng.standard_normal(shape, f32) * scale).astype(dtype)


def uniform(*shape: int, low: float = 0.0, high: float = 1.0) -> Array:
    return rng.uniform(low, high, shape).astype(f32)


def integers(high: int, *shape: int, dtype: DTypeLike = i64) -> Array:
    return rng.integers(0, high, shape).astype(dtype)


def weights(*shape: int, dtype: DTypeLike = f32) -> Fixed:
    return Fixed(normal(*shape, dtype=dtype, scale=0.05))


def declare(name: str, value: Open) -> onnx.ValueInfoProto:
    shape: list[int | str] = list(value.array.shape)
    for axis, label in enumerate(filter(None, value.labels.split(","))):
        shape[axis] = shape[axis] if label == "_" else label
    element = helper.np_dtype_to_tensor_dtype(value.array.dtype)
    return helper.make_tensor_value_info(name, element, shape)


def case(nodes: str, opset: int = 20, **tensors: object) -> Case:
    header = f'<ir_version: 10, opset_import: ["" : {opset}]>'
    model = onnx.parser.parse_model(f"{header} g () => () {{ {nodes} }}")
    graph, feeds = model.graph, {}
    for name, given in tensors.items():
        value = Open(given, "") if isinstance(given, np.ndarray) else given
        if isinstance(value, Open):
            feeds[name] = value.array
            graph.input.append(declare(name, value))
        elif isinstance(value, Fixed):
            graph.initializer.append(numpy_helper.from_array(value.array, name))
        else:
            array = np.asarray(value)
            array = array.astype(f32) if array.dtype == f64 else array
            graph.initializer.append(numpy_helper.from_array(array, name))
    names = [name for node in graph.node for name in node.output if re.fullmatch(r"y\d?", name)]
    graph.output.extend(map(helper.make_empty_tensor_value_info, names))
    return Case(model, feeds)


def transpose(perm: list[int], *shape: int, dtype: DTypeLike = f32) -> Case:
    return case(f"y = Transpose<perm={perm}>(x)", x=normal(*shape, dtype=dtype, scale=20))


def reduce(op: str, axes: list[int], *shape: int) -> Case:
    return case(f"y = Reduce{op}(x, a)", x=normal(*shape), a=axes)


def unary(op: str, *shape: int, dtype: DTypeLike = f32) -> Case:
    return case(f"y = {op}(x)", x=normal(*shape, dtype=dtype))


def topk(k: int, *shape: int, axis: int = -1) -> Case:
    return case(f"y, y1 = TopK<axis={axis}>(x, k)", x=normal(*shape), k=[k])


def conv(attributes: str, x: Operand, *w: int, op: str = "Conv", dtype: DTypeLike = f32) -> Case:
    return case(f"y = {op}<{attributes}>(x, w)", x=x, w=weights(*w, dtype=dtype))


def resize(attributes: str, x: Operand, scales: list[float]) -> Case:
    return case(f"y = Resize<{attributes}>(x, , s)", x=x, s=list(map(float, scales)))


def resize_to(attributes: str, x: Operand, sizes: list[int]) -> Case:
    return case(f"y = Resize<{attributes}>(x, , , s)", x=x, s=sizes)


def pad(mode: str, pads: list[int], *shape: int) -> Case:
    return case(f'y = Pad<mode="{mode}">(x, p)', x=normal(*shape), p=pads)


def matmul(a: Operand, b: Operand) -> Case:
    return case("y = MatMul(a, b)", a=a, b=b)


def einsum(equation: str, a: Operand, b: Operand) -> Case:
    return case(f'y = Einsum<equation="{equation}">(a, b)', a=a, b=b)


def grid(attributes: str, x: Array, *size: int) -> Case:
    points = uniform(x.shape[0], *size, len(size), low=-1)
    return case(f"y = GridSample<{attributes}>(x, g)", x=x, g=points)


def boxes(count: int, span: float, size: float) -> Array:
    corner = uniform(count, 2, high=span)
    return np.hstack([corner, corner + uniform(count, 2, low=8, high=size)])


def nms(count: int, classes: int, keep: int, score: float) -> Case:
    nodes = "y = NonMaxSuppression(b, s, k, iou, least)"
    places, scores = boxes(count, 600, 150)[None], uniform(1, classes, count) ** 8
    return case(nodes, b=places, s=scores, k=[keep], iou=[0.5], least=[score])


def roi(attributes: str) -> Case:
    nodes = f"y = RoiAlign<output_height=7, output_width=7, {attributes}>(x, r, b)"
    return case(nodes, x=normal(1, 256, 50, 50), r=boxes(200, 25, 24), b=integers(1, 200))


def stft(length: int, hop: int, x: Operand) -> Case:
    return case("y = STFT(x, hop, w)", x=x, hop=hop, w=Fixed(np.hanning(length).astype(f32)))


def rnn(op: str, x: Operand, width: int, hidden: int, ways: int = 2) -> Case:
    gates = {"LSTM": 4, "GRU": 3, "RNN": 1}[op] * hidden
    more = ', direction="bidirectional"' * (ways == 2) + ", linear_before_reset=1" * (op == "GRU")
    w, r, b = weights(ways, gates, width), weights(ways, gates, hidden), weights(ways, 2 * gates)
    return case(f"y = {op}<hidden_size={hidden}{more}>(x, w, r, b)", x=x, w=w, r=r, b=b)


def attention(q: Operand, k: Operand, v: Operand) -> Case:
    nodes = "t = Transpose<perm=[0,1,3,2]>(k) s = MatMul(q, t) p = Softmax(s) y = MatMul(p, v)"
    return case(nodes, q=q, k=k, v=v)
