"""Half precision is storage: f16 and bf16 are computed in f32, and round only where they must."""

import json

import ml_dtypes
import numpy as np
import onnx
import pytest

import onnxcc
from tests.harness import (
    EXACT,
    Tolerance,
    assert_matches,
    make_model,
    noise,
    run_onnxcc,
    run_onnxruntime,
)

each_half = pytest.mark.parametrize("half", [np.float16, ml_dtypes.bfloat16], ids=["f16", "bf16"])
ONE_ROUNDING = Tolerance(rtol=1e-3, of_largest=2e-5)


def code_of(dtype):
    return onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


def as_type(arrays, dtype):
    return {
        name: x if x.dtype.kind in "ib" else np.asarray(x).astype(dtype)
        for name, x in arrays.items()
    }


@pytest.fixture
def check_as_f32(check):
    """The truth is ONNX Runtime's on the same numbers in f32, rounded at the outputs alone."""

    def check_as_f32(nodes, inputs, constants, half=np.float16, **options):
        __tracebackhide__ = True
        inputs, constants = as_type(inputs, half), as_type(constants, half)
        feeds = as_type(inputs, np.float32)
        wide = make_model(nodes, feeds, as_type(constants, np.float32), **options)
        want = [y.astype(half) if y.dtype.kind == "f" else y for y in run_onnxruntime(wide, feeds)]
        check(nodes, inputs, constants, want=want, tolerance=ONE_ROUNDING, **options)

    return check_as_f32


def decoder_layer(tokens=5, past=3, width=64):
    """As exporters spell it out. Like a real decoder's, its residual stream has huge channels."""
    nodes = """
        square = Pow(x, two)  mean = ReduceMean(square, last)  safe = Add(mean, epsilon)
        root = Sqrt(safe)  normal = Div(x, root)
        q = MatMul(normal, wq)  k = MatMul(normal, wk)  v = MatMul(normal, wv)
        keys = Concat<axis=0>(past_keys, k)  values = Concat<axis=0>(past_values, v)
        turned = Transpose(keys)  scores = MatMul(q, turned)  masked = Add(scores, mask)
        weights = Softmax(masked)  mixed = MatMul(weights, values)
        gate = Sigmoid(mixed)  y = Mul(mixed, gate)"""
    x = noise(tokens, width)
    x[0, 7], x[2, 40] = 30000, -900
    inputs = {
        "x": x,
        "past_keys": noise(past, width),
        "past_values": noise(past, width, seed=1),
        "mask": np.triu(np.full((tokens, past + tokens), -65504, np.float32), past + 1),
    }
    constants = {f"w{name}": noise(width, width, seed=name) / 16 for name in "qkv"}
    constants |= {"two": np.float32(2), "epsilon": np.float32(1e-5), "last": np.array([-1])}
    return nodes, inputs, constants


@each_half
def test_a_decoder_with_outliers(check_as_f32, half):
    check_as_f32(*decoder_layer(), half, outputs=["y", "keys", "values"])


def test_nothing_rounds_in_constants_branches_loops_or_sequences(check_as_f32):
    nodes = """
        folded = Mul(large, large)  huge = Mul(x, folded)
        chosen = If(flag) <
            then_branch = yes () => (a) { a = Add(huge, x) },
            else_branch = no () => (b) { b = Neg(huge) }>
        grown, each = Loop(trips, flag, chosen) <
            body = trip (int64 i, bool go, c) => (bool on, d, e) {
                on = Identity(go)  d = Mul(c, large)  e = Identity(c) }>
        list = SequenceConstruct(huge, grown)  picked = SequenceAt(list, position)
        y = Div(picked, huge)  rest = Div(each, folded)  root = Sqrt(y)"""
    inputs = {"x": abs(noise(7)) + 1, "flag": np.array(True), "position": np.array(1)}
    constants = {"large": np.float32(301), "trips": np.array(2)}
    check_as_f32(nodes, inputs, constants, outputs=["root", "rest"])


def test_nothing_rounds_in_a_function(check):
    model = """<ir_version: 10, opset_import: ["": 21, "local": 1]>
        main (float16[2] x) => (float16[2] y) { s = local.Square(x)  y = Sqrt(s) }
        <domain: "local", opset_import: ["": 21]>
        Square (a) => (b) { product = Mul(a, a)  b = CastLike(product, a) }"""
    x = np.float16([300, 60000])
    check(model, {"x": x}, want=[x], tolerance=EXACT)


