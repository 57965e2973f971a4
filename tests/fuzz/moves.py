"""The ways in which a graph grows from one of its tensors.

They keep finite inputs within each operator's domain, outside which runtimes may differ.
"""

import math

import numpy as np
from onnx import helper

from tests.fuzz.draft import Outliers, need

MOVES = []
TYPES = [np.float32] * 12 + [
    np.float16,
    np.float16,
    np.float64,
    np.int32,
    np.int32,
    np.int64,
    np.uint8,
    np.int8,
]


def move(weight):
    def register(function):
        MOVES.extend([function] * weight)
        return function

    return register


def is_wide(x):
    return x.is_float or x.dtype.itemsize >= 4


def is_real(x):
    """Of a type that networks compute in."""
    return x.dtype in (np.float32, np.float16)


def need_image(x, *ranks):
    need(is_real(x) and x.rank in (ranks or (3, 4, 5)) and all(x.shape[1:]))


def broadcast_operand(d, x, dtype=None):
    twins = [t for t in d.tensors if (t.dtype, t.shape) == (dtype or x.dtype, x.shape)]
    if twins and d.chance(0.4):
        return d.choice(twins)
    shape = [extent if d.chance(0.6) else 1 for extent in x.shape[d.randint(0, x.rank) :]]
    shape = [d.extent(3), *x.shape] if x.rank < 4 and d.chance(0.05) else shape
    return d.operand(dtype or x.dtype, shape)


def positive(d, x):
    return d.apply("Add", d.apply("Abs", x), d.scalar(0.5, x))


# Elementwise


@move(8)
def activation(d, x):
    need(x.is_float)
    names = "Relu Relu Sigmoid Tanh Neg Abs Floor Ceil Round Sign Sin Cos"
    names += " Erf Softplus Softsign HardSigmoid HardSwish LeakyRelu Elu Selu Gelu Atan Mish"
    return d.apply(d.choice(names.split()), x)


@move(3)
def function(d, x):
    need(x.is_float)
    if d.chance(0.3):
        return d.apply("Exp", d.apply("Clip", x, d.scalar(-9, x), d.scalar(3, x)))
    x = x if d.has_specials else positive(d, x)
    if d.chance(0.3):
        return d.apply("Pow", x, d.scalar(d.choice([0.5, 2, 3, -1, 1.7]), x))
    return d.apply(d.choice(["Log", "Sqrt", "Reciprocal"]), x)


@move(10)
def arithmetic(d, x):
    need(x.dtype.kind != "b")
    operands = [x, broadcast_operand(d, x)]
    d.shuffle(operands)
    return d.apply(d.choice(["Add", "Add", "Sub", "Mul", "Mul", "Min", "Max"]), *operands)


@move(3)
def with_number(d, x):
    need(x.dtype.kind != "b")
    name = d.choice(["Add", "Mul", "Div", "Sub", "Mod"])
    numbers = [1, 2, 3, 8, *([0] if name in ("Add", "Mul", "Sub") else [])]
    number = d.choice(numbers) * (d.choice([1, -1]) if x.dtype.kind != "u" else 1)
    fmod = {"fmod": int(x.is_float or d.chance(0.5))} if name == "Mod" else {}
    return d.apply(name, x, d.scalar(number, x), **fmod)


@move(2)
def divide(d, x):
    need(x.is_float)
    y = broadcast_operand(d, x)
    return d.apply("Div", x, y if d.has_specials else positive(d, y))


@move(2)
def clip(d, x):
    need(x.dtype.kind != "b")
    return d.apply("Clip", x, d.scalar(0, x) if d.chance(0.8) else None, d.scalar(6, x))


@move(3)
def choose(d, x):
    need(x.dtype.kind != "b" and x.dtype != np.int8)
    test = d.apply(d.choice(["Less", "GreaterOrEqual", "Equal"]), x, broadcast_operand(d, x))
    if d.chance(0.3):
        test = d.apply("Not", test)
    if d.chance(0.3):
        test = d.apply(d.choice(["And", "Or", "Xor"]), test, broadcast_operand(d, test))
    return test if d.chance(0.2) else d.apply("Where", test, x, broadcast_operand(d, x))


