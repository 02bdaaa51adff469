"""The models that training is checked on, in PyTorch and as ONNX files whose only output is the loss."""

import copy
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import torch
from torch import Tensor, nn

from models.training import vgg

# By input name, in the order of the model's arguments.
Batch = dict[str, Tensor]


@dataclass
class Subject:
    name: str
    make: Callable[[], nn.Module]
    batch: Callable[[], Batch]
    # For SGD with or without momentum, and for Adam and AdamW. Much lower ones are lost in rounding the weights.
    rates: tuple[float, float]


class Transformer(nn.Module):
    """Predicts the next token, with causal attention and embeddings that are tied to the output layer."""

    VOCABULARY = 50
    LENGTH = 12
    WIDTH = 32
    HEADS = 4

    def __init__(self) -> None:
        super().__init__()
        self.tokens = nn.Embedding(self.VOCABULARY, self.WIDTH)
        nn.init.normal_(self.tokens.weight, std=0.2)
        self.positions = nn.Parameter(0.2 * torch.randn(self.LENGTH, self.WIDTH))
        self.blocks = nn.Sequential(Block(self.WIDTH, self.HEADS), Block(self.WIDTH, self.HEADS))
        self.norm = nn.LayerNorm(self.WIDTH)

    def forward(self, ids: Tensor, targets: Tensor) -> Tensor:
        logits = self.norm(self.blocks(self.tokens(ids) + self.positions)) @ self.tokens.weight.T
        return nn.functional.cross_entropy(logits.flatten(0, 1), targets.flatten())


class Block(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.project = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 3 * width, bias=False))
        self.merge = nn.Linear(width, width)
        self.mlp = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width)
        )

    def forward(self, x: Tensor) -> Tensor:
        parts = self.project(x).chunk(3, -1)
        query, key, value = (part.reshape(*x.shape[:2], self.heads, -1).transpose(1, 2) for part in parts)
        attended = nn.functional.scaled_dot_product_attention(query, key, value, is_causal=True)
        x = x + self.merge(attended.transpose(1, 2).flatten(2))
        return x + self.mlp(x)


class Tagger(nn.Module):
    """Predicts the next token with an LSTM in both directions, and a GRU after it."""

    def __init__(self) -> None:
        super().__init__()
        self.tokens = nn.Embedding(Transformer.VOCABULARY, 16)
        self.lstm = nn.LSTM(16, 12, batch_first=True, bidirectional=True)
        self.gru = nn.GRU(24, 20, batch_first=True)
        self.head = nn.Linear(20, Transformer.VOCABULARY)

    def forward(self, ids: Tensor, targets: Tensor) -> Tensor:
        logits = self.head(self.gru(self.lstm(self.tokens(ids))[0])[0])
        return nn.functional.cross_entropy(logits.flatten(0, 1), targets.flatten())


class DigitsNet(nn.Module):
    """Gives the loss, and the logits for inference."""

    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            *(nn.Conv2d(1, 16, 3, padding=1), nn.BatchNorm2d(16), nn.ReLU()),
            *(nn.Conv2d(16, 32, 3, padding=1), nn.BatchNorm2d(32), nn.ReLU(), nn.MaxPool2d(2)),
            *(nn.Flatten(), nn.Dropout(0.25), nn.Linear(512, 10)),
        )

    def forward(self, image: Tensor, label: Tensor) -> tuple[Tensor, Tensor]:
        logits = self.layers(image)
        return nn.functional.cross_entropy(logits, label), logits


def token_batch() -> Batch:
    tokens = torch.randint(Transformer.VOCABULARY, (6, Transformer.LENGTH + 1))
    return {"ids": tokens[:, :-1], "targets": tokens[:, 1:]}


def image_batch() -> Batch:
    return dict(zip(("image", "label"), vgg.random_batch(8), strict=True))


def smooth_vgg(shrink: int) -> nn.Module:
    """The VGG without its kinks, so that rounding errors stay as small as they start."""
    model = vgg.Vgg(dropout=False, shrink=shrink)
    for index, layer in enumerate(list(model.layers)):
        if isinstance(layer, nn.ReLU | nn.MaxPool2d):
            model.layers[index] = nn.Tanh() if isinstance(layer, nn.ReLU) else nn.AvgPool2d(2)
    return model


def subjects(shrink: int) -> list[Subject]:
    make_vgg = partial(vgg.Vgg, dropout=False, shrink=shrink)
    return [
        Subject("transformer", Transformer, token_batch, (0.1, 0.003)),
        Subject("recurrent", Tagger, token_batch, (0.1, 0.003)),
        Subject("vgg", make_vgg, image_batch, (1e-4, 1e-5)),
        Subject("smooth-vgg", partial(smooth_vgg, shrink), image_batch, (1e-3, 1e-5)),
    ]


def export(model: nn.Module, batch: Batch, outputs: list[str], path: Path) -> None:
    """In training mode, for any batch size. Initializers have the names of the state dict."""
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            copy.deepcopy(model),
            tuple(batch.values()),
            path,
            input_names=list(batch),
            output_names=outputs,
            dynamic_axes={name: {0: "batch"} for name in batch},
            opset_version=17,
            dynamo=False,
            training=torch.onnx.TrainingMode.TRAINING,
            do_constant_folding=False,
        )
