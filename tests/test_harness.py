"""The harness must notice wrong answers, and must really vary the sizes."""

import numpy as np
import onnx
import pytest

from tests.cases import stored_cases
from tests.harness import CLOSE, read_tensors
from tests.harness.compare import difference
from tests.harness.symbolic import make_symbolic

WANT = np.array([1, np.inf, np.nan], np.float32)


@pytest.mark.parametrize(
    "got",
    [
        [],
        [WANT.astype(np.float64)],
        [WANT[None]],
        [np.float32([1.001, np.inf, np.nan])],
        [np.float32([1, -np.inf, np.nan])],
        [np.float32([1, np.inf, 0])],
        [np.float32([np.nan, np.inf, np.nan])],
    ],
)
def test_a_wrong_output_is_noticed(got):
    assert difference([WANT], [WANT], CLOSE) is None
    assert difference(got, [WANT], CLOSE)


def test_integers_must_be_equal():
    assert difference([np.int64([2**62 + 1])], [np.int64([2**62])], CLOSE)


@pytest.mark.parametrize(
    ("name", "symbols"),
    [
        ("node/add_bcast", [["n3_0", "n4_0", "n5_0"], ["n5_0"]]),
        ("node/basic_conv_with_padding", [["n1_0", "", "n5_1", "n5_0"], ["", "", "", ""]]),
        ("node/reduce_sum_keepdims_random", [["n3_0", "n2_1", "n2_0"]]),
    ],
)
def test_a_symbolic_case_has_two_sizes(name, symbols, tmp_path):
    case = make_symbolic(stored_cases()[name].case, tmp_path)
    declared = [value.type.tensor_type.shape.dim for value in onnx.load(case.model).graph.input]
    assert [[dim.dim_param for dim in dims] for dims in declared] == symbols
    first, second = (read_tensors(data, "output")[0] for data in case.data_sets)
    assert second.size > first.size
