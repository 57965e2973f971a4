"""llama.cpp, on a model of the same shape whose weights are all Q4_0, and random.

LLAMA_CPP names llama-cpp-python's source, with llama.cpp built in its folder `build`.
"""

import ctypes
import os
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from bench.decoder import Array, Decoder, Tokens

SOURCE = Path(os.environ["LLAMA_CPP"]).resolve()
os.environ["LLAMA_CPP_LIB_PATH"] = str(SOURCE / "build/bin")
sys.path += [str(SOURCE), str(SOURCE / "vendor/llama.cpp/gguf-py")]

import gguf  # noqa: E402
import llama_cpp  # noqa: E402


@dataclass(frozen=True)
class Widths:
    """What a decoder's inputs and outputs do not tell. Its head must be its embedding."""

    hidden: int
    feed_forward: int
    query_heads: int


# By the first word of a field model's name.
FAMILIES = {"smollm": Widths(576, 1536, 9)}
BLOCK = np.dtype([("scale", np.float16), ("nibbles", np.uint8, 16)])  # 32 weights of Q4_0.


def add_matrix(writer: gguf.GGUFWriter, name: str, rows: int, depth: int) -> None:
    blocks = np.empty((rows, depth // 32), BLOCK)
    blocks["scale"] = 0.005
    blocks["nibbles"] = np.random.default_rng(0).integers(256, size=(*blocks.shape, 16), dtype="u1")
    writer.add_tensor(name, blocks.view(np.uint8), raw_dtype=gguf.GGMLQuantizationType.Q4_0)


def write_model(path: Path, decoder: Decoder, widths: Widths) -> None:
    writer, layers, hidden = gguf.GGUFWriter(path, "llama"), len(decoder.caches) // 2, widths.hidden
    writer.add_tokenizer_model("none")
    writer.add_vocab_size(decoder.vocabulary)
    writer.add_context_length(8192)
    writer.add_block_count(layers)
    writer.add_embedding_length(hidden)
    writer.add_feed_forward_length(widths.feed_forward)
    writer.add_head_count(widths.query_heads)
    writer.add_head_count_kv(decoder.heads)
    writer.add_layer_norm_rms_eps(1e-5)

    keys = decoder.heads * decoder.head_size
    matrices = {"attn_q": (hidden, hidden), "attn_k": (keys, hidden), "attn_v": (keys, hidden)}
    matrices |= {"attn_output": (hidden, hidden), "ffn_down": (hidden, widths.feed_forward)}
    matrices |= dict.fromkeys(["ffn_gate", "ffn_up"], (widths.feed_forward, hidden))
    add_matrix(writer, "token_embd.weight", decoder.vocabulary, hidden)
    writer.add_tensor("output_norm.weight", np.ones(hidden, np.float32))
    for layer in range(layers):
        for name, shape in matrices.items():
            add_matrix(writer, f"blk.{layer}.{name}.weight", *shape)
        for name in ["attn_norm", "ffn_norm"]:
            writer.add_tensor(f"blk.{layer}.{name}.weight", np.ones(hidden, np.float32))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


class Llama:
    """With its defaults, as llama-bench has them: a cache of halves, and the last logits only."""

    def __init__(self, model: Path, decoder: Decoder, threads: int) -> None:
        llama_cpp.set_verbose(False)
        llama_cpp.llama_backend_init()
        options = llama_cpp.llama_model_default_params()
        self.model = llama_cpp.llama_model_load_from_file(bytes(model), options)
        if not self.model:
            raise RuntimeError("llama.cpp cannot load its model")
        self.vocabulary, self.threads, self.context = decoder.vocabulary, threads, None

    def restart(self, capacity: int) -> None:
        if self.context:
            llama_cpp.llama_free(self.context)
        options = llama_cpp.llama_context_default_params()
        options.n_ctx, options.n_threads, options.n_threads_batch = capacity, *[self.threads] * 2
        self.context = llama_cpp.llama_init_from_model(self.model, options)

    def truncate(self, length: int) -> None:
        llama_cpp.llama_memory_seq_rm(llama_cpp.llama_get_memory(self.context), 0, length, -1)

    def feed(self, tokens: Tokens, past: int) -> Array:
        ids = (ctypes.c_int32 * len(tokens))(*tokens)
        if llama_cpp.llama_decode(self.context, llama_cpp.llama_batch_get_one(ids, len(tokens))):
            raise RuntimeError("llama.cpp failed to decode")
        logits = llama_cpp.llama_get_logits_ith(self.context, -1)
        return np.ctypeslib.as_array(logits, (self.vocabulary,)).copy()
