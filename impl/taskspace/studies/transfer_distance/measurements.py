"""The measurements of one transfer job."""

import math

from pydantic import BaseModel

from taskspace.studies.transfer_distance.settings import TransferSettings


class MethodResult(BaseModel):
    """The part of the measurements that differs between the studies."""

    value: float | None
    """The method's value, which for the coupled distance is B; None if it did not converge."""
    endpoint_accuracies: tuple[float, float] | None = None
    """The held-out accuracy on the source at the path's start, and on the target at its end."""
    curves: dict[str, list[float]] = {}
    """Series of numbers by name. Each study's `measure` function documents them."""


class TransferMeasurements(MethodResult):
    """A `MethodResult` with the sizes of the tasks and the run time."""

    training_sizes: tuple[int, int]
    held_out_sizes: tuple[int, int]
    class_counts: tuple[int, int]
    """Each of these three holds the source's number and then the target's."""
    method_seconds: float
    """The run time excluding the shared work: the source's training and the probe's passes."""


class TransferRecord(TransferMeasurements):
    """A job's measurements with its settings and seed, as the decision rules read them."""

    settings: TransferSettings
    seed: int

    @property
    def length(self) -> float:
        """`value`, or NaN if it did not converge."""
        return math.nan if self.value is None else self.value
