"""The expected absolute change of a sample's loss between consecutive checkpoints."""

from itertools import pairwise

import numpy as np
from numpy.typing import ArrayLike

from taskspace.arrays import FloatArray, convert_array
from taskspace.errors import InputError
from taskspace.toy.minimiser import compute_minimiser
from taskspace.toy.quadrature import build_quadrature_rule
from taskspace.toy.tasks import GaussianTask, Interpolation, MixtureComponents, interpolate_tasks


def compute_minimiser_path(
    source: GaussianTask, target: GaussianTask, interpolation: Interpolation, step_count: int
) -> FloatArray:
    """Compute the minimiser w*(τ) at τ = 0, 1/K, …, 1.

    Args:
        source: The task at τ = 0.
        target: The task at τ = 1.
        interpolation: "displacement" or "mixture".
        step_count: The number of steps K.

    Returns:
        K + 1 rows of (slope, bias).

    Raises:
        InputError: If `interpolation` is unknown, or `step_count` is less than 1.
        ConvergenceError: If Newton's method does not converge.

    Example:
        >>> task = GaussianTask((-1, 3))
        >>> compute_minimiser_path(task, task.shift_means(1), "displacement", 2).round(9).tolist()
        [[4.0, -4.0], [4.0, -6.0], [4.0, -8.0]]
    """
    if step_count < 1:
        raise InputError(f"step_count must be 1 or more, not {step_count}")
    times = (k / step_count for k in range(step_count + 1))
    return np.array([compute_minimiser(source, target, interpolation, tau) for tau in times])


def compute_loss_increments(
    source: GaussianTask, target: GaussianTask, interpolation: Interpolation, path: ArrayLike
) -> FloatArray:
    """Compute E|ℓ(wₖ) − ℓ(wₖ₋₁)| on the task at τ = k/K, for k = 1 … K (Gao & Chaudhari, Eq. 26).

    Args:
        source: The task at τ = 0.
        target: The task at τ = 1.
        interpolation: "displacement" or "mixture".
        path: A row (slope, bias) for each of w₀ … w_K.

    Returns:
        The K increments, whose sum is T_K.

    Raises:
        InputError: If `interpolation` is unknown, or `path` is not two or more finite rows.

    Example:
        >>> task, path = GaussianTask((0.0, 0.0)), [[0, -1], [0, 1], [0, 1]]
        >>> compute_loss_increments(task, task, "mixture", path).round(12).tolist()
        [1.0, 0.0]
    """
    weights = convert_array(path, "path")
    if weights.shape[1:] != (2,) or len(weights) < 2 or not np.isfinite(weights).all():
        raise InputError("path must be two or more finite rows of (slope, bias)")
    end_times = np.linspace(0, 1, len(weights))[1:]
    tasks = (interpolate_tasks(source, target, interpolation, 1 - tau, tau) for tau in end_times)
    return np.array(
        [
            _compute_increment(task, previous, current)
            for task, (previous, current) in zip(tasks, pairwise(weights), strict=True)
        ]
    )


def _compute_increment(task: MixtureComponents, previous: FloatArray, current: FloatArray) -> float:
    """Compute E|ℓ(current) − ℓ(previous)| on `task`, for two classifiers."""
    # |Δℓ| = s·ℓ(current) − s·ℓ(previous), where the sign s flips at the x with equal logits. Each
    # term then gets quadrature panels for its own classifier, however far apart the two are.
    step, label_sign = current - previous, 1 - 2 * task.label[:, None]

    def compute_signed_loss(classifier: FloatArray) -> float:
        x, _, weight = build_quadrature_rule(task, classifier, kink=step)
        loss = np.logaddexp(0, label_sign * (classifier[0] * x + classifier[1]))
        sign = np.sign(label_sign * (step[0] * x + step[1]))
        return float(np.vdot(task.mass[:, None] * weight, sign * loss))

    return max(compute_signed_loss(current) - compute_signed_loss(previous), 0.0)
