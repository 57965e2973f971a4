"""Each pass on small models: the IR that it leaves, and that the results stay right."""

import random
import re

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
    write_tensors,
)

LAST_PASS = "expand-pads"


@pytest.fixture
def after(tmp_path):
    """The IR of a model after a pass, once its results have matched ONNX Runtime's.

    They are those of native code, as `ref` runs no passes.
    `symbols` gives some inputs a declared shape, in which a string is a symbolic dimension.
    """

    def after(stage, text, inputs, constants=None, *, symbols=None, **options):
        model = make_model(text, inputs, constants, **options)
        for value in model.graph.input:
            labels = (symbols or {}).get(value.name, ())
            for dimension, label in zip(value.type.tensor_type.shape.dim, labels, strict=False):
                if isinstance(label, str):
                    dimension.dim_param = label
        for value in model.graph.output:
            value.type.tensor_type.ClearField("shape")
        path = tmp_path / "model.onnx"
        onnx.save(model, path)
        write_tensors(tmp_path, "input", inputs)
        where = ["--data", tmp_path, "--output-dir", tmp_path, "--format", "pb"]
        run_onnxcc("run", path, "--dynamic", *where)
        want = run_onnxruntime(model, inputs)
        assert_matches(read_tensors(tmp_path, "output"), want, CLOSE, text)
        return run_onnxcc(path, "--dump", stage).stdout

    return after


def steps(ir):
    """The names of what is left to compute at run time, in order."""
    lines = [line for line in ir.splitlines() if not line.endswith(" known")]
    names = re.findall(r"^ *%\d+ = (\S+)", "\n".join(lines), re.MULTILINE)
    return " ".join(name for name in names if name not in ("input", "constant"))


def test_the_text_form(after):
    nodes = "c = Conv<strides=[2,1]>(x, w, b)  y = Relu(c)"
    constants = {"w": noise(2, 3, 3, 3), "b": [0.5, -1.0]}
    ir = after(LAST_PASS, nodes, {"x": noise(2, 3, 7, 4)}, constants, symbols={"x": ["n"]})
    assert ir.splitlines() == [
        '%0 = input "x" : f32[n, 3, 7, 4]',
        "%1 = transpose %0 axes=[0, 2, 3, 1] : f32[n, 7, 4, 3]",
        "%2 = constant : f32[3, 3, 3, 2]",
        "%3 = conv %1, %2 size=[3, 3] before=[0, 0] stride=[2, 1] : f32[n, 3, 2, 2]",
        "%4 = constant [0.5, -1] : f32[1, 1, 1, 2]",
        "%5 = add %3, %4 : f32[n, 3, 2, 2]",
        "%6 = max %5, 0 : f32[n, 3, 2, 2]",
        "%7 = transpose %6 axes=[0, 3, 1, 2] : f32[n, 2, 3, 2]",
        'output "y" = %7',
    ]


@pytest.mark.parametrize("length", [0, 1, 4])
def test_the_last_element_of_a_symbolic_axis_broadcasts(after, length):
    nodes = "last = Slice(x, start, end, axis)  y = Div(x, last)"
    constants = {"start": [-1], "end": [2**63 - 1], "axis": [1]}
    after("import", nodes, {"x": noise(2, length)}, constants, symbols={"x": [2, "n"]})


def test_the_last_element_of_a_symbolic_axis_expands(after):
    nodes = "last = Slice(x, start, end, axis)  y = Expand(last, shape)"
    constants = {"start": [-1], "end": [2**63 - 1], "axis": [1], "shape": [2, 3]}
    after("import", nodes, {"x": noise(2, 4)}, constants, symbols={"x": [2, "n"]})


def test_the_size_of_a_feature_map_is_recognized(after):
    """PyTorch's (n - 1) / 2 + 1 is the convolution's own extent only because n >= 1."""
    nodes = """
        c = Conv<strides=[2]>(x, w)
        n = Shape<start=2>(x)  last = Sub(n, one)  half = Div(last, two)  size = Add(half, one)
        shape = Concat<axis=0>(one, two, size)  ones = Expand(unit, shape)  y = Add(c, ones)
    """
    constants = {"w": noise(2, 3, 1), "one": [1], "two": [2], "unit": 1.0}
    ir = after("import", nodes, {"x": noise(1, 3, 7)}, constants, symbols={"x": [1, 3, "n"]})
    assert re.findall("^(?:check|define) .*", ir, re.MULTILINE) == ["check 1 <= n"]


