"""Sessions: a loaded library, and a runner for each thread that calls it at once."""

import contextlib
import os
import sys
import tempfile
import threading
import weakref
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

from onnxcc._description import ModelMetadata, metadata_of, padded
from onnxcc._errors import LoadError
from onnxcc._library import Library, Options, Runtime
from onnxcc._runner import Runner, Terminable
from onnxcc._system import SUFFIX
from onnxcc._values import TensorInfo


def release(library: Library, runners: list[Runner]) -> None:
    for runner in runners:
        runner.destroy()
    library.close()


def renew_locks() -> None:
    """The child of a fork has none of the threads that held them."""
    for session in sessions:
        session._growth = threading.Lock()
        for runner in session._runners:
            runner.lock = threading.Lock()


sessions: "weakref.WeakSet[Session]" = weakref.WeakSet()
if sys.platform != "win32":
    os.register_at_fork(after_in_child=renew_locks)


class Session:
    """A loaded model with its threads and memory. Any number of threads may call it."""

    def __init__(
        self,
        path: str | os.PathLike[str],
        *,
        threads: int | None = None,
        gpu: int | str | None = None,
        pipeline_cache: str | os.PathLike[str] | None = None,
        seed: int | None = None,
    ) -> None:
        if threads is not None and not 0 <= threads < 2**31:
            raise ValueError(f"threads is {threads}, but must be a count, or None for all CPUs")
        if seed is not None and not 0 <= seed < 2**64:
            raise ValueError(f"seed is {seed}, but must be from 0 to 2**64 - 1, or None")
        library = self._library = Library(Path(path))
        self._wishes = {"threads": threads, "gpu": gpu, "seed": seed}
        self._first = Runner()
        self._runners = [self._first]
        self._growth, self._turn = threading.Lock(), 0
        sessions.add(self)
        self._release = weakref.finalize(self, release, library, self._runners)
        # A daemon thread may still be running the model when the interpreter exits.
        self._release.atexit = False

        options = Options(threads=threads or 0, seed=seed or 0, has_seed=seed is not None)
        options.gpu = None if gpu is None else str(gpu).encode()
        options.pipeline_cache = None if pipeline_cache is None else os.fsencode(pipeline_cache)
        self._first.start(library.model, options)
        self.threads, self.gpu = self._first.threads, self._first.gpu
        model = padded(library.model)
        self._metadata = metadata_of(model)
        # A library from 0.1.0 does not say whether it remembers.
        is_recent = model.runtime.contents.size > Runtime.cancel.offset
        runs_apart = is_recent and not model.remembers and not self.gpu
        self._most_runners = (os.cpu_count() or 1) if runs_apart else 1

    def _spare_runner(self) -> Runner:
        """A further runner has a workspace of its own, but no threads: it uses its caller's."""
        with self._growth:
            for runner in self._runners:
                if not runner.lock.locked():
                    return runner
            if len(self._runners) == self._most_runners or not self._release.alive:
                self._turn += 1
                return self._runners[self._turn % len(self._runners)]
            runner = Runner()
            try:
                runner.start(self._library.model, Options(threads=1))
            except BaseException:
                runner.destroy()
                raise
            self._runners.append(runner)
            return runner

    def get_inputs(self) -> list[TensorInfo]:
        return [
            value.describe() for value in self._first.input_values if value.first.default is None
        ]

    def get_overridable_initializers(self) -> list[TensorInfo]:
        """The inputs that have a default, which `run` also takes."""
        return [
            value.describe()
            for value in self._first.input_values
            if value.first.default is not None
        ]

    def get_outputs(self) -> list[TensorInfo]:
        return [value.describe() for value in self._first.output_values]

    def get_modelmeta(self) -> ModelMetadata:
        return replace(self._metadata, custom_metadata_map={**self._metadata.custom_metadata_map})

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        run_options: Terminable | None = None,
    ) -> list[Any]:
        """The named outputs, or with None all of them. They belong to the caller."""
        runner = self._spare_runner() if self._first.lock.locked() else self._first
        return runner.run(output_names, input_feed, run_options)

    def reset(self) -> None:
        """Returns the states of a model compiled with `state` to how they were at first.

        Random nodes that have a `seed` attribute start their numbers over.
        """
        self._first.reset()

    def truncate(self, length: int) -> None:
        """Cuts the caches of a model compiled with `state` back to their first `length` entries."""
        self._first.truncate(length)

    def close(self) -> None:
        """Frees the threads and the memory now, rather than when the session is collected."""
        with self._growth, contextlib.ExitStack() as locks:
            for runner in self._runners:
                locks.enter_context(runner.lock)
            self._release()

    def __getstate__(self) -> dict[str, Any]:
        """A pickle holds the library itself, so it works on a machine that lacks the file."""
        with self._first.lock:
            self._first.check_open()
            return {"version": 1, "library": self._library.read(), **self._wishes}

    def __setstate__(self, state: dict[str, Any]) -> None:
        if state["version"] != 1:
            raise LoadError("the session was pickled by a newer onnxcc; upgrade this one")
        # Windows does not let a loaded library be deleted.
        with tempfile.TemporaryDirectory(prefix="onnxcc-", ignore_cleanup_errors=True) as folder:
            path = Path(folder, "model" + SUFFIX)
            path.write_bytes(state["library"])
            Session.__init__(
                self, path, threads=state["threads"], gpu=state["gpu"], seed=state.get("seed")
            )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def load(
    path: str | os.PathLike[str],
    *,
    threads: int | None = None,
    gpu: int | str | None = None,
    pipeline_cache: str | os.PathLike[str] | None = None,
    seed: int | None = None,
) -> Session:
    """Load a library that onnxcc wrote. By default it takes a thread for each CPU, or the best GPU.

    For a model compiled for Vulkan, `gpu` is a GPU's number or a part of its name, and
    `pipeline_cache` is a file that keeps compiled shaders. A model's random numbers follow from
    `seed`, or without one come from the system.
    """
    return Session(path, threads=threads, gpu=gpu, pipeline_cache=pipeline_cache, seed=seed)
