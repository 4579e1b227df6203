"""MinkowskiEngine on the sparse workloads. Its argument is a file of scans."""

from __future__ import annotations

import sys
from functools import partial

import MinkowskiEngine
import torch
from torch import nn

from scans import read_sites
from worker import Times, median_ms, serve
from workloads import Sparse


def layer_of(workload: Sparse) -> nn.Module:
    window = {"kernel_size": workload["kernel"], "stride": workload["stride"], "dimension": 3}
    channels = workload["channels"]
    layer: nn.Module
    if workload["op"] == "sparse_pool":
        layer = MinkowskiEngine.MinkowskiAvgPooling(**window)
    else:
        layer = MinkowskiEngine.MinkowskiConvolution(channels, channels, **window)
    return layer


def measure(scans: str, workload: Sparse) -> Times:
    sites = read_sites(scans, workload)
    features = torch.randn(len(sites), workload["channels"], requires_grad=True)
    layer = layer_of(workload)

    def from_coordinates() -> MinkowskiEngine.SparseTensor:
        """With a coordinate manager of its own, which has no kernel map yet."""
        return MinkowskiEngine.SparseTensor(features, sites)

    mapped = from_coordinates()
    output_grad = torch.randn_like(layer(mapped).F)

    def train(tensor: MinkowskiEngine.SparseTensor) -> object:
        return torch.autograd.grad(layer(tensor).F, [tensor.F, *layer.parameters()], output_grad)

    times = {}
    with torch.no_grad():
        times["cold"] = median_ms(lambda: layer(from_coordinates()))
        times["forward"] = median_ms(lambda: layer(mapped))
    times["train"] = median_ms(lambda: train(mapped))
    times["cold-train"] = median_ms(lambda: train(from_coordinates()))
    return times


if __name__ == "__main__":
    serve(MinkowskiEngine.__version__, partial(measure, sys.argv[1]))
