"""Generated C as its users meet it. The shared suite checks its arithmetic, on the target "c"."""

import dataclasses
import json
import platform
import re
import subprocess

import numpy as np
import onnx
import pytest

from tests.cases import stored_cases
from tests.harness import (
    CLOSE,
    EXACT,
    ROOT,
    assert_matches,
    make_model,
    noise,
    read_tensors,
    run_onnxcc,
    run_onnxruntime,
    write_case,
)
from tests.harness.rotation import has_turn
from tests.harness.targets import C_FLAGS, C_SANITIZERS, C_TARGET, C_WARNINGS, Setting, run_case
from tests.models.test_zoo import zoo_model
from tests.refusals import read_refusals

DIGITS = ROOT / "examples" / "digits" / "model.onnx"
COMPILERS = ["gcc", "clang-19"]
FULL = pytest.mark.full
IS_X86 = platform.machine() == "x86_64"

# Every schedule, vectors with a ragged end, narrow and wide types, and weights that are not finite.
MIXED = """
    c = Conv<pads=[1,1,1,1]>(x, filter)   d = Conv<group=5>(c, depthwise)
    p = MaxPool<kernel_shape=[2,2]>(d)    f = Flatten<axis=2>(p)
    m = MatMul(f, matrix)                 n = LayerNormalization(m, scale)
    s = Softmax(n)                        e = Erf(n)   t = Sin(e)   r = Round(t)
    power = Pow(s, t)                     masked = Add(r, mask)
    best = ArgMax<axis=1>(m)              halves = Cast<to=10>(m)
    doubles = Cast<to=11>(s)              roots = Sqrt(doubles)
    squares = Mul(bytes, bytes)           is_small = Less(squares, bytes)
    rows = Gather(matrix, indices)        sums = Add(indices, indices)
"""
MIXED_INPUTS = {
    "x": noise(1, 3, 7, 9),
    "bytes": noise(19, dtype=np.uint8),
    "indices": np.int64([3, -1, 0]),
}
MIXED_CONSTANTS = {
    "filter": noise(5, 3, 3, 3),
    "depthwise": noise(5, 1, 3, 3),
    "matrix": noise(24, 19),
    "scale": noise(19),
    "mask": np.float32([-np.inf, np.nan, *range(17)]),
}


def save(folder, *arguments, **options):
    onnx.save(make_model(*arguments, **options), folder / "given.onnx")
    return folder / "given.onnx"


@pytest.fixture
def mixed(tmp_path):
    return save(tmp_path, MIXED, MIXED_INPUTS, MIXED_CONSTANTS)


def call(*words, cwd=None):
    """Run a program that must succeed and warn of nothing."""
    result = subprocess.run(words, capture_output=True, text=True, cwd=cwd)
    assert (result.returncode, result.stderr) == (0, ""), result.stderr
    return result.stdout


def run_program(folder, body, *more, before="", sources=("model.c",)):
    """Build and run a main() with this body, in which CHECK ends the program if it is false."""
    (folder / "main.c").write_text(
        "#include <stdio.h>\n#include <stdlib.h>\n#include <string.h>\n"
        "#define CHECK(c) do { if (!(c)) { fputs(#c, stderr); exit(1); } } while (0)\n"
        f'{before}\n#include "model.h"\nint main(void) {{\n{body}\nreturn 0;\n}}\n'
    )
    call("gcc", *C_WARNINGS, *C_SANITIZERS, *more, "main.c", *sources, "-o", "main", cwd=folder)
    return call(folder / "main", cwd=folder)


def macros(header):
    found = re.findall(r"^#define MODEL_(\w+) (\d+)$", header.read_text(), re.MULTILINE)
    return {name: int(value) for name, value in found}


def c_array(name, array):
    return f"static const float {name}[] = {{{', '.join(f'{x:.9e}f' for x in array.ravel())}}};\n"


