"""Winograd's method: when it is chosen, its error, and that outputs feel only what they read."""

import platform
import re

import numpy as np
import onnx
import pytest

import onnxcc
from tests.codegen.test_schedules import AVX2, Many
from tests.harness import (
    Tolerance,
    assert_matches,
    make_model,
    noise,
    read_tensors,
    run_onnxcc,
    write_tensors,
)
from tests.harness.programs import build, compile_model, execute


def winograd():
    many = Many()
    for c, n, h, w, pads in [
        (24, 40, 13, 18, [1] * 4),
        (64, 64, 4, 4, [1, 0, 2, 1]),
        (64, 64, 6, 5, [1] * 4),
    ]:
        nodes = f"c# = Conv<pads={pads}>(x#, w#, b#)  y# = Relu(c#)"
        many.add(nodes, {"x": noise(2, c, h, w)}, {"w": noise(n, c, 3, 3), "b": noise(n)})
    for c, n, h, w, pads in [(48, 50, 23, 30, [1, 0, 1, 1]), (64, 64, 20, 19, [0, 1, 1, 1])]:
        nodes = f"y# = Conv<pads={pads}, strides=[2, 2]>(x#, w#)"
        many.add(nodes, {"x": noise(1, c, h, w)}, {"w": noise(n, c, 3, 3)})
    return many


def test_winograd(check):
    winograd().check(check)


def test_winograd_from_halves(check):
    many = winograd()
    many.constants = {name: np.float32(np.float16(w)) for name, w in many.constants.items()}
    check(many.model(), many.inputs, options=["--weights=f16"])


def test_winograd_is_chosen_unless_exact(tmp_path):
    (tmp_path / "m.onnx").write_bytes(winograd().model().SerializeToString())
    listing = run_onnxcc("inspect", tmp_path / "m.onnx", *AVX2).stdout
    assert set(re.findall(r"winograd F\((.,.)", listing)) == {"2,3", "4,3", "2,2", "4,2"}
    for flag in ["--exact", "--no-winograd"]:
        assert "winograd F(" not in run_onnxcc("inspect", tmp_path / "m.onnx", flag).stdout


def test_a_dynamic_batch_gets_the_method_that_suits_one_image(tmp_path):
    graph = "(float[n, 512, 7, 7] x) => (float[n, 512, 7, 7] y) { y = Conv<pads=[1,1,1,1]>(x, w) }"
    onnx.save(make_model(graph, constants={"w": noise(512, 512, 3, 3)}), tmp_path / "m.onnx")
    for options, side in [([], 2), (["--dim=n=1"], 2), (["--dim=n=16..32"], 4)]:
        options += AVX2
        assert f"winograd F({side}," in run_onnxcc("inspect", tmp_path / "m.onnx", *options).stdout


def test_heavy_weights_are_read_once_and_ahead_of_time(tmp_path):
    """Each panel is one task. Its two tiles each fetch half of every row of the next one."""
    graph = "(float[1, 512, 7, 7] x) => (float[1, 512, 7, 7] y) { y = Conv<pads=[1,1,1,1]>(x, w) }"
    onnx.save(make_model(graph, constants={"w": noise(512, 512, 3, 3)}), tmp_path / "m.onnx")
    avx512 = ["--target=x86_64-linux-gnu", "--cpu=znver4"]
    ir = run_onnxcc(tmp_path / "m.onnx", *avx512, "--dump=kernels").stdout
    columns = int(re.search(r"winograd F\(2,3\) 8x(\d+)", ir)[1])
    assert int(re.search(r"conv_\d\(.* tasks (\d+)", ir)[1]) == np.ceil(512 / columns)
    assert ir.count(" prefetch ") == columns / 16  # The lines of a row, in a trip of two steps.


DILATED = """y = Conv<dilations=[2,2], pads=[2,2,2,2]>(x, w)
    y1 = Conv<dilations=[5,3], pads=[7,0,1,3]>(x, w)
    y2 = Conv<dilations=[1,12], pads=[1,12,1,12]>(x, w)"""


def test_dilated_filters(check):
    check(DILATED, {"x": noise(1, 32, 21, 35)}, {"w": noise(32, 32, 3, 3)})


VOLUMES = """y = Conv<pads=[1,1,1,1,1,1]>(x, w)
    y1 = Conv<strides=[2,1,1], pads=[4,0,1,0,2,1]>(x, w)
    y2 = Conv<dilations=[1,2,2], pads=[0,2,2,3,2,2]>(x, w)"""