@move(1)
def bitwise(d, x):
    need(x.dtype.kind in "iu")
    return d.apply("Bitwise" + d.choice(["And", "Or", "Xor"]), x, broadcast_operand(d, x))


@move(4)
def cast(d, x):
    to = np.dtype(d.choice([*TYPES[9:], np.bool_]))
    need(d.manner.is_ieee or to != np.float64)
    if x.is_float and to.kind in "iu" and not d.has_specials:
        x = d.apply("Clip", x, d.scalar(0 if to.kind == "u" else -100, x), d.scalar(100, x))
    return d.apply("Cast", x, to=helper.np_dtype_to_tensor_dtype(to))


# Views and joins


@move(6)
def transpose(d, x):
    need(x.rank > 1)
    return d.apply("Transpose", x, perm=d.sample(range(x.rank), x.rank))


@move(6)
def reshape(d, x):
    need(x.size and x.rank)
    axis = d.randrange(x.rank)
    before, extent, after = [0] * axis, x.shape[axis], list(x.shape[axis + 1 :])
    factors = [factor for factor in range(2, extent) if extent % factor == 0]
    if factors and x.rank < 5 and d.chance(0.6):
        return d.apply("Reshape", x, d.constant([*before, d.choice(factors), -1, *after]))
    if d.chance(0.3):
        return d.apply("Flatten", x, axis=axis)
    return d.apply("Reshape", x, d.constant([*before, -1, *after[1:]]))


@move(2)
def unsqueeze(d, x):
    need(x.rank < 5)
    return d.apply("Unsqueeze", x, d.constant([d.randint(0, x.rank)]))


@move(5)
def cut(d, x):
    need(x.rank)
    axes = d.sample(range(x.rank), d.randint(1, min(x.rank, 2)))
    steps = [d.choice([1, 1, 1, 2, 3, -1, -2]) for _ in axes]
    ends = [(d.choice([0, 0, 1, 2, -3]), d.choice([2**31, 2**31, -1, 5])) for _ in axes]
    ends = [
        pair if step > 0 else (pair[1], pair[0] or -(2**31))
        for pair, step in zip(ends, steps, strict=True)
    ]
    starts, stops = zip(*ends, strict=True)
    y = d.apply("Slice", x, *map(d.constant, [starts, stops, axes, steps]))
    need(y.size or d.chance(0.1))
    return y


@move(5)
def concat(d, x):
    axis = d.axis(x) % x.rank

    def rest(t):
        return t.dtype, t.rank, t.shape[:axis], t.shape[axis + 1 :]

    parts = [x]
    for _ in range(d.randint(1, 2)):
        shape = [*x.shape[:axis], d.extent(9), *x.shape[axis + 1 :]]
        alike = [t for t in d.tensors if rest(t) == rest(x)]
        parts.append(d.choice(alike) if alike and d.chance(0.6) else d.operand(x.dtype, shape))
    d.shuffle(parts)
    return d.apply("Concat", *parts, axis=axis)


@move(2)
def split(d, x):
    axis = d.axis(x)
    need(x.shape[axis] > 1)
    first = d.randrange(1, x.shape[axis])
    parts = d.apply("Split", x, d.constant([first, x.shape[axis] - first]), outputs=2, axis=axis)
    d.tensors.append(parts[0])
    return parts[1]


@move(3)
def pad(d, x):
    need(x.rank and x.size and x.dtype.kind != "b")
    mode = d.choice(["constant", "constant", "edge", "reflect", "wrap"])
    amounts = [d.randint(0, min(2, extent - 1)) * d.chance(0.5) for extent in 2 * x.shape]
    fill = d.scalar(d.choice([0, 0, 3]), x) if mode == "constant" else None
    return d.apply("Pad", x, d.constant(amounts), fill, mode=mode)


@move(2)
def repeat(d, x):
    need(0 < x.rank < 5)
    if d.chance(0.5):
        return d.apply("Tile", x, d.constant([d.choice([1, 1, 2, 3]) for _ in x.shape]))
    axis, shape = d.randint(0, x.rank), [1] * (x.rank + 1)
    shape[axis] = d.extent(5)
    return d.apply("Expand", d.apply("Unsqueeze", x, d.constant([axis])), d.constant(shape))


