#!/usr/bin/env python3
"""Builds the CPU kernels' release assembly, and fails if a tile does not stay in registers.

Nothing is run, so any machine can check any target whose standard library its Rust has. It needs
binutils' c++filt.
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

from listing import functions
from microkernels import AVX2, AVX512, NEON, InstructionSet, faults, kernels_of, missing

TARGETS = {"x86_64-unknown-linux-gnu": [AVX2, AVX512], "aarch64-unknown-linux-gnu": [NEON]}
# Asking for assembly would otherwise make one unit, where a user's release build has 16.
FLAGS = ["--emit", "asm", "-C", "codegen-units=16", "-C", "symbol-mangling-version=v0"]


def build(checkout: Path, target: str, folder: Path) -> None:
    options = [
        "--locked",
        "--quiet",
        "--release",
        "--lib",
        "--package",
        "convkit-cpu",
        "--target",
        target,
    ]
    subprocess.run(
        ["cargo", "rustc", *options, "--target-dir", folder, "--", *FLAGS], cwd=checkout, check=True
    )


def demangled(folder: Path) -> str:
    listing = "".join(path.read_text() for path in sorted(folder.rglob("convkit_cpu-*.s")))
    return subprocess.run(
        ["c++filt"], input=listing, capture_output=True, text=True, check=True
    ).stdout


def check(listing: str, instruction_sets: list[InstructionSet]) -> bool:
    """Prints each fault, and tells whether there were none."""
    all_functions = functions(listing)
    passed = True
    for isa in instruction_sets:
        kernels = kernels_of(isa, all_functions)
        problems = [
            f"{kernel.name}: {fault}" for kernel in kernels for fault in faults(isa, kernel)
        ]
        problems += [f"no kernel's name begins as {start!r}" for start in missing(kernels)]
        print(f"{isa.name}: {len(kernels)} kernels, {len(problems)} faults")
        for problem in sorted(problems):
            print(f"  {problem}")
        passed &= not problems
    return passed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("target", choices=TARGETS)
    parser.add_argument(
        "--checkout",
        type=Path,
        default=Path(__file__).resolve().parents[2],
        help="another revision",
    )
    parser.add_argument(
        "--keep", type=Path, metavar="DIR", help="build in DIR, and leave the assembly there"
    )
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        folder = (arguments.keep or Path(temporary)).resolve() / arguments.target
        build(arguments.checkout, arguments.target, folder)
        sys.exit(0 if check(demangled(folder), TARGETS[arguments.target]) else 1)


if __name__ == "__main__":
    main()
