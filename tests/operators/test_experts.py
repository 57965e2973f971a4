"""MoE and QMoE."""

import math

import numpy as np
import pytest

from tests.harness import noise
from tests.operators.microsoft import Nodes, on_this_cpu, packed, uniform
from tests.operators.sweeps import refusal

EXPERTS, HIDDEN, INNER = 5, 64, 32
SWIGLU = {"activation_type": "swiglu", "swiglu_fusion": 1}
CLAMPED = SWIGLU | {"activation_alpha": 1.702, "activation_beta": 1.0, "swiglu_limit": 0.7}


def layer_shapes(attributes):
    width = INNER * (2 if attributes.get("swiglu_fusion") else 1)
    return [(EXPERTS, width, HIDDEN), (EXPERTS, HIDDEN, INNER)]


def moe(nodes, tokens=(7,), bias=True, scores=None, **attributes):
    scores = noise(math.prod(tokens), EXPERTS) if scores is None else scores
    operands = [noise(*tokens, HIDDEN), scores]
    for shape in layer_shapes(attributes):
        operands += [noise(*shape) / 8, noise(*shape[:2]) if bias else None]
    return nodes.add("MoE", *operands, fed=(0, 1), **attributes)


def qmoe(nodes, tokens=7, bits=4, size=None, zeros=False, weights=None, **attributes):
    operands, zero_points = [noise(tokens, HIDDEN), noise(tokens, EXPERTS)], []
    for shape in layer_shapes(attributes):
        blocks = (*shape[:2], shape[2] // size) if size else shape[:2]
        scales = abs(noise(*blocks)) / 2 ** (bits + 1)
        operands += [packed(uniform(2**bits, *shape), bits), scales, noise(*shape[:2], seed=1)]
        zero_points.append(packed(uniform(2**bits, *blocks), bits) if zeros else None)
    operands += [None, None, None, *zero_points, None, weights]
    form = {"expert_weight_bits": bits, "block_size": size, "k": 2}
    return nodes.add("QMoE", *operands, fed=(0, 1), **form, **attributes)


def test_mixtures_of_experts(check):
    nodes = moe(Nodes(), (2, 9), k=2, normalize_routing_weights=1, **CLAMPED)
    check(*qmoe(nodes, size=16, zeros=True, **CLAMPED).parts())


@on_this_cpu
def test_each_activation_and_router(check):
    nodes = moe(Nodes(), (1,), bias=False, k=2, **SWIGLU)
    for k, name in enumerate(["relu", "gelu", "silu", "identity"], 1):
        moe(nodes, k=k, activation_type=name)
    moe(nodes, (30,), scores=np.float32(uniform(2, 30, EXPERTS)), k=2)
    check(*nodes.parts())


@on_this_cpu
def test_a_long_prompt_with_a_favourite_expert(check):
    scores = noise(400, EXPERTS) + np.float32([0, 0, 3, 0, 0])
    check(*moe(Nodes(), (400,), scores=scores, k=2).parts())


@on_this_cpu
def test_each_form_of_quantized_expert(check):
    nodes = qmoe(Nodes(), **SWIGLU)
    qmoe(nodes, zeros=True, **SWIGLU)
    qmoe(nodes, bits=8, zeros=True, **SWIGLU)
    qmoe(nodes, 1, bits=2, size=32, **SWIGLU)
    for normalizes in [0, 1]:
        weights = noise(7, EXPERTS, seed=1) + 1
        qmoe(nodes, weights=weights, normalize_routing_weights=normalizes, **SWIGLU)
    check(*nodes.parts())


@on_this_cpu
def test_gates_that_have_no_cpu_kernel(check):
    """With one expert, a mixture is that expert."""
    x, scores = noise(3, 8), noise(3, 1)
    first, second, third = noise(1, 6, 8), noise(1, 8, 6), noise(1, 6, 8, seed=1)
    gate, linear, joined = x @ first[0].T, x @ third[0].T, np.concatenate([first, third], 1)
    silu = gate / (1 + np.exp(-gate)) * linear
    gelu = gate / 2 * (1 + np.tanh((2 / np.pi) ** 0.5 * (gate + 0.044715 * gate**3))) * linear
    nodes = Nodes()
    for name in ["silu", "swiglu"]:
        nodes.add("MoE", x, scores, first, None, second, None, third, activation_type=name)
    for name in ["swiglu", "geglu"]:
        nodes.add("MoE", x, scores, joined, None, second, activation_type=name, swiglu_fusion=2)
    nodes.add("MoE", x, scores, first, None, second, activation_type="relu2")
    hidden = [silu, silu, silu, gelu, np.maximum(gate, 0) ** 2]
    check(*nodes.parts(), want=[np.float32(h @ second[0].T) for h in hidden])


@pytest.mark.parametrize(
    "nodes", [moe(Nodes(), (1,), k=2, **SWIGLU), qmoe(Nodes(), 1, size=32, zeros=True, **SWIGLU)]
)
def test_a_token_reads_only_its_experts_and_in_place(nodes, tmp_path):
    facts = nodes.inspect(tmp_path)
    assert facts["multiply_adds"] == 2 * 3 * HIDDEN * INNER
    assert facts["workspace_bytes"] < 2 * HIDDEN * INNER
    assert facts["weight_bytes"] <= 1.1 * nodes.constant_bytes()


@pytest.mark.parametrize(
    ("nodes", "cause"),
    [
        (moe(Nodes(), k=6), "the number of experts for each token"),
        (moe(Nodes(), use_sparse_mixer=1), "'use_sparse_mixer' is 1"),
        (moe(Nodes(), activation_type="swiglu"), "'swiglu_fusion' must be 1 or 2"),
        (moe(Nodes(), scores=noise(7, 4)), "the numbers of experts"),
        (qmoe(Nodes(), quant_type="fp4"), "fp4"),
        (qmoe(Nodes(), weights_prepacked=1), "'weights_prepacked' is 1"),
    ],
)
def test_refusals_name_their_cause(nodes, cause, tmp_path):
    assert cause in refusal(tmp_path, *nodes.parts())
