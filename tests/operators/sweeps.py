"""Helpers for tests that put many variants of an operator into one model."""

import json

import onnx
import pytest

from tests.harness import make_model, run_onnxcc, write_tensors


def call(operator, inputs, outputs, **attributes):
    """A node in ONNX's text syntax. Attributes that are None are left out."""
    given = [f"{name}={json.dumps(v)}" for name, v in attributes.items() if v is not None]
    listed = f"<{', '.join(given)}>" if given else ""
    return f"{outputs} = {operator}{listed}({inputs})\n"


def first_and_full(first, *others):
    """Parameters, of which the default run takes only the first."""
    slow = [other if isinstance(other, tuple) else (other,) for other in others]
    return [first, *(pytest.param(*values, marks=pytest.mark.full) for values in slow)]


def draw(random, count, least, most):
    return [random.randint(least, most) for _ in range(count)]


def refusal(folder, text, inputs, constants=None, **options):
    """What onnxcc says when it declines to run a model, which is the text of `make_model`."""
    onnx.save(make_model(text, inputs, constants, **options), folder / "model.onnx")
    write_tensors(folder, "input", inputs)
    arguments = ["run", folder / "model.onnx", "--on", "ref", "--dynamic", "--data", folder]
    return run_onnxcc(*arguments, status=3).stderr
