"""The processor that a run is measured on, and caps on its instruction set."""

from __future__ import annotations

import os
import platform
from pathlib import Path

# Each library reads its own variable and ignores the others.
CAPS = {
    "avx2": {
        "CONVKIT_MAX_ISA": "avx2",
        "ONEDNN_MAX_CPU_ISA": "AVX2",
        "ATEN_CPU_CAPABILITY": "avx2",
        "MKL_ENABLE_INSTRUCTIONS": "AVX2",
        "OPENBLAS_CORETYPE": "Haswell",
    }
}
# As Linux names them, the widest first.
INSTRUCTION_SETS = {"avx512f": "AVX-512", "avx2": "AVX2", "asimd": "NEON"}


def core_count() -> int:
    """The cores that this process may use, which is how many threads our kernels start."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def cpu_info(*keys: str) -> str:
    """The first entry of Linux's processor list that has one of these keys; empty if none does."""
    path = Path("/proc/cpuinfo")
    for line in path.read_text().splitlines() if path.exists() else []:
        key, _, value = line.partition(":")
        if key.strip() in keys:
            return value.strip()
    return ""


def processor() -> str:
    return cpu_info("model name") or platform.processor() or platform.machine()


def instruction_set(cap: str | None) -> str:
    flags = cpu_info("flags", "Features").split()
    if cap is None:
        names = (name for flag, name in INSTRUCTION_SETS.items() if flag in flags)
        return next(names, platform.machine())
    if cap not in flags:
        raise SystemExit(f"--isa {cap} needs a processor that has {cap}")
    return INSTRUCTION_SETS[cap]


def apply_cap(cap: str | None) -> None:
    """Sets it for every program started later. A stray one would falsify the recorded set."""
    for variables in CAPS.values():
        for name in variables:
            if cap is None and name in os.environ:
                raise SystemExit(f"{name} is set; unset it, or use --isa to cap every side alike")
    if cap is not None:
        os.environ.update(CAPS[cap])
