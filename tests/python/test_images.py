"""Image input against OpenCV, and against Pillow, whose resize is torchvision's."""

from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image

import stoker
from support import identity_model

HEIGHT, WIDTH = 24, 32
SIZES = [(1, 1), (5, 300), (24, 32), (23, 17), (48, 64), (211, 97), (270, 480)]


def picture(height: int, width: int, channels: int = 3) -> np.ndarray:
    return np.random.default_rng(height).integers(0, 256, (height, width, channels), np.uint8)


def antialiased(pixels: np.ndarray, height: int, width: int) -> np.ndarray:
    planes = [Image.fromarray(plane) for plane in np.moveaxis(pixels, 2, 0).astype(np.float32)]
    return np.dstack([plane.resize((width, height), Image.Resampling.BILINEAR) for plane in planes])


def bilinear(pixels: np.ndarray, height: int, width: int) -> np.ndarray:
    return cv2.resize(pixels, (width, height), interpolation=cv2.INTER_LINEAR)


@pytest.fixture
def nhwc(tmp_path: Path) -> Path:
    return identity_model(tmp_path / "model.onnx", f"float[N, {HEIGHT}, {WIDTH}, 3]")


def assert_within_a_level(actual: np.ndarray, expected: np.ndarray) -> None:
    np.testing.assert_allclose(actual, expected, rtol=0, atol=1)


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
@pytest.mark.parametrize("resize", [bilinear, antialiased])
def test_stretch(nhwc: Path, device: str, precision: str, resize: object) -> None:
    image = stoker.ImageInput(resize=resize.__name__, scale=1)
    engine = stoker.build(nhwc, device=device, precision=precision, image=image)
    for size in SIZES:
        assert_within_a_level(
            engine(picture(*size)[None])[0], resize(picture(*size), HEIGHT, WIDTH)
        )


def test_crop_is_torchvisions(tmp_path: Path, device: str) -> None:
    model = identity_model(tmp_path / "model.onnx", "float[N, 28, 28, 3]")
    image = stoker.ImageInput(fit="crop", crop_fraction=0.875, resize="antialiased", scale=1)
    engine = stoker.build(model, device=device, image=image)
    for size in [*SIZES, (32, 33), (32, 35)]:
        height, width = (32 * side // min(size) for side in size)
        top, left = round((height - 28) / 2), round((width - 28) / 2)
        expected = antialiased(picture(*size), height, width)[top : top + 28, left : left + 28]
        assert_within_a_level(engine(picture(*size)[None])[0], expected)


def test_letterbox(nhwc: Path, device: str) -> None:
    engine = stoker.build(nhwc, device=device, image=stoker.ImageInput(fit="letterbox", scale=1))
    for size in SIZES:
        ratio = min(HEIGHT / size[0], WIDTH / size[1])
        height, width = (max(1, round(side * ratio)) for side in size)
        top, left = (HEIGHT - height) // 2, (WIDTH - width) // 2
        expected = np.full((HEIGHT, WIDTH, 3), 114)
        expected[top : top + height, left : left + width] = bilinear(picture(*size), height, width)
        assert_within_a_level(engine(picture(*size)[None])[0], expected)


def test_channels_are_reordered_normalised_and_moved_first(tmp_path: Path, device: str) -> None:
    model = identity_model(tmp_path / "model.onnx", "float[N, 3, H, W]")
    mean, deviation = (0.1, 0.2, 0.3), (0.5, 0.6, 0.7)
    image = stoker.ImageInput(pixels="bgra", height=6, width=5, mean=mean, deviation=deviation)
    batch = picture(12, 5, 4).reshape(2, 6, 5, 4)
    expected = ((batch[..., 2::-1] / 255 - mean) / deviation).transpose(0, 3, 1, 2)
    engine = stoker.deserialize(stoker.build(model, device=device, image=image).serialize(), device)
    np.testing.assert_allclose(engine(batch), expected, atol=1e-5)


def test_a_grey_model_of_bytes_gets_luma(tmp_path: Path, device: str) -> None:
    model = identity_model(tmp_path / "model.onnx", "uint8[1, 1, 6, 5]")
    engine = stoker.build(model, device=device, image=stoker.ImageInput())
    expected = cv2.cvtColor(picture(6, 5), cv2.COLOR_RGB2GRAY)
    assert_within_a_level(engine(picture(6, 5)[None])[0, 0].astype(int), expected)


@pytest.mark.parametrize(
    ("port", "settings", "cause"),
    [
        ("float[N, 10]", {}, "4 axes"),
        ("float[N, 3, H, W]", {}, "height and width"),
        ("float[N, 3, 8, 3]", {}, "NCHW or NHWC"),
        ("float[N, 3, 8, 8]", {"height": 9}, "fixes axis 2"),
        ("float[N, 3, 8, 8]", {"mean": (1, 2)}, "mean has 2"),
        ("float[N, 3, 8, 8]", {"deviation": (0,)}, "deviation"),
        ("float[N, 3, 8, 8]", {"crop_fraction": 0}, "crop fraction"),
        ("float[N, 3, 8, 8]", {"name": "z"}, "no input 'z'"),
    ],
)
def test_bad_settings(tmp_path: Path, port: str, settings: dict[str, object], cause: str) -> None:
    model = identity_model(tmp_path / "model.onnx", port)
    with pytest.raises(stoker.Error, match=cause):
        stoker.build(model, image=stoker.ImageInput(**settings))


@pytest.mark.parametrize("fit", ["stretch", "crop", "letterbox"])
def test_an_empty_picture_is_refused(nhwc: Path, fit: str) -> None:
    with pytest.raises(stoker.Error, match="picture needs"):
        stoker.build(nhwc, image=stoker.ImageInput(fit=fit))(picture(0, 4)[None])
