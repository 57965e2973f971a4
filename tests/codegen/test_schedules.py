"""The schedules at their tile edges, and the fusion and memory plan around them."""

import platform

import numpy as np
import onnx
import pytest

from tests.harness import (
    CLOSE,
    assert_matches,
    make_model,
    noise,
    read_tensors,
    run_onnxcc,
    run_onnxruntime,
    write_case,
)

EDGES = [1, 3, 7, 15, 16, 17, 33, 48, 65, 130]
AVX2 = ["--target=x86_64-linux-gnu", "--cpu=x86-64-v3"]


class Many:
    """Many small graphs side by side in one model, which is compiled once."""

    def __init__(self):
        self.nodes, self.inputs, self.constants, self.outputs = [], {}, {}, []

    def add(self, nodes, inputs, constants=None):
        """In `nodes`, every tensor's name ends in #, and y# is the output."""
        suffix = f"_{len(self.outputs)}"
        self.nodes.append(nodes.replace("#", suffix))
        self.inputs |= {name + suffix: value for name, value in inputs.items()}
        self.constants |= {name + suffix: value for name, value in (constants or {}).items()}
        self.outputs.append("y" + suffix)

    def model(self):
        return make_model("\n".join(self.nodes), self.inputs, self.constants, outputs=self.outputs)

    def check(self, check):
        check(self.model(), self.inputs)


def products(seed, count):
    random, many = np.random.RandomState(seed), Many()
    for i in range(count):
        m, k, n = (int(random.choice(EDGES)) for _ in range(3))
        tail = ["Identity(s#)", "Relu(s#)", "Tanh(s#)"][i % 3]
        inputs, constants = {"x": noise(2, m, k)}, {"b": noise(n)}
        (inputs if i % 2 else constants)["w"] = noise(*[2] * (i % 4 > 1), k, n)
        many.add(f"p# = MatMul(x#, w#)  s# = Add(p#, b#)  y# = {tail}", inputs, constants)
    return many


