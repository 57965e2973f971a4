"""Compile a model once and run it many times, with ONNX Runtime's `run` on each target."""

import base64
import json
import os
import subprocess

import numpy as np

import onnxcc
from tests.harness.compiler import ROOT, run_onnxcc
from tests.harness.targets import NODE_ENVIRONMENT


def encode(array):
    data = base64.b64encode(array.tobytes()).decode()
    return {"type": array.dtype.name, "dims": array.shape, "data": data}


def decode(tensor):
    return np.frombuffer(base64.b64decode(tensor["data"]), tensor["type"]).reshape(tensor["dims"])


class NodeSession:
    """A bundle that stays loaded in Node between runs."""

    def __init__(self, loader):
        self.node = subprocess.Popen(
            ["node", ROOT / "tests/web/session.js", loader],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            env=os.environ | dict(NODE_ENVIRONMENT),
        )

    def run(self, output_names, feeds):
        assert output_names is None
        request = {name: encode(array) for name, array in feeds.items()}
        print(json.dumps(request), file=self.node.stdin, flush=True)
        answer = self.node.stdout.readline()
        assert answer, "Node stopped; its reason is on stderr"
        return [decode(tensor) for tensor in json.loads(answer)]

    def close(self):
        self.node.communicate()


def native_session(model, folder, *options):
    run_onnxcc(model, "-o", folder / "model.so", *options)
    return onnxcc.load(folder / "model.so", threads=1)


def wasm_session(model, folder, *options):
    run_onnxcc(model, "-o", folder / "model.wasm", *options)
    return NodeSession(folder / "model.mjs")


SESSIONS = {"native": native_session, "wasm": wasm_session}
