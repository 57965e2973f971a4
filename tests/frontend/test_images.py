"""--image and --image-output, against numpy around ONNX Runtime."""

import json

import numpy as np
import onnx
import pytest
from PIL import Image

import onnxcc
from tests.harness import (
    assert_matches,
    make_model,
    noise,
    run_onnxcc,
    run_onnxruntime,
)

BYTES = {"gray": 1, "rgb": 3, "rgba": 4}
LUMA = np.array([0.299, 0.587, 0.114])
MEAN, STD = np.array([0.485, 0.456, 0.406]), np.array([0.229, 0.224, 0.225])
IMAGENET = "mean=0.485,0.456,0.406:std=0.229,0.224,0.225"

# The model's layout and channels, the format, and whether the model has blue first.
FORMS = [
    *(("nchw", channels, pixels, False) for channels in (1, 3) for pixels in BYTES),
    ("nchw", 3, "rgba", True),
    ("nhwc", 3, "rgba", False),
    ("nhwc", 3, "rgb", True),
    ("nhwc", 3, "gray", True),
    ("nhwc", 1, "rgba", False),
    ("chw", 3, "rgba", True),
    ("hwc", 3, "rgb", False),
    ("nhw", 1, "rgba", False),
    ("hw", 1, "gray", False),
]
SIZES = [(2, 5, 19), (1, 7, 36)]


def random_pixels(*shape):
    return np.random.RandomState(sum(shape)).randint(0, 256, shape).astype(np.uint8)


def in_layout(nhwc, layout):
    """A layout without a batch takes the first picture."""
    return np.ascontiguousarray(
        np.einsum(f"nhwc->{layout}", nhwc if "n" in layout else nhwc[:1])
    ).astype(np.float32)


def without_batch(nhwc, layout):
    return nhwc if "n" in layout else nhwc[0]


def scaling(channels):
    return (MEAN, STD, IMAGENET) if channels == 3 else (0.5, 0.25, "mean=0.5:std=1/4")


def to_model(pixels, channels, bgr):
    colors = pixels[..., :3].astype(np.float64)
    if channels == 1 and colors.shape[-1] == 3:
        colors = colors @ LUMA[:, None]
    mean, std, _ = scaling(channels)
    return ((colors[..., ::-1] if bgr else colors) / 255 - mean) / std


def to_pixels(values, pixels, bgr):
    """Not yet rounded."""
    mean, std, _ = scaling(values.shape[-1])
    colors = np.clip((values * std + mean) * 255, 0, 255)
    colors = colors[..., ::-1] if bgr else colors
    if pixels == "gray":
        return colors @ LUMA[:, None] if colors.shape[-1] == 3 else colors
    result = np.full((*colors.shape[:-1], BYTES[pixels]), 255.0)
    result[..., :3] = colors
    return result


def forms_model(shapes):
    """Copies an input of each form to an output; `shapes` declares the batch, height and width."""
    declared = []
    for layout, channels, _, _ in FORMS:
        extents = dict(zip("nhwc", [*shapes, channels], strict=True))
        declared.append("float[" + ",".join(str(extents[axis]) for axis in layout) + "]")
    inputs, outputs = (
        ", ".join(f"{shape} {name}{i}" for i, shape in enumerate(declared)) for name in "xy"
    )
    nodes = " ".join(f"y{i} = Identity(x{i})" for i in range(len(FORMS)))
    return make_model(f"({inputs}) => ({outputs}) {{ {nodes} }}")


def forms_flags(flag, name):
    return [
        f"{flag}={name}{i}:{pixels}:{scaling(channels)[2]}{':bgr' * bgr}"
        for i, (_, channels, pixels, bgr) in enumerate(FORMS)
    ]


@pytest.fixture
def size(setting):
    return SIZES[setting.shapes == "symbolic"]


def assert_rounds(got, exact):
    """Either neighbour will do only where the exact value is all but a tie."""
    assert (got.dtype, got.shape) == (np.uint8, exact.shape)
    assert np.abs(got - exact).max() < 0.501


