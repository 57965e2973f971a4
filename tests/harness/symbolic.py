"""Derive from a case one whose input dimensions are symbols, with data at a second size."""

import dataclasses
from collections import Counter

import numpy as np
import onnx
from onnx import numpy_helper

from tests.harness.compare import EXACT, difference
from tests.harness.layout import fed_inputs, read_tensors, write_case
from tests.harness.oracles import run_onnxruntime, run_reference

REDUCTIONS = ["L1", "L2", "LogSum", "LogSumExp", "Max", "Mean", "Min", "Prod", "Sum", "SumSquare"]

# Operands that act as attributes. Exporters write them as constants, and so do we.
ATTRIBUTE_OPERANDS = {
    **{f"Reduce{name}": [1] for name in REDUCTIONS},
    "AffineGrid": [1],
    "BlackmanWindow": [0],
    "CenterCropPad": [1],
    "Col2Im": [1, 2],
    "ConstantOfShape": [0],
    "CumProd": [1],
    "CumSum": [1],
    "DFT": [1, 2],
    "Dropout": [1, 2],
    "Expand": [1],
    "HammingWindow": [0],
    "HannWindow": [0],
    "MaxUnpool": [2],
    "MelWeightMatrix": [0, 1],
    "OneHot": [1],
    "Pad": [1, 3],
    "Range": [0, 1, 2],
    "Reshape": [1],
    "Resize": [1, 2, 3],
    "STFT": [1, 3],
    "Slice": [1, 2, 3, 4],
    "Split": [1],
    "Squeeze": [1],
    "Tile": [1],
    "TopK": [1],
    "Unpack": [1],
    "Unsqueeze": [1],
    "Upsample": [1],
}

# Operands that stay inputs but keep their shape, which stands for attributes: a filter's size, a
# hidden size, the depth of an index. A longer list of scatter indices would also repeat some.
FIXED_SHAPE_OPERANDS = {
    "CausalConvWithState": [1],
    "Conv": [1, 2],
    "ConvInteger": [1, 3],
    "ConvTranspose": [1, 2],
    "DeformConv": [1, 3],
    "GRU": [1, 2, 3],
    "GatherND": [1],
    "LSTM": [1, 2, 3, 7],
    "MaxUnpool": [1],
    "OneHot": [2],
    "QLinearConv": [3, 4, 5, 8],
    "RNN": [1, 2, 3],
    "Scatter": [1, 2],
    "ScatterElements": [1, 2],
    "ScatterND": [1, 2],
}

# An extent of 1 may broadcast, which a symbol never does. Among these operators a batch cannot.
BATCHED_OPERATORS = {
    "AveragePool",
    "BatchNormalization",
    "Conv",
    "ConvTranspose",
    "GlobalAveragePool",
    "GlobalMaxPool",
    "LpPool",
    "MaxPool",
    "Relu",
    "Resize",
}

REFERENCE_ELEMENTS = 2000  # Above this the reference evaluator's Python loops take seconds.


def sources(graph, operands):
    """The tensors whose values, not just their shapes, reach one of the given operands."""
    found = set()
    for node in reversed(graph.node):
        listed = operands.get(node.op_type, [])
        found.update(name for number, name in enumerate(node.input) if number in listed)
        if node.op_type not in ("Shape", "Size") and found.intersection(filter(None, node.output)):
            found.update(node.input[:1] if node.op_type == "CastLike" else node.input)
    return found


def free_axes(graph):
    """Each (input, axis) that may become a symbol."""
    kept = sources(graph, ATTRIBUTE_OPERANDS) | sources(graph, FIXED_SHAPE_OPERANDS)
    batched = all(node.op_type in BATCHED_OPERATORS for node in graph.node)
    # Stored slopes fix the channels. The reference evaluator would match them to any other axis.
    stored = {tensor.name for tensor in graph.initializer}
    has_slopes = any(node.op_type == "PRelu" and node.input[1] in stored for node in graph.node)
    # The last extent of a signal says whether it is real or complex.
    signals = {node.input[0] for node in graph.node if node.op_type in ("DFT", "STFT")}
    axes = []
    for value in fed_inputs(graph):
        dims = [] if value.name in kept else value.type.tensor_type.shape.dim
        for axis, dim in enumerate(dims):
            if has_slopes and axis == 1:
                continue
            if value.name in signals and axis == len(dims) - 1:
                continue
            if dim.dim_value != 1 or (batched and axis == 0 and len(dims) > 2):
                axes.append((value.name, axis))
    return axes


def name_by_extent(axes, inputs):
    """Equal extents share a symbol."""
    return {(name, axis): f"n{inputs[name].shape[axis]}" for name, axis in axes}


def name_apart(axes, inputs):
    """As above, but never within one input, so that a mix-up of height and width shows."""
    seen, symbols = Counter(), {}
    for (name, axis), symbol in reversed(name_by_extent(axes, inputs).items()):
        symbols[name, axis] = f"{symbol}_{seen[name, symbol]}"
        seen[name, symbol] += 1
    return symbols


