"""A folder of models, data and engines, and the ways to fill it."""

import importlib
import json
import math
import multiprocessing
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from bench.cases import Model, Shape

FP32_LIMIT = 1e-4
INT8_LIMIT = 0.1


class StokerError(Exception):
    pass


def call(module: str, function: str, *arguments: object) -> Any:
    return getattr(importlib.import_module(module), function)(*arguments)


class Worker(ProcessPoolExecutor):
    """A process that runs a module's functions, so that this one never has to load PyTorch."""

    def __init__(self, module: str) -> None:
        super().__init__(1, multiprocessing.get_context("spawn"))
        self.module = module

    def start(self, function: str, *arguments: object) -> Future[Any]:
        return self.submit(call, self.module, function, *arguments)


def in_parallel(jobs: Iterable[Callable[[], object]]) -> None:
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as threads:
        for started in [threads.submit(job) for job in jobs]:
            started.result()


@contextmanager
def phase(title: str) -> Iterator[None]:
    started = time.monotonic()
    yield
    print(f"{title}: {time.monotonic() - started:.0f} s", file=sys.stderr)


@dataclass(frozen=True)
class Gpu:
    name: str
    target: str

    @staticmethod
    def first() -> "Gpu | None":
        query = ["nvidia-smi", "--id=0", "--query-gpu=name,compute_cap", "--format=csv,noheader"]
        try:
            name, capability = subprocess.check_output(query, text=True).strip().split(", ")
        except (FileNotFoundError, subprocess.CalledProcessError):
            return None
        return Gpu(name, "sm_90a" if capability == "9.0" else "sm_" + capability.replace(".", ""))


@dataclass(frozen=True)
class Accuracy:
    """Norms, which pool over data sets as the root of the sum of squares."""

    difference: float
    expected: float
    allowed: float
    identical: bool

    @property
    def error(self) -> float:
        return self.difference / self.expected

    @property
    def limit(self) -> float:
        return self.allowed / self.expected

    @staticmethod
    def pooled(parts: list["Accuracy"]) -> "Accuracy":
        return Accuracy(
            math.hypot(*(part.difference for part in parts)),
            math.hypot(*(part.expected for part in parts)),
            math.hypot(*(part.allowed for part in parts)),
            all(part.identical for part in parts),
        )


@dataclass(frozen=True)
class Workshop:
    """Models and data are made once and kept. Engines are built anew."""

    folder: Path
    stoker: Path
    precision: str
    gpu: Gpu | None

    def model_file(self, model: Model) -> Path:
        return self.folder / f"{model.name}.onnx"

    def engine_file(self, name: str) -> Path:
        return self.folder / f"{name}.engine"

    def export(self, model: Model) -> None:
        if not self.model_file(model).exists():
            with Worker("bench.prepare") as worker:
                worker.start("export", model, self.model_file(model)).result()

    def write_data(self, name: str, model: Model, shapes: list[Shape], ragged: bool) -> None:
        if not (self.folder / name / "norms.json").exists():
            with Worker("bench.prepare") as worker:
                worker.start("write_data", model, shapes, ragged, self.folder / name).result()

    def run(self, *arguments: object, **environment: str) -> None:
        command = [str(part) for part in (self.stoker, *arguments)]
        done = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)
        if done.returncode != 0:
            raise StokerError(f"{arguments[0]} gave {done.returncode}: {done.stderr.strip()}")

    def scales(self, name: str, model: Model) -> Path:
        """For every tensor that can have 8 bits, as calibration chooses for a trained ResNet-50."""
        path = self.folder / f"{name}.scales"
        if not path.exists():
            files = (self.model_file(model), "-o", self.engine_file(name), "--save-scales", path)
            data = ("--calibrate", self.folder / name, "--int8-tolerance", 1e9)
            self.run("build", *files, *data, "--precision", "int8", "--device", "cpu")
        return path

    def build(self, name: str, model: Model, flags: list[str], **environment: str) -> None:
        files = (self.model_file(model), "-o", self.engine_file(name))
        if self.precision == "int8":
            flags = [*flags, f"--scales={self.scales(name, model)}"]
        self.run("build", *files, "--precision", self.precision, *flags, **environment)

    def precompile(self, name: str, model: Model, flags: list[str]) -> None:
        """Fills the kernel cache with the GPU hidden, so that it can go on beside other work."""
        if self.gpu:
            self.build(
                name,
                model,
                [*flags, "--target", self.gpu.target],
                CUDA_VISIBLE_DEVICES="",
                STOKER_DEBUG="candidates",
            )

    @property
    def device(self) -> list[str]:
        return ["--device", "cuda:0" if self.gpu else "cpu"]

    def report(self, command: str, name: str, *flags: object, **environment: str) -> Any:
        """The JSON of a command on an engine."""
        file = self.folder / f"{name}.{command}.json"
        self.run(
            command, self.engine_file(name), *self.device, "--json", file, *flags, **environment
        )
        return json.loads(file.read_text())

    def check(self, name: str, runs: int, **environment: str) -> dict[str, Accuracy]:
        """By data set. A 16-bit engine is allowed twice PyTorch's error on the same inputs.

        An INT8 engine on a GPU is allowed a quarter more than its own error on the CPU.
        """
        data = self.folder / name
        norms = json.loads((data / "norms.json").read_text())
        flags = ("--data", data, "--repeat", runs, "--tolerance", 1)  # The verdict is ours.
        is_int8 = self.precision == "int8"
        on_cpu = replace(self, gpu=None).check(name, 1) if is_int8 and self.gpu else {}
        found = {}
        for data_set in self.report("check", name, *flags, **environment)["sets"]:
            known = norms[data_set["name"]]
            if on_cpu:
                cpu = on_cpu[data_set["name"]]
                allowed = 1.25 * min(cpu.difference, cpu.allowed)
            elif is_int8:
                allowed = INT8_LIMIT * known["output"]
            elif self.gpu and self.precision != "fp32":
                allowed = 2 * known["bf16" if self.precision == "bf16" else "fp16"]
            else:
                allowed = FP32_LIMIT * known["output"]
            difference = data_set["outputs"][0]["error"] * known["output"]
            identical = data_set.get("identical", True)
            found[data_set["name"]] = Accuracy(difference, known["output"], allowed, identical)
        return found
