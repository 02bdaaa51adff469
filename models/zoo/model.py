"""A PyTorch module that is ready to export, and random inputs for it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import torch
from torch import Tensor, nn

Feed = dict[str, Tensor]
Axes = dict[int, str]


@dataclass(frozen=True)
class Model:
    """A single-output module and how to feed it."""

    module: nn.Module
    make_feed: Callable[..., Feed]  # Called with one entry of `sizes`, batch first.
    sizes: Sequence[tuple[int, ...]]  # One entry per test data set.
    output: str = "logits"
    dynamic_axes: Mapping[str, Axes] = field(default_factory=dict)
    gains: Mapping[str, float] = field(default_factory=dict)  # By parameter-name suffix.
    outliers: float = 0.0  # Share of the output that may miss the tolerance, past an ArgMax.


def image_feed(batch: int, height: int, width: int) -> Feed:
    """Noise at several scales: white noise would pool to the same features every time."""
    image = torch.zeros(batch, 3, height, width)
    for cells in (2, 7, 28, 112):
        noise = torch.randn(batch, 3, cells, cells)
        image += 0.7 * nn.functional.interpolate(noise, (height, width), mode="bilinear")
    return {"image": image}


def token_feed(vocabulary: int, batch: int, length: int) -> Feed:
    """Random tokens; every row is right-padded by a different, non-zero amount."""
    used = length - (torch.arange(batch) + 1) * max(1, length // (4 * batch))
    return {
        "input_ids": torch.randint(2, vocabulary, (batch, length)),
        "attention_mask": (torch.arange(length) < used[:, None]).long(),
    }
