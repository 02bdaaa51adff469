"""Walking, building and changing graphs, and passes that are written in Python."""

import gc
import random
from pathlib import Path

import numpy as np
import pytest

import graphopt
from tests.tools.python.samples import assert_same, conv_batch_norm, floats, names, ops, parse, theirs, transposes

BRANCHES = """(float[2] x, bool c) => (float[2] y) {
    y = If (c) <then_branch = t () => (float[2] a) { a = Tanh (x) }, else_branch = e () => (b) { b = Neg (x) }> }"""


def find(graph, op_type):
    return next(node for node in graph.nodes if node.op_type == op_type)


def test_a_graph_is_walked():
    graph = graphopt.load(conv_batch_norm()).graph
    gc.collect()
    conv = find(graph, "Conv")
    x, w = conv.inputs
    assert (x, x.producer, x.constant, x.consumers) == (graph.inputs[0], None, None, [conv])
    assert (x.name, x.dtype, x.shape, conv.outputs[0].shape) == ("x", np.float32, ("n", 3, 8, 8), ("n", 4, 6, 6))
    np.testing.assert_array_equal(w.constant, floats(4, 3, 3, 3), strict=True)
    with pytest.raises(ValueError, match="read-only"):
        w.constant[0] = 0
    assert (conv.attributes["strides"], conv.attributes["group"]) == ([1, 1], 1)
    assert (graph.output_names, graph.outputs[0].is_output, x.is_output) == (["y"], True, False)
    assert (graph.outputs[0].has_shape_of(conv.outputs[0]), x.has_shape_of(conv.outputs[0])) == (True, False)
    assert len({conv, find(graph, "Conv"), w.producer}) == 2
    bodies = find(graphopt.load(parse(BRANCHES)).graph, "If").bodies
    assert [[node.op_type for node in body.nodes] for body in bodies] == [["Tanh"], ["Neg"]]


def test_a_graph_is_built():
    model = graphopt.Model(opset=17)
    graph, op, w = model.graph, model.graph.op, floats(3, 4)
    x = graph.add_input("x", np.float32, ["n", 3])
    left, right = op.Split(op.Clip(x @ w + 1, None, 2), [1, 3], axis=1, _outputs=2)
    graph.add_output("y", op.LeakyRelu(1 - right * left, alpha=2))
    w[:] = 0
    for mistake, words in [
        (lambda: op.MatMul(x, w.T), "MatMul"),
        (lambda: op.Add(x, graphopt.load(transposes()).graph.inputs[0]), "another graph"),
        (lambda: op.Reshape(x, [1.5]), "int64 cannot hold"),
        (lambda: graph.add_input("x", np.float32, []), "name of its own"),
        (lambda: graph.add_input("v", np.float32, [-1]), "not -1"),
        (lambda: graph.add_output("y", x), "name of its own"),
    ]:
        with pytest.raises(graphopt.InputError, match=words):
            mistake()
    model.save("m.onnx")
    assert "LeakyRelu" in str(model)
    clipped = np.minimum(floats(5, 3) @ floats(3, 4) + 1, 2)
    inner = 1 - clipped[:, 1:] * clipped[:, :1]
    for session in (theirs(model.to_proto()), graphopt.InferenceSession(model), graphopt.InferenceSession("m.onnx")):
        (y,) = session.run(None, {"x": floats(5, 3)})
        np.testing.assert_allclose(y, np.where(inner < 0, 2 * inner, inner), rtol=1e-5, atol=1e-5)
        assert names(session.get_inputs()) == ["x"]


def test_a_removed_node_raises():
    model = graphopt.load(transposes())
    graph, built = model.graph, []
    first, second, relu, _ = graph.nodes
    value = second.outputs[0]
    assert not graph.replace(second, lambda op: built.append(op.Neg(graph.inputs[0])))
    assert graph.replace(second, lambda op: built.append(op.Abs(graph.inputs[0])) or graph.inputs[0])
    for use in (
        lambda: first.op_type,
        lambda: value.consumers,
        lambda: built[0].shape,
        lambda: built[1].producer,
        lambda: graph.op.Neg(value),
        lambda: graph.replace(second, lambda op: graph.inputs[0]),
        lambda: graph.replace(relu, lambda op: value),
    ):
        with pytest.raises(graphopt.StaleError, match="has been removed"):
            use()
    assert (first.is_valid, relu.is_valid, relu.inputs) == (False, True, graph.inputs)
    assert_same(transposes(), model.to_proto(), x=floats(2, 3, 4))

    graph = graphopt.load(parse(BRANCHES)).graph
    body = graph.nodes[0].bodies[0]
    (inner,) = body.nodes
    with pytest.raises(graphopt.InputError, match="not through its node"):
        body.replace(inner, lambda op: body.inputs[0])
    assert graph.replace(graph.nodes[0], lambda op: op.Abs(graph.inputs[0]))
    assert not (body.is_valid or inner.is_valid)


