"""The compiler of the kit's wheel, on this machine. Each run is a process, as drivers may crash."""

from __future__ import annotations

import json
import subprocess
import tempfile
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

KIT = Path(__file__).parents[2]
HANG_SECONDS = 1800
Arrays = list[NDArray[Any]]


class CommandError(Exception):
    pass


def output_of(*command: object) -> str:
    words = [str(word) for word in command]
    try:
        done = subprocess.run(words, capture_output=True, timeout=HANG_SECONDS, check=False)
    except (subprocess.TimeoutExpired, OSError) as error:
        raise CommandError(type(error).__name__) from None
    if done.returncode:
        message = " ".join(done.stderr.decode(errors="replace").split())
        raise CommandError(f"status {done.returncode}: {message[-400:]}")
    return done.stdout.decode(errors="replace")


def stored_arrays(path: Path) -> Arrays:
    with np.load(path) as arrays:
        return [arrays[name] for name in arrays.files]


class Machine:
    def __init__(self, scratch: Path, gpu: str | None) -> None:
        self.scratch = scratch
        self.on_gpu = ["--on=vulkan", *([f"--gpu={gpu}"] if gpu else [])]
        with zipfile.ZipFile(next(KIT.glob("onnxcc-*.whl"))) as wheel:
            wheel.extractall(scratch / "wheel")
        self.compiler = scratch / "wheel/onnxcc/bin/onnxcc"
        for program in self.compiler.parent.iterdir():
            program.chmod(0o755)

    def save_inputs(self, arrays: dict[str, NDArray[Any]]) -> list[str]:
        """Returns the options that give them."""
        folder = Path(tempfile.mkdtemp(dir=self.scratch))
        for number, array in enumerate(arrays.values()):
            np.save(folder / f"{number}.npy", array)
        return [f"--input={name}={folder}/{number}.npy" for number, name in enumerate(arrays)]

    def run(self, *arguments: object) -> Arrays:
        with tempfile.TemporaryDirectory(dir=self.scratch) as name:
            output_of(self.compiler, "run", *arguments, "--output-dir", name)
            count = len(list(Path(name).glob("output_*.npy")))
            return [np.load(f"{name}/output_{number}.npy") for number in range(count)]

    def bench(self, *arguments: object) -> Any:
        return json.loads(output_of(self.compiler, "bench", *arguments, "--json"))

    def exact_differences(self, *arguments: object) -> list[int]:
        """For each output, the elements whose bits with --exact are not the CPU's."""
        on_gpu, on_cpu = (self.run(*arguments, "--exact", *on) for on in (self.on_gpu, []))
        return [
            int((ours.view(f"u{ours.itemsize}") != theirs.view(f"u{ours.itemsize}")).sum())
            for ours, theirs in zip(on_gpu, on_cpu, strict=True)
        ]

    def peak_gflops(self, gpu: str) -> float | None:
        """The rate of bare multiply-adds, or None if the probe finds another GPU first."""
        probe = self.scratch / "peak"
        probe.write_bytes((KIT / "peak").read_bytes())
        probe.chmod(0o755)
        seconds, *names = output_of(probe, KIT / "peak.json").splitlines()
        multiply_adds: int = json.loads((KIT / "peak.json").read_text())["multiply_adds"]
        return 2e-9 * multiply_adds / float(seconds) if names == [gpu] else None
