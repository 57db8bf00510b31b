"""A short run of utils/fuzz-graphs."""

import sys
from argparse import Namespace

import pytest
from support import ROOT, Net, reference

sys.path.insert(0, str(ROOT / "test/fuzz"))
import compiling
import miscompiles
from generator import RARE_STEPS, generate, generate_one_step
from graphs import TOGETHER


@pytest.mark.parametrize(
    ("on", "batch"), [*(("host", n) for n in range(4)), ("aarch64", 4), ("opencl", 5)]
)
def test_random_graphs(tmp_path, on, batch):
    seeds = range(batch * TOGETHER, (batch + 1) * TOGETHER)[: 3 if on == "opencl" else None]
    _, schedules, faults = miscompiles.check(Namespace(on=on, keep=tmp_path, only=None), seeds)
    assert not faults and schedules


@pytest.mark.parametrize("name", [step.__name__ for step in RARE_STEPS])
def test_a_rare_step_has_in_a_whole_model_the_value_that_it_was_drawn_with(name):
    g = generate_one_step(0, name)
    results = reference(*miscompiles.export([(g, g.leaves(), ())]))
    assert results and miscompiles.compare(results, g.leaves()) is None


def test_a_library_that_is_too_large_is_a_fault(tmp_path, monkeypatch):
    net = Net()
    model = net.model(net.Add(net.input(50_000), net.normal(50_000)))
    compiling.compile_library(tmp_path, model, [], graphs=1)
    assert 200_000 <= compiling.data_bytes(tmp_path / "libm.so") < 220_000
    monkeypatch.setattr(compiling, "SPARE_BYTES", -250_000)
    with pytest.raises(compiling.BadCompile, match="bytes of data"):
        compiling.compile_library(tmp_path, model, [], graphs=1)


def test_a_failure_is_shrunk_to_a_graph_that_runs(work):
    graphs = (g for g in map(generate, range(100)) if len(g.nodes) > 20)
    g = next(g for g in graphs if g.nodes[-1].name in ("Add", "Mul", "MatMul", "Conv"))
    culprit = g.nodes[-1].name

    def fails(parts):
        nodes = miscompiles.export(parts)[0].graph.node
        return any(node.op_type == culprit for node in nodes)

    ((step, _, saved, _),) = miscompiles.explain([g], fails, "wrong", work.folder)
    assert step == culprit
    assert (work / saved).read_text().count(" from(") == 1
    work.tensorc(
        "run", saved, "-i", f"{g.seed}.in.npz", f"--expect={g.seed}.expected.npz", "--atol=1e-3"
    )