def indices(d, extent, shape):
    array = np.asarray(d.numbers.integers(-extent, extent, shape), d.choice([np.int32, np.int64]))
    return d.input(array.dtype, shape, array) if d.chance(0.5) else d.constant(array)


@move(4)
def gather(d, x):
    axis = d.axis(x)
    need(x.size and x.rank < 5)
    if d.chance(0.3):
        return d.apply("GatherElements", x, indices(d, x.shape[axis], x.shape), axis=axis)
    shape = [d.extent(9) for _ in range(d.randint(0, 2))]
    return d.apply("Gather", x, indices(d, x.shape[axis], shape), axis=axis)


@move(1)
def scatter(d, x):
    axis = d.axis(x)
    need(x.size and is_wide(x))
    where, updates = indices(d, x.shape[axis], x.shape), d.operand(x.dtype, x.shape)
    reduction = d.choice(["add", "max", "mul"])
    return d.apply("ScatterElements", x, where, updates, axis=axis, reduction=reduction)


@move(1)
def triangle(d, x):
    need(x.rank > 1 and is_wide(x))
    return d.apply("Trilu", x, d.constant(d.randint(-2, 2)), upper=d.randint(0, 1))


@move(1)
def blocks(d, x):
    need_image(x, 4)
    if x.shape[1] % 4 == 0:
        return d.apply("DepthToSpace", x, blocksize=2, mode=d.choice(["DCR", "CRD"]))
    need(x.shape[2] % 2 == x.shape[3] % 2 == 0)
    return d.apply("SpaceToDepth", x, blocksize=2)


# Reductions


@move(6)
def reduce(d, x):
    need(x.rank and is_wide(x))
    names = "Sum" + " L1 L2 SumSquare" * x.is_float
    if x.size:
        names += " Max Min" + " Mean Mean LogSumExp" * x.is_float
    axes = d.sample(range(x.rank), d.randint(1, x.rank))
    return d.apply(
        "Reduce" + d.choice(names.split()), x, d.constant(axes), keepdims=d.randint(0, 1)
    )


@move(2)
def select(d, x):
    need(x.size and is_wide(x))
    axis = d.axis(x)
    if d.chance(0.5):
        options = {"axis": axis, "keepdims": d.randint(0, 1), "select_last_index": d.randint(0, 1)}
        return d.apply(d.choice(["ArgMax", "ArgMin"]), x, **options)
    count = d.constant([d.randint(1, x.shape[axis])])
    return d.choice(d.apply("TopK", x, count, outputs=2, axis=axis, largest=d.randint(0, 1)))


@move(1)
def cumulate(d, x):
    need(is_wide(x))
    options = {"exclusive": d.randint(0, 1), "reverse": d.randint(0, 1)}
    return d.apply("CumSum", x, d.constant(d.axis(x)), **options)


@move(1)
def count(d, x):
    """A size that follows from data, and is then summed away."""
    need(x.rank and x.dtype == np.float32)
    places = d.apply("NonZero", d.apply("Relu", x))
    return d.apply("ReduceSum", places, d.constant([1]), keepdims=0)


@move(3)
def softmax(d, x):
    need(x.is_float)
    return d.apply(d.choice(["Softmax", "Softmax", "LogSoftmax"]), x, axis=d.axis(x))


@move(3)
def normalize(d, x):
    need(is_real(x) and x.rank and x.shape[-1])
    scale, bias = (d.operand(x.dtype, x.shape[-1:]) for _ in range(2))
    if d.chance(0.4):
        return d.apply("LayerNormalization", x, scale, bias)
    last = d.constant([-1])
    if d.chance(0.6):
        x = d.apply("Sub", x, d.apply("ReduceMean", x, last))
    squares = d.apply("Pow", x, d.scalar(2, x)) if d.chance(0.5) else d.apply("Mul", x, x)
    variance = d.apply("Add", d.apply("ReduceMean", squares, last), d.scalar(1e-5, x))
    return d.apply("Mul", d.apply("Div", x, d.apply("Sqrt", variance)), scale)


@move(2)
def normalize_channels(d, x):
    need_image(x)
    scale, bias, mean = (d.weights(x.dtype, x.shape[1:2]) for _ in range(3))
    # Of a single element, ONNX Runtime's variance is 0 but its result is not the bias.
    if d.chance(0.3) and np.prod(x.shape[2:]) > 1:
        return d.apply("InstanceNormalization", x, scale, bias)
    variance = d.constant(np.abs(d.noise(x.dtype, x.shape[1:2])) + 0.5)
    return d.apply("BatchNormalization", x, scale, bias, mean, variance)


