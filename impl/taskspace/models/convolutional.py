"""The convolutional networks of the catalogue."""

import math

from torch import Tensor, nn

from taskspace.models.affine import ChannelsLast

type ImageShape = tuple[int, int, int]
"""(channels, height, width)"""


def build_small_cnn(shape: ImageShape, output_count: int) -> nn.Sequential:
    """Build two strided convolutions and two linear layers: about 40,000 weights on CIFAR."""
    channels, height, width = shape
    stride = max(min(height, width) // 8, 1)  # The first feature map is about 8 × 8.
    position_count = math.ceil(height // stride / 2) * math.ceil(width // stride / 2)
    return nn.Sequential(
        nn.Conv2d(channels, 16, stride + 2, stride=stride, padding=1),
        nn.SiLU(),
        nn.Conv2d(16, 32, 3, stride=2, padding=1),
        nn.SiLU(),
        nn.Flatten(),
        nn.Linear(32 * position_count, 64),
        nn.SiLU(),
        nn.Linear(64, output_count),
    )


def build_released_cnn(shape: ImageShape, output_count: int, *, width: int = 4) -> nn.Sequential:
    """Build three pairs of 3 × 3 convolutions and a linear layer.

    `width` multiplies the channel counts. With 4, this is the network of Gao & Chaudhari's release.
    Pooling precedes the second ReLU, which gives the same function with less work.
    """
    channels, rows, columns = shape
    layers: list[nn.Module] = [ChannelsLast()]
    for hidden_factor, out_factor in (8, 16), (32, 32), (64, 64):
        hidden_channels, out_channels = hidden_factor * width, out_factor * width
        layers += [
            nn.Conv2d(channels, hidden_channels, 3, padding=1),
            nn.BatchNorm2d(hidden_channels),
            nn.ReLU(inplace=True),
            nn.Conv2d(hidden_channels, out_channels, 3, padding=1),
            nn.MaxPool2d(2, ceil_mode=True),
            nn.ReLU(),
        ]
        channels, rows, columns = out_channels, math.ceil(rows / 2), math.ceil(columns / 2)
    return nn.Sequential(*layers, nn.Flatten(), nn.Linear(channels * rows * columns, output_count))


def build_wrn_16(shape: ImageShape, output_count: int, *, width: int = 4) -> nn.Sequential:
    """Build the wide residual network WRN-16-`width` (Zagoruyko & Komodakis, 2016)."""
    channels = 16
    layers: list[nn.Module] = [
        ChannelsLast(),
        nn.Conv2d(shape[0], channels, 3, padding=1, bias=False),
    ]
    for out_channels, stride in (16 * width, 1), (32 * width, 2), (64 * width, 2):
        layers += [
            _ResidualBlock(channels, out_channels, stride),
            _ResidualBlock(out_channels, out_channels, 1),
        ]
        channels = out_channels
    layers += [nn.BatchNorm2d(channels), nn.ReLU(), _GlobalAveragePool()]
    return nn.Sequential(*layers, nn.Linear(channels, output_count))


class _ResidualBlock(nn.Module):
    """A pre-activation block. Its shortcut is a 1 × 1 convolution if the channel count changes."""

    def __init__(self, in_channels: int, out_channels: int, stride: int) -> None:
        super().__init__()
        self.activate = nn.Sequential(nn.BatchNorm2d(in_channels), nn.ReLU())
        self.branch = nn.Sequential(
            nn.Conv2d(in_channels, out_channels, 3, stride=stride, padding=1, bias=False),
            nn.BatchNorm2d(out_channels),
            nn.ReLU(),
            nn.Conv2d(out_channels, out_channels, 3, padding=1, bias=False),
        )
        self.shortcut = (
            nn.Conv2d(in_channels, out_channels, 1, stride=stride, bias=False)
            if in_channels != out_channels
            else None
        )

    def forward(self, x: Tensor) -> Tensor:
        activated = self.activate(x)
        residual: Tensor = self.branch(activated)
        shortcut: Tensor = x if self.shortcut is None else self.shortcut(activated)
        return residual + shortcut


class _GlobalAveragePool(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return x.mean((2, 3))
