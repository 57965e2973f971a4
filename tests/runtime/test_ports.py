"""Strings, sequences, maps, optionals, defaults and metadata, through each of a model's hosts."""

import json
import pickle
import subprocess

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

import onnxcc
from tests.harness import ROOT, make_model, noise, read_tensors, run_onnxcc, write_case
from tests.harness.oracles import onnxruntime_session
from tests.harness.programs import ARM, build, compile_model, execute
from tests.harness.vulkan import VULKAN_ENVIRONMENT

LABELS = ["z", 'a"*/??/\\\n', "東京"]
PROPERTIES = {"rate": "16000", "__proto__": "</script>\u2028*/", "名前": "\x1b[31m"}
WEIGHTS = noise(3, 3)

CLASSIFIER = """(float[n, 3] x, string[n] a, string[n] b, float threshold, float[3, 3] w,
                 int64[2] shape)
    => (string[n] chosen, bool[n] same, int64[n] code, seq(map(string, float)) scores,
        bool[n, 3] over) {
    same = Equal(a, b)
    chosen = Where(same, both, a)
    code = ai.onnx.ml.LabelEncoder<keys_strings=["Lyon", "Kraków", ""], values_int64s=[1, 2, 3]>(b)
    rows = Reshape(x, shape)
    products = MatMul(rows, w)
    scores = ai.onnx.ml.ZipMap<classlabels_strings=["", "", ""]>(products)
    half = Mul(threshold, one_half)
    over = Greater(x, half)
}"""
CONTAINERS = """(seq(float[k, 2]) rows, optional(int64[m]) extra, map(string, float) counts,
                 optional(seq(string[])) texts)
    => (seq(float[k, 2]) doubled, int64[m] total, float[1, 2] vector, optional(seq(string[])) echo,
        seq(float[]) mixed) {
    doubled = SequenceMap<body = g (float[k, 2] r) => (float[k, 2] d) { d = Add(r, r) }>(rows)
    has = OptionalHasElement(extra)
    total = If(has) <
        then_branch = g () => (int64[m] t) { e = OptionalGetElement(extra)  t = Neg(e) },
        else_branch = g () => (int64[1] u) { u = Constant<value_ints=[7]>() }>
    vector = ai.onnx.ml.DictVectorizer<string_vocabulary=["a", "b"]>(counts)
    echo = Identity(texts)
    scalar = Constant<value_float=0.5>()
    mixed = SequenceInsert(rows, scalar)
}"""


def words(*texts):
    return np.array(texts, object)


def classifier():
    constants = {"threshold": 1.0, "w": WEIGHTS, "shape": [-1, 3], "one_half": 0.5}
    model = make_model(CLASSIFIER, constants=constants | {"both": np.array("both", object)})
    zip_map = next(node for node in model.graph.node if node.op_type == "ZipMap")
    zip_map.attribute[0].strings[:] = [label.encode() for label in LABELS]
    helper.set_model_props(model, PROPERTIES)
    model.producer_name, model.producer_version, model.domain = "maker", "2.1", "org.example"
    model.model_version, model.doc_string, model.graph.doc_string = 7, "Sorts\ntowns", "A graph"
    return model


def containers():
    model = make_model(CONTAINERS)
    for value in (model.graph.input[3], model.graph.output[3]):
        value.type.optional_type.elem_type.sequence_type.elem_type.tensor_type.ClearField("shape")
    return model


FEEDS = {
    "x": np.float32([[0, 1, 2], [3, 0.25, -1], [1, 1, 1], [0, 0, 0]]),
    "a": words("Oslo", "Lima", "Lyon", "a\0b"),
    "b": words("Oslo", "Kraków", "", "a\0c"),
}


def assert_same(got, want):
    assert type(got) is type(want)
    if isinstance(want, dict):
        assert list(got) == list(want)
        np.testing.assert_allclose(list(got.values()), list(want.values()), atol=1e-5)
    elif isinstance(want, list):
        for ours, theirs in zip(got, want, strict=True):
            assert_same(ours, theirs)
    elif want is not None:
        np.testing.assert_array_equal(got, want, strict=True)


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    folder = tmp_path_factory.mktemp("classifier")
    return compile_model(classifier(), folder / "model.so", "--dim=n=0..8")


