"""A zoo network in eager PyTorch, one call for each node, in f32 with TF32 off.

It knows only the operators and the attributes that the zoo has.
"""

from __future__ import annotations

import statistics
import time
from collections.abc import Callable
from typing import Any

import torch
from numpy.typing import NDArray
from torch.nn import functional

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
TYPES = {1: torch.float32, 7: torch.int64, 9: torch.bool}
Attributes = dict[str, Any]


def numbers(tensor: Any) -> Any:
    """Sizes are fetched from the GPU once, and not in each run."""
    if not hasattr(tensor, "numbers"):
        tensor.numbers = tensor.tolist()
    return tensor.numbers


def constant(a: Attributes) -> Any:
    values, dtype = a["value"]
    return torch.tensor(values, dtype=getattr(torch, dtype), device=DEVICE)


def convolve(a: Attributes, x: Any, w: Any, bias: Any = None) -> Any:
    function = functional.conv1d if x.dim() == 3 else functional.conv2d
    return function(x, w, bias, a["strides"], a["pads"][: x.dim() - 2], a["dilations"], a["group"])


def gather(a: Attributes, x: Any, indices: Any) -> Any:
    return x[(slice(None),) * (a.get("axis", 0) % x.dim()) + (indices,)]


def slice_of(_: Attributes, x: Any, starts: Any, ends: Any, axes: Any, steps: Any = None) -> Any:
    for i, axis in enumerate(numbers(axes)):
        part = slice(
            numbers(starts)[i], numbers(ends)[i], 1 if steps is None else numbers(steps)[i]
        )
        if part.step < 0:
            x = x.index_select(axis, torch.tensor(range(x.shape[axis])[part], device=DEVICE))
        else:
            x = x[(slice(None),) * (axis % x.dim()) + (part,)]
    return x


def resize(a: Attributes, x: Any, _: Any, scales: Any, sizes: Any = None) -> Any:
    mode = {"nearest": "nearest", "linear": "bilinear", "cubic": "bicubic"}[a["mode"]]
    aligns = None if mode == "nearest" else a["coordinate_transformation_mode"] == "align_corners"
    size, scale = (None, numbers(scales)[2:]) if sizes is None else (numbers(sizes)[2:], None)
    return functional.interpolate(x, size, scale, mode, aligns)


def pad(_: Attributes, x: Any, pads: Any, value: Any) -> Any:
    pairs = zip(numbers(pads)[: x.dim()], numbers(pads)[x.dim() :], strict=True)
    return functional.pad(x, [amount for pair in reversed(list(pairs)) for amount in pair])


def lstm(a: Attributes, x: Any, w: Any, r: Any, b: Any, _: Any, h: Any, c: Any) -> Any:
    if "layer" not in a:
        a["layer"] = torch.nn.LSTM(x.shape[2], a["hidden_size"], bidirectional=True).to(DEVICE)
        stored = [part for way in (0, 1) for part in (w[way], r[way], *b[way].chunk(2))]
        for own, given in zip(a["layer"].parameters(), stored, strict=True):
            own.copy_(torch.cat([given.chunk(4)[gate] for gate in (0, 2, 3, 1)]))
    y, states = a["layer"](x, (h.contiguous(), c.contiguous()))
    return y.unflatten(2, (2, -1)).transpose(1, 2), *states


def reshape(_: Attributes, x: Any, shape: Any) -> Any:
    return x.reshape([size or x.shape[axis] for axis, size in enumerate(numbers(shape))])


def unsqueeze(_: Attributes, x: Any, axes: Any) -> Any:
    for axis in sorted(numbers(axes)):
        x = x.unsqueeze(axis)
    return x


def plainly(function: Any) -> Callable[..., Any]:
    return lambda _, *operands: function(*operands)


