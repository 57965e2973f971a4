"""Kernels that run in strips: which do, and that each line is right whoever makes it."""

import re

import numpy as np
import onnx
import pytest

import onnxcc
from tests.codegen.test_schedules import AVX2
from tests.harness import (
    CLOSE,
    RefusedError,
    assert_matches,
    make_model,
    noise,
    run_onnxcc,
    run_onnxruntime,
    write_case,
)
from tests.harness.targets import WASM_TARGET, Setting, run_case


class Chain:
    """Random layers of an image network, each on the result of the one before."""

    def __init__(self, seed):
        self.random = np.random.RandomState(seed)
        self.nodes, self.constants, self.last, self.channels = [], {}, "x", 3
        self.strides_left = 2
        self.conv(self.pick(16, 24, 35), 3)
        layers = [self.pointwise, self.dense, self.depthwise, self.pool, self.residual, self.gate]
        for _ in range(5):
            self.pick(*layers, self.mixer)()
        self.model = make_model("\n".join(self.nodes), {"x": noise(1, 3, 9, 9)}, self.constants)

    def pick(self, *choices):
        return choices[self.random.randint(len(choices))]

    def add(self, operator, *inputs):
        names = [self.last, *(x if isinstance(x, str) else self.constant(x) for x in inputs)]
        self.last = f"t{len(self.nodes)}"
        self.nodes.append(f"{self.last} = {operator}({', '.join(names)})")

    def constant(self, array):
        self.constants[f"c{len(self.constants)}"] = array
        return f"c{len(self.constants) - 1}"

    def weights(self, *shape):
        return noise(*shape, seed=len(self.nodes)) / np.float32(np.sqrt(np.prod(shape[1:])))

    def window(self, size, keeps_size, dilation=1):
        """Its pads make up for the whole of its reach, so that no image is too small."""
        stride = 1 if keeps_size or not self.strides_left else self.pick(1, 1, 2)
        self.strides_left -= stride > 1
        reach = (size - 1) * dilation
        top = self.pick(reach // 2, self.random.randint(reach + 1))
        pads = [top, reach // 2, reach - top, reach - reach // 2]
        return f"kernel_shape={[size] * 2}, pads={pads}, strides={[stride] * 2}"

    def conv(self, columns, size, groups=1, keeps_size=False):
        dilation = self.pick(1, 1, 1, 2)
        window = self.window(size, keeps_size, dilation)
        filter_ = self.weights(columns, self.channels // groups, size, size)
        operator = f"Conv<{window}, dilations={[dilation] * 2}, group={groups}>"
        self.add(operator, filter_, noise(columns))
        self.add(self.pick("Relu", "Tanh"))
        self.channels = columns

    def pointwise(self):
        self.conv(self.pick(16, 21, 48), 1)

    def dense(self):
        self.conv(self.pick(16, 20), self.pick(2, 3, 3))

    def depthwise(self):
        self.conv(self.channels, self.pick(3, 5), self.channels)

    def pool(self):
        self.add(f"MaxPool<{self.window(self.pick(2, 3), False)}>")

    def residual(self):
        skipped, channels = self.last, self.channels
        self.conv(32, 1, keeps_size=True)
        self.conv(32, 3, self.pick(1, 32), keeps_size=True)
        self.conv(channels, 1, keeps_size=True)
        self.add("Add", skipped)

    def gate(self):
        gated = self.last
        self.add("GlobalAveragePool")
        self.add("Sigmoid")
        self.add("Mul", gated)

    def mixer(self):
        self.add("Transpose<perm=[0, 2, 3, 1]>")
        self.add("LayerNormalization<epsilon=0.1>", noise(self.channels))
        self.add("MatMul", self.weights(self.channels, self.channels))
        self.add("Transpose<perm=[0, 3, 1, 2]>")


def save(model, shape, path):
    """A string in the shape is a dynamic dimension."""
    for dimension, size in zip(model.graph.input[0].type.tensor_type.shape.dim, shape, strict=True):
        setattr(dimension, "dim_param" if isinstance(size, str) else "dim_value", size)
    for output in model.graph.output:
        output.type.tensor_type.ClearField("shape")
    onnx.save(model, path)
    return path


def schedules(path, *options):
    listing = run_onnxcc("inspect", path, *options).stdout
    return [
        re.sub(r" (F\(.*?\) )?\d+x\d+", "", line)
        for line in re.findall(r"strips of .*?  ", listing)
    ]


def assert_right_on_any_threads(model, path, shapes):
    assert schedules(path)
    run_onnxcc(path, "-o", path.with_suffix(".so"))
    sessions = [onnxcc.load(path.with_suffix(".so"), threads=n) for n in (1, 2, 7)]
    for shape in shapes:
        feeds = {"x": noise(*shape)}
        results = [session.run(None, feeds) for session in sessions]
        assert_matches(results[0], run_onnxruntime(model, feeds), CLOSE, str(shape))
        assert len({result[0].tobytes() for result in results}) == 1


def seeds(count):
    """The first few run by default."""
    return [pytest.param(i, marks=[pytest.mark.full] * (i >= count)) for i in range(15 * count)]


@pytest.mark.parametrize("seed", seeds(4))
def test_random_chains_of_any_size(seed, tmp_path):
    model = Chain(seed).model
    path = save(model, ["n", 3, "height", "width"], tmp_path / "m.onnx")
    sizes = [(1, 1, 1), (3, 2, 9), (2, 7, 5), (1, 16, 16), (2, 45, 23), (1, 131, 50)]
    assert_right_on_any_threads(model, path, [(n, 3, h, w) for n, h, w in sizes])


@pytest.mark.parametrize("seed", seeds(2))
def test_random_chains_of_a_fixed_size(seed, tmp_path):
    model, shape = Chain(100 + seed).model, (1 + seed % 2, 3, 768 + seed % 5, 208 - seed % 3)
    assert_right_on_any_threads(model, save(model, shape, tmp_path / "m.onnx"), [shape])


@pytest.mark.parametrize("seed", seeds(1))
def test_random_chains_in_webassembly(seed, tmp_path):
    model, x = Chain(200 + seed).model, noise(1, 3, 500 + seed, 150)
    assert schedules(save(model, x.shape, tmp_path / "m.onnx"), "--on", "wasm")
    want = run_onnxruntime(model, {"x": x})
    case = write_case(tmp_path / "case", model, [([x], want)], CLOSE)
    run_case(case, Setting(WASM_TARGET, "fixed"), tmp_path / "case")


@pytest.mark.parametrize(
    "last",
    [
        "y = Conv<pads=[0, 0, 5, 0]>(r, narrow)",
        "y = Conv<pads=[0, 0, 2, 2], strides=[2, 2]>(r, narrow)",
        "y = Conv<pads=[0, 1, 9, 1], group=64>(r, row)",
        "y = ConvTranspose<strides=[2, 2], output_padding=[1, 1]>(r, back)",
        "p = Pad(r, below)  y = AveragePool<kernel_shape=[1, 2]>(p)",
    ],
)
def test_padding_below_a_window_of_one_line(last, tmp_path):
    weights = {"wide": (64, 3, 1, 1), "narrow": (16, 64, 1, 1), "row": (64, 1, 1, 3)}
    constants = {
        name: noise(*shape) for name, shape in (weights | {"back": (64, 16, 2, 2)}).items()
    }
    constants["below"] = [0] * 6 + [3, 0]
    nodes = f"t = Conv(x, wide)  r = Relu(t)  {last}"
    model = make_model(nodes, {"x": noise(1, 3, 129, 129)}, constants)
    path = save(model, [1, 3, 129, 129], tmp_path / "m.onnx")
    assert_right_on_any_threads(model, path, [(1, 3, 129, 129)])


def test_scratch_that_would_overflow_webassembly_is_refused(tmp_path):
    """The tensors are small, but each of the filter's 256 lines is staged at the full width."""
    nodes = "y = Conv<pads=[255, 0, 0, 0]>(x, w)"
    model = make_model(nodes, {"x": noise(1, 1, 1, 9)}, {"w": noise(4, 1, 256, 1)})
    path = save(model, [1, 1, "height", "width"], tmp_path / "m.onnx")
    np.save(tmp_path / "x.npy", np.zeros((1, 1, 1, 1 << 22), np.float32))
    options = ["--on", "wasm", "--dynamic", "--input", f"x={tmp_path / 'x.npy'}"]
    with pytest.raises(RefusedError, match="1 GiB of scratch"):
        run_onnxcc("run", path, *options, "--output-dir", tmp_path)


BLOCK = """
    t = Transpose<perm=[0, 3, 1, 2]>(x)  e = Conv(t, expand)  r = Relu(e)
    d = Conv<group=96, pads=[1, 1, 1, 1]>(r, depthwise)  p = Conv(d, project)  s = Add(p, t)
    y = Transpose<perm=[0, 2, 3, 1]>(s)"""


def block(size, folder, outputs=("y",)):
    weights = {"expand": (96, 16, 1, 1), "depthwise": (96, 1, 3, 3), "project": (16, 96, 1, 1)}
    constants = {name: noise(*shape) for name, shape in weights.items()}
    model = make_model(BLOCK, {"x": noise(1, size, size, 16)}, constants, outputs=outputs)
    onnx.save(model, folder / "m.onnx")
    return folder / "m.onnx"


def test_what_a_chain_passes_on_takes_no_workspace(tmp_path):
    path = block(112, tmp_path)
    assert schedules(path, *AVX2) == ["strips of conv, depthwise, conv  "]
    kilobytes = re.search(r"workspace +([\d.]+) kB", run_onnxcc("inspect", path, *AVX2).stdout)
    assert float(kilobytes[1]) < 112 * 112 * 96 * 4 / 1000 / 16


def test_what_fits_the_cache_is_not_cut(tmp_path):
    assert not schedules(block(14, tmp_path))


def test_a_value_that_others_need_ends_a_chain(tmp_path):
    assert schedules(block(112, tmp_path, ["y", "d"]), *AVX2) == ["strips of conv, depthwise  "]


def test_verify_takes_a_chain_as_one_kernel(tmp_path):
    run_onnxcc("verify", block(112, tmp_path), "--on", "native", "--report", tmp_path / "r.html")
