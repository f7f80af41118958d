"""Load a task from a data set name or a path."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from taskspace.data.datasets import DATASET_NAMES, find_name, load_named_task, suggest_names
from taskspace.data.image_directories import read_image_directory
from taskspace.data.npz import read_npz
from taskspace.data.tables import fold_name, read_table
from taskspace.data.task import Task, unify_categories
from taskspace.errors import InputError


def load_task(
    reference: str | Path,
    *,
    image_size: int | None = None,
    label: str | None = None,
    ignore: Sequence[str] = (),
    keep: Sequence[str] = (),
) -> Task:
    """Load a named data set, an `.npz` file, a table, or a directory of class directories.

    Args:
        reference: A path, or a data set name with an optional `:` and list of classes.
        image_size: The side length, in pixels, to which a directory's images are resized.
        label: A table's column of classes. A column is given by name, or by number from 1.
        ignore: A table's columns that are not features.
        keep: A table's columns that are features, although they look like identifiers.

    Returns:
        The validated task. Images have the shape (channels, height, width).

    Raises:
        MissingData: If a named data set has not been downloaded.
        InputError: If the data are unreadable, ambiguous or too large.

    Example:
        >>> task = load_task("digits:1,3-4")
        >>> task.classes, tuple(task.x.shape)
        (('1', '3', '4'), (546, 1, 8, 8))
    """
    return load_tasks([reference], image_size=image_size, label=label, ignore=ignore, keep=keep)[0]


def load_tasks(
    references: Sequence[str | Path],
    *,
    image_size: int | None = None,
    label: str | None = None,
    ignore: Sequence[str] = (),
    keep: Sequence[str] = (),
) -> list[Task]:
    """Load tasks as `load_task` does, with the same categories in all tables.

    A column in `label`, `ignore` or `keep` applies to the tables that have it; at least one must.
    """
    if image_size is not None and image_size < 1:
        raise InputError(f"the image size must be 1 or more, not {image_size}")
    read = partial(read_table, label=label, ignore=ignore, keep=keep)
    tasks = [_load_reference(reference, image_size, read) for reference in references]
    schemas = [task.schema for task in tasks if task.schema]
    columns = [name for s in schemas for name in (s.label, *s.features, *s.ignored)]
    known = {*map(str.casefold, columns), *map(str, range(1, len(columns) + 1))}
    for name in (*([] if label is None else [label]), *ignore, *keep):
        if fold_name(name) not in known:
            raise InputError(f"{', '.join(map(str, references))}: there is no column {name!r}")
    return unify_categories(tasks)


def _load_reference(
    reference: str | Path, image_size: int | None, read_text: Callable[[Path, str], Task]
) -> Task:
    name = str(reference)
    prefix, colon, selection = name.partition(":")
    dataset = find_name(prefix, DATASET_NAMES)
    try:
        path = Path(reference).expanduser() if name.startswith("~/") else Path(reference)
        if name and path.exists() and (isinstance(reference, Path) or colon or not dataset):
            if path.is_dir():
                return read_image_directory(path, name, image_size)
            if not path.is_file():
                raise InputError(f"{name}: it is not a regular file; save the data to one")
            return (read_npz if path.suffix.lower() == ".npz" else read_text)(path, name)
        if dataset and path.is_dir() and any(entry.is_dir() for entry in path.iterdir()):
            raise InputError(
                f"{name} is both a directory and a data set; write ./{name} for the directory, "
                f"or {name}:0-{99 if dataset == 'cifar100' else 9} for the data set"
            )
    except OSError as error:
        raise InputError(f"{error.filename or name}: {error.strerror}") from error
    if dataset:
        return load_named_task(name, dataset, selection if colon else None)
    hint = suggest_names(prefix, DATASET_NAMES) or f"the data sets are {', '.join(DATASET_NAMES)}"
    raise InputError(f"{name}: there is no such file, directory or data set; {hint}")
