"""Caffe's layers against their definitions in NumPy, and its two files."""

import subprocess
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

import stoker
from support import ROOT, noise

Blobs = dict[str, list[np.ndarray]]
Definition = Callable[..., np.ndarray]
INPUT = 'input: "x" input_shape { dim: [1, 4, 6, 7] }\n'


def record(number: int, content: bytes) -> bytes:
    """A length-delimited field of a protocol buffer."""
    head = bytearray()
    for value in (number << 3 | 2, len(content)):
        while value >= 128:
            head.append(value & 127 | 128)
            value >>= 7
        head.append(value)
    return bytes(head) + content


def write(folder: Path, text: str, blobs: Blobs, old: bool = False) -> tuple[Path, Path]:
    layer, name, blob = (2, 4, 6) if old else (100, 1, 7)
    content = record(1, b"net")
    for key, arrays in blobs.items():
        stored = [record(blob, record(5, array.astype("<f4").tobytes())) for array in arrays]
        content += record(layer, record(name, key.encode()) + b"".join(stored))
    (folder / "net.prototxt").write_bytes(text.encode())
    (folder / "net.caffemodel").write_bytes(content)
    return folder / "net.prototxt", folder / "net.caffemodel"


def build(folder: Path, text: str, blobs: Blobs, device: str = "cpu") -> stoker.Engine:
    prototxt, caffemodel = write(folder, text, blobs)
    return stoker.build(prototxt, weights=caffemodel, device=device)


def layer(kind: str, parameters: str = "", bottoms: str = "x", tops: str = "y") -> str:
    blobs = f"bottom: {bottoms.split()} top: {tops.split()}"
    return f'layer {{ name: "{tops}" type: "{kind}" {blobs} {parameters} }}\n'


def windows(x: np.ndarray, size: int, pad: int, fill: float = 0, extra: int = 0) -> np.ndarray:
    x = np.pad(x, [(0, 0), (0, 0), (pad, pad), (pad, pad)], constant_values=fill)
    x = np.pad(x, [(0, 0), (0, 0), (0, extra), (0, extra)], constant_values=np.nan)
    return sliding_window_view(x, (size, size), (2, 3))


def deconvolution(x: np.ndarray, w: np.ndarray) -> np.ndarray:
    count, _, height, width = x.shape
    return np.einsum("nchw,coij->nohiwj", x, w).reshape(count, 3, 2 * height, 2 * width)


def lrn(x: np.ndarray) -> np.ndarray:
    squares = sliding_window_view(np.pad(x * x, [(0, 0), (1, 1), (0, 0), (0, 0)]), 3, 1)
    return x / (2 + 0.5 * squares.mean(-1)) ** 0.75


def standardized(
    x: np.ndarray, mean: np.ndarray, variance: np.ndarray, n: np.ndarray
) -> np.ndarray:
    return (x - mean / n) / np.sqrt(variance / n + 1e-5)


