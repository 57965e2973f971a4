"""Time single operators and short patterns on onnxcc and ONNX Runtime, on one thread.

Both are called from Python and take turns, and their outputs are compared. A ratio is the median,
over the rounds, of ONNX Runtime's CPU time over onnxcc's. Above 1, onnxcc is the faster.
"""

import argparse
import re
import resource
import signal
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from statistics import geometric_mean, median
from typing import Any

import numpy as np
import onnxruntime

import onnxcc
from bench.cliffs.builders import Array, f16, f64
from bench.cliffs.cases import CASES
from bench.cliffs.unseen import UNSEEN

ROUNDS = 7
MOST_SECONDS, MOST_BYTES = 90, 5 << 30


@dataclass(frozen=True)
class Result:
    ours: float
    theirs: float
    ratio: float
    difference: str  # Empty if the outputs agree.


def cpu_time(run: Callable[[], object], count: int) -> float:
    start = time.process_time()
    for _ in range(count):
        run()
    return (time.process_time() - start) / count


def difference_of(got: Array, want: Array) -> str:
    if got.shape != want.shape:
        return f"has the shape {got.shape}, not {want.shape}"
    wide = want.astype(f64)
    error = np.abs(wide - got).max(initial=0) / np.abs(wide).max(initial=1e-30)
    return "" if error <= (5e-3 if want.dtype == f16 else 1e-3) else f"differs by {error:.1e}"


def measure(name: str, seconds: float) -> Result:
    """Runs in a process of its own, which the limits end."""
    resource.setrlimit(resource.RLIMIT_AS, (MOST_BYTES, MOST_BYTES))
    signal.alarm(MOST_SECONDS)
    case = (CASES | UNSEEN)[name]()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.log_severity_level = 4
    theirs = onnxruntime.InferenceSession(case.model.SerializeToString(), options)
    ours = onnxcc.compile(case.model, threads=1)
    runs: list[Callable[[], Any]] = [
        lambda: ours.run(None, case.feeds),
        lambda: theirs.run(None, case.feeds),
    ]
    difference = max(map(difference_of, runs[0](), runs[1]()))
    counts = [max(1, int(seconds / (2 * ROUNDS) / max(cpu_time(run, 1), 1e-6))) for run in runs]
    rounds = [list(map(cpu_time, runs, counts)) for _ in range(ROUNDS)]
    our_time, their_time = map(median, zip(*rounds, strict=True))
    return Result(our_time, their_time, median(b / a for a, b in rounds), difference)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("scripts/bench cliffs", description=__doc__)
    add = parser.add_argument
    add("patterns", nargs="*", default=[""], metavar="REGEX", help="of the cases' names")
    add("--unseen", action="store_true", help="the cases that had no part in the tuning")
    add("--seconds", type=float, default=0.3, help="time to spend on each case (default: 0.3)")
    return parser.parse_args()


def main() -> int:
    arguments, ratios = parse_arguments(), {}
    cases = UNSEEN if arguments.unseen else CASES
    names = [name for name in cases if re.search("|".join(arguments.patterns), name)]
    print("| Case | onnxcc (ms) | ONNX Runtime (ms) | Ratio |\n| --- | ---: | ---: | ---: |")
    for name in names:
        try:
            with ProcessPoolExecutor(1) as child:
                r = child.submit(measure, name, arguments.seconds).result()
        except Exception as error:
            print(f"| {name} | | | {error} |", flush=True)
            continue
        ratios[name] = r.ratio
        times = f"{r.ours * 1e3:.3f} | {r.theirs * 1e3:.3f}"
        print(f"| {name} | {times} | {r.ratio:.2f} {r.difference} |", flush=True)
    if ratios:
        worst, slower = min(ratios, key=ratios.__getitem__), sum(r < 1 for r in ratios.values())
        print(f"\nGeometric mean {geometric_mean(ratios.values()):.2f}", end=", ")
        print(f"worst {ratios[worst]:.2f} ({worst}), slower in {slower} of {len(ratios)}")
    return int(len(ratios) < len(names))


if __name__ == "__main__":
    sys.exit(main())
