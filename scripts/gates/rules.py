"""The gates, and the figure that a call reaches on each."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from machine_code import MachineCode
from recording import Call, Launch, Product, Shader
from sass import multiply_adds

Codes = Mapping[Shader, MachineCode]

MULTIPLY_ADD_PERCENT = {"dense": 80, "sparse": 65, "depthwise": 40, "row": 40}
ON_MATRIX_UNITS = ("dense", "sparse")
LARGE_FLOPS = 1e8
# Two for each multiprocessor of an H100.
FULL_GRID = 264
NORM_LAUNCHES = 2
WEBGPU_UNITS = 256
WEBGPU_SHARED_BYTES = 16 << 10
WEBGPU_BUFFERS = 8
WEBGPU_CUBES_PER_AXIS = 65_535


@dataclass(frozen=True)
class Key:
    layer: str
    pass_name: str
    precision: str
    gate: str

    def __str__(self) -> str:
        return f"{self.layer} {self.pass_name} {self.precision} {self.gate}"


@dataclass(frozen=True)
class Reading:
    key: Key
    figure: int
    limit: int
    is_floor: bool
    # As the plan names it.
    kernel: str

    def reaches(self, limit: int) -> bool:
        return self.figure >= limit if self.is_floor else self.figure <= limit

    @property
    def passes(self) -> bool:
        return self.reaches(self.limit)

    def __str__(self) -> str:
        return f"{self.key}: {self.figure}, needs {'>=' if self.is_floor else '<='} {self.limit}"


def key_of(call: Call, gate: str) -> Key:
    return Key(call.layer, call.pass_name, call.precision, gate)


def at_least(call: Call, gate: str, figure: int, limit: int) -> Reading:
    return Reading(key_of(call, gate), figure, limit, is_floor=True, kernel=call.kernel)


def at_most(call: Call, gate: str, figure: int, limit: int) -> Reading:
    return Reading(key_of(call, gate), figure, limit, is_floor=False, kernel=call.kernel)


def main_launch(call: Call, codes: Codes) -> Launch:
    """A product's launch with the most multiply-adds in its inner loop, or else the largest one."""

    def weight(launch: Launch) -> tuple[tuple[int, int], int]:
        loop = codes[launch.shader].loop
        return multiply_adds(loop.opcodes) if call.product else (0, 0), launch.cubes

    return max(call.launches, key=weight)


def on_h100(call: Call, codes: Codes) -> Iterator[Reading]:
    used = [codes[launch.shader] for launch in call.launches]
    yield at_most(call, "spills", max(code.spill_bytes for code in used), 0)
    yield at_most(call, "stack", max(code.stack_bytes for code in used), 0)
    yield at_most(call, "float-atomics", sum(code.float_atomics for code in used), 0)
    yield at_most(call, "read-backs", call.read_backs, 0)
    if call.is_norm:
        yield at_most(call, "norm-launches", len(call.launches), NORM_LAUNCHES)
    if call.product:
        yield from of_product(call, call.product, codes)


def of_product(call: Call, product: Product, codes: Codes) -> Iterator[Reading]:
    launch = main_launch(call, codes)
    loop = codes[launch.shader].loop
    if call.precision == "f32":
        yield at_least(call, "multiply-adds", loop.percent, MULTIPLY_ADD_PERCENT[product.kind])
    elif product.kind in ON_MATRIX_UNITS:
        yield at_least(call, "matrix-units", loop.opcodes["HMMA"], 1)
    if product.flops > LARGE_FLOPS:
        yield at_least(call, "cubes", launch.cubes, min(FULL_GRID, product.tiles))


def on_webgpu(call: Call) -> Iterator[Reading]:
    launches = call.launches
    units = max(launch.shader.units for launch in launches)
    shared_bytes = max(launch.shader.shared_bytes for launch in launches)
    buffers = max(launch.buffers for launch in launches)
    longest_axis = max(max(launch.grid) for launch in launches)
    yield at_most(call, "webgpu-units", units, WEBGPU_UNITS)
    yield at_most(call, "webgpu-shared-bytes", shared_bytes, WEBGPU_SHARED_BYTES)
    yield at_most(call, "webgpu-buffers", buffers, WEBGPU_BUFFERS)
    yield at_most(call, "webgpu-cubes-per-axis", longest_axis, WEBGPU_CUBES_PER_AXIS)
