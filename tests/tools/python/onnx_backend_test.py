"""ONNX's own runner and its tests of ops, through the package. tests/onnx_exceptions.txt lists those that must fail."""

import re
import unittest
import warnings
from pathlib import Path

import onnx.backend.test

import graphopt.backend

with warnings.catch_warnings():
    # Making the expected values overflows on purpose.
    warnings.simplefilter("ignore")
    suite = onnx.backend.test.BackendTest(graphopt.backend, __name__)

OnnxBackendNodeModelTest = suite.test_cases["OnnxBackendNodeModelTest"]
for name in [name for name in vars(OnnxBackendNodeModelTest) if name.endswith("_cuda")]:
    delattr(OnnxBackendNodeModelTest, name)

for line in (Path(__file__).parents[2] / "onnx_exceptions.txt").read_text().splitlines():
    name, _, reason = line.partition(" ")
    if (case := getattr(OnnxBackendNodeModelTest, f"{name}_cpu", None)) and not reason.startswith("compiled:"):
        mark = unittest.skip(reason) if reason.startswith("random:") else unittest.expectedFailure
        setattr(OnnxBackendNodeModelTest, f"{name}_cpu", mark(case))

# These fail in this runner with any backend that computes what the model says.
UNPASSABLE = {
    r"logsoftmax_small_log_probability_float(32|64).*_expanded(_ver18)?_cpu": "its Log gets a sum of exactly 1",
    r"dft_inverse(_opset19)?_cpu": "it expects the rounding error of a float32 transform, 2e-7, where 0 is right",
    r"loop16_seq_none": "the runner takes the length of a scalar in the expected sequence",
}
for name, case in list(vars(OnnxBackendNodeModelTest).items()):
    if any(re.match(f"test_{pattern}", name) for pattern in UNPASSABLE):
        setattr(OnnxBackendNodeModelTest, name, unittest.expectedFailure(case))
