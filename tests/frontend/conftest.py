import numpy as np
import onnx
import pytest

from tests.harness import read_tensors, run_onnxcc


@pytest.fixture
def run(setting, tmp_path):
    """Runs a model in this setting. `check` cannot, as the flags change the model's interface."""

    def run(model, flags, inputs):
        path, results = tmp_path / "model.onnx", tmp_path / "results"
        onnx.save(model, path)
        arguments = ["--dynamic"] * (setting.shapes == "symbolic")
        if arguments and setting.target.needs_bounds:
            dims = [dim for value in model.graph.input for dim in value.type.tensor_type.shape.dim]
            labels = sorted({dim.dim_param for dim in dims if dim.dim_param})
            arguments += [f"--dim={label}=0..64" for label in labels]
        for value, array in zip(model.graph.input, inputs, strict=True):
            np.save(tmp_path / f"{value.name}.npy", array)
            arguments.append(f"--input={value.name}={tmp_path / value.name}.npy")
        arguments += ["--on", setting.target.name, "--output-dir", results, "--format", "pb"]
        run_onnxcc("run", path, *flags, *arguments, env=setting.target.variables())
        return read_tensors(results, "output")

    return run
