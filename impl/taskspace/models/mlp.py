"""Fully connected networks."""

from collections.abc import Callable, Sequence
from itertools import pairwise

from torch import nn

from taskspace.models.seeding import use_cpu_seed


def mlp(
    widths: Sequence[int], *, seed: int, activation: Callable[[], nn.Module] = nn.ReLU
) -> nn.Sequential:
    """Build a multilayer perceptron with torch's default initialisation.

    Args:
        widths: The sizes of the input, of each hidden layer and of the output.
        seed: The seed of the weights. The global random state is left unchanged.
        activation: Creates the activation that follows each linear layer except the last.

    Returns:
        The linear layers and their activations.

    >>> [type(layer).__name__ for layer in mlp([1, 40, 1], seed=0)]
    ['Linear', 'ReLU', 'Linear']
    """
    layers: list[nn.Module] = []
    with use_cpu_seed(seed):
        for fan_in, fan_out in pairwise(widths):
            layers += [nn.Linear(fan_in, fan_out), activation()]
    return nn.Sequential(*layers[:-1])
