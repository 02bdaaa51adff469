"""Rules that are written in Python."""

import gc
from pathlib import Path

import numpy as np
import onnx
import pytest

import graphopt
from graphopt import ANY_VALUE, OrValue, Refusal, RewriteRule
from tests.tools.python.samples import assert_same, floats, ops, parse, transposes


def rewrite(model, *rules, **options):
    return graphopt.optimize(model, passes=rules, **options)


def attributes(node):
    return {one.name: onnx.helper.get_attribute_value(one) for one in node.attribute}


def log_of_softmax(op, x, axis):
    """The logarithm of a softmax is one op."""
    return op.Log(op.Softmax(x, axis=axis))


LOG_SOFTMAX = RewriteRule(log_of_softmax, lambda op, x, axis: op.LogSoftmax(x, axis=axis))
WRONG = RewriteRule(lambda op, x: op.Tanh(x), lambda op, x: op.Sin(x), name="wrong")


def softmax_model(axis="<axis = 0>", more=""):
    outputs = "float[n, 3] y" + (", float[n, 3] s" if more else "")
    return parse(f"(float[n, 3] x) => ({outputs}) {{ s = Softmax {axis} (x)  [last] y = Log (s) }}")


def test_the_manuals_rule_fuses_conv_and_silu():
    manual = (Path(__file__).parents[3] / "docs/python-rules.md").read_text()
    code = manual.split("```python\n")[1].split("```")[0]
    assert len([line for line in code.splitlines() if line]) <= 10
    model = parse(
        """(float[1, 3, 8, 8] x) => (float[1, 4, 4, 4] y) {
            a = Conv <strides = [2, 2], pads = [1, 1, 1, 1]> (x, w, b)  s = Sigmoid (a)  m = Mul (s, a)
            c = Conv <group = 4> (m, v)  t = Sigmoid (c)  y = Mul (c, t) }""",
        w=floats(4, 3, 3, 3),
        b=floats(4),
        v=floats(4, 1, 1, 1),
    )
    onnx.save(model, "model.onnx")
    exec(code, {"graphopt": graphopt})
    fused = onnx.load("fused.onnx")
    onnx.checker.check_model(fused)
    first, second = fused.graph.node
    assert [(node.domain, node.op_type, len(node.input)) for node in (first, second)] == [
        ("com.example", "ConvSilu", 3),
        ("com.example", "ConvSilu", 2),
    ]
    assert (attributes(first)["strides"], attributes(first)["pads"]) == ([2, 2], [1, 1, 1, 1])
    assert attributes(second)["group"] == 4


@pytest.mark.parametrize("axis", ["<axis = 0>", "<axis = -1>", ""])
def test_an_attribute_is_captured(axis):
    changed = graphopt.optimize(softmax_model(axis), rules=LOG_SOFTMAX, verify=True)
    assert ops(changed) == ["LogSoftmax"]
    assert_same(softmax_model(axis), changed, x=floats(2, 3))


@pytest.mark.parametrize(
    ("keywords", "matched"),
    [
        ({}, ["", "<axis = 1>"]),
        ({"axis": -2}, ["<axis = 0>"]),
        ({"axis": ANY_VALUE}, ["", "<axis = 0>", "<axis = 1>"]),
        ({"_allow_other_attributes": True}, ["", "<axis = 0>", "<axis = 1>"]),
    ],
)
def test_an_attribute_is_ignored_only_on_request(keywords, matched):
    rule = RewriteRule(lambda op, x: op.Softmax(x, **keywords), lambda op, x: op.Exp(x), name="r")
    assert [
        axis for axis in ("", "<axis = 0>", "<axis = 1>") if "Exp" in ops(rewrite(softmax_model(axis), rule))
    ] == matched


