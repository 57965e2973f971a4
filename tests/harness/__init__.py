"""What test modules build on. The `check` fixture of conftest.py is the usual way in."""

from tests.harness.compare import CLOSE, EXACT, Tolerance, assert_matches
from tests.harness.compiler import COMPILER, ROOT, RefusedError, run_onnxcc
from tests.harness.layout import Case, read_tensors, write_case, write_tensors
from tests.harness.models import make_model, noise
from tests.harness.oracles import run_onnxruntime, run_reference

__all__ = [
    "CLOSE",
    "COMPILER",
    "EXACT",
    "ROOT",
    "Case",
    "RefusedError",
    "Tolerance",
    "assert_matches",
    "make_model",
    "noise",
    "read_tensors",
    "run_onnxcc",
    "run_onnxruntime",
    "run_reference",
    "write_case",
    "write_tensors",
]
