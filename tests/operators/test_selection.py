"""Sorting, compaction, suppression and scatters, at sizes beyond one task."""

import numpy as np
import pytest

from tests.harness import EXACT, noise
from tests.operators.sweeps import call, first_and_full, refusal


def test_top_k_with_many_ties(check):
    nodes = """
        a, i = TopK(x, few)  b, j = TopK<largest=0>(x, many)  c, k = TopK<axis=0>(x, two)
        d, l = TopK(x, none)
    """
    x = (40 * noise(3, 1500)).round()
    check(nodes, {"x": x}, {"few": [7], "many": [1100], "two": [2], "none": [0]}, tolerance=EXACT)


def test_top_k_of_rows_that_mislead_its_bound(check):
    ramp = np.arange(700, dtype=np.float32) - 300
    rows = [ramp, -ramp, 0 * ramp, ramp % 16, np.where(ramp % 16 == 3, ramp, -1000), noise(700)]
    nodes = "a, i = TopK(x, one)  b, j = TopK(x, few)  c, k = TopK<largest=0>(x, many)"
    check(nodes, {"x": np.stack(rows)}, {"one": [1], "few": [17], "many": [320]}, tolerance=EXACT)


@pytest.mark.full
def test_sorting_a_hundred_thousand(check):
    check("y, i = TopK(x, n)", {"x": noise(100_000)}, {"n": [100_000]}, tolerance=EXACT)


def test_order_of_extreme_values(check):
    x = np.float32([0, np.inf, -0.0, np.nan, -np.inf, 0, -np.nan, 1e-30])
    wide = np.int64([1 << 32, -1, (1 << 31) + 1, -(1 << 63), 1 << 31, (1 << 63) - 1, 5, -1, 0])
    inputs = {"x": x, "wide": wide, "unsigned": wide.view(np.uint64)}
    nodes = "".join(call("TopK", f"{n}, k", f"v{n}, i{n}", largest=0) for n in inputs)
    want = [np.argsort(value, kind="stable")[:8] for value in inputs.values()]
    check(nodes, inputs, {"k": [8]}, outputs=[f"i{name}" for name in inputs], want=want)


@pytest.mark.parametrize("share", [0, 0.3])
def test_non_zero_and_compress(check, share):
    x = noise(3, 50, 7) * (np.random.RandomState(0).rand(3, 50, 7) < share)
    nodes = "at = NonZero(x)  keep = Cast<to=9>(flags)  y = Compress<axis=1>(x, keep)"
    check(nodes, {"x": x, "flags": x[0, :, 0]}, tolerance=EXACT)


@pytest.mark.parametrize(("axis", "ordered"), first_and_full((None, 0), (0, 1)))
def test_unique(check, axis, ordered):
    node = call("Unique", "x", "y, first, inverse, counts", axis=axis, sorted=ordered)
    check(node, {"x": noise(600, 2, dtype=np.int64)})


@pytest.mark.parametrize(("most", "least"), first_and_full((40, "least"), (1 << 62, "")))
def test_suppression_over_several_blocks(check, most, least):
    inputs = {"boxes": noise(2, 300, 4), "scores": (8 * noise(2, 3, 300)).round()}
    node = f"y = NonMaxSuppression(boxes, scores, most, overlap{least and ', least'})"
    check(node, inputs, {"most": [most], "overlap": [0.3], "least": [-2.0]})


def test_scatters_apply_repeated_updates_in_order(check):
    nodes = "".join(
        call("ScatterND", "x, rows, slices", f"a{r}", reduction=r)
        + call("ScatterElements", "x, at, elements", f"b{r}", reduction=r, axis=1)
        for r in ("none", "add", "min")
    )
    inputs = {"x": noise(10, 300), "rows": noise(30, 1, dtype=np.int64), "slices": noise(30, 300)}
    inputs |= {"at": noise(7, 40, dtype=np.int32), "elements": noise(7, 40)}
    check(nodes, inputs, tolerance=EXACT)


@pytest.mark.parametrize(
    ("node", "cause"),
    [
        ("y = ScatterElements(x, i, x)", "index out of range"),
        ("y = TensorScatter<axis=1>(x, x, start)", "index out of range"),
        ("y, z = TopK(x, k)", "K is out of range"),
    ],
)
def test_what_would_leave_a_buffer_is_refused(tmp_path, node, cause):
    inputs = {"x": noise(1, 2), "i": np.int64([[0, 1]]), "start": np.int64([-1])}
    assert cause in refusal(tmp_path, node, inputs, {"k": [3]}, opset=24)


@pytest.mark.parametrize(
    ("attributes", "image", "block", "count"),
    [
        ("strides=[2,1], dilations=[1,2], pads=[1,0,1,2]", [7, 5], [3, 2], 20),
        ("pads=[1,1,1,1]", [9, 20], [3, 3], 180),
        ("strides=[4,4]", [9, 22], [4, 4], 10),
        ("strides=[3,5], pads=[3,0,3,1]", [12, 19], [7, 2], 16),
        ("strides=[2,1], dilations=[2,1]", [9, 4], [2, 4], 4),
        ("strides=[1,2,1]", [4, 6, 5], [2, 3, 2], 24),
    ],
)
def test_overlapping_blocks_become_an_image(check, attributes, image, block, count):
    x = noise(2, 3 * np.prod(block), count)
    check(f"y = Col2Im<{attributes}>(x, image, block)", {"x": x}, {"image": image, "block": block})


@pytest.mark.full
def test_determinants_need_pivots(check):
    x = noise(3, 9, 9)
    x[0, 0, 0] = x[1, :, 4] = 0
    check("y = Det(x)", {"x": x})


@pytest.mark.full
def test_experts_of_uneven_popularity(check):
    chosen = np.minimum(abs(noise(33, 2, dtype=np.int64)), 4) * 2
    inputs = {"x": noise(33, 20), "chosen": chosen}
    weights = {"w": noise(9, 17, 20), "b": noise(9, 17)}
    want = np.einsum("mk,msnk->msn", inputs["x"], weights["w"][chosen]) + weights["b"][chosen]
    check("y = GroupedMatMul<transB=1>(x, w, chosen, b)", inputs, weights, want=[want], opset=29)


@pytest.mark.full
def test_weighted_ngrams(check):
    pool = {"pool_int64s": [3, 1, 2, 0, 1, 1, 0, 2, 2, 1, 0, 1, 2], "ngram_counts": [0, 2, 10]}
    form = {"min_gram_length": 1, "max_gram_length": 3, "max_skip_count": 2, "mode": "TFIDF"}
    columns = {
        "ngram_indexes": [6, 0, 1, 2, 3, 5, 4],
        "weights": [0.5, 1.0, 2.0, 3.0, 4.0, 5.0, 6.0],
    }
    node = call("TfIdfVectorizer", "x", "y", **pool, **form, **columns)
    check(node, {"x": noise(2, 60, dtype=np.int64) % 4})
