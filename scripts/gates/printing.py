"""The lines and tables that the command prints."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from statistics import median_low

from recording import Call, Launch
from rules import Codes, Reading, main_launch
from sass import NAMED_OPCODES, Loop
from shortfalls import Verdict

HEADINGS = [
    *("layer", "pass", "type", "kernel", "launches", "cubes", "scratch", "registers"),
    *("spills/stack", "inner loop", "shader", "misses"),
]
ALWAYS_SHOWN = ("LDG", "BAR")


def aligned(rows: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def size(byte_count: int) -> str:
    if byte_count >= 1 << 20:
        return f"{byte_count / (1 << 20):.1f}M"
    return f"{byte_count / (1 << 10):.1f}K" if byte_count else "0"


def mix(loop: Loop) -> str:
    """Global loads and barriers are always shown: a loop without them is not the whole cost."""
    count = loop.opcodes
    shown = [opcode for opcode in NAMED_OPCODES if count[opcode] or opcode in ALWAYS_SHOWN]
    share = "" if count["HMMA"] else f"{loop.percent}% "
    extent = f"{count.total()}" if loop.repeats else f"{count.total()} (no loop)"
    return f"{share}of {extent}: " + " ".join(f"{opcode} {count[opcode]}" for opcode in shown)


def call_row(call: Call, codes: Codes, misses: list[str]) -> list[str]:
    launch = main_launch(call, codes)
    code = codes[launch.shader]
    used = [codes[launch.shader] for launch in call.launches]
    return [
        call.layer,
        call.pass_name,
        call.precision,
        call.kernel,
        str(len(call.launches)),
        str(launch.cubes),
        size(call.scratch_bytes),
        str(code.registers),
        f"{max(code.spill_bytes for code in used)}/{max(code.stack_bytes for code in used)}",
        mix(code.loop) if call.product else "",
        code.stem,
        ",".join(misses),
    ]


def launch_line(launch: Launch, codes: Codes) -> str:
    shader = launch.shader
    code = codes[shader]
    return (
        f"{code.stem}: {'x'.join(map(str, launch.grid))} cubes of {shader.units} units, "
        f"{size(shader.shared_bytes)} shared, {launch.buffers} buffers, "
        f"{code.registers} registers, spills/stack {code.spill_bytes}/{code.stack_bytes}, "
        f"{mix(code.loop)}"
    )


def details(call: Call, codes: Codes) -> Iterator[str]:
    yield from call.operators
    if product := call.product:
        yield f"{product.kind}, {product.flops / 1e9:.2f} GFLOP, {product.tiles} tiles"
    yield (
        f"allocates {', '.join(map(size, call.allocations))}; packs {size(call.packed_bytes)}; "
        f"{call.uploads} uploads, {call.read_backs} read-backs"
    )
    yield from (launch_line(launch, codes) for launch in call.launches)


def call_rows(calls: list[Call], codes: Codes, readings: list[Reading]) -> list[list[str]]:
    misses = defaultdict(list)
    for key in (reading.key for reading in readings if not reading.passes):
        misses[key.layer, key.pass_name, key.precision].append(key.gate)
    return [call_row(c, codes, misses[c.layer, c.pass_name, c.precision]) for c in calls]


def calls_table(calls: list[Call], codes: Codes, readings: list[Reading], verbose: bool) -> str:
    heading, *table = aligned([HEADINGS, *call_rows(calls, codes, readings)]).splitlines()
    lines = [heading]
    for call, line in zip(calls, table, strict=True):
        lines.append(line)
        if verbose:
            lines += (f"    {detail}" for detail in details(call, codes))
    return "\n".join(lines)


def gates_table(readings: list[Reading]) -> str:
    """For each gate and type, how many calls pass, and the range of their figures."""
    groups = defaultdict(list)
    for reading in readings:
        key = reading.key
        gate = f"{key.gate} >= {reading.limit}%" if key.gate == "multiply-adds" else key.gate
        groups[gate, key.precision].append(reading)
    rows = [["gate", "type", "met", "least", "median", "most"]]
    for (gate, precision), group in sorted(groups.items()):
        figures = [reading.figure for reading in group]
        met = f"{sum(reading.passes for reading in group)} of {len(group)}"
        spread = min(figures), median_low(figures), max(figures)
        rows.append([gate, precision, met, *map(str, spread)])
    return aligned(rows)


def products_table(calls: list[Call], codes: Codes, readings: list[Reading]) -> str:
    """A narrower table of the convolutions' passes, for publication."""
    left_out = ("scratch", "spills/stack", "shader")
    kept = [column for column, heading in enumerate(HEADINGS) if heading not in left_out]
    rows = [HEADINGS, *call_rows([call for call in calls if call.product], codes, readings)]
    return aligned([[row[column] for column in kept] for row in rows])


def totals(readings: list[Reading], verdict: Verdict) -> str:
    met = sum(reading.passes for reading in readings)
    return (
        f"{met} of {len(readings)} readings meet their gate; "
        f"{len(verdict.known)} known shortfalls; {len(verdict.failures)} failures"
    )
