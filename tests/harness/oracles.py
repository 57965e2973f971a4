"""Outside truth: ONNX Runtime and ONNX's reference evaluator. Neither is enough alone."""

import warnings

import numpy as np
import onnx
import onnxruntime
from onnx.reference import ReferenceEvaluator


def onnxruntime_session(model):
    """A session for a ModelProto or a path, on one thread and with no graph optimizations."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    source = model.SerializeToString() if isinstance(model, onnx.ModelProto) else model
    return onnxruntime.InferenceSession(source, options, providers=["CPUExecutionProvider"])


def as_stored(value):
    """An output as `onnxcc run` writes it, which for a ZipMap is a matrix."""
    if isinstance(value, list) and value and isinstance(value[0], dict):
        return np.array([list(row.values()) for row in value], np.float32)
    return value if value is None or isinstance(value, list) else np.asarray(value)


def run_onnxruntime(model, inputs):
    return [as_stored(value) for value in onnxruntime_session(model).run(None, inputs)]


def run_reference(model, inputs):
    with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
        return [np.asarray(value) for value in ReferenceEvaluator(model).run(None, inputs)]
