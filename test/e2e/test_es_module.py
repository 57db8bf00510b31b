"""The JavaScript beside a .wasm file, under Node."""

import json

import numpy as np
import tensorc
from machines import output_of
from support import DIGITS, EXAMPLES, Net, assert_close, reference


def node(work, module, body):
    (work / "main.mjs").write_text(f'import * as m from "./{module}";\n{body}')
    return json.loads(output_of("node", work / "main.mjs"))


def test_types_shapes_and_odd_names(work):
    net = Net()
    table = net.input(3, 4, names={0: "rows", 1: "columns"})
    rows = net.Gather(table, net.input(data=np.array([2, 0]), names={0: "count"}))
    model = net.model(rows, net.NonZero(net.Relu(rows)))
    odd = model.graph.input[1].name = model.graph.node[0].input[1] = 'a "b"\n*/\u2028`${c}'
    work.tensorc(work.save(model), "--target=wasm", "-o", "my model#1.wasm")
    values = net.feeds[table].ravel().tolist()
    printed = node(
        work,
        "my%20model%231.mjs",
        f"""const model = await m.load();
        const inputs = {{ x0: {{ data: {values}, shape: [3, 4] }}, {json.dumps(odd)}: [2, 0] }};
        for (let i = 0; i < 1000; ++i) model.run(inputs);
        console.log(JSON.stringify(Object.values(model.run(inputs)).map(
          (t) => [t.data.constructor.name, t.shape, Array.from(t.data, Number)])));""",
    )
    assert [kind for kind, _, _ in printed] == ["Float32Array", "BigInt64Array"]
    results = [np.array(x, t).reshape(s) for (_, s, x), t in zip(printed, "fl", strict=True)]
    assert_close(results, reference(model, {"x0": net.feeds[table], odd: net.feeds["x1"]}))
    assert "Tensor<BigInt64Array>" in (work / "my model#1.d.mts").read_text()


def test_separate_weights_and_errors(work):
    work.tensorc(DIGITS, "--target=wasm", "--weights=digits.bin", "-o", "digits.wasm")
    seven = np.load(EXAMPLES / "digits/seven.npy").ravel().tolist()
    answer, *errors = node(
        work,
        "digits.mjs",
        f"""const model = await m.load({{ weights: new URL("digits.bin", import.meta.url) }});
        const image = Float32Array.from({seven});
        const said = [[...model.run({{ image }}).probabilities.data]];
        for (const attempt of [
          () => m.load(),
          () => model.run({{}}),
          () => model.run({{ image, imgae: image }}),
          () => model.run({{ image: new Int32Array(64) }}),
          () => model.run({{ image: image.subarray(1) }}),
          () => model.run({{ image: {{ data: image, shape: [1, 4, 4, 4] }} }}),
          () => (model.close(), model.run({{ image }})),
        ]) try {{ await attempt(); }} catch (e) {{ said.push(`${{e.status}} ${{e.message}}`); }}
        console.log(JSON.stringify(said));""",
    )
    assert np.argmax(answer) == 7
    wanted = [
        "6 this artifact's weights are in a separate file",
        "input 'image' is not given",
        "there is no input 'imgae'",
        "must be a Float32Array",
        "has 63 elements",
        "1 input 'image' must be f32[batch,1,8,8]",
        "the model is closed",
    ]
    for part, error in zip(wanted, errors, strict=True):
        assert part in error


def test_plain_numbers_are_taken_whole_or_refused(work):
    model = "input %a: u8[n] input %b: i64[] input %h: f16[m] output %a, %b, %h, %a"
    work.tensorc(work.save(model), "--target=wasm", "-o", "m.wasm")
    said = node(
        work,
        "m.mjs",
        """const model = await m.load(), said = [];
        const good = { a: [0, 255], b: -5, h: new Uint16Array(1) };
        const changes = [
          {}, { a: [256] }, { a: [0.5] }, { a: [[1], [2]] }, { b: 2n ** 63n }, { h: [1] }];
        const calls = changes.map((change) => () => model.run({ ...good, ...change }));
        for (const attempt of [...calls, () => m.load("other.wasm")])
          try { const { a, b } = await attempt(); said.push(`${a.data} ${b.data}`); }
          catch (e) { said.push(e.message); }
        console.log(JSON.stringify(said));""",
    )
    wanted = "0,255 -5", "hold 256", "hold 0.5", "nested", "hold 92233", "whose bits", "load takes"
    for part, text in zip(wanted, said, strict=True):
        assert part in text
    assert (work / "m.d.mts").read_text().count('"a": Tensor') == 1


def test_a_seed_draws_what_it_does_in_c(work):
    model = work.save("%y = RandomUniform() {shape = [8]} output %y")
    work.tensorc(model, "--target=wasm", "-o", "m.wasm")
    body = (
        "console.log(JSON.stringify([...(await m.load({ seed: 2n ** 63n + 5n })).run().y.data]));"
    )
    (wanted,) = tensorc.load(work.compile(model), seed=2**63 + 5).run()
    assert node(work, "m.mjs", body) == wanted.tolist()


def test_state(work):
    model = work.save(
        "input %x: f32[n] input %past: f32[length]\n"
        "%all = Concat(%past, %x) {axis = 0}\n%sum = ReduceSum(%all) output %sum, %all"
    )
    work.tensorc(model, "--state=past=all", "--target=wasm", "-o", "m.wasm")
    body = """const model = await m.load(), add = (...x) => model.run({ x }).sum.data[0];
        const sums = [add(1, 2), add(4), (model.rewind(1), add(8)), (model.reset(), add(16))];
        console.log(JSON.stringify(sums));"""
    assert node(work, "m.mjs", body) == [3, 7, 9, 16]


def test_a_users_own_module_is_left_alone(work):
    (work / "digits.mjs").write_text("mine")
    assert (
        "writes no ES module" in work.tensorc(DIGITS, "--target=wasm", "-o", "digits.wasm").stderr
    )
    assert (work / "digits.mjs").read_text() == "mine" and (work / "digits.wasm").exists()
