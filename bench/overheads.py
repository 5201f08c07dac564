"""What building, loading and binding BERT-base cost, and how costs grow with the work.

`python -m bench.overheads`, wherever `import stoker` works. With a GPU it needs CuPy.
"""

import argparse
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import onnx

import stoker
from bench.cases import MODELS
from bench.workshop import Gpu, Workshop

BERT = MODELS["bert_base"]
BLOCKS = 200


def milliseconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    kept = work()  # Releasing it is no part of the time.
    elapsed = time.perf_counter() - started
    del kept
    return 1e3 * elapsed


def report(what: str, times: list[float]) -> None:
    print(f"{what}: {statistics.median(times):.2f} ms, at most {max(times):.2f} in {len(times)}")


def build(shop: Workshop, name: str, model: Path, *flags: str) -> None:
    """In a process of its own, for the sake of its peak memory."""
    command = [str(part) for part in (shop.stoker, "build", model, "-o", shop.engine_file(name))]
    started = time.perf_counter()
    child = subprocess.Popen(
        [*command, *flags, "--precision", shop.precision], stdout=subprocess.DEVNULL
    )
    _, status, usage = os.wait4(child.pid, 0)
    if status != 0:
        sys.exit(f"{model} did not build.")
    print(
        f"Building {name} from {model.stat().st_size / 1e6:.0f} MB:"
        f" {time.perf_counter() - started:.1f} s and {usage.ru_maxrss / 1e3:.0f} MB at the peak"
    )


def write_chain(path: Path, blocks: int) -> Path:
    """Residual blocks of five nodes, each with its own weights."""
    block = """a{0} = MatMul(x{0}, w{0}) b{0} = Add(a{0}, g) c{0} = Relu(b{0})
        d{0} = Add(c{0}, x{0}) x{1} = LayerNormalization(d{0}, g)"""
    nodes = "\n".join(block.format(i, i + 1) for i in range(blocks))
    model = onnx.parser.parse_model(
        f"""<ir_version: 9, opset_import: ["": 18]>
        chain (float[8, 64] x0) => (float[8, 64] x{blocks}) {{ {nodes} }}"""
    )
    generator = np.random.default_rng(0)
    for name, shape in [("g", [64]), *((f"w{i}", [64, 64]) for i in range(blocks))]:
        values = generator.standard_normal(shape, np.float32) / 8
        model.graph.initializer.append(onnx.numpy_helper.from_array(values, name))
    onnx.save(model, path)
    return path


def build_all(shop: Workshop) -> None:
    shop.export(BERT)
    whole_range = BERT.shape_flags(BERT.smallest, BERT.usual, BERT.largest)
    build(shop, "bert_any_shape", shop.model_file(BERT), *whole_range)
    build(shop, "bert_one_shape", shop.model_file(BERT), *BERT.shape_flags(BERT.usual))
    for blocks in BLOCKS, 10 * BLOCKS:
        name = f"chain_of_{5 * blocks}"
        build(shop, name, write_chain(shop.folder / f"{name}.onnx", blocks))


def prepare_call(
    engine: stoker.Engine, context: stoker.Context, shape: tuple[int, int]
) -> Callable[[], object]:
    """Makes the arrays, and returns what queues a run on them."""
    library = np if engine.device == "cpu" else __import__("cupy")
    inputs = {port.name: library.asarray(np.ones(shape, port.dtype)) for port in engine.inputs}
    shapes = zip(engine.outputs, engine.output_shapes([shape] * len(inputs)), strict=True)
    outputs = {port.name: library.empty(extents, port.dtype) for port, extents in shapes}
    return partial(context.enqueue, inputs, outputs, context.stream)


def time_binds(engine: stoker.Engine) -> None:
    """The host's time for the first call at a shape, less that for the second."""
    context, times = engine.context(), []
    for length in range(128, 87, -1):
        call = prepare_call(engine, context, (1, length))
        first = milliseconds(call)
        context.wait(context.stream)
        times.append(first - milliseconds(call))
        context.wait(context.stream)
    print(f"A context's first shape: {times[0]:.2f} ms")
    report("A new shape", times[1:])


def time_batches(shop: Workshop) -> None:
    for batch in (8, 80) if shop.gpu else (1, 10):
        found = shop.report("bench", "bert_any_shape", *BERT.shape_flags((batch, 128)))
        print(
            f"A run at batch {batch}: {found['median_us'] / 1e3:.2f} ms"
            f" and {found['scratch_bytes'] / 1e6:.0f} MB of scratch"
        )


def time_loads(shop: Workshop, name: str) -> None:
    load = partial(stoker.load, shop.engine_file(name))
    report(f"Loading {name}", [milliseconds(load) for _ in range(3)])


def time_all(shop: Workshop) -> None:
    stoker.build(write_chain(shop.folder / "start.onnx", 1))  # That starts CUDA.
    time_loads(shop, "bert_one_shape")
    time_loads(shop, "bert_any_shape")
    engine = stoker.load(shop.engine_file("bert_any_shape"))
    report("A context", [milliseconds(engine.context) for _ in range(20)])
    time_binds(engine)
    for blocks in BLOCKS, 10 * BLOCKS:
        time_loads(shop, f"chain_of_{5 * blocks}")
    time_batches(shop)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folder", type=Path, default=Path(".cache/bench"))
    parser.add_argument("--only", choices=["build", "time"], help="time needs an earlier build")
    options = parser.parse_args()
    options.folder.mkdir(parents=True, exist_ok=True)
    gpu = Gpu.first()
    program = Path(stoker.__file__).parent / "bin" / "stoker"
    workshop = Workshop(options.folder, program, "fp16" if gpu else "fp32", gpu)
    if options.only != "time":
        build_all(workshop)
    if options.only != "build":
        time_all(workshop)
