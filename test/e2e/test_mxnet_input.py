"""Finding, describing and refusing MXNet checkpoints. None of this needs MXNet."""

import json
import struct

import numpy as np
import pytest
from mxnet_support import PARAMS, SYMBOL, encode_params, encode_symbol, load, normal
from support import EXAMPLES, assert_close

DENSE = ("FullyConnected", "fc", "data w b", {"num_hidden": "3"})
WEIGHTS = normal(w=(3, 4), b=3)
GOOD = encode_params(WEIGHTS)


def save(work, *nodes, params=GOOD, **options):
    (work / SYMBOL).write_text(encode_symbol(*nodes, **options))
    (work / PARAMS).write_bytes(params)


def refusal(work, *flags, shapes="data:[2,4]"):
    flags = (*flags, "--input-shapes", shapes) if shapes else flags
    done = work.tensorc(SYMBOL, "-o", "m.graph", *flags, status=1)
    assert not (work / "m.graph").exists()
    return done.stderr


def check_dense(work, *flags):
    x = normal(x=(2, 4))["x"]
    assert_close(load(work, *flags, data=(2, 4)).run(x), [x @ WEIGHTS["w"].T + WEIGHTS["b"]])


def test_finding_the_params(work):
    save(work, DENSE)
    (work / PARAMS).rename(work / "m-0012.params")
    (work / "m-large-0000.params").touch()
    check_dense(work)
    (work / PARAMS).touch()
    assert "2 params files beside it, from 'm-0000.params' to 'm-0012.params'" in refusal(work)
    check_dense(work, "--params", "m-0012.params")
    assert "absent: error: cannot read the file" in refusal(work, "--params", "absent")
    (work / PARAMS).unlink()
    (work / "m-0012.params").unlink()
    assert "cannot find the model's weights" in refusal(work)


def test_a_symbol_on_standard_input(work):
    save(work, DENSE)
    flags = ["--params", PARAMS, "--input-shapes", "data:[2,4]"]
    done = work.tensorc("run", "-", *flags, stdin=(work / SYMBOL).read_bytes())
    assert b"fc_output" in done.stdout


def test_the_files_are_not_mixed_up(work):
    save(work, DENSE)
    assert "give its NAME-symbol.json" in work.tensorc(PARAMS, "-o", "m.so", status=1).stderr
    done = work.tensorc("inspect", EXAMPLES / "subtract.graph", "--params", PARAMS, status=2)
    assert "--params goes with an MXNet symbol" in done.stderr
    work.tensorc(SYMBOL, "--input-shapes=data:[2,4]", "--emit=obj", "-o", PARAMS, status=None)
    assert (work / PARAMS).read_bytes() == GOOD


def test_inputs_need_shapes(work):
    save(work, DENSE, ("SoftmaxOutput", "prob", "fc label", {}))
    message = refusal(work, shapes=None)
    assert "input 'data' has no shape" in message and '--input-shapes "data:[...]"' in message
    assert "label" not in message
    assert "its inputs are data" in refusal(work, shapes="image:[2,4]")


def test_an_input_that_was_saved_with_the_weights(work):
    save(work, DENSE, params=encode_params(WEIGHTS | normal(data=(1, 4))))
    assert "the model has no input" in refusal(work, shapes=None)
    check_dense(work)


def test_what_inference_does_not_need_is_left_out(work):
    save(
        work,
        ("Custom", "target", "label", {}),
        DENSE,
        ("LinearRegressionOutput", "loss", "fc target", {}),
    )
    check_dense(work)


def test_attributes_under_two_keys(work):
    net = json.loads(encode_symbol(DENSE, key="attr"))
    net["nodes"][-1]["param"] = {"no_bias": "False"}
    save(work, DENSE)
    (work / SYMBOL).write_text(json.dumps(net))
    check_dense(work)


def test_outputs_that_share_a_name(work):
    save(work, DENSE, heads=[[3, 0], [3, 0]])
    assert [port["name"] for port in load(work, data=(2, 4)).outputs] == [
        "fc_output",
        "fc_output_2",
    ]


def test_missing_weights_are_listed(work):
    save(work, DENSE, params=encode_params({}))
    assert refusal(work).splitlines() == [
        f"{SYMBOL}: error: node 'fc' (FullyConnected): its weight '{name}' is not in '{PARAMS}'"
        for name in "wb"
    ]


