"""The speeds that the GPU kernels aim for, and how a run's figures compare."""

from __future__ import annotations

import statistics
from collections.abc import Iterator
from dataclasses import dataclass

from gpu_results import NETWORK, Figure
from workloads import CONV_OPS

PRODUCTS = (*CONV_OPS, NETWORK)
POOLS = ("max_pool", "avg_pool", "adaptive_avg_pool", "sparse_pool")
MEMORY_BOUND = ("row_conv", "col2im", *POOLS, "norm")


@dataclass(frozen=True)
class Target:
    title: str
    side: str
    # The least speed beside that side.
    least: float
    # None stands for all.
    ops: tuple[str, ...] | None = None
    precision: str | None = None

    def speeds(self, figures: list[Figure]) -> list[tuple[float, Figure]]:
        """Of the figures that it covers and that both sides have, the slowest first."""
        covered = (
            figure
            for figure in figures
            if (self.ops is None or figure.op in self.ops)
            and self.precision in (None, figure.precision)
        )
        pairs = ((figure.speed_beside(self.side), figure) for figure in covered)
        measured = [(speed, figure) for speed, figure in pairs if speed is not None]
        return sorted(measured, key=lambda pair: pair[0])


TARGETS = [
    Target("Never slower than Burn", "burn", 1.0),
    Target("Level with cuDNN in exact f32", "cudnn", 0.95, PRODUCTS, "f32"),
    Target("0.5x of cuDNN in f16", "cudnn", 0.5, PRODUCTS, "f16"),
    Target("0.8x of spconv", "spconv", 0.8),
    Target("60% of copy bandwidth", "copy", 0.6, MEMORY_BOUND),
]


def misses(figures: list[Figure]) -> Iterator[str]:
    for target in TARGETS:
        for speed, figure in target.speeds(figures):
            if speed < target.least:
                label = f"{figure.workload} {figure.pass_name} {figure.precision}"
                yield f"{label}: {speed:.2f}x of {target.side}, needs {target.least}"


def table(figures: list[Figure]) -> str:
    """A target without figures is not met; it is not measured."""
    lines = ["| Target | Met | Geometric mean | Worst |", "|---|---|---|---|"]
    for target in TARGETS:
        speeds = [speed for speed, _ in target.speeds(figures)]
        cells = ["not measured", "", ""]
        if speeds:
            met = sum(speed >= target.least for speed in speeds)
            mean = statistics.geometric_mean(speeds)
            cells = [f"{met} of {len(speeds)}", f"{mean:.2f}x", f"{speeds[0]:.2f}x"]
        lines.append(f"| {' | '.join([target.title, *cells])} |")
    return "\n".join(lines)
