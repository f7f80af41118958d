"""Find a model's leading affine layers, which commute with convex combinations of inputs."""

from collections.abc import Iterator

import torch
from torch import Tensor, nn

from taskspace.models.hooks import has_custom_call, has_global_hooks


class Rescale(nn.Module):
    """Centres each column, or each channel of an image, and divides it by a quarter of its range.

    Division by the standard deviation would amplify a column that is nearly constant in the source
    but not in the target.

    Args:
        inputs: The batch from which the means and the ranges are computed.
    """

    centre: Tensor
    scale: Tensor

    def __init__(self, inputs: Tensor) -> None:
        super().__init__()
        axes = (0, *range(2, inputs.ndim))
        ranges = inputs.amax(axes, keepdim=True) - inputs.amin(axes, keepdim=True)
        scale = torch.where(ranges > 0, ranges / 4, ranges.max() / 4 or 1)
        self.register_buffer("centre", inputs.mean(axes, keepdim=True, dtype=torch.float64).float())
        self.register_buffer("scale", scale.float())

    def forward(self, x: Tensor) -> Tensor:
        return (x - self.centre).div_(self.scale)


class ChannelsLast(nn.Module):
    """Converts images to the channels-last memory format, in which convolutions are faster."""

    def forward(self, x: Tensor) -> Tensor:
        return x.to(memory_format=torch.channels_last)


_AFFINE_TYPES = (Rescale, ChannelsLast, nn.Flatten, nn.Identity, nn.Linear, nn.Conv1d, nn.Conv2d)


def split_affine(model: nn.Module) -> tuple[nn.Sequential, nn.Sequential]:
    """Split a model into its longest affine prefix and the remaining layers.

    Args:
        model: Only an unmodified `nn.Sequential` is split. Any other container has an empty prefix.

    Returns:
        The prefix and the suffix, which share their layers with `model` and compose to it.

    >>> prefix, suffix = split_affine(nn.Sequential(nn.Flatten(), nn.Linear(4, 3), nn.Tanh()))
    >>> len(prefix), len(suffix)
    (2, 1)
    >>> len(split_affine(nn.Sequential(nn.Flatten(0, 1)))[0])
    0
    """
    layers = list(_iterate_layers(model))
    length = next((k for k, layer in enumerate(layers) if not _is_affine(layer)), len(layers))
    return nn.Sequential(*layers[:length]), nn.Sequential(*layers[length:])


def _is_affine(layer: nn.Module) -> bool:
    """Return whether `layer` is affine in each sample separately, and preserves the batch axis."""
    flattens_batch_axis = isinstance(layer, nn.Flatten) and layer.start_dim < 1
    return _is_unmodified(layer, *_AFFINE_TYPES) and not flattens_batch_axis


def _iterate_layers(module: nn.Module) -> Iterator[nn.Module]:
    """Yield the layers of nested, unmodified `nn.Sequential`s in the order of their calls."""
    if isinstance(module, nn.Sequential) and _is_unmodified(module, nn.Sequential):
        for layer in module:
            yield from _iterate_layers(layer)
    else:
        yield module


def _is_unmodified(module: nn.Module, *types: type[nn.Module]) -> bool:
    """Return whether `module` has one of `types`, and no subclass, hook or replaced `forward`."""
    return type(module) in types and not (has_custom_call(module) or has_global_hooks())
