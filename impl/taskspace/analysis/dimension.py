"""Estimate the dimension of the subspace that a set of parameter vectors lies near."""

import numpy as np
from numpy.typing import ArrayLike
from pydantic import BaseModel

from taskspace.analysis import noise
from taskspace.analysis.components import PrincipalComponents
from taskspace.analysis.gaps import (
    EXACT_RANK_GAP,
    MIN_NOISE_COMPONENTS,
    STRONG_GAP,
    compute_gaps,
    count_stable_gaps,
    find_competing_gap,
)
from taskspace.arrays import FloatArray
from taskspace.errors import InputError

MIN_TASKS = 12
"""The minimum number of distinct rows."""
MIN_GAP = 2.0
"""The minimum ratio of two successive eigenvalues that counts as a gap."""
DEFAULT_MAX_DIMENSION = 998
"""The largest dimension that a random half of the tasks, at most 1,000 rows, can confirm."""

_GAP_SAMPLING_COEFFICIENT = 10  # Sampling alone seldom produces a gap of exp(10 / √tasks).

# The rows are split into two random halves 20 times, and 80% of the halves must agree.
_SPLIT_COUNT = 20
_MAX_HALF_SIZE = 1000
_MIN_AGREEMENT = 0.8

# The conditions under which the rows can fill their columns.
_MAX_FILLED_COLUMNS = 10
_MAX_FILLED_COLUMNS_OF_ANY_KURTOSIS = 3
_MIN_ROWS_PER_COLUMN = 10
_MAX_BOX_KURTOSIS_SCORE = -3


class DimensionEstimate(BaseModel):
    """The result of `estimate_dimension`. `Subspace`, which extends it, describes the fields."""

    dimension: int | None
    doubt: str | None
    candidate: int
    gap: float
    agreement: float
    interval: tuple[int, int]
    searched: int


def pca_spectrum(rows: ArrayLike) -> FloatArray:
    """Compute each principal component's fraction of the variance.

    Args:
        rows: An array or tensor of shape (tasks, parameters).

    Returns:
        The fractions, in descending order. There is one for each varying column, and at most
        tasks − 1.

    Raises:
        InputError: If `rows` is not a finite real matrix with 3 to 10,000 rows, or if all its rows
            are equal.

    >>> pca_spectrum([[2, 0], [-2, 0], [0, 1], [0, -1]]).round(9).tolist()
    [0.8, 0.2]
    """
    return PrincipalComponents(rows).spectrum


def eigengap_dimension(spectrum: ArrayLike, *, max_dimension: int = 20) -> tuple[int, float]:
    """Find the k with the largest ratio λₖ / λₖ₊₁ between successive eigenvalues.

    Every spectrum has such a k, even that of noise; `analyse` also checks that the gap is clear.

    Args:
        spectrum: The eigenvalues, in descending order. Those below 1e-12 of the first are rounding
            errors, and count as equal.
        max_dimension: The largest k to consider.

    Returns:
        k, counted from 1, and its ratio.

    Raises:
        InputError: If `spectrum` is not a descending vector of two or more finite values of which
            the first is positive, or if `max_dimension` is below 1.

    >>> eigengap_dimension([8, 4, 0.25, 0.125])
    (2, 16.0)
    """
    values = np.asarray(spectrum, dtype=float)
    if values.ndim != 1 or len(values) < 2 or not np.isfinite(values).all():
        raise InputError("spectrum must be a vector of two or more finite eigenvalues")
    if values[0] <= 0 or (np.diff(values) > 0).any():
        raise InputError("spectrum must be descending, and start with a positive eigenvalue")
    if max_dimension < 1:
        raise InputError(f"max_dimension must be 1 or more, not {max_dimension}")
    ratios = compute_gaps(values, max_dimension)
    return int(ratios.argmax()) + 1, float(ratios.max())


