"""What generated C does for microcontrollers: integers only, Helium, tight memory and streams."""

import itertools
import re

import numpy as np
import onnx
import pytest

import onnxcc
from tests.harness import RefusedError, make_model, noise, run_onnxcc, run_onnxruntime
from tests.harness.boards import BOARDS, call, inspect, run_on_board
from tests.harness.integers import quantize
from tests.models.test_zoo import zoo_model

pytestmark = pytest.mark.no_sanitizer

f32, i8 = np.float32, np.int8
EVERY_BYTE = np.arange(-128, 128).astype(i8)


def saved(folder, *parts, **keywords):
    onnx.save(make_model(*parts, **keywords), folder / "source.onnx")
    return folder / "source.onnx"


def run_natively(model, feeds, folder, *options):
    for name, array in feeds.items():
        np.save(folder / f"{name}.npy", array)
    inputs = [f"--input={name}={folder / name}.npy" for name in feeds]
    run_onnxcc("run", model, "--exact", *inputs, *options, "--output-dir", folder)
    return [np.load(path) for path in sorted(folder.glob("output_*.npy"))]


def software_floats(folder):
    needed = call("arm-none-eabi-nm", "--undefined-only", folder / "model.o")
    return re.findall(r"__aeabi_(?:[fd]\w+|\w+2[fd])", needed)


def steps(**scales):
    """The constants NAME_s and NAME_z."""
    return {
        key: value
        for name, (scale, zero) in scales.items()
        for key, value in [(f"{name}_s", f32(scale)), (f"{name}_z", i8(zero))]
    }


def real(name):
    return f"{name}_r = DequantizeLinear({name}, {name}_s, {name}_z)\n"


def rounded(name, formula):
    return f"{name}_f = {formula} {name} = QuantizeLinear({name}_f, {name}_s, {name}_z)\n"


# Requantization


@pytest.mark.parametrize("cpu", ["cortex-m0", "cortex-m55"])
@pytest.mark.parametrize(
    "scales", [(0.5, 0.25, 1), (0.0213, 0.0871, 0.0937), (0.1, 0.3, 0.2), (1e-3, 0.7, 0.011)]
)
def test_arithmetic_on_every_pair_of_bytes_has_onnx_runtimes_result(cpu, scales, tmp_path):
    """Powers of two give exact ties, and tenths give ties that the floats' rounding decides."""
    graph = real("a") + real("b")
    graph += "".join(rounded(op, f"{op}(a_r, b_r)") for op in ("Add", "Sub", "Mul"))
    out = scales[2], -7
    constants = steps(a=(scales[0], -128), b=(scales[1], 5), Add=out, Sub=out, Mul=out)
    feeds = {"a": np.repeat(EVERY_BYTE, 256), "b": np.tile(EVERY_BYTE, 256)}
    model = saved(tmp_path, graph, feeds, constants)
    (got,) = run_on_board(model, cpu, [[*feeds.values()]], tmp_path, "--exact")
    np.testing.assert_array_equal(got, run_onnxruntime(onnx.load(model), feeds))
    assert not software_floats(tmp_path)


@pytest.mark.parametrize("cpu", ["cortex-m0", "cortex-m55"])
def test_activations_and_means_need_no_floats(cpu, tmp_path):
    graph = real("x") + "gate = Sigmoid(x_r)" + rounded("a", "Mul(x_r, gate)")
    graph += rounded("b", "Tanh(x_r)") + rounded("c", "HardSwish(x_r)")
    graph += rounded("d", "GlobalAveragePool(x_r)")
    graph += rounded("e", "AveragePool<kernel_shape=[2,2]>(x_r)")
    constants = steps(
        x=(0.043, 9), a=(0.021, -100), b=(1 / 128, 0), c=(0.02, -90), d=(0.011, 0), e=(0.043, 9)
    )
    feeds = {"x": np.random.RandomState(0).permutation(np.tile(EVERY_BYTE, 3)).reshape(1, 16, 6, 8)}
    model = saved(tmp_path, graph, feeds, constants)
    (got,) = run_on_board(model, cpu, [[feeds["x"]]], tmp_path, "--exact")
    assert not software_floats(tmp_path)
    truth = run_onnxruntime(onnx.load(model), feeds)
    for ours, native, theirs in zip(got, run_natively(model, feeds, tmp_path), truth, strict=True):
        np.testing.assert_array_equal(ours, native)
        assert np.abs(ours.astype(int) - theirs).max() <= 1


