"""`onnxcc inspect`"""

import json
import shlex
import subprocess

import pytest

from tests.cli.helpers import PAIR, error, report, save, shapes
from tests.harness import COMPILER, make_model, noise, run_onnxcc

HOSTILE = "a\x1b[2J\"*/\\ '$(b)'\u202e\n"


def test_inspect_an_onnx_file():
    model = save(
        "(float[batch,4] x) => (float[7] y) { [product] p = MatMul(x, w)  y = Relu(p) }",
        constants={"w": noise(4, 16)},
    )
    free, fixed = report("inspect", model), report("inspect", model, "--dim", "batch=5")
    assert free["inputs"] == [
        {"name": "x", "type": "f32", "shape": ["batch", 4], "min": [0, 4], "max": [None, 4]}
    ]
    assert (shapes(free["outputs"]), shapes(fixed["outputs"])) == (
        {"y": ["batch", 16]},
        {"y": [5, 16]},
    )
    assert (free["flags"], fixed["flags"]) == (["--dim", "batch=1"], [])
    assert free["operators"] == {"MatMul": 1, "Relu": 1}
    assert (free["workspace_bytes"], fixed["workspace_bytes"] >= 0) == (None, True)
    assert (fixed["weight_bytes"] >= 4 * 16 * 4, fixed["multiply_adds"]) == (True, 5 * 4 * 16)
    assert free["multiply_adds"] is None
    (launch,) = fixed["launches"]
    assert "product" in " ".join(launch["nodes"])

    text = run_onnxcc("inspect", model, "--dim", "batch=5").stdout
    assert [
        part for part in ("f32 [5, 16]", launch["schedule"], "product") if part not in text
    ] == []


@pytest.mark.parametrize("options", [[], ["--dim", "batch=2"], ["--dim", "batch=1..8"]])
def test_a_library_and_its_source_agree(options):
    run_onnxcc("pair.onnx", "-o", "pair.so", *options)
    library, source = report("inspect", "pair.so"), report("inspect", "pair.onnx", *options)
    assert library == {key: source[key] for key in library}
    assert "a compiled library" in run_onnxcc("inspect", "pair.so").stdout


def test_text_from_a_model_stays_text(folder):
    model = make_model(PAIR)
    model.producer_name = model.graph.node[0].name = HOSTILE
    model.graph.input[0].name = model.graph.node[0].input[0] = HOSTILE
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_param = f"past + {HOSTILE}=1"
    (folder / "pair.onnx").write_bytes(
        model.SerializeToString().replace(b"rectify", b"rect\xff\xc3y")
    )
    assert report("inspect", "pair.onnx")["inputs"][0]["name"] == HOSTILE

    text = run_onnxcc("inspect", "pair.onnx").stdout
    texts = [text, error("run", "pair.onnx", status=2)]
    texts += [run_onnxcc("pair.onnx", "--dump", stage).stdout for stage in ("import", "kernels")]
    assert not {"\x1b", "\u202e"} & set("".join(texts))

    flags = next(line for line in text.split("\n") if line.startswith("  --dim"))
    command = f"{shlex.quote(str(COMPILER))} inspect pair.onnx --json {flags}"
    pasted = json.loads(subprocess.check_output(["bash", "-c", command]))
    assert shapes(pasted["outputs"]) == {"positive": [1, 3]}


def test_files_that_are_not_compiled_models(folder):
    run_onnxcc("pair.onnx", "-o", "pair.so")
    whole = (folder / "pair.so").read_bytes()
    for data, message in [
        (b"", "not a shared library"),
        (whole[: len(whole) // 2], "truncated"),
        (whole.replace(b"onnxcc_describe", b"others_describe"), "not compiled by onnxcc"),
    ]:
        (folder / "broken.so").write_bytes(data)
        assert message in error("inspect", "broken.so", status=3)
