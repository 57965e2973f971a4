"""The schedules that move data and keep it planar, below, at and above the edges of their tiles."""

import itertools

import numpy as np
import onnx
import pytest

import onnxcc
from tests.harness import make_model, noise, run_onnxcc


def schedules_of(tmp_path, nodes, inputs, constants=None):
    onnx.save(make_model(nodes, inputs, constants), tmp_path / "m.onnx")
    machine = ["--target=x86_64-linux-gnu", "--cpu=x86-64-v3"]
    dump = run_onnxcc(tmp_path / "m.onnx", *machine, "--dump=kernels").stdout
    return [line.split(", ")[1] for line in dump.splitlines() if line.startswith("launch ")]


def test_transposes_of_every_edge(check):
    sizes = [(3, 70), (4, 4), (17, 5), (67, 35), (64, 129)]
    inputs = {f"x{i}": noise(2, *size) for i, size in enumerate(sizes)}
    nodes = " ".join(f"y{i} = Transpose<perm=[0,2,1]>(x{i})" for i in range(len(sizes)))
    check(nodes, inputs)


@pytest.mark.parametrize("dtype", [np.float32, np.uint8, np.int64, np.float16])
def test_every_order_of_three_axes(check, dtype):
    orders = list(itertools.permutations(range(3)))[1:]
    nodes = " ".join(f"y{i} = Transpose<perm={list(order)}>(x)" for i, order in enumerate(orders))
    check(nodes, {"x": noise(5, 19, 6, dtype=dtype)})


def test_operands_that_lie_both_ways(check):
    nodes = """t = Transpose<perm=[0,3,1,2]>(x)  u = Mul(t, scale)  s = Add(u, z)  y = Relu(s)
               r = Reshape(t, flat)  y1 = Add(r, r)"""
    inputs = {"x": noise(2, 5, 7, 21), "z": noise(2, 21, 5, 7)}
    check(nodes, inputs, {"scale": noise(21, 1, 1), "flat": [0, 21, -1]}, outputs=["y", "y1"])


@pytest.mark.parametrize("step", [-3, -1, 2, 3, 5])
def test_a_slice_with_a_small_step_reads_nothing_past_its_last_element(check, step):
    ends = [[0], [1000]] if step > 0 else [[1000], [-1000]]
    constants = {"start": ends[0], "end": ends[1], "axis": [0], "step": [step]}
    check("y = Slice(x, start, end, axis, step)", {"x": noise(31 * abs(step) + 1)}, constants)


@pytest.mark.parametrize("channels", [2, 3, 5, 6])
def test_pixels_of_few_channels(check, channels):
    nodes = """a = Add(x, bias)  y = Transpose<perm=[2,0,1]>(a)  y1 = Mul(x, bias)
               y2 = Transpose<perm=[1,2,0]>(planes)"""
    inputs = {"x": noise(9, 23, channels), "planes": noise(channels, 9, 23)}
    check(nodes, inputs, {"bias": noise(channels)})


@pytest.mark.parametrize("factor", [2, 3])
def test_a_nearest_resize_of_planes(check, factor):
    check("y = Resize(x, , scales)", {"x": noise(1, 2, 5, 37)}, {"scales": [1.0, 1, 2, factor]})


ON_PLANES = {
    "one channel": ("Conv<pads=[1,2,0,1]>", (2, 1, 11, 70), (1, 1, 3, 4)),
    "many outputs": ("Conv<strides=[5], pads=[3,9]>", (1, 1, 5400), (13, 1, 10)),
    "groups": ("Conv<group=3, dilations=[2,3], pads=[2,3,2,3]>", (1, 6, 9, 33), (15, 2, 3, 3)),
    "depthwise": ("Conv<group=5, strides=[2,2], pads=[1,1,1,1]>", (2, 5, 21, 67), (5, 1, 3, 3)),
    "volumes": ("Conv<group=2, pads=[1,0,1,1,2,1]>", (1, 2, 3, 4, 18), (4, 1, 2, 3, 3)),
    "a long filter": ("Conv<pads=[70,70]>", (1, 2, 40), (1, 2, 129)),
    "maxima": ("MaxPool<kernel_shape=[3,3], strides=[2,2], pads=[1,1,1,1]>", (1, 9, 9, 65), None),
    "means": ("AveragePool<kernel_shape=[3], strides=[3], pads=[1,2]>", (2, 3, 100), None),
}


@pytest.mark.parametrize("name", ON_PLANES)
def test_windows_on_planes(check, name):
    op, x, w = ON_PLANES[name]
    nodes = f"c = {op}({'x, w' if w else 'x'})  y = Relu(c)"
    check(nodes, {"x": noise(*x)}, {"w": noise(*w)} if w else {})


@pytest.mark.parametrize("name", ON_PLANES)
def test_a_lone_window_pays_for_no_transpose(tmp_path, name):
    op, x, w = ON_PLANES[name]
    nodes = f"c = {op}({'x, w' if w else 'x'})  y = Relu(c)"
    (schedule,) = schedules_of(tmp_path, nodes, {"x": noise(*x)}, {"w": noise(*w)} if w else {})
    assert "on planes" in schedule


