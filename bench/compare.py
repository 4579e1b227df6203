#!/usr/bin/env python3
"""Times single layers in convkit-bench and its peers, in turn, and prints each side's best median.

A ratio is the other side's time over ours, so above 1 we are faster.
"""

from __future__ import annotations

import argparse
import sys
import tempfile
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path

import machine
import programs
import tables
import workloads
from results import OURS, TITLES, Results, Timing
from sides import PEERS, Bench, Side, Worker
from workloads import DENSE_OPS, SPARSE_OPS, Workload


@dataclass
class Entrant:
    name: str
    side: Side
    ops: tuple[str, ...]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "wanted", nargs="+", metavar="NAME", help="dense, sparse, a group or a layer"
    )
    programs.add_shared_options(parser)
    parser.add_argument(
        "--workloads", type=Path, default=workloads.BUILT_IN, metavar="FILE", help="other layers"
    )
    parser.add_argument("--scans", type=Path, metavar="FILE", help="instead of generated scans")
    parser.add_argument(
        "--peers", nargs="*", choices=list(PEERS), default=list(PEERS), help="default: all"
    )
    parser.add_argument("--burn", action="store_true", help="also time Burn's own operators")
    parser.add_argument("--gemm", action="store_true", help="also time ours without Winograd")
    parser.add_argument("--half", action="store_true", help="also time ours in f16 and bf16")
    return parser.parse_args()


def allowed(name: str, can_be_capped: bool, cap: str | None) -> bool:
    if cap is not None and not can_be_capped:
        print(f"{TITLES[name]} cannot be capped to {cap}, so it is left out", file=sys.stderr)
        return False
    return True


def our_entrants(bench: Bench, arguments: argparse.Namespace) -> list[Entrant]:
    entrants = [Entrant(OURS, bench, (*DENSE_OPS, *SPARSE_OPS))]
    if arguments.gemm:
        entrants.append(Entrant("convkit-gemm", bench.with_option("--gemm"), ("conv2d", "conv3d")))
    for half in ("f16", "bf16") if arguments.half else ():
        side = bench.with_option(f"--half={half}")
        entrants.append(Entrant(f"convkit-{half}", side, (*DENSE_OPS, *SPARSE_OPS)))
    if arguments.burn and allowed("burn", can_be_capped=False, cap=arguments.isa):
        entrants.append(Entrant("burn", bench.with_option("--burn"), DENSE_OPS))
    return entrants


def needed_peers(selected: list[Workload], arguments: argparse.Namespace) -> list[str]:
    ops = {workload["op"] for workload in selected}
    useful = [name for name in PEERS if name in arguments.peers and ops & set(PEERS[name].ops)]
    return [name for name in useful if allowed(name, PEERS[name].can_be_capped, arguments.isa)]


def alternate(entrants: list[Entrant], workload: Workload, rounds: int) -> list[Timing]:
    """The sides take turns, so that a slow spell of the machine meets them all."""
    by_pass: dict[str, dict[str, list[float]]] = {}
    for _ in range(rounds):
        for entrant in entrants:
            if workload["op"] in entrant.ops:
                for pass_name, ms in entrant.side.measure(workload).items():
                    by_side = by_pass.setdefault(pass_name, {})
                    by_side.setdefault(entrant.name, []).append(float(f"{ms:.4g}"))
    return [Timing(workload["name"], workload["group"], *entry) for entry in by_pass.items()]


def progress_line(timing: Timing) -> str:
    cells = [f"{TITLES[side]} {tables.time_cell(timing, (side,))}" for side in timing.ms]
    return f"{timing.workload:28} {timing.pass_name:10} " + " ".join(f"{c:26}" for c in cells)


def main() -> None:
    arguments = parse_arguments()
    selected = workloads.select(workloads.load(arguments.workloads), arguments.wanted)
    for workload in selected:
        if workload["op"] not in (*DENSE_OPS, *SPARSE_OPS):
            raise SystemExit(f"{workload['name']} has the unknown op {workload['op']!r}")
    results = Results.on_this_machine(arguments.isa, {"backend": arguments.backend})
    machine.apply_cap(arguments.isa)
    bench_arguments = [programs.ours("convkit-bench"), "--backend", arguments.backend]
    if arguments.scans:
        bench_arguments += ["--scans", str(arguments.scans)]

    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        bench = Bench(bench_arguments, folder)
        scans = str(folder / "scans.safetensors")
        if any(workload["op"] in SPARSE_OPS for workload in selected):
            bench.run(selected, "--save-scans", scans)
            results.settings["scans"] = arguments.scans.name if arguments.scans else "generated"

        entrants = our_entrants(bench, arguments)
        for name in needed_peers(selected, arguments):
            worker = stack.enter_context(closing(Worker(PEERS[name].command(scans))))
            entrants.append(Entrant(name, worker, PEERS[name].ops))
            results.versions[name] = worker.version

        for workload in selected:
            for timing in alternate(entrants, workload, arguments.rounds):
                print(progress_line(timing).rstrip(), flush=True)
                results.timings.append(timing)
            # After each layer, so that an interrupted run keeps what it has measured.
            results.save(arguments.out)
    print("\n" + tables.summary(results.timings))


if __name__ == "__main__":
    main()
