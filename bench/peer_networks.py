#!/usr/bin/env python3
"""Times one network in PyTorch, ONNX Runtime and OpenVINO, and prints the times as JSON."""

from __future__ import annotations

import argparse
import io
import json
import statistics
import time
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

# First, since it needs a newer C++ library than the engines would load.
import torch  # isort: skip
import onnxruntime
import openvino
from safetensors.torch import save_file

import machine
import networks


def median_ms(call: Callable[[], Any], runs: int) -> float:
    times = []
    for _ in range(2 + runs):
        start = time.perf_counter()
        call()
        times.append(1e3 * (time.perf_counter() - start))
    return statistics.median(times[2:])


def pytorch_ms(network: networks.Network, x: torch.Tensor, trains: bool) -> float:
    timer = partial(median_ms, runs=3 if trains else 7)
    return networks.fastest_ms(network, x, trains, timer)


def onnx_runtime(model: bytes, x: Any) -> Callable[[], Any]:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = machine.core_count()
    session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    return lambda: session.run(None, {"x": x})[0]


def open_vino(model: bytes, x: Any) -> Callable[[], Any]:
    core = openvino.Core()
    options = {
        "INFERENCE_PRECISION_HINT": "f32",
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_NUM_THREADS": machine.core_count(),
    }
    request = core.compile_model(core.read_model(model), "CPU", options).create_infer_request()
    return lambda: request.infer([x], share_inputs=True, share_outputs=True)[0]


def checked_ms(run: Callable[[], Any], want: torch.Tensor) -> float:
    if (torch.tensor(run()) - want).abs().max() > 1e-3 * want.abs().max():
        raise SystemExit("an engine's output is not PyTorch's")
    return median_ms(run, 15)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path)
    parser.add_argument("name")
    parser.add_argument(
        "--save",
        type=Path,
        metavar="DIR",
        help="write the weights, an input and its output instead",
    )
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    onnxruntime.disable_telemetry_events()
    specs = {spec["name"]: spec for spec in json.loads(arguments.file.read_text())}
    if arguments.name not in specs:
        raise SystemExit(f"{arguments.file} has no network {arguments.name!r}; it has {[*specs]}")
    spec = specs[arguments.name]
    network, x = networks.with_input(spec)
    with torch.no_grad():
        output = network(x).contiguous()

    if arguments.save:
        arguments.save.mkdir(parents=True, exist_ok=True)
        tensors = {key: t for key, t in network.state_dict().items() if t.is_floating_point()}
        path = arguments.save / f"{arguments.name}.safetensors"
        save_file({**tensors, "input": x, "output": output}, path)
        return

    model = io.BytesIO()
    torch.onnx.export(network, (x,), model, input_names=["x"], dynamo=False)
    # One engine at a time, because their idle threads spin.
    infer = {
        side: checked_ms(engine(model.getvalue(), x.numpy()), output)
        for side, engine in [("onnxruntime", onnx_runtime), ("openvino", open_vino)]
    }
    infer["pytorch"] = pytorch_ms(network, x, trains=False)
    batch = torch.randn(spec["train_batch"], *spec["input"][1:])
    train = {"pytorch": pytorch_ms(network, batch, trains=True)}
    versions = {
        "pytorch": torch.__version__,
        "onnxruntime": onnxruntime.__version__,
        "openvino": openvino.__version__.split("-")[0],
    }
    print(json.dumps({"versions": versions, "infer": infer, "train": train}))


if __name__ == "__main__":
    main()
