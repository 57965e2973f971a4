"""Run generated C on an emulated Cortex-M, with guard bytes around each bank of RAM."""

import json
import re
import subprocess
from dataclasses import dataclass

import numpy as np

from tests.harness.compiler import HANG_SECONDS, ROOT, run_onnxcc

EXAMPLE = ROOT / "examples" / "firmware"
STRICT = ["-std=c99", "-Wall", "-Wextra", "-Wpedantic", "-Wconversion", "-Werror"]
COMPILERS = {
    "gcc": ["arm-none-eabi-gcc"],
    "clang": ["clang-19", "--target=arm-none-eabi", "-ffreestanding", "-fshort-enums"],
}
DTYPES = {"f32": "float32", "f16": "float16", "f64": "float64", "bool": "bool"}
DTYPES |= {f"{sign[0]}{n}": f"{sign}{n}" for sign in ("int", "uint") for n in (8, 16, 32, 64)}


@dataclass(frozen=True)
class Board:
    flags: str
    machine: str
    link: str = ""


BIG_MICROBIT = "microbit -global nrf51-soc.sram-size=4194304 -global nrf51-soc.flash-size=4194304"
BOARDS = {
    "cortex-m0": Board("-mcpu=cortex-m0 -mfloat-abi=soft", BIG_MICROBIT),
    "cortex-m3": Board("-mcpu=cortex-m3 -mfloat-abi=soft", "mps2-an385"),
    "cortex-m4": Board("-mcpu=cortex-m4 -mfpu=fpv4-sp-d16 -mfloat-abi=hard", "mps2-an386"),
    "cortex-m55": Board(
        "-mcpu=cortex-m55 -mfloat-abi=hard",
        "mps3-an547",
        "-Wl,--defsym=RAM_BYTES=512K -Wl,--section-start=.weights=0x28000000 "
        "-Wl,--section-start=.buffers=0x60000000",
    ),
}

MAIN = r"""
#include "board.h"
#include "model.h"
#include <string.h>

#define GUARD 64
#define GUARDED(name, bytes) \
    static unsigned char name[(bytes) + 2 * GUARD] __attribute__((aligned(16), section(SECTION)))
#define AT(name) ((void *)(name + GUARD))
#define FILL(name) memset(name, 0xa5, sizeof name)
#define CHECK(name) check(name, sizeof name, #name " was overrun\n")

static void check(const unsigned char *block, size_t size, const char *complaint)
{
    for (size_t i = 0; i < GUARD; i++)
        if (block[i] != 0xa5 || block[size - 1 - i] != 0xa5) {
            print(complaint);
            stop(1);
        }
}

static void show(const unsigned char *bytes, size_t count)
{
    while (count) {
        char text[257] = {0};
        for (size_t i = 0; i < 256 && count; i += 2, count--, bytes++) {
            text[i] = "0123456789abcdef"[*bytes >> 4];
            text[i + 1] = "0123456789abcdef"[*bytes & 15];
        }
        print(text);
    }
    print("\n");
}
"""


def call(*words):
    result = subprocess.run(
        [*map(str, words)],
        capture_output=True,
        text=True,
        stdin=subprocess.DEVNULL,
        timeout=HANG_SECONDS,
    )
    said = result.stdout[-2000:] + result.stderr[-2000:]
    assert result.returncode == 0, f"{words[0]} gave {result.returncode}: {said}"
    return result.stdout


def inspect(model, cpu, *options):
    return json.loads(
        run_onnxcc("inspect", model, "--on=c", "--cpu", cpu, *options, "--json").stdout
    )


def size_of(port):
    return int(np.prod(port["shape"], dtype=int)) * np.dtype(DTYPES[port["type"]]).itemsize


def write_main(folder, runs, outputs):
    """Each run is a list of arrays. Their bytes lie in flash, as `given_RUN_INPUT`."""
    header = (folder / "model.h").read_text()
    banks = re.findall(r"#define (MODEL_WORKSPACE\w*_BYTES)", header)
    has_state = "model_state" in header
    blocks = {f"bank{i}": size for i, size in enumerate(banks)}
    blocks |= {f"output{i}": size_of(port) for i, port in enumerate(outputs)}
    blocks |= {"state": "sizeof(model_state)"} if has_state else {}
    lines, data = [f"FILL({name});" for name in blocks], ['.section .weights,"a"']
    lines += ["model_reset(AT(state));"] * has_state
    for number, arrays in enumerate(runs):
        names = [f"given_{number}_{i}" for i in range(len(arrays))]
        for name, array in zip(names, arrays, strict=True):
            (folder / name).write_bytes(array.tobytes())
            data.append(f'.balign 16\n.global {name}\n{name}: .incbin "{folder / name}"')
            lines.append(f"extern const unsigned char {name}[];")
        arguments = ["AT(state)"] * has_state + [f"(const void *){name}" for name in names]
        arguments += [f"AT(output{i})" for i in range(len(outputs))]
        arguments += [f"AT(bank{i})" for i in range(len(banks))]
        lines.append(f"if (model_run({', '.join(arguments)})) return 2;")
        lines += [f"CHECK({name});" for name in blocks]
        lines += [f"show(AT(output{i}), {size_of(port)});" for i, port in enumerate(outputs)]
    declarations = "".join(f"GUARDED({name}, {size});\n" for name, size in blocks.items())
    body = "\n".join(lines)
    (folder / "main.c").write_text(f"{MAIN}{declarations}int main(void)\n{{\n{body}\nreturn 0;\n}}")
    (folder / "given.S").write_text("\n".join(data) + "\n")


def run_on_board(model, cpu, runs, folder, *options, compiler="gcc", flags=()):
    """Return a list of outputs for each run. The model's shapes must be fixed."""
    board = BOARDS[cpu]
    folder.mkdir(parents=True, exist_ok=True)
    run_onnxcc(model, "-o", folder / "model.c", "--cpu", cpu, *options)
    facts = inspect(model, cpu, *options)
    kept = [option.split("=")[1] for option in options if option.startswith("--state=")]
    outputs = [port for port in facts["outputs"] if port["name"] not in kept]
    write_main(folder, runs, outputs)

    machine = ["-mthumb", *board.flags.split(), '-DMODEL_WEIGHTS_SECTION=".weights"']
    source = [*STRICT, "-O2", "-c", folder / "model.c", "-o", folder / "model.o"]
    call(*COMPILERS[compiler], *machine, *flags, *source)
    section = ".buffers" if ".buffers" in board.link else ".bss.buffers"
    link = ["-nostartfiles", "-T", EXAMPLE / "cortex_m.ld", *board.link.split(), f"-I{EXAMPLE}"]
    link += [f'-DSECTION="{section}"', EXAMPLE / "cortex_m.S", EXAMPLE / "console.c"]
    link += [folder / name for name in ("main.c", "given.S", "model.o")]
    call("arm-none-eabi-gcc", *machine, "-O1", *link, "-o", folder / "firmware.elf")

    quiet = "-display none -serial none -monitor none -nic none -chardev stdio,id=console"
    quiet += " -semihosting-config enable=on,target=native,chardev=console"
    emulator = ["qemu-system-arm", "-M", *board.machine.split(), *quiet.split()]
    lines = iter(call(*emulator, "-kernel", folder / "firmware.elf").split("\n"))
    return [
        [
            np.frombuffer(bytes.fromhex(next(lines)), DTYPES[port["type"]]).reshape(port["shape"])
            for port in outputs
        ]
        for _ in runs
    ]
