"""Bounds on the mean gap at K equally spaced checkpoints, in terms of the path through them."""

import numpy as np
from numpy.typing import ArrayLike

from taskspace.arrays import convert_array
from taskspace.bounds.chernoff import ChernoffBound
from taskspace.errors import InputError


def compute_riemann_sum(values: ArrayLike) -> float:
    """Compute Σ Δτ·valueₖ over K checkpoints, with Δτ = 1/K.

    Args:
        values: One finite, non-negative value per checkpoint.

    Returns:
        The sum. For speeds it approximates the length, and for loss increments it is T_K / K.

    Raises:
        InputError: If `values` is not a non-empty vector of finite, non-negative numbers.

    Example:
        >>> compute_riemann_sum([1, 2, 6])
        3.0
    """
    terms = convert_array(values, "values")
    if terms.ndim != 1 or terms.size == 0 or not (np.isfinite(terms) & (terms >= 0)).all():
        raise InputError("there must be one finite value, 0 or more, for each checkpoint")
    return float(terms.sum() / terms.size)


def build_length_bound(speeds: ArrayLike, *, loss_range: float) -> ChernoffBound:
    """Build the tail bound exp(−2K (ε − 2L)² / M²) for a path of length L = Σ Δτ·vₖ.

    This is Eq. 15 of Gao & Chaudhari with L substituted for R.

    Args:
        speeds: The speed vₖ at each of the K checkpoints.
        loss_range: The range M of the loss.

    Returns:
        The bound, with L as its `complexity`.

    Raises:
        InputError: If `speeds` is not a non-empty vector of finite, non-negative numbers, or
            `loss_range` is not finite and positive.

    Example:
        >>> round(build_length_bound([0.1, 0.2], loss_range=1).compute_tail(0.8), 4)
        0.3679
    """
    length = compute_riemann_sum(convert_array(speeds, "speeds"))
    return ChernoffBound(checkpoints=np.size(speeds), loss_range=loss_range, complexity=length)


def build_variation_bound(
    increments: ArrayLike, *, sample_size: int, loss_range: float
) -> ChernoffBound:
    """Build the tail bound exp(−2NK (ε − 2T/K)² / M²), where T is the sum of the loss increments.

    Args:
        increments: The loss increment E|Δℓₖ| at each of the K checkpoints.
        sample_size: The sample size N at each checkpoint.
        loss_range: The range M of the loss.

    Returns:
        The bound. Its `certified_gap(δ)` is 2T/K + M √(ln(1/δ) / (2NK)).

    Raises:
        InputError: If `increments` is not a non-empty vector of finite, non-negative numbers,
            `sample_size` is below 1, or `loss_range` is not finite and positive.

    Example:
        >>> bound = build_variation_bound([0.1, 0.2], sample_size=25, loss_range=1)
        >>> round(bound.compute_tail(0.4), 4)
        0.3679
    """
    increments = convert_array(increments, "increments")
    return ChernoffBound(
        complexity=compute_riemann_sum(increments),
        checkpoints=np.size(increments),
        samples=sample_size,
        loss_range=loss_range,
    )
