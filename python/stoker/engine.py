"""Engines, and the contexts that run them."""

import os
import threading
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from stoker import _core
from stoker._core import Error
from stoker.arrays import Array, Library, StreamLibrary, from_numbers, library_of

FilePath = str | os.PathLike[str]
MOST_KNOWN_CALLS = 256


@dataclass(frozen=True)
class TensorInfo:
    """An input or output. `shape` has -1 where the extent varies, and `axes` has its name."""

    name: str
    dtype: str
    shape: tuple[int, ...]
    axes: tuple[str, ...]


def describe(ports: list[_core.TensorInfo]) -> tuple[TensorInfo, ...]:
    return tuple(TensorInfo(p.name, p.type, tuple(p.shape), tuple(p.axes)) for p in ports)


def in_order(arrays: Mapping[str, Array], ports: Sequence[TensorInfo]) -> list[Array]:
    names = [port.name for port in ports]
    if arrays.keys() != set(names):
        raise Error(f"The engine needs {names}, but was given {list(arrays)}.")
    return [arrays[name] for name in names]


@dataclass(frozen=True)
class KnownCall:
    """What is left to do for GPU arrays like those of an earlier call."""

    library: StreamLibrary
    allocators: list[Callable[[], Array]]
    core: _core.Call


def signature_of(arrays: Sequence[Array]) -> tuple[Hashable, ...]:
    return tuple([library_of(array).signature(array) for array in arrays])


class Context:
    """Scratch memory and plans for running an engine. Threads that share one take turns."""

    def __init__(self, core: _core.Engine) -> None:
        self._engine, self._core = core, core.context()
        self._inputs, self._outputs = describe(core.inputs), describe(core.outputs)
        self._gpu = -1 if core.device == "cpu" else int(core.device.removeprefix("cuda:"))
        self._known: dict[Hashable, KnownCall] = {}
        self.stream = self._core.stream()

    def run(self, inputs: Mapping[str, Array]) -> dict[str, Array]:
        """Outputs by name, of the same library and in the same place as the inputs.

        With PyTorch or CuPy arrays on the GPU, the work joins the current stream, as theirs does.
        """
        outputs = self._run(in_order(inputs, self._inputs))
        return {port.name: array for port, array in zip(self._outputs, outputs, strict=True)}

    def enqueue(
        self, inputs: Mapping[str, Array], outputs: Mapping[str, Array], stream: int
    ) -> dict[str, tuple[int, ...]]:
        """Queues a run into the caller's arrays on a `cudaStream_t`. Returns their true shapes.

        Every array must last until the work is done.
        """
        read = [library_of(x).export(x, stream) for x in in_order(inputs, self._inputs)]
        written = [library_of(y).view(y) for y in in_order(outputs, self._outputs)]
        try:
            shapes = self._core.enqueue(read, written, stream)
        except TypeError:
            raise Error("Arrays must be numeric, and outputs contiguous and writable.") from None
        return {port.name: tuple(shape) for port, shape in zip(self._outputs, shapes, strict=True)}

    def wait(self, stream: int) -> None:
        """Waits for the stream, then raises what the work reported, such as a bad index."""
        self._core.wait(stream)

    def _run(self, arrays: Sequence[Array]) -> list[Array]:
        if self._known and (call := self._known.get(signature_of(arrays))):
            return self._run_again(call, arrays)
        inputs: list[tuple[Library, Array]] = []
        leader, on_gpu = None, False  # The first array on a GPU, or else the first array.
        for port, array in zip(self._inputs, arrays, strict=True):
            if isinstance(array, list | tuple | int | float):
                array = from_numbers(array, port.dtype)
            library = library_of(array)
            inputs.append((library, array))
            if not on_gpu and ((on_gpu := library.is_on_gpu(array)) or leader is None):
                leader = library
        if on_gpu and self._gpu < 0:
            raise Error("An input is on a GPU, but the engine runs on the CPU.")
        if on_gpu and isinstance(leader, StreamLibrary):
            return self._run_on_current_stream(leader, inputs)
        exported = [library.export(array, self.stream) for library, array in inputs]
        return self._run_and_wait(leader or Library(), exported, self._gpu if on_gpu else -1)

    def _run_and_wait(self, library: Library, exported: list[object], gpu: int) -> list[Array]:
        try:
            results = self._core.run(self._engine, exported, gpu)
        except TypeError:
            raise Error("Inputs must be arrays of numbers.") from None
        return [library.adopt(result) for result in results]

    def _run_on_current_stream(
        self, leader: StreamLibrary, inputs: list[tuple[Library, Array]]
    ) -> list[Array]:
        stream = leader.current_stream(self._gpu)
        exported = [library.export(array, stream) for library, array in inputs]
        arrays = [array for _, array in inputs]
        shapes = self._engine.output_shapes([array.shape for array in arrays])
        if any(-1 in shape for shape in shapes):  # Only running tells how much to allocate.
            self.wait(stream)
            return self._run_and_wait(leader, exported, self._gpu)
        ports = zip(shapes, self._outputs, strict=True)
        allocators = [leader.allocator(shape, port.dtype, self._gpu) for shape, port in ports]
        outputs = [allocate() for allocate in allocators]
        self._core.enqueue(exported, [leader.view(output) for output in outputs], stream)
        if not all(library.is_on_gpu(array) for library, array in inputs):
            self.wait(stream)  # Host memory may be freed as soon as this returns.
        self._remember(leader, arrays, outputs, allocators)
        return outputs

    def _remember(
        self,
        library: StreamLibrary,
        inputs: list[Array],
        outputs: list[Array],
        allocators: list[Callable[[], Array]],
    ) -> None:
        signature = signature_of(inputs)
        if None in signature or any(type(library_of(x)) is not type(library) for x in inputs):
            return
        if len(self._known) >= MOST_KNOWN_CALLS:
            self._known.clear()
        core = _core.Call([library.view(x) for x in inputs], [library.view(y) for y in outputs])
        self._known[signature] = KnownCall(library, allocators, core)

    def _run_again(self, call: KnownCall, inputs: Sequence[Array]) -> list[Array]:
        library, outputs = call.library, [allocate() for allocate in call.allocators]
        read, written = list(map(library.address, inputs)), list(map(library.address, outputs))
        call.core.enqueue(self._core, read, written, library.current_stream(self._gpu))
        return outputs


