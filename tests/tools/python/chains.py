"""Seeded models of static shapes, whose steps may use any axis for anything."""

import math

import numpy as np
import onnx
from onnx import helper, numpy_helper


class Chain:
    """Each step reads the last value, and sometimes an earlier one."""

    def __init__(self, seed, most_rank):
        self.random = np.random.default_rng(seed)
        self.most_rank = most_rank
        self.nodes, self.constants = [], []
        self.x, self.shape = "x", [1, 2, 3, 4]

    def pick(self, count):
        return int(self.random.integers(count))

    def axis(self):
        return self.pick(len(self.shape))

    def reals(self, *shape):
        return self.random.standard_normal(shape).astype(np.float32)

    def add(self, op, *operands, results=1, **attributes):
        names = []
        for operand in operands:
            if not isinstance(operand, str):
                self.constants.append(numpy_helper.from_array(np.asarray(operand), f"c{len(self.constants)}"))
            names.append(operand if isinstance(operand, str) else self.constants[-1].name)
        outputs = [f"v{len(self.nodes)}_{i}" for i in range(results)]
        self.nodes.append(helper.make_node(op, names, outputs, **attributes))
        return outputs[0] if results == 1 else outputs

    def reshape(self, rank=None):
        shape, left = [1] * (rank or 1 + self.pick(self.most_rank)), math.prod(self.shape)
        for prime in range(2, left + 1):
            while left % prime == 0:
                shape[self.pick(len(shape))] *= prime
                left //= prime
        self.x, self.shape = self.add("Reshape", self.x, shape), shape

    def transpose(self):
        order = self.random.permutation(len(self.shape)).tolist()
        self.x, self.shape = self.add("Transpose", self.x, perm=order), [self.shape[axis] for axis in order]

    def broadcast(self):
        shape = [size if self.pick(2) else 1 for size in self.shape[self.axis() :]]
        self.x = self.add(["Add", "Mul", "Sub"][self.pick(3)], self.x, self.reals(*shape))

    def centre(self):
        axes = sorted({self.axis() for _ in range(3)})
        self.x = self.add("Sub", self.x, self.add(["ReduceMean", "ReduceMax"][self.pick(2)], self.x, axes))

    def by_total(self):
        self.x = self.add("Mul", self.x, self.add("Tanh", self.add("ReduceMean", self.x, keepdims=0)))

    def softmax(self):
        self.x = self.add("Softmax", self.x, axis=self.axis())

    def concat(self):
        axis = self.axis()
        fixed = self.reals(*self.shape[:axis], 1, *self.shape[axis + 1 :])
        self.x = self.add("Concat", fixed, self.x, axis=axis)
        self.shape[axis] += 1

    def split(self):
        axis = self.axis()
        if self.shape[axis] > 1:
            first, rest = self.add("Split", self.x, [1, self.shape[axis] - 1], results=2, axis=axis)
            self.x = self.add("Add", first, rest)
            self.shape[axis] -= 1

    def slice(self):
        axes = sorted({self.axis() for _ in range(3)})
        count = len(axes)
        self.x = self.add("Slice", self.x, [-1] * count, [-99] * count, axes, [-2] * count)
        self.shape = [(size + 1) // 2 if axis in axes else size for axis, size in enumerate(self.shape)]

    def pad(self):
        pads = self.random.integers(2, size=2 * len(self.shape)) * (self.random.random(2 * len(self.shape)) < 0.5)
        self.x = self.add("Pad", self.x, pads)
        self.shape = [int(size + pads[axis] + pads[axis - len(self.shape)]) for axis, size in enumerate(self.shape)]

    def gather(self):
        axis = self.axis()
        self.x = self.add("Gather", self.x, self.random.integers(-1, self.shape[axis], 2), axis=axis)
        self.shape[axis] = 2

    def expand(self):
        self.shape = [size + (self.pick(2) if size == 1 else 0) for size in self.shape]
        self.x = self.add("Expand", self.x, self.shape)

    def product(self):
        self.x = self.add("MatMul", self.x, self.reals(self.shape[-1], 3))
        self.shape[-1] = 3

    def gram(self):
        if (rank := len(self.shape)) > 1:
            other = self.add("Transpose", self.x, perm=[*range(rank - 2), rank - 1, rank - 2])
            self.x = self.add("Tanh", self.add("MatMul", self.x, other))
            self.shape[-1] = self.shape[-2]

    def convolve(self):
        self.reshape(4)
        self.x = self.add("Conv", self.x, self.reals(2, self.shape[1], 3, 3), pads=[1] * 4)
        self.shape[1] = 2
        self.shape[3] += 1
        self.x = self.add("Resize", self.x, "", "", self.shape, mode="linear")

    def look_up(self):
        self.reshape(2)
        self.x = self.add("Add", self.x, self.reals(*self.shape))
        self.x = self.add("Gather", self.x, self.add("ArgMax", self.x, axis=0, keepdims=0), axis=0)
        self.shape[0] = self.shape[1]

    def scatter(self):
        row = self.add("Neg", self.add("GatherND", self.x, [[0]]))
        self.x = self.add("ScatterND", self.x, [[self.shape[0] - 1]], row)


MOVES = "reshape reshape transpose transpose broadcast centre softmax concat split slice pad gather expand product gram"
ALL = MOVES + " by_total convolve look_up scatter"


def chain(seed, steps=ALL, most_rank=4):
    made = Chain(seed, most_rank)
    made.reshape()
    for _ in range(7):
        if math.prod(made.shape) < 2000:
            getattr(made, made.random.choice(steps.split()))()
    made.nodes.append(helper.make_node("Identity", [made.add("Reshape", made.x, [1, -1])], ["y"]))
    x, y = (helper.make_tensor_value_info(*port) for port in [("x", 1, [1, 2, 3, 4]), ("y", 1, [1, None])])
    graph = helper.make_graph(made.nodes, "chain", [x], [y], made.constants)
    model = helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", 18)])
    onnx.checker.check_model(model, full_check=True)
    return model
