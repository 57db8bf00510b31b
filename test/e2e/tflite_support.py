"""Builds TFLite files, and runs them in TFLite's two interpreters."""

import copy
from dataclasses import dataclass

import flatbuffers
import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from support import assert_close

SAME, VALID = 0, 1
RELU, RELU_N1_TO_1, RELU6, TANH = 1, 2, 3, 4
# The operators whose options are not named after them.
OPTIONS = {
    "AVERAGE_POOL_2D": "Pool2D",
    "MAX_POOL_2D": "Pool2D",
    "L2_POOL_2D": "Pool2D",
    "L2_NORMALIZATION": "L2Norm",
    "CONV_3D_TRANSPOSE": "Conv3D",
    "UNIDIRECTIONAL_SEQUENCE_RNN": "SequenceRNN",
    **dict.fromkeys(["MEAN", "SUM"], "Reducer"),
    **{f"REDUCE_{kind}": "Reducer" for kind in ["MAX", "MIN", "PROD", "ANY", "ALL"]},
}


@dataclass
class Tensor:
    number: int
    shape: tuple
    dtype: object
    q: tuple | None


def type_code(dtype):
    return getattr(
        schema.TensorType, dtype if dtype == "RESOURCE" else np.dtype(dtype).name.upper()
    )


def options_for(operator, fields):
    wanted = OPTIONS.get(operator, operator.replace("_", "")).lower() + "options"
    for name, code in vars(schema.BuiltinOptions).items():
        if name.lower() == wanted:
            return code, getattr(schema, name + "T")(**fields)
    assert not fields
    return 0, None


