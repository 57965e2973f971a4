"""Reading models: the schema, stored tensors, functions, subgraphs and the import options."""

import json
import os
import re
import subprocess
from random import Random

import numpy as np
import onnx
import pytest
from google.protobuf import descriptor_pb2
from onnx import TensorProto, helper, numpy_helper

import onnxcc
from tests.cases import files
from tests.harness import (
    CLOSE,
    COMPILER,
    EXACT,
    ROOT,
    assert_matches,
    make_model,
    noise,
    run_onnxcc,
    write_tensors,
)

USAGE, REFUSED = 2, 3
FRONTEND = ROOT / "frontend"


@pytest.fixture
def inspect(tmp_path):
    """Inspect a model, as text or a ModelProto. Gives the report, or else the message."""

    def inspect(model, *options, status=0):
        onnx.save(make_model(model) if isinstance(model, str) else model, tmp_path / "model.onnx")
        result = run_onnxcc("inspect", "model.onnx", *options, status=status, cwd=tmp_path)
        return result.stderr if status else result.stdout

    return inspect


@pytest.fixture
def shapes(inspect):
    """The shape of each input and output, by name."""

    def shapes(model, *options):
        report = json.loads(inspect(model, "--json", *options))
        return {port["name"]: port["shape"] for port in report["inputs"] + report["outputs"]}

    return shapes


def test_schema_agrees_with_onnx(tmp_path):
    described = tmp_path / "schema"
    subprocess.run(["protoc-c", f"-o{described}", f"-I{FRONTEND}/file", "onnx.proto"], check=True)
    (schema,) = descriptor_pb2.FileDescriptorSet.FromString(described.read_bytes()).file
    # Ours stands for theirs, and is the same on the wire.
    kind = descriptor_pb2.FieldDescriptorProto
    alike = {(kind.TYPE_INT32, kind.TYPE_ENUM), (kind.TYPE_STRING, kind.TYPE_BYTES)}

    def compare(ours, theirs):
        fields = {field.name: field for field in theirs.field}
        for field in ours.field:
            other = fields[field.name]
            assert (field.number, field.label) == (other.number, other.label), field.name
            same = (field.type, field.type_name) == (other.type, other.type_name)
            assert same or (field.type, other.type) in alike, field.name
        for nested in ours.nested_type:
            compare(nested, next(n for n in theirs.nested_type if n.name == nested.name))

    assert schema.message_type
    for message in schema.message_type:
        theirs = descriptor_pb2.DescriptorProto()
        getattr(onnx, message.name).DESCRIPTOR.CopyToProto(theirs)
        compare(message, theirs)


def test_operator_table_agrees_with_onnx():
    table = (FRONTEND / "operators.def").read_text()
    rows = re.findall(r'^ONNX_OP\w*\("(\w+)", +(\d+), +(\d+), +(\w+),', table, re.MULTILINE)
    assert len({row[:2] for row in rows}) == len(rows) > 100
    newest = int(re.search(r"NEWEST_OPSET = (\d+)", (FRONTEND / "importer.h").read_text())[1])
    assert newest >= onnx.defs.onnx_opset_version()
    for schema in onnx.defs.get_all_schemas_with_history():
        own = [row for row in rows if row[0] == schema.name and not schema.domain]
        if own and schema.since_version >= 6:
            earlier = [row for row in own if int(row[1]) <= schema.since_version]
            _, _, least, most = max(earlier, key=lambda row: int(row[1]))
            assert int(least) <= schema.min_input, schema.name
            assert most == "MANY" or int(most) >= schema.max_input, schema.name


TYPES = [TensorProto.BOOL, TensorProto.FLOAT16, TensorProto.BFLOAT16, TensorProto.DOUBLE]
TYPES += [getattr(TensorProto, f"{u}INT{bits}") for u in ("", "U") for bits in (8, 16, 32, 64)]


