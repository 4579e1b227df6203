"""The voxels that `convkit-bench --save-scans` writes, as the sparse peers take them."""

from __future__ import annotations

import torch
from safetensors.numpy import load_file
from torch import Tensor

from workloads import Sparse


def read_sites(path: str, workload: Sparse) -> Tensor:
    """`[voxels, 4]` in i32: the batch index, then x, y and z."""
    name = workload["scan"]
    key = f"{name}-{workload['voxels']}" if "voxels" in workload else name
    return torch.from_numpy(load_file(path)[key]).int()
