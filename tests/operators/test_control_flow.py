"""If, Loop and Scan, and the sequences and optionals that pass through them."""

import numpy as np
import onnx
import pytest

import onnxcc
from tests.harness import assert_matches, make_model, noise, run_onnxcc, run_onnxruntime
from tests.harness.compare import CLOSE
from tests.harness.compiler import RefusedError

# Too large to specialize on, so that what follows from it is known only at run time.
DATA = 70
ZERO, ONE, FOREVER = np.int64(0), np.int64(1), np.int64(2**63 - 1)


def count(value):
    """An input whose sum is `value`."""
    return np.int64(np.arange(DATA) < value)


def bound(**sizes):
    """Options that bound sizes for generated C. `y_trips=9` stands for y#trips=0..9."""
    names = {name.replace("_", "#", 1).replace("_", "."): most for name, most in sizes.items()}
    return [word for name, most in names.items() for word in ("--dim", f"{name}=0..{most}")]


def branches(then, otherwise, outputs="float[] r"):
    return f"<then_branch = t () => ({outputs}) {{ {then} }}," + (
        f" else_branch = e () => ({outputs}) {{ {otherwise} }}>"
    )


SUM = "n = ReduceSum<keepdims=0>(counted) "
CONDITION = SUM + "c = Greater(n, zero) "


@pytest.mark.parametrize("holds", [0, 1])
def test_if_with_results_of_one_shape(check, holds):
    nodes = CONDITION + "h = Relu(x)  i = If(c) " + branches("r = MatMul(h, w)", "r = Neg(h)")
    inputs = {"counted": count(holds), "x": noise(3, 40)}
    check(nodes + " y = Add(i, h)", inputs, {"zero": ZERO, "w": noise(40, 40)})


@pytest.mark.parametrize("holds", [0, 1])
def test_if_with_results_of_other_shapes(check, holds):
    then = "r = Concat<axis=0>(x, x)  s = Abs(x)"
    otherwise = "r = Transpose(x)  s = ReduceMax<keepdims=1>(x)"
    nodes = CONDITION + "a, b = If(c) " + branches(then, otherwise, "float[] r, float[] s")
    inputs = {"counted": count(holds), "x": noise(3, 5)}
    check(nodes + " y = Exp(a)  z = Neg(b)", inputs, {"zero": ZERO})


def test_the_branch_not_taken_makes_no_checks(check):
    then = "g = Cast<to=7>(counted)  k = Mul(g, big)  j = Add(k, big)  r = Gather(x, j)"
    nodes = CONDITION + "y = If(c) " + branches(then, "r = Identity(x)")
    check(nodes, {"counted": count(0), "x": noise(6)}, {"zero": ZERO, "big": np.int64(99)})


@pytest.mark.parametrize("value", [0, 1, 2])
def test_nested_ifs_with_sizes_from_data(check, value):
    inner = "d = Greater(n, one)  r = If(d) " + branches(
        "u = Unsqueeze(n, first)  q = Slice(x, first, u)", "q = Neg(x)", "float[] q"
    )
    nodes = CONDITION + "y = If(c) " + branches(inner, "r = Abs(x)")
    constants = {"zero": ZERO, "one": ONE, "first": [0]}
    check(nodes, {"counted": count(value), "x": noise(6, 2)}, constants)


def test_if_on_shapes_alone(check):
    nodes = "s = Size(x)  c = Greater(s, many)  y = If(c) " + branches("r = Neg(x)", "r = Abs(x)")
    check(nodes, {"x": noise(2, 5)}, {"many": np.int64(10)})


def test_a_branch_for_other_shapes_fails_only_if_taken(tmp_path):
    nodes = CONDITION + "y = If(c) " + branches("r = Reshape(x, odd)", "r = Neg(x)")
    inputs = {"counted": count(0), "x": noise(6)}
    model = make_model(nodes, inputs, {"zero": ZERO, "odd": [7]})
    session = onnxcc.compile(model)
    assert_matches(session.run(None, inputs), [-inputs["x"]], CLOSE, "the else branch")
    with pytest.raises(onnxcc.Error, match="then_branch cannot run: Reshape"):
        session.run(None, inputs | {"counted": count(1)})


def loop(arguments, inputs, outputs, nodes):
    header = f"(int64 i, bool going, {inputs}) => (bool again, {outputs})"
    return f"Loop({arguments}) <body = b {header} {{ {nodes} }}>"


@pytest.mark.parametrize("trips", [1, 7])
def test_loop_with_a_count_from_data(check, trips):
    body = "again = Identity(going)  f = Cast<to=1>(i)  m = Mul(a, f)  a2 = Add(m, x)  row = Neg(a)"
    nodes = SUM + "y, rows = " + loop('n, "", x', "float[] a", "float[] a2, float[] row", body)
    check(nodes, {"counted": count(trips), "x": noise(2, 3)}, options=bound(y_0=200))


