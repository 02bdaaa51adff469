"""ONNX's interface for backends, as `onnx.backend.test` uses it. This module needs the package onnx."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import onnx
from onnx.backend import base

from graphopt._errors import InputError, UnsupportedError
from graphopt._session import InferenceSession


class BackendRep(base.BackendRep):
    """A model that is ready to run."""

    def __init__(self, session: InferenceSession) -> None:
        self.session = session

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:
        """`inputs` are a dict by name, a list in the order of those without a default, or the only one."""
        if not isinstance(inputs, Mapping):
            names = [port.name for port in self.session.get_inputs()]
            values = inputs if isinstance(inputs, list | tuple) else [inputs]
            if len(values) != len(names):
                raise InputError(f"there are {len(values)} values, but the inputs are {names}")
            inputs = dict(zip(names, values, strict=True))
        feed = {k: onnx.numpy_helper.to_array(v) if isinstance(v, onnx.TensorProto) else v for k, v in inputs.items()}
        names = [port.name for port in self.session.get_outputs()]
        return base.namedtupledict("Outputs", names)(*self.session.run(None, feed))


def supports_device(device: str) -> bool:
    return device.split(":")[0] == "CPU"


def prepare(model: onnx.ModelProto, device: str = "CPU", **options: Any) -> BackendRep:
    """The options are those of InferenceSession. The tolerances that ONNX's tests pass along are ignored."""
    if not supports_device(device):
        raise UnsupportedError(f"the device must be CPU, not {device!r}; choose a backend with providers=")
    return BackendRep(InferenceSession(model, **{k: v for k, v in options.items() if k not in ("rtol", "atol")}))


def run_model(model: onnx.ModelProto, inputs: Any, device: str = "CPU", **options: Any) -> tuple[Any, ...]:
    return prepare(model, device, **options).run(inputs)
