"""ONNX Runtime's operators on weights in blocks: MatMulNBits, MatMulBnb4, GatherBlockQuantized."""

import itertools

import ml_dtypes
import numpy as np
import pytest

from tests.harness import Tolerance, make_model, noise, run_onnxruntime
from tests.operators.microsoft import Nodes, on_this_cpu, packed, uniform
from tests.operators.sweeps import refusal

HALF = Tolerance(rtol=2e-3, of_largest=1e-3)


def nbits(
    nodes, rows=(3,), k=96, n=24, size=32, bits=4, zeros=None, groups=None, bias=False, **others
):
    """Adds a MatMulNBits, and gives its result by numpy."""
    dtype, blocks = others.pop("dtype", np.float32), -(-k // size)
    a, scales = noise(*rows, k, dtype=dtype), noise(n, blocks, seed=1, dtype=dtype) / 2**bits
    w, zero = uniform(2**bits, n, blocks, size), uniform(2**bits, n, blocks, seed=2)
    if zeros == "float":
        zero = zero + noise(n, blocks, seed=3, dtype=dtype) / 4
    given = {None: None, "float": zero, "packed": zeros == "packed" and packed(zero, bits)}[zeros]
    zero = np.full((n, blocks), 2 ** (bits - 1)) if zeros is None else zero
    bias = noise(n, dtype=dtype) if bias else None
    attributes = {"K": k, "N": n, "block_size": size, "bits": bits, **others}
    nodes.add("MatMulNBits", a, packed(w, bits), scales, given, groups, bias, **attributes)

    owners = np.arange(k) // size if groups is None else groups
    b = (np.float64(w).reshape(n, -1)[:, :k] - zero[:, owners]) * scales[:, owners]
    if others.get("accuracy_level") == 4:
        a = rounded_in_blocks(a, size)
    return (a @ b.T + (0 if bias is None else bias)).astype(dtype)


def rounded_in_blocks(a, size):
    blocks = np.split(a, range(size, a.shape[-1], size), axis=-1)
    scales = [abs(block).max(-1, keepdims=True) / np.float32(127) for block in blocks]
    return np.concatenate([np.rint(x / s) * s for x, s in zip(blocks, scales, strict=True)], -1)


def shuffled_groups(k, size):
    return np.random.RandomState(0).permutation(np.arange(k, dtype=np.int32) // size)


def test_products_with_packed_weights(check):
    nodes = Nodes()
    nbits(nodes, rows=(2, 9), k=160, n=40, zeros="packed", bias=True)
    nbits(nodes, rows=(1,), k=200, n=64, bits=2, size=64)
    nbits(nodes, bits=8, zeros="packed")
    nbits(nodes, k=72, zeros="float", groups=shuffled_groups(72, 32))
    bnb4(nodes, 5, 128, 40, 64, quant_type=1)
    check(*nodes.parts())


@on_this_cpu
@pytest.mark.parametrize("bits", [2, 4, 8])
def test_each_form_of_block_and_zero_point(check, bits):
    nodes = Nodes()
    blocks = [(16, 16), (50, 16), (300, 128), (40, 256)]
    for (k, size), zeros in itertools.product(blocks, [None, "packed", "float"]):
        if (bits, zeros) != (8, "float"):
            nbits(nodes, k=k, n=9, size=size, bits=bits, zeros=zeros, bias=k == 50)
    nbits(nodes, rows=(), bits=bits, accuracy_level=1)
    check(*nodes.parts())


@on_this_cpu
def test_rows_may_name_their_blocks(check):
    nodes, uneven = Nodes(), np.minimum(uniform(9, 70, dtype=np.int32), 4)
    for groups in [shuffled_groups(64, 16), np.arange(64, dtype=np.int32) // 16, uneven]:
        for zeros in [None, "float"]:
            nbits(nodes, k=len(groups), size=16, zeros=zeros, groups=groups)
    check(*nodes.parts())


@on_this_cpu
def test_forms_that_onnx_runtime_lacks_or_rounds(check):
    nodes = Nodes()
    want = [
        nbits(nodes, size=24, k=60),
        nbits(nodes, bits=8, zeros="float"),
        *(nbits(nodes, bits=b, zeros="packed", groups=shuffled_groups(96, 32)) for b in (2, 4, 8)),
    ]
    check(*nodes.parts(), want=want)


@on_this_cpu
def test_accuracy_level_4_rounds_the_activations_to_8_bits(check):
    nodes = Nodes()
    want = [
        nbits(nodes, accuracy_level=4),
        nbits(nodes, rows=(2, 7), k=50, size=16, zeros="packed", accuracy_level=4),
        nbits(nodes, rows=(), k=300, size=128, bits=8, bias=True, accuracy_level=4),
        nbits(nodes, zeros="float", accuracy_level=4),
        nbits(nodes, k=32, accuracy_level=4),
    ]
    check(*nodes.parts(), want=want)


@on_this_cpu
def test_rounding_keeps_zeros_and_nan(check):
    nbits(nodes := Nodes(), accuracy_level=4)
    text, inputs, constants = nodes.parts()
    a, want = np.zeros((3, 96), np.float32), np.zeros((3, 24), np.float32)
    a[1, 40] = want[1] = np.nan
    check(text, dict.fromkeys(inputs, a), constants, want=[want])


@on_this_cpu
def test_halves(check):
    nodes = Nodes()
    for zeros in [None, "packed", "float"]:
        nbits(nodes, zeros=zeros, bias=True, dtype=np.float16)
    check(*nodes.parts(), tolerance=HALF)


@on_this_cpu
def test_weights_may_be_inputs_or_empty(check):
    nodes, sizes = Nodes(), {"K": 64, "N": 20, "block_size": 32}
    operands = noise(3, 64), uniform(256, 20, 2, 16), noise(20, 2), uniform(256, 20, 1)
    nodes.add("MatMulNBits", *operands, fed=range(4), **sizes)
    empty = np.zeros((0, 2, 16), np.uint8)
    nodes.add("MatMulNBits", noise(3, 64), empty, noise(20, 2), None, None, noise(20), **sizes)
    check(*nodes.parts())


def bnb4(nodes, rows, k, n, size, **attributes):
    a = noise(rows, k if attributes.get("transB", 1) else n)
    operands = a, uniform(256, (k * n + 1) // 2), abs(noise(-(-k * n // size)))
    return nodes.add("MatMulBnb4", *operands, K=k, N=n, block_size=size, **attributes)


@on_this_cpu
def test_both_codebooks_with_blocks_that_span_rows(check):
    nodes = Nodes()
    for kind, (k, n, size) in itertools.product([0, 1], [(64, 24, 16), (48, 30, 32), (7, 5, 16)]):
        bnb4(nodes, 3, k, n, size, quant_type=kind)
    check(*nodes.parts())


@on_this_cpu
def test_codebook_weights_that_are_not_transposed(check):
    """ONNX Runtime's CPU kernel transposes them regardless, so it only supplies their values."""
    text, inputs, constants = bnb4(Nodes(), 1, 64, 24, 32, quant_type=1).parts()
    identity = dict.fromkeys(inputs, np.eye(64, dtype=np.float32))
    [transposed] = run_onnxruntime(make_model(text, identity, constants), identity)
    nodes = bnb4(Nodes(), 3, 64, 24, 32, quant_type=1, transB=0, training_mode=0)
    check(*nodes.parts(), want=[noise(3, 24) @ transposed.T])


def lookup(nodes, indices, shape, dtype, zeros=False, size=16, bits=4, axes=(0, -1), scale=None):
    blocks = list(shape)
    blocks[axes[1]] = -(-shape[axes[1]] // size)

    def integers(shape):
        values = uniform(2**bits, *shape)
        return packed(values, bits) if dtype == np.uint8 else values.astype(dtype)

    operands = integers(shape), indices, noise(*blocks, dtype=scale or np.float32)
    attributes = {"gather_axis": axes[0], "quantize_axis": axes[1], "block_size": size}
    zeros = integers(blocks) if zeros else None
    return nodes.add("GatherBlockQuantized", *operands, zeros, fed=[1], bits=bits, **attributes)


def test_embeddings(check):
    nodes, indices = Nodes(), np.int64([[3, 49, -1], [0, -50, 7]])
    lookup(nodes, indices, (50, 96), np.uint8, zeros=True, size=32)
    lookup(nodes, np.int32([1, 50, -51]), (50, 40), ml_dtypes.int4)
    check(*nodes.parts())


@on_this_cpu
def test_each_type_and_axis_of_a_table(check):
    nodes, indices = Nodes(), np.int64([[17, 0], [-2, 5]])
    for zeros in [False, True]:
        for bits in [2, 4, 8]:
            lookup(nodes, indices, (20, 2, 48), np.uint8, zeros, bits=bits)
        for axes in [(0, 0), (1, 0), (1, 2), (2, 2)]:
            lookup(nodes, indices, (20, 18, 35), ml_dtypes.uint4, zeros, axes=axes)
    lookup(nodes, np.int64(3), (20, 32), ml_dtypes.int4, zeros=True)
    small_floats = noise(20, 24).astype(ml_dtypes.float8_e4m3fn)
    for scales in [noise(20, 1), noise(1, 1)]:
        nodes.add("GatherBlockQuantized", small_floats, indices, scales, fed=[1], block_size=0)
    check(*nodes.parts())
    check(*lookup(Nodes(), indices, (20, 32), np.uint8, scale=np.float16).parts(), tolerance=HALF)


@pytest.mark.parametrize(
    "add",
    [
        lambda nodes: nbits(nodes, k=256, n=256, zeros="packed"),
        lambda nodes: nbits(nodes, k=250, n=256, bits=2, zeros="float"),
        lambda nodes: nbits(nodes, k=256, n=256, size=16, groups=shuffled_groups(256, 16)),
        lambda nodes: nbits(nodes, k=256, n=256, dtype=np.float16),
        lambda nodes: bnb4(nodes, 3, 256, 256, 64, quant_type=1),
        lambda nodes: lookup(nodes, np.int64([1, 2]), (512, 96), np.uint8, size=32),
    ],
)
def test_weights_stay_packed(add, tmp_path):
    add(nodes := Nodes())
    facts = nodes.inspect(tmp_path)
    assert facts["weight_bytes"] <= 1.02 * nodes.constant_bytes()
    assert facts["workspace_bytes"] < nodes.constant_bytes()


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"bits": 3}, "2, 4 or 8 bits"),
        ({"N": 5}, "the size of B"),
        ({"K": 31}, "the last extent of A and K"),
        ({"block_size": 0}, "'block_size' is 0"),
        ({"weight_prepacked": 1}, "'weight_prepacked' is 1"),
        ({"groups": np.full(32, 2, np.int32)}, "'g_idx' holds 2"),
        ({"groups": np.zeros(8, np.int32)}, "'g_idx' has 8 elements"),
    ],
)
def test_refusals_name_their_cause(changes, cause, tmp_path):
    attributes = {"K": 32, "N": 4, "block_size": 16, "groups": None} | changes
    operands = noise(1, 32), uniform(256, 4, 2, 8), noise(4, 2), None, attributes.pop("groups")
    assert cause in refusal(tmp_path, *Nodes().add("MatMulNBits", *operands, **attributes).parts())
