"""The settings of one meta-training job: the training, its length and the measurements."""

from collections.abc import Mapping
from typing import Any, Self

from pydantic import (
    Field,
    NonNegativeInt,
    PositiveInt,
    model_validator,
)

from taskspace.analysis.components import MAX_TASKS
from taskspace.analysis.dimension import MIN_TASKS
from taskspace.experiments.grids import expand_grid
from taskspace.experiments.study import JobLabel
from taskspace.studies.subspace.training_settings import TrainingSettings

_SEQUENCE_SETTINGS = {"amplitude_range", "input_range", "hidden_sizes"}
_SEQUENCE_SETTINGS |= {"measured_epochs", "embedding_sizes"}


class SubspaceSettings(TrainingSettings):
    """`TrainingSettings`, with the length of the training and the measurements to take."""

    meta_steps: PositiveInt
    epochs: PositiveInt = 1
    """The number of equal parts into which `meta_steps` is divided."""
    measured_epochs: tuple[PositiveInt, ...] = ()
    """The epochs that are measured in addition to the start and the end."""
    test_tasks: int = Field(ge=MIN_TASKS, le=MAX_TASKS)
    max_dimension: PositiveInt
    neighbours: PositiveInt = 20
    embedding_sizes: tuple[NonNegativeInt, ...] = ()
    """The numbers of principal components from which a decoder reconstructs the tasks."""
    decoder_tasks: int = Field(default=500, ge=3, le=MAX_TASKS)
    decoder_steps: int = Field(default=1000, ge=10)

    @model_validator(mode="after")
    def _validate_measurements(self) -> Self:
        if self.meta_steps % self.epochs or max(self.measured_epochs, default=0) > self.epochs:
            raise ValueError("epochs must divide meta_steps, and be at least max(measured_epochs)")
        if self.embedding_sizes and self.filters:
            raise ValueError("image tasks are not reconstructed, so they have no embedding_sizes")
        return self


def expand_settings(settings: Mapping[str, Any]) -> list[tuple[JobLabel, SubspaceSettings]]:
    """Return the settings of the jobs of one seed, each with its `JobLabel`."""
    job_settings = {name: value for name, value in settings.items() if name != "study"}
    return expand_grid(job_settings, SubspaceSettings, _SEQUENCE_SETTINGS)
