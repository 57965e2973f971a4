"""Elementwise operators, reductions and products, where ONNX's own tests leave gaps."""

import contextlib
import itertools

import numpy as np
import pytest

from tests.harness import EXACT, RefusedError, Tolerance, noise
from tests.operators.sweeps import call, refusal

EDGES = np.array([-1e30, -100, -20, -1, -1e-6, -0.0, 0, 1e-6, 0.5, 3, 20, 100, 1e30], np.float32)
PRECISE = Tolerance(rtol=1e-5, atol=1e-37)


def sigmoid(x):
    return np.exp(-np.logaddexp(0, -x))


ACTIVATIONS = {
    "Celu<alpha=2.0>": lambda x: np.where(x < 0, 2 * np.expm1(x / 2), x),
    "Elu<alpha=0.5>": lambda x: np.where(x < 0, 0.5 * np.expm1(x), x),
    "HardSwish": lambda x: x * np.clip(x / 6 + 0.5, 0, 1),
    "LeakyRelu<alpha=2.0>": lambda x: np.where(x < 0, 2 * x, x),
    "Mish": lambda x: x * np.tanh(np.logaddexp(0, x)),
    "Relu": lambda x: np.maximum(x, 0),
    "Sign": np.sign,
    "Softplus": lambda x: np.logaddexp(0, x),
    "Softsign": lambda x: x / (1 + abs(x)),
    "Swish": lambda x: x * sigmoid(x),
    'Gelu<approximate="tanh">': lambda x: x * sigmoid((8 / np.pi) ** 0.5 * (x + 0.044715 * x**3)),
}


def test_activations_keep_their_digits_at_the_edges(check):
    x = np.append(EDGES, np.float32("nan"))
    nodes = "\n".join(f"y{i} = {operator}(x)" for i, operator in enumerate(ACTIVATIONS))
    with np.errstate(all="ignore"):
        want = [f(x.astype(np.float64)).astype(np.float32) for f in ACTIVATIONS.values()]
    check(nodes, {"x": x}, want=want, opset=24, tolerance=PRECISE)


@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.int32, np.int64, np.float32])
def test_mod_and_sign(dtype, check):
    x, y = noise(40, dtype=dtype), noise(40, seed=1, dtype=dtype)
    y[y == 0] = 3
    nodes = "a = Mod(x, y)  b = Mod<fmod=1>(x, y)  c = Sign(x)"
    want = [np.mod(x, y), np.fmod(x, y), np.sign(x)]
    check(nodes, {"x": x, "y": y}, want=want, opset=28, tolerance=EXACT)


def test_whole_powers_of_integers_are_exact(check, setting):
    x = np.array([[2], [3], [-5], [7], [10], [49]])
    y = np.array([0, 1, 2, 3, 5, 8], np.float32)
    nodes = "a = Pow(x, y)  square = Mul(x, x)  b = Pow(square, half)"
    # An f32 has too few digits for them, so a target without f64 must refuse, and not round.
    refused = pytest.raises(RefusedError, match=r"Pow.* computes in f64")
    with refused if setting.target.lacks_f64 else contextlib.nullcontext():
        check(nodes, {"x": x, "y": y}, {"half": 0.5}, want=[x ** y.astype(int), abs(x)])


def test_a_constant_exponent_still_broadcasts(check):
    constants = {"twos": np.full((2, 1), 2, np.float32), "three": np.array([[3]])}
    check("a = Pow(x, twos)  b = Pow(x, three)", {"x": noise(5)}, constants)


def test_broadcast_along_an_axis_before_opset_7(check):
    x, y = noise(2, 3, 4, 5), noise(3, 4)
    nodes = "a = Sub<broadcast=1, axis=1>(x, y)  b = Greater<broadcast=1, axis=1>(x, y)"
    check(nodes, {"x": x, "y": y}, want=[x - y[..., None], x > y[..., None]], opset=6)


@pytest.mark.parametrize(
    "name", ["L1", "L2", "LogSum", "LogSumExp", "Max", "Mean", "Min", "Prod", "Sum", "SumSquare"]
)
def test_reductions_over_every_set_of_axes(name, check):
    sets = [axes for count in (1, 2, 3) for axes in itertools.combinations((0, -2, 2), count)]
    nodes = "".join(call(f"Reduce{name}", f"x, a{i}", f"y{i}", keepdims=i % 2) for i in range(7))
    constants = {f"a{i}": list(axes) for i, axes in enumerate(sets)}
    check(nodes, {"x": abs(noise(2, 3, 5)) + 0.5}, constants)


