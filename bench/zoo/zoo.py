"""Build the benchmark models: real exported graphs with seeded weights.

Needs numpy, onnx and onnxruntime (and sympy, for its quantizer). Writes the ONNX test layout,
OUTDIR/NAME/model.onnx and test_data_set_0/, with ONNX Runtime's outputs as the expected ones.
NAME_int8 is NAME after static per-channel QDQ quantization; NAME_dyn8 after dynamic quantization.

    python -m bench.zoo.zoo OUTDIR [NAME ...]
"""

from __future__ import annotations

import json
import lzma
import sys
from pathlib import Path
from typing import Any

import onnx
import onnxruntime as ort
from numpy.typing import NDArray
from onnx import numpy_helper

from bench.zoo import seeded

SKELETONS = Path(__file__).parent / "skeletons"
FLOAT = sorted(path.name.split(".")[0] for path in SKELETONS.glob("*.onnx.xz"))
QUANTIZED = [
    "mobilenetv2_int8",
    "resnet50_int8",
    "minilm_dyn8",
    "tiny_keywords_int8",
    "tiny_resnet_int8",
    "tiny_person_int8",
    "tiny_anomaly_int8",
]
Feeds = dict[str, NDArray[Any]]

ort.set_default_logger_severity(3)


def with_weights(skeleton: onnx.ModelProto) -> onnx.ModelProto:
    """A copy in which each described initializer holds normal values seeded by its name."""
    model = onnx.ModelProto()
    model.CopyFrom(skeleton)
    for tensor in model.graph.initializer:
        if tensor.doc_string:
            mean, spread = json.loads(tensor.doc_string)
            tensor.raw_data = seeded.weights(tensor.name, mean, spread, tensor.dims).tobytes()
            tensor.ClearField("doc_string")
    return model


def shapes_of(model: onnx.ModelProto) -> Any:
    """Those of the inputs in the benchmark, which the model's metadata records."""
    return json.loads(next(p.value for p in model.metadata_props if p.key == "shapes"))


def feeds(model: onnx.ModelProto, seed: int = 0) -> Feeds:
    return seeded.inputs(shapes_of(model), seed)


class Samples:
    """Calibration inputs for the static quantizer."""

    def __init__(self, model: onnx.ModelProto) -> None:
        self.rest = [feeds(model, seed) for seed in range(4)]

    def get_next(self) -> Feeds | None:
        return self.rest.pop() if self.rest else None


def quantize(path: Path, model: onnx.ModelProto, scheme: str) -> None:
    from onnxruntime import quantization

    if scheme == "dyn8":
        quantization.quantize_dynamic(path, path)
    else:
        quantization.quantize_static(path, path, Samples(model), per_channel=True)


def build(name: str, folder: Path, skeletons: Path = SKELETONS) -> Path:
    base, _, scheme = name.rpartition("_") if name.endswith(("_int8", "_dyn8")) else (name, "", "")
    skeleton = lzma.decompress((skeletons / f"{base}.onnx.xz").read_bytes())
    model = with_weights(onnx.load_from_string(skeleton))
    if scheme and model.opset_import[0].version < 13:  # Per-channel QDQ needs opset 13.
        model = onnx.version_converter.convert_version(model, 13)
    data = folder / name / "test_data_set_0"
    data.mkdir(parents=True, exist_ok=True)
    path = data.parent / "model.onnx"
    onnx.save(model, path)
    if scheme:
        quantize(path, model, scheme)

    options = ort.SessionOptions()  # Unoptimized: fused int8 kernels saturate on plain AVX2.
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = ort.InferenceSession(path, options)
    inputs = feeds(model)
    names = [output.name for output in session.get_outputs()]
    outputs = dict(zip(names, session.run(None, inputs), strict=True))
    for kind, tensors in (("input", inputs), ("output", outputs)):
        for index, (key, value) in enumerate(tensors.items()):
            onnx.save_tensor(numpy_helper.from_array(value, key), data / f"{kind}_{index}.pb")
    return data.parent


def built(name: str, folder: Path) -> Path:
    """The model's folder, which is built if it is not there."""
    is_there = (folder / name / "test_data_set_0" / "output_0.pb").exists()
    if not is_there and name not in FLOAT + QUANTIZED:
        sys.exit(f"{name} is not in {folder}, nor one of: {' '.join(FLOAT + QUANTIZED)}")
    return folder / name if is_there else build(name, folder)


if __name__ == "__main__":
    for wanted in sys.argv[2:] or FLOAT + QUANTIZED:
        print(build(wanted, Path(sys.argv[1])), flush=True)
