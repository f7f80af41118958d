"""Read miniImageNet in the layout of Ravi and Larochelle's split."""

from functools import partial
from pathlib import Path, PureWindowsPath

from taskspace.data.few_shot import Splits, read_classes
from taskspace.data.file_errors import translate_file_errors
from taskspace.data.labels import check_class_names
from taskspace.data.limits import check_byte_count
from taskspace.data.official_formats import get_data_directory
from taskspace.data.text_table import read_text_table
from taskspace.errors import InputError, RestrictedData

IMAGE_SIZE = 84
MAX_PIXELS = 80_000_000
MAX_LIST_BYTES = 64 * 2**20
MAX_LIST_LINES = 200_000

_HEADER_NAMES = ("label", "filename", "file name", "file_name")


def load_mini_imagenet(directory: Path | None = None) -> Splits:
    """Load the classes of miniImageNet's `train.csv` and `test.csv`.

    Args:
        directory: Holds both lists and `images/`. The default is `mini-imagenet` under
            `TASKSPACE_DATA`.

    Returns:
        A uint8 tensor (images, 3, 84, 84) for each class, sorted by label and by file name.

    Raises:
        RestrictedData: If `directory` does not exist.
        InputError: If a list or an image is invalid. The lists are checked first.

    Example:
        >>> [len(split) for split in load_mini_imagenet()]  # doctest: +SKIP
        [64, 20]
    """
    directory = get_data_directory() / "mini-imagenet" if directory is None else directory
    with translate_file_errors(directory):
        if not directory.exists():
            raise RestrictedData(
                f"{directory} does not exist; put miniImageNet's images/, train.csv and test.csv "
                "in it, or point TASKSPACE_DATA at a copy"
            )
    locations: dict[str, str] = {}
    train, test = (_read_list(directory / name, locations) for name in ("train.csv", "test.csv"))
    classes = {label.casefold() for label, _ in train}
    for label, name in (entry for entry in test if entry[0].casefold() in classes):
        cause = f"the class {label!r} is also in train.csv"
        raise InputError(f"{directory}: {locations[name]}: {cause}")
    read = partial(read_classes, mode="RGB", image_size=IMAGE_SIZE, max_pixels=MAX_PIXELS)
    with translate_file_errors(directory / "images") as images:
        return Splits(
            *(read(files, lambda name: (images / name).open("rb")) for files in (train, test))
        )


def _read_list(file: Path, locations: dict[str, str]) -> list[tuple[str, str]]:
    """Return (label, file name) for each row, and add each file name's line to `locations`."""
    with translate_file_errors(file):
        check_byte_count(file.stat().st_size, MAX_LIST_BYTES)
        table = read_text_table(file, MAX_LIST_BYTES, _check_shape, _HEADER_NAMES)
        names = [name.casefold().replace("_", "").replace(" ", "") for name in table.names]
        if names.count("label") != 1 or names.count("filename") != 1:
            raise InputError("no header has one column `filename` and one `label`; add one")
        labels, filenames = (table.get_cells(names.index(name)) for name in ("label", "filename"))
        check_class_names({label: f"line {line}" for line, label in labels.items()}, "class")
        paths = list(map(PureWindowsPath, filenames))  # It parses both kinds of slash, and drives.
        for line, path in zip(labels.index, paths, strict=True):
            if path.anchor or ".." in path.parts:
                raise InputError(f"line {line}: {path} leaves images/; give a path within it")
            if (name := path.as_posix()) in locations:
                raise InputError(
                    f"line {line}: {name!r} is listed twice, first on {locations[name]}"
                )
            if not (file.parent / "images" / name).is_file():
                raise InputError(f"line {line}: there is no file {name!r} in images/")
            locations[name] = f"line {line} of {file.name}"
        return [(label, path.as_posix()) for label, path in zip(labels, paths, strict=True)]


def _check_shape(row_count: int, column_count: int) -> None:
    if row_count >= MAX_LIST_LINES or row_count * column_count > MAX_LIST_BYTES:
        raise InputError(f"it has more than {MAX_LIST_LINES:,} lines or {MAX_LIST_BYTES:,} cells")
