"""Lets a reference take the side of each kink that another run took.

Rounding now and then puts a value on the other side of 0, or makes another the largest of its window. The gradients
before it then differ by a percent, though both are right. With the same decisions they must agree closely.
"""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from tests.models.case import CheckError

# A decision is only taken over if it changes a value by less than this share of a typical one.
MOST_CHANGE = 1e-3


def checked(decided: Tensor, own: Tensor, given: Tensor) -> Tensor:
    change = float(((decided - own).abs().max() / given.square().mean().sqrt()).detach())
    if not change <= MOST_CHANGE:
        raise CheckError(f"a value at a kink is off by {change:.1e} of a typical one, which is no rounding")
    return decided


def run_deciding_like(model: nn.Module, inputs: Sequence[Tensor], relus: Sequence[np.ndarray]) -> Tensor:
    """`relus` has the other run's result of each ReLU in turn. A MaxPool2d must come right after one."""
    theirs, last = iter(relus), []

    def rectify(_, given, own):
        last[:] = [torch.tensor(next(theirs))]
        return checked(given[0] * (last[0] > 0), own, given[0])

    def pool(layer, given, own):
        _, places = nn.functional.max_pool2d(last[0], layer.kernel_size, layer.stride, return_indices=True)
        return checked(given[0].flatten(2).gather(2, places.flatten(2)).view_as(own), own, given[0])

    hooks = {nn.ReLU: rectify, nn.MaxPool2d: pool}
    handles = [layer.register_forward_hook(hooks[type(layer)]) for layer in model.modules() if type(layer) in hooks]
    try:
        return model(*inputs)
    finally:
        for handle in handles:
            handle.remove()