def test_log_sum_exp_neither_overflows_nor_makes_nan(check):
    x = np.array([[1000, 1000], [-1000, -1000], [-np.inf, -np.inf], [np.inf, 0]], np.float32)
    want = np.logaddexp(x[:, 0], x[:, 1])
    check("y = ReduceLogSumExp<keepdims=0>(x, axes)", {"x": x}, {"axes": [1]}, want=[want])


def test_mean_of_halves_does_not_overflow(check):
    x = np.full(100, 60000, np.float16)
    check("y = ReduceMean(x)", {"x": x}, want=[x[:1]], tolerance=EXACT)


def test_cumulative_sums_in_every_direction(check):
    nodes = "".join(
        call("CumSum", "x, axis", f"y{exclusive}{reverse}", exclusive=exclusive, reverse=reverse)
        for exclusive in (0, 1)
        for reverse in (0, 1)
    )
    check(nodes, {"x": noise(2, 5, 3, dtype=np.int64)}, {"axis": -2})


@pytest.mark.parametrize(
    "shapes", ["4 4", "4 4x3", "3x4 4", "4 2x4x3", "2x1x3x4 5x4x2", "2x3x4 4", "3x0 0x2"]
)
def test_matmul_as_numpy_does(shapes, check):
    a, b = (noise(*map(int, shape.split("x"))) for shape in shapes.split())
    check("y = MatMul(a, b)", {"a": a, "b": b}, want=[np.asarray(a @ b)])


def test_gemm_ignores_c_when_beta_is_zero(check):
    inputs = {"a": noise(4, 2), "b": noise(4, 3), "c": np.full(3, np.nan, np.float32)}
    want = 2 * inputs["a"].T @ inputs["b"]
    check("y = Gemm<alpha=2.0, beta=0.0, transA=1>(a, b, c)", inputs, want=[want])


@pytest.mark.parametrize(
    ("equation", "shapes"),
    [
        ("bhqd,bhkd->bhqk", "2x3x4x5 2x3x6x5"),
        ("ij,jk,kl->li", "2x3 3x4 4x5"),
        ("i,j,i->j", "3 4 3"),
        ("ba", "2x3"),
        ("aB,Bc", "2x3 3x4"),
        ("iji->j", "3x2x3"),
        ("iii->i", "3x3x3"),
        ("ii,ij->j", "3x3 3x2"),
        ("...ij, ...jk -> ...ik", "2x1x3x4 5x4x2"),
        ("i...,i...", "2x3x4 2x1x4"),
        ("ab,cd->", "2x3 4x5"),
        (",i->i", " 3"),
    ],
)
def test_einsum(equation, shapes, check):
    extents = [[int(n) for n in shape.split("x") if n] for shape in shapes.split(" ")]
    inputs = {f"x{i}": noise(*shape, seed=i) for i, shape in enumerate(extents)}
    want = np.asarray(np.einsum(equation, *inputs.values()))
    check(call("Einsum", ", ".join(inputs), "y", equation=equation), inputs, want=[want])


@pytest.mark.parametrize(
    ("nodes", "message"),
    [
        ("y = Add(x, i)", "same type, but are f32 and i64"),
        ("y = Sqrt(i)", "not defined on i64"),
        ("y = Elu(i)", "must hold floats"),
        ("y = Clip(x, x)", "'min' must have one element"),
        ("y = MatMul(x, x)", "must be equal, but are 3 and 2"),
        ("y = Cast(x)", "'to' is missing"),
        ("y = Cast<to=14>(x)", "complex64 is not supported"),
        ("y = ReduceSum(x, i)", "'axes' must be known when compiling"),
        ('y = Einsum<equation="ijk->i">(x)', "does not fit"),
        ('y = Einsum<equation="ij->ii">(x)', "malformed"),
        ('y = Einsum<equation="ij->k">(x)', "malformed"),
        ('y = Einsum<equation="ij,ij">(x)', "malformed"),
        ('y = Einsum<equation="ii">(x)', "diagonal"),
    ],
)
def test_refusals(nodes, message, tmp_path):
    text = f"(float[2,3] x, int64[1] i) => (float y) {{ {nodes} }}"
    assert message in refusal(tmp_path, text, {"x": noise(2, 3), "i": np.array([0])})
