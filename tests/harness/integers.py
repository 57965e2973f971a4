"""Exact arithmetic for quantized models, in numpy."""

import numpy as np
import onnx
from onnx import helper, numpy_helper


def quantize(steps, zero):
    """saturate(round_half_even(steps) + zero), where `steps` has been divided by the scale."""
    limits = np.iinfo(zero.dtype)
    return np.clip(np.rint(steps).astype(np.float64) + zero, limits.min, limits.max).astype(
        zero.dtype
    )


def centered(x, zero):
    return x.astype(np.int64) - zero.astype(np.int64)


def convolve(x, w, *, pads, strides, dilations, group):
    """The sums of a convolution, in the arrays' own type."""
    rank = x.ndim - 2
    x = np.pad(x, [(0, 0), (0, 0), *zip(pads[:rank], pads[rank:], strict=True)])
    spans = [(size - 1) * step + 1 for size, step in zip(w.shape[2:], dilations, strict=True)]
    windows = np.lib.stride_tricks.sliding_window_view(x, spans, range(2, x.ndim))
    windows = windows[:, :, *(slice(None, None, step) for step in [*strides, *dilations])]
    summed = [1, *range(2 + rank, 2 + 2 * rank)], [1, *range(2, 2 + rank)]
    parts = zip(np.split(windows, group, 1), np.split(w, group), strict=True)
    return np.moveaxis(np.concatenate([np.tensordot(*part, summed) for part in parts], -1), -1, 1)


def unsigned(array):
    return np.asarray(array.astype(np.int32) + 128, np.uint8)


def with_integer_products(model):
    """The QDQ model with each Conv and Gemm spelled out as the requantization formula has it.

    The factors become uint8, since ONNX Runtime's sums of uint8 by int8 saturate on some CPUs.
    """
    graph = model.graph
    arrays = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
    producers = {node.output[0]: node for node in graph.node}
    users = {node.input[0]: node for node in graph.node if node.input}
    nodes = []

    def add(operator, *inputs, **attributes):
        names = [name if isinstance(name, str) else constant(name) for name in inputs]
        nodes.append(helper.make_node(operator, names, [f"exact_{len(nodes)}"], **attributes))
        return nodes[-1].output[0]

    def constant(array):
        name = f"exact_constant_{len(graph.initializer)}"
        graph.initializer.append(numpy_helper.from_array(np.asarray(array), name))
        return name

    for node in list(graph.node):
        if node.op_type not in ("Conv", "Gemm"):
            nodes.append(node)
            continue
        (x, x_scale, x_zero), (w, w_scale, _), (bias, *_) = (producers[i].input for i in node.input)
        x = add("Add", add("Cast", x, to=onnx.TensorProto.INT32), np.int32(128))
        x = add("Cast", x, to=onnx.TensorProto.UINT8)
        zeros, weights = (unsigned(arrays[x_zero]), np.uint8(128)), unsigned(arrays[w])
        if node.op_type == "Conv":
            attributes = {a.name: helper.get_attribute_value(a) for a in node.attribute}
            sums = add("ConvInteger", x, weights, *zeros, **attributes)
        else:
            assert helper.get_node_attr_value(node, "transB")
            sums = add("MatMulInteger", x, weights.T, *zeros)
        channels = [-1] + [1] * (weights.ndim - 2)
        sums = add("Add", sums, arrays[bias].reshape(channels))
        quantizer = users[node.output[0]]
        multiplier = arrays[x_scale] * arrays[w_scale] / arrays[quantizer.input[1]]
        real = add("Cast", sums, to=onnx.TensorProto.FLOAT)
        quantizer.input[:2] = (
            add("Mul", real, multiplier.reshape(channels)),
            constant(np.float32(1)),
        )
    exact = helper.make_graph(nodes, graph.name, graph.input, graph.output, graph.initializer)
    return helper.make_model(exact, ir_version=model.ir_version, opset_imports=model.opset_import)


def with_unsigned_weights(model):
    """The same model with uint8 weights in each MatMulInteger, for the same reason."""
    names = {name for n in model.graph.node if n.op_type == "MatMulInteger" for name in n.input}
    for tensor in model.graph.initializer:
        if tensor.name in names and tensor.data_type == onnx.TensorProto.INT8:
            tensor.CopyFrom(
                numpy_helper.from_array(unsigned(numpy_helper.to_array(tensor)), tensor.name)
            )
    return model
