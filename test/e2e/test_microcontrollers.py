"""Quantised models as firmware: exact results, the memory that they take, and budgets."""

import re
import shutil

import firmware
import numpy as np
import pytest
import tflite_models as models
from build_support import call
from machines import output_of
from outside_support import copy_example
from support import ROOT, TENSORC, Net, assert_close, reference
from tflite_support import RELU, Graph, litert, micro


def check(work, g, core, *flags, calls=2):
    """The results are TFLite Micro's, and the header's stack is enough."""
    feeds = g.feeds(calls)
    outcome = firmware.run(work, g.save(work), core, feeds, *flags)
    for got, wanted in zip(outcome.results, micro(g.encode(), feeds), strict=True):
        for one, other in zip(got, wanted, strict=True):
            np.testing.assert_array_equal(one, other)
    assert 0 < outcome.used_stack <= outcome.stack
    return outcome


@pytest.mark.parametrize("core", firmware.CORES)
def test_the_keyword_spotter_runs_on_every_core(work, core):
    check(work, models.keyword_spotter(), core)
    needed = output_of("llvm-nm-22", "--undefined-only", work / "model.o")
    assert not re.search(r"[sd]f\d?\b|[sd]f[sd]i|aeabi_[fd]|2[fd]\b|malloc", needed)


# These are counts under an emulator, and so the same in every run.
@pytest.mark.parametrize(("core", "most"), [("m4", 4.4e6), ("m55", 1.1e6)])
def test_the_keyword_spotter_is_small_and_quick(work, core, most):
    outcome = check(work, models.keyword_spotter(), core, calls=1)
    assert outcome.instructions < most
    # Each layer's tensors have 8,000 bytes, and all the filters 31,000.
    assert outcome.arena + outcome.stack < 15000 and outcome.flash < 50000


@pytest.mark.parametrize("core", ["m3", "m4", "m55"])
@pytest.mark.parametrize("seed", range(2))
def test_awkward_layers(work, core, seed):
    check(work, models.random_layers(seed), core)


@pytest.mark.parametrize("core", ["m3", "m4", "m55"])
def test_bands_meet_a_ram_budget(work, core):
    g = models.early_layers()
    plain = check(work, g, core)
    banded = check(work, g, core, "--ram-budget=16K")
    assert banded.arena + banded.stack <= 16384 < 48 * 46 * 18 < plain.arena < 48 * 46 * 21
    assert banded.instructions < 1.1 * plain.instructions


@pytest.mark.parametrize(
    ("core", "model"),
    [
        ("m4", lambda: models.arithmetic("i1")),
        ("m55", lambda: models.layers("i1")),
        ("m4", lambda: models.layers("i2")),
        ("m55", lambda: models.recurrent("i1")),
        ("m0", lambda: models.streaming("i1")),
    ],
)
def test_the_other_operators(work, core, model):
    check(work, model(), core, calls=4)


@pytest.mark.parametrize("core", ["r5", "a9", "a53", "rv32imafc"])
def test_floats_on_the_cores_that_are_no_cortex_m(work, core):
    g = Graph()
    x = g.conv(g.input((1, 6, 5, 3)), 8, (3, 3), fusedActivationFunction=RELU)
    g.returns(
        g.SOFTMAX(g.dense(g.TANH(x), 5), beta=1.0), g.QUANTIZE(g.FLOOR(x), dtype="i1", q=(1, 0))
    )
    feeds = g.feeds(1)
    (got,) = firmware.run(work, g.save(work), core, feeds).results
    assert_close(got, *litert(g.encode(), feeds))


def test_the_weights_of_generated_layers_stay_bytes(work):
    g = Graph()
    g.returns(g.dense(g.input((3, 64), "i2", (1e-4, 0)), 48))
    work.tensorc(g.save(work), "--target=cortex-m4f", "-o", "model.o")
    about = work.tensorc("inspect", "model.o").stdout.decode()
    assert int(re.search(r"weights: +(\d+)", about)[1]) < 1.5 * 64 * 48


def test_a_budget_that_cannot_be_met_names_the_layer(work):
    path = models.early_layers().save(work)
    command = path, "--target=cortex-m4f", "-o", "model.o"
    said = work.tensorc(*command, "--ram-budget=4K", "--flash-budget=9000", status=1).stderr
    assert not (work / "model.o").exists()
    ram, flash = (
        re.search(rf"needs (\d+) bytes of {kind} .* is (\d+) over the budget of {budget}\n", said)
        for kind, budget in [("RAM", 4096), ("flash", 9000)]
    )
    assert int(ram[1]) - int(ram[2]) == 4096 and int(flash[1]) - int(flash[2]) == 9000
    assert len(re.findall(r"note: node '\w*CONV_2D_\d+' .*needs the most: \d+ bytes", said)) == 2
    # What it asks for is enough, and a board's file can state it.
    budgets = f"[budgets]\nram = {ram[1]}\nflash = {flash[1]}"
    (work / "board.toml").write_text(f'inherits = "cortex-m4f"\n{budgets}')
    work.tensorc(path, "--target=board.toml", "-o", "model.o")


def test_a_ram_budget_is_met_whatever_else_fills_the_arena(work):
    """The room for a large output is not in the estimate by which layers are joined."""
    g = models.early_layers()
    g.graph.outputs.append(g.RELU(g.input((20_000,), "i1", (0.1, 0))).number)
    command = g.save(work), "--target=cortex-m4f", "-o", "model.o"
    said = work.tensorc(*command, "--ram-budget=1", status=1).stderr
    work.tensorc(*command, f"--ram-budget={re.search(r'needs ([0-9]+)', said)[1]}")


