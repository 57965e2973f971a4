"""The field models: files as people download, convert and call them.

recipes.py makes them, in the environment of environment.yml, and store.py writes each as a folder:

    model.onnx          With its external data, if it has any
    test_data_set_N/    One for each way of calling it. The outputs are ONNX Runtime's on the float
                        model, with no graph optimizations
    limits.txt          For each output, the largest `distance` from those that counts as right
    f32.onnx            A link to the float model, if this one was converted from another

cases.py gives the folders to the tests and to the benchmark, which is __main__.py.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

MINILMS = [f"minilm_{form}" for form in ("fp16", "int8", "o3", "fused", "q4", "bnb4")]
SMOLLMS = [f"smollm_{form}" for form in ("f32", "fp16", "int8", "q4", "q4_qdq", "genai")]
SPEECH = ["whisper_decoder", "piper", "kokoro", "kokoro_int8"]
PICTURES = ["diffusion_unet", "video_resnet"]
TABULAR = ["random_forest", "boosted_trees", "mixed_columns"]
NAMES = [*MINILMS, *SMOLLMS, *SPEECH, *PICTURES, *TABULAR]
# By default ONNX Runtime quantizes the activations of a DequantizeLinear and a MatMul, which the
# file has in floats.
RIVAL_SETTINGS = {"session.qdq_matmulnbits_accuracy_level": "1"}


def as_array(output: Any) -> NDArray[Any]:
    """A ZipMap's dictionaries become the rows of a matrix."""
    if isinstance(output, list):
        return np.array([list(row.values()) for row in output], np.float32)
    return np.asarray(output)


def distance(got: NDArray[Any], want: NDArray[Any]) -> float:
    """The norm of the error, over that of the truth unless that is 0."""
    truth = want.astype(np.float64)
    return float(np.linalg.norm(got - truth) / (np.linalg.norm(truth) or 1))
