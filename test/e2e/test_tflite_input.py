"""TFLite files as a whole: names, signatures, custom operators, cuts and damage."""

import json
import struct

import numpy as np
import pytest
import tflite_models as models
from flatbuffers import flexbuffers
from machines import output_of
from support import assert_close, tensorc
from tflite_support import Graph, litert, micro, schema


def refusal(work, g, *flags):
    return work.tensorc(g.save(work), "-o", "libm.so", *flags, status=1).stderr


def names(ports):
    return [port["name"] for port in ports]


def two_functions():
    g = Graph()
    g.returns(g.SUB(*reversed([g.input((2, 3)), g.input((3,))]), shape=(2, 3)))
    other = Graph(g)
    other.returns(*[other.NEG(other.input((4,)))] * 2)
    alias = schema.TensorMapT
    g.model.signatureDefs = [
        schema.SignatureDefT([alias("b", 1), alias("a", 0)], [alias("gap", 2)], "first", 0),
        schema.SignatureDefT([alias("x", 0)], [alias("y", 1), alias("again", 1)], "second", 1),
    ]
    return g


def test_signatures(work):
    path = two_functions().save(work)
    plain, first, second = (
        work.load(path, *flags) for flags in [[], ["--signature=first"], ["--signature=second"]]
    )
    assert names(plain.inputs + plain.outputs) == ["x_0", "x_1", "SUB_2"]
    assert names(first.inputs + first.outputs) == ["a", "b", "gap"]
    assert names(second.outputs) == ["y", "again"]
    assert second.run(x=np.ones(4, "f4"))[0].tolist() == [-1] * 4
    assert "it has 'first', 'second'" in refusal(work, two_functions(), "--signature=third")
    work.tensorc(path, "-o", "m.graph")
    assert "TFLite" in work.tensorc("m.graph", "--signature=a", "-o", "m.o", status=2).stderr


def test_tensors_may_have_no_names_or_the_same_one(work):
    g = Graph()
    x, y = g.input((3,)), g.input((3,))
    total = g.ADD(x, y)
    g.returns(total, total, x)
    for tensor in g.graph.tensors:
        tensor.name = None if tensor is g.graph.tensors[-1] else "same"
    model = work.load(g.save(work))
    assert names(model.inputs + model.outputs) == ["same", "same_1", "tensor2", "tensor2_1", "same"]
    assert model.run(np.ones(3, "f4"), np.ones(3, "f4"))[1].tolist() == [2] * 3


def unsupported():
    g = Graph()
    x = g.RELU(g.input((4,)))
    options = np.frombuffer(flexbuffers.Dumps({"gain": 3, "other": "text"}), "u1")
    y = g.custom("Gain", g.custom("Gain", x), customOptions=options)
    return g.returns(y, g.custom("FlexErf", x), g.SKIP_GRAM(x))


def test_all_unsupported_operators_are_named_at_once(work):
    said = refusal(work, unsupported())
    assert "the custom operator 'Gain' is not supported (2 nodes, the first 'Gain_2')" in said
    assert "the Flex operator 'FlexErf'" in said and "the operator 'SKIP_GRAM'" in said
    assert said.count("--kernels") == 3
    shown = work.tensorc("inspect", unsupported().save(work), "--json", status=None).stdout
    assert json.loads(shown)["kind"] == "tflite"


def test_a_kernels_file_supplies_a_custom_operator(work):
    (work / "kernels.toml").write_text(
        '[[operator]]\ndomain = "tflite"\nname = "Gain"\ninputs = ["f32[N]"]\n'
        'outputs = ["f32[N]"]\nattributes = { gain = 2.0 }\nfunction = "tflite_gain"'
    )

    @tensorc.register("tflite_gain")
    def amplify(x, y, gain):
        y[...] = x * gain

    model = work.load(unsupported().save(work), "--kernels=kernels.toml", "--cut-outputs=Gain_3")
    assert model.run(np.float32([1, -1, 2, 3]))[0].tolist() == [6, 0, 12, 18]


def test_a_cut_starts_and_ends_anywhere(work):
    g = Graph()
    middle = g.EXP(g.custom("Before", g.input((4,))))
    g.returns(g.custom("After", g.NEG(middle)))
    model = work.load(g.save(work), "--cut-inputs=EXP_2", "--cut-outputs=NEG_3")
    assert names(model.inputs) == ["EXP_2"]
    assert model.run(np.ones(4, "f4"))[0].tolist() == [-1] * 4


