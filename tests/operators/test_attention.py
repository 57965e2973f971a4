"""Attention at sizes beyond one tile."""

import onnx

from tests.harness import make_model, noise, run_onnxcc, run_reference

NODE = (
    "y, keys, values = Attention<is_causal=1, q_num_heads=6, kv_num_heads=2>(q, k, v, mask, pk, pv)"
)
INPUTS = {
    "q": noise(2, 27, 96),
    "k": noise(2, 27, 32),
    "v": noise(2, 27, 40),
    "mask": noise(2, 1, 27, 1, dtype=bool) & noise(2, 1, 27, 30, dtype=bool),
    "pk": noise(2, 2, 9, 16),
    "pv": noise(2, 2, 9, 20),
}


def test_grouped_heads_with_a_past_and_a_short_mask_that_hides_whole_rows(check):
    model = make_model(NODE, INPUTS, opset=24)
    check(model, INPUTS, want=run_reference(model, INPUTS))


def test_the_scores_are_never_stored(tmp_path):
    onnx.save(make_model(NODE, INPUTS, opset=24), tmp_path / "model.onnx")
    text = run_onnxcc(
        tmp_path / "model.onnx", "-o", tmp_path / "m.so", "--dump", "attention"
    ).stdout
    assert "= attention" in text
    assert "softmax" not in text


def test_a_mask_broadcasts_over_the_keys_in_opset_23(check):
    inputs = {"q": noise(1, 2, 3, 4), "k": noise(1, 2, 5, 4), "v": noise(1, 2, 5, 6)}
    unmasked = run_reference(make_model("y = Attention(q, k, v)", inputs, opset=23), inputs)
    check("y = Attention(q, k, v, mask)", inputs, {"mask": [[True]]}, want=unmasked, opset=23)


def test_a_whole_mask_with_a_past_in_opset_23(check):
    inputs = INPUTS | {"mask": noise(2, 1, 27, 36)}
    model = make_model(NODE, inputs, opset=23)
    check(model, inputs, want=run_reference(model, inputs))
