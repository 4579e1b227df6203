"""The sides of a comparison of layers: how each is started and asked for a time."""

from __future__ import annotations

import json
import subprocess
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from programs import Command, minkowski_peer, torch_peer
from worker import Times
from workloads import CONV_OPS, DENSE_OPS, SPARSE_OPS, Workload


class Side(Protocol):
    def measure(self, workload: Workload) -> Times:
        """Empty if this side does not have the operator."""


class Bench:
    """convkit-bench, which starts quickly enough to be run anew for each workload."""

    def __init__(self, arguments: list[str], folder: Path) -> None:
        self.arguments = arguments
        self.folder = folder

    def run(self, workloads: list[Workload], *options: str) -> str:
        # A file of its own selects exactly these; the program's filter matches parts of names.
        path = self.folder / "workloads.json"
        path.write_text(json.dumps(workloads))
        arguments = [*self.arguments, "--workloads", str(path), *options]
        done = subprocess.run(arguments, stdout=subprocess.PIPE, text=True, check=False)
        if done.returncode != 0:
            raise SystemExit(f"{arguments[0]} failed with status {done.returncode}")
        return done.stdout

    def with_option(self, option: str) -> Bench:
        return Bench([*self.arguments, option], self.folder)

    def measure(self, workload: Workload) -> Times:
        lines = map(json.loads, self.run([workload], "--json").splitlines())
        return {line["pass"]: line["ms"] for line in lines}


class Worker:
    """A peer's script, which stays running; worker.py is the other end."""

    def __init__(self, command: Command) -> None:
        self.script = Path(command.arguments[1]).name
        self.process = subprocess.Popen(
            command.arguments,
            env=command.environment(),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        self.version: str = self.answer("at its start")["version"]

    def answer(self, occasion: str) -> Any:
        assert self.process.stdout is not None
        for line in self.process.stdout:
            # A library may print a notice while it is imported.
            if line.startswith("{"):
                return json.loads(line)
        raise SystemExit(f"{self.script} failed {occasion}, with status {self.process.wait()}")

    def measure(self, workload: Workload) -> Times:
        print(json.dumps(workload), file=self.process.stdin, flush=True)
        times: Times = self.answer(f"on {workload['name']}")
        return times

    def close(self) -> None:
        self.process.terminate()
        self.process.wait()


@dataclass
class Peer:
    ops: tuple[str, ...]
    # From the path of the scans' file.
    command: Callable[[str], Command]
    can_be_capped: bool = True


PEERS = {
    "pytorch": Peer(DENSE_OPS, lambda _: torch_peer("peer_torch.py")),
    "onnxruntime": Peer(
        (*CONV_OPS, "row_conv"), lambda _: torch_peer("peer_onnx.py"), can_be_capped=False
    ),
    "minkowski": Peer(SPARSE_OPS, lambda scans: minkowski_peer("peer_minkowski.py", scans)),
    "spconv": Peer(("sparse_conv",), lambda scans: torch_peer("peer_spconv.py", scans)),
}
