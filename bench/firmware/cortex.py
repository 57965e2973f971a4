"""Count the instructions and the stack of generated C on an emulated Cortex-M4F or M55.

The counts repeat exactly. They are not cycles: QEMU does not model a pipeline or flash.
"""

import argparse
import json
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from bench import COMPILER, firmware
from bench.firmware import ROOT, call

GLUE = """
    .thumb
    .global timer, input, output, output_count, stack_pointer
    .set timer, 0xe000e010
    .text
    .thumb_func
stack_pointer:
    mov r0, sp
    bx lr
    .section .rodata
    .balign 4
output_count: .word {count}
input: .incbin "{input}"
    .bss
    .balign 4
output: .space 4 * {count}
"""

INSTRUCTIONS_A_TICK = {"cortex-m4f": 40, "cortex-m55": 31.25}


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
    return "cortex-m55" if cpu == "cortex-m55" else "cortex-m4f"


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


def measure(model: Path, cpu: str, folder: Path, optimize: str = "-O2") -> Cost:
    """Run the model on its board, and check its output."""
    (folder / "input.bin").write_bytes(firmware.read_tensor(model, "input").tobytes())
    count = firmware.read_tensor(model, "output").size
    (folder / "glue.S").write_text(GLUE.format(count=count, input=folder / "input.bin"))
    sources = [Path(__file__).with_name("measure.c"), folder / "glue.S"]
    ticks, stack, *bits = map(int, emulate(model, cpu, folder, sources, "", optimize).split())
    firmware.check_output(model, np.array(bits, np.uint32).view(np.float32))

    inspected = call(COMPILER, "inspect", model, "--on", "c", "--cpu", cpu, "--json")
    facts = json.loads(inspected)
    sections = call("arm-none-eabi-size", "-A", folder / "firmware.elf").split()
    code = int(sections[sections.index(".text") + 1])
    sizes = facts["workspace_bytes"], facts["ram_bytes"], facts["weight_bytes"], code
    instructions = round(ticks * INSTRUCTIONS_A_TICK[board_of(cpu)])
    return Cost(instructions, facts["multiply_adds"], stack, *sizes)


def main() -> None:
    parser = argparse.ArgumentParser("scripts/bench-firmware", description=__doc__)
    add = parser.add_argument
    choices = firmware.MODELS + firmware.QUANTIZED
    add("--models", nargs="+", choices=choices, default=firmware.MODELS, metavar="NAME")
    quantized = "the quantized models, in place of the float ones"
    add(
        "--quantized", dest="models", action="store_const", const=firmware.QUANTIZED, help=quantized
    )
    cpus = ["cortex-m4", "generic", "cortex-m55"]
    add("--cpus", nargs="+", default=cpus, help="values of onnxcc's --cpu")
    add("--optimize", default="2", metavar="LEVEL", help="gcc's -O (default: 2)")
    add("--zoo", type=Path, default=Path(".cache/zoo"), help="folder of the built models")
    arguments = parser.parse_args()
    rows = []
    for cpu in arguments.cpus:
        for name in arguments.models:
            with tempfile.TemporaryDirectory() as folder:
                model = firmware.built_model(name, arguments.zoo)
                cost = measure(model, cpu, Path(folder), f"-O{arguments.optimize}")
            sizes = [cost.stack_bytes, cost.workspace_bytes, cost.ram_bytes]
            sizes += [cost.weight_bytes, cost.code_bytes]
            counts = [f"{cost.instructions:,}", f"{cost.per_multiply_add:.2f}"]
            rows.append([name, cpu, *counts, *(f"{size:,}" for size in sizes)])
    header = ["Model", "`--cpu`", "Instructions", "Per multiply-add"]
    firmware.print_table([*header, "Stack", "Workspace", "RAM", "Weights", "Code"], rows)


if __name__ == "__main__":
    main()
