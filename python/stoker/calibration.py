"""Scales for INT8, from typical inputs or from TensorRT's calibration cache."""

import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field

from stoker import _core
from stoker.building import ImageInput, Sample, read_model, to_samples
from stoker.engine import FilePath


@dataclass(frozen=True)
class CalibratedTensor:
    """A tensor that products read. `reason` says why it stays in floats, or is empty."""

    name: str
    reason: str
    scale: float
    error: float
    share: float


@dataclass(frozen=True)
class Calibration:
    """`share` is the part of the multiply-adds in INT8, and `error` the largest of an output."""

    scales: dict[str, float]
    share: float
    error: float
    tensors: tuple[CalibratedTensor, ...]
    report: str = field(repr=False)

    def __str__(self) -> str:
        return self.report


def calibrate(
    model: FilePath | bytes,
    samples: Iterable[Sample],
    *,
    tolerance: float | None = None,
    image: ImageInput | None = None,
    weights: FilePath = "",
    threads: int = 0,
    progress: Callable[[str, int, int], object] | None = None,
) -> Calibration:
    """Finds the `scales` for `build`, on the CPU. The other arguments are as for that.

    Tensors stay in floats, most harmful first, until no output's error is above `tolerance`,
    which is 0.1 by default.
    """
    network = read_model(model, weights, image)
    found = _core.calibrate(network, to_samples(network, samples), tolerance, threads, progress)
    tensors = tuple(
        CalibratedTensor(it.name, it.reason, it.scale, it.error, it.share) for it in found.tensors
    )
    return Calibration(found.scales(), found.share(), found.error, tensors, found.report())


def read_scales(path: FilePath) -> dict[str, float]:
    return _core.read_scales(os.fspath(path))


def write_scales(path: FilePath, scales: Mapping[str, float]) -> None:
    _core.write_scales(os.fspath(path), dict(scales))
