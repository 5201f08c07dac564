"""Each memory-bound primitive alone on a large tensor, against a copy of it.

`python -m bench.primitives [STOKER]`, in FP32, which keeps the bytes as the model has them.
"""

import json
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx

from bench.report import markdown

ELEMENTS = 1 << 26
SIDE = 1 << 13


@dataclass(frozen=True)
class Primitive:
    """`call` is in ONNX's text form, over `x` of `shape` and the constants below."""

    name: str
    shape: tuple[int, ...]
    call: str
    # What it must read and write in whole 32-byte sectors, as a multiple of the input's size.
    traffic: float
    outputs: int = 1


SQUARE, CUBE, PICTURES = (SIDE, SIDE), (256, 512, 512), (16, 64, 256, 256)
PRIMITIVES = (
    Primitive("copy", SQUARE, "Neg(x)", 2),
    Primitive("transpose", SQUARE, "Transpose(x)", 2),
    Primitive("to channels-last", PICTURES, "Transpose<perm = [0, 2, 3, 1]>(x)", 2),
    Primitive("transpose of rows", CUBE, "Transpose<perm = [1, 0, 2]>(x)", 2),
    Primitive("sum, first axis", CUBE, "ReduceSum(x, zero)", 1),
    Primitive("sum, middle axis", CUBE, "ReduceSum(x, one)", 1),
    Primitive("sum, last axis", CUBE, "ReduceSum(x, two)", 1),
    Primitive("sum of all", CUBE, "ReduceSum(x)", 1),
    Primitive("argmax, first axis", CUBE, "ArgMax<axis = 0>(x)", 1),
    Primitive("argmax, last axis", SQUARE, "ArgMax<axis = 1>(x)", 1),
    Primitive("softmax, last axis", SQUARE, "Softmax(x)", 2),
    Primitive("softmax of channels", PICTURES, "Softmax<axis = 1>(x)", 2),
    Primitive("gather of rows", SQUARE, "Gather<axis = 0>(x, order)", 2),
    Primitive("gather of columns", SQUARE, "Gather<axis = 1>(x, order)", 2),
    Primitive("scatter of rows", SQUARE, "ScatterND(x, places, x)", 2),
    Primitive("scan, last axis", SQUARE, "CumSum(x, last)", 2),
    Primitive("scan, middle axis", CUBE, "CumSum(x, last)", 2),
    Primitive("top 10", SQUARE, "TopK(x, ten)", 1, outputs=2),
    Primitive("nearest resize", PICTURES, 'Resize<mode = "nearest">(x, , twice)', 5),
    Primitive("bilinear resize", PICTURES, 'Resize<mode = "linear">(x, , twice)', 5),
    Primitive("pad", PICTURES, "Pad(x, border)", 2),
    Primitive(
        "max pool 2x2", PICTURES, "MaxPool<kernel_shape = [2, 2], strides = [2, 2]>(x)", 1.25
    ),
    Primitive("mean pool 3x3", PICTURES, "AveragePool<kernel_shape = [3, 3]>(x)", 2),
)


def constants() -> dict[str, np.ndarray]:
    order = np.random.default_rng(0).permutation(SIDE)
    lists = {"zero": [0], "one": [1], "two": [2], "ten": [10], "border": [0, 0, 1, 1] * 2}
    return {name: np.array(values) for name, values in lists.items()} | {
        "last": np.array(1),
        "order": order,
        "places": order[:, None],
        "twice": np.array([1, 1, 2, 2], np.float32),
    }


def model(primitive: Primitive) -> onnx.ModelProto:
    names = [f"y{output}" for output in range(primitive.outputs)]
    graph = onnx.helper.make_graph(
        [onnx.parser.parse_node(f"{', '.join(names)} = {primitive.call}")],
        primitive.name,
        [onnx.helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, primitive.shape)],
        [onnx.helper.make_empty_tensor_value_info(name) for name in names],
        [onnx.numpy_helper.from_array(value, name) for name, value in constants().items()],
    )
    return onnx.helper.make_model(graph, opset_imports=[onnx.helper.make_opsetid("", 18)])


def microseconds(stoker: str, primitive: Primitive) -> float:
    with tempfile.TemporaryDirectory() as folder:
        file, report = Path(folder, "model.onnx"), Path(folder, "report.json")
        onnx.save(model(primitive), file)
        flags = ["--no-self-check", "--duration=0.02", f"--json={report}"]
        subprocess.run([stoker, "bench", file, *flags], check=True, stdout=subprocess.DEVNULL)
        return float(json.loads(report.read_text())["median_us"])


def main() -> None:
    stoker = sys.argv[1] if len(sys.argv) > 1 else "build/bin/stoker"
    times = {primitive.name: microseconds(stoker, primitive) for primitive in PRIMITIVES}
    rates = {p.name: p.traffic * 4 * ELEMENTS / times[p.name] / 1e3 for p in PRIMITIVES}
    rows = [
        (name, f"{times[name]:.0f}", f"{rate:.0f}", f"{rate / rates['copy']:.2f}")
        for name, rate in rates.items()
    ]
    print(markdown(("primitive", "us", "GB/s", "of a copy"), rows, "<>>>"))


if __name__ == "__main__":
    main()
