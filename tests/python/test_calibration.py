import pickle
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pytest

import stoker
from support import assert_close, noise, oracle, write_model

GRAPH = """net (float[N, 64] x, float[64, 48] w_a, float[48, 8] w_b) => (float[N, 8] y) {
  a = MatMul(x, w_a)
  hidden = Relu(a)
  y = MatMul(hidden, w_b)
}"""


@pytest.fixture
def model(tmp_path: Path) -> Path:
    return write_model(tmp_path / "model.onnx", GRAPH)


def test_samples_scales_and_caches_give_one_engine(model: Path, device: str) -> None:
    data = noise(32, 64)

    def loader() -> Iterator[np.ndarray]:
        buffer = np.empty((8, 64), np.float32)
        for buffer[:] in np.split(data, 4):
            yield buffer

    calibration = stoker.calibrate(model, loader())
    assert calibration.scales["x"] == pytest.approx(np.abs(data).max() / 127)
    assert [tensor.name for tensor in calibration.tensors] == ["x", "hidden"]
    assert all(0 < tensor.error < 0.02 for tensor in calibration.tensors)
    assert "100.0% of the multiply-adds" in str(calibration)

    stoker.write_scales(model.with_suffix(".cache"), calibration.scales)
    cached = stoker.read_scales(model.with_suffix(".cache"))
    first = stoker.build(model, device=device, precision="int8", scales=cached)
    assert_close([first(data)], oracle(model, {"x": data}), 0.03)
    for engine in (
        stoker.build(model, device=device, precision="int8", samples=data),
        stoker.build(model, device=device, precision="int8", samples=[{"x": data}]),
        pickle.loads(pickle.dumps(first)),
    ):
        assert engine.scales == calibration.scales
        assert np.array_equal(engine(data), first(data))


def test_no_data_is_refused_and_no_tolerance_leaves_floats(model: Path) -> None:
    with pytest.raises(stoker.Error, match="INT8 needs samples"):
        stoker.build(model, precision="int8")
    with pytest.raises(stoker.Error, match="must be float32"):
        stoker.calibrate(model, [np.zeros((1, 64))])
    exact = stoker.calibrate(model, noise(4, 64), tolerance=0)
    assert (exact.scales, exact.share) == ({}, 0)
    assert stoker.build(model, precision="int8", scales=exact.scales).scales == {}
