"""Runs requests that arrive together as one batch."""

import asyncio
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from threading import Lock

import numpy as np

import stoker
from stoker.serve.protocol import Tensors


@dataclass(eq=False)
class Job:
    inputs: Tensors
    outputs: Future[Tensors] = field(default_factory=Future)

    @property
    def rows(self) -> int:
        return len(next(iter(self.inputs.values())))

    def row_shapes(self) -> dict[str, tuple[int, ...]] | None:
        """None if the inputs disagree on the rows, which a batch could hide."""
        if any(len(array) != self.rows for array in self.inputs.values()):
            return None
        return {name: array.shape[1:] for name, array in self.inputs.items()}


def has_batch_axis(engine: stoker.Engine) -> bool:
    ports = engine.inputs + engine.outputs
    is_open = all(port.shape[:1] == (-1,) for port in ports)
    return bool(engine.inputs) and is_open and len({port.axes[0] for port in ports}) == 1


class Batcher:
    """No request waits for company: a batch is whatever queued up while the last one ran."""

    def __init__(self, engine: stoker.Engine, max_batch: int) -> None:
        self.engine = engine
        self.context = engine.context()
        self.runs = self.requests = 0
        self._max_batch = max_batch if has_batch_axis(engine) else 1
        self._waiting: list[Job] = []
        self._lock = Lock()
        self._thread = ThreadPoolExecutor(1)

    async def infer(self, inputs: Tensors) -> Tensors:
        job = Job(inputs)
        job.outputs.set_running_or_notify_cancel()  # A client that leaves can't cancel a batch.
        with self._lock:
            self._waiting.append(job)
        self._thread.submit(self._run_next)
        return await asyncio.wrap_future(job.outputs)

    def _run_next(self) -> None:
        with self._lock:
            batch = self._waiting[:1]
            if batch and self._max_batch > 1 and (shapes := batch[0].row_shapes()):
                rows = batch[0].rows
                for job in self._waiting[1:]:
                    if job.row_shapes() == shapes and rows + job.rows <= self._max_batch:
                        batch.append(job)
                        rows += job.rows
            self._waiting = [job for job in self._waiting if job not in batch]
        if batch:
            self._run(batch)

    def _run(self, batch: list[Job]) -> None:
        try:
            results = self._compute(batch)
        except Exception as error:
            if len(batch) == 1:
                batch[0].outputs.set_exception(error)
            else:  # Only the request at fault is to fail.
                for job in batch:
                    self._run([job])
            return
        self.runs += 1
        self.requests += len(batch)
        for job, outputs in zip(batch, results, strict=True):
            job.outputs.set_result(outputs)

    def _compute(self, batch: list[Job]) -> list[Tensors]:
        if len(batch) == 1:
            return [self.context.run(batch[0].inputs)]
        outputs = self.context.run(
            {name: np.concatenate([job.inputs[name] for job in batch]) for name in batch[0].inputs}
        )
        ends = np.cumsum([job.rows for job in batch])
        return [
            {name: array[end - job.rows : end] for name, array in outputs.items()}
            for job, end in zip(batch, ends, strict=True)
        ]
