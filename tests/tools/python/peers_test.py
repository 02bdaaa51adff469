"""simplify and slim. What they return, and that they freeze defaults, is as in onnxsim 0.8 and onnxslim 0.1."""

from pathlib import Path

import numpy as np
import onnx
import pytest

import graphopt
from tests.tools.python.samples import assert_same, conv_batch_norm, floats, names, ops, parse, theirs, with_default


def test_simplify_returns_the_model_and_its_check():
    model = conv_batch_norm()
    onnx.save(model, "m.onnx")
    for simple, passed in (graphopt.simplify(model), graphopt.simplify("m.onnx", 3, output_path="out.onnx")):
        assert passed is True
        assert ops(simple) == ["Conv"]
        assert_same(model, simple, 1e-4, x=floats(2, 3, 8, 8))
    assert onnx.load("out.onnx") == simple
    graphopt.simplify(model, output_path="apart.onnx", external_data_threshold="1KB")
    assert not Path("apart.onnx.data").exists()


def test_simplify_takes_its_arguments_in_onnxsims_order():
    model = conv_batch_norm()
    assert ops(graphopt.simplify(model, 0, False)[0]) == ["Conv", "BatchNormalization", "Identity"]
    assert ops(graphopt.simplify(model, 0, True, True)[0]) == ["Conv", "BatchNormalization"]
    pinned, _ = graphopt.simplify(model, 1, True, False, {None: [5, 3, 8, 8]})
    assert theirs(pinned).get_outputs()[0].shape == [5, 4, 6, 6]
    dynamic, _ = graphopt.simplify(model, 1, True, False, None, {"x": [5, 3, 8, 8]}, ["eliminate_identity"])
    assert theirs(dynamic).get_inputs()[0].shape == ["n", 3, 8, 8]
    assert ops(dynamic) == ["Conv", "Identity"]
    old, _ = graphopt.simplify(model, input_shapes={"x": [5, 3, 8, 8]}, dynamic_input_shape=True)
    assert theirs(old).get_inputs()[0].shape == ["n", 3, 8, 8]
    assert graphopt.simplify(model, 1, input_data={"x": floats(1, 3, 8, 8)}, target_opset_version=17)[1]


def test_defaults_become_constants():
    for simple in (graphopt.simplify(with_default())[0], graphopt.slim(with_default())):
        assert (names(simple.graph.input), ops(simple)) == (["x"], ["Mul"])
        assert_same(with_default(), simple, x=floats(2))
    assert names(graphopt.simplify(with_default(), mutable_initializer=True)[0].graph.input) == ["x", "w"]
    assert ops(graphopt.simplify(with_default(), initializers_as_constants=False)[0]) == ["Neg", "Mul"]
    assert ops(graphopt.simplify(with_default(), perform_optimization=False)[0]) == ["Mul"]


def test_simplify_runs_the_callers_rewrites_and_checks_them():
    model = parse("(float[2] x) => (float[2] y) { a = Sin (x)  y = Neg (a) }")

    def negate(proto):
        for node in proto.graph.node:
            node.op_type = node.op_type.replace("Sin", "Neg")

    with pytest.warns(UserWarning, match='"y"'):
        changed, passed = graphopt.simplify(model, 1, custom_rewriter=negate)
    assert (ops(changed), passed) == (["Identity"], False)
    assert ops(graphopt.simplify(model, custom_rewriter=lambda _: False)[0]) == ["Sin", "Neg"]

    header = '<domain: "d", opset_import: ["" : 18]> f (x) => (y) '
    pair = [header + "{ a = Sin (x)  y = Neg (a) }", header + "{ a = Neg (x)  y = Sin (a) }"]
    changed, passed = graphopt.simplify(model, 1, function_rewrite_rules=[list(map(onnx.parser.parse_function, pair))])
    assert (ops(changed), passed) == (["Neg", "Sin"], True)


def test_slim_returns_nothing_when_it_saves_or_inspects(capsys):
    onnx.save(conv_batch_norm(), "m.onnx")
    assert ops(graphopt.slim("m.onnx", model_check=True, model_check_inputs=["x:2,3,8,8"])) == ["Conv"]
    assert graphopt.slim("m.onnx", "out.onnx", input_shapes=["x:1,3,8,8"], dtype=None, verbose=False) is None
    assert theirs(onnx.load("out.onnx")).get_inputs()[0].shape == [1, 3, 8, 8]
    assert graphopt.slim(["m.onnx", "out.onnx"], inspect=True) is None
    assert capsys.readouterr().out.count("opset 21") == 2
    assert "BatchNormalization" in ops(graphopt.slim("m.onnx", skip_fusion_patterns=["FusionConvBN"]))


def test_slim_converts_types():
    model, x = conv_batch_norm(), floats(1, 3, 8, 8)
    half = graphopt.slim(model, dtype="fp16")
    (expected,) = theirs(model).run(None, {"x": x})
    (actual,) = theirs(half).run(None, {"x": x.astype(np.float16)})
    assert actual.dtype == np.float16
    np.testing.assert_allclose(actual, expected, atol=0.05)
    wide = graphopt.slim(half, dtype="fp32", model_check=True)
    assert ops(wide) == ["Conv"]
    assert_same(model, wide, 0.05, x=x)
    assert theirs(graphopt.slim(model, outputs=["c:fp16"])).run(["c"], {"x": x})[0].dtype == np.float16


def test_an_argument_without_meaning_says_so():
    for call, words in [
        (lambda: graphopt.simplify(with_default(), check_rtol=0.1), "check_rtol has no effect"),
        (lambda: graphopt.simplify(with_default(), skip_shape_inference=True), "always inferred"),
        (lambda: graphopt.simplify(with_default(), skipped_optimizers=["fuse_qkv"]), "fuse_qkv"),
        (lambda: graphopt.slim(with_default(), no_shape_infer=True), "always inferred"),
        (lambda: graphopt.slim(with_default(), unheard_of=1), "unheard_of has no effect"),
    ]:
        with pytest.warns(UserWarning, match=words) as caught:
            call()
        assert [warning.filename for warning in caught] == [__file__]
