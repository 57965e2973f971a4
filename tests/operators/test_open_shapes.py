"""One compilation serves every size that ONNX Runtime takes: broadcasts, labels and ranks."""

import dataclasses

import numpy as np
import onnx
import pytest

import onnxcc
from tests.harness import (
    CLOSE,
    RefusedError,
    make_model,
    noise,
    run_onnxcc,
    run_onnxruntime,
    write_case,
)
from tests.harness.programs import build, execute
from tests.harness.sessions import SESSIONS, native_session
from tests.harness.targets import SETTINGS, run_case

SYMBOLIC = [setting for setting in SETTINGS if setting.shapes == "symbolic"]
on_each_target = pytest.mark.parametrize("setting", SYMBOLIC, ids=lambda setting: setting.name)


def feeds_of(model, given):
    """A tuple is the shape of noise, and anything else an array."""
    return {
        value.name: noise(*x, seed=i) if isinstance(x, tuple) else np.asarray(x)
        for i, (value, x) in enumerate(zip(model.graph.input, given, strict=True))
    }


def model_of(text, constants=None):
    """Its outputs declare no shapes, which the text's syntax cannot say."""
    model = make_model(text, constants=constants)
    for graph in (model.graph, *(a.g for node in model.graph.node for a in node.attribute)):
        for output in graph.output:
            output.type.tensor_type.ClearField("shape")
    return model


@pytest.fixture
def check_sizes(setting, tmp_path):
    def check(text, *runs, constants=None):
        model = model_of(text, constants)
        feeds = [feeds_of(model, given) for given in runs]
        data_sets = [(list(each.values()), run_onnxruntime(model, each)) for each in feeds]
        case = write_case(tmp_path, model, data_sets, CLOSE)
        run_case(dataclasses.replace(case, is_symbolic=True), setting, tmp_path)

    return check


def saved(folder, text, constants=None):
    onnx.save(model_of(text, constants), folder / "model.onnx")
    return folder / "model.onnx"


@on_each_target
def test_an_open_extent_of_one_broadcasts_along_any_axis(check_sizes):
    text = """(float[n, m] x, float[n, m] z, float[n, m] c)
        => (float a, float w, float e, float s) {
        a = Add(x, z)
        positive = Greater(c, zero)  w = Where(positive, x, z)
        shape = Shape(z)  e = Expand(x, shape)
        s = Einsum<equation = "ij,ij->i">(x, z) }"""
    runs = [[(3, 19), (3, 19), (3, 19)], [(1, 19), (3, 1), (1, 1)], [(3, 1), (1, 19), (3, 19)]]
    check_sizes(text, *runs, constants={"zero": np.float32(0)})


@on_each_target
def test_an_extent_of_one_broadcasts_to_an_empty_one(check_sizes):
    text = "(float[n, 3] x, float[m, 3] z) => (float y) { y = Mul(x, z) }"
    check_sizes(text, [(1, 3), (0, 3)], [(0, 3), (1, 3)], [(2, 3), (2, 3)])


@on_each_target
def test_batches_and_masks_of_attention_broadcast(check_sizes):
    text = """(float[b, t, 8] q, float[b, 8, s] k, float[b, s, 8] v, float[b, t, s] mask)
        => (float y) {
        scores = MatMul(q, k)  masked = Add(scores, mask)
        w = Softmax(masked)  y = MatMul(w, v) }"""
    check_sizes(
        text,
        [(2, 5, 8), (2, 8, 9), (2, 9, 8), (2, 5, 9)],
        [(2, 5, 8), (1, 8, 9), (1, 9, 8), (2, 1, 9)],
        [(1, 1, 8), (1, 8, 1), (2, 9, 8), (1, 5, 9)],
        [(2, 5, 8), (2, 8, 9), (2, 9, 8), (1, 5, 1)],
    )


@on_each_target
def test_an_extent_from_data_broadcasts(check_sizes):
    text = """(float[4, 2] x, bool[4] keep, float[3, 2] z) => (float y) {
        kept = Compress<axis = 0>(x, keep)  y = Sub(kept, z) }"""
    keeps = [True, False, True, True], [False, False, True, False]
    check_sizes(text, *([(4, 2), keep, (3, 2)] for keep in keeps))


