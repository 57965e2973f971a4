"""The package's exceptions."""


class Error(Exception):
    """The base of all that follow."""


class CompileError(Error):
    """The compiler refused the model or an option."""


class LoadError(Error):
    """The file is not a compiled model that this machine can run."""


class InputError(Error, ValueError):
    """A name, type, shape or index is not one that the model takes. The session stays usable."""


class MissingError(Error):
    """This machine lacks something: the compiler, a linker, room on a disk."""


class DeviceError(Error):
    """There is no GPU that can run the model, a tensor exceeds its limits, or it was lost."""


class CancelledError(Error):
    """`RunOptions.terminate` was set. The session stays usable."""


class UnsupportedError(Error, ValueError):
    """An option of ONNX Runtime's that onnxcc cannot honour."""