SELFTEST = "static MODEL_WORKSPACE(workspace); CHECK(model_selftest(workspace) == 0);"


@pytest.mark.no_sanitizer
@pytest.mark.parametrize(
    "level", ["-O2", *(pytest.param(o, marks=FULL) for o in ("-O0", "-Os", "-O3"))]
)
@pytest.mark.parametrize("cpu", ["generic", "native"])
@pytest.mark.parametrize("compiler", COMPILERS)
def test_it_compiles_silently_and_stands_alone(mixed, compiler, cpu, level, tmp_path):
    run_onnxcc(mixed, "-o", tmp_path / "model.c", "--cpu", cpu, "--selftest")
    call(compiler, *C_WARNINGS, "-Wvla", "-fno-pie", level, "-c", "model.c", cwd=tmp_path)
    symbols = [line.split()[-2:] for line in call("nm", tmp_path / "model.o").splitlines()]
    assert {name for kind, name in symbols if kind == "U"} <= {"memcpy", "memset", "memmove"}
    assert {name for kind, name in symbols if kind == "T"} == {"model_run", "model_selftest"}
    assert {kind for kind, _ in symbols} <= set("UTtRrn"), "some data can be written"
    run_program(tmp_path, SELFTEST, "-no-pie", sources=["model.o"])


@pytest.mark.no_sanitizer
@pytest.mark.parametrize(
    ("cpu", "machine"),
    [
        pytest.param("x86-64", "x86_64", marks=FULL),
        pytest.param("x86-64-v2", "x86_64", marks=FULL),
        pytest.param("haswell", "x86_64", marks=FULL),
        ("cortex-a72", "aarch64"),
    ],
)
def test_the_vectors_of_other_cpus(mixed, cpu, machine, tmp_path):
    run_onnxcc(mixed, "-o", tmp_path / "model.c", "--cpu", cpu, "--selftest")
    assert "vector_size" in (tmp_path / "model.c").read_text()
    (tmp_path / "main.c").write_text(
        '#include "model.h"\nstatic MODEL_WORKSPACE(workspace);\n'
        "int main(void) { return model_selftest(workspace); }\n"
    )
    cross = [f"--target={machine}-linux-gnu", "-fuse-ld=lld", "-static", "-O1"]
    call("clang-19", *cross, *C_WARNINGS, "main.c", "model.c", "-o", "main", cwd=tmp_path)
    call(f"qemu-{machine}", "-cpu", "max", tmp_path / "main")


def pytest_generate_tests(metafunc):
    if "vector_case" not in metafunc.fixturenames:
        return
    thin = 4 if metafunc.config.getoption("--full") else 256 * metafunc.config.getoption("--thin")
    refusals = read_refusals()
    cases = [
        pytest.param(stored, id=name)
        for name, stored in stored_cases().items()
        if name not in refusals and not name.startswith("scale/")
        if has_turn(f"{name} in vectors", thin)
    ]
    metafunc.parametrize("vector_case", cases)


# Unlike gcc, clang checks the bounds of masked accesses.
CLANG = dataclasses.replace(C_TARGET, environment=(("CC", "clang-19"), ("CFLAGS", C_FLAGS)))


def test_stored_case_in_vectors(vector_case, tmp_path):
    is_symbolic = vector_case.symbolic and len(vector_case.name) % 2
    setting = Setting(CLANG, "symbolic" if is_symbolic else "fixed")
    run_case(vector_case.case, setting, tmp_path, ["--cpu", "native"])


@pytest.mark.parametrize("cpu", ["generic", "native"])
def test_integers_wrap(cpu, tmp_path):
    for dtype in (np.int32, np.int64):
        x = np.array([np.iinfo(dtype).min, np.iinfo(dtype).max, -3, 1 << 20] * 5, dtype)
        model = make_model("a = Add(x, x)  m = Mul(x, x)  n = Neg(x)  s = Sub(n, x)", {"x": x})
        case = write_case(tmp_path / x.dtype.name, model, [([x], [x + x, x * x, -x - x])], EXACT)
        run_case(case, Setting(C_TARGET, "fixed"), case.model.parent, ["--cpu", cpu])


