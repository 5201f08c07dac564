"""Results as Markdown tables and as JSON."""

from collections.abc import Sequence
from typing import Any

from bench.cases import spell
from bench.result import Result, mean_speedups

HEADER = ("model", "shape", "us", "best peer us", "speedup", "error", "limit", "output", "build s")


def number(value: float | None, form: str) -> str:
    return "-" if value is None else format(value, form)


def markdown(header: Sequence[str], rows: Sequence[Sequence[str]], align: str) -> str:
    """`align` has a < or a > for each column."""
    widths = [max(3, *map(len, column)) for column in zip(header, *rows, strict=True)]
    rule = ["-" * (w - 1) + (":" if a == ">" else "-") for w, a in zip(widths, align, strict=True)]
    return "\n".join(
        "| " + " | ".join(map("{:{}{}}".format, row, align, widths)) + " |"
        for row in (header, rule, *rows)
    )


def table(results: list[Result]) -> str:
    rows = [
        (
            result.case.model.name,
            spell(result.case.shape),
            number(result.microseconds, ".1f"),
            number(result.peer, ".1f"),
            number(result.speedup, ".2f"),
            number(result.error, ".1e"),
            number(result.limit, ".1e"),
            result.verdict,
            number(result.build_seconds, ".1f"),
        )
        for result in results
    ]
    means = [
        f"Geometric mean of {count} {kind} cases: {mean:.2f} times the best peer"
        for kind, (mean, count) in mean_speedups(results).items()
    ]
    return "\n".join([markdown(HEADER, rows, "<<>>>>><>"), "", *means])


def steps_table(result: Result) -> str:
    """Steps of one description share a row, the costliest first."""
    groups: dict[str, list[dict[str, Any]]] = {}
    for step in result.steps:
        groups.setdefault(f"{step['name']}; {step.get('kernel', '')}", []).append(step)

    def total(steps: list[dict[str, Any]], key: str) -> float:
        return float(sum(step.get(key, 0) for step in steps))

    ranked = sorted(groups.items(), key=lambda group: -total(group[1], "us"))
    lines = [f"{result.case.name}\ncount  total us  floor us   library"]
    for name, steps in [*ranked, ("all steps", result.steps)]:
        times = [total(steps, key) or None for key in ("us", "floor_us", "library_us")]
        lines.append(f"{len(steps):5}{''.join(number(t, '.1f').rjust(10) for t in times)}  {name}")
    return "\n".join(lines) + "\n"


def as_json(results: list[Result], device: str, precision: str) -> dict[str, Any]:
    return {
        "device": device,
        "precision": precision,
        "geometric_means": {kind: mean for kind, (mean, _) in mean_speedups(results).items()},
        "cases": [
            vars(result)
            | {
                "case": result.case.name,
                "kind": result.case.kind,
                "speedup": result.speedup,
                "verdict": result.verdict,
            }
            for result in results
        ],
    }
