"""Inference requests and responses of the KServe v2 HTTP protocol, with binary tensors."""

import json
import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stoker import TensorInfo
from stoker.arrays import from_numbers

Tensors = dict[str, NDArray[Any]]

JSON_LENGTH = "Inference-Header-Content-Length"


class BadRequestError(Exception):
    """The client's fault. The message names the cause."""


def datatype(dtype: str) -> str:
    """The protocol's name for a NumPy type."""
    return dtype.replace("bfloat", "BF").replace("float", "FP").upper()


def describe(port: TensorInfo) -> dict[str, Any]:
    return {"name": port.name, "datatype": datatype(port.dtype), "shape": port.shape}


def field(record: object, key: str, kind: type, default: object = None) -> Any:
    value = record.get(key, default) if isinstance(record, dict) else None
    if not isinstance(value, kind):
        raise BadRequestError(f"Expected an object whose '{key}' is of type {kind.__name__}.")
    return value


def read_shape(record: object, port: TensorInfo) -> list[int]:
    shape: list[int] = field(record, "shape", list)
    if len(shape) != len(port.shape) or not all(
        type(size) is int and 0 <= size < 2**31 and declared in (-1, size)
        for size, declared in zip(shape, port.shape, strict=True)
    ):
        raise BadRequestError(f"Input '{port.name}' must be {list(port.shape)}, not {shape}.")
    return shape


def read_numbers(data: list[Any], port: TensorInfo) -> NDArray[Any]:
    with suppress(ValueError):  # Rows of unequal length.
        values: NDArray[Any] = from_numbers(data, port.dtype)
        if values.dtype == port.dtype:
            return values
    raise BadRequestError(f"The data of input '{port.name}' is no array of {port.dtype}.")


def read_inputs(records: list[Any], binary: memoryview, ports: Sequence[TensorInfo]) -> Tensors:
    by_name = {port.name: port for port in ports}
    names = [field(record, "name", str) for record in records]
    if sorted(names) != sorted(by_name):
        raise BadRequestError(f"The model needs the inputs {list(by_name)}, not {names}.")
    inputs = {}
    for name, record in zip(names, records, strict=True):
        port = by_name[name]
        if (given := field(record, "datatype", str)) != datatype(port.dtype):
            raise BadRequestError(f"Input '{name}' must be {datatype(port.dtype)}, not {given}.")
        shape = read_shape(record, port)
        if "data" in record:
            values = read_numbers(field(record, "data", list), port)
        else:
            size = field(field(record, "parameters", dict), "binary_data_size", int)
            if not 0 <= size <= len(binary) or size % np.dtype(port.dtype).itemsize:
                raise BadRequestError(f"Input '{name}' can't be {size} of {len(binary)} bytes.")
            values, binary = np.frombuffer(binary[:size], port.dtype), binary[size:]
        if values.size != math.prod(shape):
            raise BadRequestError(f"Input '{name}' has {values.size} values for the shape {shape}.")
        inputs[name] = values.reshape(shape)
    if binary:
        raise BadRequestError(f"{len(binary)} bytes belong to no input.")
    return inputs


def read_wishes(header: dict[str, Any], ports: Sequence[TensorInfo]) -> dict[str, bool]:
    names = [port.name for port in ports]
    usually = field(field(header, "parameters", dict, {}), "binary_data_output", bool, False)
    wishes = {}
    for record in field(header, "outputs", list, []):
        name, parameters = field(record, "name", str), field(record, "parameters", dict, {})
        if name not in names:
            raise BadRequestError(f"The model has the outputs {names}, and no '{name}'.")
        if others := parameters.keys() - {"binary_data"}:
            raise BadRequestError(f"Output '{name}' asks for {sorted(others)}: not supported.")
        wishes[name] = field(parameters, "binary_data", bool, usually)
    return wishes or dict.fromkeys(names, usually)


@dataclass(frozen=True)
class Inference:
    """One request."""

    id: str
    inputs: Tensors
    wishes: dict[str, bool]  # The outputs to return, and whether each is to be binary.

    @staticmethod
    def parse(
        body: bytes,
        headers: Mapping[str, str],
        inputs: Sequence[TensorInfo],
        outputs: Sequence[TensorInfo],
    ) -> "Inference":
        try:
            length = int(headers.get(JSON_LENGTH, len(body)))
            header = json.loads(body[:length])
        except (ValueError, RecursionError) as error:
            raise BadRequestError(f"The request doesn't begin with JSON: {error}.") from None
        tensors = read_inputs(field(header, "inputs", list), memoryview(body)[length:], inputs)
        return Inference(field(header, "id", str, ""), tensors, read_wishes(header, outputs))

    def answer(self, model: str, outputs: Tensors) -> tuple[bytes, dict[str, str]]:
        """The response's body and headers."""
        records, blocks = [], []
        for name, is_binary in self.wishes.items():
            array = outputs[name]
            record = describe(TensorInfo(name, array.dtype.name, array.shape, ()))
            if is_binary:
                record["parameters"] = {"binary_data_size": array.nbytes}
                blocks.append(array.tobytes())
            else:
                record["data"] = array.ravel().tolist()
            records.append(record)
        header = json.dumps({"model_name": model, "id": self.id, "outputs": records}).encode()
        if not blocks:
            return header, {"Content-Type": "application/json"}
        headers = {"Content-Type": "application/octet-stream", JSON_LENGTH: str(len(header))}
        return b"".join([header, *blocks]), headers
