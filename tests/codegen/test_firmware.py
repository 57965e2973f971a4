"""Generated C on emulated microcontrollers, through the example's Makefile."""

import subprocess

import onnx
import pytest

from bench.firmware import MODELS, cortex
from tests.codegen.test_c import MIXED, MIXED_CONSTANTS, MIXED_INPUTS, save
from tests.harness import COMPILER, ROOT, run_onnxruntime
from tests.models.test_digits import MODEL, sample
from tests.models.test_zoo import zoo_model
from tests.operators.ml import MODES, forest, ml, ml_model, table

pytestmark = pytest.mark.no_sanitizer


def make_run(board, folder, *settings):
    command = ["make", "-sC", ROOT / "examples" / "firmware", "run", f"ONNXCC={COMPILER}"]
    command += [f"BOARD={board}", f"BUILD={folder}", *settings]
    result = subprocess.run(
        command, capture_output=True, text=True, stdin=subprocess.DEVNULL, timeout=600
    )
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.mark.parametrize(
    "board",
    ["cortex-m4f", "cortex-m0", "riscv32", pytest.param("cortex-m55", marks=pytest.mark.full)],
)
def test_the_example_reads_the_sample(board, tmp_path):
    (probabilities,) = run_onnxruntime(MODEL, sample())
    said = f"This is a 7 ({int(probabilities[0, 7] * 1000)} in 1000).\n"
    assert make_run(board, tmp_path).endswith(said)


@pytest.mark.parametrize("board", ["cortex-m0", pytest.param("cortex-m4f", marks=pytest.mark.full)])
def test_other_types_need_only_the_compilers_helpers(board, tmp_path):
    """The Cortex-M0 faults on an unaligned access."""
    model = save(tmp_path, MIXED, MIXED_INPUTS, MIXED_CONSTANTS)
    (tmp_path / "main.c").write_text(
        '#include "model.h"\nstatic MODEL_WORKSPACE(workspace);\n'
        "int main(void) { return model_selftest(workspace); }\n"
    )
    # The image links without libm.
    make_run(board, tmp_path, f"MODEL={model}", f"SOURCES={tmp_path / 'main.c'}")


def test_a_forest_on_the_cortex_m4f(tmp_path):
    """Fifty trees of depth about ten, against ONNX Runtime's bits."""
    trees = forest([40] * 50, lambda tree, node: [tree % 3], prefix="class", modes=MODES[:4])
    inputs = {"x": table(1, 5, special=[])}
    model = ml_model([ml("TreeEnsembleClassifier", classlabels_int64s=[4, 5, 6], **trees)], inputs)
    onnx.save(model, tmp_path / "forest.onnx")
    (label,), (scores,) = run_onnxruntime(model, inputs)
    right = [f"label == {label}", *(f"y[{i}] == {float(s).hex()}f" for i, s in enumerate(scores))]
    (tmp_path / "main.c").write_text(f"""
        #include "model.h"
        static MODEL_WORKSPACE(workspace);
        static const float x[] = {{{", ".join(map(str, inputs["x"][0]))}}};
        int main(void)
        {{
            int64_t label;
            float y[3];
            int status = model_run(x, &label, y, workspace);
            return status || !({" && ".join(right)}) || sizeof workspace > 256;
        }}
    """)
    make_run("cortex-m4f", tmp_path, f"MODEL={tmp_path}/forest.onnx", f"SOURCES={tmp_path}/main.c")
    sizes = subprocess.check_output(["arm-none-eabi-size", *tmp_path.rglob("*.elf")], text=True)
    assert int(sizes.splitlines()[1].split()[0]) < 40 * 1024


@pytest.mark.parametrize(
    ("cpu", "most"),
    [("cortex-m4", 2.4), ("cortex-m55", 0.8), pytest.param("generic", 3.5, marks=pytest.mark.full)],
)
@pytest.mark.parametrize("name", MODELS)
def test_tiny_model_on_a_board(name, cpu, most, tmp_path):
    """QEMU counts instructions exactly, so this does not depend on the machine's speed."""
    cost = cortex.measure(zoo_model(name), cpu, tmp_path)
    assert 0 < cost.stack_bytes < 1024
    assert 0.25 < cost.per_multiply_add <= most
