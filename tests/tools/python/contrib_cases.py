"""Single nodes of ONNX Runtime's own ops, with operands for them."""

from dataclasses import dataclass

import numpy as np
import onnx
from onnx import helper, numpy_helper

random = np.random.default_rng(0)


def real(*shape):
    return random.standard_normal(shape).astype(np.float32)


def scale(*shape):
    return random.uniform(0.01, 0.03, shape).astype(np.float32)


def codes(*shape, dtype=np.uint8, bits=8):
    low = -(2 ** (bits - 1)) if dtype == np.int8 else 0
    return random.integers(low, low + 2**bits, shape).astype(dtype)


def ints(*values, dtype=np.int32):
    return np.array(values, dtype)


@dataclass
class Case:
    """The operands at `fed` are inputs, and the others constants. None is an absent one."""

    op: str
    operands: list
    attributes: dict
    fed: tuple = (0,)
    results: tuple = (0,)
    domain: str = "com.microsoft"
    # For floats; a code may be off by one.
    tolerance: float = 1e-4

    def model(self, opset=16):
        names = ["" if operand is None else f"x{i}" for i, operand in enumerate(self.operands)]
        results = [f"y{i}" if i in self.results else "" for i in range(max(self.results) + 1)]
        node = helper.make_node(self.op, names, results, domain=self.domain or None, **self.attributes)
        inputs = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(array.dtype), array.shape)
            for name, array in self.feed().items()
        ]
        constants = [
            numpy_helper.from_array(np.asarray(operand), name)
            for name, operand in zip(names, self.operands, strict=True)
            if name and name not in self.feed()
        ]
        outputs = [onnx.ValueInfoProto(name=name) for name in results if name]
        graph = helper.make_graph([node], "g", inputs, outputs, constants)
        imports = [helper.make_opsetid("", opset), helper.make_opsetid("com.microsoft", 1)]
        return helper.make_model(graph, opset_imports=imports, ir_version=10)

    def feed(self):
        return {f"x{i}": np.asarray(self.operands[i]) for i in self.fed if self.operands[i] is not None}


def layers():
    x, row = real(2, 3, 8), [real(8) for _ in range(3)]
    yield Case("LayerNormalization", [x, *row[:2]], {"epsilon": 0.1}, results=(0, 1, 2), domain="")
    yield Case("SimplifiedLayerNormalization", [x, real(3, 8)], {"axis": 1}, results=(0, 1), domain="")
    yield Case("SkipLayerNormalization", [x, real(1, 3, 8), *row], {}, (0, 1), (0, 3))
    yield Case("SkipLayerNormalization", [x, real(2, 3, 8), row[0]], {"epsilon": 0.5}, (0, 1))
    yield Case("SkipSimplifiedLayerNormalization", [x, real(2, 3, 8), *row[:2]], {}, (0, 1), (0, 3))
    ids, mask = ints([4, 0, 2], [1, 1, 3]), ints([1, 1, 0], [1, 0, 0])
    tables = [real(5, 8), real(4, 8), real(2, 8)]
    yield Case("EmbedLayerNormalization", [ids, mask, *tables, *row[:2], mask], {}, (0, 1, 7), (0, 1, 2))
    yield Case("EmbedLayerNormalization", [ids, None, *tables[:2], None, *row[:2], None, mask], {}, (0, 8), (0, 1))
    yield Case("Gelu", [x], {})
    yield Case("BiasGelu", [x, row[0]], {})
    yield Case("FastGelu", [x, row[0]], {})
    yield Case("QuickGelu", [x], {})
    yield Case("FusedMatMul", [x, real(2, 5, 8)], {"transB": 1, "alpha": 0.5}, (0, 1))
    yield Case("FusedMatMul", [real(8, 2, 3), real(8, 2, 5)], {"transA": 1, "transBatchA": 1, "transBatchB": 1}, (0, 1))
    yield Case("FusedGemm", [x[0], real(4, 8), real(4)], {"transB": 1, "activation": "Elu", "activation_alpha": 0.3})
    conv = [real(1, 2, 5, 5), real(3, 2, 3, 3), real(3)]
    yield Case("FusedConv", [*conv, real(1, 3, 3, 3)], {"activation": "Relu"}, (0, 3))
    for name in ("Clip", "HardSigmoid"):
        yield Case("FusedConv", conv, {"activation": name, "activation_params": [0.1, 0.7], "pads": [1] * 4})


