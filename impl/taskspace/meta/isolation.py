"""Discard what forward passes write to a module, as if they had run on a copy of it."""

import copy
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch import Tensor, nn


@contextmanager
def isolate_state(model: nn.Module, *, copy_frozen: bool) -> Iterator[None]:
    """Give `model` copies of its buffers and attributes, and restore the originals on exit.

    The tensors are replaced and never overwritten, because a later backward pass may need them.
    Trainable parameters are not copied, and frozen ones only if `copy_frozen` is true.
    """
    copies: dict[int, Any] = {}

    def copy_value(value: Any) -> Any:
        if id(value) in copies:
            return copies[id(value)]
        result: Any
        if isinstance(value, nn.Parameter):
            result = copy.deepcopy(value) if copy_frozen and not value.requires_grad else value
        elif isinstance(value, Tensor):
            result = value.detach().clone()
        elif isinstance(value, dict):
            result = copy.copy(value)
            result.update({key: copy_value(item) for key, item in value.items()})
        elif type(value) in (list, tuple):
            result = type(value)(map(copy_value, value))
        else:
            return value
        copies[id(value)] = result
        return result

    # Inference tensors could not be written to in an inner step, which records gradients.
    is_grad_enabled = torch.is_grad_enabled()
    with torch.inference_mode(False), torch.set_grad_enabled(is_grad_enabled), ExitStack() as stack:
        for layer in model.modules():
            attributes = vars(layer)
            stack.callback(object.__setattr__, layer, "__dict__", attributes)
            object.__setattr__(layer, "__dict__", copy_value(attributes))
        yield
