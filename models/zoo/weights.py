"""Random weights that keep activations near unit scale, so that an error anywhere shows in the output."""

import torch
import transformers
from torch import nn

from models.zoo.model import Model

CALIBRATION_BATCH = 16


def is_norm(module: nn.Module) -> bool:
    return "Norm" in type(module).__name__


@torch.no_grad()
def randomize_parameters(model: Model) -> None:
    """Redraw every parameter so that none is trivial and activations stay near unit scale."""
    for module in model.module.modules():
        for name, parameter in module.named_parameters(recurse=False):
            if is_norm(module) and name == "weight":
                parameter.uniform_(0.6, 1.2)
            elif is_norm(module):
                parameter.normal_(0.3 if isinstance(module, nn.BatchNorm2d) else 0.0, 0.2)
            elif name in ("layer_scale", "gamma"):
                parameter.uniform_(0.2, 0.6)
            elif isinstance(module, nn.Embedding):
                parameter.normal_(0.0, 1.0)
            elif name.startswith("weight"):
                is_transposed = isinstance(module, transformers.Conv1D)
                fan_in = parameter.shape[0] if is_transposed else parameter[0].numel()
                parameter.normal_(0.0, fan_in**-0.5)
            else:  # Biases, class tokens, position tables.
                parameter.normal_(0.0, 0.1)
    for suffix, gain in model.gains.items():
        for name, parameter in model.module.named_parameters():
            if name.endswith(suffix):
                parameter.mul_(gain)


@torch.no_grad()
def calibrate_batch_norms(model: Model) -> None:
    """Set running statistics from one random batch, with dropout and the like left off."""
    norms = [m for m in model.module.modules() if isinstance(m, nn.BatchNorm2d)]
    if not norms:
        return
    for norm in norms:
        norm.reset_running_stats()
        norm.momentum = 1.0
        norm.train()
    model.module(*model.make_feed(CALIBRATION_BATCH, *model.sizes[0][1:]).values())
    for norm in norms:
        norm.running_var.mul_(torch.empty_like(norm.running_var).uniform_(1.0, 1.2))
        norm.eval()
