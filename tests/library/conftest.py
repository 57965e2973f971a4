"""Fixtures for the tests of native libraries."""

import pytest

from tests.harness.programs import PROGRAMS, build, execute
from tests.harness.wine import linux_program, windows_program


@pytest.fixture(params=["linux", pytest.param("windows", marks=pytest.mark.no_sanitizer)])
def program(request):
    """Compiles a model and builds a program with it. Gives the command that runs that."""
    return windows_program if request.param == "windows" else linux_program


@pytest.fixture(scope="module")
def run_session(tmp_path_factory):
    """Runs a library through onnxcc_open; gives the output's bytes, or the error's text."""
    programs = {}

    def run_session(library, x, threads=1, *, on=None, cpu="max", status=0):
        if on not in programs:
            compiler = on.compiler if on else ("cc",)
            folder = tmp_path_factory.mktemp("run_session")
            programs[on] = build(folder, PROGRAMS / "run_session.c", compiler=compiler)
        emulator = [*on.qemu, "-cpu", cpu] if on else []
        command = [*emulator, programs[on], library, threads, *x.shape]
        return execute(*command, stdin=x.tobytes(), status=status)

    return run_session
