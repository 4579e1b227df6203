"""Reads the functions of a demangled assembly listing, and finds their loops."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

# Of x86-64, then of AArch64.
JUMP = re.compile(r"(j\w+|b|b\.\w+|cbn?z|tbn?z)\s(.*\s)?(?P<target>\.LBB\w+)$")
NO_FALL_THROUGH = re.compile(r"(jmpq?|retq?|ud2|b|br|brk)(\s|$)")
INDIRECT_JUMP = re.compile(r"jmpq?\s+\*%|br\s")
JUMP_TABLE_ENTRY = re.compile(r"\.(long|quad|byte|hword|word)\s+\(?(?P<target>\.LBB\w+)")


@dataclass
class Block:
    """Instructions that run in sequence, and the blocks that may follow them."""

    instructions: list[str] = field(default_factory=list)
    successors: list[int] = field(default_factory=list)


@dataclass
class Loop:
    """The instructions include those of the loops within."""

    instructions: list[str]
    inner: list["Loop"]


@dataclass
class Function:
    """The lines are stripped, and end with the function's jump tables."""

    name: str
    lines: list[str]

    def loops(self) -> list[Loop]:
        blocks = basic_blocks(self.lines)
        return loops_among(blocks, set(range(len(blocks))))


def functions(listing: str) -> list[Function]:
    found: list[Function] = []
    for line in listing.splitlines():
        if line.endswith(":") and not line.startswith((".", "\t", " ")):
            found.append(Function(line.removesuffix(":"), []))
        elif found:
            found[-1].lines.append(line.strip())
    return found


def basic_blocks(lines: list[str]) -> list[Block]:
    blocks = [Block()]
    labels: dict[str, int] = {}
    for line in lines:
        if line.startswith(".LBB"):
            labels[line.removesuffix(":")] = len(blocks)
            blocks.append(Block())
        elif line and not line.startswith((".", "#", "/")):
            blocks[-1].instructions.append(line)
            if JUMP.match(line) or NO_FALL_THROUGH.match(line):
                blocks.append(Block())

    table = [labels[entry["target"]] for entry in map(JUMP_TABLE_ENTRY.match, lines) if entry]
    for number, block in enumerate(blocks[:-1]):
        last = block.instructions[-1] if block.instructions else ""
        if jump := JUMP.match(last):
            block.successors.append(labels[jump["target"]])
        if INDIRECT_JUMP.match(last):
            block.successors += table
        if not NO_FALL_THROUGH.match(last):
            block.successors.append(number + 1)
    return blocks


def loops_among(blocks: list[Block], members: set[int]) -> list[Loop]:
    """The blocks of a loop all reach each other. Without its entries, only inner loops remain."""
    loops = []
    for cycle in cycles(blocks, members):
        outside = (block for number, block in enumerate(blocks) if number not in cycle)
        entries = cycle.intersection(
            successor for block in outside for successor in block.successors
        )
        instructions = [line for number in sorted(cycle) for line in blocks[number].instructions]
        loops.append(Loop(instructions, loops_among(blocks, cycle - (entries or {min(cycle)}))))
    return loops


def cycles(blocks: list[Block], members: set[int]) -> Iterator[set[int]]:
    reach = {number: reachable(blocks, members, number) for number in members}
    seen: set[int] = set()
    for number in sorted(members):
        if number not in seen and number in reach[number]:
            cycle = {other for other in reach[number] if number in reach[other]}
            seen |= cycle
            yield cycle


def reachable(blocks: list[Block], members: set[int], start: int) -> set[int]:
    """In one step or more, without leaving `members`."""
    found: set[int] = set()
    pending = [start]
    while pending:
        fresh = members.intersection(blocks[pending.pop()].successors) - found
        found |= fresh
        pending += fresh
    return found
