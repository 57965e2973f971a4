"""The zoo's weights and inputs, from numpy alone."""

from __future__ import annotations

import zlib
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

INTEGERS = {"input_ids": (1000, 30000), "attention_mask": (1, 2), "token_type_ids": (0, 1)}


def weights(name: str, mean: float, spread: float, shape: Sequence[int]) -> NDArray[Any]:
    random = np.random.RandomState(zlib.crc32(name.encode()))
    return random.normal(mean, spread, tuple(shape)).astype("<f4")


def inputs(shapes: dict[str, list[int]], seed: int = 0) -> dict[str, NDArray[Any]]:
    random = np.random.RandomState(seed)

    def draw(name: str, shape: list[int]) -> NDArray[Any]:
        if name in INTEGERS:
            return random.randint(*INTEGERS[name], size=tuple(shape)).astype(np.int64)
        # An offset per channel survives global pooling, so outputs depend on the input.
        offset = random.standard_normal(shape[:2] + [1] * (len(shape) - 2))
        return (0.7 * (random.standard_normal(shape) + offset)).astype(np.float32)

    return {name: draw(name, shape) for name, shape in shapes.items()}
