"""The model that most tests of the command use, and ways to call the command."""

import json

import numpy as np
import onnx

from tests.harness import make_model, noise, run_onnxcc

PAIR = """(float[batch,3] x, float[3] bias) => (float[batch,3] positive) {
    [subtract] sum = Sub(x, bias)
    [rectify] positive = Relu(sum)
}"""
X, BIAS = noise(2, 3), noise(3)
WANT = np.maximum(X - BIAS, 0)
INPUTS = ["--input", "x=x.npy", "--input", "bias=bias.npy"]


def save(text, *arguments, **options):
    onnx.save(make_model(text, *arguments, **options), "model.onnx")
    return "model.onnx"


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}


def error(*arguments, status, **options):
    result = run_onnxcc(*arguments, status=status, **options)
    assert (result.stdout, result.stderr[:15]) == ("", "onnxcc: error: "), result
    return result.stderr


def report(*arguments):
    return json.loads(run_onnxcc(*arguments, "--json").stdout)


def shapes(infos):
    return {info["name"]: info["shape"] for info in infos}
