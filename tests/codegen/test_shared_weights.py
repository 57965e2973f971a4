"""Weights that several kernels read are stored once, and each kernel still finds its own."""

import json

import numpy as np
import onnx
import pytest

from tests.harness import Tolerance, make_model, noise, run_onnxcc

HALF_ROUNDING = Tolerance(of_largest=2**-9)
WORDS, WIDTH = 1003, 42


def by_few_rows_and_many():
    """Alone, the single rows would take wide tiles, and the others narrow ones."""
    nodes = """
        a = MatMul(row, w)  b = MatMul(rows, w)  c = MatMul(rows, v)  d = MatMul(row, v)
        e = MatMulInteger(code, q, zero, zeros)  f = MatMulInteger(codes, q, zero, zeros)
        g = Conv<pads=[1,1,1,1], group=2>(pixel, k)  h = Conv<pads=[1,1,1,1], group=2>(image, k)"""
    inputs = {"row": noise(1, 70), "rows": noise(50, 70)}
    inputs |= {"code": noise(1, 70, dtype=np.uint8), "codes": noise(50, 70, dtype=np.uint8)}
    inputs |= {"pixel": noise(1, 12, 1, 2), "image": noise(1, 12, 9, 9)}
    constants = {"w": noise(70, 250), "v": noise(70, 190), "k": noise(120, 6, 3, 3)}
    constants |= {"q": noise(70, 250, dtype=np.int8), "zeros": noise(250, dtype=np.int8)}
    return nodes, inputs, constants | {"zero": np.uint8(3)}


def tied(table, product="MatMul(x, w)", x=None, *, is_copy=False):
    nodes = f"{'' if is_copy else 'w = Transpose(table)'}  rows = Gather(table, i)  y = {product}"
    x = noise(2, 3, WIDTH, dtype=table.dtype) if x is None else x
    inputs = {"i": np.array([[0, 17, WORDS - 1], [-2, 500, 64]]), "x": x}
    return nodes, inputs, {"table": table} | ({"w": table.T.copy()} if is_copy else {})


def tied_under_a_scale():
    """As in T5. To fold the scale into the weights would untie them."""
    nodes, inputs, constants = tied(noise(WORDS, WIDTH), "MatMul(scaled, w)")
    return f"scaled = Mul(x, scale) {nodes}", inputs, constants | {"scale": np.float32(0.3)}


SHARING = {
    "products": by_few_rows_and_many(),
    "tied": tied(noise(WORDS, WIDTH)),
    "tied_copy": tied(noise(WORDS, WIDTH), x=noise(1, WIDTH), is_copy=True),
    "tied_halves": tied(noise(WORDS, WIDTH, dtype=np.float16), is_copy=True),
    "tied_bytes": tied(20 * noise(WORDS, WIDTH, dtype=np.uint8), "MatMulInteger(x, w)"),
    "tied_scaled": tied_under_a_scale(),
}


@pytest.mark.parametrize("name", SHARING)
def test_shared_weights_are_right(check, name):
    check(*SHARING[name], **({"tolerance": HALF_ROUNDING} if name == "tied_halves" else {}))


@pytest.mark.parametrize("name", SHARING)
@pytest.mark.parametrize("flags", [[], ["--on", "wasm"], ["--device", "vulkan"]], ids=str)
def test_shared_weights_are_stored_once(name, flags, tmp_path):
    nodes, inputs, constants = SHARING[name]
    onnx.save(make_model(nodes, inputs, constants), tmp_path / "m.onnx")
    facts = json.loads(run_onnxcc("inspect", tmp_path / "m.onnx", "--json", *flags).stdout)
    distinct = [constants["table"]] if "table" in constants else constants.values()
    assert facts["weight_bytes"] < 1.15 * sum(array.nbytes for array in distinct)


def test_weights_that_differ_in_their_last_element_are_not_tied(check):
    nodes, inputs, constants = tied(noise(WORDS, WIDTH), is_copy=True)
    constants["w"][-1, -1] += 5
    check(nodes, inputs, constants)


def test_a_filter_serves_the_levels_of_a_pyramid(check):
    """Their sizes call for different squares of Winograd's method, or for none."""
    sides = [1, 5, 12, 30]
    nodes = " ".join(f"y{side} = Conv<pads=[1,1,1,1]>(x{side}, w)" for side in sides)
    inputs = {f"x{side}": noise(1, 16, side, side) for side in sides}
    check(nodes, inputs, {"w": noise(90, 16, 3, 3)})
