"""Packed codes and quantized blocks, against ONNX's reference evaluator."""

import numpy as np
import pytest
from onnx.reference.ops.op_dequantize_packed import GGUF_BLOCK_SIZES, GGUF_FORMATS

from tests.harness import EXACT, Tolerance, make_model, run_reference
from tests.operators.sweeps import call, first_and_full, refusal

WITH_CODEBOOKS = ("gguf:iq1", "gguf:iq2", "gguf:iq3")
FORMATS = [name for name in GGUF_FORMATS if not name.startswith(WITH_CODEBOOKS)]


@pytest.mark.parametrize(
    ("radix", "digits"), first_and_full((5, 13), (2, 1), (128, 1), (256, 7), (3, 39))
)
def test_pack_and_back(check, radix, digits):
    x = np.random.RandomState(radix).randint(radix, size=(41, 2)).astype(np.uint8)
    form, nodes = {"radix": radix, "group_size": digits, "axis": 0}, ""
    for word in (2, 12):
        nodes += call("Pack", "x", f"p{word}", output_type=word, **form)
        nodes += call("Unpack", f"p{word}, n", f"x{word}", **form)
    model = make_model(nodes, {"x": x}, {"n": 41}, outputs=["p2", "p12", "x2", "x12"], opset=29)
    check(model, {"x": x}, want=run_reference(model, {"x": x}), tolerance=EXACT)


def test_every_block_format_on_random_bytes(check):
    random, inputs, nodes = np.random.RandomState(0), {}, ""
    for number, name in enumerate(FORMATS):
        elements, size = GGUF_BLOCK_SIZES[GGUF_FORMATS[name]]
        blocks = 256 if "fp4" in name else 6
        x = inputs[f"x{number}"] = random.randint(256, size=blocks * size).astype(np.uint8)
        x[::size] = np.arange(blocks)  # Every scale that takes one byte.
        shape = [blocks // 2, 2 * elements]
        nodes += call("DequantizePacked", f"x{number}", f"y{number}", format=name, shape=shape)
    model = make_model(nodes, inputs, opset=29)
    check(model, inputs, want=run_reference(model, inputs), tolerance=Tolerance(atol=1e-36))


def test_formats_with_codebooks_are_refused(tmp_path):
    node = call("DequantizePacked", "x", "y", format="gguf:iq2_xxs", shape=[256])
    assert "'gguf:iq2_xxs' is not" in refusal(tmp_path, node, {"x": np.zeros(66, "B")}, opset=29)
