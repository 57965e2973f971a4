"""Resize and Upsample."""

from random import Random

import numpy as np
import pytest

from tests.harness import EXACT, make_model, noise, run_reference
from tests.operators.sweeps import call, draw, refusal

MAPPINGS = [
    "half_pixel",
    "half_pixel_symmetric",
    "pytorch_half_pixel",
    "align_corners",
    "asymmetric",
]
ROUNDINGS = ["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"]
SCALES = [0.3, 0.5, 0.7, 0.75, 1.3, 1.5, 2.0, 7 / 3, 3.0]


def resize(inputs, output, mapping, **attributes):
    return call("Resize", inputs, output, coordinate_transformation_mode=mapping, **attributes)


def random_target(random, constants, by_scales):
    """Add a constant that resizes the last two axes, and return the node's inputs."""
    name = f"target{len(constants)}"
    constants[name] = random.choices(SCALES, k=2) if by_scales else draw(random, 2, 1, 20)
    return f"x, , {name}" if by_scales else f"x, , , {name}"


@pytest.mark.parametrize("mapping", MAPPINGS)
def test_nearest(check, mapping):
    random, nodes, constants = Random(mapping), "", {}
    for i, rounding in enumerate(ROUNDINGS * 2):
        inputs = random_target(random, constants, by_scales=i < 4)
        nodes += resize(inputs, f"y{i}", mapping, nearest_mode=rounding, axes=[2, 3])
    check(nodes, {"x": noise(1, 2, 10, 14)}, constants, tolerance=EXACT)


@pytest.mark.parametrize("mapping", MAPPINGS)
def test_linear_and_cubic(check, mapping):
    random, nodes, constants = Random(mapping), "", {}
    filters = [
        {"mode": "linear"},
        {"mode": "cubic"},
        {"mode": "cubic", "cubic_coeff_a": -0.5, "exclude_outside": 1},
    ]
    for i, attributes in enumerate(filters * 2):
        inputs = random_target(random, constants, by_scales=i < 3)
        nodes += resize(inputs, f"y{i}", mapping, axes=[2, 3], **attributes)
    check(nodes, {"x": noise(1, 2, 9, 7)}, constants)


@pytest.mark.parametrize("mode", ["linear", "cubic"])
def test_antialias(check, mode):
    random, nodes, constants = Random(mode), "", {}
    for i in range(4):
        inputs = random_target(random, constants, by_scales=i < 2)
        attributes = {"mode": mode, "antialias": 1, "exclude_outside": i % 2, "axes": [2, 3]}
        nodes += resize(inputs, f"y{i}", "half_pixel", **attributes)
    check(nodes, {"x": noise(1, 2, 23, 17)}, constants)


def test_sizes_round_in_single_precision(check):
    """In exact arithmetic, 10 * 0.7f is below 7."""
    check("y = Resize(x, , s)", {"x": noise(10, 3)}, {"s": [0.7, 3.3333333]}, tolerance=EXACT)


def test_ties_survive_rounding_errors(check):
    """The middle of an odd output lies between two inputs, wherever f32 division puts it."""
    nodes, constants = "", {}
    for i, size in enumerate([3, 7, 13, 19, 21, 23, 41, 47]):
        constants[f"s{i}"] = [size, size]
        nodes += resize(f"x, , , s{i}", f"y{i}", "half_pixel", nearest_mode=ROUNDINGS[i % 2])
    check(nodes, {"x": noise(26, 14)}, constants, tolerance=EXACT)


@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
def test_crop_extrapolates(check, mode):
    attributes = {"mode": mode, "extrapolation_value": 9.0, "axes": [2, 3]}
    nodes = resize("x, roi, , s", "y", "tf_crop_and_resize", **attributes)
    check(nodes, {"x": noise(1, 2, 6, 8)}, {"roi": [-0.2, 0.3, 0.9, 1.4], "s": [7, 5]})


def test_crop_applies_to_an_axis_that_keeps_its_size(check):
    nodes = resize("x, roi, , s", "y", "tf_crop_and_resize", mode="linear")
    inputs, constants = {"x": noise(6, 8)}, {"roi": [0.25, 0, 0.75, 1], "s": [6, 8]}
    want = run_reference(make_model(nodes, inputs, constants), inputs)
    check(nodes, inputs, constants, want=want)


def test_aspect_ratio_policies(check):
    nodes = """
        a = Resize<mode="linear", axes=[2,3], keep_aspect_ratio_policy="not_larger">(x, , , s)
        b = Resize<mode="linear", axes=[3,2], keep_aspect_ratio_policy="not_smaller">(x, , , s)
    """
    check(nodes, {"x": noise(1, 2, 7, 10)}, {"s": [11, 6]})


def test_size_taken_from_another_input(check):
    nodes = 's = Shape(like)  y = Resize<mode="linear">(x, , , s)'
    check(nodes, {"x": noise(1, 1, 4, 5), "like": noise(1, 1, 9, 3)})


def test_scales_computed_at_run_time(check):
    nodes = 's = Abs(negated)  y = Resize<mode="linear", antialias=1>(x, , s)'
    inputs = {"x": noise(1, 2, 9, 6), "negated": [-1, -1, -0.4, -1.7]}
    text = f"(float[1,2,9,6] x, float[4] negated) => (float[1,2,h,w] y) {{ {nodes} }}"
    check(text, inputs)


def test_old_opsets(check):
    x, scales = {"x": noise(1, 2, 5, 7)}, {"up": [1, 1, 2.5, 3], "down": [1, 1, 0.6, 1.5]}
    for mode in ("nearest", "linear"):
        check(call("Upsample", "x", "y", mode=mode, scales=[1.0, 1.0, 2.0, 1.5]), x, opset=7)
        nodes = call("Resize", "x, up", "a", mode=mode) + call("Resize", "x, down", "b", mode=mode)
        check(nodes, x, scales, opset=10)
    nodes = resize("x, none, down", "y", "tf_half_pixel_for_nn", nearest_mode="floor")
    check(nodes, x, {"none": np.float32([]), "down": scales["down"]}, opset=11)


def test_integers_round_and_saturate(check):
    """ONNX Runtime has no cubic filter on integers."""
    nodes, constants = 'y = Resize<mode="cubic">(x, , s)', {"s": [1, 2.0]}
    inputs = {"x": np.uint8([[0, 0, 255, 255, 7, 90]])}
    want = run_reference(make_model(nodes, inputs, constants), inputs)
    check(nodes, inputs, constants, want=want)


@pytest.mark.parametrize(
    ("node", "constant", "cause"),
    [
        ("Resize(x, , c)", [1.0, -2.0], "a scale is -2"),
        ("Resize(x, , c)", [2.0], "must have 2 elements"),
        ("Resize(x, , , c)", [2, 2, 2], "'sizes' has 3 elements"),
        ("Resize(x, , , c)", [2, -1], "out of range"),
        ("Resize(x, c)", [1.0], "exactly one of"),
        ('Resize<mode="area">(x, , c)', [1.0, 2.0], "area"),
        ('Resize<coordinate_transformation_mode="tf_crop_and_resize">(x, , , c)', [2, 2], "roi"),
        ("Resize(x, , , c)", [3, 2], "input 'x' has 0 along axis 1"),
    ],
)
def test_refusals_name_their_cause(tmp_path, node, constant, cause):
    text = f"(float[h, w] x) => (float[] y) {{ y = {node} }}"
    assert cause in refusal(tmp_path, text, {"x": noise(3, 0)}, {"c": constant})
