"""Writes the inputs that libFuzzer starts from: seeds.py READER FOLDER."""

import io
import re
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper

from tests.onnx_suite.assemble import write_node_tests

ROOT = Path(__file__).resolve().parents[2]
MOST_BYTES = 4096


def with_constant_operands(case):
    """ONNX's tests feed axes, shapes and scales as inputs. As initializers they reach inference and the mutator."""
    model = onnx.load(case / "model.onnx")
    for index, given in reversed(list(enumerate(model.graph.input))):
        path = case / f"test_data_set_0/input_{index}.pb"
        if given.type.tensor_type.elem_type in (onnx.TensorProto.INT64, onnx.TensorProto.FLOAT) and path.exists():
            tensor = onnx.load_tensor(path)
            array = numpy_helper.to_array(tensor)
            if array.size <= 16 and (array.dtype == np.int64 or (index > 0 and array.ndim <= 1)):
                model.graph.initializer.append(helper.make_tensor(given.name, tensor.data_type, array.shape, array))
                del model.graph.input[index]
    for output in model.graph.output:
        if output.type.HasField("tensor_type"):
            output.type.tensor_type.ClearField("shape")
    return model.SerializeToString()


def import_seeds():
    with tempfile.TemporaryDirectory() as folder:
        write_node_tests(Path(folder))
        yield from (
            with_constant_operands(case) for case in sorted(Path(folder).iterdir()) if "_expanded" not in case.name
        )
    for path in sorted((ROOT / "tests/passes/rules").rglob("*.txt")):
        for index, case in enumerate(path.read_text().split("=== ")):
            if graph := re.search(r"^g ?\(.*?(?=^---|\Z)", case, re.MULTILINE | re.DOTALL):
                opset = re.search(r"^opset: (\d+)", case, re.MULTILINE)
                text = f'<ir_version: 10, opset_import: ["" : {opset[1] if opset else 23}]>\n{graph[0]}'
                yield text.encode() if index == 1 else onnx.parser.parse_model(text).SerializeToString()
    yield onnx.parser.parse_model("""<ir_version: 10, opset_import: ["" : 18, "my" : 1]>
        g (float[2] x) => (float[2] y) { y = my.outer <a = 0.5> (x) }
        <domain: "my", opset_import: ["" : 18, "my" : 1]> outer <a> (x) => (y) { y = my.inner <b = @a> (x) }
        <domain: "my", opset_import: ["" : 18]> inner <b> (x) => (y) { y = LeakyRelu <alpha = @b> (x) }
        """).SerializeToString()


def external_data_seeds():
    """The locations are those that the harness makes."""
    for location in ("data", "sub/data", "./in", "empty", "out", "loop", "up/outside", "../outside", "up/model/data"):
        for dtype in ("float", "int64", "int4", "bool", "string"):
            model = onnx.parser.parse_model(f"""<ir_version: 10, opset_import: ["" : 23]>
                g () => (float[] y) <{dtype}[4,8] w = ["location": "{location}", "offset": "3"]> {{
                  y = Cast <to = 1> (w) }}""")
            yield model.SerializeToString()
            model.graph.initializer[0].external_data.add(key="length", value="128")
            yield model.SerializeToString()


def npy_seeds():
    for dtype in ("<f4", ">f8", "|b1", ">i2", "<u8", ">c8", "<f2", "<U2"):
        for shape, version in (((), (1, 0)), ((0, 2), (2, 0)), ((2, 3, 2), (3, 0))):
            file = io.BytesIO()
            np.lib.format.write_array(file, np.ones(shape, dtype, order="F" if ">" in dtype else "C"), version)
            yield file.getvalue()


def rules_seeds():
    yield from (path.read_bytes() for path in sorted((ROOT / "docs/examples").glob("*.rules")))
    tests = (ROOT / "tests/passes/rewrite/rule_file_test.cc").read_text()
    yield from (text.encode() for text in re.findall(r'R"\((.*?)\)"', tests, re.DOTALL) if "replacement" in text)


def main():
    reader, folder = sys.argv[1], Path(sys.argv[2])
    # The harness of checkpoints makes its own.
    makers = {"import": import_seeds, "external_data": external_data_seeds, "npy": npy_seeds, "rules": rules_seeds}
    seeds = [seed for seed in makers.get(reader, list)() if len(seed) <= MOST_BYTES]
    folder.mkdir(parents=True)
    for index, seed in enumerate(seeds):
        (folder / f"seed-{index}").write_bytes(seed)


if __name__ == "__main__":
    main()
