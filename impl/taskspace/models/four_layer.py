"""The standard network of few-shot image classification."""

from torch import nn

from taskspace.errors import InputError
from taskspace.models.seeding import use_cpu_seed


def four_layer_cnn(
    shape: tuple[int, ...], outputs: int, *, filters: int = 64, seed: int
) -> nn.Sequential:
    """Build the four-block convolutional network of Vinyals et al. (2016).

    Each block is a 3 × 3 convolution, batch norm, 2 × 2 max-pooling and a ReLU. Pooling before the
    ReLU computes the same function as pooling after it, with less work. A linear layer follows.

    Args:
        shape: The shape (channels, height, width) of an image.
        outputs: The number of logits.
        filters: The number of channels of each convolution.
        seed: The seed of the weights. The global random state is left unchanged.

    Returns:
        The untrained network.

    Raises:
        InputError: If `shape` does not have three axes, or the height or width is below 16.

    >>> four_layer_cnn((1, 28, 28), 5, seed=0)[-1]
    Linear(in_features=64, out_features=5, bias=True)
    """
    if len(shape) != 3 or min(shape[1:]) < 16:
        raise InputError(f"shape must be (channels, height, width), at least 16 × 16, not {shape}")
    layers: list[nn.Module] = []
    with use_cpu_seed(seed):
        for channels in shape[0], filters, filters, filters:
            convolution = nn.Conv2d(channels, filters, 3, padding=1)
            layers += [convolution, nn.BatchNorm2d(filters), nn.MaxPool2d(2), nn.ReLU()]
        feature_count = filters * (shape[1] // 16) * (shape[2] // 16)
        return nn.Sequential(*layers, nn.Flatten(), nn.Linear(feature_count, outputs))
