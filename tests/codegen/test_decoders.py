"""The schedules for language models: products by weights in blocks, and attention over a cache."""

import re
from dataclasses import replace

import numpy as np
import onnx
import pytest

import onnxcc
from tests.codegen.block_products import DEPTH, BlockProducts
from tests.codegen.test_schedules import AVX2
from tests.codegen.test_variants import inspect, schedules
from tests.harness import CLOSE, EXACT, make_model, noise, run_onnxcc, run_onnxruntime, write_case
from tests.harness.targets import TARGETS, Setting, run_case
from tests.operators.microsoft import Nodes
from tests.operators.test_block_weights import bnb4, nbits

PRODUCTS = BlockProducts()
COUNT = len(PRODUCTS.nodes)
on_each_target = pytest.mark.parametrize("target", TARGETS, ids=lambda target: target.name)


def run_open(model, data, tolerance, target, folder, options=()):
    case = replace(write_case(folder / "case", model, data, tolerance), is_symbolic=True)
    run_case(case, Setting(target, "symbolic"), folder, options)


def compiled(model, folder, **options):
    onnx.save(model, folder / "m.onnx")
    return onnxcc.compile(folder / "m.onnx", **options)


@on_each_target
def test_products_with_any_number_of_rows(target, tmp_path):
    data = [PRODUCTS.data([rows] * COUNT) for rows in (1, 2, 4, 5, 31)]
    run_open(PRODUCTS.model(["m"] * COUNT), data, EXACT, target, tmp_path)


def test_each_product_reads_its_weights_packed(tmp_path):
    model = PRODUCTS.model(["m"] * COUNT)
    facts = inspect(model, tmp_path, *AVX2)
    products = [
        launch["schedule"] for launch in facts["launches"] if "matmul" in launch["schedule"]
    ]
    assert len(products) == 3 * COUNT
    assert all("-bit matmul" in product for product in products)
    assert sum("integer" in product for product in products) == 3 * 4
    assert len(facts["float_nodes"]) == COUNT - 4
    assert facts["weight_bytes"] < 1.1 * model.ByteSize()


@pytest.mark.parametrize(
    ("cpu", "instruction"),
    [("nehalem", r"\tpmaddubsw"), ("x86-64-v4", "vpmaddubsw.*zmm"), ("znver4", "vpdpbusd.*zmm")],
)
def test_each_cpu_takes_its_best_instruction(cpu, instruction, tmp_path):
    nbits(nodes := Nodes(), rows=(9,), accuracy_level=4)
    bnb4(nodes, 1, 64, 32, 32, quant_type=1)
    onnx.save(make_model(*nodes.parts()), tmp_path / "m.onnx")
    options = "--target=x86_64-linux-gnu", f"--cpu={cpu}", "--dump=asm"
    code = run_onnxcc(tmp_path / "m.onnx", *options).stdout
    assert re.search(instruction, code)
    assert bool(re.search("vperm(ps|d)", code)) == (cpu != "nehalem")


@pytest.mark.parametrize("exact", [False, True])
def test_a_row_has_the_same_bits_in_any_batch_and_on_any_threads(exact, tmp_path):
    model, x = PRODUCTS.model(["m"] * COUNT), noise(700, DEPTH)
    one, two = (compiled(model, tmp_path, threads=n, exact=exact) for n in (1, 2))
    whole = one.run(None, {f"x{i}": x for i in range(COUNT)})
    for rows in (0, 1, 3, 6, 700):
        for got, want in zip(
            two.run(None, {f"x{i}": x[:rows] for i in range(COUNT)}), whole, strict=True
        ):
            assert got.tobytes() == want[:rows].tobytes()


# As transformers exports it: the cache, the repeated key heads, and a mask that is an input.
ATTENTION = """(float[b, 6, s, 20] q, float[b, 2, s, 20] k, float[b, 2, s, 12] v,
    float[b, 2, p, 20] past_k, float[b, 2, p, 12] past_v, float[b, 1, s, t] mask)
    => (float[b, 6, s, 12] y) {
    keys = Concat<axis=2>(past_k, k)  values = Concat<axis=2>(past_v, v)
    k1 = Unsqueeze(keys, axis)  k2 = Expand(k1, thrice)  k3 = Reshape(k2, key_shape)
    v1 = Unsqueeze(values, axis)  v2 = Expand(v1, thrice)  v3 = Reshape(v2, value_shape)
    k4 = Transpose<perm=[0, 1, 3, 2]>(k3)
    products = MatMul(q, k4)  scores = Add(products, mask)
    weights = Softmax(scores)  y = MatMul(weights, v3)
}"""
SHAPES = {"axis": [2], "thrice": [1, 1, 3, 1, 1], "key_shape": [0, 6, -1, 20]}
SHAPES |= {"value_shape": [0, 6, -1, 12]}
LOWEST = np.finfo(np.float32).min


def attention():
    return make_model(ATTENTION, constants={name: np.int64(s) for name, s in SHAPES.items()})


def step(new, past, hidden=-np.inf, window=10**6, padding=0):
    """The second sequence starts with padding, so its first queries may see no key at all."""
    age = np.arange(past, past + new)[:, None] - np.arange(past + new)
    visible = np.stack([(age >= 0) & (age < window)] * 2)[:, None]
    visible[1, ..., :padding] = False
    shapes = {"q": (6, new, 20), "k": (2, new, 20), "v": (2, new, 12)}
    shapes |= {"past_k": (2, past, 20), "past_v": (2, past, 12)}
    feeds = {name: noise(2, *shape) for name, shape in shapes.items()}
    return feeds | {"mask": np.float32(np.where(visible, 0, hidden))}


@on_each_target
def test_attention_over_a_cache(target, tmp_path):
    model = attention()
    steps = [step(1, 0), step(1, 70), step(2, 131, window=40), step(3, 64), step(100, 0)]
    steps += [
        step(90, 45, window=17),
        step(75, 0, LOWEST, padding=30),
        step(1, 99, LOWEST, padding=67),
    ]
    data = [(list(feeds.values()), run_onnxruntime(model, feeds)) for feeds in steps]
    run_open(model, data, CLOSE, target, tmp_path)


def test_a_step_reads_each_key_head_once_and_in_place(tmp_path):
    assert "or attention 3x24, in place" in schedules(attention(), tmp_path, *AVX2)


def test_hidden_keys_are_not_read(tmp_path):
    session = compiled(attention(), tmp_path)
    for feeds in [step(1, 200, window=50), step(60, 200, LOWEST, window=50)]:
        [want] = session.run(None, feeds)
        feeds["past_v"] = feeds["past_v"].copy()
        feeds["past_v"][:, :, :64] = np.nan
        assert session.run(None, feeds)[0].tobytes() == want.tobytes()


def test_a_step_has_the_bits_of_a_prompts_last_token(tmp_path):
    session, prompt = compiled(attention(), tmp_path, threads=2), step(30, 170)
    last = {name: prompt[name][:, :, -1:] for name in ("q", "k", "v", "mask")}
    for name in "kv":
        last[f"past_{name}"] = np.concatenate([prompt[f"past_{name}"], prompt[name][:, :, :-1]], 2)
    assert session.run(None, last)[0].tobytes() == session.run(None, prompt)[0][:, :, -1:].tobytes()