def test_a_cut_keeps_the_variables_that_it_reads(work):
    """`first` reaches the output only through `second`. Nothing needs `unread`."""
    g = Graph()
    adds, idle = Graph(g), Graph(g)
    second = models.handle(adds, "second")
    adds.ASSIGN_VARIABLE(second, adds.input((2,)), shape=[])
    idle.input((2,))
    x, first = g.custom("Features", g.input((2,))), models.handle(g, "first")
    result = g.ADD(g.READ_VARIABLE(models.handle(g, "second"), like=x), x)
    past = g.READ_VARIABLE(first, like=x)
    g.ASSIGN_VARIABLE(first, x, shape=[])
    g.ASSIGN_VARIABLE(models.handle(g, "unread"), g.custom("Other", x), shape=[])
    branches = {"thenSubgraphIndex": adds.number, "elseSubgraphIndex": idle.number}
    g.IF(np.array([True]), past, shape=[], **branches)
    model = work.load(g.returns(result).save(work), "--cut-inputs=Features_1")
    sums = [model.run(np.full(2, value, "f4"))[0][0] for value in [1, 10, 100, 1000]]
    assert sums == [1, 10, 101, 1010]


def test_graph_text_keeps_an_integer_model_whole(work):
    g = models.streaming("i1")
    work.tensorc(g.save(work), "-o", "m.graph")
    model, feeds = work.load(work / "m.graph"), g.feeds(4)
    for given, wanted in zip(feeds, micro(g.encode(), feeds), strict=True):
        assert_close(model.run(*given), wanted)


def test_scales_and_zero_points_survive_every_stage(work):
    g = Graph()
    x, _ = g.input((4,), "i1", (0.031, -128)), g.input((4,))
    g.returns(g.QUANTIZE(x, dtype="u1", q=(2, 5)), g.QUANTIZE(x, dtype="i2", q=(1e-5, 0)))
    source = g.save(work)
    for stage in ["m.graph", "m.loops", "m.ll", "m.o", "libm.so"]:
        work.tensorc(source, "-o", source := stage)
    model = tensorc.load(work / "libm.so")
    found = [(port.get("scale"), port.get("zero_point")) for port in model.inputs + model.outputs]
    assert found == [(np.float32(0.031), -128), (None, None), (2, 5), (np.float32(1e-5), 0)]
    assert b"x_0: 0.031, with the zero point -128" in work.tensorc("inspect", "m.o").stdout
    (work / "main.c").write_text(
        """#include "m.h"
        int main(void) {
          return M_INPUT0_SCALE != 0.031f || 1-M_INPUT0_ZERO_POINT != 129 ||
                 M_OUTPUT0_SCALE != 2 || M_OUTPUT0_ZERO_POINT != 5 || M_OUTPUT1_SCALE != 1e-5f;
        }"""
    )
    output_of("sh", "-c", "cc -Werror main.c && ./a.out", cwd=work.folder)


def test_weights_may_follow_the_flatbuffer(work):
    """That is how a model of more than 2 GB is stored."""
    g = Graph()
    g.returns(g.ADD(g.input((4,)), weights := g.data(4, "f4")))
    feeds = g.feeds(1)
    (wanted,) = litert(g.encode(), feeds)
    g.model.buffers[1] = schema.BufferT(None, 4096, 16)
    (work / "m.tflite").write_bytes(g.encode().ljust(4096, b"\0") + weights.tobytes())
    assert_close(work.load(work / "m.tflite").run(*feeds[0]), wanted)
    assert "cut short" in refusal(work, g)


