"""Count the instructions and the stack of generated C on an emulated Cortex-M.

The counts repeat exactly. They are not cycles: QEMU does not model a pipeline or flash.
"""

import argparse
import json
import tempfile
from dataclasses import dataclass
from pathlib import Path
from statistics import geometric_mean
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bench import COMPILER, firmware
from bench.firmware import ROOT, call

GLUE = """
    .thumb
    .global timer, input, output, output_words, stack_pointer
    .set timer, 0xe000e010
    .text
    .thumb_func
stack_pointer:
    mov r0, sp
    bx lr
    .section .rodata
    .balign 4
output_words: .word {count}
input: .incbin "{input}"
    .bss
    .balign 4
output: .space 4 * {count}
"""

INSTRUCTIONS_A_TICK = {"cortex-m0": 62.5, "cortex-m3": 40, "cortex-m4f": 40, "cortex-m55": 31.25}
QUANTIZED_IO = ["--io", "quantized"]
# CMSIS-NN at commit 99f736a6, in millions of instructions with the same boards, compiler and -O2.
CMSIS_NN = {
    cpu: dict(zip(["anomaly", "keywords", "resnet", "person"], counts, strict=True))
    for cpu, counts in {
        "cortex-m0": [1.76, 29.0, 97.6, 86.9],
        "cortex-m3": [0.95, 10.5, 41.8, 31.9],
        "cortex-m4": [0.58, 7.70, 29.9, 24.1],
        "cortex-m55": [0.15, 1.81, 4.91, 6.55],
    }.items()
}


@dataclass(frozen=True)
class Cost:
    instructions: int
    multiply_adds: int
    stack_bytes: int
    workspace_bytes: int
    ram_bytes: int
    weight_bytes: int
    code_bytes: int

    @property
    def per_multiply_add(self) -> float:
        return self.instructions / self.multiply_adds


def board_of(cpu: str) -> str:
    return cpu if cpu in INSTRUCTIONS_A_TICK else "cortex-m4f"


def emulate(
    model: Path, cpu: str, folder: Path, sources: list[Path], options: str, optimize: str = "-O2"
) -> str:
    """Build the firmware example from the model and these sources, and return what it prints."""
    settings = {
        "BOARD": board_of(cpu),
        "OPTIMIZE": optimize,
        "ONNXCC": COMPILER,
        "MODEL": model,
        "CPU": cpu,
        "OPTIONS": options,
        "BUILD": folder,
        "SOURCES": " ".join(map(str, sources)),
    }
    make = ["make", "-sC", f"{ROOT}/examples/firmware", *(f"{k}={v}" for k, v in settings.items())]
    call(*make)
    return call(*make, "run")


def quantized_case(model: Path, folder: Path) -> tuple[NDArray[Any], NDArray[Any]]:
    """The model's input as integers, and what native code gives for it under --exact."""
    (port,) = json.loads(call(COMPILER, "inspect", model, *QUANTIZED_IO, "--json"))["inputs"]
    steps = np.rint(firmware.read_tensor(model, "input") / port["scale"]) + port["zero_point"]
    np.save(folder / "x.npy", np.clip(steps, -128, 127).astype(np.int8))
    files = "--input", f"{port['name']}={folder}/x.npy", "--output-dir", str(folder)
    call(COMPILER, "run", model, *QUANTIZED_IO, "--exact", *files)
    return np.load(folder / "x.npy"), np.load(folder / "output_0.npy")


def measure(model: Path, cpu: str, folder: Path, optimize: str = "-O2", options: str = "") -> Cost:
    """Run the model on its board, and check its output: a quantized model's, byte for byte."""
    flags, is_quantized = options.split(), model.parent.name.endswith("_int8")
    if is_quantized:
        flags += QUANTIZED_IO
        x, want = quantized_case(model, folder)
    else:
        x, want = firmware.read_tensor(model, "input"), firmware.read_tensor(model, "output")
    (folder / "input.bin").write_bytes(x.tobytes())
    glue = GLUE.format(count=(want.nbytes + 3) // 4, input=folder / "input.bin")
    (folder / "glue.S").write_text(glue)
    sources = [Path(__file__).with_name("measure.c"), folder / "glue.S"]
    printed = emulate(model, cpu, folder, sources, " ".join(flags), optimize)
    ticks, stack, *words = map(int, printed.split())
    got = np.array(words, np.uint32).view(want.dtype)[: want.size]
    if not is_quantized:
        firmware.check_output(model, got)
    elif got.tobytes() != want.tobytes():
        raise RuntimeError(f"{model}: the output is {got}, but native code gives {want}")

    inspected = call(COMPILER, "inspect", model, "--on", "c", "--cpu", cpu, *flags, "--json")
    facts = json.loads(inspected)
    sections = call("arm-none-eabi-size", "-A", folder / "firmware.elf").split()
    code = int(sections[sections.index(".text") + 1])
    sizes = facts["workspace_bytes"], facts["ram_bytes"], facts["weight_bytes"], code
    instructions = round(ticks * INSTRUCTIONS_A_TICK[board_of(cpu)])
    return Cost(instructions, facts["multiply_adds"], stack, *sizes)


def against_cmsis_nn(name: str, cpu: str, cost: Cost) -> float | None:
    theirs = CMSIS_NN.get(cpu, {}).get(name.removeprefix("tiny_").removesuffix("_int8"))
    return theirs * 1e6 / cost.instructions if theirs and name.endswith("_int8") else None


def main() -> None:
    parser = argparse.ArgumentParser("scripts/bench-firmware", description=__doc__)
    add = parser.add_argument
    add("--models", nargs="+", default=firmware.MODELS, metavar="NAME", help="of the zoo")
    quantized = "the quantized models, in place of the float ones"
    add(
        "--quantized", dest="models", action="store_const", const=firmware.QUANTIZED, help=quantized
    )
    add("--cpus", nargs="+", default=["cortex-m4", "cortex-m55"], help="values of onnxcc's --cpu")
    add("--options", default="", help="more of onnxcc's, as in --options='--max-ram 48K'")
    add("--optimize", default="2", metavar="LEVEL", help="gcc's -O (default: 2)")
    add("--zoo", type=Path, default=Path(".cache/zoo"), help="folder of the built models")
    arguments = parser.parse_args()

    rows = []
    for cpu in arguments.cpus:
        ratios = []
        for name in arguments.models:
            with tempfile.TemporaryDirectory() as folder:
                model = firmware.built_model(name, arguments.zoo)
                level = f"-O{arguments.optimize}"
                cost = measure(model, cpu, Path(folder), level, arguments.options)
            ratio = against_cmsis_nn(name, cpu, cost)
            ratios += [ratio] if ratio else []
            counts = [f"{cost.instructions:,}", f"{cost.per_multiply_add:.2f}"]
            sizes = [cost.stack_bytes, cost.ram_bytes, cost.weight_bytes, cost.code_bytes]
            counts += [f"{size:,}" for size in sizes]
            rows.append([name, cpu, *counts, f"{ratio:.2f}" if ratio else ""])
        if ratios:
            rows.append(["**Geometric mean**", cpu, *[""] * 6, f"**{geometric_mean(ratios):.2f}**"])
    header = ["Model", "`--cpu`", "Instructions", "Per multiply-add", "Stack", "RAM", "Weights"]
    firmware.print_table([*header, "Code", "Against CMSIS-NN"], rows)


if __name__ == "__main__":
    main()
