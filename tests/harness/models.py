"""Small models from ONNX's text syntax, and inputs for them."""

import zlib

import numpy as np
import onnx
from onnx import helper, numpy_helper

# What a model imports for the other domains of its nodes, unless its header says.
DOMAIN_OPSETS = {"ai.onnx.ml": 3}
DEFAULT_OPSET = 21


def noise(*shape, seed=0, dtype=np.float32):
    """Normal floats, or integers from -9 (0 if unsigned) to 9, fixed by the shape and the seed."""
    random = np.random.RandomState(zlib.crc32(repr((shape, seed)).encode()))
    kind = np.dtype(dtype).kind
    if kind == "b":
        return np.asarray(random.random_sample(shape) < 0.5)
    if kind in "iu":
        return np.asarray(random.randint(-9 if kind == "i" else 0, 10, shape), dtype)
    return np.asarray(random.standard_normal(shape), dtype)


def describe(name, array):
    """The declaration of a graph input or output that holds `array`."""
    element = helper.np_dtype_to_tensor_dtype(array.dtype)
    return helper.make_tensor_value_info(name, element, array.shape)


def as_array(value):
    """Arrays keep their type; Python's floats become float32 and its integers int64."""
    array = np.asarray(value)
    plain = not isinstance(value, np.ndarray | np.generic)
    return array.astype(np.float32) if plain and array.dtype == np.float64 else array


def names_read(graph):
    for node in graph.node:
        yield from node.input
        for attribute in node.attribute:
            yield from names_read(attribute.g)


def parse_nodes(header, text, inputs, outputs):
    model = onnx.parser.parse_model(f"{header} main () => () {{ {text} }}")
    graph = model.graph
    if outputs is None:
        read = {"", *names_read(graph)}
        outputs = [name for node in graph.node for name in node.output if name not in read]
    graph.input.extend(describe(name, as_array(value)) for name, value in inputs.items())
    graph.output.extend(helper.make_empty_tensor_value_info(name) for name in outputs)
    return model


def make_model(text, inputs=None, constants=None, *, outputs=None, opset=DEFAULT_OPSET):
    """Build a model from text, with `constants` as its initializers. The text is one of:

    - nodes, "y = Relu(x)": `inputs` gives the input types, and the outputs are `outputs` or
      else the tensors that no node reads;
    - a graph without its name, "(float[N] x) => (float[N] y) { y = Relu(x) }";
    - a whole model, starting with its "<ir_version: ...>" header.
    """
    version = helper.find_min_ir_version_for([helper.make_opsetid("", opset)])
    # Before IR version 4, an initializer has to be an input as well.
    header = f'<ir_version: {max(version, 4)}, opset_import: ["": {opset}]>'
    text = text.strip()
    if text.startswith("<"):
        model = onnx.parser.parse_model(text)
    elif text.startswith("("):
        model = onnx.parser.parse_model(f"{header} main {text}")
    else:
        model = parse_nodes(header, text, inputs or {}, outputs)
    imported = {entry.domain for entry in model.opset_import}
    for domain in sorted({node.domain for node in model.graph.node} - imported):
        model.opset_import.append(helper.make_opsetid(domain, DOMAIN_OPSETS.get(domain, 1)))
    for name, value in (constants or {}).items():
        model.graph.initializer.append(numpy_helper.from_array(as_array(value), name))
    return declare_outputs(model)


def declare_outputs(model):
    """Give each untyped output the type that ONNX infers for it."""
    if all(output.type.WhichOneof("value") for output in model.graph.output):
        return model
    inferred = onnx.shape_inference.infer_shapes(model).graph.output
    for output, typed in zip(model.graph.output, inferred, strict=True):
        output.CopyFrom(typed)
    return model
