"""Trains the 3D U-Net of the segment3d example with PyTorch, in the faster memory format.

The folder has one volume a NIfTI file in images/ and labels/. The last fifth is for testing.
Scans are taken whole and as they are, so they must fit in a patch and share one spacing.
"""

from __future__ import annotations

import math
import statistics
import time
from dataclasses import dataclass
from pathlib import Path

import torch
from nibabel.nifti1 import Nifti1Image
from torch import Tensor, nn
from torch.nn import functional

import training
from machine import core_count
from worker import median_ms

LEARNING_RATE = 2e-3
STEPS_AT_FULL_RATE = 200
LEAST_SHARE_OF_RATE = 0.25
RAREST_SHARE = 0.01
# The network halves each axis twice.
SIZE_UNIT = 4
FORMATS = {"standard": torch.contiguous_format, "channels last": torch.channels_last_3d}


def block(inputs: int, outputs: int) -> nn.Sequential:
    def unit(channels: int) -> list[nn.Module]:
        conv = nn.Conv3d(channels, outputs, 3, padding=1, bias=False)
        return [conv, nn.GroupNorm(4, outputs), nn.ReLU(inplace=True)]

    return nn.Sequential(*unit(inputs), *unit(outputs))


class UNet:
    def __init__(self, classes: int, memory_format: torch.memory_format) -> None:
        self.encode = [block(1, 16), block(32, 32)]
        self.down = [nn.Conv3d(16, 32, 2, stride=2), nn.Conv3d(32, 64, 2, stride=2)]
        self.bottom = block(64, 64)
        self.up = [nn.ConvTranspose3d(64, 32, 2, stride=2), nn.ConvTranspose3d(32, 16, 2, stride=2)]
        self.decode = [block(64, 32), block(32, 16)]
        self.head = nn.Conv3d(16, classes, 1)
        layers = [*self.encode, *self.down, self.bottom, *self.up, *self.decode, self.head]
        self.parameters = list(nn.ModuleList(layers).parameters())
        for parameter in self.parameters:
            if parameter.dim() == 5:
                parameter.data = parameter.data.to(memory_format=memory_format)

    def forward(self, x: Tensor) -> Tensor:
        skips = []
        for encode, down in zip(self.encode, self.down):
            skips.append(encode(x))
            x = down(skips[-1])
        x = self.bottom(x)
        for up, decode in zip(self.up, self.decode):
            x = decode(torch.cat([up(x), skips.pop()], 1))
        logits: Tensor = self.head(x)
        return logits


@dataclass
class Scan:
    # `[1, 1, x, y, z]`, standardised, and padded to multiples of `SIZE_UNIT`.
    image: Tensor
    # `[x, y, z]`, not padded.
    labels: Tensor

    def one_hot(self, classes: int) -> Tensor:
        """`[classes, voxels]`, with the padding as background."""
        return functional.one_hot(pad(self.labels).flatten(), classes).T.float().contiguous()


def pad(volume: Tensor) -> Tensor:
    amounts = [amount for size in reversed(volume.shape) for amount in (0, -size % SIZE_UNIT)]
    return functional.pad(volume, amounts)


def read_volume(path: Path) -> Tensor:
    if not path.is_file():
        raise SystemExit(f"{path} is missing")
    volume = torch.tensor(Nifti1Image.from_filename(path).get_fdata()).contiguous()
    if volume.dim() != 3:
        raise SystemExit(f"{path} has the shape {list(volume.shape)}; it must be one volume")
    return volume


def read_scans(folder: Path) -> list[Scan]:
    scans = []
    for path in training.data_files(folder / "images", (".nii", ".nii.gz")):
        image = read_volume(path)
        standardised = (image - image.mean()) / image.std()
        labels = read_volume(folder / "labels" / path.name)
        scans.append(Scan(pad(standardised).float()[None, None], labels.long()))
    return scans


def loss(logits: Tensor, truth: Tensor) -> Tensor:
    """Cross-entropy, plus one minus the mean soft Dice of the classes other than the background."""
    log_p = logits[0].flatten(1).log_softmax(0)
    cross_entropy = -(log_p * truth).sum() / truth.shape[1]
    p = log_p.exp()
    soft_dice = 2 * (p * truth).sum(1) / ((p + truth).sum(1) + 1e-6)
    return cross_entropy + 1 - soft_dice[1:].mean()


def faster_format(scan: Scan, classes: int) -> str:
    truth = scan.one_hot(classes)

    def step_ms(name: str) -> float:
        net = UNet(classes, FORMATS[name])
        return median_ms(
            lambda: torch.autograd.grad(loss(net.forward(scan.image), truth), net.parameters)
        )

    # Each is tried twice, in turn, so that one slow spell does not decide.
    return min([*FORMATS, *FORMATS], key=step_ms)


def expect_class_shares(net: UNet, scans: list[Scan], classes: int) -> None:
    counts = torch.cat([scan.labels.flatten() for scan in scans]).bincount(minlength=classes)
    assert net.head.bias is not None
    net.head.bias.data = (counts / counts.sum()).clamp(min=RAREST_SHARE).log()


def share_of_rate(step: int) -> float:
    return min(1.0, max(LEAST_SHARE_OF_RATE, math.sqrt(STEPS_AT_FULL_RATE / (step + 1))))


def train(net: UNet, scans: list[Scan], classes: int, epochs: int) -> list[float]:
    """The seconds of each step."""
    optimizer = torch.optim.Adam(net.parameters, LEARNING_RATE, fused=True)
    schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, share_of_rate)
    step_seconds = []
    for _ in range(epochs):
        for index in torch.randperm(len(scans)).tolist():
            truth = scans[index].one_hot(classes)
            start = time.perf_counter()
            optimizer.zero_grad()
            torch.autograd.backward(loss(net.forward(scans[index].image), truth))
            optimizer.step()
            step_seconds.append(time.perf_counter() - start)
            schedule.step()
    return step_seconds


def dice_scores(net: UNet, scan: Scan, classes: int) -> list[float]:
    """Of each class but the background, leaving out those that neither side has."""
    x, y, z = scan.labels.shape
    with torch.no_grad():
        predicted = net.forward(scan.image).argmax(1)[0, :x, :y, :z]
    scores = []
    for label in range(1, classes):
        guess = predicted == label
        truth = scan.labels == label
        total = int(guess.sum() + truth.sum())
        if total > 0:
            scores.append(2 * int((guess & truth).sum()) / total)
    return scores


def main() -> None:
    arguments = training.parse_arguments(__doc__, "epochs")
    torch.set_num_threads(core_count())
    scans = read_scans(arguments.data)
    classes = 1 + max(int(scan.labels.max()) for scan in scans)
    test_count = math.ceil(len(scans) / 5)
    memory_format = faster_format(scans[0], classes)

    torch.manual_seed(arguments.seed)
    net = UNet(classes, FORMATS[memory_format])
    expect_class_shares(net, scans[:-test_count], classes)
    step_seconds = train(net, scans[:-test_count], classes, arguments.epochs)
    dice = [score for scan in scans[-test_count:] for score in dice_scores(net, scan, classes)]
    version = f"{torch.__version__} ({torch.backends.cpu.get_cpu_capability()}, {memory_format})"
    training.finish(step_seconds, {"dice": statistics.mean(dice)}, version, arguments.out)


if __name__ == "__main__":
    main()
