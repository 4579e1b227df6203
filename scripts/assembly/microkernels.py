"""The tile of each CPU microkernel, and whether its inner loops keep that tile in registers."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from listing import Function, Loop


@dataclass(frozen=True)
class InstructionSet:
    """`name` is that of its type in `convkit-cpu`. The patterns match instructions."""

    name: str
    registers: int
    multiply_add: str
    add: str
    vector_store: str
    stack_address: str


def x86(name: str, registers: int, vector: str) -> InstructionSet:
    return InstructionSet(
        name,
        registers,
        multiply_add=rf"vfn?madd\d+p[sd]\s.*%{vector}\d+$",
        add=rf"vaddp[sd]\s.*%{vector}\d+$",
        vector_store=r"vmov\w+\s+%[xyz]mm\d+, [^%]*\(",
        stack_address=r"\(%rsp\b",
    )


AVX2 = x86("Avx2", 16, "ymm")
AVX512 = x86("Avx512", 32, "zmm")
NEON = InstructionSet(
    "Neon",
    32,
    multiply_add=r"fml[as]\s+v\d+\.(4s|2d),",
    add=r"fadd\s+v\d+\.(4s|2d),",
    vector_store=r"(stu?r|stn?p)\s+q\d+|st1\s",
    stack_address=r"\[(sp|x29)\b",
)

# The multiply-adds in one step of each inner loop, most first, given the kernel's constants.
Tiles = Callable[[InstructionSet, list[int]], list[int]]


def panel_tiles(isa: InstructionSet, constants: list[int]) -> list[int]:
    [vectors] = constants
    full_rows = 8 if isa.registers >= 32 else 6
    return [full_rows * vectors, 4 * vectors]


def rectangle(_: InstructionSet, constants: list[int]) -> list[int]:
    rows, columns = constants
    return [rows * columns]


def fixed(*tiles: int) -> Tiles:
    return lambda _isa, _constants: list(tiles)


ROW_FILTER = fixed(32, 24, 16, 8)

# By how the name begins of the function that each is compiled into.
MICROKERNELS: dict[str, Tiles] = {
    r"microkernel::panel_tiles": panel_tiles,
    r"microkernel::window_tiles": rectangle,
    r"microkernel::lane_product": fixed(9),
    r"<conv::gemm::tile::Product<.*>::tiles": rectangle,
    r"conv::gemm::tile::multiply_column": fixed(8),
    r"conv::depthwise::tile::convolve_band": rectangle,
    r"<row::along_time::Worker<.*>::convolve": ROW_FILTER,
    r"<row::across_channels::Worker<.*>::convolve_tile": ROW_FILTER,
    r"<row::filter::Filter>::long_tile": ROW_FILTER,
    r"<row::lines::Convolver<.*>::convolve": ROW_FILTER,
    r"<row::backward::Worker<.*>::write_input_grad": ROW_FILTER,
    r"<row::backward::Worker<.*>::add_parameter_grads": ROW_FILTER,
}
# A sum pool's factor is mostly 1, and the compiler then makes each multiply-add an addition.
POOL = r"sparse::pooling::reduce_rows<.*sum::Sum"
POOL_TILES = [8, 4, 2, 1]
# These keep no sums from one step to the next, and store a result in each.
TRANSFORMS = r"conv::winograd::lines::apply"
# Its steps may be unrolled into the loop that stores its tiles, so it is checked as those are.
POINT_PRODUCTS = r"conv::winograd::tile::multiply"
# These hold no tile: they pass through memory, and store as they go.
STREAMS = (
    r"<?(activation|conv::epilogue|conv::results|finish|glu|norm|resample|row::few_taps)::"
    r"|<conv::depthwise::plan::Worker<.*>::convolve_plane"
    r"|<conv::direct::position_lanes::PositionLanes as .*>::store"
)
# What a demangled name says beyond the function and its parameters.
NOISE = r"convkit_cpu\[\w+\]::(simd::(x86|neon|vectors)::|index::)?|: usize|::\{closure#\d+\}"


def count(pattern: str, instructions: list[str]) -> int:
    return sum(1 for instruction in instructions if re.match(pattern, instruction))


def inner_loops(arithmetic: str, loops: list[Loop]) -> Iterator[Loop]:
    """The innermost of those that hold an instruction that matches `arithmetic`."""
    for loop in loops:
        within = list(inner_loops(arithmetic, loop.inner))
        if within:
            yield from within
        elif count(arithmetic, loop.instructions):
            yield loop


def tile_faults(
    isa: InstructionSet, kernel: Function, tiles: list[int], arithmetic: str
) -> Iterator[str]:
    loops = list(inner_loops(arithmetic, kernel.loops()))
    found = sorted((count(arithmetic, loop.instructions) for loop in loops), reverse=True)
    # The compiler may unroll a loop further, or copy it, so there may be more than the tiles need.
    if (
        len(found) < len(tiles)
        or any(held < tile for held, tile in zip(found, tiles, strict=False))
        or found[-1] < tiles[-1]
    ):
        yield f"its inner loops hold {found} multiply-adds, but its tiles have {tiles}"
    if stores := sum(count(isa.vector_store, loop.instructions) for loop in loops):
        yield f"its inner loops spill: they hold {stores} vector store(s)"


def transform_faults(isa: InstructionSet, kernel: Function) -> Iterator[str]:
    loops = inner_loops(f"{isa.multiply_add}|{isa.add}", kernel.loops())
    spill = rf"(?={isa.vector_store}).*{isa.stack_address}"
    if stores := sum(count(spill, loop.instructions) for loop in loops):
        yield f"its inner loops spill: they hold {stores} vector store(s) to the stack"


def faults(isa: InstructionSet, kernel: Function) -> Iterator[str]:
    tiles = next(
        (tiles for start, tiles in MICROKERNELS.items() if re.match(start, kernel.name)), None
    )
    if tiles:
        constants = [int(constant) for constant in re.findall(r"\b\d+\b", kernel.name)]
        yield from tile_faults(isa, kernel, tiles(isa, constants), isa.multiply_add)
    elif re.match(POOL, kernel.name):
        yield from tile_faults(isa, kernel, POOL_TILES, f"{isa.multiply_add}|{isa.add}")
    elif re.match(f"{TRANSFORMS}|{POINT_PRODUCTS}", kernel.name):
        yield from transform_faults(isa, kernel)
    elif count(isa.multiply_add, kernel.lines) and not re.match(STREAMS, kernel.name):
        yield "it multiplies and adds, but microkernels.py does not list it"


def kernels_of(isa: InstructionSet, functions: list[Function]) -> list[Function]:
    """`Simd::vectorize` compiles each kernel by itself. They are returned under callers' names."""
    vectorized = re.compile(
        rf"<{isa.name}<f(32|64)> as Simd>::vectorize::enabled::<.*?, (?P<caller>.*)>$"
    )
    kernels = []
    for function in functions:
        if name := vectorized.match(re.sub(NOISE, "", function.name)):
            kernels.append(Function(name["caller"], function.lines))
    return kernels


def missing(kernels: list[Function]) -> list[str]:
    """A microkernel that was renamed must not drop out of the check unnoticed."""
    starts = [*MICROKERNELS, POOL, TRANSFORMS, POINT_PRODUCTS]
    return [
        start for start in starts if not any(re.match(start, kernel.name) for kernel in kernels)
    ]
