"""Uses all of the Python loader, on the libraries and the weights in the current folder."""

import numpy as np
import tensorc

seven = np.load("seven.npy")
with tensorc.load("libdigits.so", threads=2, weights="digits.weights") as digits:
    (in_order,) = digits.run(seven)
    (by_name,) = digits.run(image=seven.tolist())
    assert in_order.argmax() == by_name.argmax() == 7
    assert [port["name"] for port in digits.inputs + digits.outputs] == ["image", "probabilities"]
    assert (digits.inputs[0]["type"], digits.inputs[0]["shape"]) == ("f32", ["batch", 1, 8, 8])
    assert digits.description["module"] == "digits"

try:
    tensorc.load("libdigits.so")
except tensorc.Error as error:
    assert error.status == 6
else:
    raise AssertionError("a model was loaded without its weights")


@tensorc.register("example.shift")
def shift(x, y, by):
    y[...] = x + by


def shift_back(x, y, by):
    y[...] = x - by


for functions, first in [(None, 17), ({"example.shift": shift_back}, 15)]:
    model = tensorc.Model("libmodel.so", functions=functions)
    assert model.run(np.ones((2, 8), "f4"))[0].tolist() == [list(range(first, 66, 16))] * 2
    model.close()
print("All is well.")
