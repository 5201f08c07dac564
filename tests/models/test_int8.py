"""Quantised models against ONNX Runtime, and the calibration of float ones."""

import re
import struct
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
import pytest
from onnxruntime import quantization
from onnxruntime.quantization import QuantFormat, QuantType

from support import DIGITS, assert_close, noise, oracle, run, stoker, write_model

PADDED = "<pads = [1, 1, 1, 1]>"
# A projection beside a branch with a batch norm, then a residual block, a pool and a product.
RESIDUAL = f"""net (float[N, 16, S, S] x, float[32, 16, 3, 3] w_a, float[32, 32, 3, 3] w_b,
    float[32] w_bias, float[32] w_gain, float[32, 16, 1, 1] w_c, float[32, 32, 3, 3] w_d,
    float[24, 32, 1, 1] w_e, float[32, 32] w_f) => (float[N, 24, H, H] y, float[N, M, 32] z) {{
  x0 = Relu(x)
  a = Conv {PADDED} (x0, w_a, w_bias)
  ra = Relu(a)
  b = Conv {PADDED} (ra, w_b)
  variance = Exp(w_bias)
  nb = BatchNormalization(b, w_gain, w_bias, w_bias, variance)
  c = Conv(x0, w_c)
  s = Add(nb, c)
  rs = Relu(s)
  d = Conv {PADDED} (rs, w_d, w_bias)
  t = Add(d, rs)
  rt = Relu(t)
  p = MaxPool <kernel_shape = [2, 2], strides = [2, 2]> (rt)
  y = Conv(p, w_e)
  shape = Constant <value_ints = [0, 32, -1]> ()
  flat = Reshape(t, shape)
  rows = Transpose <perm = [0, 2, 1]> (flat)
  z = MatMul(rows, w_f)
}}"""
PERCEPTRON = """net (float[N, 64] x, float[64, 48] w_a, float[48, 32] w_b) => (float[N, 32] y) {
  a = MatMul(x, w_a)
  hidden = Relu(a)
  y = MatMul(hidden, w_b)
}"""
INT8 = ("--precision", "int8")


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.chdir(tmp_path)


def model_of(graph: str) -> Path:
    return write_model(Path("model.onnx"), graph)


def samples(name: str, batches: Iterable[np.ndarray]) -> tuple[str, ...]:
    """The flags that calibrate on these."""
    Path(name).mkdir()
    for index, batch in enumerate(batches):
        np.save(f"{name}/{index:03}.npy", batch)
    return (*INT8, "--calibrate", name)


def steps(model: Path | str, *flags: object) -> list[str]:
    return re.findall(r"^ +\d+ +[\d.]+ +[\d.]+  (.*?) \|", stoker("inspect", model, *flags), re.M)


def integer_products(model: Path | str, *flags: object) -> int:
    return " ".join(steps(model, *flags)).count("int8")


def quantised(model: Path, x: np.ndarray, **options: Any) -> Path:
    class Reader(quantization.CalibrationDataReader):
        batches = iter([{"x": x}])

        def get_next(self) -> dict[str, np.ndarray] | None:
            return next(self.batches, None)

    quantization.quantize_static(model, "quantised.onnx", Reader(), **options)
    return Path("quantised.onnx")


def as_written(model: Path, x: np.ndarray) -> list[np.ndarray]:
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.add_session_config_entry("session.x64quantprecision", "1")
    return onnxruntime.InferenceSession(model, options).run(None, {"x": x})


