"""Results as Markdown tables."""

from __future__ import annotations

import math
from statistics import geometric_mean

from ratios import (
    PASS_TITLES,
    RIVALS,
    Rival,
    by_group,
    by_pass,
    mean_ratio,
    ratio,
    ratios,
    rival_title,
)
from results import OURS, OURS_22, TITLES, WRAPPED, Results, Timing, TrainingRun

SCORE_TITLES = {"dice": "Dice", "mean_iou": "Mean IoU"}


def format_ms(ms: float) -> str:
    """Three significant digits, but never an exponent."""
    decimals = max(0, 2 - math.floor(math.log10(ms)))
    return f"{ms:,.{decimals}f}"


def format_ratio(value: float) -> str:
    return f"{value:.2f}x" if round(value, 2) < 2 else f"{value:.1f}x"


def markdown(header: list[str], rows: list[list[str]]) -> str:
    lines = ["| " + " | ".join(cells) + " |" for cells in [header, *rows]]
    lines.insert(1, "|---" * len(header) + "|")
    return "\n".join(lines)


def time_cell(timing: Timing, sides: Rival) -> str:
    """The milliseconds, and for another side than ours the ratio."""
    ms = timing.best_ms(*sides)
    if ms is None:
        return ""
    value = None if sides == (OURS,) else ratio(timing, sides)
    return format_ms(ms) if value is None else f"{format_ms(ms)} ({format_ratio(value)})"


def counted(timings: list[Timing], left_out: frozenset[str]) -> list[Timing]:
    return [timing for timing in timings if timing.workload not in left_out]


def group_table(timings: list[Timing], left_out: frozenset[str] = frozenset()) -> str:
    """A row for each layer. Each pass has our column, then one for each rival that ran it."""
    header = ["Layer"]
    rows = {timing.workload: [timing.workload] for timing in timings}
    means = ["Geometric mean"]
    for pass_name, members in by_pass(timings).items():
        by_layer = {timing.workload: timing for timing in members}
        for sides in [(OURS,), *(rival for rival in RIVALS if ratios(members, rival))]:
            is_ours = sides == (OURS,)
            header.append(f"{PASS_TITLES[pass_name]}: ours" if is_ours else rival_title(sides))
            for layer, row in rows.items():
                row.append(time_cell(by_layer[layer], sides) if layer in by_layer else "")
            mean = None if is_ours else mean_ratio(counted(members, left_out), sides)
            means.append("" if mean is None else f"**{format_ratio(mean)}**")
    for layer in left_out & rows.keys():
        rows[layer][0] += " (not in the mean)"
    return markdown(header, [*rows.values(), means])


def wrapped_table(timings: list[Timing]) -> str:
    return speed_up_table(timings, "`Flex`", {WRAPPED: TITLES[WRAPPED], OURS: "Our layers"})


def fronts_table(timings: list[Timing]) -> str:
    return speed_up_table(timings, "Burn 0.22", {OURS_22: "Ours on 0.22", OURS: "Ours on 0.21"})


def speed_up_table(timings: list[Timing], burn_title: str, titles: dict[str, str]) -> str:
    """A row for each network. Each pass has Burn's layers, and each side's speed-up over them."""
    header = ["Network"]
    rows = {timing.workload: [timing.workload] for timing in timings}
    means = ["Geometric mean"]
    for pass_name, members in by_pass(timings).items():
        header += [f"{PASS_TITLES[pass_name]}: {burn_title}", *titles.values()]
        speed_ups: dict[str, list[float]] = {side: [] for side in titles}
        for timing in members:
            burn_ms = min(timing.ms["burn"])
            rows[timing.workload].append(format_ms(burn_ms))
            for side, values in speed_ups.items():
                ms = min(timing.ms[side])
                values.append(burn_ms / ms)
                rows[timing.workload].append(f"{format_ms(ms)} ({format_ratio(values[-1])})")
        means += ["", *(f"**{format_ratio(geometric_mean(of))}**" for of in speed_ups.values())]
    return markdown(header, [*rows.values(), means])


def spread_cell(timings: list[Timing], rival: Rival) -> str:
    mean = mean_ratio(timings, rival)
    if mean is None:
        return ""
    values = ratios(timings, rival)
    return f"**{format_ratio(mean)}** ({format_ratio(min(values))} to {format_ratio(max(values))})"


def summary(timings: list[Timing], left_out: frozenset[str] = frozenset()) -> str:
    """For each group and rival, the geometric mean and the range of each pass's ratios."""
    pass_names = list(by_pass(timings))
    rows = []
    for group, members in by_group(counted(timings, left_out)).items():
        passes = by_pass(members)
        for rival in RIVALS:
            cells = [spread_cell(passes.get(name, []), rival) for name in pass_names]
            if any(cells):
                rows.append([group, rival_title(rival), *cells])
    return markdown(["Group", "Against", *(PASS_TITLES[name] for name in pass_names)], rows)


def training_table(runs: list[TrainingRun]) -> str:
    """A row for each side of one example, with its best median step and its highest peak."""
    our_ms = min(run.step_ms for run in runs if run.side == OURS)
    rows = []
    for side in dict.fromkeys(run.side for run in runs):
        own = [run for run in runs if run.side == side]
        ms = min(run.step_ms for run in own)
        step = format_ms(ms) if side == OURS else f"{format_ms(ms)} ({format_ratio(ms / our_ms)})"
        scores = ", ".join(f"{run.score:.3f}" for run in own)
        rows.append([TITLES[side], step, scores, f"{max(run.peak_mib for run in own):,.0f}"])
    score_title = SCORE_TITLES[runs[0].score_name]
    return markdown(
        [f"`{runs[0].example}`", "Step, ms", f"{score_title} by seed", "Peak MiB"], rows
    )


def conditions(results: Results) -> str:
    facts = [f"{results.processor}, {results.cores} cores, {results.instruction_set}"]
    facts += [f"{TITLES[side]} {version}" for side, version in results.versions.items()]
    facts += [f"{name}: {value}" for name, value in results.settings.items()]
    return "; ".join(facts) + "."
