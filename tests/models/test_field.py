"""The field models of bench/field/, each compiled with no flags, against its limits."""

import numpy as np
import pytest

from bench.field import MINILMS, NAMES, TABULAR, cases
from bench.firmware import cortex
from tests.harness import Case, read_tensors, write_tensors
from tests.harness.targets import TARGETS, Setting, results_of
from tests.models.test_exact import fixed_shapes

OVER_200_MB = ["smollm_f32", "smollm_fp16", "kokoro"]
MODELS_ON = {
    "native": NAMES,
    "wasm": [name for name in NAMES if name not in OVER_200_MB],
    "vulkan": MINILMS,
    "webgpu": MINILMS,
}
RUNS = [
    pytest.param(name, target, id=f"{name}-{target.name}")
    for name in NAMES
    for target in TARGETS
    if name in MODELS_ON.get(target.name, [])
]


@pytest.mark.full
@pytest.mark.no_sanitizer
@pytest.mark.parametrize(("name", "target"), RUNS)
def test_model(name, target, tmp_path):
    folder = cases.built(name)
    assert (cases.onnx_bytes(folder) > 200e6) == (name in OVER_200_MB)
    case = Case(folder / "model.onnx", is_symbolic=True)
    results = results_of(case, Setting(target, "symbolic"), tmp_path)
    for data, (outputs, command) in zip(case.data_sets, results, strict=True):
        assert cases.fault_in(outputs, data) is None, command


FIRMWARE = r"""
#include "board.h"
#include "model.h"

static MODEL_WORKSPACE(workspace);
{tensors}

int main(void)
{{
    for (int row = 0; row < {rows}; row++)
        if (model_run({arguments}, workspace))
            return 1;
{prints}
    return 0;
}}
"""


def c_strings(array):
    return ['"' + "".join(f"\\{byte:o}" for byte in text.encode()) + '"' for text in array.flat]


def declare(name, array, is_input):
    """A C array of the same size. Numbers are kept as the words of their bits."""
    is_text = array.dtype == object
    items = c_strings(array) if is_text else [f"{word}u" for word in array.view(np.uint32).flat]
    declaration = f"{'const char *' if is_text else 'uint32_t '}{name}[{len(items)}]"
    initializer = f" = {{{', '.join(items)}}}" if is_input else ""
    return f"static {declaration} __attribute__((aligned(8))){initializer};"


def firmware_for(inputs, outputs):
    """A program that gives the model one row at a time, and prints a line for each item."""
    arrays = {f"tensor_{number}": array for number, array in enumerate([*inputs, *outputs])}
    rows, tensors, arguments, prints = len(inputs[0]), [], [], []
    for number, (name, array) in enumerate(arrays.items()):
        count, is_input = f"(int)(sizeof {name} / sizeof *{name})", number < len(inputs)
        tensors.append(declare(name, array, is_input))
        arguments.append(f"(void *)&{name}[{count} / {rows} * row]")
        if not is_input:
            show = "print" if array.dtype == object else "print_number"
            prints.append(
                f'for (int i = 0; i < {count}; i++) {{ {show}({name}[i]); print("\\n"); }}'
            )
    parts = {"tensors": "\n".join(tensors), "prints": "\n".join(prints)}
    return FIRMWARE.format(rows=rows, arguments=", ".join(arguments), **parts)


def read_printed(lines, like):
    """Takes an array of the same type and shape from an iterator."""
    if like.dtype == object:
        return np.array([next(lines) for _ in range(like.size)], object).reshape(like.shape)
    words = np.uint32([int(next(lines)) for _ in range(like.nbytes // 4)])
    return words.view(like.dtype).reshape(like.shape)


@pytest.mark.full
@pytest.mark.no_sanitizer
@pytest.mark.parametrize("name", TABULAR)
def test_table_on_a_cortex_m4(name, tmp_path):
    """The forests fit the emulated board's 4 MB of flash whole."""
    case = Case(cases.built(name) / "model.onnx")
    one_row, all_rows = case.data_sets
    inputs, truths = (read_tensors(all_rows, kind) for kind in ("input", "output"))
    (tmp_path / "main.c").write_text(firmware_for(inputs, truths))
    options = " ".join(fixed_shapes(case.model, one_row))
    printed = cortex.emulate(case.model, "cortex-m4", tmp_path, [tmp_path / "main.c"], options)
    lines = iter(printed.splitlines())
    assert cases.fault_in([read_printed(lines, truth) for truth in truths], all_rows) is None


def test_what_counts_as_right(tmp_path):
    data, labels, scores = tmp_path / "data", np.array(["é", ""], object), np.float32([[3], [4]])
    write_tensors(data, "output", {"labels": labels, "scores": scores})
    (tmp_path / "limits.txt").write_text("0\n0.1\n")
    assert cases.fault_in([labels, [{7: 3.4}, {7: 4.2}]], data) is None
    assert "off by 1.13e-01" in cases.fault_in([labels, scores + 0.4], data)
    assert "off by nan" in cases.fault_in([labels, scores * np.nan], data)
    assert "is float32[1, 2]" in cases.fault_in([labels, scores.T], data)
    assert "2 of 2 elements wrong" in cases.fault_in([labels[::-1], scores], data)
