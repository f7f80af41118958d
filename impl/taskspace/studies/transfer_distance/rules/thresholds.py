"""Helpers that relate a measurement to a threshold of the spec."""

from taskspace.errors import InputError
from taskspace.studies.formatting import format_list
from taskspace.studies.transfer_distance.measurements import TransferRecord


def get_checkpoint_index(record: TransferRecord, threshold_name: str, count: float) -> int:
    """Return the index of `count` in the record's `checkpoint_counts`.

    Raises:
        InputError: If the path was not measured at `count` checkpoints.
    """
    counts = record.settings.checkpoint_counts
    if count not in counts:
        raise InputError(
            f"field 'experiment.thresholds': {threshold_name!r} is {count:g}, which is none of "
            f"the checkpoint_counts {format_list(counts)}"
        )
    return counts.index(count)


def compute_fold_change(ratio: float) -> float:
    """Return `ratio` or its reciprocal, whichever is at least 1."""
    return max(ratio, 1 / ratio)
