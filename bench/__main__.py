"""Time the zoo on onnxcc, ONNX Runtime and OpenVINO, and print Markdown tables.

A shared machine drifts, so the engines take turns in one process, and each ratio is the median of
the ratios within a round. Above 1, onnxcc is the faster.
"""

import argparse
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from statistics import geometric_mean, median

import numpy as np
import onnx
from onnx import numpy_helper

from bench import engines
from bench.chart import draw_ratios
from bench.engines import RIVALS, CompileCost, Run
from bench.zoo import is_quantized, tolerance, zoo

OURS = "onnxcc"
TURN_SECONDS = 0.03
LEAST_ROUNDS = 5

Entrant = tuple[str, int]  # An engine and its number of threads.


@dataclass(frozen=True)
class Result:
    cost: CompileCost
    rounds: dict[Entrant, list[float]]

    def ratio(self, slow: Entrant, fast: Entrant) -> float:
        return median(a / b for a, b in zip(self.rounds[slow], self.rounds[fast], strict=True))

    def against_the_faster(self, threads: int) -> float:
        return min(self.ratio((rival, threads), (OURS, threads)) for rival in RIVALS)


def read_tensors(folder: Path, kind: str, data_set: str = "test_data_set_0") -> zoo.Feeds:
    paths = sorted((folder / data_set).glob(f"{kind}_*.pb"))
    return {t.name: numpy_helper.to_array(t).copy() for t in map(onnx.load_tensor, paths)}


def check_outputs(engine: str, run: Run, folder: Path) -> None:
    for got, (name, want) in zip(run(), read_tensors(folder, "output").items(), strict=True):
        if (got.dtype, got.shape) != (want.dtype, want.shape):
            raise RuntimeError(f"{engine} gives {name} as {got.dtype}{list(got.shape)}")
        error = np.abs(got - want).max() / np.abs(want).max()
        message = f"{engine} has {name} wrong by {error:.1e} of its largest value"
        # Without VNNI the rivals' integer sums saturate. They are timed as they are.
        if is_quantized(folder.name) and engine != OURS:
            print(message, file=sys.stderr)
        elif not error <= tolerance(folder.name):
            raise RuntimeError(message)


def take_turn(run: Run) -> float:
    """The median time of a short burst of runs, which hides the first one's cold caches."""
    engines.wait_until_idle()
    times: list[float] = []
    end = time.perf_counter() + TURN_SECONDS
    while (start := time.perf_counter()) < end or not times:
        run()
        times.append(time.perf_counter() - start)
    return median(times)


def interleave(runs: dict[Entrant, Run], seconds: float) -> dict[Entrant, list[float]]:
    rounds: dict[Entrant, list[float]] = {entrant: [] for entrant in runs}
    order = list(runs)
    end = time.perf_counter() + seconds
    while time.perf_counter() < end or len(rounds[order[0]]) < LEAST_ROUNDS:
        for entrant in order:
            rounds[entrant].append(take_turn(runs[entrant]))
        order.append(order.pop(0))
    return rounds


def measure(folder: Path, thread_counts: list[int], seconds: float) -> Result:
    model, feeds = folder / "model.onnx", read_tensors(folder, "input")
    with tempfile.TemporaryDirectory() as scratch:
        library = Path(scratch) / "model.so"
        cost = engines.compile_model(model, library)
        runs = {}
        for threads in thread_counts:
            runs[OURS, threads] = engines.load_onnxcc(library, feeds, threads)
            for rival, load in RIVALS.items():
                runs[rival, threads] = load(model, feeds, threads)
        for (engine, _), run in runs.items():
            check_outputs(engine, run, folder)
        return Result(cost, interleave(runs, seconds))


def print_table(title: str, header: list[str], rows: list[list[str]]) -> None:
    print(f"### {title}\n")
    for row in [header, ["---"] + ["---:"] * (len(header) - 1), *rows]:
        print("| " + " | ".join(row) + " |")
    print()


def name_threads(threads: int) -> str:
    return "One thread" if threads == 1 else f"{threads} threads"


def print_speeds(results: dict[str, Result], threads: int) -> None:
    names = [OURS, *RIVALS]
    ratios = {
        model: [result.ratio((rival, threads), (OURS, threads)) for rival in RIVALS]
        + [result.against_the_faster(threads)]
        for model, result in results.items()
    }
    rows = [
        [model]
        + [f"{median(result.rounds[name, threads]) * 1e3:.3f}" for name in names]
        + [f"{ratio:.2f}" for ratio in ratios[model]]
        for model, result in results.items()
    ]
    means = [f"**{geometric_mean(column):.2f}**" for column in zip(*ratios.values(), strict=True)]
    rows.append(["**Geometric mean**"] + [""] * len(names) + means)
    against = [f"Against {name}" for name in [*RIVALS, "the faster"]]
    print_table(name_threads(threads), ["Model", *(f"{n} (ms)" for n in names), *against], rows)


def write_chart(results: dict[str, Result], thread_counts: list[int], path: Path) -> None:
    rows = {name: list(map(r.against_the_faster, thread_counts)) for name, r in results.items()}
    title = f"Speed of {OURS} over that of the faster of {' and '.join(RIVALS)}"
    path.write_text(draw_ratios(title, list(map(name_threads, thread_counts)), rows))


def print_costs(results: dict[str, Result]) -> None:
    rows = [
        [name, f"{r.cost.seconds:.1f}", f"{r.cost.megabytes:.0f}"] for name, r in results.items()
    ]
    print_table("Compiling", ["Model", "Time (s)", "Peak memory (MiB)"], rows)


def add_model_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--zoo", type=Path, default=Path(".cache/zoo"), help="folder of the built models")
    add("--models", nargs="+", default=zoo.FLOAT, metavar="NAME", help="of the zoo, or that folder")
    quantized = "the quantized models, in place of the float ones"
    add("--quantized", dest="models", action="store_const", const=zoo.QUANTIZED, help=quantized)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("scripts/bench", description=__doc__)
    add = parser.add_argument
    add_model_options(parser)
    add("--threads", nargs="+", type=int, default=[1, 2], metavar="N", help="default: 1 2")
    add("--seconds", type=float, default=10, help="time to spend on each model (default: 10)")
    add("--chart", type=Path, metavar="FILE.svg", help="draw the ratios too")
    return parser.parse_args()


def main() -> int:
    arguments = parse_arguments()
    results, failed = {}, False
    for name in arguments.models:
        print(f"{name}...", file=sys.stderr)
        folder = zoo.built(name, arguments.zoo)
        try:
            results[name] = measure(folder, arguments.threads, arguments.seconds)
        except RuntimeError as error:
            print(f"**{name} is left out:** {error}\n")
            failed = True
    if results:
        for threads in arguments.threads:
            print_speeds(results, threads)
        print_costs(results)
        if arguments.chart:
            write_chart(results, arguments.threads, arguments.chart)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
