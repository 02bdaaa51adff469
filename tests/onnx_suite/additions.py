"""Cases for what ONNX defines but has no backend test of. The expected outputs are those of its reference."""

from collections.abc import Iterator
from typing import Any

import ml_dtypes
import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import TensorProto, helper
from onnx.reference import ReferenceEvaluator
from onnx.reference.ops.op_dequantize_packed import GGUF_BLOCK_SIZES, GGUF_FORMATS

Arrays = list[NDArray[Any]]
Case = tuple[str, onnx.ModelProto, Arrays, Arrays]


def declared(name: str, array: NDArray[Any]) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(array.dtype), array.shape)


def case(name: str, op: str, inputs: Arrays, **attributes: Any) -> Case:
    feed = {f"x{index}": array for index, array in enumerate(inputs)}
    node = helper.make_node(op, list(feed), ["y"], **attributes)
    graph = helper.make_graph([node], name, [declared(*one) for one in feed.items()], [onnx.ValueInfoProto(name="y")])
    opset = helper.make_opsetid("", onnx.defs.get_schema(op).since_version)
    model = helper.make_model(graph, opset_imports=[opset])
    outputs = [np.asarray(output) for output in ReferenceEvaluator(model).run(None, feed)]
    model.graph.output[0].CopyFrom(declared("y", outputs[0]))
    return name, model, inputs, outputs


def float6_cases() -> Iterator[Case]:
    # Every value of both types, the ties between them, and what is out of range.
    reals = np.append(np.arange(-1024, 1024) / 32, [np.inf, -np.inf, np.nan, -0.0, 1e30]).astype(np.float32)
    for dtype in (ml_dtypes.float6_e2m3fn, ml_dtypes.float6_e3m2fn):
        name, to = dtype.__name__, helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        codes = (np.arange(67, dtype=np.uint8) % 64).view(dtype)
        scale = np.array(0.75, np.float32)
        yield case(f"cast_to_{name}", "Cast", [reals], to=to)
        yield case(f"cast_from_{name}", "Cast", [codes], to=TensorProto.FLOAT)
        yield case(f"quantize_{name}", "QuantizeLinear", [reals, scale], output_dtype=to, saturate=0)
        yield case(f"dequantize_{name}", "DequantizeLinear", [codes, scale, np.zeros((), dtype)])


def packed_cases(random: np.random.Generator) -> Iterator[Case]:
    for name, number in GGUF_FORMATS.items():
        elements, size = GGUF_BLOCK_SIZES[number]
        blocks = random.integers(0, 256, 12 * size, np.uint8)
        yield case(f"dequantize_{name[5:]}", "DequantizePacked", [blocks], format=name, shape=[3, 4 * elements])
    for radix, group_size, word in (
        (2, 62, TensorProto.UINT32),
        (5, 3, TensorProto.UINT8),
        (256, 7, TensorProto.UINT32),
    ):
        codes = random.integers(0, radix, (2, 131, 3), np.uint8)
        coding = {"radix": radix, "group_size": group_size, "axis": -2}
        packed = case(f"pack_radix_{radix}", "Pack", [codes], output_type=word, **coding)
        yield packed
        yield case(f"unpack_radix_{radix}", "Unpack", [packed[3][0], np.array(131)], **coding)


def mean_cases(random: np.random.Generator) -> Iterator[Case]:
    for dtype in (np.int8, np.int64, np.uint64):
        limits = np.iinfo(dtype)
        data, updates = (random.integers(limits.min, limits.max, (rows, 6), dtype) for rows in (4, 9))
        places = random.integers(-3, 3, (9, 6), np.int32)
        name = dtype.__name__
        yield case(f"scatter_elements_mean_{name}", "ScatterElements", [data, places, updates], reduction="mean")
        yield case(f"scatternd_mean_{name}", "ScatterND", [data, places[:, :1], updates], reduction="mean")


def additions() -> Iterator[Case]:
    random = np.random.default_rng(0)
    yield from float6_cases()
    yield from packed_cases(random)
    yield from mean_cases(random)
