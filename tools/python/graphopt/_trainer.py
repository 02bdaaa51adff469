"""Trains or fine-tunes a model."""

from __future__ import annotations

import itertools
import math
import os
import threading
from collections.abc import Iterable, Iterator, Mapping, Sized
from typing import TYPE_CHECKING, Any, NamedTuple

from graphopt import _native
from graphopt._arrays import Array
from graphopt._errors import InputError, UsageError
from graphopt._model import FilePath, Model, ModelLike
from graphopt._options import TrainOptions
from graphopt._report import Report
from graphopt._request import Request, check_keywords

if TYPE_CHECKING:
    from typing_extensions import Unpack


class Score(NamedTuple):
    """How the model did after `step` steps. Only cross-entropy and bce give an accuracy, from 0 to 1."""

    step: int
    loss: float
    accuracy: float | None


class Trainer:
    """Each step is one compiled run: the loss, its gradients and the update.

    The options are the flags of `graph-opt train`. For a model with no loss, `criterion` is "cross-entropy", "mse" or
    "bce", and a batch ends with its labels. `wrt` has names or patterns of the initializers to train; `optimizer` is
    "sgd", "momentum", "adam" or "adamw"; and `lr` its rate. `last_step` is where a cosine schedule ends, by default
    with the first `fit`. `watch` names values that each step leaves in `watched`.

    >>> trainer = Trainer("model.onnx", criterion="cross-entropy", optimizer="adamw", lr=1e-4)
    >>> losses = trainer.fit(loader, epochs=10, validation=held_out)
    >>> trainer.model().save("trained.onnx")
    """

    def __init__(
        self,
        model: ModelLike,
        *,
        last_step: int | None = None,
        watch: Iterable[str] = (),
        **options: Unpack[TrainOptions],
    ) -> None:
        check_keywords("Trainer", options, TrainOptions.__annotations__)
        self._watch = [watch] if isinstance(watch, str) else list(watch)
        self._native = _native.Trainer(Request("train", model).add(watch=self._watch, **options))
        self._names = [name for name, _, _, has_default in self._native.inputs() if not has_default]
        self._lock = threading.RLock()
        self._batches_per_step = options.get("accumulate") or 1
        self._needs_end = options.get("schedule") == "cosine"
        self._last_step: int | None = None
        self.validations: list[Score] = []
        """One for each epoch that `fit` has validated."""
        if last_step is not None:
            self._end_at(last_step)

    def _end_at(self, last_step: int) -> None:
        self._native.end_at(last_step)
        self._last_step = last_step

    def _feed(self, batch: Any) -> dict[str, Any]:
        if isinstance(batch, Mapping):
            return dict(batch)
        arrays = batch if isinstance(batch, tuple | list) else [batch]
        if len(arrays) != len(self._names):
            raise InputError(f"the batch has {len(arrays)} arrays, but the inputs are {self._names}")
        return dict(zip(self._names, arrays, strict=True))

    def step(self, batch: Any, *more: Any) -> float:
        """Trains on one batch, and returns the loss before the update. Ctrl-C never leaves a step half done.

        A batch is a dict by input name, a tuple or list in the order of the inputs, or the array of the only input.
        Anything that NumPy can convert will do for an array, such as a tensor of PyTorch's. With `accumulate`, `more`
        batches may share the step.
        """
        with self._lock:
            if self._needs_end and self.steps >= (self._last_step or 0):
                raise UsageError(f"the cosine schedule has no step {self.steps + 1}; give Trainer the run's last_step")
            return self._native.step([self._feed(one) for one in (batch, *more)])

    def fit(self, batches: Iterable[Any], epochs: int = 1, validation: Iterable[Any] | None = None) -> list[float]:
        """Trains on each of `batches`, `epochs` times over, and returns the loss of each step.

        After each epoch, it adds the score on the batches of `validation` to `validations`.
        """
        if epochs > 1 and (isinstance(batches, Iterator) or isinstance(validation, Iterator)):
            raise UsageError("an iterator is used up after one epoch; pass a list or a loader, or call fit for each")
        if self._needs_end and self._last_step is None and isinstance(batches, Sized):
            self._end_at(self.steps + epochs * math.ceil(len(batches) / self._batches_per_step))
        losses = []
        for _ in range(epochs):
            rest = iter(batches)
            while group := list(itertools.islice(rest, self._batches_per_step)):
                losses.append(self.step(*group))
            if validation is not None:
                self.validations.append(self.evaluate(validation))
        return losses

    def evaluate(self, batches: Iterable[Any]) -> Score:
        """The mean loss and the accuracy that `model()` has on all of `batches`."""
        with self._lock:
            return Score(self.steps, *self._native.evaluate(map(self._feed, batches)))

    def report(self) -> Report:
        """The losses and the validations so far. Its `html` has their curves, which a notebook shows inline."""
        with self._lock:
            losses, page = self._native.losses(), self._native.page(self.validations)
        lines = [f"step {self.steps}  loss {losses[-1]:.6g}"] if losses else []
        for step, loss, accuracy in self.validations:
            lines.append(
                f"step {step}  validation loss {loss:.6g}" + ("" if accuracy is None else f"  accuracy {accuracy:.2%}")
            )
        data = {"steps": self.steps, "losses": losses, "validation": [score._asdict() for score in self.validations]}
        return Report(data, "\n".join(lines), "", page)

    @property
    def watched(self) -> dict[str, Array]:
        """What the values in `watch` were for the last batch."""
        with self._lock:
            return dict(zip(self._watch, self._native.watched(), strict=False))

    @property
    def learning_rate(self) -> float:
        """It may be set between steps. Warm-up and a cosine schedule take their share of it."""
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
