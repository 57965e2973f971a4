"""The stored suite, a case at a time."""

from __future__ import annotations

import json
import os
import zipfile
from concurrent.futures import ThreadPoolExecutor

from bench.kit.machine import KIT, CommandError, Machine, stored_arrays
from tests.harness.compare import Tolerance, difference


def check_operators(machine: Machine, pattern: str) -> list[str]:
    """The lines of the report, on the cases whose names hold `pattern`."""
    root = machine.scratch / "operators"
    with zipfile.ZipFile(KIT / "operators.zip") as archive:
        archive.extractall(root)
    index = json.loads((root / "index.json").read_text())

    def fault_of(name: str) -> str | None:
        try:
            got = machine.run(root / name / "model.onnx", *machine.on_gpu, "--data", root / name)
        except CommandError as error:
            return str(error)
        want = stored_arrays(root / name / "expected.npz")
        fault: str | None = difference(got, want, Tolerance(*index[name][1:]))
        return fault

    names = [name for name in index if pattern in name]
    with ThreadPoolExecutor(min(os.cpu_count() or 1, 8)) as pool:
        faults = {n: f for n, f in zip(names, pool.map(fault_of, names), strict=True) if f}
    tried, doubted = ({op for name in each for op in index[name][0]} for each in (names, faults))
    return [
        f"{len(names) - len(faults)} of {len(names)} cases are right.",
        "",
        f"Right in every case: {', '.join(sorted(tried - doubted))}.",
        "",
        *(f"- WRONG {name} ({', '.join(index[name][0])}): {why}" for name, why in faults.items()),
    ]
