"""Estimate the dimension of a user-defined task family with a user-defined model."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import torch
from torch import nn

from taskspace.analysis.components import MAX_TASKS
from taskspace.analysis.dimension import MIN_TASKS
from taskspace.analysis.layer_change import LayerChange, compute_layer_change
from taskspace.analysis.subspace import Subspace, analyse
from taskspace.errors import ConvergenceError, InputError
from taskspace.experiments.seeding import create_generator
from taskspace.meta import MAML, Episodes, meta_train
from taskspace.meta.batching import Loss
from taskspace.meta.curvature import LEARNER_CLASSES
from taskspace.meta.episodes import Sampler
from taskspace.transfer.training.reproducibility import use_seeded_training


@dataclass(frozen=True)
class Adaptation:
    """The analysis of one learner's adapted parameters on the held-out tasks."""

    subspace: Subspace
    """The result of `analyse`, including the dimension."""
    change: LayerChange
    """How much each layer's adapted parameters differ between tasks."""
    query_loss: float
    """The mean loss on the query points after adaptation."""


@dataclass(frozen=True)
class TaskDimension:
    """The result of `task_dimension`."""

    trained: Adaptation
    """The analysis after meta-training."""
    untrained: Adaptation
    """The analysis before meta-training. A structure that it has too is not due to training."""
    learner: MAML
    """The meta-trained learner."""
    losses: list[float]
    """The mean query loss of each meta-training step."""


def task_dimension(
    model: nn.Module,
    loss: Loss,
    sample: Sampler,
    *,
    inner_rate: float,
    inner_steps: int = 1,
    method: Literal["maml", "meta-curvature"] = "maml",
    steps: int = 2000,
    rate: float = 0.003,
    batch: int = 32,
    tasks: int = 500,
    max_dimension: int | None = None,
    seed: int = 0,
    checkpoint: Path | str | None = None,
) -> TaskDimension:
    """Meta-train a copy of `model`, and estimate the dimension that its adapted parameters span.

    With MAML, an inner step on task i is θᵢ ← θᵢ − α ∇ Lᵢ(θᵢ), starting from the initialisation θ,
    where Lᵢ is the loss on the task's support points. `analyse` takes the adapted parameters θᵢ of
    held-out tasks, and returns the k with the largest ratio λₖ / λₖ₊₁ of PCA eigenvalues, if that
    gap is clear. The experiment follows "On the Subspace Structure of Gradient-Based Meta-Learning"
    (arXiv:2207.03804), which does not give an estimator. The same tasks are analysed before
    meta-training, as a control. Dropout is disabled during both analyses.

    Args:
        model: The initialisation. It is not modified.
        loss: Maps one task's predictions and targets to a scalar.
        sample: `sample(count, generator)` returns the `Episodes` of `count` tasks, with `generator`
            as its only source of randomness.
        inner_rate: The learning rate α of adaptation.
        inner_steps: The number of gradient steps of adaptation.
        method: The meta-learning algorithm.
        steps: The number of meta-training steps.
        rate: The learning rate of meta-training.
        batch: The number of tasks in each meta-training step.
        tasks: The number of held-out tasks, from 12 to 10,000.
        max_dimension: The largest dimension to return; by default, all that `tasks` can confirm.
        seed: Seeds the sampling of tasks and the model's random layers.
        checkpoint: A file in which meta-training is saved, and from which it resumes.

    Returns:
        The analyses before and after meta-training, the learner and its training losses.
        `trained.subspace.dimension` is the estimate, or None if no gap is clear.

    Raises:
        InputError: If an argument is invalid, or `checkpoint` belongs to a different run.
        ConvergenceError: If meta-training or adaptation diverges.

    >>> def sample_lines(count, generator):  # Only 2 of the 6 inputs have a nonzero slope.
    ...     x = torch.randn(count, 210, 6, generator=generator)
    ...     y = x[..., :2] @ torch.randn(count, 2, 1, generator=generator)
    ...     return Episodes(x[:, :200], y[:, :200], x[:, 200:], y[:, 200:])
    >>> model, loss = nn.Linear(6, 1), nn.functional.mse_loss
    >>> _ = nn.init.zeros_(model.weight), nn.init.zeros_(model.bias)
    >>> result = task_dimension(model, loss, sample_lines, inner_rate=0.4, steps=5, tasks=100)
    >>> result.trained.subspace.dimension
    2
    """
    if method not in LEARNER_CLASSES:
        raise InputError(f"there is no method {method!r}; choose from {', '.join(LEARNER_CLASSES)}")
    if not (MIN_TASKS <= tasks <= MAX_TASKS and batch >= 1):
        raise InputError(
            f"tasks must be {MIN_TASKS} to {MAX_TASKS:,}, and batch 1 or more, "
            f"not {tasks} and {batch}"
        )
    learner = LEARNER_CLASSES[method](model, loss, inner_rate=inner_rate, inner_steps=inner_steps)
    generator = create_generator(seed, "training")
    with use_seeded_training(model, create_generator(seed, "test").initial_seed() + 1):
        held_out = Episodes(*sample(tasks, create_generator(seed, "test")))
        untrained = _analyse_adaptation(learner, held_out, max_dimension)
    with use_seeded_training(model, create_generator(seed, "network").initial_seed()):
        learner.model.train()
        losses = meta_train(
            learner,
            lambda: Episodes(*sample(batch, generator)),
            steps=steps,
            rate=rate,
            checkpoint=checkpoint,
            generator=generator,
        )
        trained = _analyse_adaptation(learner, held_out, max_dimension)
    return TaskDimension(trained, untrained, learner, losses)


@torch.no_grad()
def _analyse_adaptation(learner: MAML, episodes: Episodes, max_dimension: int | None) -> Adaptation:
    """Adapt `learner` to each task of `episodes` in evaluation mode, and analyse the parameters."""
    learner.model.eval()
    rows = learner.adapted_parameters(episodes).cpu()
    if not rows.isfinite().all():
        raise ConvergenceError("adaptation diverged on a held-out task; lower inner_rate")
    tensor_sizes = {name: tensor.numel() for name, tensor in learner.parameters().items()}
    return Adaptation(
        subspace=analyse(rows, max_dimension=max_dimension),
        change=compute_layer_change(rows, tensor_sizes),
        query_loss=learner.query_losses(episodes).mean().item(),
    )
