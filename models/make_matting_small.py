"""Writes matting_small.onnx, the model of `./dev demo`, beside this script.

It is PP-HumanMatting in miniature, with seeded random weights: a residual encoder, a decoder with skip connections,
and a refinement whose inputs are padded the way Paddle exports it, as Unsqueeze, a 5-D Pad and Squeeze.

Usage: build/env/bin/python models/make_matting_small.py
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import ArrayLike, DTypeLike
from onnx import helper, numpy_helper

SIDE = 256


@dataclass(frozen=True)
class Feature:
    """An NCHW value of the graph."""

    name: str
    channels: int


class Network:
    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []
        # Unlike a Generator's, this stream is the same in every version of NumPy.
        self.random = np.random.RandomState(0)

    def constant(self, values: ArrayLike, dtype: DTypeLike = np.float32) -> str:
        name = f"constant_{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(np.asarray(values, dtype), name))
        return name

    def node(self, op: str, *inputs: str, **attributes: Any) -> str:
        name = f"{op.lower()}_{len(self.nodes)}"
        self.nodes.append(helper.make_node(op, inputs, [name], name, **attributes))
        return name

    def apply(self, op: str, x: Feature, *inputs: str, **attributes: Any) -> Feature:
        """Adds an op that keeps the number of channels."""
        return Feature(self.node(op, x.name, *inputs, **attributes), x.channels)

    def conv(self, x: Feature, channels: int, kernel: int = 3, stride: int = 1, *, pad: bool = True) -> Feature:
        shape = (channels, x.channels, kernel, kernel)
        weights = self.constant(self.random.normal(0, (1.5 / (x.channels * kernel**2)) ** 0.5, shape))
        pads = [kernel // 2 if pad else 0] * 4
        name = self.node("Conv", x.name, weights, kernel_shape=[kernel] * 2, strides=[stride] * 2, pads=pads)
        return Feature(name, channels)

    def batch_norm(self, x: Feature) -> Feature:
        scale, variance = self.random.uniform(0.8, 1.2, (2, x.channels))
        bias, mean = self.random.normal(0, 0.1, (2, x.channels))
        return self.apply("BatchNormalization", x, *map(self.constant, (scale, bias, mean, variance)))

    def block(self, x: Feature, channels: int, stride: int = 1, *, pad: bool = True) -> Feature:
        return self.apply("Relu", self.batch_norm(self.conv(x, channels, stride=stride, pad=pad)))

    def residual(self, x: Feature, channels: int, stride: int = 1) -> Feature:
        body = self.batch_norm(self.conv(self.block(x, channels, stride), channels))
        if stride > 1:
            x = self.apply("AveragePool", x, kernel_shape=[stride] * 2, strides=[stride] * 2)
        if x.channels != channels:
            x = self.batch_norm(self.conv(x, channels, kernel=1))
        return self.apply("Relu", self.apply("Add", body, x.name))

    def resize(self, x: Feature, factor: float) -> Feature:
        return self.apply("Resize", x, "", self.constant([1, 1, factor, factor]), mode="linear")

    def concat(self, *parts: Feature) -> Feature:
        name = self.node("Concat", *(part.name for part in parts), axis=1)
        return Feature(name, sum(part.channels for part in parts))

    def pad_through_5d(self, x: Feature, amount: int, mode: str = "constant") -> Feature:
        x = self.apply("Unsqueeze", x, self.constant([2], np.int64))
        x = self.apply("Pad", x, self.constant([0, 0, 0, amount, amount] * 2, np.int64), mode=mode)
        return self.apply("Squeeze", x, self.constant([2], np.int64))


def matting(net: Network, image: Feature) -> Feature:
    half = net.block(image, 16, stride=2)
    quarter = net.residual(net.apply("MaxPool", half, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4), 16)
    eighth = net.residual(quarter, 32, stride=2)
    x = net.residual(net.residual(eighth, 48, stride=2), 48)
    for skip in (eighth, quarter, half):
        x = net.block(net.concat(net.resize(x, 2), skip), skip.channels)

    # Each unpadded 3x3 convolution takes back one pixel of the padding.
    x = net.concat(net.pad_through_5d(x, 3), net.pad_through_5d(net.resize(image, 0.5), 3))
    x = net.block(net.block(x, 16, pad=False), 16, pad=False)
    x = net.concat(net.resize(x, 2), net.pad_through_5d(image, 2, "reflect"))
    return net.apply("Sigmoid", net.conv(net.block(x, 8, pad=False), 1, pad=False))


def main() -> None:
    net = Network()
    matting(net, Feature("image", 3))
    net.nodes[-1].output[0] = "alpha"
    image = helper.make_tensor_value_info("image", onnx.TensorProto.FLOAT, [1, 3, SIDE, SIDE])
    alpha = helper.make_tensor_value_info("alpha", onnx.TensorProto.FLOAT, [1, 1, SIDE, SIDE])
    graph = helper.make_graph(net.nodes, "matting_small", [image], [alpha], net.constants)
    model = helper.make_model(graph, ir_version=7, opset_imports=[helper.make_opsetid("", 13)])
    onnx.checker.check_model(model, full_check=True)
    onnx.save(model, Path(__file__).with_name("matting_small.onnx"))


if __name__ == "__main__":
    main()
