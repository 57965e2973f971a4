"""python -m tests.fuzz.open_runs FIRST COUNT: runs open graphs at many sizes, and prints faults.

The graphs of a batch share one library, compiled with no flags. In each run one of them takes other
sizes, while the rest keep their first, so that no graph hides behind another's fallback.
"""

import argparse
import itertools
import sys
import tempfile
import warnings
from collections import Counter
from pathlib import Path

import numpy as np
import onnx

import onnxcc
from tests.fuzz.open_graphs import OpenGraph, merge
from tests.harness import RefusedError, run_onnxcc, run_reference
from tests.harness.oracles import onnxruntime_session

BATCH = 10
TRIES, MOST_SIZES = 24, 8


def is_onnxruntimes(error):
    return "onnxruntime" in type(error).__module__


def draw(seed):
    """The seed's first graph that ONNX Runtime runs, with its runs at several sizes."""
    for attempt in itertools.count():
        graph, runs = OpenGraph(seed, attempt), []
        try:
            session = onnxruntime_session(graph.to_model())
            runs.append((feeds := graph.first_feeds(), session.run(None, feeds)))
        except Exception as error:
            if not is_onnxruntimes(error) and graph.outputs:
                raise
            continue
        for _ in range(TRIES):
            try:
                if len(runs) <= MOST_SIZES:
                    runs.append((feeds := graph.other_feeds(), session.run(None, feeds)))
            except Exception as error:
                if not is_onnxruntimes(error):
                    raise
        return graph, runs
    raise AssertionError


def agree(got, want):
    return all(
        a.shape == b.shape and np.allclose(a, b, 1e-4, 1e-4 * max(1, np.abs(b).max(initial=0)))
        for a, b in zip(got, want, strict=True)
    )


def onnx_allows(graph, feeds, want):
    try:
        with warnings.catch_warnings(action="ignore"):
            return agree(run_reference(graph.to_model(), feeds), want)
    except Exception:
        return False


def check_runs(session, drawn, tally):
    """Yields what is wrong."""
    firsts = {name: x for _, runs in drawn for name, x in runs[0][0].items()}
    for graph, runs in drawn:
        for feeds, want in runs:
            try:
                got = session.run([y.name for y in graph.outputs], firsts | feeds)
                fault = None if agree(got, want) else f"gives {[y.shape for y in got]}"
            except ValueError as error:
                fault = str(error)
            tally.update(runs=1, empty=any(0 in x.shape for x in feeds.values()))
            if fault and not onnx_allows(graph, feeds, want):
                tally.update(disputed=1)
            elif fault:
                operators = " ".join(node.op_type for node in graph.nodes)
                shapes, wanted = ([x.shape for x in arrays] for arrays in (feeds.values(), want))
                yield f"graph {graph.number} ({operators}) on {shapes}, for {wanted}: {fault}"
                break


def check_batch(drawn, folder, tally):
    """The faults. A batch that has any is tried again graph by graph."""
    model = folder / f"{drawn[0][0].number}_{len(drawn)}.onnx"
    onnx.save(merge([graph for graph, _ in drawn]), model)
    try:
        run_onnxcc(model, "-o", model.with_suffix(".so"))
        faults = list(check_runs(onnxcc.load(model.with_suffix(".so"), threads=1), drawn, tally))
    except (AssertionError, RefusedError) as error:
        faults = [str(error)]
    for path in folder.glob(f"{model.stem}.*"):
        if not faults or path != model:
            path.unlink()
    if not faults or len(drawn) == 1:
        return [f"{fault}\n  {model}" for fault in faults]
    alone = [fault for each in drawn for fault in check_batch([each], folder, Counter())]
    return alone or [f"{fault}\n  only in {model}" for fault in faults]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("first", type=int)
    parser.add_argument("count", type=int)
    arguments = parser.parse_args()
    seeds, tally = range(arguments.first, arguments.first + arguments.count), Counter()
    folder = Path(tempfile.mkdtemp(prefix="onnxcc-fuzz-"))
    for start in range(0, len(seeds), BATCH):
        faults = check_batch([draw(seed) for seed in seeds[start : start + BATCH]], folder, tally)
        tally.update(faults=len(faults))
        for fault in faults:
            print("FAULT:", fault, flush=True)
    print(
        f"{len(seeds)} graphs, {tally['runs']} runs ({tally['empty']} with an empty input), "
        f"{tally['disputed']} where onnx.reference disputes ONNX Runtime, {tally['faults']} faults"
    )
    if not any(folder.iterdir()):
        folder.rmdir()
    return bool(tally["faults"])


if __name__ == "__main__":
    sys.exit(main())
