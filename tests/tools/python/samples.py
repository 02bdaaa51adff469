"""Small models, and ONNX Runtime as the judge of their results."""

import subprocess
import sys
import textwrap

import numpy as np
import onnx
import onnxruntime

onnxruntime.set_default_logger_severity(3)


def parse(graph, opset=21, **weights):
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["" : {opset}, "my" : 1]> g {graph}')
    model.graph.initializer.extend(onnx.numpy_helper.from_array(array, name) for name, array in weights.items())
    return model


def floats(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape).astype(np.float32)


def ops(model):
    return [node.op_type for node in model.graph.node]


def names(ports):
    return [port.name for port in ports]


def theirs(model):
    return onnxruntime.InferenceSession(model.SerializeToString(), providers=["CPUExecutionProvider"])


def assert_same(original, changed, tolerance=1e-5, **feed):
    onnx.checker.check_model(changed, full_check=True)
    for actual, expected in zip(theirs(changed).run(None, feed), theirs(original).run(None, feed), strict=True):
        np.testing.assert_allclose(actual, expected, rtol=tolerance, atol=tolerance, strict=True)


def transposes():
    return parse("""(float[n, 3, 4] x) => (float[n, 3, 4] y, float[n, 3, 4] z) {
        a = Transpose <perm = [0, 2, 1]> (x)
        b = Transpose <perm = [0, 2, 1]> (a)
        y = Relu (b)
        z = Tanh (y) }""")


def conv_batch_norm():
    statistics = {name: floats(4, seed=seed) ** 2 + 0.5 for seed, name in enumerate(["scale", "shift", "mean", "var"])}
    return parse(
        """(float[n, 3, 8, 8] x) => (float[n, 4, 6, 6] y) {
            c = Conv (x, w)
            b = BatchNormalization (c, scale, shift, mean, var)
            y = Identity (b) }""",
        w=floats(4, 3, 3, 3),
        **statistics,
    )


def with_default():
    return parse("(float[2] x, float[2] w) => (float[2] y) { n = Neg (w)  y = Mul (x, n) }", w=floats(2))


ENDLESS = """(float[2] x, bool go) => (float[2] y) {
    y = Loop ("", go, x) <body = b (int64 i, bool c, float[2] v) => (bool d, float[2] u) {
        d = Identity (c)  u = Sin (v) }> }"""


def run_python(script, cwd=None):
    """For what may hang or end the process. The script has this module's names, and graphopt."""
    preamble = "import graphopt\nfrom tests.tools.python.samples import *\n"
    command = [sys.executable, "-W", "ignore::DeprecationWarning", "-c", preamble + textwrap.dedent(script)]
    result = subprocess.run(command, cwd=cwd, capture_output=True, text=True, timeout=40)
    assert result.returncode == 0, result.stderr
    return result.stdout
