"""The quantizer. ONNX Runtime runs what it writes."""

import subprocess
import sys
from collections import Counter
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest

import graphopt
from tests.tools.python.samples import floats, ops, parse, theirs


def convnet():
    return parse(
        """(float[n, 3, 12, 12] x) => (float[n, 40] y) {
        c = Conv <pads = [1, 1, 1, 1]> (x, w0, b0)  r = Relu (c)
        p = MaxPool <kernel_shape = [2, 2], strides = [2, 2]> (r)
        d = Conv <pads = [1, 1, 1, 1]> (p, w1)  s = Add (d, p)  t = Relu (s)
        e = Conv <group = 16> (t, w2, b0)  g = GlobalAveragePool (e)  f = Flatten (g)
        y = Gemm <transB = 1> (f, w3, b3) }""",
        11,
        w0=floats(16, 3, 3, 3) / 5,
        b0=floats(16),
        w1=floats(16, 16, 3, 3, seed=1) / 12,
        w2=floats(16, 1, 3, 3, seed=2) / 3,
        w3=floats(40, 16, seed=3) / 4,
        b3=floats(40),
    )


def language_model():
    """Its table is tied, and one of its layers reads an input with an outlier."""
    spike = np.ones(80, np.float32)
    spike[0] = 300
    layers = {f"w{i}": floats(80, 80, seed=i) / 9 for i in range(6)}
    layers["w3"] /= spike[:, None]
    return parse(
        """(int64[n, 6] x) => (float[n, 6, 300] y) {
        e = Gather (table, x)  a = MatMul (e, w0)  b = Tanh (a)  c = MatMul (b, w1)  d = Tanh (c)  f = MatMul (d, w2)
        g = Mul (f, spike)  h = Relu (g)  [spiky] i = MatMul (h, w3)  j = Tanh (i)  k = MatMul (j, w4)  l = Tanh (k)
        m = MatMul (l, w5)  n = Add (m, e)  t = Transpose (table)  y = MatMul (n, t) }""",
        table=floats(300, 80, seed=9),
        spike=spike,
        **layers,
    )


def images(count, seed=0):
    return [{"x": floats(4, 3, 12, 12, seed=seed + i)} for i in range(count)]


def tokens(count, seed=0):
    return [{"x": np.random.default_rng(seed + i).integers(0, 300, (4, 6))} for i in range(count)]


def run(model, batches):
    session = theirs(model)
    return np.array([session.run(None, batch)[0] for batch in batches])


def error(actual, expected):
    return np.linalg.norm(actual - expected) / np.linalg.norm(expected)


@pytest.mark.parametrize(
    ("make", "data", "mode", "most_error", "most_size"),
    [
        (convnet, images, "static", 0.02, 0.6),
        (convnet, images, "dynamic", 0.02, 0.6),
        (convnet, images, "int4", 0.08, 0.95),
        (language_model, tokens, "static", 0.15, 0.3),
        (language_model, tokens, "dynamic", 0.15, 0.3),
        (language_model, tokens, "int4", 0.25, 0.3),
    ],
)
def test_a_model_shrinks_and_has_the_reported_error(make, data, mode, most_error, most_size):
    model = make()
    small, report = graphopt.quantize(model, mode=mode, data=data(8), return_report=True)
    onnx.checker.check_model(small, full_check=True)
    assert small.ByteSize() < most_size * model.ByteSize()
    unseen = data(8, seed=100)
    expected = run(model, unseen)
    assert 0 < error(run(small, unseen), expected) < most_error
    session = graphopt.InferenceSession(small, no_fallback=True)
    ours = np.array([session.run(None, batch)[0] for batch in unseen])
    assert error(ours, expected) == pytest.approx(report["error"], rel=0.4)


def test_a_static_model_stays_codes_from_layer_to_layer(tmp_path):
    small = graphopt.quantize(convnet(), mode="static", data=images(4), keep_float32=["e", "Gemm"])
    options = onnxruntime.SessionOptions()
    options.optimized_model_filepath = str(tmp_path / "fused.onnx")
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    onnxruntime.InferenceSession(small.SerializeToString(), options)
    fused = Counter(ops(onnx.load(options.optimized_model_filepath)))
    assert (fused["QLinearConv"], fused["QLinearAdd"], fused["QuantizeLinear"], fused["Gemm"]) == (2, 1, 1, 1)