@pytest.mark.parametrize("slices", [1, 3])
def test_filters_of_volumes(check, slices):
    check(VOLUMES, {"x": noise(2, 20, 4, 13, 18)}, {"w": noise(32, 20, slices, 3, 3)})


LINES = """y = Conv<pads=[3,3]>(x, w)  y1 = Conv<dilations=[3], pads=[40,2]>(x, w)
    y2 = Conv<dilations=[5]>(x, w)"""


@pytest.mark.parametrize("taps", [3, 7, 11])
def test_filters_of_lines(check, taps):
    check(LINES, {"x": noise(2, 24, 601)}, {"w": noise(128, 24, taps)})


@pytest.mark.parametrize(
    ("text", "image", "window"),
    [(LINES, [700], [11]), (DILATED, [21, 35], [3, 3]), (VOLUMES, [3, 21, 35], [3, 3, 3])],
    ids=["1d", "2d", "3d"],
)
def test_an_outlier_stays_in_its_windows(text, image, window, tmp_path):
    x, w = noise(1, 64, *image), noise(128, 64, *window)
    pixels = x.reshape(64, -1)
    pixels[:, 0], pixels[3, 104], pixels[5, 201], pixels[:, -140:] = -9999, np.nan, np.inf, 0
    model = make_model(text, {"x": x}, {"w": w})
    onnx.save(model, tmp_path / "m.onnx")
    assert run_onnxcc(tmp_path / "m.onnx", "--dump=kernels").stdout.count(", winograd") == 3
    direct = onnxcc.compile(model, no_winograd=True).run(None, {"x": x})
    for got, want in zip(onnxcc.compile(model).run(None, {"x": x}), direct, strict=True):
        np.testing.assert_allclose(got, want, rtol=1e-3, atol=2e-3)
        np.testing.assert_array_equal(got[want == 0], 0)


def test_an_outlier_under_a_weight_of_zero_leaves_a_line_alone():
    x, w = noise(1, 24, 600), noise(128, 24, 11)
    x[0, :, 100::101], w[..., 1] = -1e6, 0
    model = make_model("y = Conv(x, w)", {"x": x}, {"w": w})
    got, want = (onnxcc.compile(model, no_winograd=no).run(None, {"x": x}) for no in (False, True))
    np.testing.assert_allclose(got[0][..., 99::101], want[0][..., 99::101], atol=2e-3)


def convolve_in_doubles(x, w, stride):
    windows = np.lib.stride_tricks.sliding_window_view(np.float64(x), (3, 3), (2, 3))
    windows = windows[:, :, ::stride, ::stride]
    return np.einsum("nchwij,kcij->nkhw", windows, np.float64(w), optimize=True)


HARD_FOR_WINOGRAD = {
    "noise": lambda x, w: (x, w),
    "an offset that the filters cancel": lambda x, w: (x + 100, w - w.mean((2, 3), keepdims=True)),
    "nothing cancels": lambda x, w: (abs(x), abs(w)),
    "a checkerboard": lambda x, w: ((-1.0) ** np.indices(x.shape)[2:].sum(0) + x / 100, abs(w)),
    "one channel outweighs the rest": lambda x, w: (
        x,
        w * 1e4 ** (np.arange(w.shape[1]) == 5)[:, None, None],
    ),
}


@pytest.mark.parametrize("kind", HARD_FOR_WINOGRAD)
@pytest.mark.parametrize(
    ("channels", "size", "stride"), [(256, 8, 1), (64, 34, 1), (128, 21, 2), (64, 65, 2)]
)
def test_the_error_of_winograd_is_bounded(kind, channels, size, stride, tmp_path):
    """In units of 2^-23 of the largest sum of the terms' magnitudes."""
    x, w = noise(1, channels, size, size), noise(256, channels, 3, 3)
    x, w = map(np.float32, HARD_FOR_WINOGRAD[kind](x, w))
    nodes = f"y = Conv<strides={[stride] * 2}>(x, w)"
    onnx.save(make_model(nodes, {"x": x}, {"w": w}), tmp_path / "m.onnx")
    method = re.search(r"winograd F\((.,.)", run_onnxcc("inspect", tmp_path / "m.onnx").stdout)[1]
    (y,) = onnxcc.compile(tmp_path / "m.onnx").run(None, {"x": x})
    error = abs(y - convolve_in_doubles(x, w, stride)).max()
    error /= convolve_in_doubles(abs(x), abs(w), stride).max()
    print(f"F({method}): {error * 2**23:.1f}")
    assert error <= {"2,3": 16, "4,3": 128, "2,2": 16, "4,2": 64}[method] * 2.0**-23


