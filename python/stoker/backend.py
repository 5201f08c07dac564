"""Stoker behind the interface of `onnx.backend`, which ONNX's conformance tests use."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import onnx
from onnx.backend import base

import stoker


class Prepared(base.BackendRep):
    def __init__(self, engine: stoker.Engine) -> None:
        self.engine = engine

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:
        """Takes an array, or several in order or by name."""
        if isinstance(inputs, Mapping):
            outputs = self.engine(**inputs)
        else:
            outputs = self.engine(*([inputs] if isinstance(inputs, np.ndarray) else inputs))
        return outputs if isinstance(outputs, tuple) else (outputs,)


class Backend(base.Backend):
    @classmethod
    def prepare(cls, model: onnx.ModelProto, device: str = "CPU", **kwargs: Any) -> Prepared:
        """Understands the keyword `precision`."""
        precision = kwargs.get("precision", "fp32")
        content = model.SerializeToString()
        return Prepared(stoker.build(content, device=device.lower(), precision=precision))

    @classmethod
    def supports_device(cls, device: str) -> bool:
        kind, _, number = device.partition(":")
        return kind == "CPU" or (kind == "CUDA" and int(number or 0) < stoker.gpu_count())


prepare = Backend.prepare
run_model = Backend.run_model
supports_device = Backend.supports_device
