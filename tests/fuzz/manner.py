"""What the graphs of a batch share, since they are compiled as one model."""

import platform
import random
from dataclasses import dataclass
from pathlib import Path

BATCH = 25
KIB = 1024


@dataclass(frozen=True)
class Cpu:
    name: str | None
    cache_bytes: int  # Of its L2, which a chain's inner results must overflow.
    flag: str | None = None  # In /proc/cpuinfo, if the machine can run its code.


# One for each width of vectors and form of integer product, with the smallest caches on offer.
VECTOR_CPUS = {
    "x86_64": [
        Cpu("x86-64", 256 * KIB),
        Cpu("x86-64-v2", 256 * KIB, "sse4_2"),
        Cpu("x86-64-v3", 256 * KIB, "avx2"),
        Cpu("haswell", 256 * KIB, "avx2"),
        Cpu("znver3", 512 * KIB, "avx2"),
        Cpu("gracemont", 512 * KIB, "avx_vnni"),
        Cpu("x86-64-v4", 1024 * KIB, "avx512vl"),
        Cpu("icelake-client", 512 * KIB, "avx512_vnni"),
    ],
    "aarch64": [Cpu("generic", 256 * KIB), Cpu("cortex-a55", 128 * KIB, "asimddp")],
}[platform.machine()]
BASELINE_CPU = VECTOR_CPUS[0]
HOST_FLAGS = {None, *Path("/proc/cpuinfo").read_text().split()}
HOST_CPUS = [cpu for cpu in VECTOR_CPUS if cpu.flag in HOST_FLAGS]
# A cache of 0 bytes stands for a target that has neither chains nor Winograd's method.
CPUS = {
    "native": HOST_CPUS,
    "c": [
        *(Cpu(name, 0) for name in (None, "cortex-m4", "cortex-m0", "cortex-m55")),
        *HOST_CPUS[-3:],
    ],
    "wasm": [Cpu(None, 512 * KIB)],
    "vulkan": [Cpu(None, 0)],
    "webgpu": [Cpu(None, 0)],
    "ref": [Cpu(None, 0)],
}


@dataclass(frozen=True)
class Manner:
    target: str
    cpu: Cpu
    threads: int = 1
    is_open: bool = False  # Some of the inputs' dimensions are known only at run time.
    is_exact: bool = False
    halves_weights: bool = False

    @classmethod
    def of(cls, seed, target):
        draw = random.Random(seed // BATCH)
        threads, is_open = draw.choice([1, 2, 2, 3]), draw.random() < 0.3
        numbers = draw.choices(["default", "exact", "f16"], [10, 1, 1])[0]
        is_exact = numbers == "exact" and target not in ("webgpu", "ref")
        return cls(target, draw.choice(CPUS[target]), threads, is_open, is_exact, numbers == "f16")

    @property
    def is_ieee(self):
        """WebGPU has no f64, and no arithmetic on numbers that are not finite."""
        return self.target != "webgpu"

    @property
    def options(self):
        options = {
            f"--on={self.target}": True,
            f"--cpu={self.cpu.name}": self.cpu.name,
            f"--threads={self.threads}": self.target in ("native", "wasm"),
            "--dynamic": self.is_open,
            "--exact": self.is_exact,
            "--weights=f16": self.halves_weights,
        }
        return [option for option, applies in options.items() if applies]