@move(1)
def gelu(d, x):
    need(is_real(x))
    erf = d.apply("Erf", d.apply("Div", x, d.scalar(2**0.5, x)))
    return d.apply("Mul", d.apply("Mul", x, d.apply("Add", erf, d.scalar(1, x))), d.scalar(0.5, x))


# Products and windows


@move(7)
def matmul(d, x):
    need(x.rank and is_wide(x))
    depth, batch = x.shape[-1], x.shape[:-2] if d.chance(0.3) else ()
    y = d.apply("MatMul", x, d.operand(x.dtype, [*batch, depth, d.extent()], max(depth, 1) ** -0.5))
    return d.apply("Add", y, d.operand(y.dtype, y.shape[-1:])) if d.chance(0.5) else y


@move(2)
def gemm(d, x):
    need(x.rank == 2 and is_real(x) and x.size)
    left, right, columns = d.randint(0, 1), d.randint(0, 1), d.extent()
    shape = [x.shape[1 - left], columns][:: -1 if right else 1]
    operands = [x, d.operand(x.dtype, shape, 0.3), d.operand(x.dtype, [columns])]
    return d.apply("Gemm", *operands, transA=left, transB=right, alpha=d.choice([1.0, 0.5]))


def attend(d, x, keys, width):
    need(is_real(x) and x.rank in (3, 4) and x.shape[-1])
    batch = x.shape[:-2]
    scores = d.apply("MatMul", x, d.input(x.dtype, [*batch, x.shape[-1], keys]))
    scores = d.apply(d.choice(["Mul", "Div"]), scores, d.scalar(d.choice([0.3, 4]), x))
    if d.chance(0.3):
        scores = d.apply("Add", scores, d.operand(x.dtype, [keys]))
    elif d.chance(0.4) and d.outliers is not Outliers.NOT_FINITE:  # Hidden keys are skipped.
        hidden = d.choice([-1e4, -np.inf] if d.manner.is_ieee else [-1e4])
        causal = np.triu(np.full([x.shape[-2], keys], hidden, x.dtype), 1)
        scores = d.apply("Add", scores, d.constant(causal))
    return d.apply("MatMul", d.apply("Softmax", scores), d.input(x.dtype, [*batch, keys, width]))


@move(1)
def attention(d, x):
    return attend(d, x, d.extent(33), d.extent(33))


