"""Prints the runs a second of one session. It needs only numpy, as it runs on Windows too."""

import pickle
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import onnxcc

SECONDS = 0.5


def main() -> None:
    library, feeds, threads, callers = pickle.load(sys.stdin.buffer)
    session = onnxcc.load(library, threads=threads)

    def count_runs(end: float) -> int:
        runs = 0
        while time.perf_counter() < end:
            session.run(None, feeds)
            runs += 1
        return runs

    def rate() -> float:
        start = time.perf_counter()
        runs = sum(pool.map(count_runs, [start + SECONDS] * callers))
        return runs / (time.perf_counter() - start)

    with ThreadPoolExecutor(callers) as pool:
        rate()  # Touches the weights and the workspaces.
        print(rate())


if __name__ == "__main__":
    main()