def test_a_large_maximum_is_taken_along_each_axis(check):
    nodes = "y = MaxPool<kernel_shape=[5,7], pads=[2,3,1,3], dilations=[2,1]>(x)"
    check(nodes, {"x": noise(1, 20, 13, 12)})


@pytest.mark.parametrize("depth", [31, 32, 67, 200])
def test_products_with_few_columns_or_rows(check, depth):
    nodes = """y = MatMul(x, one)  y1 = MatMul(x, three)  y2 = Gemm<transB=1>(two, x)
               y3 = MatMul(left, column)"""
    inputs = {"x": noise(37, depth), "two": noise(2, depth), "column": noise(depth, 1)}
    check(nodes, inputs, {"one": noise(depth), "three": noise(depth, 3), "left": noise(9, depth)})


def test_a_convolution_to_few_channels_after_another(check):
    nodes = "a = Conv(x, v)  r = Relu(a)  y = Conv<pads=[1,1,0,1], strides=[1,2]>(r, w)"
    check(nodes, {"x": noise(2, 9, 6, 7)}, {"v": noise(37, 9, 1, 1), "w": noise(2, 37, 3, 3)})


@pytest.mark.parametrize("dtype", [np.float64, np.int32, np.int64])
def test_products_of_other_types(check, dtype):
    inputs = {"a": noise(2, 13, 9, dtype=dtype), "b": noise(9, 75, dtype=dtype)}
    inputs["c"] = noise(2, 9, 3, dtype=dtype)
    check("y = MatMul(a, b)  y1 = MatMul(a, c)", inputs)


def test_normalizations_between_convolutions_stay_channels_last(check, tmp_path):
    nodes = """a = Conv(x, w)  g = Reshape(a, groups)  n = InstanceNormalization(g, gain, shift)
        shape = Shape(a)  b = Reshape(n, shape)  c = Conv(b, w)
        i = InstanceNormalization(c, each, each)  s = Softmax<axis=2>(i)  y = Conv(s, w)"""
    inputs = {"x": noise(2, 24, 5, 7) + 3}
    constants = {"w": noise(24, 24, 1, 1), "groups": [0, 4, -1], "each": noise(24)}
    constants |= {"gain": noise(4), "shift": noise(4, seed=1)}
    check(nodes, inputs, constants)
    assert schedules_of(tmp_path, nodes, inputs, constants).count("transpose") == 1


@pytest.mark.parametrize("length", [2, 3, 7, 16])
def test_many_short_rows(check, length):
    nodes = "y = Softmax(x)  y1 = ArgMax<axis=1>(x)  y2 = ReduceL2(x, last)  y3 = LogSoftmax(x)"
    check(nodes, {"x": noise(2051, length)}, {"last": [1]})


@pytest.mark.parametrize("last_wins", [0, 1])
def test_ties_in_a_long_arg_reduction(check, last_wins):
    nodes = " ".join(
        f"y{i} = {op}<axis=1, select_last_index={last_wins}>(x)"
        for i, op in enumerate(["ArgMax", "ArgMin"])
    )
    check(nodes, {"x": np.round(noise(5, 4133))})


def test_columns_that_span_several_axes(check):
    nodes = "y = ReduceSum(x, first)  y1 = ReduceMax(x, first)"
    check(nodes, {"x": noise(131, 9, 37)}, {"first": [0]})


def test_python_writes_a_large_open_output_to_the_callers_array():
    """Each result must be the caller's own, also when its size changes or the data decide it."""
    model = make_model(
        "(float[n] x) => (float[m] y) { keep = Less(zero, x)  y = Compress(x, keep) }",
        constants={"zero": np.float32(0)},
    )
    session, size = onnxcc.compile(model), 50000
    given = [abs(noise(size, seed=1)), abs(noise(size, seed=2)), noise(size), abs(noise(2 * size))]
    results = [session.run(None, {"x": x})[0] for x in given]
    for x, y in zip(given, results, strict=True):
        np.testing.assert_array_equal(y, x[x > 0], strict=True)


@pytest.mark.parametrize("taps", [17, 24, 31])
def test_a_long_depthwise_filter_between_convolutions(check, taps):
    nodes = "a = Conv(x, v)  d = Conv<group=20, pads=[15,9], dilations=[2]>(a, w)  y = Conv(d, v)"
    check(nodes, {"x": noise(1, 20, 83)}, {"v": noise(20, 20, 1), "w": noise(20, 1, taps)})


def test_running_sums_across_many_columns(check):
    check("y = CumSum(x, axis)", {"x": noise(2, 5, 301)}, {"axis": 1})


def test_taps_that_read_only_padding(check):
    nodes = """y = Conv<dilations=[9,2], pads=[9,2,9,2]>(x, w)
               y1 = Conv<strides=[6,1], pads=[4,0,0,0]>(x, v)"""
    check(nodes, {"x": noise(2, 3, 4, 7)}, {"w": noise(5, 3, 3, 3), "v": noise(5, 3, 7, 7)})
