"""Checks gradients and optimizers against PyTorch, and that `graph-opt train` learns to read scikit-learn's digits."""

import argparse
import copy
import json
import shutil
import sys
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import onnx
import torch
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from torch import nn

from tests.models import engines
from tests.models.case import CheckError
from tests.training.subjects import Batch, DigitsNet, Subject, export, subjects

FOLDER = Path(__file__).resolve().parents[2] / "build/test-training"
STEPS = 20
BATCHES = 4
WEIGHT_DECAY = 0.1
OPTIMIZERS = {
    "sgd": torch.optim.SGD,
    "momentum": partial(torch.optim.SGD, momentum=0.9),
    "adam": torch.optim.Adam,
    "adamw": torch.optim.AdamW,
}
# In float32, rounding flips a ReLU or a maximum now and then, and the run goes another way from there. A subject with
# such kinks may end this many times as far from the exact run as PyTorch's own float32 run does.
KINK_FACTOR = 3

Arrays = dict[str, np.ndarray]
# The losses, and the weights at the end.
Run = tuple[list[float], Arrays]


def require(what: str, error: float, limit: float) -> str:
    if not error <= limit:  # Written so that NaN fails.
        raise CheckError(f"{what} is off by {error:.1e}, allowed {limit:.0e}")
    return f"{what} {error:.1e}"


def norm(array: np.ndarray) -> float:
    return float(np.linalg.norm(array.astype(np.float64)))


def converted(batch: Batch, dtype: torch.dtype) -> list[torch.Tensor]:
    return [value.to(dtype) if value.is_floating_point() else value for value in batch.values()]


def weights_of(model: nn.Module) -> Arrays:
    return {name: tensor.detach().numpy().copy() for name, tensor in model.named_parameters()}


class Comparison:
    """The checks of one subject, all from the same weights and batches."""

    def __init__(self, subject: Subject, backend: str) -> None:
        torch.manual_seed(0)
        self.subject = subject
        self.backend = backend
        self.model = subject.make()
        self.batches = [subject.batch() for _ in range(BATCHES)]
        self.folder = FOLDER / subject.name
        shutil.rmtree(self.folder, ignore_errors=True)
        for index, batch in enumerate(self.batches):
            (data_set := self.folder / f"test_data_set_{index}").mkdir(parents=True)
            for position, (name, value) in enumerate(batch.items()):
                onnx.save_tensor(onnx.numpy_helper.from_array(value.numpy(), name), data_set / f"input_{position}.pb")
        export(self.model, self.batches[0], ["loss"], self.folder / "model.onnx")
        self.expected = self.exact_gradients(self.batches[0])
        self.largest = max(norm(gradient) for name, gradient in self.expected.items() if name != "loss")

    def exact_gradients(self, batch: Batch) -> Arrays:
        model = copy.deepcopy(self.model).double()
        loss = model(*converted(batch, torch.float64))
        loss.backward()
        gradients = {f"{name}_grad": tensor.grad.numpy() for name, tensor in model.named_parameters()}
        return {"loss": loss.detach().numpy(), **gradients}

    def gradients(self, runtime: str) -> str:
        path = self.folder / "grad.onnx"
        engines.graph_opt("grad", self.folder / "model.onnx", "-o", path)
        onnx.checker.check_model(path)
        names = [output.name for output in onnx.load(path).graph.output]
        if sorted(names) != sorted(self.expected):
            raise CheckError(f"the outputs differ in {sorted(set(names) ^ set(self.expected))}")
        run = engines.onnxruntime(path) if runtime == "onnxruntime" else engines.backend(runtime, path, self.folder)
        outputs = run({name: value.numpy() for name, value in self.batches[0].items()})
        # A bias before a BatchNormalization has a gradient of 0, of which float32 leaves only noise.
        errors = {
            name: norm(actual - self.expected[name]) / max(norm(self.expected[name]), 1e-3 * self.largest)
            for name, actual in zip(names, outputs, strict=True)
        }
        worst = max(errors, key=lambda name: np.nan_to_num(errors[name], nan=np.inf))
        return require(worst, errors[worst], self.subject.gradient_tolerance)

    def steps(self, optimizer: str) -> str:
        rate = self.subject.rates[optimizer.startswith("adam")]
        path = self.folder / "trained.onnx"
        report = engines.graph_opt(
            *("train", self.folder / "model.onnx", "--data-dir", self.folder, "-o", path, "--backend", self.backend),
            *f"--optimizer {optimizer} --lr {rate} --weight-decay {WEIGHT_DECAY} --steps {STEPS} --json".split(),
        )
        trained = {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in onnx.load(path).graph.initializer}

        losses = json.loads(report)["losses"]
        exact = self.pytorch_run(optimizer, rate, torch.float64)
        loss_error, weight_error = self.errors((losses, trained), exact)
        loss_limit, weight_limit = self.subject.loss_tolerance, self.subject.weight_tolerance
        remark = f"loss {losses[0]:.3f} to {losses[-1]:.3f}"
        if self.subject.has_kinks:
            own_loss, own_weights = self.errors(self.pytorch_run(optimizer, rate, torch.float32), exact)
            loss_limit = max(loss_limit, KINK_FACTOR * own_loss)
            weight_limit = max(weight_limit, KINK_FACTOR * own_weights)
            remark += f" (PyTorch in float32: {own_loss:.1e} and {own_weights:.1e})"
        loss = require("a loss", loss_error, loss_limit)
        return f"{loss}, {require('the way of the weights', weight_error, weight_limit)}; {remark}"

    def pytorch_run(self, optimizer: str, rate: float, dtype: torch.dtype) -> Run:
        model = copy.deepcopy(self.model).to(dtype)
        update = OPTIMIZERS[optimizer](model.parameters(), lr=rate, weight_decay=WEIGHT_DECAY)
        losses = []
        for step in range(STEPS):
            update.zero_grad()
            loss = model(*converted(self.batches[step % BATCHES], dtype))
            loss.backward()
            update.step()
            losses.append(loss.item())
        return losses, weights_of(model)

    def errors(self, run: Run, exact: Run) -> tuple[float, float]:
        """That of the worst loss, and that of the weights over the distance that they have moved."""
        start, end = weights_of(self.model), exact[1]
        # Adam makes whole steps of the noise in a gradient of 0.
        names = [name for name in start if norm(self.expected[f"{name}_grad"]) > 1e-9 * self.largest]
        miss = norm(np.array([norm(run[1][name] - end[name]) for name in names]))
        distance = norm(np.array([norm(end[name] - start[name]) for name in names]))
        return float(np.abs(np.array(run[0]) / exact[0] - 1).max()), miss / distance


