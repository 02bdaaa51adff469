"""Files for a destination. ONNX Runtime runs the models before and after."""

import numpy as np
import onnx
import onnxruntime
import pytest

import graphopt
from tests.tools.python import samples
from tests.tools.python.chains import MOVES, chain
from tests.tools.python.contrib_cases import CASES
from tests.tools.python.contrib_test import assert_alike
from tests.tools.python.samples import theirs

RANDOM = np.random.default_rng(0)


def parse(text, opset=18, **shapes):
    weights = {name: RANDOM.standard_normal(shape, np.float32) / 4 for name, shape in shapes.items()}
    return samples.parse(text, opset, **weights)


def feed_of(model):
    feed = {}
    for value in model.graph.input:
        tensor = value.type.tensor_type
        shape = [dim.dim_value or 3 for dim in tensor.shape.dim]
        numbers = RANDOM.standard_normal(shape) if tensor.elem_type == 1 else RANDOM.integers(2, size=shape)
        feed[value.name] = np.asarray(numbers, onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type))
    return feed


def converted(model, feed=None, **options):
    result = graphopt.optimize(model, **options)
    feed = feed or feed_of(model)
    assert_alike(theirs(result).run(None, feed), theirs(model).run(None, feed), 1e-3)
    return result


def ops_of(model):
    return {node.op_type for node in model.graph.node}


def inferred(model):
    graph = onnx.shape_inference.infer_shapes(model, strict_mode=True, data_prop=True).graph
    return {value.name: value.type.tensor_type for value in [*graph.input, *graph.value_info, *graph.output]}


@pytest.mark.parametrize("opset", [None, 24])
@pytest.mark.parametrize("case", CASES, ids=[f"{case.op}-{i}" for i, case in enumerate(CASES)])
def test_each_op_of_onnx_runtime_becomes_standard_ones(case, opset):
    model = case.model()
    standard = graphopt.optimize(model, target="standard", target_opset=opset)
    onnx.checker.check_model(standard, full_check=True)
    assert [one.domain for one in standard.opset_import] == [""]
    # The standard form does not round the activations.
    tolerance = 0.1 if case.attributes.get("accuracy_level") == 4 else case.tolerance
    # ONNX Runtime's optimizer would, though.
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    actual = onnxruntime.InferenceSession(standard.SerializeToString(), options).run(None, case.feed())
    assert_alike(actual, theirs(model).run(None, case.feed()), tolerance)


@pytest.mark.parametrize("opset", [None, 17])
def test_weights_of_four_bits_stay_so(opset):
    model = graphopt.quantize(
        parse("(float[n,256] x) => (float[n,64] y) { y = MatMul(x, w) }", w=(256, 64)), mode="int4"
    )
    standard = graphopt.optimize(model, target="standard", target_opset=opset)
    feed = feed_of(model)
    assert_alike(theirs(standard).run(None, feed), theirs(model).run(None, feed), 0.1)
    assert standard.ByteSize() < 1.2 * model.ByteSize()
    if opset is None:
        assert [node.op_type for node in standard.graph.node] == ["DequantizeLinear", "MatMul"]


def test_an_unknown_op_is_not_standard():
    with pytest.raises(graphopt.UnsupportedError, match='Thing "odd"'):
        graphopt.optimize(parse("(float[2] x) => (float[2] y) { [odd] y = my.Thing(x) }"), target="standard")


BLOCK = """(float[b,s,8] x, float[b,{kv},p,4] past, float[b,1,s,t] mask) => (float[b,s,8] y, float[b,{kv},t,4] all)
  <int64[4] heads = {{0,0,2,4}}, int64[4] groups = {{0,0,{kv},4}}, int64[3] flat = {{0,0,8}}, float two = {{2}},
   float half = {{0.5}}, float one = {{1}}, float root = {{1.4142135}}, float tiny = {{1e-5}}> {{
    mean = ReduceMean <axes = [-1]> (x)  centred = Sub(x, mean)  squares = Pow(centred, two)
    variance = ReduceMean <axes = [-1]> (squares)  safe = Add(variance, tiny)  deviation = Sqrt(safe)
    normal = Div(centred, deviation)  scaled = Mul(normal, gain)  n = Add(scaled, shift)
    q1 = MatMul(n, wq)  q2 = Reshape(q1, heads)  q = Transpose <perm = [0,2,1,3]> (q2)
    k1 = MatMul(n, wk)  k2 = Reshape(k1, groups)  k3 = Transpose <perm = [0,2,1,3]> (k2)
    all = Concat <axis = 2> (past, k3)  k = Transpose <perm = [0,1,3,2]> (all)
    s1 = MatMul(q, k)  s2 = Mul(s1, half)  s3 = Add(s2, mask)  weights = Softmax <axis = 3> (s3)
    o1 = MatMul(weights, all)
    o2 = Transpose <perm = [0,2,1,3]> (o1)  o3 = Reshape(o2, flat)  o = Add(o3, shift)
    e1 = Div(o, root)  e2 = Erf(e1)  e3 = Add(e2, one)  e4 = Mul(o, e3)  y = Mul(e4, half) }}"""


