"""ONNX Runtime's own ops, held to ONNX Runtime."""

import dataclasses

import numpy as np
import onnx
import pytest

import graphopt
from tests.tools.python.contrib_cases import CASES, Case, codes, grouped, ints, real, scale
from tests.tools.python.samples import theirs

each_case = pytest.mark.parametrize("case", CASES, ids=[f"{case.op}-{i}" for i, case in enumerate(CASES)])


def assert_alike(actual, expected, tolerance=1e-4):
    for ours, right in zip(actual, expected, strict=True):
        assert (ours.dtype, ours.shape) == (right.dtype, right.shape)
        if right.itemsize == 1:
            steps = abs(ours.astype(int) - right)
            assert steps.max() <= 1 and steps.mean() < 0.2
        else:
            np.testing.assert_allclose(ours, right, rtol=tolerance, atol=tolerance)


@each_case
def test_an_op_gives_what_onnx_runtime_gives(case):
    model = case.model()
    expected = theirs(model).run(None, case.feed())
    for backend in "onednn", "reference":
        session = graphopt.InferenceSession(model, providers=[backend])
        assert_alike(session.run(None, case.feed()), expected, case.tolerance)


@each_case
def test_an_op_is_written_back_as_it_came_and_shapes_flow_through_it(case):
    model = case.model()
    expected = theirs(model).run(None, case.feed())[0]
    model.graph.node.append(onnx.helper.make_node("Shape", ["y0"], ["shape"]))
    model.graph.output.add(name="shape")
    # Merging two equal constants would rename an operand.
    optimized = graphopt.optimize(model, skip=["cse"])
    assert optimized.graph.node[0] == model.graph.node[0]
    assert "Shape" not in [node.op_type for node in optimized.graph.node]
    assert tuple(theirs(optimized).run(["shape"], case.feed())[0]) == expected.shape


def test_the_mean_of_codes_which_onnx_runtime_lacks_is_numpys():
    x = codes(2, 5, 3)
    operands = [x, np.float32(0.5), np.uint8(3), np.float32(0.75), np.uint8(9)]
    case = Case("QLinearReduceMean", operands, {"axes": [1], "keepdims": 0})
    expected = np.rint((x - 3.0).mean(1) / 1.5) + 9
    assert_alike(graphopt.InferenceSession(case.model()).run(None, case.feed()), [expected.astype(np.uint8)])


@pytest.mark.parametrize("packs_queries", [True, False])
def test_packed_heads_give_what_they_give_apart(packs_queries):
    packed = real(2, 3, 2, 3, 4)
    apart = Case(
        "MultiHeadAttention", [packed[:, :, :, i].reshape(2, 3, 8) for i in range(3)], {"num_heads": 2}, range(3)
    )
    operands = [packed] if packs_queries else [apart.operands[0], packed[:, :, :, 1:]]
    case = dataclasses.replace(apart, operands=operands, fed=range(len(operands)))
    assert_alike(
        graphopt.InferenceSession(case.model()).run(None, case.feed()), theirs(apart.model()).run(None, apart.feed())
    )


@pytest.mark.parametrize(
    "case",
    [
        Case("FastGelu", [real(3)], {"from_the_future": 1}),
        Case("FastGelu", [real(3), real(3), real(3)], {}),
        Case("FusedGemm", [real(2, 2), real(2, 2)], {"activation": "ScaledTanh"}),
        Case(
            "MatMulNBits",
            [real(1, 16), codes(2, 1, 8), scale(2), None, ints(*[0] * 16)],
            {"K": 16, "N": 2, "block_size": 16},
        ),
        grouped(1, 1, 0, [1], 1, smooth_softmax=1),
        grouped(1, 1, 0, [1], 1, more=[None, None, real(4)]),
    ],
)
def test_a_node_with_something_unknown_is_kept_and_not_run(case):
    assert list(graphopt.optimize(case.model()).graph.node) == list(case.model().graph.node)
    with pytest.raises(graphopt.UnsupportedError, match=f"cannot be run.*{case.op}"):
        graphopt.InferenceSession(case.model())


def test_faulty_operands_are_named():
    case = Case("MatMulNBits", [real(1, 32), codes(2, 2, 8), scale(3)], {"K": 32, "N": 2, "block_size": 16})
    with pytest.raises(graphopt.Error, match="MatMulNBits"):
        graphopt.InferenceSession(case.model()).run(None, case.feed())
    case = grouped(1, 1, 2, [9], 3)
    with pytest.raises(graphopt.InputError, match="cannot follow 8 of 2 past ones"):
        graphopt.InferenceSession(case.model()).run(None, case.feed())


def test_the_cache_of_a_grouped_attention_grows_in_place_and_can_be_rolled_back():
    model = grouped(1, 1, 0, [1], 1, packed=True, do_rotary=1).model()
    for port, axis in zip(model.graph.input, (1, 2, 2), strict=False):
        port.type.tensor_type.shape.dim[axis].dim_param = "new" if axis == 1 else "past"
    session, judge = graphopt.InferenceSession(model, no_fallback=True), theirs(model)
    caches, shared = [real(1, 2, 0, 16)] * 2, []
    for new, total in (3, 3), (1, 4), (1, 5), (2, 7), (1, 8), (1, 6), (1, 7):
        feed = {
            "x0": real(1, new, 128),
            "x3": caches[0],
            "x4": caches[1],
            "x5": ints(total - 1),
            "x6": ints(total)[0, ...],
        }
        results = session.run(None, feed)
        assert_alike(results, judge.run(None, {name: array.copy() for name, array in feed.items()}))
        shared.append(np.shares_memory(results[1], caches[0]))
        caches = results[1:]
    assert shared == [False, False, True, True, True, False, False]


def test_bfloat16_rounds_products_or_says_that_the_cpu_cannot(recwarn):
    case = Case("MatMul", [real(8, 64), real(64, 64)], {}, domain="")
    exact = case.operands[0] @ case.operands[1]

    def error(precision):
        result = graphopt.InferenceSession(case.model(), precision=precision).run(None, case.feed())[0]
        return np.linalg.norm(result - exact) / np.linalg.norm(exact)

    assert error("float32") < 1e-6 < error("emulated-bfloat16") < 4e-3
    assert (error("bfloat16") < 1e-6) == any("no instructions for bfloat16" in str(one.message) for one in recwarn)
    with pytest.raises(graphopt.UsageError, match="needs --backend onednn"):
        graphopt.InferenceSession(case.model(), providers=["reference"], precision="bfloat16")
