"""Turns keywords into the words of a command line, so that Python and the command have one set of options."""

from __future__ import annotations

import difflib
import os
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from graphopt import _native
from graphopt._errors import UnsupportedError, UsageError
from graphopt._model import Model, ModelLike
from graphopt._rules import Pass, RewriteRule, Variant


def is_proto(model: object) -> bool:
    """It does not import onnx, which need not be installed."""
    return getattr(getattr(model, "DESCRIPTOR", None), "name", None) == "ModelProto"


def check_keywords(function: str, options: Iterable[str], known: Iterable[str]) -> None:
    known = list(known)
    for name in options:
        if name not in known:
            guess = "".join(f"; did you mean {close}?" for close in difflib.get_close_matches(name, known, 1))
            raise TypeError(f"{function}() got an unexpected keyword argument {name!r}{guess}")


def _items(value: Any) -> list[Any]:
    is_many = isinstance(value, Iterable) and not isinstance(value, str | bytes)
    return list(value) if is_many else [value]


def _serialized(proto: Any) -> bytes:
    from google.protobuf.message import EncodeError

    try:
        return bytes(proto.SerializeToString())
    except (EncodeError, ValueError) as error:
        raise UnsupportedError("a ModelProto past 2 GiB cannot be handed over; save it, and pass its path") from error


class Request:
    """What the module needs to run `command`."""

    def __init__(self, command: str, *models: ModelLike, records: bool = False) -> None:
        self.records = records
        self.models: dict[str, bytes | _native.Model] = {}
        self.inputs: dict[str, Any] = {}
        self.batches: list[dict[str, Any]] = []
        self.rules: list[Variant] = []
        self.passes: list[Pass] = []
        self._flags = [command]
        labels = ["<model>"] if len(models) == 1 else ["<a>", "<b>"]
        self._paths = [self._path_of(model, label) for model, label in zip(models, labels, strict=True)]

    @property
    def words(self) -> list[bytes]:
        return [os.fsencode(word) for word in (*self._flags, "--", *self._paths)]

    def _path_of(self, model: ModelLike, label: str) -> str:
        if isinstance(model, str | os.PathLike):
            return os.fsdecode(model)
        if isinstance(model, Model):
            self.models[label] = model._native
        elif isinstance(model, bytes | bytearray | memoryview):
            self.models[label] = bytes(model)
        elif is_proto(model):
            self.models[label] = _serialized(model)
        else:
            raise TypeError(f"a model is a path, bytes, a ModelProto or a Model, not {type(model).__name__}")
        return label

    def add(self, **options: Any) -> Request:
        """None and False leave a flag out, and a list repeats it."""
        for name, value in options.items():
            flag = "--" + name.replace("_", "-")
            if isinstance(value, bool | np.bool_ | None):
                self._flags += [flag] if value else []
                continue
            for item in self._values(name, value):
                text = os.fsdecode(item) if isinstance(item, os.PathLike | bytes) else str(item)
                if not text:
                    raise UsageError(f"{name} cannot be empty")
                self._flags.append(f"{flag}={text}")
        return self

    def _values(self, name: str, value: Any) -> list[Any]:
        """Those that the flag spells. Objects are kept aside."""
        if name == "input":
            files = {key: os.fsdecode(one) for key, one in value.items() if isinstance(one, str | os.PathLike)}
            for key, one in value.items():
                if key not in files:
                    self.inputs[key] = one if isinstance(one, list | None) else np.asarray(one)
            return [f"{key}={path}" for key, path in files.items()]
        if isinstance(value, Mapping):
            shapes = {key: ",".join("?" if dim is None else str(dim) for dim in dims) for key, dims in value.items()}
            return [dims if key is None else f"{key}:{dims}" for key, dims in shapes.items()]
        items = _items(value)
        if name not in ("rules", "passes", "extra_passes"):
            return items
        if name == "passes" and not items:
            self.add(level=0)
        for item in items:
            if isinstance(item, RewriteRule) and name != "extra_passes":
                self.rules += [variant for variant in item._variants if variant not in self.rules]
            elif isinstance(item, Pass) and name != "rules":
                self.passes += [item] if item not in self.passes else []
            elif name == "extra_passes" or not isinstance(item, str | os.PathLike):
                raise TypeError(f"{name} cannot hold {item!r}")
        if name == "passes":
            return [item.name if isinstance(item, RewriteRule | Pass) else item for item in items]
        return [item for item in items if not isinstance(item, RewriteRule | Pass)]
