"""Turns a network's 8-bit graph into one of floats. CUDA has no 8-bit convolutions in ONNX Runtime."""

import numpy as np
import onnx
from onnx import helper, numpy_helper
from onnx.utils import Extractor


def in_floats(model: bytes) -> bytes:
    """The ONNX `model` without the rounding between its layers. It still takes and gives bytes.

    The weights are the 8-bit ones, scaled back. Thresholds and models of types were fitted to what those
    give, and the file's full weights would differ from them more.
    """
    converted = onnx.load_from_string(model)
    graph = converted.graph
    stored = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
    inputs, outputs = [one.name for one in graph.input], [one.name for one in graph.output]
    for node in graph.node:
        if node.op_type == "DequantizeLinear" and node.input[0] in stored:
            weights = numpy_helper.from_array(_scaled_back(*(stored[name] for name in node.input)))
            node.CopyFrom(helper.make_node("Constant", [], node.output, value=weights))
        elif node.op_type == "DequantizeLinear" and node.input[0] not in inputs:
            node.CopyFrom(helper.make_node("Identity", node.input[:1], node.output))
        elif node.op_type == "QuantizeLinear" and node.output[0] not in outputs:
            # The 8-bit graph has no ReLUs: a byte whose zero is 0 cannot be negative.
            kind = "Identity" if stored[node.input[2]] else "Relu"
            node.CopyFrom(helper.make_node(kind, node.input[:1], node.output))
    del graph.value_info[:]  # It says that those tensors are bytes.
    return Extractor(converted).extract_model(inputs, outputs).SerializeToString()


def _scaled_back(coded: np.ndarray, scales: np.ndarray, zeros: np.ndarray) -> np.ndarray:
    """The `coded` weights as floats. Their first axis is the channels, which `scales` and `zeros` follow."""
    return ((coded.T.astype(np.float32) - zeros) * scales).T.astype(np.float32)