def test_constants_are_arrays():
    def scaled_product(op, x, w, scale):
        return (x @ w) * scale

    def is_constant(context, w, scale):
        return w.constant is not None and scale.constant is not None and context.root.op_type == "Mul"

    rule = RewriteRule(scaled_product, lambda op, x, w, scale: x @ (w.constant * scale.constant), is_constant)
    graph = "(float[2, 3] x, float[4] v) => (float[2, 4] y) {{ p = MatMul (x, w)  y = Mul ({}, p) }}"
    model = parse(graph.format("s"), w=floats(3, 4), s=floats(4))
    assert ops(rewrite(model, rule)) == ["MatMul"]
    assert_same(model, rewrite(model, rule), x=floats(2, 3), v=floats(4))
    assert ops(rewrite(parse(graph.format("v"), w=floats(3, 4)), rule)) == ["MatMul", "Mul"]


def test_numbers_take_the_type_of_their_place():
    rule = RewriteRule(lambda op, x: x * 0.5, lambda op, x: op.Reshape(x / 2, [-1]), name="halve")
    for name, factor, result in [
        ("double", 0.5, "Div"),
        ("float", 0.5, "Div"),
        ("float", 2, "Mul"),
        ("int32", 0, "Mul"),
    ]:
        model = parse(f"({name}[2] x) => ({name}[2] y) <{name} c = {{{factor}}}> {{ y = Mul (c, x) }}")
        assert ops(rewrite(model, rule))[0] == result
        assert_same(model, rewrite(model, rule), x=np.array([3, 4], name.replace("float", "float32")))


def test_alternatives_and_named_results():
    seen = []

    def absolute(op, x):
        return op.Abs(OrValue([op.Neg(x, _outputs=["inner"]), op.Abs(x, _outputs=["inner"])]))

    def replacement(op, x, inner, **_):
        seen.append(inner.producer.op_type)
        return op.Abs(x)

    model = parse("(float[2] x) => (float[2] y) { a = Neg (x)  b = Abs (a)  y = Abs (b) }")
    assert ops(rewrite(model, RewriteRule(absolute, replacement))) == ["Abs"]
    assert seen == ["Neg", "Abs"]


def test_several_outputs_and_an_older_spelling():
    def halves(op, x):
        return op.Split(x, split=[1, 1], _outputs=2, _version=11)

    rule = RewriteRule(halves, lambda op, x: [op.Slice(x, [0], [1]), op.Slice(x, [1], [2])])
    model = parse("(float[2] x) => (float[1] a, float[1] b) <int64[2] s = {1, 1}> { a, b = Split (x, s) }")
    assert ops(rewrite(model, rule)) == ["Slice", "Slice"]
    assert_same(model, rewrite(model, rule), x=floats(2))


def test_a_rule_applies_in_bodies_and_in_sessions():
    model = parse("""(float[n] x, bool c) => (float[n] y) {
        y = If (c) <then_branch = t () => (float[n] a) { a = Tanh (x) },
                    else_branch = e () => (b) { b = Neg (x) }> }""")
    session = graphopt.InferenceSession(
        model, rules=RewriteRule(lambda op, x: op.Tanh(x), lambda op, x: x + 1, name="r")
    )
    gc.collect()
    assert session.run(None, {"x": [1, 2], "c": True})[0].tolist() == [2, 3]


def test_explain_gives_each_reason(capsys):
    def misses(model, rule):
        _, report = graphopt.optimize(model, rules=[rule], explain=rule.name, return_report=True)
        assert f"{rule.name} applied at 0 nodes, and not at" in capsys.readouterr().out
        return " ".join(miss["reason"] for miss in report["misses"])

    def variant(replacement, condition=None):
        return RewriteRule(log_of_softmax, replacement, condition)

    assert "also used outside" in misses(softmax_model(more=True), LOG_SOFTMAX)
    line = log_of_softmax.__code__.co_firstlineno + 2
    assert f"must come from Softmax (line {line})" in misses(parse("(float x) => (y) { y = Log (x) }"), LOG_SOFTMAX)
    assert misses(softmax_model(), variant(lambda op, x: x, lambda _: False)) == "the condition does not hold"
    assert misses(softmax_model(), variant(lambda op, x: x, lambda _: Refusal("not today"))) == "not today"
    assert misses(softmax_model(), variant(lambda op, x: op.Neg(x) and Refusal("never"))) == "never"
    assert "opset cannot express" in misses(softmax_model(), variant(lambda op, x: op.Swish(x)))


