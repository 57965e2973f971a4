"""The benchmark of language models: what its engines share.

runners.py has onnxcc and ONNX Runtime, llama.py has llama.cpp, and page.js has the two engines of a
browser. entrants.py gives each a process of its own, and __main__.py has them take turns.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import onnx
from numpy.typing import NDArray

OURS, ONNXRUNTIME, LLAMA, WEB = "onnxcc", "ONNX Runtime", "llama.cpp", "onnxruntime-web"
FLAGS = ["--state=present.*=past_key_values.*", "--slice=logits[:,-1:]"]

Array = NDArray[Any]
Tokens = list[int]


@dataclass(frozen=True)
class Decoder:
    """What an engine must know of a decoder's ONNX file, with optimum's names."""

    inputs: list[str]  # Those that are no cache.
    caches: dict[str, str]  # From each output to its input.
    cache_type: int  # A TensorProto.DataType.
    heads: int  # Of keys and values.
    head_size: int
    vocabulary: int
    shares_buffers: bool  # Whether it has GroupQueryAttention, which can append in place.


def describe(model: Path) -> Decoder:
    graph = onnx.load(model, load_external_data=False).graph
    pasts = [value for value in graph.input if value.name.startswith("past_key_values.")]
    others = [value.name for value in graph.input if value not in pasts]
    if not pasts or not set(others) <= {"input_ids", "attention_mask", "position_ids"}:
        raise RuntimeError("it is no decoder that takes only tokens and a cache")
    cache = pasts[0].type.tensor_type
    return Decoder(
        others,
        {value.name.replace("past_key_values.", "present."): value.name for value in pasts},
        cache.elem_type,
        cache.shape.dim[1].dim_value,
        cache.shape.dim[3].dim_value,
        graph.output[0].type.tensor_type.shape.dim[2].dim_value,
        any(node.op_type == "GroupQueryAttention" for node in graph.node),
    )


class Runner(Protocol):
    """An engine with a cache of one sequence."""

    def restart(self, capacity: int) -> None:
        """Empties the cache, which will hold at most so many tokens."""

    def truncate(self, length: int) -> None: ...

    def feed(self, tokens: Tokens, past: int) -> Array:
        """Appends to the `past` tokens in the cache, and gives the logits of the last."""
