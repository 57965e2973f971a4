"""Each engine in a process of its own, which keeps its threads and its memory apart."""

import base64
import json
import multiprocessing
import subprocess
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from bench.decoder import Array, Decoder, Runner, Tokens
from bench.engines import wait_until_idle
from bench.field import RIVAL_SETTINGS
from bench.footprint import mebibytes


@dataclass(frozen=True)
class Turn:
    seconds: float
    logits: Array  # A row for each run.
    mebibytes: float | None  # The most by which the engine has grown its process so far.


class Entrant(Protocol):
    def restart(self, capacity: int) -> None:
        """As in Runner."""

    def take_turn(self, past: int, runs: list[Tokens]) -> Turn:
        """Cuts the cache back to `past` tokens, and then times the runs."""

    def close(self) -> None: ...


class Child:
    """The other side of a Native."""

    runner: Runner
    baseline: float

    @classmethod
    def load(cls, kind: Callable[..., Runner], *arguments: Any) -> None:
        Path("/proc/self/clear_refs").write_text("5")  # Forgets the peak so far.
        cls.baseline = mebibytes("VmRSS")
        cls.runner = kind(*arguments)

    @classmethod
    def restart(cls, capacity: int) -> None:
        cls.runner.restart(capacity)

    @classmethod
    def take_turn(cls, past: int, runs: list[Tokens]) -> Turn:
        cls.runner.truncate(past)
        rows, start = [], time.perf_counter()
        for tokens in runs:
            rows.append(cls.runner.feed(tokens, past))
            past += len(tokens)
        seconds = time.perf_counter() - start
        wait_until_idle()
        return Turn(seconds, np.array(rows), mebibytes("VmHWM") - cls.baseline)


class Native:
    def __init__(
        self, kind: Callable[..., Runner], model: Path, decoder: Decoder, threads: int
    ) -> None:
        self.child = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
        self.child.submit(Child.load, kind, model, decoder, threads).result()

    def restart(self, capacity: int) -> None:
        self.child.submit(Child.restart, capacity).result()

    def take_turn(self, past: int, runs: list[Tokens]) -> Turn:
        return self.child.submit(Child.take_turn, past, runs).result()

    def close(self) -> None:
        self.child.shutdown()


class InChromium:
    """A page of `site` that has loaded page.js. Each call is a line of JSON to host.js."""

    def __init__(self, engine: str, site: Path, decoder: Decoder, threads: int) -> None:
        command = ["node", str(Path(__file__).with_name("host.js")), str(site)]
        self.node = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        data = [path.name for path in site.glob("model.onnx?*")]
        options = {"threads": threads, "externalData": data, "settings": RIVAL_SETTINGS}
        self.call("load", engine, asdict(decoder), options)

    def call(self, *call: Any) -> Any:
        assert self.node.stdin
        assert self.node.stdout
        self.node.stdin.write(json.dumps(call).encode() + b"\n")
        self.node.stdin.flush()
        if not (answer := self.node.stdout.readline()):
            raise RuntimeError("the page failed, for the reason above")
        return json.loads(answer)

    def restart(self, capacity: int) -> None:
        self.call("takeTurn", 0, [])

    def take_turn(self, past: int, runs: list[Tokens]) -> Turn:
        seconds, rows = self.call("takeTurn", past, runs)
        logits = [np.frombuffer(base64.b64decode(row), np.float32) for row in rows]
        return Turn(seconds, np.array(logits), None)

    def close(self) -> None:
        self.node.communicate()
