"""Read Omniglot (Lake, Salakhutdinov and Tenenbaum 2015) from its official files."""

from collections.abc import Callable, Iterable
from itertools import islice
from pathlib import Path, PurePosixPath
from statistics import mode
from typing import IO
from zipfile import BadZipFile, ZipFile

from torch import Tensor

from taskspace.data.few_shot import Splits, read_classes
from taskspace.data.file_errors import translate_file_errors
from taskspace.data.images import is_hidden
from taskspace.data.limits import check_byte_count
from taskspace.data.official_formats import get_data_directory
from taskspace.errors import InputError, MissingData

IMAGE_SIZE = 28
MAX_ZIP_BYTES = 64 * 2**20
MAX_UNPACKED_BYTES = 256 * 2**20
MAX_ENTRIES = 200_000
MAX_PIXELS = 1024 * 1024

_REMEDY = "run `taskspace download omniglot`, or point TASKSPACE_DATA at a valid copy"


def load_omniglot(directory: Path | None = None) -> Splits:
    """Load Omniglot's background characters for training, and its evaluation ones for testing.

    Args:
        directory: Holds the two zips, or the directories that they unpack to. The default is
            `omniglot` under `TASKSPACE_DATA`.

    Returns:
        A uint8 tensor (drawings, 1, 28, 28) for each character, with ink 255 on a background of 0.

    Raises:
        MissingData: If `directory` does not exist.
        InputError: If a file is absent, damaged or too large.

    Example:
        >>> [len(split) for split in load_omniglot()]  # doctest: +SKIP
        [964, 659]
    """
    directory = get_data_directory() / "omniglot" if directory is None else directory
    with translate_file_errors(directory):
        if not directory.exists():
            raise MissingData(f"{directory} does not exist; {_REMEDY}")
        names = "images_background", "images_evaluation"
        return Splits(*(_read_split(directory / name) for name in names))


def _read_split(directory: Path) -> list[Tensor]:
    if not (file := directory.with_suffix(".zip")).is_file():
        if not directory.is_dir():
            raise InputError(f"it lacks {file.name}; {_REMEDY}")
        names = (path.relative_to(directory).as_posix() for path in directory.rglob("*"))
        return _read_characters(directory, names, lambda name: (directory / name).open("rb"))
    check_byte_count(file.stat().st_size, MAX_ZIP_BYTES, file.name)
    try:
        archive = ZipFile(file)
    except (BadZipFile, NotImplementedError, UnicodeDecodeError) as error:
        raise InputError(f"{file.name} is truncated, or is not a zip file; {_REMEDY}") from error
    with archive:
        byte_count = sum(member.file_size for member in archive.infolist())
        check_byte_count(byte_count, MAX_UNPACKED_BYTES, f"{file.name} unpacked")
        return _read_characters(file, archive.namelist(), archive.open)


def _read_characters(
    source: Path, names: Iterable[str], opener: Callable[[str], IO[bytes]]
) -> list[Tensor]:
    paths = {name: PurePosixPath(name) for name in islice(names, MAX_ENTRIES + 1)}
    if len(paths) > MAX_ENTRIES:
        raise InputError(f"{source.name} holds more than {MAX_ENTRIES:,} entries")
    drawings = [
        (path.parent.parts, name)
        for name, path in paths.items()
        if path.suffix.lower() == ".png" and not any(map(is_hidden, path.parts))
    ]
    if not drawings:
        raise InputError(f"{source.name} holds no PNG drawing; {_REMEDY}")
    depth = max(2, mode(len(parents) for parents, _ in drawings))
    for name in (name for parents, name in drawings if len(parents) != depth):
        raise InputError(f"{source.name}: {name!r} is not laid out as ALPHABET/CHARACTER/FILE.png")
    characters = read_classes(
        drawings, opener, mode="L", image_size=IMAGE_SIZE, max_pixels=MAX_PIXELS
    )
    return [255 - character for character in characters]
