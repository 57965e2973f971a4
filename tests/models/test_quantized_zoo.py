"""Real quantized networks, against ONNX Runtime where its sums are exact."""

import functools

import numpy as np
import onnx
import pytest
from huggingface_hub import hf_hub_download
from onnx import numpy_helper

from bench.firmware import cortex
from bench.zoo import tolerance, zoo
from tests.harness import (
    Case,
    Tolerance,
    read_tensors,
    run_onnxcc,
    run_onnxruntime,
    write_case,
    write_tensors,
)
from tests.harness.integers import with_integer_products, with_unsigned_weights
from tests.harness.targets import TARGETS, Setting, run_case
from tests.models.test_zoo import REPOSITORY, encoded_sentences, tokens, zoo_model

STATIC = [name for name in zoo.QUANTIZED if name.endswith("_int8")]
COMPILED = [target for target in TARGETS if target.name != "ref"]
WORKSPACE_KIB = {"keywords": 20, "person": 64, "resnet": 54, "anomaly": 2}


def static_runs():
    for name in STATIC:
        for target in COMPILED:
            is_quick = name == "tiny_keywords_int8" or (
                name.startswith("tiny_") and target.name == "native"
            )
            marks = [] if is_quick else [pytest.mark.full, pytest.mark.no_sanitizer]
            yield pytest.param(name, target, marks=marks, id=f"{name}-{target.name}")


@pytest.mark.parametrize(("name", "target"), list(static_runs()))
def test_static_model(name, target, tmp_path):
    """Only means and softmaxes are in floats, and they come last. So one step is the most."""
    model = onnx.load(zoo_model(name))
    inputs = zoo.feeds(model)
    want = run_onnxruntime(with_integer_products(onnx.load(zoo_model(name))), inputs)
    (last,) = (node for node in model.graph.node if node.output[0] == model.graph.output[0].name)
    (scale,) = (
        numpy_helper.to_array(t) for t in model.graph.initializer if t.name == last.input[1]
    )
    one_step = Tolerance(atol=1.01 * float(scale))
    case = write_case(tmp_path, model, [(list(inputs.values()), want)], one_step)
    run_case(case, Setting(target, "fixed"), tmp_path)


@pytest.mark.parametrize("name", [name for name in STATIC if name.startswith("tiny_")])
def test_static_model_as_floats(name, tmp_path):
    """The evaluator computes a QDQ graph as it is written, and so do the stored outputs."""
    case = Case(zoo_model(name), Tolerance(of_largest=tolerance(name)))
    run_case(case, Setting(TARGETS[0], "fixed"), tmp_path)


@functools.cache
def dynamic_case(name):
    """The quantized model, and for each feed the exact answer and that of the float model."""
    if name == "pretrained":
        files = [hf_hub_download(REPOSITORY, f"onnx/model{end}.onnx") for end in ["_quantized", ""]]
        all_feeds = [encoded_sentences()[i] for i in (0, 2, -1)]
    else:
        files = [zoo_model("minilm_dyn8"), zoo_model("minilm")]
        all_feeds = [tokens(1, 128), tokens(1, 2), tokens(1, 1)]
    models = with_unsigned_weights(onnx.load(files[0])), files[1]
    return files[0], [(x, *(run_onnxruntime(m, x)[0] for m in models)) for x in all_feeds]


@pytest.mark.full
@pytest.mark.no_sanitizer
@pytest.mark.parametrize("target", COMPILED, ids=lambda target: target.name)
@pytest.mark.parametrize("name", ["minilm_dyn8", "pretrained"])
def test_dynamic_model(name, target, tmp_path):
    """Floats lie between the products, and one that rounds the other way changes all that follows.

    So the answers must be far closer to each other than to the float model's, and on some short
    input, where no rounding differs, as close as those of float models.
    """
    model, runs = dynamic_case(name)
    errors = []
    for feeds, exact, unquantized in runs:
        write_tensors(tmp_path / "data", "input", feeds)
        folders = "--data", tmp_path / "data", "--output-dir", tmp_path
        run_onnxcc("run", model, "--on", target.name, *folders, "--format", "pb")
        (got,) = read_tensors(tmp_path, "output")
        assert np.linalg.norm(got - exact) < np.linalg.norm(unquantized - exact) / 2
        errors.append(np.abs(got - exact).max() / np.abs(exact).max())
    assert min(errors) < 1e-4


@pytest.mark.no_sanitizer
@pytest.mark.parametrize("cpu", cortex.CMSIS_NN)
@pytest.mark.parametrize("name", WORKSPACE_KIB)
def test_tiny_model_is_ahead_of_cmsis_nn(name, cpu, tmp_path):
    """QEMU counts instructions exactly, so this does not depend on the machine's speed."""
    cost = cortex.measure(zoo_model(f"tiny_{name}_int8"), cpu, tmp_path)
    assert cortex.against_cmsis_nn(f"tiny_{name}_int8", cpu, cost) >= 1.25
    assert cost.workspace_bytes <= WORKSPACE_KIB[name] * 1024
    assert cost.code_bytes < 64_000


@pytest.mark.no_sanitizer
@pytest.mark.parametrize(
    ("name", "kib"),
    [("tiny_person_int8", 48), pytest.param("mobilenetv2_int8", 320, marks=pytest.mark.full)],
)
def test_a_budget_costs_little_time(name, kib, tmp_path_factory):
    free, tight = (
        cortex.measure(zoo_model(name), "cortex-m4", tmp_path_factory.mktemp("m4"), options=options)
        for options in ("", f"--max-ram {kib}K")
    )
    assert tight.ram_bytes <= kib * 1024 < free.ram_bytes
    assert tight.instructions <= 1.25 * free.instructions
