"""Deep copies of a user's module."""

import copy

import torch
from torch import nn


def clone_module(model: nn.Module) -> nn.Module:
    """Deep-copy `model`, even if a hook such as `weight_norm`'s has stored a non-leaf tensor in it.

    Returns:
        An independent copy whose parameters have the same `requires_grad`.

    >>> clone_module(nn.Linear(2, 2).requires_grad_(False)).weight.requires_grad
    False
    """
    attributes = (value for layer in model.modules() for value in vars(layer).values())
    memo = {id(t): t.detach().clone() for t in attributes if torch.is_tensor(t) and not t.is_leaf}
    with torch.no_grad():  # Otherwise a TorchScript model's copy is in the original's graph.
        copied = copy.deepcopy(model, memo)
    for new, old in zip(copied.parameters(), model.parameters(), strict=True):
        new.requires_grad = old.requires_grad
    return copied