@pytest.mark.parametrize("cpu", ["generic", "native"])
def test_weights_at_half_size(cpu, tmp_path):
    model = save(tmp_path, "y = MatMul(x, w)", {"x": noise(3, 64)}, {"w": noise(64, 64)})
    options = ["--weights", "f16", "--cpu", cpu]
    run_onnxcc(model, "-o", tmp_path / "model.c", *options)
    assert macros(tmp_path / "model.h")["WEIGHT_BYTES"] < 3 * 64 * 64
    assert "agrees" in run_onnxcc("verify", model, "--on", "c", *options).stdout


def test_two_models_link_into_one_program_in_cpp(mixed, tmp_path):
    for name, model in [("first", DIGITS), ("second", mixed)]:
        run_onnxcc(model, "-o", tmp_path / f"{name}.c", "--selftest")
        call("gcc", *C_WARNINGS, "-c", f"{name}.c", cwd=tmp_path)
    (tmp_path / "main.cpp").write_text(
        '#include "first.h"\n#include "second.h"\n'
        "static FIRST_WORKSPACE(one);\nstatic SECOND_WORKSPACE(two);\n"
        "int main() { return first_selftest(one) || second_selftest(two); }\n"
    )
    flags = ["-std=c++11", *C_WARNINGS[1:]]
    call("g++", *flags, "main.cpp", "first.o", "second.o", "-o", "main", cwd=tmp_path)
    call(tmp_path / "main")


ODD_NAMES = [
    "*/ #error out /*",
    "line\n#error out",
    "backslash\\",
    "??/",
    "/* %s%n $P @min(",
    "int",
    "größe",
    "a.b",
    "a_b",
    "x" * 300,
]


def test_no_name_breaks_out_of_a_comment_or_an_identifier(tmp_path):
    helper, table = onnx.helper, noise(5, 4)
    nodes, inputs, outputs, weights = [], [], [], []
    for name in ODD_NAMES:
        inputs.append(helper.make_tensor_value_info(name, onnx.TensorProto.INT64, [name]))
        outputs.append(helper.make_tensor_value_info(name + "?", onnx.TensorProto.FLOAT, None))
        weights.append(onnx.numpy_helper.from_array(table + len(name), "*" + name))
        nodes.append(helper.make_node("Gather", ["*" + name, name], [name + "?"], name=name))
    graph = helper.make_graph(nodes, ODD_NAMES[0], inputs, outputs, weights)
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)]), tmp_path / "m")
    bounds = [word for name in ODD_NAMES for word in ("--dim", f"{name}=1..3")]
    run_onnxcc(tmp_path / "m", "-o", tmp_path / "model.c", "--selftest", *bounds)
    assert (tmp_path / "model.c").read_bytes().isascii()
    call("clang-19", *C_WARNINGS, "-fsyntax-only", "model.c", cwd=tmp_path)
    run_program(tmp_path, SELFTEST)
    assert "no way to include" in run_onnxcc(DIGITS, "-o", tmp_path / 'a"b.c', status=2).stderr


def test_a_kernel_is_not_named_like_a_parameter(tmp_path):
    model = make_model("y = Concat<axis=1>(a, b)", {"a": noise(2, 3), "b": noise(2, 3)})
    for number, value in enumerate(model.graph.input):
        value.name = model.graph.node[0].input[number] = str(number)
    onnx.save(model, tmp_path / "m.onnx")
    run_onnxcc(tmp_path / "m.onnx", "-o", tmp_path / "model.c", "--selftest")
    run_program(tmp_path, SELFTEST)


