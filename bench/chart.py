"""Speed-ups as an SVG bar chart: a row for each layer, and a panel for each instruction set."""

from __future__ import annotations

import math
from dataclasses import dataclass
from html import escape

from ratios import PASS_TITLES, PYTORCH, SPARSE_PEERS, by_group, ratio
from results import Results, Timing

COLOURS = {"forward": "#56b4e9", "train": "#e69f00"}
INK = "#222"
GRID = "#ddd"
LABEL_WIDTH = 210
PANEL_WIDTH = 300
PANEL_GAP = 44
TOP = 84
ROW_HEIGHT = 16
BAR_HEIGHT = 5


@dataclass
class Bar:
    layer: str
    pass_name: str
    ratio: float


@dataclass
class Axis:
    """Logarithmic, so that twice as fast and half as fast are equally long."""

    left: int
    # Powers of two.
    exponents: range

    def position(self, value: float) -> float:
        share = (math.log2(value) - self.exponents[0]) / (len(self.exponents) - 1)
        return round(self.left + PANEL_WIDTH * share, 1)


def bar_of(timing: Timing) -> Bar | None:
    value = ratio(timing, PYTORCH + SPARSE_PEERS)
    if value is None or timing.pass_name not in COLOURS:
        return None
    return Bar(timing.workload, timing.pass_name, value)


def panels_of(files: list[Results]) -> dict[str, list[Bar]]:
    panels: dict[str, list[Bar]] = {}
    for results in files:
        title = f"{results.instruction_set}, {results.cores} cores"
        for bar in filter(None, map(bar_of, results.timings)):
            bars = panels.setdefault(title, [])
            if any((bar.layer, bar.pass_name) == (old.layer, old.pass_name) for old in bars):
                raise SystemExit(f"two files have {bar.layer} on {title}; chart only one of them")
            bars.append(bar)
    return panels


def text(x: float, y: float, anchor: str, words: str, bold: bool = False) -> str:
    weight = ' font-weight="bold"' if bold else ""
    return f'<text x="{x}" y="{y}" text-anchor="{anchor}"{weight}>{escape(words)}</text>'


def legend() -> list[str]:
    parts = [text(10, 18, "start", "The time of PyTorch, or the faster sparse peer, over ours")]
    for index, (pass_name, colour) in enumerate(COLOURS.items()):
        x = 10 + 80 * index
        parts.append(f'<rect x="{x}" y="29" width="10" height="10" fill="{colour}"/>')
        parts.append(text(x + 14, 38, "start", PASS_TITLES[pass_name]))
    return parts


def panel(title: str, bars: list[Bar], axis: Axis, tops: dict[str, int], bottom: int) -> list[str]:
    parts = [text(axis.left + PANEL_WIDTH / 2, TOP - 28, "middle", title, bold=True)]
    for exponent in axis.exponents:
        x = axis.position(2.0**exponent)
        label = f"{2**exponent}x" if exponent >= 0 else f"1/{2**-exponent}"
        parts.append(f'<path d="M{x} {TOP - 4}V{bottom}" stroke="{GRID if exponent else INK}"/>')
        parts.append(text(x, TOP - 9, "middle", label))
    for bar in bars:
        y = tops[bar.layer] + (BAR_HEIGHT + 1) * (1 + list(COLOURS).index(bar.pass_name))
        line = f"M{axis.position(1)} {y}H{axis.position(bar.ratio)}"
        colour = COLOURS[bar.pass_name]
        parts.append(f'<path d="{line}" stroke="{colour}" stroke-width="{BAR_HEIGHT}"/>')
    return parts


def draw(files: list[Results]) -> str:
    panels = panels_of(files)
    if not panels:
        raise SystemExit("no file has a layer beside PyTorch or a sparse peer, so nothing is drawn")
    logs = [math.log2(bar.ratio) for bars in panels.values() for bar in bars]
    exponents = range(math.floor(min(-1, *logs)), math.ceil(max(1, *logs)) + 1)

    parts = legend()
    tops: dict[str, int] = {}
    bottom = TOP
    drawn = [timing for results in files for timing in results.timings if bar_of(timing)]
    for group, timings in by_group(drawn).items():
        parts.append(text(10, bottom + 13, "start", group, bold=True))
        bottom += ROW_HEIGHT
        for layer in dict.fromkeys(timing.workload for timing in timings):
            parts.append(text(LABEL_WIDTH - 8, bottom + 13, "end", layer))
            tops[layer] = bottom
            bottom += ROW_HEIGHT

    left = LABEL_WIDTH
    for title, bars in panels.items():
        parts += panel(title, bars, Axis(left, exponents), tops, bottom)
        left += PANEL_WIDTH + PANEL_GAP

    opening = (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{left}" height="{bottom + 10}"'
        f' font-family="sans-serif" font-size="12" fill="{INK}">'
    )
    background = '<rect width="100%" height="100%" fill="white"/>'
    return "\n".join([opening, background, *parts, "</svg>", ""])
