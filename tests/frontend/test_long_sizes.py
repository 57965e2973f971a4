"""Models whose open sizes build on each other hundreds of times (tests/cases/sizes.py)."""

import dataclasses

import numpy as np
import onnx
import pytest

from tests.cases import sizes
from tests.harness import CLOSE, noise, run_onnxcc, run_onnxruntime, write_case
from tests.harness.targets import SETTINGS, run_case

with_open_shapes = pytest.mark.parametrize(
    "setting", [s for s in SETTINGS if s.shapes == "symbolic"], ids=lambda setting: setting.name
)


def data_set(model, steps, seed):
    """A lone input outlasts all the steps. Of many, each is short and has a length of its own."""
    random = np.random.RandomState(seed)
    feeds = {}
    for number, value in enumerate(model.graph.input):
        *fixed, open_axis = value.type.tensor_type.shape.dim
        if open_axis.dim_param == "n":
            length = 4 * steps + random.randint(64)
        else:
            length = 3 + seed if open_axis.dim_param.startswith("same") else random.randint(1, 9)
        feeds[value.name] = noise(*(dim.dim_value for dim in fixed), length, seed=number + seed)
    return list(feeds.values()), run_onnxruntime(model, feeds)


def check_family(model, steps, setting, folder):
    case = write_case(folder, model, [data_set(model, steps, seed) for seed in range(3)], CLOSE)
    run_case(dataclasses.replace(case, is_symbolic=True), setting, folder)


@with_open_shapes
@pytest.mark.parametrize("family", sizes.FAMILIES)
def test_sizes_that_outgrow_their_formulas(family, setting, tmp_path):
    check_family(sizes.FAMILIES[family](24), 24, setting, tmp_path)


@pytest.mark.full
@with_open_shapes
@pytest.mark.parametrize("family", sizes.FAMILIES)
def test_two_hundred_steps(family, setting, tmp_path):
    check_family(sizes.FAMILIES[family](200), 200, setting, tmp_path)


@pytest.mark.parametrize("family", sizes.FAMILIES)
def test_the_program_grows_no_faster_than_the_model(family, tmp_path):
    def dump_length(steps):
        onnx.save(sizes.FAMILIES[family](steps), tmp_path / "model.onnx")
        return len(run_onnxcc(tmp_path / "model.onnx", "--dump", "kernels").stdout)

    assert dump_length(200) < 5 * dump_length(50)


def test_a_failed_check_of_a_long_size_names_its_inputs(tmp_path):
    b = sizes.Builder()
    whole = b.node("Concat", *sizes.open_inputs(b, 30), axis=1)
    model = b.finish(b.node("Add", whole, b.input(2, "total")))
    write_case(tmp_path, model, [([noise(2, 2)] * 30 + [noise(2, 59)], [noise(2, 60)])])
    run_onnxcc(tmp_path / "model.onnx", "-o", tmp_path / "model.so")
    data = tmp_path / "test_data_set_0"
    message = run_onnxcc("run", tmp_path / "model.so", "--data", data, status=3).stderr
    assert "input 'x0' has 2 along axis 1 and input 'x1' has 2" in message
    assert "they are 60 and 59" in message