@pytest.mark.parametrize("shape", ["2x16x10x10", "1x16x2x2/2x16x10x10/4x16x20x20"])
@pytest.mark.parametrize(
    ("form", "activations", "weights", "extras"),
    [
        (QuantFormat.QDQ, QuantType.QInt8, QuantType.QInt8, {}),
        (QuantFormat.QDQ, QuantType.QInt8, QuantType.QInt8, {"ActivationSymmetric": True}),
        (QuantFormat.QDQ, QuantType.QUInt8, QuantType.QInt8, {"AddQDQPairToWeight": True}),
        (QuantFormat.QOperator, QuantType.QUInt8, QuantType.QUInt8, {}),
    ],
)
def test_quantised_models_multiply_integers(
    device: str,
    shape: str,
    form: QuantFormat,
    activations: QuantType,
    weights: QuantType,
    extras: dict[str, bool],
) -> None:
    x = noise(2, 16, 10, 10)
    model = quantised(
        model_of(RESIDUAL),
        x,
        quant_format=form,
        activation_type=activations,
        weight_type=weights,
        per_channel=weights == QuantType.QInt8,
        op_types_to_quantize=["Conv", "MatMul", "MaxPool", "Relu"]
        + ["Add"] * (form == QuantFormat.QDQ),
        extra_options=extras,
    )
    stoker("build", model, "-o", "engine", "--device", device, "--shape", shape)
    assert integer_products("engine", "--device", device) >= 6
    outputs = run(Path("engine"), {"x": x}, Path(), "--device", device)
    assert_close(outputs, as_written(model, x), 5e-3)  # A code in thousands may fall the other way.


def test_dynamic_quantisation(device: str) -> None:
    quantization.quantize_dynamic(model_of(PERCEPTRON), "dynamic.onnx")
    model, x = Path("dynamic.onnx"), noise(9, 64)
    assert integer_products(model, "--device", device, *INT8) == 2
    assert_close(run(model, {"x": x}, Path(), "--device", device), as_written(model, x), 1e-3)


def test_conv_integer_is_exact_under_padding(device: str) -> None:
    proto = onnx.parser.parse_model(f"""<ir_version: 9, opset_import: ["": 18]>
      net (uint8[1, 20, H, 7] x, uint8 zero) => (int32[1, 6, H, 7] y) <uint8 w_zero = {{77}}> {{
        y = ConvInteger {PADDED} (x, w, zero, w_zero) }}""")
    generator = np.random.default_rng(0)
    weights = generator.integers(256, size=(6, 20, 3, 3), dtype=np.uint8)
    proto.graph.initializer.append(onnx.numpy_helper.from_array(weights, "w"))
    onnx.save(proto, model := Path("model.onnx"))
    feed = {"x": generator.integers(256, size=(1, 20, 5, 7), dtype=np.uint8), "zero": np.uint8(201)}
    feed = {name: np.asarray(array) for name, array in feed.items()}
    assert integer_products(model, "--device", device) > 0
    assert np.array_equal(run(model, feed, Path(), "--device", device), oracle(model, feed))


def test_calibration_keeps_the_result(device: str) -> None:
    model, x = model_of(RESIDUAL), noise(2, 16, 10, 10)
    flags = samples("data", noise(24, 16, 10, 10))
    assert "100.0% of the multiply-adds" in stoker("build", model, "-o", "engine", *flags)
    assert integer_products("engine", "--device", device) == 6
    outputs = run(Path("engine"), {"x": x}, Path(), "--device", device)
    assert_close(outputs, oracle(model, {"x": x}), 0.04)
    # The file also holds the float model.
    outputs = run(Path("engine"), {"x": x}, Path(), "--device", device, "--precision", "fp32")
    assert_close(outputs, oracle(model, {"x": x}), 1e-4)


def test_a_projection_shares_its_branch_s_step_and_saturation_is_the_relu() -> None:
    flags = samples("data", [noise(2, 16, 10, 10)])
    found = steps(model_of(RESIDUAL), *flags, "--target", "sm_90a", "--shape", "8x16x32x32")
    assert found[1:3] == [
        "Conv 3x3 int8 + mul, add, round",
        "Conv 1x1 int8 > Conv 3x3 int8 + add, mul, round",
    ]


def test_the_parts_of_a_concat_are_quantised_where_they_are_computed(device: str) -> None:
    model = model_of(f"""net (float[N, 3, 8, 8] x, float[32, 3, 3, 3] w_a, float[16, 32, 3, 3] w_b,
        float[8, 48, 1, 1] w_c) => (float[N, 8, 8, 8] y) {{
      a = Conv {PADDED} (x, w_a)  ra = Relu(a)  b = Conv {PADDED} (ra, w_b)  rb = Relu(b)
      both = Concat <axis = 1> (ra, rb)  y = Conv(both, w_c)
    }}""")
    x = noise(4, 3, 8, 8)
    flags = (*samples("data", [x]), "--device", device)
    assert [step.split()[0] for step in steps(model, *flags)].count("Pointwise") <= (
        device == "cpu"
    )
    assert_close(run(model, {"x": x}, Path(), *flags), oracle(model, {"x": x}), 0.03)


