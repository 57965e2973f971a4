"""When an output counts as right."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Tolerance:
    """|got - want| <= atol + rtol * |want| + of_largest * max |want|, for floats."""

    rtol: float = 0
    atol: float = 0
    of_largest: float = 0


EXACT = Tolerance()
ANY_VALUES = Tolerance(atol=np.inf)  # Of any type; for random operators.
CLOSE = Tolerance(rtol=1e-4, of_largest=1e-5)
ONNX_DEFAULT = Tolerance(rtol=1e-3, atol=1e-7)
BFLOAT16_RTOL = 2**-6  # What ONNX's own runner allows this type in place of a finer rtol.


def is_float(dtype):
    # By name, since numpy does not count bfloat16 and the 8-bit floats as floating.
    return "float" in dtype.name


def wrong_elements(got, want, tolerance):
    """A mask of the elements that differ. NaN matches NaN, and an infinity only itself."""
    if tolerance.atol == ANY_VALUES.atol:
        return np.zeros(want.shape, bool)
    if not is_float(want.dtype):
        return np.asarray(got != want)
    rtol = tolerance.rtol
    if rtol and want.dtype.name == "bfloat16":
        rtol = max(rtol, BFLOAT16_RTOL)
    with np.errstate(all="ignore"):
        got, want = got.astype(np.float64), want.astype(np.float64)
        largest = np.abs(want[np.isfinite(want)]).max(initial=0)
        atol = tolerance.atol + tolerance.of_largest * largest
        return ~np.isclose(got, want, rtol, atol, equal_nan=True)


def difference(got, want, tolerance):
    """Describe the first way in which two lists of outputs differ, or return None."""
    if len(got) != len(want):
        return f"{len(got)} outputs, expected {len(want)}"
    for number, pair in enumerate(zip(got, want, strict=True)):
        if all(isinstance(value, list) for value in pair):
            if found := difference(*pair, tolerance):
                return f"in the sequence that is output {number}: {found}"
            continue
        ours, theirs = (np.asarray(value) for value in pair)
        if (ours.dtype, ours.shape) != (theirs.dtype, theirs.shape):
            return (
                f"output {number} is {ours.dtype}{list(ours.shape)}, "
                f"expected {theirs.dtype}{list(theirs.shape)}"
            )
        wrong = wrong_elements(ours, theirs, tolerance)
        if wrong.any():
            first = tuple(np.argwhere(wrong)[0].tolist())
            return (
                f"output {number} {list(ours.shape)}: {wrong.sum()} of {wrong.size} elements are "
                f"wrong, first at {list(first)}: {ours[first]}, expected {theirs[first]} "
                f"({tolerance})"
            )
    return None


def assert_matches(got, want, tolerance=CLOSE, context=""):
    """Types and shapes are equal, integers are equal, and floats are within the tolerance."""
    __tracebackhide__ = True
    if found := difference(got, want, tolerance):
        raise AssertionError(f"{found}\n{context}".strip())
