"""A bar for each case: the best peer's time over Stoker's."""

import math
from html import escape

from bench.cases import spell
from bench.result import Result, mean_speedups

WIDTH, LEFT, RIGHT, TOP, ROW = 760, 230, 190, 44, 22
STYLE = """
text { font: 13px system-ui, sans-serif; fill: #1f2328 }
.strong { font-weight: 600 } .faint { fill: #59636e } .end { text-anchor: end }
.middle { text-anchor: middle } rect.ahead { fill: #d9531e } rect.behind { fill: #8c959f }
line { stroke: #d1d9e0 } line.par { stroke: #1f2328 }
"""


def text(x: float, y: float, content: str, style: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" class="{style}">{escape(content)}</text>'


def draw(results: list[Result], title: str) -> str:
    speedups = [(result, result.speedup) for result in results if result.speedup]
    ticks = math.ceil(max([2.0, *(speedup for _, speedup in speedups)]))
    scale = (WIDTH - LEFT - RIGHT) / ticks
    means = mean_speedups(results)

    rows, y = [], TOP
    for kind in dict.fromkeys(result.case.kind for result, _ in speedups):
        y += ROW
        mean = f": geometric mean {means[kind][0]:.2f}" if kind in means else ""
        rows.append(text(12, y - 6, kind.capitalize() + mean, "strong"))
        for result, speedup in speedups:
            if result.case.kind != kind:
                continue
            label = f"{result.case.model.name} {spell(result.case.shape)}"
            times = f"{result.microseconds:.0f} against {result.peer:.0f} µs"
            rows += [
                text(LEFT - 8, y + 15, label, "end"),
                f'<rect x="{LEFT}" y="{y + 3}" width="{speedup * scale:.1f}" height="{ROW - 6}"'
                f' class="{"ahead" if speedup >= 1 else "behind"}"/>',
                text(LEFT + speedup * scale + 6, y + 15, f"{speedup:.2f}"),
                text(WIDTH - 12, y + 15, times, "end faint"),
            ]
            y += ROW

    axis = []
    for tick in range(ticks + 1):
        x = LEFT + tick * scale
        style = "par" if tick == 1 else ""
        axis.append(f'<line x1="{x:.0f}" x2="{x:.0f}" y1="{TOP + ROW}" y2="{y}" class="{style}"/>')
        axis.append(text(x, y + 18, f"{tick}x", "middle faint"))
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{y + 30}">',
            f"<style>{STYLE}</style>",
            '<rect width="100%" height="100%" fill="white"/>',
            text(12, 24, title, "strong"),
            *axis,
            *rows,
            "</svg>\n",
        ]
    )
