"""A model in memory."""

from __future__ import annotations

import os
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

from graphopt import _native
from graphopt._errors import UnsupportedError

if TYPE_CHECKING:
    import onnx

FilePath: TypeAlias = str | os.PathLike[str]


class Model:
    """A model whose graph can be walked and changed. `Model()` is an empty one to build on; see also `load`.

    Every function that takes a model takes one of these, and leaves it as it was.
    """

    def __init__(self, opset: int = 23) -> None:
        self._native = _native.Model.empty(opset)

    @classmethod
    def _of(cls, native: _native.Model) -> Model:
        model = cls.__new__(cls)
        model._native = native
        return model

    @property
    def graph(self) -> _native.Graph:
        return self._native.graph

    @property
    def opset(self) -> int:
        """The version of ONNX's default domain that it is written in."""
        return self._native.opset

    def save(self, path: FilePath, *, external_data: bool = False) -> None:
        """Writes the form that the name asks for, whole or not at all. Past 2 GiB, the weights go to `path`.data."""
        self._native.save(os.fsencode(path), external_data)

    def to_bytes(self) -> bytes:
        """A serialized ModelProto, which is limited to 2 GiB."""
        return self._native.to_bytes()

    def to_proto(self) -> onnx.ModelProto:
        """An `onnx.ModelProto` of any size."""
        import onnx

        try:
            return onnx.load_model_from_string(self.to_bytes())
        except UnsupportedError:
            # Only a file's external data can fill a message past what Protobuf parses.
            with tempfile.TemporaryDirectory() as folder:
                self.save(Path(folder, "model.onnx"), external_data=True)
                return onnx.load(Path(folder, "model.onnx"))

    def __str__(self) -> str:
        """ONNX's text syntax, without the large weights."""
        return self._native.to_text()


ModelLike: TypeAlias = "FilePath | bytes | onnx.ModelProto | Model"
