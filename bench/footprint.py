"""Peak memory, and the time from loading to a first result, on onnxcc and ONNX Runtime.

Each sample is a new process on one thread, which has imported both engines and read the inputs.
"""

import argparse
import multiprocessing
import re
import tempfile
import time
from itertools import pairwise
from pathlib import Path
from statistics import median

from bench import engines
from bench.__main__ import add_model_options, print_table, read_tensors
from bench.zoo import zoo

SAMPLES = 7


def mebibytes(field: str) -> float:
    return int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1024


def sample(model: Path, feeds: zoo.Feeds) -> tuple[float, float]:
    """The growth of the resident set at its peak, and the start's seconds beyond a steady run."""
    load = engines.load_onnxcc if model.suffix == ".so" else engines.load_onnxruntime
    Path("/proc/self/clear_refs").write_text("5")  # Forgets the peak so far.
    before = mebibytes("VmRSS")
    marks = [time.perf_counter()]
    run = load(model, feeds, 1)
    for _ in range(4):
        run()
        marks.append(time.perf_counter())
    first, *steady = (end - start for start, end in pairwise(marks))
    return mebibytes("VmHWM") - before, first - median(steady)


def measure(folder: Path) -> list[str]:
    feeds = read_tensors(folder, "input")
    processes = multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1)
    with processes, tempfile.TemporaryDirectory() as scratch:
        models = [Path(scratch, "model.so"), folder / "model.onnx"]
        engines.compile_model(models[1], models[0])
        samples = [processes.apply(sample, (model, feeds)) for model in models * SAMPLES]
    memory, start = ([median(s[i] for s in samples[e::2]) for e in (0, 1)] for i in (0, 1))
    return [
        folder.name,
        *(f"{size:.1f}" for size in memory),
        *(f"{seconds * 1e3:.1f}" for seconds in start),
        f"{start[0] / start[1]:.2f}",
    ]


def main() -> None:
    parser = argparse.ArgumentParser("scripts/bench footprint", description=__doc__)
    add_model_options(parser)
    arguments = parser.parse_args()
    rows = [measure(zoo.built(name, arguments.zoo)) for name in arguments.models]
    columns = [f"{name} ({unit})" for unit in ["MiB", "ms"] for name in ["onnxcc", "ONNX Runtime"]]
    print_table("Memory and start", ["Model", *columns, "Share of its start"], rows)


if __name__ == "__main__":
    main()