@pytest.mark.parametrize("length", [0, 4, 5, 13])
@pytest.mark.parametrize("operator", ["Div", "Mod", "Mod<fmod=1>"])
def test_a_size_of_either_sign_is_divided_symbolically(after, operator, length):
    nodes = f"n = Shape(x)  a = Sub(n, five)  y = {operator}(a, divisors)"
    constants = {"five": [5], "divisors": [3, -3, 1]}
    ir = after("import", nodes, {"x": noise(length)}, constants, symbols={"x": ["n"]})
    assert steps(ir) == "dims"


def test_a_bias_does_not_wrap_integers_that_are_no_sum(after):
    nodes = "p = DequantizeLinear(x, s)  q = DequantizeLinear(b, s)  y = Add(p, q)"
    inputs = {"x": np.array([2**31 - 1, -(2**31)], np.int32)}
    after("integers", nodes, inputs, {"s": 0.5, "b": np.array([5, -5], np.int32)})


RANGES = """
    shape = Shape(x)  n = Gather(shape, zero)  m = Gather(shape, one)
    rows = Range(zero, n, one)  columns = Range(zero, m, one)  row = Unsqueeze(rows, second)
    start = Mul(row, m)  index = Add(start, columns)  flat = Reshape(x, all)
"""


@pytest.mark.parametrize(
    ("nodes", "left"),
    [
        ("y = Gather(flat, index)", ""),
        ("keep = GreaterOrEqual(index, zero)  e = Exp(x)  y = Where(keep, x, e)", ""),
        ("keep = Less(columns, m)  e = Exp(x)  y = Where(keep, e, x)", "exp"),
        ("keep = Less(columns, n)  e = Exp(x)  y = Where(keep, e, x)", ".*less.* select"),
        ("i = Sub(m, one)  back = Sub(i, columns)  y = Gather<axis=1>(x, back)", "(?!.*check).*"),
        ("before = Sub(index, one)  y = Gather(flat, before)", ".*check_index gather"),
    ],
)
def test_indices_built_from_ranges(after, nodes, left):
    constants = {"zero": 0, "one": 1, "second": [1], "all": [-1]}
    inputs, symbols = {"x": noise(3, 5)}, {"x": ["n", "m"]}
    ir = after(LAST_PASS, RANGES + nodes, inputs, constants, symbols=symbols, outputs=["y"])
    assert re.fullmatch(left, steps(ir))


@pytest.mark.parametrize(("indices", "left"), [([5, 3, 1], "slice"), ([0, 1, 3], "gather")])
def test_evenly_spaced_indices_are_a_slice(after, indices, left):
    ir = after("indices", "y = Gather<axis=1>(x, i)", {"x": noise(2, 6)}, {"i": indices})
    assert steps(ir) == left


@pytest.mark.parametrize(
    ("nodes", "left"),
    [
        ("a, b = Split<axis=1, num_outputs=2>(x)  e = Exp(b)  y = Concat<axis=1>(a, b, e)",
         "slice exp concat"),
        ("a, b = Split<axis=1, num_outputs=2>(x)  y = Concat<axis=1>(b, a)", "slice slice concat"),
        ("e = Exp(x)  c = Concat<axis=0>(x, e)  y = Concat<axis=0>(c, x)", "exp concat"),
        ("y = Div(x, eight)", "mul"),
        ("y = Div(x, three)", "div"),
        ("y = Pow(x, two)", "mul"),
        ("y = Pow(x, three)", "mul mul"),
        ("y = Add(zero, x)", "add"),  # It turns -0 into 0.
        ("t = Add(zero, x)  y = Softmax(t)", "softmax"),
        ("d = Cast<to=11>(x)  y = Cast<to=1>(d)", ""),
        ("i = Cast<to=6>(x)  y = Cast<to=1>(i)", "cast cast"),
        ("c = Less(x, two)  n = Not(c)  y = Where(n, x, eight)", "less select"),
    ],
)  # fmt: skip
def test_simplify(after, nodes, left):
    constants = {"zero": 0.0, "two": 2.0, "three": 3.0, "eight": 8.0}
    assert steps(after("simplify", nodes, {"x": noise(3, 4)}, constants)) == left


