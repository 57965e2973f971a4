"""-o NAME.spv, run by the example's engine on lavapipe under the validation layers."""

import json
import os
import re
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest

import onnxcc
from tests.harness import (
    CLOSE,
    ROOT,
    assert_matches,
    make_model,
    noise,
    run_onnxcc,
    run_onnxruntime,
)
from tests.harness.vulkan import LAVAPIPE, VULKAN_ENVIRONMENT
from tests.models.test_digits import MODEL, SAMPLE, sample

EXAMPLE = ROOT / "examples" / "vulkan"
FILES = ["m.bin", "m.json", "m.spv"]


def build(main, folder):
    flags = ["-std=c11", "-Wall", "-Wextra", "-Werror", "-lvulkan", "-ljansson"]
    subprocess.run(["cc", main, EXAMPLE / "engine.c", *flags, "-o", folder / "run"], check=True)
    return folder / "run"


def on_vulkan(*command, **options):
    """What the command prints, which is also where the layers complain."""
    environment = os.environ | VULKAN_ENVIRONMENT | {"VK_LOADER_DEBUG": "layer"}
    result = subprocess.run(command, env=environment, capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr[-2000:]
    assert re.search("Insert instance layer .?VK_LAYER_KHRONOS_validation", result.stderr)
    return result.stdout


def compile_plan(model, folder, *options, status=0):
    onnx.save(model, folder / "m.onnx")
    result = run_onnxcc(folder / "m.onnx", "-o", folder / "m.spv", *options, status=status)
    if status:
        assert not [name for name in FILES if (folder / name).exists()]
        return result.stderr
    subprocess.run(["spirv-val", "--target-env", "vulkan1.1", folder / "m.spv"], check=True)
    return json.loads((folder / "m.json").read_text())


@pytest.fixture(scope="module")
def engine(tmp_path_factory):
    return build(ROOT / "tests" / "library" / "run_plan.c", tmp_path_factory.mktemp("engine"))


@pytest.fixture
def run_plan(engine, tmp_path):
    """Compile nodes and run them. Without an `error`, the outputs must be ONNX Runtime's."""

    def run_plan(nodes, inputs, constants=None, *, error="", **text):
        model = make_model(nodes, inputs, constants, **text)
        plan = compile_plan(model, tmp_path)
        for name, array in inputs.items():
            array.tofile(tmp_path / name)
        names = [output["name"] for output in plan["outputs"]]
        printed = on_vulkan(engine, "m.json", *inputs, "--", *names, cwd=tmp_path)
        assert re.fullmatch(error, printed.strip())
        if not error:
            want = run_onnxruntime(model, inputs)
            got = [
                np.fromfile(tmp_path / output["name"], truth.dtype).reshape(output["shape"])
                for output, truth in zip(plan["outputs"], want, strict=True)
            ]
            assert_matches(got, want, CLOSE, nodes)
        return plan

    return run_plan


def test_the_example_reads_the_sample(tmp_path):
    summary = run_onnxcc(MODEL, "-o", tmp_path / "digits.spv")
    assert re.search("digits.json, digits.bin: .* kB of workspace", summary.stdout + summary.stderr)
    printed = on_vulkan(build(EXAMPLE / "main.c", tmp_path), tmp_path / "digits.json", SAMPLE)
    (probabilities,) = run_onnxruntime(MODEL, sample())
    assert printed == f"This is a 7 (probability {probabilities[0, 7]:.3f}).\n"


def test_the_files_are_reproducible(tmp_path):
    def written(folder):
        folder.mkdir()
        run_onnxcc(MODEL, "-o", folder / "m.spv")
        return {path.name: path.read_bytes() for path in folder.iterdir()}

    first = written(tmp_path / "first")
    assert sorted(first) == FILES
    assert written(tmp_path / "second") == first


def test_loops_are_unrolled(run_plan):
    weights = {"w": noise(1, 9, 4), "r": noise(1, 9, 3)}
    plan = run_plan("y = GRU<hidden_size=3>(x, w, r)", {"x": noise(5, 2, 4)}, weights)
    steps = {tuple(dispatch["push_constants"]) for dispatch in plan["dispatches"]}
    assert steps >= {(0, step) for step in range(5)}


@pytest.mark.full
def test_a_long_dispatch_is_cut(run_plan):
    rows, columns = noise(4200, 1, dtype=np.int8), noise(4099, dtype=np.int8)
    plan = run_plan("y = Add(rows, columns)", {"rows": rows, "columns": columns})
    groups = [dispatch["groups"][0] for dispatch in plan["dispatches"]]
    assert max(groups) <= 65535 < sum(groups)


def test_a_long_run_is_several_submissions(run_plan):
    inputs = {"x": noise(5000, 1, 1)}
    weights = {"w": noise(1, 1, 1), "r": noise(1, 1, 1) / 4}
    plan = run_plan("y = RNN<hidden_size=1>(x, w, r)", inputs, weights)
    assert max(plan["submissions"]) <= 4096 < sum(plan["submissions"]) == len(plan["dispatches"])


def test_the_example_finds_a_driver_such_as_moltenvk(tmp_path):
    manifest = json.loads(Path(LAVAPIPE).read_text()) | {"file_format_version": "1.0.1"}
    manifest["ICD"]["is_portability_driver"] = True
    (tmp_path / "driver.json").write_text(json.dumps(manifest))
    run_onnxcc(MODEL, "-o", tmp_path / "m.spv")
    program = build(EXAMPLE / "main.c", tmp_path)
    driver = f"VK_ICD_FILENAMES={tmp_path / 'driver.json'}"
    assert "This is a 7" in on_vulkan("env", driver, program, tmp_path / "m.json", SAMPLE)


def divide_roughly(module):
    """Turns each x / y into x * (1 / y), as AMD's compiler does."""
    text = subprocess.check_output(["spirv-dis", module], text=True)
    ones = """%one_float = OpConstant %float 1
        %one_v4float = OpConstantComposite %v4float %one_float %one_float %one_float %one_float"""
    text = re.sub(r"%v4float = OpTypeVector .*", rf"\g<0>\n{ones}", text)
    text, count = re.subn(
        r"(%\w+) = OpFDiv %(\w+) (%\w+) (%\w+)",
        r"\1_inverse = OpFDiv %\2 %one_\2 \4\n\1 = OpFMul %\2 \3 \1_inverse",
        text,
    )
    assert count
    assembler = ["spirv-as", "--target-env", "vulkan1.1", "-o", module, "-"]
    subprocess.run(assembler, input=text, text=True, check=True)


def test_exact_functions_do_not_rest_on_the_division_of_the_gpu(engine, tmp_path):
    names = ["Log", "Sigmoid", "Tanh", "Cosh", "Tan", "Atan", "Asinh", "Atanh", "Sqrt", "Softplus"]
    nodes = [f"{name}(x)" for name in names] + ["Div(x, z)", "Pow(x, z)", "Mod<fmod=1>(x, z)"]
    edges = np.float32([0, -0.0, np.inf, -np.inf, np.nan, 1e-45, 1e-39, 3e38])
    inputs = {"x": np.append(noise(4032), edges.repeat(8))}
    inputs["z"] = np.append(noise(4032, seed=1), np.tile(edges, 8))
    model = make_model(" ".join(f"y{i} = {node}" for i, node in enumerate(nodes)), inputs)
    plan = compile_plan(model, tmp_path, "--exact")
    divide_roughly(tmp_path / "m.spv")
    plan["module"]["bytes"] = (tmp_path / "m.spv").stat().st_size
    (tmp_path / "m.json").write_text(json.dumps(plan))
    for name, array in inputs.items():
        array.tofile(tmp_path / name)
    outputs = [output["name"] for output in plan["outputs"]]
    on_vulkan(engine, "m.json", *inputs, "--", *outputs, cwd=tmp_path)

    run_onnxcc(tmp_path / "m.onnx", "-o", tmp_path / "m.so", "--exact")
    truths = onnxcc.load(tmp_path / "m.so").run(outputs, inputs)
    for node, name, truth in zip(nodes, outputs, truths, strict=True):
        assert (tmp_path / name).read_bytes() == truth.tobytes(), node


def test_no_shader_holds_an_infinity_or_a_nan(tmp_path):
    nodes = "a = ReduceMax(x)  b = Log(x)  c = Softmax(x)  d = IsInf(x)  e = Div(x, b)"
    compile_plan(make_model(nodes, {"x": noise(8, 40)}), tmp_path)
    text = subprocess.check_output(["spirv-dis", tmp_path / "m.spv"], text=True)
    constants = re.findall(r"OpConstant %float (\S+)", text)
    assert constants
    assert not [constant for constant in constants if constant.endswith("p+128")]

    options = ["--device", "webgpu", "--dump", "wgsl", "-o", tmp_path / "m.wasm"]
    dumped = run_onnxcc(tmp_path / "m.onnx", *options)
    ends = re.findall(r"from_bits_f32\(0x[7f]f[8-f]\w+(.)", dumped.stdout + dumped.stderr)
    assert ends
    assert ")" not in ends


def test_the_status_names_the_first_bad_index(run_plan):
    nodes = "first = Gather(x, i)  second = Gather(first, j)"
    good, bad = np.array([2, -3, 1]), np.array([0, 1 << 32, 1])
    run_plan(nodes, {"x": noise(3, 2), "i": good, "j": bad}, error="Gather 'second'.*index.*")
    run_plan(nodes, {"x": noise(3, 2), "i": bad, "j": bad}, error="Gather 'first'.*index.*")


def test_only_f64_needs_a_feature(run_plan):
    for dtype, features in [(np.float64, ["shaderFloat64"]), (np.int64, [])]:
        assert run_plan("y = Neg(x)", {"x": noise(7, dtype=dtype)})["features"] == features


def test_a_model_that_computes_nothing(run_plan):
    assert run_plan("y = Relu(x)", {"x": noise(0, 3)})["dispatches"] == []


def test_only_multiply_adds_may_fuse(tmp_path):
    nodes = (
        "a = Mul(x, x)  b = Sub(a, x)  c = Exp(b)  d = Div(c, a)  e = Less(d, b)  s = Softmax(c)"
    )
    compile_plan(make_model(nodes, {"x": noise(8, 12)}), tmp_path)
    text = subprocess.check_output(["spirv-dis", "--raw-id", tmp_path / "m.spv"], text=True)
    pinned = set(re.findall(r"OpDecorate (%\d+) NoContraction", text))
    arithmetic = set(re.findall(r"(%\d+) = Op(?:FAdd|FSub|FMul|FDiv|VectorTimesScalar) ", text))
    fused = set(re.findall(r"(%\d+) = OpExtInst %\d+ %\d+ Fma ", text))
    assert arithmetic
    assert arithmetic <= pinned
    assert fused
    assert not fused & pinned


def test_names_stay_text(tmp_path):
    name = 'a"\\\n*/ é'
    model = make_model("y = Gather(x, i)", {"x": noise(3), "i": np.array([1])})
    model.graph.node[0].name = model.graph.node[0].input[0] = model.graph.input[0].name = name
    plan = compile_plan(model, tmp_path)
    assert plan["inputs"][0]["name"] == name
    assert "é" in plan["launches"][-1]["nodes"][0]
    for language in ("glsl", "wgsl"):
        assert run_onnxcc(tmp_path / "m.onnx", "--dump", language).stdout.isascii()


def test_quantized_tensors_have_their_steps(tmp_path):
    nodes = """q = QuantizeLinear(x, scale, zero)  d = DequantizeLinear(q, scale, zero)  n = Neg(d)
               r = QuantizeLinear(n, scale, zero)  y = DequantizeLinear(r, scale, zero)"""
    steps = {"scale": np.float32(0.25), "zero": np.int8(-3)}
    plan = compile_plan(make_model(nodes, {"x": noise(4)}, steps), tmp_path, "--io", "quantized")
    for tensor in plan["inputs"] + plan["outputs"]:
        assert (tensor["type"], tensor["scale"], tensor["zero_point"]) == ("i8", 0.25, -3)


def test_dynamic_sizes_are_refused(tmp_path):
    model = make_model("(float[N, 3] x) => (float[N, 3] y) { y = Relu(x) }")
    assert "--dim x:0=SIZE" in compile_plan(model, tmp_path, status=3)
    assert compile_plan(model, tmp_path, "--dim", "x:0=2")["outputs"][0]["shape"] == [2, 3]


def test_sizes_that_depend_on_data_are_refused(tmp_path):
    model = make_model("y = Range(zero, end, one)", {"end": np.array(5)}, {"zero": 0, "one": 1})
    assert re.search("Range 'y'.* depends on data.*--bind", compile_plan(model, tmp_path, status=3))


def test_branches_that_depend_on_data_are_refused(tmp_path):
    model = make_model(
        """(bool c, float[3] x) => (float[3] y) {
            y = If<then_branch = yes () => (float[3] a) { a = Exp(x) },
                   else_branch = no () => (float[3] b) { b = Neg(x) }>(c) }"""
    )
    assert re.search("If 'y'.* depends on data", compile_plan(model, tmp_path, status=3))
    np.save(tmp_path / "c.npy", np.array(True))
    assert compile_plan(model, tmp_path, "--bind", f"c={tmp_path / 'c.npy'}")["dispatches"]


def test_a_loop_too_long_to_list_is_refused(tmp_path):
    weights = {"w": noise(1, 1, 1), "r": noise(1, 1, 1)}
    model = make_model(
        "(float[2000000,1,1] x) => (float[N,1,1,1] y) { y = RNN<hidden_size=1>(x, w, r) }",
        constants=weights,
    )
    assert "more than 1000000" in compile_plan(model, tmp_path, status=3)


def test_external_data_is_not_overwritten(tmp_path):
    model = make_model("y = Add(x, w)", {"x": noise(512)}, {"w": noise(512)})
    onnx.save(model, tmp_path / "m.onnx", save_as_external_data=True, location="m.bin")
    result = run_onnxcc(tmp_path / "m.onnx", "-o", tmp_path / "m.spv", status=2)
    assert "would overwrite" in result.stderr
    assert (tmp_path / "m.bin").read_bytes() == noise(512).tobytes()


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        (["-o", "m.spv", "--cpu", "generic"], "--cpu is not for SPIR-V"),
        (["-o", "m.spv", "--dump", "wgsl"], "goes with --device webgpu"),
        (["-o", "m.so", "--dump", "glsl"], "goes with --device vulkan"),
    ],
)
def test_stray_options(options, complaint, tmp_path):
    assert complaint in run_onnxcc(MODEL, *options, status=2, cwd=tmp_path).stderr
