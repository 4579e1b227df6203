"""PyTorch with cuDNN, or spconv, on a GPU. compare_gpu.py starts one for each precision."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from importlib.metadata import version
from typing import Any

import torch
from torch import Tensor

import networks
from peer_torch import Variant, time_variant, variants_of
from worker import Times, fastest, median_ms, serve


@dataclass
class Device:
    # An empty tensor on it, in the type to compute in.
    like: Tensor
    queue: int

    def median_ms(self, call: Callable[[], object]) -> float:
        """Of one call, with as many between two waits as convkit-bench makes."""

        def calls() -> None:
            results = [call() for _ in range(self.queue)]
            if self.like.is_cuda:
                torch.cuda.synchronize()
            del results

        return median_ms(calls) / self.queue


def network_times(device: Device, spec: networks.Spec) -> Times:
    network, x = networks.with_input(spec)
    network.to(device.like.device, device.like.dtype)
    batch = torch.randn(spec["train_batch"], *spec["input"][1:])
    return {
        "infer": networks.fastest_ms(network, x.to(device.like), False, device.median_ms),
        "train": networks.fastest_ms(network, batch.to(device.like), True, device.median_ms),
    }


def dense_times(device: Device, workload: Any) -> Times:
    if "nodes" in workload:
        return network_times(device, workload)
    times = []
    for variant in variants_of(workload):
        operands = [operand.to(device.like) for operand in variant.operands]
        times.append(time_variant(Variant(variant.function, operands), device.median_ms))
    return fastest(times) if times else {}


def sparse_times(scans: str, device: Device, workload: Any) -> Times:
    from peer_spconv import prepare

    prepared = prepare(scans, workload, device.like)
    if prepared is None:
        return {}
    layer, from_coordinates = prepared

    def passes(source: Callable[[], Any]) -> tuple[float, float]:
        """Forward and training, on the inputs that `source` gives."""
        layer.eval()
        with torch.no_grad():
            forward = device.median_ms(lambda: layer(source()))
            output_grad = torch.randn_like(layer(source()).features)

        def train() -> object:
            x = source()
            x = x.replace_feature(x.features.detach().requires_grad_())
            return torch.autograd.grad(layer(x).features, [x.features, layer.weight], output_grad)

        layer.train()
        return forward, device.median_ms(train)

    times: Times = {}
    times["cold"], times["cold-train"] = passes(from_coordinates)
    # Only a submanifold convolution can reuse a map, which its result carries.
    if workload["stride"] == 1:
        mapped = layer(from_coordinates())
        times["forward"], times["train"] = passes(lambda: mapped)
    return times


def or_nothing(measure: Callable[[Any], Times], workload: Any) -> Times:
    """A workload that the peer fails on must not cost the others their figures."""
    try:
        return measure(workload)
    except Exception as error:
        print(f"{workload['name']}: {error!r}", file=sys.stderr)
        return {}
    finally:
        # Our side runs next, in another process.
        torch.cuda.empty_cache()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("peer", choices=["cudnn", "spconv"])
    parser.add_argument("--device", choices=["cuda", "cpu"], required=True)
    parser.add_argument("--precision", choices=["f32", "tf32", "f16"], required=True)
    parser.add_argument("--queue", type=int, required=True)
    parser.add_argument("--scans", required=True)
    arguments = parser.parse_args()

    allows_tf32 = arguments.precision == "tf32"
    torch.backends.cudnn.allow_tf32 = allows_tf32
    torch.backends.cuda.matmul.allow_tf32 = allows_tf32
    # cuDNN times its algorithms in the first call, as Burn does.
    torch.backends.cudnn.benchmark = True
    dtype = torch.float16 if arguments.precision == "f16" else torch.float32
    device = Device(torch.empty(0, device=arguments.device, dtype=dtype), arguments.queue)
    card = torch.cuda.get_device_name() if device.like.is_cuda else "the CPU"

    if arguments.peer == "cudnn":
        release = f"PyTorch {version('torch')}, cuDNN {torch.backends.cudnn.version()}"
        measure = partial(dense_times, device)
    else:
        import spconv
        import spconv.constants

        spconv.constants.SPCONV_ALLOW_TF32 = allows_tf32
        release = f"spconv {spconv.__version__}"
        measure = partial(sparse_times, arguments.scans, device)
    serve(f"{release}, on {card}", partial(or_nothing, measure))


if __name__ == "__main__":
    main()