def test_kernels_are_named_and_commented_after_their_nodes(tmp_path):
    run_onnxcc(DIGITS, "-o", tmp_path / "model.c")
    pattern = r" \*   Conv 'c1'\n \*   Relu 'r1'\n \*/\nONNXCC_KERNEL int kernel_conv_0_c1\("
    assert re.search(pattern, (tmp_path / "model.c").read_text())


@pytest.mark.no_sanitizer
@pytest.mark.parametrize("cpu", ["generic", pytest.param("native", marks=FULL)])
@pytest.mark.parametrize("compiler", COMPILERS)
def test_exact_c_gives_the_bits_of_native_code(mixed, compiler, cpu, tmp_path, monkeypatch):
    # With these, both compilers fuse wherever they are allowed to.
    monkeypatch.setenv("CFLAGS", "-O2 -std=gnu11" + " -march=native" * IS_X86)
    monkeypatch.setenv("CC", compiler)
    inputs = []
    for name, array in MIXED_INPUTS.items():
        np.save(tmp_path / f"{name}.npy", array)
        inputs += ["--input", f"{name}={tmp_path}/{name}.npy"]
    for target in ("native", "c"):
        options = ["--exact", "--output-dir", tmp_path / target, "--format", "pb"]
        options += ["--cpu", cpu] if target == "c" else []
        run_onnxcc("run", mixed, "--on", target, *inputs, *options)
    assert_matches(
        *(read_tensors(tmp_path / target, "output") for target in ("c", "native")), EXACT
    )


def test_arithmetic_that_would_be_wrong_does_not_compile(mixed, tmp_path):
    def complaint(*words):
        result = subprocess.run(
            [*words, "-fsyntax-only", "model.c"], capture_output=True, text=True, cwd=tmp_path
        )
        assert result.returncode
        return result.stderr

    run_onnxcc(mixed, "-o", tmp_path / "model.c", "--selftest")
    assert "without fast math" in complaint("clang-19", "-ffast-math")
    x87 = ["--target=i386-none-elf", "-mno-sse", "-ffreestanding"]
    assert "without excess precision" in complaint("clang-19", *x87)
    # gcc lets the file turn fast math off for itself.
    run_program(tmp_path, SELFTEST, "-O1", "-ffast-math")
    run_onnxcc(mixed, "-o", tmp_path / "model.c", "--exact")
    assert "--exact" in complaint("gcc", "-ffast-math")


@FULL
def test_large_weights_go_to_a_file(tmp_path):
    given = {"x": noise(1, 1500)}
    model = save(tmp_path, "y = MatMul(x, w)", given, {"w": noise(1500, 1500)})
    assert "model.bin" in run_onnxcc(model, "-o", tmp_path / "model.c", "--selftest").stdout
    assert (tmp_path / "model.bin").stat().st_size == macros(tmp_path / "model.h")["WEIGHT_BYTES"]
    assert (tmp_path / "model.c").stat().st_size < 100_000
    body = """
        static MODEL_WORKSPACE(workspace);
        static double weights[MODEL_WEIGHT_BYTES / 8 + 1];
        CHECK(model_selftest(weights, workspace) == MODEL_ERROR_SELFTEST);
        CHECK(fread(weights, MODEL_WEIGHT_BYTES, 1, fopen("model.bin", "rb")) == 1);
        CHECK(model_selftest(weights, workspace) == 0);
    """
    run_program(tmp_path, body)
    data = [(list(given.values()), run_onnxruntime(model, given))]
    case = write_case(tmp_path / "case", onnx.load(model), data, CLOSE)
    run_case(case, Setting(C_TARGET, "fixed"), tmp_path)


def test_weights_never_overwrite_the_models_own_data(tmp_path):
    model = make_model("y = MatMul(x, w)", {"x": noise(1, 1500)}, {"w": noise(1500, 1500)})
    onnx.save(model, tmp_path / "m.onnx", save_as_external_data=True, location="m.bin")
    refusal = run_onnxcc(tmp_path / "m.onnx", "-o", tmp_path / "m.c", status=2).stderr
    assert "would overwrite" in refusal