C = (4, 1, 1)
# By name: the layers, the shapes of the blobs of layer y, and the definition.
LAYERS: dict[str, tuple[str, list[tuple[int, ...]], Definition]] = {
    "convolution": (
        layer(
            "Convolution",
            "convolution_param { num_output: 5 kernel_size: 3 pad: 1 stride_h: 2 stride_w: 1 }",
        ),
        [(5, 4, 3, 3), (5, 1, 1)],
        lambda x, w, b: np.einsum("nchwij,ocij->nohw", windows(x, 3, 1)[:, :, ::2], w) + b,
    ),
    "deconvolution": (
        layer(
            "Deconvolution",
            "convolution_param { num_output: 3 kernel_size: 2 stride: 2 bias_term: false }",
        ),
        [(4, 3, 2, 2)],
        deconvolution,
    ),
    "max_pooling": (
        layer("Pooling", "pooling_param { kernel_size: 3 stride: 2 }"),
        [],
        lambda x: np.nanmax(windows(x, 3, 0, extra=1)[:, :, ::2, ::2], (4, 5)),
    ),
    "average_pooling": (
        layer("Pooling", "pooling_param { pool: AVE kernel_size: 3 stride: 2 pad: 1 }"),
        [],
        lambda x: np.nanmean(windows(x, 3, 1, extra=1)[:, :, ::2, ::2], (4, 5)),
    ),
    "inner_product_after_global_pooling": (
        layer("Pooling", "pooling_param { pool: 1 global_pooling: true }", tops="a")
        + layer("InnerProduct", "inner_product_param { num_output: 3 }", "a"),
        [(3, 4), (3,)],
        lambda x, w, b: x.mean((2, 3)) @ w.T + b,
    ),
    "batch_norm": (layer("BatchNorm"), [C, C, (1,)], standardized),
    "scale": (layer("Scale", "scale_param { bias_term: true }"), [C, C], lambda x, g, b: x * g + b),
    "scale_by_a_bottom": (
        layer("Reduction", "reduction_param { operation: SUMSQ axis: 2 coeff: .5 }", tops="a")
        + layer("Scale", "scale_param { axis: 0 }", "x a"),
        [],
        lambda x: x * (x * x).sum((2, 3), keepdims=True) / 2,
    ),
    "prelu": (layer("PReLU"), [C], lambda x, a: np.where(x < 0, a * x, x)),
    "normalize": (
        layer("Normalize", "norm_param { across_spatial: false channel_shared: false }"),
        [C],
        lambda x, g: g * x / np.linalg.norm(x, axis=1, keepdims=True),
    ),
    "lrn": (layer("LRN", "lrn_param { local_size: 3 alpha: 0.5 k: 2 }"), [], lrn),
    "slice_and_eltwise": (
        layer("Slice", tops="a b")
        + layer("Power", "power_param { power: 2 scale: 3 shift: 1 }", "a", "a")
        + layer("Eltwise", "eltwise_param { coeff: 1 coeff: -0.5f }", "a b"),
        [],
        lambda x: (3 * x[:, :2] + 1) ** 2 - x[:, 2:] / 2,
    ),
    "permute_flatten_reshape": (
        layer("Permute", "permute_param { order: [0, 2, 3] }", tops="a")
        + layer("Flatten", "", "a", "b")
        + layer("Reshape", "reshape_param { shape { dim: [0, -1, 2] } }", "b"),
        [],
        lambda x: x.transpose(0, 2, 3, 1).reshape(len(x), -1, 2),
    ),
    "tile_and_crop": (
        layer("Tile", "tile_param { axis: 3 tiles: 2 }", tops="a")
        + layer("Crop", "crop_param { axis: 3 offset: 2 }", "a x"),
        [],
        lambda x: np.roll(x, -2, 3),
    ),
    "arg_max": (
        layer("ArgMax", "argmax_param { axis: 1 top_k: 2 }"),
        [],
        lambda x: np.argsort(-x, 1)[:, :2],
    ),
}


@pytest.mark.parametrize("name", LAYERS)
def test_layers_at_any_size(name: str, device: str, tmp_path: Path) -> None:
    text, shapes, definition = LAYERS[name]
    generator = np.random.default_rng(0)
    blobs = [generator.random(shape) + 0.1 for shape in shapes]
    engine = build(tmp_path, INPUT + text, {"y": blobs}, device)
    for x in (noise(1, 4, 6, 7), noise(3, 4, 9, 4)):
        np.testing.assert_allclose(engine(x), definition(x, *blobs), rtol=1e-4, atol=1e-5)


SSD = (
    """layer { type: "Input" top: ["image", "cells", "moves", "scores"] input_param {
        shape { dim: [1, 3, 100, 200] } shape { dim: [1, 1, 1, 2] }
        shape { dim: [1, 24] } shape { dim: [1, 18] } } }"""
    + layer(
        "PriorBox",
        "prior_box_param { min_size: 40 aspect_ratio: 4 variance: [0.1, 0.1, 0.2, 0.2] }",
        "cells image",
        "priors",
    )
    + layer(
        "DetectionOutput",
        """detection_output_param { num_classes: 3 code_type: CENTER_SIZE keep_top_k: 4
            confidence_threshold: 0.2 nms_param { nms_threshold: 0.3 top_k: 5 } }""",
        "moves scores priors",
        "found count",
    )
)