class Engine:
    """A model compiled for one device. Any number of threads may call it at once."""

    def __init__(self, core: _core.Engine) -> None:
        self._core = core
        self._per_thread = threading.local()
        self.inputs, self.outputs = describe(core.inputs), describe(core.outputs)
        self.device, self.precision = core.device, core.precision.name
        self.scales = core.scales

    def __call__(self, /, *inputs: Array, **named: Array) -> Any:
        """Takes inputs in order or by name. Returns the output, or a tuple of several."""
        if named or len(inputs) != len(self.inputs):
            names = [port.name for port in self.inputs]
            if len(inputs) > len(names) or named.keys() != set(names[len(inputs) :]):
                given = f"{len(inputs)} in order and {list(named)} by name"
                raise Error(f"The engine needs {names}, but was given {given}.")
            inputs += tuple(named[name] for name in names[len(inputs) :])
        try:
            context = self._per_thread.context
        except AttributeError:
            context = self._per_thread.context = self.context()
        outputs = context._run(inputs)
        return outputs[0] if len(outputs) == 1 else tuple(outputs)

    def context(self) -> Context:
        return Context(self._core)

    def output_shapes(self, inputs: Sequence[Sequence[int]]) -> list[tuple[int, ...]]:
        """For inputs of these shapes, with -1 where only the data can tell."""
        return [tuple(shape) for shape in self._core.output_shapes(inputs)]

    def save(self, path: FilePath) -> None:
        """Writes an engine file, which loads on any device."""
        self._core.save(os.fspath(path))

    def serialize(self) -> bytes:
        return self._core.serialize()

    def __reduce__(self) -> tuple[Any, ...]:
        """A GPU's engine unpickles on the current GPU, or on the CPU where there is none."""
        return deserialize, (self.serialize(), "cpu" if self.device == "cpu" else "")

    def __repr__(self) -> str:
        inputs, outputs = (
            ", ".join(f"{port.name}: {port.dtype}[{', '.join(port.axes)}]" for port in ports)
            for ports in (self.inputs, self.outputs)
        )
        return f"<stoker.Engine {self.device} {self.precision} ({inputs}) -> ({outputs})>"


def load(path: FilePath, device: str = "", threads: int = 0) -> Engine:
    """Reads an engine file. `device` and `threads` are as for `build`."""
    return Engine(_core.load(os.fspath(path), device, threads))


def deserialize(content: bytes, device: str = "", threads: int = 0) -> Engine:
    return Engine(_core.deserialize(content, device, threads))