@pytest.mark.parametrize("mode", ["static", "dynamic", "int4"])
def test_a_tied_table_is_stored_once_in_8_bits(mode):
    small, report = graphopt.quantize(language_model(), mode=mode, data=tokens(2), return_report=True)
    assert [len(one.raw_data) // 24000 for one in small.graph.initializer if len(one.raw_data) >= 24000] == [1]
    assert [layer["form"][:4] for layer in report["layers"] if layer["ops"] == "Gather+MatMul"] == ["int8"]


def test_the_sensitive_layer_is_found_and_kept_wider():
    _, report = graphopt.quantize(language_model(), mode="dynamic", data=tokens(2), return_report=True)
    worst = report["layers"][0]
    assert (worst["name"], worst["form"], worst["widened"]) == ("spiky", "int8 weights", True)
    assert "spiky" in str(report) and "Size:" in str(report) and "Error:" in str(report)


@pytest.mark.parametrize("mode", ["static", "dynamic", "int4"])
def test_the_largest_error_is_met(mode):
    model, data = language_model(), tokens(3)
    small = graphopt.quantize(model, mode=mode, data=data, max_error=0.02)
    assert error(run(small, data), run(model, data)) < 0.022
    assert small.ByteSize() < 0.7 * model.ByteSize()
    with pytest.raises(graphopt.InputError, match="no layer can be quantized within an error of 1e-09"):
        graphopt.quantize(model, mode=mode, data=data, max_error=1e-9)


def test_each_kind_of_range_covers_what_it_says():
    model = parse("(float[n, 64] x) => (float[n, 8] y) { y = MatMul (x, w) }", w=floats(64, 8))
    x = np.random.default_rng(0).exponential(size=(4000, 64)).astype(np.float32)
    x[0, 0] = 20

    def top(**options):
        small = graphopt.quantize(model, mode="static", data={"x": x}, **options)
        name = next(node.input[1] for node in small.graph.node if node.op_type == "QuantizeLinear")
        return 255 * next(onnx.numpy_helper.to_array(one) for one in small.graph.initializer if one.name == name)

    assert top(ranges="min-max") == pytest.approx(20)
    assert top(percentile=99) == pytest.approx(np.percentile(x, 99), rel=0.01)
    steps = np.linspace(5, 20, 61) / 255
    squared = [((np.clip(np.rint(x / step), 0, 255) * step - x) ** 2).sum() for step in steps]
    assert top() == pytest.approx(255 * steps[np.argmin(squared)], rel=0.05)


def test_layers_in_both_branches_share_their_codes():
    model = parse(
        """(float[2, 64] x, bool c) => (float[2, 64] y) { y = If (c) <
            then_branch = a () => (float[2, 64] p) { p = MatMul (x, w) },
            else_branch = b () => (float[2, 64] q) { t = Tanh (x)  q = MatMul (t, w) }> }""",
        w=floats(64, 64),
    )
    data = [{"x": floats(2, 64), "c": np.array(taken)} for taken in (True, False)]
    # No batch reaches the second branch.
    small = graphopt.quantize(model, mode="static", data=data[:1])
    assert small.ByteSize() < 0.4 * model.ByteSize()
    assert error(run(small, data), run(model, data)) < 0.02


def test_the_command_reads_a_folder_and_needs_none_for_weights_alone():
    onnx.save(convnet(), "model.onnx")
    Path("data").mkdir()
    np.save("data/x.npy", floats(10, 3, 12, 12))
    command = [sys.executable, "-m", "graphopt", "quantize", "model.onnx", "-o", "small.onnx", "--mode"]
    assert "10 samples in batches of 4" in subprocess.check_output(
        [*command, "static", "--data-dir", "data"], text=True
    )
    assert "QuantizeLinear" in ops(onnx.load("small.onnx"))
    assert "made-up inputs" in subprocess.check_output([*command, "dynamic"], text=True)
    assert "ConvInteger" in ops(onnx.load("small.onnx"))


def test_missing_or_misshapen_data_is_named_and_nothing_is_written():
    def refused(message, model=None, mode="static", **options):
        with pytest.raises(graphopt.Error, match=message):
            graphopt.quantize(model or convnet(), "small.onnx", mode=mode, **options)
        assert not Path("small.onnx").exists()

    refused("needs typical inputs")
    refused("needs typical inputs", mode="int4", max_error=0.1)
    refused("static, dynamic or int4", mode="int3")
    refused("is no folder", data_dir="data")
    Path("data").mkdir()
    refused('no "x.npy" or array of that name for input "x"', data_dir="data")
    np.save("data/x.npy", floats(4, 12, 12, 3))
    refused(r"holds float\[4,12,12,3\], but input \"x\" is float\[n,3,12,12\]", data_dir="data")
    refused("no batch", data=[])
    refused('batch 1: input "x" was not given', data=[*images(1), {"image": floats(1)}])
    refused(r'batch 0: .*"x".*\[4,3\]', data={"x": floats(4, 3)})
    refused('input "x" holds NaN', data={"x": floats(1, 3, 12, 12) * np.nan})
    refused('no layer.*"Convv"', data=images(1), keep_float32="Convv")
    refused("nothing to quantize", parse("(float[2] x) => (float[2] y) { y = Relu (x) }"), "dynamic")