def test_loop_of_no_trips(check):
    body = "again = Identity(going)  a2 = Add(a, a)"
    nodes = SUM + "y = " + loop('n, "", x', "float[] a", "float[] a2", body)
    check(nodes, {"counted": count(0), "x": noise(2, 3)})


HALVING = "a2 = Mul(a, half)  m = ReduceMax<keepdims=0>(a2)  again = Greater(m, half)"


def test_while_loop_needs_no_bound(check):
    nodes = "y = " + loop("forever, yes, x", "float[] a", "float[] a2", HALVING)
    check(nodes, {"x": noise(DATA) * 100}, {"forever": FOREVER, "yes": True, "half": 0.5})


def test_while_loop_stacks_its_rows(check):
    outputs = "float[] a2, float[] row, int64 number"
    body = HALVING + " row = Neg(a2)  number = Identity(i)"
    nodes = "y, rows, numbers = " + loop('"", yes, x', "float[] a", outputs, body)
    check(nodes, {"x": noise(DATA) * 100}, {"yes": True, "half": 0.5}, options=bound(y_trips=20))


@pytest.mark.parametrize("trips", ["many", "two", "n", '""'])
def test_the_body_ends_a_loop_without_a_first_condition(check, trips):
    body = HALVING + " row = Neg(a2)"
    nodes = "y, rows = " + loop(f'{trips}, "", x', "float[] a", "float[] a2, float[] row", body)
    constants = {"many": np.int64(50), "two": np.int64(2), "half": 0.5}
    inputs = {"counted": count(30), "x": noise(DATA) * 100}
    check(SUM + nodes, inputs, constants, outputs=["y", "rows"], options=bound(y_trips=20))


def test_a_size_ends_a_loop_that_is_unrolled(check):
    body = "a2 = Concat<axis=0>(a, a)  s = Size(a2)  again = Less(s, many)"
    nodes = "y = " + loop('nine, "", x', "float[] a", "float[] a2", body)
    check(nodes, {"x": noise(3)}, {"nine": np.int64(9), "many": np.int64(20)})


@pytest.mark.parametrize("again", ["Identity(going)", "Identity(yes)", "And(going, yes)"])
def test_a_for_loop_works_out_no_sizes(again, tmp_path):
    body = f"again = {again}  a2 = Add(a, a)  row = Neg(a)"
    nodes = "y, rows = " + loop('many, "", x', "float[] a", "float[] a2, float[] row", body)
    model = make_model(nodes, {"x": noise(4)}, {"many": np.int64(500), "yes": True})
    onnx.save(model, tmp_path / "model.onnx")
    assert run_onnxcc(tmp_path / "model.onnx", "--dump", "kernels").stdout.count("segment ") == 2


def test_a_count_beyond_the_limit_fails_the_run():
    body = "again = Identity(going)  a2 = Neg(a)"
    inputs = {"n": np.array(2**31 + 2), "x": noise(2)}
    model = make_model("y = " + loop('n, "", x', "float[] a", "float[] a2", body), inputs)
    with pytest.raises(onnxcc.InputError, match="the number of trips"):
        onnxcc.compile(model).run(None, inputs)


def test_a_body_that_declares_its_counter_as_a_vector(check):
    nodes = """y, numbers = Loop(three, "", x) <body = b (int64[1] i, bool[1] going, float[] a)
        => (bool[1] again, float[] a2, int64[1] number) {
            again = Identity(going)  a2 = Neg(a)  number = Identity(i) }>"""
    check(nodes, {"x": noise(4)}, {"three": np.int64(3)})


GROWING = """again = Identity(going)  t = Neg(b)  a2 = Concat<axis=0>(a, t)
             s = ReduceMax(a, first)  b2 = Concat<axis=0>(s, x)  k2 = Add(k, i)"""


def growing_loop(trips):
    inputs, outputs = "float[] a, float[] b, int64 k", "float[] a2, float[] b2, int64 k2"
    return SUM + "p, q, r = " + loop(f'{trips}, "", x, x, zero', inputs, outputs, GROWING)


@pytest.mark.parametrize("trips", [0, 1, 9])
def test_carried_values_change_shape(check, trips):
    nodes = growing_loop("n") + " y = Abs(p)  z = Add(q, q)"
    inputs = {"counted": count(trips), "x": noise(5, 19)}
    check(nodes, inputs, {"zero": ZERO, "first": [0]}, options=bound(p_0_0=900, p_1_0=20))


