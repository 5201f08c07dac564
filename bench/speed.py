"""Builds, times and checks an engine for each case."""

import math
import sys
import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial

from bench import report
from bench.cases import Case, records
from bench.result import Result
from bench.workshop import Accuracy, StokerError, Worker, Workshop, in_parallel, phase

POOLED_ROWS = 16


@dataclass(frozen=True)
class Benchmark:
    shop: Workshop
    runs: int
    wide: bool
    profile: bool

    def build_flags(self, case: Case) -> list[str]:
        model = case.model
        shapes = (model.smallest, case.shape, model.largest) if self.wide else (case.shape,)
        return model.shape_flags(*shapes)

    def write_data(self, case: Case) -> None:
        shapes = [case.shape] * math.ceil(POOLED_ROWS / case.shape[0])
        self.shop.write_data(case.name, case.model, shapes, ragged=False)

    def precompile(self, result: Result) -> None:
        self.shop.precompile(result.case.name, result.case.model, self.build_flags(result.case))

    def time(self, result: Result) -> None:
        case, shop = result.case, self.shop
        started = time.monotonic()
        shop.build(case.name, case.model, self.build_flags(case) + shop.device)
        result.build_seconds = time.monotonic() - started
        data_set = shop.folder / case.name / "test_data_set_0"
        names = enumerate(case.model.input_names)
        flags = [f"--input={name}={data_set}/input_{index}.pb" for index, name in names]
        timing = shop.report("bench", case.name, *flags, *["--profile"] * self.profile)
        result.microseconds, result.steps = timing["median_us"], timing.get("steps", [])
        print(f"  {case.name}: {result.microseconds:.1f} us", file=sys.stderr)

    def check(self, result: Result) -> None:
        accuracy = Accuracy.pooled(list(self.shop.check(result.case.name, self.runs).values()))
        result.error, result.identical = accuracy.error, accuracy.identical
        result.limit = accuracy.limit
        record = records().get(result.case.name)
        if record and self.shop.gpu and self.shop.precision == "fp16":
            result.limit = 2 * record.fp16_error
            if "H100" in self.shop.gpu.name:
                result.recorded_peer = record.microseconds

    def time_peers(self, results: list[Result]) -> None:
        """Peers for the GPU compile all at once, and are then timed one by one."""
        for group in [results] if self.shop.gpu else [[result] for result in results]:
            with ExitStack() as stack:
                workers = [stack.enter_context(Worker("bench.peers")) for _ in group]
                started = [
                    worker.start("prepare", r.case, self.shop)
                    for worker, r in zip(workers, group, strict=True)
                ]
                faults = [job.exception() for job in started]
                for worker, result, fault in zip(workers, group, faults, strict=True):
                    if fault:
                        print(f"  The peer failed on {result.case.name}: {fault}", file=sys.stderr)
                    else:
                        result.measured_peer = worker.start("measure").result()

    def list_steps(self, results: list[Result]) -> None:
        with Worker("bench.libraries") as worker:
            for result in results:
                if self.shop.gpu and self.shop.precision == "fp16":
                    times = worker.start("time_steps", result.steps).result()
                    for step, microseconds in zip(result.steps, times, strict=True):
                        step["library_us"] = microseconds
                print(report.steps_table(result), flush=True)

    def measure(self, cases: list[Case], with_peers: bool) -> list[Result]:
        results = [Result(case) for case in cases]

        def each(stage: Callable[[Result], None]) -> list[Callable[[], None]]:
            return [partial(attempt, stage, result) for result in results]

        with phase("Models and expected outputs"):
            models = dict.fromkeys(case.model for case in cases)
            exports = [partial(self.shop.export, model) for model in models]
            in_parallel(exports + [partial(self.write_data, case) for case in cases])
        with phase("Compiling"):
            in_parallel(each(self.precompile))
        with phase("Tuning and timing"):
            for job in each(self.time):
                job()
        with phase("Checking"):
            in_parallel(each(self.check))
        if self.profile:
            with phase("Steps"):
                self.list_steps(results)
        if with_peers:
            with phase("Peers"):
                self.time_peers(results)
        return results


def attempt(stage: Callable[[Result], None], result: Result) -> None:
    """A case that fails is left out of the later stages, and the others go on."""
    if result.failure:
        return
    try:
        stage(result)
    except StokerError as failure:
        result.failure = str(failure)
        print(f"  {result.case.name}: {failure}", file=sys.stderr)
