"""Format the correlations, task names and settings that reasons, tables and figures show."""

import numpy as np

from taskspace.studies.formatting import format_decimal


def format_correlation(r: float) -> str:
    """Return `r` with two decimals and no negative zero, or "none" for NaN."""
    return format_decimal(round(r, 2) + 0, 2) if np.isfinite(r) else "none"


def shorten_task_name(task: str) -> str:
    """Remove the data set's name, unless `task` is a selection of CIFAR's classes by number."""
    selection = task.rpartition(":")[2]
    return task if task.startswith("cifar") and selection[0].isdigit() else selection


def format_setting(value: object) -> str:
    """Return a label for `value`. A tuple names tasks, and a bool is `disjoint_target`."""
    if isinstance(value, tuple):
        return " → ".join(map(shorten_task_name, value))
    if isinstance(value, bool):
        return "fresh" if value else "same"
    return str(value)
