"""Strings through the operators that move them, and the operators that look up categories."""

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

from tests.harness import EXACT, make_model, run_onnxcc, run_onnxruntime, write_case
from tests.harness.models import declare_outputs, describe
from tests.harness.targets import SETTINGS, run_case

ODD = ["", "Kraków", "東京", "a\0b", "a", '"*/??/\\', "line\nbreak", "\U0001f600"]
FIXED = pytest.mark.parametrize("setting", SETTINGS[::2], ids=lambda setting: setting.name)


def words(*texts):
    return np.array(texts, object)


def ml(operator, inputs, output, **attributes):
    return helper.make_node(operator, inputs.split(), [output], domain="ai.onnx.ml", **attributes)


def model_of(nodes, inputs, version=4):
    """Each input is an array, or else the text of its type."""
    declared = [
        describe(name, value)
        if isinstance(value, np.ndarray)
        else onnx.parser.parse_graph(f"g ({value} {name}) => () {{}}").input[0]
        for name, value in inputs.items()
    ]
    outputs = [helper.make_empty_tensor_value_info(node.output[0]) for node in nodes]
    opsets = [helper.make_opsetid("", 21), helper.make_opsetid("ai.onnx.ml", version)]
    graph = helper.make_graph(nodes, "categories", declared, outputs)
    return declare_outputs(helper.make_model(graph, opset_imports=opsets, ir_version=10))


def test_strings_move_and_compare(check):
    nodes = """
        same = Equal(a, b)
        known = Equal(a, table)
        chosen = Where(same, table, b)
        one = Constant<value_string="one">()
        many = Constant<value_strings=["", "two"]>()
        first = Unsqueeze(one, zero)
        joined = Concat<axis=0>(a, many, first, b)
        picked = Gather(joined, places)
        turned = Transpose(picked)
        copies = Expand(one, places_shape)
        cast = Cast<to=8>(a)
    """
    a = words(*ODD[:6], "unknown", "new")
    b = words(*ODD[:3], "a", "a\0b", "other", "unknown", "newer")
    constants = {"table": words(*ODD), "zero": [0], "places_shape": [2, 2]}
    inputs = {"a": a, "b": b, "places": np.array([[0, 7, 9], [10, -1, 3]])}
    outputs = ["same", "known", "chosen", "joined", "turned", "copies", "cast", "one"]
    check(nodes, inputs, constants, outputs=outputs)


def test_strings_through_a_loop_and_a_branch(check):
    nodes = """
        is_yes = Equal(flag, yes)
        y = If(is_yes) <
            then_branch = g () => (string[2] t) { t = Identity(a) },
            else_branch = g () => (string[2] e) { e = Constant<value_strings=["p", "q"]>() }>
        last, each = Loop(trips, , a) <
            body = g (int64 i, bool c, string[2] s) => (bool d, string[2] n, string[2] o) {
                d = Identity(c)  n = Gather(s, swap)  o = Identity(s) }>
    """
    inputs = {"a": words("unknown", "p"), "flag": np.array("yes", object)}
    # ONNX Runtime loses the strings that a branch passes on.
    want = [inputs["a"], inputs["a"][::-1], np.stack([inputs["a"], inputs["a"][::-1], inputs["a"]])]
    check(nodes, inputs, {"yes": np.array("yes", object), "trips": 3, "swap": [1, 0]}, want=want)


def test_n_grams_of_strings(check):
    nodes = """y = TfIdfVectorizer<
        mode="TF", min_gram_length=1, max_gram_length=2, max_skip_count=1, ngram_counts=[0, 3],
        ngram_indexes=[0, 1, 2, 3, 4], pool_strings=["a", "b", "c", "a", "b", "c", "a"]>(x)"""
    check(nodes, {"x": words(["a", "b", "z", "c", "a"], ["z", "z", "a", "", "b"])})


def test_encoders(check):
    """Keys that are close together take a direct table, and the others bisection."""
    random = np.random.default_rng(0)
    far = [*random.integers(-(2**62), 2**62, 1500).tolist(), -(2**63), 2**63 - 1]
    vocabulary = [f"word {number}" for number in range(1500)]
    reals = [0.0, -1.5, 1e-42, np.inf, 2.5]
    inputs = {
        "s": words(["word 7", "", "unknown"], ["word 1499", "東京", "a\0b"]),
        "i": np.array([far[3], 5, -(2**63), 2**63 - 1, far[1499], 0, -2, far[700] + 1]),
        "f": np.float32([-0.0, 2.5, 1e-42, 2e-42, np.inf, 7, -1.5]),
        "n": np.float32([[3.5, 4], [-9, 1]]),
    }
    tensor, sparse = numpy_helper.from_array, vocabulary[::700] + ODD[2:3]
    nodes = [
        ml("LabelEncoder", "s", "a", keys_strings=vocabulary, values_int64s=far[:1500]),
        ml("LabelEncoder", "s", "b", keys_strings=ODD, values_strings=ODD[::-1]),
        ml("LabelEncoder", "s", "c", keys_strings=sparse, values_floats=reals[1:]),
        ml("LabelEncoder", "i", "d", keys_int64s=far, values_strings=[*vocabulary, "<", ">"]),
        ml("LabelEncoder", "i", "e", keys_int64s=[5, -2], values_floats=[1.0, 2], default_float=.5),
        ml("LabelEncoder", "f", "g", keys_floats=reals, values_int64s=range(5), default_int64=-7),
        ml(
            "LabelEncoder", "s", "h", keys_tensor=tensor(words(*ODD)),
            values_tensor=tensor(np.arange(8, dtype=np.int16)),
            default_tensor=tensor(np.int16([-3])),
        ),
        ml("CategoryMapper", "s", "j", cats_strings=ODD, cats_int64s=far[:8], default_int64=4),
        ml("CategoryMapper", "i", "k", cats_strings=ODD, cats_int64s=far[:8], default_string="?"),
        ml("OneHotEncoder", "s", "l", cats_strings=ODD),
        ml("OneHotEncoder", "i", "m", cats_int64s=[5, far[3], 0]),
        ml("OneHotEncoder", "n", "o", cats_int64s=[1, 3, 4, -9], zeros=0),
    ]  # fmt: skip
    check(model_of(nodes, inputs), inputs, tolerance=EXACT)