def compute_participation_ratio(spectrum: ArrayLike) -> float:
    """Compute (Σλ)² / Σλ², a continuous count of the components of a spectrum without a gap.

    >>> compute_participation_ratio([1, 1, 1, 0])
    3.0
    """
    values = np.asarray(spectrum, dtype=float)
    return float(values.sum() ** 2 / (values**2).sum())


def estimate_dimension(
    components: PrincipalComponents, *, max_dimension: int, parameter_count: int
) -> DimensionEstimate:
    """Estimate the dimension as the index of the spectrum's largest gap, if that gap is clear.

    If it is not, and the rows fill the columns that vary, the dimension is the number of those
    columns. The docstring of `analyse` lists the conditions and the measured error rate.

    Args:
        components: The PCA of distinct rows.
        max_dimension: The largest dimension to return. A gap beyond it can still cause a doubt.
        parameter_count: The number of columns, including the constant ones.

    Raises:
        InputError: If there are fewer than `MIN_TASKS` rows.
    """
    scores, varying_count = components.scores, components.varying_count
    limit = _get_search_limit(len(scores), max_dimension)
    if rank := noise.find_constrained_rank(components):
        estimate = _assess_largest_gap(components, limit, column_count=rank)
        if estimate.dimension and estimate.dimension <= rank - MIN_NOISE_COMPONENTS:
            return estimate
    if varying_count > 1:
        estimate = _assess_largest_gap(components, limit, varying_count)
        if estimate.dimension or varying_count > limit:
            return estimate
        has_exact_rank = varying_count < parameter_count and estimate.gap < STRONG_GAP
        if not (has_exact_rank or _fills_columns(components, estimate)):
            return estimate
    # The rows fill the varying columns. One component of zero variance puts a gap after them.
    scores, spectrum = np.pad(scores, [(0, 0), (0, 1)]), np.r_[components.spectrum, 0]
    estimate = _measure_largest_gap(scores, spectrum, limit)
    return estimate.model_copy(update={"dimension": varying_count})


def count_leading_components(components: PrincipalComponents, max_dimension: int) -> int:
    """Count the components before the largest gap, or its later competitor; 0 without a gap."""
    task_count = len(components.scores)
    limit = _get_search_limit(task_count, max_dimension)
    gaps = compute_gaps(components.spectrum)
    if gaps[:limit].max(initial=0) < MIN_GAP:
        return 0
    candidate = int(gaps[:limit].argmax()) + 1
    competitor = find_competing_gap(
        gaps,
        candidate,
        task_count=task_count,
        column_count=components.varying_count,
        min_gap=_compute_min_gap(task_count),
    )
    return competitor if competitor and candidate < competitor <= limit else candidate