@pytest.mark.parametrize("factor", [1e-36, 1e36, np.inf])
def test_extreme_filters_are_convolved_directly(factor, tmp_path):
    x, w = noise(1, 16, 20, 20), noise(16, 16, 3, 3)
    for scale in [1, factor]:
        onnx.save(make_model("y = Conv(x, w)", {"x": x}, {"w": w * scale}), tmp_path / "m.onnx")
        assert ("winograd F(" in run_onnxcc("inspect", tmp_path / "m.onnx").stdout) == (scale == 1)


def methods(model, folder, *options):
    onnx.save(model, folder / "m.onnx")
    listing = run_onnxcc("inspect", folder / "m.onnx", *options).stdout
    return re.findall(r"winograd F\((.,.)", listing)


def with_holes(x):
    x[..., 5:11, 4:9] = x[..., -4:, :] = 0


def with_pixels(value):
    def spoil(x):
        random = np.random.RandomState(0)
        for _ in range(1 + x[0, 0].size // 90):
            x[tuple(random.randint(x.shape))] = value

    return spoil


def with_region(value):
    def spoil(x):
        x[..., : x.shape[2] // 2, 3:] = value

    return spoil


def with_a_dim_region(x):
    x[..., : x.shape[2] // 2, 3:] *= 1e-25


def with_a_value_hidden_by_another_unit(x):
    x[:, 0] += 1e5  # Metres, say, which get small weights.
    x[:, 1, 3::9, 2::7] = -9999


SPOILERS = [
    with_holes,
    *map(with_pixels, [np.nan, -np.nan, np.inf, -np.inf, -9999, 1e20]),
    *map(with_region, [np.nan, -9999, -3.4e38]),
    with_a_dim_region,
    with_a_value_hidden_by_another_unit,
]
# The last has outputs that read padding alone.
SPOILED_LAYERS = [
    (24, 40, 13, 18, 1, [1] * 4),
    (64, 64, 2, 10, 1, [1, 0, 1, 2]),
    (48, 50, 23, 30, 2, [1, 0, 1, 1]),
    (64, 64, 20, 19, 2, [0, 1, 1, 1]),
    (19, 32, 14, 15, 1, [4, 3, 6, 5]),
]


@pytest.mark.parametrize(
    "options",
    [
        [],
        ["--weights=f16"],
        ["--dynamic"],
        ["--on=wasm"],
        pytest.param(["--on=wasm", "--weights=f16"], marks=pytest.mark.full),
        pytest.param(["--on=c", "--cpu=native"], marks=pytest.mark.full),
    ],
    ids=" ".join,
)
def test_the_error_of_an_output_follows_from_its_own_window(options, tmp_path):
    """Each image of the batch is spoiled in another way. A window of zeros must give zero."""
    many, truths = Many(), []
    for channels, columns, height, width, stride, pads in SPOILED_LAYERS:
        x = noise(len(SPOILERS), channels, height, width)
        for spoil, image in zip(SPOILERS, x, strict=True):
            spoil(image[None])
        w = noise(columns, channels, 3, 3) / 1024
        w[:, 0] /= 1024
        w[::2, :, 1, 1] = 0  # An outlier there must not reach the output through other taps.
        w = np.float32(np.float16(w))
        many.add(f"y# = Conv<pads={pads}, strides={[stride] * 2}>(x#, w#)", {"x": x}, {"w": w})
        x = np.pad(x, [(0, 0), (0, 0), pads[0::2], pads[1::2]])
        with np.errstate(all="ignore"):
            truths.append([convolve_in_doubles(f(x), f(w), stride) for f in (np.array, abs)])
    model = many.model()
    if "--dynamic" in options:
        for value in model.graph.input:
            for axis in (0, 2, 3):
                value.type.tensor_type.shape.dim[axis].dim_param = f"{value.name}_{axis}"
    assert len(methods(model, tmp_path, *(o for o in options if o != "--dynamic"))) >= 3
    write_tensors(tmp_path, "input", many.inputs)
    run_onnxcc(
        "run",
        tmp_path / "m.onnx",
        *options,
        "--data",
        tmp_path,
        "--output-dir",
        tmp_path,
        "--format=pb",
    )
    for got, (want, magnitude) in zip(read_tensors(tmp_path, "output"), truths, strict=True):
        is_finite = np.isfinite(want)
        assert_matches([np.float64(got[~is_finite])], [want[~is_finite]], Tolerance())
        assert (abs(got[is_finite] - want[is_finite]) <= 2e-5 * magnitude[is_finite]).all()


def test_every_method_meets_spoiled_images(tmp_path):
    many = Many()
    for channels, columns, height, width, stride, pads in SPOILED_LAYERS:
        x, w = noise(len(SPOILERS), channels, height, width), noise(columns, channels, 3, 3)
        many.add(f"y# = Conv<pads={pads}, strides={[stride] * 2}>(x#, w#)", {"x": x}, {"w": w})
    assert set(methods(many.model(), tmp_path, *AVX2)) == {"2,3", "4,3", "2,2", "4,2"}


DESIGNED_FILTERS = {
    "one value": np.full((32, 32, 3, 3), 1 / 9),
    "whole numbers": np.round(noise(32, 32, 3, 3) * 20),
    "a few values": np.sign(noise(32, 32, 1, 1)) * noise(3, 3),
    "each channel on its own": np.eye(32)[..., None, None] * noise(32, 1, 3, 3),
}


@pytest.mark.parametrize("kind", DESIGNED_FILTERS)
def test_designed_filters_are_convolved_directly(kind, tmp_path):
    constants = {"w": np.float32(DESIGNED_FILTERS[kind])}
    assert not methods(
        make_model("y = Conv(x, w)", {"x": noise(1, 32, 24, 24)}, constants), tmp_path
    )


@pytest.mark.parametrize(
    ("tail", "is_direct"),
    [
        ("y = Greater(c, k)", True),
        ("s = Mul(c, k)  r = Relu(s)  y = Floor(r)", True),
        ("y = Cast<to=2>(c)", True),
        ("p = MaxPool<kernel_shape=[2,2]>(c)  y = Equal(p, k)  z = Neg(c)", True),
        ("y = LeakyRelu(c)", False),
        ("y = Elu(c)", False),
        ("s = Sigmoid(c)  y = Greater(s, k)", False),
    ],
)
def test_what_decides_a_threshold_is_convolved_directly(tail, is_direct, tmp_path):
    constants = {"w": noise(32, 32, 3, 3), "k": 0.5}
    model = make_model(f"c = Conv(x, w)  {tail}", {"x": noise(1, 32, 24, 24)}, constants)
    assert bool(methods(model, tmp_path)) != is_direct


def test_an_empty_image_is_never_read(tmp_path):
    """Padding alone makes the outputs, of floats and of integers."""
    graph = """(float[1, 32, h, w] x, uint8[1, 64, h, w] q) => (float y, int32 z) {
        y = Conv<pads=[2,2,2,2]>(x, f, bias)  z = ConvInteger<pads=[2,2,2,2]>(q, i) }"""
    constants = {"f": noise(32, 32, 3, 3), "bias": np.full(32, 7, "f4")}
    model = make_model(graph, constants=constants | {"i": noise(64, 64, 3, 3, dtype=np.uint8)})
    for output in model.graph.output:
        output.type.tensor_type.ClearField("shape")
    options = ["--cpu=x86-64"] if platform.machine() == "x86_64" else []
    assert len(methods(model, tmp_path, *options)) == 1 + bool(options)
    source = """#include "m.h"
    int main(void) {
        onnxcc_session *session;
        CHECK(!onnxcc_session_create(m_describe(), NULL, &session));
        for (int64_t h = 0; h <= 8; h += 8) {
            int64_t x[] = {1, 32, h, 8 - h}, q[] = {1, 64, h, 8 - h};
            onnxcc_tensor in[] = {{ONNXCC_FLOAT32, 4, x, NULL}, {ONNXCC_UINT8, 4, q, NULL}};
            onnxcc_tensor out[2] = {0};
            CHECK(!onnxcc_session_run(session, in, out));
            CHECK(out[0].bytes == 32 * 20 * 4 && out[1].bytes == 64 * 20 * 4);
            for (int i = 0; i < 32 * 20; i++)
                CHECK(((float *)out[0].data)[i] == 7 && !((int32_t *)out[1].data)[2 * i]);
        }
        onnxcc_session_destroy(session);
    }"""
    execute(build(tmp_path, source, compile_model(model, tmp_path / "m.so", *options)))
