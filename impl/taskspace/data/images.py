"""Decode a user's image to planes in [0, 1]: upright, on white, and of a given size."""

import re
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps
from PIL.ExifTags import Base as Tag

from taskspace.errors import InputError

Size = tuple[int, int]
"""Width and height."""

_PNG_METADATA = re.compile(rb"eXIf|Raw profile type exif|XML:com\.adobe\.xmp")


def is_hidden(name: str) -> bool:
    """Return whether a file or directory is hidden, or holds an operating system's metadata."""
    return name.startswith(".") or name in ("__MACOSX", "@eaDir")


@contextmanager
def open_image(
    name: str,
    opener: Callable[[str], IO[bytes]] = lambda name: Path(name).open("rb"),  # noqa: SIM115
    formats: tuple[str, ...] = ("PNG", "JPEG", "BMP", "GIF", "TIFF", "WEBP", "PPM"),
) -> Iterator[Image.Image]:
    """Yield the image, and turn any error in decoding it into an `InputError` that names it."""
    try:
        with (
            warnings.catch_warnings(action="error", category=Image.DecompressionBombWarning),
            opener(name) as stream,  # Given a path, Pillow fails to transpose a TIFF.
            Image.open(stream, formats=formats) as image,
        ):
            yield image
    except (InputError, FileNotFoundError, PermissionError):
        raise
    except (Image.DecompressionBombWarning, Image.DecompressionBombError) as error:
        raise InputError(f"{name} has too many pixels; shrink it") from error
    except Exception as error:  # The decoders and zipfile raise errors of many classes.
        raise InputError(
            f"{name} is damaged or truncated, or is not one of {', '.join(formats)}; replace it"
        ) from error


def read_upright_size(file: Path) -> Size:
    """Return the size after EXIF rotation, without decoding the pixels."""
    with open_image(str(file)) as image:  # Only some Pillow versions transpose a TIFF's `size`.
        tags = getattr(image, "tag_v2", None)
        width, height = (tags[Tag.ImageWidth], tags[Tag.ImageLength]) if tags else image.size
        # A PNG's own method finds metadata after the pixels too, but has to decode them.
        has_metadata = image.format == "PNG" and _PNG_METADATA.search(file.read_bytes())
        exif = image.getexif() if has_metadata else Image.Image.getexif(image)
        return (height, width) if exif.get(Tag.Orientation) in (5, 6, 7, 8) else (width, height)


def read_image(file: Path, size: Size) -> NDArray[Any]:
    """Return the upright image on white, in [0, 1], with the shape (1 or 3, height, width)."""
    with open_image(str(file)) as image:
        image.load()
        exif = image.getexif()
        for tag in exif.keys() - {Tag.Orientation} if image.format != "TIFF" else ():
            del exif[tag]  # `exif_transpose` serialises the tags, and fails on an invalid one.
        ImageOps.exif_transpose(image, in_place=True)
        if image.mode[0] in "IF":
            grey = Image.fromarray(_scale_high_bit_depth(image, file))
            return np.asarray(grey.resize(size, Image.Resampling.BILINEAR))[None].clip(0, 1)
        resized = image.convert("RGBA").resize(size, Image.Resampling.BILINEAR)
    layers = np.asarray(resized, np.float32).transpose(2, 0, 1) / 255
    colour, alpha = layers[:3], layers[3]
    is_grey = image.mode in ("1", "L", "LA") or (image.mode == "P" and (colour == colour[0]).all())
    return np.asarray(colour[: 1 if is_grey else 3] * alpha + (1 - alpha))


def _scale_high_bit_depth(image: Image.Image, file: Path) -> NDArray[Any]:
    """Scale grey values of more than 8 bits to [0, 1]. Pillow ignores a TIFF's tags for them."""
    tags, is_integer = getattr(image, "tag_v2", {}), image.mode != "F"
    (bits, *_), (signed, *_) = tags.get(Tag.BitsPerSample, [16]), tags.get(Tag.SampleFormat, [1])
    stored = np.asarray(image)
    grey = stored.astype(np.float32) / (2**bits - 1 if is_integer else 1)
    if (is_integer and (bits > 16 or signed != 1)) or not 0 <= grey.min() <= grey.max() <= 1:
        raise InputError(f"{file} has no known range of values; save it with 8 or 16 bits")
    if tags.get(Tag.PhotometricInterpretation) == 0:
        grey = 1 - grey
    return np.where(stored == image.info.get("transparency"), 1, grey)