def test_inputs(run, size):
    pictures = [random_pixels(*size, BYTES[pixels]) for _, _, pixels, _ in FORMS]
    inputs = [without_batch(p, form[0]) for p, form in zip(pictures, FORMS, strict=True)]
    want = [
        in_layout(to_model(picture, channels, bgr), layout)
        for picture, (layout, channels, _, bgr) in zip(pictures, FORMS, strict=True)
    ]
    assert_matches(run(forms_model("NHW"), forms_flags("--image", "x"), inputs), want)


def test_outputs_round_and_saturate(run, size):
    values = [2 * noise(*size, channels, seed=i) for i, (_, channels, _, _) in enumerate(FORMS)]
    inputs = [in_layout(v, form[0]) for v, form in zip(values, FORMS, strict=True)]
    outputs = run(forms_model("NHW"), forms_flags("--image-output", "y"), inputs)
    for got, value, (layout, _, pixels, bgr) in zip(outputs, values, FORMS, strict=True):
        assert_rounds(got, without_batch(to_pixels(value, pixels, bgr), layout))


def test_values_that_are_not_finite(run):
    x = np.array([[np.nan, np.inf, -np.inf, 1e30, 1]], np.float32)
    (got,) = run(make_model("y = Identity(x)", {"x": x}), ["--image-output", "y:gray"], [x])
    assert got.ravel().tolist() == [0, 255, 0, 255, 255]


