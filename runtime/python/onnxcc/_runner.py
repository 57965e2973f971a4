"""One session of the runtime, which serves one run at a time.

A small model runs in microseconds, so all that `run` can know ahead is prepared.
"""

import ctypes
import difflib
import math
import operator
import threading
from collections.abc import Generator, Iterable, Mapping, Sequence
from ctypes import addressof, c_int64, c_void_p
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike

from onnxcc._description import padded, port_of, strings_of
from onnxcc._errors import CancelledError, DeviceError, Error, InputError, LoadError
from onnxcc._library import Model, Options, Runtime, ShouldCancel, Status, Tensor, decode
from onnxcc._values import Array, Port, Strings, converted, values_of

# This reads an array's address as numpy's PyArray_DATA does, from the word after the object's
# header. `array.ctypes.data` would cost more than all the rest of a call.
word_at, DATA_OFFSET = c_void_p.from_address, object.__basicsize__
CONTIGUOUS_AND_ALIGNED = 0x101  # NPY_ARRAY_CARRAY_RO
WORD_BYTES = ctypes.sizeof(c_void_p)


@dataclass(frozen=True)
class Gpu:
    """`kind` is "discrete", "integrated", "virtual", "other", or "software" for a CPU."""

    name: str
    kind: str
    number: int


def gpu_of(runtime: Runtime, session: c_void_p) -> Gpu | None:
    info = runtime.gpu(session) if runtime.size > Runtime.gpu.offset else None
    return Gpu(decode(info[0].name), decode(info[0].kind), info[0].number) if info else None


def unknown_name(kind: str, name: object, known: Iterable[str]) -> InputError:
    names = list(known)
    near = difflib.get_close_matches(str(name), names, n=1)
    hint = f"did you mean {near[0]!r}?" if near else f"its {kind}s are {names}"
    return InputError(f"the model has no {kind} {name!r}; {hint}")


def data_word(tensors: "ctypes.Array[Tensor]", number: int) -> memoryview:
    """One tensor's `data`, as a view whose item 0 can be set faster than a ctypes field."""
    start = number * ctypes.sizeof(Tensor) + Tensor.data.offset
    return memoryview(tensors).cast("B")[start : start + WORD_BYTES].cast("P")


class Input:
    """An entry in the array of inputs, and the shape that it was last given."""

    __slots__ = ("data", "dtype", "key", "name", "shape", "tensor")

    def __init__(self, port: Port, tensors: "ctypes.Array[Tensor]", number: int) -> None:
        self.key: Any = port.key
        self.name, self.dtype = port.info.name, port.dtype
        self.tensor, self.data = tensors[number], data_word(tensors, number)
        self.shape: tuple[int, ...] | None = None

    def adapt(self, value: ArrayLike) -> Array:
        """Takes any value, and records its shape for the model."""
        array = converted(self.name, self.dtype, value)
        is_usable = array.flags.num & CONTIGUOUS_AND_ALIGNED == CONTIGUOUS_AND_ALIGNED
        array = array.astype(self.dtype, order="C", copy=not is_usable)
        self.shape = None  # Stays so if an interrupt comes between these lines.
        self.tensor.rank = array.ndim
        self.tensor.dims = (c_int64 * array.ndim)(*array.shape)
        self.shape = array.shape
        return array


LEAST_OFFER = 1 << 15  # In bytes. A smaller output is faster to copy.