def change(part, **fields):
    return lambda g: vars(part(g)).update(fields)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (change(lambda g: g.model, version=2), "version 2 of the schema"),
        (change(lambda g: g.model, subgraphs=[]), "it has no subgraph"),
        (change(lambda g: g.graph, outputs=[99]), "a tensor that does not exist"),
        (change(lambda g: g.graph, inputs=[]), "no earlier operator computes it"),
        (change(lambda g: g.graph.operators[0], opcodeIndex=7), "code does not exist"),
        (change(lambda g: g.graph.operators[0], inputs=[0, -1]), "input 1 is required"),
        (change(lambda g: g.graph.operators[0].builtinOptions, strideW=0), "'strides'"),
        (change(lambda g: g.model.operatorCodes[0], builtinCode=999), "'BUILTIN_999'"),
        (change(lambda g: g.graph.tensors[0], type=5), "strings are not supported"),
        (change(lambda g: g.graph.tensors[0], shape=[1, 5, 5, 7]), "(CONV_2D)"),
        (change(lambda g: g.graph.tensors[0], shape=[-1, 5, 5, 3]), "tensor 'x_0'"),
        (change(lambda g: g.graph.tensors[1], buffer=50), "the buffer of 'w_1'"),
        (change(lambda g: g.graph.tensors[1], shape=[4, 1 << 20, 3, 3]), "it has 108 bytes"),
        (change(lambda g: g.graph.tensors[1].quantization, scale=[1, 2]), "do not fit its shape"),
        (change(lambda g: g.graph.tensors[3].quantization, scale=[np.nan]), "impossible scale"),
    ],
)
def test_a_malformed_model_is_refused(work, damage, message):
    g = Graph()
    g.returns(g.conv(g.input((1, 5, 5, 3), "i1", (0.1, 0)), 4, (3, 3)))
    damage(g)
    assert message in refusal(work, g)


def test_a_damaged_option_does_not_change_the_others(work):
    g = Graph()
    masks = {"newAxisMask": 0b111110, "shrinkAxisMask": 1}
    x = g.input((2,) * 6)
    g.returns(g.STRIDED_SLICE(x, [0] * 6, [1] * 6, [1] * 6, shape=(1,) * 5 + (2,) * 5, **masks))
    path = g.save(work)
    contents = bytearray(path.read_bytes())
    table = schema.Model.GetRootAs(contents).Subgraphs(0).Operators(0).BuiltinOptions().Pos
    vtable = table - struct.unpack_from("<i", contents, table)[0]
    # The fifth field, the mask of axes that shrink, now lies past the end of the file.
    struct.pack_into("<H", contents, vtable + 4 + 2 * 4, 0xFFF0)
    path.write_bytes(contents)
    assert "cut short or damaged" in work.tensorc(path, "-o", "libm.so", status=1).stderr


def test_complex_numbers_are_not_taken_for_integers(work):
    g = Graph()
    spectrum = g.RFFT2D(g.input((1, 8)), [1, 8], shape=(1, 5), dtype="c8")
    g.returns(g.REAL(g.ADD(spectrum, spectrum), dtype="f4"))
    assert "(ADD): it does not take complex numbers" in refusal(work, g)


def test_sparse_tensors_share_one_limit(work):
    g = Graph()
    empty = schema.Int32VectorT([0, 0]), schema.Int32VectorT([0])
    level = schema.DimensionMetadataT(1, 0, 1, empty[0], 1, empty[1])
    fields = {"shape": (1 << 19,), "sparsity": schema.SparsityParametersT([0], [], [level])}
    g.returns(*[g.DENSIFY(g.constant(np.ones(1, "f4"), **fields)) for _ in range(20)])
    assert "times the size of the file" in refusal(work, g)


def test_a_subgraph_cannot_call_itself(work):
    g = Graph()
    flag = g.input((1,), "?")
    g.returns(g.IF(flag, flag, thenSubgraphIndex=0, elseSubgraphIndex=0))
    assert "call themselves" in refusal(work, g)


def test_damage_never_crashes(work):
    whole, random = models.streaming("i1").encode(), np.random.default_rng(0)
    for length in [3, 8, 40, len(whole) // 2, len(whole) - 24]:
        (work / "m.tflite").write_bytes(whole[:length])
        said = work.tensorc("m.tflite", "--emit=graph", "-o-", status=1).stderr
        assert ("cut short" if length >= 8 else "not a TFLite file") in said
    for _ in range(40):
        damaged = np.frombuffer(whole, "u1").copy()
        damaged[random.integers(8, len(whole), 2)] = random.integers(0, 256, 2)
        damaged.tofile(work / "m.tflite")
        assert work.tensorc("m.tflite", "--emit=graph", "-o-", status=None).returncode in (0, 1)
