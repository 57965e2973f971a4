"""The programs that the command starts: a C compiler, Node, the runner, another runtime."""

import os
import signal
import subprocess
import time
from pathlib import Path

import pytest

from tests.cli.helpers import INPUTS, error, save
from tests.harness import COMPILER


def wait_until(condition):
    for _ in range(6000):
        if found := condition():
            return found
        time.sleep(0.01)
    return None


def has_ended(process):
    try:
        return "State:\tZ" in Path(f"/proc/{process}/status").read_text()
    except (FileNotFoundError, ProcessLookupError):
        return True


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_a_child_ends_with_the_command(number, folder):
    (folder / "cc").write_text("#!/bin/sh\necho $$ >starting; mv starting child; exec sleep 100\n")
    (folder / "cc").chmod(0o755)
    command = [COMPILER, "run", "pair.onnx", "--on", "c", *INPUTS]
    with subprocess.Popen(command, env=os.environ | {"CC": "./cc"}, stdout=subprocess.PIPE) as run:
        assert wait_until((folder / "child").exists)
        run.send_signal(number)
        run.communicate()
    child = int((folder / "child").read_text())
    if not wait_until(lambda: has_ended(child)):
        os.kill(child, signal.SIGKILL)
        pytest.fail("the C compiler outlived the command")


@pytest.mark.parametrize("inherited", [signal.SIG_DFL, signal.SIG_IGN])
def test_a_failing_c_compiler_is_named(inherited):
    """A process that ignores SIGCHLD is not told how its children end."""
    options = {
        "env": os.environ | {"CC": "false"},
        "preexec_fn": lambda: signal.signal(signal.SIGCHLD, inherited),
    }
    message = error("run", "pair.onnx", "--on", "c", *INPUTS, status=4, **options)
    assert "the C compiler 'false' failed with status 1" in message


@pytest.mark.parametrize(
    ("peer", "message"),
    [
        ("./absent", "cannot run ./absent: No such file"),
        ("false", "ended with status 1"),
        ("true", "wrote no output_0.npy"),
    ],
)
def test_another_runtime_that_gives_no_outputs(peer, message):
    assert message in error("verify", "pair.onnx", *INPUTS, "--on=ref", "--against", peer, status=4)


def test_another_runtime_cannot_be_given_bfloat16():
    model = save("(bfloat16[3] x) => (float[3] y) { y = Cast<to=1>(x) }")
    message = error("verify", model, "--on=ref", "--against=true", status=2)
    assert "cannot hold bf16; compare with stored outputs" in message