class Output:
    """An entry in the array of outputs.

    One of a fixed size is written straight to the caller's array; others are copied there,
    unless they are large and have the size that they had in the last run.
    """

    __slots__ = ("data", "dtype", "shape", "tensor")

    def __init__(self, port: Port, tensors: "ctypes.Array[Tensor]", number: int) -> None:
        self.dtype = port.dtype
        self.tensor, self.data = tensors[number], data_word(tensors, number)
        self.shape = tuple(size if isinstance(size, int) else 0 for size in port.info.shape)
        self.tensor.capacity = math.prod(self.shape) * port.dtype.itemsize

    def offer(self) -> Array:
        """Has the next run write to a new array of the last size, if the result fits there."""
        array = np.empty(self.tensor.bytes // self.dtype.itemsize, self.dtype)
        self.data[0] = word_at(id(array) + DATA_OFFSET).value or 0
        self.tensor.capacity = array.nbytes
        return array

    def take(self, offered: Array | None) -> Array:
        tensor = self.tensor
        if offered is not None and tensor.bytes == offered.nbytes:
            offered.resize(tensor.dims[: tensor.rank], refcheck=False)
            return offered
        array = np.empty(tensor.dims[: tensor.rank], self.dtype)
        if tensor.bytes:
            ctypes.memmove(word_at(id(array) + DATA_OFFSET), tensor.data, tensor.bytes)
        return array


class Terminable(Protocol):
    terminate: bool


class Watch:
    """Answers the runtime when it asks, during a long run, whether to cancel."""

    def __init__(self) -> None:
        self.run_options: Terminable | None = None
        self.interruption: BaseException | None = None
        answers = self._answers()
        next(answers)
        self.callback = ShouldCancel(answers.send)

    def _answers(self) -> Generator[bool, object, None]:
        """Python runs its signal handlers as soon as it is entered, and ctypes would drop what they
        raise. A generator is entered inside its `try`."""
        while True:
            try:
                while True:
                    options = self.run_options
                    yield bool(self.interruption or (options and options.terminate))
            except GeneratorExit:
                return
            except BaseException as error:
                self.interruption = error


class Runner:
    def __init__(self) -> None:
        self.lock = threading.Lock()
        self._session = c_void_p()
        self._watch = Watch()

    def start(self, model: Model, options: Options) -> None:
        """Call `destroy` even if this fails."""
        self._runtime = model.runtime.contents
        options.size = ctypes.sizeof(Options)
        options.indexes_strings = options.outgrows_buffers = True
        options.should_cancel = self._watch.callback
        # A library from 0.1.0 cannot outgrow a buffer, and so is offered none for an open size.
        is_recent = self._runtime.size > Runtime.truncate_caches.offset
        self._least_offer = LEAST_OFFER if is_recent else math.inf
        if status := self._runtime.create(addressof(model), options, self._session):
            raise self._failure(status, ValueError if status == Status.ARGUMENT else LoadError)
        self.threads: int = self._runtime.threads(self._session)
        self.gpu = gpu_of(self._runtime, self._session)
        self._prepare(padded(model))

    def destroy(self) -> None:
        # The session is marked closed first, for the child of a fork that comes in between.
        handle, self._session.value = self._session.value, None
        if handle:
            self._runtime.destroy(handle)

    def check_open(self) -> None:
        if not self._session:
            raise Error("the session is closed")

    def _prepare(self, model: Model) -> None:
        texts = strings_of(model)
        strings = self._strings = Strings(texts)
        infos = [model.inputs[i][0] for i in range(model.input_count + model.overridable_count)]
        inputs = [port_of(info, texts) for info in infos]
        outputs = [port_of(model.outputs[i][0], texts) for i in range(model.output_count)]
        self._folded = {decode(name) for name in model.folded_inputs[: model.folded_count]}
        self.input_values = values_of(inputs, strings)
        self.output_values = values_of(outputs, strings)
        self._to_split = [value for value in self.input_values if not value.is_plain]
        is_plain = all(value.is_plain for value in self.output_values)
        self._joiners = [] if is_plain else [value.joiner() for value in self.output_values]
        self._output_numbers = {value.name: i for i, value in enumerate(self.output_values)}

        given, taken = (Tensor * len(inputs))(), (Tensor * len(outputs))()
        for tensor, info in zip(given, infos, strict=True):
            tensor.type = info.type
        self._inputs = [Input(port, given, i) for i, port in enumerate(inputs)]
        ports = [Output(port, taken, i) for i, port in enumerate(outputs)]
        self._direct = [(i, port) for i, port in enumerate(ports) if port.tensor.capacity]
        self._copied = [(i, port) for i, port in enumerate(ports) if not port.tensor.capacity]
        self._no_results: list[Any] = [None] * len(ports)
        function = self._runtime.run_with if model.overridable_count else self._runtime.run
        overrides = ctypes.byref(given, model.input_count * ctypes.sizeof(Tensor))
        # With no declared argument types, ctypes converts nothing on the way in.
        self._call = ctypes.cast(function, ctypes.CFUNCTYPE(ctypes.c_int))
        self._arguments = (
            c_void_p.from_param(self._session.value),
            *([overrides] if model.overridable_count else []),
            ctypes.byref(given),
            ctypes.byref(taken),
        )

    def _failure(self, status: int, kind: type[Exception]) -> BaseException:
        interruption, self._watch.interruption = self._watch.interruption, None
        if interruption:
            return interruption
        message = self._runtime.error(self._session) if self._session else b"out of memory"
        kind = MemoryError if status == Status.MEMORY else kind
        kind = CancelledError if status == Status.CANCELLED else kind
        kind = DeviceError if status == Status.DEVICE else kind
        return kind(message.decode(errors="backslashreplace"))

    def _wrong_names(self, feeds: Mapping[str, Any]) -> InputError:
        names = [value.name for value in self.input_values]
        if not isinstance(feeds, Mapping):
            return InputError(f"the inputs must be a dict with the keys {names}")
        for name in feeds:
            if name in self._folded:
                return InputError(
                    f"the input {name!r} is compiled in, as a weight or a value that decides a "
                    "shape; to change it, compile the model with `bind`"
                )
            if name not in names:
                return unknown_name("input", name, names)
        needed = [value.name for value in self.input_values if not value.may_be_left_out]
        return InputError(f"inputs are missing: {[name for name in needed if name not in feeds]}")

    def _wrong_outputs(self, names: Sequence[str]) -> InputError:
        if isinstance(names, str):
            return InputError(f"the outputs must be a list, such as [{names!r}], or None")
        wrong = next(name for name in names if name not in self._output_numbers)
        return unknown_name("output", wrong, self._output_numbers)

    def _split(self, input_feed: Mapping[str, Any]) -> dict[Any, Any]:
        """What each port is fed."""
        try:
            feeds = {**input_feed}
        except TypeError:
            raise self._wrong_names(input_feed) from None
        self._strings.unknown.clear()
        for value in self._to_split:
            if value.name not in feeds and not value.may_be_left_out:
                raise self._wrong_names(input_feed)
            value.split(feeds.get(value.name), feeds)
        return feeds

    def _begin(self, run_options: Terminable | None) -> None:
        self.check_open()
        self._watch.run_options = run_options
        if run_options and run_options.terminate:
            raise CancelledError("the run was cancelled")

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        run_options: Terminable | None,
    ) -> list[Any]:
        with self.lock:
            if not self._session or run_options or self._watch.run_options:
                self._begin(run_options)
            feeds = self._split(input_feed) if self._to_split else input_feed
            if len(feeds) != len(self._inputs):
                raise self._wrong_names(input_feed)
            alive = []
            for port in self._inputs:
                try:
                    array: Any = feeds[port.key]
                except (KeyError, IndexError, TypeError):
                    raise self._wrong_names(input_feed) from None
                if not (
                    type(array) is np.ndarray
                    and array.dtype is port.dtype
                    and array.shape == port.shape
                    and array.flags.num & CONTIGUOUS_AND_ALIGNED == CONTIGUOUS_AND_ALIGNED
                ):
                    array = port.adapt(array)
                port.data[0] = word_at(id(array) + DATA_OFFSET).value or 0
                alive.append(array)

            results = self._no_results.copy()
            for number, output in self._direct:
                results[number] = array = np.empty(output.shape, output.dtype)
                output.data[0] = word_at(id(array) + DATA_OFFSET).value or 0
            for number, output in self._copied:
                output.tensor.capacity = 0
                if output.tensor.bytes >= self._least_offer:
                    results[number] = output.offer()
            if status := self._call(*self._arguments):
                for _, output in self._copied:
                    output.tensor.bytes = 0
                raise self._failure(status, InputError)
            for number, output in self._copied:
                results[number] = output.take(results[number])
            joiners, numbers = self._joiners, self._output_numbers
            if not output_names:
                return [join(results) for join in joiners] if joiners else results
            if isinstance(output_names, str) or not all(name in numbers for name in output_names):
                raise self._wrong_outputs(output_names)
            chosen = [numbers[name] for name in output_names]
            return [joiners[i](results) if joiners else results[i] for i in chosen]

    def reset(self) -> None:
        with self.lock:
            self.check_open()
            if self._runtime.size > Runtime.reset.offset:
                self._runtime.reset(self._session)

    def truncate(self, length: int) -> None:
        if abs(operator.index(length)) >= 2**63:
            raise InputError(f"cannot truncate to {length}: no cache has such a length")
        with self.lock:
            self.check_open()
            if self._runtime.size <= Runtime.truncate_caches.offset:
                raise Error("cannot truncate: an older onnxcc made this library; compile it again")
            if status := self._runtime.truncate_caches(self._session, length):
                raise self._failure(status, InputError if status == Status.ARGUMENT else Error)
