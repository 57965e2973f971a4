"""Check and time onnxcc on this machine's GPU, and write a report to send back."""

from __future__ import annotations

import argparse
import importlib.util
import json
import os
import re
import shutil
import sys
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from bench.kit.machine import KIT, Arrays, CommandError, Machine, output_of, stored_arrays
from bench.kit.operators import check_operators
from bench.zoo import seeded
from tests.harness.compare import Tolerance, difference

PARTS = ["models", "exact", "kernels", "pytorch", "cpu", "operators"]
FUNCTIONS = KIT / "functions.onnx"
Lines = Iterator[str]


class Model:
    """One of the kit's, with its weights and its inputs made."""

    def __init__(self, machine: Machine, name: str) -> None:
        self.folder = shutil.copytree(KIT / "models" / name, machine.scratch / name)
        self.recipe = json.loads((self.folder / "recipe.json").read_text())
        self.weights = {row[0]: seeded.weights(*row) for row in self.recipe["weights"]}
        with (self.folder / "weights.bin").open("wb") as file:
            file.writelines(array.tobytes() for array in self.weights.values())
        self.inputs = seeded.inputs(self.recipe["shapes"])
        self.arguments = [self.folder / "model.onnx", *machine.save_inputs(self.inputs)]

    def verdict_on(self, outputs: Arrays) -> str:
        allowed = Tolerance(of_largest=self.recipe["tolerance"])
        fault = difference(outputs, stored_arrays(self.folder / "expected.npz"), allowed)
        return f"WRONG: {fault}" if fault else "right"


def guarded(title: str, lines: Lines) -> Lines:
    """Whatever a driver or PyTorch does, the rest of the report is still wanted."""
    try:
        yield from lines
    except (CommandError, RuntimeError, ImportError, OSError) as error:
        yield f"- FAILED {title}: {error}"


