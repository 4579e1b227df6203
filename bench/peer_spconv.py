"""spconv on the forward pass of the sparse convolutions. Its argument is a file of scans."""

from __future__ import annotations

import sys
from collections.abc import Callable
from functools import partial
from importlib.metadata import version

import torch
from spconv.pytorch import SparseConv3d, SparseConvTensor, SparseModule, SubMConv3d
from torch import Tensor

from machine import core_count
from scans import read_sites
from worker import Times, median_ms, serve
from workloads import Sparse


def prepare(
    scans: str, workload: Sparse, like: Tensor
) -> tuple[SparseModule, Callable[[], SparseConvTensor]] | None:
    """The layer, and what makes its input without a map. Both have `like`'s device and type."""
    channels = workload["channels"]
    kernel = workload["kernel"]
    stride = workload["stride"]
    if stride == 1 and kernel % 2 == 1:
        layer = SubMConv3d(channels, channels, kernel, bias=False, indice_key="map")
    elif stride == kernel:
        layer = SparseConv3d(channels, channels, kernel, stride, bias=False, indice_key="map")
    else:
        return None  # With any other window, spconv has other output sites than ours.

    # spconv's grid starts at 0. Moving by whole strides keeps each voxel in its window.
    sites = read_sites(scans, workload)
    sites[:, 1:] -= sites[:, 1:].amin(0) // stride * stride
    grid = (sites[:, 1:].amax(0) + stride).tolist()
    batch = int(sites[:, 0].max()) + 1
    features = torch.randn(len(sites), channels).to(like)
    # Our sites start on the host too.
    return layer.to(like), lambda: SparseConvTensor(features, sites.to(like.device), grid, batch)


def measure(scans: str, workload: Sparse) -> Times:
    prepared = prepare(scans, workload, like=torch.empty(0))
    if prepared is None:
        return {}
    layer, from_coordinates = prepared
    with torch.no_grad():
        times = {"cold": median_ms(lambda: layer(from_coordinates()))}
        # Only a submanifold convolution can reuse a map, which its result carries.
        if workload["stride"] == 1:
            mapped = layer(from_coordinates())
            times["forward"] = median_ms(lambda: layer(mapped))
    return times


if __name__ == "__main__":
    torch.set_num_threads(core_count())
    serve(version("spconv"), partial(measure, sys.argv[1]))
