"""Select a job's images: the first ones of each class, in equal numbers."""

from functools import lru_cache
from pathlib import Path

import torch

from taskspace.data.loading import load_task
from taskspace.data.official_formats import get_data_directory
from taskspace.data.task import Task
from taskspace.errors import InputError, RestrictedData
from taskspace.experiments.serialization import hash_task
from taskspace.studies.transfer_distance.settings import TransferSettings
from taskspace.transfer.samples import HOLD_OUT_INTERVAL

DATA_DIRECTORY_PREFIX = "data/"
"""A task whose name has this prefix is a file or a directory in the data directory."""

type _SubsetKey = tuple[str, int, int, bool, Path]


def load_subsets(settings: TransferSettings) -> tuple[Task, Task]:
    """Return the job's source and target."""
    source, target = (_load_subset(*key)[0] for key in _list_subset_keys(settings))
    return source, target


def hash_subsets(settings: TransferSettings) -> dict[str, str]:
    """Return the SHA-256 of the tensors of each subset, by a name that describes the subset."""
    hashes = {}
    for key in _list_subset_keys(settings):
        name, training_size, held_out_size, disjoint, _ = key
        selection = f"{'next' if disjoint else 'first'} {training_size}"
        hashes[f"{name}, {selection} training and {held_out_size} test"] = _load_subset(*key)[1]
    return hashes


def _list_subset_keys(settings: TransferSettings) -> list[_SubsetKey]:
    """Return the arguments of `_load_subset` for the source and for the target."""
    return [
        (name, settings.training_size, settings.held_out_size, disjoint, get_data_directory())
        for name, disjoint in zip(settings.pair, [False, settings.disjoint_target], strict=True)
    ]


@lru_cache(maxsize=64)
def _load_subset(
    name: str, training_size: int, held_out_size: int, disjoint: bool, data_directory: Path
) -> tuple[Task, str]:
    """Return a class-balanced subset of the task `name`, and its hash.

    Args:
        disjoint: Skip the first `training_size` training images, and take the next ones.

    Raises:
        InputError: If a class has too few training images, or no test image is selected.
    """
    task = _load_whole_task(name, data_directory)
    is_test, class_count, selected_rows = task.held_out, len(task.classes), []
    if is_test is None:
        is_test = torch.arange(len(task.y)) % HOLD_OUT_INTERVAL == 0
    training_count = training_size // class_count
    max_test_count = int(task.y[is_test].bincount(minlength=class_count).min())
    test_count = min(held_out_size // class_count, max_test_count)
    for label, class_name in enumerate(task.classes):
        training_rows, test_rows = (
            torch.where(part & (task.y == label))[0] for part in (~is_test, is_test)
        )
        if not (test_count and 0 < training_count * (1 + disjoint) <= len(training_rows)):
            raise InputError(
                f"{name} cannot give {training_size} images in equal numbers for each class, "
                f"with test images; check training_size, held_out_size and class {class_name}"
            )
        selected_rows += [
            training_rows[training_count * disjoint :][:training_count],
            test_rows[:test_count],
        ]
    rows = torch.cat(selected_rows)
    subset = Task(name, task.x[rows], task.y[rows], task.classes, is_test[rows])
    return subset, hash_task(subset)


def _load_whole_task(name: str, data_directory: Path) -> Task:
    """Load a named task, or a file or directory if `name` has `DATA_DIRECTORY_PREFIX`."""
    if not name.startswith(DATA_DIRECTORY_PREFIX):
        return load_task(name)
    relative_path = name.removeprefix(DATA_DIRECTORY_PREFIX)
    if not (data_directory / relative_path).exists():
        raise RestrictedData(f"{relative_path} is not in the data directory, TASKSPACE_DATA")
    return load_task(data_directory / relative_path)
