"""A short run of the random graphs, and their judge. `python -m tests.fuzz` makes a long run."""

from collections import Counter

import numpy as np
import pytest

from tests.fuzz import boards, open_runs
from tests.fuzz.batch import Outcome, check_batch
from tests.fuzz.draft import Draft
from tests.fuzz.manner import BATCH, Manner
from tests.fuzz.truth import Truth
from tests.harness.rotation import rotation

# How many batches each target takes, and how many graphs of each.
SAMPLES = {
    "native": (6, BATCH),
    "c": (2, 10),
    "wasm": (2, BATCH),
    "vulkan": (1, 10),
    "webgpu": (1, 10),
}
FULL_BATCHES = 20


@pytest.mark.parametrize(
    ("target", "batch", "count"),
    [
        pytest.param(target, batch, count)
        if batch < batches
        else pytest.param(target, batch, BATCH, marks=pytest.mark.full)
        for target, (batches, count) in SAMPLES.items()
        for batch in range(FULL_BATCHES)
    ],
)
def test_random_graphs_pass(target, batch, count, tmp_path):
    first, outcome = (rotation() * FULL_BATCHES + batch) * BATCH, Outcome()
    check_batch(range(first, first + count), target, tmp_path, outcome)
    faults = [finding for finding in outcome.findings if not finding.is_refusal]
    assert not faults, "\n".join(map(str, faults))
    assert outcome.passed >= 0.8 * count


@pytest.mark.parametrize(
    "batch", [0, 1, *(pytest.param(n, marks=pytest.mark.full) for n in range(2, FULL_BATCHES))]
)
def test_open_graphs_pass_at_many_sizes(batch, tmp_path):
    first, tally = (rotation() * FULL_BATCHES + batch) * open_runs.BATCH, Counter()
    drawn = [open_runs.draw(seed) for seed in range(first, first + open_runs.BATCH)]
    assert open_runs.check_batch(drawn, tmp_path, tally) == []
    assert tally["runs"] > 2 * len(drawn)


@pytest.mark.no_sanitizer
@pytest.mark.parametrize(
    "number", [*range(8), *(pytest.param(n, marks=pytest.mark.full) for n in range(8, 100))]
)
def test_random_graphs_pass_on_boards(number, tmp_path):
    boards.check_seed(rotation() * 100 + number, tmp_path)


def convolved(fill):
    """The truth of a 3x3 convolution of noise whose top left corner holds `fill`."""
    d = Draft(0, Manner.of(0, "ref"))
    x = d.input(np.float32, [1, 8, 12, 12])
    d.feeds[x][..., :5, :5] = fill
    d.outputs = [d.apply("Conv", x, d.weights(np.float32, [4, 8, 3, 3], 0.1))]
    return Truth(d)


def is_excused(truth, position, change):
    (y,) = (output.copy() for output in truth.outputs)
    y[position] = change(y[position])
    with np.errstate(all="ignore"):
        return truth.judge([y]) is None


CORNER, FAR = (0, 0, 0, 0), (0, 0, 9, 9)


def test_an_outlier_loosens_only_the_outputs_that_read_it():
    truth = convolved(1e9)
    assert is_excused(truth, CORNER, lambda y: y + 1000)
    assert is_excused(truth, FAR, lambda y: y + 1e-6)
    assert not is_excused(truth, FAR, lambda y: y + 1e-3)


def test_a_sum_of_zeros_must_be_zero():
    assert not is_excused(convolved(0), CORNER, lambda y: 1e-30)


def test_a_nan_must_neither_spread_nor_vanish():
    truth = convolved(np.nan)
    assert is_excused(truth, CORNER, lambda y: y)
    assert not is_excused(truth, CORNER, lambda y: 0)
    assert not is_excused(truth, FAR, lambda y: np.nan)