class Survey:
    def __init__(self, machine: Machine) -> None:
        self.machine = machine
        self.peak: float | None = None

    def describe(self) -> Lines:
        machine, count = self.machine, 1 << 24
        cpu = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
        yield f"- {output_of(machine.compiler, '--version').strip()}"
        yield f"- CPU: {cpu[1] if cpu else 'unknown'}, {len(os.sched_getaffinity(0))} threads"
        copy = machine.bench(KIT / "copy.onnx", *machine.on_gpu, f"--dim=n={count}", "--profile")
        yield f"- GPU: {copy['gpu']}, {copy['gpu_kind']}"
        yield f"- Memory: {8e-6 * count / copy['launches'][0]['median_ms']:.0f} GB/s in a copy"
        self.peak = machine.peak_gflops(copy["gpu"])
        yield (
            f"- Peak: {self.peak:.0f} GFLOP/s of bare f32 multiply-adds"
            if self.peak
            else "- Peak: unknown; set VK_ICD_FILENAMES so that this GPU is Vulkan's first"
        )

    def models(self, model: Model) -> Lines:
        on_gpu = [*model.arguments, *self.machine.on_gpu]
        yield f"- Outputs: {model.verdict_on(self.machine.run(*on_gpu))}"
        times = self.machine.bench(*on_gpu)
        yield f"- onnxcc on the GPU: {times['median_ms']:.3f} ms"

    def exact(self, model: Model) -> Lines:
        count = sum(self.machine.exact_differences(*model.arguments))
        yield f"- --exact: {f'WRONG: {count} elements differ' if count else 'the same bits'}"

    def pytorch(self, model: Model) -> Lines:
        if "nodes" not in model.recipe or not importlib.util.find_spec("torch"):
            return
        from bench.kit.pytorch import device_name, time_network

        milliseconds, outputs = time_network(model.recipe, model.weights, model.inputs)
        yield f"- {device_name()}: {milliseconds:.3f} ms, {model.verdict_on(outputs)}"

    def cpu(self, model: Model) -> Lines:
        library, cores = model.folder / "model.so", len(os.sched_getaffinity(0))
        shapes = model.recipe["shapes"].items()
        fixed = [f"--shape={name}={'x'.join(map(str, shape))}" for name, shape in shapes]
        output_of(self.machine.compiler, model.arguments[0], "-o", library, *fixed)
        for threads in sorted({cores, *(1 << power for power in range(cores.bit_length()))}):
            times = self.machine.bench(library, *model.arguments[1:], f"--threads={threads}")
            yield f"- onnxcc on {threads} of the CPU's threads: {times['median_ms']:.3f} ms"

    def kernels(self, model: Model) -> Lines:
        profile = self.machine.bench(*model.arguments, *self.machine.on_gpu, "--profile")
        launches: dict[tuple[str, str], list[Any]] = defaultdict(list)
        for launch in profile["launches"]:
            launches[launch["kernel"], launch["schedule"]].append(launch)
        rows = [
            (sum(each["median_ms"] for each in group), name, group)
            for name, group in launches.items()
        ]
        yield from [
            "",
            "| Kernel | Schedule | Calls | ms | GFLOP/s | Of the peak |",
            "|---" * 6 + "|",
        ]
        for milliseconds, (kernel, schedule), group in sorted(rows, reverse=True):
            calls = sum(each["calls"] for each in group)
            work = sum((each["multiply_adds"] or 0) * each["calls"] for each in group)
            rate = 2e-6 * work / milliseconds if milliseconds else 0
            cells = [kernel, schedule, calls, f"{milliseconds:.3f}", f"{rate:.1f}" if rate else ""]
            cells.append(f"{rate / self.peak:.0%}" if rate and self.peak else "")
            yield f"| {' | '.join(map(str, cells))} |"
        yield ""

    def functions(self) -> Lines:
        random = np.random.RandomState(0)
        usual = random.standard_normal((2, 1 << 16)) * 4
        edges = np.meshgrid(*[[0, -0.0, 1, -3, np.inf, -np.inf, np.nan]] * 2)
        kinds: dict[str, Any] = {"Usual numbers": usual, "Zeros, infinities and NaN": edges}
        kinds["Subnormals, which a GPU without DenormPreserve flushes"] = usual * 1e-39
        names = json.loads(output_of(self.machine.compiler, "inspect", FUNCTIONS, "--json"))
        for kind, (x, z) in kinds.items():
            arrays = {"x": np.float32(x).ravel(), "z": np.float32(z).ravel()}
            counts = self.machine.exact_differences(FUNCTIONS, *self.machine.save_inputs(arrays))
            pairs = zip(names["outputs"], counts, strict=True)
            wrong = ", ".join(output["name"] for output, count in pairs if count)
            yield f"- {kind}: {f'WRONG in {wrong}' if wrong else 'the same bits'}"

    def report(self, options: argparse.Namespace) -> Lines:
        yield from ["# onnxcc on a GPU", ""]
        yield from guarded("the description", self.describe())
        if "exact" in options.parts:
            yield from ["", "## Functions with --exact", ""]
            yield from guarded("functions", self.functions())
        parts = [part for part in PARTS if part in options.parts and part != "operators"]
        for name in options.models if parts else []:
            yield from ["", f"## {name}", ""]
            model = Model(self.machine, name)
            for part in parts:
                yield from guarded(part, getattr(self, part)(model))
            shutil.rmtree(model.folder)
        if "operators" in options.parts:
            yield from ["", "## Operators", ""]
            yield from check_operators(self.machine, options.cases)


def main() -> None:
    names = sorted(path.name for path in (KIT / "models").iterdir())
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gpu", help="the GPU's number, or a part of its name")
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--models", nargs="+", choices=names, default=names)
    parser.add_argument(
        "--cases", default="", help="only the operators' cases with this in their name"
    )
    parser.add_argument("--report", type=Path, default=Path("report.md"))
    options = parser.parse_args()
    faults = 0
    with tempfile.TemporaryDirectory() as scratch, options.report.open("w", buffering=1) as report:
        for line in Survey(Machine(Path(scratch), options.gpu)).report(options):
            faults += "WRONG" in line or "FAILED" in line
            print(line.replace(scratch, "").replace(str(KIT), ""), file=report)
            if not line.startswith("|"):
                print(line, flush=True)
    print(f"\n{faults} faults. Please send back {options.report}.")
    sys.exit(1 if faults else 0)