def test_a_rule_shows_in_dumps_reports_and_bisection():
    _, report = graphopt.optimize(softmax_model(), rules=LOG_SOFTMAX, dump_dir="dumps", return_report=True)
    assert report["rules"] == {"log-of-softmax": 1}
    assert "The logarithm of a softmax is one op." in report.html
    assert "log-of-softmax" in Path("dumps/001-user-rules.onnxtxt").read_text()
    assert ops(graphopt.optimize(softmax_model(), rules=LOG_SOFTMAX, skip="log-of-softmax")) == ["Softmax", "Log"]

    with pytest.raises(graphopt.OutputsDifferError, match="nothing was written") as caught:
        graphopt.optimize(transposes(), "out.onnx", rules=WRONG, verify=True)
    assert not caught.value.report["verification"]["matches"]
    found = graphopt.bisect(transposes(), rules=[LOG_SOFTMAX, WRONG])
    assert (found["found"], found["rule"]) == (True, "wrong")
    assert [path.name for path in Path().iterdir()] == ["dumps"]
    graphopt.bisect(transposes(), rules=WRONG, output_dir="small")
    assert "Tanh" in ops(onnx.load("small/model.onnx"))
    assert not graphopt.bisect(softmax_model(), rules=LOG_SOFTMAX)["found"]


@pytest.mark.parametrize("error", [ZeroDivisionError("mine"), KeyboardInterrupt(), SystemExit(3)])
@pytest.mark.parametrize("use", [graphopt.optimize, graphopt.bisect, graphopt.InferenceSession])
def test_an_exception_comes_back_as_itself(error, use):
    calls = []

    def fail(op, x):
        calls.append(op.Neg(x))
        raise error

    model = parse("(float[2] x) => (float[2] y) { a = Tanh (x)  y = Tanh (a) }")
    with pytest.raises(type(error)) as caught:
        use(model, rules=RewriteRule(lambda op, x: op.Tanh(x), fail, name="fails"))
    assert caught.value is error
    assert caught.traceback[-1].name == "fail"
    assert len(calls) == 1


def test_what_a_rule_keeps_goes_stale():
    kept = []
    rule = RewriteRule(lambda op, x: op.Tanh(x), lambda op, x: kept.extend([op, x, x.producer]), name="keeps")
    rewrite(transposes(), rule)
    op, value, node = kept[:3]
    for use in (lambda: op.Neg(1.0), lambda: value.shape, lambda: value + 1, lambda: node.inputs):
        with pytest.raises(graphopt.StaleError, match="has returned"):
            use()
    assert repr(node) == "<stale Node>"


def test_mistakes_are_named():
    def tanh(op, x):
        return op.Tanh(x)

    for pattern, words in [
        (lambda op, x: op.Tanhh(x), 'no op "Tanhh"'),
        (lambda op, x: op.Softmax(x, axes=1), 'no attribute "axes"; it has axis'),
        (lambda op, x: op.Add(x), "cannot have 1 operand"),
        (lambda op, x: x, "must end in a node"),
        (lambda op, x: None, "returns the outputs"),
        (lambda op, x: op.Softmax(x, axis=x), "both as an operand and as an attribute"),
        (lambda op, y: op.Tanh(y), "the pattern has no x; it has y"),
    ]:
        with pytest.raises(graphopt.InputError, match=words):
            RewriteRule(pattern, lambda op, x: x, name="r")
    with pytest.raises(graphopt.InputError, match="give a name"):
        RewriteRule(tanh, tanh, name="../up")
    for replacement, kind, words in [
        (lambda op, x: op.MatMul(x, x), graphopt.InputError, "MatMul"),
        (lambda op, x: op.Cast(x, to=np.int32), graphopt.InternalError, r"rule tanh is wrong: .* with int32"),
        (lambda op, x: x.consumers[-1].outputs[0] if len(x.consumers) == 1 else x, graphopt.InputError, "come before"),
        (lambda op, x: [x, x], graphopt.InputError, "gives 2 values"),
        (lambda op, x: "x", TypeError, "returns values or arrays"),
        (tanh, graphopt.InternalError, "keep undoing"),
    ]:
        with pytest.raises(kind, match=words):
            rewrite(transposes(), RewriteRule(tanh, replacement))
