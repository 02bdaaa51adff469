"""Derives the cases that the benchmark needs beside the zoo's. It runs as a process of its own, since it loads ONNX."""

import argparse
import json
import os
import subprocess
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper

DATA_SET = "test_data_set_0"
# A product whose factors all stay in the second-level cache, and leave no kernel a tail.
PEAK_ROWS, PEAK_SIDE, PEAK_LAYERS = 192, 256, 32


def read_inputs(case: Path) -> list[onnx.TensorProto]:
    return [onnx.load_tensor(path) for path in sorted((case / DATA_SET).glob("input_*.pb"))]


def write_inputs(case: Path, tensors: list[onnx.TensorProto]) -> None:
    (case / DATA_SET).mkdir(parents=True, exist_ok=True)
    for index, tensor in enumerate(tensors):
        onnx.save_tensor(tensor, case / DATA_SET / f"input_{index}.pb")


def write_case(case: Path, graph: onnx.GraphProto, inputs: list[onnx.TensorProto]) -> None:
    write_inputs(case, inputs)
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8), case / "model.onnx")


def pin_flags(tensors: list[onnx.TensorProto]) -> list[str]:
    return [f"--input-shape={tensor.name}:{','.join(map(str, tensor.dims))}" for tensor in tensors]


def write_peak(case: Path) -> None:
    random = np.random.default_rng(0)
    rotation = np.linalg.qr(random.normal(size=(PEAK_SIDE, PEAK_SIDE)))[0].astype(np.float32)
    nodes = [helper.make_node("MatMul", [f"x{i}", "w"], [f"x{i + 1}"]) for i in range(PEAK_LAYERS)]
    shape = [PEAK_ROWS, PEAK_SIDE]
    first, last = (helper.make_tensor_value_info(f"x{i}", onnx.TensorProto.FLOAT, shape) for i in (0, PEAK_LAYERS))
    graph = helper.make_graph(nodes, "peak", [first], [last], [numpy_helper.from_array(rotation, "w")])
    write_case(case, graph, [numpy_helper.from_array(random.normal(size=shape).astype(np.float32), "x0")])


def write_product(case: Path, rows: int, depth: int, columns: int, *, constant_weights: bool) -> None:
    random = np.random.default_rng(0)
    shapes = {"x": (rows, depth), "w": (depth, columns)}
    inputs = [numpy_helper.from_array(random.standard_normal(shapes[name], np.float32), name) for name in shapes]
    constants = [inputs.pop()] if constant_weights else []
    declared = [helper.make_tensor_value_info(tensor.name, tensor.data_type, tensor.dims) for tensor in inputs]
    result = helper.make_tensor_value_info("y", onnx.TensorProto.FLOAT, [rows, columns])
    graph = helper.make_graph([helper.make_node("MatMul", ["x", "w"], ["y"])], "product", declared, [result], constants)
    write_case(case, graph, inputs)


def write_batched(source: Path, case: Path, batch: int) -> bool:
    """False if the inputs are no batch of one, or the model has that size built in."""
    tensors = read_inputs(source)
    if any(tensor.dims[0] != 1 for tensor in tensors):
        return False
    batched = [numpy_helper.from_array(np.repeat(numpy_helper.to_array(one), batch, 0), one.name) for one in tensors]
    write_inputs(case, batched)
    command = [os.environ["GRAPH_OPT"], "-O0", str(source / "model.onnx"), str(case / "model.onnx")]
    return subprocess.run([*command, *pin_flags(batched)], capture_output=True).returncode == 0


def flops(case: Path) -> float | None:
    command = [os.environ["GRAPH_OPT"], str(case / "model.onnx"), *pin_flags(read_inputs(case))]
    folded = case.parent / f".{case.name}.folded.onnx"
    try:
        # Some shapes are only known once their arithmetic is folded.
        subprocess.run([*command, "--passes=simplify", "-o", str(folded)], check=True, capture_output=True)
        report = subprocess.run([command[0], "inspect", "--json", str(folded)], check=True, capture_output=True).stdout
    finally:
        folded.unlink(missing_ok=True)
    count = json.loads(report)["flops"]
    return float(count) if isinstance(count, int | float) else None


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("action", choices=["peak", "product", "batched", "flops"])
    parser.add_argument("case", type=Path)
    parser.add_argument("--source", type=Path)
    parser.add_argument("--batch", type=int)
    parser.add_argument("--shape", type=int, nargs=3, metavar=("ROWS", "DEPTH", "COLUMNS"))
    parser.add_argument("--constant-weights", action="store_true")
    options = parser.parse_args()
    if options.action == "peak":
        write_peak(options.case)
    if options.action == "product":
        write_product(options.case, *options.shape, constant_weights=options.constant_weights)
    exists = options.action != "batched" or write_batched(options.source, options.case, options.batch)
    print(json.dumps(flops(options.case) if exists else None))


if __name__ == "__main__":
    main()
