"""Decode the images of a few-shot data set to a tensor for each class."""

from collections.abc import Callable, Iterable
from itertools import groupby
from typing import IO, Any, NamedTuple

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from taskspace.data.images import open_image
from taskspace.errors import InputError


class Splits(NamedTuple):
    """A uint8 tensor (images, channels, height, width) for each class, sorted by name."""

    train: list[Tensor]
    test: list[Tensor]


def read_classes(
    files: Iterable[tuple[Any, str]],
    opener: Callable[[str], IO[bytes]],
    *,
    mode: str,
    image_size: int,
    max_pixels: int,
) -> list[Tensor]:
    """Return a tensor for each class in the pairs (class, file name), resized with Lanczos."""

    def read_thumbnail(name: str) -> Tensor:
        with open_image(name, opener, ("JPEG", "PNG")) as image:
            if image.width * image.height > max_pixels:
                raise InputError(f"{name} has more than {max_pixels:,} pixels; shrink it")
            if image.mode[0] == "I":  # Pillow would clip it to white.
                raise InputError(f"{name} has 16 bits per pixel; save it with 8")
            if image.has_transparency_data:
                white = Image.new("RGBA", image.size, "white")
                image = Image.alpha_composite(white, image.convert("RGBA"))
            small = image.convert(mode).resize((image_size, image_size), Image.Resampling.LANCZOS)
        return torch.from_numpy(np.atleast_3d(np.asarray(small)).transpose(2, 0, 1).copy())

    classes = groupby(sorted(files), key=lambda file: file[0])
    return [torch.stack([read_thumbnail(name) for _, name in members]) for _, members in classes]
