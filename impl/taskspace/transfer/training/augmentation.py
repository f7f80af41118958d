"""Crop and flip a whole batch of images on its device."""

import torch
from torch import Tensor

from taskspace.errors import InputError

_PADDING = 4
AUGMENTATION_COUNT = 2 * (2 * _PADDING + 1) ** 2
"""The number of combinations of a vertical shift, a horizontal shift and a flip."""


class Augmenter:
    """Shifts images by up to 4 pixels along each axis, with zero padding, and may flip them.

    Args:
        example: A batch with the image shape, dtype and device of those to be augmented.

    Raises:
        InputError: If `example` does not have the shape (images, channels, height, width).

    >>> images, flip_only = torch.tensor([[[[1.0, 2.0]]]]), torch.tensor([81 + 40])
    >>> Augmenter(images)(images, flip_only).flatten().tolist()
    [2.0, 1.0]
    """

    def __init__(self, example: Tensor) -> None:
        if example.ndim != 4:
            raise InputError("this preset crops and flips, which needs (channels, height, width)")
        height, width = example.shape[2:]
        pixels = torch.arange(height * width, device=example.device).view(height, width)
        padded = torch.nn.functional.pad(pixels, [_PADDING] * 4, value=-1)
        crops = padded.unfold(0, height, 1).unfold(1, width, 1)
        # For each variant and output pixel, the index of the input pixel, or −1 in the padding.
        indices = torch.cat([crops, crops.flip(3)]).reshape(AUGMENTATION_COUNT, 1, -1)
        self._pixel_indices, self._masks = indices.clamp(min=0), (indices >= 0).to(example)

    def __call__(self, images: Tensor, variants: Tensor) -> Tensor:
        """Augment each image as its entry of `variants`, below `AUGMENTATION_COUNT`, selects."""
        flat = images.flatten(2)
        shifted = flat.gather(2, self._pixel_indices.index_select(0, variants).expand_as(flat))
        return shifted.mul_(self._masks.index_select(0, variants)).view_as(images)
