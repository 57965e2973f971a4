"""Many nodes of ONNX Runtime's own operators, side by side in one model."""

import json

import numpy as np
import onnx
import pytest

from tests.harness import make_model, run_onnxcc
from tests.harness.targets import SETTINGS
from tests.operators.sweeps import call

# For a sweep of attributes, whose lowering is the same on every target.
on_this_cpu = pytest.mark.parametrize(
    "setting",
    [setting for setting in SETTINGS if setting.name in ("ref-fixed", "native-fixed")],
    ids=lambda setting: setting.name,
)


class Nodes:
    """Each node's first operand is an input of the model, and the others are constants."""

    def __init__(self):
        self.text, self.inputs, self.constants, self.count = "", {}, {}, 0

    def add(self, operator, *operands, fed=(0,), outputs=1, **attributes):
        names = []
        for position, operand in enumerate(operands):
            names.append('""' if operand is None else f"x{self.count}_{position}")
            if operand is not None:
                (self.inputs if position in fed else self.constants)[names[-1]] = operand
        results = ", ".join(f"y{self.count}_{number}" for number in range(outputs))
        self.text += call(f"com.microsoft.{operator}", ", ".join(names), results, **attributes)
        self.count += 1
        return self

    def parts(self):
        """The arguments of `check` and `refusal`."""
        return self.text, self.inputs, self.constants

    def inspect(self, folder):
        onnx.save(make_model(*self.parts()), folder / "model.onnx")
        return json.loads(run_onnxcc("inspect", folder / "model.onnx", "--json").stdout)

    def constant_bytes(self):
        return sum(constant.nbytes for constant in self.constants.values())


def uniform(count, *shape, seed=0, dtype=np.uint8):
    """Integers from 0 to count - 1."""
    return np.random.RandomState([seed, *shape]).randint(0, count, shape).astype(dtype)


def packed(values, bits):
    """Bytes that hold the last axis, with its first element in the lowest bits."""
    sharing = 8 // bits
    values = np.pad(values, [(0, 0)] * (values.ndim - 1) + [(0, -values.shape[-1] % sharing)])
    fields = values.reshape(*values.shape[:-1], -1, sharing) << bits * np.arange(sharing)
    return fields.sum(-1).astype(np.uint8)
