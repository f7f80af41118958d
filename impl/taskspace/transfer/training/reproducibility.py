"""The torch state under which every training run is reproducible."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import nn

from taskspace.fisher.predictions import disable_autocast
from taskspace.models.activation_checkpointing import disable_reentrant_checkpointing
from taskspace.models.cudnn import has_recurrent_layer, use_deterministic_cudnn


@contextmanager
def use_seeded_training(model: nn.Module, seed: int) -> Iterator[None]:
    """Seed torch, enable gradients and select deterministic kernels within the block.

    The caller's random state is restored afterwards. The caller's autocast is disabled, because it
    would continue to use its cached copy of the first step's weights.

    A layer that torch lists as nondeterministic on CUDA remains so.

    Args:
        model: The model to be trained. Its device and its layers determine what is set.
        seed: The seed of the CPU's generator and, for a model on a GPU, of that GPU's.

    >>> model, draws = nn.Linear(1, 1), set()
    >>> for _ in range(2):
    ...     with use_seeded_training(model, seed=0):
    ...         draws.add(torch.rand(1).item())
    >>> len(draws)
    1
    """
    device = next(model.parameters()).device
    with (
        torch.random.fork_rng([device] if device.type == "cuda" else []),
        torch.enable_grad(),
        disable_autocast(),
        disable_reentrant_checkpointing(),
        # cuDNN has no gradient for a recurrent layer in evaluation mode.
        use_deterministic_cudnn(disable=has_recurrent_layer(model)),
    ):
        torch.default_generator.manual_seed(seed)
        if device.type == "cuda":
            torch.cuda.default_generators[device.index].manual_seed(seed)
        yield
