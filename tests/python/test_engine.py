import gc
import pickle
import signal
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import pytest

import stoker
import stoker.backend
from support import DIGITS, assert_close, identity_model, noise, oracle, write_model

MODEL = DIGITS / "model.onnx"
LOOKUP = """net (float[N, 4] table, int64[K] self) => (float[K, 4] rows, bool[N, 4] is_nan) {
  rows = Gather(table, self)
  is_nan = IsNaN(table)
}"""


@pytest.fixture
def digits(device: str) -> stoker.Engine:
    return stoker.build(MODEL, device=device)


@pytest.fixture
def lookup(device: str, tmp_path: Path) -> stoker.Engine:
    return stoker.build(write_model(tmp_path / "model.onnx", LOOKUP), device=device)


def test_a_call_gives_a_writable_array_that_outlives_the_engine(device: str) -> None:
    x = noise(3, 1, 32, 32)
    y = stoker.build(MODEL, device=device)(x)
    gc.collect()
    assert isinstance(y, np.ndarray)
    assert y.flags.writeable
    assert_close([y], oracle(MODEL, {"image": x}), 1e-5)


def test_an_engine_describes_itself(digits: stoker.Engine) -> None:
    image = stoker.TensorInfo("image", "float32", (-1, 1, 32, 32), ("batch", "1", "32", "32"))
    assert digits.inputs == (image,)
    assert digits.output_shapes([(5, 1, 32, 32)]) == [(5, 10)]
    assert "fp32 (image: float32[batch, 1, 32, 32]) -> (probabilities" in repr(digits)


def test_inputs_come_in_order_by_name_or_as_lists(lookup: stoker.Engine) -> None:
    table = noise(5, 4)
    by_name = lookup.context().run({"self": np.array([4, 0]), "table": table})
    assert list(by_name) == ["rows", "is_nan"]
    for rows, is_nan in lookup(table, [4, 0]), lookup(table, self=[4, 0]), by_name.values():
        np.testing.assert_array_equal(rows, table[[4, 0]], strict=True)
        np.testing.assert_array_equal(is_nan, np.isnan(table), strict=True)


def test_any_memory_layout_gives_the_same_result(digits: stoker.Engine) -> None:
    x = noise(2, 1, 32, 32)
    read_only = np.frombuffer(x.tobytes(), np.float32).reshape(x.shape)
    misaligned = np.frombuffer(b"." + x.tobytes(), np.float32, offset=1).reshape(x.shape)
    strided = np.repeat(x, 2, axis=3)[..., ::2]
    for same in np.asfortranarray(x), x.astype(">f4"), read_only, misaligned, strided:
        np.testing.assert_array_equal(digits(same), digits(x))


@pytest.mark.parametrize(
    "dtype", ["float16", "double", "int8", "int32", "uint16", "uint64", "bool"]
)
@pytest.mark.parametrize("shape", [(), (0, 3), (2, 3)])
def test_types_and_shapes_round_trip(dtype: str, shape: tuple[int, ...], tmp_path: Path) -> None:
    model = identity_model(tmp_path / "model.onnx", dtype + ("[N, 3]" if shape else ""))
    x = np.asarray(np.abs(np.ones(shape) * 3).astype(dtype))
    np.testing.assert_array_equal(stoker.build(model, device="cpu")(x), x, strict=True)


def test_an_output_has_the_size_that_the_data_decides(device: str, tmp_path: Path) -> None:
    graph = "net (float[N] x) => (int64[1, ?] y) { y = NonZero(x) }"
    engine = stoker.build(write_model(tmp_path / "model.onnx", graph), device=device)
    assert engine([0.0, 2.0, 3.0]).tolist() == [[1, 2]]
    assert engine([0.0]).shape == (1, 0)


def test_enqueue_writes_the_callers_arrays(digits: stoker.Engine) -> None:
    context, x, y = digits.context(), noise(2, 1, 32, 32), np.zeros((3, 10), np.float32)
    shapes = context.enqueue({"image": x}, {"probabilities": y}, context.stream)
    context.wait(context.stream)
    assert shapes == {"probabilities": (2, 10)}
    np.testing.assert_array_equal(y[:2], digits(x))
    assert not y[2].any()
    with pytest.raises(stoker.Error, match="contiguous"):
        context.enqueue({"image": x}, {"probabilities": y.T}, context.stream)
    with pytest.raises(stoker.Error, match="probabilities"):
        context.enqueue({"image": x}, {"probabilities": y[:1]}, context.stream)


def test_engines_pickle_save_and_load(digits: stoker.Engine, tmp_path: Path) -> None:
    x = noise(1, 1, 32, 32)
    digits.save(tmp_path / "é.engine")
    for copy in (
        pickle.loads(pickle.dumps(digits)),
        stoker.load(tmp_path / "é.engine", digits.device),
    ):
        np.testing.assert_array_equal(copy(x), digits(x))


def test_threads_share_an_engine(digits: stoker.Engine) -> None:
    batches = [noise(rows, 1, 32, 32) for rows in range(1, 5)] * 10
    with ThreadPoolExecutor(4) as threads:
        for x, y in zip(batches, threads.map(digits, batches), strict=True):
            np.testing.assert_array_equal(y, digits(x))


def test_profiles_take_a_shape_or_a_range() -> None:
    one, many = (1, 1, 32, 32), (8, 1, 32, 32)
    assert stoker.build(MODEL, profiles={"image": many}).inputs[0].shape == many
    ranged = stoker.build(MODEL, profiles=[{"image": stoker.ShapeRange(one, one, many)}])
    assert ranged.inputs[0].shape[0] == -1
    with pytest.raises(stoker.Error, match="min, opt, max"):
        stoker.build(MODEL, profiles={"image": (one, many)})


def test_ctrl_c_stops_a_build() -> None:
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job ignores the signal.
    with pytest.raises(KeyboardInterrupt):
        stoker.build(MODEL, progress=lambda *_: signal.raise_signal(signal.SIGINT))


@pytest.mark.parametrize(
    ("inputs", "cause"),
    [
        ({"table": noise(5, 4)}, "needs .*'self'"),
        ({"table": noise(5, 4), "self": [1], "extra": [1]}, "extra"),
        ({"table": noise(5, 3), "self": [1]}, "table"),
        ({"table": np.zeros((5, 4)), "self": [1]}, "float32, not float64"),
        ({"table": noise(5, 4), "self": [5]}, "index"),
        ({"table": noise(5, 4), "self": [1.5]}, "int64, not float64"),
        ({"table": "text", "self": [1]}, "numbers"),
        ({"table": np.zeros((5, 4), complex), "self": [1]}, "floats"),
    ],
)
def test_bad_inputs_raise(lookup: stoker.Engine, inputs: dict[str, object], cause: str) -> None:
    with pytest.raises(stoker.Error, match=cause):
        lookup(**inputs)
    assert lookup(noise(5, 4), [1])[0].shape == (1, 4)


def test_bad_builds_raise() -> None:
    with pytest.raises(stoker.Error, match=r"absent\.onnx"):
        stoker.build("absent.onnx")
    with pytest.raises(stoker.Error, match="fp16"):
        stoker.build(MODEL, precision="half")


def test_the_onnx_backend() -> None:
    x = noise(2, 1, 32, 32)
    assert stoker.backend.supports_device("CPU")
    outputs = stoker.backend.run_model(onnx.load(MODEL), [x])
    assert_close(list(outputs), oracle(MODEL, {"image": x}), 1e-5)
