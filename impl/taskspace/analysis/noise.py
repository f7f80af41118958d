"""Tests of whether the principal components on either side of a gap are noise or signal."""

import numpy as np

from taskspace.analysis.components import PrincipalComponents
from taskspace.analysis.gaps import (
    EXACT_RANK_GAP,
    MIN_NOISE_COMPONENTS,
    NEARLY_FULL_RANK_FRACTION,
    STRONG_GAP,
    compute_gaps,
)
from taskspace.arrays import FloatArray

MAX_NARROW_COLUMNS = 30
"""With at most this many varying columns, the components after a gap must look like noise."""

_MIN_GAP_WITHOUT_NOISE_FLOOR = 50.0  # It applies if too few components follow the gap.
_MAX_BOX_GAP = 1e5  # After a larger gap, bounded components are not taken for a box's short sides.
_MIN_NOISE_KURTOSIS_SCORE = -2
_MAX_NOISE_VARIANCE_RATIO = 2.0  # Of the largest variance to its expected value for noise.
_MAX_COLLAPSED_COMPONENTS = 2  # Nearly square noise has this many eigenvalues close to zero.
_LEVERAGE_TOLERANCE = 1e-4


def find_constrained_rank(components: PrincipalComponents) -> int | None:
    """Return the rank if a few linear constraints, such as a duplicated column, reduce it.

    The last eigenvalues of a nearly square noise matrix also fall to zero, and count as such.
    """
    min_rank = max(NEARLY_FULL_RANK_FRACTION * components.varying_count, MIN_NOISE_COMPONENTS + 1)
    ranks = np.flatnonzero(compute_gaps(components.spectrum) > EXACT_RANK_GAP) + 1
    ranks = ranks[ranks >= min_rank]
    if not ranks.size:
        return None
    rank = int(ranks[0])
    if rank >= len(components.spectrum) - _MAX_COLLAPSED_COMPONENTS:
        return rank
    # Copies and fixed sums give most columns the same leverage. A span of weak directions does not.
    leverages = components.compute_leverages(rank)
    deviation = np.median(abs(leverages - np.median(leverages)))
    return rank if deviation < _LEVERAGE_TOLERANCE else None


def is_nearly_full_rank(components: PrincipalComponents, rank: int) -> bool:
    """Check whether `rank` is high enough for noise, and near the number of distinct columns."""
    if rank <= MIN_NOISE_COMPONENTS:
        return False
    return rank >= NEARLY_FULL_RANK_FRACTION * components.count_distinct_columns()


def is_noise_floor(residuals: FloatArray, gap: float) -> bool:
    """Check whether `residuals`, the scores after `gap` in a narrow matrix, look like noise."""
    has_enough_components = residuals.shape[1] >= MIN_NOISE_COMPONENTS
    if gap < (STRONG_GAP if has_enough_components else _MIN_GAP_WITHOUT_NOISE_FLOOR):
        return False
    return gap >= _MAX_BOX_GAP or compute_kurtosis_score(residuals) > _MIN_NOISE_KURTOSIS_SCORE


def is_isotropic(residuals: FloatArray) -> bool:
    """Check whether `residuals` has enough components, of about equal variance, to be noise."""
    row_count, component_count = residuals.shape
    variances = residuals.var(0)
    sampling_ratio = (1 + np.sqrt(component_count / row_count)) ** 2  # The Marchenko–Pastur edge.
    return bool(
        component_count >= MIN_NOISE_COMPONENTS
        and variances[0] <= _MAX_NOISE_VARIANCE_RATIO * sampling_ratio * np.median(variances)
        and compute_kurtosis_score(residuals) > _MIN_NOISE_KURTOSIS_SCORE
    )


def is_gap_unit_dependent(components: PrincipalComponents, candidate: int) -> bool:
    """Check whether a narrow matrix has no strong gap after `candidate` once it is standardised."""
    if components.varying_count > MAX_NARROW_COLUMNS:
        return False
    gaps = compute_gaps(components.compute_correlation_spectrum(), candidate)
    return bool(gaps[-1] < STRONG_GAP)


def compute_kurtosis_score(scores: FloatArray) -> float:
    """Standardise Mardia's kurtosis of principal component scores by its Gaussian moments.

    It is near 0 for Gaussian noise, and negative for a bounded distribution such as a box.
    """
    n, p = scores.shape
    if n <= p + 1 or not (variances := scores.var(0)).all():
        return 0.0
    kurtosis = np.mean((scores**2 / variances).sum(1) ** 2)
    mean = p * (p + 2) * (n - 1) / (n + 1)
    variance = 8 * p * (p + 2) * (n - 3) * ((n - p) ** 2 - 1) / ((n + 1) ** 2 * (n + 3) * (n + 5))
    return float((kurtosis - mean) / np.sqrt(variance))
