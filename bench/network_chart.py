"""The times of whole networks as an SVG bar chart: ours, the fastest peer's and plain Burn's."""

from __future__ import annotations

from chart import INK, text
from ratios import PASS_TITLES, by_pass
from results import OURS, TITLES, Results, Timing
from tables import format_ms

PEERS = ("pytorch", "onnxruntime", "openvino")
OUR_COLOUR = "#0072b2"
PEER_COLOUR = "#e69f00"
BURN_COLOUR = "#999"
LABEL_WIDTH = 110
PANEL_WIDTH = 400
# Of the slower of ours and the fastest peer. A bar that would be far longer is cut off.
FULL_BAR = 170
LONGEST_BAR = 240
BAR_PITCH = 15
ROW_HEIGHT = 3 * BAR_PITCH + 12
TOP = 56


def bars(timing: Timing, left: int, top: int) -> list[str]:
    times = {side: min(rounds) for side, rounds in timing.ms.items()}
    peer = min((side for side in PEERS if side in times), key=times.__getitem__)
    scale = FULL_BAR / max(times[OURS], times[peer])
    colours = {OURS: OUR_COLOUR, peer: PEER_COLOUR, "burn": BURN_COLOUR}
    parts = []
    for row, side in enumerate(side for side in colours if side in times):
        y = top + row * BAR_PITCH
        length = round(min(times[side] * scale, LONGEST_BAR), 1)
        parts.append(
            f'<rect x="{left}" y="{y}" width="{length}" height="12" fill="{colours[side]}"/>'
        )
        if length == LONGEST_BAR:
            cut = f"M{left + length - 20} {y + 13}l6 -14"
            parts.append(f'<path d="{cut}" stroke="white" stroke-width="4"/>')
        label = f"{TITLES[side]} {format_ms(times[side])}"
        parts.append(text(left + length + 5, y + 10, "start", label, bold=side == OURS))
    return parts


def draw(files: list[Results]) -> str:
    results = next((file for file in files if any(map(is_network, file.timings))), None)
    if results is None:
        raise SystemExit("no file has a network, so nothing is drawn")
    passes = by_pass([timing for timing in results.timings if is_network(timing)])
    names = list(dict.fromkeys(t.workload for timings in passes.values() for t in timings))
    machine = f"{results.cores} cores with {results.instruction_set}"
    parts = [text(10, 18, "start", f"Milliseconds on {machine}. Shorter is faster.")]
    for row, name in enumerate(names):
        parts.append(text(10, TOP + row * ROW_HEIGHT + 25, "start", name))
    for column, (pass_name, timings) in enumerate(passes.items()):
        left = LABEL_WIDTH + column * PANEL_WIDTH
        parts.append(text(left, TOP - 12, "start", PASS_TITLES[pass_name], bold=True))
        for timing in timings:
            parts += bars(timing, left, TOP + names.index(timing.workload) * ROW_HEIGHT)
    opening = (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{LABEL_WIDTH + len(passes) * PANEL_WIDTH}"'
        f' height="{TOP + len(names) * ROW_HEIGHT}" font-family="sans-serif" font-size="12"'
        f' fill="{INK}">'
    )
    background = '<rect width="100%" height="100%" fill="white"/>'
    return "\n".join([opening, background, *parts, "</svg>", ""])


def is_network(timing: Timing) -> bool:
    return timing.group == "networks"
