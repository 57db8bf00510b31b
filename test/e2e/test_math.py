"""The error bounds that docs/numerics.md states, against float64.

One float in 1,021 is tried. TENSORC_MATH_STEP=1 tries them all.
"""

import math
import os

import ml_dtypes
import numpy as np
import pytest
from support import CPUS

STEP = int(os.environ.get("TENSORC_MATH_STEP", "1021"))
SPECIAL = np.array([0.0, -0.0, np.inf, -np.inf, np.nan, 1, -1, 1e-45, 88.72283, 88.72284], "f4")
FUNCTIONS = {"Exp": np.exp, "Log": np.log, "Tanh": np.tanh, "Erf": np.vectorize(math.erf)}
MOST_ULPS = 1.5


def batches():
    yield SPECIAL
    span = STEP << 22
    for first in range(0, 1 << 32, span):
        yield np.arange(first, min(first + span, 1 << 32), STEP).astype("u4").view("f4")


@pytest.mark.parametrize("cpu", ["native", "x86-64"])
@pytest.mark.parametrize("name", FUNCTIONS)
def test_error_in_ulps(work, name, cpu):
    model = work.load(f"input %x: f32[N] %y = {name}(%x) output %y", "--cpu", cpu)
    worst = 0
    for x in batches():
        (got,) = model.run(x)
        with np.errstate(all="ignore"):
            exact = FUNCTIONS[name](x.astype("f8"))
            rounded = exact.astype("f4")
        finite = np.isfinite(rounded)
        np.testing.assert_array_equal(got[~finite], rounded[~finite])
        np.testing.assert_array_equal(np.signbit(got[finite]), np.signbit(rounded[finite]))
        ulps = np.abs(got[finite] - exact[finite]) / np.spacing(np.abs(rounded[finite]))
        worst = np.max(ulps, initial=worst)
    print(f"{name} on {cpu}: {worst:.2f} ulp")
    assert worst <= MOST_ULPS


def normal_cdf(x):
    return np.vectorize(math.erfc)(-x / math.sqrt(2)) / 2


@pytest.mark.parametrize("cpu", ["native", "x86-64"])
def test_smooth_steps(work, cpu):
    model = work.load(
        """input %x: f32[N] %s = Sigmoid(%x) %g = Gelu(%x) %t = Gelu(%x) {approximate = "tanh"}
        output %s, %g, %t""",
        "--cpu",
        cpu,
    )
    for x in batches():
        sigmoid, *gelus = model.run(x)
        with np.errstate(all="ignore"):
            x = x.astype("f8")
            inner = math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)
            np.testing.assert_allclose(sigmoid, 1 / (1 + np.exp(-x)), rtol=3e-7, atol=1.2e-38)
            for got, step in zip(gelus, [normal_cdf(x), (1 + np.tanh(inner)) / 2], strict=True):
                wanted, finite = x * step, np.isfinite(x)
                np.testing.assert_array_equal(got[~finite], wanted[~finite])
                bound = 2e-7 * np.where(x < -8, 1e-6, np.abs(x)) + 2e-45
                assert np.all((np.abs(got - wanted) <= bound)[finite])


@pytest.mark.parametrize("dtype", ["i1", "u1", "i2", "u2"])
def test_floats_saturate_in_vectors(work, dtype):
    name, limits = f"{dtype[0]}{8 * int(dtype[1])}", np.iinfo(dtype)
    model = work.load(f"input %x: f32[N] %y = Cast(%x) {{to = {name}}} output %y")
    x = np.concatenate([SPECIAL, np.arange(-70000, 70000, 0.75, "f4")])
    wanted = np.nan_to_num(x, nan=0).clip(limits.min, limits.max).astype(dtype)
    np.testing.assert_array_equal(model.run(x)[0], wanted)


def assert_same_values(got, wanted):
    wide, wanted_wide = got.astype("f8"), wanted.astype("f8")
    np.testing.assert_array_equal(wide, wanted_wide)
    numbers = ~np.isnan(wanted_wide)
    np.testing.assert_array_equal(np.signbit(wide[numbers]), np.signbit(wanted_wide[numbers]))


@pytest.mark.parametrize("cpu", CPUS)
@pytest.mark.parametrize(("name", "dtype"), [("f16", np.float16), ("bf16", ml_dtypes.bfloat16)])
def test_half_conversions_are_exact(work, name, dtype, cpu):
    model = work.load(
        f"""input %half: {name}[N] input %single: f32[M]
        %wide = Cast(%half) {{to = f32}} %narrow = Cast(%single) {{to = {name}}}
        output %wide, %narrow""",
        "--cpu",
        cpu,
    )
    halves = np.arange(1 << 16, dtype="u2").view(dtype)
    with np.errstate(all="ignore"):
        ties = ((halves[:-1].astype("f8") + halves[1:].astype("f8")) / 2).astype("f4")
        singles = np.concatenate([ties, np.nextafter(ties, 0), *batches(), np.float32([65520])])
        wide, narrow = model.run(halves, singles)
        assert_same_values(wide, halves.astype("f4"))
        assert_same_values(narrow, singles.astype(dtype))


def test_a_double_is_rounded_to_half_once(work):
    model = work.load("input %x: f64[N] %y = Cast(%x) {to = f16} output %y")
    x = 1 + 2.0**-11 + np.array([-(2.0**-40), 0, 2.0**-40])
    assert_same_values(model.run(x)[0], x.astype("f2"))
