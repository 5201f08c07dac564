"""What was measured for a case."""

from dataclasses import dataclass, field
from statistics import geometric_mean
from typing import Any

from bench.cases import Case


@dataclass
class Result:
    case: Case
    microseconds: float | None = None
    build_seconds: float | None = None
    recorded_peer: float | None = None
    measured_peer: float | None = None
    error: float | None = None
    limit: float | None = None
    identical: bool | None = None
    failure: str | None = None
    steps: list[dict[str, Any]] = field(default_factory=list)

    @property
    def peer(self) -> float | None:
        return min(filter(None, (self.recorded_peer, self.measured_peer)), default=None)

    @property
    def verdict(self) -> str:
        if self.failure or self.error is None or self.limit is None:
            return "FAILED"
        if not self.error <= self.limit:
            return "WRONG"
        return "right" if self.identical else "VARIES"

    @property
    def speedup(self) -> float | None:
        """A time counts only if the engine is right."""
        if self.verdict == "right" and self.peer and self.microseconds:
            return self.peer / self.microseconds
        return None


def mean_speedups(results: list[Result]) -> dict[str, tuple[float, int]]:
    """The geometric mean and number of cases, for each kind all of whose times count."""
    means = {}
    for kind in dict.fromkeys(result.case.kind for result in results):
        speedups = [result.speedup for result in results if result.case.kind == kind]
        if all(speedups):
            means[kind] = (geometric_mean(filter(None, speedups)), len(speedups))
    return means
