"""Put independent cases side by side in one model, so that one compilation serves them all."""

import onnx

from tests.harness.layout import Case, fed_inputs, read_message


def rename(graph, prefix):
    """Prefix the names of a graph's tensors, nodes and symbols, and those of its subgraphs."""

    def prefixed(name):
        return name and prefix + name  # An empty name stands for an operand that is left out.

    declared = [*graph.input, *graph.output, *graph.value_info]
    for named in (*declared, *graph.initializer, *graph.node):
        named.name = prefixed(named.name)
    for value in declared:
        for dim in value.type.tensor_type.shape.dim:
            if dim.dim_param:
                dim.dim_param = prefixed(dim.dim_param)
    for node in graph.node:
        node.input[:] = [prefixed(name) for name in node.input]
        node.output[:] = [prefixed(name) for name in node.output]
        for attribute in node.attribute:
            if attribute.HasField("g"):
                rename(attribute.g, prefix)


def copy_inputs(source, values, destination, first_number):
    destination.mkdir(exist_ok=True)
    for number, value in enumerate(values):
        tensor = read_message(source / f"input_{number}.pb")
        tensor.name = value.name
        (destination / f"input_{first_number + number}.pb").write_bytes(tensor.SerializeToString())


def merge_cases(cases, folder):
    """Write one model, and its inputs, for cases that have the same opsets.

    Returns that case, and for each of the given ones the slice of the outputs that are its own. A
    case with fewer data sets than another repeats its last.
    """
    merged, slices, input_count = onnx.ModelProto(), [], 0
    data_set_count = max(len(case.data_sets) for case in cases)
    for number, case in enumerate(cases):
        model = onnx.load(case.model)
        rename(model.graph, f"case{number}_")
        first_output = len(merged.graph.output)
        merged.graph.MergeFrom(model.graph)
        merged.ir_version = max(merged.ir_version, model.ir_version)
        slices.append(slice(first_output, len(merged.graph.output)))
        inputs, data_sets = fed_inputs(model.graph), case.data_sets
        for turn in range(data_set_count):
            source = data_sets[min(turn, len(data_sets) - 1)]
            copy_inputs(source, inputs, folder / f"test_data_set_{turn}", input_count)
        input_count += len(inputs)
    merged.opset_import.extend(model.opset_import)
    onnx.save(merged, folder / "model.onnx")
    return Case(folder / "model.onnx", is_symbolic=cases[0].is_symbolic), slices
