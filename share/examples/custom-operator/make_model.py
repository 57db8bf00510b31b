"""Writes gate.onnx, a model with an operator that ONNX does not have."""

import numpy as np
import onnx
from onnx import helper, numpy_helper

weights = np.random.default_rng(0).standard_normal((8, 12), dtype=np.float32)
graph = helper.make_graph(
    [
        helper.make_node("MatMul", ["x", "w"], ["wide"]),
        helper.make_node("Gate", ["wide"], ["y"], "gate", domain="com.example", sharpness=2.0),
    ],
    "gate",
    [helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, ["batch", 8])],
    [helper.make_tensor_value_info("y", onnx.TensorProto.FLOAT, ["batch", 6])],
    [numpy_helper.from_array(weights, "w")],
)
opsets = [helper.make_opsetid("", 20), helper.make_opsetid("com.example", 1)]
onnx.save(helper.make_model(graph, opset_imports=opsets), "gate.onnx")
