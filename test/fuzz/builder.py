"""What random graphs need beyond the tests' Net: shared weights and subgraphs."""

import numpy as np
import onnx
from onnx import helper
from support import Net


class Builder(Net):
    def __init__(self):
        super().__init__()
        self.shared = {}
        self.nested = set()

    def operand(self, value):
        """An array that is given twice is one weight."""
        if not isinstance(value, np.ndarray):
            return super().operand(value)
        if id(value) not in self.shared:
            # The array is kept, so that no other can take its id.
            self.shared[id(value)] = super().operand(value), value
        return self.shared[id(value)][0]

    def take_nodes(self, start):
        """The nodes from `start` on that are in no subgraph yet."""
        numbers = [n for n in range(start, len(self.nodes)) if n not in self.nested]
        self.nested.update(numbers)
        return [self.nodes[n] for n in numbers]

    def subgraph(self, build, *parameters):
        """A branch or a loop's body. Each parameter is a TypeProto, and `build` gets its name."""
        start = len(self.nodes)
        inputs = [helper.make_value_info(f"p{start}_{n}", t) for n, t in enumerate(parameters)]
        results = build(*(parameter.name for parameter in inputs))
        results = [results] if isinstance(results, str) else results
        outputs = [onnx.ValueInfoProto(name=self.Identity(name)) for name in results]
        return helper.make_graph(self.take_nodes(start), f"body{start}", inputs, outputs)

    def graph(self, *outputs):
        results = [onnx.ValueInfoProto(name=name) for name in outputs]
        return helper.make_graph(self.take_nodes(0), "net", self.inputs, results, self.weights)

    def size(self, x, axis):
        return self.Gather(self.Shape(x), np.array(axis))