def test_typed_fields_of_every_type(check):
    values = np.array([[0, 1, -1], [100, -128, 127]])
    want = [values.astype(helper.tensor_dtype_to_np_dtype(kind)) for kind in TYPES]
    model = make_model("y = Neg(x)", {"x": noise(2)})
    for kind, array in zip(TYPES, want, strict=True):
        model.graph.initializer.append(helper.make_tensor(f"c{kind}", kind, array.shape, array))
        model.graph.output.append(helper.make_tensor_value_info(f"c{kind}", kind, array.shape))
    check(model, {"x": noise(2)}, want=[-noise(2), *want], tolerance=EXACT)


def sparse_model(indices):
    parts = numpy_helper.from_array(np.float32([5, 7])), numpy_helper.from_array(np.array(indices))
    model = make_model("(float[2,3] x) => (float[2,3] y) { y = Add(x, c) }")
    sparse = helper.make_sparse_tensor(*parts, [2, 3])
    model.graph.node.insert(0, helper.make_node("Constant", [], ["c"], sparse_value=sparse))
    return model


def test_sparse_coordinates(check):
    x = noise(2, 3)
    check(sparse_model([[0, 2], [1, 0]]), {"x": x}, want=[x + np.float32([[0, 0, 5], [7, 0, 0]])])


@pytest.mark.parametrize("indices", [[0, 6], [-1, 0], [[0, 3], [1, 0]], [1], [[0], [1]]])
def test_bad_sparse_indices(indices, inspect):
    assert "sparse ind" in inspect(sparse_model(indices), status=REFUSED)


def external_model(**entries):
    model = make_model("(float[2] x) => (float[2] y) { y = Add(x, w) }")
    tensor = model.graph.initializer.add(name="w", dims=[2], data_type=TensorProto.FLOAT)
    tensor.data_location = TensorProto.EXTERNAL
    for key, value in entries.items():
        tensor.external_data.add(key=key, value=value)
    return model


def test_unaligned_external_data(tmp_path):
    (tmp_path / "w.bin").write_bytes(b"abc" + np.float32([1, 2]).tobytes())
    model = external_model(location="./w.bin", offset="3")
    (tmp_path / "model.onnx").write_bytes(model.SerializeToString())
    write_tensors(tmp_path, "input", {"x": np.float32([10, 20])})
    run_onnxcc("run", "model.onnx", "--on", "ref", "--data", ".", "--output-dir", ".", cwd=tmp_path)
    assert np.load(tmp_path / "output_0.npy").tolist() == [11, 22]


@pytest.mark.parametrize(
    ("entries", "message"),
    [
        ({"location": "link.bin"}, "outside the model's folder"),
        ({"location": "up/other.bin"}, "outside the model's folder"),
        ({"location": "{root}/other.bin"}, "outside the model's folder"),
        ({"location": "w.bin", "offset": "-4"}, "not a number of bytes"),
        ({"location": "w.bin", "offset": str(2**64 - 4), "length": "8"}, "too short"),
        ({"location": "w.bin", "length": "4"}, "too short"),
        ({"location": "pipe"}, "not a regular file"),
        ({}, "no location"),
    ],
)
def test_external_data_stays_in_bounds(entries, message, tmp_path):
    folder = tmp_path / "model"
    folder.mkdir()
    for path in (folder / "w.bin", tmp_path / "other.bin"):
        path.write_bytes(bytes(8))
    (folder / "link.bin").symlink_to("../other.bin")
    (folder / "up").symlink_to("..")
    os.mkfifo(folder / "pipe")
    model = external_model(**{key: text.format(root=tmp_path) for key, text in entries.items()})
    (folder / "model.onnx").write_bytes(model.SerializeToString())
    assert message in run_onnxcc("inspect", folder / "model.onnx", status=REFUSED).stderr


