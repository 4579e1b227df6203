"""The raw figures of a run on a GPU."""

from __future__ import annotations

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path

from worker import Times

OURS = "convkit"
# Stands for the `op` that a network does not have.
NETWORK = "network"


@dataclass
class Figure:
    workload: str
    op: str
    pass_name: str
    precision: str
    # Each side's median in each round.
    ms: dict[str, list[float]] = field(default_factory=dict)

    def speed_beside(self, side: str) -> float | None:
        """That side's best time over ours, so above 1 we are faster."""
        if side not in self.ms or OURS not in self.ms:
            return None
        return min(self.ms[side]) / min(self.ms[OURS])


@dataclass
class GpuResults:
    backend: str
    queue: int
    scans: str
    card: str = "unknown"
    versions: dict[str, str] = field(default_factory=dict)
    # The last line of each run of conformance.
    conformance: dict[str, str] = field(default_factory=dict)
    # What went wrong on our side.
    failures: list[str] = field(default_factory=list)
    # What another side could not run.
    gaps: list[str] = field(default_factory=list)
    figures: list[Figure] = field(default_factory=list)

    def add(self, workload: str, op: str, precision: str, side: str, times: Times) -> None:
        for pass_name, ms in times.items():
            figure = self.figure_like(Figure(workload, op, pass_name, precision))
            figure.ms.setdefault(side, []).append(float(f"{ms:.4g}"))

    def figure_like(self, new: Figure) -> Figure:
        for figure in self.figures:
            same_pass = (figure.workload, figure.pass_name) == (new.workload, new.pass_name)
            if same_pass and figure.precision == new.precision:
                return figure
        self.figures.append(new)
        return new

    def save(self, path: Path) -> None:
        """With a line for each figure."""
        fields = asdict(self)
        figures = ",\n".join(f"    {json.dumps(figure)}" for figure in fields.pop("figures"))
        lines = [f"  {json.dumps(key)}: {json.dumps(value)}," for key, value in fields.items()]
        path.write_text("\n".join(["{", *lines, '  "figures": [', figures, "  ]", "}", ""]))
