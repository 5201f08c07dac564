"""Random Q/DQ networks. Their scales are powers of two, so every way to compute them is exact."""

from typing import Any

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import helper

import stoker
from support import noise

CHANNELS, SIDE = 20, 5


class Network:
    def __init__(self, seed: int) -> None:
        self.dice = np.random.default_rng(seed)
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []
        self.shared = self.scale_and_zero()
        self.channels = {self.requantised("x"): CHANNELS}
        for _ in range(self.dice.integers(2, 7)):
            y, channels = self.layer()
            self.channels[self.requantised(self.activated(y, channels))] = channels

    def pick(self, *choices: Any) -> Any:
        return choices[self.dice.integers(len(choices))]

    def constant(self, values: Any, dtype: type = np.float32) -> str:
        name = f"c{len(self.constants)}"
        self.constants.append(onnx.numpy_helper.from_array(np.asarray(values, dtype), name))
        return name

    def node(self, op: str, *inputs: str, **attributes: Any) -> str:
        self.nodes.append(helper.make_node(op, inputs, [f"t{len(self.nodes)}"], **attributes))
        return self.nodes[-1].output[0]

    def scale_and_zero(self) -> tuple[str, str]:
        dtype = self.pick(np.int8, np.uint8)
        zero = np.iinfo(dtype).min + self.pick(0, 128, self.dice.integers(256))
        return self.constant(2.0 ** self.dice.integers(-5, -2)), self.constant(zero, dtype)

    def requantised(self, x: str) -> str:
        grid = self.pick(self.shared, self.scale_and_zero(), self.scale_and_zero())
        return self.node("DequantizeLinear", self.node("QuantizeLinear", x, *grid), *grid)

    def conv(self, x: str, count: int) -> str:
        size, spread = self.pick(1, 3), self.pick(1, 3, 128)
        shape, zero = (count, self.channels[x], size, size), self.pick(128, 128, 111)
        codes = np.clip(zero + self.dice.integers(-spread, spread + 1, shape), 0, 255)
        exponent = -int(np.log2(spread * np.sqrt(codes[0].size)))
        scales = self.constant(2.0 ** self.dice.integers(exponent - 1, exponent + 1, count))
        codes, zeros = (self.constant(it, np.uint8) for it in (codes, [zero] * count))
        weights = self.node("DequantizeLinear", codes, scales, zeros, axis=0)
        bias = self.constant(self.dice.integers(-64, 64, count) / 64)
        return self.node("Conv", x, weights, bias, pads=[size // 2] * 4)

    def layer(self) -> tuple[str, int]:
        x, other = list(self.channels)[-1], self.pick(*self.channels)
        own, count = self.channels[x], self.pick(16, 24)
        return self.pick(
            lambda: (self.conv(x, count), count),
            lambda: (self.node(self.pick("Add", "Sub"), self.conv(other, own), x), own),
            lambda: (self.node("Add", self.conv(x, count), self.conv(other, count)), count),
            lambda: (self.node("Concat", x, self.conv(other, count), axis=1), own + count),
            lambda: (self.node("MaxPool", x, kernel_shape=[3, 3], pads=[1] * 4), own),
            lambda: (self.node("Transpose", x, perm=[0, 1, 3, 2]), own),
        )()

    def activated(self, x: str, channels: int) -> str:
        gains = self.dice.choice([-1, 0.5, 1], (channels, 1, 1))
        return self.pick(
            lambda: x,
            lambda: self.node("Relu", x),
            lambda: self.node("Clip", x, self.constant(-1.3), self.constant(1.7)),
            lambda: self.node("Mul", x, self.constant(gains)),
        )()

    def model(self) -> bytes:
        side = self.pick(SIDE, "side")
        x = helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, [2, CHANNELS, side, side])
        y = helper.make_tensor_value_info(list(self.channels)[-1], onnx.TensorProto.FLOAT, None)
        graph = helper.make_graph(self.nodes, "net", [x], [y], self.constants)
        opsets = [helper.make_opsetid("", 19)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=9).SerializeToString()


@pytest.mark.parametrize("seed", range(60))
def test_integer_products_give_the_codes_as_written(seed: int) -> None:
    model, x = Network(seed).model(), 2 * noise(2, CHANNELS, SIDE, SIDE)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    (expected,) = onnxruntime.InferenceSession(model, options).run(None, {"x": x})
    assert np.array_equal(
        stoker.build(model, device="cpu", threads=1, self_check=False)(x), expected
    )
