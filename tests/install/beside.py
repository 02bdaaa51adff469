"""Imports packages in the given order, then has each optimize, check or run a model. graphopt is one of them."""

import argparse
import importlib
import os
import sys
from pathlib import Path

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--global-symbols", action="store_true")
parser.add_argument("model")
parser.add_argument("packages", nargs="+")
options = parser.parse_args()
# Without these, both report their use over the network.
os.environ.update(ORT_DISABLE_TELEMETRY="1", CI="true")
if options.global_symbols:
    sys.setdlopenflags(sys.getdlopenflags() | os.RTLD_GLOBAL)
loaded = {name: importlib.import_module(name) for name in ("numpy", *options.packages)}
np, graphopt = loaded["numpy"], loaded["graphopt"]

small = graphopt.optimize(options.model).to_bytes()
assert graphopt.inspect(small)["nodes"] < graphopt.inspect(options.model)["nodes"]
session = graphopt.InferenceSession(small)
(port,) = session.get_inputs()
feed = {port.name: np.random.default_rng(0).random([n if isinstance(n, int) else 1 for n in port.shape], np.float32)}
(ours,) = session.run(None, feed)
assert 0 <= ours.min() < ours.max() <= 1

# Reading text and failing at it use the C++ library's streams and exceptions.
Path("broken.onnxtxt").write_text("<ir_version: 99999999999999999999> g () => () {}")
try:
    graphopt.load("broken.onnxtxt")
except graphopt.InputError:
    pass
else:
    raise AssertionError("a broken model was read")

if onnx := loaded.get("onnx"):
    onnx.checker.check_model(graphopt.slim(onnx.load(options.model)), full_check=True)
if onnxruntime := loaded.get("onnxruntime"):
    np.testing.assert_allclose(onnxruntime.InferenceSession(options.model).run(None, feed)[0], ours, atol=1e-4)
if openvino := loaded.get("openvino"):
    compiled = openvino.Core().compile_model(options.model, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
    np.testing.assert_allclose(compiled(feed)[0], ours, atol=1e-4)
if torch := loaded.get("torch"):
    assert (torch.ones(256, 256) @ torch.ones(256, 256)).mean() == 256
    feed = {name: torch.from_numpy(array) for name, array in feed.items()}
np.testing.assert_array_equal(session.run(None, feed)[0], ours)
