"""Time a language model on onnxcc, ONNX Runtime and llama.cpp, and print Markdown tables.

The engines take turns, and each ratio is the median of the ratios within a round. Above 1, onnxcc
is the faster. With --browser, the rival is onnxruntime-web, and both run in Chromium.
"""

import argparse
import os
import shutil
import sys
import tempfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from statistics import median

import numpy as np

from bench.__main__ import name_threads, print_table, read_tensors
from bench.decoder import FLAGS, LLAMA, ONNXRUNTIME, OURS, WEB, Array, Tokens, describe, runners
from bench.decoder.entrants import Entrant, InChromium, Native, Turn
from bench.engines import compile_model
from bench.field import cases, distance
from bench.web.__main__ import RIVAL_FILES

PROMPT = 128  # Also the most tokens that one run takes while a cache is filled.
STEPS = 16  # The tokens that one turn decodes.

Starters = dict[str, Callable[[int], Entrant]]  # For each engine, from a number of threads.
Entrants = dict[str, Entrant]


def native_starters(folder: Path, scratch: Path) -> Starters:
    model, decoder = folder / "model.onnx", describe(folder / "model.onnx")
    compile_model(model, scratch / "model.so", *FLAGS)
    rival = runners.OnnxRuntimeInPlace if decoder.shares_buffers else runners.OnnxRuntime
    starters: Starters = {
        OURS: partial(Native, runners.Onnxcc, scratch / "model.so", decoder),
        ONNXRUNTIME: partial(Native, rival, model, decoder),
    }
    from bench.decoder import llama  # It loads the library, which --browser does without.

    if widths := llama.FAMILIES.get(folder.name.partition("_")[0]):
        llama.write_model(scratch / "model.gguf", decoder, widths)
        starters[LLAMA] = partial(Native, llama.Llama, scratch / "model.gguf", decoder)
    return starters


def browser_starters(folder: Path, site: Path) -> Starters:
    decoder = describe(folder / "model.onnx")
    compile_model(folder / "model.onnx", site / "model.wasm", *FLAGS)
    shutil.copy(Path(__file__).with_name("page.js"), site)
    (site / WEB).symlink_to(RIVAL_FILES)
    for path in folder.glob("model.onnx*"):
        (site / path.name).symlink_to(path)
    return {engine: partial(InChromium, engine, site, decoder) for engine in (OURS, WEB)}


class Text:
    """The prompt of the model's first data set, with the float model's logits for it."""

    def __init__(self, folder: Path) -> None:
        self.tokens: Tokens = read_tensors(folder, "input")["input_ids"][0].tolist()
        self.logits: Array = read_tensors(folder, "output")["logits"][0]
        self.limit = float(np.loadtxt(folder / "limits.txt")[0])

    def runs(self, begin: int, end: int, size: int) -> list[Tokens]:
        """Those that feed these positions, so many at a time. The prompt repeats."""
        tokens = [self.tokens[i % len(self.tokens)] for i in range(begin, end)]
        return [tokens[i : i + size] for i in range(0, len(tokens), size)]

    def check(self, what: str, got: Array, want: Array) -> None:
        if not (error := distance(got, want)) <= self.limit:
            raise RuntimeError(f"{what} is off by {error:.2e}, and may be by {self.limit:.2e}")


def check_logits(engine: str, entrant: Entrant, text: Text, size: int) -> None:
    """Feeds the text so many tokens at a time. This also warms the engine up."""
    entrant.restart(len(text.tokens))
    got = entrant.take_turn(0, text.runs(0, len(text.tokens), size)).logits
    text.check(f"{engine}, in runs of {size},", got, text.logits[size - 1 :: size])


@dataclass
class Table:
    """Of one number of threads."""

    speeds: dict[str, dict[str, list[float]]] = field(default_factory=dict)  # By task and engine.
    latest: dict[str, Turn] = field(default_factory=dict)

    def time(self, task: str, entrants: Entrants, past: int, runs: list[Tokens]) -> None:
        """One round, which starts with another engine than the last."""
        speeds = self.speeds.setdefault(task, {engine: [] for engine in entrants})
        order, first = list(entrants), len(speeds[OURS]) % len(entrants)
        for engine in order[first:] + order[:first]:
            turn = self.latest[engine] = entrants[engine].take_turn(past, runs)
            speeds[engine].append(sum(map(len, runs)) / turn.seconds)


