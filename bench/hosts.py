"""What the caller's side costs: a DLL under Wine, and eight threads that share a session.

Each sample is a new Python process that runs bench/timer.py. `scripts/test --full windows` installs
Wine and Python for Windows.
"""

import argparse
import pickle
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median

from bench import engines
from bench.__main__ import add_model_options, print_table, read_tensors
from bench.zoo import zoo
from tests.harness.wine import TARGET, windows_python

ROUNDS = 5
TIMER = Path(__file__).with_name("timer.py")


def measure(folder: Path) -> list[str]:
    """The columns are ratios of runs a second, within a round."""
    feeds = read_tensors(folder, "input")

    def rate(python: list[str], library: Path, threads: int, callers: int) -> float:
        request = pickle.dumps((str(library), feeds, threads, callers))
        done = subprocess.run([*python, TIMER], input=request, capture_output=True, check=True)
        return float(done.stdout)

    with tempfile.TemporaryDirectory() as scratch:
        linux, windows = Path(scratch, "m.so"), Path(scratch, "m.dll")
        engines.compile_model(folder / "model.onnx", linux, "--cpu=x86-64-v3")
        engines.compile_model(folder / "model.onnx", windows, "--cpu=x86-64-v3", TARGET)
        here, there = [sys.executable], windows_python()
        rounds = [
            (
                rate(there, windows, 2, 1) / rate(here, linux, 2, 1),
                rate(here, linux, 1, 8) / rate(here, linux, 1, 1),
            )
            for _ in range(ROUNDS)
        ]
    return [folder.name, *(f"{median(column):.2f}" for column in zip(*rounds, strict=True))]


def main() -> None:
    parser = argparse.ArgumentParser("scripts/bench hosts", description=__doc__)
    add_model_options(parser)
    arguments = parser.parse_args()
    rows = [measure(zoo.built(name, arguments.zoo)) for name in arguments.models]
    print_table("Hosts", ["Model", "Wine over Linux", "Eight callers over one"], rows)


if __name__ == "__main__":
    main()