def test_a_running_sum_of_ones_is_a_range(after):
    nodes = "s = Shape(x)  ones = ConstantOfShape<value=float[1]{1}>(s)  y = CumSum(ones, axis)"
    ir = after("simplify", nodes, {"x": noise(3, 4)}, {"axis": 0}, symbols={"x": ["n", "m"]})
    assert steps(ir) == "iota add cast reshape broadcast"


@pytest.mark.parametrize("scaling", ["s = Div(x, root)", "s = Mul(inverse, x)"])
@pytest.mark.parametrize(
    "product",
    [
        "g = Add(e, one)  p = Mul(x, g)  y = Mul(p, half)",
        "g = Add(one, e)  p = Mul(half, x)  y = Mul(p, g)",
        "g = Add(e, one)  p = Div(g, two)  y = Mul(x, p)",
        "p = Mul(e, half)  g = Add(half, p)  y = Mul(g, x)",
    ],
)
def test_gelu_is_raised(after, scaling, product):
    constants = {"root": 2**0.5, "inverse": 0.5**0.5, "one": 1.0, "two": 2.0, "half": 0.5}
    ir = after("activations", f"{scaling}  e = Erf(s)  {product}", {"x": noise(9)}, constants)
    assert steps(ir) == "gelu"


@pytest.mark.parametrize("scaling", ["s = Div(x, root)", "s = Mul(inverse, x)"])
def test_gelu_keeps_a_constant_that_was_rounded_to_a_half(after, scaling):
    nodes = f"{scaling}  e = Erf(s)  g = Add(e, one)  p = Mul(x, g)  y = Mul(p, half)"
    root, inverse = (float(np.float16(number**0.5)) for number in (2, 0.5))
    constants = {"root": root, "inverse": inverse, "one": 1.0, "half": 0.5}
    # Here the true constant would give results that are off by ten times the tolerance.
    x = np.linspace(-3.5, -3, 9, dtype=np.float32)
    assert steps(after("activations", nodes, {"x": x}, constants)) == "mul gelu mul"


def test_another_scale_is_not_gelu(after):
    nodes = "s = Div(x, root)  e = Erf(s)  g = Add(e, one)  p = Mul(x, g)  y = Mul(p, half)"
    ir = after("activations", nodes, {"x": noise(9)}, {"root": 1.414, "one": 1.0, "half": 0.5})
    assert steps(ir) == "div erf add mul mul"


@pytest.mark.parametrize(
    ("last", "left"), [("y = Reciprocal(d)", "sigmoid"), ("y = Div(x, d)", "sigmoid mul")]
)
def test_sigmoid_is_raised(after, last, left):
    nodes = f"n = Neg(x)  e = Exp(n)  d = Add(one, e)  {last}"
    assert steps(after("activations", nodes, {"x": noise(9)}, {"one": 1.0})) == left


LAYER_NORM = """
    mean = ReduceMean(x, axes)  d = Sub(x, mean)  square = Pow(d, two)
    variance = ReduceMean(square, axes)  sum = Add(variance, epsilon)  root = Sqrt(sum)
    y = Div(d, root)
"""
RMS_NORM = """
    square = Mul(x, x)  variance = ReduceMean(square, axes)  sum = Add(epsilon, variance)
    root = Sqrt(sum)  inverse = Reciprocal(root)  y = Mul(inverse, x)
"""


@pytest.mark.parametrize("symbols", [None, {"x": ["a", "b", "c"]}])
@pytest.mark.parametrize(("nodes", "centered"), [(LAYER_NORM, True), (RMS_NORM, False)])
@pytest.mark.parametrize(
    ("axes", "left"),
    [
        ([-1], "normalize"),
        ([1, 2], "reshape normalize reshape"),
        ([1], "transpose normalize transpose"),
    ],
)
def test_normalization_is_raised(after, nodes, centered, axes, left, symbols):
    constants = {"axes": axes, "two": 2.0, "epsilon": 0.125}
    ir = after("normalize", nodes, {"x": noise(2, 3, 8)}, constants, symbols=symbols)
    assert steps(ir) == left
    assert "epsilon=0.125" in ir
    assert ("centered" in ir) == centered


