"""Steps with the sizes and attributes that the conditions in codegen/lower/ ask for."""

import math

import numpy as np

from tests.fuzz.draft import Outliers, need
from tests.fuzz.moves import attend, normalize, normalize_channels

BYTES = [np.uint8, np.int8]
DEEP = 64  # Channels.


def geometry(d, x, size, stride=1, dilation=1):
    """A window that fits. Many are padded unevenly, and some by more than they reach."""
    reach, count = (size - 1) * dilation, x.rank - 2
    sizes, strides, dilations = ([value] * count for value in (size, stride, dilation))
    window = {"kernel_shape": sizes, "strides": strides, "dilations": dilations}
    if x.size and dilation == 1 and size >= stride and d.chance(0.1):
        return window | {"auto_pad": d.choice(["SAME_UPPER", "SAME_LOWER"])}
    pads = [reach // 2] * count + [reach - reach // 2] * count
    if d.chance(0.4):
        pads = [d.choice([0, pad, d.randint(0, reach + 2)]) for pad in pads]
    for i, extent in enumerate(x.shape[2:]):
        pads[count + i] = max(pads[count + i], reach + 1 - extent - pads[i])
    return window | {"pads": pads}


def channels(d):
    return d.choice([8, 12, 16, 16, 17, 24, 32, 32, 35, 48])


def conv(d, x, columns, window, group=1):
    shape = [columns, x.shape[1] // group, *window["kernel_shape"]]
    weights = d.weights(x.dtype, shape, math.prod(shape[1:]) ** -0.5)
    # A bias would hide noise where the sum should be zero.
    has_bias = d.chance(0.2 if d.outliers is Outliers.ZEROS else 0.7)
    bias = d.weights(x.dtype, [columns]) if has_bias else None
    return d.apply("Conv", x, weights, bias, group=group, **window)


def tail(d, x):
    """What networks put after a product, for its kernel to take in."""
    if d.chance(0.5):
        return x
    if d.chance(0.15):
        return normalize_channels(d, x)
    return d.apply(d.choice(["Relu", "Relu", "Relu", "LeakyRelu", "HardSwish", "Tanh"]), x)


def stride(d):
    return d.choice([1, 1, 1, 2])


# Layers of image networks, each of which can be a stage of a chain


def pointwise(d, x):
    return tail(d, conv(d, x, channels(d), geometry(d, x, 1, d.choice([1] * 7 + [2]))))


def three_by_three(d, x):
    return tail(d, conv(d, x, channels(d), geometry(d, x, 3)))


def dense(d, x):
    window = geometry(d, x, d.choice([2, 2, 3, 4, 5]), stride(d), d.choice([1, 1, 2]))
    group = d.choice([g for g in (1, 1, 2, 4) if x.shape[1] % g == 0])
    return tail(d, conv(d, x, group * d.extent(33 // group, 4), window, group))


def narrow(d, x):
    size = d.choice([1, 2, 3, 3, 5] + [7, 16, 33] * (x.rank == 3))
    window = geometry(d, x, size, d.choice([1, 1, 2, 3, 5]), d.choice([1, 1, 1, 3]))
    group = d.choice([g for g in (1, 1, 2, 4) if x.shape[1] % g == 0])
    return tail(d, conv(d, x, group * d.choice([1, 1, 2, 3, 5, 16]), window, group))


def depthwise(d, x):
    size = d.choice([1, 2, 3, 3, 3, 3, 5, 5, 7] + [17] * (x.rank == 3))
    window = geometry(d, x, size, stride(d), d.choice([1, 1, 1, 2]))
    return tail(d, conv(d, x, x.shape[1] * d.choice([1, 1, 1, 2]), window, x.shape[1]))


def pool(d, x):
    need(all(x.shape[1:]))
    size = d.choice([1, 2, 2, 3, 3, 5] + [17] * (x.rank == 3))
    window = geometry(d, x, size, stride(d))
    need(max(window.get("pads", [0])) < size)
    if "pads" in window and max(window["pads"]) + max(window["strides"]) <= size:
        # Its last window starts inside the input, which is where runtimes agree.
        window["ceil_mode"] = d.randint(0, 1)
    if not x.is_float or d.chance(0.5):
        return d.apply("MaxPool", x, **window)
    return d.apply("AveragePool", x, count_include_pad=d.randint(0, 1), **window)


def padded(d, x):
    """The compiler folds such a Pad into the convolution."""
    top, left, bottom, right = (d.choice(amounts) for amounts in [[0, 0, 1]] * 2 + [[0, 1, 3]] * 2)
    x = d.apply("Pad", x, d.constant([0, 0, top, left, 0, 0, bottom, right]))
    return d.choice([pointwise, pointwise, depthwise])(d, x)


def transposed(d, x):
    need(x.size)
    step = d.choice([1, 2, 2])
    size = d.choice([1, step, step, step + 1, 2 * step])
    weights = d.weights(x.dtype, [x.shape[1], d.extent(8), size, size], x.shape[1] ** -0.5)
    pads, extra = [d.randrange(size) for _ in range(4)], [d.randrange(step) for _ in range(2)]
    y = d.apply("ConvTranspose", x, weights, strides=[step] * 2, pads=pads, output_padding=extra)
    need(y.size)
    return y


def residual(d, x):
    window = geometry(d, x, d.choice([1, 3]))
    y = conv(d, x, x.shape[1], window, d.choice([1, x.shape[1]]))
    need(y.shape == x.shape)
    return d.apply("Add", y, x)


def gate(d, x):
    """The product that ends a squeeze-and-excite block."""
    return d.apply("Mul", x, d.input(x.dtype, [x.shape[0], x.shape[1], 1, 1]))


def upsample(d, x):
    need(x.size)
    scales = d.constant([1, 1, 2, d.choice([1, 2])], np.float32)
    return d.apply("Resize", x, None, scales, mode=d.choice(["nearest", "linear"]))


def mixer(d, x):
    """Channels last, as ConvNeXt and vision transformers have them."""
    x = d.apply("Transpose", x, perm=[0, 2, 3, 1])
    x = d.choice([linear, normalize, row_softmax])(d, x)
    return d.apply("Transpose", x, perm=[0, 3, 1, 2])


def count_neighbours(d, x):
    """The mask of a partial convolution: each sum is of a few ones, and so exact."""
    mask = d.apply("Where", d.apply("Greater", x, d.scalar(2.5, x)), d.scalar(1, x), d.scalar(0, x))
    ones = d.constant(np.ones([channels(d), x.shape[1], 3, 3], x.dtype))
    return d.apply(
        "Greater", d.apply("Conv", mask, ones, None, **geometry(d, x, 3)), d.scalar(0, x)
    )


# Rows and columns


def linear(d, x, columns=None):
    shape = [x.shape[-1], columns or channels(d)]
    y = d.apply("MatMul", x, d.weights(x.dtype, shape, max(shape[0], 1) ** -0.5))
    return d.apply("Add", y, d.weights(x.dtype, shape[1:])) if d.chance(0.5) else y


def wide_linear(d, x):
    """Its weights may overflow the cache, or come as an input and be packed in the run."""
    columns = d.choice([d.randint(1, 4), d.extent(), d.extent(), d.randint(66, 300)])
    if d.chance(0.7):
        return linear(d, x, columns)
    batch = x.shape[:-2] if d.chance(0.5) else ()
    right = d.input(x.dtype, [*batch, columns, x.shape[-1]])
    perm = [*range(len(batch)), len(batch) + 1, len(batch)]
    return d.apply("MatMul", x, d.apply("Transpose", right, perm=perm))


def row_softmax(d, x):
    return d.apply(d.choice(["Softmax", "Softmax", "LogSoftmax"]), x, axis=-1)


def long_reduction(d, x):
    need(x.size)
    name = d.choice(["ReduceSum", "ReduceMean", "ReduceMax", "ReduceL2"])
    return d.apply(
        name, x, d.constant(d.choice([[1], [1], [1], [0, 1], [1, 2]])), keepdims=d.randint(0, 1)
    )


def attention(d, x):
    return attend(d, x, d.choice([d.extent(), d.randint(66, 150)]), d.extent())


# Integers


def zero_point(d, dtype, shape=()):
    is_zero = d.chance(0.4)
    return d.constant(np.zeros(shape, dtype) if is_zero else d.any_bytes(dtype, shape))


def integer_window(d, x):
    """The filter's shape and the attributes. A deep input gets what Winograd's method takes."""
    depth = x.shape[1]
    if depth >= DEEP:
        size, step, group, columns = 3, 1, 1, d.randint(32, 70)
    else:
        size, step, group = d.choice([1, 2, 3, 3, 5]), stride(d), d.choice([1, depth])
        columns = channels(d) if group == 1 else group
    window = geometry(d, x, size, step)
    return [columns, depth // group, *window["kernel_shape"]], window | {"group": group}


def integer_conv(d, x):
    need(x.size)
    shape, attributes = integer_window(d, x)
    weights = d.constant(d.any_bytes(d.choice(BYTES), shape))
    zeros = zero_point(d, x.dtype), zero_point(d, weights.dtype)
    return d.apply("ConvInteger", x, weights, *zeros, **attributes)


def integer_matmul(d, x):
    array = d.any_bytes(d.choice(BYTES), [x.shape[-1], d.extent()])
    right = d.constant(array) if d.chance(0.7) else d.input(array.dtype, array.shape, array)
    zeros = zero_point(d, x.dtype), zero_point(d, right.dtype, d.choice([(), array.shape[1:]]))
    return d.apply("MatMulInteger", x, right, *zeros)


def quantized_conv(d, x):
    """From bytes to bytes, as quantizers write it: in floats, between the two conversions."""
    shape, attributes = integer_window(d, x)
    input_scale = np.float32(0.03)
    scales = d.numbers.uniform(1, 2, d.choice([(), shape[:1]])) / 200 / math.prod(shape[1:]) ** 0.5
    scales = np.asarray(scales, np.float32)

    def dequantized(integers, scales):
        return d.apply("DequantizeLinear", d.constant(integers), d.constant(scales), axis=0)

    real = d.apply(
        "DequantizeLinear", x, d.constant(input_scale, np.float32), zero_point(d, x.dtype)
    )
    weights = dequantized(d.any_bytes(np.int8, shape), scales)
    bias = dequantized(100 * d.noise(np.int32, shape[:1]), np.asarray(input_scale * scales))
    y = d.apply("Conv", real, weights, bias, **attributes)
    y = d.apply("Relu", y) if d.chance(0.3) else y
    return d.apply("QuantizeLinear", y, d.constant(0.04, np.float32), zero_point(d, x.dtype))
