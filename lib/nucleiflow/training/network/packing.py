"""Rearranges an 8-bit graph so that ONNX Runtime runs it faster on a CPU. It gives the same bytes.

The runtime's convolutions fill a vector with output channels, so a narrow layer leaves most of it idle. Such
a layer is made to compute several neighbouring pixels at once, as if they were the channels of one. With
channels last, both are the same bytes in memory.
"""

from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

LEAST_OUTPUTS = 32  # channels
INPUT_GROUP = 4  # Unless its input channels are a multiple of this, a convolution takes a slow path.


def pack(graph: onnx.GraphProto) -> None:
    """Changes `graph`, in which every operation lies between a dequantising and a quantising node."""
    editor = _Editor(graph)
    for node in list(graph.node):
        if node.op_type == "Conv":
            _widen(editor, node)
        elif node.op_type == "Resize":
            _double_by_copying(editor, node)
    editor.finish()


class _Editor:
    def __init__(self, graph: onnx.GraphProto) -> None:
        self.graph = graph
        self.makers = {name: node for node in graph.node for name in node.output}
        self.readers = {name: node for node in graph.node for name in node.input}
        self._constants = {tensor.name: tensor for tensor in graph.initializer}

    def constant(self, name: str) -> np.ndarray:
        return numpy_helper.to_array(self._constants[name])

    def set_constant(self, name: str, values: np.ndarray) -> None:
        self._constants[name].CopyFrom(numpy_helper.from_array(values, name))

    def add(self, operation: str, *inputs: str | list[int], **attributes: Any) -> str:
        """Adds a node, whose `inputs` are tensors' names or constants. Returns its output."""
        output = f"packed_{len(self.graph.node)}"
        names = [one if isinstance(one, str) else f"{output}_{i}" for i, one in enumerate(inputs)]
        for name, one in zip(names, inputs, strict=True):
            if not isinstance(one, str):
                self.graph.initializer.append(numpy_helper.from_array(np.array(one, np.int64), name))
        self.graph.node.append(helper.make_node(operation, names, [output], **attributes))
        return output

    def regrouped(self, tensor: str, channels: int) -> str:
        """`tensor` with its rows cut into pixels of so many `channels`. The transposes cancel out."""
        rows = self.add("Reshape", self.add("Transpose", tensor, perm=[0, 2, 3, 1]), [0, 0, -1, channels])
        return self.add("Transpose", rows, perm=[0, 3, 1, 2])

    def finish(self) -> None:
        """Keeps the nodes that the outputs need, each after those that it reads."""
        makers, ordered = {node.output[0]: node for node in self.graph.node}, []

        def visit(tensor: str) -> None:
            if node := makers.pop(tensor, None):
                for name in node.input:
                    visit(name)
                ordered.append(node)

        for output in self.graph.output:
            visit(output.name)
        del self.graph.node[:], self.graph.value_info[:]
        self.graph.node.extend(ordered)


def _widen(editor: _Editor, convolution: onnx.NodeProto) -> None:
    source, kernel, bias = (editor.makers[name] for name in convolution.input)
    weights = editor.constant(kernel.input[0])
    outputs, inputs, height, width = weights.shape
    if outputs >= LEAST_OUTPUTS or width == 1:
        return
    sizes = {attribute.name: attribute.ints for attribute in convolution.attribute}
    stride, pad = sizes["strides"][1], sizes["pads"][1]
    made, read = LEAST_OUTPUTS // outputs, INPUT_GROUP if inputs % INPUT_GROUP else 1  # pixels at once
    lead = -pad % read
    span = -(-(lead + width + stride * (made - 1)) // read)
    wide = np.zeros((made, outputs, inputs, height, span * read), weights.dtype)
    for pixel in range(made):
        wide[pixel, ..., lead + pixel * stride :][..., :width] = weights
    wide = wide.reshape(-1, inputs, height, span, read).transpose(0, 4, 1, 2, 3)
    editor.set_constant(kernel.input[0], wide.reshape(-1, read * inputs, height, span))
    for name in (*kernel.input[1:], *bias.input):
        editor.set_constant(name, np.tile(editor.constant(name), made))
    sizes["kernel_shape"][1], sizes["strides"][1] = span, stride * made // read
    sizes["pads"][1] = sizes["pads"][3] = (lead + pad) // read
    if read > 1:
        source.input[0] = editor.regrouped(source.input[0], read * inputs)
    result = editor.readers[convolution.output[0]]
    name, result.output[0] = result.output[0], f"{result.output[0]}_wide"
    editor.regrouped(result.output[0], outputs)
    editor.graph.node[-1].output[0] = name


def _double_by_copying(editor: _Editor, resize: onnx.NodeProto) -> None:
    """`Resize` looks up each byte by itself."""
    small = editor.add("Transpose", editor.makers[resize.input[0]].input[0], perm=[0, 2, 3, 1])
    copies = editor.add("Expand", editor.add("Unsqueeze", small, [2, 4]), [1, 1, 2, 1, 2, 1])
    large = editor.add("Reshape", copies, editor.add("Mul", editor.add("Shape", small), [1, 2, 2, 1]))
    editor.add("Transpose", large, perm=[0, 3, 1, 2])
    editor.graph.node[-1].output[0] = editor.readers[resize.output[0]].output[0]
