"""Operators that sample images at computed positions."""

import numpy as np
import pytest

from tests.harness import noise
from tests.operators.sweeps import call, first_and_full

REGIONS = np.float32([[1, 2, 9, 7], [-6, -3, 4, 30], [5, 5, 5, 5], [8, 6, 3, 2], [40, 40, 50, 50]])


@pytest.mark.parametrize("mode", first_and_full("linear", "nearest", "cubic"))
def test_grid_far_outside_the_image(check, mode):
    nodes = "".join(
        call("GridSample", "x, grid", f"{p}{a}", mode=mode, padding_mode=p, align_corners=a)
        for p, a in [("zeros", 0), ("border", 1), ("reflection", 0), ("reflection", 1)]
    )
    check(nodes, {"x": noise(2, 3, 5, 6), "grid": 2 * noise(2, 4, 7, 2)})


def test_padding_is_zero_next_to_an_infinite_pixel_and_at_an_infinite_position(check):
    x, grid = np.full((1, 1, 2, 2), np.inf, np.float32), [[[[3.0, 0], [np.inf, 0], [0, -1e30]]]]
    check("y = GridSample(x, grid)", {"x": x, "grid": grid}, want=[np.zeros((1, 1, 1, 3), "f")])


@pytest.mark.parametrize(("ratio", "mode"), first_and_full((0, "avg"), (2, "avg"), (3, "max")))
def test_roi_align(check, ratio, mode):
    sizes = {"output_height": 3, "output_width": 2, "sampling_ratio": ratio, "spatial_scale": 0.9}
    origin = "half_pixel" if ratio else "output_half_pixel"
    node = call(
        "RoiAlign", "x, r, i", "y", mode=mode, coordinate_transformation_mode=origin, **sizes
    )
    check(node, {"x": noise(2, 3, 8, 11), "r": REGIONS, "i": [1, 0, 0, 1, 1]})


def test_max_roi_pool(check):
    table = np.hstack([np.float32([[1], [0], [0], [1], [1]]), REGIONS])
    node = call("MaxRoiPool", "x, r", "y", pooled_shape=[3, 2], spatial_scale=0.5)
    check(node, {"x": noise(2, 3, 8, 11), "r": table})


@pytest.mark.full
def test_deformed_convolution_with_every_attribute(check):
    window = {"strides": [2, 1], "dilations": [1, 2], "pads": [1, 0, 1, 2]}
    node = call("DeformConv", "x, w, offsets, b, mask", "y", group=2, offset_group=3, **window)
    inputs = {"x": noise(2, 6, 7, 5), "offsets": noise(2, 36, 4, 5), "mask": noise(2, 18, 4, 5)}
    check(node, inputs, {"w": noise(4, 3, 3, 2), "b": noise(4)})
