"""A small GPT-style decoder with a key-value cache. Each engine is fed its own cache, so its errors add up."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import onnx
import onnx.parser

from tests.models.case import Case, Engine, Outputs

LAYERS, HEADS, HEAD_WIDTH, VOCABULARY, POSITIONS, STEPS = 2, 4, 16, 100, 64, 32
WIDTH = HEADS * HEAD_WIDTH
CACHES = [f"{kind}_{layer}" for layer in range(LAYERS) for kind in ("key", "value")]

PROLOGUE = f"""
  zero = Constant<value_int = 0>()
  one = Constant<value_int = 1>()
  two = Constant<value_int = 2>()
  last_axis = Constant<value_ints = [-1]>()
  split_heads = Constant<value_ints = [0, 0, {HEADS}, {HEAD_WIDTH}]>()
  join_heads = Constant<value_ints = [0, 0, {WIDTH}]>()
  scale = Constant<value_float = {HEAD_WIDTH**-0.5}>()
  hidden = Constant<value_float = -1000000.0>()
  token_shape = Shape(tokens)
  cache_shape = Shape(past_key_0)
  length = Gather(token_shape, one)
  past = Gather(cache_shape, two)
  total = Add(past, length)
  positions = Range(past, total, one)
  keys = Range(zero, total, one)
  queries = Unsqueeze(positions, last_axis)
  visible = LessOrEqual(keys, queries)
  words = Gather(word_table, tokens)
  places = Gather(position_table, positions)
  x_0 = Add(words, places)
"""

# `@` stands for the layer's number.
LAYER = """
  norm_@ = LayerNormalization(x_@, attention_gain_@)
  qkv_@ = MatMul(norm_@, qkv_weight_@)
  q_@, k_@, v_@ = Split<axis = -1>(qkv_@)
  q_heads_@ = Reshape(q_@, split_heads)
  k_heads_@ = Reshape(k_@, split_heads)
  v_heads_@ = Reshape(v_@, split_heads)
  query_@ = Transpose<perm = [0, 2, 1, 3]>(q_heads_@)
  key_@ = Transpose<perm = [0, 2, 1, 3]>(k_heads_@)
  value_@ = Transpose<perm = [0, 2, 1, 3]>(v_heads_@)
  present_key_@ = Concat<axis = 2>(past_key_@, key_@)
  present_value_@ = Concat<axis = 2>(past_value_@, value_@)
  key_columns_@ = Transpose<perm = [0, 1, 3, 2]>(present_key_@)
  scores_@ = MatMul(query_@, key_columns_@)
  scaled_@ = Mul(scores_@, scale)
  masked_@ = Where(visible, scaled_@, hidden)
  attention_@ = Softmax(masked_@)
  mixed_@ = MatMul(attention_@, present_value_@)
  mixed_heads_@ = Transpose<perm = [0, 2, 1, 3]>(mixed_@)
  joined_@ = Reshape(mixed_heads_@, join_heads)
  attended_@ = MatMul(joined_@, output_weight_@)
  y_@ = Add(x_@, attended_@)
  y_norm_@ = LayerNormalization(y_@, mlp_gain_@)
  up_@ = MatMul(y_norm_@, up_weight_@)
  gate_@ = Sigmoid(up_@)
  active_@ = Mul(up_@, gate_@)
  down_@ = MatMul(active_@, down_weight_@)
"""


def weights() -> dict[str, np.ndarray]:
    random = np.random.default_rng(0)

    def matrix(rows: int, columns: int) -> np.ndarray:
        return random.normal(0, rows**-0.5, (rows, columns))

    values = {
        "word_table": random.standard_normal((VOCABULARY, WIDTH)),
        "position_table": random.standard_normal((POSITIONS, WIDTH)),
        "head_weight": matrix(WIDTH, VOCABULARY),
    }
    for layer in range(LAYERS):
        values |= {
            f"attention_gain_{layer}": random.uniform(0.8, 1.2, WIDTH),
            f"mlp_gain_{layer}": random.uniform(0.8, 1.2, WIDTH),
            f"qkv_weight_{layer}": matrix(WIDTH, 3 * WIDTH),
            f"output_weight_{layer}": matrix(WIDTH, WIDTH),
            f"up_weight_{layer}": matrix(WIDTH, 4 * WIDTH),
            f"down_weight_{layer}": matrix(4 * WIDTH, WIDTH),
        }
    return values


def make(folder: Path) -> Path:
    past = ", ".join(f"float[batch, {HEADS}, past_length, {HEAD_WIDTH}] past_{name}" for name in CACHES)
    present = ", ".join(f"float[batch, {HEADS}, total_length, {HEAD_WIDTH}] present_{name}" for name in CACHES)
    layers = "".join(LAYER.replace("@", str(n)) + f"x_{n + 1} = Add(y_{n}, down_{n})" for n in range(LAYERS))
    model = onnx.parser.parse_model(f"""
        <ir_version: 8, opset_import: ["": 17]>
        decoder (int64[batch, sequence] tokens, {past}) => (float[batch, sequence, {VOCABULARY}] logits, {present}) {{
          {PROLOGUE} {layers}
          logits = MatMul(x_{LAYERS}, head_weight)
        }}""")
    model.graph.initializer.extend(
        onnx.numpy_helper.from_array(value.astype(np.float32), name) for name, value in weights().items()
    )
    onnx.checker.check_model(model, full_check=True)
    onnx.save(model, folder / "model.onnx")
    return folder / "model.onnx"


def generate(engine: Engine) -> Iterator[tuple[str, Outputs]]:
    """A prompt on an empty cache, then one token a step. Tokens are drawn, not chosen, so a near tie cannot matter."""
    random = np.random.default_rng(0)
    for batch, prompt in ((1, 1), (2, 5)):
        cache = [np.zeros((batch, HEADS, 0, HEAD_WIDTH), np.float32)] * len(CACHES)
        for step, length in enumerate([prompt] + [1] * STEPS):
            feed = {f"past_{name}": value for name, value in zip(CACHES, cache, strict=True)}
            outputs = engine({"tokens": random.integers(0, VOCABULARY, (batch, length))} | feed)
            yield f"batch {batch}, step {step}", outputs
            cache = outputs[1:]


CASES = [Case("decoder", make, generate, tolerance=1e-4)]
