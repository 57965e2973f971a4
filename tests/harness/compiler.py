"""Find and call the compiler under test."""

import os
import shlex
import subprocess
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
COMPILER = Path(os.environ.get("ONNXCC", ROOT / "build" / "onnxcc")).resolve()
REFUSED = 3
HANG_SECONDS = 600


class RefusedError(AssertionError):
    """onnxcc declined a model or an input in good order; `reason` is what it said."""

    def __init__(self, report, reason):
        super().__init__(report)
        self.reason = reason


def run_onnxcc(*arguments, status=0, **options):
    """Run the command, insist on its exit status, and return the finished process."""
    command = [str(word) for word in (COMPILER, *arguments)]
    result = subprocess.run(
        command,
        capture_output=True,
        text=True,
        errors="backslashreplace",
        timeout=HANG_SECONDS,
        **options,
    )
    if result.returncode == status:
        return result
    report = f"status {result.returncode}, not {status}: {shlex.join(command)}\n{result.stderr}"
    if result.returncode == REFUSED:
        raise RefusedError(report, result.stderr)
    raise AssertionError(report)
