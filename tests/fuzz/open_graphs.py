"""Random graphs about shapes. Nearly every axis is open, and axes of one size share a label.

A graph grows at one set of sizes, its *first*, at which every label is true. The other sets are
drawn blindly, and ONNX Runtime says which of them the graph takes. The data are small integers, so
that results are exact but for a softmax.
"""

import math
import random
from dataclasses import dataclass

import numpy as np
from onnx import TensorProto, helper, numpy_helper

OPSET = 21
FIRST_SIZES = [2, 3, 4, 5, 9, 17]
OTHER_SIZES = [0, 1, 1, 2, 3, 4, 8, 11]
MOST_ELEMENTS = 20000


@dataclass(frozen=True)
class Tensor:
    name: str
    shape: tuple  # At the first sizes

    @property
    def rank(self):
        return len(self.shape)


@dataclass(frozen=True)
class Input:
    tensor: Tensor
    dtype: type
    axes: tuple  # For each, a size if it is fixed, a label, or None


class OpenGraph(random.Random):
    """Names start with the seed, so that graphs can share a model."""

    def __init__(self, seed, attempt):
        super().__init__(f"open {seed} {attempt}")
        self.number, self.count = seed, 0
        self.nodes, self.inputs, self.constants = [], [], []
        self.tensors = [self.input([self.size() for _ in range(self.randint(1, 4))])]
        for _ in range(self.randint(2, 6)):
            x = self.tensors[-1] if self.chance(0.8) else self.choice(self.tensors)
            y = self.choice(MOVES)(self, x) if x.rank and math.prod(x.shape) < MOST_ELEMENTS else 0
            self.tensors += [y] if y else []
        read = {name for node in self.nodes for name in node.input}
        self.outputs = [y for y in self.tensors[1:] if y.name not in read or self.chance(0.1)]

    def name(self):
        self.count += 1
        return f"g{self.number}_{self.count}"

    def chance(self, probability):
        return self.random() < probability

    def size(self):
        return self.choice(FIRST_SIZES)

    def input(self, shape, dtype=np.float32):
        labels = [[n, None, f"g{self.number}_s{n}"] for n in shape]
        axes = tuple(self.choices(options, [2, 1, 7])[0] for options in labels)
        self.inputs.append(Input(Tensor(self.name(), tuple(shape)), dtype, axes))
        return self.inputs[-1].tensor

    def constant(self, value):
        array = np.asarray(value, np.int64) if not isinstance(value, np.ndarray) else value
        self.constants.append(numpy_helper.from_array(array, self.name()))
        return Tensor(self.constants[-1].name, array.shape)

    def apply(self, operator, inputs, shape=(), **attributes):
        y = Tensor(self.name(), tuple(shape))
        names = [x.name if x else "" for x in inputs]
        self.nodes.append(helper.make_node(operator, names, [y.name], **attributes))
        return y

    def extent(self, x, axis):
        return self.apply("Shape", [x], [1], start=axis, end=axis + 1)

    def partner(self, shape, dtype=np.float32):
        """A tensor that broadcasts to this shape."""
        twins = [x for x in self.tensors if x.shape == tuple(shape)]
        if twins and dtype is np.float32 and self.chance(0.4):
            return self.choice(twins)
        last = shape[self.choice([0, 0, self.randint(0, len(shape))]) :]
        return self.input([n if self.chance(0.85) else 1 for n in last], dtype)

    def to_model(self):
        return merge([self])

    def feeds(self, shapes, is_first=False):
        """At the first sizes, masks hide nothing and each part of a split has one row."""
        numbers = np.random.default_rng(self.getrandbits(32))
        feeds = {}
        for x, shape in zip(self.inputs, shapes, strict=True):
            if x.dtype is np.float32:
                array = numbers.integers(-2, 3, shape)
            elif is_first:
                array = np.ones(shape)
            elif x.dtype is np.bool_:
                array = numbers.random(shape) < self.choice([0, 0.3, 0.7, 1])
            else:
                array = np.bincount(numbers.integers(0, shape[0] or 1, shape), minlength=shape[0])
            feeds[x.tensor.name] = np.asarray(array, x.dtype)
        return feeds

    def first_feeds(self):
        return self.feeds([x.tensor.shape for x in self.inputs], is_first=True)

    def other_feeds(self):
        """Each size changes everywhere, and then some axes break away."""
        sizes = {n: self.choice([n, n, *OTHER_SIZES]) for n in range(MOST_ELEMENTS // 100)}
        fixed = {axis for x in self.inputs for axis in x.axes if isinstance(axis, int)}
        sizes |= {n: n for n in {1, *(fixed if self.chance(0.8) else ())}}
        lies = self.choice([0, 0.1, 0.3])

        def draw(n, axis):
            if isinstance(axis, int):
                return n
            return self.choice([1, 1, *OTHER_SIZES]) if self.chance(lies) else sizes.get(n, n)

        return self.feeds([list(map(draw, x.tensor.shape, x.axes)) for x in self.inputs])


def merge(graphs):
    inputs = [
        helper.make_tensor_value_info(
            x.tensor.name, helper.np_dtype_to_tensor_dtype(np.dtype(x.dtype)), x.axes
        )
        for g in graphs
        for x in g.inputs
    ]
    graph = helper.make_graph(
        [node for g in graphs for node in g.nodes],
        "open",
        inputs,
        [undeclared(y.name) for g in graphs for y in g.outputs],
        [constant for g in graphs for constant in g.constants],
    )
    return helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", OPSET)])


def undeclared(name, element=TensorProto.FLOAT):
    return helper.make_tensor_value_info(name, element, None)


def replaced(shape, axis, *extents):
    return (*shape[:axis], *extents, *shape[axis + 1 :])


# Each move takes a tensor of rank 1 or more, and gives another, or None if it does not suit.


def arithmetic(g, x):
    operands = g.sample([x, g.partner(x.shape)], 2)
    return g.apply(g.choice(["Add", "Sub", "Mul", "Max"]), operands, x.shape)


def add_weights(g, x):
    weights = np.arange(x.shape[-1], dtype=np.float32)
    return g.apply("Add", [x, g.constant(weights)], x.shape)


def where(g, x):
    return g.apply("Where", [g.partner(x.shape, np.bool_), x, g.partner(x.shape)], x.shape)


def expand(g, x):
    operands = g.sample([x, g.partner(x.shape)], 2)
    return g.apply("Expand", [operands[0], g.apply("Shape", operands[1:])], x.shape)


def matmul(g, x):
    columns, batch = g.size(), x.shape[:-2]
    right = g.input([*batch[g.randint(0, len(batch)) :], x.shape[-1], columns])
    return g.apply("MatMul", [x, right], [*x.shape[:-1], columns])


def einsum(g, x):
    letters, columns = "abcde"[: x.rank], g.size()
    shared = sorted(g.sample(range(x.rank), g.randint(1, x.rank)))
    kept = [axis for axis in range(x.rank) if axis != shared[-1]]
    right, result = ("".join(letters[axis] for axis in axes) + "z" for axes in (shared, kept))
    other = g.input([*(x.shape[axis] for axis in shared), columns])
    shape = [*(x.shape[axis] for axis in kept), columns]
    return g.apply("Einsum", [x, other], shape, equation=f"{letters},{right}->{result}")


def attend(g, x):
    if x.rank < 2:
        return None
    batch, keys, width = x.shape[:-2], g.size(), g.size()
    shape = (*x.shape[:-1], keys)
    scores = g.apply("MatMul", [x, g.input([*batch, x.shape[-1], keys])], shape)
    weights = g.apply("Softmax", [g.apply("Add", [scores, g.partner(shape)], shape)], shape)
    return g.apply("MatMul", [weights, g.input([*batch, keys, width])], [*x.shape[:-1], width])


def transpose(g, x):
    order = g.sample(range(x.rank), x.rank)
    return g.apply("Transpose", [x], [x.shape[axis] for axis in order], perm=order)


def reshape(g, x):
    """To the same extents in another order, as a model reads them from shapes."""
    order = g.sample(range(x.rank), x.rank)
    entries = [g.extent(x, axis) for axis in order]
    shape = [x.shape[axis] for axis in order]
    if x.rank > 1 and g.chance(0.4):
        entries[:2], shape[:2] = [g.apply("Mul", entries[:2])], [shape[0] * shape[1]]
    if g.chance(0.4):
        entries[g.randrange(len(entries))] = g.constant([-1])
    return g.apply("Reshape", [x, g.apply("Concat", entries, axis=0)], shape)


def flatten(g, x):
    axis = g.randint(0, 1)
    return g.apply(
        "Flatten", [x], [math.prod(x.shape[:axis]), math.prod(x.shape[axis:])], axis=axis
    )


def squeeze(g, x):
    return g.apply("Squeeze", [x], [n for n in x.shape if n != 1])


def unsqueeze(g, x):
    if x.rank > 3:
        return None
    return g.apply("Unsqueeze", [x, g.constant([-1])], [*x.shape, 1])


def squeeze_if_one(g, x):
    axis = g.randrange(x.rank)
    axes, names = g.constant([axis]), [g.name(), g.name()]
    nodes = [
        helper.make_node("Squeeze", [x.name, axes.name], names[:1]),
        helper.make_node(g.choice(["Identity", "Neg"]), [x.name], names[1:]),
    ]
    yes, no = (helper.make_graph([n], "branch", [], [undeclared(n.output[0])]) for n in nodes)
    is_one = g.apply("Equal", [g.extent(x, axis), g.constant([1])])
    shape = replaced(x.shape, axis) if x.shape[axis] == 1 else x.shape
    return g.apply("If", [is_one], shape, then_branch=yes, else_branch=no)


def reduce(g, x):
    axis, keeps = g.randrange(x.rank), g.randint(0, 1)
    shape = replaced(x.shape, axis, *[1] * keeps)
    return g.apply("ReduceSum", [x, g.constant([axis - x.rank])], shape, keepdims=keeps)


def concat(g, x):
    axis, extent = g.randrange(x.rank), g.size()
    other = g.input(replaced(x.shape, axis, extent))
    return g.apply("Concat", [x, other], replaced(x.shape, axis, x.shape[axis] + extent), axis=axis)


def cut(g, x):
    axis = g.randrange(x.rank)
    start, end = g.choice([(0, 1), (0, 3), (-1, 99), (1, 99), (0, -1)])
    extent = len(range(x.shape[axis])[start:end])
    bounds = map(g.constant, ([start], [end], [axis]))
    return g.apply("Slice", [x, *bounds], replaced(x.shape, axis, extent)) if extent else None


def pool(g, x):
    if x.rank not in (3, 4):
        return None
    sizes, strides = zip(
        *[(g.randint(1, min(n, 4)), g.randint(1, 3)) for n in x.shape[2:]], strict=True
    )
    counts = [
        (n - size) // stride + 1
        for n, size, stride in zip(x.shape[2:], sizes, strides, strict=True)
    ]
    return g.apply("MaxPool", [x], [*x.shape[:2], *counts], kernel_shape=sizes, strides=strides)


def compress(g, x):
    axis = g.randrange(x.rank)
    return g.apply("Compress", [x, g.input([x.shape[axis]], np.bool_)], x.shape, axis=axis)


def split_and_join(g, x):
    axis = g.randrange(x.rank)
    parts = g.apply("SplitToSequence", [x, g.input([x.shape[axis]], np.int64)], axis=axis)
    if g.chance(0.5):
        return g.apply("ConcatFromSequence", [parts], x.shape, axis=axis)
    return g.apply("SequenceAt", [parts, g.constant(g.choice([0, -1]))], replaced(x.shape, axis, 1))


def loop(g, x):
    """It adds a tensor on each trip, and makes as many trips as some other axis is long."""
    trip, going, again, total, more = (g.name() for _ in range(5))
    nodes = [
        helper.make_node("Identity", [going], [again]),
        helper.make_node("Add", [total, g.partner(x.shape).name], [more]),
    ]
    scalars = [(trip, TensorProto.INT64), (going, TensorProto.BOOL)]
    inputs = [helper.make_tensor_value_info(name, element, []) for name, element in scalars]
    outputs = [undeclared(again, TensorProto.BOOL), undeclared(more)]
    body = helper.make_graph(nodes, "body", [*inputs, undeclared(total)], outputs)
    return g.apply("Loop", [g.apply("Size", [g.input([g.size()])]), None, x], x.shape, body=body)


MOVES = [*[arithmetic] * 4, *[expand, matmul, reshape, squeeze, pool] * 2]
MOVES += [add_weights, where, einsum, attend, transpose, flatten, unsqueeze, squeeze_if_one]
MOVES += [reduce, concat, cut, compress, split_and_join, loop]
