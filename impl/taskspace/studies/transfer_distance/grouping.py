"""Parse an experiment's records, and group them by their settings."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from taskspace.arrays import FloatArray
from taskspace.experiments.study import ExperimentResults
from taskspace.studies.grouping import group_by_key
from taskspace.studies.transfer_distance.measurements import TransferRecord

type Records = Sequence[TransferRecord]


def parse_records(results: ExperimentResults) -> list[TransferRecord]:
    """Return the records of `results`, none of which may have diverged, in the jobs' order."""
    return [record.parse_as(TransferRecord) for record in results.records]


def group_records(
    records: Records, *setting_names: str
) -> dict[tuple[Any, ...], list[TransferRecord]]:
    """Group by `setting_names`, which may include `seed`. An unset one has its preset's value."""

    def get_key(record: TransferRecord) -> tuple[Any, ...]:
        values = dict(record.settings.build_engine_settings())
        values |= record.settings.model_dump(exclude_none=True) | {"seed": record.seed}
        return tuple(values[name] for name in setting_names)

    return group_by_key((get_key(record), record) for record in records)


def group_lengths(records: Records, *setting_names: str) -> dict[tuple[Any, ...], FloatArray]:
    """Return the lengths in each group of `group_records`."""
    groups = group_records(records, *setting_names)
    return {key: np.array([record.length for record in group]) for key, group in groups.items()}


def stack_curves(records: Records, curve_name: str) -> FloatArray:
    """Return the curve `curve_name` of every record, with the shape (records, points)."""
    return np.array([record.curves[curve_name] for record in records])


def list_accuracies(records: Records) -> list[float]:
    """Return the held-out accuracy at both endpoints of every record that has a path."""
    return [accuracy for record in records for accuracy in record.endpoint_accuracies or ()]
