"""--slice: numpy's indexing of ONNX Runtime's whole outputs is the truth."""

import re

import numpy as np
import onnx
import pytest

import onnxcc
from tests.harness import (
    CLOSE,
    EXACT,
    assert_matches,
    make_model,
    noise,
    run_onnxcc,
    run_onnxruntime,
    write_tensors,
)

s_ = np.s_
SUBSCRIPTS = {
    ":,-1:": s_[:, -1:],
    ":, -1": s_[:, -1],
    "...,1:6:2": s_[..., 1:6:2],
    "0,::-1,None,-3:": s_[0, ::-1, None, -3:],
    "-1:,:2,5:1:-3,": s_[-1:, :2, 5:1:-3],
    ":,-9::-1": s_[:, -9::-1],
    ":,1:-1": s_[:, 1:-1],
    ":,-2:-9:-2,...": s_[:, -2:-9:-2, ...],
    "0,0,-1": s_[0, 0, -1],
    ":,-99999999999:99999999999:99999999999": s_[:, -99999999999:99999999999:99999999999],
}

# A block of a decoder as exporters write it, with one projection through a matrix of all tokens.
BLOCK = """(float[B, N, 8] x, float[B, 1, N, N] mask) => (float[] y) {
    n = LayerNormalization(x, gain)
    q0 = MatMul(n, wq)  q1 = Reshape(q0, heads)  q = Transpose<perm=[0, 2, 1, 3]>(q1)
    k0 = MatMul(n, wk)  k1 = Reshape(k0, heads)  k = Transpose<perm=[0, 2, 3, 1]>(k1)
    v0 = MatMul(n, wv)  v1 = Reshape(v0, heads)  v = Transpose<perm=[0, 2, 1, 3]>(v1)
    s = MatMul(q, k)  b = Add(s, mask)  p = Softmax(b)  a0 = MatMul(p, v)
    a1 = Transpose<perm=[0, 2, 1, 3]>(a0)  a = Reshape(a1, rows)  o0 = Gemm(a, wo, gain)
    size = Shape(x)  o = Reshape(o0, size)  h = Add(x, o)
    m = LayerNormalization(h, gain)  up = MatMul(m, w1)  r = Relu(up)  down = MatMul(r, w2)
    out = Add(h, down)  last = LayerNormalization(out, gain)  y = MatMul(last, head) }"""


def block():
    shapes = dict.fromkeys(["wq", "wk", "wv", "wo"], (8, 8))
    shapes |= {"gain": (8,), "w1": (8, 12), "w2": (12, 8), "head": (8, 7)}
    weights = {name: noise(*shape, seed=name) / 2 for name, shape in shapes.items()}
    return make_model(BLOCK, constants=weights | {"heads": [0, 0, 2, 4], "rows": [-1, 8]})


def block_inputs(batch, length):
    return {"x": noise(batch, length, 8), "mask": noise(batch, 1, length, length)}


def products(model, folder, *options):
    """The shapes of the usual graph's products after the pass, in order."""
    onnx.save(model, folder / "model.onnx")
    ir = run_onnxcc(folder / "model.onnx", "--dump", "slices", *options).stdout
    usual = ir.partition("\noutput ")[0]
    return re.findall(r"= (?:matmul|attention) .*: \w+\[(.*)\]$", usual, re.MULTILINE)


def test_each_form_of_subscript_at_each_length():
    names = [f"y{number}" for number in range(len(SUBSCRIPTS))]
    nodes = "  ".join(f"{y}p = MatMul(x, {y}w)  {y} = Tanh({y}p)" for y in names)
    outputs = ", ".join(f"float[] {y}" for y in names)
    weights = {f"{y}w": noise(4, 7, seed=y) for y in names}
    model = make_model(f"(float[B, N, 4] x) => ({outputs}) {{ {nodes} }}", constants=weights)
    options = [f"{y}[{text}]" for y, text in zip(names, SUBSCRIPTS, strict=True)]
    session = onnxcc.compile(model, slice=options)
    for batch, length in [(1, 1), (2, 2), (3, 5), (2, 9), (1, 12)]:
        feeds = {"x": noise(batch, length, 4)}
        whole = zip(run_onnxruntime(model, feeds), SUBSCRIPTS.values(), strict=True)
        want = [np.asarray(y[index]) for y, index in whole]
        assert_matches(session.run(None, feeds), want, CLOSE, f"{batch} x {length}")
    with pytest.raises(onnxcc.InputError, match="axis 1 of 'y1' must have the index -1 of --slice"):
        session.run(None, {"x": noise(1, 0, 4)})


def test_the_last_token_on_each_target(check):
    model, inputs = block(), block_inputs(2, 5)
    want = [run_onnxruntime(model, inputs)[0][:, -1:]]
    onnx_inputs = [value.type.tensor_type.shape.dim for value in model.graph.input]
    for dimensions, array in zip(onnx_inputs, inputs.values(), strict=True):
        for dimension, size in zip(dimensions, array.shape, strict=True):
            dimension.dim_value = size
    check(model, inputs, want=want, options=["--slice", "y[:,-1:]"])


def test_only_keys_and_values_are_computed_for_every_token(tmp_path):
    shapes = products(block(), tmp_path, "--slice=y[:,-1,:3]", "--dim=B=3", "--dim=N=2..")
    whole, last = "3, N, 8", "3, 1, 8"
    assert shapes == [last, whole, whole, "3, 2, 1, 4", "3, 8", "3, 1, 12", last, "3, 1, 3"]


def test_what_another_output_needs_stays_whole(tmp_path):
    options = ["--slice=y[:,-1]", "--outputs=y,up", "--dim=B=3", "--dim=N=5"]
    shapes = products(block(), tmp_path, *options)
    assert [shape for shape in shapes if "5" not in shape and "15" not in shape] == [
        "3, 1, 8",
        "3, 1, 7",
    ]


