"""Turn files into C strings: embed.py OUTPUT.c FILE ...

"onnxcc.h" becomes `embedded_onnxcc_h`; runtime/embedded.h declares them all.
"""

import re
import sys
from pathlib import Path

BYTES_PER_LINE = 24
PROPERTY_NOTE = re.compile(r'\t\.section\t"?\.note\.gnu\.property.*?(?=\t\.text\n)', re.DOTALL)
FOR_THE_LINKER = re.compile(r"^\s*\.(globl|file|build_version)\s.*\n", re.MULTILINE)
# In Mach-O a C name starts with an underscore, and a local label with an L of either case.
LOCAL_LABEL = re.compile(r"^(\.L[\w.$]+|L[\w.$]+|l(?:_|CPI|JTI)[\w.$]+):", re.MULTILINE)
TOKEN = re.compile(r'"(?:\\.|[^"\\\n])*"|[\w.]+')


def privatize(assembly: str) -> str:
    """Keep the symbols inside the object, and the labels apart from those of the model."""
    assembly = re.sub(FOR_THE_LINKER, "", assembly).replace(".scl\t2;", ".scl\t3;")
    # An object has one note of its properties, and the model brings that.
    assembly = PROPERTY_NOTE.sub("", assembly)
    labels = set(LOCAL_LABEL.findall(assembly))
    return TOKEN.sub(lambda token: token[0] + ".runtime" * (token[0] in labels), assembly)


def definition(path: Path) -> str:
    text = path.read_text(encoding="utf-8")
    data = (privatize(text) if path.suffix == ".s" else text).encode("ascii") + b"\0"
    lines = (data[start : start + BYTES_PER_LINE] for start in range(0, len(data), BYTES_PER_LINE))
    elements = "".join(f"    {','.join(map(str, line))},\n" for line in lines)
    return f"const char embedded_{path.name.replace('.', '_')}[] = {{\n{elements}}};\n"


def main(output: str, *paths: str) -> None:
    parts = ['#include "runtime/embedded.h"\n', *(definition(Path(path)) for path in paths)]
    Path(output).write_text("\n".join(parts), encoding="utf-8")


if __name__ == "__main__":
    main(*sys.argv[1:])
