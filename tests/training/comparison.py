"""Holds gradients and optimizers against PyTorch's in float64."""

import copy
import json
import os
import shutil
import subprocess
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import onnx
import torch
from torch import nn

from tests.models import engines
from tests.models.case import CheckError
from tests.training.kinks import run_deciding_like
from tests.training.subjects import Batch, Subject, export

ROOT = Path(__file__).resolve().parents[2]
STEPS = 20
BATCHES = 4
WEIGHT_DECAY = 0.1
OPTIMIZERS = {
    "sgd": torch.optim.SGD,
    "momentum": partial(torch.optim.SGD, momentum=0.9),
    "adam": torch.optim.Adam,
    "adamw": torch.optim.AdamW,
}
# Relative to the norm of each gradient, to each loss, and to the distance that all weights have moved.
GRADIENT_TOLERANCE = 1e-4
LOSS_TOLERANCE = 1e-4
WEIGHT_TOLERANCE = 1e-3
# A bias before a BatchNormalization has a gradient of 0, of which float32 leaves noise. These are relative to the
# largest gradient: what counts as 0 in float64, and how large the noise may be.
TRUE_ZERO = 1e-9
ZERO_TOLERANCE = 1e-6
PLANTED = 1.01

Arrays = dict[str, np.ndarray]


def require(what: str, error: float, limit: float) -> str:
    if not error <= limit:  # Written so that NaN fails.
        raise CheckError(f"{what} is off by {error:.1e}, allowed {limit:.0e}")
    return f"{what} {error:.1e}"


def is_caught(check: Callable[[], str]) -> bool:
    try:
        check()
    except CheckError as error:
        return "is off by" in str(error)
    return False


def norm(array: np.ndarray) -> float:
    return float(np.linalg.norm(array.astype(np.float64)))


def in_float64(batch: Batch) -> list[torch.Tensor]:
    return [value.double() if value.is_floating_point() else value for value in batch.values()]


def weights_of(model: nn.Module) -> Arrays:
    return {name: tensor.detach().numpy().copy() for name, tensor in model.named_parameters()}


def true_zeros(exact: Arrays) -> tuple[set[str], float]:
    """Their names, and the norm of the largest gradient."""
    largest = max(norm(gradient) for name, gradient in exact.items() if name != "loss")
    return {name for name, gradient in exact.items() if norm(gradient) < TRUE_ZERO * largest}, largest


def compare_gradients(actual: Arrays, exact: Arrays) -> str:
    zeros, largest = true_zeros(exact)
    errors = {name: norm(actual[name] - exact[name]) / norm(exact[name]) for name in actual if name not in zeros}
    worst = max(errors, key=lambda name: np.nan_to_num(errors[name], nan=np.inf))
    noise = np.max([norm(actual[name]) / largest for name in actual if name in zeros], initial=0)
    return f"{require(worst, errors[worst], GRADIENT_TOLERANCE)}, {require('a true zero', noise, ZERO_TOLERANCE)}"