def test_a_mean_over_other_axes_is_not_centering(after):
    nodes = LAYER_NORM.replace("ReduceMean(x, axes)", "ReduceMean(x, first)")
    constants = {"axes": [1], "first": [0], "two": 2.0, "epsilon": 0.125}
    assert "centered" not in after("normalize", nodes, {"x": noise(3, 5)}, constants)


def attention_inputs():
    mask = noise(2, 1, 3, 5, dtype=bool)
    mask[..., 0] = True
    return {"q": noise(2, 2, 3, 4), "k": noise(2, 2, 4, 5), "v": noise(1, 2, 5, 6), "mask": mask}


MASKED = "p = MatMul(q, k)  bias = Where(mask, zero, lowest)  s = Add(bias, p)"
ATTENTION_CONSTANTS = {"zero": 0.0, "three": 3.0, "lowest": -np.inf}


@pytest.mark.parametrize(
    ("scores", "left"),
    [
        ("s = MatMul(q, k)", "broadcast attention"),
        ("p = MatMul(q, k)  s = Div(p, three)", "div broadcast attention"),
        ("p = MatMul(q, k)  t = Mul(p, three)  s = Add(t, zero)", "mul broadcast attention"),
        ("t = Div(k, three)  s = MatMul(q, t)", "div broadcast attention"),
        (MASKED, "broadcast select attention"),
    ],
)
def test_attention_is_raised(after, scores, left):
    nodes = f"{scores}  w = Softmax(s)  y = MatMul(w, v)"
    assert steps(after("attention", nodes, attention_inputs(), ATTENTION_CONSTANTS)) == left


def test_attention_keeps_the_guard_against_masked_rows(after):
    inputs = attention_inputs()
    inputs["mask"][1, 0, 2] = False
    nodes = f"{MASKED}  w = Softmax(s)  bad = IsNaN(w)  g = Where(bad, zero, w)  y = MatMul(g, v)"
    assert "zero_nan" in after("attention", nodes, inputs, ATTENTION_CONSTANTS)


def test_a_cache_of_keys_is_neither_transposed_nor_scaled(after):
    nodes = """
        new = Transpose<perm=[1,0,2]>(k)  present = Concat<axis=1>(past, new)
        t = Transpose<perm=[0,2,1]>(present)  scaled = Mul(t, three)
        s = MatMul(q, scaled)  w = Softmax(s)  y = MatMul(w, present)
    """
    inputs = {"q": noise(2, 3, 4), "k": noise(3, 2, 4), "past": noise(2, 5, 4)}
    ir = after(LAST_PASS, nodes, inputs, {"three": 3.0}, outputs=["y", "present"])
    assert steps(ir) == "mul transpose concat transpose attention"
    assert re.search(r'(%\d+) = concat .*output "present" = \1\n', ir, re.DOTALL)


@pytest.mark.parametrize("also", ["p", "s", "w"])
def test_attention_is_left_if_a_step_is_needed_elsewhere(after, also):
    nodes = f"{MASKED}  w = Softmax(s)  y = MatMul(w, v)"
    ir = after("attention", nodes, attention_inputs(), ATTENTION_CONSTANTS, outputs=["y", also])
    assert "attention" not in steps(ir)


@pytest.mark.parametrize("symbols", [None, {"x": ["n", 4, "h", "w"]}])
@pytest.mark.parametrize(
    "between",
    [
        "b = Add(a, x)",
        "s = Sigmoid(a)  b = Mul(a, s)",
        "p = GlobalAveragePool(a)  c = Conv(p, w)  s = Sigmoid(c)  b = Mul(a, s)",
        "l, r = Split<axis=1, num_outputs=2>(a)  e = Exp(r)  b = Concat<axis=1>(e, l)",
        'b = Pad<mode="constant">(a, pads, one)',
        'b = Pad<mode="reflect">(a, pads)',
        'b = Resize<mode="linear">(a, , scales)',
        "m = ReduceMax(a, second)  b = Sub(a, m)",
        "b = Softmax<axis=1>(a)",
        "b = MaxPool<kernel_shape=[2,2]>(a)",
    ],
)
def test_no_transpose_is_left_between_convolutions(after, between, symbols):
    constants = {
        "w": noise(4, 4, 1, 1) / 4,
        "pads": [0, 0, 1, 2, 0, 0, 2, 0],
        "one": 1.0,
        "scales": [1.0, 1.0, 2.0, 2.0],
        "second": [1],
    }
    nodes = f"a = Conv(x, w)  {between}  y = Conv(b, w)"
    ir = after("channels-last", nodes, {"x": noise(2, 4, 5, 6)}, constants, symbols=symbols)
    for graph in ir.split("if a check fails:"):
        assert steps(graph).split().count("transpose") == 2