@pytest.mark.parametrize("cpu", ["cortex-m0", "cortex-m3", "cortex-m55"])
def test_sums_beside_every_tie_round_as_their_floats_do(cpu, tmp_path):
    """The bias puts the sums of each column around a tie, and past 2^24 in some."""
    random, columns = np.random.RandomState(1), 512
    multipliers = f32(2.0 ** random.uniform(-22, -1, columns))
    multipliers[::4] = 2.0 ** np.rint(np.log2(multipliers[::4]))
    bias = np.rint((random.randint(-127, 127, columns) + 0.5) / multipliers).astype(np.int32)
    constants = {"w": np.ones([columns, 1, 1], i8), "ws": multipliers, "b": bias}
    constants |= {"one": f32(1), "zero": i8(0), "zeros": np.zeros(columns, i8)}
    x = EVERY_BYTE[112:144].reshape(1, 1, -1)
    graph = "y = QLinearConv(x, one, zero, w, ws, zeros, one, zero, b)"
    model = saved(tmp_path, graph, {"x": x}, constants)
    ((got,),) = run_on_board(model, cpu, [[x]], tmp_path, "--exact")
    want = quantize(f32(x + bias[:, None]) * multipliers[:, None], i8(0))
    np.testing.assert_array_equal(got, want)
    assert not software_floats(tmp_path)


# Helium


def keywords(folder):
    model = zoo_model("tiny_keywords_int8")
    (port,) = inspect(model, "cortex-m0", "--io=quantized")["inputs"]
    x = np.random.RandomState(0).randint(-128, 128, port["shape"]).astype(i8)
    return model, x, run_natively(model, {port["name"]: x}, folder, "--io=quantized")


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
@pytest.mark.parametrize("extension", ["", "+nomve.fp", "+nomve"])
def test_the_file_for_helium_builds_with_and_without_it(compiler, extension, tmp_path):
    model, x, want = keywords(tmp_path)
    flags = [f"-mcpu=cortex-m55{extension}"]
    (got,) = run_on_board(
        model, "cortex-m55", [[x]], tmp_path, "--io=quantized", compiler=compiler, flags=flags
    )
    np.testing.assert_array_equal(got, want)
    code = call("llvm-objdump-19", "--mcpu=cortex-m55", "--disassemble", tmp_path / "model.o")
    assert ("vmlava.s8" in code) == (extension != "+nomve")


def test_exact_keeps_subnormals_out_of_helium(tmp_path):
    x = f32([1e-39, -3e-41, 1, 2e-38] * 8)
    model = saved(tmp_path, "y = Mul(x, half)", {"x": x}, {"half": f32(0.5)})
    ((got,),) = run_on_board(model, "cortex-m55", [[x]], tmp_path, "--exact")
    assert got.tobytes() == (x * f32(0.5)).tobytes()


# Memory


def test_every_plan_of_a_model_fits_and_gives_the_same_bytes(tmp_path):
    model, x, want = keywords(tmp_path)
    plans = inspect(model, "cortex-m4", "--io=quantized")["plans"]
    assert plans[-1]["ram_bytes"] < 0.6 * plans[0]["ram_bytes"]
    for plan in plans:
        options = "--io=quantized", f"--max-ram={plan['ram_bytes']}"
        assert inspect(model, "cortex-m4", *options)["ram_bytes"] <= plan["ram_bytes"]
        (got,) = run_on_board(model, "cortex-m4", [[x]], tmp_path, *options)
        np.testing.assert_array_equal(got, want)
    with pytest.raises(RefusedError, match=f"needs {plans[-1]['ram_bytes']} bytes"):
        inspect(model, "cortex-m4", "--io=quantized", f"--max-ram={plans[-1]['ram_bytes'] - 1}")


