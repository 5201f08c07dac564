"""From a model to an engine."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass
from enum import Enum
from typing import Literal, NamedTuple, TypeVar

import numpy as np

from stoker import _core
from stoker.arrays import Array, Library, library_of
from stoker.engine import Engine, FilePath

Shape = Sequence[int]
Sample = Mapping[str, Array] | Array
Choice = TypeVar("Choice", bound=Enum)


class ShapeRange(NamedTuple):
    """The shapes that an input is expected to take, and the one that matters most."""

    min: Shape
    opt: Shape
    max: Shape


Profile = Mapping[str, Shape | ShapeRange | tuple[Shape, Shape, Shape]]


@dataclass(frozen=True, kw_only=True)
class ImageInput:
    """Makes an input take uint8 pictures, N x height x width x channels, of any size.

    The model gets (pixel * scale - mean) / deviation. docs/images.md explains each field.
    """

    name: str = ""
    pixels: Literal["rgb", "bgr", "rgba", "bgra", "grey"] = "rgb"
    fit: Literal["stretch", "crop", "letterbox"] = "stretch"
    resize: Literal["bilinear", "antialiased"] = "bilinear"
    crop_fraction: float | None = None
    fill: float | None = None
    height: int | None = None
    width: int | None = None
    channels_last: bool | None = None
    bgr: bool = False
    scale: float | None = None
    mean: Sequence[float] | None = None
    deviation: Sequence[float] | None = None


def choose(choices: type[Choice], name: str) -> Choice:
    if name not in choices.__members__:
        raise _core.Error(
            f"{choices.__name__} is one of {list(choices.__members__)}, not {name!r}."
        )
    return choices[name]


def to_core(image: ImageInput) -> _core.ImageInput:
    fields = asdict(image) | {
        "pixels": choose(_core.PixelFormat, image.pixels),
        "fit": choose(_core.Fit, image.fit),
        "resize": choose(_core.Resize, image.resize),
    }
    core = _core.ImageInput()
    for name, value in fields.items():
        if value is not None:
            setattr(core, name, value)
    return core


def to_ranges(profile: Profile) -> dict[str, Sequence[Shape]]:
    ranges: dict[str, Sequence[Shape]] = {}
    for name, given in profile.items():
        shapes = [part for part in given if isinstance(part, Sequence)]
        if shapes and not len(shapes) == len(given) == 3:
            raise _core.Error(f"Input '{name}' needs one shape or (min, opt, max), not {given}.")
        ranges[name] = shapes or [[part for part in given if not isinstance(part, Sequence)]] * 3
    return ranges


def read_model(model: FilePath | bytes, weights: FilePath, image: ImageInput | None) -> _core.Model:
    if isinstance(model, bytes):
        network = _core.Model.parse(model)
    else:
        network = _core.Model.read(os.fspath(model), os.fspath(weights))
    return _core.with_image_input(network, to_core(image)) if image else network


def to_samples(network: _core.Model, samples: Iterable[Sample]) -> list[dict[str, object]]:
    """Copies, since a loader may reuse its buffer. A row gets its batch axis."""
    ranks = {port.name: len(port.shape) for port in network.inputs}

    def copied(name: str, array: Array) -> object:
        if library_of(array).is_on_gpu(array):
            raise _core.Error(f"The samples of '{name}' must be in host memory.")
        copy = np.asarray(array).copy()
        if copy.dtype.kind not in "biuf":
            raise _core.Error(f"A sample of '{name}' is not an array of numbers.")
        return Library().export(copy[None] if copy.ndim + 1 == ranks.get(name) else copy, 0)

    def named(sample: Sample) -> Mapping[str, Array]:
        if isinstance(sample, Mapping):
            return sample
        if len(ranks) != 1:
            raise _core.Error(f"Each sample must be a mapping with the keys {list(ranks)}.")
        return dict.fromkeys(ranks, sample)

    listed = [samples] if isinstance(samples, Mapping) else samples
    return [{name: copied(name, x) for name, x in named(sample).items()} for sample in listed]


def build(
    model: FilePath | bytes,
    *,
    device: str = "",
    precision: Literal["fp32", "tf32", "fp16", "bf16", "int8"] = "fp32",
    samples: Iterable[Sample] = (),
    scales: Mapping[str, float] | None = None,
    profiles: Profile | Sequence[Profile] = (),
    image: ImageInput | None = None,
    weights: FilePath = "",
    max_batch: int = 1,
    threads: int = 0,
    self_check: bool = True,
    progress: Callable[[str, int, int], object] | None = None,
) -> Engine:
    """Compiles a model's file, or its bytes.

    Args:
        device: "cpu", "cuda" or "cuda:N". The default is a GPU if there is one.
        samples: Typical inputs, each a mapping by name or the only input's array. INT8 calibrates
            on them, and FP16 finds which tensors are too large for it.
        scales: What INT8 uses instead, from `calibrate` or `read_scales`.
        profiles: A shape or (min, opt, max) by input name, or a list of such. They guide tuning.
        weights: The caffemodel, if `model` is a Caffe prototxt.
        max_batch: Rows for a model that was exported with a batch of 1.
        threads: The CPU's threads. 0 is every core.
        self_check: Whether to compare the engine with a plain FP32 run before returning it.
        progress: Called with a phase, the parts done and their total. It may raise to stop.
    """
    chosen = choose(_core.Precision, precision)
    network = read_model(model, weights, image)
    ranges = [to_ranges(p) for p in ([profiles] if isinstance(profiles, Mapping) else profiles)]
    settings = (device, chosen, ranges, max_batch, threads, self_check, progress)
    given = None if scales is None else dict(scales)
    return Engine(_core.build(network, *settings, to_samples(network, samples), given))
