"""Times whole networks with several of our own programs, in turn."""

from __future__ import annotations

import argparse
import json
import sys
from pathlib import Path

import machine
import programs
from compare_networks import BUILT_IN, printed_lines
from programs import Command
from results import Results, Timing

# For each side, the name of a program and its options.
Sides = dict[str, list[str]]


def parse_arguments(description: str) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--networks", type=Path, default=BUILT_IN, metavar="FILE")
    programs.add_round_options(parser)
    return parser.parse_args()


def measure_one(name: str, group: str, sides: Sides, arguments: argparse.Namespace) -> list[Timing]:
    shared = ["--json", "--networks", str(arguments.networks), name]
    timings = {step: Timing(name, group, step, {}) for step in ("infer", "train")}
    for _ in range(arguments.rounds):
        for side, (program, *options) in sides.items():
            for line in printed_lines(Command([programs.ours(program), *shared, *options])):
                if line["name"] == name:
                    timings[line["pass"]].ms.setdefault(side, []).append(round(line["ms"], 2))
    return list(timings.values())


def measure(group: str, sides: Sides, arguments: argparse.Namespace) -> list[Timing]:
    results = Results.on_this_machine(None, {"backend": "flex"})
    machine.apply_cap(None)
    for network in json.loads(arguments.networks.read_text()):
        print(network["name"], file=sys.stderr)
        results.timings += measure_one(network["name"], group, sides, arguments)
        results.save(arguments.out)
    return results.timings
