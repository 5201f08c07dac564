"""Small models, the `stoker` command, and ONNX Runtime as the oracle."""

import os
import re
import subprocess
from pathlib import Path

import numpy as np
import onnx
import onnxruntime

ROOT = Path(__file__).parents[1]
DIGITS = ROOT / "examples" / "digits"
PROGRAM = os.environ.get("STOKER_PROGRAM", ROOT / "build" / "bin" / "stoker")

Arrays = dict[str, np.ndarray]


def stoker(*arguments: object, status: int = 0) -> str:
    """Runs the command, checks its exit status, and returns all that it printed."""
    command = [str(part) for part in (PROGRAM, *arguments)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=600)
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout + done.stderr


def write_model(path: Path, graph: str, opset: int = 18) -> Path:
    """Takes ONNX's text form. Inputs whose names begin with `w_` become random weights."""
    model = onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["": {opset}]> {graph}')
    generator = np.random.default_rng(0)
    for weight in [port for port in model.graph.input if port.name.startswith("w_")]:
        shape = [axis.dim_value for axis in weight.type.tensor_type.shape.dim]
        values = generator.normal(size=shape) / np.sqrt(np.prod(shape[1:]))
        model.graph.initializer.append(
            onnx.numpy_helper.from_array(values.astype(np.float32), weight.name)
        )
        model.graph.input.remove(weight)
    onnx.save(model, path)
    return path


def noise(*shape: int) -> np.ndarray:
    return np.random.default_rng(shape).normal(size=shape).astype(np.float32)


def run(model: Path, inputs: Arrays, folder: Path, *flags: object) -> list[np.ndarray]:
    """Stoker's outputs, by way of files in `folder`."""
    for index, (name, array) in enumerate(inputs.items()):
        np.save(folder / f"input_{index}.npy", array)
        flags += ("--input", f"{name}={folder}/input_{index}.npy")
    stoker("run", model, "--output-dir", folder, *flags)
    return [np.load(file) for file in sorted(folder.glob("output_*.npy"))]


def oracle(model: Path, inputs: Arrays) -> list[np.ndarray]:
    return onnxruntime.InferenceSession(model).run(None, inputs)


def assert_close(outputs: list[np.ndarray], expected: list[np.ndarray], limit: float) -> None:
    for output, wanted in zip(outputs, expected, strict=True):
        assert (output.shape, output.dtype) == (wanted.shape, wanted.dtype)
        assert np.linalg.norm(output - wanted) <= limit * np.linalg.norm(wanted)


def code_blocks(page: Path, language: str) -> list[str]:
    return re.findall(rf"^```{language}\n(.*?)^```$", page.read_text(), re.DOTALL | re.MULTILINE)


def identity_model(path: Path, port: str) -> Path:
    """From an input x of a type such as `float[N, 3]` to the same values in y."""
    return write_model(path, f"net ({port} x) => ({port} y) {{ y = Identity(x) }}")
