"""The arrays that the module cannot share as they are: numbers, strings, and the types that NumPy lacks."""

from __future__ import annotations

import importlib
from typing import Any, TypeAlias

import numpy as np
import numpy.typing as npt

from graphopt._errors import InputError, UnsupportedError

Array: TypeAlias = npt.NDArray[Any]

# In the order of ONNX's numbers, from 1. Those from bfloat16 on are in the package ml_dtypes.
_NAMES = (
    *("float32", "uint8", "int8", "uint16", "int16", "int32", "int64", "object", "bool", "float16", "float64"),
    *("uint32", "uint64", "complex64", "complex128", "bfloat16", "float8_e4m3fn", "float8_e4m3fnuz", "float8_e5m2"),
    *("float8_e5m2fnuz", "uint4", "int4", "float4_e2m1fn", "float8_e8m0fnu", "uint2", "int2", "float6_e2m3fn"),
    "float6_e3m2fn",
)
# A tensor holds each of these as the byte of its value.
_NARROW_INTEGERS = ("uint4", "int4", "uint2", "int2")


def dtype_for(number: int) -> np.dtype[Any]:
    name = _NAMES[number - 1]
    if number <= _NAMES.index("bfloat16"):
        return np.dtype(name)
    try:
        scalar: type[np.generic] = getattr(importlib.import_module("ml_dtypes"), name)
    except (ImportError, AttributeError):
        raise UnsupportedError(f"NumPy has no {name}; install the newest ml_dtypes") from None
    return np.dtype(scalar)


def dtype_spelled(spelling: str) -> np.dtype[Any]:
    """Of a type as a session spells it, such as "tensor(float)"."""
    name = spelling.removeprefix("tensor(").removesuffix(")")
    return dtype_for(_NAMES.index({"float": "float32", "double": "float64", "string": "object"}.get(name, name)) + 1)


def number_of(dtype: Any) -> int:
    """ONNX's number for a NumPy type, or for that number itself."""
    if isinstance(dtype, int) and 1 <= dtype <= len(_NAMES):
        return dtype
    dtype = np.dtype(dtype)
    name = "object" if dtype.kind in "SUT" else dtype.name
    if name not in _NAMES:
        raise InputError(f"ONNX has no tensors of {dtype}")
    return _NAMES.index(name) + 1


def to_codes(array: Array) -> Array:
    if array.dtype.name in _NARROW_INTEGERS:
        return array.astype(np.int8)
    return array.view(f"uint{8 * array.itemsize}")


def from_codes(codes: Array, number: int) -> Array:
    dtype = dtype_for(number)
    return codes.view(np.int8).astype(dtype) if dtype.name in _NARROW_INTEGERS else codes.view(dtype)


def texts(array: Array) -> list[str | bytes]:
    items: list[str | bytes] = array.ravel().tolist()
    for item in items:
        if not isinstance(item, str | bytes):
            raise InputError(f"an array of objects must hold strings, not {type(item).__name__}")
    return items


def strings(items: list[str], shape: list[int]) -> Array:
    return np.array(items, object).reshape(shape)


def as_array(value: Any, dtype: np.dtype[Any] | None) -> Array:
    """Python's numbers and lists get `dtype`. What has a type of its own, as a tensor of PyTorch's has, keeps it."""
    array = np.asarray(value)
    if dtype is None or hasattr(value, "__array__") or array.dtype.kind not in "biuf" or dtype.kind == "O":
        return array
    with np.errstate(invalid="ignore"):
        converted = array.astype(dtype)
    if (dtype.kind in "biu" or dtype.name in _NARROW_INTEGERS) and not np.array_equal(converted, array):
        raise InputError(f"{dtype} cannot hold {np.array2string(array, threshold=8)}")
    return converted


def literal(value: Any, dtype: np.dtype[Any] | None) -> Array:
    """An operand that is given as numbers. If the op leaves the type open, floats are float32."""
    if dtype is None and not hasattr(value, "__array__"):
        plain = np.asarray(value)
        dtype = np.dtype(np.int64) if plain.size == 0 else np.dtype(np.float32) if plain.dtype.kind == "f" else None
    # Arithmetic on constants gives NumPy's scalars, which stand for their number.
    return as_array(value.item() if isinstance(value, np.number) and dtype is not None else value, dtype)
