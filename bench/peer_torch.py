"""PyTorch on the dense workloads. Each pass counts in the faster of two memory formats."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import cast

import torch
from torch import Tensor
from torch.nn import functional

from machine import core_count
from worker import Timer, Times, fastest, median_ms, serve
from workloads import (
    COLUMN_OPS,
    Columns,
    Conv,
    Row,
    Workload,
    channels_first_shape,
    weight_shape,
)


@dataclass
class Variant:
    """One way to compute a workload. Training finds the gradient of every operand."""

    function: Callable[..., Tensor]
    operands: list[Tensor]


def conv_variants(conv: Conv) -> list[Variant]:
    convolve = getattr(functional, conv["op"])

    def layer(*operands: Tensor) -> Tensor:
        output: Tensor = convolve(
            *operands, stride=conv["stride"], padding=conv["padding"], groups=conv["groups"]
        )
        return output

    values = torch.randn(conv["input"])
    weight = torch.randn(weight_shape(conv))
    bias = [torch.randn(conv["out_channels"])] if conv.get("bias") else []
    channels_last = torch.channels_last if values.dim() == 4 else torch.channels_last_3d
    # `to` also sets the strides of axes of length 1, from which PyTorch tells the format.
    turned = [operand.to(memory_format=channels_last) for operand in (values, weight)]
    return [Variant(layer, [values, weight, *bias]), Variant(layer, [*turned, *bias])]


def row_variants(row: Row) -> list[Variant]:
    _, channels, steps = channels_first_shape(row)
    before, after = row["padding"]
    # Padding both sides alike and dropping the surplus is faster than a padded copy.
    padding = max(before, after)
    first = padding - before
    output_steps = before + steps + after + 1 - row["kernel"]

    def finish(padded: Tensor) -> Tensor:
        output = padded[..., first : first + output_steps]
        return functional.silu(output) if row.get("silu") else output

    def by_conv1d(values: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
        return finish(functional.conv1d(values, weight, bias, padding=padding, groups=channels))

    def by_conv2d(values: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
        padded = functional.conv2d(values, weight, bias, padding=(0, padding), groups=channels)
        return finish(padded)

    values = torch.randn(channels_first_shape(row))
    weight = torch.randn(channels, 1, row["kernel"])
    bias = [torch.randn(channels)] if row.get("bias") else []
    # Only images have a channels-last format.
    image = values.unsqueeze(2).contiguous(memory_format=torch.channels_last)
    return [
        Variant(by_conv1d, [values, weight, *bias]),
        Variant(by_conv2d, [image, weight.unsqueeze(2), *bias]),
    ]


def column_variants(columns: Columns) -> list[Variant]:
    if len(columns["kernel"]) != 2:
        return []  # PyTorch folds and unfolds only images.
    kernel = tuple(columns["kernel"])
    stride = tuple(columns["stride"])
    padding = tuple(columns["padding"])
    size = tuple(columns["image"][2:])

    def unfold(image: Tensor) -> Tensor:
        return functional.unfold(image, kernel, padding=padding, stride=stride)

    def fold(windows: Tensor) -> Tensor:
        return functional.fold(windows, size, kernel, padding=padding, stride=stride)

    image = torch.randn(columns["image"])
    if columns["op"] == "im2col":
        return [Variant(unfold, [image])]
    return [Variant(fold, [unfold(image)])]


def variants_of(workload: Workload) -> list[Variant]:
    if workload["op"] == "row_conv":
        return row_variants(cast(Row, workload))
    if workload["op"] in COLUMN_OPS:
        return column_variants(cast(Columns, workload))
    return conv_variants(cast(Conv, workload))


def time_variant(variant: Variant, timer: Timer = median_ms) -> Times:
    with torch.no_grad():
        forward = timer(lambda: variant.function(*variant.operands))
    leaves = [operand.detach().requires_grad_() for operand in variant.operands]
    output_grad = torch.randn_like(variant.function(*leaves))
    train = timer(lambda: torch.autograd.grad(variant.function(*leaves), leaves, output_grad))
    return {"forward": forward, "train": train}


def measure(workload: Workload) -> Times:
    variants = variants_of(workload)
    return fastest([time_variant(variant) for variant in variants]) if variants else {}


if __name__ == "__main__":
    torch.set_num_threads(core_count())
    serve(f"{torch.__version__} ({torch.backends.cpu.get_cpu_capability()})", measure)
