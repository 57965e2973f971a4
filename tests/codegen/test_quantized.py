"""Integer kernels against exact arithmetic, on every target and class of CPU."""

import itertools
import json
import re

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from tests.codegen.block_products import BlockProducts
from tests.codegen.test_firmware import make_run
from tests.codegen.test_schedules import EDGES, Many
from tests.harness import (
    EXACT,
    RefusedError,
    Tolerance,
    assert_matches,
    make_model,
    noise,
    read_tensors,
    run_onnxcc,
    run_onnxruntime,
    write_case,
)
from tests.harness.integers import centered, convolve, quantize
from tests.harness.programs import ARM, X86, build, execute

f32 = np.float32
TYPE_PAIRS = list(itertools.product([np.int8, np.uint8], repeat=2))


class Exactly(Many):
    """Each graph comes with its right answer."""

    def __init__(self, seed):
        super().__init__()
        self.random, self.want = np.random.RandomState(seed), []

    def integers(self, dtype, *shape):
        """Half of them are the type's extremes, so that any saturation would show."""
        least, most = np.iinfo(dtype).min, np.iinfo(dtype).max
        anything = self.random.randint(least, most + 1, shape)
        extremes = self.random.choice([least, most], shape)
        return np.where(self.random.random_sample(shape) < 0.5, anything, extremes).astype(dtype)

    def weight_zero(self, number, dtype, columns):
        """Symmetric weights are the usual ones, and take other instructions."""
        middle = np.array(128 if dtype == np.uint8 else 0, dtype)
        return [middle, self.integers(dtype), middle, self.integers(dtype, columns), middle][
            number % 5
        ]

    def expect(self, nodes, tensors, varying, want):
        inputs = {name: tensors.pop(name) for name in varying}
        self.add(nodes, inputs, tensors)
        self.want.append(want)

    def check(self, check):
        check(self.model(), self.inputs, want=self.want, tolerance=EXACT)


def matmuls(many, count):
    for i in range(count):
        m, k, n = (int(many.random.choice(EDGES)) for _ in range(3))
        x_type, w_type = TYPE_PAIRS[i % 4]
        x, w = many.integers(x_type, 2, m, k), many.integers(w_type, *[2] * (i % 3 == 1), k, n)
        x_zero = many.integers(x_type, *[2, m, 1] * (i % 7 == 6))
        w_zero = many.weight_zero(i, w_type, n)
        many.expect(
            "y# = MatMulInteger(x#, w#, xz#, wz#)",
            {"x": x, "w": w, "xz": x_zero, "wz": w_zero},
            ["x", *["w"] * (i % 6 == 5), *["xz"] * (i % 3 == 2)],
            (centered(x, x_zero) @ centered(w, w_zero)).astype(np.int32),
        )


