"""Runs in Python for Windows: answers pickled requests to run a DLL on two threads."""

import pickle
import sys
import traceback

import onnxcc


def is_optional(info):
    """The stored cases have an optional as a list of one value or none."""
    return info.type.startswith("optional")


def answer(path, runs):
    with onnxcc.load(path, threads=2) as session:
        results = []
        for values in runs:
            infos = session.get_inputs() + session.get_overridable_initializers()
            feeds = {
                info.name: next(iter(value), None) if is_optional(info) else value
                for info, value in zip(infos, values, strict=False)
            }
            outputs = zip(session.get_outputs(), session.run(None, feeds), strict=True)
            results.append([[y] * (y is not None) if is_optional(i) else y for i, y in outputs])
        return results


while sys.stdin.buffer.peek(1):
    try:
        reply = answer(*pickle.load(sys.stdin.buffer))
    except Exception:
        reply = traceback.format_exc()
    pickle.dump(reply, sys.stdout.buffer)
    sys.stdout.buffer.flush()