def test_ssd(device: str, tmp_path: Path) -> None:
    moves, scores = np.zeros((1, 6, 4), np.float32), np.zeros((1, 6, 3), np.float32)
    moves[0, 3] = [5, 0, 0, np.log(2) / 0.2]  # Half a width to the right, and twice as high.
    scores[0, 0] = [0.99, 0.8, 0]  # The square in the left cell.
    scores[0, 1] = [0, 0.7, 0.6]  # The wide box there, a third of whose union it covers.
    scores[0, 3] = [0, 0.1, 0.9]
    found, count = build(tmp_path, SSD, {"": []}, device)(
        noise(1, 3, 100, 200), noise(1, 1, 1, 2), moves.reshape(1, -1), scores.reshape(1, -1)
    )
    expected = [
        [0, 2, 0.9, 0.75, 0.1, 0.95, 0.9],
        [0, 1, 0.8, 0.15, 0.3, 0.35, 0.7],
        [0, 2, 0.6, 0.05, 0.4, 0.45, 0.6],
        [0, -1, 0, 0, 0, 0, 0],
    ]
    np.testing.assert_allclose(found[0, 0], expected, atol=1e-6)
    assert count.item() == 3


CLASSIFIER = layer("InnerProduct", "inner_product_param { num_output: 2 }")
WEIGHTS = {"y": [noise(2, 168), noise(2)]}


def test_weights_fix_the_image_size_but_not_the_batch(tmp_path: Path) -> None:
    assert build(tmp_path, INPUT + CLASSIFIER, WEIGHTS).inputs[0].shape == (-1, 4, 6, 7)


def test_the_older_form_from_a_windows_editor_gives_the_same_result(tmp_path: Path) -> None:
    text = """\ufeff# A classifier.
    input: 'x' input_dim: 1 input_dim: 4 input_dim: 6 input_dim: 7
    layers { name: "y" type: INNER_PRODUCT bottom: "x" top: "y"  # It has "weights" {
             inner_product_param: < num_output: 2; > }
    layers { name: "loss" type: SOFTMAX_LOSS bottom: "y" top: "loss" include { phase: TRAIN } }"""
    expected = build(tmp_path, INPUT + CLASSIFIER, WEIGHTS)(noise(2, 4, 6, 7))
    prototxt, caffemodel = write(tmp_path, text.replace("\n", "\r\n"), WEIGHTS, old=True)
    engine = stoker.build(prototxt, weights=caffemodel, device="cpu")
    assert np.array_equal(engine(noise(2, 4, 6, 7)), expected)


@pytest.mark.parametrize(
    ("text", "blobs", "cause"),
    [
        (layer("Foo", tops="a") + layer("Bar", "", "a"), WEIGHTS, "(?s)Bar, in layer 'y'.*Foo"),
        (CLASSIFIER, {"other": WEIGHTS["y"]}, "layer 'y' .InnerProduct.: there are no weights"),
        (CLASSIFIER, {"y": [noise(5), noise(2)]}, r"5 weights, but needs the shape \[2, 168\]"),
        (CLASSIFIER, {}, "net.caffemodel: the file is not a whole caffemodel"),
        (layer("ReLU", "", "z"), WEIGHTS, "no earlier layer writes its bottom 'z'"),
        (layer("ReLU") + "layer { top: }", WEIGHTS, "line 3: a value should be here"),
        (layer("ReLU", "a {" * 40), WEIGHTS, "nested too deeply"),
    ],
)
def test_errors_name_the_cause(text: str, blobs: Blobs, cause: str, tmp_path: Path) -> None:
    with pytest.raises(stoker.Error, match=cause):
        build(tmp_path, INPUT + text, blobs)


def test_trtexec_picks_blobs_as_outputs(tmp_path: Path) -> None:
    text = INPUT + layer("ReLU", tops="a") + layer("Flatten", "", "a")
    prototxt, caffemodel = write(tmp_path, text, WEIGHTS)
    flags = [f"--deploy={prototxt}", f"--model={caffemodel}", "--output=y", "--output=a"]
    flags += [f"--saveEngine={tmp_path}/e", "--maxBatch=2", "--warmUp=0", "--duration=0"]
    subprocess.run([ROOT / "build" / "bin" / "trtexec", *flags], check=True, capture_output=True)
    outputs = stoker.load(tmp_path / "e", device="cpu").outputs
    assert [(y.name, y.shape) for y in outputs] == [("y", (-1, 168)), ("a", (-1, 4, 6, 7))]
