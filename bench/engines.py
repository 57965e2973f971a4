"""Each engine as a function that runs one model on fixed inputs."""

import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import onnxruntime
import openvino
from numpy.typing import NDArray

import onnxcc
from bench import COMPILER
from bench.zoo.zoo import Feeds

Run = Callable[[], Sequence[NDArray[Any]]]

# A child's peak memory starts at its parent's size, so a small process has to do the measuring.
MEASURE = """
import resource, subprocess, sys, time
start = time.perf_counter()
status = subprocess.call(sys.argv[1:], stdout=sys.stderr)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
sys.exit(status)
"""


@dataclass(frozen=True)
class CompileCost:
    seconds: float
    megabytes: float


def compile_model(model: Path, library: Path, *flags: str, compiler: str = COMPILER) -> CompileCost:
    """The memory is that of the largest process, compiler or linker."""
    command = [sys.executable, "-S", "-c", MEASURE, compiler, str(model), "-o", str(library)]
    result = subprocess.run([*command, *flags], capture_output=True, text=True)
    if result.returncode:
        raise RuntimeError(f"onnxcc failed: {result.stderr.strip()}")
    seconds, kilobytes = map(float, result.stdout.split())
    return CompileCost(seconds, kilobytes / 1024)


def load_onnxcc(library: Path, feeds: Feeds, threads: int) -> Run:
    session = onnxcc.load(library, threads=threads)
    return lambda: session.run(None, feeds)


def onnxruntime_session(
    model: Path, threads: int, settings: dict[str, str]
) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    for key, value in settings.items():
        options.add_session_config_entry(key, value)
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def load_onnxruntime(
    model: Path, feeds: Feeds, threads: int, settings: dict[str, str] | None = None
) -> Run:
    session = onnxruntime_session(model, threads, settings or {})
    return lambda: session.run(None, feeds)


def load_openvino(model: Path, feeds: Feeds, threads: int) -> Run:
    settings = {
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_NUM_THREADS": threads,
        "INFERENCE_PRECISION_HINT": "f32",  # The default is bf16 or f16 where the CPU has it.
        "ENABLE_HYPER_THREADING": True,  # Or it takes fewer threads than asked for.
        "ENABLE_CPU_PINNING": False,  # Or it pins the thread that calls the other engines too.
    }
    request = openvino.Core().compile_model(str(model), "CPU", settings).create_infer_request()
    return lambda: request.infer(feeds, share_inputs=True, share_outputs=True).to_tuple()


def wait_until_idle() -> None:
    """Let the worker threads of the last engine stop spinning, so the next has every core."""
    pause = 0.012  # Longer than a scheduler tick, at which the times of other threads are updated.
    for _ in range(200):
        before = time.process_time()
        time.sleep(pause)
        if time.process_time() - before < pause / 10:
            return
    raise RuntimeError("an engine's threads keep spinning between runs")


RIVALS: dict[str, Callable[[Path, Feeds, int], Run]] = {
    "ONNX Runtime": load_onnxruntime,
    "OpenVINO": load_openvino,
}