def convolutions(many, count, depthwise=False):
    """QLinearConv. The multipliers are powers of two by turns, so that many results are ties."""
    random = many.random
    for i in range(count):
        rank, (x_type, w_type) = [2, 2, 1, 2, 3, 2][i % 6], TYPE_PAIRS[i // 2 % 4]
        kernel = random.randint(1, 4, rank) if i % 4 or depthwise else np.ones(rank, int)
        window = {
            "pads": random.randint(0, np.tile(kernel, 2)).tolist(),
            "strides": random.randint(1, 3, rank).tolist(),
            "dilations": (1 + (random.rand(rank) < 0.25)).tolist(),
            "group": int(random.choice(EDGES[1:7])) if depthwise else [1, 1, 2][i % 3],
        }
        c, n = [1, 1 + i % 5 // 4] if depthwise else random.choice(EDGES[1:7], 2).tolist()
        size = (kernel - 1) * window["dilations"] + random.randint(1, 24 // rank**2 + 4, rank)
        n *= window["group"]
        x = many.integers(x_type, 1 + i % 2, c * window["group"], *size)
        w, bias = many.integers(w_type, n, c, *kernel), random.randint(-9999, 9999, n, np.int32)
        zeros = [many.integers(x_type), many.weight_zero(i, w_type, n), many.integers(x_type)]
        w_scale = f32(2.0 ** -random.randint(4, 12, n) * (1 + i % 2 * random.rand(n)))
        column = [-1] + [1] * rank
        sums = convolve(
            centered(x, zeros[0]), centered(w, zeros[1].reshape(*column, 1)), **window
        ) + bias.reshape(column)
        multiplier = f32(0.75) * w_scale / f32(1.5)
        attributes = ", ".join(f"{name}={value}" for name, value in window.items())
        many.expect(
            f"y# = QLinearConv<{attributes}>(x#, xs#, xz#, w#, ws#, wz#, ys#, yz#, b#)",
            {"x": x, "w": w, "b": bias, "xs": f32(0.75), "ws": w_scale, "ys": f32(1.5)}
            | dict(zip(["xz", "wz", "yz"], zeros, strict=True)),
            ["x", *["w"] * (i % 7 == 3)],
            quantize(f32(sums) * multiplier.reshape(column), zeros[2]),
        )


def depthwise(many, count):
    convolutions(many, count, depthwise=True)


def extremes(many, count):
    """The largest sums: every factor is as far from its zero point as it can be, or is -128."""
    for x_type, w_type in TYPE_PAIRS[:count]:
        x_ends, w_ends = (np.array([np.iinfo(t).min, np.iinfo(t).max], t) for t in (x_type, w_type))
        x, w = np.tile(x_ends[:, None], 1027), np.tile(w_ends, (1027, 1))
        for x_zero, w_zero in [(x_ends[0], w_ends[1]), (x_ends[1], many.weight_zero(0, w_type, 2))]:
            many.expect(
                "y# = MatMulInteger(x#, w#, xz#, wz#)",
                {"x": x, "w": w, "xz": x_zero, "wz": w_zero},
                ["x"],
                (centered(x, x_zero) @ centered(w, w_zero)).astype(np.int32),
            )


def small_weights(many, count):
    """Within 64 of their zero point, pairs of products fit 16 bits. At 65 they would saturate."""
    for i, (x_type, w_type) in enumerate(TYPE_PAIRS[:count]):
        x, x_zero = many.integers(x_type, 7, 70), many.integers(x_type)
        x[0], w_zero = np.iinfo(x_type).max, many.weight_zero(0, w_type, 1)
        for most in [64, 65]:
            w = many.random.randint(-most, most + 1, (70, 19))
            w[:, 0], w[:, 1] = most, -most
            many.expect(
                "y# = MatMulInteger(x#, w#, xz#, wz#)",
                {"x": x[:, i:], "w": (w[i:] + w_zero).astype(w_type), "xz": x_zero, "wz": w_zero},
                ["x"],
                (centered(x, x_zero)[:, i:] @ w[i:]).astype(np.int32),
            )


def two_inputs(many, count):
    """Bytes that are packed as the model runs, at each remainder of the depth."""
    for i, (x_type, w_type) in enumerate(TYPE_PAIRS[:count]):
        x, w = many.integers(x_type, 2, 9, 21 + i), many.integers(w_type, 2, 21 + i, 35)
        x_zero, w_zero = many.integers(x_type), many.weight_zero(0, w_type, 1)
        many.expect(
            "y# = MatMulInteger(x#, w#, xz#, wz#)",
            {"x": x, "w": w, "xz": x_zero, "wz": w_zero},
            ["x", "w"],
            (centered(x, x_zero) @ centered(w, w_zero)).astype(np.int32),
        )


def long_depthwise(many, count):
    """The largest sums on each side of 2^22, up to which vectors hold them in floats."""
    cases = itertools.product([(13, 5), (8, 8)], [(-128, 127), (127, -128)])
    for kernel, (weight, zero) in list(cases)[:count]:
        x, w = np.full((1, 5, *kernel), 255, np.uint8), np.full((5, 1, *kernel), weight, np.int8)
        many.expect(
            "y# = ConvInteger<group=5>(x#, w#, xz#, wz#)",
            {"x": x, "w": w, "xz": np.uint8(0), "wz": np.int8(zero)},
            ["x"],
            np.full((1, 5, 1, 1), 255 * (weight - zero) * w[0].size, np.int32),
        )


def three_by_three(many, count):
    """Large enough for Winograd's method. The last has the largest sums that it takes."""
    for i, (c, n, h, w) in enumerate(
        [(64, 40, 13, 18), (68, 31, 15, 12), (916, 32, 14, 14)][:count]
    ):
        x_type, w_type = TYPE_PAIRS[(i + many.random.randint(4)) % 4]
        x, weights = many.integers(x_type, 2 - i % 2, c, h, w), many.integers(w_type, n, c, 3, 3)
        x_zero, w_zero = many.integers(x_type), many.weight_zero(i, w_type, n)
        if c > 900:
            x[0], x_zero = np.iinfo(x_type).max, np.array(np.iinfo(x_type).min, x_type)
            weights[0], w_zero = np.iinfo(w_type).min, np.array(np.iinfo(w_type).max, w_type)
        window = {"pads": [1, 1 - i % 2, 1 + i % 2, 1], "strides": [1, 1], "dilations": [1, 1]}
        sums = convolve(centered(x, x_zero), centered(weights, w_zero), **window, group=1)
        many.expect(
            f"y# = ConvInteger<pads={window['pads']}>(x#, w#, xz#, wz#)",
            {"x": x, "w": weights, "xz": x_zero, "wz": w_zero},
            ["x"],
            sums.astype(np.int32),
        )


def between_kernels(many, count):
    """Quantizing any float, a residual Add, and a MaxPool."""
    for dtype in [np.int8, np.uint8, np.int16, np.uint16][:count]:
        zero = many.integers(dtype)
        sizes = [0.25, 0.75, 1.25, 63.75, 2**22, 2**23, 9e6, 2**24, 2**30, 3e38, np.inf]
        x = f32([*sizes, *np.negative(sizes), *noise(23) * 50])
        with np.errstate(over="ignore"):
            want = quantize(x / f32(0.5), zero)
        many.expect("y# = QuantizeLinear(x#, s#, z#)", {"x": x, "s": 0.5, "z": zero}, ["x"], want)

        a, b = many.integers(dtype, 1, 19, 6, 7), many.integers(dtype, 1, 19, 6, 7)
        total = f32(centered(a, zero)) * f32(0.3) + f32(b) * f32(0.11)
        many.expect(
            """u# = DequantizeLinear(a#, s#, z#)  v# = DequantizeLinear(b#, t#)  w# = Add(u#, v#)
            q# = QuantizeLinear(w#, r#, z#)  d# = DequantizeLinear(q#, r#, z#)
            p# = MaxPool<kernel_shape=[1, 2], pads=[0, 1, 0, 0]>(d#)
            y# = QuantizeLinear(p#, r#, z#)""",
            {"a": a, "b": b, "s": 0.3, "t": 0.11, "r": 0.4, "z": zero},
            ["a", "b"],
            quantize(np.maximum(total, total[..., [0, *range(6)]]) / f32(0.4), zero),
        )


# How many graphs of each kind the default run takes. A full one takes more.
KERNELS = {
    matmuls: 7,
    convolutions: 5,
    depthwise: 4,
    extremes: 2,
    small_weights: 4,
    two_inputs: 4,
    long_depthwise: 4,
    three_by_three: 2,
    between_kernels: 2,
}


@pytest.mark.parametrize("make", KERNELS)
@pytest.mark.parametrize("seed", [0, pytest.param(1, marks=pytest.mark.full)])
def test_kernels_are_exact(make, seed, check):
    many = Exactly(seed)
    make(many, KERNELS[make] * (3 if seed else 1))
    many.check(check)


def test_winograd_is_exact_where_pairs_are_the_most_that_multiply(tmp_path):
    many = Exactly(2)
    three_by_three(many, 3)
    case = write_case(tmp_path, many.model(), [(list(many.inputs.values()), many.want)], EXACT)
    listing = run_onnxcc("inspect", case.model, "--on", "wasm").stdout
    assert listing.count("integer winograd F(2,3)") == 3
    assert_runs(case, tmp_path / "wasm", "--on", "wasm")
    assert_runs(case, tmp_path / "native", "--cpu", "generic")


def test_only_small_weights_take_the_instruction_that_saturates(tmp_path):
    for most in [64, 65]:
        constants, inputs = {"w": np.full((64, 32), most, np.int8)}, {"x": np.zeros((8, 64), "u1")}
        onnx.save(make_model("y = MatMulInteger(x, w)", inputs, constants), tmp_path / "m.onnx")
        flags = ["--target", X86.triple, "--cpu=haswell", "--dump=asm"]
        assert ("pmaddubsw" in run_onnxcc(tmp_path / "m.onnx", *flags).stdout) == (most == 64)


# The same bits everywhere


@pytest.fixture(scope="module", params=["integers", "blocks"])
def all_kernels(request, tmp_path_factory, pytestconfig):
    folder = tmp_path_factory.mktemp("all_kernels")
    if request.param == "blocks":
        products, rows = BlockProducts(), [13, 1, 9, 3, 1, 7, 2, 1, 5, 1]
        return write_case(folder, products.model(rows), [products.data(rows)], EXACT)
    many = Exactly(3)
    for make, count in KERNELS.items():
        make(many, count * 2 if pytestconfig.getoption("--full") else count // 2)
    return write_case(folder, many.model(), [(list(many.inputs.values()), many.want)], EXACT)


def checking_program(case, prefix):
    """A main function that runs the model, and counts the bytes that are wrong."""
    (data,) = case.data_sets
    inputs, outputs = read_tensors(data, "input"), read_tensors(data, "output")
    arrays = {f"x{i}": x for i, x in enumerate(inputs)}
    arrays |= {f"want{i}": y for i, y in enumerate(outputs)}
    lines = [
        f"static ALIGNED const unsigned char {name}[] = {{{','.join(map(str, a.tobytes()))}}};"
        for name, a in arrays.items()
    ]
    numbers, macro = range(len(outputs)), prefix.upper()
    lines += [f"static ALIGNED unsigned char y{i}[sizeof want{i}];" for i in numbers]
    tensors = [f"(const void *)x{i}" for i in range(len(inputs))]
    tensors += [f"(void *)y{i}" for i in numbers]
    compare = "for (unsigned j = 0; j < sizeof y#; j++) { wrong += y#[j] != want#[j]; }"
    return f"""#include "{prefix}.h"
        #define ALIGNED __attribute__((aligned({macro}_ALIGNMENT)))
        {chr(10).join(lines)}
        static ALIGNED unsigned char workspace[{macro}_WORKSPACE_BYTES];
        int main(void) {{
            for (unsigned j = 0; j < sizeof workspace; j++) workspace[j] = 0xa5;
            int wrong = {prefix}_run({", ".join(tensors)}, workspace);
            {" ".join(compare.replace("#", str(i)) for i in numbers)}
            return wrong != 0;
        }}\n"""


@pytest.mark.no_sanitizer
@pytest.mark.parametrize(
    ("on", "cpu", "emulated", "output"),
    [
        pytest.param(X86, "x86-64", "qemu64", "m.a", marks=pytest.mark.full),
        (X86, "haswell", "Haswell", "m.a"),
        (ARM, "generic", "cortex-a53", "m.a"),
        (ARM, "neoverse-n1", "neoverse-n1", "m.a"),
        pytest.param(X86, "haswell", "Haswell", "m.c", marks=pytest.mark.full),
        pytest.param(ARM, "generic", "cortex-a53", "m.c", marks=pytest.mark.full),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_each_class_of_cpu_is_exact(on, cpu, emulated, output, all_kernels, tmp_path):
    run_onnxcc(all_kernels.model, "-o", tmp_path / output, "--target", on.triple, "--cpu", cpu)
    source = checking_program(all_kernels, "m")
    program = build(tmp_path, source, tmp_path / output, compiler=on.compiler)
    execute(*on.qemu, "-cpu", emulated, program)


@pytest.mark.no_sanitizer
@pytest.mark.parametrize("board", ["cortex-m4f", pytest.param("riscv32", marks=pytest.mark.full)])
def test_boards_are_exact(board, all_kernels, tmp_path):
    (tmp_path / "main.c").write_text(checking_program(all_kernels, "model"))
    settings = f"MODEL={all_kernels.model}", f"SOURCES={tmp_path / 'main.c'}", "OPTIONS="
    make_run(board, tmp_path, *settings)


VNNI_IN_AVX2 = """
#include <immintrin.h>
#undef _mm256_dpbusd_avx_epi32
#define BYTES(x, shift) _mm256_srli_epi16(_mm256_slli_epi16(x, shift), 8)
#define SIGNED_BYTES(x, shift) _mm256_srai_epi16(_mm256_slli_epi16(x, shift), 8)
#define PAIRS(x, y, shift) _mm256_madd_epi16(BYTES(x, shift), SIGNED_BYTES(y, shift))
#define _mm256_dpbusd_avx_epi32(sum, x, y) \\
    _mm256_add_epi32(sum, _mm256_add_epi32(PAIRS(x, y, 0), PAIRS(x, y, 8)))
"""


@pytest.mark.no_sanitizer
def test_the_schedule_for_vnni_is_exact(all_kernels, tmp_path):
    """QEMU lacks the instruction, so generated C gets a macro that does what it does."""
    run_onnxcc(all_kernels.model, "-o", tmp_path / "m.c", "--target", X86.triple, "--cpu=alderlake")
    code = (tmp_path / "m.c").read_text()
    assert "dpbusd" in code
    (tmp_path / "m.c").write_text(VNNI_IN_AVX2 + code.replace(",avxvnni", ""))
    source = checking_program(all_kernels, "m")
    program = build(tmp_path, source, tmp_path / "m.c", compiler=(*X86.compiler, "-O0"))
    execute(*X86.qemu, "-cpu", "Haswell", program)


# QDQ graphs


def qdq(name):
    return f"""{name}_q = QuantizeLinear({name}, {name}_s, {name}_z)
        {name}_d = DequantizeLinear({name}_q, {name}_s, {name}_z)\n"""


def steps(name, scale, zero, dtype=np.int8):
    return {f"{name}_s": f32(scale), f"{name}_z": np.array(zero, dtype)}


def weights(name, *shape, axis=0, input_scale=None):
    """Scales are powers of two, so that ONNX Runtime's floats are exact too."""
    random = np.random.RandomState(len(shape))
    scales = f32(2.0 ** -random.randint(5, 8, shape[axis]))
    text = f"{name}_d = DequantizeLinear<axis={axis}>({name}, {name}_s)\n"
    constants = {name: random.randint(-20, 20, shape, np.int8), f"{name}_s": scales}
    if input_scale:
        text += f"{name}_b = DequantizeLinear<axis=0>({name}_bq, {name}_bs)\n"
        constants[f"{name}_bq"] = random.randint(-999, 999, shape[axis], np.int32)
        constants[f"{name}_bs"] = scales * f32(input_scale)
    return text, constants


def small_network():
    parts = [
        weights("w1", 12, 3, 3, 3, input_scale=2**-5),
        weights("w2", 12, 1, 3, 3, input_scale=2**-4),
        weights("w3", 24, 5, 2, 2, axis=1),
        weights("w4", 7, 320, input_scale=2**-3),
    ]
    text = "".join(part[0] for part in parts) + f"""
        {qdq("x")}  p = Pad(x_d, pads)  {qdq("p")}
        c = Conv<strides=[2, 2]>(p_d, w1_d, w1_b)  a = Relu(c)  {qdq("a")}
        d = Conv<group=12, pads=[1, 1, 1, 1]>(a_d, w2_d, w2_b)  b = Clip(d, low, high)  {qdq("b")}
        r = Add(a_d, b_d)  {qdq("r")}
        j = Concat<axis=1>(r_d, a_d)  {qdq("j")}
        m = MaxPool<kernel_shape=[2, 2], strides=[2, 2]>(j_d)  {qdq("m")}
        t = ConvTranspose<strides=[2, 2]>(m_d, w3_d)  {qdq("t")}
        f = Flatten(t_d)  {qdq("f")}
        g = Gemm<transB=1>(f_d, w4_d, w4_b)  {qdq("g")}"""  # fmt: skip
    constants = {"pads": [0, 0, 0, 0, 0, 0, 1, 1], "low": -1.0, "high": 1.5}
    for names, exponent, zero in [("xp", 5, 3), ("a", 4, -128), ("b", 6, -20), ("rjm", 4, -99)]:
        for name in names:
            constants |= steps(name, 2**-exponent, zero)
    constants |= steps("t", 2**-3, 5) | steps("f", 2**-3, 5) | steps("g", 0.25, 131, np.uint8)
    for part in parts:
        constants |= part[1]
    inputs = {"x": noise(1, 3, 16, 16)}
    return make_model(text, inputs, constants), inputs


def inspect(model, folder, *options):
    onnx.save(model, folder / "model.onnx")
    return json.loads(run_onnxcc("inspect", folder / "model.onnx", "--json", *options).stdout)


def test_a_qdq_network_is_exact(check):
    check(*small_network(), tolerance=EXACT)


def test_a_qdq_network_stays_in_integers(tmp_path):
    facts = inspect(small_network()[0], tmp_path, "--on", "c")
    assert facts["float_nodes"] == []
    products = [launch for launch in facts["launches"] if launch["multiply_adds"]]
    assert [launch["schedule"].split()[0] for launch in products] == ["integer"] * 4
    kernels = run_onnxcc(tmp_path / "model.onnx", "--dump", "kernels").stdout
    stored = re.findall(r"out#\d+: written (\w+)", kernels)
    assert set(stored[:-1]) == {"i8"}


def dequantized_product(x_type, w_type, attributes, scales):
    random = np.random.RandomState(0)
    w = onnx.helper.make_tensor("w", w_type, [70, 48], random.randint(0, 8, 70 * 48))
    constants = {"w": numpy_helper.to_array(w), "s": f32(2.0 ** -random.randint(3, 6, scales))}
    text = f"w_d = DequantizeLinear<{attributes}>(w, s)  "
    if x_type:
        text += qdq("x")
        constants |= steps("x", 2**-4, 7, x_type)
    inputs = {"x": f32(np.round(noise(5, 70) * 8) / 8)}
    return make_model(f"{text} y = MatMul(x{'_d' * bool(x_type)}, w_d)", inputs, constants), inputs


INT8, INT4, UINT4 = onnx.TensorProto.INT8, onnx.TensorProto.INT4, onnx.TensorProto.UINT4
each_form = pytest.mark.parametrize(
    ("form", "reason"),
    [
        ((np.uint8, INT4, "axis=1", [48]), None),
        ((None, INT8, "axis=1", [48]), "its first input is not"),
        ((None, UINT4, "axis=0, block_size=16", [5, 48]), "its first input is not"),
        ((np.int8, INT4, "axis=0, block_size=10", [7, 48]), "varies within each sum"),
        ((np.int8, INT8, "axis=0", [70]), "varies within each sum"),
        ((np.int16, INT8, "axis=1", [48]), "more than 8 bits"),
    ],
    ids=["i4", "weights only", "ragged blocks", "blocks", "by row", "i16"],
)


@each_form
def test_other_forms_of_product_are_right(form, reason, check):
    check(*dequantized_product(*form), tolerance=EXACT)


@each_form
def test_weights_stay_narrow_and_inspect_says_what_is_in_floats(form, reason, tmp_path):
    facts = inspect(dequantized_product(*form)[0], tmp_path, "--on", "c")
    assert [(n["node"], reason in n["reason"]) for n in facts["float_nodes"]] == [
        ("MatMul 'y'", True)
    ] * bool(reason)
    in_the_model = 80 * 48 * (1 if form[1] == INT8 else 0.5) + 4 * np.prod(form[3])
    assert facts["weight_bytes"] <= in_the_model
    assert facts["workspace_bytes"] < 4 * 70 * 48


def test_a_saturated_bias_does_not_wrap(check):
    text = """w_d = DequantizeLinear(w, one)  b_d = DequantizeLinear(b, one)
        x_d = DequantizeLinear(x, one)  y = Gemm(x_d, w_d, b_d)"""
    constants = {"w": noise(6, 2, dtype=np.int8), "b": np.int32([2**31 - 1, -(2**31)]), "one": 1.0}
    check(text, {"x": noise(9, 6, dtype=np.int8)}, constants)


def test_a_zero_point_does_not_wrap_an_int32(check):
    x, zero = np.int32([2**31 - 1, -(2**31), 5]), np.int32(-(2**30))
    want = f32(centered(x, zero) / 2)
    check("y = DequantizeLinear(x, s, z)", {"x": x}, {"s": 0.5, "z": zero}, want=[want])


def deep_factors(depth):
    """Sums that wrap 32 bits upward, downward and not at all, and one that cancels to little."""
    random = np.random.RandomState(depth)
    x = random.randint(250, 256, (2, 3, depth)).astype(np.uint8)
    x[:, 1] = random.randint(0, 256, depth)
    w = np.empty((depth, 4), np.uint8)
    w[:] = [255, 0, 9, 255]
    w[depth // 2 :, 3] = 0
    w_zero = np.uint8([0, 255, 7, 128])
    return x, w, w_zero, centered(x, np.uint8(1)) @ centered(w, w_zero)


@pytest.mark.parametrize(
    "depth", [34000, *(pytest.param(n, marks=pytest.mark.full) for n in (9, 32767, 140001))]
)
def test_deep_products_do_not_wrap(depth, check):
    x, w, w_zero, sums = deep_factors(depth)
    text = """x_d = DequantizeLinear(x, s, xz)  w_d = DequantizeLinear<axis=1>(w, ws, wz)
        a = MatMul(x_d, w_d)  e = Einsum<equation="bik,kj->bij">(x_d, w_d)
        b = QuantizeLinear(e, ys, yz)  c = QLinearMatMul(x, s, xz, w, ws, wz, ys, yz)"""
    constants = {"s": 0.5, "xz": np.uint8(1), "ws": f32([2] * 4), "wz": w_zero}
    constants |= {"ys": 2.0**27, "yz": np.uint8(128)}
    y = quantize(f32(sums) * f32(2**-27), constants["yz"])
    want = [f32(sums), y, y]
    check(text, {"x": x, "w": w}, constants, want=want, tolerance=Tolerance(rtol=2e-7, atol=0))


def test_deep_convolutions_do_not_wrap(check):
    x, w, w_zero, sums = deep_factors(40000)
    text = """x_d = DequantizeLinear(x, s, xz)  w_d = DequantizeLinear<axis=0>(w, ws, wz)
        c = Conv(x_d, w_d)  a = QuantizeLinear(c, ys, yz)
        b = QLinearConv(x, s, xz, w, ws, wz, ys, yz)"""
    constants = {"s": 0.5, "xz": np.uint8(1), "ws": f32([2] * 4), "wz": w_zero}
    constants |= {"ys": 2.0**27, "yz": np.uint8(128), "w": w.T[..., None]}
    y = quantize(f32(sums.swapaxes(1, 2)) * f32(2**-27), constants["yz"])
    check(text, {"x": x.swapaxes(1, 2)}, constants, want=[y, y])


def test_a_bias_does_not_wrap_a_sum_that_fits(check):
    x, w = np.full((2, 30000), 255, np.uint8), np.full((30000, 2), 255, np.uint8)
    text = """x_d = DequantizeLinear(x, one)  w_d = DequantizeLinear(w, one)
        b_d = DequantizeLinear(b, one)  y = Gemm(x_d, w_d, b_d)"""
    constants = {"w": w, "b": np.int32([10**9, -5]), "one": 1.0}
    check(text, {"x": x}, constants, want=[f32(x.astype(int) @ w + constants["b"])])


@pytest.mark.parametrize("varying", [["x"], ["x", "b"]], ids=["known", "given"])
def test_a_saturated_bias_does_not_wrap_in_an_integer_operator(varying, check):
    x, w = np.full((1, 3, 2), 200, np.uint8), np.int8([[[9]] * 3, [[-9]] * 3, [[1]] * 3])
    tensors = {"x": x, "w": w, "b": np.int32([2**31 - 1, -(2**31), 2**25]), "one": 1.0}
    tensors |= {"xz": np.uint8(0), "wz": np.int8(0), "ys": 2.0**25, "yz": np.uint8(128)}
    inputs = {name: tensors.pop(name) for name in varying}
    text = "y = QLinearConv(x, one, xz, w, one, wz, ys, yz, b)"
    check(text, inputs, tensors, want=[np.uint8([[[192] * 2, [64] * 2, [129] * 2]])])


def test_a_product_of_open_depth_stays_in_integers(tmp_path):
    text = f"""(float[4, N, N] p, float[4, N, 64] v) => (float[] y_d) {{
        {qdq("p")} {qdq("v")} y = MatMul(p_d, v_d) {qdq("y")} }}"""
    constants = steps("p", 1 / 255, 0, np.uint8) | steps("v", 0.1, 3) | steps("y", 0.07, 2)
    facts = inspect(make_model(text, constants=constants), tmp_path)
    assert facts["float_nodes"] == []


def test_nan_quantizes_to_the_lowest_integer(tmp_path):
    x = np.uint32([0x7FC00000, 0xFFC00000, 0x7FFFFFFF, 0xFFFFFFFF, 0x7F800001]).view(f32)
    model = make_model("y = QuantizeLinear(x, x_s, x_z)", {"x": x}, steps("x", 0.3, 5))
    case = write_case(tmp_path, model, [([x], [np.full(5, -128, np.int8)])], EXACT)
    for target in ["ref", "native", "c", "wasm"]:
        assert_runs(case, tmp_path, "--on", target)


def assert_runs(case, folder, *options):
    (data,) = case.data_sets
    run_onnxcc("run", case.model, "--data", data, "--output-dir", folder, "--format=pb", *options)
    assert_matches(read_tensors(folder, "output"), read_tensors(data, "output"), EXACT)


# ONNX Runtime's operators


class Samples:
    def __init__(self, inputs):
        self.rest = [inputs]

    def get_next(self):
        return self.rest.pop() if self.rest else None


@pytest.fixture(scope="module")
def qoperator_network(tmp_path_factory):
    from onnxruntime import quantization

    text = """
        c = Conv<pads=[1, 1, 1, 1]>(x, w, b)  l = LeakyRelu<alpha=0.2>(c)  s = Sigmoid(c)
        m = Mul(l, s)  a = Add(m, c)  u = Where(mask, a, c)  j = Concat<axis=1>(u, s)
        p = AveragePool<kernel_shape=[3, 3], strides=[2, 2]>(j)  g = GlobalAveragePool(p)
        f = Flatten(g)  e = Gemm<transB=1>(f, v, h)  k = MatMul(e, t)  y = Softmax(k)"""
    inputs = {"x": noise(2, 3, 7, 7)}
    constants = {"w": noise(6, 3, 3, 3) / 4, "b": noise(6), "v": noise(9, 12), "h": noise(9)}
    constants |= {"t": noise(9, 5) / 3, "mask": noise(6, 7, 7, dtype=bool)}
    path = tmp_path_factory.mktemp("qoperator") / "model.onnx"
    onnx.save(make_model(text, inputs, constants, opset=17), path)
    unsigned = quantization.QuantType.QUInt8
    quantization.quantize_static(
        path,
        path,
        Samples(inputs),
        quant_format=quantization.QuantFormat.QOperator,
        activation_type=unsigned,
        weight_type=unsigned,
        extra_options={"ForceQuantizeNoInputCheck": True},
    )
    return onnx.load(path), inputs


def test_what_onnx_runtimes_quantizer_writes(qoperator_network, check):
    model, inputs = qoperator_network
    foreign = {node.op_type for node in model.graph.node if node.domain == "com.microsoft"}
    kinds = "Add AveragePool Concat GlobalAveragePool LeakyRelu Mul Sigmoid Softmax Where"
    assert foreign == {"QGemm", *(f"QLinear{kind}" for kind in kinds.split())}
    check(model, inputs, tolerance=EXACT)


def test_qlinear_softmax_spans_the_last_axis_by_default(check):
    text = """<ir_version: 8, opset_import: ["": 11, "com.microsoft": 1]>
        main (uint8[2, 3, 4] x) => (uint8[2, 3, 4] y) {
            y = com.microsoft.QLinearSoftmax<opset=11>(x, x_s, x_z, y_s, y_z) }"""
    constants = steps("x", 0.05, 3, np.uint8) | steps("y", 1 / 256, 0, np.uint8)
    check(make_model(text, constants=constants), {"x": noise(2, 3, 4, dtype=np.uint8) * 20})


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("y = DequantizeLinear(q, s, other)", "the zero point is u8, but the quantized tensor is"),
        ("y = DequantizeLinear<axis=0>(q, three)", "the lengths of the scale and its axis must"),
        ("y = QuantizeLinear<block_size=-1>(x, s)", "'block_size' is -1"),
        ("y = QuantizeLinear<block_size=2>(x, corner)", "the number of blocks is out of range"),
        ("y = QuantizeLinear<output_dtype=7>(x, s)", "cannot be quantized to i64"),
        ("y = MatMulInteger(x, x)", "integers of at most 8 bits, but is f32"),
    ],
)
def test_malformed_nodes_are_refused(text, message, tmp_path):
    constants = {"s": 0.5, "three": noise(3), "corner": noise(4, 1), "other": np.uint8(1)}
    graph = f"(float[4, 4] x, int8[4, 4] q) => (float y) {{ {text} }}"
    with pytest.raises(RefusedError, match=message):
        inspect(make_model(graph, constants=constants), tmp_path)


# --io quantized


def test_quantized_io_takes_and_gives_integers(check):
    model, inputs = small_network()
    (real,) = run_onnxruntime(model, inputs)
    x, y = quantize(inputs["x"] * 32, np.int8(3)), quantize(real * 4, np.uint8(131))
    check(model, {"x": x}, want=[y], options=["--io", "quantized"])


def test_quantized_io_tells_the_steps(tmp_path):
    facts = inspect(small_network()[0], tmp_path, "--io", "quantized")
    ports = [(p["type"], p["scale"], p["zero_point"]) for p in facts["inputs"] + facts["outputs"]]
    assert ports == [("i8", 2**-5, 3), ("u8", 0.25, 131)]
    run_onnxcc(tmp_path / "model.onnx", "-o", tmp_path / "m.c", "--io", "quantized")
    source = """#include "m.h"
        int main(void) {
            CHECK(M_INPUT_X_SCALE == 0.03125f && M_INPUT_X_ZERO_POINT == 3);
            CHECK(M_OUTPUT_G_D_SCALE == 0.25f && M_OUTPUT_G_D_ZERO_POINT == 131);
        }"""
    execute(build(tmp_path, source))


def test_quantized_io_leaves_what_is_also_used_as_floats(tmp_path):
    inputs, constants = {"x": noise(4)}, steps("x", 0.1, 0)
    model = make_model(qdq("x") + "y = Relu(x)", inputs, constants)
    facts = inspect(model, tmp_path, "--io", "quantized")
    assert [port["type"] for port in facts["inputs"] + facts["outputs"]] == ["f32", "i8", "f32"]
    with pytest.raises(RefusedError, match="--io quantized needs an input that goes only into"):
        inspect(make_model("y = Relu(x)", inputs), tmp_path, "--io", "quantized")
