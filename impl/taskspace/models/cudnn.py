"""Select cuDNN kernels whose rounding errors are the same in every run."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import nn


@contextmanager
def use_deterministic_cudnn(*, disable: bool = False) -> Iterator[None]:
    """Restrict cuDNN to deterministic kernels within the block.

    `torch.backends.cudnn.flags` is not used, as it raises once a per-kernel precision has been set.

    Args:
        disable: Whether to turn cuDNN off entirely.

    >>> with use_deterministic_cudnn():
    ...     torch.backends.cudnn.deterministic
    True
    """
    cudnn: Any = torch.backends.cudnn
    previous = cudnn.enabled, cudnn.deterministic, cudnn.benchmark
    cudnn.enabled, cudnn.deterministic, cudnn.benchmark = cudnn.enabled and not disable, True, False
    try:
        yield
    finally:
        cudnn.enabled, cudnn.deterministic, cudnn.benchmark = previous


def has_recurrent_layer(model: nn.Module) -> bool:
    """Return whether `model` contains an RNN, LSTM or GRU, whose fused kernels lack derivatives."""
    return any(isinstance(layer, nn.RNNBase) for layer in model.modules())