def test_channels_are_shuffled_where_they_are_last(after):
    nodes = """a = Conv(x, w)  r = Reshape(a, apart)  t = Transpose<perm=[0,2,1,3,4]>(r)
        s = Reshape(t, joined)  y = Conv(s, w)"""
    constants = {"w": noise(6, 6, 1, 1), "apart": [1, 2, 3, 5, 4], "joined": [1, 6, 5, 4]}
    ir = after("channels-last", nodes, {"x": noise(1, 6, 5, 4)}, constants)
    assert steps(ir) == "transpose conv reshape transpose reshape conv transpose"
    assert "[1, 5, 4, 3, 2]" in ir


def test_flattened_maps_are_joined_channels_last(after):
    nodes = """
        a = Conv(x, w)  b = Conv<strides=[2,2]>(x, w)
        c = Reshape(a, flat)  d = Reshape(b, flat)  e = Concat<axis=2>(c, d)  y = Sigmoid(e)
    """
    constants = {"w": noise(6, 3, 1, 1), "flat": [1, 6, -1]}
    ir = after("channels-last", nodes, {"x": noise(1, 3, 4, 4)}, constants)
    assert steps(ir) == "transpose conv reshape conv reshape concat sigmoid transpose"


def test_a_scale_reaches_its_projection(after):
    nodes = """
        p = MatMul(x, w)  q = Add(p, b)  r = Reshape(q, heads)  t = Transpose<perm=[1,0,2]>(r)
        y = Mul(t, scale)
    """
    constants = {"w": noise(4, 6), "b": noise(6), "heads": [5, 2, 3], "scale": 0.3}
    inputs = {"x": noise(5, 4)}
    assert steps(after("hoist", nodes, inputs, constants)) == "matmul add mul reshape transpose"
    assert steps(after(LAST_PASS, nodes, inputs, constants)) == "matmul add reshape transpose"


