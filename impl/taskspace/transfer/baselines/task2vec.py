"""Task2Vec (Achille et al., 2019): embed a task as the Fisher information of a probe's filters."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn

from taskspace.data.task import Task
from taskspace.errors import InputError
from taskspace.fisher.predictions import iterate_batches, use_full_precision_eval
from taskspace.models.functional import call_with_weights, disable_fused_kernels
from taskspace.transfer.baselines.linear_head import fit_linear_head
from taskspace.transfer.features import compute_embeddings
from taskspace.transfer.problem import TransferProblem
from taskspace.transfer.results import Distance
from taskspace.transfer.samples import Split


def compute_task2vec_distance(problem: TransferProblem) -> Distance:
    """Compute the distance between the Task2Vec embeddings of the source and of the target."""
    embeddings = (get_task_embedding(problem, task) for task in (problem.source, problem.target))
    return Distance("task2vec", compute_embedding_distance(*embeddings), problem.sample_counts)


def get_task_embedding(problem: TransferProblem, task: Split) -> Tensor:
    """Return the Task2Vec embedding of the training samples of `task`, cached after first use."""
    if "embedding" not in task.cache:
        stage_name = f"embedding {task.name}"
        task.cache["embedding"] = compute_task2vec_embedding(
            Task(task.name, task.training.x, task.training.y, task.classes),
            problem.probe,
            seed=problem.seed,
            progress=lambda completed, total: problem.progress(stage_name, completed / total),
        )
    return task.cache["embedding"]


def compute_task2vec_embedding(
    task: Task,
    probe: nn.Module,
    *,
    max_samples: int = 1000,
    max_passes: int = 10,
    seed: int = 0,
    batch_size: int = 32,
    progress: Callable[[int, int], None] | None = None,
) -> Tensor:
    """Compute the diagonal Fisher information of a probe on a task, averaged within each filter.

    A filter's entry is the mean over its weights w of E_x E_{y ~ p(y|x)} (∂ log p(y|x) / ∂w)²,
    where p is a linear head that is fitted to the probe's features (Achille et al., 2019). A filter
    is a slice along the first axis of a parameter with two or more axes, so biases and
    normalisation gains have none.

    Args:
        task: The task. Its held-out samples are not used.
        probe: The feature extractor, which is left unchanged.
        max_samples: The maximum size of the stratified subsample that is used.
        max_passes: The maximum number of backward passes for each sample. The exact mean over y
            takes classes − 1; beyond the maximum, random projections give an unbiased estimate.
        seed: The seed of the subsample and of the projections.
        batch_size: The batch size with which the features are computed.
        progress: Called after each sample with the completed and the total number of samples.

    Returns:
        A float64 vector on the CPU, with one entry for each filter.

    Raises:
        InputError: If `max_samples` or `max_passes` is too small, or the probe has no filters,
            constant features or no usable gradient.
        ConvergenceError: If the fit of the linear head does not converge.

    >>> from taskspace.data.task import as_task
    >>> task = as_task(([[0, 1], [1, 1], [2, 0], [3, 0]], list("aabb")))
    >>> tuple(compute_task2vec_embedding(task, nn.Linear(2, 3)).shape)
    (3,)
    """
    if max_passes < 1:
        raise InputError(f"max_passes must be 1 or more, not {max_passes}")
    if not any(weight.ndim > 1 for weight in probe.parameters()):
        raise InputError("the probe has no filters; give one with a convolution or a linear layer")
    generator = torch.Generator().manual_seed(seed)
    rows = _sample_stratified_rows(task, max_samples, generator)
    with torch.inference_mode(False), torch.enable_grad():
        x, y = task.x[rows], task.y[rows]
        head, p = fit_linear_head(compute_embeddings(probe, x, batch_size=batch_size), y)
        weights = {
            name: weight.detach().requires_grad_()
            for name, weight in probe.named_parameters()
            if weight.ndim > 1
        }
        total = torch.zeros((), dtype=torch.float64)
        with use_full_precision_eval(probe), disable_fused_kernels(probe):
            for index, sample in enumerate(iterate_batches(probe, x, 1)):
                features = call_with_weights(probe, weights, sample.clone()).flatten()
                factors = _compute_fisher_factors(head, p[index], max_passes, generator)
                total = total + _sum_squared_gradients(features, list(weights.values()), factors)
                if progress:
                    progress(index + 1, len(x))
    if not (total.isfinite().all() and total.any()):
        raise InputError(
            f"{task.name}: the probe's gradients are 0 or not finite; use another probe"
        )
    return total / len(x)


def compute_embedding_distance(a: Tensor, b: Tensor) -> float:
    """Return 1 − cos(a / (a + b), b / (a + b)), from 0 to 1, omitting entries that are 0 in both.

    >>> round(compute_embedding_distance(torch.tensor([1, 30, 0]), torch.tensor([3, 10, 0])), 12)
    0.4
    """
    a, b = (torch.as_tensor(vector, dtype=torch.float64).detach().cpu() for vector in (a, b))
    if a.ndim != 1 or a.shape != b.shape:
        raise InputError(
            f"the embeddings have shapes {tuple(a.shape)} and {tuple(b.shape)}; "
            "compute both with the same probe"
        )
    if not all(v.isfinite().all() and (v >= 0).all() and v.any() for v in (a, b)):
        raise InputError(
            "an embedding must be finite, non-negative and not all 0; "
            "use `compute_task2vec_embedding`"
        )
    u, v = ((vector / (a + b))[a + b > 0] for vector in (a, b))
    return min(float((u / u.norm() - v / v.norm()).square().sum()) / 2, 1.0)


def _sample_stratified_rows(task: Task, max_samples: int, generator: torch.Generator) -> Tensor:
    """Draw training rows: one of each class, and the others in proportion to the class sizes."""
    if max_samples < len(task.classes):
        raise InputError(f"{task.name} has {len(task.classes)} classes; raise max_samples to that")
    rows = torch.arange(len(task.y))
    rows = rows if task.held_out is None else rows[~task.held_out]
    rows = rows[torch.randperm(len(rows), generator=generator)]
    relative_ranks = torch.empty(len(rows), dtype=torch.float64)
    for label in range(len(task.classes)):
        is_member = task.y[rows] == label
        class_size = int(is_member.sum())
        relative_ranks[is_member] = torch.arange(class_size, dtype=torch.float64) / class_size
    return rows[relative_ranks.argsort(stable=True)[:max_samples]].sort().values


def _compute_fisher_factors(
    head: Tensor, p: Tensor, max_rows: int, generator: torch.Generator
) -> Tensor:
    """Return rows v such that Σ v vᵀ is the Fisher matrix of one sample's features.

    If that takes more than `max_rows` rows, they are random and the equality holds in expectation.
    """
    sqrt_p = p.sqrt()[:, None]
    rows = sqrt_p * (head - p @ head)
    # √p is orthogonal to the columns, so reflecting it onto the first axis zeroes the first row.
    rows = rows[1:] - sqrt_p[1:] * rows[0] / (1 + sqrt_p[0])
    if len(rows) <= max_rows:
        return rows
    signs = 2 * torch.randint(2, (max_rows, len(rows)), generator=generator).double() - 1
    return signs @ rows / float(np.sqrt(max_rows))


def _sum_squared_gradients(features: Tensor, weights: list[Tensor], factors: Tensor) -> Tensor:
    """Return each filter's mean squared derivative of ⟨v, features⟩, summed over `factors` v."""
    if not features.requires_grad:
        raise InputError("the probe's features have no gradient; remove its no_grad or detach")
    squares = []
    for factor in factors.to(features):
        gradients = torch.autograd.grad(
            features, weights, factor, retain_graph=True, materialize_grads=True
        )
        filters = (gradient.to_dense().flatten(1) for gradient in gradients)
        squares.append(torch.cat([f.norm(dim=1).double().square() / f.shape[1] for f in filters]))
    return torch.stack(squares).sum(0).cpu()