def test_the_first_bank_is_filled_first(tmp_path):
    model, x, want = keywords(tmp_path)
    options = "--io=quantized", "--ram=dtcm=9K", "--ram=sram=64K"
    dtcm, sram = inspect(model, "cortex-m55", *options)["bank_bytes"].values()
    assert 8000 <= dtcm <= 9 * 1024
    assert sram > 0
    (got,) = run_on_board(model, "cortex-m55", [[x]], tmp_path, *options)
    np.testing.assert_array_equal(got, want)
    with pytest.raises(RefusedError, match="--ram"):
        inspect(model, "cortex-m55", "--io=quantized", "--ram=dtcm=1K", "--ram=sram=1K")


def test_a_reused_input_shares_the_workspace(tmp_path):
    x = noise(1, 16, 16, 8)
    graph = "p = MatMul(x, w) q = Relu(p) r = MatMul(q, w) s = MatMul(r, w) y = ReduceMax(s)"
    model = saved(tmp_path, graph, {"x": x}, {"w": noise(8, 8)})
    apart, shared = (inspect(model, "cortex-m4", *o)["ram_bytes"] for o in ([], ["--reuse-input"]))
    assert shared <= apart - 0.9 * x.nbytes
    ((got,),) = run_on_board(model, "cortex-m4", [[x]], tmp_path, "--reuse-input")
    np.testing.assert_allclose(got, run_onnxruntime(onnx.load(model), {"x": x})[0], 1e-5)
    assert "#define MODEL_INPUT_X_IN(workspace)" in (tmp_path / "model.h").read_text()


# Streams


def stream(model, runs, states):
    """ONNX Runtime's first output of each run. `states` has the zeros for its other inputs."""
    results = []
    for x in runs:
        y, *following = run_onnxruntime(model, {"x": x} | states)
        results.append(y)
        states = dict(zip(states, following, strict=True))
    return results


def dense(name, source, random, constants):
    """An 8 by 8 product of a dequantized tensor, quantized as `name`."""
    constants |= {f"{name}_w": random.randint(-127, 128, [8, 8]).astype(i8)}
    constants |= steps(**{f"{name}_w": (0.004, 0), name: (0.031, 3)})
    return real(f"{name}_w") + rounded(name, f"MatMul({source}_r, {name}_w_r)") + real(name)


def cell(kind):
    """One step, as exporters spell it out and quantizers then wrap it."""
    random, constants = np.random.RandomState(2), {}

    def step(name, formula, scale, zero):
        constants.update(steps(**{name: (scale, zero)}))
        return rounded(name, formula) + real(name)

    def gate(name, function):
        parts = dense(f"{name}x", "xq", random, constants) + dense(
            f"{name}h", "hq", random, constants
        )
        parts += step(f"{name}s", f"Add({name}x_r, {name}h_r)", 0.047, 1)
        return parts + step(name, f"{function}({name}s_r)", *ranges[function])

    ranges = {"Sigmoid": (1 / 256, -128), "Tanh": (1 / 128, 0)}
    graph = step("xq", "Identity(x)", 0.02, -4) + step("hq", "Identity(h)", 0.0081, 11)
    graph += gate("i", "Sigmoid") + gate("g", "Tanh")
    if kind == "gru":
        graph += step("d", "Sub(hq_r, g_r)", 0.016, 0) + step("k", "Mul(i_r, d_r)", 0.012, 2)
        graph += step("n", "Add(k_r, g_r)", 0.0079, -2)
    else:
        graph += gate("f", "Sigmoid") + gate("o", "Sigmoid") + step("cq", "Identity(c)", 0.02, -9)
        graph += step("a", "Mul(f_r, cq_r)", 0.019, 0) + step("b", "Mul(i_r, g_r)", 0.008, 0)
        graph += step("m", "Add(a_r, b_r)", 0.021, 4) + step("t", "Tanh(m_r)", 1 / 128, 0)
        graph += step("n", "Mul(o_r, t_r)", 0.0079, -2)
    states = {name: np.zeros([1, 8], f32) for name in (["h"] if kind == "gru" else ["h", "c"])}
    outputs = ["y", "n_r", "m_r"][: 1 + len(states)]
    graph += "y = Identity(n_r)"
    return make_model(graph, {"x": noise(1, 8)} | states, constants, outputs=outputs), states