def redeclare(model, dims):
    """A copy with these input dimensions, symbols or extents, and no other declared shape."""
    copy = onnx.ModelProto()
    copy.CopyFrom(model)
    copy.graph.ClearField("value_info")
    for output in copy.graph.output:
        if output.type.HasField("tensor_type"):
            output.type.tensor_type.ClearField("shape")
    declared = {value.name: value.type.tensor_type.shape.dim for value in copy.graph.input}
    for (name, axis), dim in dims.items():
        setattr(declared[name][axis], "dim_param" if isinstance(dim, str) else "dim_value", dim)
    return copy


def freeze_attributes(model, inputs):
    """Move the inputs that act as attributes from `inputs` into the model."""
    frozen = sources(model.graph, ATTRIBUTE_OPERANDS)
    for value in fed_inputs(model.graph):
        if value.name in frozen:
            array = inputs.pop(value.name)
            model.graph.initializer.append(numpy_helper.from_array(array, value.name))
            model.graph.input.remove(value)
            model.ir_version = max(model.ir_version, 4)


def grow(inputs, symbols, chosen):
    """Lengthen the axes of the chosen symbols, each by another amount.

    Slices are repeated and shuffled alike in all inputs, so values stay within the operator's
    domain and indices within range.
    """
    inputs = dict(inputs)
    for (name, axis), symbol in symbols.items():
        if symbol not in chosen:
            continue
        array, number = inputs[name], chosen.index(symbol)
        extent = array.shape[axis]
        longer = extent + 1 + number % 3 + extent % 2
        if extent:
            order = np.random.RandomState(number).permutation(longer) % extent
            inputs[name] = array.take(order, axis)
        else:
            shape = (*array.shape[:axis], longer, *array.shape[axis + 1 :])
            inputs[name] = np.full(shape, "1" if array.dtype == object else 1, array.dtype)
    return inputs


def attempt(oracle, model, inputs):
    try:
        return oracle(model, inputs)
    except Exception:  # The oracles share no narrower type.
        return None


def is_well_formed(model, symbols, inputs):
    """The reference evaluator broadcasts whatever numpy does, so ask ONNX's shape rules too."""
    extents = {(name, axis): inputs[name].shape[axis] for name, axis in symbols}
    try:
        onnx.shape_inference.infer_shapes(redeclare(model, extents), strict_mode=True)
    except onnx.shape_inference.InferenceError:
        return False
    return True


class Truth:
    """Answers at other sizes, from the oracles that reproduce the case at its own."""

    def __init__(self, model, inputs, outputs, tolerance):
        def reproduces(oracle):
            got = attempt(oracle, model, inputs)
            return got is not None and not difference(got, outputs, tolerance)

        self.model, self.tolerance = model, tolerance
        self.oracles = [run_onnxruntime] if reproduces(run_onnxruntime) else []
        small = sum(array.size for array in inputs.values()) <= REFERENCE_ELEMENTS
        weights = sum(np.prod(tensor.dims) for tensor in model.graph.initializer)
        if small and weights <= REFERENCE_ELEMENTS and reproduces(run_reference):
            self.oracles.append(run_reference)

    def data_set(self, symbols, inputs):
        """Inputs and outputs, or None unless the model runs and its oracles agree."""
        if not self.oracles or not is_well_formed(self.model, symbols, inputs):
            return None
        answers = []
        for oracle in self.oracles:
            answers.append(attempt(oracle, self.model, inputs))
            if answers[-1] is None or difference(answers[-1], answers[0], self.tolerance):
                return None
        return list(inputs.values()), answers[0]


def second_size(truth, axes, inputs):
    """Choose the symbols, and a data set in which as many as possible are larger (or None)."""
    namings = [name_apart(axes, inputs), name_by_extent(axes, inputs)]
    for symbols in namings:
        everything = sorted(set(symbols.values()))
        if everything and (found := truth.data_set(symbols, grow(inputs, symbols, everything))):
            return symbols, found
    for symbols in namings:
        chosen, best = [], None
        for symbol in sorted(set(symbols.values())):
            if found := truth.data_set(symbols, grow(inputs, symbols, [*chosen, symbol])):
                chosen, best = [*chosen, symbol], found
        if best:
            return symbols, best
    return namings[-1], None


def allow_cancellation(tolerance, outputs):
    """New sums may land next to zero, where no relative bound holds: allow a few last places."""
    if tolerance == EXACT:
        return tolerance
    places = {"float16": 2**-10, "bfloat16": 2**-7}
    unit = max(places.get(output.dtype.name, 2**-23) for output in outputs)
    return dataclasses.replace(tolerance, of_largest=max(tolerance.of_largest, 4 * unit))


def make_symbolic(case, folder):
    """Write the symbolic form of a case; it has a second data set where the model allows."""
    model, data = onnx.load(case.model, format="protobuf"), case.data_sets[0]
    names = [value.name for value in fed_inputs(model.graph)]
    inputs = dict(zip(names, read_tensors(data, "input"), strict=True))
    outputs = read_tensors(data, "output")
    tolerance = allow_cancellation(case.tolerance, outputs)

    freeze_attributes(model, inputs)
    axes = free_axes(model.graph)
    loose = redeclare(model, {axis: f"d{number}" for number, axis in enumerate(axes)})
    symbols, second = second_size(Truth(loose, inputs, outputs, tolerance), axes, inputs)
    data_sets = [(list(inputs.values()), outputs), *([second] if second else [])]
    written = write_case(folder, redeclare(model, symbols), data_sets, case.tolerance)
    return dataclasses.replace(written, later_tolerance=tolerance)
