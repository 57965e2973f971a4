"""Bundles: their files, and the JavaScript tests of tests/web, whose truth is computed here."""

import json
import os
import shutil
import subprocess

import numpy as np
import onnx
import pytest

from tests.harness import ROOT, make_model, noise, run_onnxcc, run_onnxruntime
from tests.models.test_zoo import zoo_model

WEB = ROOT / "tests" / "web"
TSC = ROOT / "node_modules" / "typescript" / "bin" / "tsc"
DIGITS = ROOT / "examples" / "digits" / "model.onnx"
LOOKUP = "(float[rows,3] x, int64[2] ids) => (float[2,3] y) { y = Gather(x, ids) }"
NETWORK = """(float[1,16,h,w] x) => (float[1,8,h,w] y, float[1,24,1,1] mean) {
    c = Conv<pads=[1,1,1,1]>(x, first)  r = Relu(c)  y = Conv(r, second)
    mean = GlobalAveragePool(r) }"""
OUTER = """(float[n,1] x) => (float[n,1] y) {
    t = Transpose(x)  a = MatMul(x, t)  b = MatMul(a, a)  c = MatMul(b, a)  d = MatMul(c, b)
    e = MatMul(d, c)  f = MatMul(e, b)  g = MatMul(f, a)  y = MatMul(g, x) }"""
# Takes memory for n floats, and counts its runs.
GROWING = """(int64[1] n, float[1] count) => (float[1] y, float[1] next) {
    next = Add(count, one)  wide = Expand(next, n)  sums = CumSum(wide, zero)
    y = Gather(sums, zero) }"""
NEGATIVE = "(float[n,3,h,w] x) => (float[n,3,h,w] y) { y = Sub(one, x) }"
PICTURE = "(float[1,3,518,518] x) => (float[1,3,518,518] y) { y = Conv(x, w, b) }"
MIXING = {"w": 1 / 3 + noise(3, 3, 1, 1) / 3, "b": noise(3) / 10}


def network(seed):
    weights = {"first": noise(24, 16, 3, 3, seed=seed), "second": noise(8, 24, 1, 1, seed=seed)}
    return make_model(NETWORK, constants=weights)


def describe(tensors):
    return {
        name: {"type": array.dtype.name, "dims": array.shape, "data": array.ravel().tolist()}
        for name, array in tensors
    }


def add_bundle(folder, name, model, *options, cases=()):
    """Compile a model, and store ONNX Runtime's answers for tests/web/cases.js."""
    onnx.save(model, folder / f"{name}.onnx")
    result = run_onnxcc(folder / f"{name}.onnx", "-o", folder / f"{name}.wasm", *options)
    names = [output.name for output in model.graph.output]
    stored = [
        {
            "inputs": describe(feeds.items()),
            "outputs": describe(zip(names, run_onnxruntime(model, feeds), strict=True)),
        }
        for feeds in cases
    ]
    (folder / f"{name}.json").write_text(json.dumps(stored))
    return result


def add_picture(folder):
    model = make_model(PICTURE, constants=MIXING)
    add_bundle(folder, "picture", model, "--image", "x", "--image-output", "y")
    pixels = np.random.RandomState(0).randint(0, 256, (518, 518, 4)).astype(np.uint8)
    pixels[..., 3] = 255
    pixels.tofile(folder / "picture.in")
    planes = pixels[None, ..., :3].transpose(0, 3, 1, 2) / np.float32(255)
    (planes,) = run_onnxruntime(model, {"x": planes})
    pixels[..., :3] = np.rint(np.clip(planes[0] * 255, 0, 255)).transpose(1, 2, 0)
    pixels.tofile(folder / "picture.out")


