"""How each library's arrays reach an engine without a copy, and how results go back."""

import math
import sys
from collections.abc import Callable, Hashable, Sequence
from functools import partial
from operator import attrgetter
from typing import Any

import numpy as np

Array = Any
"""A NumPy, PyTorch, CuPy or JAX array, or any other that speaks DLPack."""

DLPACK_CPU = 1


def from_numbers(numbers: object, dtype: str) -> Array:
    """Python's numbers have no width, so they take the input's, unless that would change them."""
    given = np.asarray(numbers)
    if given.dtype.kind not in "biuf":
        return given
    converted = given.astype(dtype)
    return converted if converted.dtype.kind == "f" or np.array_equal(given, converted) else given


class Library:
    """NumPy. The others differ from it in parts."""

    def export(self, array: Array, stream: int) -> object:
        """Something dense that the binding takes, and that work on `stream` may read."""
        array = np.asarray(array, order="C")
        if array.dtype.isnative and array.flags.aligned:
            return array
        return array.astype(array.dtype.newbyteorder("="))

    def view(self, array: Array) -> object:
        """The array's own memory, to be written."""
        return array

    def adopt(self, result: Array) -> Array:
        return np.from_dlpack(result)

    def is_on_gpu(self, array: Array) -> bool:
        return False

    def signature(self, array: Array) -> Hashable:
        """All that a run needs to know of an array besides its address, or else None."""
        return None


class StreamLibrary(Library):
    """A library with a current stream. Work joins it, and the library allocates the outputs."""

    address: Callable[[Array], int]

    def current_stream(self, gpu: int) -> int:
        raise NotImplementedError

    def allocator(self, shape: Sequence[int], dtype: str, gpu: int) -> Callable[[], Array]:
        raise NotImplementedError


class Torch(StreamLibrary):
    def __init__(self) -> None:
        self.torch = sys.modules["torch"]
        self.address = self.torch.Tensor.data_ptr

    def export(self, array: Array, stream: int) -> object:
        return self.view(array.contiguous())

    def view(self, array: Array) -> object:
        return self.torch.to_dlpack(array)

    def adopt(self, result: Array) -> Array:
        return self.torch.from_dlpack(result.__dlpack__())

    def is_on_gpu(self, array: Array) -> bool:
        return bool(array.is_cuda)

    def signature(self, array: Array) -> Hashable:
        return (array.dtype, array.shape) if array.is_cuda and array.is_contiguous() else None

    def current_stream(self, gpu: int) -> int:
        # What Triton and torch.compile call. The public way makes a Stream, for a microsecond more.
        return int(self.torch._C._cuda_getCurrentRawStream(gpu))

    def allocator(self, shape: Sequence[int], dtype: str, gpu: int) -> Callable[[], Array]:
        # Parsing these arguments takes as long as allocating. A sample needs only one element.
        stored = () if math.prod(shape) > 1 else shape
        sample = self.torch.empty(stored, dtype=getattr(self.torch, dtype), device=gpu)
        return partial(self.torch.empty_like, sample.expand(shape))


class CuPy(StreamLibrary):
    def __init__(self) -> None:
        self.cupy = sys.modules["cupy"]
        self.address = attrgetter("data.ptr")

    def export(self, array: Array, stream: int) -> object:
        return self.view(self.cupy.asarray(array, order="C"))

    def view(self, array: Array) -> object:
        return array.__dlpack__(stream=-1)  # No waiting: the work is on the array's own stream.

    def adopt(self, result: Array) -> Array:
        return self.cupy.from_dlpack(result)

    def is_on_gpu(self, array: Array) -> bool:
        return True

    def signature(self, array: Array) -> Hashable:
        return (array.dtype, array.shape) if array.flags.c_contiguous else None

    def current_stream(self, gpu: int) -> int:
        return int(self.cupy.cuda.get_current_stream(gpu).ptr)

    def allocator(self, shape: Sequence[int], dtype: str, gpu: int) -> Callable[[], Array]:
        def allocate() -> Array:
            with self.cupy.cuda.Device(gpu):
                return self.cupy.empty(shape, dtype)

        return allocate


class ArrayApi(Library):
    """JAX and the rest, through the Python array API standard."""

    def __init__(self, sample: Array) -> None:
        self.namespace = getattr(sample, "__array_namespace__", lambda: np)()

    def export(self, array: Array, stream: int) -> object:
        if not self.is_on_gpu(array):
            return array
        return array.__dlpack__(stream=stream or 1)  # DLPack calls CUDA's default stream 1.

    def adopt(self, result: Array) -> Array:
        return self.namespace.from_dlpack(result)

    def is_on_gpu(self, array: Array) -> bool:
        return bool(array.__dlpack_device__()[0] != DLPACK_CPU)


_libraries: dict[type, Library] = {}


def library_of(array: Array) -> Library:
    if library := _libraries.get(type(array)):
        return library
    packages = {base.__module__.partition(".")[0] for base in type(array).__mro__}
    if "torch" in packages:
        library = Torch()
    elif "cupy" in packages:
        library = CuPy()
    elif "numpy" in packages or not hasattr(array, "__dlpack__"):
        library = Library()
    else:
        library = ArrayApi(array)
    return _libraries.setdefault(type(array), library)