class Comparison:
    """The checks of one subject, all from the same weights and batches."""

    def __init__(self, subject: Subject, backend: str, folder: Path) -> None:
        torch.manual_seed(0)
        self.subject = subject
        self.backend = backend
        self.model = subject.make()
        self.batches = [subject.batch() for _ in range(BATCHES)]
        self.folder = folder
        shutil.rmtree(self.folder, ignore_errors=True)
        for index, batch in enumerate(self.batches):
            (data_set := self.folder / f"test_data_set_{index}").mkdir(parents=True)
            for position, (name, value) in enumerate(batch.items()):
                onnx.save_tensor(onnx.numpy_helper.from_array(value.numpy(), name), data_set / f"input_{position}.pb")
        export(self.model, self.batches[0], ["loss"], self.folder / "model.onnx")

    def both_gradients(self, runtime: str) -> tuple[Arrays, Arrays]:
        """Those of the file that `graph-opt grad` writes, and the exact ones."""
        path = self.folder / "grad.onnx"
        engines.graph_opt("grad", self.folder / "model.onnx", "-o", path)
        onnx.checker.check_model(path)
        written = onnx.load(path)
        names = [output.name for output in written.graph.output]
        relus = [node.output[0] for node in written.graph.node if node.op_type == "Relu"]
        written.graph.output.extend(
            onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, None) for name in relus
        )
        onnx.save(written, path)
        run = engines.onnxruntime(path) if runtime == "onnxruntime" else engines.backend(runtime, path, self.folder)
        outputs = run({name: value.numpy() for name, value in self.batches[0].items()})

        model = copy.deepcopy(self.model).double()
        loss = run_deciding_like(model, in_float64(self.batches[0]), outputs[len(names) :])
        loss.backward()
        exact = {"loss": loss.detach().numpy()} | {
            f"{name}_grad": one.grad.numpy() for name, one in model.named_parameters()
        }
        if sorted(names) != sorted(exact):
            raise CheckError(f"the outputs differ in {sorted(set(names) ^ set(exact))}")
        return dict(zip(names, outputs, strict=False)), exact

    def gradients(self, runtime: str) -> str:
        return compare_gradients(*self.both_gradients(runtime))

    def steps(self, optimizer: str, fault: float = 1) -> str:
        """`fault` multiplies graph-opt's learning rate."""
        rate = self.subject.rates[optimizer.startswith("adam")]
        options = {"backend": self.backend, "optimizer": optimizer, "lr": rate * fault, "weight_decay": WEIGHT_DECAY}
        path = self.folder / "trained.onnx"
        report = engines.graph_opt(
            *("train", self.folder / "model.onnx", "--data-dir", self.folder, "-o", path, f"--steps={STEPS}", "--json"),
            *(f"--{name.replace('_', '-')}={value}" for name, value in options.items()),
        )
        losses = json.loads(report)["losses"]
        trained = {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in onnx.load(path).graph.initializer}
        if self.watch(options) != losses:
            raise CheckError("the run that shows its decisions is not that of the command")

        exact_losses, end, zeros = self.exact_run(optimizer, rate)
        start = weights_of(self.model)
        # Adam makes whole steps of the noise in a gradient of 0.
        names = [name for name in start if name not in zeros]
        miss = norm(np.array([norm(trained[name] - end[name]) for name in names]))
        distance = norm(np.array([norm(end[name] - start[name]) for name in names]))
        loss = require("a loss", np.abs(np.array(losses) / exact_losses - 1).max(), LOSS_TOLERANCE)
        way = require("the way of the weights", miss / distance, WEIGHT_TOLERANCE)
        return f"{loss}, {way}; loss {losses[0]:.3f} to {losses[-1]:.3f}"

    def watch(self, options: dict) -> list[float]:
        script = Path(__file__).with_name("watch.py")
        command = [ROOT / "build/env/bin/python", "-P", script, self.folder, str(STEPS), json.dumps(options)]
        environment = {**os.environ, "PYTHONPATH": str(ROOT / "build/python")}
        return json.loads(subprocess.run(command, env=environment, check=True, stdout=subprocess.PIPE).stdout)

    def exact_run(self, optimizer: str, rate: float) -> tuple[list[float], Arrays, set[str]]:
        """The losses, the weights at the end, and those whose gradient is 0."""
        model = copy.deepcopy(self.model).double()
        update = OPTIMIZERS[optimizer](model.parameters(), lr=rate, weight_decay=WEIGHT_DECAY)
        losses = []
        for step in range(STEPS):
            update.zero_grad()
            with np.load(path := self.folder / f"relus_{step}.npz") as relus:
                loss = run_deciding_like(model, in_float64(self.batches[step % BATCHES]), list(relus.values()))
            path.unlink()
            loss.backward()
            update.step()
            losses.append(loss.item())
        zeros, _ = true_zeros({name: tensor.grad.numpy() for name, tensor in model.named_parameters()})
        return losses, weights_of(model), zeros

    def planted_errors(self) -> str:
        actual, exact = self.both_gradients(self.backend)
        zeros, largest = true_zeros(exact)
        for name, gradient in actual.items():
            wrong = gradient + (PLANTED - 1) * largest / np.sqrt(gradient.size) if name in zeros else gradient * PLANTED
            # The loss stands in for the other gradients, which are right.
            if not is_caught(partial(compare_gradients, {"loss": actual["loss"], name: wrong}, exact)):
                raise CheckError(f"an error of 1% in {name} goes unnoticed")
        if not is_caught(partial(self.steps, "sgd", PLANTED)):
            raise CheckError("an error of 1% in the steps goes unnoticed")
        return f"1% is caught in each of {len(actual)} outputs, and in the steps"
