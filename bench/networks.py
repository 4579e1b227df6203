"""The networks of a network file, in PyTorch. README.md describes the file."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from worker import Timer

Spec = dict[str, Any]

GROUPS = 8
CHANNELS_LAST = {4: [torch.channels_last], 5: [torch.channels_last_3d]}
ACTIVATIONS: dict[str | None, Callable[[Tensor], Tensor]] = {
    None: lambda x: x,
    "relu": functional.relu,
    "relu6": functional.relu6,
    "leaky_relu": lambda x: functional.leaky_relu(x, 0.125),
    "silu": functional.silu,
    "gelu": functional.gelu,
    "hard_swish": functional.hardswish,
}


class ChannelNorm(nn.LayerNorm):  # type: ignore[misc]
    def forward(self, x: Tensor) -> Tensor:
        last = x.dim() - 1
        return super().forward(x.movedim(1, last)).movedim(last, 1)


def norm_layer(kind: str | None, channels: int, axes: int) -> nn.Module:
    """Its parameters are moved off their defaults, so that a check would notice a lost one."""
    layers: dict[str | None, Callable[[], nn.Module]] = {
        None: nn.Identity,
        "batch": lambda: getattr(nn, f"BatchNorm{axes}d")(channels, momentum=1.0),
        "instance": lambda: getattr(nn, f"InstanceNorm{axes}d")(channels, affine=True),
        "group": lambda: nn.GroupNorm(GROUPS, channels),
        "channel": lambda: ChannelNorm(channels),
    }
    layer = layers[kind]()
    for parameter in layer.parameters():
        parameter.data += 0.1 * torch.randn_like(parameter)
    return layer


class Node(nn.Module):  # type: ignore[misc]
    def __init__(self, spec: Spec, inputs: list[int], axes: int) -> None:
        super().__init__()
        self.spec = spec
        self.axes = axes
        self.channels: int = spec.get("channels", sum(inputs) if spec["op"] == "cat" else inputs[0])
        kind = {"conv": "Conv", "conv_transpose": "ConvTranspose"}.get(spec["op"])
        if kind is not None:
            names = ("stride", "padding", "dilation", "groups", "bias")
            options = {name: spec[name] for name in names}
            layer = getattr(nn, f"{kind}{axes}d")
            self.conv = layer(inputs[0], self.channels, spec["kernel"], **options)
        self.norm = norm_layer(spec.get("norm"), self.channels, axes)

    def operate(self, x: Tensor, *others: Tensor) -> Tensor:
        spec = self.spec
        op = spec["op"]
        if op in ("conv", "conv_transpose"):
            return self.conv(x)
        if op == "max_pool":
            pool = getattr(functional, f"max_pool{self.axes}d")
            return pool(x, spec["kernel"], spec["stride"], spec["padding"])
        if op == "global_avg_pool":
            return getattr(functional, f"adaptive_avg_pool{self.axes}d")(x, 1)
        if op == "resize":
            linear = ["linear", "bilinear", "trilinear"][self.axes - 1]
            mode = linear if spec["mode"] == "linear" else spec["mode"].replace("_", "-")
            return functional.interpolate(x, scale_factor=spec["scale"], mode=mode)
        if op == "cat":
            return torch.cat([x, *others], 1)
        return sum(others, x) if op == "add" else x

    def forward(self, values: dict[int, Tensor]) -> Tensor:
        x = self.norm(self.operate(*(values[source] for source in self.spec["from"])))
        if "residual" in self.spec:
            x = x + values[self.spec["residual"]]
        return ACTIVATIONS[self.spec.get("activation")](x)


class Network(nn.Module):  # type: ignore[misc]
    def __init__(self, spec: Spec) -> None:
        super().__init__()
        self.nodes = nn.ModuleDict()
        self.last_reader: dict[int, int] = {}
        channels = [spec["input"][1]]
        for number, node_spec in enumerate(spec["nodes"], 1):
            inputs = [channels[source] for source in node_spec["from"]]
            node = Node(node_spec, inputs, len(spec["input"]) - 2)
            self.nodes[str(number)] = node
            channels.append(node.channels)
            for source in [*node_spec["from"], node_spec.get("residual")]:
                self.last_reader[source] = number

    def forward(self, x: Tensor) -> Tensor:
        values = {0: x}
        for number, node in enumerate(self.nodes.values(), 1):
            x = node(values)
            values = {key: value for key, value in values.items() if self.last_reader[key] > number}
            values[number] = x
        return x


def with_input(spec: Spec) -> tuple[Network, Tensor]:
    """The same network and input on every call, ready for inference."""
    torch.manual_seed(0)
    network = Network(spec)
    x = torch.randn(spec["input"])
    with torch.no_grad():
        # This sets the running moments, so that values keep their scale from layer to layer.
        network(torch.randn(2, *spec["input"][1:]))
    return network.eval(), x


def fastest_ms(network: Network, x: Tensor, trains: bool, timer: Timer) -> float:
    """Of one step, in the faster of the memory formats."""

    def step() -> None:
        y = network(x)
        if trains:
            torch.autograd.grad(y, list(network.parameters()), torch.ones_like(y))

    times = []
    for layout in [torch.contiguous_format, *CHANNELS_LAST.get(x.dim(), [])]:
        network.to(memory_format=layout).train(trains)
        x = x.contiguous(memory_format=layout)
        with torch.set_grad_enabled(trains):
            times.append(timer(step))
    return min(times)
