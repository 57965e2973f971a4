"""Write a field model in ONNX's test layout, with its truth and its limits."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
import onnxruntime

from bench.field import as_array, distance
from bench.zoo.zoo import Feeds
from tests.harness import write_tensors

LEAST_LIMIT = 1e-4
MARGIN = 1.5  # Over the distance of ONNX Runtime, with its defaults, on the same file.


@dataclass(frozen=True)
class Deployment:
    """A model, the inputs that its callers give, and the float model that it was converted from."""

    model: Path | onnx.ModelProto
    feeds: Sequence[Feeds]
    original: Path | None = None
    is_chaotic: bool = False  # Rounding changes its samples, so only a listener can judge them.


def run(model: Path, all_feeds: Sequence[Feeds], optimized: bool) -> list[Feeds]:
    """ONNX Runtime's outputs, by name."""
    options = onnxruntime.SessionOptions()
    if not optimized:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(model, options)
    names = [output.name for output in session.get_outputs()]
    results = (map(as_array, session.run(None, feeds)) for feeds in all_feeds)
    return [dict(zip(names, outputs, strict=True)) for outputs in results]


def place(model: Path | onnx.ModelProto, path: Path) -> None:
    if isinstance(model, onnx.ModelProto):
        onnx.save(model, path)
        return
    for source in model.parent.glob(f"{model.name}*"):  # With its external data.
        link = path if source == model else path.with_name(source.name)
        link.unlink(missing_ok=True)
        link.hardlink_to(source.resolve())


def limit_of(name: str, rivals: list[Feeds], truths: list[Feeds]) -> float:
    if truths[0][name].dtype.kind != "f":
        return 0
    pairs = zip(rivals, truths, strict=True)
    return max(LEAST_LIMIT, *(MARGIN * distance(got[name], want[name]) for got, want in pairs))


def write(deployment: Deployment, folder: Path) -> None:
    folder.mkdir(exist_ok=True)
    model, original = folder / "model.onnx", folder / "f32.onnx"
    place(deployment.model, model)
    original.unlink(missing_ok=True)
    if deployment.original:
        original.symlink_to(os.path.relpath(deployment.original, folder))

    truths = run(deployment.original or model, deployment.feeds, optimized=False)
    rivals = run(model, deployment.feeds, optimized=True)
    names = list(rivals[0])
    for number, (feeds, truth) in enumerate(zip(deployment.feeds, truths, strict=True)):
        data = folder / f"test_data_set_{number}"
        write_tensors(data, "input", feeds)
        write_tensors(data, "output", {name: truth[name] for name in names})
    limits = [np.inf if deployment.is_chaotic else limit_of(name, rivals, truths) for name in names]
    np.savetxt(folder / "limits.txt", limits, "%.3g")  # Last, so it shows that the folder is whole.