@pytest.fixture
def site(tmp_path):
    sizes = [{"x": noise(1, 16, *size)} for size in [(9, 7), (64, 50), (1, 1), (30, 33)]]
    add_bundle(tmp_path, "network", network(0), "--split-weights", "4K", cases=sizes)
    add_bundle(tmp_path, "exact", network(0), "--exact", cases=sizes)
    add_bundle(tmp_path, "second", network(1), cases=sizes)
    add_bundle(tmp_path, "third", network(2), cases=sizes)
    other = make_model(NEGATIVE, constants={"one": noise(3, 1, 1)})
    add_bundle(tmp_path, "other", other, cases=[{"x": noise(1, 3, 2, 2)}])
    growing = make_model(GROWING, constants={"one": np.float32([1]), "zero": [0]})
    add_bundle(tmp_path, "growing", growing, "--state=next=count")
    lookups = [{"x": noise(4, 3), "ids": np.int64([3, -4])}]
    add_bundle(tmp_path, "lookup", make_model(LOOKUP), "--dim", "rows=1..6", cases=lookups)
    add_bundle(tmp_path, "odd name#%é", network(0), cases=sizes[:1])
    add_bundle(tmp_path, "outer", make_model(OUTER), cases=[{"x": noise(5, 1) / 2}])
    negative = make_model(NEGATIVE, constants={"one": 1.0})
    add_bundle(tmp_path, "negative", negative, "--image", "x:rgb", "--image-output", "y:rgb")
    add_picture(tmp_path)

    example = shutil.copytree(ROOT / "examples" / "web", tmp_path / "example")
    run_onnxcc(DIGITS, "-o", example / "digits.wasm", "--image", "image:gray")
    shutil.copy(WEB / "cases.js", tmp_path)
    (tmp_path / "package.json").write_text('{"type": "module"}')
    return tmp_path


