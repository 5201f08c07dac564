"""What Python adds to a call, and what image input adds to a run.

`python -m bench.calls`, wherever `import stoker` works. With a GPU it needs PyTorch.
"""

import json
import statistics
import subprocess
import sys
import tempfile
import timeit
from pathlib import Path

import numpy as np
import onnx

import stoker

DIGITS = Path(__file__).parents[1] / "examples" / "digits"
STEM = """<ir_version: 9, opset_import: ["": 18]>
net (float[1, 3, 224, 224] x) => (float[1, 3, 224, 224] y) { y = Relu(x) }"""


def command(model: Path, *flags: str) -> dict[str, float]:
    with tempfile.NamedTemporaryFile() as file:
        bench = [sys.executable, "-m", "stoker", "bench", str(model), "--json", file.name, *flags]
        subprocess.run(bench, check=True, stdout=subprocess.DEVNULL)
        return dict(json.load(file))


def python_call() -> None:
    """On a GPU both are the host's time to queue a run, and on the CPU the whole run."""
    engine = stoker.build(DIGITS / "model.onnx", profiles={"image": (1, 1, 32, 32)})
    x, synchronise = np.load(DIGITS / "seven.npy"), lambda: None
    if engine.device != "cpu":
        import torch

        x, synchronise = torch.from_numpy(x).cuda(), torch.cuda.synchronize
    batches = timeit.repeat(lambda: engine(x), setup=synchronise, number=20, repeat=500)
    ours = statistics.median(batches) / 20 * 1e6
    timing = command(DIGITS / "model.onnx", "--shape=1x1x32x32")
    native = timing["median_us" if engine.device == "cpu" else "enqueue_us"]
    print(f"A call on {engine.device}: {ours:.1f} us from Python, {native:.1f} us from C++")


def image_input() -> None:
    with tempfile.TemporaryDirectory() as folder:
        onnx.save(onnx.parser.parse_model(STEM), model := Path(folder, "model.onnx"))
        plain = command(model)["median_us"]
        print(f"A run of one Relu on 1x3x224x224: {plain:.1f} us")
        for resize in "bilinear", "antialiased":
            flags = "--image=x", f"--resize={resize}", "--shape=1x1080x1920x3"
            print(f"  from a 1080p frame, {resize}: {command(model, *flags)['median_us']:.1f} us")


if __name__ == "__main__":
    python_call()
    image_input()
