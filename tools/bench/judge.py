"""Prints the number of nodes of an optimized model, or null if it is wrong or needs one runtime's private ops."""

import argparse
import json
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import onnx
import onnxruntime as ort
from onnx import numpy_helper
from onnx.inliner import inline_local_functions

from models.zoo.recipes import TOLERANCE_FILE


def walk(graph: onnx.GraphProto) -> Iterator[onnx.NodeProto]:
    for node in graph.node:
        yield node
        for attribute in node.attribute:
            if attribute.HasField("g"):
                yield from walk(attribute.g)


def gives_expected_outputs(model: Path, case: Path) -> bool:
    """In ONNX Runtime with its own optimizer off, so that it runs what the file says."""
    limits = {"rtol": 1e-3, "atol": 1e-4, "outliers": 0} | json.loads((case / TOLERANCE_FILE).read_text())
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = ort.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    for data in case.glob("test_data_set_*"):
        feed = {tensor.name: numpy_helper.to_array(tensor) for tensor in map(onnx.load_tensor, data.glob("input_*.pb"))}
        for index, actual in enumerate(session.run(None, feed)):
            expected = numpy_helper.to_array(onnx.load_tensor(data / f"output_{index}.pb"))
            if (actual.shape, actual.dtype) != (expected.shape, expected.dtype):
                return False
            if np.mean(~np.isclose(actual, expected, limits["rtol"], limits["atol"], True)) > limits["outliers"]:
                return False
    return True


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("case", type=Path)
    options = parser.parse_args()
    nodes = list(walk(inline_local_functions(onnx.load(options.model, load_external_data=False)).graph))
    is_standard = all(node.domain in ("", "ai.onnx") for node in nodes)
    is_right = is_standard and gives_expected_outputs(options.model, options.case)
    print(json.dumps(sum(node.op_type != "Constant" for node in nodes) if is_right else None))


if __name__ == "__main__":
    main()
