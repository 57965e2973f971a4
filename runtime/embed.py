"""Turn files into C arrays: embed.py OUTPUT.c NAME=FILE ...

Each becomes an `Embedded` called NAME, which runtime/embedded.h declares.
"""

import sys
from pathlib import Path

BYTES_PER_LINE = 24


def definition(name: str, data: bytes) -> str:
    lines = (data[start : start + BYTES_PER_LINE] for start in range(0, len(data), BYTES_PER_LINE))
    elements = "".join(f"    {','.join(map(str, line))},\n" for line in lines)
    return (
        f"static _Alignas(8) const unsigned char {name}_bytes[] = {{\n{elements}}};\n"
        f"const Embedded {name} = {{(const char *){name}_bytes, sizeof {name}_bytes}};\n"
    )


def main(output: str, *pairs: str) -> None:
    parts = ['#include "runtime/embedded.h"\n']
    for pair in pairs:
        name, path = pair.split("=", 1)
        parts.append(definition(name, Path(path).read_bytes()))
    Path(output).write_text("\n".join(parts))


if __name__ == "__main__":
    main(*sys.argv[1:])
