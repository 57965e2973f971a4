"""ONNX's standard backend interface. Unlike the rest of the package, this needs `onnx`.

>>> (y,) = onnxcc.backend.prepare(model).run([x])
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from numpy.typing import ArrayLike, NDArray
from onnx import helper
from onnx.backend import base

from onnxcc._compile import compile
from onnxcc._errors import CompileError, InputError
from onnxcc._session import Session

Feeds = dict[str, Any]
Inputs = Mapping[str, ArrayLike] | Sequence[ArrayLike] | NDArray[Any]
LONGEST_ATTRIBUTE = 64  # An input of more elements is never compiled in.


def arrays_among(feeds: Feeds) -> Feeds:
    return {name: value for name, value in feeds.items() if isinstance(value, np.ndarray)}


def attribute_candidates(feeds: Feeds) -> Iterator[Feeds]:
    """Ever more of the inputs that may act as attributes: none, the integers, the floats too."""
    short = {
        k: v for k, v in arrays_among(feeds).items() if v.ndim <= 1 and v.size <= LONGEST_ATTRIBUTE
    }
    yield {}
    yield {name: value for name, value in short.items() if value.dtype.kind in "biu"}
    yield short


def without(feeds: Feeds, bound: Feeds) -> Feeds:
    return {name: value for name, value in feeds.items() if name not in bound}


class Model(base.BackendRep):
    """A model that is compiled at its first run, with its dimensions as it declares them.

    If that fails, it is compiled for the shapes of the inputs and, if need be, for the values of
    those that act as attributes, such as axes; and again whenever these change.
    """

    def __init__(self, model: onnx.ModelProto, **options: Any) -> None:
        constants = {tensor.name for tensor in model.graph.initializer}
        self._inputs = [value.name for value in model.graph.input if value.name not in constants]
        self._composites = {
            value.name for value in model.graph.input if not value.type.HasField("tensor_type")
        }
        self._outputs = [value.name for value in model.graph.output]
        self._model, self._options = model.SerializeToString(), options
        self._session: Session | None = None
        self._shapes: dict[str, tuple[int, ...]] = {}
        self.bound: Feeds = {}
        """The inputs whose values are compiled in."""

    def _name(self, inputs: Inputs) -> Feeds:
        if not isinstance(inputs, Mapping):
            values = [inputs] if isinstance(inputs, np.ndarray) else inputs
            if len(values) != len(self._inputs):
                raise InputError(f"the model takes {self._inputs}, but got {len(values)} inputs")
            inputs = dict(zip(self._inputs, values, strict=True))
        return {k: v if k in self._composites else np.asarray(v) for k, v in inputs.items()}

    def _fits(self, feeds: Feeds) -> bool:
        return all(np.shape(feeds.get(k, ())) == v for k, v in self._shapes.items()) and all(
            name in feeds and np.array_equal(feeds[name], value)
            for name, value in self.bound.items()
        )

    def _run_as_compiled(self, feeds: Feeds) -> list[NDArray[Any]]:
        if self._session is None or not self._fits(feeds):
            self._session = compile(self._model, **self._options)
            self._shapes, self.bound = {}, {}
        return self._session.run(None, without(feeds, self.bound))

    def _run_specialized(self, feeds: Feeds, refusal: Exception) -> list[NDArray[Any]]:
        """Keeps the least specialized model that takes the inputs."""
        for bound in attribute_candidates(feeds):
            shapes = {k: v.shape for k, v in arrays_among(without(feeds, bound)).items() if v.ndim}
            options: dict[str, Any] = {"shapes": shapes, "bind": bound} | self._options
            try:
                session = compile(self._model, **options)
                outputs = session.run(None, without(feeds, bound))
            except (CompileError, InputError) as error:
                refusal = refusal if isinstance(refusal, InputError) else error
                continue
            self._session, self._shapes = session, shapes
            self.bound = {name: value.copy() for name, value in bound.items()}
            return outputs
        raise refusal

    def run(self, inputs: Inputs, **kwargs: Any) -> tuple[Any, ...]:
        """The outputs in order; they can also be looked up by name."""
        feeds = self._name(inputs)
        try:
            outputs = self._run_as_compiled(feeds)
        except (CompileError, InputError) as error:  # A dynamic extent may have to stretch from 1.
            outputs = self._run_specialized(feeds, error)
        return base.namedtupledict("Outputs", self._outputs)(*outputs)


class Backend(base.Backend):
    @classmethod
    def supports_device(cls, device: str) -> bool:
        return device.partition(":")[0] == "CPU"

    @classmethod
    def prepare(cls, model: onnx.ModelProto, device: str = "CPU", **kwargs: Any) -> Model:
        """Further keywords go to `onnxcc.compile`."""
        if not cls.supports_device(device):
            raise CompileError(f"the backend runs on 'CPU', not on {device!r}")
        # ONNX's runner passes a test's tolerances along.
        return Model(model, **{k: v for k, v in kwargs.items() if k not in ("rtol", "atol")})

    @classmethod
    def run_node(
        cls,
        node: onnx.NodeProto,
        inputs: Any,
        device: str = "CPU",
        outputs_info: Any = None,
        **kwargs: Any,
    ) -> tuple[Any, ...]:
        """Runs one node, in the opset `opset_version` or else the newest."""
        feeds = dict(zip(filter(None, node.input), map(np.asarray, inputs), strict=True))
        declared = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
            for name, x in feeds.items()
        ]
        results = [helper.make_empty_tensor_value_info(name) for name in node.output if name]
        opset = helper.make_opsetid("", kwargs.pop("opset_version", onnx.defs.onnx_opset_version()))
        graph = helper.make_graph([node], "node", declared, results)
        return cls.prepare(helper.make_model(graph, opset_imports=[opset]), device, **kwargs).run(
            feeds
        )


is_compatible = Backend.is_compatible
prepare = Backend.prepare
run_model = Backend.run_model
run_node = Backend.run_node
supports_device = Backend.supports_device
