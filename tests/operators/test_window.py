"""Convolutions and pools."""

from random import Random

import numpy as np
import pytest

from tests.harness import EXACT, Tolerance, noise
from tests.operators.sweeps import call, draw, refusal

IMAGES = [(2, 6, 11), (2, 6, 9, 10), (1, 6, 7, 8, 7)]
VARIANTS = 6
each_rank = pytest.mark.parametrize("shape", IMAGES, ids=["1d", "2d", "3d"])


def window(random, rank):
    """Random attributes, with pads smaller than the kernel as ONNX Runtime wants them."""
    kernel = draw(random, rank, 1, 3)
    attributes = {"kernel_shape": kernel, "strides": draw(random, rank, 1, 3)}
    if random.random() < 0.3:
        # ONNX Runtime mishandles dilations, and strides that exceed the kernel, with auto_pad.
        attributes["strides"] = [random.randint(1, size) for size in kernel]
        return attributes | {"auto_pad": random.choice(["SAME_UPPER", "SAME_LOWER", "VALID"])}
    pads = [random.randrange(size) for size in kernel * 2]
    return attributes | {"pads": pads, "dilations": draw(random, rank, 1, 3)}


def pool_window(random, rank):
    attributes = window(random, rank)
    return attributes | {"ceil_mode": random.randrange(2) if "pads" in attributes else None}


@each_rank
@pytest.mark.parametrize("operator", ["Conv", "ConvTranspose"])
def test_convolutions(check, operator, shape):
    random, rank = Random(f"{operator}{shape}"), len(shape) - 2
    nodes, constants = "", {}
    for i in range(VARIANTS):
        attributes, groups = window(random, rank), random.choice([1, 1, 2, 6])
        each = random.randint(1, 3)
        channels = (each * groups, 6 // groups) if operator == "Conv" else (6, each)
        if operator == "ConvTranspose" and "pads" in attributes:
            attributes["output_padding"] = [random.randrange(s) for s in attributes["strides"]]
        constants[f"w{i}"] = noise(*channels, *attributes["kernel_shape"], seed=i)
        inputs = f"x, w{i}"
        if i % 3:
            constants[f"b{i}"] = noise(each * groups, seed=i)
            inputs += f", b{i}"
        nodes += call(operator, inputs, f"y{i}", group=groups, **attributes)
    check(nodes, {"x": noise(*shape)}, constants)


def test_conv_transpose_cuts_more_than_its_filter_spans(check):
    nodes = """
        a = ConvTranspose<strides=[2,1], pads=[5,3,1,0]>(x, w)
        b = ConvTranspose<strides=[3,2], output_shape=[15,9]>(x, w)
        c = ConvTranspose<strides=[3,2], output_shape=[15,9], auto_pad="SAME_UPPER">(x, w)
    """
    check(nodes, {"x": noise(1, 2, 6, 5)}, {"w": noise(2, 3, 3, 2)})


def test_conv_transpose_spreads_an_infinity_only_as_far_as_its_filter(check):
    nodes = """
        a = ConvTranspose<strides=[2,3]>(x, w)
        b = ConvTranspose<strides=[4,2], dilations=[2,3]>(x, w)
    """
    x = noise(1, 2, 4, 5)
    x[0, 1, 2, 2] = float("inf")
    check(nodes, {"x": x}, {"w": noise(2, 3, 3, 2)})


def test_filters_may_be_inputs(check):
    nodes = "c = Conv<pads=[1,1,1,1]>(x, w, b)  y = ConvTranspose<strides=[2,2]>(c, w)"
    check(nodes, {"x": noise(1, 2, 5, 6), "w": noise(4, 2, 3, 3), "b": noise(4)})


@each_rank
def test_max_pool_with_indices(check, shape):
    random, rank = Random(str(shape)), len(shape) - 2
    nodes = "".join(
        call("MaxPool", "x", f"y{i}, i{i}", storage_order=i % 2, **pool_window(random, rank))
        for i in range(VARIANTS)
    )
    # Few distinct values, so that ties are common.
    check(nodes, {"x": noise(*shape).round()}, tolerance=EXACT)


@each_rank
def test_average_pool(check, shape):
    random, rank = Random(str(shape)), len(shape) - 2
    nodes = ""
    for i in range(VARIANTS):
        attributes = pool_window(random, rank) | {"count_include_pad": i % 2}
        if attributes["ceil_mode"] and attributes["count_include_pad"]:
            # With dilations as well, ONNX's own test contradicts ONNX Runtime.
            del attributes["dilations"]
        nodes += call("AveragePool", "x", f"y{i}", **attributes)
    check(nodes, {"x": noise(*shape)})


@each_rank
def test_lp_and_global_pools(check, shape):
    random, rank = Random(str(shape)), len(shape) - 2
    nodes = "largest = GlobalMaxPool(x)  mean = GlobalAveragePool(x)"
    for p in (1, 2, 3):
        nodes += call("LpPool", "x", f"y{p}", p=p, **pool_window(random, rank))
        nodes += call("GlobalLpPool", "x", f"z{p}", p=p)
    check(nodes, {"x": noise(*shape)})


def test_max_pool_of_bytes_ignores_the_padding(check):
    x = noise(1, 2, 5, 4, dtype=np.int8) - 100
    check("y = MaxPool<kernel_shape=[3,2], pads=[1,1,2,1]>(x)", {"x": x})


def test_half_floats_sum_in_full_precision(check):
    x = np.full((1, 1, 40, 40), 1000, np.float16)
    nodes = "a = AveragePool<kernel_shape=[40,40]>(x)  b = GlobalAveragePool(x)"
    check(nodes, {"x": x}, want=[x[:, :, :1, :1]] * 2, tolerance=Tolerance(rtol=1e-3))


def test_empty_batch(check):
    nodes = "c = Conv(x, w)  y = MaxPool<kernel_shape=[2,2]>(c)"
    check(nodes, {"x": noise(0, 2, 5, 5)}, {"w": noise(3, 2, 3, 3)}, want=[noise(0, 3, 2, 2)])


@pytest.mark.parametrize(
    ("node", "cause"),
    [
        ("Conv<strides=[0,1]>(x, w)", "'strides' holds 0"),
        ("Conv<pads=[1,1]>(x, w)", "'pads' has 2 values, but this input needs 4"),
        ("Conv<group=0>(x, w)", "'group' is 0"),
        ("Conv<kernel_shape=[2,2]>(x, w)", "kernel_shape must be equal, but are 3 and 2"),
        ("Conv<group=2>(x, w)", "input 'x' has 2 along axis 1, but Conv 'y' allows only 4"),
        ("Conv<dilations=[3,1]>(x, w)", "'x' has 5 along axis 2, but Conv 'y' allows at least 7"),
        ("ConvTranspose<group=3>(x, w)", "the channels of the groups"),
        ("ConvTranspose<pads=[4,0,4,0]>(x, w)", "the padding cut from the output"),
        ("MaxPool(x)", "kernel_shape"),
        ("LpPool<kernel_shape=[2,2], p=0>(x)", "'p' is 0"),
    ],
)
def test_refusals_name_their_cause(tmp_path, node, cause):
    text = f"(float[1, c, h, w] x) => (float[] y) {{ y = {node} }}"
    assert cause in refusal(tmp_path, text, {"x": noise(1, 2, 5, 5)}, {"w": noise(2, 2, 3, 3)})