UNSUPPORTED = [
    ("ROIPooling", {}, "this operator is not supported\nnote: this concerns 2 nodes"),
    ("Activation", {"act_type": "mish"}, "act_type=mish is not supported: tensorc has relu, "),
    ("Activation", {}, "the attribute 'act_type' is required"),
    ("Convolution", {"kernel": "(1,1)", "num_filter": "1", "layout": "NHWC"}, "layout=NHWC is"),
    ("Convolution", {"kernel": "(1,1)", "num_filter": "1", "stride": "(0,1)"}, "stride=(0,1) is"),
    ("Convolution", {"kernel": "(a,1)", "num_filter": "1"}, "kernel=(a,1) is not supported"),
    ("FullyConnected", {"num_hidden": "99999999999"}, "num_hidden=99999999999 is"),
    ("BatchNorm", {"fix_gamma": "maybe"}, "fix_gamma=maybe is not supported"),
    ("BatchNorm", {"act_type": "relu"}, "the attribute 'act_type' is not supported"),
    ("Pooling", {"kernel": "(2,2)", "pooling_convention": "same"}, "pooling_convention=same is"),
    ("Pooling", {"kernel": "(2,2)", "pad": "(2,0)"}, "pad=(2,0) is not supported"),
    ("Pooling", {"global_pool": "True", "layout": "NHWC"}, "layout=NHWC is not supported"),
    ("Dropout", {"mode": "always"}, "mode=always is not supported"),
    ("softmax", {"use_length": "True"}, "use_length=True is not supported"),
    ("Reshape", {"shape": "(-1,-1)"}, "shape=(-1,-1) is not supported"),
    ("Reshape", {"shape": "(-4,0,-1)"}, "shape=(-4,0,-1) is not supported"),
    ("UpSampling", {"scale": "2", "sample_type": "bilinear"}, "sample_type=bilinear is"),
    ("elemwise_add", {}, "it takes 2 inputs, but has 1"),
]


def test_all_that_is_unsupported_is_refused_at_once(work):
    nodes = [
        (operator, f"n{i}", f"n{i - 1}", attributes)
        for i, (operator, attributes, _) in enumerate([*UNSUPPORTED, UNSUPPORTED[0]])
    ]
    save(work, *nodes)
    message = refusal(work, shapes=None)
    for i, (operator, _, cause) in enumerate(UNSUPPORTED):
        assert f"{SYMBOL}: error: node 'n{i}' ({operator}): {cause}" in message
    assert message.count("error:") == len(UNSUPPORTED)


def test_a_hidden_output_is_refused(work):
    save(work, ("BatchNorm", "bn", "data b b b b", {}), heads=[[2, 1]])
    assert "its output 1 is used, but tensorc computes 1 output" in refusal(work)


FULL = {"kernel": "(2,)", "stride": "(2,)", "pad": "(1,)", "pooling_convention": "full"}


@pytest.mark.parametrize(
    ("operator", "inputs", "attributes", "shape", "cause"),
    [
        ("FullyConnected", "w b", DENSE[3], "2,5", "'w' has the shape [3,4], but must have [3,5]"),
        ("FullyConnected", "w w", DENSE[3], "2,4", "'w' has the shape [3,4], but must have [3]"),
        ("Convolution", "w b", {"kernel": "1", "num_filter": "3"}, "1,4,4", "must have [3,4,1]"),
        ("Convolution", "w b", {"kernel": "1", "num_filter": "3"}, "1,4", "must have rank 3"),
        ("BatchNorm", "b b b b", {}, "2,4", "'b' has the shape [3], but must have [4]"),
        ("LeakyReLU", "b", {"act_type": "prelu"}, "2,4,3", "but must have [4]"),
        ("elemwise_add", "b", {}, "2,3", "'b' has the shape [3], but must have [2,3]"),
        ("Pooling", "", FULL, "1,1,5", "wholly outside the input"),
        ("Pooling", "", FULL | {"kernel": "4"}, "1,1,1", "smaller than the window"),
        ("Reshape", "", {"shape": "(5,-1)"}, "2,4", "cannot reshape [2,4]"),
        ("Reshape", "", {"shape": "(0,-3)"}, "2,4", "more axes than f32[2,4] has"),
        ("Reshape", "", {"shape": "(-4,1,2,-1)"}, "2,4", "MXNet misplaces a -1"),
        ("Reshape", "", {"shape": str((2**30,) * 3)}, "2,4", "more than 2^38 elements"),
        ("SliceChannel", "", {"num_outputs": "3"}, "2,4", "does not make 3 parts"),
        ("slice_axis", "", {"axis": "1", "begin": "1", "end": "5"}, "2,4", "no range from 1 to 5"),
        ("mean", "", {"axis": "2"}, "2,4", "there is no axis 2"),
        ("broadcast_to", "", {"shape": "(1,4)"}, "2,4", "cannot broadcast"),
    ],
)
def test_wrong_shapes(work, operator, inputs, attributes, shape, cause):
    save(work, (operator, "it", f"data {inputs}", attributes))
    message = refusal(work, shapes=f"data:[{shape}]")
    assert message.startswith(f"{SYMBOL}: error: node 'it' ({operator}): ")
    assert cause in message and "comes from --input-shapes" in message


