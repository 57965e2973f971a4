"""Operators that reshape, cut, join and pad, and sizes that are known only as the model runs."""

from random import Random

import numpy as np
import onnx
import pytest

from tests.harness import (
    EXACT,
    assert_matches,
    make_model,
    noise,
    read_tensors,
    run_onnxcc,
    run_onnxruntime,
    write_tensors,
)
from tests.harness.models import as_array
from tests.operators.sweeps import call, draw, refusal

INT64 = np.iinfo(np.int64)
BOUNDS = [*range(-9, 10), INT64.min, INT64.min + 1, INT64.max - 1, -(2**31), 2**31 - 2, 10**9]


def test_slice_as_numpy_does(check):
    random, x = Random(1), noise(7, 5)
    nodes, constants, want = "", {"axis": [0]}, []
    for i in range(60):
        start, end = random.choice(BOUNDS), random.choice(BOUNDS)
        step = random.choice([1, 1, 2, 3, -1, -1, -2, INT64.max, INT64.min])
        constants |= {f"s{i}": [start], f"e{i}": [end], f"t{i}": [step]}
        nodes += f"y{i} = Slice(x, s{i}, e{i}, axis, t{i})\n"
        # Going backward from before the first element, ONNX starts at it and numpy does not.
        want.append(x[max(start, -len(x)) : end : step])
    check(nodes, {"x": x}, constants, want=want, tolerance=EXACT)


def test_a_slice_of_one_element_broadcasts(check):
    nodes = """
        last = Slice(x, back, end, one)  first = Slice(x, zero, one, one)
        a = Sub(x, last)  b = Sub(x, first)  c = Sub(last, first)
    """
    constants = {"zero": [0], "one": [1], "back": [-1], "end": [INT64.max]}
    check(nodes, {"x": noise(3, 5)}, constants, tolerance=EXACT)


@pytest.mark.parametrize("mode", ["constant", "reflect", "edge", "wrap"])
def test_pad_by_more_than_the_extent(mode, check):
    random, x = Random(2), noise(1, 3, 4)
    nodes, constants, want = "", {}, []
    for i in range(6):
        constants[f"p{i}"] = pads = draw(random, 6, 0, 8)
        nodes += call("Pad", f"x, p{i}", f"y{i}", mode=mode)
        want.append(np.pad(x, list(zip(pads[:3], pads[3:], strict=True)), mode))
    check(nodes, {"x": x}, constants, want=want, tolerance=EXACT)


@pytest.mark.parametrize("mode", ["constant", "reflect", "edge"])
def test_negative_pads_crop(mode, check):
    constants = {"p": [-1, 2, 1, -2], "q": [-1, -1, -2, 0]}
    nodes = call("Pad", "x, p", "y", mode=mode) + call("Pad", "x, q", "z", mode=mode)
    check(nodes, {"x": noise(5, 6)}, constants, tolerance=EXACT)


def test_attributes_of_old_opsets(check):
    nodes = """
        a = Slice<starts=[1], ends=[-1], axes=[1]>(x)
        b = Pad<pads=[0, 1, 2, 0], value=1.5>(a)
        c = Unsqueeze<axes=[3, 0]>(b)
        d = Squeeze<axes=[0]>(c)
        e, f = Split<axis=1, split=[1, 3]>(d)
    """
    check(nodes, {"x": noise(3, 5)}, opset=9, tolerance=EXACT)


def test_shape_arithmetic_as_exporters_write_it(check):
    nodes = """
        s = Shape(x)
        batch = Gather(s, zero)  length = Gather(s, one)
        b = Unsqueeze(batch, first)  n = Unsqueeze(length, first)
        split = Concat<axis=0>(b, n, two, any)
        heads = Reshape(x, split)
        real = Cast<to=1>(length)
        positions = Range(zero_f, real, one_f)
        wanted = Concat<axis=0>(b, any)
        ones = ConstantOfShape<value=int64[1] {1}>(two)
        is_any = Equal(wanted, any)
        target = Where(is_any, ones, wanted)
        grid = Expand(positions, target)
        repeats = Concat<axis=0>(two, b)
        tiled = Tile(grid, repeats)
    """
    constants = {"zero": 0, "one": 1, "first": [0], "two": [2], "any": [-1]}
    constants |= {"zero_f": 0.0, "one_f": 1.0}
    check(nodes, {"x": noise(3, 5, 4)}, constants, tolerance=EXACT)


def test_empty_tensors(check):
    nodes = """
        a = Concat<axis=0>(x, none)  b = Transpose(none)  c = Reshape(none, shape)
        d = Tile(x, never)  e = Flatten<axis=0>(none)  f = Pad(none, pads)
    """
    constants = {"shape": [-1, 2], "never": [0, 2], "pads": [1, 0, 1, 0]}
    check(nodes, {"x": noise(2, 4), "none": noise(0, 4)}, constants, tolerance=EXACT)


@pytest.mark.parametrize("mode", ["DCR", "CRD"])
def test_blocks_there_and_back(mode, check):
    x = noise(2, 18, 2, 4)
    there = call("DepthToSpace", "x", "y", blocksize=3, mode=mode)
    (y,) = run_onnxruntime(make_model(there, {"x": x}), {"x": x})
    back = call("SpaceToDepth", "y", "z", blocksize=3, mode=mode)
    check(there + back, {"x": x}, outputs=["y", "z"], want=[y, x], opset=28, tolerance=EXACT)


