"""The entries of a workload file, which convkit-bench and the peers both read."""

from __future__ import annotations

import json
from pathlib import Path
from typing import TypedDict

REPOSITORY = Path(__file__).resolve().parent.parent
BUILT_IN = REPOSITORY / "crates" / "convkit-bench" / "workloads.json"

CONV_OPS = ("conv2d", "conv3d", "conv_transpose3d")
COLUMN_OPS = ("im2col", "col2im")
DENSE_OPS = (*CONV_OPS, "row_conv", *COLUMN_OPS)
SPARSE_OPS = ("sparse_conv", "sparse_pool")


class Workload(TypedDict):
    name: str
    group: str
    op: str


class Optionals(TypedDict, total=False):
    bias: bool
    silu: bool
    voxels: int


class Conv(Workload, Optionals):
    input: list[int]
    out_channels: int
    kernel: list[int]
    stride: list[int]
    padding: list[int]
    groups: int


class Row(Workload, Optionals):
    input: list[int]
    feature_first: bool
    kernel: int
    padding: list[int]


class Columns(Workload):
    image: list[int]
    kernel: list[int]
    stride: list[int]
    padding: list[int]


class Sparse(Workload, Optionals):
    scan: str
    channels: int
    kernel: int
    stride: int


def load(path: Path) -> list[Workload]:
    try:
        workloads = json.loads(path.read_text())
    except (OSError, ValueError) as error:
        raise SystemExit(f"cannot read the workloads in {path}: {error}") from error
    if not isinstance(workloads, list):
        raise SystemExit(f"{path} is not a JSON list of workloads")
    for entry in workloads:
        if not isinstance(entry, dict) or not {"name", "group", "op"} <= entry.keys():
            raise SystemExit(f"{path}: a workload needs a name, a group and an op: {entry}")
    return workloads


def select(workloads: list[Workload], wanted: list[str]) -> list[Workload]:
    """Those that are wanted by name, by group, or as `dense` or `sparse`."""

    def labels(workload: Workload) -> set[str]:
        kind = "sparse" if workload["op"] in SPARSE_OPS else "dense"
        return {workload["name"], workload["group"], kind}

    for label in wanted:
        if not any(label in labels(workload) for workload in workloads):
            groups = ", ".join(sorted({workload["group"] for workload in workloads}))
            raise SystemExit(f"no workload or group is called {label!r}; the groups are {groups}")
    return [workload for workload in workloads if labels(workload) & set(wanted)]


def weight_shape(conv: Conv) -> list[int]:
    """In the layout that PyTorch and ONNX share."""
    in_channels = conv["input"][1]
    if conv["op"] == "conv_transpose3d":
        return [in_channels, conv["out_channels"] // conv["groups"], *conv["kernel"]]
    return [conv["out_channels"], in_channels // conv["groups"], *conv["kernel"]]


def channels_first_shape(row: Row) -> list[int]:
    """The input as `[batch, channels, steps]`."""
    batch, middle, last = row["input"]
    return [batch, middle, last] if row["feature_first"] else [batch, last, middle]
