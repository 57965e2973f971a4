"""Compiling through the onnxcc command."""

import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike, NDArray

from onnxcc._errors import CompileError, MissingError
from onnxcc._session import Session
from onnxcc._types import PACKED_BITS, STRING, number_of

PathLike = str | os.PathLike[str]
# A size, (min, max), (min, max, step), or text as on the command line.
Size = int | tuple[int, int] | tuple[int, int, int] | str
# Text as on the command line, or an index for each output: {"logits": np.s_[:, -1:]}.
Slices = str | Sequence[str] | Mapping[str, object]
STATUS_DIFFERENT, STATUS_MISSING = 1, 4


class ModelProto(Protocol):
    def SerializeToString(self) -> bytes: ...  # noqa: N802


def find_compiler() -> str:
    if named := os.environ.get("ONNXCC"):
        if found := shutil.which(named):
            return found
        raise MissingError(f"ONNXCC is '{named}', which is not a program")
    package = Path(__file__).resolve().parent
    for place in package / "bin/onnxcc", "onnxcc", package.parent.parent.parent / "build/onnxcc":
        if found := shutil.which(place):
            return found
    raise MissingError(
        "the onnxcc compiler is not on PATH; install it, or set ONNXCC to its path "
        "(onnxcc.load needs no compiler)"
    )


def spell_size(size: Size) -> str:
    match size:
        case (low, high):
            return f"{low}..{high}"
        case (low, high, step):
            return f"{low}..{high}/{step}"
        case _:
            return str(size)


def spell_index(index: object) -> str:
    match index:
        case tuple():
            return ",".join(map(spell_index, index))
        case slice():
            bounds = [index.start, index.stop, index.step]
            return ":".join("" if bound is None else str(bound) for bound in bounds)
        case str():
            return index.removeprefix("[").removesuffix("]")
        case _:
            return "..." if index is Ellipsis else str(index)


def varint(number: int) -> bytes:
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def encode_string(name: str, text: object) -> bytes:
    if not isinstance(text, str | bytes):
        raise CompileError(f"{name!r}: an array of objects must hold strings, not {text!r}")
    return text if isinstance(text, bytes) else text.encode(errors="surrogateescape")


def encode_tensor(name: str, array: NDArray[Any]) -> bytes:
    """A TensorProto, since a .npy file cannot hold every type: dims, data_type and elements."""
    number = number_of(array.dtype)
    if number is None:
        raise CompileError(f"{name!r}: no model takes the type {array.dtype}")
    head = b"".join(b"\x08" + varint(size) for size in array.shape) + b"\x10" + varint(number)
    if number == STRING:
        texts = [encode_string(name, text) for text in array.ravel().tolist()]
        return head + b"".join(b"\x32" + varint(len(text)) + text for text in texts)
    elements = (array.byteswap() if array.dtype.byteorder == ">" else array).tobytes()
    if bits := PACKED_BITS.get(number):
        each = np.unpackbits(np.frombuffer(elements, np.uint8)[:, None], 1, bits, "little")
        elements = np.packbits(each, bitorder="little").tobytes()
    return head + b"\x4a" + varint(len(elements)) + elements


def tensor_arguments(
    flag: str, tensors: Mapping[str, ArrayLike | PathLike] | None, folder: Path
) -> Iterator[str]:
    for number, (name, value) in enumerate((tensors or {}).items()):
        if isinstance(value, str | os.PathLike):
            path = Path(value)
        else:
            path = folder / f"{flag}_{number}.pb"
            path.write_bytes(encode_tensor(name, np.asarray(value)))
        yield f"--{flag}={name}={path}"


def model_path(model: PathLike | bytes | ModelProto, folder: Path) -> Path:
    if isinstance(model, str | os.PathLike):
        return Path(model)
    path = folder / "model.onnx"
    if isinstance(model, bytes | bytearray | memoryview):
        path.write_bytes(model)
    elif hasattr(model, "SerializeToString"):
        path.write_bytes(model.SerializeToString())
    else:
        raise TypeError(f"a model is a path, bytes or a ModelProto, not {type(model).__name__}")
    return path


def run_compiler(arguments: list[str]) -> str:
    result = subprocess.run(
        [find_compiler(), *arguments], capture_output=True, text=True, errors="backslashreplace"
    )
    return output_of(result)


