"""The micro-kernel of gemv.c, as a packed function.

tensorc run matmul.graph --kernels python.toml --python gemv.py
"""

import tensorc


@tensorc.register("example.gemv_update")
def gemv_update(a: tensorc.Array, b: tensorc.Array, c: tensorc.Array) -> None:
    c += a @ b.T
