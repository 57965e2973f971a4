"""`onnxcc bench`"""

import os

import pytest

from tests.cli.helpers import INPUTS, error, report, save, shapes
from tests.harness import noise, run_onnxcc


@pytest.mark.parametrize(
    ("options", "batch"),
    [([], 1), (["--dim", "batch=9"], 9), (["--shape", "x=4x3"], 4), (INPUTS[:2], 2)],
)
def test_bench(pair, options, batch):
    timed = report("bench", *pair, "--runs", "7", "--threads", "1", *options)
    assert shapes(timed["inputs"]) == {"x": [batch, 3], "bias": [3]}
    assert (timed["runs"], timed["threads"]) == (7, 1)
    assert 0 <= timed["min_ms"] <= timed["median_ms"] <= timed["p90_ms"]


def test_bench_reports_the_threads_that_ran():
    model = save("y = MatMul(x, w)", {"x": noise(256, 256)}, {"w": noise(256, 256)})
    printed = run_onnxcc("bench", model, "--threads", "3", "--runs", "2").stdout
    assert "2 runs on native with 3 threads" in printed
    assert report("bench", "pair.onnx", "--on", "ref")["runs"] >= 3


def test_a_trace_replaces_only_a_regular_file(folder):
    os.mkfifo("pipe")
    assert "not a regular file" in error("bench", "pair.onnx", "--trace", "pipe", status=2)
    assert (folder / "pipe").is_fifo()


@pytest.mark.parametrize("sizes", ["0../48", "48../48"])
def test_sizes_that_are_made_up_keep_their_step(sizes):
    stepped = ["pair.onnx", "--dim", f"batch={sizes}"]
    assert shapes(report("bench", *stepped, "--runs", "1")["inputs"])["x"] == [48, 3]
    flags = report("inspect", *stepped)["flags"]
    assert shapes(report("inspect", *stepped, *flags)["inputs"])["x"] == [48, 3]
