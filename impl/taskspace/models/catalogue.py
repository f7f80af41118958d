"""Build a classifier by name, sized and scaled for a task's inputs."""

import math
from collections.abc import Callable
from functools import partial

from torch import Tensor, nn

from taskspace.errors import InputError
from taskspace.models.affine import Rescale
from taskspace.models.convolutional import (
    ImageShape,
    build_released_cnn,
    build_small_cnn,
    build_wrn_16,
)
from taskspace.models.mlp import mlp
from taskspace.models.seeding import use_cpu_seed

_CNN_BUILDERS: dict[str, Callable[[ImageShape, int], nn.Module]] = {
    "small-cnn": build_small_cnn,
    "released-cnn": build_released_cnn,
    "narrow-cnn": partial(build_released_cnn, width=1),
    "wrn-16-4": build_wrn_16,
    "wrn-16-1": partial(build_wrn_16, width=1),
}
MODELS = ("logistic", "mlp", *_CNN_BUILDERS)
"""The names that `build_model` accepts."""


def choose_default_model(inputs: Tensor) -> str:
    """Return "small-cnn" for a batch of images of at least 16 × 16 pixels, and otherwise "mlp"."""
    return "small-cnn" if inputs.ndim == 4 and min(inputs.shape[2:]) >= 16 else "mlp"


def build_model(name: str, inputs: Tensor, output_count: int, *, seed: int = 0) -> nn.Sequential:
    """Build an untrained classifier whose first layer rescales `inputs` to about ±2.

    Args:
        name: One of `MODELS`.
        inputs: A batch that determines the input shape and the rescaling.
        output_count: The number of logits.
        seed: The seed of the weights. The global random state is left unchanged.

    Returns:
        A `Rescale` layer, followed by the network.

    Raises:
        InputError: If `name` is unknown, or names a CNN and `inputs` are not images.

    >>> import torch
    >>> tuple(build_model("mlp", torch.rand(9, 1, 8, 8), 5)(torch.rand(3, 1, 8, 8)).shape)
    (3, 5)
    """
    if name not in MODELS:
        raise InputError(f"there is no model {name!r}; choose from {', '.join(MODELS)}")
    shape = tuple(inputs.shape[1:])
    with use_cpu_seed(seed):
        if name == "logistic":
            network = build_logistic_model(math.prod(shape), output_count)
        elif name == "mlp":
            # SiLU is smooth. At a ReLU's kinks, a gradient flow needs far shorter steps.
            layers = mlp([math.prod(shape), 64, output_count], seed=seed, activation=nn.SiLU)
            network = nn.Sequential(nn.Flatten(), *layers)
        elif len(shape) == 3:
            network = _CNN_BUILDERS[name]((shape[0], shape[1], shape[2]), output_count)
        else:
            raise InputError(f"{name} needs (channels, height, width) images, not {shape}; use mlp")
    return nn.Sequential(Rescale(inputs), network)


def build_logistic_model(feature_count: int, output_count: int) -> nn.Module:
    """Build a softmax regression from `feature_count` flattened inputs to `output_count` logits.

    Two classes have the logits (0, wx + b), as in the solvable toy.

    >>> sum(weight.numel() for weight in build_logistic_model(3, 2).parameters())
    4
    """
    if output_count == 2:
        return nn.Sequential(nn.Flatten(), nn.Linear(feature_count, 1), nn.ZeroPad1d((1, 0)))
    return nn.Sequential(nn.Flatten(), nn.Linear(feature_count, output_count))
