#!/usr/bin/env python3
"""Times whole networks with convkit-bench and with the peers, in turn.

With --check, it first has convkit-bench compare each network's output with PyTorch's.
"""

from __future__ import annotations

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import machine
import programs
import tables
from compare_training import KEEP_FREED_MEMORY
from programs import Command
from results import OURS, Results, Timing
from workloads import REPOSITORY

BUILT_IN = REPOSITORY / "crates" / "convkit-bench" / "networks.json"


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--networks", type=Path, default=BUILT_IN, metavar="FILE")
    parser.add_argument("--check", action="store_true", help="compare the outputs too")
    parser.add_argument("--burn", action="store_true", help="also time Burn's own layers, once")
    programs.add_shared_options(parser)
    arguments = parser.parse_args()
    if arguments.isa:
        parser.error("the inference engines have no cap, so --isa cannot be used")
    return arguments


def printed_lines(command: Command) -> list[dict[str, Any]]:
    done = subprocess.run(
        command.arguments, env=command.environment(), stdout=subprocess.PIPE, text=True, check=False
    )
    if done.returncode != 0:
        raise SystemExit(f"{' '.join(command.arguments)} failed with status {done.returncode}")
    return [json.loads(line) for line in done.stdout.splitlines() if line.startswith("{")]


def measure(name: str, arguments: argparse.Namespace, results: Results, weights: str) -> None:
    file = str(arguments.networks)
    ours = [programs.ours("convkit-bench"), "--json", "--backend", arguments.backend]
    ours += ["--networks", file, name]
    burn = printed_lines(Command([*ours, "--burn"])) if arguments.burn else []
    if arguments.check:
        printed_lines(programs.torch_peer("peer_networks.py", file, name, "--save", weights))
        ours += ["--weights", weights]
    peer = programs.torch_peer("peer_networks.py", file, name)
    peer.variables.update(KEEP_FREED_MEMORY)

    timings = {step: Timing(name, "networks", step, {}) for step in ("infer", "train")}
    for line in burn:
        if line["name"] == name:
            timings[line["pass"]].ms["burn"] = [round(line["ms"], 2)]
    for _ in range(arguments.rounds):
        for line in printed_lines(Command(ours)):
            if line["name"] == name:
                timings[line["pass"]].ms.setdefault(OURS, []).append(round(line["ms"], 2))
        [theirs] = printed_lines(peer)
        results.versions.update(theirs["versions"])
        for step, timing in timings.items():
            for side, ms in theirs[step].items():
                timing.ms.setdefault(side, []).append(round(ms, 2))
    results.timings += timings.values()


def main() -> None:
    arguments = parse_arguments()
    results = Results.on_this_machine(None, {"backend": arguments.backend})
    machine.apply_cap(None)
    with tempfile.TemporaryDirectory() as weights:
        for network in json.loads(arguments.networks.read_text()):
            print(network["name"], file=sys.stderr)
            measure(network["name"], arguments, results, weights)
            results.save(arguments.out)
    print(tables.group_table(results.timings))


if __name__ == "__main__":
    main()
