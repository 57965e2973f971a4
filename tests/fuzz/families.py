"""From a seed to a graph. Each family aims at some of the schedules.

Nearly all the time goes into compiling kernels, so the graphs are short, and the families with
large kernels are drawn only as often as their schedules need.
"""

import numpy as np

from tests.fuzz import layers, moves
from tests.fuzz.draft import Draft, MisfitError, Outliers, need

FAMILIES = {}
MOST_ATTEMPTS = 40


def family(weight):
    def register(function):
        FAMILIES[function] = weight
        return function

    return register


def begin(d, dtype, shape, open_axes):
    """The first input. Only its open axes may be 0 or 1, since other inputs broadcast from 1."""
    shape = list(shape)
    open_axes = [axis for axis in open_axes if d.chance(0.7)]
    if open_axes and d.chance(0.3 if d.manner.is_open else 0.06):
        shape[d.choice(open_axes)] = d.choice([0, 1, 1])
    x = d.input(dtype, shape, d.any_bytes(dtype, shape) if dtype in layers.BYTES else None)
    d.labels[x] = [
        label(d, x, axis) if axis in open_axes and d.manner.is_open else extent
        for axis, extent in enumerate(shape)
    ]
    d.tensors.append(x)


def label(d, x, axis):
    """Equal extents mostly share a label."""
    return f"{d.prefix}n{x.shape[axis]}" if d.chance(0.8) else f"{x.name}_{axis}"


def label_operand(d, x):
    """A filter keeps its shape, and so does an extent that may broadcast."""
    is_filter = any(x.name in node.input[1:] for node in d.nodes if "Conv" in node.op_type)
    can_open = d.manner.is_open and not is_filter
    return [
        label(d, x, axis) if can_open and extent != 1 and d.chance(0.6) else extent
        for axis, extent in enumerate(x.shape)
    ]


def grow(d, choices, count=1, branching=0.0):
    for _ in range(count):
        x = d.choice(d.tensors) if d.chance(branching) else d.tensors[-1]
        need(any(d.attempt(d.choice(choices), x) for _ in range(MOST_ATTEMPTS)))


def begin_large(d, shape, open_axes, dtype=None):
    d.most_elements = 1 << 20
    begin(d, dtype or d.choice([np.float32] * 7 + [np.float16]), shape, open_axes)


def begin_image(d, channels, *extents, dtype=None):
    """Most are channels last, as kernels want them, and so lie right against the guard pages."""
    batch, rank = d.choice([1, 1, 1, 2, 3]), len(extents) + 2
    if d.chance(0.25):
        begin_large(d, [batch, channels, *extents], [0, *range(2, rank)], dtype)
        return
    begin_large(d, [batch, *extents, channels], range(rank - 1), dtype)
    d.tensors[0] = d.apply("Transpose", d.tensors[0], perm=[0, rank - 1, *range(1, rank - 1)])


def end_image(d):
    y = d.tensors[-1]
    if d.chance(0.75):
        d.tensors.append(d.apply("Transpose", y, perm=[0, *range(2, y.rank), 1]))


@family(62)
def small(d):
    """Any operators, on awkward sizes and seven types."""
    dtype, rank = d.choice(moves.TYPES), d.choice([0, 1, 2, 2, 3, 3, 3, 4, 4, 4, 4, 4, 5])
    shape = [d.extent(3 if rank > 3 and axis == 0 else 65) for axis in range(rank)]
    need(np.prod(shape) < 5000 and (d.manner.is_ieee or dtype != np.float64))
    begin(d, dtype, shape, range(rank))
    grow(d, moves.MOVES, d.choice([1, 1, 2, 2, 2, 3, 3, 6]), branching=0.2)


# What the cost model asks of each form: the stride, and ranges of the channels, the columns and the
# output's height. Small tiles pay only where large ones would hang over the edge.
WINOGRAD_FORMS = {
    "F(4,3)": (1, (8, 48), (8, 48), (7, 30)),
    "F(2,3)": (1, (32, 70), (32, 70), (2, 2)),
    "F(4,2)": (2, (48, 80), (48, 70), (11, 16)),
    "F(2,2)": (2, (96, 140), (64, 100), (2, 2)),
}


@family(7)
def winograd(d):
    need(d.manner.cpu.cache_bytes)
    # Other families reach the first too, and the cost model often passes over the last.
    stride, *ranges = d.choices(list(WINOGRAD_FORMS.values()), [1, 3, 2, 4])[0]
    channels, columns, height = (d.randint(*ends) for ends in ranges)
    dilation = d.choice([1, 1, 1, 2, 3]) if stride == 1 else 1
    depth = [d.randint(1, 4)] if dilation == 1 and d.chance(0.2) else []
    begin_image(
        d, channels, *depth, stride * dilation * height, stride * d.randint(8 * dilation, 30)
    )

    def layer(d, x):
        window = layers.geometry(d, x, 3, stride, dilation)
        return layers.tail(d, layers.conv(d, x, columns, window))

    grow(d, [layer] * 15 + [layers.count_neighbours] * (not depth))
    end_image(d)


@family(2)
def winograd_line(d):
    need(d.manner.cpu.cache_bytes)
    begin_image(d, d.randint(12, 36), d.randint(580, 640))

    def layer(d, x):
        window = layers.geometry(d, x, d.randint(3, 11), 1, d.choice([1, 1, 2, 5]))
        return layers.tail(d, layers.conv(d, x, d.randint(128, 134), window))

    grow(d, [layer])
    end_image(d)


