"""Times a peer on this machine: torch.compile in a CUDA graph, or ONNX Runtime on the CPU."""

import fcntl
import os
import statistics
import time
from collections.abc import Callable
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any

import torch

from bench import networks
from bench.cases import Case
from bench.workshop import Workshop

SECONDS = 0.7

# A peer has a process to itself, which keeps it from `prepare` to `measure`.
_take_samples: Callable[[], list[float]]


def replay_times(graph: torch.cuda.CUDAGraph) -> list[float]:
    marks = [torch.cuda.Event(enable_timing=True) for _ in range(20)]
    for mark in marks:
        graph.replay()
        mark.record()
    torch.cuda.synchronize()
    return [1e3 * start.elapsed_time(end) for start, end in pairwise(marks)]


def call_time(call: Callable[[], object]) -> list[float]:
    start = time.perf_counter()
    call()
    return [1e6 * (time.perf_counter() - start)]


def tune_under_lock(lock: Path) -> None:
    """Peers compile side by side, but must have the GPU alone when they compare their kernels."""
    from torch._inductor.runtime.benchmarking import benchmarker

    unlocked = benchmarker.benchmark_gpu

    def locked(*arguments: Any, **options: Any) -> Any:
        with lock.open("w") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            return unlocked(*arguments, **options)

    benchmarker.benchmark_gpu = locked


def in_best_form(x: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
    """On the GPU, in the network's type, and channels-last if it holds pictures or filters."""
    layouts = {4: torch.channels_last, 5: torch.channels_last_3d}
    layout = layouts.get(x.dim(), torch.contiguous_format)
    return x.cuda().to(dtype if x.is_floating_point() else x.dtype, memory_format=layout)


@torch.no_grad()
def compiled_graph(case: Case, precision: str, lock: Path) -> Callable[[], list[float]]:
    """PyTorch has it easier than Stoker: inputs in its own type and best layout, and no mask."""
    from torch._inductor import config

    torch.set_num_threads(2)
    torch.backends.cudnn.benchmark = config.freezing = True
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = precision != "fp32"
    tune_under_lock(lock)
    dtype = {"fp16": torch.float16, "bf16": torch.bfloat16}.get(precision, torch.float32)
    network = networks.seeded(case.model).to("cuda", dtype)
    for weights in network.parameters():
        weights.data = in_best_form(weights.data, dtype)
    x, *others = networks.random_inputs(case.model, case.shape)
    inputs = [in_best_form(x, dtype) if case.shape[1] == 3 else x.cuda()]
    inputs += [cache.cuda() for cache in others if case.model.caches]
    inputs = [x.to(dtype) if x.is_floating_point() else x for x in inputs]
    with lock.open("w") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        network(*inputs)  # cuDNN times its algorithms at the first call.
        torch.cuda.synchronize()

    run = partial(torch.compile(network), *inputs)
    graph, stream = torch.cuda.CUDAGraph(), torch.cuda.Stream()
    with torch.cuda.stream(stream):
        for _ in range(3):
            run()
    with torch.cuda.graph(graph, stream=stream):
        run()
    graph.keeps_alive = run
    return partial(replay_times, graph)


def onnx_runtime(case: Case, model_file: Path) -> Callable[[], list[float]]:
    import onnxruntime

    options = onnxruntime.SessionOptions()  # With as many threads as Stoker takes.
    options.intra_op_num_threads = int(os.getenv("OMP_NUM_THREADS") or len(os.sched_getaffinity(0)))
    session = onnxruntime.InferenceSession(model_file, options)
    arrays = (x.numpy() for x in networks.random_inputs(case.model, case.shape))
    feeds = dict(zip(case.model.input_names, arrays, strict=True))
    return partial(call_time, partial(session.run, None, feeds))


def prepare(case: Case, shop: Workshop) -> None:
    global _take_samples
    if shop.gpu:
        _take_samples = compiled_graph(case, shop.precision, shop.folder / "gpu.lock")
    else:
        _take_samples = onnx_runtime(case, shop.model_file(case.model))


def measure() -> float:
    """The median microseconds a run, once the first quarter has warmed the device."""
    samples: list[float] = []
    deadline = time.monotonic() + SECONDS
    while time.monotonic() < deadline or len(samples) < 4:
        samples += _take_samples()
    return statistics.median(samples[len(samples) // 4 :])