@on_each_target
def test_nodes_after_a_squeeze_take_each_rank(check_sizes):
    text = """(float[n, t, 4] x) => (float y, int64 shape, float joined) {
        s = Squeeze(x)  product = MatMul(s, w)  y = Softmax<axis = 0>(product)
        shape = Shape(y)
        rows = Reshape(y, any_by_3)  joined = Relu(rows) }"""
    constants = {"w": noise(4, 3), "any_by_3": np.int64([-1, 3])}
    check_sizes(text, [(2, 5, 4)], [(1, 5, 4)], [(2, 1, 4)], [(1, 1, 4)], constants=constants)


@on_each_target
def test_both_branches_run_though_their_ranks_differ(check_sizes):
    text = """(float[n, 3] x, bool total) => (float y, float z) {
        y = If<then_branch = t () => (float a) { a = ReduceSum<keepdims = 0>(x) },
               else_branch = e () => (float b) { b = Transpose(x) }>(total)
        z = Add(y, y) }"""
    check_sizes(text, [(2, 3), True], [(2, 3), False])


@on_each_target
def test_a_loop_whose_body_squeezes_takes_each_rank(check_sizes):
    text = """(float[n, 3] x, int64 trips) => (float rows) {
        rows = Loop<body = b (int64 i, bool go) => (bool again, float row) {
            again = Identity(go)  row = Squeeze(x) }>(trips, yes) }"""
    check_sizes(text, [(2, 3), 2], [(1, 3), 3], constants={"yes": np.bool_(True)})


@on_each_target
def test_a_loop_of_no_trips_makes_no_checks(check_sizes):
    text = """(float[n, k] x, float[j, k] w, int64 trips) => (float y) {
        y = Loop<body = b (int64 i, bool go, float[n, k] h) => (bool again, float next) {
            again = Identity(go)  next = MatMul(h, w) }>(trips, , x) }"""
    check_sizes(text, [(2, 3), (3, 3), 2], [(2, 3), (4, 3), 0])


@on_each_target
def test_an_open_size_of_zero_copies_an_extent_in_a_reshape(check_sizes):
    text = """(float[n, 6] x, float[m] like) => (float y) {
        length = Shape(like)  shape = Concat<axis = 0>(length, rest)  y = Reshape(x, shape) }"""
    check_sizes(text, [(2, 6), (3,)], [(2, 6), (0,)], constants={"rest": np.int64([-1])})


@on_each_target
def test_a_pooling_window_may_be_larger_than_its_input(check_sizes):
    text = """(float[1, 2, h, w] x) => (float a, float b, float c) {
        a = MaxPool<kernel_shape = [4, 2], strides = [2, 2]>(x)
        b = AveragePool<kernel_shape = [3, 2], strides = [3, 2]>(x)
        c = MaxPool<kernel_shape = [4, 2], strides = [3, 2], ceil_mode = 1>(x) }"""
    check_sizes(text, [(1, 2, 7, 4)], [(1, 2, 3, 1)], [(1, 2, 2, 5)])


@on_each_target
def test_an_empty_batch_may_pool_empty_images(check_sizes):
    text = """(float[n, 2, h, w] x) => (float y) {
        y = MaxPool<kernel_shape = [3, 3], strides = [3, 3]>(x) }"""
    check_sizes(text, [(1, 2, 7, 4)], [(0, 2, 17, 0)])


@on_each_target
def test_a_split_into_a_sequence_takes_a_list_of_any_length(check_sizes):
    text = """(float[2, n, 3] x, int64[parts] split) => (float last, int64 count) {
        s = SplitToSequence<axis = 1>(x, split)
        last = SequenceAt(s, back)  count = SequenceLength(s) }"""
    runs = [[(2, 6, 3), [1, 0, 3, 2]], [(2, 4, 3), [4]]]
    check_sizes(text, *runs, constants={"back": np.int64(-1)})


def test_python_sees_an_open_rank_whose_extents_are_all_fixed():
    text = """(float[3] x, bool flat) => (float y) {
        y = If<then_branch = t () => (float a) { a = Relu(x) },
               else_branch = e () => (float b) { b = Add(x, column) }>(flat) }"""
    model = model_of(text, {"column": noise(3, 1)})
    session = onnxcc.compile(model)
    for flat in (True, False):
        feeds = {"x": noise(3), "flat": np.array(flat)}
        np.testing.assert_array_equal(
            session.run(None, feeds)[0], run_onnxruntime(model, feeds)[0], strict=True
        )


