"""Read a task from a directory that holds a directory of images for each class."""

import logging
import re
from collections import Counter
from contextlib import suppress
from pathlib import Path

import numpy as np

from taskspace.data.file_errors import translate_file_errors
from taskspace.data.images import is_hidden, open_image, read_image, read_upright_size
from taskspace.data.limits import check_task_shape
from taskspace.data.task import Task, as_task
from taskspace.errors import InputError

DEFAULT_SIZE = (64, 64)

_SUFFIXES = {
    *(".png", ".jpg", ".jpeg", ".jpe", ".jfif", ".bmp", ".gif", ".tif", ".tiff", ".webp"),
    *(".pbm", ".pgm", ".ppm", ".pnm"),
    *(".heic", ".heif", ".avif", ".jp2", ".jxl", ".dcm"),  # Refused by name, and not skipped.
}
_REMEDY = "use fewer or smaller images, as with --image-size"


def read_image_directory(directory: Path, name: str, image_size: int | None) -> Task:
    """Return upright images in [0, 1], with one channel if all are grey, or else three.

    Without `image_size` they get the size that most of them have, or else `DEFAULT_SIZE`.
    """
    with translate_file_errors(name):
        files = _list_images(directory)
        check_task_shape(len(files), 1)
        sizes = [
            (image_size, image_size) if image_size else read_upright_size(file) for file in files
        ]
        ((size, count),) = Counter(sizes).most_common(1)
        width, height = size = size if 2 * count > len(files) else DEFAULT_SIZE
        check_task_shape(len(files), width * height, _REMEDY)
        x = np.zeros((len(files), 1, height, width), np.float32)
        for index, file in enumerate(files):
            if len(pixels := read_image(file, size)) > x.shape[1]:
                check_task_shape(len(files), pixels.size, _REMEDY)
                x = x.repeat(3, axis=1)
            x[index] = pixels
    if resized := [file for file, stored in zip(files, sizes, strict=True) if stored != size]:
        logging.getLogger(__name__).warning(
            f"{name}: the images differ in size, so {len(resized):,} of {len(files):,}, such as "
            f"{resized[0]}, were resized to {width} × {height}; --image-size sets another."
        )
    return as_task((x, [file.parent.name for file in files]), name)


def _list_images(directory: Path, depth: int = 0) -> list[Path]:
    """Return the images in the class directories, which have `depth` 1."""
    images = []
    for path in sorted(path for path in directory.iterdir() if not is_hidden(path.name)):
        if path.is_dir():
            is_followed = depth < 2 or not path.is_symlink()  # A link could form a cycle.
            images += _list_images(path, depth + 1) if is_followed else []
        elif depth and _is_image(path):
            images.append(path)
    if images and depth > 1:
        raise InputError(
            f"{directory} holds images that are nested too deeply; give the parent of the class "
            "directories, with the images directly in those"
        )
    if not images and not depth:
        raise InputError("no subdirectory holds images; put each class's images in a subdirectory")
    return images


def _is_image(file: Path) -> bool:
    """Decide by suffix, or by content for a name such as `img.001` or `a.jpg?w=300`."""
    if re.fullmatch(r"\.[a-z][a-z\d]*~?", suffix := file.suffix.lower()):
        return suffix in _SUFFIXES
    if file.is_file():
        with suppress(InputError), open_image(str(file)):
            return True
    return False
