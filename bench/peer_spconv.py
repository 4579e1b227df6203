"""spconv on the forward pass of the sparse convolutions. Its argument is a file of scans."""

from __future__ import annotations

import sys
from functools import partial
from importlib.metadata import version

import torch
from spconv.pytorch import SparseConv3d, SparseConvTensor, SubMConv3d

from machine import core_count
from scans import read_sites
from worker import Times, median_ms, serve
from workloads import Sparse


def measure(scans: str, workload: Sparse) -> Times:
    channels = workload["channels"]
    kernel = workload["kernel"]
    stride = workload["stride"]
    if stride == 1 and kernel % 2 == 1:
        layer = SubMConv3d(channels, channels, kernel, bias=False, indice_key="map")
    elif stride == kernel:
        layer = SparseConv3d(channels, channels, kernel, stride, bias=False, indice_key="map")
    else:
        return {}  # With any other window, spconv has other output sites than ours.

    # spconv's grid starts at 0. Moving by whole strides keeps each voxel in its window.
    sites = read_sites(scans, workload)
    sites[:, 1:] -= sites[:, 1:].amin(0) // stride * stride
    grid = (sites[:, 1:].amax(0) + stride).tolist()
    batch = int(sites[:, 0].max()) + 1
    features = torch.randn(len(sites), channels)

    def from_coordinates() -> SparseConvTensor:
        return SparseConvTensor(features, sites, grid, batch)

    with torch.no_grad():
        times = {"cold": median_ms(lambda: layer(from_coordinates()))}
        # Only a submanifold convolution can reuse a map, which its result carries.
        if stride == 1:
            mapped = layer(from_coordinates())
            times["forward"] = median_ms(lambda: layer(mapped))
    return times


if __name__ == "__main__":
    torch.set_num_threads(core_count())
    serve(version("spconv"), partial(measure, sys.argv[1]))
