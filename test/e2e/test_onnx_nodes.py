"""ONNX's own operator tests. Each passes or is refused at compile time; none is wrong.

refused_nodes.txt lists those that are refused although tensorc knows their operators and types.
"""

import re
from pathlib import Path

import onnx
import pytest

CASES = Path(onnx.__file__).parent / "backend/test/data/node"
LINES = (Path(__file__).parent / "refused_nodes.txt").read_text().splitlines()
REFUSED = dict(line.split(": ", 1) for line in LINES)
UNKNOWN = re.compile(r"(operator|element type \w+) is not supported|is not a tensor")


@pytest.mark.parametrize("name", sorted(path.name for path in CASES.iterdir()))
def test_node(work, name):
    model = CASES / name / "model.onnx"
    imported = work.tensorc(model, "--emit=graph", "-o", "-", status=None)
    if imported.returncode == 1 and UNKNOWN.search(imported.stderr):
        pytest.skip("an operator or a type is not supported")
    if name in REFUSED:
        assert imported.returncode == 1
        assert REFUSED[name] in imported.stderr
        return
    data = CASES / name / "test_data_set_0"
    work.tensorc("run", model, "--inputs", data, "--expect", data, "--rtol=1e-3", "--atol=1e-7")