def test_integer_arithmetic_is_refused(work):
    save(
        work,
        ("Cast", "whole", "data", {"dtype": "int32"}),
        ("_mul_scalar", "half", "whole", {"scalar": "0.5"}),
    )
    assert "only supported on floats, but 'whole_output' is i32[2,4]" in refusal(work)


def patched(offset, form, value):
    return GOOD[:offset] + struct.pack(form, value) + GOOD[offset + struct.calcsize(form) :]


BAD_PARAMS = {
    "this is not an MXNet params file": b"",
    "a zip archive": b"PK\x03\x04",
    "of 18446744073709551615": patched(16, "<Q", 2**64 - 1),
    "does not start as an array does": patched(24, "<I", 0xF993FACB),
    "sparse arrays are not supported": patched(28, "<i", 1),
    "a dimension of -3": patched(36, "<q", -3),
    "more than 2^38 elements": patched(36, "<q", 2**38),
    "there is no element type 99": patched(60, "<i", 99),
    "the arrays have no names": GOOD[:-26] + bytes(8),
    "it has 2 arrays, but 3 names": patched(len(GOOD) - 26, "<Q", 3),
    "two arrays are named 'w'": encode_params({"arg:w": np.ones(1), "aux:w": np.ones(1)}),
    "1 byte after the last name": GOOD + b"\0",
}


@pytest.mark.parametrize("cause", BAD_PARAMS)
def test_bad_params(work, cause):
    save(work, DENSE, params=BAD_PARAMS[cause])
    message = refusal(work)
    assert message.startswith(f"{PARAMS}: error: ") and cause in message


def test_params_that_are_cut_short(work):
    for size in range(8, len(GOOD), 9):
        save(work, DENSE, params=GOOD[:size])
        assert f"the file ends too soon, after {size} bytes" in refusal(work)


def one_node(**fields):
    node = {"op": "null", "name": "x", "inputs": []} | fields
    return json.dumps({"nodes": [node], "heads": [[0, 0]]})


BAD_SYMBOLS = {
    "this is not valid JSON": encode_symbol(DENSE)[:-9],
    "nests too deeply": '{"nodes":' + "[" * 200000,
    "not an MXNet symbol": '{"architectures": []}',
    "no list 'heads'": '{"nodes": []}',
    "the model has no outputs": '{"nodes": [], "heads": []}',
    "'heads' refers to node 9": encode_symbol(DENSE, heads=[[9, 0]]),
    "node 0: it needs the strings 'op' and 'name'": one_node(op=1),
    "node 'x': 'inputs' refers to node 0": one_node(inputs=[[0, 0]]),
    "must be [node, output]": one_node(inputs=[[-1, 0]]),
    "the attribute 'a' must be a string": one_node(attrs={"a": 1}),
    "the attribute 'a' has two values": one_node(attr={"a": "1"}, param={"a": "2"}),
    "there is no element type 99": one_node(attrs={"__dtype__": "99"}),
}


@pytest.mark.parametrize("cause", BAD_SYMBOLS)
def test_bad_symbols(work, cause):
    (work / SYMBOL).write_text(BAD_SYMBOLS[cause])
    message = refusal(work)
    assert message.startswith(f"{SYMBOL}: error: ") and cause in message


def test_inspect(work):
    def inspect(*flags):
        return work.tensorc("inspect", SYMBOL, *flags).stdout.decode()

    save(work, DENSE)
    report = json.loads(inspect("--json", "--input-shapes=data:[N,4]"))
    assert report["signature"]["outputs"] == [
        {"name": "fc_output", "type": "f32", "shape": ["N", 3]}
    ]
    assert report["cost"]["weights_size"] == 60
    assert '"FullyConnected"' in inspect("--dot", "--input-shapes=data:[N,4]")
    assert "data f32[unknown]" in inspect()

    save(work, DENSE, ("Dropout", "drop", "fc", {"mode": "always"}), ("RNN", "rnn", "drop", {}))
    assert inspect("--input-shapes=data:[2,4]").splitlines() == [
        "kind:      mxnet",
        "input:     data f32[2,4]",
        "operator:  Dropout x1, not supported (node 'drop')",
        "operator:  FullyConnected x1",
        "operator:  RNN x1, not supported (node 'rnn')",
    ]
