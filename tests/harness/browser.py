"""One Chromium for all of a process's `--on webgpu`, which would otherwise start one each time."""

import functools
import os
import subprocess
import tempfile
from pathlib import Path

from tests.harness.compiler import ROOT

WEB = ROOT / "tests" / "web"


class KeptBrowser:
    """Reads addresses from a named pipe, and ends when this process lets go of that."""

    def __init__(self):
        self.folder = tempfile.TemporaryDirectory()
        self.pipe = Path(self.folder.name) / "addresses"
        os.mkfifo(self.pipe)
        self.writing_end = os.open(self.pipe, os.O_RDWR)
        with self.pipe.open() as addresses:
            command = ["node", WEB / "keeper.js"]
            self.process = subprocess.Popen(command, stdin=addresses, stdout=subprocess.PIPE)
        assert self.process.stdout.readline() == b"ready\n", "Chromium did not start"


kept_browser = functools.cache(KeptBrowser)


def browser_environment():
    return {"CHROMIUM": str(WEB / "kept-chromium"), "KEPT_CHROMIUM": str(kept_browser().pipe)}