def test_the_first_label_encoder_goes_either_way(check):
    inputs = {"s": words("b", "z", "a"), "i": np.array([1, 2, -1, 0])}
    nodes = [
        ml("LabelEncoder", "s", "x", classes_strings=["a", "b"], default_int64=9),
        ml("LabelEncoder", "i", "y", classes_strings=["a", "b"], default_string="none"),
    ]
    check(model_of(nodes, inputs, 1), inputs, want=[[1, 9, 0], words("b", "none", "none", "a")])


def test_any_nan_is_one_key_and_the_last_of_equal_keys_counts(check):
    inputs = {"x": np.uint32([0x7FC00000, 0xFF800001, 0x3F800000, 0]).view(np.float32)}
    node = ml("LabelEncoder", "x", "y", keys_floats=[1, np.nan, 1.0], values_int64s=[5, 6, 7])
    check(model_of([node], inputs), inputs, want=[[6, 6, 7, -1]])


@FIXED
def test_maps(setting, tmp_path):
    types = {"m": "map(string, float)", "n": "map(int64, float)", "x": "float[2, 3]"}
    nodes = [
        ml("DictVectorizer", "m", "a", string_vocabulary=["b", "東京", "c", "b", ""]),
        ml("DictVectorizer", "n", "b", int64_vocabulary=[2**40, 3, 1]),
        ml("CastMap", "n", "c"),
        ml("CastMap", "n", "d", cast_to="TO_INT64", map_form="SPARSE", max_map=5),
        ml("ZipMap", "x", "e", classlabels_strings=["a", "b", "c"]),
    ]
    model, f = model_of(nodes, types), np.float32
    feeds = {
        "m": {"東京": f(1.5), "unknown": f(2), "b": f(-3)},
        "n": {3: f(2.75), 2**40: f(-1), 0: f(4)},
        "x": f([[1, 2, 3], [4, 5, 6]]),
    }
    theirs = {name: {k: float(v) for k, v in feeds[name].items()} for name in "mn"}
    data = list(feeds.values()), run_onnxruntime(model, feeds | theirs)
    run_case(write_case(tmp_path, model, [data], EXACT), setting, tmp_path)


def test_an_unknown_category_fails_without_zeros(tmp_path):
    inputs = {"s": words("a", "z")}
    model = model_of([ml("OneHotEncoder", "s", "y", cats_strings=["a"], zeros=0)], inputs)
    case = write_case(tmp_path, model, [([inputs["s"]], [np.zeros(0)])])
    refused = run_onnxcc("run", case.model, "--data", case.data_sets[0], status=3, cwd=tmp_path)
    assert "OneHotEncoder" in refused.stderr


@pytest.mark.parametrize(
    ("node", "message"),
    [
        ("Add(s, s)", "no arithmetic and no order"),
        ("Less(s, s)", "no arithmetic and no order"),
        ("ArgMax(s)", "no arithmetic and no order"),
        ("MatMul(s, s)", "string"),
        ("Unique(s)", "only moves, compares and looks up strings"),
        ("Cast<to=1>(s)", "only moves, compares and looks up strings"),
        ("Cast<to=8>(x)", "only moves, compares and looks up strings"),
        ("Gather(x, s)", "indices must be integers"),
        ("StringConcat(s, s)", "StringConcat"),
        (
            "ai.onnx.ml.OneHotEncoder<cats_int64s=[1]>(s)",
            "the keys are i64, but the input is string",
        ),
        ("ai.onnx.ml.DictVectorizer<int64_vocabulary=[1]>(x)", "must be a map"),
    ],
)
def test_what_makes_or_orders_strings_is_refused(node, message, tmp_path):
    model = make_model(f"(string[2, 2] s, float[2] x) => (float y) {{ y = {node} }}")
    onnx.save(model, tmp_path / "model.onnx")
    assert message in run_onnxcc("inspect", tmp_path / "model.onnx", status=3).stderr
