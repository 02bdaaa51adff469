"""The ops of ai.onnx.ml, held to ONNX Runtime."""

import itertools

import numpy as np
import onnx
import pytest
from onnx import helper

import graphopt
from tests.tools.python.samples import theirs

RANDOM = np.random.default_rng(0)
TRANSFORMS = ["NONE", "LOGISTIC", "SOFTMAX", "SOFTMAX_ZERO"]
MODES = ["BRANCH_LEQ", "BRANCH_LT", "BRANCH_GTE", "BRANCH_GT", "BRANCH_EQ", "BRANCH_NEQ"]


def reals(count):
    return RANDOM.standard_normal(count).tolist()


X = RANDOM.standard_normal((37, 4)).astype(np.float32)
# Most features are at a threshold.
EDGES = RANDOM.choice([-1, -0.0, 0, 1, 0.5, np.nan, np.inf, -np.inf], (301, 4)).astype(np.float32)
WORDS = np.array([["b", "?"], ["a", "é"]], object)
IDS = np.array([[3, 9], [5, 3]])


def model_of(op, operands, results=1, version=3, **attributes):
    names = [f"x{i}" for i in range(len(operands))]
    node = helper.make_node(op, names, [f"y{i}" for i in range(results)], domain="ai.onnx.ml", **attributes)
    inputs = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), ["n", *x.shape[1:]])
        for name, x in zip(names, operands, strict=True)
    ]
    graph = helper.make_graph([node], "g", inputs, [onnx.ValueInfoProto(name=name) for name in node.output])
    imports = [helper.make_opsetid("", 17), helper.make_opsetid("ai.onnx.ml", version)]
    return helper.make_model(graph, ir_version=10, opset_imports=imports), dict(zip(names, operands, strict=True))


def trees(prefix, targets, weigh=reals, count=11):
    """Of uneven depths, with their nodes in the order of a heap."""
    lists = {}

    def add(**fields):
        for name, value in fields.items():
            lists.setdefault(name, []).append(value)

    for tree in range(count):
        for node in (pending := [0]):
            is_leaf = node > 14 or RANDOM.random() < 0.15
            pending += [] if is_leaf else [2 * node + 1, 2 * node + 2]
            add(nodes_treeids=tree, nodes_nodeids=node, nodes_featureids=int(RANDOM.integers(4)))
            add(
                nodes_modes="LEAF" if is_leaf else str(RANDOM.choice(MODES)), nodes_values=float(RANDOM.integers(-1, 2))
            )
            add(nodes_truenodeids=(2 * node + 1) * (not is_leaf), nodes_falsenodeids=(2 * node + 2) * (not is_leaf))
            add(nodes_missing_value_tracks_true=int(RANDOM.integers(2)))
            for target, weight in enumerate(weigh(targets) if is_leaf else []):
                vote = {"treeids": tree, "nodeids": node, "ids": target, "weights": weight}
                add(**{f"{prefix}_{name}": value for name, value in vote.items()})
    return lists


def chances(count):
    return (RANDOM.random(count) / 11).tolist()


def ensembles():
    for targets, aggregate in itertools.product((1, 3), ("SUM", "AVERAGE", "MIN", "MAX")):
        attributes = trees("target", targets) | {"aggregate_function": aggregate, "base_values": reals(targets)}
        yield model_of("TreeEnsembleRegressor", [EDGES], n_targets=targets, **attributes)
    yield model_of(
        "TreeEnsembleRegressor", [EDGES[:1]], n_targets=1, post_transform="PROBIT", **trees("target", 1, chances)
    )
    yield model_of("TreeEnsembleRegressor", [EDGES.astype(np.float64)], n_targets=1, **trees("target", 1))
    yield model_of(
        "TreeEnsembleClassifier", [(2 * X).astype(int)], 2, classlabels_int64s=[4, 7, 9], **trees("class", 3)
    )
    for transform in TRANSFORMS:
        for targets in 1, 2:
            yield model_of(
                "TreeEnsembleRegressor",
                [EDGES],
                n_targets=targets,
                post_transform=transform,
                **trees("target", targets),
            )
        shapes = [(3, 3, 0), (3, 3, 3), (2, 1, 0), (2, 1, 1), (2, 2, 0), (2, 2, 1)]
        for (classes, voted, bases), weigh in itertools.product(shapes, (reals, chances)):
            attributes = trees("class", voted, weigh) | ({"base_values": [0.1, 0.2, -0.1][:bases]} if bases else {})
            labels = (
                {"classlabels_int64s": [4, 7, 9][:classes]}
                if weigh is reals
                else {"classlabels_strings": [*"xyz"][:classes]}
            )
            yield model_of("TreeEnsembleClassifier", [EDGES], 2, post_transform=transform, **labels, **attributes)


def hyperplanes():
    for transform in TRANSFORMS:
        for scores, classes in (1, 2), (2, 2), (3, 3):
            weights = {"coefficients": reals(4 * scores), "intercepts": reals(scores), "post_transform": transform}
            yield model_of("LinearClassifier", [X], 2, classlabels_ints=[4, 7, 9][:classes], **weights)
            yield model_of("LinearRegressor", [X], targets=scores, **weights)
    for kernel in "LINEAR", "POLY", "RBF", "SIGMOID":
        common = {"kernel_type": kernel, "kernel_params": [0.3, 0.5, 2.0], "support_vectors": reals(24)}
        for one_class in 0, 1:
            yield model_of(
                "SVMRegressor", [X], n_supports=6, coefficients=reals(6), rho=[0.1], one_class=one_class, **common
            )
        for counts, has_chances in itertools.product(([2, 4], [1, 2, 3], [1, 2, 1, 2]), (False, True)):
            pairs = len(counts) * (len(counts) - 1) // 2
            weights = {"coefficients": reals(6 * len(counts) - 6), "rho": reals(pairs), "vectors_per_class": counts}
            weights |= {"prob_a": reals(pairs), "prob_b": reals(pairs)} if has_chances else {}
            yield model_of("SVMClassifier", [X], 2, classlabels_strings=[*"wxyz"][: len(counts)], **weights, **common)
    yield model_of("SVMRegressor", [X], coefficients=reals(4), rho=[0.1], kernel_params=[0.0] * 3)


