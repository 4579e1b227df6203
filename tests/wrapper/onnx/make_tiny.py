"""Writes tiny.onnx, and an input with ONNX Runtime's output for it. Run it in this folder.

burn-onnx 0.21 makes tiny.rs and tiny.bpk of that file:

    cargo install burn-onnx --version 0.21.0
    onnx2burn tiny.onnx . --no-development
"""

from __future__ import annotations

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper
from safetensors.numpy import save_file

INPUT = [2, 3, 16, 16]
RANDOM = np.random.default_rng(0)
NODES: list[onnx.NodeProto] = []
CONSTANTS: list[onnx.TensorProto] = []


def constant(values: np.ndarray) -> str:
    name = f"constant{len(CONSTANTS)}"
    CONSTANTS.append(numpy_helper.from_array(values.astype(np.float32), name))
    return name


def weight(*shape: int) -> str:
    return constant(RANDOM.uniform(-0.5, 0.5, shape))


def positive(length: int) -> str:
    return constant(RANDOM.uniform(0.5, 1.5, length))


def node(op: str, *inputs: str, **attributes: float | str | list[int]) -> str:
    output = f"value{len(NODES)}"
    made = helper.make_node(op, inputs, [output])
    made.attribute.extend(helper.make_attribute(*item) for item in attributes.items())
    NODES.append(made)
    return output


def network(x: str) -> str:
    x = node("Conv", x, weight(8, 3, 3, 3), weight(8), kernel_shape=[3, 3], pads=[1] * 4)
    # burn-onnx would take a missing epsilon for 0.
    x = node("BatchNormalization", x, positive(8), weight(8), weight(8), positive(8), epsilon=1e-5)
    x = node("MaxPool", node("Relu", x), kernel_shape=[2, 2], strides=[2, 2])
    x = node("Conv", x, weight(8, 1, 3, 3), kernel_shape=[3, 3], pads=[1] * 4, group=8)
    x = node("Mul", x, node("Sigmoid", x))
    spread = node("ConvTranspose", x, weight(8, 4, 2, 2), kernel_shape=[2, 2], strides=[2, 2])
    spread = node("InstanceNormalization", spread, positive(4), weight(4))
    resized = node("Resize", x, "", constant(np.array([1, 1, 2, 2])), mode="linear")
    x = node("Relu", node("Concat", spread, resized, axis=1))
    x = node("Flatten", node("AveragePool", x, kernel_shape=[8, 8], strides=[8, 8]))
    return node("Gemm", x, weight(5, 48), weight(5), transB=1)


def main() -> None:
    output = network("input")
    graph = helper.make_graph(
        NODES,
        "tiny",
        [helper.make_tensor_value_info("input", onnx.TensorProto.FLOAT, INPUT)],
        [helper.make_tensor_value_info(output, onnx.TensorProto.FLOAT, [2, 5])],
        CONSTANTS,
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    onnx.save(onnx.shape_inference.infer_shapes(model), "tiny.onnx")
    sample = {"input": RANDOM.uniform(-1, 1, INPUT).astype(np.float32)}
    [expected] = onnxruntime.InferenceSession("tiny.onnx").run(None, sample)
    save_file({**sample, "output": expected}, "sample.safetensors")


if __name__ == "__main__":
    main()