@pytest.fixture(scope="module")
def container_library(tmp_path_factory):
    return compile_model(containers(), tmp_path_factory.mktemp("containers") / "model.so")


def test_python_runs_as_onnx_runtime_does(library):
    ours, theirs = onnxcc.load(library), onnxruntime_session(classifier())
    for feeds in [
        FEEDS,
        FEEDS | {"threshold": np.array(5, np.float32)},
        {name: array[:1] for name, array in FEEDS.items()},
        {name: array[:0] for name, array in FEEDS.items()},
        FEEDS | {"a": FEEDS["a"].astype(str)[::-1], "b": FEEDS["a"].tolist()},
    ]:
        arrays = {name: np.array(feeds[name], object) for name in "ab"}
        assert_same(ours.run(None, feeds), theirs.run(None, feeds | arrays))
    assert_same(ours.run(["scores", "chosen"], FEEDS), theirs.run(["scores", "chosen"], FEEDS))
    assert_same(pickle.loads(pickle.dumps(ours)).run(None, FEEDS), theirs.run(None, FEEDS))

    def described(infos):
        return [(info.name, info.type, len(info.shape)) for info in infos]

    assert described(ours.get_inputs()) == described(theirs.get_inputs())
    assert described(ours.get_outputs()) == described(theirs.get_outputs())
    assert described(ours.get_overridable_initializers()) == [("threshold", "tensor(float)", 0)]
    for field in dir(theirs.get_modelmeta()):
        if not field.startswith("_"):
            assert getattr(ours.get_modelmeta(), field) == getattr(theirs.get_modelmeta(), field)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"w": WEIGHTS}, "'w' is compiled in"),
        ({"shape": np.array([4, 3])}, "'shape' is compiled in"),
        ({"threshold": np.float32([1, 2])}, "rank"),
        ({"a": np.arange(4)}, "takes strings"),
        ({"a": words("a", None, "c", "d")}, "holds None"),
        ({"aa": FEEDS["a"]}, "did you mean 'a'"),
    ],
)
def test_python_refuses_wrong_inputs(library, change, message):
    with pytest.raises(onnxcc.InputError, match=message):
        onnxcc.load(library).run(None, FEEDS | change)


def test_python_with_many_labels_and_bound_strings():
    labels = list(range(100, 0, -1))
    nodes = f"z = ai.onnx.ml.ZipMap<classlabels_int64s={labels}>(x)  same = Equal(a, b)"
    feeds = {"x": noise(2, 100), "a": words("p", "q"), "b": words("p", "r")}
    model = make_model(nodes, feeds)
    ours = onnxcc.compile(model, bind={"b": feeds["b"]}).run(None, {k: feeds[k] for k in "xa"})
    assert_same(ours, onnxruntime_session(model).run(None, feeds))


def test_python_takes_and_gives_containers(container_library):
    session = onnxcc.load(container_library)
    rows = [noise(3, 2), noise(0, 2), noise(1, 2)]
    texts = [words(["p", ""], ["q", "r"]), np.array("alone", object)]
    feeds = {"rows": rows, "extra": np.array([4, 5]), "counts": {"b": 2, "z": 1.0}, "texts": texts}
    half = np.array(0.5, np.float32)
    want = [[2 * row for row in rows], np.array([-4, -5]), np.float32([[0, 2]]), texts]
    assert_same(session.run(None, feeds), [*want, [*rows, half]])
    empty = [[], np.array([7]), np.float32([[0, 0]]), None, [half]]
    assert_same(session.run(None, {"rows": [], "counts": {}, "extra": None}), empty)
    theirs = onnxruntime_session(containers()).get_inputs()
    assert [info.type for info in session.get_inputs()] == [info.type for info in theirs]
    for wrong in [noise(2, 2), [noise(2)], [noise(2, 3)], [noise(2, 2, 2)], [np.zeros((1, 2))]]:
        with pytest.raises(onnxcc.InputError):
            session.run(None, feeds | {"rows": wrong})