def digits(backend: str) -> str:
    data = load_digits()
    images = (data.images[:, None] / 16).astype(np.float32)
    parts = train_test_split(images, data.target.astype(np.int64), test_size=0.25, random_state=0)
    train_images, test_images, train_labels, test_labels = parts
    (folder := FOLDER / "digits").mkdir(parents=True, exist_ok=True)
    np.save(folder / "image.npy", train_images)
    np.save(folder / "label.npy", train_labels)
    torch.manual_seed(0)
    batch = {"image": torch.from_numpy(train_images[:2]), "label": torch.from_numpy(train_labels[:2])}
    export(DigitsNet(), batch, ["loss", "logits"], folder / "model.onnx")
    path = folder / "trained.onnx"
    engines.graph_opt(
        *("train", folder / "model.onnx", "--data-dir", folder, "-o", path, "--backend", backend),
        *("--loss", "loss", "--batch-size", "32", "--epochs", "8", "--shuffle"),
    )
    onnx.checker.check_model(path, full_check=True)
    _, logits = engines.onnxruntime(path)({"image": test_images, "label": test_labels})
    accuracy = float((logits.argmax(1) == test_labels).mean())
    result = f"{accuracy:.1%} of {len(test_labels)} held-out digits are right"
    if accuracy < 0.95:
        raise CheckError(f"only {result}")
    return result


def checks(options: argparse.Namespace) -> Iterator[tuple[str, Callable[[], str]]]:
    for subject in subjects(options.shrink):
        if subject.name not in options.names:
            continue
        comparison = Comparison(subject, options.backend)
        for runtime in (options.backend, "onnxruntime"):
            yield f"{subject.name}: gradients on {runtime}", partial(comparison.gradients, runtime)
        for optimizer in OPTIMIZERS:
            yield f"{subject.name}: {STEPS} steps of {optimizer}", partial(comparison.steps, optimizer)
    if "digits" in options.names:
        yield "digits", partial(digits, options.backend)


def main() -> int:
    known = [*(subject.name for subject in subjects(1)), "digits"]
    parser = argparse.ArgumentParser(prog="./dev test-training", description=__doc__)
    parser.add_argument("names", nargs="*", default=known, metavar="NAME", help=f"of {', '.join(known)}; default: all")
    parser.add_argument("--backend", default="onednn")
    parser.add_argument("--shrink", type=int, default=1, help="divides the width of the VGG's layers")
    options = parser.parse_args()
    if unknown := set(options.names) - set(known):
        parser.error(f"there is no check {', '.join(sorted(unknown))}; choose from {', '.join(known)}")
    failures = 0
    for name, check in checks(options):
        try:
            verdict, detail = "ok", check()
        except CheckError as error:
            verdict, detail = "FAILED", str(error)
            failures += 1
        print(f"{verdict:8}{name:40}{detail}", flush=True)
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
