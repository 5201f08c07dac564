"""Trains the digit classifier that `./dev demo` runs, and writes this folder's other files.

It needs the packages in scripts/requirements-models.txt. The data is scikit-learn's copy of
"Optical Recognition of Handwritten Digits" by E. Alpaydin and C. Kaynak (UCI Machine Learning
Repository, 1998, CC BY 4.0). seven.* is one of its images, enlarged, which training never sees.
"""

from pathlib import Path

import numpy as np
import onnx
import torch
from PIL import Image
from sklearn.datasets import load_digits
from torch import Tensor, nn
from torch.nn import functional

FOLDER = Path(__file__).parent
NAMES = ["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"]
SIDE = 32
HELD_OUT = 360


def load() -> tuple[Tensor, Tensor]:
    """Images of N x 1 x SIDE x SIDE, from 0 for the background to 1, and their digits."""
    pixels, digits = load_digits(return_X_y=True)
    small = torch.tensor(pixels, dtype=torch.float32).reshape(-1, 1, 8, 8) / 16
    return functional.interpolate(small, SIDE, mode="bilinear"), torch.tensor(digits)


def stage(before: int, after: int) -> list[nn.Module]:
    conv = nn.Conv2d(before, after, 3, padding=1, bias=False)
    return [conv, nn.BatchNorm2d(after), nn.ReLU(), nn.MaxPool2d(2)]


def train(images: Tensor, digits: Tensor) -> nn.Module:
    network = nn.Sequential(
        *stage(1, 8), *stage(8, 16), *stage(16, 32), nn.Flatten(), nn.Linear(32 * 4 * 4, 10)
    )
    optimiser = torch.optim.AdamW(network.parameters(), lr=2e-3)
    for _ in range(12):
        for rows in torch.randperm(len(images)).split(32):
            shifted = images[rows].roll(torch.randint(-2, 3, (2,)).tolist(), dims=(2, 3))
            optimiser.zero_grad()
            functional.cross_entropy(network(shifted), digits[rows]).backward()
            optimiser.step()
    return network.append(nn.Softmax(dim=1)).eval()


def export(network: nn.Module, sample: Tensor) -> None:
    program = torch.onnx.export(
        network,
        (sample,),
        input_names=["image"],
        output_names=["probabilities"],
        dynamic_shapes=[{0: "batch"}],
        verbose=False,
    )
    model = program.model_proto
    for node in model.graph.node:
        del node.metadata_props[:]  # Stack traces, with the paths of whoever ran this.
    onnx.save(model, FOLDER / "model.onnx")


def main() -> None:
    torch.manual_seed(0)
    images, digits = load()
    network = train(images[:-HELD_OUT], digits[:-HELD_OUT])
    images, digits = images[-HELD_OUT:], digits[-HELD_OUT:]
    right = int((network(images).argmax(dim=1) == digits).sum())
    print(f"Right on {right} of {HELD_OUT} held-out images")

    export(network, images[:2])
    (FOLDER / "labels.txt").write_text("\n".join(NAMES) + "\n")
    seven = images[digits == 7][:1]
    np.save(FOLDER / "seven.npy", seven.numpy())
    Image.fromarray((seven[0, 0] * 255).round().byte().numpy()).save(FOLDER / "seven.png")


if __name__ == "__main__":
    main()
