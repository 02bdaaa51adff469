"""The VGG on which training is checked and timed: 33,654,858 parameters in 60 tensors, for images of 3x32x32.

As a program, it writes the model in training mode, with the loss as its output.
"""

import argparse
import copy
import warnings
from pathlib import Path

import torch
from torch import Tensor, nn

BATCH = 128
CLASSES = 10
# Channels, layers and dropout ratio.
GROUPS = ((64, 2, 0.3), (128, 2, 0.4), (256, 3, 0.4), (512, 3, 0.4), (512, 3, 0.4))
HIDDEN = 4096


class Bias(nn.Module):
    """An Add of its own, whose gradient is that of a broadcast operand."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.bias = nn.Parameter(torch.zeros(channels, 1, 1))

    def forward(self, x: Tensor) -> Tensor:
        return x + self.bias


class Vgg(nn.Module):
    """Gives the mean cross-entropy of a batch. `shrink` divides the width of every layer, for quick checks."""

    def __init__(self, *, dropout: bool = True, shrink: int = 1) -> None:
        super().__init__()

        def drop(ratio: float) -> list[nn.Module]:
            return [nn.Dropout(ratio)] if dropout else []

        layers: list[nn.Module] = []
        inputs = 3
        for channels, count, ratio in GROUPS:
            outputs = channels // shrink
            for index in range(count):
                convolution = nn.Conv2d(inputs, outputs, 3, padding=1, bias=False)
                layers += [convolution, Bias(outputs), nn.BatchNorm2d(outputs), nn.ReLU()]
                layers += drop(ratio) if index < count - 1 else [nn.MaxPool2d(2)]
                inputs = outputs
        hidden = HIDDEN // shrink
        layers += [nn.Flatten(), *drop(0.5), nn.Linear(inputs, hidden), nn.BatchNorm1d(hidden), nn.ReLU()]
        layers += [*drop(0.5), nn.Linear(hidden, hidden), nn.Linear(hidden, CLASSES)]
        self.layers = nn.Sequential(*layers)

    def forward(self, image: Tensor, label: Tensor) -> Tensor:
        return nn.functional.cross_entropy(self.layers(image), label)


def random_batch(size: int = BATCH) -> tuple[Tensor, Tensor]:
    return torch.randn(size, 3, 32, 32), torch.randint(CLASSES, (size,))


def export(model: Vgg, path: Path) -> None:
    """The inputs are `image` and `label`, of any batch size. Initializers have the names of the state dict."""
    # The exporter runs the model, which would move its running statistics and draw from the generator.
    with torch.random.fork_rng(), warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            copy.deepcopy(model),
            random_batch(2),
            path,
            input_names=["image", "label"],
            output_names=["loss"],
            dynamic_axes={"image": {0: "batch"}, "label": {0: "batch"}},
            opset_version=17,
            dynamo=False,
            training=torch.onnx.TrainingMode.TRAINING,
            do_constant_folding=False,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("path", type=Path, metavar="FILE.onnx")
    parser.add_argument("--no-dropout", action="store_true")
    parser.add_argument("--shrink", type=int, default=1, help="divides the width of every layer")
    options = parser.parse_args()
    torch.manual_seed(0)
    export(Vgg(dropout=not options.no_dropout, shrink=options.shrink), options.path)


if __name__ == "__main__":
    main()
