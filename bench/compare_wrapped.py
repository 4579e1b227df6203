#!/usr/bin/env python3
"""Times networks in Burn's layers on Flex and on Convkit<Flex>, and in our layers, in turn."""

from __future__ import annotations

import argparse
import json
import sys
from pathlib import Path

import machine
import programs
import tables
from compare_networks import BUILT_IN, printed_lines
from programs import Command
from results import OURS, WRAPPED, Results, Timing

SIDES = {"burn": ["--burn"], WRAPPED: ["--wrapped"], OURS: []}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--networks", type=Path, default=BUILT_IN, metavar="FILE")
    programs.add_round_options(parser)
    return parser.parse_args()


def measure(name: str, file: Path, rounds: int) -> list[Timing]:
    bench = [programs.ours("convkit-bench"), "--json", "--networks", str(file), name]
    timings = {step: Timing(name, "unedited", step, {}) for step in ("infer", "train")}
    for _ in range(rounds):
        for side, options in SIDES.items():
            for line in printed_lines(Command(bench + options)):
                if line["name"] == name:
                    timings[line["pass"]].ms.setdefault(side, []).append(round(line["ms"], 2))
    return list(timings.values())


def main() -> None:
    arguments = parse_arguments()
    results = Results.on_this_machine(None, {"backend": "flex"})
    machine.apply_cap(None)
    for network in json.loads(arguments.networks.read_text()):
        print(network["name"], file=sys.stderr)
        results.timings += measure(network["name"], arguments.networks, arguments.rounds)
        results.save(arguments.out)
    print(tables.wrapped_table(results.timings))


if __name__ == "__main__":
    main()