def test_damaged_files_never_crash(tmp_path):
    random = Random(1)
    cases = [*files.structure_cases(), *files.storage_cases()]
    for number in range(150):
        model = bytearray(random.choice(cases).model.SerializeToString())
        for _ in range(random.randint(1, 3)):
            model[random.randrange(min(len(model), 400))] = random.randrange(256)
        path = tmp_path / f"{number}.onnx"
        path.write_bytes(model)
        result = subprocess.run([COMPILER, "inspect", path], capture_output=True, check=False)
        assert result.returncode in (0, REFUSED), (path, result.stderr)


def with_functions(body, *functions):
    imports = 'opset_import: ["": 21, "local": 1]'
    text = f"<ir_version: 10, {imports}> main (float[2,3] x) => (float[2,3] y) {{ {body} }}"
    return make_model(text + "".join(f'\n<domain: "local", {imports}> {f}' for f in functions))


def test_functions_with_defaults_and_absent_inputs(check):
    function = """F<slope: float = 0.25>(x, top) => (y) {
        t = LeakyRelu<alpha: float = @slope>(x)  y = Clip(t, , top) }"""
    body = """one = Constant<value_float=1.0>()
        t = local.F(x)  y = local.F<slope=2.0>(t, one)"""
    x = 3 * noise(2, 3)
    check(with_functions(body, function), {"x": x}, want=[np.where(x < 0, x / 2, np.minimum(x, 1))])


@pytest.mark.parametrize(
    "imports", ['"": 11, "": 13', '"": 13, "": 11', '"": 11, "ai.onnx": 13', '"ai.onnx": 0, "": 13']
)
def test_the_highest_of_two_imports_counts(imports):
    """Softmax spans one axis from opset 13, and before that all the axes from it on."""
    model = make_model(f"""<ir_version: 10, opset_import: [{imports}, "local": 2, "local": 1]>
        main (float[2,3,4] x) => (float[2,3,4] y, float[2,3,4] z) {{
            y = Softmax<axis=1>(x)  z = local.F(x) }}
        <domain: "local", opset_import: [{imports}]> F(x) => (y) {{ y = Softmax<axis=1>(x) }}""")
    x = noise(2, 3, 4)
    want = np.exp(x) / np.exp(x).sum(1, keepdims=True)
    assert_matches(onnxcc.compile(model).run(None, {"x": x}), [want, want], CLOSE)


@pytest.mark.no_sanitizer
def test_calls_that_multiply_are_refused(inspect):
    chain = [
        f"F{i}(x) => (y) {{ t = local.F{i + 1}(x)  y = local.F{i + 1}(t) }}" for i in range(40)
    ]
    model = with_functions("y = local.F0(x)", *chain, "F40(x) => (y) { y = Identity(x) }")
    assert "too large" in inspect(model, status=REFUSED)


def test_unsupported_operators_are_reported_together(inspect):
    body = "a = local.Frob(x)  b = local.Frob(a)  c = local.F(b)  y = Swish(c)"
    message = inspect(with_functions(body, "F(x) => (y) { y = Quux(x) }"), status=REFUSED)
    assert "local.Frob 'a' and 1 more" in message
    assert "Quux 'y'" in message
    assert "Swish 'y' (it needs a later opset than the model's 21)" in message


BRANCHES = """(float[n,3] x) => (float y) {
    y = If<then_branch = t () => (float y) { y = Concat<axis=0>(late, late) },
           else_branch = e () => (float y) { y = Frob(x) }>(holds)
    late = Neg(x)
    size = Shape<start=AXIS, end=END>(x)
    three = Constant<value_ints=[3]>()
    holds = Equal(size, three)
}"""


def test_if_on_a_fixed_size_takes_one_branch(shapes, inspect):
    on_columns, on_rows = (BRANCHES.replace("AXIS, end=END", f"{a}, end={a + 1}") for a in (1, 0))
    assert shapes(on_columns, "--dim", "n=2")["y"] == [4, 3]
    assert shapes(on_rows, "--dim", "n=3")["y"] == [6, 3]
    assert "Frob" in inspect(on_rows, "--dim", "n=2", status=REFUSED)
    assert "Frob" in inspect(on_rows, status=REFUSED)  # Either branch may then be taken.