@pytest.mark.parametrize("index", [s_[:, -1:], s_[1:, ::-2, 2:5]], ids=["last", "strided"])
def test_the_fallbacks_are_sliced_too(index):
    model = block()
    session = onnxcc.compile(model, slice={"y": index})
    stretched = {"x": noise(2, 5, 8), "mask": noise(1, 1, 1, 5)}
    for feeds in [block_inputs(2, 1), block_inputs(3, 6), stretched]:
        assert_matches(session.run(None, feeds), [run_onnxruntime(model, feeds)[0][index]], CLOSE)


def test_the_queries_of_heads_that_share_their_keys(tmp_path):
    text = """(float[2, N, 8] x) => (float[] y) {
        q = MatMul(x, wq)  k = MatMul(x, wk)
        a = Attention<q_num_heads=6, kv_num_heads=2, is_causal=1>(q, k, k)  y = MatMul(a, wo) }"""
    weights = {"wq": noise(8, 24) / 2, "wk": noise(8, 8) / 2, "wo": noise(24, 3)}
    model = make_model(text, constants=weights, opset=23)
    assert "2, 1, 24" in products(model, tmp_path, "--slice=y[:,-1]")
    for index in [s_[:, -1], s_[:, -3:]]:
        session = onnxcc.compile(model, slice={"y": index})
        for feeds in ({"x": noise(2, length, 8)} for length in [1, 7]):
            want = run_onnxruntime(model, feeds)[0][index]
            assert_matches(session.run(None, feeds), [want], CLOSE)


def test_other_operators_on_the_way():
    text = """(int64[3, 5] ids, uint8[3, 5, 4] bytes, float[3, 2, 4, 4] image)
      => (float[] a, int64[] b, float[] c, int32[] d, float[] e, float16[] f) {
        g = Gather(table, ids)  j = Concat<axis=2>(g, g)  a = CumSum(j, two)
        g2 = Gather(others, ids)  b = ArgMax<axis=1>(g2)
        g3 = Gather<axis=1>(columns, ids)  m = ReduceMax(g3, first)  c = Softmax<axis=2>(m)
        d = MatMulInteger(bytes, w, zero, zeros)
        v = Conv(image, filter)  e = MaxPool<kernel_shape=[2, 2]>(v)
        r = Cast<to=1>(bytes)  f = Cast<to=10>(r) }"""
    constants = {"table": noise(10, 4), "others": noise(10, 6), "columns": noise(2, 10, 6)}
    constants |= {"two": 2, "first": [0], "filter": noise(4, 2, 2, 2), "zero": np.uint8(3)}
    constants |= {"w": noise(4, 6, dtype=np.uint8), "zeros": noise(6, dtype=np.uint8)}
    model = make_model(text, constants=constants)
    feeds = {"ids": noise(3, 5, dtype=np.int64), "bytes": noise(3, 5, 4, dtype=np.uint8)}
    feeds["image"] = noise(3, 2, 4, 4)
    index = s_[-2:, ::2, 1:3]
    parts = dict.fromkeys("abdef", index) | {"c": s_[:, 1:, 1:3, ::2]}
    whole = zip("abcdef", run_onnxruntime(model, feeds), strict=True)
    got = onnxcc.compile(model, slice=parts).run(None, feeds)
    assert_matches(got, [array[parts[name]] for name, array in whole], CLOSE)


def test_a_part_has_the_bits_of_the_whole():
    feeds = block_inputs(2, 6)
    (whole,) = onnxcc.compile(block(), exact=True, dims={"B": 2, "N": 6}).run(None, feeds)
    part = onnxcc.compile(block(), exact=True, dims={"B": 2, "N": 6}, slice="y[:,-1:]")
    assert_matches(part.run(None, feeds), [whole[:, -1:]], EXACT)


def test_verify_slices_the_other_side(tmp_path):
    model, feeds = block(), block_inputs(2, 5)
    write_tensors(tmp_path, "input", feeds)
    write_tensors(tmp_path, "output", {"y": run_onnxruntime(model, feeds)[0]})
    for other in [{"against": "onnxruntime"}, {}]:
        found = onnxcc.verify(model, data=tmp_path, on="native", slice="y[:,-1]", **other)
        assert [result.verdict for result in found.results.values()] == ["agrees"] * 2


def test_refusals(tmp_path):
    text = """(float[N, 3] x) => (float[] logits, seq(float[]) rows) {
        logits = Relu(x)  rows = SplitToSequence(x) }"""
    onnx.save(make_model(text), tmp_path / "model.onnx")
    malformed = ["logits", "[0]", "logits[]", "logits[0", "logits[0]x", "logits[a]", "logits[0 1]"]
    malformed += ["logits[[0,1]]", "logits[1:2:3:4]", "logits[,]", "logits[-]", "logits[0.5]"]
    messages = dict.fromkeys(malformed, "expected an output and, in brackets") | {
        "logit[0]": "the model has no output 'logit'; did you mean 'logits'?",
        "logits[::0]": "a step cannot be 0",
        "logits[...,...]": "it may have only one '...'",
        "logits[0,0,0]": "it has 3 indices, but the output's shape is [N, 3]",
        "logits[0,-4]": "the index -4 is outside axis 1, of extent 3",
        "rows[0]": "'rows' is a sequence, a map or an optional",
    }
    for option, message in messages.items():
        result = run_onnxcc("inspect", tmp_path / "model.onnx", "--slice", option, status=2)
        assert f"--slice {option}: {message}" in result.stderr
    twice = ["--slice=logits[0]", "--slice=logits[1]"]
    assert "another --slice" in run_onnxcc(tmp_path / "model.onnx", *twice, status=2).stderr