def fill(entrants: Entrants, threads: int, text: Text, length: int) -> None:
    """This takes longer than all that is timed, so it uses every core."""

    def fill_one(entrant: Entrant) -> None:
        entrant.restart(length + STEPS)
        entrant.take_turn(0, text.runs(0, length, PROMPT))

    with ThreadPoolExecutor(max(1, len(os.sched_getaffinity(0)) // threads)) as pool:
        list(pool.map(fill_one, entrants.values()))


def measure(starters: Starters, threads: int, text: Text, arguments: argparse.Namespace) -> Table:
    table, rival = Table(), WEB if arguments.browser else ONNXRUNTIME
    with ExitStack() as stack:
        entrants = {
            name: stack.enter_context(closing(go(threads))) for name, go in starters.items()
        }
        for engine, size in [(OURS, 1), (OURS, 8), (rival, 8)]:
            check_logits(engine, entrants[engine], text, size)
        tasks = {f"Prompt of {PROMPT}": (0, text.runs(0, PROMPT, PROMPT))}
        for past in arguments.past:
            tasks[f"Decoding after {past}"] = (past, text.runs(past, past + STEPS, 1))
        for task, (past, runs) in tasks.items():
            print(f"  {name_threads(threads)}: {task}", file=sys.stderr)
            fill(entrants, threads, text, past or PROMPT)
            for _ in range(arguments.rounds):
                table.time(task, entrants, past, runs)
            ours, theirs = (table.latest[engine].logits for engine in (OURS, rival))
            text.check(f"{task}: {OURS}, against {rival},", ours, theirs)
    return table


def print_results(title: str, table: Table) -> None:
    rows = []
    for task, speeds in table.speeds.items():
        ratio = min(
            median(a / b for a, b in zip(speeds[OURS], speeds[rival], strict=True))
            for rival in speeds.keys() - {OURS}
        )
        rows.append([task, *(f"{median(each):.1f}" for each in speeds.values()), f"{ratio:.2f}"])
    if all(peaks := [turn.mebibytes for turn in table.latest.values()]):
        rows.append(["Peak memory (MiB)", *(f"{peak:.0f}" for peak in peaks), ""])
    print_table(title, ["Tokens a second", *table.latest, "Against the faster"], rows)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("scripts/bench-decoder", description=__doc__)
    add = parser.add_argument
    add("models", nargs="*", default=["smollm_genai"], metavar="NAME", help="of the field models")
    add("--browser", action="store_true", help="time WebAssembly, in Chromium")
    add("--threads", type=int, nargs="+", default=[1, 2], metavar="N", help="default: 1 2")
    add("--past", type=int, nargs="+", metavar="N", help="default: 128 2048, or 128 in a browser")
    add("--rounds", type=int, help="default: 5, or 3 in a browser")
    arguments = parser.parse_args()
    arguments.past = arguments.past or ([128] if arguments.browser else [128, 2048])
    if arguments.rounds is None:
        arguments.rounds = 3 if arguments.browser else 5
    if min(*arguments.threads, *arguments.past, arguments.rounds) < 1:
        parser.error("each number must be at least 1")
    return arguments


def main() -> int:
    arguments, status = parse_arguments(), 0
    for name in arguments.models:
        print(f"{name}...", file=sys.stderr)
        try:
            with tempfile.TemporaryDirectory() as scratch:
                folder = cases.built(name)
                prepare = browser_starters if arguments.browser else native_starters
                starters, text = prepare(folder, Path(scratch)), Text(folder)
                for threads in arguments.threads:
                    table = measure(starters, threads, text, arguments)
                    print_results(f"{name}: {name_threads(threads)}", table)
        except RuntimeError as error:
            print(f"**{name} is left out:** {error}\n")
            status = 1
    return status


if __name__ == "__main__":
    sys.exit(main())