def attentions():
    x, past = real(2, 3, 8), real(2, 2, 2, 4, 4)
    masks = [None, ints(2, 0), ints(3, 2, 1, 0), ints([1, 0, 1], [0, 0, 0]), random.integers(0, 2, (2, 3, 3), np.int32)]
    for mask in masks:
        # A row that is masked altogether has the precision of -10000.
        yield Case("Attention", [x, real(8, 24) / 3, real(24), mask], {"num_heads": 2}, (0, 3), tolerance=3e-3)
    for mask in masks[1], masks[3]:
        attributes = {"num_heads": 2, "scale": 0.3, "mask_filter_value": -3.4e38}
        yield Case("MultiHeadAttention", [x, real(2, 3, 8), real(2, 3, 12), real(28), mask], attributes, (0, 1, 2, 4))
    causal = {"num_heads": 2, "unidirectional": 1}
    yield Case("Attention", [x, real(8, 24), real(24), None, past], causal, (0, 4), (0, 1))
    yield Case("Attention", [x, real(8, 24), real(24), None, None, real(1, 2, 3, 3)], causal)
    yield Case("Attention", [x, real(8, 20), real(20)], causal | {"qkv_hidden_sizes": [4, 4, 12]})
    weights = [codes(8, 24), real(24), scale(), scale() / 3, masks[1], np.uint8(120), np.uint8(130)]
    yield Case("QAttention", [codes(2, 3, 8), *weights], {"num_heads": 2}, tolerance=3e-3)
    yield Case("MultiHeadAttention", [x, real(2, 2, 5, 4), real(2, 2, 5, 4), real(24)], {"num_heads": 2}, (0, 1, 2))
    operands = [x, real(2, 3, 8), real(2, 3, 8), None, None, real(2, 1, 3, 7), *past]
    yield Case("MultiHeadAttention", operands, causal, (0, 1, 2, 6, 7), (0, 1, 2))