SQUEEZED = "(float[n, 3] x) => (float y) { y = Squeeze(x) }"
PRINTS_RANKS = r"""
#include "model.h"
static _Alignas(MODEL_ALIGNMENT) unsigned char workspace[MODEL_WORKSPACE_BYTES];
int main(void) {
    float x[6] = {0}, y[6];
    for (int64_t n = 1; n <= 2; n++) {
        model_shapes shapes = {.input_x = {n, 3}};
        CHECK(model_run(&shapes, x, y, workspace) == 0);
        printf("%d: %d %d, ", (int)shapes.output_y_rank, (int)shapes.output_y[0],
               (int)shapes.output_y[1]);
    }
}"""


@pytest.mark.parametrize("artifact", ["model.so", "model.c"])
def test_model_shapes_reports_an_open_rank(tmp_path, artifact):
    run_onnxcc(saved(tmp_path, SQUEEZED), "-o", tmp_path / artifact, "--dim", "n=1..2")
    assert execute(build(tmp_path, PRINTS_RANKS, tmp_path / artifact)) == b"1: 3 1, 2: 2 3, "


def test_squeezes_that_come_back_to_one_rank_do_not_multiply(tmp_path):
    count = 12
    inputs = ", ".join(f"float[n{i}, 3] x{i}" for i in range(count))
    nodes = [f"s{i} = Squeeze(x{i})  r{i} = Reshape(s{i}, rows)" for i in range(count)]
    total = f"y = Concat<axis = 0>({', '.join(f'r{i}' for i in range(count))})"
    text = f"({inputs}) => (float y) {{ {' '.join(nodes)} {total} }}"
    session = native_session(saved(tmp_path, text, {"rows": np.int64([-1, 3])}), tmp_path)
    feeds = {f"x{i}": noise(1 + i % 2, 3, seed=i) for i in range(count)}
    np.testing.assert_array_equal(session.run(None, feeds)[0], np.vstack(list(feeds.values())))


def test_too_many_open_ranks_at_once_are_refused(tmp_path):
    count = 8
    inputs = ", ".join(f"float[n{i}, 3] x{i}" for i in range(count))
    nodes = " ".join(f"s{i} = Squeeze(x{i})" for i in range(count))
    text = (
        f"({inputs}) => (float y) {{ {nodes} y = Sum({', '.join(f's{i}' for i in range(count))}) }}"
    )
    with pytest.raises(RefusedError, match=r"too many ranks depend on sizes.*--dim"):
        run_onnxcc(saved(tmp_path, text), "-o", tmp_path / "model.so")


ADDED = "(float[n, 4] x, float[n, 4] z) => (float y) { y = Add(x, z) }"
JOINED = "(float[n, 4] x, float[n, 4] z) => (float y) { y = Concat<axis = 1>(x, z) }"


@pytest.mark.parametrize(
    ("text", "dim", "has_fallback"),
    [
        (ADDED, "n=1..8", True),
        (ADDED, "n=2..8", False),
        (ADDED, "n=3", False),
        (JOINED, "n=1..8", False),
    ],
)
def test_only_bounds_that_need_a_fallback_get_one(tmp_path, text, dim, has_fallback):
    dump = run_onnxcc(saved(tmp_path, text), "--dim", dim, "--dump", "import").stdout
    assert ("if a check fails" in dump) == has_fallback


def test_a_fallback_shares_the_weights(tmp_path):
    text = "(float[n, 256] x, float[n, 256] z) => (float y) { s = Add(x, z)  y = MatMul(s, w) }"
    native_session(saved(tmp_path, text, {"w": noise(256, 1024)}), tmp_path)
    assert (tmp_path / "model.so").stat().st_size < 1.2 * 256 * 1024 * 4


def test_a_shape_for_one_input_still_fixes_the_others_with_its_labels(tmp_path):
    session = native_session(saved(tmp_path, ADDED), tmp_path, "--shape", "x=2x4")
    assert [x.shape for x in session.get_inputs()] == [[2, 4], [2, 4]]


