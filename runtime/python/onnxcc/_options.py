"""ONNX Runtime's options and providers. Those that only tune ONNX Runtime are taken and ignored."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any, NoReturn

from onnxcc._errors import UnsupportedError

PROVIDER = "CPUExecutionProvider"
# Entries that tune threads and memory, or allow an approximation that onnxcc need not make.
HARMLESS_ENTRIES = (
    "ep.",
    "mlas.",
    "optimization.",
    "session.allow_released_opsets_only",
    "session.disable_",
    "session.dynamic_block_base",
    "session.enable_quant_qdq_cleanup",
    "session.force_spinning_stop",
    "session.inter_op",
    "session.intra_op",
    "session.qdqisint8allowed",
    "session.strict_shape_type_inference",
    "session.use_",
    "session.x64quantprecision",
    "disable_synchronize_execution_providers",
    "memory.",
)


class GraphOptimizationLevel(IntEnum):
    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_LAYOUT = 3
    ORT_ENABLE_ALL = 99


class ExecutionMode(IntEnum):
    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


class ExecutionOrder(IntEnum):
    DEFAULT = 0
    PRIORITY_BASED = 1
    MEMORY_EFFICIENT = 2


def refuse(what: str, way_out: str) -> NoReturn:
    raise UnsupportedError(f"onnxcc does not take {what}; {way_out}")


def check_entry(key: str, value: str) -> None:
    is_default = value == "0" or (key, value) == ("session.load_model_format", "ONNX")
    if not is_default and not key.startswith(HARMLESS_ENTRIES):
        refuse(f"the entry {key}={value}, which may change results", "leave it out")


@dataclass(slots=True, eq=False)
class SessionOptions:
    intra_op_num_threads: int = 0
    inter_op_num_threads: int = 0
    graph_optimization_level: GraphOptimizationLevel = GraphOptimizationLevel.ORT_ENABLE_ALL
    execution_mode: ExecutionMode = ExecutionMode.ORT_SEQUENTIAL
    execution_order: ExecutionOrder = ExecutionOrder.DEFAULT
    enable_cpu_mem_arena: bool = True
    enable_mem_pattern: bool = True
    enable_mem_reuse: bool = True
    use_deterministic_compute: bool = False
    use_per_session_threads: bool = True
    log_severity_level: int = -1
    log_verbosity_level: int = 0
    logid: str = ""
    enable_profiling: bool = False
    profile_file_prefix: str = "onnxruntime_profile_"
    optimized_model_filepath: str = ""
    _entries: dict[str, str] = field(default_factory=dict)
    _dims: dict[str, int] = field(default_factory=dict)

    def add_session_config_entry(self, key: str, value: str) -> None:
        check_entry(key, value)
        self._entries[key] = value

    def get_session_config_entry(self, key: str) -> str:
        if key not in self._entries:
            raise RuntimeError(f"the options have no entry {key!r}")
        return self._entries[key]

    def add_free_dimension_override_by_name(self, name: str, size: int) -> None:
        self._dims[name] = size

    def add_free_dimension_override_by_denotation(self, denotation: str, size: int) -> NoReturn:
        refuse("denotations", "use add_free_dimension_override_by_name")

    def add_initializer(self, *_: object) -> NoReturn:
        refuse("weights from the options", "put them in the model, or use onnxcc.compile(bind=...)")

    add_external_initializers = add_external_initializers_from_files_in_memory = add_initializer

    def register_custom_ops_library(self, path: str) -> NoReturn:
        refuse("a library of custom operators", "export the model without them")


@dataclass(slots=True, eq=False)
class RunOptions:
    """Setting `terminate`, from any thread, cancels the runs that have these options."""

    terminate: bool = False
    log_severity_level: int = -1
    log_verbosity_level: int = 0
    logid: str = ""
    only_execute_path_to_fetches: bool = False
    _entries: dict[str, str] = field(default_factory=dict)

    def add_run_config_entry(self, key: str, value: str) -> None:
        check_entry(key, value)
        self._entries[key] = value

    def get_run_config_entry(self, key: str) -> str:
        return self._entries[key]


def get_available_providers() -> list[str]:
    return [PROVIDER]


def get_device() -> str:
    return "CPU"


def ignore_setting(*_: object) -> None:
    """onnxcc has no log and no telemetry."""


def check_providers(providers: Sequence[str | tuple[str, dict[Any, Any]]] | None) -> None:
    for provider in [providers] if isinstance(providers, str) else providers or []:
        name = provider if isinstance(provider, str) else provider[0]
        if name == PROVIDER:
            return
        warnings.warn(
            f"Specified provider '{name}' is not in available provider names. "
            f"Available providers: '{PROVIDER}'",
            stacklevel=3,
        )