def test_p5_boxes_beside_scores_with_rare_peaks(device: str) -> None:
    model = model_of(f"""net (float[N, 16, 8, 8] x, float[32, 16, 3, 3] w_a,
        float[32, 16, 3, 3] w_b, float[4, 32, 1, 1] w_box, float[2, 32, 1, 1] w_score,
        float[32, 32, 1, 1] w_peak) => (float[N, 6, 8, 8] y, float[N, 32, 8, 8] features) {{
      a = Conv {PADDED} (x, w_a)
      peaky = Relu(a)
      features = Conv(peaky, w_peak)
      box = Conv(peaky, w_box)
      unit = Sigmoid(box)
      size = Constant <value_float = 640.0> ()
      boxes = Mul(unit, size)
      logit = Conv(peaky, w_score)
      scores = Sigmoid(logit)
      y = Concat <axis = 1> (boxes, scores)
    }}""")
    for height, is_spared in ((5, False), (100, True)):
        data = noise(40, 16, 8, 8)
        data[::8, 3, 4, 4] = height
        report = stoker("build", model, "-o", "engine", *samples(f"data{height}", data[:32]))
        assert ("alone causes an error" in report) == is_spared
        y, features = run(Path("engine"), {"x": data[32:]}, Path(), "--device", device)
        wanted_y, wanted_features = oracle(model, {"x": data[32:]})
        assert np.abs(y - wanted_y)[:, 4:].max() <= 0.02
        assert np.abs(y - wanted_y)[:, :4].max() <= 0.05 * 640
        assert features.max() == pytest.approx(wanted_features.max(), rel=0.05)


def test_p6_grouping_and_order_leave_the_scales_alone() -> None:
    model, data = model_of(RESIDUAL), noise(64, 16, 10, 10)
    forms = {"rows": data[:, None], "batches": np.split(data, 4), "reversed": data[::-1]}
    for name, batches in forms.items():
        flags = (*samples(name, batches), "--int8-tolerance", 0.008)
        stoker("build", model, "-o", "engine", *flags, "--save-scales", f"{name}.cache")
    caches = {Path(f"{name}.cache").read_text() for name in forms}
    assert len(caches) == 1
    assert 1 < len(caches.pop().splitlines()) < 6  # The tolerance admits only some.


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
@pytest.mark.parametrize(
    ("scale", "x", "expected"),
    [(0.1, [-12.8, 0, 1, 20], [-12.8, 0, 1, 12.7]), (0.5, [0.25, 0.75, 1.25], [0, 1, 1])],
)
def test_p7_codes_saturate_and_round_to_even(
    device: str, precision: str, scale: float, x: list[float], expected: list[float]
) -> None:
    model = model_of(f"""net (float[N] x) => (float[N] y) <float s = {{{scale}}}, uint8 z = {{128}}>
      {{ q = QuantizeLinear(x, s, z)  y = DequantizeLinear(q, s, z) }}""")
    (y,) = run(model, {"x": np.float32(x)}, Path(), "--device", device, "--precision", precision)
    assert y.tolist() == pytest.approx(expected, abs=1e-6)


