"""ONNX Runtime on the forward pass of the convolution and row workloads.

Each layer is a graph of its own, fully optimised, with its weights as initializers. The runtime
therefore packs them before the timing starts, which neither our functions nor PyTorch's can do.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, cast

import numpy as np
import onnxruntime
from numpy.typing import NDArray
from onnx import ModelProto, TensorProto, helper, numpy_helper

from machine import core_count
from worker import Times, fastest, median_ms, serve
from workloads import Conv, Row, Workload, channels_first_shape, weight_shape

OPSET = 17


@dataclass
class Layer:
    op_type: str
    input: list[int]
    weight: list[int]
    bias_len: int | None
    attributes: dict[str, Any]
    silu: bool = False


def conv_layers(conv: Conv) -> list[Layer]:
    layer = Layer(
        op_type="ConvTranspose" if conv["op"] == "conv_transpose3d" else "Conv",
        input=conv["input"],
        weight=weight_shape(conv),
        bias_len=conv["out_channels"] if conv.get("bias") else None,
        attributes={
            "strides": conv["stride"],
            "pads": [*conv["padding"], *conv["padding"]],
            "group": conv["groups"],
        },
    )
    return [layer]


def row_layers(row: Row) -> list[Layer]:
    """As a line, and as an image of one row, since only images get the blocked memory format."""
    batch, channels, steps = channels_first_shape(row)
    before, after = row["padding"]

    def layer(height: list[int], pads: list[int]) -> Layer:
        return Layer(
            op_type="Conv",
            input=[batch, channels, *height, steps],
            weight=[channels, 1, *height, row["kernel"]],
            bias_len=channels if row.get("bias") else None,
            attributes={"pads": pads, "group": channels},
            silu=row.get("silu", False),
        )

    return [layer([], [before, after]), layer([1], [0, before, 0, after])]


def layers_of(workload: Workload) -> list[Layer]:
    if workload["op"] == "row_conv":
        return row_layers(cast(Row, workload))
    return conv_layers(cast(Conv, workload))


def random(shape: list[int]) -> NDArray[np.float32]:
    return np.random.default_rng().standard_normal(shape, dtype=np.float32)


def model_of(layer: Layer) -> ModelProto:
    parameters = [numpy_helper.from_array(random(layer.weight), "weight")]
    if layer.bias_len is not None:
        parameters.append(numpy_helper.from_array(random([layer.bias_len]), "bias"))
    operands = ["input", *(parameter.name for parameter in parameters)]
    nodes = [helper.make_node(layer.op_type, operands, ["sums"], **layer.attributes)]
    if layer.silu:
        nodes.append(helper.make_node("Sigmoid", ["sums"], ["gate"]))
        nodes.append(helper.make_node("Mul", ["sums", "gate"], ["gated"]))
    graph = helper.make_graph(
        nodes,
        "layer",
        inputs=[helper.make_tensor_value_info("input", TensorProto.FLOAT, layer.input)],
        outputs=[helper.make_tensor_value_info(nodes[-1].output[0], TensorProto.FLOAT, None)],
        initializer=parameters,
    )
    # The onnx package's own file version may be newer than the runtime knows.
    return helper.make_model_gen_version(graph, opset_imports=[helper.make_opsetid("", OPSET)])


def time_layer(layer: Layer) -> Times:
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL
    options.intra_op_num_threads = core_count()
    session = onnxruntime.InferenceSession(
        model_of(layer).SerializeToString(), options, providers=["CPUExecutionProvider"]
    )
    inputs = {"input": random(layer.input)}
    return {"forward": median_ms(lambda: session.run(None, inputs))}


def measure(workload: Workload) -> Times:
    return fastest([time_layer(layer) for layer in layers_of(workload)])


if __name__ == "__main__":
    serve(onnxruntime.__version__, measure)