RUN_IN_C = r"""
#include "model.h"
static const float x[] = {0, 1, 2, 3, 0.25f, -1, 1, 1, 1}, high = 5;
static const char *const labels[] = MODEL_OUTPUT_SCORES_LABELS;
static uint64_t space[MODEL_WORKSPACE_BYTES / 8] __attribute__((aligned(MODEL_ALIGNMENT)));

int main(void)
{
    char oslo[] = "Oslo";
    const char *a[] = {"Oslo", "Lima", "Lyon"}, *b[] = {oslo, "Krak\303\263w", ""}, *chosen[8];
    uint8_t same[8], over[MODEL_OUTPUT_OVER_ELEMENTS];
    int64_t code[8];
    float scores[MODEL_OUTPUT_SCORES_ELEMENTS];
    model_shapes shapes = {{3, 3}, {3}, {3}};
    model_overrides overrides = {&high};
    CHECK(!model_run(&shapes, x, a, b, chosen, same, code, scores, over, space));
    CHECK(same[0] && !same[1] && !same[2] && code[0] == -1 && code[1] == 2 && code[2] == 3);
    CHECK(!strcmp(chosen[0], "both") && chosen[1] == a[1] && !strcmp(chosen[2], "Lyon"));
    CHECK(!over[0] && over[1] && over[3] && shapes.output_chosen[0] == 3);
    CHECK(!model_run_with(&overrides, &shapes, x, a, b, chosen, same, code, scores, over, space));
    CHECK(!over[1] && over[3]);
    overrides.input_threshold = NULL;
    CHECK(!model_run_with(&overrides, &shapes, x, a, b, chosen, same, code, scores, over, space));
    CHECK(over[1] && !strcmp(labels[1], "a\"*/?\?/\\\n"));
    shapes.input_a[0] = 1000000;
    CHECK(model_run(&shapes, x, a, b, chosen, same, code, scores, over, space) ==
          MODEL_ERROR_SHAPE);
#ifdef MODEL_ERROR_SELFTEST
    CHECK(!model_selftest(space));
#endif
    return 0;
}
"""


def test_model_run_takes_strings_and_overrides(library):
    execute(build(library.parent, RUN_IN_C, library))
    execute(build(library.parent, RUN_IN_C, "-xnone", library, compiler=("c++", "-xc++")))


def test_generated_c_takes_strings_and_overrides(tmp_path):
    source = compile_model(classifier(), tmp_path / "model.c", "--dim=n=0..8", "--selftest")
    checks = ["-Wconversion", "-fsanitize=address,undefined", "-fno-sanitize-recover=all"]
    execute(build(tmp_path, RUN_IN_C, source, *checks, compiler=("cc", "-std=c99")))


@pytest.mark.full
def test_another_architecture_takes_strings_and_overrides(tmp_path):
    options = ["--dim=n=0..8", "--target", ARM.triple]
    archive = compile_model(classifier(), tmp_path / "model.a", *options)
    execute(*ARM.qemu, build(tmp_path, RUN_IN_C, archive, compiler=ARM.compiler))


SESSION_IN_C = r"""
#include "model.h"
int main(void)
{
    const onnxcc_model *model = model_describe();
    float x[] = {0, 1, 2, 3, 0.25f, -1}, high = 5;
    const char *a[] = {"Oslo", "Lima"}, *b[] = {"Oslo", "Lyon"}, *own[2], **chosen;
    int64_t dims[] = {2, 3};
    onnxcc_tensor inputs[] = {
        {ONNXCC_FLOAT32, 2, dims, x}, {ONNXCC_STRING, 1, dims, a}, {ONNXCC_STRING, 1, dims, b}};
    onnxcc_tensor overrides[] = {{ONNXCC_FLOAT32, 0, NULL, &high}}, outputs[5] = {{0}};
    onnxcc_session *session;
    CHECK(model->input_count == 3 && model->overridable_count == 1 && model->folded_count == 2);
    CHECK(!strcmp(model->inputs[3]->name, "threshold"));
    CHECK(!strcmp(model->outputs[3]->class_names[0], "z") && model->metadata->version == 7);
    CHECK(!strcmp(model->metadata->keys[0], "rate"));
    CHECK(!strcmp(model->metadata->values[0], "16000"));
    CHECK(!onnxcc_session_create(model, NULL, &session));
    CHECK(!onnxcc_session_run(session, inputs, outputs));
    chosen = outputs[0].data;
    CHECK(outputs[0].bytes == sizeof own && !strcmp(chosen[0], "both") && chosen[1] == a[1]);
    CHECK(((int64_t *)outputs[2].data)[1] == 1 && ((uint8_t *)outputs[4].data)[1]);

    inputs[1] = outputs[0];
    outputs[0] = (onnxcc_tensor){.data = own, .capacity = sizeof own};
    CHECK(!onnxcc_session_run_with(session, overrides, inputs, outputs));
    CHECK(!strcmp(own[0], "both") && !strcmp(own[1], "Lima") && !((uint8_t *)outputs[4].data)[1]);
    outputs[0].capacity = sizeof own - 1;
    CHECK(onnxcc_session_run(session, inputs, outputs) == ONNXCC_ERROR_CAPACITY);
    b[1] = NULL;
    CHECK(onnxcc_session_run(session, inputs, outputs) == ONNXCC_ERROR_ARGUMENT);
    SAYS(session, "its string 1 is null");
    onnxcc_session_destroy(session);
    return 0;
}
"""


