#!/usr/bin/env python3
"""Draws docs/speed.svg from the tables of docs/performance.md whose cells read `ms (ratio x)`."""
import math
import re
from pathlib import Path

DOCS = Path(__file__).resolve().parent.parent / "docs"
PASSES = {"Forward": "#56b4e9", "Training": "#e69f00"}
TICKS = [0.5, 1, 2, 4, 8, 16, 32]
LEFT, WIDTH, TOP, ROW = 200, 480, 50, 20


def speedups() -> dict[str, list[float]]:
    """The last two columns of each workload's first row."""
    found: dict[str, list[float]] = {}
    for line in (DOCS / "performance.md").read_text().splitlines():
        ratios = re.findall(r"\(([\d.]+)x\) \|", line)
        if len(ratios) >= len(PASSES):
            found.setdefault(line.split("|")[1].strip(), [float(ratio) for ratio in ratios[-len(PASSES) :]])
    return found


def position(ratio: float) -> float:
    return round(LEFT + WIDTH * math.log(ratio / TICKS[0]) / math.log(TICKS[-1] / TICKS[0]), 1)


def text(x: float, y: float, anchor: str, words: str, colour: str = "#222") -> str:
    return f'<text x="{x}" y="{y}" text-anchor="{anchor}" fill="{colour}">{words}</text>'


def chart(rows: dict[str, list[float]]) -> str:
    width, bottom = LEFT + WIDTH + 30, TOP + ROW * len(rows)
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{bottom + 10}" font-family="sans-serif" font-size="12">',
        '<rect width="100%" height="100%" fill="white"/>',
        text(10, 18, "start", "The peer's time over ours, on two CPU cores"),
    ]
    for index, (name, colour) in enumerate(PASSES.items()):
        x = width - 170 + 80 * index
        parts += [f'<rect x="{x}" y="9" width="10" height="10" fill="{colour}"/>', text(x + 14, 18, "start", name)]
    for tick in TICKS:
        x, colour = position(tick), "#222" if tick == 1 else "#ddd"
        parts += [f'<path d="M{x} {TOP - 4}V{bottom}" stroke="{colour}"/>', text(x, TOP - 9, "middle", f"{tick}x")]
    for row, (name, ratios) in enumerate(rows.items()):
        y = TOP + ROW * row
        parts.append(text(LEFT - 8, y + 12, "end", name))
        for index, (ratio, colour) in enumerate(zip(ratios, PASSES.values())):
            parts.append(f'<path d="M{position(1)} {y + 5 + 7 * index}H{position(ratio)}" stroke="{colour}" stroke-width="6"/>')
    return "\n".join([*parts, "</svg>", ""])


(DOCS / "speed.svg").write_text(chart(speedups()))
