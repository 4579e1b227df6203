"""Each shader's machine code, compiled once and kept under a hash of its source."""

import hashlib
import os
import re
import shutil
import sys
from collections.abc import Iterable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import sass
from recording import Shader
from toolkit import CACHE, CompileError, Toolkit

FOLDER = CACHE / "machine-code"


@dataclass(frozen=True)
class MachineCode:
    # Of its .cu, .sass and .log files in FOLDER, or its key among the stored figures.
    stem: str
    registers: int
    spill_bytes: int
    stack_bytes: int
    float_atomics: int
    loop: sass.Loop


def parse(stem: str, log: str, listing: str) -> MachineCode:
    def largest(pattern: str) -> int:
        return max(map(int, re.findall(pattern, log)))

    return MachineCode(
        stem,
        registers=largest(r"Used (\d+) registers"),
        spill_bytes=largest(r"(\d+) bytes spill stores"),
        stack_bytes=largest(r"(\d+) bytes stack frame"),
        float_atomics=sass.float_atomics(listing),
        loop=sass.inner_loop(listing).summary(),
    )


def stem_of(toolkit: Toolkit, shader: Shader) -> str:
    digest = hashlib.sha256((toolkit.identity + shader.source).encode()).hexdigest()
    return f"{shader.kernel}-{digest[:12]}"


def write_whole(path: Path, text: str) -> None:
    """Another checkout may be reading the same cache."""
    unfinished = path.with_name(f"{path.name}.{os.getpid()}")
    unfinished.write_text(text)
    unfinished.replace(path)


def machine_code(toolkit: Toolkit, shader: Shader) -> MachineCode:
    stem = stem_of(toolkit, shader)
    source, log, listing = (FOLDER / f"{stem}.{extension}" for extension in ("cu", "log", "sass"))
    if not listing.exists():
        write_whole(source, shader.source)
        try:
            cubin, messages = toolkit.compile(shader.source)
        except CompileError as error:
            raise CompileError(f"NVRTC refuses {source}:\n{error}") from None
        write_whole(log, messages)
        write_whole(listing, toolkit.disassemble(cubin))
    return parse(stem, log.read_text(), listing.read_text())


def compile_all(
    toolkit: Toolkit, shaders: Iterable[Shader], jobs: int
) -> dict[Shader, MachineCode]:
    FOLDER.mkdir(parents=True, exist_ok=True)
    distinct = list(dict.fromkeys(shaders))
    new = sum(not (FOLDER / f"{stem_of(toolkit, shader)}.sass").exists() for shader in distinct)
    print(
        f"compiling {new} shaders, and finding {len(distinct) - new} in {FOLDER}", file=sys.stderr
    )
    with ProcessPoolExecutor(jobs) as pool:
        codes = pool.map(partial(machine_code, toolkit), distinct)
        return dict(zip(distinct, codes, strict=True))


def copy_files(codes: Iterable[MachineCode], folder: Path) -> None:
    """Their CUDA source and their listings, to be read."""
    folder.mkdir(parents=True, exist_ok=True)
    for code in codes:
        for extension in ("cu", "sass"):
            shutil.copy(FOLDER / f"{code.stem}.{extension}", folder)
