"""Writes the synthetic models on which the growth of time and memory is measured."""

import argparse
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

WIDTH = 8
LARGE_WIDTH = 4096


class Writer:
    def __init__(self) -> None:
        self.graph = onnx.GraphProto(name="scale")
        self.random = np.random.default_rng(0)

    def node(self, op: str, *inputs: str, **attributes: Any) -> str:
        name = f"v{len(self.graph.node)}"
        self.graph.node.append(helper.make_node(op, inputs, [name], **attributes))
        return name

    def constant(self, array: np.ndarray[Any, Any]) -> str:
        name = f"c{len(self.graph.initializer)}"
        self.graph.initializer.append(numpy_helper.from_array(array, name))
        return name

    def ints(self, values: int | list[int]) -> str:
        return self.constant(np.array(values, np.int64))

    def weight(self, *shape: int) -> str:
        return self.constant(self.random.uniform(0.5, 1, shape).astype(np.float32))

    def output(self, name: str) -> None:
        self.graph.output.append(helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [None] * 3))

    def save(self, path: Path, result: str, width: int) -> None:
        self.graph.input.append(helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, ["batch", width, "length"]))
        self.output(result)
        onnx.save(helper.make_model(self.graph, opset_imports=[helper.make_opsetid("", 18)], ir_version=10), path)


def layers(w: Writer, nodes: int) -> str:
    """As an exporter writes them: weights to fold, sizes read at run time, and transposes that cancel."""
    x = "x"
    while len(w.graph.node) < nodes:
        y = w.node("Conv", x, w.weight(WIDTH, WIDTH, 1))
        y = w.node("Relu", w.node("BatchNormalization", y, *(w.weight(WIDTH) for _ in range(4))))
        batch = w.node("Unsqueeze", w.node("Gather", w.node("Shape", y), w.ints(0)), w.ints([0]))
        y = w.node("Reshape", y, w.node("Concat", batch, w.ints([WIDTH, -1]), axis=0))
        y = w.node("MatMul", w.node("Transpose", y, perm=[0, 2, 1]), w.weight(WIDTH, WIDTH))
        y = w.node("Mul", w.node("Identity", y), w.weight())
        x = w.node("Add", x, w.node("Transpose", w.node("Tanh", y), perm=[0, 2, 1]))
    return x


def chain(w: Writer, nodes: int) -> str:
    """Each node merges with the one before it, so that next to nothing is left."""
    x = "x"
    while len(w.graph.node) < nodes:
        x = w.node("Transpose", w.node("Identity", w.node("Neg", x)), perm=[1, 2, 0])
    return x


def fan(w: Writer, nodes: int) -> str:
    """One value that every other node reads, and one node that has half of all values as operands."""
    x = w.node("Identity", "x")
    parts = [w.node("Add", x, w.node("Mul", x, w.weight())) for _ in range(nodes // 2)]
    return w.node("Concat", *(w.node("Identity", part) if i % 2 else part for i, part in enumerate(parts)), axis=1)


def slices(w: Writer, nodes: int) -> str:
    """One value cut into as many pieces as there are nodes, which are then joined one at a time."""
    joined = "x"
    for i in range(nodes // 2):
        piece = w.node("Slice", "x", w.ints([i]), w.ints([i + 1]), w.ints([2]))
        joined = w.node("Concat", joined, piece, axis=2)
    return joined


def deep(w: Writer, nodes: int) -> str:
    """A chain of which every node stays: products, runs of elementwise ops, and changes of layout."""
    matrix, bias = w.weight(WIDTH, WIDTH), w.weight(WIDTH)
    x = "x"
    while len(w.graph.node) < nodes:
        x = w.node("MatMul", w.node("Transpose", x, perm=[0, 2, 1]), matrix)
        x = w.node("Softmax", w.node("Relu", w.node("Add", x, bias)))
        for op in ("Neg", "Exp", "Tanh", "Sqrt", "Sigmoid"):
            x = w.node(op, x)
    return x


def operands(w: Writer, count: int) -> str:
    """A Sum and a Concat of the same different values."""
    parts = [w.node("Add", "x", w.constant(np.array(i + 1, np.float32))) for i in range(count)]
    w.output(w.node("Sum", *parts))
    return w.node("Concat", *parts, axis=1)


def users(w: Writer, count: int) -> str:
    """One value, each of whose users gives an output."""
    x = w.node("Tanh", "x")
    for i in range(count - 1):
        w.output(w.node("Add" if i % 2 else "Mul", x, w.constant(np.array(i + 2, np.float32))))
    return w.node("Erf", x)


STRUCTURES: dict[str, Callable[[Writer, int], str]] = {
    build.__name__: build for build in (layers, chain, fan, slices, deep, operands, users)
}


def large(w: Writer, path: Path, mebibytes: int) -> str:
    """Every weight is external, and is transposed and scaled, so that optimizing rewrites all of them."""
    data = path.with_suffix(".data")
    block = w.random.uniform(-0.02, 0.02, (LARGE_WIDTH, LARGE_WIDTH)).astype(np.float32)
    x = w.node("Transpose", "x", perm=[0, 2, 1])
    with data.open("wb") as file:
        for layer in range(mebibytes * 2**20 // block.nbytes):
            weight = w.graph.initializer.add(name=f"w{layer}", data_type=onnx.TensorProto.FLOAT, dims=block.shape)
            weight.data_location = onnx.TensorProto.EXTERNAL
            for key, value in (("location", data.name), ("offset", file.tell()), ("length", block.nbytes)):
                weight.external_data.add(key=key, value=str(value))
            np.roll(block, layer).tofile(file)
            product = w.node("MatMul", x, w.node("Transpose", weight.name))
            x = w.node("Tanh", w.node("Mul", product, w.weight()))
    return x


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("structure", choices=[*STRUCTURES, "large"])
    parser.add_argument("size", type=int, help="nodes, operands or users, or MiB of weights for the large model")
    parser.add_argument("path", type=Path)
    options = parser.parse_args()
    writer = Writer()
    if options.structure == "large":
        writer.save(options.path, large(writer, options.path, options.size), LARGE_WIDTH)
    else:
        writer.save(options.path, STRUCTURES[options.structure](writer, options.size), WIDTH)


if __name__ == "__main__":
    main()
