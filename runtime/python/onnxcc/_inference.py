"""InferenceSession, for programs that were written for ONNX Runtime."""

import os
import sys
import threading
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from onnxcc._binding import IOBinding, OrtValue
from onnxcc._errors import CompileError, MissingError
from onnxcc._options import PROVIDER, RunOptions, SessionOptions, check_providers, refuse
from onnxcc._session import Session
from onnxcc._system import KINDS
from onnxcc._values import TensorInfo

Providers = Sequence[str | tuple[str, dict[Any, Any]]] | None
default_seed: int | None = None


def set_seed(seed: int) -> None:
    """Fixes the random numbers of each InferenceSession that is created afterwards."""
    global default_seed
    default_seed = seed % 2**64


def load_model(model: Path | bytes, dims: dict[str, int], load: Callable[[Path], None]) -> None:
    if isinstance(model, Path) and model.suffix in KINDS:
        return load(model)
    if sys.platform != "linux":
        raise MissingError(
            "the compiler runs on Linux; compile the model there with --target, and give the "
            "library's path in place of the model's"
        )
    from onnxcc._cache import Request, load_compiled  # It is for Linux alone.

    while True:
        arguments = [f"--dim={name}={size}" for name, size in sorted(dims.items())]
        try:
            return load_compiled(Request(model, arguments), load)
        except CompileError as error:
            # ONNX Runtime ignores an override for a name that the model lacks.
            lacking = [name for name in dims if f"has no dimension '{name}'" in str(error)]
            if not lacking:
                raise
            dims = {name: size for name, size in dims.items() if name not in lacking}


def without_made_up_labels(info: TensorInfo) -> TensorInfo:
    """ONNX Runtime has None for an open dimension without a name."""
    shape = [
        None if size == f"{info.name}:{axis}" else size for axis, size in enumerate(info.shape)
    ]
    return replace(info, shape=shape)


class InferenceSession(Session):
    """Compiles the model, or finds it in the cache. It also takes a library that is compiled."""

    _options = SessionOptions()  # Of one that comes from a pickle

    def __init__(
        self,
        path_or_bytes: str | os.PathLike[str] | bytes,
        sess_options: SessionOptions | None = None,
        providers: Providers = None,
        provider_options: Sequence[dict[Any, Any]] | None = None,
        **tuning: object,
    ) -> None:
        if not isinstance(path_or_bytes, str | os.PathLike | bytes):
            raise TypeError(f"a model is a path or bytes, not {type(path_or_bytes).__name__}")
        options = self._options = sess_options or SessionOptions()
        if options.optimized_model_filepath:
            refuse("optimized_model_filepath", "leave it out, since the compiled model is cached")
        if options.enable_profiling:
            warnings.warn("onnxcc writes no profile; use `onnxcc bench --profile`", stacklevel=2)
        check_providers(providers)

        def load(library: Path) -> None:
            threads = max(options.intra_op_num_threads, 0)
            Session.__init__(self, library, threads=threads, seed=default_seed)

        model = path_or_bytes if isinstance(path_or_bytes, bytes) else Path(path_or_bytes)
        load_model(model, options._dims, load)

    def get_inputs(self) -> list[TensorInfo]:
        return [without_made_up_labels(info) for info in super().get_inputs()]

    def get_outputs(self) -> list[TensorInfo]:
        return [without_made_up_labels(info) for info in super().get_outputs()]

    def get_session_options(self) -> SessionOptions:
        return self._options

    def get_providers(self) -> list[str]:
        return [PROVIDER]

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        return {PROVIDER: {}}

    def set_providers(self, providers: Providers = None, provider_options: object = None) -> None:
        check_providers(providers)

    def disable_fallback(self) -> None:
        """There is only one provider."""

    enable_fallback = disable_fallback

    def end_profiling(self) -> str:
        return ""

    def io_binding(self) -> IOBinding:
        return IOBinding()

    def run_with_iobinding(
        self, iobinding: IOBinding, run_options: RunOptions | None = None
    ) -> None:
        if not iobinding.buffers:
            raise ValueError("no output is bound; call bind_output")
        iobinding.receive(self.run(list(iobinding.buffers), iobinding.inputs, run_options))

    def run_with_ort_values(
        self,
        output_names: Sequence[str] | None,
        input_dict_ort_values: Mapping[str, OrtValue],
        run_options: RunOptions | None = None,
    ) -> list[OrtValue]:
        return list(map(OrtValue, self.run(output_names, input_dict_ort_values, run_options)))

    def run_async(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        callback: Callable[[list[Any], Any, str], None],
        user_data: object,
        run_options: RunOptions | None = None,
    ) -> None:
        """Calls `callback(results, user_data, error_text)` on another thread."""

        def work() -> None:
            try:
                results, error = self.run(output_names, input_feed, run_options), ""
            except Exception as failure:
                results, error = [], str(failure)
            callback(results, user_data, error)

        threading.Thread(target=work).start()
