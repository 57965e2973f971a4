"""Time the field models on onnxcc and ONNX Runtime, on one thread, and print Markdown tables.

The engines take turns, as in scripts/bench. A model that was converted from an f32 export is also
timed against onnxcc on that export. Above 1, onnxcc on the model itself is the faster.
"""

import argparse
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from bench import engines
from bench.__main__ import OURS, Result, interleave, print_table, read_tensors
from bench.field import NAMES, RIVAL_SETTINGS, cases

RIVAL, F32 = "ONNX Runtime", "the f32 export"


@dataclass(frozen=True)
class Measured:
    results: dict[str, Result]  # By the shape of each data set's first input.
    compile_seconds: float
    library_bytes: int
    onnx_bytes: int


class Exports:
    """The libraries of the f32 exports, each of which serves several models."""

    def __init__(self, scratch: Path) -> None:
        self.scratch = scratch
        self.libraries: dict[Path, Path] = {}

    def library_for(self, folder: Path) -> Path | None:
        if not (folder / "f32.onnx").is_symlink():
            return None
        export = (folder / "f32.onnx").resolve()
        if export not in self.libraries:
            library = self.scratch / f"export{len(self.libraries)}.so"
            engines.compile_model(export, library)
            self.libraries[export] = library
        return self.libraries[export]


def measure(folder: Path, exports: Exports, seconds: float) -> Measured:
    model, export, results = folder / "model.onnx", exports.library_for(folder), {}
    with tempfile.TemporaryDirectory() as scratch:
        library = Path(scratch, "model.so")
        cost = engines.compile_model(model, library)
        for data in sorted(folder.glob("test_data_set_*")):
            feeds = read_tensors(folder, "input", data.name)
            runs = {(OURS, 1): engines.load_onnxcc(library, feeds, 1)}
            if fault := cases.fault_in(runs[OURS, 1](), data):
                raise RuntimeError(fault)
            runs[RIVAL, 1] = engines.load_onnxruntime(model, feeds, 1, RIVAL_SETTINGS)
            if export:
                runs[F32, 1] = engines.load_onnxcc(export, feeds, 1)
            shape = "x".join(map(str, next(iter(feeds.values())).shape))
            results[shape] = Result(cost, interleave(runs, seconds))
        return Measured(results, cost.seconds, library.stat().st_size, cases.onnx_bytes(folder))


def speed_cells(result: Result) -> list[str]:
    def milliseconds(engine: str) -> str:
        return f"{median(result.rounds[engine, 1]) * 1e3:.4g}"

    def against(engine: str) -> list[str]:
        if (engine, 1) not in result.rounds:
            return ["", ""]
        return [milliseconds(engine), f"{result.ratio((engine, 1), (OURS, 1)):.2f}"]

    return [milliseconds(OURS), *against(RIVAL), *against(F32)]


def print_speeds(models: dict[str, Measured]) -> None:
    header = ["Model", "First input", f"{OURS} (ms)", f"{RIVAL} (ms)", f"Against {RIVAL}"]
    rows = [
        [name, shape, *speed_cells(result)]
        for name, measured in models.items()
        for shape, result in measured.results.items()
    ]
    print_table("One thread", [*header, f"{OURS} on {F32} (ms)", f"Against {F32}"], rows)


def print_costs(models: dict[str, Measured]) -> None:
    header = ["Model", "Time (s)", "Library (MB)", "ONNX files (MB)", "Library over ONNX"]
    rows = [
        [name, f"{m.compile_seconds:.1f}"]
        + [f"{size / 1e6:.3f}" for size in (m.library_bytes, m.onnx_bytes)]
        + [f"{m.library_bytes / m.onnx_bytes:.2f}"]
        for name, m in models.items()
    ]
    print_table("Compiling", header, rows)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("scripts/bench-field", description=__doc__)
    add = parser.add_argument
    add("models", nargs="*", default=NAMES, metavar="NAME", help=f"default: {' '.join(NAMES)}")
    add("--seconds", type=float, default=3, help="time to spend on each data set (default: 3)")
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.models if name not in NAMES]:
        parser.error(f"{unknown[0]} is not one of: {' '.join(NAMES)}")
    return arguments


def main() -> int:
    arguments, models = parse_arguments(), {}
    with tempfile.TemporaryDirectory() as scratch:
        exports = Exports(Path(scratch))
        for name in arguments.models:
            print(f"{name}...", file=sys.stderr)
            try:
                models[name] = measure(cases.built(name), exports, arguments.seconds)
            except RuntimeError as error:
                print(f"**{name} is left out:** {error}\n")
    if models:
        print_speeds(models)
        print_costs(models)
    return int(models.keys() != set(arguments.models))


if __name__ == "__main__":
    sys.exit(main())