def test_p8_silu_blocks_need_no_more_steps_or_traffic_than_fp16(device: str) -> None:
    blocks = "".join(
        f"c{i} = Conv {PADDED} (y{i}, w_{i})  g{i} = Sigmoid(c{i})  m{i} = Mul(c{i}, g{i})"
        f"  y{i + 1} = Add(m{i}, y{i})\n"
        for i in range(4)
    )
    weights = ", ".join(f"float[64, 64, 3, 3] w_{i}" for i in range(4))
    plain = model_of(
        f"net (float[N, 64, 16, 16] x, {weights}) => (float[N, 64, 16, 16] y4)"
        f"{{ y0 = Relu(x) {blocks} }}"
    )
    x = noise(2, 64, 16, 16)
    model = quantised(plain, x, per_channel=True, extra_options={"ActivationSymmetric": True})
    flags = ("--target", "sm_90a", "--precision", "fp16", "--shape", "64x64x16x16")
    assert integer_products(model, *flags) == 4
    assert len(steps(model, *flags)) <= len(steps(plain, *flags))

    def traffic(path: Path) -> float:
        return float(re.findall(r"^total +\S+ +(\S+)", stoker("inspect", path, *flags), re.M)[0])

    assert traffic(model) < traffic(plain)
    assert_close(run(model, {"x": x}, Path(), "--device", device), as_written(model, x), 5e-3)


def test_caches_as_people_save_them() -> None:
    model = model_of(PERCEPTRON)
    build = ("build", model, "-o", "engine", *INT8, "--scales", "given", "--save-scales", "kept")
    bits = struct.pack(">f", 0.05).hex()
    clean = f"TRT-8601-EntropyCalibration2\nhidden: {bits}\nx: 3c010a14\n"
    edited = (
        f"\ufeff# From the lab\r\nTRT-7103-MinMaxCalibration\r\n\r\n x:3C010A14 # ±1: ok\r\n"
        f"(Unnamed Layer* 4) [Shuffle]_output:0: 0\r\nhidden: {bits}"
    )
    for text in (clean, edited):
        Path("given").write_bytes(text.encode())
        stoker(*build)
        assert Path("kept").read_text() == clean
    for content, cause in (
        (b"", "empty"),
        (clean.encode("utf-16"), "UTF-16"),
        (b"x: 3c010a14\n", "not a calibration cache"),
        (b"TRT-1-A\nx: 0.05\n", "Line 2"),
        (b"TRT-1-A\nx: 3c010a14\nx: 3c010a15\n", "second scale"),
        (b"TRT-1-A\nother: 3c010a14\n", "for other tensors, such as 'other'"),
    ):
        Path("given").write_bytes(content)
        assert cause in stoker(*build, status=1)
    Path("given").write_text(clean.replace(bits, "7f800000"))
    assert "'hidden' stays in floats" in stoker(*build)


def test_int8_refuses_to_guess() -> None:
    build = ("build", model_of(PERCEPTRON), "-o", "engine")
    assert "--calibrate" in stoker(*build, *INT8, status=1)
    assert "--precision int8" in stoker(*build, "--calibrate", ".", status=2)
    assert "either pictures" in stoker(*build, *samples("empty", []), status=1)
    assert "axis 1 must be 64" in stoker(*build, *samples("narrow", [noise(2, 8)]), status=1)
    flags = samples("broken", [noise(2, 64), np.full((1, 64), np.nan, np.float32)])
    assert "gives 'x' the value" in stoker(*build, *flags, status=1)
    assert not Path("engine").exists()


def test_pictures_calibrate_a_model_that_takes_tensors(device: str) -> None:
    Path("pictures/sevens").mkdir(parents=True)
    Path("pictures/sevens/a.PNG").write_bytes((DIGITS / "seven.png").read_bytes())
    stoker("build", DIGITS / "model.onnx", "-o", "engine", *INT8, "--calibrate", "pictures")
    assert integer_products("engine", "--device", device) > 0
    feed = {"image": np.load(DIGITS / "seven.npy")}
    assert run(Path("engine"), feed, Path(), "--device", device)[0].argmax() == 7


def test_what_precedes_a_selection_is_calibrated(device: str) -> None:
    model = model_of("""net (float[N, 64] x, float[64, 8] w_a) => (int64[2, K] found) {
      a = MatMul(x, w_a)
      limit = Constant <value_float = 6.0> ()
      is_high = Greater(a, limit)
      found = NonZero(is_high)
    }""")
    x = noise(3, 64)
    assert "100.0%" in stoker("build", model, "-o", "engine", *samples("data", [x]))
    (found,) = run(Path("engine"), {"x": x}, Path(), "--device", device)
    assert np.array_equal(found, oracle(model, {"x": x})[0])