class Graph:
    """`g.ADD(x, y)` adds an operator. Its operands are tensors, constants or None.

    The result is like the first operand, unless `shape`, `dtype` or `q` say otherwise. A `q` is a
    scale and a zero point. For several results, `shape` is a list. Other keywords are options.
    """

    def __init__(self, parent=None, seed=0):
        self.model = parent.model if parent else schema.ModelT(3, [], [], "", [schema.BufferT()])
        self.random = parent.random if parent else np.random.default_rng(seed)
        self.graph = schema.SubGraphT([], [], [], [])
        self.number = len(self.model.subgraphs)
        self.model.subgraphs.append(self.graph)
        self.inputs = []

    def tensor(self, name, shape, dtype, q=None, axis=0, **fields):
        number = len(self.graph.tensors)
        name = f"{name}_{number}"
        stored = schema.TensorT(list(shape), type_code(dtype), name=name, **fields)
        if q:
            scales = np.atleast_1d(np.float32(q[0]))
            stored.quantization = schema.QuantizationParametersT(
                scale=scales, zeroPoint=[q[1]] * len(scales), quantizedDimension=axis
            )
        self.graph.tensors.append(stored)
        return Tensor(number, tuple(shape), dtype, q)

    def data(self, shape, dtype):
        if np.dtype(dtype).kind == "f":
            return np.asarray(self.random.standard_normal(shape), dtype)
        if dtype == "?":
            return self.random.random(shape) < 0.5
        limits = np.iinfo(dtype)
        return self.random.integers(
            max(limits.min, -32768), min(limits.max, 32767) + 1, shape, dtype
        )

    def input(self, shape, dtype="f4", q=None):
        self.inputs.append(self.tensor("x", shape, dtype, q))
        self.graph.inputs.append(self.inputs[-1].number)
        return self.inputs[-1]

    def constant(self, array, q=None, axis=0, shape=None, **fields):
        if not isinstance(array, np.ndarray | np.generic):
            array = np.asarray(array, "f4" if isinstance(array, float) else "i4")
        self.model.buffers.append(schema.BufferT(np.frombuffer(array.tobytes(), "u1")))
        buffer = len(self.model.buffers) - 1
        return self.tensor("w", shape or array.shape, array.dtype, q, axis, buffer=buffer, **fields)

    def variable(self, shape, dtype="f4", q=None):
        return self.tensor("v", shape, dtype, q, isVariable=True)

    def weights(self, shape, x, axis=0, per_channel=True, gain=1.0):
        """Weights and a bias for a layer on `x`, which keep the size of its real numbers."""
        count = shape[axis]
        size = gain * np.sqrt(count / np.prod(shape))
        if not x.q:
            array = self.data(shape, "f4") * np.float32(size)
            return self.constant(array), self.constant(self.data(count, "f4"))
        is_old = x.dtype == "u1"
        scales = np.float32(size / 70 * self.random.uniform(0.5, 1.5, count))
        scales = scales if per_channel and not is_old else scales[0]
        array = self.data(shape, "u1") if is_old else np.maximum(self.data(shape, "i1"), -127)
        bias = self.random.integers(-3000, 3000, count, "i8" if x.dtype == "i2" else "i4")
        weights = self.constant(array, (scales, 131 if is_old else 0), axis)
        return weights, self.constant(bias, (scales * np.float32(x.q[0]), 0))

    def add(self, code, operands, results, **fields):
        self.model.operatorCodes.append(code)
        operands = [x if x is None or isinstance(x, Tensor) else self.constant(x) for x in operands]
        inputs = [x.number if x else -1 for x in operands]
        outputs = [x.number for x in results]
        number = len(self.model.operatorCodes) - 1
        self.graph.operators.append(schema.OperatorT(number, inputs, outputs, **fields))

    def custom(self, name, x, **fields):
        result = self.tensor(name, x.shape, x.dtype)
        self.add(schema.OperatorCodeT(32, name, 1, 32), [x], [result], **fields)
        return result

    def __getattr__(self, operator):
        number = getattr(schema.BuiltinOperator, operator)

        def add(*operands, shape=None, dtype=None, q=None, like=None, **options):
            like = like or next((x for x in operands if isinstance(x, Tensor)), None)
            shapes = shape if isinstance(shape, list) else [like.shape if shape is None else shape]
            types = dtype if isinstance(dtype, list) else [dtype or like.dtype for _ in shapes]
            q = q or (like.q if like and not dtype else None)
            results = [self.tensor(operator, *each, q) for each in zip(shapes, types, strict=True)]
            kind, table = options_for(operator, options)
            code = schema.OperatorCodeT(
                min(number, 127), None, 2 if operator == "BROADCAST_TO" else 1, number
            )
            self.add(code, operands, results, builtinOptionsType=kind, builtinOptions=table)
            return results if isinstance(shape, list) else results[0]

        return add

    def conv(self, x, filters, kernel, stride=1, padding=SAME, dilation=1, groups=1, **more):
        """A convolution, which is depthwise if `groups` is None."""
        channels = x.shape[3]
        shape = (*window_shape(x, kernel, stride, padding, dilation)[:3], filters)
        stride_h, stride_w = np.broadcast_to(stride, 2).tolist()
        more |= {"strideH": stride_h, "strideW": stride_w, "padding": padding, "shape": shape}
        more |= {"dilationHFactor": dilation, "dilationWFactor": dilation}
        if groups:
            return self.CONV_2D(x, *self.weights((filters, *kernel, channels // groups), x), **more)
        weights = self.weights((1, *kernel, filters), x, axis=3)
        return self.DEPTHWISE_CONV_2D(x, *weights, depthMultiplier=filters // channels, **more)

    def dense(self, x, units, per_channel=False, **more):
        weights = self.weights((units, x.shape[-1]), x, per_channel=per_channel)
        return self.FULLY_CONNECTED(x, *weights, shape=(np.prod(x.shape[:-1]), units), **more)

    def pool(self, operator, x, kernel, stride, padding, **more):
        more |= {"filterHeight": kernel[0], "filterWidth": kernel[1], "padding": padding}
        shape = window_shape(x, kernel, stride, padding)
        return getattr(self, operator)(x, shape=shape, strideH=stride, strideW=stride, **more)

    def returns(self, *outputs):
        self.graph.outputs = [x.number for x in outputs]
        return self

    def each_operator(self):
        """A model for each operator alone."""
        for operator in map(copy.copy, self.graph.operators):
            g, numbers = Graph(), {-1: -1}
            for old in dict.fromkeys(n for n in operator.inputs + operator.outputs if n >= 0):
                numbers[old] = len(g.graph.tensors)
                g.graph.tensors.append(tensor := copy.copy(self.graph.tensors[old]))
                if tensor.buffer:
                    g.model.buffers.append(self.model.buffers[tensor.buffer])
                    tensor.buffer = len(g.model.buffers) - 1
                elif old in operator.inputs and not tensor.isVariable:
                    g.graph.inputs.append(numbers[old])
            g.model.operatorCodes.append(self.model.operatorCodes[operator.opcodeIndex])
            operator.opcodeIndex, operator.inputs = 0, [numbers[n] for n in operator.inputs]
            g.graph.outputs = operator.outputs = [numbers[n] for n in operator.outputs]
            g.graph.operators.append(operator)
            yield g

    def encode(self):
        builder = flatbuffers.Builder()
        builder.Finish(self.model.Pack(builder), b"TFL3")
        return bytes(builder.Output())

    def save(self, work):
        work.count += 1
        path = work / f"model{work.count}.tflite"
        path.write_bytes(self.encode())
        return path

    def feeds(self, calls):
        return [[self.data(x.shape, x.dtype) for x in self.inputs] for _ in range(calls)]


def window_shape(x, kernel, stride, padding, dilation=1):
    spans = (np.array(kernel) - 1) * dilation if padding == VALID else 0
    sizes = -(-(np.array(x.shape[1:3]) - spans) // stride)
    return (x.shape[0], *sizes.tolist(), x.shape[3])


def micro(contents, feeds):
    """What TFLite Micro gives for each call in turn."""
    runtime = pytest.importorskip("tflite_micro.python.tflite_micro.runtime")
    interpreter = runtime.Interpreter.from_bytes(contents, arena_size=8 << 20)
    count = schema.Model.GetRootAs(contents).Subgraphs(0).OutputsLength()
    for given in feeds:
        for number, array in enumerate(given):
            interpreter.set_input(array, number)
        interpreter.invoke()
        yield [interpreter.get_output(number).copy() for number in range(count)]


def litert(contents, feeds, kernels=OpResolverType.BUILTIN_REF):
    """The same from TFLite's full interpreter, by default with its reference kernels."""
    interpreter = Interpreter(model_content=contents, experimental_op_resolver_type=kernels)
    interpreter.allocate_tensors()
    for given in feeds:
        for port, array in zip(interpreter.get_input_details(), given, strict=True):
            interpreter.set_tensor(port["index"], array)
        interpreter.invoke()
        yield [interpreter.get_tensor(port["index"]) for port in interpreter.get_output_details()]


def litert_as_shipped(contents, feeds):
    return litert(contents, feeds, OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES)


def check(work, g, reference, calls=3, flags=("-O0", "-O2"), feeds=None):
    """Each call agrees with the reference: integers exactly, and floats closely."""
    path = g.save(work)
    feeds = feeds or g.feeds(calls)
    expected = list(reference(path.read_bytes(), feeds))
    for each in flags:
        model = work.load(path, *each.split())
        for given, wanted in zip(feeds, expected, strict=True):
            faults = []
            for port, got, one in zip(model.outputs, model.run(*given), wanted, strict=True):
                try:
                    assert_close([got], [one])
                except AssertionError as error:
                    faults.append(f"{each} {port['name']}: {str(error)[:400]}")
            assert not faults, "\n".join(faults)
