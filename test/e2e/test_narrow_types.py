"""The 8-, 4- and 2-bit types against ml_dtypes."""

import ml_dtypes
import numpy as np
import pytest
from onnx import helper
from support import Net

FLOATS = ["float8_e4m3fn", "float8_e4m3fnuz", "float8_e5m2", "float8_e5m2fnuz", "float4_e2m1fn"]
INTEGERS = ["int4", "uint4", "int2", "uint2"]


def every_value(name):
    dtype = np.dtype(getattr(ml_dtypes, name))
    bits = (ml_dtypes.finfo if name in FLOATS else ml_dtypes.iinfo)(dtype).bits
    return np.resize(np.arange(2**bits, dtype="u1"), 301).view(dtype)


def assert_same(got, wanted):
    assert got.dtype == wanted.dtype
    np.testing.assert_array_equal(got.astype("f4"), wanted.astype("f4"))


@pytest.mark.parametrize("level", ["-O0", "-O2"])
@pytest.mark.parametrize("name", FLOATS + INTEGERS)
def test_casts_at_run_time_and_when_folded(work, name, level):
    narrow = every_value(name)
    wide = narrow.astype("f4")
    if name in FLOATS:
        ordered = np.unique(wide[np.isfinite(wide)])
        ties = (ordered[1:] + ordered[:-1]) / 2
        wide = np.concatenate(
            [ordered, ties, np.nextafter(ties, np.inf), np.nextafter(ties, -np.inf)]
        )
    net = Net(opset=25)
    code = helper.np_dtype_to_tensor_dtype(narrow.dtype)
    fed = [net.input(data=data, names={0: f"N{len(net.inputs)}"}) for data in (narrow, wide)]
    outputs = [
        net.Cast(x, to=to)
        for pair in (fed, (narrow, wide))
        for x, to in zip(pair, (1, code), strict=True)
    ]
    results = work.load(net.model(*outputs), level).run(**net.feeds)
    for got, wanted in zip(
        results, [narrow.astype("f4"), wide.astype(narrow.dtype)] * 2, strict=True
    ):
        assert_same(got, wanted)


@pytest.mark.parametrize("name", ["int4", "uint2", "float8_e4m3fn", "float8_e5m2"])
def test_npy_files_hold_one_element_in_each_byte(work, name):
    data = every_value(name).reshape(7, 43)
    net = Net(opset=25)
    model = work.save(net.model(net.Transpose(net.input(data=data))))
    np.save(work / "x.npy", data)
    work.tensorc("run", model, "--inputs", "x.npy", "--outputs", "y.npy")
    assert_same(np.load(work / "y.npy").view(data.dtype), data.T)
