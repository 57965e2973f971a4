"""Nodes and models of ai.onnx.ml, and seeded forests for them."""

import itertools

import numpy as np
from onnx import helper, numpy_helper

from tests.harness import CLOSE, Tolerance, run_onnxruntime, write_case
from tests.harness.models import describe
from tests.harness.targets import TARGETS, Setting, run_case

MODES = ["LEQ", "LT", "GTE", "GT", "EQ", "NEQ"]
TRANSFORMS = ["NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO", "PROBIT"]
# Near one half, the formula behind PROBIT takes the root of a difference that is all rounding.
PROBIT_CLOSE = Tolerance(rtol=1e-4, atol=1e-3)
# Thresholds and features both come from these, so that they often tie.
LEVELS = np.arange(-8, 9) / 4
SPECIAL = [np.nan, np.inf, -np.inf, -0.0, 1e-45, -1e-45]


def ml(operator, *inputs, **attributes):
    """A node, whose outputs `ml_model` names."""
    return helper.make_node(operator, inputs or ["x"], [], domain="ai.onnx.ml", **attributes)


def ml_model(nodes, inputs, opset=3, outputs=None):
    """The nodes side by side. The outputs are declared like `outputs`, or as ONNX Runtime's."""
    names = (f"y{number}" for number in itertools.count())
    for node in nodes:
        node.output[:] = itertools.islice(names, 1 + node.op_type.endswith("Classifier"))
    untyped = [helper.make_empty_tensor_value_info(y) for node in nodes for y in node.output]
    graph = helper.make_graph(nodes, "main", [describe(*item) for item in inputs.items()], untyped)
    opsets = [helper.make_opsetid("", 21), helper.make_opsetid("ai.onnx.ml", opset)]
    model = helper.make_model(graph, opset_imports=opsets, ir_version=10)
    arrays = run_onnxruntime(model, inputs) if outputs is None else outputs
    for output, array in zip(model.graph.output, arrays, strict=False):
        output.CopyFrom(describe(output.name, array))
    return model


def check_on_the_evaluator(nodes, inputs, folder, tolerance=CLOSE):
    """For a sweep of attributes, whose lowering is the same on every target."""
    model = ml_model(nodes, inputs)
    data = (list(inputs.values()), run_onnxruntime(model, inputs))
    run_case(write_case(folder, model, [data], tolerance), Setting(TARGETS[0], "fixed"), folder)


def table(rows, features, dtype=np.float32, special=SPECIAL):
    random = np.random.default_rng(rows)
    return random.choice([*LEVELS, *special], (rows, features)).astype(dtype)


def random_tree(random, splits, lean):
    """Each node's children, or None for a leaf. With chance `lean`, the newest leaf is split."""
    children, leaves = [None], [0]
    for _ in range(splits):
        parent = leaves.pop(-1 if random.random() < lean else random.integers(len(leaves)))
        children[parent] = random.permutation([len(children), len(children) + 1]).tolist()
        leaves += children[parent]
        children += [None, None]
    return children


def forest(sizes, votes, *, prefix="target", features=5, modes=("LEQ",), lean=0.0, signed=True):
    """The attributes for trees with so many splits. `votes(tree, node)` lists a leaf's outputs."""
    random = np.random.default_rng(sum(sizes))
    nodes, weights = [], []
    for tree, splits in enumerate(sizes):
        for node, children in enumerate(random_tree(random, splits, lean)):
            mode = f"BRANCH_{modes[random.integers(len(modes))]}" if children else "LEAF"
            test = (random.integers(features), random.choice(LEVELS), random.integers(2))
            nodes.append((tree, node, mode, *test, *(children or (0, 0))))
            for output in [] if children else votes(tree, node):
                weight = random.normal() if signed else random.random() / len(sizes)
                weights.append((tree, node, output, weight))
    fields = ["treeids", "nodeids", "modes", "featureids", "values", "missing_value_tracks_true"]
    names = [f"nodes_{field}" for field in [*fields, "truenodeids", "falsenodeids"]]
    names += [f"{prefix}_{field}" for field in ["treeids", "nodeids", "ids", "weights"]]
    columns = [*zip(*nodes, strict=True), *zip(*weights, strict=True)]
    return {name: np.array(column).tolist() for name, column in zip(names, columns, strict=True)}


def in_doubles(attributes, *names):
    """The attributes, with these lists of floats as tensors."""
    tensors = {f"{n}_as_tensor": numpy_helper.from_array(np.float64(attributes[n])) for n in names}
    return {name: value for name, value in attributes.items() if name not in names} | tensors