@pytest.mark.parametrize("element", ["float", "float16", "double", "uint8", "int32"])
def test_every_level_comes_back(run, setting, element):
    shape = f"{element}[1,3,H,W]"
    model = make_model(f"({shape} x) => ({shape} y) {{ y = Identity(x) }}")
    pixels = (np.arange(16 * 16 * 4) * 65 // 4).astype(np.uint8).reshape(1, 16, 16, 4)
    options = ["--image", "x", "--image-output", "y"]
    if element == "double" and setting.target.lacks_f64:
        with pytest.raises(AssertionError, match="computes in f64"):
            run(model, options, [pixels])
        return
    (got,) = run(model, options, [pixels])
    pixels[..., 3] = 255
    assert_matches([got], [pixels])


def filter_model(shape="1,3,H,W"):
    return make_model(
        f"(float[{shape}] x) => (float[{shape}] y) {{"
        " c = Conv<pads=[1,1,1,1]>(x, w, b)  r = Relu(c)  y = Conv(r, v) }",
        constants={"w": noise(8, 3, 3, 3) / 5, "b": noise(8), "v": noise(3, 8, 1, 1) / 3},
    )


def filtered(pixels, bgr=False):
    x = in_layout(to_model(pixels, 3, bgr), "nchw")
    (y,) = run_onnxruntime(filter_model(), {"x": x})
    return to_pixels(y.transpose(0, 2, 3, 1), "rgba", bgr)


FILTER_FLAGS = ["--image", f"x:{IMAGENET}", "--image-output", f"y:{IMAGENET}"]


@pytest.mark.parametrize("bgr", [False, True])
def test_padding_follows_the_scaling(run, bgr):
    pixels = random_pixels(1, 9, 21, 4)
    flags = [word + ":bgr" * (bgr and ":" in word) for word in FILTER_FLAGS]
    assert_rounds(run(filter_model(), flags, [pixels])[0], filtered(pixels, bgr))


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    onnx.save(filter_model(), "filter.onnx")
    return tmp_path


def test_transposes_cancel(folder):
    assert "transpose" in run_onnxcc("filter.onnx", "--dump", "expand-pads").stdout
    graph = run_onnxcc("filter.onnx", *FILTER_FLAGS, "--dump", "expand-pads").stdout
    assert not [line for line in graph.splitlines() if "transpose" in line and "H, W" in line]


def test_png_to_png(folder):
    """Three rows, which must not be taken for three planes."""
    pixels = random_pixels(1, 3, 11, 4)
    Image.fromarray(pixels[0, ..., :3]).save("x.png")
    flags = [*FILTER_FLAGS, "--shape", "x=1x3x3x11"]
    run_onnxcc("run", "filter.onnx", *flags, "--input", "x.png", "--format", "png")
    assert_rounds(np.asarray(Image.open("output_0.png"))[None], filtered(pixels))


def test_library_takes_and_gives_pictures(folder):
    pixels = random_pixels(1, 6, 11, 4)
    Image.fromarray(pixels[0]).save("x.png")
    run_onnxcc("filter.onnx", *FILTER_FLAGS, "-o", "filter.so")
    header = (folder / "filter.h").read_text()
    assert '"x": uint8 [1, H, W, 4]\n *          A picture of rgba pixels' in header
    run_onnxcc("run", "filter.so", "--input", "x.png", "--format", "png")
    assert_rounds(np.asarray(Image.open("output_0.png"))[None], filtered(pixels))


def test_tools(folder):
    facts = json.loads(run_onnxcc("inspect", "filter.onnx", "--image", "x:rgb", "--json").stdout)
    assert facts["inputs"][0]["shape"] == [1, "H", "W", 3]
    assert facts["inputs"][0]["image"] == "rgb"
    assert "image" not in facts["outputs"][0]
    timed = run_onnxcc("bench", "filter.onnx", *FILTER_FLAGS, "--dim=H=3", "--runs=1", "--on=ref")
    assert "[1, 3, 128, 4]" in timed.stdout


def test_python(folder):
    pixels = random_pixels(1, 6, 11, 4)
    session = onnxcc.compile("filter.onnx", image=f"x:{IMAGENET}", image_output=[f"y:{IMAGENET}"])
    assert_rounds(session.run(None, {"x": pixels})[0], filtered(pixels))


def test_name_with_a_colon_and_a_stated_layout(folder):
    model = make_model("(float[1,3,2,3] x) => (float[1,3,2,3] y) { y = Identity(x) }")
    model.graph.input[0].name = model.graph.node[0].input[0] = "x:0"
    pixels = random_pixels(1, 3, 2, 3)
    onnx.save(model, "m.onnx")
    np.save("x.npy", pixels)
    arguments = ["run", "m.onnx", "--input", "x.npy", "--on", "ref"]
    assert "add :nchw or :nhwc" in run_onnxcc(*arguments, "--image=x:0:rgb", status=2).stderr
    run_onnxcc(*arguments, "--image=x:0:rgb:nhwc:std=1/255")
    assert_matches([np.load("output_0.npy")], [pixels.astype(np.float32)])


@pytest.mark.parametrize(
    ("declared", "flag", "message"),
    [
        ("float[1,3,8,8]", "--image=z", "no input 'z'"),
        ("float[1,3,8,8]", "--image=x:rbg", "after a name come :rgba, :rgb"),
        ("float[1,3,8,8]", "--image-output=x", "no output 'x'"),
        ("float[1,3,8,8]", "--image=:rgb", "name comes first"),
        ("float[1,3,8,8]", "--image=x:rgb:gray", "only one of"),
        ("float[1,3,8,8]", "--image=x:mean=1,2", "one number or three"),
        ("float[1,3,8,8]", "--image=x:mean=1,2,3,4", "one number or three"),
        ("float[1,3,8,8]", "--image=x:mean=1/0", "one number or three"),
        ("float[1,3,8,8]", "--image=x:std=", "one number or three"),
        ("float[1,3,8,8]", "--image=x:std=1,0,1", "cannot be 0"),
        ("float[1,3,8,8]", "--image=x:nhwc", "is not nhwc with 1 or 3 channels"),
        ("float[1,1,8,8]", "--image=x:mean=1,2,3", "it has one channel"),
        ("float[1,5,8,8]", "--image=x", "input 'x': [1, 5, 8, 8] is not a picture"),
        ("float[1,C,H,W]", "--image-output=y", "fix it with --dim"),
        ("uint8[1,8,8,3]", "--image=x:mean=0.5", "leave out mean and std"),
        ("bool[1,8,8,3]", "--image-output=y", "output 'y': it is bool"),
    ],
)
def test_wrong_flags(folder, declared, flag, message):
    onnx.save(make_model(f"({declared} x) => ({declared} y) {{ y = Identity(x) }}"), "m.onnx")
    assert message in run_onnxcc("m.onnx", flag, "-o", "m.so", status=2).stderr


def test_wrong_inputs(folder):
    np.save("x.npy", noise(1, 3, 8, 8))
    arguments = ["run", "filter.onnx", "--input", "x.npy", "--on", "ref"]
    refused = run_onnxcc(*arguments, "--image", "x", status=3)
    assert "must be u8 [batch, height, width, 4]" in refused.stderr
    assert "--image-output" in run_onnxcc(*arguments, "--format", "png", status=2).stderr
