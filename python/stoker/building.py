"""From a model to an engine."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass
from enum import Enum
from typing import Literal, NamedTuple, TypeVar

from stoker import _core
from stoker.engine import Engine, FilePath

Shape = Sequence[int]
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


def build(
    model: FilePath | bytes,
    *,
    device: str = "",
    precision: Literal["fp32", "tf32", "fp16", "bf16"] = "fp32",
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
        profiles: A shape or (min, opt, max) by input name, or a list of such. They guide tuning.
        weights: The caffemodel, if `model` is a Caffe prototxt.
        max_batch: Rows for a model that was exported with a batch of 1.
        threads: The CPU's threads. 0 is every core.
        self_check: Whether to compare the engine with a plain FP32 run before returning it.
        progress: Called with a phase, the parts done and their total. It may raise to stop.
    """
    chosen = choose(_core.Precision, precision)
    if isinstance(model, bytes):
        network = _core.Model.parse(model)
    else:
        network = _core.Model.read(os.fspath(model), os.fspath(weights))
    if image:
        network = _core.with_image_input(network, to_core(image))
    ranges = [to_ranges(p) for p in ([profiles] if isinstance(profiles, Mapping) else profiles)]
    return Engine(
        _core.build(network, device, chosen, ranges, max_batch, threads, self_check, progress)
    )
