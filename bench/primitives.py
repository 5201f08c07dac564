"""Each memory-bound primitive alone on a large tensor, against a copy of it.

`python -m bench.primitives [STOKER]`. They are independent branches of one model, run one after
another, so that a step's time in its profile belongs to just one of them.
"""

import json
import os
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
    """`call` is in ONNX's text form, where `$` is the input as `shape` and `@name` a constant."""

    name: str
    shape: tuple[int, ...]
    call: str
    # What it must read and write in whole 32-byte sectors, as a multiple of the input's size.
    traffic: float
    outputs: int = 1


SQUARE, CUBE, PICTURES = (SIDE, SIDE), (256, 512, 512), (16, 64, 256, 256)
PRIMITIVES = (
    Primitive("copy", SQUARE, "Neg($)", 2),
    Primitive("transpose", SQUARE, "Transpose($)", 2),
    Primitive("to channels-last", PICTURES, "Transpose<perm = [0, 2, 3, 1]>($)", 2),
    Primitive("transpose of rows", CUBE, "Transpose<perm = [1, 0, 2]>($)", 2),
    Primitive("sum, first axis", CUBE, "ReduceSum($, @zero)", 1),
    Primitive("sum, middle axis", CUBE, "ReduceSum($, @one)", 1),
    Primitive("sum, last axis", CUBE, "ReduceSum($, @two)", 1),
    Primitive("sum of all", CUBE, "ReduceSum($)", 1),
    Primitive("argmax, first axis", CUBE, "ArgMax<axis = 0>($)", 1),
    Primitive("argmax, last axis", SQUARE, "ArgMax<axis = 1>($)", 1),
    Primitive("softmax, last axis", SQUARE, "Softmax($)", 2),
    Primitive("softmax of channels", PICTURES, "Softmax<axis = 1>($)", 2),
    Primitive("gather of rows", SQUARE, "Gather<axis = 0>($, @order)", 2),
    Primitive("gather of columns", SQUARE, "Gather<axis = 1>($, @order)", 2),
    Primitive("scatter of rows", SQUARE, "ScatterND($, @places, $)", 2),
    Primitive("scan, last axis", SQUARE, "CumSum($, @last)", 2),
    Primitive("scan, middle axis", CUBE, "CumSum($, @last)", 2),
    Primitive("top 10", SQUARE, "TopK($, @ten)", 1, outputs=2),
    Primitive("nearest resize", PICTURES, 'Resize<mode = "nearest">($, , @twice)', 5),
    Primitive("bilinear resize", PICTURES, 'Resize<mode = "linear">($, , @twice)', 5),
    Primitive("pad", PICTURES, "Pad($, @border)", 2),
    Primitive(
        "max pool 2x2", PICTURES, "MaxPool<kernel_shape = [2, 2], strides = [2, 2]>($)", 1.25
    ),
    Primitive("mean pool 3x3", PICTURES, "AveragePool<kernel_shape = [3, 3]>($)", 2),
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


def model() -> onnx.ModelProto:
    nodes, outputs, values = [], [], constants()
    for index, primitive in enumerate(PRIMITIVES):
        names = [f"y{index}_{output}" for output in range(primitive.outputs)]
        call = primitive.call.replace("$", f"x{index}").replace("@", "")
        values[f"shape{index}"] = np.array(primitive.shape)
        nodes.append(onnx.parser.parse_node(f"x{index} = Reshape(x, shape{index})"))
        nodes.append(onnx.parser.parse_node(f"{', '.join(names)} = {call}"))
        nodes[-1].name = primitive.name
        outputs += map(onnx.helper.make_empty_tensor_value_info, names)
    x = onnx.helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, [ELEMENTS])
    weights = [onnx.numpy_helper.from_array(value, name) for name, value in values.items()]
    graph = onnx.helper.make_graph(nodes, "primitives", [x], outputs, weights)
    return onnx.helper.make_model(graph, opset_imports=[onnx.helper.make_opsetid("", 18)])


def microseconds(stoker: str) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as folder:
        file, report = Path(folder, "model.onnx"), Path(folder, "report.json")
        onnx.save(model(), file)
        flags = ["--no-self-check", "--profile", "--duration=0.1", f"--json={report}"]
        subprocess.run(
            [stoker, "bench", file, *flags],
            env=os.environ | {"STOKER_DEBUG": "serial"},
            check=True,
            stdout=subprocess.DEVNULL,
        )
        steps = json.loads(report.read_text())["steps"]
    return {p.name: sum(s["us"] for s in steps if p.name in s["nodes"]) for p in PRIMITIVES}


def main() -> None:
    times = microseconds(sys.argv[1] if len(sys.argv) > 1 else "build/bin/stoker")
    rates = {p.name: p.traffic * 4 * ELEMENTS / times[p.name] / 1e3 for p in PRIMITIVES}
    rows = [
        (name, f"{times[name]:.0f}", f"{rate:.0f}", f"{rate / rates['copy']:.2f}")
        for name, rate in rates.items()
    ]
    print(markdown(("primitive", "us", "GB/s", "of a copy"), rows, "<>>>"))


if __name__ == "__main__":
    main()