def window_attributes(random, rank, most):
    kernel = random.randint(1, most + 1, rank)
    pads = random.randint(0, np.tile(kernel, 2))
    strides, dilations = random.randint(1, 3, rank), 1 + (random.rand(rank) < 0.25)
    size = (kernel - 1) * dilations + random.randint(1, 40 // rank**2 + 9, rank)
    text = (
        f"kernel_shape={kernel.tolist()}, pads={pads.tolist()}, strides={strides.tolist()}, "
        f"dilations={dilations.tolist()}"
    )
    return text, kernel.tolist(), size.tolist()


def convolutions(seed, count):
    random, many = np.random.RandomState(seed), Many()
    for i in range(count):
        text, kernel, size = window_attributes(random, [2, 2, 1, 2, 3][i % 5], 3)
        groups, (c, n) = [1, 1, 3][i % 3], random.choice(EDGES[1:8], 2).tolist()
        inputs, constants = {"x": noise(1 + i % 2, groups * c, *size)}, {"b": noise(groups * n)}
        (inputs if i % 4 == 3 else constants)["w"] = noise(groups * n, c, *kernel)
        nodes = f"c# = Conv<{text}, group={groups}>(x#, w#, b#)  y# = Relu(c#)"
        many.add(nodes, inputs, constants)
    return many


def sliding_windows(seed, count):
    random, many = np.random.RandomState(seed), Many()
    for i in range(count):
        text, kernel, size = window_attributes(random, [2, 2, 1, 2, 3][i % 5], 5)
        c = int(random.choice(EDGES[1:8]))
        x = {"x": noise(1 + i % 2, c, *size)}
        if i % 3 == 2:
            many.add(f"y# = MaxPool<{text}>(x#)", x)
        else:
            w = noise(c * (1 + (i % 4 == 0)), 1, *kernel)
            many.add(f"y# = Conv<{text}, group={c}>(x#, w#)", x, {"w": w})
    return many


def rows():
    many = Many()
    for length in [2, 15, 16, 17, 100, 4096, 9001]:
        x = {"x": noise(3, length)}
        many.add("y# = Softmax(x#)", x)
        many.add("y# = LayerNormalization(x#, s#)", x, {"s": noise(length)})
        many.add("y# = ReduceSum(x#, axes#)", x, {"axes": np.array([1])})
        many.add("y# = ReduceSum(x#, axes#)", {"x": noise(length, 19)}, {"axes": np.array([0])})
    # A row whose maximum were missed, wherever that lies, would overflow.
    many.add("y# = Softmax(x#)", {"x": 1000 * np.eye(181, dtype=np.float32)})
    return many


def columns():
    many = Many()
    for i, shape in enumerate([(2, 33, 17, 35), (1, 70, 61, 16), (1, 9, 15, 300)]):
        operator = ["ReduceSum", "ReduceMean", "ReduceMax"][i]
        many.add(f"y# = {operator}(x#, axes#)", {"x": noise(*shape)}, {"axes": np.array([1, 2])})
    return many


def attentions():
    many = Many()
    for i, (m, n, d, e) in enumerate([(1, 9, 8, 8), (25, 70, 5, 33), (50, 16, 32, 80)]):
        inputs = {"q": noise(2, 3, m, d), "k": noise(2, 3, n, d), "v": noise(2, 3, n, e)}
        nodes = "t# = Transpose<perm=[0,1,3,2]>(k#)  s# = MatMul(q#, t#)  "
        if i:
            inputs["mask"] = noise(2, 1, m if i == 1 else 1, n)
        nodes += "b# = Add(s#, mask#)" if i else "b# = Identity(s#)"
        many.add(nodes + "  p# = Softmax(b#)  y# = MatMul(p#, v#)", inputs)
    return many


def test_products(check):
    products(1, 12).check(check)


def test_convolutions(check):
    convolutions(2, 10).check(check)


def test_depthwise_and_pooling(check):
    sliding_windows(3, 10).check(check)


def test_groups_narrower_than_a_vector(check):
    random, many = np.random.RandomState(4), Many()
    for rank, width in [(2, 2), (2, 4), (1, 4), (2, 8), (3, 2)]:
        text, kernel, size = window_attributes(random, rank, 4)
        nodes = f"c# = Conv<{text}, group={32 // width}>(x#, w#)  y# = Relu(c#)"
        many.add(nodes, {"x": noise(2, 32, *size)}, {"w": noise(32, width, *kernel)})
    many.check(check)


def test_rows(check):
    rows().check(check)


def test_columns(check):
    columns().check(check)


def test_attention(check):
    attentions().check(check)


@pytest.mark.full
@pytest.mark.parametrize("seed", range(10, 14))
@pytest.mark.parametrize("family", [products, convolutions, sliding_windows])
def test_more_shapes(check, family, seed):
    family(seed, 15).check(check)


def test_generic_schedules_take_other_types(check):
    x = noise(2, 5, 19).astype(np.float64)
    nodes = "p = MatMul(x, w)  y = Softmax(p)  z = MatMul(i, i)  m = MaxPool<kernel_shape=[3]>(x)"
    integers = np.arange(-40, 41, dtype=np.int64).reshape(9, 9) << 20
    constants = {"w": noise(19, 21).astype(np.float64)}
    check(nodes, {"x": x, "i": integers}, constants, outputs=["y", "z", "m"])


def test_a_residual_is_overwritten_in_place_under_repeated_rows(check):
    nodes = "a = MatMul(x, w)  b = MatMul(a, w)  c = MatMul(b, w)  d = Add(c, a)  y = MatMul(d, w)"
    check(nodes, {"x": noise(29, 32)}, {"w": noise(32, 32)})


def test_parts_of_a_concat_that_are_repeated_nested_or_also_outputs(check):
    nodes = """a = Relu(x)  b = MatMul(a, w)  inner = Concat<axis=1>(a, b, x)
        y = Concat<axis=0>(inner, inner)  t = Transpose(b)  z = Concat<axis=1>(t, t)"""
    check(nodes, {"x": noise(5, 18)}, {"w": noise(18, 7)}, outputs=["y", "z", "b"])


def test_a_concat_that_grows_layer_by_layer_is_never_copied(check, tmp_path):
    nodes = "p0 = Conv(x, w1)  c0 = Identity(p0)"
    for i in range(1, 5):
        nodes += f" r{i} = Relu(c{i - 1})  p{i} = Conv(r{i}, w{i})"
        nodes += f" c{i} = Concat<axis=1>({', '.join(f'p{j}' for j in range(i + 1))})"
    inputs = {"x": noise(2, 5, 4, 3)}
    weights = {f"w{i}": noise(5, 5 * i, 1, 1) for i in range(1, 5)}
    model = make_model(nodes + " y = Neg(c4)", inputs, weights)
    check(model, inputs)
    onnx.save(model, tmp_path / "m.onnx")
    assert " copy " not in run_onnxcc("inspect", tmp_path / "m.onnx").stdout


def test_a_value_read_at_two_positions_is_not_fused_with_one_of_them(check):
    nodes = "a = MatMul(x, w)  e = Exp(a)  t = Transpose(e)  y = Sub(e, t)"
    check(nodes, {"x": noise(18, 4)}, {"w": noise(4, 18)})


@pytest.mark.no_sanitizer
@pytest.mark.parametrize(
    "family", [products, convolutions, sliding_windows, rows, columns, attentions]
)
def test_exact_results_do_not_depend_on_the_vector_width(family, tmp_path):
    many = family() if family in (rows, columns, attentions) else family(4, 6)
    # Noise has few bits, which would make sums exact in any order.
    inputs = {name: x * np.float32(1 / 3) for name, x in many.inputs.items()}
    model = many.model()
    want = run_onnxruntime(model, inputs)
    case = write_case(tmp_path / "case", model, [(list(inputs.values()), want)], CLOSE)
    cpus = ["x86-64", "x86-64-v3"] if platform.machine() == "x86_64" else ["generic"]
    results = set()
    for cpu in [*cpus, "native"]:
        folder = tmp_path / cpu
        arguments = ["--data", case.data_sets[0], "--output-dir", folder, "--format", "pb"]
        run_onnxcc("run", case.model, "--exact", "--cpu", cpu, *arguments)
        got = read_tensors(folder, "output")
        assert_matches(got, want, CLOSE, cpu)
        results.add(b"".join(output.tobytes() for output in got))
    assert len(results) == 1
