"""The misses that are known, and the verdict on a run's readings."""

from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

from rules import Key, Reading

FILE = Path(__file__).with_name("shortfalls.txt")
HEADER = """\
# The gates that a pass is known to miss. `scripts/check-gates` fails on a miss that is not here,
# on a figure that gets worse, and on an entry that is no longer needed.
# `--update` rewrites the entries and keeps the reasons. A new miss gets its kernel's name for one.
#
# [REASON]
# LAYER PASS TYPE GATE FIGURE
"""


@dataclass(frozen=True)
class Shortfall:
    figure: int
    reason: str


@dataclass
class Verdict:
    known: list[tuple[Reading, Shortfall]] = field(default_factory=list)
    unlisted: list[Reading] = field(default_factory=list)
    worse: list[tuple[Reading, Shortfall]] = field(default_factory=list)
    needless: list[Key] = field(default_factory=list)

    @property
    def failures(self) -> list[str]:
        return [
            *(f"missed: {reading}" for reading in self.unlisted),
            *(f"worse than the listed {entry.figure}: {reading}" for reading, entry in self.worse),
            *(f"listed, but not missed: {key}" for key in self.needless),
        ]


Listed = dict[Key, Shortfall]


def parse(text: str) -> Listed:
    entries = {}
    reason = None
    for number, line in enumerate(map(str.strip, text.splitlines()), 1):
        if not line or line.startswith("#"):
            continue
        if line.startswith("[") and line.endswith("]"):
            reason = line[1:-1]
            continue
        *words, figure = line.split()
        place = f"{FILE.name}:{number}"
        if len(words) != 4 or not figure.isdecimal():
            raise ValueError(f"{place}: expected [REASON], or LAYER PASS TYPE GATE FIGURE")
        if not reason:
            raise ValueError(f"{place}: no [REASON] comes before it")
        key = Key(*words)
        if key in entries:
            raise ValueError(f"{place}: {key} is listed twice")
        entries[key] = Shortfall(int(figure), reason)
    return entries


def text_of(listed: Listed) -> str:
    sections = defaultdict(list)
    for key, entry in listed.items():
        sections[entry.reason].append(f"{key} {entry.figure}\n")
    return HEADER + "".join(f"\n[{reason}]\n{''.join(lines)}" for reason, lines in sections.items())


def updated(listed: Listed, verdict: Verdict) -> Listed:
    """With the figures that were just read. Entries outside that run stay as they are."""
    entries = {key: entry for key, entry in listed.items() if key not in verdict.needless}
    for reading, entry in verdict.known + verdict.worse:
        entries[reading.key] = Shortfall(reading.figure, entry.reason)
    for reading in verdict.unlisted:
        entries[reading.key] = Shortfall(reading.figure, f"{reading.key.gate} in {reading.kernel}")
    return entries


def judge(readings: list[Reading], listed: Listed, whole: list[str]) -> Verdict:
    """`whole` has the types in which every layer was read, so that each entry needs a reading."""
    verdict = Verdict()
    misses = [reading for reading in readings if not reading.passes]
    for reading in misses:
        entry = listed.get(reading.key)
        if entry is None:
            verdict.unlisted.append(reading)
        elif reading.reaches(entry.figure):
            verdict.known.append((reading, entry))
        else:
            verdict.worse.append((reading, entry))
    read = {reading.key for reading in readings}
    missed = {reading.key for reading in misses}
    in_scope = (key for key in listed if key in read or key.precision in whole)
    verdict.needless = [key for key in in_scope if key not in missed]
    return verdict