@pytest.mark.parametrize("size", [1, 5])
@pytest.mark.parametrize("groups", [1, 4])
def test_batch_normalization_folds(after, groups, size):
    nodes = f"""
        c = Conv<group={groups}, pads=[1,1,1,1]>(x, w, b)
        n = BatchNormalization(c, scale, shift, mean, variance)  y = Relu(n)
    """
    constants = {name: noise(4, seed=i) for i, name in enumerate(["b", "scale", "shift", "mean"])}
    constants |= {"w": noise(4, 4 // groups, 3, 3), "variance": abs(noise(4))}
    ir = after("fold-scales", nodes, {"x": noise(2, 4, size, size)}, constants)
    assert re.fullmatch(r"(transpose|reshape) conv add max \1", steps(ir))


@pytest.mark.parametrize(
    ("nodes", "scale", "left"),
    [
        ("p = MatMul(x, w)  y = Div(p, s)", [2.0, 3.0, 5.0], "matmul"),
        ("t = Mul(x, s)  y = MatMul(t, w)", 3.0, "matmul"),
        ("p = MatMul(x, w)  y = Mul(p, s)", [[2.0], [3.0], [5.0]], "matmul mul"),
        ("p = MatMul(x, w)  y = Mul(p, s)", [1.0, np.inf, 2.0], "matmul mul"),
        ("p = MatMul(x, w)  y = Div(p, s)", [1.0, 0.0, 2.0], "matmul div"),
        ("p = MatMul(x, w)  t = Mul(p, s)  y = Add(t, p)", 3.0, "matmul mul add"),
    ],
)
def test_which_scales_fold(after, nodes, scale, left):
    ir = after("fold-scales", nodes, {"x": noise(3, 8)}, {"w": noise(8, 3), "s": scale})
    assert steps(ir) == left


@pytest.mark.parametrize("channels", [1, 2])
@pytest.mark.parametrize(
    ("window", "fill", "batch", "folds"),
    [
        ("Conv<pads=[1,0,0,1]>(p, w)", 0.0, 0, True),
        ("Conv(p, w)", 1.0, 0, False),
        ("Conv(p, w)", 0.0, 1, False),
        ("AveragePool<kernel_shape=[3,3]>(p)", 0.0, 0, True),
        ("MaxPool<kernel_shape=[3,3]>(p)", -np.inf, 0, True),
        ("MaxPool<kernel_shape=[3,3]>(p)", 0.0, 0, False),
    ],
)
def test_which_pads_fold(after, window, fill, batch, folds, channels):
    constants = {"w": noise(3, channels, 3, 3), "pads": [batch, 0, 2, 1, 0, 0, 0, 2], "fill": fill}
    nodes = f"p = Pad(x, pads, fill)  y = {window}"
    ir = after("fold-pads", nodes, {"x": noise(2, channels, 4, 5)}, constants)
    assert ("pad" not in steps(ir)) == folds


@pytest.mark.parametrize("symbols", [None, {"x": ["n", 8, "h", "w"]}])
@pytest.mark.parametrize(
    ("parts", "size", "factor", "left"),
    [
        ("u", 1, 2, "conv gather gather"),
        ("s, u, s, s", 1, 2, "gather gather conv conv gather gather conv"),
        ("u, u", 1, 3, "conv gather gather conv gather gather"),
        ("u", 3, 2, "gather gather conv"),
        ("u", 1, 1.25, "gather gather conv"),
    ],
)
def test_a_pointwise_convolution_goes_before_upsampling(after, parts, size, factor, left, symbols):
    nodes = f"""c = Conv(x, first)  u = Resize(c, , scales)  s = Neg(u)
        j = Concat<axis=1>({parts})  y = Conv(j, w)"""
    constants = {"first": noise(8, 8, 1, 1), "scales": [1.0, 1.0, factor, factor]}
    constants["w"] = noise(5, 8 * len(parts.split()), size, size)
    ir = after(
        "shrink-convs", nodes, {"x": noise(2, 8, 4, 6)}, constants, outputs=["y"], symbols=symbols
    )
    found = [step for step in steps(ir).split() if step in ("conv", "gather")]
    assert " ".join(found[1:]) == left


def test_other_pads_become_concats(after):
    inputs = {"x": noise(2, 3), "fill": noise()}
    ir = after("expand-pads", "y = Pad(x, pads, fill)", inputs, {"pads": [1, 0, 2, 1]})
    assert steps(ir).split().count("concat") == 2
    assert "pad" not in steps(ir)


def test_passes_enter_the_body_of_a_loop(after):
    nodes = """y = Scan<num_scan_inputs=1, body=each (float[4] row) => (float[4] part) {
        part = Div(row, eight) }>(x)"""
    inputs, constants = {"x": noise(3, 4)}, {"eight": 8.0}
    before, later = (after(stage, nodes, inputs, constants) for stage in ("import", "simplify"))
    assert re.search(r"^    %\d+ = div %\d+, 8 ", before, re.MULTILINE)
    assert re.search(r"^    %\d+ = mul %\d+, 0.125 ", later, re.MULTILINE)


class RandomModel:
    """Views, joins and arithmetic in a random order, with numpy to keep track of the shapes."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.inputs = {"x": noise(*self.extents(4), seed=seed)}
        self.shapes = {"x": self.inputs["x"].shape}
        self.constants, self.nodes = {}, []
        moves = [self.transpose, self.transpose, self.reshape, self.slice, self.concat, self.pad]
        moves += [self.arithmetic, self.arithmetic, self.reduce, self.gather, self.expand]
        for _ in range(14):
            name = self.random.choice(list(self.shapes)[-3:])
            shape = self.shapes[name]
            self.random.choice([*moves, self.conv])(name, shape, self.random.randrange(len(shape)))

    def extents(self, rank):
        return [self.random.choice([1, 2, 3, 4]) for _ in range(rank)]

    def constant(self, value):
        name = f"c{len(self.constants)}"
        self.constants[name] = value
        return name

    def add(self, call, shape):
        name = f"t{len(self.nodes)}"
        self.nodes.append(f"{name} = {call}")
        self.shapes[name] = tuple(shape)

    def transpose(self, x, shape, _):
        order = self.random.sample(range(len(shape)), len(shape))
        self.add(f"Transpose<perm={order}>({x})", [shape[axis] for axis in order])

    def reshape(self, x, shape, axis):
        front, extent, back = shape[:axis], shape[axis], shape[axis + 1 :]
        choices = [(*front, 1, extent, *back)]
        if back:
            choices += [(*front, extent * back[0], *back[1:]), (*front, back[0], extent, *back[1:])]
        if extent % 2 == 0:
            choices.append((*front, 2, extent // 2, *back))
        new = self.random.choice(choices)
        self.add(f"Reshape({x}, {self.constant(list(new))})", new)

    def slice(self, x, shape, axis):
        start, step = self.random.randrange(shape[axis]), self.random.choice([1, 1, 2, -1])
        limits = ", ".join(self.constant([n]) for n in (start, step * 9999, axis, step))
        count = len(range(shape[axis])[start::step])
        self.add(f"Slice({x}, {limits})", with_extent(shape, axis, count))

    def concat(self, x, shape, axis):
        fitting = [
            name
            for name, other in self.shapes.items()
            if len(other) == len(shape) and with_extent(other, axis, shape[axis]) == shape
        ]
        y = self.random.choice(fitting)
        extent = shape[axis] + self.shapes[y][axis]
        self.add(f"Concat<axis={axis}>({x}, {y})", with_extent(shape, axis, extent))

    def pad(self, x, shape, _):
        pads = [self.random.choice([0, 0, 0, 1]) for _ in shape * 2]
        padded = np.add(shape, np.reshape(pads, (2, -1)).sum(0))
        self.add(f"Pad({x}, {self.constant(pads)})", padded.tolist())

    def arithmetic(self, x, shape, axis):
        fitting = [
            name
            for name, other in self.shapes.items()
            if len(other) == len(shape) and all(other[i] in (1, n) for i, n in enumerate(shape))
        ]
        along = noise(*with_extent([1] * len(shape), axis, shape[axis]), seed=len(self.nodes))
        y = self.random.choice([*fitting, self.constant(along), self.constant(0.7)])
        left, right = self.random.sample([x, y], 2)
        self.add(f"{self.random.choice(['Add', 'Mul', 'Max'])}({left}, {right})", shape)

    def reduce(self, x, shape, axis):
        self.add(f"ReduceMax({x}, {self.constant([axis])})", with_extent(shape, axis, 1))

    def gather(self, x, shape, axis):
        sizes = self.extents(self.random.choice([1, 2]))
        indices = noise(*sizes, seed=len(self.nodes), dtype=np.int64) % shape[axis]
        gathered = (*shape[:axis], *sizes, *shape[axis + 1 :])
        self.add(f"Gather<axis={axis}>({x}, {self.constant(indices)})", gathered)

    def expand(self, x, shape, _):
        wide = [self.random.choice([1, 3]) if extent == 1 else extent for extent in shape]
        self.add(f"Expand({x}, {self.constant(wide)})", wide)

    def conv(self, x, shape, _):
        if len(shape) in (3, 4):
            channels = self.random.choice([1, 2, 3])
            weights = self.constant(noise(channels, shape[1], *[1] * (len(shape) - 2)) / 2)
            self.add(f"Conv({x}, {weights})", with_extent(shape, 1, channels))


def with_extent(shape, axis, extent):
    return (*shape[:axis], extent, *shape[axis + 1 :])


@pytest.mark.parametrize(
    "seed", [*range(40), *(pytest.param(n, marks=pytest.mark.full) for n in range(40, 100))]
)
def test_random_models_keep_their_results(after, seed):
    model = RandomModel(seed)
    labels = [f"d{axis}" if n > 1 else n for axis, n in enumerate(model.inputs["x"].shape)]
    symbols = {"x": labels} if seed % 2 else None
    ir = after(LAST_PASS, "\n".join(model.nodes), model.inputs, model.constants, symbols=symbols)
    assert "pad" not in steps(ir)
