"""Times the peers on this machine: torch.compile in a CUDA graph, or ONNX Runtime and OpenVINO."""

import fcntl
import os
import statistics
import sys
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

# A case has a process to itself, which keeps its peers from `prepare` to `measure`.
_peers: list[Callable[[], list[float]]] = []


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


def onnx_runtime(model_file: Path, feeds: dict[str, Any], threads: int) -> Callable[[], object]:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    return partial(onnxruntime.InferenceSession(model_file, options).run, None, feeds)


def open_vino(model_file: Path, feeds: dict[str, Any], threads: int) -> Callable[[], object]:
    # Without this package, importing OpenVINO sends no usage statistics.
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
    import openvino

    core = openvino.Core()
    model = core.read_model(model_file)
    model.reshape({name: array.shape for name, array in feeds.items()})
    options = {"INFERENCE_NUM_THREADS": threads, "INFERENCE_PRECISION_HINT": "f32"}
    request = core.compile_model(model, "CPU", options).create_infer_request()
    return partial(request.infer, feeds, share_inputs=True, share_outputs=True)


def prepare(case: Case, shop: Workshop) -> None:
    if shop.gpu:
        _peers.append(compiled_graph(case, shop.precision, shop.folder / "gpu.lock"))
        return
    threads = int(os.getenv("OMP_NUM_THREADS") or len(os.sched_getaffinity(0)))  # As Stoker has.
    arrays = (x.numpy() for x in networks.random_inputs(case.model, case.shape))
    feeds = dict(zip(case.model.input_names, arrays, strict=True))
    for peer in onnx_runtime, open_vino:
        _peers.append(partial(call_time, peer(shop.model_file(case.model), feeds, threads)))


def median_time(take_samples: Callable[[], list[float]]) -> float:
    """In microseconds, once the first quarter of the runs has warmed the device."""
    samples: list[float] = []
    deadline = time.monotonic() + SECONDS
    while time.monotonic() < deadline or len(samples) < 4:
        samples += take_samples()
    return statistics.median(samples[len(samples) // 4 :])


def measure() -> float:
    return min(map(median_time, _peers))