def test_a_session_in_c_takes_strings_and_overrides(library):
    execute(build(library.parent, SESSION_IN_C, library))


@pytest.mark.full
def test_a_session_on_vulkan_takes_strings_and_overrides(tmp_path, monkeypatch):
    for name, value in VULKAN_ENVIRONMENT.items():
        monkeypatch.setenv(name, value)
    on_gpu = compile_model(classifier(), tmp_path / "model.so", "--device=vulkan")
    execute(build(tmp_path, SESSION_IN_C, on_gpu))


def test_a_session_in_c_checks_a_sequence_s_shapes(container_library):
    program = r"""
    #include "model.h"
    int main(void)
    {
        const onnxcc_model *model = model_describe();
        float elements[] = {1, 2, 3, 4};
        int64_t shapes[] = {2, 2}, count[] = {4}, table[] = {1, 2}, none[] = {0, 12};
        uint8_t no = 0;
        onnxcc_tensor outputs[16] = {{0}}, inputs[] = {
            {ONNXCC_FLOAT32, 1, count, elements}, {ONNXCC_INT64, 2, table, shapes},
            {ONNXCC_INT64, 1, none}, {ONNXCC_BOOL, 0, NULL, &no},
            {ONNXCC_FLOAT32, 1, none}, {ONNXCC_STRING, 1, none},
            {ONNXCC_STRING, 1, none}, {ONNXCC_INT64, 2, none}, {ONNXCC_BOOL, 0, NULL, &no}};
        onnxcc_session *session;
        CHECK(model->input_count == 9 && model->inputs[1]->part == ONNXCC_PART_SHAPES);
        CHECK(!onnxcc_session_create(model, NULL, &session));
        CHECK(!onnxcc_session_run(session, inputs, outputs) && ((float *)outputs[0].data)[3] == 8);
        shapes[0] = 3;
        CHECK(onnxcc_session_run(session, inputs, outputs) == ONNXCC_ERROR_SHAPE);
        SAYS(session, "rows");
        onnxcc_session_destroy(session);
        return 0;
    }"""
    execute(build(container_library.parent, program, container_library))


def test_javascript(tmp_path):
    compile_model(classifier(), tmp_path / "classifier.wasm")
    compile_model(containers(), tmp_path / "containers.wasm")
    printed = execute("node", ROOT / "tests/web/ports.js", tmp_path)
    assert json.loads(printed) == {"labels": LABELS, "properties": PROPERTIES}


@pytest.mark.full
def test_typescript(tmp_path):
    compile_model(classifier(), tmp_path / "classifier.wasm")
    compile_model(containers(), tmp_path / "containers.wasm")
    (tmp_path / "use.mts").write_text("""
        import { load } from "./classifier.mjs";
        import { load as loadContainers } from "./containers.mjs";
        const [a, x] = [{ data: ["p"], dims: [1] }, { data: new Float32Array(3), dims: [1, 3] }];
        const model = await load();
        const { chosen } = await model.run({ x, a, b: a });
        const first: string = chosen.data[0] + model.metadata.properties.rate;
        // @ts-expect-error
        await model.run({ x, a: x, b: a });
        const containers = await loadContainers();
        const { doubled, echo } = await containers.run({ rows: [x], counts: { a: 1 } });
        console.log(first, doubled[0].data.byteLength, echo?.[0].data[0].length);
    """)
    options = ["--noEmit", "--strict", "--target", "es2022", "--module", "nodenext"]
    subprocess.run([ROOT / "node_modules/.bin/tsc", *options, "use.mts"], cwd=tmp_path, check=True)


