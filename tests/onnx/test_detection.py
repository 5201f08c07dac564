"""Non-maximum suppression, and what follows a selection of rows."""

import re
from pathlib import Path

import numpy as np
import pytest

import stoker
from support import oracle, write_model
from support import stoker as command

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


SELECT = """g (float[N, 4] boxes, float[N] scores, float least) => (float[] y) {{
    zero = Constant<value_ints = [0]>() one = Constant<value_ints = [1]>()
    three = Constant<value_ints = [3]>() second = Constant<value_int = 2>()
    most = Constant<value_int = 1000>() overlap = Constant<value_float = 0.5>()
    is_good = Greater(scores, least) places = NonZero(is_good) good = Squeeze(places, zero)
    b = Gather(boxes, good) s = Gather(scores, good)
    {tail}
}}"""
SUPPRESS = """ub = Unsqueeze(b, zero) two = Constant<value_ints = [0, 1]>() us = Unsqueeze(s, two)
    kept = NonMaxSuppression(ub, us, most, overlap) index = Gather<axis = 1>(kept, second)"""
# What follows a selection, and whether it runs before the host has read a count.
TAILS = {
    "rows": (f"{SUPPRESS} top = Slice(index, zero, three) y = Gather(b, top)", True),
    "columns": ("t = Transpose(b) u = Unsqueeze(s, zero) y = Concat<axis = 0>(t, u)", True),
    "joined": (f"{SUPPRESS} k = Gather(s, index) y = Concat<axis = 0>(k, scores, s, k)", True),
    "flattened": ("t = Transpose(b) all = Neg(one) y = Reshape(t, all)", True),
    "reduced": ("a = ReduceSum(b, zero) m = ReduceMin(b, zero) y = Concat<axis = 0>(a, m)", True),
    "counted": ("n = Shape(s) f = Cast<to = 1>(n) y = Mul(b, f)", True),
    "summed_up": ("a = Constant<value_int = 0>() c = Softmax(b) y = CumSum(c, a)", True),
    "ranked": (
        """n = Shape(s) k = Min(n, three) v, i = TopK<largest = 0>(s, k)
        back = Sub(i, n) y = Gather(b, back)""",
        True,
    ),
    "reversed": (
        "m = Neg(one) e = Constant<value_ints = [-999]>() y = Slice(b, m, e, zero, m)",
        False,
    ),
    "pairs": ("t = Transpose(b) y = MatMul(b, t)", False),
}


def build_tail(tail: str, device: str, folder: Path) -> tuple[Path, stoker.Engine]:
    path = write_model(folder / "m.onnx", SELECT.format(tail=tail))
    return path, stoker.build(path, device=device)


@pytest.fixture
def deferring(monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setenv("STOKER_DEBUG", "defer-counts")


@pytest.mark.usefixtures("deferring")
@pytest.mark.parametrize("name", TAILS)
def test_what_follows_a_selection_joins_its_launch(name: str, device: str, tmp_path: Path) -> None:
    tail, is_one_launch = TAILS[name]
    path, engine = build_tail(tail, device, tmp_path)
    for count, least in [(40, 0.6), (40, -1), (40, 2), (1, -1), (333, 0.9), (0, 0)]:
        boxes, scores = candidates(1, 1, count)
        feed = {"boxes": boxes[0], "scores": scores[0, 0], "least": np.array(least, np.float32)}
        np.testing.assert_allclose(engine(**feed), oracle(path, feed)[0], rtol=1e-5, strict=True)

    listed = command("inspect", path, "--device", device).partition("Wait for")[2]
    assert all("Wait for" in line for line in re.findall(r"(?m)^ *\d+ .*", listed)) == is_one_launch


@pytest.mark.usefixtures("deferring")
def test_padding_hides_no_fault(device: str, tmp_path: Path) -> None:
    boxes, scores = np.zeros((5, 4), np.float32), np.arange(5, dtype=np.float32)
    _, engine = build_tail("i = Cast<to = 7>(s) y = Gather(s, i)", device, tmp_path)
    assert engine(boxes, scores, -1).tolist() == scores.tolist()
    with pytest.raises(stoker.Error, match="index"):
        engine(boxes, scores, 2)
    _, engine = build_tail("y, i = TopK(s, three)", device, tmp_path)
    assert engine(boxes, scores, 1).tolist() == [4, 3, 2]
    with pytest.raises(stoker.Error, match="index"):
        engine(boxes, scores, 2)


@pytest.mark.usefixtures("deferring")
def test_a_bound_too_large_to_pad_to(device: str, tmp_path: Path) -> None:
    _, engine = build_tail("y = Neg(b)", device, tmp_path)
    scores = np.arange(2**21 + 1, dtype=np.float32)
    assert engine(np.ones((len(scores), 4), np.float32), scores, 2**21 - 1).tolist() == [[-1] * 4]
