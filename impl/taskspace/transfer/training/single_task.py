"""Train a model on one task until it is near a stationary point."""

from collections.abc import Callable

from torch import nn

from taskspace.transfer.samples import Samples
from taskspace.transfer.settings import Settings
from taskspace.transfer.training.gradient_flow import relax_to_stationary_point
from taskspace.transfer.training.interpolations import FixedTask
from taskspace.transfer.training.minibatches import count_steps_per_epoch, run_minibatch_steps

_MIN_STEPS_PER_EPOCH = 10
"""The length of a small task's epoch, unless `MinibatchSettings.steps_per_epoch` is set."""


def train_on_task(
    model: nn.Module,
    samples: Samples,
    output_count: int,
    settings: Settings,
    progress: Callable[[float], None],
) -> None:
    """Train `model` in place: by `settings.training`, then by a flow with κ = `settings.rest`.

    `progress` is called with the completed fraction of each of the two phases.
    """
    training, task = settings.training, FixedTask(samples, output_count)
    steps_per_epoch = training.steps_per_epoch or max(
        count_steps_per_epoch(training, len(samples)), _MIN_STEPS_PER_EPOCH
    )
    for step, _ in enumerate(run_minibatch_steps(model, task, training, steps_per_epoch), start=1):
        progress(step / (training.epochs * steps_per_epoch))
    if settings.rest:
        for fraction in relax_to_stationary_point(model, task, settings.rest):
            progress(fraction)
