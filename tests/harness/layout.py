"""ONNX's test layout: model.onnx beside test_data_set_N/, with input_N.pb and output_N.pb."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper

from tests.harness.compare import ONNX_DEFAULT, Tolerance


@dataclass(frozen=True)
class Case:
    """A model on disk, with the data sets that it must reproduce.

    `later_tolerance`, if given, applies to the data sets after the first. A case that
    `is_symbolic` declares its own open dimensions, and has data sets of several sizes.
    """

    model: Path
    tolerance: Tolerance = ONNX_DEFAULT
    later_tolerance: Tolerance | None = None
    is_symbolic: bool = False

    @property
    def data_sets(self):
        found = sorted(self.model.parent.glob("test_data_set_*"))
        assert found, f"{self.model} has no data set"
        return found


def read_message(path):
    """Only a sequence or an optional starts with its name. They have the same fields, so an
    optional is read as a sequence of one value or none."""
    data = path.read_bytes()
    return (onnx.SequenceProto if data.startswith(b"\n") else onnx.TensorProto).FromString(data)


def from_message(message):
    if isinstance(message, onnx.TensorProto):
        return numpy_helper.to_array(message)
    return [from_message(each) for each in (*message.tensor_values, *message.sequence_values)]


def read_tensors(folder, kind):
    """The values in KIND_0.pb, KIND_1.pb and so on, where kind is "input" or "output"."""
    count = len(list(folder.glob(f"{kind}_*.pb")))
    return [from_message(read_message(folder / f"{kind}_{number}.pb")) for number in range(count)]


def to_message(name, value):
    if isinstance(value, onnx.TensorProto | onnx.OptionalProto | onnx.MapProto):
        return value
    if isinstance(value, list):
        return numpy_helper.from_list(value, name)
    return numpy_helper.from_array(np.asarray(value), name)


def write_named(folder, kind, pairs):
    folder.mkdir(parents=True, exist_ok=True)
    for number, (name, value) in enumerate(pairs):
        (folder / f"{kind}_{number}.pb").write_bytes(to_message(name, value).SerializeToString())


def write_tensors(folder, kind, values):
    """Write a dictionary of arrays, in its order, as KIND_0.pb, KIND_1.pb and so on."""
    write_named(folder, kind, values.items())


def fed_inputs(graph):
    """The inputs that a caller supplies; old files list their initializers as inputs too."""
    constants = {tensor.name for tensor in graph.initializer}
    return [value for value in graph.input if value.name not in constants]


def as_declared(info, value):
    if info.type.HasField("optional_type"):
        return numpy_helper.from_optional(value, info.name)
    return numpy_helper.from_dict(value, info.name) if isinstance(value, dict) else value


def write_case(folder, model, data_sets, tolerance=ONNX_DEFAULT):
    """Write a model with its data sets, each a list of inputs and a list of outputs."""
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "model.onnx").write_bytes(model.SerializeToString())
    for number, (inputs, outputs) in enumerate(data_sets):
        # A data set may also give the inputs that have defaults.
        gives_all = len(inputs) == len(model.graph.input)
        given = model.graph.input if gives_all else fed_inputs(model.graph)
        sides = ("input", given, inputs), ("output", model.graph.output, outputs)
        for kind, infos, values in sides:
            pairs = [
                (info.name, as_declared(info, value))
                for info, value in zip(infos, values, strict=True)
            ]
            write_named(folder / f"test_data_set_{number}", kind, pairs)
    return Case(folder / "model.onnx", tolerance)
