"""A short run of utils/fuzz-graphs."""

import sys
from argparse import Namespace

import pytest
from support import ROOT

sys.path.insert(0, str(ROOT / "test/fuzz"))
import miscompiles


@pytest.mark.parametrize("seed", range(30))
def test_a_random_graph(tmp_path, seed):
    _, fault = miscompiles.check(Namespace(on="host", keep=tmp_path), seed)
    assert fault is None