def grouped(batch, new, past, lengths, total, *, packed=False, more=(), **attributes):
    width = 16
    parts = [real(batch, new, heads * width) for heads in (4, 2, 2)]
    parts = [np.concatenate(parts, 2), None, None] if packed else parts
    caches = [None if past is None else real(batch, 2, past, width) for _ in range(2)]
    tables = [real(16, width // 2) if attributes.get("do_rotary") else None for _ in range(2)]
    operands = [*parts, *caches, ints(*lengths) - 1, np.int32(total), *tables, *more]
    return Case("GroupQueryAttention", operands, {"num_heads": 4, "kv_num_heads": 2} | attributes, range(7), (0, 1, 2))


def decoders():
    yield grouped(2, 3, None, [3, 3], 3)
    yield grouped(1, 3, 0, [3], 3, packed=True, do_rotary=1)
    yield grouped(1, 2, 4, [6], 6, do_rotary=1, rotary_interleaved=1, scale=0.1, softcap=2.0)
    yield grouped(2, 1, 5, [6, 3], 6, do_rotary=1, local_window_size=3)
    yield grouped(2, 1, 10, [4, 2], 4, packed=True, do_rotary=1)
    yield grouped(2, 1, 3, [4, 4], 4, do_rotary=1, more=[ints([9], [2], dtype=np.int64), real(2, 4, 1, 4)])
    positions = random.integers(0, 9, (2, 3))
    yield Case("RotaryEmbedding", [real(2, 3, 16), positions, real(9, 4), real(9, 4)], {}, (0, 1))
    offset = ints(4, dtype=np.int64)
    yield Case("RotaryEmbedding", [real(2, 2, 3, 8), offset, real(9, 4), real(9, 4)], {"interleaved": 1}, (0, 1))
    part = {"num_heads": 2, "rotary_embedding_dim": 4}
    yield Case("RotaryEmbedding", [real(2, 3, 16), positions, real(9, 2), real(9, 2)], part, (0, 1))


def weights():
    for bits, level, rows in (4, 0, 1), (4, 4, 1), (4, 4, 9), (8, 4, 2), (8, 1, 9), (2, 0, 3):
        attributes = {"K": 80, "N": 20, "bits": bits, "block_size": 32, "accuracy_level": level}
        operands = [real(1, rows, 80), codes(20, 3, 4 * bits), scale(60) / bits]
        yield Case("MatMulNBits", operands, attributes)
        yield Case("MatMulNBits", [*operands, codes(20, (3 * bits + 7) // 8), None, real(20)], attributes)
    plain = {"K": 32, "N": 4, "block_size": 16}
    yield Case("MatMulNBits", [real(3, 32), codes(4, 2, 8), scale(4, 2), real(4, 2) + 8], plain)
    yield Case("MatMulNBits", [real(3, 32), codes(4, 2, 8), scale(4, 2)], plain, (0, 1, 2))
    indices = ints([0, 4], [-1, 7], dtype=np.int64)
    for bits in 4, 8:
        table, blocks = [codes(5, 6 * bits), indices, scale(5, 3)], {"bits": bits, "block_size": 16}
        yield Case("GatherBlockQuantized", table, blocks, (1,))
        yield Case("GatherBlockQuantized", [*table, codes(5, (3 * bits + 7) // 8)], blocks, (1,))
    int4 = helper.tensor_dtype_to_np_dtype(onnx.TensorProto.INT4)
    nibbles = [codes(*shape, dtype=np.int8, bits=4).astype(int4) for shape in ((5, 40), (5, 3))]
    for axis in 0, 1:
        attributes = {"block_size": 16, "gather_axis": axis}
        yield Case("GatherBlockQuantized", [nibbles[0], indices, scale(5, 3), nibbles[1]], attributes, (1,))
    # ONNX Runtime's own products saturate on larger signed weights, unless the CPU has VNNI.
    small = codes(8, 5, dtype=np.int8, bits=7)
    yield Case("DynamicQuantizeMatMul", [real(2, 3, 8), small, scale(5), None, real(5)], {})
    yield Case("DynamicQuantizeMatMul", [real(3, 8), codes(8, 5), scale(1), codes(1)], {})
    yield Case("MatMulIntegerToFloat", [codes(3, 8), small, scale(), scale(5), codes(), None, real(5)], {})
    factors = [codes(2, 3, 8), codes(2, 8, 5), scale(), scale(), codes(), codes()]
    yield Case("MatMulIntegerToFloat", factors, {}, range(6))
    for shape in (2,), (2, 12):
        matrices = [codes(2, 4, 12), codes(2, 3, 12), real(2, 24), None, None, None, None]
        codings = [scale(*shape) / 4, np.full(shape, 128, np.uint8), scale(*shape) / 4, np.full(shape, 120, np.uint8)]
        attributes = {"hidden_size": 3, "direction": "bidirectional"}
        # It rounds the input and the state, and we do not.
        yield Case(
            "DynamicQuantizeLSTM", [real(5, 2, 4), *matrices, *codings], attributes, (0,), (0, 1, 2), tolerance=0.02
        )


def on_codes():
    for dtype in np.uint8, np.int8:

        def coding(dtype=dtype):
            return [scale(), codes(dtype=dtype, bits=7)]

        image = [codes(2, 3, 4, 4, dtype=dtype), *coding()]
        for op in "QLinearAdd", "QLinearMul":
            yield Case(op, [*image, codes(2, 3, 4, 4, dtype=dtype), *coding(), *coding()], {}, (0, 3))
            yield Case(op, [*image, codes(3, 1, 1, dtype=dtype), *coding(), *coding()], {}, (0, 3))
        yield Case("QLinearLeakyRelu", [*image, *coding()], {"alpha": 0.3})
        yield Case("QLinearSigmoid", [*image, *coding()], {})
        lowest = [np.float32(1 / 256), dtype(np.iinfo(dtype).min)]
        for opset in 12, 13:
            yield Case("QLinearSoftmax", [*image, *lowest], {"axis": 2, "opset": opset})
        for last in 0, 1:
            window = {"kernel_shape": [2, 2], "pads": [1, 0, 0, 1], "count_include_pad": last, "channels_last": last}
            yield Case("QLinearAveragePool", [*image, *coding()], window)
            yield Case("QLinearGlobalAveragePool", [*image, *coding()], {"channels_last": last})
        yield Case("QLinearConcat", [*coding(), *image, image[0], *coding()], {"axis": 1}, (2, 5))
        yield Case("QLinearWhere", [real(2, 3, 4, 4) > 0, *image, image[0][::-1], *coding(), *coding()], {}, (0, 1, 4))
        kernel = [codes(5, 4, 2, 2, dtype=np.int8, bits=7), scale(5) / 4, np.zeros(5, np.int8)]
        bias = random.integers(-999, 999, 5, np.int32)
        yield Case("QLinearConv", [*image, *kernel, *coding(), bias], {"channels_last": 1})
        factors = [image[0].reshape(6, 16), *coding(), kernel[0].reshape(5, 16), *kernel[1:], bias]
        yield Case("QGemm", factors, {"transB": 1, "alpha": 0.5})
        yield Case("QGemm", [*factors, *coding()], {"transB": 1})
        yield Case("QuantizeLinear", [real(2, 3), scale(3), codes(3, dtype=dtype)], {"axis": 1})
        yield Case("DequantizeLinear", image, {})


CASES = [*layers(), *attentions(), *decoders(), *weights(), *on_codes()]
