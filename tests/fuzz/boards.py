"""python -m tests.fuzz.boards FIRST COUNT: random graphs on emulated Cortex-M boards.

An odd seed draws a whole image network, mostly quantized, under a budget of RAM. An even one draws
a batch of the usual graphs.
"""

import logging
import random
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnxruntime import quantization

from tests.fuzz import families, layers
from tests.fuzz.batch import Graph, join
from tests.fuzz.draft import Draft, MisfitError
from tests.fuzz.manner import Cpu, Manner
from tests.harness import RefusedError, read_tensors, run_onnxcc, write_tensors
from tests.harness.boards import inspect, run_on_board

CPUS = ["cortex-m55"] * 3 + ["cortex-m0"] * 2 + ["cortex-m3", "cortex-m4"]
GRAPHS_A_BATCH = 6
MOST_ELEMENTS = 50_000
# Their last bits may differ from one CPU to another, unless under --exact.
INEXACT = {"Tanh", "HardSwish", "LeakyRelu", "BatchNormalization", "Softmax", "Sigmoid", "Resize"}


def branches(d, x):
    parts = [layers.pointwise(d, x) for _ in range(2)]
    return d.apply("Concat", *parts, axis=1)


def squeeze_and_excite(d, x):
    gate = d.apply("Sigmoid", d.apply("GlobalAveragePool", x))
    return d.apply("Mul", x, gate)


def draw_network(seed, manner):
    stages = [layers.pointwise, layers.depthwise, layers.residual] * 3
    stages += [layers.three_by_three, layers.dense, layers.pool, layers.padded] * 2
    stages += [branches, squeeze_and_excite, layers.upsample]
    for attempt in range(100):
        d = Draft(seed, manner, attempt)
        try:
            shape = [d.choice([1, 1, 1, 2]), d.choice([1, 3, 3, 8])]
            families.begin_large(d, [*shape, d.randint(9, 40), d.randint(5, 24)], [], np.float32)
            d.most_elements = MOST_ELEMENTS
            families.grow(d, stages, d.randint(3, 7))
        except MisfitError:
            continue
        d.outputs = [d.tensors[-1]]
        return d
    raise AssertionError(f"seed {seed} gives no network")


class Calibration(quantization.CalibrationDataReader):
    def __init__(self, feeds):
        self.left = [feeds]

    def get_next(self):
        return self.left.pop() if self.left else None


def quantize(model, feeds, draw):
    logging.disable(logging.WARNING)
    onnxruntime.set_default_logger_severity(3)
    activations = draw.choice([quantization.QuantType.QInt8] * 3 + [quantization.QuantType.QUInt8])
    quantization.quantize_static(
        model,
        model,
        Calibration(feeds),
        per_channel=draw.random() < 0.7,
        activation_type=activations,
    )
    logging.disable(logging.NOTSET)


def draw_budget(model, cpu, options, draw):
    """One of the plans, to the byte, or banks that hold it."""
    options = options + ["--reuse-input"] * (draw.random() < 0.3)
    plans = inspect(model, cpu, *options)["plans"]
    options += [f"--max-ram={draw.choice([plans[-1], draw.choice(plans)])['ram_bytes']}"]
    if draw.random() < 0.6:
        return options
    workspace = inspect(model, cpu, *options)["workspace_bytes"]
    fast = draw.randint(workspace // 4, workspace) + 1024
    return [*options[:-1], f"--ram=fast={fast}", f"--ram=slow={workspace + 1024}"]


def check_network(seed, cpu, compiler, folder):
    draw, model = random.Random(seed), folder / "network.onnx"
    d = draw_network(seed, Manner("c", Cpu(cpu, 0)))
    feeds = {x.name: array for x, array in d.feeds.items()}
    onnx.save(join([d]), model)
    is_quantized = draw.random() < 0.75
    if is_quantized:
        quantize(model, feeds, draw)
    is_inexact = is_quantized and any(node.op_type in INEXACT for node in d.nodes)
    options = ["--exact"] if is_inexact or draw.random() < 0.25 else []
    write_tensors(folder, "input", feeds)
    run_onnxcc("run", model, "--exact", "--data", folder, "--output-dir", folder, "--format=pb")
    (want,) = read_tensors(folder, "output")

    budget = draw_budget(model, cpu, options, draw)
    ((got,),) = run_on_board(model, cpu, [[*feeds.values()]], folder, *budget, compiler=compiler)
    error = 0 if options or is_quantized else 1e-4 * np.abs(want).max()
    np.testing.assert_allclose(got, want, 0, error, err_msg=f"{budget}: {d.summary()}")


def check_graphs(seed, cpu, compiler, folder):
    manner = Manner("c", Cpu(cpu, 0))
    drawn = (Graph.of(seed * 1000 + i, manner) for i in range(1000))
    graphs = []
    while len(graphs) < GRAPHS_A_BATCH:
        graph = next(drawn)
        tensors = graph.draft.named.values()
        if all(None not in t.shape and t.size <= MOST_ELEMENTS for t in tensors):
            graphs.append(graph)
    drafts = [graph.draft for graph in graphs]
    onnx.save(join(drafts), folder / "graphs.onnx")
    feeds = [array for d in drafts for array in d.feeds.values()]
    (outputs,) = run_on_board(folder / "graphs.onnx", cpu, [feeds], folder, compiler=compiler)
    outputs = iter(outputs)
    for graph in graphs:
        with np.errstate(all="ignore"):
            fault = graph.truth.judge([next(outputs) for _ in graph.draft.outputs])
        assert not fault, f"{fault}: {graph.draft.summary()}"


def check_seed(seed, folder):
    draw = random.Random(f"board {seed}")
    cpu, compiler = draw.choice(CPUS), draw.choice(["gcc", "gcc", "clang"])
    (check_network if seed % 2 else check_graphs)(seed, cpu, compiler, folder)


def main(first, count, step=1):
    faults = 0
    for seed in range(first, first + count, step):
        with tempfile.TemporaryDirectory() as folder:
            try:
                check_seed(seed, Path(folder))
            except AssertionError as error:
                is_refusal = isinstance(error, RefusedError)
                faults += not is_refusal
                print(f"{'Refused' if is_refusal else 'FAULT'}: seed {seed}: {error}", flush=True)
    print(f"{faults} faults")
    return bool(faults)


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
