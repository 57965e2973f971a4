"""onnxcc and ONNX Runtime, each with its cache kept in the fastest way that it has."""

from pathlib import Path

import numpy as np
import onnxruntime
from onnx.helper import tensor_dtype_to_np_dtype

import onnxcc
from bench.decoder import Array, Decoder, Tokens
from bench.engines import onnxruntime_session
from bench.field import RIVAL_SETTINGS


def feeds_of(decoder: Decoder, tokens: Tokens, past: int) -> dict[str, Array]:
    offered = {
        "input_ids": np.array([tokens]),
        "attention_mask": np.ones((1, past + len(tokens)), np.int64),
        "position_ids": np.arange(past, past + len(tokens))[None],
    }
    return {name: offered[name] for name in decoder.inputs}


def blank_caches(decoder: Decoder, length: int) -> dict[str, Array]:
    shape = (1, decoder.heads, length, decoder.head_size)
    dtype = tensor_dtype_to_np_dtype(decoder.cache_type)
    return {name: np.zeros(shape, dtype) for name in decoder.caches.values()}


class Onnxcc:
    def __init__(self, library: Path, decoder: Decoder, threads: int) -> None:
        self.session = onnxcc.load(library, threads=threads)
        self.decoder = decoder

    def restart(self, capacity: int) -> None:
        self.session.reset()

    def truncate(self, length: int) -> None:
        self.session.truncate(length)

    def feed(self, tokens: Tokens, past: int) -> Array:
        (logits,) = self.session.run(["logits"], feeds_of(self.decoder, tokens, past))
        return np.asarray(logits[0, -1])


class OnnxRuntime:
    """Each run gives new caches, which the next one takes."""

    def __init__(self, model: Path, decoder: Decoder, threads: int) -> None:
        self.session = onnxruntime_session(model, threads, RIVAL_SETTINGS)
        self.decoder = decoder

    def restart(self, capacity: int) -> None:
        self.caches = blank_caches(self.decoder, 0)

    def truncate(self, length: int) -> None:
        self.caches = {name: cache[:, :, :length].copy() for name, cache in self.caches.items()}

    def feed(self, tokens: Tokens, past: int) -> Array:
        feeds = feeds_of(self.decoder, tokens, past) | self.caches
        logits, *caches = self.session.run(["logits", *self.decoder.caches], feeds)
        self.caches = dict(zip(self.decoder.caches.values(), caches, strict=True))
        return np.asarray(logits[0, -1])


class OnnxRuntimeInPlace:
    """As onnxruntime-genai runs GroupQueryAttention: a cache's past and present are one buffer."""

    def __init__(self, model: Path, decoder: Decoder, threads: int) -> None:
        self.session = onnxruntime_session(model, threads, RIVAL_SETTINGS)
        self.decoder = decoder
        self.logits: dict[int, Array] = {}  # By the number of tokens.

    def restart(self, capacity: int) -> None:
        self.binding = self.session.io_binding()
        self.caches = blank_caches(self.decoder, capacity)
        for present, past in self.decoder.caches.items():
            cache = onnxruntime.OrtValue.ortvalue_from_numpy(self.caches[past])
            self.binding.bind_ortvalue_input(past, cache)
            self.binding.bind_ortvalue_output(present, cache)

    def truncate(self, length: int) -> None:
        """The mask alone says how much of a buffer counts."""

    def feed(self, tokens: Tokens, past: int) -> Array:
        if len(tokens) not in self.logits:
            self.logits[len(tokens)] = np.empty((1, len(tokens), self.decoder.vocabulary), "f4")
        logits, feeds = self.logits[len(tokens)], feeds_of(self.decoder, tokens, past)
        for name, array in feeds.items():
            self.binding.bind_cpu_input(name, array)
        self.binding.bind_output("logits", "cpu", 0, np.float32, logits.shape, logits.ctypes.data)
        self.session.run_with_iobinding(self.binding)
        return np.array(logits[0, -1])
