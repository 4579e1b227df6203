"""The file of raw results, which the comparisons write and report.py reads."""

from __future__ import annotations

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path

import machine

OURS = "convkit"
# Burn's layers on our backend.
WRAPPED = "wrapped"
OURS_22 = "convkit-22"
# Every side's name in a result file, and in print.
TITLES = {
    OURS: "Ours",
    "convkit-gemm": "Ours with Gemm",
    "convkit-f16": "Ours in f16",
    "convkit-bf16": "Ours in bf16",
    OURS_22: "Ours on Burn 0.22",
    "burn": "Burn",
    WRAPPED: "`Convkit<Flex>`",
    "pytorch": "PyTorch",
    "onnxruntime": "ONNX Runtime",
    "openvino": "OpenVINO",
    "minkowski": "MinkowskiEngine",
    "spconv": "spconv",
}


@dataclass
class Timing:
    """One pass of one layer."""

    workload: str
    group: str
    pass_name: str
    # For each side, the median of each round.
    ms: dict[str, list[float]]

    def best_ms(self, *sides: str) -> float | None:
        """Over the rounds of these sides: a shared machine only ever adds time."""
        return min((ms for side in sides for ms in self.ms.get(side, [])), default=None)


@dataclass
class TrainingRun:
    """One side's training of one example's network."""

    example: str
    side: str
    seed: int
    step_ms: float
    score_name: str
    score: float
    peak_mib: float


@dataclass
class Results:
    processor: str
    cores: int
    instruction_set: str
    # What else a repetition needs to know, such as the backend.
    settings: dict[str, str]
    versions: dict[str, str] = field(default_factory=dict)
    timings: list[Timing] = field(default_factory=list)
    training_runs: list[TrainingRun] = field(default_factory=list)

    @staticmethod
    def on_this_machine(cap: str | None, settings: dict[str, str]) -> Results:
        return Results(
            processor=machine.processor(),
            cores=machine.core_count(),
            instruction_set=machine.instruction_set(cap),
            settings=settings,
        )

    @staticmethod
    def load(path: Path) -> Results:
        try:
            fields = json.loads(path.read_text())
            fields["timings"] = [Timing(**entry) for entry in fields["timings"]]
            fields["training_runs"] = [TrainingRun(**entry) for entry in fields["training_runs"]]
            return Results(**fields)
        except (OSError, ValueError, TypeError, KeyError) as error:
            raise SystemExit(f"cannot read {path} as a result file: {error!r}") from error

    def save(self, path: Path | None) -> None:
        if path is None:
            return
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(self.to_json())
        except OSError as error:
            raise SystemExit(f"cannot write {path}: {error}") from error

    def to_json(self) -> str:
        """With one measurement a line, so that a new run gives a readable diff."""
        members = []
        for key, value in asdict(self).items():
            text = json.dumps(value)
            if isinstance(value, list) and value:
                text = "[\n" + ",\n".join(f"    {json.dumps(entry)}" for entry in value) + "\n  ]"
            members.append(f'  "{key}": {text}')
        return "{\n" + ",\n".join(members) + "\n}\n"
