"""Non-maximum suppression."""

from pathlib import Path

import numpy as np
import pytest

import stoker
from support import oracle, write_model

NMS = """g (float[B, N, 4] boxes, float[B, C, N] scores, float least) => (int64[?, 3] kept) {
    most = Constant<value_int = 10>()
    overlap = Constant<value_float = 0.5>()
    kept = NonMaxSuppression(boxes, scores, most, overlap, least)
}"""


def candidates(images: int, classes: int, count: int) -> tuple[np.ndarray, np.ndarray]:
    generator = np.random.default_rng(count)
    corners = generator.random((images, count, 2), np.float32)
    sizes = generator.random((images, count, 2), np.float32) + 0.5
    scores = generator.random((images, classes, count), np.float32)
    return np.concatenate([corners, corners + sizes], 2), scores


def test_keeps_the_best_of_overlapping_boxes(device: str, tmp_path: Path) -> None:
    path = write_model(tmp_path / "m.onnx", NMS)
    engine = stoker.build(path, device=device)
    three = [[[0, 0, 1, 1], [0, 0.1, 1, 1.1], [0, 10, 1, 11]]], [[[0.9, 0.8, 0.7]]]
    assert engine(*three, 0.0).tolist() == [[0, 0, 0], [0, 0, 2]]
    assert engine(*three, 0.95).shape == (0, 3)

    boxes, scores = candidates(2, 3, 5000)
    feed = {"boxes": boxes, "scores": scores, "least": np.array(0.3, np.float32)}
    assert np.array_equal(engine(**feed), oracle(path, feed)[0])


@pytest.mark.parametrize("agnostic", [False, True])
def test_efficient_nms(agnostic: bool, device: str, tmp_path: Path) -> None:
    graph = f"""g (float[B, N, 4] boxes, float[B, N, 3] scores)
        => (int32[B, 1] count, float[B, 10, 4] b, float[B, 10] s, int32[B, 10] c) {{
        count, b, s, c = TRT.EfficientNMS_TRT<score_threshold = 0.6, iou_threshold = 0.5,
            max_output_boxes = 10, background_class = -1, box_coding = 1,
            class_agnostic = {int(agnostic)}>(boxes, scores)
    }}"""
    engine = stoker.build(write_model(tmp_path / "m.onnx", graph), device=device)
    plain = write_model(tmp_path / "plain.onnx", NMS)
    for size in (3, 200):
        boxes, scores = candidates(2, 3, size)
        low, high = np.split(boxes, 2, 2)
        centered = np.concatenate([(low + high) / 2, high - low], 2)
        counts, found_boxes, found_scores, classes = engine(centered, scores.swapaxes(1, 2).copy())

        rows = scores.max(1, keepdims=True) if agnostic else scores
        kept = oracle(plain, {"boxes": boxes, "scores": rows, "least": np.array(0.6, np.float32)})[
            0
        ]
        for image, (count,) in enumerate(counts):
            own = kept[kept[:, 0] == image]
            _, row, box = own[np.argsort(-rows[tuple(own.T)])[:10]].T
            assert count == len(box)
            assert np.array_equal(
                found_scores[image], np.pad(rows[image, row, box], (0, 10 - count))
            )
            assert np.array_equal(scores[image, classes[image, :count], box], rows[image, row, box])
            np.testing.assert_allclose(found_boxes[image, :count], boxes[image, box], atol=1e-6)