def test_no_sequence_of_edits_crashes():
    """Each edit draws from all handles ever made: the stale, the later and the foreign among them."""
    chance, outcomes = random.Random(0), set()
    for _ in range(30):
        model = graphopt.load(
            parse("(float[2] x) => (float[2] y) { a = Neg (x)  b = Add (a, w)  y = Mul (b, a) }", w=floats(2))
        )
        graph = model.graph
        nodes, values = graph.nodes, [*graph.inputs, graphopt.load(transposes()).graph.inputs[0]]

        def build(op, graph=graph, nodes=nodes, values=values):
            for _ in range(chance.randrange(3)):
                values.append(op.Add(chance.choice(values), chance.choice([*values, 1.0])))
            if chance.random() < 0.1:
                graph.replace(chance.choice(nodes), build)
            return chance.choice([values[-1], chance.choice(values), None, floats(2)])

        for _ in range(40):
            nodes += graph.nodes
            values += [value for node in graph.nodes for value in node.outputs]
            try:
                outcomes.add(graph.replace(chance.choice(nodes), build))
            except graphopt.Error as error:
                outcomes.add(type(error))
        assert not graphopt.diff(model, graphopt.optimize(model.to_bytes())).mismatch
    assert outcomes == {True, False, graphopt.StaleError, graphopt.InputError}


@graphopt.Pass
def spell_out_tanh(graph):
    """tanh(x) is 2 sigmoid(2x) - 1."""
    for node in graph.nodes:
        if node.is_valid and node.op_type == "Tanh":
            graph.replace(node, lambda op, x=node.inputs[0]: 2 * op.Sigmoid(2 * x) - 1)


def test_a_pass_runs_on_each_graph_and_shows_everywhere():
    changed, report = graphopt.optimize(transposes(), extra_passes=spell_out_tanh, dump_dir="d", return_report=True)
    assert ops(changed) == ["Relu", "Mul", "Sigmoid", "Mul", "Sub"]
    assert_same(transposes(), changed, x=floats(2, 3, 4))
    assert report["rules"]["spell-out-tanh"] == 1
    assert len(list(Path("d").glob("*-spell-out-tanh.onnxtxt"))) == 1
    assert ops(graphopt.optimize(transposes(), passes=[spell_out_tanh, "dead-code"])).count("Transpose") == 2
    assert "Sigmoid" in str(graphopt.optimize(graphopt.load(parse(BRANCHES)), extra_passes=[spell_out_tanh]))

    def wrong(graph):
        for node in graph.nodes:
            if node.op_type == "Relu":
                graph.replace(node, lambda op: graphopt.Refusal("it is needed"))
            elif node.op_type == "Tanh":
                graph.replace(node, lambda op, x=node.inputs[0]: op.Sin(x))

    assert graphopt.bisect(transposes(), extra_passes=[graphopt.Pass(wrong)])["rule"] == "wrong"
    _, report = graphopt.optimize(transposes(), passes=graphopt.Pass(wrong), explain="wrong", return_report=True)
    assert [miss["reason"] for miss in report["misses"]] == ["it is needed"]


def test_a_pass_changes_a_graph_only_by_edits():
    for misuse, words in [
        (lambda graph: graph.op.Neg(graph.inputs[0]), "only within graph.replace"),
        (lambda graph: graph.add_output("more", graph.inputs[0]), "cannot change the inputs or outputs"),
    ]:
        with pytest.raises(graphopt.InputError, match=words):
            graphopt.optimize(transposes(), "out.onnx", extra_passes=graphopt.Pass(misuse, name="misuse"))
    assert not Path("out.onnx").exists()
