"""RNN, GRU and LSTM."""

import numpy as np
import pytest

from tests.harness import make_model, noise, run_onnxruntime
from tests.operators.sweeps import call, refusal

GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}
TIME, BATCH, FEATURES, HIDDEN = 6, 3, 4, 5
each_operator = pytest.mark.parametrize("operator", GATES)


def layer(operator, lengths=None, **attributes):
    """A node with every optional operand but the lengths, and its inputs and constants."""
    directions = 2 if attributes.get("direction") == "bidirectional" else 1
    rows = GATES[operator] * HIDDEN
    inputs = {"x": noise(TIME, BATCH, FEATURES), "h0": noise(directions, BATCH, HIDDEN)}
    constants = {
        "w": noise(directions, rows, FEATURES) / 2,
        "r": noise(directions, rows, HIDDEN) / 3,
        "b": noise(directions, 2 * rows) / 2,
    }
    operands, outputs = f"x, w, r, b, {'lengths' if lengths else ''}, h0", "y, h"
    if lengths:
        inputs["lengths"] = np.int32(lengths)
    if operator == "LSTM":
        inputs["c0"] = noise(directions, BATCH, HIDDEN, seed=1)
        constants["p"] = noise(directions, 3 * HIDDEN)
        operands, outputs = f"{operands}, c0, p", "y, h, c"
    return call(operator, operands, outputs, hidden_size=HIDDEN, **attributes), inputs, constants


@each_operator
@pytest.mark.parametrize("direction", ["forward", "reverse", "bidirectional"])
def test_directions(check, operator, direction):
    check(*layer(operator, direction=direction))


@each_operator
def test_sequences_of_different_lengths(check, operator):
    check(*layer(operator, lengths=[4, 0, TIME], direction="bidirectional"))


@each_operator
def test_clip(check, operator):
    check(*layer(operator, clip=0.6))


@each_operator
def test_batch_first(check, operator):
    """ONNX Runtime lacks this layout, so its answer for the other is transposed."""
    node, inputs, constants = layer(operator, direction="bidirectional")
    y, *states = run_onnxruntime(make_model(node, inputs, constants), inputs)
    want = [y.transpose(2, 0, 1, 3), *(state.swapaxes(0, 1) for state in states)]
    node, _, _ = layer(operator, direction="bidirectional", layout=1)
    swapped = {name: x.swapaxes(0, 1) for name, x in inputs.items()}
    check(node, {"x": swapped.pop("x")}, constants | swapped, want=want)


def test_gru_resets_after_the_product(check):
    check(*layer("GRU", direction="bidirectional", linear_before_reset=1))


def test_lstm_couples_its_gates(check):
    check(*layer("LSTM", input_forget=1))


@pytest.mark.parametrize(
    ("activations", "alphas", "betas"),
    [
        (
            ["HardSigmoid", "Softsign", "Elu", "Sigmoid", "LeakyRelu", "Relu"],
            [0.3, 0.9, 0.1],
            [0.4],
        ),
        (
            ["Sigmoid", "ScaledTanh", "Affine", "Sigmoid", "Softplus", "ThresholdedRelu"],
            [1.2, 0.5, 0.2],
            [0.7, 0.1],
        ),
    ],
)
def test_activations_take_their_parameters_in_turn(check, activations, alphas, betas):
    parameters = {"activation_alpha": alphas, "activation_beta": betas}
    check(*layer("LSTM", direction="bidirectional", activations=activations, **parameters))


def test_a_single_step_without_optional_operands(check):
    constants = {"w": noise(1, 8, 3), "r": noise(1, 8, 2)}
    check('"", h = LSTM<hidden_size=2>(x, w, r)', {"x": noise(1, 1, 3)}, constants)


def test_no_steps_keep_the_initial_state(check):
    node, inputs, constants = layer("RNN", direction="reverse")
    inputs["x"] = inputs["x"][:0]
    check(node, inputs, constants, want=[noise(0, 1, BATCH, HIDDEN), inputs["h0"]])


@pytest.mark.parametrize(
    ("attributes", "cause"),
    [
        ("hidden_size=3", "hidden_size must be equal, but are 2 and 3"),
        ('direction="bidirectional"', "input 'W'"),
        ('activations=["Swish"]', "'Swish'"),
        ('direction="up"', "up"),
        ("hidden_size=2", "input 'x' has 4 along axis 2, but RNN 'y' allows only 3"),
    ],
)
def test_refusals_name_their_cause(tmp_path, attributes, cause):
    text = f"(float[5, 1, features] x) => (float[] y) {{ y = RNN<{attributes}>(x, w, r) }}"
    constants = {"w": noise(1, 2, 3), "r": noise(1, 2, 2)}
    assert cause in refusal(tmp_path, text, {"x": noise(5, 1, 4)}, constants)
