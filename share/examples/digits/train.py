"""Train digits.onnx, and write seven.npy. Needs `utils/setup bench`.

The data are the UCI "Optical Recognition of Handwritten Digits" set, collected and
labelled by E. Alpaydin and C. Kaynak (CC BY 4.0), as scikit-learn ships it.
"""

from pathlib import Path

import numpy as np
import torch
from sklearn.datasets import load_digits
from torch import nn

HERE = Path(__file__).parent
SEVEN = [
    " ###### ",
    "     ## ",
    "    ##  ",
    "  ##### ",
    "   ##   ",
    "   ##   ",
    "  ##    ",
    "  ##    ",
]


def main() -> None:
    torch.manual_seed(0)
    digits = load_digits()
    images = torch.tensor(digits.images[:, None] / 16, dtype=torch.float32)
    labels = torch.tensor(digits.target)
    net = nn.Sequential(
        nn.Conv2d(1, 16, 3, padding=1),
        nn.BatchNorm2d(16),
        nn.ReLU(),
        nn.Conv2d(16, 16, 3, padding=1),
        nn.ReLU(),
        nn.MaxPool2d(2),
        nn.Flatten(),
        nn.Linear(256, 10),
    )
    trained = 1500
    optimizer = torch.optim.Adam(net.parameters(), 3e-3)
    for _ in range(600):
        batch = torch.randint(trained, (64,))
        optimizer.zero_grad()
        nn.functional.cross_entropy(net(images[batch]), labels[batch]).backward()
        optimizer.step()
    model = nn.Sequential(net, nn.Softmax(dim=1)).eval()
    right = model(images[trained:]).argmax(1) == labels[trained:]
    print(f"{right.sum()} of {len(right)} held-out digits are right")

    # The newer exporter would store this machine's stack traces in the file.
    torch.onnx.export(
        model,
        (images[:1],),
        HERE / "digits.onnx",
        input_names=["image"],
        output_names=["probabilities"],
        dynamic_axes={"image": {0: "batch"}},
        dynamo=False,
    )
    np.save(HERE / "seven.npy", np.array([[[[c == "#" for c in row] for row in SEVEN]]], "f4"))


if __name__ == "__main__":
    main()