@pytest.mark.parametrize("kind", ["gru", "lstm"])
def test_a_quantized_cell_keeps_bytes_and_needs_no_floats(kind, tmp_path):
    """The two ports of each state have other steps, and a zero point that is not 0."""
    model, states = cell(kind)
    onnx.save(model, tmp_path / "cell.onnx")
    runs = [quantize(noise(1, 8, seed=i) / f32(0.02), i8(-4)) for i in range(6)]
    reals = [(x.astype(f32) + 4) * f32(0.02) for x in runs]
    want = [quantize(y / f32(0.0079), i8(-2)) for y in stream(model, reals, states)]
    options = ["--io=quantized", "--state=n_r=h", *["--state=m_r=c"] * (kind == "lstm")]
    got = run_on_board(tmp_path / "cell.onnx", "cortex-m0", [[x] for x in runs], tmp_path, *options)
    np.testing.assert_array_equal([y for (y,) in got], want)
    assert "int8_t input_h[8];" in (tmp_path / "model.h").read_text()
    assert not software_floats(tmp_path)
    run_onnxcc(tmp_path / "cell.onnx", "-o", tmp_path / "cell.so", *options)
    session = onnxcc.load(tmp_path / "cell.so")
    np.testing.assert_array_equal([session.run(None, {"x": x})[0] for x in runs], want)


SHIFTS = {
    "after": "all = Concat<axis=2>(s#, $) next# = Slice(all, two, end, two)",
    "before": "old = Slice(s#, two, end, two) all = Concat<axis=2>(old, $) next# = Identity(all)",
}


@pytest.mark.parametrize(("form", "cpu"), [*itertools.product(SHIFTS, ["cortex-m4", "cortex-m55"])])
def test_a_window_shifts_in_place(form, cpu, tmp_path):
    count, length, graph, last = 4, 40, "", "x"
    taps = length + 1 if form == "after" else length - 1
    for i in range(count):
        layer = re.sub(r"\b(all|old)\b", r"\1#", SHIFTS[form]) + " y# = Conv<group=12>(all#, w) "
        graph, last = graph + layer.replace("#", str(i)).replace("$", last), f"y{i}"
    states = {f"s{i}": np.zeros([1, 12, length], f32) for i in range(count)}
    runs = [noise(1, 12, 2, seed=i) for i in range(24)]
    constants = {"two": [2], "end": [99], "w": noise(12, 1, taps) / 4}
    outputs = [last, *(f"next{i}" for i in range(count))]
    model = saved(tmp_path, graph, {"x": runs[0]} | states, constants, outputs=outputs)
    options = [f"--state=next{i}=s{i}" for i in range(count)]
    got = run_on_board(model, cpu, [[x] for x in runs], tmp_path, *options)
    np.testing.assert_allclose([y for (y,) in got], stream(onnx.load(model), runs, states), 0, 1e-4)
    assert inspect(model, cpu, *options)["workspace_bytes"] < 0.7 * count * states["s0"].nbytes


# The file


@pytest.mark.parametrize("cpu", BOARDS)
def test_the_source_is_also_cpp(cpu, tmp_path):
    source = tmp_path / "model.c"
    run_onnxcc(zoo_model("tiny_keywords_int8"), "-o", source, "--cpu", cpu, "--selftest")
    flags = ["-mthumb", *BOARDS[cpu].flags.split(), "-std=c++11", "-Wall", "-Werror", "-O1"]
    call("arm-none-eabi-g++", *flags, "-x", "c++", "-c", source, "-o", tmp_path / "model.o")
    assert " T model_run\n" in call("arm-none-eabi-nm", tmp_path / "model.o")


@pytest.mark.parametrize("cpu", ["esp32", "esp32-s3", "esp32-c3", "rv32imac", "rv32imafc"])
def test_the_banner_names_the_model_the_version_and_the_options(cpu, tmp_path):
    model = saved(tmp_path, "y = Relu(x)", {"x": noise(3)})
    run_onnxcc(model, "-o", tmp_path / "m.c", "--cpu", cpu, "--exact")
    version = run_onnxcc("--version").stdout.split()[1]
    banner = (tmp_path / "m.c").read_text().splitlines()[1]
    assert banner == f"/* onnxcc {version}: source.onnx --cpu {cpu} --exact */"
