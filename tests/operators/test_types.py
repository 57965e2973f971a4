"""The types of 8 bits and fewer, against ml_dtypes and ONNX's helpers."""

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

import onnxcc
from tests.harness import EXACT, make_model
from tests.operators.sweeps import first_and_full

FLOATS = [17, 18, 19, 20, 23, 27, 28]
INTEGERS = [21, 22, 25, 26]
E8M0 = onnx.TensorProto.FLOAT8E8M0


def dtype_of(code):
    return helper.tensor_dtype_to_np_dtype(code)


def every_value(code):
    dtype = dtype_of(code)
    bits = (ml_dtypes.iinfo if code in INTEGERS else ml_dtypes.finfo)(dtype).bits
    return np.arange(2**bits, dtype=np.uint8).view(dtype)


def around_every_tie(code):
    values = np.unique(every_value(code).astype(np.float64))
    values = values[np.isfinite(values)]
    ties = np.append((values[1:] + values[:-1]) / 2, values[-1] * (1 + np.arange(16) / 32))
    points = np.append(values, ties).astype(np.float32)
    return np.concatenate([points, np.nextafter(points, np.inf), np.nextafter(points, -np.inf)])


def test_every_value_widens_and_survives_a_move(check):
    inputs = {f"x{code}": every_value(code)[1:] for code in [*FLOATS, *INTEGERS, E8M0]}
    nodes = [f"wide{name} = Cast<to=1>({name})  same{name} = Identity({name})" for name in inputs]
    want = [array for x in inputs.values() for array in (x.astype(np.float32), x)]
    check("  ".join(nodes), inputs, want=want, tolerance=EXACT, opset=28)


@pytest.mark.parametrize("saturate", [0, 1])
def test_rounding_around_every_tie(check, saturate):
    inputs = {f"x{c}": np.append(around_every_tie(c), np.float32([np.inf, -1e30])) for c in FLOATS}
    nodes = [f"y{c} = Cast<to={c}, saturate={saturate}>(x{c})" for c in FLOATS]
    cast = numpy_helper.saturate_cast if saturate else np.ndarray.astype
    want = [cast(inputs[f"x{c}"], dtype_of(c)) for c in FLOATS]
    check("  ".join(nodes), inputs, want=want, tolerance=EXACT, opset=28)


def test_rounding_to_powers_of_two(check):
    x = np.minimum(around_every_tie(E8M0), 2.0**127)
    modes = ["up", "down", "nearest"]
    nodes = [f'{mode} = Cast<to={E8M0}, round_mode="{mode}">(x)' for mode in modes]
    want = [numpy_helper.to_float8e8m0(x, round_mode=mode) for mode in modes]
    nodes += [f"y{flag} = Cast<to={E8M0}, saturate={flag}>(edges)" for flag in (0, 1)]
    edges = np.float32([0, 1e-44, 3e38, np.inf, np.nan])
    want += [np.uint8(b).view(dtype_of(E8M0)) for b in ([255] * 5, [0, 0, 254, 254, 255])]
    check("  ".join(nodes), {"x": x, "edges": edges}, want=want, tolerance=EXACT, opset=28)


def test_integers_wrap_into_the_tiny_ones(check):
    x = np.arange(-20, 21)
    nodes = "  ".join(f"y{code} = Cast<to={code}>(x)" for code in INTEGERS)
    check(nodes, {"x": x}, want=[x.astype(dtype_of(code)) for code in INTEGERS], opset=28)


@pytest.mark.parametrize("code", first_and_full(22, 17, 26, 27))
@pytest.mark.parametrize("raw", [False, True])
def test_constants_in_both_forms_and_numpy_arrays(code, raw):
    values = np.resize(every_value(code)[:100], 1001)
    nodes = "y = Gather(table, i)  z = Cast<to=1>(x)"
    inputs = {"i": np.arange(1001)[::-1], "x": values}
    model = make_model(nodes, inputs, {"table": values}, opset=28)
    if not raw:
        model.graph.initializer[0].CopyFrom(helper.make_tensor("table", code, [1001], values))
    y, z = onnxcc.compile(model).run(None, inputs)
    assert y.dtype == values.dtype
    assert y.tobytes() == values[::-1].tobytes()
    np.testing.assert_array_equal(z, values.astype(np.float32))
    _, z = onnxcc.compile(model, bind={"x": values}).run(None, {"i": inputs["i"]})
    np.testing.assert_array_equal(z, values.astype(np.float32))
