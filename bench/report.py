#!/usr/bin/env python3
"""Prints result files as Markdown tables, and draws their chart. It measures nothing.

A cell is a side's best median in ms, followed for the other sides by their time over ours.
"""

from __future__ import annotations

import argparse
from pathlib import Path

import chart
import network_chart
import tables
from ratios import by_group
from results import OURS_22, WRAPPED, Results


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", type=Path, metavar="FILE")
    parser.add_argument("--chart", type=Path, metavar="SVG", help="where to write the chart")
    parser.add_argument("--network-chart", type=Path, metavar="SVG", help="the same for networks")
    parser.add_argument(
        "--leave-out",
        action="append",
        default=[],
        metavar="LAYER",
        help="keep an outlier out of the means; its row stays, and says so",
    )
    return parser.parse_args()


def sections(results: Results, left_out: frozenset[str]) -> list[str]:
    parts = [tables.conditions(results)]
    if any(WRAPPED in timing.ms for timing in results.timings):
        return [*parts, tables.wrapped_table(results.timings)]
    if any(OURS_22 in timing.ms for timing in results.timings):
        return [*parts, tables.fronts_table(results.timings)]
    if results.timings:
        parts.append(tables.summary(results.timings, left_out))
    for group, timings in by_group(results.timings).items():
        parts += [f"### {group}", tables.group_table(timings, left_out)]
    if results.training_runs:
        parts.append(tables.training_table(results.training_runs))
    return parts


def main() -> None:
    arguments = parse_arguments()
    files = [Results.load(path) for path in arguments.files]
    left_out = frozenset(arguments.leave_out)
    unknown = left_out - {timing.workload for results in files for timing in results.timings}
    if unknown:
        raise SystemExit(f"no result file has the layer {', '.join(sorted(unknown))}")

    for path, results in zip(arguments.files, files):
        print("\n\n".join([f"## {path.stem}", *sections(results, left_out)]), end="\n\n")
    charts = [(arguments.chart, chart.draw), (arguments.network_chart, network_chart.draw)]
    for path, draw in charts:
        try:
            if path:
                path.write_text(draw(files))
        except OSError as error:
            raise SystemExit(f"cannot write {path}: {error}") from error


if __name__ == "__main__":
    main()
