"""Picture files through the `stoker` command, against Pillow."""

import struct
import zlib
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageOps

from support import DIGITS, identity_model, stoker

PIXELS = np.random.default_rng(0).integers(0, 256, (16, 24, 3), np.uint8)
LABELS = DIGITS / "labels.txt"


def decode(file: Path, *flags: object, port: str = "uint8[1, H, W, 3]") -> np.ndarray:
    model = identity_model(file.with_name("model.onnx"), port)
    stoker("run", model, "--input", file, "--output-dir", file.parent, *flags)
    return np.load(file.with_name("output_0.npy"))[0]


def classify(pictures: Path, labels: Path = LABELS, status: int = 0) -> str:
    return stoker("run", DIGITS / "model.onnx", "-i", pictures, "--labels", labels, status=status)


def test_the_demo_names_the_seven() -> None:
    score, name = classify(DIGITS / "seven.png").splitlines()[1].split()
    assert name == "seven"
    assert float(score) > 0.9


@pytest.mark.parametrize("mode", ["RGB", "RGBA", "L", "LA", "P", "1"])
def test_png(mode: str, tmp_path: Path) -> None:
    image = Image.fromarray(PIXELS).convert(mode)
    image.save(tmp_path / "a.PNG")
    np.testing.assert_array_equal(decode(tmp_path / "a.PNG"), image.convert("RGB"))


def test_png_of_16_bits(tmp_path: Path) -> None:
    Image.fromarray(PIXELS[..., 0].astype(np.uint16) * 257).save(tmp_path / "a.png")
    np.testing.assert_array_equal(decode(tmp_path / "a.png"), PIXELS[..., [0, 0, 0]])


@pytest.mark.parametrize("orientation", range(1, 9))
def test_jpeg_is_turned_upright(orientation: int, tmp_path: Path) -> None:
    exif = Image.Exif()
    exif.endian = "<>"[orientation % 2]
    exif[0x112] = orientation
    image = Image.fromarray(PIXELS).convert("L" if orientation == 2 else "RGB")
    image.save(tmp_path / "a.jpg", exif=exif, progressive=orientation == 3)
    expected = np.array(ImageOps.exif_transpose(Image.open(tmp_path / "a.jpg")).convert("RGB"), int)
    np.testing.assert_allclose(decode(tmp_path / "a.jpg"), expected, atol=2)


def test_flags_prepare_the_picture(tmp_path: Path) -> None:
    Image.fromarray(PIXELS).save(tmp_path / "a.png")
    flags = "--size=16x16", "--fit=crop", "--channels=bgr", "--scale=1", "--mean=1,2,3", "--std=2"
    expected = (PIXELS[:, 4:20, ::-1] - np.array([1, 2, 3])) / 2
    actual = decode(tmp_path / "a.png", *flags, port="float[N, 3, H, W]")
    np.testing.assert_allclose(actual, expected.transpose(2, 0, 1), atol=1e-4)


def test_a_folder_of_any_sizes_with_labels_from_windows(tmp_path: Path) -> None:
    for name, size in ("a.jpeg", (300, 200)), ("b é.png", (40, 50)):
        Image.open(DIGITS / "seven.png").resize(size).save(tmp_path / name)
    (tmp_path / "._a.jpeg").write_bytes(b"What macOS leaves")
    (tmp_path / "labels.txt").write_text(LABELS.read_text() + "\n", "utf-8-sig", newline="\r\n")
    lines = classify(tmp_path, tmp_path / "labels.txt").split("\n")
    assert [lines[0], lines[7]] == [str(tmp_path / "a.jpeg"), str(tmp_path / "b é.png")]
    assert lines[2].endswith(" seven")
    assert lines[9].endswith(" seven")


@pytest.mark.parametrize("name", ["a.png", "a.jpg"])
@pytest.mark.parametrize("kept", [0, 0.1, 0.9])
def test_a_truncated_picture_is_refused(name: str, kept: float, tmp_path: Path) -> None:
    Image.fromarray(PIXELS).save(file := tmp_path / name)
    file.write_bytes(file.read_bytes()[: int(kept * file.stat().st_size)])
    assert f"Can't read the picture {file}" in classify(file, status=1)


def test_a_huge_picture_is_refused(tmp_path: Path) -> None:
    content = bytearray((DIGITS / "seven.png").read_bytes())
    content[16:24] = struct.pack(">II", 100_000, 100_000)
    content[29:33] = struct.pack(">I", zlib.crc32(content[12:29]))
    (tmp_path / "a.png").write_bytes(content)
    assert "the limit is 250 million" in classify(tmp_path / "a.png", status=1)


def test_labels_must_fit_an_output(tmp_path: Path) -> None:
    (tmp_path / "two.txt").write_text("cat\ndog\n")
    assert "2 labels" in classify(DIGITS / "seven.png", tmp_path / "two.txt", status=1)
