"""The task at time τ between a source and a target (Gao & Chaudhari, Eqs. 7–9 and Section 3.4)."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import sparray

from taskspace.arrays import FloatArray, IndexArray
from taskspace.errors import InputError
from taskspace.transport.clouds import Cloud, check_same_dimension
from taskspace.transport.validation import validate_plan
from taskspace.validation import check_tau


def displacement(source: Cloud, target: Cloud, plan: ArrayLike | sparray, tau: float) -> Cloud:
    """Build the displacement interpolation, with mass Γᵢⱼ at (1 − τ) xᵢ + τ yⱼ (Eq. 7).

    The labels, if any, are interpolated with the same weights (Eq. 8).

    Args:
        source: The points xᵢ.
        target: The points yⱼ.
        plan: A dense or sparse Γ, with row sums `source.mass` and column sums `target.mass`.
        tau: The time τ, between 0 and 1.

    Returns:
        A cloud with one point for each nonzero entry of a dense plan, or stored entry of a sparse
        one.

    Raises:
        InputError: If `tau` is outside [0, 1], `plan` is not a plan between the clouds, the clouds
            differ in dimension or class count, or only one has labels.

    Example:
        >>> displacement(Cloud([0], labels=[[1, 0]]), Cloud([8], labels=[[0, 1]]), [[1]], 0.25)
        Cloud([[2.0]], [1.0], labels=[[0.75, 0.25]])
    """
    check_tau(tau)
    pairs = validate_plan(plan, source.mass, target.mass, InputError)
    return _interpolate_pairs(source, target, pairs.row, pairs.col, tau, pairs.data)


def mixture(source: Cloud, target: Cloud, tau: float) -> Cloud:
    """Build the mixture (1 − τ) source + τ target, in which no point or label changes (Eq. 9).

    Args:
        source: The cloud at τ = 0.
        target: The cloud at τ = 1.
        tau: The time τ, between 0 and 1.

    Returns:
        A cloud with the points of `source`, followed by those of `target`.

    Raises:
        InputError: If `tau` is outside [0, 1], the clouds differ in dimension or class count, or
            only one has labels.

    Example:
        >>> mixture(Cloud([0]), Cloud([8]), 0.25)
        Cloud([[0.0], [8.0]], [0.75, 0.25])
    """
    check_tau(tau)
    check_same_dimension(source, target)
    labels = _get_label_pair(source, target)
    return Cloud(
        np.vstack([source.points, target.points]),
        np.concatenate([(1 - tau) * source.mass, tau * target.mass]),
        labels=None if labels is None else np.vstack(labels),
    )


def sample_mixing_weights(tau: float, size: int, rng: np.random.Generator) -> FloatArray:
    """Sample mixup weights λ ~ Beta(τ, 1 − τ). At τ = 0 and τ = 1, every λ equals τ.

    Args:
        tau: The time τ, between 0 and 1, which is the mean of λ.
        size: The number of samples.
        rng: The random number generator.

    Returns:
        A vector of `size` weights.

    Raises:
        InputError: If `tau` is outside [0, 1], or `size` is less than 1.

    Example:
        >>> sample_mixing_weights(1.0, 2, np.random.default_rng(0)).tolist()
        [1.0, 1.0]
    """
    check_tau(tau)
    if size < 1:
        raise InputError(f"size must be at least 1, not {size}")
    return rng.beta(tau, 1 - tau, size) if 0 < tau < 1 else np.full(size, float(tau))


def beta_mixup(
    source: Cloud,
    target: Cloud,
    plan: ArrayLike | sparray,
    tau: float,
    size: int,
    rng: np.random.Generator,
) -> Cloud:
    """Sample points (1 − λ) xᵢ + λ yⱼ, with (i, j) ~ Γ and λ ~ Beta(τ, 1 − τ) (Section 3.4).

    Each sample has its own λ, which also interpolates its labels.

    Args:
        source: The points xᵢ.
        target: The points yⱼ.
        plan: A dense or sparse Γ, with row sums `source.mass` and column sums `target.mass`.
        tau: The time τ, between 0 and 1.
        size: The number of samples.
        rng: The random number generator.

    Returns:
        A cloud of `size` points of equal mass.

    Raises:
        InputError: If `size` is less than 1, or `displacement` would reject the other arguments.

    Example:
        >>> beta_mixup(Cloud([0]), Cloud([8]), [[1]], 1.0, 2, np.random.default_rng(0))
        Cloud([[8.0], [8.0]], [0.5, 0.5])
    """
    weights = sample_mixing_weights(tau, size, rng)[:, None]
    pairs = validate_plan(plan, source.mass, target.mass, InputError)
    pair_indices = rng.choice(len(pairs.data), size, p=pairs.data)
    i, j = pairs.row[pair_indices], pairs.col[pair_indices]
    return _interpolate_pairs(source, target, i, j, weights, np.ones(size))


def _interpolate_pairs(
    source: Cloud,
    target: Cloud,
    i: IndexArray,
    j: IndexArray,
    weight: float | FloatArray,
    mass: FloatArray,
) -> Cloud:
    """Build the cloud (1 − `weight`) source[i] + `weight` target[j], for points and labels."""
    check_same_dimension(source, target)
    points = (1 - weight) * source.points[i] + weight * target.points[j]
    if (labels := _get_label_pair(source, target)) is None:
        return Cloud(points, mass)
    return Cloud(points, mass, labels=(1 - weight) * labels[0][i] + weight * labels[1][j])


def _get_label_pair(source: Cloud, target: Cloud) -> tuple[FloatArray, FloatArray] | None:
    """Return the labels of both clouds, which must be compatible, or None if neither has any."""
    if source.labels is None and target.labels is None:
        return None
    if source.labels is None or target.labels is None:
        raise InputError("only one of source and target has labels")
    class_counts = source.labels.shape[1], target.labels.shape[1]
    if class_counts[0] != class_counts[1]:
        raise InputError(f"source and target have {class_counts[0]} and {class_counts[1]} classes")
    return source.labels, target.labels
