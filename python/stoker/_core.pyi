from collections.abc import Callable, Mapping, Sequence
from enum import Enum

class Error(RuntimeError): ...
class Precision(Enum): ...  # type: ignore[misc]
class PixelFormat(Enum): ...  # type: ignore[misc]
class Fit(Enum): ...  # type: ignore[misc]
class Resize(Enum): ...  # type: ignore[misc]
class ImageInput: ...

class TensorInfo:
    name: str
    type: str
    shape: list[int]
    axes: list[str]

class Model:
    inputs: list[TensorInfo]
    @staticmethod
    def read(path: str, weights: str, /) -> Model: ...
    @staticmethod
    def parse(content: bytes, /) -> Model: ...

class Context:
    def run(self, engine: Engine, inputs: Sequence[object], gpu: int, /) -> list[object]: ...
    def enqueue(
        self, inputs: Sequence[object], outputs: Sequence[object], stream: int
    ) -> list[list[int]]: ...
    def wait(self, stream: int, /) -> None: ...
    def stream(self) -> int: ...

class Call:
    def __init__(self, inputs: Sequence[object], outputs: Sequence[object], /) -> None: ...
    def enqueue(
        self, context: Context, inputs: Sequence[int], outputs: Sequence[int], stream: int, /
    ) -> None: ...

class Engine:
    inputs: list[TensorInfo]
    outputs: list[TensorInfo]
    device: str
    precision: Precision
    scales: dict[str, float]
    def output_shapes(self, inputs: Sequence[Sequence[int]], /) -> list[list[int]]: ...
    def context(self) -> Context: ...
    def save(self, path: str, /) -> None: ...
    def serialize(self) -> bytes: ...

class CalibratedTensor:
    name: str
    reason: str
    scale: float
    error: float
    share: float

class Calibration:
    tensors: list[CalibratedTensor]
    error: float
    def scales(self) -> dict[str, float]: ...
    def share(self) -> float: ...
    def report(self) -> str: ...

def calibrate(
    model: Model,
    samples: Sequence[Mapping[str, object]],
    tolerance: float | None,
    threads: int,
    progress: Callable[[str, int, int], object] | None,
) -> Calibration: ...
def read_scales(path: str, /) -> dict[str, float]: ...
def write_scales(path: str, scales: dict[str, float], /) -> None: ...
def build(
    model: Model,
    device: str,
    precision: Precision,
    profiles: Sequence[Mapping[str, Sequence[Sequence[int]]]],
    max_batch: int,
    threads: int,
    self_check: bool,
    progress: Callable[[str, int, int], object] | None,
    samples: Sequence[Mapping[str, object]],
    scales: dict[str, float] | None,
) -> Engine: ...
def load(path: str, device: str, threads: int, /) -> Engine: ...
def deserialize(content: bytes, device: str, threads: int, /) -> Engine: ...
def with_image_input(model: Model, image: ImageInput, /) -> Model: ...
def gpu_count() -> int: ...
def version() -> str: ...
