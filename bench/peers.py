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


@torch.no_grad()
def compiled_graph(case: Case, lock: Path) -> Callable[[], list[float]]:
    """PyTorch has it easier than Stoker: FP16 inputs in its best layout, and no mask."""
    from torch._inductor import config

    torch.set_num_threads(2)
    torch.backends.cudnn.benchmark = config.freezing = True
    tune_under_lock(lock)
    network = networks.seeded(case.model).cuda().half().to(memory_format=torch.channels_last)
    x = networks.random_inputs(case.model, case.shape)[0].cuda()
    if x.is_floating_point():
        layout = torch.channels_last if case.shape[1] == 3 else torch.contiguous_format
        x = x.to(torch.float16, memory_format=layout)
    with lock.open("w") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        network(x)  # cuDNN times its algorithms at the first call.
        torch.cuda.synchronize()

    run = partial(torch.compile(network), x)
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
    feeds = dict(zip(case.model.inputs, arrays, strict=True))
    return partial(call_time, partial(session.run, None, feeds))


def prepare(case: Case, model_file: Path, on_gpu: bool) -> None:
    global _take_samples
    lock = model_file.with_name("gpu.lock")
    _take_samples = compiled_graph(case, lock) if on_gpu else onnx_runtime(case, model_file)


def measure() -> float:
    """The median microseconds a run, once the first quarter has warmed the device."""
    samples: list[float] = []
    deadline = time.monotonic() + SECONDS
    while time.monotonic() < deadline or len(samples) < 4:
        samples += _take_samples()
    return statistics.median(samples[len(samples) // 4 :])
