"""Trains the sparse U-Net of the segment-points example with MinkowskiEngine.

The folder holds classified LAS or LAZ files in metres. The first by name is for testing.
"""

from __future__ import annotations

import itertools
import math
import statistics
import time
from dataclasses import dataclass
from pathlib import Path

import laspy
import MinkowskiEngine as Minkowski
import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

import training

LEARNING_RATE = 5e-3
VOXEL_METRES = 0.5
# Voxels and heights start where this share of the points lies below.
ORIGIN_QUANTILE = 0.05
# Channels on the finer and the coarser side of each level.
LEVELS = [(16, 24), (24, 32), (32, 48)]


def unit(conv: nn.Module, channels: int) -> nn.Sequential:
    norm = Minkowski.MinkowskiBatchNorm(channels)
    return nn.Sequential(conv, norm, Minkowski.MinkowskiReLU(inplace=True))


def conv_unit(inputs: int, outputs: int, kernel: int) -> nn.Sequential:
    conv = Minkowski.MinkowskiConvolution(inputs, outputs, kernel_size=kernel, dimension=3)
    return unit(conv, outputs)


def up_unit(inputs: int, outputs: int) -> nn.Sequential:
    conv = Minkowski.MinkowskiConvolutionTranspose(
        inputs, outputs, kernel_size=2, stride=2, dimension=3
    )
    return unit(conv, outputs)


@dataclass
class Cloud:
    # `[points, 3]`, from the origin.
    offsets: Tensor
    # LAS codes.
    classes: Tensor


@dataclass
class Voxels:
    """Each voxel stands for its first point."""

    sites: Tensor
    # A 1, and the height in tens of metres.
    features: Tensor
    # LAS codes.
    classes: Tensor


class UNet:
    def __init__(self, classes: int) -> None:
        self.stem = conv_unit(2, 16, 5)
        self.pool = Minkowski.MinkowskiAvgPooling(kernel_size=2, stride=2, dimension=3)
        self.encode = [conv_unit(fine, coarse, 3) for fine, coarse in LEVELS]
        self.up = [up_unit(coarse, fine) for fine, coarse in reversed(LEVELS)]
        self.decode = [conv_unit(2 * fine, fine, 3) for fine, _ in reversed(LEVELS)]
        self.head = Minkowski.MinkowskiConvolution(16, classes, 1, bias=True, dimension=3)
        self.layers = nn.ModuleList([self.stem, *self.encode, *self.up, *self.decode, self.head])

    def forward(self, voxels: Voxels) -> Tensor:
        """From raw coordinates, so every kernel map is built anew."""
        x = self.stem(Minkowski.SparseTensor(voxels.features, voxels.sites))
        skips = []
        for encode in self.encode:
            skips.append(x)
            x = encode(self.pool(x))
        for up, decode in zip(self.up, self.decode):
            x = decode(Minkowski.cat(up(x), skips.pop()))
        logits: Tensor = self.head(x).F
        return logits


def read_cloud(path: Path) -> Cloud:
    points = laspy.read(path)
    offsets = points.xyz - np.quantile(points.xyz, ORIGIN_QUANTILE, axis=0)
    return Cloud(torch.tensor(offsets), torch.tensor(np.array(points.classification)).long())


def voxelise(cloud: Cloud, angle: float) -> Voxels:
    """After a turn about the vertical."""
    cos = math.cos(angle)
    sin = math.sin(angle)
    turn = torch.tensor([[cos, sin, 0], [-sin, cos, 0], [0, 0, 1]], dtype=torch.float64)
    cells = (cloud.offsets @ turn / VOXEL_METRES).floor().int()
    first = torch.from_numpy(np.unique(cells.numpy(), axis=0, return_index=True)[1])
    heights = cloud.offsets[first, 2].float() / 10
    return Voxels(
        sites=functional.pad(cells[first], [1, 0]),  # The batch index comes first.
        features=torch.stack([torch.ones_like(heights), heights], 1),
        classes=cloud.classes[first],
    )


def train(net: UNet, clouds: list[Cloud], codes: Tensor, steps: int) -> list[float]:
    """The seconds of each step."""
    optimizer = torch.optim.Adam(net.layers.parameters(), LEARNING_RATE)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, steps)
    step_seconds = []
    for cloud in itertools.islice(itertools.cycle(clouds), steps):
        voxels = voxelise(cloud, math.tau * float(torch.rand(())))
        truth = torch.searchsorted(codes, voxels.classes)
        start = time.perf_counter()
        optimizer.zero_grad()
        torch.autograd.backward(functional.cross_entropy(net.forward(voxels), truth))
        optimizer.step()
        schedule.step()
        step_seconds.append(time.perf_counter() - start)
    return step_seconds


def mean_iou(predicted: Tensor, truth: Tensor) -> float:
    """Over the classes that the truth or the prediction has."""
    scores = []
    for code in {*predicted.tolist(), *truth.tolist()}:
        both = (predicted == code) & (truth == code)
        either = (predicted == code) | (truth == code)
        scores.append(int(both.sum()) / int(either.sum()))
    return statistics.mean(scores)


def main() -> None:
    arguments = training.parse_arguments(__doc__, "steps")
    test_cloud, *clouds = map(read_cloud, training.data_files(arguments.data, (".las", ".laz")))
    codes = torch.tensor(sorted({code for cloud in clouds for code in cloud.classes.tolist()}))

    torch.manual_seed(arguments.seed)
    net = UNet(len(codes))
    step_seconds = train(net, clouds, codes, arguments.steps)

    net.layers.eval()
    test = voxelise(test_cloud, 0.0)
    with torch.no_grad():
        predicted = codes[net.forward(test).argmax(1)]
    scores = {"mean_iou": mean_iou(predicted, test.classes)}
    training.finish(step_seconds, scores, Minkowski.__version__, arguments.out)


if __name__ == "__main__":
    main()