def features():
    for x in X, X.astype(np.float64), IDS:
        yield model_of("Scaler", [x], offset=reals(x.shape[1]), scale=reals(x.shape[1]))
        for norm in "MAX", "L1", "L2":
            yield model_of("Normalizer", [np.concatenate([x, 0 * x])], norm=norm)
    yield model_of("Scaler", [X], offset=[1.0], scale=[2.0])
    yield model_of("Binarizer", [X], threshold=0.3)
    yield model_of("Imputer", [EDGES], imputed_value_floats=reals(4), replaced_value_float=np.nan)
    yield model_of("Imputer", [EDGES], imputed_value_floats=[7.0], replaced_value_float=1.0)
    yield model_of("Imputer", [IDS], imputed_value_int64s=[1, 2], replaced_value_int64=3)
    for x in X, X[0], WORDS:
        yield model_of("ArrayFeatureExtractor", [x, np.array([[1, 0, 1]])])
    yield model_of("FeatureVectorizer", [X, X[:, :2], X], inputdimensions=[4, 3, 1])
    yield model_of("OneHotEncoder", [WORDS], cats_strings=["é", "b", "a"])
    yield model_of("OneHotEncoder", [IDS], cats_int64s=[5, 3])
    yield model_of("OneHotEncoder", [2 * X], cats_int64s=[0, 1, -1])
    for x in WORDS, IDS:
        yield model_of(
            "CategoryMapper", [x], cats_strings=["a", "b"], cats_int64s=[5, 3], default_int64=8, default_string="no"
        )
        yield model_of("LabelEncoder", [x], version=1, classes_strings=[*"abcd"], default_int64=8, default_string="no")
    yield model_of("LabelEncoder", [WORDS], keys_strings=["a", "é"], values_floats=[1.5, 2.5])
    yield model_of("LabelEncoder", [IDS], keys_int64s=[3, 5], values_strings=["a", "b"])
    yield model_of("LabelEncoder", [EDGES], version=4, keys_floats=[np.nan, 0.0], values_int64s=[1, 2])


CASES = [*ensembles(), *hyperplanes(), *features()]


@pytest.mark.parametrize(
    ("model", "feed"), CASES, ids=[f"{model.graph.node[0].op_type}-{i}" for i, (model, _) in enumerate(CASES)]
)
def test_an_op_gives_what_onnx_runtime_gives(model, feed):
    expected = theirs(model).run(None, feed)
    for backend in "onednn", "reference":
        actual = graphopt.InferenceSession(model, providers=[backend]).run(None, feed)
        for ours, right in zip(actual, expected, strict=True):
            assert (ours.dtype, ours.shape) == (right.dtype, right.shape)
            if right.dtype.kind == "f":
                np.testing.assert_allclose(ours, right, rtol=1e-3, atol=1e-4)
            else:
                np.testing.assert_array_equal(ours, right)
    assert graphopt.optimize(model, verify=True, input=feed).graph.node == model.graph.node


@pytest.mark.parametrize("labels", [{"classlabels_int64s": [4, 7, 9, 1]}, {"classlabels_strings": [*"wxyé"]}])
def test_a_session_gives_the_maps_of_a_zipmap(labels):
    model, feed = model_of("ZipMap", [X], **labels)
    assert graphopt.InferenceSession(model).run(None, feed) == theirs(model).run(None, feed)
    assert graphopt.optimize(model, verify=True).graph.node == model.graph.node


STUMP = {
    "nodes_treeids": [0, 0],
    "nodes_nodeids": [0, 1],
    "nodes_featureids": [0, 0],
    "nodes_modes": ["BRANCH_LEQ", "LEAF"],
    "nodes_values": [0.0, 0.0],
    "nodes_truenodeids": [1, 0],
    "nodes_falsenodeids": [1, 0],
    "target_treeids": [0],
    "target_nodeids": [1],
    "target_ids": [0],
    "target_weights": [1.0],
    "n_targets": 2,
}


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ({"nodes_truenodeids": [0, 0]}, "has a cycle"),
        ({"nodes_truenodeids": [5, 0]}, "tree 0 has no node 5"),
        ({"nodes_featureids": [4, 0]}, "read 5 features, but there are 4"),
        ({"nodes_featureids": [0]}, "nodes_featureids must have 2 values"),
        ({"nodes_modes": ["BRANCH", "LEAF"]}, 'mode "BRANCH"'),
        ({"target_ids": [2]}, "target 2 of 2"),
    ],
)
def test_a_broken_tree_is_an_error(fault, message):
    model, feed = model_of("TreeEnsembleRegressor", [X], **STUMP | fault)
    with pytest.raises(graphopt.Error, match=message):
        graphopt.InferenceSession(model).run(None, feed)


def test_an_unknown_category_is_an_error_if_the_encoder_says_so():
    model, feed = model_of("OneHotEncoder", [WORDS], cats_strings=["é", "b", "a"], zeros=0)
    with pytest.raises(graphopt.InputError, match=r'"\?" is none of its categories'):
        graphopt.InferenceSession(model).run(None, feed)
