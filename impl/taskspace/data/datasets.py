"""Load a named data set, or a selection of its classes, as a task."""

import difflib
import re
from collections.abc import Iterable

import numpy as np

from taskspace.data.file_errors import translate_file_errors
from taskspace.data.official_formats import DIGIT_CLASSES, FORMATS, ImageDataset, get_data_directory
from taskspace.data.task import Task, as_task
from taskspace.errors import InputError, MissingData

DATASET_NAMES = ("digits", *FORMATS)


def find_name(name: str, choices: Iterable[str]) -> str | None:
    """Return the choice that equals `name`, ignoring letter case, dashes, underscores and spaces.

    >>> find_name("CIFAR-10", DATASET_NAMES)
    'cifar10'
    """
    return next((choice for choice in choices if _make_key(choice) == _make_key(name)), None)


def suggest_names(name: str, choices: Iterable[str]) -> str:
    """Return a question with up to three choices that resemble or contain `name`, or else ""."""
    key, by_key = _make_key(name), {_make_key(choice): choice for choice in choices}
    matches = difflib.get_close_matches(key, by_key, cutoff=0.75)
    matches += [other for other in by_key if len(key) > 2 and key in other and other not in matches]
    return f"did you mean {' or '.join(by_key[match] for match in matches[:3])}?" if matches else ""


def load_named_task(reference: str, dataset_name: str, selection: str | None) -> Task:
    """Return the samples whose class is in the comma-separated `selection`, or all for None."""
    with translate_file_errors(reference):
        dataset = _load_dataset(dataset_name)
        items = [] if selection is None else selection.split(",")
        indices = [index for item in items for index in _parse_classes(item.strip(), dataset)]
        for index in np.setdiff1d(indices, dataset.labels):
            raise InputError(f"the files hold no sample of class {dataset.classes[index]!r}")
    rows = slice(None) if selection is None else np.isin(dataset.labels, indices)
    labels = np.array(dataset.classes)[dataset.labels[rows]]
    held_out = None if dataset.held_out is None else dataset.held_out[rows]
    task = as_task((dataset.pixels[rows], labels), reference, held_out=held_out)
    task.x.div_(dataset.max_value)
    return task


def _make_key(name: str) -> str:
    return re.sub(r"[-_\s]", "", name.casefold())


def _load_dataset(name: str) -> ImageDataset:
    if name == "digits":
        from sklearn.datasets import load_digits  # It takes a second to import.

        digits = load_digits()
        pixels = digits.images[:, None].astype(np.uint8)
        return ImageDataset(pixels, digits.target, None, DIGIT_CLASSES, max_value=16)
    remedy = f"run `taskspace download {name}`, or point TASKSPACE_DATA at a valid copy"
    if not (directory := get_data_directory() / FORMATS[name].directory).exists():
        raise MissingData(f"{name} is not in {directory}; {remedy}")
    try:
        return FORMATS[name].read(directory)
    except InputError as error:
        raise InputError(f"{error}; {remedy}") from error


def _parse_classes(item: str, dataset: ImageDataset) -> list[int]:
    """Return the class indices for an index, a range, a class name or a group name."""
    count = len(dataset.classes)
    if match := re.fullmatch(r"(\d{1,9})(?:\s*[-–]\s*(\d{1,9}))?", item):
        first, last = int(match[1]), int(match[2] or match[1])
        if not first <= last < count:
            raise InputError(f"{item!r} is not a class or an ascending range within 0-{count - 1}")
        return list(range(first, last + 1))
    classes = enumerate(dataset.classes)
    choices = {
        **dataset.groups,
        **{a: [k] for k, name in classes for a in (*name.split("/"), name)},
    }
    if choice := find_name(item, choices):
        return choices[choice]
    names = [*dataset.groups, *(name for name in dataset.classes if count <= 10 and name[1:])]
    hint = suggest_names(item, choices) or f"choose from {', '.join([f'0-{count - 1}', *names])}"
    raise InputError(f"there is no class {item!r}; {hint}")
