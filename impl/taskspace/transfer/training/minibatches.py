"""Train a model on random minibatches of an interpolated task: Eq. 12c as the paper states it."""

import math
from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import Tensor, nn

from taskspace.errors import ConvergenceError
from taskspace.transfer.settings import MinibatchSettings
from taskspace.transfer.training.augmentation import AUGMENTATION_COUNT, Augmenter
from taskspace.transfer.training.interpolations import TaskInterpolation

_EXAMPLES_PER_DRAW = 2**14


def count_steps_per_epoch(settings: MinibatchSettings, sample_count: int) -> int:
    """Return `settings.steps_per_epoch`, or else the number of batches in `sample_count` samples.

    >>> count_steps_per_epoch(MinibatchSettings(epochs=1, batch=20, rate=0.1), 50)
    3
    """
    return settings.steps_per_epoch or math.ceil(sample_count / settings.batch)


def run_minibatch_steps(
    model: nn.Module,
    interpolation: TaskInterpolation,
    settings: MinibatchSettings,
    steps_per_epoch: int,
) -> Iterator[None]:
    """Train `model` on minibatches while the task is interpolated from τ = 0 to 1 (Eq. 12c).

    Step k of n descends the cross-entropy of a batch that is drawn at τ = (k + ½) / n. The host
    synchronises with the device only at the end of an epoch, and when it draws more batches.

    Args:
        model: The model, which is put in training mode and updated in place.
        interpolation: The task at each τ. A `FixedTask` gives ordinary training.
        settings: The optimiser, its schedule, the batch size and the number of epochs.
        steps_per_epoch: The length of an epoch, for example from `count_steps_per_epoch`.

    Yields:
        None after each step. No training happens unless the iterator is consumed.

    Raises:
        InputError: If `settings.augment` is set and the inputs are not images.
        ConvergenceError: If the loss at the end of an epoch is not finite.

    >>> from taskspace.transfer.samples import Samples
    >>> from taskspace.transfer.training.interpolations import FixedTask
    >>> task = FixedTask(Samples(torch.eye(2), torch.arange(2), torch.arange(2)), 2)
    >>> settings = MinibatchSettings(epochs=2, batch=4, rate=0.1)
    >>> len(list(run_minibatch_steps(nn.Linear(2, 2), task, settings, steps_per_epoch=3)))
    6
    """
    weights = [weight for weight in model.parameters() if weight.requires_grad]
    step_count = settings.epochs * steps_per_epoch
    model.train()
    for step, (x, y) in enumerate(_iterate_minibatches(interpolation, settings, step_count)):
        if step == 0 or (settings.forgets_momentum and step % steps_per_epoch == 0):
            optimiser = _create_optimiser(weights, settings)
        loss = nn.functional.cross_entropy(model(x), y)
        loss.backward()
        for weight in weights:
            if weight.grad is not None and weight.grad.is_sparse:  # Fused steps need dense ones.
                weight.grad = weight.grad.to_dense()
        decay_factor = _compute_decay_factor(settings, (step + 0.5) / step_count)
        optimiser.param_groups[0]["lr"] = settings.rate * decay_factor
        optimiser.step()
        for weight in weights:
            weight.grad = None
        if (step + 1) % steps_per_epoch == 0 and not loss.isfinite():
            raise ConvergenceError(
                f"training diverged in epoch {step // steps_per_epoch + 1}; "
                "scale the inputs, or lower the setting training.rate or tracking.rate"
            )
        yield


def _create_optimiser(
    weights: Sequence[Tensor], settings: MinibatchSettings
) -> torch.optim.Optimizer:
    if settings.optimiser == "adam":
        return torch.optim.Adam(weights, weight_decay=settings.weight_decay, fused=True)
    sgd = torch.optim.SGD(
        weights, momentum=settings.momentum, weight_decay=settings.weight_decay, fused=True
    )
    # The fused step needs a buffer for every weight or for none, and a weight can get its first
    # gradient after the first step.
    if settings.momentum:
        for weight in weights:
            sgd.state[weight]["momentum_buffer"] = torch.zeros_like(weight)
    return sgd


def _iterate_minibatches(
    interpolation: TaskInterpolation, settings: MinibatchSettings, step_count: int
) -> Iterator[tuple[Tensor, Tensor]]:
    """Yield the inputs and the soft labels of each step.

    The random numbers are drawn on the host, so that they are the same for every device. The
    batches are assembled on the device, many at a time.
    """
    rng = np.random.default_rng(int(torch.randint(2**62, ())))
    inputs, batch_size = interpolation.x, settings.batch
    augmenter = Augmenter(inputs) if settings.augment else None
    steps_per_draw = max(_EXAMPLES_PER_DRAW // batch_size, 1)
    chunk_size = max(interpolation.chunk_size // batch_size, 1) * batch_size
    for first_step in range(0, step_count, steps_per_draw):
        steps = np.arange(first_step, min(first_step + steps_per_draw, step_count))
        times = ((steps + 0.5) / step_count).repeat(batch_size)
        draws = (
            *interpolation.sample_examples(times, rng),
            rng.integers(AUGMENTATION_COUNT, size=len(times)),
        )
        chunks = (torch.as_tensor(draw, device=inputs.device).split(chunk_size) for draw in draws)
        for indices, weights, variants in zip(*chunks, strict=True):
            x, y = interpolation.blend_examples(indices, weights.to(inputs))
            x = augmenter(x, variants) if augmenter else x
            yield from zip(x.split(batch_size), y.split(batch_size), strict=True)


def _compute_decay_factor(settings: MinibatchSettings, fraction: float) -> float:
    """Return the factor of the learning rate once `fraction` of the training is complete."""
    if settings.decay == "cosine":
        return (1 + math.cos(math.pi * fraction)) / 2
    if settings.decay == "steps":
        return 0.2 ** sum(fraction > milestone for milestone in (0.3, 0.6, 0.8))
    return 1.0
