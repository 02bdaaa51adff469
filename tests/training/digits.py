"""Models learn to read scikit-learn's digits: a small one from nothing, and a pretrained resnet18."""

import json
import math
import warnings
from pathlib import Path

import numpy as np
import onnx
import timm
import torch
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from torch import nn
from torch.fx.experimental.optimization import fuse

from tests.models import engines
from tests.models.case import CheckError
from tests.training.subjects import DigitsNet, export

SIDE, BATCH, EPOCHS, RATE, WARMUP = 64, 32, 5, 3e-4, 20


def split_digits() -> list[np.ndarray]:
    """Images to train on and held-out ones, then their labels."""
    data = load_digits()
    return train_test_split((data.images[:, None] / 16).astype(np.float32), data.target, test_size=0.25, random_state=0)


def prepare_small_net(folder: Path) -> list[str | Path]:
    """Gives the start of the command that trains it."""
    images, _, labels, _ = split_digits()
    folder.mkdir(parents=True, exist_ok=True)
    np.savez(folder / "train.npz", image=images, label=labels)
    torch.manual_seed(0)
    batch = {"image": torch.from_numpy(images[:2]), "label": torch.from_numpy(labels[:2])}
    export(DigitsNet(), batch, ["loss", "logits"], folder / "model.onnx")
    return ["train", folder / "model.onnx", "--loss", "loss", "--data-dir", folder / "train.npz", "--shuffle"]


def from_nothing(backend: str, folder: Path) -> str:
    path = folder / "trained.onnx"
    engines.graph_opt(*prepare_small_net(folder), "-o", path, "--backend", backend, "--batch-size=32", "--epochs=8")
    onnx.checker.check_model(path, full_check=True)
    _, images, _, labels = split_digits()
    _, logits = engines.onnxruntime(path)({"image": images, "label": labels})
    accuracy = float((logits.argmax(1) == labels).mean())
    result = f"{accuracy:.1%} of {len(labels)} held-out digits are right"
    if accuracy < 0.95:
        raise CheckError(f"only {result}")
    return result


def tune_in_pytorch(model: nn.Module, images: torch.Tensor, labels: torch.Tensor) -> nn.Module:
    steps = EPOCHS * math.ceil(len(images) / BATCH)
    update = torch.optim.AdamW(model.train().parameters(), lr=RATE)
    warmup = torch.optim.lr_scheduler.LinearLR(update, 1 / WARMUP, total_iters=WARMUP - 1)
    cosine = torch.optim.lr_scheduler.CosineAnnealingLR(update, steps - WARMUP)
    schedule = torch.optim.lr_scheduler.SequentialLR(update, [warmup, cosine], [WARMUP])
    for _ in range(EPOCHS):
        for batch in torch.randperm(len(images)).split(BATCH):
            update.zero_grad()
            nn.functional.cross_entropy(model(images[batch]), labels[batch]).backward()
            nn.utils.clip_grad_norm_(model.parameters(), 1)
            update.step()
            schedule.step()
    return model.eval()


def fine_tuned(backend: str, folder: Path) -> str:
    """The export is the plainest one: for inference, of one image, with BatchNorm folded into the convolutions."""
    *small, train_labels, test_labels = map(torch.from_numpy, split_digits())
    train, test = (nn.functional.interpolate(2 * x - 1, SIDE, mode="bilinear").repeat(1, 3, 1, 1) for x in small)
    folder.mkdir(parents=True, exist_ok=True)
    np.savez(folder / "train.npz", image=train, labels=train_labels)
    np.savez(folder / "test.npz", image=test, labels=test_labels)
    torch.manual_seed(0)
    model = timm.create_model("resnet18.a1_in1k", pretrained=True, num_classes=10).eval()
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(model, (train[:1],), folder / "model.onnx", input_names=["image"], dynamo=False)

    report = engines.graph_opt(
        *("train", folder / "model.onnx", "-o", folder / "tuned.onnx", "--backend", backend, "--json"),
        *("--data-dir", folder / "train.npz", "--validation-dir", folder / "test.npz", "--shuffle"),
        *f"--criterion cross-entropy --optimizer adamw --lr {RATE} --warmup {WARMUP} --schedule cosine".split(),
        *f"--clip-norm 1 --batch-size {BATCH} --epochs {EPOCHS}".split(),
    )
    run = engines.onnxruntime(folder / "tuned.onnx")
    ours = np.mean(
        [run({"image": x[None].numpy()})[0].argmax() == y for x, y in zip(test, test_labels.numpy(), strict=True)]
    )
    reported = json.loads(report)["validation"][-1]["accuracy"]
    # PyTorch follows the recipe with BatchNorm folded too, and then as one usually would, with batch statistics.
    same, usual = (
        float((tune_in_pytorch(one, train, train_labels)(test).argmax(1) == test_labels).double().mean())
        for one in (fuse(model), model)
    )
    result = (
        f"{ours:.1%} of {len(test)} held-out digits are right; in PyTorch {same:.1%}, or {usual:.1%} with BatchNorm"
    )
    if abs(ours - same) > 0.01 or ours < usual - 0.01 or abs(reported - ours) > 1.5 / len(test):
        raise CheckError(f"{result}; the command reported {reported:.1%}")
    return result
