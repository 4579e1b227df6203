#!/usr/bin/env python3
"""Runs conformance on a GPU, then times layers and networks beside Burn, cuDNN, spconv and a copy.

It fails if a result is wrong or a target is missed. scripts/check-gpu builds our programs first.
"""

from __future__ import annotations

import argparse
import json
import sys
import tempfile
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import cast

import gpu_programs
import gpu_targets
import programs
from gpu_programs import Entry
from gpu_results import NETWORK, OURS, GpuResults
from sides import Worker
from workloads import BUILT_IN, DENSE_OPS, REPOSITORY, SPARSE_OPS, Workload

BENCHMARK = [BUILT_IN, BUILT_IN.with_name("layers.json"), BUILT_IN.with_name("networks.json")]
# Vulkan and Metal differ from `wgpu` in the features that the programs are built with.
BACKENDS = {"cuda": "cuda", "vulkan": "wgpu", "metal": "wgpu", "wgpu": "wgpu", "flex": "flex"}
PRECISION_OPTIONS = {"f32": [], "tf32": ["--tf32"], "f16": ["--half=f16"]}
SIDE_OPTIONS = {OURS: [], "burn": ["--burn"], "copy": ["--copy"]}
PEER_OPS = {"cudnn": (*DENSE_OPS, NETWORK), "spconv": ("sparse_conv",)}
OTHER_SIDES = ["burn", "copy", *PEER_OPS]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="scripts/check-gpu", description=__doc__)
    add = parser.add_argument
    add("backend", choices=list(BACKENDS), help="flex rehearses the whole run on the CPU")
    add("filters", nargs="*", metavar="FILTER", help="keep the workloads whose name contains any")
    add("--type", action="append", choices=list(PRECISION_OPTIONS), help="default: all there are")
    add("--beside", nargs="*", choices=OTHER_SIDES, default=OTHER_SIDES, help="default: all")
    add("--workloads", action="append", type=Path, metavar="FILE", help="other layers or networks")
    add("--scans", type=Path, metavar="FILE", help="instead of generated scans")
    add("--rounds", type=programs.positive, default=2, help="turns of each side (default 2)")
    add("--queue", type=programs.positive, default=10, help="calls between two waits (default 10)")
    add("--out", type=Path, metavar="FILE", help="default: bench/results/gpu/BACKEND.json")
    arguments = parser.parse_args()
    has_tf32 = arguments.backend == "cuda"
    if "tf32" in (arguments.type or []) and not has_tf32:
        parser.error("only the cuda backend has TF32")
    every_type = ["f32", "tf32", "f16"] if has_tf32 else ["f32", "f16"]
    arguments.type = list(dict.fromkeys(arguments.type or every_type))
    arguments.out = arguments.out or programs.HERE / "results" / "gpu" / f"{arguments.backend}.json"
    return arguments


def selected_entries(files: list[Path], filters: list[str]) -> list[Entry]:
    """Networks get an `op` too."""
    entries = []
    for file in files:
        try:
            entries += [{"op": NETWORK, **entry} for entry in json.loads(file.read_text())]
        except (OSError, ValueError, TypeError) as error:
            raise SystemExit(f"cannot read the workloads in {file}: {error}") from error
    if not all("name" in entry for entry in entries):
        raise SystemExit("a workload has no name")
    kept = [entry for entry in entries if any(text in entry["name"] for text in filters or [""])]
    if not kept:
        raise SystemExit(f"no workload's name contains any of {filters}")
    return kept


