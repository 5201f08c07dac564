"""INT8 on trained classifiers, calibrated on some photographs and tried on others.

`./dev test-pretrained -s -k int8` prints the figures.
"""

import re
from pathlib import Path

import numpy as np
import pytest
import sklearn.datasets
import timm
import torch
import transformers
from PIL import Image
from skimage import data

from support import run, stoker

CROPS = 8
MEAN, DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


class Logits(torch.nn.Module):
    def __init__(self, repository: str) -> None:
        super().__init__()
        self.network = transformers.ResNetForImageClassification.from_pretrained(repository)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.network(x).logits


def crops(photographs: list[np.ndarray]) -> list[Image.Image]:
    generator, found = np.random.default_rng(0), []
    for photograph in photographs * CROPS:
        side = int(min(photograph.shape[:2]) * generator.uniform(0.5, 1))
        top, left = (generator.integers(extent - side + 1) for extent in photograph.shape[:2])
        crop = Image.fromarray(photograph[top : top + side, left : left + side])
        found.append(crop.convert("RGB").resize((224, 224), Image.Resampling.BILINEAR))
    return found


def mean_cosine(a: np.ndarray, b: np.ndarray) -> float:
    return float(np.mean((a * b).sum(1) / np.linalg.norm(a, axis=1) / np.linalg.norm(b, axis=1)))


@pytest.mark.parametrize("repository", ["timm/resnet18.a1_in1k", "microsoft/resnet-50"])
def test_int8_keeps_the_logits(repository: str, device: str, tmp_path: Path) -> None:
    china, flower = sklearn.datasets.load_sample_images().images
    motorcycle = data.stereo_motorcycle()[0]
    seen = [data.astronaut(), data.coffee(), china, motorcycle, data.grass(), data.coins()]
    unseen = [data.cat(), data.rocket(), flower, data.camera(), data.brick(), data.moon()]
    (tmp_path / "photos").mkdir()
    for index, crop in enumerate(crops(seen)):
        crop.save(tmp_path / "photos" / f"{index}.png")
    pixels = (np.stack(crops(unseen)) / 255 - MEAN) / DEVIATION
    x = np.ascontiguousarray(pixels.transpose(0, 3, 1, 2), np.float32)

    publisher, name = repository.split("/")
    network = (
        timm.create_model(name, pretrained=True) if publisher == "timm" else Logits(repository)
    )
    model, engine = tmp_path / "model.onnx", tmp_path / "engine"
    example, batch = (torch.from_numpy(x[:2]),), ({0: torch.export.Dim.DYNAMIC},)
    torch.onnx.export(network.eval(), example, model, input_names=["x"], dynamic_shapes=batch)
    preparation = ("--mean", ",".join(map(str, MEAN)), "--std", ",".join(map(str, DEVIATION)))
    calibration = ("--precision", "int8", "--calibrate", tmp_path / "photos", *preparation)
    report = stoker("build", model, "-o", engine, "--device", "cpu", *calibration)

    with torch.no_grad():
        expected = network(torch.from_numpy(x)).numpy()
    (logits,) = run(engine, {"x": x}, tmp_path, "--device", device)
    share, cosine = float(re.findall(r"INT8 does (\S+)%", report)[0]), mean_cosine(logits, expected)
    same = np.mean(logits.argmax(1) == expected.argmax(1))
    print(f"\n{repository}, {device}: {share}% in INT8, cosine {cosine:.4f}, top class {same:.0%}")
    assert share >= 90
    assert cosine >= 0.99
    # The benchmark gives 8 bits to every tensor that can have them, and relies on this.
    assert "alone causes" not in report
