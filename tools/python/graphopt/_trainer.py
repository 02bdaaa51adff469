"""Trains a model that computes its own loss."""

from __future__ import annotations

import math
import os
import threading
from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any

from graphopt import _native
from graphopt._errors import InputError, UsageError
from graphopt._model import FilePath, Model, ModelLike
from graphopt._options import TrainOptions
from graphopt._request import Request, check_keywords

if TYPE_CHECKING:
    from typing_extensions import Unpack


class Trainer:
    """Each step is one compiled run: the loss, its gradients and the update.

    The options are the flags of `graph-opt train`: `loss` names the value to minimize, which is by default the only
    output; `wrt` the initializers to train; `optimizer` is "sgd", "momentum", "adam" or "adamw"; and `lr` its rate.

    >>> trainer = Trainer("model.onnx", optimizer="adamw", lr=1e-3)
    >>> losses = trainer.fit(loader, epochs=10)
    >>> trainer.model().save("trained.onnx")
    """

    def __init__(self, model: ModelLike, **options: Unpack[TrainOptions]) -> None:
        check_keywords("Trainer", options, TrainOptions.__annotations__)
        self._native = _native.Trainer(Request("train", model).add(**options))
        self._names = [name for name, _, _, has_default in self._native.inputs() if not has_default]
        self._lock = threading.Lock()

    def step(self, batch: Any) -> float:
        """Trains on one batch, and returns the loss before the update. Ctrl-C never leaves a step half done.

        A batch is a dict by input name, a tuple or list in the order of the inputs, or the array of the only input.
        Anything that NumPy can convert will do for an array, such as a tensor of PyTorch's.
        """
        if not isinstance(batch, Mapping):
            arrays = batch if isinstance(batch, tuple | list) else [batch]
            if len(arrays) != len(self._names):
                raise InputError(f"the batch has {len(arrays)} arrays, but the inputs are {self._names}")
            batch = zip(self._names, arrays, strict=True)
        with self._lock:
            return self._native.step(dict(batch))

    def fit(self, batches: Iterable[Any], epochs: int = 1) -> list[float]:
        """Takes a step on each of `batches`, `epochs` times over, and returns the loss of each step."""
        if epochs > 1 and isinstance(batches, Iterator):
            raise UsageError("an iterator is used up after one epoch; pass a list or a loader, or call fit for each")
        return [self.step(batch) for _ in range(epochs) for batch in batches]

    @property
    def learning_rate(self) -> float:
        """Set it between steps for a schedule."""
        return self._native.learning_rate

    @learning_rate.setter
    def learning_rate(self, rate: float) -> None:
        if not 0 <= rate < math.inf:
            raise UsageError(f"the learning rate must be a number of at least 0, not {rate}")
        with self._lock:
            self._native.learning_rate = float(rate)

    @property
    def steps(self) -> int:
        """The steps taken, with those before the checkpoint that it resumed from."""
        return self._native.steps

    @property
    def parameters(self) -> int:
        """The number of elements that are trained."""
        return self._native.parameters

    def model(self) -> Model:
        """The model with its present weights, ready for inference."""
        with self._lock:
            return Model._of(self._native.model())

    def save_checkpoint(self, path: FilePath) -> None:
        """Writes all that `resume` needs, whole or not at all."""
        with self._lock:
            self._native.save_checkpoint(os.fsencode(path))

    def resume(self, path: FilePath) -> None:
        """Goes on from a checkpoint of the same model and options, with its learning rate. You choose the batches."""
        with self._lock:
            self._native.resume(os.fsencode(path))
