"""Writes each fuzzer's first inputs, from the models of the other tests: seeds.py FOLDER."""

import contextlib
import runpy
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import stoker
from support import ROOT, noise, write_model

LARGEST = 8192  # As the fuzzers' -max_len.
Seeds = Iterator[bytes]


def onnx_models(scratch: Path) -> Seeds:
    cases = runpy.run_path(ROOT / "tests/onnx/test_open_shapes.py")["CASES"]
    for opset, inputs, nodes in cases.values():
        graph = f"g ({inputs}) => (float[] y) {{ {nodes} }}"
        yield write_model(scratch / "m.onnx", graph, opset).read_bytes()
    runpy.run_path(ROOT / "tests/onnx/test_nodes.py")["write_cases"](scratch / "nodes")
    yield from (path.read_bytes() for path in sorted(scratch.glob("nodes/*/model.onnx")))


def caffe_models(scratch: Path) -> Seeds:
    tests = runpy.run_path(ROOT / "tests/caffe/test_caffe.py")
    cases = [(tests["INPUT"] + text, shapes) for text, shapes, _ in tests["LAYERS"].values()]
    for text, shapes in [*cases, (tests["SSD"], [])]:
        files = tests["write"](scratch, text, {"y": [noise(*shape) for shape in shapes]})
        yield b"\0".join(file.read_bytes() for file in files)


def engines(models: list[bytes]) -> Seeds:
    for model in models:
        with contextlib.suppress(stoker.Error):
            yield stoker.build(model, device="cpu", threads=1, self_check=False).serialize()
    yield (ROOT / "tests/engine/format_1.engine").read_bytes()


def arrays(scratch: Path) -> Seeds:
    for kind in ("<f4", ">f8", "<f2", "|b1", "|u1", ">i2", "<i8"):
        for array in (np.ones(()), np.zeros((2, 0)), np.asfortranarray(noise(2, 3, 2) > 0)):
            np.save(scratch / "x.npy", array.astype(kind))
            yield (scratch / "x.npy").read_bytes()


SHAPES = [
    b"x=1x3x224x224",
    b"x=1X3X8X8/4,3,64,64/32x3x512x512\nx=ids:0=1x1/4x128/32x512\nstep=scalar",
    b"x=ids:0=2, 16\nx=ids:0=0x7",
]
CALIBRATION_CACHES = [
    b"TRT-8601-EntropyCalibration2\ninput: 3c010a14\n(Unnamed Layer* 1) [Relu]_output: 3d8e1f5b\n",
    b"\xef\xbb\xbf# A comment\r\nTRT-100300-MinMaxCalibration\r\n\r\nimages:0: 3F800000\r\n",
]


def main(folder: Path) -> None:
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        models = [model for model in onnx_models(scratch) if len(model) <= LARGEST]
        seeds = {
            "onnx": models,
            "caffe": caffe_models(scratch),
            "engine": engines(models[::3]),
            "npy": arrays(scratch),
            "shapes": SHAPES,
            "calibration": CALIBRATION_CACHES,
        }
        for parser, contents in seeds.items():
            (folder / parser).mkdir(parents=True)
            for index, content in enumerate(c for c in contents if len(c) <= LARGEST):
                (folder / parser / f"seed_{index}").write_bytes(content)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
