"""Write the kit.

python -m bench.kit.pack WHEEL FOLDER
"""

from __future__ import annotations

import io
import json
import lzma
import math
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from bench.zoo import tolerance, zoo
from tests.cases import stored_cases
from tests.harness import make_model, read_tensors
from tests.models.test_zoo import zoo_model
from tests.refusals import read_refusals

ROOT = Path(__file__).parents[2]
TRAVELLING = [f"bench/kit/{name}.py" for name in ["machine", "operators", "pytorch", "run"]]
TRAVELLING += ["bench/zoo/seeded.py", "tests/harness/compare.py"]
# Their weights cannot be made from a seed, so only the small ones fit.
QUANTIZED = [name for name in zoo.QUANTIZED if name.startswith(("tiny_", "mobilenet"))]
FUNCTIONS = "Exp Log Sqrt Sigmoid Tanh Erf Sin Tan Atan Asinh Cosh Softplus Reciprocal"
DATA = "test_data_set_0"
PEAK = {"THREADS": 128, "GROUPS": 8192, "MULTIPLY_ADDS": 32768}


def plain(attribute: onnx.AttributeProto) -> Any:
    value = helper.get_attribute_value(attribute)
    if isinstance(value, onnx.TensorProto):
        array = numpy_helper.to_array(value)
        return [array.tolist(), array.dtype.name]
    return value.decode() if isinstance(value, bytes) else value


def move_weights_out(model: onnx.ModelProto) -> list[list[Any]]:
    """Points each seeded tensor into weights.bin, and lists them in that order."""
    rows, offset = [], 0
    for tensor in model.graph.initializer:
        if not tensor.doc_string:
            continue
        rows.append([tensor.name, *json.loads(tensor.doc_string), list(tensor.dims)])
        length = 4 * math.prod(tensor.dims)
        tensor.data_location = onnx.TensorProto.EXTERNAL
        for key, value in [("location", "weights.bin"), ("offset", offset), ("length", length)]:
            tensor.external_data.add(key=key, value=str(value))
        offset += length
    return rows


def plain_graph(graph: onnx.GraphProto) -> dict[str, Any]:
    """For pytorch.py, which cannot read an ONNX file."""
    stored = [tensor for tensor in graph.initializer if not tensor.external_data]
    constants = [helper.make_node("Constant", [], [each.name], value=each) for each in stored]
    nodes = [
        [node.op_type, [*node.input], [*node.output], {a.name: plain(a) for a in node.attribute}]
        for node in [*constants, *graph.node]
    ]
    return {"nodes": nodes, "outputs": [output.name for output in graph.output]}


def write_model(name: str, folder: Path) -> None:
    folder.mkdir(parents=True)
    whole = zoo_model(name)
    np.savez_compressed(folder / "expected.npz", *read_tensors(whole.with_name(DATA), "output"))
    recipe: dict[str, Any] = {"tolerance": tolerance(name), "weights": []}
    if name in QUANTIZED:
        model = onnx.load(whole)
    else:
        skeleton = (zoo.SKELETONS / f"{name}.onnx.xz").read_bytes()
        model = onnx.load_from_string(lzma.decompress(skeleton))
        recipe |= {"weights": move_weights_out(model)} | plain_graph(model.graph)
    (folder / "model.onnx").write_bytes(model.SerializeToString())
    (folder / "recipe.json").write_text(json.dumps(recipe | {"shapes": zoo.shapes_of(model)}))


def write_probes(kit: Path) -> None:
    calls = {name: f"{name}(x)" for name in FUNCTIONS.split()} | {"Mod": "Mod<fmod=1>(x, z)"}
    calls |= {name: f"{name}(x, z)" for name in ["Add", "Mul", "Div", "Pow"]}
    outputs = ", ".join(f"float[n] {name}" for name in calls)
    nodes = " ".join(f"{name} = {call}" for name, call in calls.items())
    text = f"(float[n] x, float[n] z) => ({outputs}) {{ {nodes} }}"
    onnx.save(make_model(text), kit / "functions.onnx")
    onnx.save(make_model("(float[n] x) => (float[n] y) { y = Neg(x) }"), kit / "copy.onnx")


def is_plain(value: Any) -> bool:
    """Whether an .npy file can hold it."""
    return isinstance(value, np.ndarray) and value.dtype.isbuiltin == 1 and value.dtype != object


def write_operators(path: Path) -> None:
    refused, index = read_refusals(), {}
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, stored in stored_cases().items():
            case, data = stored.case, stored.case.data_sets[0]
            if name in refused or name.startswith(("files/", "scale/")) or "_expanded" in name:
                continue
            outputs = read_tensors(data, "output")
            size = sum(file.stat().st_size for file in [case.model, *data.iterdir()])
            if not all(map(is_plain, outputs)) or size > 200_000:
                continue
            expected = io.BytesIO()
            np.savez(expected, *outputs)
            archive.writestr(f"{name}/expected.npz", expected.getvalue())
            for file in [case.model, *data.glob("input_*.pb")]:
                archive.write(file, f"{name}/{file.name}")
            operators = sorted({node.op_type for node in onnx.load(case.model).graph.node})
            index[name] = [operators, case.tolerance.rtol, case.tolerance.atol]
        archive.writestr("index.json", json.dumps(index))


def write_peak(kit: Path) -> None:
    here = Path(__file__).parent
    sizes = [f"-D{name}={size}" for name, size in PEAK.items()]
    shader = ["glslangValidator", "--quiet", "-V", *sizes, here / "peak.comp"]
    subprocess.run([*map(str, shader), "-o", kit / "peak.spv"], check=True)
    sources = [here / "peak.c", ROOT / "examples/vulkan/engine.c"]
    libraries = ["-lvulkan", "-l:libjansson.a"]
    subprocess.run(["cc", f"-I{ROOT}", *sources, *libraries, "-o", kit / "peak"], check=True)
    (kit / "peak.bin").touch()
    plan = {
        "format": "onnxcc-plan",
        "version": 1,
        "module": {"file": "peak.spv", "bytes": (kit / "peak.spv").stat().st_size},
        "weights": {"file": "peak.bin", "bytes": 0},
        "buffers": [{"kind": "input", "bytes": 32}],
        "inputs": [{"name": "sink", "bytes": 32, "buffer": 0}],
        "kernels": [{"entry": "main", "bindings": ["read_write"]}],
        "launches": [{"kernel": 0, "buffers": [0]}],
        "dispatches": [{"launch": 0, "groups": [PEAK["GROUPS"], 1, 1]}],
        "multiply_adds": math.prod(PEAK.values()),
    }
    (kit / "peak.json").write_text(json.dumps(plan))


def pack(wheel: Path, kit: Path) -> None:
    kit.mkdir(parents=True)
    for file in [wheel, ROOT / "bench/kit/README.txt", ROOT / "LICENSE"]:
        shutil.copy(file, kit)
    for name in TRAVELLING:
        (kit / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, kit / name)
        for package in Path(name).parents[:-1]:
            (kit / package / "__init__.py").touch()
    (kit / "run.py").write_text("from bench.kit.run import main\n\nmain()\n")
    for name in zoo.FLOAT + QUANTIZED:
        write_model(name, kit / "models" / name)
    write_probes(kit)
    write_operators(kit / "operators.zip")
    write_peak(kit)


if __name__ == "__main__":
    pack(*map(Path, sys.argv[1:3]))