def window(d, x, spare_padding=0):
    """It fits the padded input. Without spare padding, it always covers some of the input."""
    count = x.rank - 2
    if d.chance(0.4):
        size = d.choice([1, 3, 3])
        return {"kernel_shape": [size] * count, "pads": [size // 2] * 2 * count}
    sizes = [d.choice([1, 2, 3, 3, 5]) for _ in range(count)]
    dilations = [d.choice([1, 1, 1, 2]) for _ in sizes]
    pads = [d.randrange(size + spare_padding) for size in 2 * sizes]
    for i, size in enumerate(sizes):
        need((size - 1) * dilations[i] < x.shape[2 + i] + pads[i] + pads[count + i])
    strides = [d.choice([1, 1, 2, 3]) for _ in sizes]
    return {"kernel_shape": sizes, "dilations": dilations, "pads": pads, "strides": strides}


def filter_of(d, x):
    channels = x.shape[1]
    group = d.choice(
        [1, 1, channels, d.choice([g for g in range(1, channels + 1) if channels % g == 0])]
    )
    columns = d.extent(33) if group == 1 else d.choice([1, 1, 2, 3])
    geometry = window(d, x, d.choice([0, 0, 2]))
    return [group * columns, channels // group, *geometry["kernel_shape"]], geometry | {
        "group": group
    }


@move(8)
def conv(d, x):
    need_image(x)
    if d.chance(0.15):
        x = d.apply("Pad", x, d.constant(2 * [0, 0, *[1] * (x.rank - 2)]))
    shape, attributes = filter_of(d, x)
    weights = d.operand(x.dtype, shape, math.prod(shape[1:]) ** -0.5)
    bias = d.operand(x.dtype, shape[:1]) if d.chance(0.6) else None
    return d.apply("Conv", x, weights, bias, **attributes)


@move(2)
def conv_transpose(d, x):
    need_image(x, 3, 4)
    sizes, strides = ([d.randint(1, most) for _ in x.shape[2:]] for most in (4, 3))
    weights = d.operand(x.dtype, [x.shape[1], d.extent(9), *sizes], 0.3)
    pads, extra = ([d.randrange(each) for each in ends] for ends in (2 * sizes, strides))
    y = d.apply("ConvTranspose", x, weights, strides=strides, pads=pads, output_padding=extra)
    need(y.size)
    return y


@move(5)
def pool(d, x):
    need_image(x)
    if d.chance(0.2):
        return d.apply(d.choice(["GlobalAveragePool", "GlobalMaxPool"]), x)
    # With dilation, a window may hold nothing but padding.
    geometry = window(d, x) | {"dilations": [1] * (x.rank - 2)}
    if d.chance(0.5):
        return d.apply("MaxPool", x, **geometry)
    return d.apply("AveragePool", x, count_include_pad=d.randint(0, 1), **geometry)


@move(2)
def resize(d, x):
    need_image(x, 4)
    sizes = d.constant([*x.shape[:2], d.randint(2, 20), d.randint(2, 20)])
    # The rounding of a coordinate decides whether a neighbour gets a tiny weight or none.
    need(x.shape[2] > 1 < x.shape[3] and x.size and d.outliers is not Outliers.NO_DATA)
    mode = d.choice(["nearest", "linear", "cubic"])
    transform = d.choice(["half_pixel", "asymmetric", "align_corners"])
    return d.apply(
        "Resize", x, None, None, sizes, mode=mode, coordinate_transformation_mode=transform
    )


@move(1)
def excite(d, x):
    need_image(x, 4)
    mixed = d.apply(
        "Conv", d.apply("GlobalAveragePool", x), d.operand(x.dtype, [x.shape[1]] * 2 + [1, 1], 0.3)
    )
    return d.apply("Mul", x, d.apply("Sigmoid", mixed))


@move(1)
def shuffle_channels(d, x):
    need_image(x, 4)
    need(x.shape[1] % 2 == 0 and x.size)
    halves = d.apply("Reshape", x, d.constant([0, 2, -1, *x.shape[2:]]))
    return d.apply(
        "Reshape", d.apply("Transpose", halves, perm=[0, 2, 1, 3, 4]), d.constant(x.shape)
    )


@move(1)
def recur(d, x):
    need(is_real(x) and x.rank == 3 and x.size and x.shape[0] < 10)
    name, gates = d.choice([("RNN", 1), ("GRU", 3), ("LSTM", 4)])
    hidden, direction = d.extent(9), d.choice(["forward", "reverse", "bidirectional"])
    lead = [1 + (direction == "bidirectional"), gates * hidden]
    weights = [d.weights(x.dtype, [*lead, width], 0.4) for width in (x.shape[2], hidden)]
    return d.apply(name, x, *weights, hidden_size=hidden, direction=direction)


def requantize(d, x):
    steps = (
        d.constant(d.choice([0.02, 0.031]), np.float32),
        d.constant(d.randint(0, 127), d.choice([np.uint8, np.int8])),
    )
    return d.apply("DequantizeLinear", d.apply("QuantizeLinear", x, *steps), *steps)


@move(2)
def quantized(d, x):
    need(x.dtype == np.float32 and x.rank > 1 and x.size)
    is_conv = x.rank > 2 and d.chance(0.7)
    shape, attributes = filter_of(d, x) if is_conv else ([x.shape[-1], d.extent()], {})
    axis = 0 if is_conv else 1
    scales = d.numbers.uniform(0.001, 0.004, shape[axis] if d.chance(0.5) else ())
    integers = d.constant(d.numbers.integers(-127, 128, shape).astype(np.int8))
    weights = d.apply(
        "DequantizeLinear", integers, d.constant(np.asarray(scales, np.float32)), axis=axis
    )
    y = d.apply("Conv" if is_conv else "MatMul", requantize(d, x), weights, **attributes)
    return requantize(d, d.apply("Relu", y) if d.chance(0.3) else y) if d.chance(0.7) else y