def output_of(result: subprocess.CompletedProcess[str]) -> str:
    """What the compiler printed, unless it failed."""
    if result.returncode in (0, STATUS_DIFFERENT) and result.stdout:
        return result.stdout
    message = result.stderr.strip().removeprefix("onnxcc: error: ")
    if result.returncode == STATUS_MISSING:
        raise MissingError(message)
    if result.returncode:
        raise CompileError(message or f"the compiler ended with status {result.returncode}")
    return ""


def shape_arguments(
    dims: Mapping[str, Size] | None,
    shapes: Mapping[str, Sequence[Size] | str] | None,
    outputs: Sequence[str] | None,
    slices: Slices | None,
) -> Iterator[str]:
    for label, size in (dims or {}).items():
        yield f"--dim={label}={spell_size(size)}"
    for tensor, shape in (shapes or {}).items():
        sizes = shape if isinstance(shape, str) else "x".join(map(spell_size, shape))
        yield f"--shape={tensor}={sizes}"
    for tensor in [outputs] if isinstance(outputs, str) else outputs or []:
        yield "--outputs=" + tensor.replace("\\", "\\\\").replace(",", "\\,")
    if isinstance(slices, Mapping):
        slices = [f"{tensor}[{spell_index(index)}]" for tensor, index in slices.items()]
    yield from plain_arguments(slice=slices)


def plain_arguments(**options: object) -> Iterator[str]:
    """True is a flag alone, and a list repeats its flag."""
    for name, value in options.items():
        flag = "--" + name.replace("_", "-")
        if value is True:
            yield flag
        elif value is not None and value is not False:
            for each in value if isinstance(value, list | tuple) else [value]:
                yield f"{flag}={each}"


def compile(
    model: PathLike | bytes | ModelProto,
    output: PathLike | None = None,
    *,
    dims: Mapping[str, Size] | None = None,
    shapes: Mapping[str, Sequence[Size] | str] | None = None,
    bind: Mapping[str, ArrayLike | PathLike] | None = None,
    outputs: Sequence[str] | None = None,
    slice: Slices | None = None,
    state: Mapping[str, str] | str | Sequence[str] | None = None,
    image: str | Sequence[str] | None = None,
    image_output: str | Sequence[str] | None = None,
    weights: str | None = None,
    io: str | None = None,
    device: str | None = None,
    target: str | None = None,
    cpu: str | None = None,
    exact: bool = False,
    no_winograd: bool = False,
    name: str | None = None,
    depfile: PathLike | None = None,
    dump: str | None = None,
    threads: int | None = None,
    gpu: int | str | None = None,
    pipeline_cache: PathLike | None = None,
    seed: int | None = None,
) -> Session:
    """Compile a model and load it. The options are the command's.

    With `output`, a path ending in .so, the library and its header are kept for `load`.
    """
    if output is not None and Path(output).suffix != ".so":
        raise CompileError(f"output is '{output}', but Python can load only a .so")
    files = [model, output, *(bind or {}).values()]
    if depfile is not None and not all(isinstance(file, str | os.PathLike) for file in files):
        raise CompileError("a depfile needs paths for the model, the output and each bound input")
    if isinstance(state, Mapping):
        state = [f"{given}={taken}" for given, taken in state.items()]
    arguments = [
        *shape_arguments(dims, shapes, outputs, slice),
        *plain_arguments(state=state),
        *plain_arguments(image=image, image_output=image_output, weights=weights, io=io),
        *plain_arguments(device=device, target=target, cpu=cpu, exact=exact),
        *plain_arguments(no_winograd=no_winograd, name=name, depfile=depfile, dump=dump),
    ]

    with tempfile.TemporaryDirectory(prefix="onnxcc-") as temporary:
        folder = Path(temporary)
        library = folder / "model.so" if output is None else Path(output)
        arguments += tensor_arguments("bind", bind, folder)
        printed = run_compiler(
            [*arguments, "-o", str(library), "--", str(model_path(model, folder))]
        )
        if dump:
            print(printed, end="")
        return Session(library, threads=threads, gpu=gpu, pipeline_cache=pipeline_cache, seed=seed)