ROWS = "(float[n, 2] x, int64[1] i) => (float[?, 2] y, float[1, 2] z)"
ROWS += "{ y = Concat<axis=0>(x, x)  z = Gather(x, i) }"


def test_bounded_dimensions_and_error_codes(tmp_path):
    run_onnxcc(save(tmp_path, ROWS), "-o", tmp_path / "model.c", "--dim", "n=1..4")
    body = """
        static MODEL_WORKSPACE(workspace);
        float x[8] = {1, 2, 3, 4, 5, 6}, y[MODEL_OUTPUT_Y_ELEMENTS], z[2];
        int64_t i = 2;
        model_shapes shapes = {{3, 2}, {1}, {0}, {0}};
        CHECK(MODEL_OUTPUT_Y_ELEMENTS == 16);
        CHECK(model_run(&shapes, x, &i, y, z, workspace) == 0);
        CHECK(shapes.output_y[0] == 6 && y[6] == 1 && y[11] == 6 && z[0] == 5);
        i = 3;
        CHECK(model_run(&shapes, x, &i, y, z, workspace) == MODEL_ERROR_INDEX);
        shapes.input_x[0] = 0x100000003;
        CHECK(model_run(&shapes, x, &i, y, z, workspace) == MODEL_ERROR_SHAPE);
    """
    run_program(tmp_path, body)


def test_an_unbounded_dimension_is_refused_with_the_flag_that_fixes_it(tmp_path):
    model = save(tmp_path, ROWS)
    refusal = run_onnxcc(model, "-o", tmp_path / "model.c", status=3).stderr
    assert not list(tmp_path.glob("model.*"))
    flag = re.search(r"--dim \S+", refusal)[0].replace("MIN", "1").replace("MAX", "9")
    run_onnxcc(model, "-o", tmp_path / "model.c", *flag.split())
    huge = run_onnxcc(model, "-o", tmp_path / "model.c", "--dim", "n=1..1000000000", status=3)
    assert "32-bit indices" in huge.stderr


def test_the_hook_runs_within_kernels_and_can_cancel(tmp_path):
    run_onnxcc(DIGITS, "-o", tmp_path / "model.c", "--selftest")
    before = """
        static int calls, limit;
        #define MODEL_YIELD() if (++calls == limit) return -7
        #include "model.c"
    """
    body = """
        static MODEL_WORKSPACE(workspace);
        CHECK(model_selftest(workspace) == 0);
        printf("%d", calls);
        calls = 0, limit = 20;
        CHECK(model_selftest(workspace) == -7 && calls == 20);
        CHECK(model_selftest(workspace) == 0);
    """
    launches = json.loads(run_onnxcc("inspect", DIGITS, "--on", "c", "--json").stdout)["launches"]
    assert int(run_program(tmp_path, body, before=before, sources=[])) > 5 * len(launches)


def test_sections_hold_exactly_what_the_header_and_inspect_say(tmp_path):
    run_onnxcc(DIGITS, "-o", tmp_path / "model.c", "--cpu", "cortex-m4")
    (tmp_path / "all.c").write_text('#include "model.c"\nMODEL_WORKSPACE(workspace);\n')
    sections = ['-DMODEL_WEIGHTS_SECTION=".qspi"', '-DMODEL_WORKSPACE_SECTION=".ccm"']
    call("gcc", *C_WARNINGS, *sections, "-c", "all.c", cwd=tmp_path)
    sizes = dict(re.findall(r"^(\S+) +(\d+)", call("size", "-A", tmp_path / "all.o"), re.MULTILINE))
    said = macros(tmp_path / "model.h")
    facts = json.loads(run_onnxcc("inspect", DIGITS, "--cpu", "cortex-m4", "--json").stdout)
    assert int(sizes[".qspi"]) == said["WEIGHT_BYTES"] == facts["weight_bytes"]
    assert int(sizes[".ccm"]) == said["WORKSPACE_BYTES"] == facts["workspace_bytes"]
    assert facts["ram_bytes"] == facts["workspace_bytes"] + 4 * (28 * 28 + 10)
    text = run_onnxcc("inspect", DIGITS, "--cpu", "cortex-m4").stdout
    assert f"workspace  {facts['workspace_bytes']} bytes" in text