@pytest.mark.parametrize("kv", [1, 2])
@pytest.mark.parametrize("opset", [11, 17])
def test_onnx_runtime_gets_its_fused_ops_in_the_same_opset(opset, kv):
    model = parse(BLOCK.format(kv=kv), opset, gain=8, shift=8, wq=(8, 8), wk=(8, 4 * kv))
    feed = feed_of(model) | {"mask": RANDOM.standard_normal((3, 1, 3, 6), np.float32)}
    result = converted(model, feed, target="onnxruntime", trust_dim_names=True)
    assert {"LayerNormalization", "MultiHeadAttention", "BiasGelu"} <= ops_of(result)
    assert result.opset_import[0].version == opset
    assert all(not node.domain for node in graphopt.optimize(model).graph.node)


@pytest.mark.parametrize("interleaved", [0, 1])
def test_rotations_and_rms_norms_become_onnx_runtimes(interleaved):
    model = parse(
        f"""(float[2,2,3,8] x, float[2,3,4] cos, float[2,3,4] sin) => (float[2,2,3,8] y) {{
              r = RotaryEmbedding <interleaved = {interleaved}> (x, cos, sin)  y = RMSNormalization(r, gain) }}""",
        23,
        gain=8,
    )
    result = converted(model, target="onnxruntime", target_opset=18)
    assert {"RotaryEmbedding", "SimplifiedLayerNormalization"} <= ops_of(result)


def test_a_soft_cap_comes_before_the_mask_in_onnx_runtime_too():
    model = parse(
        """(float[1,2,3,4] q, float[1,2,4,5] k, float[1,2,5,4] v, float[1,1,3,5] mask) => (y) <float cap = {0.7}> {
             a = MatMul(q, k)  b = Div(a, cap)  c = Tanh(b)  d = Mul(c, cap)  e = Add(d, mask)  w = Softmax(e)
             y = MatMul(w, v) }""",
        23,
    )
    assert "Attention" in ops_of(converted(model))


def test_onnx_runtime_gets_an_opset_that_it_has_kernels_for():
    model = parse("(float[2] x) => (float[2] y) { [draw] y = RandomUniformLike(x) }", 23)
    result = graphopt.optimize(model, target="onnxruntime")
    assert result.opset_import[0].version == 21
    assert theirs(result).run(None, feed_of(model))[0].shape == (2,)
    with pytest.raises(graphopt.UnsupportedError, match=r'"draw".*no kernel'):
        graphopt.optimize(model, target="onnxruntime", target_opset=23)


@pytest.mark.parametrize(
    ("node", "allowed"),
    [
        ("Sub(x, z)", "Add Mul"),
        ("Add(x, z)", "Sub"),
        ("Div(x, z)", "Mul Pow"),
        ("Div(x, w)", "Mul"),
        ("Pow(x, three)", "Mul"),
        ("Mean(x, z, w)", "Add Mul"),
        ("Max(x, z, w)", "Greater Equal Not Or Where"),
        ("Min(x, z)", "Greater IsNaN Add Cast Where"),
        ("Abs(x)", "Relu Sub"),
        ("Abs(x)", "Less Neg Where"),
        ("Ceil(x)", "Floor Mul"),
        ("Relu(x)", "Clip"),
        ("LeakyRelu(x)", "PRelu"),
        ("PRelu(x, w)", "Max Mul Add"),
        ("HardSwish(x)", "Mul Add Clip"),
        ("Sigmoid(x)", "Tanh Mul Add"),
        ("Tanh(x)", "Exp Mul Add Div"),
        ("Mish(x)", "Relu Exp Log Mul Add Sigmoid"),
        ("Softmax(x)", "ReduceMax Sub Exp ReduceMean Mul Div"),
        ("LayerNormalization(x, w)", "GlobalAveragePool Reshape Sub Mul Add Sqrt Div"),
        ("GlobalAveragePool(x)", "AveragePool"),
        ("GlobalAveragePool(x)", "ReduceSum Mul"),
        ("GlobalMaxPool(x)", "MaxPool"),
        ("Flatten(x)", "Reshape"),
        ("MatMul(x, m)", "Gemm Reshape"),
        ("MatMul(x, m)", "Conv Reshape"),
        ("Gather <axis = 3> (x, picks)", "Slice Concat Reshape"),
        ("Tile(x, twice)", "Concat"),
        ("Expand(x, wider)", "Tile Unsqueeze"),
        ("Expand(x, wider)", "Mul Unsqueeze ConstantOfShape"),
        ('Einsum <equation = "bhqd,bhkd->bqhk"> (x, z)', "MatMul Transpose"),
    ],
)
def test_only_the_allowed_ops_remain(node, allowed):
    constants = (
        "float three = {3}, int64[2,2] picks = {1,2,-1,0}, int64[4] twice = {1,2,1,2}, int64[5] wider = {2,1,1,1,1}"
    )
    model = parse(f"(float[2,2,3,4] x, float[2,2,3,4] z) => (y) <{constants}> {{ y = {node} }}", w=4, m=(4, 5))
    feed = feed_of(model)
    if "Pool" not in node and "Softmax" not in node:
        feed["x"].flat[:4] = [np.nan, np.inf, -np.inf, 0]
    assert ops_of(converted(model, feed, allow_ops=allowed.split())) <= set(allowed.split())