def test_a_flash_budget_falls_back_on_smaller_code(work):
    path = models.layers("f4").save(work)
    command = path, "--target=cortex-m4f", "-o", "model.o"
    said = work.tensorc(*command, "--flash-budget=1", status=1).stderr
    least = f"--flash-budget={re.search(r'needs ([0-9]+)', said)[1]}"
    work.tensorc(*command, least)
    assert "over the budget" in work.tensorc(*command, least, "-O2", status=1).stderr


def test_budgets_that_make_no_sense(work):
    path = models.early_layers().save(work)
    assert "bare-metal" in work.tensorc(path, "--ram-budget=1M", "-o", "m.o", status=2).stderr
    command = path, "--target=cortex-m4f", "-o", "m.o"
    for size in ["0", "-3", "12Q", "9999G"]:
        assert "--ram-budget" in work.tensorc(*command, f"--ram-budget={size}", status=2).stderr
    open_ended = "--ram-budget=1M", "--input-shapes=x_0:[N,48,46,3]", "-O0"
    assert "no bound" in work.tensorc(*command, *open_ended, status=1).stderr


def test_loops_for_one_core_are_refused_by_another(work):
    work.tensorc(models.early_layers().save(work), "--target=cortex-m55", "-o", "m.loops")
    work.tensorc("m.loops", "-o", "m.o")
    said = work.tensorc("m.loops", "--target=cortex-m0", "-o", "m.o", status=1).stderr
    assert "'heliumLayers' does not exist" in said


@pytest.mark.parametrize(("core", "dtype"), [("m0", "i1"), ("m4", "u1"), ("m55", "i1")])
def test_onnx_layers_need_no_floating_point(work, core, dtype):
    """Each result is one layer's, so it can differ from ONNX Runtime's only at a tie."""
    net = Net()
    zero = np.array(7, dtype)

    def bytes_of(*shape):
        return net.input(data=net.random.integers(0, 256, shape).astype(dtype))

    def weights(*shape, axis=0):
        scales = np.float32(net.random.uniform(1e-3, 2e-3, shape[axis]))
        array = net.random.integers(-127, 128, shape, "i1")
        bias = net.random.integers(-9000, 9000, shape[axis], "i4")
        return array, scales, np.zeros(shape[axis], "i1"), bias

    def layer(operator, x, *shape, axis=0, then=lambda y: y, **attributes):
        array, scales, zeros, bias = weights(*shape, axis=axis)
        operands = [
            net.DequantizeLinear(x, 0.03, zero),
            net.DequantizeLinear(array, scales, zeros, axis=axis),
        ]
        if operator != "MatMul":
            operands.append(net.DequantizeLinear(bias, scales * np.float32(0.03), axis=0))
        y = then(getattr(net, operator)(*operands, **attributes))
        return net.QuantizeLinear(y, 0.047, np.array(61, dtype))

    image, rows = bytes_of(2, 6, 9, 11), bytes_of(5, 20)
    array, scales, zeros, bias = weights(7, 6, 1, 3)
    model = net.model(
        layer("Conv", image, 40, 6, 3, 2, then=net.Relu, strides=[2, 1], pads=[1, 0, 2, 1]),
        layer("Conv", image, 6, 1, 3, 3, then=lambda y: net.Clip(y, -0.5, 1.0), group=6),
        layer("Conv", bytes_of(1, 5, 30), 4, 5, 3, pads=[3, 1], dilations=[2]),
        layer("Gemm", rows, 9, 20, transB=1),
        layer("MatMul", bytes_of(2, 3, 20), 20, 11, axis=1),
        net.QLinearConv(image, 0.03, zero, array, scales, zeros, 0.05, zero, bias),
    )
    (got,) = firmware.run(work, work.save(model), core, [list(net.feeds.values())]).results
    wanted = reference(model, net.feeds)
    gaps = np.concatenate([(a.astype("i4") - b).ravel() for a, b in zip(got, wanted, strict=True)])
    assert np.abs(gaps).max() <= 1 and np.count_nonzero(gaps) <= 1
    loops = work.tensorc(work.save(model), "--target=cortex-m0", "--emit=loops", "-o-").stdout
    assert b"f32" not in loops


def test_the_manuals_keyword_spotter(work):
    """The commands of the page, on a model with the same layers."""
    page = (ROOT / "docs/microcontrollers.md").read_text()
    copy_example(work, "keyword-spotter")
    g = models.keyword_spotter()
    shutil.move(g.save(work), work / "kws.tflite")
    feeds = g.feeds(1)
    feeds[0][0].tofile(work / "features.bin")
    ((scores,),) = micro(g.encode(), feeds)
    script = "\n".join(re.findall(r"(?m)^\$ (.*(?:\\\n.*)*)", page.replace(" \\\n", " ")))
    printed = call(
        work.folder,
        "sh",
        "-ec",
        f"({script}) 2>&1 </dev/null",
        PATH=f"{TENSORC.parent}:/usr/bin:/bin",
    )
    words = re.findall(r'"(\w+)"', re.search(r"(?s)Words\[.*?}", (work / "main.c").read_text())[0])
    assert printed.split() == [words[scores.argmax()]]