@pytest.mark.parametrize("weight", ["123.0f", "-77.0f"])
def test_the_selftest_notices_one_wrong_bit_of_a_weight(weight, tmp_path):
    """Even in a row of a table that the made-up index does not pick."""
    table = {"w": np.float32([[1, 123], [-77, 2]])}
    model = save(tmp_path, "y = Gather(w, i)", {"i": np.int64([0])}, table)
    run_onnxcc(model, "-o", tmp_path / "model.c", "--selftest")
    run_program(tmp_path, SELFTEST)
    flipped = (np.float32([weight[:-1]]).view(np.uint32) ^ 1).view(np.float32)[0]
    source = tmp_path / "model.c"
    source.write_text(source.read_text().replace(weight, f"{flipped:.9g}f", 1))
    run_program(tmp_path, SELFTEST.replace("== 0", "== MODEL_ERROR_SELFTEST"))


# The logistic map doubles a rounding error on each trip, and the other outputs are steps.
TOUCHY = """(float[4, 64] x) => (float[4, 64] y, float[4, 64] steps, int64[2, ?] where) {
    m = MatMul(x, w)  start = Sigmoid(m)
    y = Loop(trips, "", start) <body = body
        (int64 i, bool go, float[4, 64] p) => (bool more, float[4, 64] q) {
        more = Identity(go)  rest = Sub(one, p)  both = Mul(p, rest)  q = Mul(both, four) }>
    large = Mul(m, million)  steps = Floor(large)
    high = Greater(y, start)  where = NonZero(high) }"""


@pytest.mark.parametrize("options", [[], ["--cpu=cortex-m4", "--weights=f16"], ["--cpu=native"]])
def test_the_selftest_passes_where_a_last_bit_decides_the_outputs(options, tmp_path):
    numbers = {"one": 1, "four": 4, "million": 1e6}
    constants = {name: np.float32(number) for name, number in numbers.items()}
    model = save(
        tmp_path, TOUCHY, constants=constants | {"w": noise(64, 64), "trips": np.int64(80)}
    )
    run_onnxcc(model, "-o", tmp_path / "model.c", "--selftest", *options)
    run_program(tmp_path, SELFTEST)


@pytest.mark.no_sanitizer
@pytest.mark.parametrize("cpu", ["cortex-m4", pytest.param("native", marks=FULL)])
@pytest.mark.parametrize("name", ["tiny_resnet_int8", pytest.param("mobilenetv2_int8", marks=FULL)])
def test_the_selftest_passes_on_a_quantized_network(name, cpu, tmp_path):
    run_onnxcc(zoo_model(name), "-o", tmp_path / "model.c", "--selftest", "--cpu", cpu)
    run_program(tmp_path, SELFTEST, "-fno-sanitize=all")


def test_a_model_that_refuses_the_made_up_inputs_has_no_selftest(tmp_path):
    constants = {"w": noise(3), "far": np.int64(5)}
    model = save(tmp_path, "j = Add(i, far)  y = Gather(w, j)", {"i": np.int64([-5])}, constants)
    refusal = run_onnxcc(model, "-o", tmp_path / "model.c", "--selftest", status=3).stderr
    assert "does not run on made-up inputs" in refusal


STREAM = """(float[n, 1, 3] x, float[1, 1, 4] h, float[1, 1, 4] c)
    => (float[n, 1, 1, 4] y, float[1, 1, 4] h_out, float[1, 1, 4] c_out)
    { y, h_out, c_out = LSTM<hidden_size=4>(x, w, r, "", "", h, c) }"""