@pytest.mark.parametrize("target", SESSIONS)
def test_a_state_outlasts_runs_that_take_the_fallback(tmp_path, target):
    text = """(float[n, 4] x, float[n, 4] z, float[past, 4] cache) => (float y, float longer) {
        s = Add(x, z)  longer = Concat<axis = 0>(cache, s)  y = Neg(longer) }"""
    session = SESSIONS[target](saved(tmp_path, text), tmp_path, "--state", "longer=cache")
    rows = []
    for seed, (n, m) in enumerate([(2, 2), (3, 1), (2, 2), (1, 9), (1, 1)]):
        feeds = {"x": noise(n, 4, seed=seed), "z": noise(m, 4, seed=-seed)}
        rows.append(feeds["x"] + feeds["z"])
        np.testing.assert_array_equal(session.run(None, feeds)[0], -np.vstack(rows))
    session.close()


SUMS_IN_C = r"""
#include "model.h"
static MODEL_WORKSPACE(workspace);
int main(void) {
    model_state state;
    float x[2] = {1, 2}, z[2] = {10, 20}, y[1];
    model_reset(&state);
    for (int64_t m = 2; m >= 1; m--) {
        model_shapes shapes = {.input_x = {2}, .input_z = {m}};
        CHECK(model_run(&shapes, &state, x, z, y, workspace) == 0);
        printf("%g %g, ", y[0], state.input_total[0]);
    }
}"""


def test_generated_c_commits_its_state_after_a_fallback(tmp_path):
    text = """(float[n] x, float[n] z, float[1] total) => (float y, float next) {
        s = Add(x, z)  y = ReduceSum(s)  next = Add(total, y) }"""
    options = "--state", "next=total", "--dim", "n=1..2"
    run_onnxcc(saved(tmp_path, text), "-o", tmp_path / "model.c", *options)
    assert execute(build(tmp_path, SUMS_IN_C, tmp_path / "model.c")) == b"33 33, 23 56, "


POSITIONS = """(float[b, t] ids, float[b, t] types) => (float y) {
    sum = Add(ids, types)
    t = Shape<start = 1>(ids)  table = Slice(w, zero, t)  y = Add(sum, table) }"""
DOWN_AND_UP = """(float[1, 2, h, w] x) => (float y) {
    small = MaxPool<kernel_shape = [4, 4], strides = [4, 4]>(x)
    large = Resize(small, , fourfold)  y = Concat<axis = 1>(x, large) }"""
COMPLAINTS = [
    (POSITIONS, [(2, 513), (2, 513)], "'ids' has 513 along axis 1, but Add 'y' allows at most 512"),
    (
        DOWN_AND_UP,
        [(1, 2, 8, 10)],
        "'x' has 10 along axis 3, but Concat 'y' allows only multiples of 4",
    ),
    (
        ADDED,
        [(2, 4), (3, 4)],
        "'x' has 2 along axis 0 and input 'z' has 3 along axis 0, but in Add 'y', the extents that "
        "are broadcast together must be equal, or one of them 1",
    ),
    (
        JOINED,
        [(2, 4), (3, 4)],
        "'z' has 3 along axis 0, but Concat 'y' allows only 2, which input 'x' has along axis 0",
    ),
    (
        "(float[n] x) => (float y) { y = Add(x, w) }",
        [(7,)],
        "'x' has 7 along axis 0, but Add 'y' allows only 1 or 512",
    ),
    (
        "(float[1, 1, t] x) => (float y) { y = Conv(x, filter) }",
        [(1, 1, 300)],
        "'x' has 300 along axis 2, but Conv 'y' allows at least 400",
    ),
]


@pytest.mark.parametrize(("text", "shapes", "sentence"), COMPLAINTS, ids=range(len(COMPLAINTS)))
def test_a_failed_check_speaks_of_the_inputs(tmp_path, text, shapes, sentence):
    constants = {"w": noise(512), "zero": np.int64([0]), "filter": noise(1, 1, 400)}
    constants["fourfold"] = np.float32([1, 1, 4, 4])
    path = saved(tmp_path, text, constants)
    feeds = feeds_of(onnx.load(path), shapes)
    with pytest.raises(onnxcc.InputError) as failure:
        native_session(path, tmp_path).run(None, feeds)
    messages = [str(failure.value)]
    write_case(tmp_path, onnx.load(path), [(list(feeds.values()), [np.float32(0)])])
    for options in (["--on", "ref", "--dynamic"], []):
        with pytest.raises(RefusedError) as refusal:
            run_onnxcc("run", path, "--data", tmp_path / "test_data_set_0", *options)
        messages.append(refusal.value.reason)
    for message in messages:
        assert f"input {sentence}" in message
        assert "min(" not in message
        assert "max(" not in message
