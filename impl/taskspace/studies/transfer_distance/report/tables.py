"""Tables of an experiment's records."""

import numpy as np

from taskspace.arrays import FloatArray
from taskspace.studies.formatting import TableRows, format_list, format_range
from taskspace.studies.transfer_distance.formatting import format_setting
from taskspace.studies.transfer_distance.grouping import (
    Records,
    group_records,
    list_accuracies,
    stack_curves,
)
from taskspace.studies.transfer_distance.rules.flow import has_loop_converged

OPTIMISER_NAMES = ["First plan", "Eq. 12", "Best one-to-one", "Descent"]


def tabulate_lengths(records: Records, *setting_names: str) -> TableRows:
    """Return a row for each group of records with the same values of `setting_names`."""
    columns = (
        "Images" if name == "disjoint_target" else name.replace("_", " ").capitalize()
        for name in setting_names
    )
    rows = [[*columns, "B for each seed", "Source accuracy", "Target accuracy"]]
    for key, group in group_records(records, *setting_names).items():
        lengths = format_list(f"{record.length:.3g}" for record in group)
        endpoints = np.reshape(list_accuracies(group), (-1, 2)).T
        accuracies = (format_range(values, ".0%") for values in endpoints)
        rows.append([*map(format_setting, key), lengths, *accuracies])
    return rows


def tabulate_round_lengths(records: Records) -> TableRows:
    """Tabulate B in each round of Eq. 12, with a row for each record."""
    rows = [[r.seed, *(f"{value:.3g}" for value in r.curves["round_lengths"])] for r in records]
    return [["Seed", *map(str, range(1, len(rows[0])))], *rows]


def stack_optimiser_lengths(records: Records) -> FloatArray:
    """Return [record, optimiser] for `direct-minimisation`, with the best of its descents last."""
    lengths = stack_curves(records, "lengths")
    return np.column_stack([lengths[:, :3], lengths[:, 3:].min(1)])


def tabulate_optimiser_lengths(records: Records, max_moved: float) -> TableRows:
    """Tabulate `stack_optimiser_lengths`, and `has_loop_converged` for each record."""
    rows: TableRows = [["Seed", *OPTIMISER_NAMES, "Eq. 12 converged"]]
    for record, lengths in zip(records, stack_optimiser_lengths(records), strict=True):
        converged = "yes" if has_loop_converged(record, max_moved) else "no"
        rows.append([record.seed, *(f"{length:.3f}" for length in lengths), converged])
    return rows
