"""Writes the cases of ONNX's backend tests into one folder: assemble.py OUT [DATA_OF_OLDER_RELEASE].

The installed release has its node tests only as code. An older one has them as files, with further suites.
"""

import shutil
import sys
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import numpy_helper
from onnx.backend.test.case.node import collect_testcases

from tests.onnx_suite.additions import additions


def as_message(value: Any, declared: onnx.ValueInfoProto) -> onnx.TensorProto | onnx.SequenceProto | onnx.OptionalProto:
    if declared.type.HasField("sequence_type"):
        return numpy_helper.from_list(value, declared.name)
    if declared.type.HasField("optional_type"):
        return numpy_helper.from_optional(value, declared.name)
    if isinstance(value, onnx.TensorProto):
        return value
    return numpy_helper.from_array(np.asarray(value), declared.name)


def write_case(folder: Path, model: onnx.ModelProto, inputs: Any, outputs: Any) -> None:
    data = folder / "test_data_set_0"
    data.mkdir(parents=True)
    onnx.save(model, folder / "model.onnx")
    for kind, values, declared in (("input", inputs, model.graph.input), ("output", outputs, model.graph.output)):
        for index, (value, info) in enumerate(zip(values, declared, strict=True)):
            (data / f"{kind}_{index}.pb").write_bytes(as_message(value, info).SerializeToString())


def write_node_tests(out: Path) -> None:
    # They overflow and divide by zero on purpose.
    warnings.simplefilter("ignore", RuntimeWarning)
    for case in collect_testcases():
        assert case.model is not None and case.data_sets is not None
        write_case(out / case.name, case.model, *case.data_sets[0])


def opset_of(case: Path) -> int:
    return max(int(opset.version) for opset in onnx.load(case / "model.onnx").opset_import)


def disagree(first: Path, second: Path) -> bool:
    def stored(case: Path, kind: str) -> list[bytes]:
        return [path.read_bytes() for path in sorted(case.glob(f"*/{kind}_*.pb"))]

    return stored(first, "input") == stored(second, "input") and stored(first, "output") != stored(second, "output")


def add_older(older: Path, out: Path) -> None:
    """A newer case replaces the older of its name, unless that is for an earlier version of the op and agrees."""
    for suite in ("node", "simple", "pytorch-converted", "pytorch-operator"):
        for case in (older / suite).glob("test_*"):
            target = out / suite / case.name
            if target.exists():
                if "_expanded" in case.name or opset_of(case) == opset_of(target) or disagree(case, target):
                    continue
                target = target.with_name(f"{case.name}_opset{opset_of(case)}")
            shutil.copytree(case, target)


def main() -> None:
    out = Path(sys.argv[1])
    for suite in out.glob("*/"):
        shutil.rmtree(suite)
    write_node_tests(out / "node")
    for name, model, inputs, outputs in additions():
        write_case(out / "additions" / name, model, inputs, outputs)
    if len(sys.argv) > 2:
        add_older(Path(sys.argv[2]), out)


if __name__ == "__main__":
    main()