PAIR = "(float[n,4] a, float[n,?] b) => (float y) { c = Concat<axis=1>(a, b)  y = Relu(c) }"


@pytest.mark.parametrize(
    "options",
    [
        "--dim n=2 --dim b:1=3",
        "--dim a:0=2 --dim b:1=3",
        "--shape b=2x3",
        "--dim n=1..3/2 --shape b=0..9x3",
        "--dim n=2 --dim b:1=3 --dim y:1=0..7",
    ],
)
def test_options_fix_shared_dimensions(options, shapes):
    assert shapes(PAIR, *options.split()) == {"a": [2, 4], "b": [2, 3], "y": [2, 7]}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--dim m=2", "no dimension 'm'"),
        ("--dim a:1=5", "axis 1 of the input 'a': --dim gives 5, but the model declares 4"),
        ("--dim n=2 --shape a=3x4", "--dim gives 2, but --shape gives 3"),
        ("--dim y:2=1", "that output has rank 2"),
        ("--shape aa=1x4", "no input 'aa'; the choices are 'a' and 'b'"),
        ("--shape a=4", "has rank 2"),
        ("--outputs cc", "no tensor 'cc'; the choices are 'a', 'b', 'c'"),
    ],
)
def test_wrong_options(options, message, inspect):
    assert message in inspect(PAIR, *options.split(), status=USAGE)


def test_a_step_makes_sizes_divide(inspect):
    nodes = "p = MaxPool<kernel_shape=[2], strides=[2]>(x)  y = Concat<axis=2>(p, p)"
    report = inspect(f"(float[1,1,w] x) => (float y) {{ {nodes} }}", "--json", "--dim", "w=2..64/2")
    ports = json.loads(report)
    assert ports["inputs"][0]["shape"] == ports["outputs"][0]["shape"]


def test_outputs_leave_out_what_is_unsupported(shapes):
    model = make_model("(float[2] x) => (float y) { t = Neg(x)  y = Frob(t, words) }")
    model.graph.initializer.append(helper.make_tensor("words", TensorProto.STRING, [1], [b"a"]))
    assert shapes(model, "--outputs", "t") == {"x": [2], "t": [2]}


def test_an_input_without_a_shape_needs_one(shapes, inspect):
    model = make_model("(float[] x) => (float y) { y = Neg(x) }")
    assert "--shape x=" in inspect(model, status=REFUSED)
    assert shapes(model, "--shape", "x=2x3")["y"] == [2, 3]


def test_bind_replaces_a_default(shapes, tmp_path):
    text = "(float[6] x, int64[2] s) => (float y) { y = Reshape(x, s) }"
    model = make_model(text, constants={"s": [2, 3]})
    np.save(tmp_path / "s.npy", np.array([6, 1]))
    assert shapes(model) == {"x": [6], "y": [2, 3]}
    assert shapes(model, "--bind", "s=s.npy") == {"x": [6], "y": [6, 1]}


def test_an_input_may_be_both_data_and_a_size(check):
    nodes = "longest = ReduceMax<keepdims=0>(n)  r = Range(zero, longest, one)  y = Add(n, one)"
    check(nodes, {"n": [2, 5, 3]}, {"zero": 0, "one": 1})


def test_inputs_that_a_node_joins_must_agree(tmp_path):
    onnx.save(make_model(PAIR), tmp_path / "model.onnx")
    write_tensors(tmp_path, "input", {"a": noise(2, 4), "b": noise(3, 1)})
    result = run_onnxcc("run", tmp_path / "model.onnx", "--data", tmp_path, status=REFUSED)
    assert "input 'b' has 3 along axis 0, but Concat 'c' allows only 2" in result.stderr
