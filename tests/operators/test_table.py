"""The table of operators against ONNX's definitions, and the page that reports on it."""

import numpy as np
import onnx

from tests.harness import EXACT, noise
from tests.harness.compare import Tolerance
from tests.operators.page import PAGE, render, table_rows

ON_STRINGS = {"RegexFullMatch", "StringConcat", "StringNormalizer", "StringSplit"}
REFUSED = {*ON_STRINGS, "ImageDecoder"}


def test_every_version_of_every_operator_has_a_row_that_takes_its_inputs():
    rows, missing = table_rows(), []
    for schema in onnx.defs.get_all_schemas_with_history():
        if schema.domain or schema.name in REFUSED:
            continue
        usable = [row for row in rows if row[0] == schema.name and row[1] <= schema.since_version]
        _, _, least, most = max(usable, default=(None, 0, np.inf, 0))
        if least > schema.min_input or most < schema.max_input:
            missing.append(f"{schema.name} {schema.since_version}")
    assert sorted(missing) == []


def test_the_page_is_current():
    assert PAGE.read_text() == render(), "run: python -m tests.operators.page"


def test_first_versions(check):
    x = noise(2, 3)
    nodes = """
        cast = Cast<to="INT32">(x)
        flat = Reshape<shape=[0, 1, -1]>(x)
        padded = Pad<paddings=[0, 1, 1, 0], value=2.0>(x)
        tiled = Tile(x, two, one)
        a, b = Split<axis=1>(x, sizes)
    """
    want = [x.astype(np.int32), x.reshape(2, 1, 3), np.pad(x, [(0, 1), (1, 0)], constant_values=2)]
    want += [np.tile(x, (1, 2)), x[:, :2], x[:, 2:]]
    constants = {"two": 2.0, "one": 1.0, "sizes": [2.0, 1.0]}
    check(nodes, {"x": x}, constants, want=want, tolerance=EXACT, opset=1)


def test_the_first_selu_has_rounded_defaults(check):
    x = noise(50)
    want = 1.0507 * np.where(x < 0, 1.6732 * np.expm1(x.astype(np.float64)), x)
    check("y = Selu(x)", {"x": x}, want=[np.float32(want)], tolerance=Tolerance(rtol=2e-6), opset=1)
