"""Where our programs and the peers' interpreters are, and the options of both comparisons."""

from __future__ import annotations

import argparse
import os
import shutil
import sys
from dataclasses import dataclass, field
from pathlib import Path

from machine import CAPS
from workloads import REPOSITORY

HERE = Path(__file__).resolve().parent


@dataclass
class Command:
    arguments: list[str]
    variables: dict[str, str] = field(default_factory=dict)

    def environment(self) -> dict[str, str]:
        return {**os.environ, **self.variables}


def ours(package: str) -> str:
    target = Path(os.environ.get("CARGO_TARGET_DIR", REPOSITORY / "target"))
    program = shutil.which(package, path=target / "release")
    if program is None:
        raise SystemExit(
            f"{target / 'release'} has no {package}; run `cargo build --release -p {package}`"
        )
    return program


def interpreter(variable: str, default: str | None = None) -> str:
    name = os.environ.get(variable, default)
    if name is None:
        raise SystemExit(f"set {variable} to the peer's Python; {HERE / 'README.md'} says how")
    if shutil.which(name) is None:
        raise SystemExit(f"{variable} is {name}, which is not a program")
    return name


def torch_peer(script: str, *arguments: str) -> Command:
    python = interpreter("TORCH_PYTHON", default=sys.executable)
    # Huge pages for large tensors, which our kernels ask for too.
    return Command([python, str(HERE / script), *arguments], {"THP_MEM_ALLOC_ENABLE": "1"})


def minkowski_peer(script: str, *arguments: str) -> Command:
    python = interpreter("MINKOWSKI_PYTHON")
    variables = {
        # MinkowskiEngine is faster when OpenBLAS leaves the cores to its own threads.
        "OPENBLAS_NUM_THREADS": "1",
    }
    return Command([python, str(HERE / script), *arguments], variables)


def positive(text: str) -> int:
    if not text.isdigit() or int(text) == 0:
        raise argparse.ArgumentTypeError(f"{text!r} is not a positive whole number")
    return int(text)


def add_round_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--out", type=Path, metavar="FILE", help="write the raw results as JSON")
    parser.add_argument("--rounds", type=positive, default=3, help="turns of each side (default 3)")


def add_shared_options(parser: argparse.ArgumentParser) -> None:
    add_round_options(parser)
    parser.add_argument("--backend", choices=["flex", "ndarray"], default="flex")
    parser.add_argument(
        "--isa",
        choices=list(CAPS),
        help="cap the instruction set of every side, and leave out those that have no cap",
    )
