"""Optimizes, runs and trains ONNX models, with rules and passes that you can write in Python.

>>> small = graphopt.optimize(onnx.load("model.onnx"))
>>> outputs = graphopt.InferenceSession(small).run(None, {"image": image})
"""

from graphopt._binding import IOBinding, OrtValue
from graphopt._commands import bisect, diff, inspect, load, optimize, quantize
from graphopt._errors import (
    Error,
    InputError,
    InternalError,
    OutputsDifferError,
    StaleError,
    UnsupportedError,
    UsageError,
)
from graphopt._model import Model
from graphopt._native import Graph, Node, Value
from graphopt._native import version as __version__
from graphopt._ops import Builder, Refusal
from graphopt._pattern import ANY_VALUE, OrValue
from graphopt._peers import simplify, slim
from graphopt._report import Report
from graphopt._rules import Context, Pass, RewriteRule
from graphopt._session import InferenceSession, ModelMetadata, NodeArg
from graphopt._session_options import (
    ExecutionMode,
    ExecutionOrder,
    GraphOptimizationLevel,
    RunOptions,
    SessionOptions,
    get_all_providers,
    get_available_providers,
    get_device,
    set_default_logger_severity,
)
from graphopt._state import State
from graphopt._trainer import Score, Trainer

__all__ = [
    "ANY_VALUE",
    "Builder",
    "Context",
    "Error",
    "ExecutionMode",
    "ExecutionOrder",
    "Graph",
    "GraphOptimizationLevel",
    "IOBinding",
    "InferenceSession",
    "InputError",
    "InternalError",
    "Model",
    "ModelMetadata",
    "Node",
    "NodeArg",
    "OrValue",
    "OrtValue",
    "OutputsDifferError",
    "Pass",
    "Refusal",
    "Report",
    "RewriteRule",
    "RunOptions",
    "Score",
    "SessionOptions",
    "StaleError",
    "State",
    "Trainer",
    "UnsupportedError",
    "UsageError",
    "Value",
    "__version__",
    "bisect",
    "diff",
    "get_all_providers",
    "get_available_providers",
    "get_device",
    "inspect",
    "load",
    "optimize",
    "quantize",
    "set_default_logger_severity",
    "simplify",
    "slim",
]
