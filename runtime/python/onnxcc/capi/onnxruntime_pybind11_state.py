"""ONNX Runtime's names for the exceptions."""

from onnxcc import _errors

Fail = RuntimeException = _errors.Error
InvalidArgument = _errors.InputError
InvalidGraph = InvalidProtobuf = NotImplemented = _errors.CompileError
NoSuchFile = FileNotFoundError
