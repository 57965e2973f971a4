"""Which schedules the graphs reached, from the launches that `--dump kernels` lists."""

import re
from collections import defaultdict

LAUNCH = re.compile(r"^launch \d+: \w+, (.*), \d+ multiply-adds, for .*?'g(\d+)_", re.MULTILINE)
TILE = re.compile(r" (\d+x\d+(?:, \d+x\d+| on \d+ threads)?)")
CHAIN = "strips of "


class Schedules:
    def __init__(self):
        self.seeds, self.tiles = defaultdict(set), defaultdict(set)

    def read(self, dump):
        for description, seed in LAUNCH.findall(dump):
            name = TILE.sub("", description).removeprefix("or ").removesuffix(" (fallback)")
            if name.startswith(CHAIN):
                stages = name.removeprefix(CHAIN).split(", ")
                names = ["chain", *(f"chain with {stage}" for stage in stages)]
            else:
                names = [name]
                self.tiles[name].update(TILE.findall(description))
            for name in names:
                self.seeds[name].add(seed)

    def __str__(self):
        lines = [f"{'Schedule':<32}{'Graphs':>8}{'Tiles':>8}"]
        for name, seeds in sorted(self.seeds.items()):
            lines.append(f"{name:<32}{len(seeds):>8}{len(self.tiles[name]) or '':>8}".rstrip())
        return "\n".join(lines)
