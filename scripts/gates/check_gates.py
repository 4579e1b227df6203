"""Judges the GPU kernels without a GPU, and fails on a missed gate. See docs/gpu-gates.md."""

import argparse
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import machine_code
import printing
import recording
import rules
import shortfalls
import stored_figures
import toolkit
from recording import CHECKOUT, Call

BENCHMARK = [
    CHECKOUT / f"crates/convkit-bench/{name}.json" for name in ("workloads", "layers", "networks")
]
RESULTS = CHECKOUT / "bench/results/gates.txt"
TYPES = ("f32", "tf32", "f16", "bf16")
DEFAULT_TYPES = ["f32", "tf32", "f16"]
WEBGPU_TYPES = ("f32", "f16")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="scripts/check-gates", description=__doc__)
    add = parser.add_argument
    add("filters", nargs="*", metavar="FILTER", help="keep the layers whose name contains any")
    add("--pass", action="append", dest="passes", metavar="NAME", help="such as weight-grad")
    add("--type", action="append", choices=TYPES, help="may be repeated; default: all but bf16")
    add("--workloads", action="append", type=Path, metavar="FILE", help="other layers or networks")
    add("--no-webgpu", action="store_true", help="leave out the check of WebGPU's limits")
    add("--verbose", "-v", action="store_true", help="also print each call's shape and launches")
    add("--quiet", "-q", action="store_true", help="print only the totals and the failures")
    add("--keep", type=Path, metavar="DIR", help="copy each shader's .cu and .sass file there")
    add("--update", action="store_true", help="rewrite shortfalls.txt; in a whole run, all figures")
    add("--compile-all", action="store_true", help="take no shader's figures from figures.txt")
    add("--recorder", type=Path, metavar="FILE", help="a built convkit-gates; cargo is not run")
    add("--toolkit", type=Path, metavar="DIR", help="an installed CUDA 13, with bin, include, lib")
    add("--jobs", "-j", type=int, default=os.cpu_count(), help="programs at a time")
    arguments = parser.parse_args()
    arguments.type = list(dict.fromkeys(arguments.type or DEFAULT_TYPES))
    return arguments


def record_all(arguments: argparse.Namespace) -> tuple[list[Call], list[Call]]:
    """The calls on the H100, and those within WebGPU's limits."""
    program = (arguments.recorder or recording.build()).resolve()
    files = arguments.workloads or BENCHMARK
    selection = recording.Selection(files, arguments.filters, arguments.passes or [])
    types = arguments.type
    portable = [] if arguments.no_webgpu else [name for name in types if name in WEBGPU_TYPES]
    with ThreadPoolExecutor(arguments.jobs) as pool:
        h100, webgpu = (
            [pool.submit(recording.record, program, target, name, selection) for name in names]
            for target, names in (("h100", types), ("webgpu", portable))
        )
        return (
            [call for run in h100 for call in run.result()],
            [call for run in webgpu for call in run.result()],
        )


def find_codes(calls: list[Call], arguments: argparse.Namespace) -> rules.Codes:
    """Each shader's machine code, from the stored figures where they will do."""
    shaders = {launch.shader for call in calls for launch in call.launches}
    compiles_all = arguments.compile_all or arguments.keep or arguments.toolkit
    stored = {} if compiles_all else stored_figures.parse(stored_figures.FILE.read_text())
    held = sum(stored_figures.key_of(shader) in stored for shader in shaders)
    print(f"{stored_figures.FILE.name} gives {held} of {len(shaders)} shaders", file=sys.stderr)
    cuda = toolkit.Toolkit(arguments.toolkit) if arguments.toolkit else toolkit.from_pypi()
    wanted = stored_figures.to_compile(shaders, stored)
    compiled = machine_code.compile_all(cuda, wanted, arguments.jobs)
    return stored_figures.completed(compiled, shaders, stored)


def whole_types(arguments: argparse.Namespace) -> list[str]:
    """Those in which every gate is read on every layer of the benchmark."""
    is_partial = arguments.filters or arguments.passes or arguments.workloads or arguments.no_webgpu
    return [] if is_partial else list(arguments.type)


def publish(calls: list[Call], codes: rules.Codes, readings: list[rules.Reading]) -> None:
    parts = [
        f"From scripts/check-gates --update, with NVRTC {toolkit.NVRTC_VERSION} for "
        f"{toolkit.ARCHITECTURE}.\nThese are counts from machine code. Nothing was run or timed.",
        printing.gates_table(readings),
        printing.products_table(calls, codes, readings),
    ]
    RESULTS.write_text("\n\n".join(parts) + "\n")


def check(arguments: argparse.Namespace) -> bool:
    """Prints the figures, and tells whether the gates hold."""
    listed = shortfalls.parse(shortfalls.FILE.read_text())
    calls, webgpu_calls = record_all(arguments)
    if not calls:
        raise ValueError("no layer and pass is selected")
    codes = find_codes(calls, arguments)
    if arguments.keep:
        machine_code.copy_files(codes.values(), arguments.keep)

    readings = [reading for call in calls for reading in rules.on_h100(call, codes)]
    readings += [reading for call in webgpu_calls for reading in rules.on_webgpu(call)]
    verdict = shortfalls.judge(readings, listed, whole_types(arguments))
    if not arguments.quiet:
        print(printing.calls_table(calls, codes, readings, arguments.verbose), end="\n\n")
    print(printing.gates_table(readings), end="\n\n")
    print(*verdict.failures, printing.totals(readings, verdict), sep="\n")

    if arguments.update:
        shortfalls.FILE.write_text(shortfalls.text_of(shortfalls.updated(listed, verdict)))
        if whole_types(arguments) == DEFAULT_TYPES and not arguments.toolkit:
            publish(calls, codes, readings)
            stored_figures.FILE.write_text(stored_figures.text_of(codes))
    return arguments.update or not verdict.failures


def main() -> None:
    try:
        sys.exit(0 if check(parse_arguments()) else 1)
    except subprocess.CalledProcessError as error:
        sys.exit(f"{Path(error.cmd[0]).name} failed with status {error.returncode}")
    except (OSError, ValueError, toolkit.CompileError) as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
