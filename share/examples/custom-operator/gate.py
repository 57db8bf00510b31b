"""The operator of gate.c, as a packed function.

tensorc run gate.onnx --kernels packed.toml --python gate.py --dim batch=2
"""

import numpy as np
import tensorc


@tensorc.register("example.gate")
def gate(x: tensorc.Array, y: tensorc.Array, sharpness: float) -> None:
    values, gates = np.split(x, 2, axis=-1)
    y[...] = values / (1 + np.exp(-sharpness * gates))
