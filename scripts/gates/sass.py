"""Reads nvdisasm's listing of a kernel: its loops, and its atomics."""

import re
from collections import Counter
from dataclasses import dataclass, field

LABEL = re.compile(r"(\.L_x_\d+):")
INSTRUCTION = re.compile(r"/\*[0-9a-f]+\*/\s+(@!?U?P\w+\s+)?([A-Z][A-Z0-9_]*)(\S*)\s*([^;]*);")
TARGET = re.compile(r"\.L_x_\d+")
# A long loop is left by a call to a label, which never returns.
JUMPS = ("BRA", "BRX", "CALL")
ENDS = ("EXIT", "RET")
# Where no instruction adds floats atomically, the compiler loops on a compare-and-swap.
FLOAT_ATOMIC = re.compile(r"\b(?:ATOM[GS]?|REDG?)(?:\.\w+)*\.(?:B?F16|F32|F64|CAS)")
# The gates and the tables tell only these apart.
NAMED_OPCODES = ("FFMA", "HMMA", "LDS", "LDSM", "STS", "LDG", "BAR")
OTHER = "other"


@dataclass
class Block:
    """Instructions that are entered only at the first, and left only at the last."""

    opcodes: list[str] = field(default_factory=list)
    targets: list[str] = field(default_factory=list)
    falls_through: bool = True


@dataclass(frozen=True)
class Loop:
    """An inner loop is counted once in the loop that holds it."""

    opcodes: Counter[str]
    # False for a whole kernel that has no loop with a multiply-add.
    repeats: bool = True

    @property
    def percent(self) -> int:
        """Of f32 multiply-adds among all its instructions, rounded down."""
        return 100 * self.opcodes["FFMA"] // self.opcodes.total()

    def summary(self) -> "Loop":
        """Counts as `OTHER` all that are not `NAMED_OPCODES`."""
        names = (name if name in NAMED_OPCODES else OTHER for name in self.opcodes.elements())
        return Loop(Counter(names), self.repeats)


def float_atomics(listing: str) -> int:
    return len(FLOAT_ATOMIC.findall(listing))


def multiply_adds(opcodes: Counter[str]) -> tuple[int, int]:
    """For comparisons, in which any product of matrices outweighs the scalar ones."""
    return opcodes["HMMA"], opcodes["FFMA"]


def inner_loop(listing: str) -> Loop:
    """The loop with the most multiply-adds outside the loops within it, or the whole kernel."""
    blocks, successors = control_flow(listing)
    reached = reachable(0, successors)
    loops = natural_loops({block: successors[block] for block in reached})

    def opcodes(numbers: set[int]) -> Counter[str]:
        return Counter(opcode for number in numbers for opcode in blocks[number].opcodes)

    def own_multiply_adds(loop: set[int]) -> tuple[int, int]:
        return multiply_adds(opcodes(loop.difference(*(inner for inner in loops if inner < loop))))

    busiest = max(loops, key=own_multiply_adds, default=set[int]())
    if any(own_multiply_adds(busiest)):
        return Loop(opcodes(busiest))
    return Loop(opcodes(reached), repeats=False)


def control_flow(listing: str) -> tuple[list[Block], dict[int, list[int]]]:
    """The blocks, and the numbers of those that can follow each."""
    blocks = [Block()]
    labels: dict[str, int] = {}
    for line in listing.splitlines():
        if label := LABEL.match(line):
            labels[label[1]] = len(blocks)
            blocks.append(Block())
        elif (instruction := INSTRUCTION.search(line)) and append(blocks[-1], instruction):
            blocks.append(Block())
    blocks[-1].falls_through = False
    successors = {
        number: [labels[target] for target in block.targets] + [number + 1] * block.falls_through
        for number, block in enumerate(blocks)
    }
    return blocks, successors


def append(block: Block, instruction: re.Match[str]) -> bool:
    """Adds an instruction, and tells whether it ends the block."""
    guard, opcode, modifiers, operands = instruction.groups()
    block.opcodes.append(opcode)
    block.targets = TARGET.findall(operands) if opcode in JUMPS else []
    if not block.targets and opcode not in ENDS:
        return False
    has_condition = ".DIV" in modifiers or re.match(r"!?U?P\d", operands)
    block.falls_through = bool(guard or has_condition)
    return True


def reachable(start: int, edges: dict[int, list[int]], barrier: int | None = None) -> set[int]:
    """The blocks that `edges` lead to from `start`, without going on from `barrier`."""
    found = {start}
    pending = [start]
    while pending:
        block = pending.pop()
        new = set() if block == barrier else set(edges[block]) - found
        found |= new
        pending += new
    return found


def natural_loops(successors: dict[int, list[int]]) -> list[set[int]]:
    """Each loop's blocks. A jump back from code that was only moved out of line makes no loop."""
    predecessors: dict[int, list[int]] = {block: [] for block in successors}
    for block, targets in successors.items():
        for target in targets:
            predecessors[target].append(block)
    loops = []
    for head, tails in predecessors.items():
        if len(tails) < 2:
            continue
        bodies = [reachable(tail, predecessors, barrier=head) for tail in tails]
        # A tail is in the loop if every path to it from the kernel's start passes the head.
        if bodies := [body for body in bodies if 0 not in body]:
            loops.append(set[int]().union(*bodies))
    return loops