@each_half
def test_where_a_half_rounds(check, half):
    """An output rounds, but not for its other readers."""
    other = ml_dtypes.bfloat16 if half is np.float16 else np.float16
    nodes = f"""
        p = Mul(x, x)  wide = Cast<to=1>(p)
        same = Cast<to={code_of(half)}>(p)  unrounded = Cast<to=1>(same)
        narrow = Cast<to={code_of(half)}>(wide)  rounded = Cast<to=1>(narrow)
        like = CastLike(wide, x)  alike = Cast<to=1>(like)
        crossed = Cast<to={code_of(other)}>(p)  recast = Cast<to=1>(crossed)
        bits = BitCast<to=4>(p)  back = BitCast<to={code_of(half)}>(bits)
        read = Cast<to=1>(back)"""
    x = np.append(noise(20), 300).astype(half)
    p = np.float32(x) ** 2
    with np.errstate(over="ignore"):
        stored, crossed = p.astype(half), p.astype(other)
    want = {"p": stored, "unrounded": p, "recast": np.float32(crossed), "bits": stored.view("u2")}
    want |= dict.fromkeys(["rounded", "alike", "read"], np.float32(stored))
    check(nodes, {"x": x}, want=want.values(), outputs=list(want), tolerance=EXACT, opset=26)


def test_quantization_and_order_see_the_f32(check):
    nodes = """
        real = DequantizeLinear(q, step)  again = QuantizeLinear(real, step, zero)
        near = Add(ones, tiny)  best, position = TopK(near, k)"""
    inputs = {"q": np.int16([2049, -30001, 7]), "tiny": np.float16([1e-5, 3e-5, 2e-5])}
    constants = {"step": np.float16(3), "zero": np.int16(0), "ones": np.ones(3, "f2"), "k": [2]}
    check(nodes, inputs, constants, want=[inputs["q"], [1, 2]], outputs=["again", "position"])


def test_bounds_are_those_of_the_declared_type(check):
    """Half of the uniform numbers are nearer to `high` than to any other f16."""
    nodes = """
        square = Mul(x, x)  clipped = Clip(square, zero)
        drawn = RandomUniformLike<low=2047.0, high=2048.0>(x)"""
    x = np.float16([3, 300] * 20)
    want = [np.float16([9, 65504] * 20), np.full(40, 2047, np.float16)]
    check(nodes, {"x": x}, {"zero": np.float16(0)}, want=want, tolerance=EXACT)


def test_a_range_of_halves_takes_its_stash_type(check):
    """In f32, each multiple of the step would be rounded before the start is added."""
    nodes = "step = Mul(a, b)  r = Range<stash_type=11>(start, limit, step)  y = Cast<to=1>(r)"
    constants = as_type({"a": np.array(1.001), "b": np.array(1.003)}, np.float16)
    constants |= {"start": np.float16(-1000), "limit": np.float16(10)}
    step = np.float64(constants["a"]) * np.float64(constants["b"])
    want = np.float32(np.arange(-1000, 10, step))
    check(nodes, {}, constants, want=[want], tolerance=EXACT, opset=27)


def test_the_subgraphs_of_flex_attention_take_f32(check):
    model = """<ir_version: 10, opset_import: ["": 26, "ai.onnx.preview": 1]>
        main (float16[1,1,3,4] x) => (float16[1,1,3,4] y) {
            y = ai.onnx.preview.FlexAttention(x, x, x) <
                score_mod = flat (float[] s) => (float[] t) {
                    zero = Constant<value_float=0.0>()  t = Mul(s, zero) }> }"""
    x = noise(1, 1, 3, 4, dtype=np.float16)
    mean = np.float16(np.float32(x).mean(2, keepdims=True))
    check(model, {"x": x}, want=[mean.repeat(3, 2)], tolerance=ONE_ROUNDING)


# Weights