STREAM_WEIGHTS = {"w": noise(1, 16, 3), "r": noise(1, 16, 4)}
STATES = ["--state", "h_out=h", "--state", "c_out=c"]


@pytest.mark.parametrize("length", ["2", "1..3"])
def test_state_carries_a_stream_until_it_is_reset(length, tmp_path):
    model = save(tmp_path, STREAM, constants=STREAM_WEIGHTS)
    run_onnxcc(model, "-o", tmp_path / "model.c", "--dim", f"n={length}", "--selftest", *STATES)
    x, zeros = noise(6, 1, 3), np.zeros((1, 1, 4), np.float32)
    shapes = "" if length == "2" else "&(model_shapes){{2, 1, 3}, {0}}, "
    before = c_array("x", x) + "static int cancel;\n#define MODEL_YIELD() if (cancel && !--cancel) "
    before += 'return 9\n#include "model.c"'
    body = f"""
        static MODEL_WORKSPACE(workspace);
        model_state state;
        float y[MODEL_OUTPUT_Y_ELEMENTS];
        for (int step = 0; step < 6; step++) {{
            if (step % 3 == 0) model_reset(&state);
            CHECK(model_selftest(workspace) == 0);
            cancel = 2 + step;
            CHECK(model_run({shapes}&state, x, y, workspace) == 9);
            CHECK(model_run({shapes}&state, x + step % 3 * 6, y, workspace) == 0);
            for (int i = 0; i < 8; i++) printf("%.9g ", (double)y[i]);
        }}
    """
    got = np.float32(run_program(tmp_path, body, before=before, sources=[]).split())
    want = run_onnxruntime(model, {"x": x, "h": zeros, "c": zeros})[0]
    assert_matches([got], [np.tile(want.ravel(), 2)], CLOSE)


# Two states swap, one is also returned, and an index may fail once a next value is computed.
SWAP = """(int64[1] at, float[40] a, float16[3] half, float[40] b, int8[5] count)
    => (float[40] a_out, float[1] y, float[40] b_out, float16[3] half_out, int8[5] count_out,
        int8[5] told) <float one = {1}, int8 step = {2}> {
    a_out = Add(b, one)
    b_out = Identity(a)
    half_out = Cos(half)
    count_out = Add(count, step)
    told = Identity(count_out)
    y = Gather(a_out, at)
}"""


@pytest.mark.parametrize("cpu", ["generic", "native"])
def test_a_run_that_stops_at_any_point_changes_no_state(cpu, tmp_path):
    states = [f"--state={name}_out={name}" for name in ["count", "b", "half", "a"]]
    run_onnxcc(
        save(tmp_path, SWAP), "-o", tmp_path / "model.c", "--cpu", cpu, "--selftest", *states
    )
    before = """
        #include <string.h>
        static int cancel;
        #define MODEL_YIELD() if (cancel && !--cancel) return 9
        #include "model.c"
    """
    body = """
        static MODEL_WORKSPACE(workspace);
        static model_state state, old;
        int8_t told[5];
        float y;
        CHECK(model_selftest(workspace) == 0);
        for (int run = 1; run <= 4; run++) {
            int64_t at = 40;
            memcpy(&old, &state, sizeof old);
            CHECK(model_run(&state, &at, &y, told, workspace) == MODEL_ERROR_INDEX);
            at = 39;
            for (int limit = 1, status = 9; status; limit++) {
                CHECK(status == 9 && memcmp(&old, &state, sizeof old) == 0);
                cancel = limit;
                status = model_run(&state, &at, &y, told, workspace);
            }
            cancel = 0;
            CHECK(told[4] == 2 * run && state.input_count[4] == 2 * run && state.input_half[2]);
            printf("%d %d %d ", (int)y, (int)state.input_a[0], (int)state.input_b[39]);
        }
        model_reset(&state);
        memset(&old, 0, sizeof old);
        CHECK(memcmp(&old, &state, sizeof old) == 0);
    """
    got = run_program(tmp_path, body, before=before, sources=[])
    assert got.strip() == "1 1 0 1 1 1 2 2 1 2 2 2"