def test_an_einsum_of_dynamic_shapes_becomes_products():
    model = parse('(float[b,s,2,4] x) => (y) { y = Einsum <equation = "bshd,hde->bse"> (x, w) }', w=(2, 4, 5))
    assert "MatMul" in ops_of(converted(model, allow_ops="MatMul,Reshape,Shape,Gather,Mul,Concat"))


@pytest.mark.parametrize(
    "nodes",
    [
        """y, all = Loop(three, "", x) <body = b (int64 i, bool c, float[3,2] v)
             => (bool c, float[3,2] w, float[3,2] s) {
             f = Cast <to = 1> (i)  w = Mul(v, x)  s = Add(w, f) }>""",
        """y, all = Loop("", yes, x) <body = b (int64 i, bool c, float[3,2] v) => (bool d, float[3,2] w, float[3,2] s) {
             d = Less(i, three)  w = Mul(v, x)  s = Add(w, v) }>""",
        """y, all = Scan(w0, x) <num_scan_inputs = 1, scan_input_directions = [1], scan_output_axes = [1],
             body = b (float[2] v, float[2] row) => (float[2] w, float[2] s) { w = Mul(v, row)  s = Add(w, v) }>""",
    ],
)
def test_a_loop_of_known_trips_is_unrolled(nodes):
    model = parse(f"(float[3,2] x) => (y, all) <int64 three = {{3}}, bool yes = {{1}}> {{ {nodes} }}", w0=2)
    allowed = {"Add", "Mul", "Reshape", "Concat", "Slice"}
    assert ops_of(converted(model, allow_ops=sorted(allowed))) <= allowed


def test_each_node_that_cannot_be_rewritten_is_named():
    model = parse("(float[2] x) => (y) { [first] a = Erf(x)  b = Neg(a)  [second] c = Erf(b)  [third] y = Sin(c) }")
    with pytest.raises(graphopt.UnsupportedError, match=r'Erf "first", Erf "second" \(.*\); Sin "third" \([^;]*$'):
        graphopt.optimize(model, allow_ops="Mul")
    with pytest.raises(graphopt.UsageError, match='no op "relu"'):
        graphopt.optimize(model, allow_ops="relu")


@pytest.mark.parametrize("seed", range(100))
def test_no_tensor_keeps_more_than_four_axes(seed):
    steps = " ".join(step for step in MOVES.split() if step not in ("broadcast", "centre", "split"))
    result = converted(chain(seed, steps, most_rank=6), allow_rank=4)
    assert max(len(tensor.shape.dim) for tensor in inferred(result).values()) <= 4


def test_a_broadcast_of_five_axes_merges_those_that_go_together():
    model = parse(
        """(float[n,6,4,4] x) => (y) <int64[5] apart = {-1,2,3,4,4}, int64[4] whole = {-1,6,4,4}> {
             a = Reshape(x, apart)  b = Mul(a, w)  c = Transpose <perm = [0,2,1,3,4]> (b)  y = Reshape(c, whole) }""",
        w=(3, 1, 1),
    )
    assert max(len(tensor.shape.dim) for tensor in inferred(converted(model, allow_rank=4)).values()) == 4


def test_int64_becomes_int32_where_its_range_allows():
    text = """(float[3,5] x, int64[3] ids) => (y)
              <int64 two = {{2}}, int64[1] one = {{1}}, int64[1] end = {{9223372036854775807}}> {{
                best = ArgMax <axis = 1, keepdims = 0> (x)  [twice] places = Mul({0}, two)  a = Gather(table, places)
                b = Gather(table, ids)  c = Add(a, b)  y = Slice(c, one, end) }}"""
    result = converted(parse(text.format("best"), table=(10, 2)), int32=True)
    types = {name: tensor.elem_type for name, tensor in inferred(result).items()}
    types |= {tensor.name: tensor.data_type for tensor in result.graph.initializer}
    assert {node.op_type for node in result.graph.node if onnx.TensorProto.INT64 in map(types.get, node.input)} == {
        "Cast"
    }
    with pytest.raises(graphopt.UnsupportedError, match='Mul "twice"'):
        graphopt.optimize(parse(text.format("ids"), table=(10, 2)), int32=True)


def test_bfloat16_becomes_float32():
    model = parse("(float[2] x) => (bfloat16[2] y) <bfloat16 w = {16320}> { h = Cast <to = 16> (x)  y = Mul(h, w) }")
    result = graphopt.optimize(model, float32=True)
    assert [node.op_type for node in result.graph.node] == ["Mul"]
    np.testing.assert_array_equal(theirs(result).run(None, {"x": np.float32([1, -2])})[0], np.float32([1.5, -3]))