@pytest.mark.parametrize("whole", [False, True])
def test_a_loop_scatters_into_what_it_carries(check, whole):
    """The update follows from the old value. Only if nothing else does may it be made in place."""
    body = """again = Identity(going)  at = Reshape(i, square)  old = Gather(a, first)
              row = Add(old, old)  a2 = ScatterND<reduction="add">(a, at, row)  seen = """
    body += "Add(a, a2)" if whole else "Neg(a2)"
    nodes = SUM + "y, z = " + loop('n, "", x', "float[] a", "float[] a2, float[] seen", body)
    constants = {"square": [1, 1], "first": [0]}
    check(nodes, {"counted": count(4), "x": noise(5, 19)}, constants, options=bound(y_0=9))


def test_a_few_trips_that_change_shape_are_unrolled(check):
    constants = {"zero": ZERO, "first": [0], "three": np.int64(3)}
    check(growing_loop("three"), {"counted": count(0), "x": noise(2, 3)}, constants)


def test_c_names_the_size_that_needs_a_bound(tmp_path):
    inputs = {"counted": count(9), "x": noise(5, 19)}
    model = make_model(growing_loop("n"), inputs, {"zero": ZERO, "first": [0]})
    onnx.save(model, tmp_path / "model.onnx")
    with pytest.raises(RefusedError, match=r"--dim 'p#0.0=0..MAX'"):
        run_onnxcc(tmp_path / "model.onnx", "-o", tmp_path / "model.c")
    session = onnxcc.compile(model, dims={"p#0.0": (0, 30)})
    with pytest.raises(onnxcc.Error, match=r"p#0.0.*at most 30"):
        session.run(None, inputs)
    inputs["counted"] = count(2)
    assert_matches(session.run(None, inputs), run_onnxruntime(model, inputs), CLOSE, "two trips")


def test_shapes_that_follow_the_trip(check):
    body = """again = Identity(going)  j = Add(i, one)  end = Unsqueeze(j, first)
              head = Slice(x, first, end)  s = ReduceSum(head, first)  a2 = Add(a, s)"""
    nodes = "m = ReduceMax(x, first)  y = " + loop('trips, "", m', "float[] a", "float[] a2", body)
    check(nodes, {"x": noise(6, 4)}, {"trips": np.int64(200), "one": ONE, "first": [0]})


def test_a_while_loop_inside_a_loop(check):
    inner = loop("forever, yes, scaled", "float[] a", "float[] a2", HALVING)
    inner = inner.replace("going", "g").replace("int64 i", "int64 j").replace("again", "more")
    body = f"again = Identity(going)  scaled = Mul(s, x)  row = {inner}  s2 = Add(s, s)"
    nodes = "y, rows = " + loop('four, "", start', "float s", "float s2, float[] row", body)
    constants = {"forever": FOREVER, "yes": True, "half": 0.5, "four": np.int64(4), "start": 3.0}
    check(nodes, {"x": noise(DATA)}, constants)


def test_scan_axes_and_directions(check):
    nodes = """total, up, down = Scan<num_scan_inputs=2, scan_input_axes=[1, -2],
        scan_input_directions=[0, 1], scan_output_axes=[-1, 0], scan_output_directions=[0, 1],
        body = b (float[] s, float[] p, float[] q) => (float[] s2, float[] u, float[] d) {
            m = Mul(p, q)  s2 = Add(s, m)  u = Identity(s2)  d = Sub(p, s) }>(start, x, z)"""
    check(nodes, {"start": noise(3), "x": noise(3, 5), "z": noise(5, 3)})


def test_scan_in_opset_8_with_lengths(check):
    nodes = """total, sums = Scan<num_scan_inputs=1, directions=[1],
        body = b (float[2] s, float[2] p) => (float[2] s2, float[2] u) {
            s2 = Add(s, p)  u = Identity(s2) }>(lengths, start, x)"""
    check(nodes, {"start": noise(3, 2), "x": noise(3, 4, 2)}, {"lengths": [4, 1, 3]}, opset=8)


# Element i has i + 1 rows.
TRIANGLE = (
    SUM
    + "none = SequenceEmpty<dtype=1>()  s = "
    + loop(
        'n, "", none',
        "seq(float[]) a",
        "seq(float[]) a2",
        """again = Identity(going)  j = Add(i, one)  end = Unsqueeze(j, first)
           head = Slice(x, first, end, along)  a2 = SequenceInsert(a, head)""",
    )
)
TRIANGLE_BOUNDS = bound(s_0_0=200, s_1_0=8)


def check_triangle(check, nodes, axis=0, options=()):
    constants = {"one": ONE, "first": [0], "along": [axis], "last": np.int64(-1)}
    inputs = {"counted": count(3), "x": noise(4, 5)}
    check(TRIANGLE + nodes, inputs, constants, options=[*TRIANGLE_BOUNDS, *options])


def test_a_sequence_built_in_a_loop_is_joined(check):
    check_triangle(check, " y = ConcatFromSequence<axis=0>(s)  length = SequenceLength(s)")