def network():
    nodes = """
        c = Conv<pads=[1,1,1,1]>(image, filter)
        n = BatchNormalization(c, scale, shift, shift, scale)  y = Relu(n)
        rows = Gather(table, ids)  scaled = Mul(rows, factor)  z = Gemm<transB=1>(scaled, matrix)
        masked = Add(line, mask)"""
    inputs = {"image": noise(1, 32, 20, 20), "ids": np.array([3, 0, 99]), "line": noise(1030)}
    constants = {
        "filter": noise(64, 32, 3, 3),
        "scale": abs(noise(64)) + 0.5,
        "shift": noise(64),
        "table": noise(100, 48),
        "factor": np.float32(0.3),
        "matrix": 99 * noise(128, 48),
        "mask": np.where(noise(1030) > 0, -np.inf, 1e-7).astype(np.float32),
    }
    return nodes, inputs, constants


@each_half
def test_weights_are_not_rounded_again(check_as_f32, half):
    check_as_f32(*network(), half)


def saved(folder, nodes, inputs, constants, dtype, **options):
    model = make_model(nodes, as_type(inputs, dtype), as_type(constants, dtype), **options)
    onnx.save(model, folder / "model.onnx")
    return folder / "model.onnx"


def inspect(*arguments):
    return json.loads(run_onnxcc("inspect", *arguments, "--json").stdout)


@each_half
@pytest.mark.parametrize("target", ["native", "c", "wasm", "vulkan"])
def test_weights_stay_narrow(half, target, tmp_path):
    model = saved(tmp_path, *network(), half)
    assert inspect(model, "--on", target)["weight_bytes"] < 1.1 * model.stat().st_size


def test_halves_get_the_schedules_of_f32(tmp_path):
    kernels = inspect(saved(tmp_path, *decoder_layer(), np.float16))["launches"]
    schedules = " ".join(kernel["schedule"] for kernel in kernels)
    assert all(name in schedules for name in ("normalize", "attention", "matmul "))


@pytest.mark.parametrize(
    "rows",
    ["rows = Slice(table, start, end)", "at = Slice(ids, start, end)  rows = Gather(table, at)"],
)
def test_rows_of_a_table_are_widened_by_their_reader(rows, tmp_path):
    """As BERT adds its position embeddings."""
    text = f"""(float16[batch,n,64] x) => (float16[batch,n,64] y) {{
        end = Shape<start=1, end=2>(x)  {rows}  y = Add(x, rows) }}"""
    constants = {"table": noise(512, 64, dtype=np.float16), "start": [0], "ids": np.arange(512)}
    onnx.save(make_model(text, constants=constants), tmp_path / "model.onnx")
    facts = inspect(tmp_path / "model.onnx")
    assert [launch["schedule"] for launch in facts["launches"]] == ["elementwise"]
    assert facts["weight_bytes"] < 1.1 * constants["table"].nbytes


def test_the_cpu_widens_a_tensor_of_halves_as_it_loads(tmp_path):
    model = saved(tmp_path, "y = Cast<to=1>(x)", {"x": noise(64)}, {}, np.float16)
    avx2 = "--target=x86_64-linux-gnu", "--cpu=x86-64-v3"
    assert "vcvtph2ps" in run_onnxcc(model, *avx2, "--dump=asm").stdout


# States

CACHE = """(float16[1,8] x, float16[n,8] past) => (float[1,8] y, float16[m,8] present) {
    square = Mul(x, x)  present = Concat<axis=0>(past, square)
    total = ReduceSum(present, first)  y = Cast<to=1>(total) }"""


def test_a_state_rounds_as_it_leaves():
    model = make_model(CACHE, constants={"first": [0]})
    session, past = onnxcc.compile(model, state={"present": "past"}), np.zeros(8, np.float32)
    for step in range(5):
        x = noise(1, 8, seed=step, dtype=np.float16)
        square = np.float32(x) ** 2
        assert_matches(session.run(None, {"x": x}), [past + square], Tolerance(rtol=1e-6))
        past += np.float16(square[0])


def test_a_cache_of_halves_is_appended_to_in_place(tmp_path):
    onnx.save(make_model(CACHE, constants={"first": [0]}), tmp_path / "model.onnx")
    dump = run_onnxcc(tmp_path / "model.onnx", "--state=present=past", "--dump=kernels").stdout
    # The past is widened. The square is written after it, and rounded into the state. Then the sum.
    assert dump.partition("segment launch_2")[2].count("  launch ") == 4
