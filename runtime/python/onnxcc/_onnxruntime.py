"""ONNX Runtime for `onnxcc verify --against`: _onnxruntime.py [--plain] MODEL FOLDER"""

import sys
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from numpy.typing import NDArray


def load(path: Path) -> NDArray[Any]:
    array: NDArray[Any] = np.load(path)
    return array.astype(object) if array.dtype.kind == "U" else array


def plain(output: Any, labels: Path) -> NDArray[Any]:
    """A ZipMap's dictionaries become a matrix, with a column for each label."""
    if isinstance(output, list):
        keys = np.load(labels).tolist()
        return np.array([[row[key] for key in keys] for row in output], np.float32)
    return np.asarray(output, str if output.dtype.hasobject else None)


def main() -> None:
    *flags, model, folder = sys.argv[1:]
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    if "--plain" in flags:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    feeds = {
        value.name: load(Path(folder, f"input_{number}.npy"))
        for number, value in enumerate(session.get_inputs())
    }
    for number, output in enumerate(session.run(None, feeds)):
        labels = Path(folder, f"labels_{number}.npy")
        np.save(Path(folder, f"output_{number}.npy"), plain(output, labels))


if __name__ == "__main__":
    main()
