"""Read CIFAR and MNIST-style data sets from their official binary files."""

import gzip
import math
import os
import zlib
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import platformdirs
from numpy.typing import NDArray

from taskspace.data.limits import check_byte_count
from taskspace.errors import InputError

MAX_FILE_BYTES = 256 * 2**20
DIGIT_CLASSES = tuple("0123456789")

_FASHION_CLASSES = (
    *("t-shirt/top", "trouser", "pullover", "dress", "coat"),
    *("sandal", "shirt", "sneaker", "bag", "ankle boot"),
)
_ALIASES = {"herbivores": "large_omnivores_and_herbivores", "carnivores": "large_carnivores"}


class ImageDataset(NamedTuple):
    """A whole data set. `pixels[i]` shows `classes[labels[i]]`; a group holds class indices."""

    pixels: NDArray[Any]
    labels: NDArray[Any]
    held_out: NDArray[np.bool_] | None
    classes: tuple[str, ...]
    groups: Mapping[str, list[int]] = {}
    max_value: int = 255


class DatasetFormat(NamedTuple):
    """A data set's directory name, the files in it, and the function that reads their paths."""

    directory: str
    files: tuple[str, ...]
    reader: Callable[[list[Path]], ImageDataset]

    def read(self, directory: Path) -> ImageDataset:
        """Read the data set in `directory`. A `.gz` file may also be there decompressed."""
        paths = [directory / name for name in self.files]
        return self.reader(
            [p.with_suffix("") if p.suffix == ".gz" and not p.exists() else p for p in paths]
        )


def get_data_directory() -> Path:
    """Return `TASKSPACE_DATA`, or else the user's data directory."""
    directory = os.environ.get("TASKSPACE_DATA") or platformdirs.user_data_dir("taskspace")
    return Path(directory).expanduser()


def read_bytes(path: Path) -> NDArray[np.uint8]:
    """Return up to `MAX_FILE_BYTES` of content, decompressed if the suffix is `.gz`."""
    try:
        with (gzip.open if path.suffix == ".gz" else open)(path, "rb") as stream:
            content = stream.read(MAX_FILE_BYTES + 1)
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise InputError(f"{path} is truncated, or is not a gzip file") from error
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    if not content:
        raise InputError(f"{path} is empty")
    check_byte_count(len(content), MAX_FILE_BYTES, f"{path} unpacked")
    return np.frombuffer(content, np.uint8)


def _read_names(path: Path, count: int) -> tuple[str, ...]:
    names = tuple(read_bytes(path).tobytes().decode(errors="replace").split())
    if not len(names) == len(set(names)) == count:
        raise InputError(f"{path} does not list {count} different names")
    return names


def _check_labels(path: Path, labels: NDArray[Any], class_counts: list[int]) -> None:
    for label, count in zip(labels.reshape(len(labels), -1).max(axis=0), class_counts, strict=True):
        if label >= count:
            raise InputError(f"{path} has the label {label}, but the maximum is {count - 1}")


def _read_cifar_records(paths: list[Path], class_counts: list[int]) -> tuple[NDArray[Any], ...]:
    """Return each record's pixels, its labels, and whether it is in the last file: the test set."""
    parts, label_count = [], len(class_counts)
    for path in paths:
        if len(content := read_bytes(path)) % (size := label_count + 3 * 32 * 32):
            raise InputError(f"{path} is truncated, or does not hold records of {size:,} bytes")
        parts.append(content.reshape(-1, size))
        _check_labels(path, parts[-1][:, :label_count], class_counts)
    labels, pixels = np.hsplit(np.concatenate(parts), [label_count])
    held_out = np.arange(len(labels)) >= len(labels) - len(parts[-1])
    return pixels.reshape(-1, 3, 32, 32), held_out, *labels.T


def _read_cifar10(paths: list[Path]) -> ImageDataset:
    pixels, held_out, labels = _read_cifar_records(paths[:-1], [10])
    groups = {"animals": [2, 3, 4, 5, 6, 7], "vehicles": [0, 1, 8, 9]}
    return ImageDataset(pixels, labels, held_out, _read_names(paths[-1], 10), groups)


def _read_cifar100(paths: list[Path]) -> ImageDataset:
    pixels, held_out, coarse, fine = _read_cifar_records(paths[:2], [20, 100])
    superclasses = enumerate(_read_names(paths[2], 20))
    groups = {name: np.unique(fine[coarse == k]).tolist() for k, name in superclasses}
    groups |= {alias: groups[name] for alias, name in _ALIASES.items() if name in groups}
    return ImageDataset(pixels, fine, held_out, _read_names(paths[3], 100), groups)


def _read_idx(path: Path, *sample_shape: int) -> NDArray[Any]:
    """IDX is two zero bytes, 8 for unsigned bytes, the rank, big-endian sizes, and the values."""
    header, values = np.split(read_bytes(path), [8 + 4 * len(sample_shape)])
    is_idx = header[:4].tolist() == [0, 0, 8, 1 + len(sample_shape)] and len(values) > 0
    if not is_idx or (shape := tuple(header[4:].view(">u4").tolist()))[1:] != sample_shape:
        raise InputError(f"{path} is not an IDX file with samples of shape {sample_shape}")
    if len(values) != math.prod(shape):
        raise InputError(f"{path} is truncated or too long for its {shape[0]:,} samples")
    return values.reshape(shape)


def _read_mnist(paths: list[Path], classes: tuple[str, ...] = DIGIT_CLASSES) -> ImageDataset:
    pixels, labels = [_read_idx(p, 28, 28) for p in paths[::2]], [*map(_read_idx, paths[1::2])]
    for path, x, y in zip(paths[1::2], pixels, labels, strict=True):
        _check_labels(path, y, [len(classes)])
        if len(x) != len(y):
            raise InputError(f"{path} has {len(y):,} labels for {len(x):,} images")
    held_out = np.repeat([False, True], [len(y) for y in labels])
    return ImageDataset(np.concatenate(pixels)[:, None], np.concatenate(labels), held_out, classes)


_IDX_FILES = tuple(
    f"{split}-{kind}-ubyte.gz"
    for split in ("train", "t10k")
    for kind in ("images-idx3", "labels-idx1")
)
_CIFAR10_FILES = (*(f"data_batch_{k}.bin" for k in "12345"), "test_batch.bin", "batches.meta.txt")
_CIFAR100_FILES = ("train.bin", "test.bin", "coarse_label_names.txt", "fine_label_names.txt")
_read_fashion_mnist = partial(_read_mnist, classes=_FASHION_CLASSES)
FORMATS = {
    "mnist": DatasetFormat("mnist", _IDX_FILES, _read_mnist),
    "fashion-mnist": DatasetFormat("fashion-mnist", _IDX_FILES, _read_fashion_mnist),
    "cifar10": DatasetFormat("cifar-10-batches-bin", _CIFAR10_FILES, _read_cifar10),
    "cifar100": DatasetFormat("cifar-100-binary", _CIFAR100_FILES, _read_cifar100),
}
