"""Measure one learner's adapted parameters on held-out tasks."""

import torch
from torch import Tensor

from taskspace.analysis.components import PrincipalComponents
from taskspace.analysis.layer_change import LayerChange, compute_layer_change
from taskspace.analysis.reconstruction import (
    compute_classification_errors,
    compute_regression_errors,
)
from taskspace.analysis.subspace import Subspace, analyse
from taskspace.arrays import FloatArray
from taskspace.errors import ConvergenceError
from taskspace.experiments.seeding import create_generator
from taskspace.meta import MAML, Episodes, PhaseTasks
from taskspace.meta.sines import CurveTaskFamily
from taskspace.studies.subspace.settings import SubspaceSettings
from taskspace.studies.subspace.training_settings import TaskFamily

_MIN_RECORDED_COMPONENTS = 64


class SubspaceMetrics(Subspace):
    """A `Subspace` of adapted parameters, with the learner's performance on the test tasks.

    `spectrum` is truncated to 64 components, or to `max_dimension` + 1 if that is larger.
    """

    relative_error: float
    """The query error after adaptation, divided by that of the best task-independent predictor."""
    accuracy: float | None
    layer_change: LayerChange
    reconstruction_errors: list[float] = []
    """For each of `embedding_sizes`, the error of decoding the task from that many components."""
    projection_errors: list[float] = []
    """For each size, `relative_error` once the adapted parameters keep only those components."""
    polar_points: list[tuple[float, float, float, float]] = []
    """For the family `phase`, each task's amplitude, its phase and its first two coordinates."""


def measure_learner(
    learner: MAML, family: TaskFamily, settings: SubspaceSettings, seed: int
) -> SubspaceMetrics:
    """Adapt `learner` to test tasks from `family`, and analyse the adapted parameters.

    The test tasks depend on `seed` and not on the learner.

    Raises:
        ConvergenceError: If the adaptation diverges on a test task.
    """
    tasks, task_parameters = _sample_tasks(
        family, settings.test_tasks, create_generator(seed, "test")
    )
    rows = learner.adapted_parameters(tasks).cpu()
    if not rows.isfinite().all():
        raise ConvergenceError("adaptation diverged on a test task; lower inner_rate")
    subspace = analyse(
        rows,
        max_dimension=settings.max_dimension,
        neighbours=settings.neighbours,
        exclude_outliers=False,  # The rules apply to all test tasks.
    )
    error = _compute_relative_error(learner, family, rows, tasks)
    parameter_sizes = {name: p.numel() for name, p in learner.parameters().items()}
    metrics = SubspaceMetrics(
        **subspace.model_dump(),
        relative_error=error,
        accuracy=None if isinstance(family, CurveTaskFamily) else 1 - error * (1 - 1 / family.ways),
        layer_change=compute_layer_change(rows, parameter_sizes),
    )
    del metrics.spectrum[max(_MIN_RECORDED_COMPONENTS, settings.max_dimension + 1) :]
    if isinstance(family, PhaseTasks):
        points = torch.cat(
            [task_parameters, torch.from_numpy(PrincipalComponents(rows).project_rows(rows, 2))],
            dim=1,
        )
        metrics.polar_points = [(a, phase, u, v) for a, phase, u, v in points.tolist()]
    if settings.embedding_sizes:
        metrics.reconstruction_errors, metrics.projection_errors = _reconstruct_tasks(
            learner, family, PrincipalComponents(rows), settings, seed
        )
    return metrics


def _reconstruct_tasks(
    learner: MAML,
    family: TaskFamily,
    basis: PrincipalComponents,
    settings: SubspaceSettings,
    seed: int,
) -> tuple[list[float], list[float]]:
    """Return the reconstruction errors and the projection errors.

    `basis` comes from one set of tasks, the decoders train on a second, and a third scores them.
    """
    generator, sizes = create_generator(seed, "readers"), settings.embedding_sizes

    def embed_new_tasks(task_count: int) -> tuple[FloatArray, Episodes, Tensor]:
        tasks, task_parameters = _sample_tasks(family, task_count, generator)
        return (
            basis.project_rows(learner.adapted_parameters(tasks), max(sizes)),
            tasks,
            task_parameters,
        )

    training_embeddings, training_tasks, training_targets = embed_new_tasks(settings.decoder_tasks)
    test_embeddings, test_tasks, test_targets = embed_new_tasks(settings.test_tasks)
    projections = (
        torch.from_numpy(basis.reconstruct_rows(test_embeddings[:, :size])) for size in sizes
    )
    projection_errors = [
        _compute_relative_error(learner, family, rows, test_tasks) for rows in projections
    ]
    if isinstance(family, CurveTaskFamily):
        errors = compute_regression_errors(
            training_embeddings,
            training_targets.numpy(),
            test_embeddings,
            test_targets.numpy(),
            sizes,
        )
    else:
        steps = settings.decoder_steps
        errors = compute_classification_errors(
            training_embeddings,
            training_tasks[2:],
            test_embeddings,
            test_tasks[2:],
            sizes,
            steps=steps,
            seed=seed,
        )
    return errors, projection_errors


def _sample_tasks(
    family: TaskFamily, task_count: int, generator: torch.Generator
) -> tuple[Episodes, Tensor]:
    """Return the tasks, and for a family of curves each task's true parameters."""
    if isinstance(family, CurveTaskFamily):
        return family.sample_with_parameters(task_count, generator)
    return family.sample(task_count, generator), torch.empty(task_count, 0)


def _compute_relative_error(
    learner: MAML, family: TaskFamily, rows: Tensor, tasks: Episodes
) -> float:
    """Return the query error of the parameter `rows`, relative to a task-independent predictor.

    That predictor is the mean curve for regression, and a uniform guess for classification.
    """
    outputs, x, y = learner.query_outputs(rows, tasks).cpu(), tasks.query_x, tasks.query_y
    if isinstance(family, CurveTaskFamily):
        return float(
            (outputs - y).square().mean() / (family.compute_mean_curve(x) - y).square().mean()
        )
    return float((outputs.argmax(-1) != y).double().mean() / (1 - 1 / family.ways))