def test_a_sequence_is_joined_along_an_inner_axis(check):
    check_triangle(check, " y = ConcatFromSequence<axis=1>(s)", 1, bound(y_0_1=40))


def test_positions_in_a_sequence_of_unknown_length(check):
    nodes = """ t = SequenceErase(s, one)  u = SequenceInsert(t, x, last)
                y = SequenceAt(u, one)  z = SequenceAt(u, last)"""
    check_triangle(check, nodes)


def test_a_position_from_data_in_a_known_sequence(check):
    nodes = """t = Transpose(x)  m = Neg(x)  ragged = SequenceConstruct(x, t, m)
               even = SequenceConstruct(x, m)  y = SequenceAt(ragged, n)  z = SequenceAt(even, n)"""
    check(SUM + nodes, {"counted": count(1), "x": noise(2, 3)})


def test_split_map_and_stack(check):
    nodes = """s = SplitToSequence<axis=1, keepdims=0>(x)
        t = SequenceMap<body = b (float[] e, float[] k) => (float[] r) { r = Mul(e, k) }>(s, w)
        y = ConcatFromSequence<axis=1, new_axis=1>(t)"""
    model = make_model(nodes, {"x": noise(3, 4), "w": noise()})
    x, w = noise(3, 4), noise()
    session = onnxcc.compile(model)
    assert_matches(session.run(None, {"x": x, "w": w}), [x * w], CLOSE, "a known length")
    check(
        "s = SplitToSequence<axis=1>(x, two)  y = SequenceAt(s, last)  z = SequenceAt(s, one)",
        {"x": noise(3, 5)},
        {"two": np.int64(2), "last": np.int64(-1), "one": ONE},
    )


def test_map_over_a_sequence_of_unknown_length():
    text = """(float[3, N] x, float w) => (float[3, N] y) {
        s = SplitToSequence<axis=1, keepdims=0>(x)
        t = SequenceMap<body = b (float[] e, float[] k) => (float[] r) { r = Mul(e, k) }>(s, w)
        y = ConcatFromSequence<axis=1, new_axis=1>(t) }"""
    session = onnxcc.compile(make_model(text))
    for x in [noise(3, 1), noise(3, 300), noise(3, 4)]:
        assert_matches(session.run(None, {"x": x, "w": noise()}), [x * noise()], CLOSE, x.shape)


@pytest.mark.parametrize("holds", [0, 1])
def test_an_optional_that_depends_on_data(check, holds):
    maybe = branches("r = Optional(x)", "r = Optional<type=float[]>()", "optional(float[]) r")
    use = branches("g = OptionalGetElement(o)  v = Neg(g)", "v = Abs(x)", "float[] v")
    nodes = CONDITION + f"o = If(c) {maybe}  has = OptionalHasElement(o)  y = If(has) {use}"
    check(nodes, {"counted": count(holds), "x": noise(4)}, {"zero": ZERO}, outputs=["has", "y"])


@pytest.mark.parametrize(
    ("nodes", "message"),
    [
        ("s = SequenceConstruct(x)  y = Relu(s)", "must be a tensor, but is a sequence"),
        ("s = SequenceConstruct(x)  y = SequenceAt(s, s)", "input 1 must be a tensor"),
        (
            "s = SequenceConstruct(x)  y = If(s) " + branches("r = Abs(x)", "r = Neg(x)"),
            "input 0 must be a tensor",
        ),
        (
            "s = SequenceConstruct(x)  y = "
            + loop("one, s, x", "float[] a", "float[] a2", "again = Not(going) a2 = Neg(a)"),
            "input 1 must be a tensor",
        ),
        ("y = SequenceLength(x)", "must be a sequence, but is a tensor"),
        ("s = SequenceConstruct(x)  y = SequenceAt(s, one)", "position in the sequence"),
        (
            "y = "
            + loop('"", "", x', "float[] a", "float[] a2", "again = Identity(going) a2 = Neg(a)"),
            "would never end",
        ),
        (
            SUM
            + "y = "
            + loop('n, "", x', "float[] a", "float[] a2", "again = Not(going) a2 = Flatten(a)"),
            "changes its type or rank",
        ),
        (
            CONDITION + "y = If(c) " + branches("r = NoSuchOperator(x)", "r = Neg(x)"),
            "not supported:\n  NoSuchOperator",
        ),
    ],
)
def test_refusals(nodes, message, tmp_path):
    text = f"(int64[{DATA}] counted, float[4] x) => (float[] y) {{ {nodes} }}"
    onnx.save(make_model(text, constants={"one": ONE, "zero": ZERO}), tmp_path / "model.onnx")
    with pytest.raises(RefusedError, match=message):
        run_onnxcc(tmp_path / "model.onnx", "-o", tmp_path / "model.so")
