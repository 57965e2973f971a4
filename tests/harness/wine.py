"""Build programs for Windows with MinGW, and run them under Wine."""

import fcntl
import functools
import os
import subprocess

from tests.harness.compiler import ROOT
from tests.harness.programs import build, compile_model

PREFIX = ROOT / ".cache" / "wine"
TARGET = "--target=x86_64-windows"
MINGW = ("x86_64-w64-mingw32-gcc", "-std=c11")


@functools.cache
def wine():
    """The start of a command. Wine's services start here, so that they inherit no test's pipes."""
    variables = {"WINEPREFIX": str(PREFIX), "WINEDEBUG": "-all", "WINEDLLOVERRIDES": "winedbg.exe="}
    PREFIX.mkdir(parents=True, exist_ok=True)
    with (PREFIX / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        quiet = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.DEVNULL)
        subprocess.run(["wineserver", "--persistent=30"], env=os.environ | variables, **quiet)
        subprocess.run(
            ["wine", "cmd", "/c", "exit"], env=os.environ | variables, check=True, **quiet
        )
    return ["env", *(f"{name}={value}" for name, value in variables.items()), "wine"]


def windows_python():
    """The start of a command, with this checkout's package on the path."""
    python = ROOT / ".cache/windows-python"
    variables = [
        f"PYTHONPATH={ROOT}/runtime/python;{python}/modules",
        f"WINEPATH=Z:{python}/Library/bin",
    ]
    return ["env", *variables, *wine(), python / "python.exe"]


def build_for_windows(folder, source, *arguments):
    return build(folder, source, *arguments, compiler=MINGW).with_suffix(".exe")


def linux_program(model, source, folder, *options):
    """The command of a program that includes "m.h"."""
    library = compile_model(model, folder / "m.a", *options)
    return [build(folder, source, library, "-fsanitize=address", "-pthread")]


def windows_program(model, source, folder, *options):
    compile_model(model, folder / "m.dll", TARGET, *options)
    return [*wine(), build_for_windows(folder, source, folder / "m.lib", "-static", "-pthread")]
