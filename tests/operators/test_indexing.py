"""Operators that choose elements by their positions."""

import numpy as np
import pytest

from tests.harness import EXACT, noise
from tests.operators.sweeps import call, refusal


def indices(extent, *shape, dtype=np.int64):
    """Valid ones, of both signs."""
    return (noise(*shape, dtype=np.int64) % (2 * extent) - extent).astype(dtype)


@pytest.mark.parametrize("dtype", [np.int32, np.int64])
def test_gather_along_each_axis(dtype, check):
    nodes = "".join(
        call("Gather", f"x, {name}", f"{name}{axis}", axis=axis - 3)
        for axis in range(3)
        for name in ("i", "last", "row")
    )
    inputs = {"x": noise(3, 4, 5), "i": indices(3, 2, 6, dtype=dtype)}
    check(nodes, inputs, {"last": dtype(-1), "row": np.array([[1]], dtype)}, tolerance=EXACT)


@pytest.mark.parametrize("axis", [0, 1, 2])
def test_gather_elements_from_a_larger_tensor(axis, check):
    inputs = {"x": noise(4, 5, 6), "i": indices(4, 2, 3, 6, dtype=np.int32)}
    check(call("GatherElements", "x, i", "y", axis=axis), inputs, tolerance=EXACT)


@pytest.mark.parametrize(("batch", "depth"), [(0, 1), (0, 4), (1, 2), (2, 1)])
def test_gather_nd(batch, depth, check):
    inputs = {"x": noise(3, 4, 5, 6), "i": indices(3, 3, 4, 2, depth)}
    check(call("GatherND", "x, i", "y", batch_dims=batch), inputs, tolerance=EXACT)


def test_one_hot_ignores_what_is_out_of_range(check):
    inputs = {"i": np.array([[0, -1, 4], [-5, 3, -4]]), "values": [-1.0, 2.0]}
    nodes = "".join(call("OneHot", "i, depth, values", f"y{a}", axis=a) for a in range(3))
    check(nodes, inputs, {"depth": 4}, tolerance=EXACT)


def test_trilu_with_extreme_diagonals(check):
    x, far = noise(2, 3, 4), np.iinfo(np.int64)
    nodes = "a = Trilu(x, low)  b = Trilu(x, high)  c = Trilu<upper=0>(x, k)"
    want = [x, np.zeros_like(x), np.tril(x, -1)]
    check(nodes, {"x": x, "k": -1}, {"low": far.min, "high": far.max}, want=want, tolerance=EXACT)


def test_reverse_sequence_of_no_and_all_steps(check):
    inputs = {"x": noise(4, 3, 2), "lengths": [0, 4, 2]}
    x = inputs["x"]
    want = np.stack([x[:, 0], x[::-1, 1], x[[1, 0, 2, 3], 2]], axis=1)
    check("y = ReverseSequence(x, lengths)", inputs, want=[want], tolerance=EXACT)


@pytest.mark.parametrize(
    ("nodes", "index"),
    [
        ("y = Gather(x, i)", [0, 3]),
        ("y = Gather(x, i)", [-4]),
        ("y = GatherElements<axis=1>(x, i)", [[4]]),
        # As an offset, this would still lie inside the tensor.
        ("y = GatherND(x, i)", [[0, 4]]),
        ("y = ReverseSequence(x, i)", [1, 4, 1, 1]),
        ("y = ReverseSequence(x, i)", [1, -1, 1, 1]),
    ],
)
def test_an_index_out_of_range_fails_the_run(nodes, index, tmp_path):
    inputs = {"x": noise(3, 4), "i": np.array(index)}
    assert "out of range" in refusal(tmp_path, nodes, inputs)


def test_a_region_cannot_count_images_from_the_back(tmp_path):
    inputs = {"x": noise(2, 1, 3, 3), "regions": noise(1, 4), "images": np.array([-1])}
    assert "out of range" in refusal(tmp_path, "y = RoiAlign(x, regions, images)", inputs)


def test_only_the_indices_of_a_range_are_checked(check):
    """The lanes of a vector past its end would be out of range."""
    nodes = "n = Size(t) i = Range(zero, n, one) y = Gather(x, i)"
    inputs = {"x": noise(20), "t": noise(19)}
    check(nodes, inputs, {"zero": np.int64(0), "one": np.int64(1)}, tolerance=EXACT)
