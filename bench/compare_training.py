#!/usr/bin/env python3
"""Trains an example's network with our program and with a peer, in turn.

Round N has seed N on both sides. Each side reports its median step, its test score and its peak
resident memory.
"""

from __future__ import annotations

import argparse
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import machine
import programs
import tables
from programs import Command
from results import OURS, TITLES, Results, TrainingRun

# What `keep_freed_memory()`, which our examples call, tells glibc.
KEEP_FREED_MEMORY = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(1 << 40)}


@dataclass
class Example:
    peer: str
    peer_command: Callable[[], Command]
    score_name: str
    # The option of both sides that sets the length of a run.
    length_option: str
    default_length: int


EXAMPLES = {
    "segment3d": Example(
        peer="pytorch",
        peer_command=lambda: programs.torch_peer("peer_unet3d.py"),
        score_name="dice",
        length_option="epochs",
        default_length=10,
    ),
    "segment-points": Example(
        peer="minkowski",
        peer_command=lambda: programs.minkowski_peer("peer_minkunet.py"),
        score_name="mean_iou",
        length_option="steps",
        default_length=200,
    ),
}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    examples = parser.add_subparsers(dest="example", required=True)
    for name, example in EXAMPLES.items():
        options = examples.add_parser(name, help=f"against {TITLES[example.peer]}")
        options.add_argument("--data", type=Path, required=True, metavar="DIR")
        options.add_argument(
            f"--{example.length_option}",
            dest="length",
            type=programs.positive,
            default=example.default_length,
            help="of each run (default %(default)s)",
        )
        programs.add_shared_options(options)
    return parser.parse_args()


def train(command: Command, options: list[str]) -> dict[str, Any]:
    """The program's summary.json, with its peak memory added."""
    with tempfile.TemporaryDirectory() as out:
        arguments = [*command.arguments, *options, "--out", out]
        process = subprocess.Popen(arguments, env=command.environment(), stdout=sys.stderr)
        # Unlike `wait`, this also tells what that one process used.
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode != 0:
            raise SystemExit(f"{' '.join(arguments)} failed with status {process.returncode}")
        summary = json.loads((Path(out) / "summary.json").read_text())
    peak_bytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return {**summary, "peak_mib": peak_bytes / (1 << 20)}


def main() -> None:
    arguments = parse_arguments()
    example = EXAMPLES[arguments.example]
    settings = {"backend": arguments.backend, example.length_option: str(arguments.length)}
    results = Results.on_this_machine(arguments.isa, settings)
    machine.apply_cap(arguments.isa)
    commands = {
        OURS: Command([programs.ours(arguments.example), "--backend", arguments.backend]),
        example.peer: example.peer_command(),
    }
    commands[example.peer].variables.update(KEEP_FREED_MEMORY)
    options = ["--data", str(arguments.data), f"--{example.length_option}", str(arguments.length)]

    for seed in range(arguments.rounds):
        for side, command in commands.items():
            print(f"{TITLES[side]}, seed {seed}", file=sys.stderr)
            summary = train(command, [*options, "--seed", str(seed)])
            if "version" in summary:
                results.versions[side] = summary["version"]
            run = TrainingRun(
                example=arguments.example,
                side=side,
                seed=seed,
                step_ms=round(summary["step_ms"], 2),
                score_name=example.score_name,
                score=round(summary[example.score_name], 4),
                peak_mib=round(summary["peak_mib"], 1),
            )
            results.training_runs.append(run)
            results.save(arguments.out)
    print(tables.training_table(results.training_runs))


if __name__ == "__main__":
    main()
