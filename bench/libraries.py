"""Times cuBLAS and cuDNN, through PyTorch, on the products and convolutions of a step.

They get FP16 operands in their best layout and have no epilogue, so they do less than the step.
"""

import json
import statistics
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import torch
from torch.nn import functional

from bench.peers import replay_times

CALLS_IN_GRAPH = 4


def call_of(product: dict[str, list[int]], device: str = "cuda") -> Callable[[], torch.Tensor]:
    x, weights = (torch.randn(product[key], device=device).half() for key in ("input", "weights"))
    if not product["stride"]:
        return partial(torch.matmul, x, weights.mT.contiguous().mT)
    convolve = (functional.conv1d, functional.conv2d, functional.conv3d)[x.dim() - 3]
    window = (product["stride"], product["padding"], product["dilation"])
    groups = x.shape[-1] // weights.shape[-1]
    return partial(convolve, x.movedim(-1, 1), weights.movedim(-1, 1), None, *window, groups)


@cache
def microseconds(product: str) -> float:
    call = call_of(json.loads(product))
    call()  # cuDNN times its algorithms here.
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        for _ in range(CALLS_IN_GRAPH):
            call()
    return statistics.median(replay_times(graph)) / CALLS_IN_GRAPH


def time_steps(steps: list[dict[str, Any]]) -> list[float]:
    """The sum over each step's products, which is 0 if it has none."""
    torch.backends.cudnn.benchmark = True
    return [sum(microseconds(json.dumps(p)) for p in step["products"]) for step in steps]
