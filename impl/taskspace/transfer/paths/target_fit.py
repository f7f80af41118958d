"""Check that a path ends at a model that fits the target.

A model that learns too slowly also has a short path, but its length is not a distance.
"""

import math
from functools import cached_property, partial

import torch
from torch import nn

from taskspace.errors import ConvergenceError
from taskspace.models.copying import clone_module
from taskspace.transfer.paths.initialization import InitialState
from taskspace.transfer.paths.measurement import compute_loss_and_accuracy
from taskspace.transfer.results import TrajectoryMetrics
from taskspace.transfer.samples import Samples
from taskspace.transfer.training.interpolations import FixedTask
from taskspace.transfer.training.reproducibility import use_seeded_training
from taskspace.transfer.training.single_task import train_on_task

_MIN_RELATIVE_DECREASE = 0.01
"""The target is learnable if a model's loss is below the chance loss by this fraction."""
_MIN_GAP_FRACTION = 0.2
"""If little remains to be learned, the allowed lag is based on this fraction of the whole task."""


class TargetFitCheck:
    """Compares a path's decrease of the target's training loss with that of direct training.

    The decrease is measured from the chance loss, which is that of predicting the class
    frequencies, or from the source model's loss if that is lower.
    """

    def __init__(self, initial_state: InitialState) -> None:
        self._problem, self._source_model = initial_state.problem, initial_state.source_model
        self._targets = [partition.target for partition in initial_state.partitions]
        training = self._targets[0]
        class_frequencies = training.y.bincount().double() / len(training)
        self._chance_loss = float(torch.special.entr(class_frequencies).sum())
        source_model_loss, _ = self._evaluate_model(self._source_model.model, training)
        self._initial_loss = min(self._chance_loss, source_model_loss)

    def check_path(self, path: TrajectoryMetrics) -> None:
        """Raise `ConvergenceError` unless `path` achieves `Settings.following` of that decrease."""
        if (min_fraction := self._problem.settings.following) is None:
            return
        loss, target_name = path.training_loss[-1], self._problem.target.name
        # No loss is below 0, so direct training is skipped if the path passes against that bound.
        if self._is_loss_acceptable(loss, 0, min_fraction):
            return
        direct_loss, _ = self._direct_training_metrics[0]
        if min(direct_loss, loss) > (1 - _MIN_RELATIVE_DECREASE) * self._chance_loss:
            raise ConvergenceError(
                f"the model cannot learn {target_name} even by direct training, so the distance is "
                "undefined; check the labels, scale the inputs, or use a larger model"
            )
        if not (
            self._is_loss_acceptable(loss, direct_loss, min_fraction)
            or self._is_held_out_fit_acceptable(path)
        ):
            raise ConvergenceError(
                "the model did not follow the interpolated task, so its path length is not a "
                f"distance: on {target_name} its loss goes from {self._initial_loss:.3g} to "
                f"{loss:.3g}, and direct training reaches {direct_loss:.3g}; raise kappa"
            )

    def _is_loss_acceptable(self, loss: float, best_loss: float, min_fraction: float) -> bool:
        """Return whether `loss` closes `min_fraction` of the gap from the start to `best_loss`."""
        min_gap = _MIN_GAP_FRACTION * (self._chance_loss - best_loss)
        gap = max(self._initial_loss - best_loss, min_gap)
        return loss - best_loss <= (1 - min_fraction) * gap

    def _is_held_out_fit_acceptable(self, path: TrajectoryMetrics) -> bool:
        """Return whether `path` does as well as direct training on the held-out samples.

        The accuracy may be lower by two standard errors. If so, the lower training loss of direct
        training is only overfitting.
        """
        if len(self._targets) < 2:
            return False
        loss, accuracy = self._direct_training_metrics[1]
        standard_error = math.sqrt(max(accuracy * (1 - accuracy), 0) / len(self._targets[1]))
        min_accuracy = accuracy - 2 * standard_error
        return path.held_out_loss[-1] <= loss and path.held_out_accuracy[-1] >= min_accuracy

    @cached_property
    def _direct_training_metrics(self) -> list[tuple[float, float]]:
        """The loss and accuracy on each partition, after training on the target alone."""
        problem, source_model = self._problem, self._source_model
        model = clone_module(source_model.untrained)
        with use_seeded_training(model, problem.seed):
            progress = partial(problem.progress, "learning the target directly")
            train_on_task(
                model, self._targets[0], source_model.output_count, problem.settings, progress
            )
        return [self._evaluate_model(model, samples) for samples in self._targets]

    def _evaluate_model(self, model: nn.Module, samples: Samples) -> tuple[float, float]:
        task = FixedTask(samples, self._source_model.output_count)
        return compute_loss_and_accuracy(model, task, 1.0)