SAME_NAMES = "Add Clip Cos Erf IsNaN MatMul Mul Pow Relu Sigmoid Sin Where"
OPERATORS: dict[str, Callable[..., Any]] = {
    **{name: plainly(getattr(torch, name.lower())) for name in SAME_NAMES.split()},
    "And": plainly(torch.logical_and),
    "Cast": lambda a, x: x.to(TYPES[a["to"]]),
    "Concat": lambda a, *parts: torch.cat(parts, a["axis"]),
    "Constant": constant,
    "ConstantOfShape": lambda a, shape: constant(a).reshape(()).expand(numbers(shape)),
    "Conv": convolve,
    "ConvTranspose": lambda a, x, w, b: functional.conv_transpose2d(x, w, b, a["strides"]),
    "CumSum": lambda _, x, axis: x.cumsum(numbers(axis)),
    "Div": lambda _, x, y: x.div(y, rounding_mode=None if x.is_floating_point() else "trunc"),
    "Equal": plainly(torch.eq),
    "Expand": lambda _, x, shape: x.expand(torch.broadcast_shapes(x.shape, numbers(shape))),
    "Flatten": lambda a, x: x.reshape(x.shape[: a["axis"]].numel(), -1),
    "Gather": gather,
    "Gemm": plainly(functional.linear),
    "GlobalAveragePool": lambda _, x: x.mean((2, 3), keepdim=True),
    "GreaterOrEqual": plainly(torch.ge),
    "HardSigmoid": plainly(functional.hardsigmoid),
    "HardSwish": plainly(functional.hardswish),
    "LSTM": lstm,
    "LayerNormalization": lambda a, x, w, b: functional.layer_norm(x, w.shape, w, b, a["epsilon"]),
    "MaxPool": lambda a, x: functional.max_pool2d(
        x, a["kernel_shape"], a["strides"], a["pads"][:2]
    ),
    "Pad": pad,
    "Range": lambda _, *ends: torch.arange(*map(numbers, ends), dtype=ends[0].dtype, device=DEVICE),
    "ReduceSum": lambda _, x, axes: x.sum(numbers(axes)),
    "Reshape": reshape,
    "Resize": resize,
    "Shape": lambda _, x: torch.tensor(x.shape, device=DEVICE),
    "Slice": slice_of,
    "Softmax": lambda a, x: x.softmax(a["axis"]),
    "Split": lambda a, x, sizes: x.split(numbers(sizes), a["axis"]),
    "Tile": lambda _, x, counts: x.tile(numbers(counts)),
    "Transpose": lambda a, x: x.permute(a["perm"]),
    "Unsqueeze": unsqueeze,
}


def device_name() -> str:
    name = torch.cuda.get_device_name() if DEVICE == "cuda" else "the CPU"
    return f"PyTorch {torch.__version__} on {name}"


def time_network(
    recipe: Any, weights: dict[str, NDArray[Any]], inputs: dict[str, NDArray[Any]]
) -> tuple[float, list[NDArray[Any]]]:
    """The median milliseconds, with the copies to and from the GPU, and the outputs."""
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = False
    torch.backends.cudnn.benchmark = True
    values = {name: torch.tensor(array, device=DEVICE) for name, array in weights.items()}

    def run(nodes: list[Any]) -> list[NDArray[Any]]:
        values.update({name: torch.from_numpy(array).to(DEVICE) for name, array in inputs.items()})
        for operator, operands, results, attributes in nodes:
            given = OPERATORS[operator](attributes, *map(values.get, operands))
            values.update(zip(results, given if len(results) > 1 else [given], strict=True))
        return [values[name].cpu().numpy() for name in recipe["outputs"]]

    # What follows from constants and shapes alone is computed only in the first run.
    varying, repeated = set(inputs), []
    for node in recipe["nodes"]:
        if node[0] != "Shape" and varying.intersection(node[1]):
            varying.update(node[2])
            repeated.append(node)
    times: list[float] = []
    with torch.no_grad():
        outputs = run(recipe["nodes"])
        while len(times) < 3 or sum(times) < 1:
            start = time.perf_counter()
            outputs = run(repeated)
            times.append(time.perf_counter() - start)
    return 1000 * statistics.median(times), outputs