def begin_chain(d, size, width, least_height):
    """A convolution whose result overflows the cache. With open sizes, any image chains."""
    need(d.manner.cpu.cache_bytes)
    height, inner = d.randint(2, 70), d.choice([24, 32, 35, 48])
    if not d.manner.is_open:
        height += max(3 * d.manner.cpu.cache_bytes // (2 * 4 * inner * width), least_height)
    begin_image(d, d.choice([3, 8, 16, 17] if size < 3 else [16, 17, 24]), height, width)
    grow(d, [lambda d, x: layers.tail(d, layers.conv(d, x, inner, layers.geometry(d, x, size)))])


@family(6)
def chain(d):
    begin_chain(d, d.choice([1, 1, 1, 1, 2]), d.randint(24, 50), 0)
    stages = [layers.pointwise, layers.padded, layers.depthwise, layers.pool] * 2
    stages += [layers.mixer] * 4 + [layers.three_by_three, layers.dense, layers.transposed]
    stages += [layers.residual, layers.gate, layers.upsample]
    grow(d, stages, d.choice([1, 1, 1, 1, 2, 3]))
    end_image(d)


@family(1.5)
def winograd_chain(d):
    """It takes a dozen strips, each of at least 24 squares."""
    begin_chain(d, 3, d.randint(48, 60), 120)
    grow(d, [layers.pointwise, layers.padded, layers.depthwise, layers.pool])
    end_image(d)


@family(4)
def sliding(d):
    begin_image(d, d.extent(), *(d.extent(33) for _ in range(d.choice([1, 2, 2, 2]))))
    grow(d, [layers.depthwise, layers.pool])
    end_image(d)


@family(3)
def direct_conv(d):
    begin_image(d, d.choice([d.extent(), d.randint(66, 200)]), d.extent(24), d.extent(24))
    grow(d, [layers.pointwise, layers.dense, layers.dense, layers.padded, layers.transposed])
    end_image(d)


@family(6)
def planes(d):
    """Few channels, which come and leave in ONNX's layout."""
    extents = [*(d.extent(12) for _ in range(d.choice([0, 1, 1, 1, 2]))), d.randint(12, 150)]
    shape = [d.choice([1, 1, 2]), d.choice([1, 1, 2, 3, 4, 8, 20]), *extents]
    begin_large(d, shape, [0, *range(2, len(shape))])
    grow(d, [layers.narrow] * 3 + [layers.depthwise, layers.pool], d.choice([1, 1, 2]))


@family(8)
def long_axes(d):
    """Moves and reductions with whole vectors along any axis."""
    shape = [d.extent(4), d.extent(20), d.randint(16, 70), d.choice([d.extent(), 130])]
    shape = d.sample(shape, d.randint(2, 4))
    need(np.prod(shape) < 100_000)
    begin_large(d, shape, range(len(shape)), d.choice([np.float32] * 4 + moves.TYPES))
    need(d.manner.is_ieee or d.tensors[0].dtype != np.float64)
    steps = [moves.transpose] * 3 + [moves.cut, moves.pad, moves.repeat, moves.blocks, moves.cast]
    steps += [moves.arithmetic, moves.reduce, moves.select, moves.cumulate, moves.softmax]
    grow(d, steps, d.choice([1, 1, 2]))


@family(4)
def matmul(d):
    rows, depth = (d.choice([d.extent(), d.randint(66, most)]) for most in (200, 600))
    begin_large(d, [d.choice([1, 1, 2, 3]), rows, depth], [0, 1])
    grow(d, [layers.wide_linear])


@family(3)
def rows(d):
    length = d.choice([d.extent(), d.randint(66, 800), d.randint(4090, 4200)])
    begin_large(d, [d.extent(3), d.extent(17), length], [0, 1, 2])
    grow(d, [moves.normalize, layers.row_softmax])


@family(3)
def columns(d):
    """Sums of over 4096 terms go block by block."""
    length = d.choice([d.randint(300, 1000), d.randint(4090, 9000)])
    begin_large(d, [d.extent(2), length, d.extent(65, 12)], [0, 1])
    grow(d, [layers.long_reduction])


@family(3)
def attention(d):
    begin_large(d, [d.extent(2), d.extent(3), d.extent(), d.extent(65, 4)], [0, 2])
    grow(d, [layers.attention])


@family(6)
def integer_image(d):
    d.outliers = Outliers.NONE
    channels = d.choice([d.extent(49), d.extent(49), 4 * d.randint(layers.DEEP // 4, 32)])
    begin_image(d, channels, d.extent(17), d.extent(24, 6), dtype=d.choice(layers.BYTES))
    grow(d, [layers.integer_conv, layers.quantized_conv] * 2 + [layers.pool])
    end_image(d)


@family(2)
def integer_matmul(d):
    d.outliers = Outliers.NONE
    shape = [d.extent(2), d.extent(), d.choice([d.extent(), d.randint(66, 600)])]
    begin_large(d, shape, [0, 1, 2], d.choice(layers.BYTES))
    grow(d, [layers.integer_matmul])


def choose_outliers(d):
    weights = {
        Outliers.NONE: 6,
        Outliers.ZEROS: 1,
        Outliers.NO_DATA: 1,
        Outliers.NOT_FINITE: 1.5 * d.manner.is_ieee,
        Outliers.SPECIAL: 12 * d.manner.is_exact,
    }
    return d.choices(list(weights), list(weights.values()))[0]


def draw_graph(seed, manner, attempt):
    """A graph, or None if this attempt led nowhere."""
    d = Draft(seed, manner, attempt)
    d.outliers = choose_outliers(d)
    try:
        d.choices(list(FAMILIES), list(FAMILIES.values()))[0](d)
    except MisfitError:
        return None
    read = {name for node in d.nodes for name in node.input}
    d.outputs = [t for t in d.tensors[1:] if t.name not in read or d.chance(0.05)]
    d.labels |= {x: label_operand(d, x) for x in d.feeds if x not in d.labels}
    return d
