"""The measurements of one meta-training job."""

from pydantic import BaseModel

from taskspace.studies.subspace.metrics import SubspaceMetrics
from taskspace.studies.subspace.settings import SubspaceSettings


class MetaTrainingMeasurements(BaseModel):
    """The metrics of one network before, during and after meta-training.

    Each task has its own support inputs, except in the two `fixed_support` controls.
    """

    untrained: SubspaceMetrics
    trained: SubspaceMetrics
    untrained_fixed_support: SubspaceMetrics
    trained_fixed_support: SubspaceMetrics
    intermediate_epochs: dict[int, SubspaceMetrics] = {}


class MetaTrainingRecord(MetaTrainingMeasurements):
    """A job's measurements with its settings and seed, as the decision rules read them."""

    settings: SubspaceSettings
    seed: int

    @property
    def history(self) -> dict[int, SubspaceMetrics]:
        """The metrics at each measured epoch in order, from the untrained network at epoch 0."""
        return {0: self.untrained, **self.intermediate_epochs, self.settings.epochs: self.trained}