RUN_TIME_SIZES = [
    ("y = Reshape(x, a)", [{"a": [4, 6]}, {"a": [-1, 2]}, {"a": [0, -1]}, {"a": [8, -1]}]),
    ("y = Expand(x, a)", [{"a": [2, 3, 8]}, {"a": [1, 1, 1]}, {"a": [0, 3, 1]}]),
    ("y = Tile(x, a)", [{"a": [2, 1]}, {"a": [0, 3]}]),
    ("y = Pad(x, a)", [{"a": [1, 0, 2, 3]}, {"a": [-1, 2, 0, -3]}]),
    ('y = Pad<mode="reflect">(x, a)', [{"a": [1, 0, 2, 3]}, {"a": [0, 2, 0, -3]}]),
    ("y, z = Split<axis=1>(x, a)", [{"a": [2, 6]}, {"a": [8, 0]}]),
    ("y = ConstantOfShape(a)", [{"a": [2, 3]}, {"a": [0, 1]}]),
    ("y = Slice(x, a, b)", [{"a": [1, -3], "b": [2, INT64.max]}, {"a": [2, 0], "b": [1, -1]}]),
    ("y = Range(a, b, c)", [{"a": 1, "b": 9, "c": 3}, {"a": 5, "b": -2, "c": -2}]),
    ("y = Range(a, b, c)", [{"a": 0.5, "b": 2.0, "c": 0.25}, {"a": 3.0, "b": 1.0, "c": 1.0}]),
    (
        "y = Range(a, b, c)",
        [{"a": np.int32(-2e9), "b": np.int32(2e9), "c": np.int32(1e9)}],
    ),
]


@pytest.mark.parametrize(("nodes", "runs"), RUN_TIME_SIZES, ids=[n for n, _ in RUN_TIME_SIZES])
@pytest.mark.parametrize("target", ["ref", "native"])
def test_sizes_read_at_run_time(nodes, runs, target, tmp_path):
    for number, sizes in enumerate(runs):
        inputs = {"x": noise(3, 8), **{name: as_array(size) for name, size in sizes.items()}}
        model, folder = make_model(nodes, inputs), tmp_path / str(number)
        write_tensors(folder, "input", inputs)
        onnx.save(model, folder / "model.onnx")
        arguments = ["--dynamic", "--data", folder, "--output-dir", folder, "--format", "pb"]
        run_onnxcc("run", folder / "model.onnx", "--on", target, *arguments)
        got = read_tensors(folder, "output")
        assert_matches(got, run_onnxruntime(model, inputs), EXACT, f"{nodes} with {sizes}")


@pytest.mark.parametrize(
    ("nodes", "constant", "message"),
    [
        ("y = Reshape(x, c)", [5, -1], "shape [3, 8] cannot be reshaped"),
        ("y = Reshape(x, c)", [-1, -1], "more than one -1"),
        ("y = Reshape(x, c)", [-2, -12], "out of range"),
        ("y = Reshape(x, c)", [3, 8, 0], "no axis 2 to copy"),
        ("y = Reshape(x, c)", [1] * 13, "13 axes"),
        ("y = Squeeze(x, c)", [0], "squeezed axis"),
        ("y = Unsqueeze(x, c)", [1, -3], "axis 1 is listed twice"),
        ("y = Unsqueeze(x, c)", [3], "axis 3 is out of range"),
        ("y = Transpose<perm=[0]>(x)", [0], "'perm' has 1 elements"),
        ("y = Expand(x, c)", [2, 8], "the extents 3 and 2 do not broadcast"),
        ("y = Tile(x, c)", [2], "'repeats' has 1 elements"),
        ("y = Tile(x, c)", [2**62, 4], "too large"),
        ("y = Slice(x, c, c, c, c)", [0], "step along axis 0 is 0"),
        ("y, z = Split(x, c)", [1, 1], "total of its parts"),
        ("y = Pad(x, c)", [-2, 0, -2, 0], "negative"),
        ("y = Pad(x, c)", [INT64.max, 0, 0, 0], "too large"),
        ('y = Pad<mode="mirror">(x, c)', [0] * 4, "'constant', 'reflect', 'edge' or 'wrap'"),
        ("y = Range(c, c, c)", 0, "'delta' is 0"),
    ],
)
def test_refusals(nodes, constant, message, tmp_path):
    text = f"(float[3,8] x) => (float y) {{ {nodes} }}"
    assert message in refusal(tmp_path, text, {"x": noise(3, 8)}, {"c": constant})


def test_a_squeezed_axis_must_be_one_in_each_run(tmp_path):
    text = (
        "(float[n,1,4] x) => (float y) { axes = Constant<value_ints=[0]>()  y = Squeeze(x, axes) }"
    )
    assert "Squeeze 'y' allows only 1" in refusal(tmp_path, text, {"x": noise(2, 1, 4)})


@pytest.mark.parametrize(
    ("nodes", "message"),
    [
        (
            "s = Concat<axis=0>(less, five)  t = SplitToSequence(x, s)  y = SequenceAt(t, one)",
            "the size of a part is out of range",
        ),
        (
            "s = Concat<axis=0>(n, n, less, less)  y = AffineGrid(x, s)",
            "an extent of the shape is out of range",
        ),
    ],
)
def test_a_formula_of_sizes_may_turn_out_negative(nodes, message, tmp_path):
    sizes = "n = Shape<end=1>(x)  less = Sub(n, five)"
    text = f"(float[n,2,3] x) => (float y) {{ {sizes}  {nodes} }}"
    assert message in refusal(tmp_path, text, {"x": noise(2, 2, 3)}, {"five": [5], "one": 1})
