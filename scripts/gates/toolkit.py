"""NVIDIA's compiler and disassembler. Neither needs a driver."""

import ctypes
import os
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

NVRTC_VERSION = "13.0.88"
PACKAGES = [
    f"nvidia-cuda-nvrtc=={NVRTC_VERSION}",
    "nvidia-cuda-runtime==13.0.96",
    "nvidia-cuda-crt==13.0.88",
    "nvidia-cuda-cccl==13.0.85",
    "nvidia-cuda-nvdisasm==13.5.76",
]
ARCHITECTURE = "sm_90a"
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "burn-convkit"
OPTIONS = [
    f"--gpu-architecture={ARCHITECTURE}",
    "--ptxas-options=--verbose",
    "--disable-warnings",
    # A result from NVRTC's own cache comes without the log.
    "--no-cache",
]


class CompileError(Exception):
    """Holds NVRTC's log."""


@dataclass(frozen=True)
class Toolkit:
    # Holds bin, include and lib.
    root: Path

    def library(self, name: str) -> Path:
        for path in sorted(self.root.glob(f"lib*/lib{name}.so.*")):
            return path
        raise FileNotFoundError(f"there is no lib{name} in {self.root}/lib")

    @property
    def identity(self) -> str:
        """Changes with the compiler, which itself does not tell its patch releases apart."""
        return f"{self.library('nvrtc').stat().st_size} {OPTIONS}"

    def compile(self, source: str) -> tuple[bytes, str]:
        """The machine code, and the log in which ptxas states registers, spills and stack."""
        ctypes.CDLL(str(self.library("nvrtc-builtins")), ctypes.RTLD_GLOBAL)
        nvrtc = ctypes.CDLL(str(self.library("nvrtc")))
        includes = [f"--include-path={self.root / name}" for name in ("include", "include/cccl")]
        options = [option.encode() for option in OPTIONS + includes]
        program = ctypes.c_void_p()
        if nvrtc.nvrtcCreateProgram(ctypes.byref(program), source.encode(), b"a.cu", 0, None, None):
            raise CompileError("NVRTC cannot create a program")
        try:
            array = (ctypes.c_char_p * len(options))(*options)
            failed = nvrtc.nvrtcCompileProgram(program, len(options), array)
            log = output(nvrtc, program, "ProgramLog").rstrip(b"\0").decode()
            if failed:
                raise CompileError(log)
            return output(nvrtc, program, "CUBIN"), log
        finally:
            nvrtc.nvrtcDestroyProgram(ctypes.byref(program))

    def disassemble(self, cubin: bytes) -> str:
        with tempfile.NamedTemporaryFile(suffix=".cubin") as file:
            Path(file.name).write_bytes(cubin)
            command = [str(self.root / "bin/nvdisasm"), "--print-code", file.name]
            return subprocess.check_output(command, text=True)


def output(nvrtc: ctypes.CDLL, program: ctypes.c_void_p, name: str) -> bytes:
    size = ctypes.c_size_t()
    nvrtc[f"nvrtcGet{name}Size"](program, ctypes.byref(size))
    buffer = ctypes.create_string_buffer(size.value)
    nvrtc[f"nvrtcGet{name}"](program, buffer)
    return buffer.raw


def from_pypi() -> Toolkit:
    """Installs the packages into the cache, unless they are there."""
    folder = CACHE / f"nvrtc-{NVRTC_VERSION}"
    if not folder.exists():
        print(f"installing NVRTC and nvdisasm into {folder}", file=sys.stderr)
        install(folder)
    return Toolkit(folder / "nvidia/cu13")


def install(folder: Path) -> None:
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent) as temporary:
        environment, packages = Path(temporary, "python"), Path(temporary, "packages")
        subprocess.run([sys.executable, "-m", "venv", environment], check=True)
        pip = [str(environment / "bin/pip"), "install", "--quiet", "--disable-pip-version-check"]
        subprocess.run([*pip, "--no-deps", f"--target={packages}", *PACKAGES], check=True)
        # An interrupted download must not look installed, and another run may have been faster.
        if not folder.exists():
            packages.rename(folder)
