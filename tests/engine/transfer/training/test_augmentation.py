import torch
from torch import nn

from taskspace.transfer.training.augmentation import AUGMENTATION_COUNT, Augmenter


def test_augmentation_gives_every_shift_and_flip_of_all_channels_together():
    image = torch.arange(1.0, 201).reshape(2, 10, 10)
    padded = nn.functional.pad(image, [4] * 4)
    crops = [padded[:, i : i + 10, j : j + 10] for i in range(9) for j in range(9)]
    expected = torch.stack(crops + [crop.flip(2) for crop in crops])
    images = image.expand(AUGMENTATION_COUNT, -1, -1, -1)
    actual = Augmenter(images)(images, torch.arange(AUGMENTATION_COUNT))
    assert torch.equal(actual.unique(dim=0), expected.unique(dim=0))
