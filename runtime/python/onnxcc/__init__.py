"""Run ONNX models as compiled native code.

>>> session = onnxcc.compile("model.onnx", dims={"batch": 1})  # or onnxcc.load("model.so")
>>> (logits,) = session.run(None, {"input": x})
"""

from onnxcc._compile import compile
from onnxcc._description import ModelMetadata
from onnxcc._errors import CompileError, DeviceError, Error, InputError, LoadError, MissingError
from onnxcc._session import Gpu, Session, load
from onnxcc._values import TensorInfo
from onnxcc._verify import Node, Result, Verification, Worst, verify

__version__ = "0.1.0"
__all__ = [
    "CompileError",
    "DeviceError",
    "Error",
    "Gpu",
    "InputError",
    "LoadError",
    "MissingError",
    "ModelMetadata",
    "Node",
    "Result",
    "Session",
    "TensorInfo",
    "Verification",
    "Worst",
    "compile",
    "load",
    "verify",
]
