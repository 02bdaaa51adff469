"""A static batch becomes dynamic. ONNX Runtime runs the models before and after."""

import numpy as np
import onnx
import pytest

import graphopt
from tests.tools.python.chains import chain
from tests.tools.python.samples import parse, theirs


def check_samples(fixed, shape, count=1, **options):
    wide = graphopt.optimize(fixed, input_shape={"x": ["n", *shape]}, **options)
    onnx.checker.check_model(wide, full_check=True)
    x = np.random.default_rng(0).standard_normal(
        (3 * count, *(5 if size == "s" else size for size in shape)), np.float32
    )
    alone = [theirs(fixed).run(None, {"x": part})[0] for part in np.split(x, 3)]
    np.testing.assert_allclose(theirs(wide).run(None, {"x": x})[0], np.concatenate(alone), rtol=1e-3, atol=1e-4)
    if count > 1:
        np.testing.assert_allclose(theirs(wide).run(None, {"x": x[1:2]})[0], alone[0][1:2], rtol=1e-3, atol=1e-4)
    return [node.op_type for node in wide.graph.node]


@pytest.mark.parametrize("seed", range(150))
def test_each_sample_gets_what_it_got_alone(seed):
    model = chain(seed)
    check_samples(graphopt.optimize(model) if seed % 2 else model, [2, 3, 4])


def test_only_the_constants_change_where_the_batch_stays_first():
    model = parse(
        """(float[1,2,4,4] x) => (float[1,2,64] y) <int64[4] sizes = {1,2,8,8}, int64[3] flat = {1,2,64}> {
             large = Resize(x, "", "", sizes)  rows = Reshape(large, flat)  y = Softmax(rows) }""",
        opset=13,
    )
    assert [op for op in check_samples(model, [2, 4, 4]) if op not in ("Shape", "Slice", "Gather", "Concat")] == [
        "Resize",
        "Reshape",
        "Softmax",
    ]


@pytest.mark.parametrize("level", [0, 1])
def test_other_dims_may_be_dynamic(level):
    model = parse("""(float[1,s,4] x) => (float[1,?] y)
        <int64[1] zero = {0}, int64[1] one = {1}, int64[2] pairs = {2,2}, float[1,2,2] first = {1,2,3,4}> {
          length = Shape <start = 1, end = 2> (x)  shape = Concat <axis = 0> (length, pairs)  rows = Reshape(x, shape)
          all = Concat <axis = 0> (first, rows)  weights = Softmax <axis = 0> (all)
          y = Flatten <axis = 0> (weights) }""")
    check_samples(model, ["s", 4], level=level)


def test_a_batch_of_four_with_a_token_for_each():
    model = parse("""(float[4,3,2] x) => (float[4,8] y)
        <float[1,1,2] token = {1,2}, int64[3] each = {4,1,2}, int64[2] heads = {8,4}, int64[2] flat = {4,8}> {
          tokens = Expand(token, each)  all = Concat <axis = 1> (tokens, x)  rows = Reshape(all, heads)
          weights = Softmax(rows)  y = Reshape(weights, flat) }""")
    for fixed in model, graphopt.optimize(model):
        check_samples(fixed, [3, 2], count=4)


@pytest.mark.parametrize(
    ("count", "body", "culprit"),
    [
        (1, "[culprit] t = NonZero(r) y = Cast <to = 1> (t)", 'NonZero "culprit"'),
        (1, "[culprit] t, s, z = DynamicQuantizeLinear(r) y = Cast <to = 1> (t)", "samples would mix in"),
        (1, "y = ReduceSum <keepdims = 0> (r)", 'output "y"'),
        (2, "[culprit] y = Softmax <axis = 0> (r)", 'Softmax "culprit"'),
        (2, "rows = Constant <value = float[2,1] {1,2}> () [culprit] y = Add(r, rows)", 'Add "culprit"'),
    ],
)
def test_samples_that_would_mix_are_refused_by_name(count, body, culprit):
    model = parse(f"(float[{count},2,3] x) => (y) <int64[2] s0 = {{{count},6}}> {{ r = Reshape(x, s0) {body} }}")
    with pytest.raises(graphopt.InputError, match=culprit):
        graphopt.optimize(model, input_shape={"x": ["n", 2, 3]})
