"""Inputs as the field models' callers give them."""

from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from transformers import AutoTokenizer

from bench.field.store import run
from bench.zoo.zoo import Feeds

TEXT = (
    "The night train left the coast an hour late, and by morning nobody on board could say which "
    "valley they were in. A conductor came through with tea, explained that a bridge was being "
    "repaired, and promised that they would reach the capital before the markets closed. "
)


def noise(*shape: int) -> NDArray[Any]:
    return np.random.RandomState(0).rand(*shape).astype("f4")


def tokens(repo: str, count: int) -> list[int]:
    ids: list[int] = AutoTokenizer.from_pretrained(repo)(TEXT * (count // 40 + 1)).input_ids
    return ids[:count]


def input_names(path: Path) -> list[str]:
    return [value.name for value in onnx.load(path, load_external_data=False).graph.input]


def sentences(path: Path, repo: str) -> list[Feeds]:
    """A short query, and a padded batch of passages."""
    feeds = []
    for batch, length in ((1, 12), (8, 48)):
        ids = np.array(tokens(repo, batch * length)).reshape(batch, length)
        mask = (np.arange(length) < length - 3 * np.arange(batch)[:, None]).astype(np.int64)
        feed = {"input_ids": ids, "attention_mask": mask, "token_type_ids": 0 * ids}
        feeds.append({name: feed[name] for name in input_names(path)})
    return feeds


def empty_cache(path: Path, heads: int, width: int) -> Feeds:
    names = [name for name in input_names(path) if name.startswith("past")]
    return {name: np.zeros((1, heads, 0, width), "f4") for name in names}


def cache_after(result: Feeds, before: Feeds) -> Feeds:
    return {name: result[name.replace("past_key_values", "present")] for name in before}


def prompt_and_step(path: Path, repo: str, heads: int, width: int) -> list[Feeds]:
    """A prompt of 64 tokens with an empty cache, and one token after 256."""
    ids, names = tokens(repo, 257), input_names(path)
    empty = empty_cache(path, heads, width)

    def feed(first: int, end: int, past: Feeds) -> Feeds:
        given = {
            "input_ids": np.array([ids[first:end]]),
            "position_ids": np.arange(first, end)[None],
        }
        given |= {"attention_mask": np.ones((1, end), np.int64), **past}
        return {name: given[name] for name in names}

    (result,) = run(path, [feed(0, 256, empty)], optimized=True)
    cache = cache_after(result, empty)
    return [feed(0, 64, empty), feed(256, 257, cache)]


def first_and_later_step(
    path: Path, given: Feeds, start: list[int], heads: int, width: int
) -> list[Feeds]:
    """Two steps of a merged decoder. Every cache starts empty, as in optimum."""
    names = input_names(path)
    empty = empty_cache(path, heads, width)

    def feed(ids: list[int], first: int, past: Feeds) -> Feeds:
        step = {"input_ids": np.array([ids]), "use_cache_branch": np.array([first > 0])}
        step |= {"cache_position": first + np.arange(len(ids)), **given, **past}
        return {name: step[name] for name in names}

    (result,) = run(path, [feed(start, 0, empty)], optimized=True)
    cache = cache_after(result, empty)
    return [feed(start, 0, empty), feed([int(result["logits"][0, -1].argmax())], len(start), cache)]
