"""Runs our programs on a GPU, where starting one takes seconds and a kernel may fail."""

from __future__ import annotations

import json
import re
import subprocess
import sys
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from worker import Times

Entry = dict[str, Any]


def run(arguments: list[str]) -> subprocess.CompletedProcess[str]:
    done = subprocess.run(arguments, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        print(done.stderr, end="", file=sys.stderr)
    return done


def adapter_in(messages: str) -> str | None:
    line = re.search(r"^adapter: (.*)", messages, re.MULTILINE)
    return line[1] if line else None


@dataclass
class Batch:
    """What convkit-bench measured of a list of workloads or networks."""

    times: dict[str, Times] = field(default_factory=dict)
    failed: list[str] = field(default_factory=list)


def measure_all(command: list[str], entries: list[Entry], file: Path) -> Batch:
    """In one process if it can. `command` ends in the option that takes the file of entries."""
    batch = Batch()

    def succeeds(part: list[Entry]) -> bool:
        file.write_text(json.dumps(part))
        done = run([*command, str(file)])
        for line in done.stdout.splitlines():
            if line.startswith("{"):
                timing = json.loads(line)
                batch.times.setdefault(timing["name"], {})[timing["pass"]] = timing["ms"]
        return done.returncode == 0

    pending = entries
    while pending and not succeeds(pending):
        # It failed in the last entry that it printed a time for, or in a later one.
        printed = [index for index, entry in enumerate(pending) if entry["name"] in batch.times]
        pending = pending[max(printed, default=0) :]
        while pending and succeeds(pending[:1]):
            pending = pending[1:]
        batch.failed += [entry["name"] for entry in pending[:1]]
        pending = pending[1:]
    return batch
