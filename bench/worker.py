"""What every peer for single layers shares: the timer, and the exchange with compare.py.

A peer prints its version as a line of JSON. It then answers each workload that it reads, also a
line of JSON, with the milliseconds of each pass. So Python starts only once for a whole run.
"""

from __future__ import annotations

import json
import os
import statistics
import sys
import time
from collections.abc import Callable
from typing import Any

# The same as in convkit-bench.
WARM_UP_CALLS = 2
LEAST_CALLS = 3
BUDGET_SECONDS = 0.4

# The milliseconds of each pass.
Times = dict[str, float]
# Gives the milliseconds of a call.
Timer = Callable[[Callable[[], object]], float]


def median_ms(call: Callable[[], object]) -> float:
    for _ in range(WARM_UP_CALLS):
        call()
    deadline = time.perf_counter() + BUDGET_SECONDS
    seconds: list[float] = []
    while len(seconds) < LEAST_CALLS or time.perf_counter() < deadline:
        start = time.perf_counter()
        call()
        seconds.append(time.perf_counter() - start)
    return statistics.median(seconds) * 1e3


def fastest(variants: list[Times]) -> Times:
    """Of each pass, the least time that any variant has."""
    return {name: min(times[name] for times in variants) for name in variants[0]}


def serve(version: str, measure: Callable[[Any], Times]) -> None:
    # Libraries print notices, which must not get among the answers.
    answers = os.fdopen(os.dup(sys.stdout.fileno()), "w")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    expect_large_blocks()
    print(json.dumps({"version": version}), file=answers, flush=True)
    for line in sys.stdin:
        times = measure(json.loads(line))
        wait_until_idle()
        print(json.dumps(times), file=answers, flush=True)


def expect_large_blocks() -> None:
    """glibc reuses blocks up to the largest size yet freed, at most 32 MiB, and maps the rest anew.

    Starting at that limit, as our kernels do, keeps a time independent of the layers before it.
    """
    bytearray((32 << 20) - (64 << 10))


def wait_until_idle() -> None:
    """A thread pool spins for a while after its last task, which would slow the next side."""
    pause = 0.02
    for _ in range(50):
        used_before = time.process_time()
        time.sleep(pause)
        if time.process_time() - used_before < pause / 10:
            return
