"""Small networks of each common family, from an ONNX file to outputs, against ONNX Runtime."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest

from support import Arrays, assert_close, noise, oracle, run, stoker, write_model


@dataclass
class Network:
    graph: str
    # Inputs of a batch size and one other size.
    inputs: Callable[[int, int], Arrays]
    opset: int = 18


def sentences(batch: int, length: int) -> Arrays:
    generator = np.random.default_rng(length)
    ends = generator.integers(1, length + 1, (batch, 1))
    return {
        "tokens": generator.integers(0, 50, (batch, length)),
        "mask": (np.arange(length) < ends).astype(np.int64),
    }


NETWORKS = {
    "residual": Network(
        """
        net (float[N, 3, H, W] x, float[16, 3, 7, 7] w_stem, float[16] w_gain, float[16] w_shift,
             float[16] w_mean, float[16] w_spread, float[32, 16, 3, 3] w_a, float[32] w_bias,
             float[32, 32, 3, 3] w_b, float[32, 16, 1, 1] w_skip, float[10, 32] w_fc)
            => (float[N, 10] y) {
          stem = Conv<strides = [2, 2], pads = [3, 3, 3, 3]>(x, w_stem)
          variance = Exp(w_spread)
          normed = BatchNormalization(stem, w_gain, w_shift, w_mean, variance)
          active = Relu(normed)
          pooled = MaxPool<kernel_shape = [3, 3], strides = [2, 2], pads = [1, 1, 1, 1]>(active)
          a = Conv<strides = [2, 2], pads = [1, 1, 1, 1]>(pooled, w_a, w_bias)
          a_active = Relu(a)
          b = Conv<pads = [1, 1, 1, 1]>(a_active, w_b)
          skip = Conv<strides = [2, 2]>(pooled, w_skip)
          sum = Add(b, skip)
          block = Relu(sum)
          mean = GlobalAveragePool(block)
          features = Flatten(mean)
          y = Gemm<transB = 1>(features, w_fc)
        }""",
        lambda batch, size: {"x": noise(batch, 3, size, size + 3)},
        opset=11,
    ),
    "squeeze_and_excite": Network(
        """
        net (float[N, 8, H, W] x, float[48, 8, 1, 1] w_expand, float[48, 1, 5, 5] w_depthwise,
             float[4, 48, 1, 1] w_squeeze, float[48, 4, 1, 1] w_excite, float[8, 48, 1, 1] w_out)
            => (float[N, 8, H, W] y) {
          wide = Conv(x, w_expand)
          wide_gate = Sigmoid(wide)
          active = Mul(wide, wide_gate)
          local = Conv<group = 48, pads = [2, 2, 2, 2]>(active, w_depthwise)
          swish = HardSwish(local)
          mean = GlobalAveragePool(swish)
          squeezed = Conv(mean, w_squeeze)
          positive = Relu(squeezed)
          excited = Conv(positive, w_excite)
          gate = HardSigmoid(excited)
          gated = Mul(swish, gate)
          narrow = Conv(gated, w_out)
          y = Add(x, narrow)
        }""",
        lambda batch, size: {"x": noise(batch, 8, size, size)},
    ),
    "feature_pyramid": Network(
        """
        net (float[N, H, W, 3] x, float[16, 3, 3, 3] w_fine, float[8, 8, 3, 3] w_coarse,
             float[6, 24, 1, 1] w_head) => (float[N, ?, 4] boxes, float[N, ?, 2] scores) {
          planes = Transpose<perm = [0, 3, 1, 2]>(x)
          fine = Conv<strides = [2, 2], pads = [1, 1, 1, 1]>(planes, w_fine)
          kept, passed = Split<axis = 1, num_outputs = 2>(fine)
          coarse = Conv<strides = [2, 2], pads = [1, 1, 1, 1]>(passed, w_coarse)
          leaky = LeakyRelu<alpha = 0.1>(coarse)
          size = Shape(kept)
          enlarged = Resize<mode = "nearest", coordinate_transformation_mode = "asymmetric",
                            nearest_mode = "floor">(leaky, , , size)
          joined = Concat<axis = 1>(enlarged, fine)
          head = Conv(joined, w_head)
          flat = Constant<value_ints = [0, 6, -1]>()
          columns = Reshape(head, flat)
          cells = Transpose<perm = [0, 2, 1]>(columns)
          parts = Constant<value_ints = [4, 2]>()
          boxes, logits = Split<axis = 2>(cells, parts)
          scores = Sigmoid(logits)
        }""",
        lambda batch, size: {"x": noise(batch, size, 2 * size + 1, 3)},
    ),
    "transformer": Network(
        """
        net (int64[N, L] tokens, int64[N, L] mask, float[50, 64] w_words, float[64] w_gain,
             float[64] w_shift, float[64, 192] w_qkv, float[64, 128] w_up, float[128] w_bias,
             float[128, 64] w_down) => (float[N, L, 64] y) {
          words = Gather(w_words, tokens)
          x = LayerNormalization(words, w_gain, w_shift)
          qkv = MatMul(x, w_qkv)
          in_heads = Constant<value_ints = [0, 0, 6, 32]>()
          split = Reshape(qkv, in_heads)
          heads = Transpose<perm = [0, 2, 1, 3]>(split)
          q, k, v = Split<axis = 1, num_outputs = 3>(heads)
          keys = Transpose<perm = [0, 1, 3, 2]>(k)
          products = MatMul(q, keys)
          root = Constant<value_float = 5.656854>()
          scores = Div(products, root)
          middle = Constant<value_ints = [1, 2]>()
          mask_4d = Unsqueeze(mask, middle)
          visible = Cast<to = 9>(mask_4d)
          zero = Constant<value_float = 0.0>()
          lowest = Constant<value_float = -3.4e38>()
          bias = Where(visible, zero, lowest)
          masked = Add(scores, bias)
          weights = Softmax(masked)
          mixed = MatMul(weights, v)
          by_token = Transpose<perm = [0, 2, 1, 3]>(mixed)
          shape = Shape(x)
          merged = Reshape(by_token, shape)
          attended = Add(x, merged)
          up = MatMul(attended, w_up)
          biased = Add(up, w_bias)
          hidden = Gelu(biased)
          down = MatMul(hidden, w_down)
          sum = Add(attended, down)
          y = LayerNormalization(sum, w_gain, w_shift)
        }""",
        sentences,
        opset=20,
    ),
}


@pytest.fixture(params=NETWORKS)
def network(request: pytest.FixtureRequest) -> Network:
    return NETWORKS[request.param]


@pytest.fixture
def model(network: Network, tmp_path: Path) -> Path:
    return write_model(tmp_path / "model.onnx", network.graph, network.opset)


@pytest.mark.parametrize(("precision", "limit"), [("fp32", 1e-5), ("fp16", 5e-3), ("bf16", 4e-2)])
def test_model_runs(
    network: Network, model: Path, device: str, precision: str, limit: float, tmp_path: Path
) -> None:
    inputs = network.inputs(2, 24)
    outputs = run(model, inputs, tmp_path, "--device", device, "--precision", precision)
    assert_close(outputs, oracle(model, inputs), limit)


def test_one_engine_runs_at_any_shape(
    network: Network, model: Path, device: str, tmp_path: Path
) -> None:
    engine = tmp_path / "model.engine"
    shapes = [
        f"--shape={n}={'x'.join(map(str, x.shape))}" for n, x in network.inputs(2, 16).items()
    ]
    stoker("build", model, "-o", engine, "--device", device, *shapes)
    for batch, size in [(2, 16), (1, 1), (3, 37), (5, 10)]:
        inputs = network.inputs(batch, size)
        outputs = run(engine, inputs, tmp_path, "--device", device)
        assert_close(outputs, oracle(model, inputs), 1e-5)