def test_inspect_shows_the_same_of_a_file_and_of_its_library(library):
    paths = library.with_suffix(".onnx"), library
    reports = [json.loads(run_onnxcc("inspect", path, "--json").stdout) for path in paths]
    for report in reports:
        assert [port["name"] for port in report["inputs"]] == ["x", "a", "b"]
        assert [port["name"] for port in report["overridable_inputs"]] == ["threshold"]
        assert report["outputs"][3]["labels"] == LABELS
        assert report["metadata"] == {
            "producer_name": "maker",
            "producer_version": "2.1",
            "domain": "org.example",
            "version": 7,
            "description": "Sorts\ntowns",
            "graph_name": "main",
            "graph_description": "A graph",
            "properties": PROPERTIES,
        }
    text = run_onnxcc("inspect", library).stdout
    assert "16000" in text
    assert "'東京'" in text
    assert "\x1b" not in text


def test_the_command_takes_strings_in_npy_files(library, tmp_path):
    feeds = {
        "x": FEEDS["x"],
        "a": FEEDS["a"].astype(">U5"),
        "b": np.array([b"Oslo", b"", b"", b""]),
    }
    for name, array in (feeds | {"w": WEIGHTS}).items():
        np.save(tmp_path / f"{name}.npy", array)
    given = [f"--input={name}={name}.npy" for name in feeds]
    assert "'both' 'Lima'" in run_onnxcc("run", library, *given, cwd=tmp_path).stdout
    assert np.load(tmp_path / "output_0.npy").tolist() == ["both", "Lima", "Lyon", "a\0b"]
    for model in (library, library.with_suffix(".onnx")):
        refused = run_onnxcc("run", model, *given, "--input=w=w.npy", cwd=tmp_path, status=3)
        assert "--bind w=FILE" in refused.stderr
    run_onnxcc("bench", library, "--runs=1")


def test_verify_takes_strings_defaults_and_labels_in_any_order(library):
    inputs = FEEDS | {"a": FEEDS["b"][::-1]}
    assert onnxcc.verify(library.with_suffix(".onnx"), inputs, on="native", against="onnxruntime")


def test_the_command_takes_and_gives_containers(container_library, tmp_path):
    rows, half = [noise(3, 2), noise(1, 2)], np.array(0.5, np.float32)
    inputs = [rows, None, {"a": np.float32(3)}, [words("p")]]
    want = [
        [2 * row for row in rows],
        np.array([7]),
        np.float32([[3, 0]]),
        inputs[3],
        [*rows, half],
    ]
    case = write_case(tmp_path, containers(), [(inputs, want)])
    run_onnxcc("run", container_library, "--data", case.data_sets[0], "--format=pb", cwd=tmp_path)
    assert_same(read_tensors(tmp_path, "output"), read_tensors(case.data_sets[0], "output"))
    echo = onnx.OptionalProto.FromString((tmp_path / "output_3.pb").read_bytes())
    assert_same(numpy_helper.to_optional(echo), inputs[3])
    run_onnxcc("verify", case.model, "--data", case.data_sets[0], "--on=native")
    assert "'rows'" in run_onnxcc("bench", container_library, status=2).stderr


def test_a_plan_has_defaults_as_weights(tmp_path):
    compile_model(classifier(), tmp_path / "m.spv", "--dim=n=2")
    plan = json.loads((tmp_path / "m.json").read_text())
    assert [port["name"] for port in plan["inputs"]] == ["x", "a", "b"]
    buffer = plan["buffers"][plan["overridable_inputs"][0]["buffer"]]
    assert buffer["kind"] == "weights"
    assert np.fromfile(tmp_path / "m.bin", np.float32, 1, offset=buffer["offset"]) == [1]
    assert plan["outputs"][3]["labels"] == LABELS
    assert plan["strings"][0] == ""
    assert "Kraków" in plan["strings"]


def test_a_state_cannot_hold_strings(library, tmp_path):
    arguments = [library.with_suffix(".onnx"), "-o", tmp_path / "m.so", "--state=chosen=a"]
    assert "a tensor of numbers" in run_onnxcc(*arguments, status=2).stderr
