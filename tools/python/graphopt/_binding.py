"""ONNX Runtime's way to run on buffers that the caller names ahead. Here they are all in the host's memory."""

from __future__ import annotations

import ctypes
import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from graphopt._arrays import Array, dtype_for, number_of
from graphopt._errors import InputError, UnsupportedError

if TYPE_CHECKING:
    from graphopt._session import InferenceSession
    from graphopt._session_options import RunOptions


def _require_host(device_type: str) -> None:
    if device_type != "cpu":
        raise UnsupportedError(f"inputs and outputs are in the host's memory, not on {device_type!r}")


def _array_at(address: int, element_type: Any, shape: Sequence[int]) -> Array:
    dtype = dtype_for(number_of(element_type))
    if dtype.hasobject or (address == 0 and math.prod(shape) > 0):
        raise InputError("a buffer needs an address, and cannot hold strings")
    memory = (ctypes.c_char * (math.prod(shape) * dtype.itemsize)).from_address(address)
    return np.frombuffer(memory, dtype).reshape(shape) if address else np.empty(shape, dtype)


class OrtValue:
    """An array, whose memory it shares."""

    def __init__(self, array: Array) -> None:
        self._array = array

    @classmethod
    def ortvalue_from_numpy(cls, numpy_obj: Array, device_type: str = "cpu", device_id: int = 0) -> OrtValue:
        _require_host(device_type)
        return cls(np.asarray(numpy_obj, order="C"))

    @classmethod
    def ortvalue_from_shape_and_type(
        cls, shape: Sequence[int], element_type: Any, device_type: str = "cpu", device_id: int = 0
    ) -> OrtValue:
        return cls.ortvalue_from_numpy(np.zeros(shape, dtype_for(number_of(element_type))), device_type)

    def numpy(self) -> Array:
        return self._array

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self._array, dtype) if copy else np.asarray(self._array, dtype)

    def update_inplace(self, array: Array) -> None:
        np.copyto(self._array, array, casting="no")

    def shape(self) -> list[int]:
        return list(self._array.shape)

    def element_type(self) -> int:
        return number_of(self._array.dtype)

    def data_ptr(self) -> int:
        return int(self._array.ctypes.data)

    def device_name(self) -> str:
        return "cpu"

    def is_tensor(self) -> bool:
        return isinstance(self._array, np.ndarray)


class IOBinding:
    """The inputs and outputs of `run_with_iobinding`. A result is copied into the buffer that is bound for it."""

    def __init__(self, session: InferenceSession) -> None:
        self._inputs: dict[str, Any] = {}
        # None where the run allocates.
        self._buffers: dict[str, Array | None] = {}
        self._results: list[Any] = []

    def bind_cpu_input(self, name: str, arr_on_cpu: Array) -> None:
        self._inputs[name] = arr_on_cpu

    def bind_ortvalue_input(self, name: str, ortvalue: OrtValue) -> None:
        self._inputs[name] = ortvalue.numpy()

    def bind_input(
        self, name: str, device_type: str, device_id: int, element_type: Any, shape: Sequence[int], buffer_ptr: int
    ) -> None:
        """The memory at `buffer_ptr` must stay alive until the last run."""
        _require_host(device_type)
        self._inputs[name] = _array_at(buffer_ptr, element_type, shape)

    def bind_ortvalue_output(self, name: str, ortvalue: OrtValue) -> None:
        self._buffers[name] = ortvalue.numpy()

    def bind_output(
        self,
        name: str,
        device_type: str = "cpu",
        device_id: int = 0,
        element_type: Any = None,
        shape: Sequence[int] | None = None,
        buffer_ptr: int | None = None,
    ) -> None:
        """Without `buffer_ptr`, each run gives a new array."""
        _require_host(device_type)
        if buffer_ptr is None:
            self._buffers[name] = None
        elif element_type is None or shape is None:
            raise InputError("buffer_ptr needs element_type and shape")
        else:
            self._buffers[name] = _array_at(buffer_ptr, element_type, shape)

    def _run(self, session: InferenceSession, run_options: RunOptions | None) -> None:
        if not self._buffers:
            raise InputError("no output is bound")
        results = session.run(list(self._buffers), self._inputs, run_options)
        bound = [(i, name, buffer) for i, (name, buffer) in enumerate(self._buffers.items()) if buffer is not None]
        for i, name, buffer in bound:
            if (results[i].dtype, results[i].shape) != (buffer.dtype, buffer.shape):
                given, wanted = (f"{array.dtype}{list(array.shape)}" for array in (buffer, results[i]))
                raise InputError(f"output {name!r} is {wanted}, but its buffer is {given}")
        for i, _, buffer in bound:
            np.copyto(buffer, results[i])
            results[i] = buffer
        self._results = results

    def get_outputs(self) -> list[OrtValue]:
        """Those of the last run, in the order in which they were bound."""
        return [OrtValue(result) for result in self._results]

    def copy_outputs_to_cpu(self) -> list[Any]:
        return [result.copy() for result in self._results]

    def clear_binding_inputs(self) -> None:
        self._inputs.clear()

    def clear_binding_outputs(self) -> None:
        self._buffers.clear()
        self._results = []

    def synchronize_inputs(self) -> None:
        """There is nothing to wait for."""

    synchronize_outputs = synchronize_inputs
