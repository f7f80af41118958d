"""Load the training and test classes of the few-shot image families."""

import hashlib
from functools import lru_cache
from pathlib import Path

import torch

from taskspace.data.few_shot import Splits
from taskspace.data.loading import load_task
from taskspace.data.mini_imagenet import load_mini_imagenet
from taskspace.data.official_formats import get_data_directory
from taskspace.data.omniglot import load_omniglot


def load_image_classes(family: str) -> tuple[Splits | None, dict[str, str]]:
    """Return the training and test classes of `family`, and their SHA-256 under its name.

    A family that has no images gives None and no hash.
    """
    return _load_image_classes(family, get_data_directory()) if family in _LOADERS else (None, {})


@lru_cache(maxsize=3)
def _load_image_classes(family: str, data_directory: Path) -> tuple[Splits, dict[str, str]]:
    """Load and hash `family`. `data_directory` is an argument so that it is in the cache key."""
    splits, digest = _LOADERS[family](data_directory / family), hashlib.sha256()
    for classes in splits:
        digest.update(str([tuple(images.shape) for images in classes]).encode())
        for images in classes:
            digest.update(images.numpy().tobytes())
    return splits, {family: digest.hexdigest()}


def _load_digits(_: Path) -> Splits:
    """Return scikit-learn's digits at 16 × 16 pixels: 0 to 4 for training, and 5 to 9 for tests."""
    task = load_task("digits")
    images = (task.x * 16).to(torch.uint8).mul(15).repeat_interleave(2, 2).repeat_interleave(2, 3)
    classes = [images[task.y == label] for label in range(10)]
    return Splits(classes[:5], classes[5:])


_LOADERS = {"digits": _load_digits, "omniglot": load_omniglot, "mini-imagenet": load_mini_imagenet}
