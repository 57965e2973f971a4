"""Find or build a field model's folder, and judge outputs by it."""

import fcntl
import os
import subprocess
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from bench.field import as_array, distance
from tests.harness import ROOT, read_tensors
from tests.harness.cache import CACHE, cached

HERE = Path(__file__).parent
RECIPES = ["recipes.py", "converters.py", "inputs.py", "store.py", "environment.yml"]
CONVERTERS = CACHE / "converters"
# PyTorch needs its environment's libstdc++. A wheel that is imported first would load the system's.
VARIABLES = {"LD_LIBRARY_PATH": str(CONVERTERS / "lib"), "OMP_NUM_THREADS": "1"}


def is_whole(folder: Path) -> bool:
    return (folder / "limits.txt").exists()


def built(name: str) -> Path:
    """The model's folder: in the one that FIELD_MODELS names, or else in the cache."""
    if given := os.environ.get("FIELD_MODELS"):
        if not is_whole(Path(given, name)):
            raise RuntimeError(f"FIELD_MODELS is {given}, which lacks {name}")
        return Path(given, name).resolve()
    root: Path = cached("field", [HERE / file for file in RECIPES], lambda folder: None)
    if not is_whole(root / name):
        build(name, root)
    return root / name


def build(name: str, root: Path) -> None:
    if not CONVERTERS.exists():
        raise RuntimeError("the converters are missing; run scripts/test --full field")
    with (root / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # The recipes share their downloads and exports.
        if not is_whole(root / name):
            command = [CONVERTERS / "bin/python", "-m", "bench.field.recipes", root, name]
            subprocess.run(command, check=True, cwd=ROOT, env=os.environ | VARIABLES, stdout=2)


def onnx_bytes(folder: Path) -> int:
    """Of the model with its external data."""
    return sum(path.stat().st_size for path in folder.glob("model.onnx*"))


def fault_in(outputs: Sequence[Any], data: Path) -> str | None:
    """Describe the first output that is wrong for a data set, or return None."""
    truths, limits = read_tensors(data, "output"), np.loadtxt(data.parent / "limits.txt", ndmin=1)
    for number, (output, want, limit) in enumerate(zip(outputs, truths, limits, strict=True)):
        got, which = as_array(output), f"output {number} of {data.name}"
        if (got.dtype, got.shape) != (want.dtype, want.shape):
            return f"{which} is {got.dtype}{list(got.shape)}, not {want.dtype}{list(want.shape)}"
        if want.dtype.kind != "f":
            if wrong := np.count_nonzero(got != want):
                return f"{which} has {wrong} of {want.size} elements wrong"
        elif not (error := distance(got, want)) <= limit:
            return f"{which} is off by {error:.2e}, and may be by {limit:.2e}"
    return None