def run_node(*arguments, **options):
    result = subprocess.run(["node", *arguments], capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr


@pytest.mark.parametrize(
    "host",
    [
        "node",
        pytest.param("chromium", marks=pytest.mark.no_sanitizer),
        pytest.param("hosts", marks=pytest.mark.no_sanitizer),
        pytest.param("deploy", marks=pytest.mark.no_sanitizer),
        pytest.param("firefox", marks=[pytest.mark.no_sanitizer, pytest.mark.full]),
    ],
)
def test_javascript(host, site):
    environment = os.environ | {"SITE": str(site)}
    run_node("--test-reporter=spec", WEB / f"{host}.test.js", env=environment, timeout=900)


@pytest.mark.no_sanitizer
def test_the_types_accept_right_uses_and_refuse_wrong_ones(site):
    shutil.copy(WEB / "usage.ts", site)
    (site / "node_modules").symlink_to(ROOT / "node_modules")
    settings = {"extends": str(ROOT / "tsconfig.json"), "include": ["usage.ts", "example/main.js"]}
    (site / "tsconfig.json").write_text(json.dumps(settings))
    run_node(TSC, "-p", site)


def files_in(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_a_bundle_has_these_files_and_always_the_same_bytes(tmp_path):
    for folder in [tmp_path / "a", tmp_path / "b"]:
        folder.mkdir()
        result = run_onnxcc(DIGITS, "-o", "m.wasm", "--depfile", "m.d", cwd=folder)
        assert result.stdout.startswith("m.wasm, m.mjs, m.d.mts, m.weights.bin: ")
        assert result.stderr == ""
    files = files_in(tmp_path / "a")
    assert sorted(files) == ["m.d", "m.d.mts", "m.mjs", "m.wasm", "m.weights.bin"]
    assert files == files_in(tmp_path / "b")


@pytest.mark.parametrize(("size", "limit"), [("50K", 51200), ("0.05MiB", 52428), ("1024", 1024)])
def test_split_weights_stay_within_the_limit(size, limit, tmp_path):
    run_onnxcc(DIGITS, "-o", tmp_path / "m.wasm", "--split-weights", size)
    assert max(path.stat().st_size for path in tmp_path.glob("m.weights.*.bin")) == limit


def check_in_node(folder, name, options="{}"):
    shutil.copy(WEB / "cases.js", folder / "cases.mjs")
    script = f'import("./cases.mjs").then((cases) => cases.loadAndCheck("{name}", {options}))'
    run_node("-e", script, cwd=folder)


@pytest.mark.parametrize(("options", "share"), [((), 1), (("--weights", "f16"), 0.5)])
def test_winograd_filters_are_derived_at_load(options, share, tmp_path):
    # These survive rounding to f16.
    shapes = {"v": (40, 24, 3, 3), "w": (24, 40, 3, 3)}
    weights = {name: np.float32(np.float16(noise(*shape))) for name, shape in shapes.items()}
    nodes = "a = Conv<pads=[1,1,1,1]>(x, v)  b = Conv(a, w)  c = Conv(b, v)  y = Relu(c)"
    feeds = {"x": noise(1, 24, 23, 18)}
    model = make_model(nodes, feeds, weights)
    add_bundle(tmp_path, "m", model, *options, cases=[feeds, feeds])
    report = run_onnxcc("inspect", tmp_path / "m.onnx", "--on", "wasm", *options, "--json")
    schedules = [launch["schedule"] for launch in json.loads(report.stdout)["launches"]]
    assert sum(schedule.startswith("winograd") for schedule in schedules) == 3
    stored = (tmp_path / "m.weights.bin").stat().st_size
    assert stored < 1.1 * share * sum(array.nbytes for array in weights.values())
    check_in_node(tmp_path, "m", "{ threads: 3 }")


def test_a_planar_picture_draws_a_hint_and_is_documented(tmp_path):
    model = make_model(PICTURE, constants=MIXING)
    (hint,) = add_bundle(tmp_path, "m", model).stderr.splitlines()
    assert "planar" in hint
    assert "--image x" in hint
    assert "it is planar" in (tmp_path / "m.d.mts").read_text()
    assert add_bundle(tmp_path, "m", model, "--image", "x").stderr == ""


def test_names_from_a_model_stay_text(tmp_path):
    model = make_model("(float[n] x) => (float[n] y, float[n] z) { y = Neg(x)  z = Abs(x) }")
    graph = model.graph
    graph.input[0].name = graph.node[0].input[0] = graph.node[1].input[0] = '"*/`${\\\n\u2028'
    graph.input[0].type.tensor_type.shape.dim[0].dim_param = '*/ "\n'
    graph.output[0].name = graph.node[0].output[0] = "__proto__"
    graph.output[1].name = graph.node[1].output[0] = "then"
    add_bundle(tmp_path, "m", model, cases=[{graph.input[0].name: noise(3)}])
    check_in_node(tmp_path, "m")
    run_node(TSC, "--noEmit", "--lib", "es2022", "--noCheck", "m.d.mts", cwd=tmp_path)


@pytest.mark.full
@pytest.mark.no_sanitizer
def test_a_bundle_is_little_larger_than_its_weights(tmp_path):
    model = zoo_model("mobilenetv2")
    run_onnxcc(model, "-o", tmp_path / "m.wasm")
    weights = sum(len(tensor.raw_data) for tensor in onnx.load(model).graph.initializer)
    assert sum(map(len, files_in(tmp_path).values())) <= weights + 200_000


def test_dump_and_bench():
    assert "f32x4.mul" in run_onnxcc(DIGITS, "--dump", "wat").stdout
    arguments = ["bench", DIGITS, "--on", "wasm", "--threads", "2", "--runs", "3", "--json"]
    report = json.loads(run_onnxcc(*arguments).stdout)
    assert (report["on"], report["threads"], report["runs"]) == ("wasm", 2, 3)
    assert 0 < report["min_ms"] <= report["median_ms"] <= report["p90_ms"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("-o m.so --demo", "--demo is only for WebAssembly"),
        ("-o m.so --split-weights 1MB", "--split-weights is only for WebAssembly"),
        ("-o m.so --dump wat", "--dump wat is only for WebAssembly"),
        ("-o m.wasm --cpu znver3", "--cpu is not for WebAssembly"),
        ("-o m.wasm --dump llvm", "--dump llvm is not for WebAssembly"),
        ("-o m.wasm --split-weights 25", "at least 1K"),
    ],
)
def test_wrong_usage_is_explained(arguments, message, tmp_path):
    assert message in run_onnxcc(DIGITS, *arguments.split(), status=2, cwd=tmp_path).stderr
    assert not files_in(tmp_path)


def test_a_model_too_large_for_webassembly_is_refused(tmp_path):
    onnx.save(make_model(OUTER), tmp_path / "m.onnx")
    result = run_onnxcc("m.onnx", "-o", "m.wasm", "--dim", "n=20000", status=3, cwd=tmp_path)
    assert "can have 2047" in result.stderr
    assert list(files_in(tmp_path)) == ["m.onnx"]


def test_a_missing_node_is_named():
    result = run_onnxcc("bench", DIGITS, "--on", "wasm", status=4, env=os.environ | {"PATH": ""})
    assert "Node.js 20" in result.stderr
