"""A pretrained ResNet as a plain module from images to pooled features."""

import json
import sys
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from taskspace.errors import InputError, MissingData, get_first_line

_INSTALL_HINT = 'run `pip install "transformers>=4.45"`'
REVISIONS = {"microsoft/resnet-50": "34c2154c194f829b11125337b98c8f5f9965ff19"}
"""The commit at which each named model is loaded."""
_INTERPOLATION_MODES = {2: "bilinear", 3: "bicubic"}  # The keys are Pillow's `Resampling` values.
_MIN_UNCROPPED_SIZE = 384  # From this size on, the processor resizes without cropping.
_MAX_ASPECT_RATIO = 32


def load_resnet50(
    name: str | Path = "microsoft/resnet-50", *, image_size: int | None = None
) -> nn.Module:
    """Load a pretrained ResNet as a feature extractor, downloading it on first use.

    The default model is pinned to its revision in `REVISIONS`.

    Args:
        name: A transformers ResNet on the Hugging Face Hub, or a directory that contains one, with
            its `preprocessor_config.json`. Only safetensors weights are read.
        image_size: The height and width to which images are resized; by default the model's own.

    Returns:
        A frozen module, in evaluation mode and on the CPU, that maps images of shape
        (n, 1 or 3, height, width) with values in [0, 1] to pooled features of shape (n, 2048).

    Raises:
        MissingData: If transformers is not installed, or the files cannot be loaded.
        InputError: If weights are missing, or the preprocessor configuration is invalid.

    >>> tuple(load_resnet50()(torch.rand(1, 3, 32, 32)).shape)  # doctest: +SKIP
    (1, 2048)
    """
    try:
        from safetensors import SafetensorError
        from transformers import ResNetForImageClassification
        from transformers.utils import logging
        from transformers.utils.hub import cached_file
    except ImportError as error:
        raise MissingData(
            f"ResNet features need the transformers package; {_INSTALL_HINT}"
        ) from error
    revision = REVISIONS.get(str(name), "main")
    remedy = (
        "connect to the network once, or give a directory that contains it; "
        f"if a package is missing, {_INSTALL_HINT}"
    )
    should_hide_progress = logging.is_progress_bar_enabled() and not sys.stderr.isatty()
    try:
        if should_hide_progress:
            logging.disable_progress_bar()
        config_path = cached_file(name, "preprocessor_config.json", revision=revision)
        config = json.loads(Path(str(config_path)).read_bytes())
        with torch.random.fork_rng(devices=[]):
            loaded: Any = ResNetForImageClassification.from_pretrained(
                name, revision=revision, use_safetensors=True, output_loading_info=True
            )
    except (OSError, RuntimeError, SafetensorError, ValueError) as error:
        cause = get_first_line(error).partition(". ")[0].rstrip(".")
        raise MissingData(f"cannot load the ResNet {name} ({cause}); {remedy}") from error
    finally:
        if should_hide_progress:
            logging.enable_progress_bar()
    network, loading_info = loaded
    if missing := sorted(key for key in loading_info["missing_keys"] if "classifier" not in key):
        raise InputError(f"{name} has no weights for {missing[0]}; give a complete ResNet")
    try:
        preprocess = _ImagePreprocessor(config | {"size": image_size} if image_size else config)
    except (KeyError, TypeError) as error:
        raise InputError(
            f"{name} has an unusable preprocessor_config.json ({error}); "
            "copy the one of microsoft/resnet-50"
        ) from error
    return _FeatureExtractor(preprocess, network.resnet).float().eval().requires_grad_(False)


class _FeatureExtractor(nn.Module):
    """A ResNet with its preprocessing and without its classifier."""

    def __init__(self, preprocess: nn.Module, network: nn.Module) -> None:
        super().__init__()
        self.preprocess, self.network = preprocess, network

    def forward(self, images: Tensor) -> Tensor:
        pooled: Tensor = self.network(self.preprocess(images), return_dict=True).pooler_output
        return pooled.flatten(1)


class _ImagePreprocessor(nn.Module):
    """The steps of transformers' ConvNeXt image processor, without its rounding to 8 bits."""

    mean: Tensor
    std: Tensor

    def __init__(self, config: dict[str, Any]) -> None:
        super().__init__()
        size = config["size"]
        self.size: int = size if isinstance(size, int) else size["shortest_edge"]
        self.shortest_edge = int(self.size / config["crop_pct"])
        self.should_resize: bool = config["do_resize"]
        self.interpolation_mode = _INTERPOLATION_MODES[config["resample"]]
        for buffer, key, identity in ("mean", "image_mean", 0), ("std", "image_std", 1):
            values = config[key] if config["do_normalize"] else identity
            self.register_buffer(buffer, torch.tensor(values).float().reshape(-1, 1, 1))

    def forward(self, images: Tensor) -> Tensor:
        _check_images(images)
        images = images.to(self.mean.dtype)
        if self.should_resize:
            images = self._resize_and_crop(images)
        return (images.expand(-1, 3, -1, -1) - self.mean) / self.std

    def _resize_and_crop(self, images: Tensor) -> Tensor:
        """Resize the shortest edge to `shortest_edge`, and crop the central square of `size`."""
        input_shape = images.shape[2:]
        shape = [self.shortest_edge * edge // min(input_shape) for edge in input_shape]
        if self.size >= _MIN_UNCROPPED_SIZE:
            shape = [self.size, self.size]
        # With antialiasing, torch's filters are Pillow's. Pillow clips after each axis.
        for pass_shape in (input_shape[0], shape[1]), tuple(shape):
            images = nn.functional.interpolate(
                images, pass_shape, mode=self.interpolation_mode, antialias=True
            )
            images = images.clamp(0, 1)
        top, left = ((edge - self.size) // 2 for edge in shape)
        return images[..., top : top + self.size, left : left + self.size]


def _check_images(images: Tensor) -> None:
    """Raise `InputError` unless `images` is a batch of images with values in [0, 1]."""
    if images.ndim != 4 or images.shape[1] not in (1, 3) or images.numel() == 0:
        raise InputError(
            f"ResNet features need images of shape (n, 1 or 3, height, width), not "
            f"{tuple(images.shape)}; reshape the inputs, or use other features"
        )
    height, width = images.shape[2:]
    if max(height, width) > _MAX_ASPECT_RATIO * min(height, width):
        raise InputError(
            f"images of {height} × {width} exceed the aspect ratio {_MAX_ASPECT_RATIO}; crop them"
        )
    low, high = float(images.detach().min()), float(images.detach().max())
    if not 0 <= low <= high <= 1:
        raise InputError(
            f"ResNet features need pixels in [0, 1], and these span {low:.8g} to {high:.8g}; "
            "rescale them (divide bytes by 255), and do not standardise them"
        )
