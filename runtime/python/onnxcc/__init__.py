"""Run ONNX models as compiled native code.

>>> session = onnxcc.compile("model.onnx", dims={"batch": 1})  # or onnxcc.load("model.so")
>>> (logits,) = session.run(None, {"input": x})

A program for ONNX Runtime needs only `import onnxcc as ort`.
"""

from onnxcc._binding import IOBinding, OrtValue
from onnxcc._compile import compile
from onnxcc._description import ModelMetadata
from onnxcc._errors import (
    CancelledError,
    CompileError,
    DeviceError,
    Error,
    InputError,
    LoadError,
    MissingError,
    UnsupportedError,
)
from onnxcc._inference import InferenceSession, set_seed
from onnxcc._options import (
    ExecutionMode,
    ExecutionOrder,
    GraphOptimizationLevel,
    RunOptions,
    SessionOptions,
    get_available_providers,
    get_device,
    ignore_setting,
)
from onnxcc._runner import Gpu
from onnxcc._session import Session, load
from onnxcc._values import TensorInfo
from onnxcc._verify import Node, Result, Verification, Worst, verify

# More of ONNX Runtime's names.
NodeArg, get_all_providers = TensorInfo, get_available_providers
set_default_logger_severity = set_default_logger_verbosity = ignore_setting
disable_telemetry_events = ignore_setting

__version__ = "0.1.0"
__all__ = [
    "CancelledError",
    "CompileError",
    "DeviceError",
    "Error",
    "ExecutionMode",
    "ExecutionOrder",
    "Gpu",
    "GraphOptimizationLevel",
    "IOBinding",
    "InferenceSession",
    "InputError",
    "LoadError",
    "MissingError",
    "ModelMetadata",
    "Node",
    "NodeArg",
    "OrtValue",
    "Result",
    "RunOptions",
    "Session",
    "SessionOptions",
    "TensorInfo",
    "UnsupportedError",
    "Verification",
    "Worst",
    "compile",
    "disable_telemetry_events",
    "get_all_providers",
    "get_available_providers",
    "get_device",
    "load",
    "set_default_logger_severity",
    "set_default_logger_verbosity",
    "set_seed",
    "verify",
]