@dataclass
class Run:
    arguments: argparse.Namespace
    entries: list[Entry]
    folder: Path
    results: GpuResults

    def program(self, name: str) -> list[str]:
        return [programs.ours(name), f"--backend={BACKENDS[self.arguments.backend]}"]

    def conform(self, precision: str) -> None:
        """With rounded inputs, only convolutions can be held to PyTorch's answers."""
        is_exact = precision == "f32"
        for cases in ("dense", "layers", "sparse") if is_exact else ("dense", "sparse"):
            selection = [str(REPOSITORY / "tests" / "cases" / cases), "" if is_exact else "conv"]
            command = [*self.program("convkit-conformance"), f"--dtype={precision}", *selection]
            done = gpu_programs.run(command)
            if not done.stdout and is_exact:
                raise SystemExit(f"convkit-conformance cannot run on {self.arguments.backend}")
            *failed, total = done.stdout.splitlines() or ["did not run"]
            label = f"{cases} {precision}"
            self.results.card = gpu_programs.adapter_in(done.stderr) or self.results.card
            self.results.conformance[label] = total
            if done.returncode != 0:
                self.results.failures += [f"conformance, {label}: {x}" for x in failed or [total]]
            print(f"conformance, {label}: {total}", flush=True)

    def scan_options(self) -> list[str]:
        return [f"--scans={self.arguments.scans}"] if self.arguments.scans else []

    def save_scans(self) -> None:
        """So that spconv gets the voxels that we get."""
        sparse = [entry for entry in self.entries if entry["op"] in SPARSE_OPS]
        command = [*self.program("convkit-bench"), *self.scan_options()]
        command += [f"--save-scans={self.folder / 'scans'}", "--workloads"]
        if gpu_programs.measure_all(command, sparse, self.folder / "entries.json").failed:
            raise SystemExit("cannot make the scans of the sparse workloads")

    def time_bench(self, side: str, precision: str) -> None:
        command = [*self.program("convkit-bench"), "--json", f"--queue={self.arguments.queue}"]
        command += [*PRECISION_OPTIONS[precision], *SIDE_OPTIONS[side]]
        layers = [entry for entry in self.entries if entry["op"] != NETWORK]
        networks = [entry for entry in self.entries if entry["op"] == NETWORK and side != "copy"]
        problems = self.results.failures if side == OURS else self.results.gaps
        for options, entries in [
            ([*self.scan_options(), "--workloads"], layers),
            (["--networks"], networks),
        ]:
            file = self.folder / "entries.json"
            batch = gpu_programs.measure_all([*command, *options], entries, file)
            problems += [f"{side} fails on {name} in {precision}" for name in batch.failed]
            for entry in entries:
                times = batch.times.get(entry["name"], {})
                self.results.add(entry["name"], entry["op"], precision, side, times)

    def time_peer(self, peer: str, precision: str) -> None:
        entries = [entry for entry in self.entries if entry["op"] in PEER_OPS[peer]]
        if not entries:
            return
        device = "cpu" if self.arguments.backend == "flex" else "cuda"
        options = [f"--device={device}", f"--precision={precision}"]
        options += [f"--queue={self.arguments.queue}", f"--scans={self.folder / 'scans'}"]
        try:
            with closing(Worker(programs.torch_peer("peer_gpu.py", peer, *options))) as worker:
                self.results.versions[peer] = worker.version
                for entry in entries:
                    times = worker.measure(cast(Workload, entry))
                    self.results.add(entry["name"], entry["op"], precision, peer, times)
                    if not times:
                        self.results.gaps.append(f"{peer} lacks {entry['name']} in {precision}")
        except SystemExit as stop:
            self.results.gaps.append(f"{peer} in {precision}: {stop}")

    def sides(self, precision: str) -> list[str]:
        # On CUDA, Burn may round f32 factors to TF32, and has no switch to stop that.
        lacks_burn = self.arguments.backend == "cuda" and precision == "f32"
        return [OURS, *(s for s in self.arguments.beside if not (s == "burn" and lacks_burn))]

    def time_all(self) -> None:
        """The sides take turns. An interrupted run keeps what it has measured."""
        for round_number in range(1, self.arguments.rounds + 1):
            for precision in self.arguments.type:
                for side in self.sides(precision):
                    print(f"round {round_number}: {side} in {precision}", flush=True)
                    (self.time_peer if side in PEER_OPS else self.time_bench)(side, precision)
                    self.results.save(self.arguments.out)


def main() -> None:
    arguments = parse_arguments()
    entries = selected_entries(arguments.workloads or BENCHMARK, arguments.filters)
    scans = arguments.scans.name if arguments.scans else "generated"
    results = GpuResults(arguments.backend, arguments.queue, scans)
    arguments.out.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as folder:
        run = Run(arguments, entries, Path(folder), results)
        for precision in arguments.type:
            run.conform(precision)
        print(f"card: {results.card}", flush=True)
        results.save(arguments.out)
        run.save_scans()
        run.time_all()

    misses = list(gpu_targets.misses(results.figures))
    for kind, lines in [
        ("not run", results.gaps),
        ("missed", misses),
        ("FAILED", results.failures),
    ]:
        for line in dict.fromkeys(lines):
            print(f"{kind}: {line}")
    print(f"\n{results.card}\n\n{gpu_targets.table(results.figures)}\n\nwrote {arguments.out}")
    sys.exit(1 if misses or results.failures else 0)


if __name__ == "__main__":
    main()
