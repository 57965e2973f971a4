"""Make one script of the runtime's modules: join.py OUTPUT.js MODULE.js ...

The modules come in an order in which each needs only those before it, and they share no name.
"""

import re
import sys
from pathlib import Path

IMPORT = re.compile(r'^import [^;]* from "\.[^;]*;\n', re.MULTILINE)
# Every visitor of a page downloads the result, so the comments and the indentation stay behind.
INDENT = re.compile(r"^\s+", re.MULTILINE)
COMMENT = re.compile(r"^ *//[^\n]*\n|/\*\*.*?\*/(?: |\n *)", re.DOTALL | re.MULTILINE)


def body(path: Path) -> str:
    text = COMMENT.sub("", IMPORT.sub("", path.read_text(encoding="utf-8")))
    text = INDENT.sub("", text)
    return re.sub(r"^export ", "", text, flags=re.MULTILINE)


def main(output: str, *paths: str) -> None:
    Path(output).write_text("\n".join(body(Path(path)) for path in paths), encoding="utf-8")


if __name__ == "__main__":
    main(*sys.argv[1:])