@pytest.mark.parametrize(
    ("options", "status", "message"),
    [
        (["-o", "m.a", "--selftest"], 2, "--selftest is only for generated C"),
        (["--state", "h_out"], 2, "expected OUTPUT=INPUT"),
        (["--state", "h_ot=h"], 2, "no output 'h_ot'; did you mean 'h_out'?"),
        (["--state", "h_out=q"], 2, "no input 'q'"),
        ([*STATES, "--state", "y=h"], 2, "'h' is in another --state too"),
        (["--state", "y=h"], 3, "the two must be alike"),
        (["--state", "y=x"], 3, "--dim x:0=SIZE"),
        (["--cpu", "cortex-m44"], 2, "did you mean 'cortex-m4'?"),
        (["--max-ram", "lots"], 2, "expected a number of bytes"),
        (["--max-ram", "-4K"], 2, "expected a number of bytes"),
        (["-o", "m.so", "--max-ram", "1G"], 3, "--max-ram cannot be met, since axis 0"),
    ],
)
def test_wrong_options_are_refused(options, status, message, tmp_path):
    model = save(tmp_path, STREAM, constants=STREAM_WEIGHTS)
    assert message in run_onnxcc(model, "-o", "m.c", *options, status=status, cwd=tmp_path).stderr
    assert [path.name for path in tmp_path.iterdir()] == [model.name]


@pytest.mark.parametrize(
    ("option", "fact", "culprits"),
    [
        ("--max-ram", "ram_bytes", r"3136  input 'image'\n.*tensor 'r1'"),
        ("--max-flash", "flash_bytes", r"allows \d+:\n +\d+  weight '\w+'"),
    ],
)
def test_a_limit_holds_to_the_byte_and_names_the_tensors(option, fact, culprits, tmp_path):
    needed = json.loads(run_onnxcc("inspect", DIGITS, "--on", "c", "--json").stdout)
    needed = needed["plans"][-1][fact] if option == "--max-ram" else needed[fact]
    refusal = run_onnxcc(DIGITS, "-o", tmp_path / "m.c", option, needed - 1, status=3).stderr
    assert f"needs {needed} bytes" in refusal
    assert re.search(culprits, refusal, re.DOTALL), refusal
    assert not list(tmp_path.iterdir())
    run_onnxcc(DIGITS, "-o", tmp_path / "m.c", option, needed)
    assert "allows 1536" in run_onnxcc("inspect", DIGITS, option, "1.5KiB", status=3).stderr


def test_state_counts_as_ram(tmp_path):
    options = [save(tmp_path, STREAM, constants=STREAM_WEIGHTS), "--dim", "n=1", *STATES]
    refusal = run_onnxcc(*options, "-o", tmp_path / "m.c", "--max-ram", "10", status=3).stderr
    facts = json.loads(run_onnxcc("inspect", *options, "--on", "c", "--json").stdout)
    assert facts["ram_bytes"] == facts["workspace_bytes"] + 4 * (3 + 4 + 2 * 4)
    assert f"needs {facts['ram_bytes']} bytes" in refusal


def test_bench_and_a_missing_compiler(monkeypatch):
    monkeypatch.setenv("CFLAGS", "-O0")
    report = json.loads(run_onnxcc("bench", DIGITS, "--on", "c", "--runs", "3", "--json").stdout)
    assert (report["on"], report["runs"], report["threads"]) == ("c", 3, 1)
    monkeypatch.setenv("CC", "/no/such/cc")
    assert "needs a C compiler" in run_onnxcc("bench", DIGITS, "--on", "c", status=4).stderr