def _get_search_limit(task_count: int, max_dimension: int) -> int:
    """Return the largest dimension, up to `max_dimension`, that `task_count` rows can confirm."""
    if task_count < MIN_TASKS:
        raise InputError(f"{task_count} distinct rows are too few; the minimum is {MIN_TASKS}")
    return min(max_dimension, task_count // 2 - 2)  # A half needs one component after the gap.


def _compute_min_gap(task_count: int) -> float:
    """Compute the eigenvalue ratio that sampling alone seldom reaches."""
    return float(max(MIN_GAP, np.exp(_GAP_SAMPLING_COEFFICIENT / np.sqrt(task_count))))


def _measure_largest_gap(scores: FloatArray, spectrum: FloatArray, limit: int) -> DimensionEstimate:
    """Find the largest gap, and count the random halves of the rows that have the same one."""
    candidate, gap = eigengap_dimension(spectrum, max_dimension=limit)
    rng, size = np.random.default_rng(0), min(len(scores) // 2, _MAX_HALF_SIZE)
    half_limit = min(limit, max(candidate, count_stable_gaps(size, scores.shape[1])))
    half_candidates = []
    for _ in range(_SPLIT_COUNT):
        for half in scores[rng.permutation(len(scores))[: 2 * size].reshape(2, size)]:
            half -= half.mean(0)
            values = np.linalg.eigvalsh(half @ half.T if size < half.shape[1] else half.T @ half)
            half_candidates.append(compute_gaps(values[::-1], half_limit).argmax() + 1)
    low, high = np.quantile(half_candidates, [0.05, 0.95], method="nearest")
    return DimensionEstimate(
        dimension=candidate,
        doubt=None,
        candidate=candidate,
        gap=gap,
        agreement=float(np.mean(np.equal(half_candidates, candidate))),
        interval=(min(low, candidate), max(high, candidate)),
        searched=min(len(spectrum) - 1, limit),
    )


def _assess_largest_gap(
    components: PrincipalComponents, limit: int, column_count: int
) -> DimensionEstimate:
    """Measure the largest gap in the first `column_count` components, and check that it is clear.

    Records store the text of `doubt`, so a change to it changes them.
    """
    scores, spectrum = components.scores[:, :column_count], components.spectrum[:column_count]
    estimate = _measure_largest_gap(scores, spectrum, limit)
    candidate, gap, doubt = estimate.candidate, estimate.gap, None
    gaps, residuals = compute_gaps(spectrum), scores[:, candidate:]
    min_gap = _compute_min_gap(len(scores))
    competitor = find_competing_gap(
        gaps, candidate, task_count=len(scores), column_count=column_count, min_gap=min_gap
    )
    if gap < min_gap and not (competitor and gaps[competitor - 1] >= min_gap):
        doubt = f"no eigenvalue is {min_gap:.2g} times the next"
    elif competitor:
        doubt = (
            f"there are gaps after component {candidate} (a factor of {gap:.3g}) "
            f"and after component {competitor} (a factor of {gaps[competitor - 1]:.3g})"
        )
        if competitor > limit:
            doubt += f"; a dimension above {limit} needs more tasks or a larger max_dimension"
    elif gap < STRONG_GAP and spectrum[:candidate].sum() < 1 / 2:
        doubt = f"the gap after component {candidate} is narrow, and most variance lies beyond it"
    elif column_count <= noise.MAX_NARROW_COLUMNS and not noise.is_noise_floor(residuals, gap):
        doubt = (
            f"the variance after component {candidate} may be signal and not noise, "
            f"so the rows may fill all {column_count} varying columns"
        )
    elif noise.is_gap_unit_dependent(components, candidate) and not noise.is_isotropic(residuals):
        doubt = (
            f"the gap after component {candidate} vanishes if the columns are standardised, so it "
            f"may only reflect their units, and the rows may fill all {column_count} varying "
            "columns"
        )
    elif gap > EXACT_RANK_GAP and noise.is_nearly_full_rank(components, candidate):
        doubt = (
            f"the rank {candidate} may come from tied columns or a few constraints, "
            "and noise would have it too"
        )
    elif estimate.agreement < _MIN_AGREEMENT:
        doubt = (
            f"only {estimate.agreement:.0%} of random halves of the tasks have the same largest gap"
        )
    return estimate.model_copy(update={"dimension": None if doubt else candidate, "doubt": doubt})


def _fills_columns(components: PrincipalComponents, estimate: DimensionEstimate) -> bool:
    """Check whether every direction of a matrix with few columns is signal, as in a box."""
    scores, candidate, gap = components.scores, estimate.candidate, estimate.gap
    row_count, column_count = scores.shape
    if column_count > min(_MAX_FILLED_COLUMNS, row_count // _MIN_ROWS_PER_COLUMN):
        return False
    if column_count <= _MAX_FILLED_COLUMNS_OF_ANY_KURTOSIS and gap < STRONG_GAP:
        return True
    residuals = scores[:, candidate:] if gap >= MIN_GAP else scores
    # Rounding errors are bounded too, but their gap is large in any units.
    may_be_box = gap < EXACT_RANK_GAP or noise.is_gap_unit_dependent(components, candidate)
    return may_be_box and noise.compute_kurtosis_score(residuals) < _MAX_BOX_KURTOSIS_SCORE
