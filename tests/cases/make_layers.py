#!/usr/bin/env python3
"""Cases for the layers around a convolution, answered by PyTorch in f64. Usage: make_layers.py FOLDER SEED RANDOM_CASES_PER_OP"""
import sys
from random import Random
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from case_file import leaves, random, write_case
from make_dense import conv, geometry, random_window

ACTIVATIONS = {
    "identity": lambda x: x,
    "relu": F.relu,
    "relu6": F.relu6,
    "leaky_relu": lambda x: F.leaky_relu(x, 0.125),
    "silu": F.silu,
    "gelu": F.gelu,
    "hard_swish": F.hardswish,
}


def transposed(out: str, name: str, c_in: int, c_out: int, size: list[int], kernel: list[int], extra: list[int] | None = None, groups: int = 1, **window: Any) -> None:
    g, op = geometry(size, kernel, **window), f"conv_transpose{len(size)}d"
    extra = extra or [0] * len(size)
    t = leaves(input=random(2, c_in, *size), weight=random(c_in, c_out // groups, *kernel), bias=random(c_out))
    padding = [before for before, _ in g["padding"]]
    y = getattr(F, op)(t["input"], t["weight"], t["bias"], g["stride"], padding, extra, groups, g["dilation"])
    write_case(out, f"{op}-{name}", {"op": op, **g, "output_padding": extra, "groups": groups}, t, y)


def block(out: str, name: str, c_in: int, c_out: int, size: list[int], kernel: list[int], mode: str = "zeros", activation: str = "identity", residual: bool = False, groups: int = 1, **window: Any) -> None:
    g, op = geometry(size, kernel, **window), f"conv{len(size)}d"
    t = leaves(input=random(2, c_in, *size), weight=random(c_out, c_in // groups, *kernel), bias=random(c_out))
    x = F.pad(t["input"], [p for pair in reversed(g["padding"]) for p in pair], "constant" if mode == "zeros" else mode)
    y = getattr(F, op)(x, t["weight"], t["bias"], g["stride"], 0, g["dilation"], groups)
    if residual:
        t |= leaves(residual=random(*y.shape))
        y = y + t["residual"]
    spec = {"op": op, **g, "groups": groups, "padding_mode": mode, "activation": activation}
    write_case(out, f"{op}-{name}", spec, t, ACTIVATIONS[activation](y))


def pool(out: str, name: str, kind: str, channels: int, size: list[int], kernel: list[int], ceil_mode: bool = False, count_padding: bool = True, x: Tensor | None = None, **window: Any) -> None:
    g = geometry(size, kernel, **window)
    t = leaves(input=random(2, channels, *size) if x is None else x)
    spec = {"op": f"{kind}_pool", **g, "ceil_mode": ceil_mode}
    shape = (kernel, g["stride"], [before for before, _ in g["padding"]])
    if kind == "max":
        y = getattr(F, f"max_pool{len(size)}d")(t["input"], *shape, g["dilation"], ceil_mode)
    else:
        y = getattr(F, f"avg_pool{len(size)}d")(t["input"], *shape, ceil_mode, count_padding)
        spec["count_padding"] = count_padding
    if y.isfinite().all():  # A dilated window can miss the image altogether.
        write_case(out, f"{kind}_pool-{name}", spec, t, y)


def adaptive(out: str, name: str, channels: int, size: list[int], to: list[int]) -> None:
    t = leaves(input=random(2, channels, *size))
    y = getattr(F, f"adaptive_avg_pool{len(size)}d")(t["input"], to)
    write_case(out, f"adaptive_avg_pool-{name}", {"op": "adaptive_avg_pool", "size": to}, t, y)


def resize(out: str, name: str, channels: int, size: list[int], to: list[int], mode: str, align_corners: bool = False) -> None:
    t = leaves(input=random(2, channels, *size))
    if mode == "linear":
        y = F.interpolate(t["input"], to, mode=["linear", "bilinear", "trilinear"][len(size) - 1], align_corners=align_corners)
    else:
        # In whole numbers: PyTorch picks the source in f32, and can be one off where the quotient is exact.
        y, half = t["input"], int(mode == "nearest_exact")
        for axis, (n, m) in enumerate(zip(size, to), 2):
            y = y.index_select(axis, (2 * torch.arange(m) + half) * n // (2 * m))
    write_case(out, f"resize-{name}", {"op": "resize", "size": to, "mode": mode, "align_corners": align_corners}, t, y)


def norm(out: str, name: str, op: str, channels: int, size: list[int], activation: str, groups: int | None = None) -> None:
    t = leaves(input=(3 * random(2, channels, *size) + 1).float().double(), weight=random(channels), bias=random(channels))
    x, affine = t["input"], (t["weight"], t["bias"])
    spec = {"op": op, "epsilon": 1e-5, "activation": activation}
    if op == "channel_norm":
        y = F.layer_norm(x.movedim(1, -1), [channels], *affine).movedim(-1, 1)
    elif op == "instance_norm":
        y = F.instance_norm(x, None, None, *affine)
    elif op == "batch_norm":
        y = F.batch_norm(x, None, None, *affine, training=True)
    else:
        y, spec["groups"] = F.group_norm(x, groups, *affine), groups
    write_case(out, f"{op}-{name}", spec, t, ACTIVATIONS[activation](y))


def edge_cases(out: str) -> None:
    conv(out, "whisper-front", 1, 10, 17, [31], [3], stride=[2], padding=[1])
    conv(out, "wav2vec-stem", 2, 1, 9, [83], [10], stride=[5], bias=False)
    conv(out, "vocoder-dilated", 1, 6, 6, [70], [11], padding=[25], dilation=[5])
    transposed(out, "vocoder-up", 6, 3, [7], [16], stride=[8], padding=[4])
    transposed(out, "unet-up", 5, 3, [3, 4], [2, 2], stride=[2, 2])
    transposed(out, "gaps", 2, 2, [3, 2], [1, 2], [2, 1], stride=[3, 3])
    transposed(out, "dilated-groups", 4, 6, [3, 5], [3, 2], [1, 0], groups=2, stride=[2, 1], padding=[2, 1], dilation=[2, 3])
    for mode in ("reflect", "replicate", "circular"):
        block(out, f"{mode}-widest", 2, 3, [4], [7], mode, padding=[3])
        block(out, f"{mode}-uneven", 3, 4, [5, 6], [3, 3], mode, padding=[[2, 0], [1, 3]])
        block(out, f"{mode}-volume", 2, 2, [3, 4, 5], [3, 3, 3], mode, padding=[1, 1, 1])
    for activation in ACTIVATIONS:
        block(out, f"residual-{activation}", 5, 18, [6, 7], [3, 3], activation=activation, residual=True, padding=[1, 1])
    pool(out, "resnet-stem", "max", 3, [9, 10], [3, 3], stride=[2, 2], padding=[1, 1])
    pool(out, "all-negative", "max", 2, [4, 4], [3, 3], padding=[1, 1], x=(-random(2, 2, 4, 4).abs() - 0.5).float().double())
    pool(out, "ties-go-to-the-first", "max", 2, [4, 4, 4], [2, 2, 2], stride=[2, 2, 2], x=random(2, 2, 4, 4, 4).sign())
    for kind in ("max", "avg"):
        pool(out, "last-window-would-start-in-padding", kind, 2, [5], [2], True, stride=[2], padding=[1])
        pool(out, "last-window-overhangs", kind, 2, [6, 7], [3, 3], True, stride=[2, 3], padding=[1, 0])
    adaptive(out, "global", 5, [7, 7], [1, 1])
    adaptive(out, "grows", 2, [2, 3, 2], [3, 3, 5])
    resize(out, "one-output", 2, [4, 5], [1, 1], "linear", True)
    resize(out, "one-input", 2, [1, 1, 3], [2, 3, 6], "linear")
    resize(out, "unet-up", 3, [2, 3, 4], [4, 6, 8], "linear")


def random_cases(out: str, rng: Random, count: int) -> None:
    def sizes(rank: int, least: int = 1) -> list[int]:
        return [rng.randint(least, (30, 11, 6)[rank - 1]) for _ in range(rank)]

    for i in range(count):
        name, rank, groups = f"random-{i}", 1 + i % 3, rng.choice([1, 1, 2, 3])
        c_in, c_out, channels = groups * rng.randint(1, 6), groups * rng.randint(1, 6), rng.randint(1, 19 if rank < 3 else 4)
        activation = rng.choice(list(ACTIVATIONS))
        conv(out, name, 2, c_in, c_out, groups=groups, **random_window(rng, 1, 40, 9))
        w = random_window(rng, 1 + i % 2, 4, 4)
        w["padding"] = [rng.randint(0, d * (k - 1) // 2) for k, d in zip(w["kernel"], w["dilation"])]
        transposed(out, name, c_in, c_out, extra=[rng.randrange(s) for s in w["stride"]], groups=groups, **w)
        kernel = [rng.choice([1, 3, 3])] * rank
        mode = rng.choice(["zeros", "zeros", "reflect", "replicate", "circular"])
        block(out, f"block-{name}", c_in, c_out, sizes(rank, 3), kernel, mode, activation, i % 2 == 0, groups, padding=[k // 2 for k in kernel])
        w = random_window(rng, rank, (20, 7, 3)[rank - 1], 4 if rank < 3 else 3)
        w["padding"] = [rng.randint(0, k // 2) for k in w["kernel"]]
        w["size"] = [max(n, d * (k - 1) + 1) for n, k, d in zip(w["size"], w["kernel"], w["dilation"])]
        pool(out, name, "max", channels, ceil_mode=rng.random() < 0.5, **w)
        pool(out, name, "avg", channels, ceil_mode=rng.random() < 0.5, count_padding=rng.random() < 0.5, **w | {"dilation": None})
        adaptive(out, name, channels, sizes(rank), sizes(rank))
        resize(out, f"linear-{name}", channels, sizes(rank), sizes(rank), "linear", i % 2 == 0)
        resize(out, f"nearest-{name}", channels, sizes(rank), sizes(rank), ["nearest", "nearest_exact"][i % 2])
        op = ["instance_norm", "channel_norm", "group_norm", "batch_norm"][i % 4]
        norm(out, name, op, groups * rng.randint(3, 7), sizes(rank, 3), activation, groups)


if __name__ == "__main__":
    torch.manual_seed(int(sys.argv[2]))
    edge_cases(sys.argv[1])
    random_cases(sys.argv[1], Random(int(sys.argv[2])), int(sys.argv[3]))
