"""`onnxcc verify`, with ONNX Runtime as the other side if that is wanted."""

import contextlib
import importlib.util
import json
import os
import re
import shlex
import shutil
import sys
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from numpy.typing import ArrayLike

from onnxcc._compile import (
    ModelProto,
    PathLike,
    Size,
    Slices,
    model_path,
    plain_arguments,
    run_compiler,
    shape_arguments,
    tensor_arguments,
)
from onnxcc._errors import CompileError, MissingError

ONNXRUNTIME = "onnxruntime"
OWN_PROGRAM = re.compile(rb'#!/bin/sh\s+exec .*/_onnxruntime\.py.* "\$@"\s+')


@dataclass(frozen=True)
class Node:
    """A node of the model. `output` is its first, and the attributes are spelled as text."""

    operator: str
    name: str
    output: str
    attributes: dict[str, str]


@dataclass(frozen=True)
class Worst:
    """The element that is furthest off. If `position` is None, the shapes are what differs."""

    tensor: str | None
    position: list[int] | None
    got: str
    wanted: str
    count: int


@dataclass(frozen=True)
class Result:
    """How one target, or the other side, compares with onnxcc's evaluator."""

    name: str
    verdict: str
    error: float | None
    device: str | None
    remark: str | None
    node: Node | None
    pass_name: str | None
    kernel: str | None
    worst: Worst | None
    repro: str | None

    @property
    def is_fault(self) -> bool:
        return self.verdict not in ("agrees", "skipped", "rounding")

    def __str__(self) -> str:
        facts = [self.node, self.pass_name, self.kernel, self.worst, self.remark, self.repro]
        error = "" if self.error is None else f" ({self.error:.1e})"
        return "\n  ".join([f"{self.name}: {self.verdict}{error}", *map(str, filter(None, facts))])


@dataclass(frozen=True)
class Verification:
    """It is true if there is no fault."""

    results: dict[str, Result]
    warnings: list[str]

    @property
    def faults(self) -> list[Result]:
        return [result for result in self.results.values() if result.is_fault]

    def __bool__(self) -> bool:
        return not self.faults

    def __str__(self) -> str:
        return "\n".join([*map(str, self.results.values()), *self.warnings])


def read_result(fields: dict[str, Any]) -> Result:
    node, worst = fields["node"], fields["worst"]
    plain = ("name", "verdict", "error", "device", "remark", "kernel", "repro")
    return Result(
        node=node and Node(**node),
        worst=worst and Worst(**worst),
        pass_name=fields["pass"],
        **{name: fields[name] for name in plain},
    )


def run_verify(arguments: list[str]) -> Verification:
    told = json.loads(run_compiler(["verify", "--json", *arguments]))
    return Verification(
        {row["name"]: read_result(row) for row in told["results"]}, told["warnings"]
    )


def write_onnxruntime(folder: Path, *flags: str) -> Path:
    """A program for --against, which takes its name for that of the runtime."""
    if importlib.util.find_spec(ONNXRUNTIME) is None:
        raise MissingError("against='onnxruntime' needs that package: pip install onnxruntime")
    words = [sys.executable, "-P", str(Path(__file__).with_name("_onnxruntime.py")), *flags]
    folder.mkdir(parents=True, exist_ok=True)
    program = folder / ONNXRUNTIME
    program.write_text(f'#!/bin/sh\nexec {shlex.join(words)} "$@"\n')
    program.chmod(0o755)
    return program


def check_replaceable(program: Path) -> None:
    """The command guards the files that it writes, and this is the one that it does not write."""
    with contextlib.suppress(OSError):
        if program.is_file() and OWN_PROGRAM.fullmatch(program.read_bytes()):
            return
    if os.path.lexists(program):
        raise CompileError(
            f"this would overwrite '{program}', which onnxcc did not write; move or delete it, or "
            "choose another folder for repro"
        )


def keep_program(result: Result, program: Path, folder: Path) -> Result:
    """The command that shows a repro names the program, which so must last."""
    command = (result.repro or "").rpartition(" --against ")[0]
    kept = shutil.copy(program, folder)
    return replace(result, repro=f"{command} --against {shlex.quote(str(kept))}")


def blame_optimizer(result: Result, arguments: list[str], folder: Path) -> Result:
    plain = write_onnxruntime(folder / "plain", "--plain")
    again = run_verify(["--on=ref", f"--against={plain}", *arguments])
    outcome = "agrees, so one of them is at fault" if again else "still disagrees"
    return replace(result, remark=f"without its graph optimizations, ONNX Runtime {outcome}")


def verify(
    model: PathLike | bytes | ModelProto,
    inputs: Mapping[str, ArrayLike | PathLike] | None = None,
    *,
    against: str | None = None,
    on: str | Sequence[str] | None = None,
    data: PathLike | None = None,
    seed: int | None = None,
    tolerance: float | None = None,
    repro: PathLike | None = None,
    report: PathLike | None = None,
    dynamic: bool = False,
    dims: Mapping[str, Size] | None = None,
    shapes: Mapping[str, Sequence[Size] | str] | None = None,
    bind: Mapping[str, ArrayLike | PathLike] | None = None,
    outputs: Sequence[str] | None = None,
    slice: Slices | None = None,
    image: str | Sequence[str] | None = None,
    image_output: str | Sequence[str] | None = None,
    weights: str | None = None,
    io: str | None = None,
    cpu: str | None = None,
    exact: bool = False,
    no_winograd: bool = False,
    threads: int | None = None,
    gpu: int | str | None = None,
) -> Verification:
    """Check each target, and find the node at which one differs. The options are the command's.

    With against="onnxruntime", ONNX Runtime is checked in the same way, with its default options.
    """
    if against not in (None, ONNXRUNTIME):
        raise CompileError(f"against is {against!r}, but the only choice is {ONNXRUNTIME!r}")
    if against and repro is not None:
        check_replaceable(Path(repro, ONNXRUNTIME))
    with tempfile.TemporaryDirectory(prefix="onnxcc-") as temporary:
        folder = Path(temporary)
        program = write_onnxruntime(folder) if against else None
        targets = on if on is None or isinstance(on, str) else ",".join(on)
        question = [
            *tensor_arguments("input", inputs, folder),
            *tensor_arguments("bind", bind, folder),
            *shape_arguments(dims, shapes, outputs, slice),
            *plain_arguments(data=data, seed=seed, tolerance=tolerance, dynamic=dynamic),
            *plain_arguments(image=image, image_output=image_output, weights=weights, io=io),
            *plain_arguments(
                cpu=cpu, exact=exact, no_winograd=no_winograd, threads=threads, gpu=gpu
            ),
            "--",
            str(model_path(model, folder)),
        ]
        found = run_verify(
            [*plain_arguments(on=targets, against=program, repro=repro, report=report), *question]
        )
        if program and repro is not None and found.results[ONNXRUNTIME].repro:
            found.results[ONNXRUNTIME] = keep_program(
                found.results[ONNXRUNTIME], program, Path(repro)
            )
        if against and found.results[ONNXRUNTIME].verdict == "disagrees":
            found.results[ONNXRUNTIME] = blame_optimizer(
                found.results[ONNXRUNTIME], question, folder
            )
        return found
