"""Builds and runs convkit-gates, which records what each call would launch."""

import json
import math
import re
import subprocess
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from canonical import canonical

CHECKOUT = Path(__file__).resolve().parents[2]
PROGRAM = "convkit-gates"


@dataclass(frozen=True)
class Shader:
    name: str
    source: str
    units: int
    # On CUDA, the padding between arrays changes with their random order.
    shared_bytes: int = field(compare=False)

    @property
    def kernel(self) -> str:
        """The name without the generic types that CubeCL appends."""
        return re.sub(r"(_[a-z]+_(b?f16|t?f32|[iu]32|\d+))+$", "", self.name)[:40]


@dataclass(frozen=True)
class Launch:
    shader: Shader
    grid: tuple[int, ...]
    buffers: int

    @property
    def cubes(self) -> int:
        return math.prod(self.grid)


@dataclass(frozen=True)
class Product:
    kind: str
    flops: float
    tiles: int


@dataclass(frozen=True)
class Call:
    layer: str
    pass_name: str
    precision: str
    launches: tuple[Launch, ...]
    product: Product | None = None
    is_norm: bool = False
    operators: tuple[str, ...] = ()
    kernel: str = ""
    scratch_bytes: int = 0
    packed_bytes: int = 0
    allocations: tuple[int, ...] = ()
    uploads: int = 0
    read_backs: int = 0


@dataclass(frozen=True)
class Selection:
    """Without any filter or pass, it has them all."""

    files: list[Path]
    filters: list[str]
    passes: list[str]


def build() -> Path:
    """The path of the built program."""
    # The workspace and a test give each crate the features that it has in `cargo test`, whose build
    # this shares. Burn is not compiled.
    targets = ["--workspace", "--bin", PROGRAM, "--test", "recorder"]
    command = ["cargo", "build", "--locked", "--message-format=json-render-diagnostics"]
    lines = subprocess.check_output([*command, *targets], cwd=CHECKOUT, text=True)
    artifacts = (json.loads(line) for line in lines.splitlines())
    programs = (Path(artifact.get("executable") or "") for artifact in artifacts)
    return next(program for program in programs if program.stem == PROGRAM)


def record(program: Path, target: str, precision: str, selection: Selection) -> list[Call]:
    options = [f"--target={target}", f"--precision={precision}"]
    options += [f"--filter={text}" for text in selection.filters]
    options += [f"--pass={name}" for name in selection.passes]
    report = json.loads(subprocess.check_output([program, *options, *selection.files]))
    shaders = [
        Shader(**{**shader, "source": canonical(shader["source"])}) for shader in report["shaders"]
    ]
    return [parse_call(call, precision, shaders) for call in report["calls"]]


def parse_call(call: dict[str, Any], precision: str, shaders: list[Shader]) -> Call:
    product = call["product"]
    return Call(
        layer=call["layer"],
        pass_name=call["pass"],
        precision=precision,
        launches=tuple(
            Launch(shaders[launch["shader"]], tuple(launch["cubes"]), launch["buffers"])
            for launch in call["launches"]
        ),
        product=product and Product(product["class"], product["flops"], product["tiles"]),
        is_norm=call["is_norm"],
        operators=tuple(call["operators"]),
        kernel="+".join(call["kernels"]),
        scratch_bytes=call["scratch_bytes"],
        packed_bytes=call["packed_bytes"],
        allocations=tuple(call["allocations"]),
        uploads=call["uploads"],
        read_backs=call["read_backs"],
    )
