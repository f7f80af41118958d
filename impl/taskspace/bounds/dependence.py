"""Gaps and bounds when the weights depend on the samples, or the samples on one another."""

import math
from dataclasses import replace
from functools import reduce

import numpy as np
from numpy.typing import ArrayLike

from taskspace.arrays import FloatArray, convert_array
from taskspace.bounds.chernoff import ChernoffBound
from taskspace.bounds.enumeration import MAX_TERMS
from taskspace.bounds.finite_class import FiniteClass
from taskspace.errors import InputError


def compute_excess_gaps(
    family: FiniteClass, norms: ArrayLike, predictor_index: int, sample_size: int
) -> FloatArray:
    """Compute a predictor's gap minus 2 R_N of its own ball, on every possible sample.

    The ball contains the predictors whose norm is no larger than this predictor's, as in Gao &
    Chaudhari, Eqs. 16–17.

    Args:
        family: The class of predictors.
        norms: The norm of each predictor in `family`.
        predictor_index: The index of the predictor in `family`.
        sample_size: The sample size N.

    Returns:
        One value per sample, in the order of `family.enumerate_samples(sample_size)`.

    Raises:
        InputError: If `norms` is not one finite value per predictor, `predictor_index` is out of
            range, or `sample_size` is below 1 or too large to enumerate.

    Example:
        >>> family = FiniteClass([[1, 1], [0, 1]], [0.25, 0.75])
        >>> compute_excess_gaps(family, [0, 1], 1, 1).round(12).tolist()
        [-0.5, 0.5]
    """
    radii = convert_array(norms, "norms")
    if radii.shape != family.losses.shape[:1] or not np.isfinite(radii).all():
        raise InputError("norms must contain one finite norm for each predictor")
    predictor = family.select_predictors([predictor_index])
    gaps, _ = predictor.enumerate_worst_gaps(sample_size)
    ball = family.select_predictors(np.flatnonzero(radii <= radii[predictor_index]))
    return gaps - 2 * ball.rademacher(sample_size)


def compute_union_bound_gap(bound: ChernoffBound, risk: float, radius_count: int) -> float:
    """Compute the certified gap when each checkpoint selects one of J balls from its own sample.

    Args:
        bound: The bound for balls that are fixed in advance.
        risk: The allowed probability δ that the mean gap exceeds the result.
        radius_count: The number of balls J.

    Returns:
        2R + M √((K ln J + ln(1/δ)) / (2NK)), by a union bound over all J^K selections.

    Raises:
        InputError: If `radius_count` is below 1, or `risk` is not strictly between 0 and 1.

    Example:
        >>> bound = ChernoffBound(checkpoints=10**12, samples=50)
        >>> round(compute_union_bound_gap(bound, 0.05, radius_count=8), 3)
        0.144
    """
    if radius_count < 1:
        raise InputError(f"radius_count must be 1 or more, not {radius_count}")
    complexity_term = 2 * bound.complexity
    union_term = bound.loss_range * math.sqrt(math.log(radius_count) / (2 * bound.samples))
    return complexity_term + math.hypot(bound.certified_gap(risk) - complexity_term, union_term)


def build_shared_sample_bound(bound: ChernoffBound) -> ChernoffBound:
    """Build the bound that remains valid for any overlap between the checkpoints' samples.

    Hölder's inequality replaces the product of the moments, which removes the factor K.

    Args:
        bound: The bound for independent samples.

    Returns:
        The bound exp(−2N (ε − 2R)² / M²).

    Example:
        >>> bound = build_shared_sample_bound(ChernoffBound(checkpoints=9, samples=50))
        >>> round(bound.compute_tail(0.1), 4)
        0.3679
    """
    return replace(bound, checkpoints=1)


def compute_adaptive_tail(
    family: FiniteClass, epsilon: float, *, sample_size: int, checkpoint_count: int
) -> float:
    """Maximise Pr{mean gap > ε} over all rules that select each predictor from earlier samples.

    Each checkpoint's own sample is independent of the earlier ones. The maximum is computed by
    backward induction.

    Args:
        family: The class from which the predictors are selected.
        epsilon: The threshold ε on the mean gap.
        sample_size: The sample size N at each checkpoint.
        checkpoint_count: The number of checkpoints K.

    Returns:
        The exact tail probability under the worst rule.

    Raises:
        InputError: If `epsilon` is not finite, `sample_size` or `checkpoint_count` is below 1, or
            the enumeration needs more than `MAX_TERMS` terms.

    Example:
        >>> family = FiniteClass([[0, 1], [1, 0]], [0.5, 0.5])
        >>> round(compute_adaptive_tail(family, 0.4, sample_size=1, checkpoint_count=2), 12)
        0.25
    """
    if checkpoint_count < 1 or not math.isfinite(epsilon):
        raise InputError("checkpoint_count must be 1 or more, and epsilon must be finite")
    counts, probabilities = family.enumerate_samples(sample_size)
    gaps = np.array(
        [family.select_predictors([h]).compute_worst_gap(counts) for h in range(len(family.losses))]
    )
    # Logarithms are compared because the term count itself can be too large to compute.
    if checkpoint_count * math.log(max(gaps.size, 2)) > math.log(MAX_TERMS):
        raise InputError(
            f"enumerating {checkpoint_count} checkpoints needs more than {MAX_TERMS:,} terms"
        )
    # The axes are predictor, sample, predictor, sample, … in the order of the checkpoints.
    tail = reduce(np.add.outer, [gaps] * checkpoint_count) > checkpoint_count * epsilon
    for _ in range(checkpoint_count):
        tail = (tail @ probabilities).max(-1)
    return float(tail)
