"""The gaps of a spectrum, and the search for a gap that competes with the largest one.

The gap after component k is the ratio λₖ / λₖ₊₁ of two successive eigenvalues.
"""

import numpy as np

from taskspace.analysis.components import ROUNDING_FLOOR
from taskspace.arrays import FloatArray

STRONG_GAP = 10.0
"""The minimum gap if noise has most of the variance, or if there are few columns."""
EXACT_RANK_GAP = 1000.0
"""A gap above this is treated as the end of an exact rank."""
NEARLY_FULL_RANK_FRACTION = 0.8
"""Noise with a few linear constraints has a rank of at least this fraction of its columns."""
MIN_NOISE_COMPONENTS = 5
"""The minimum number of components in a noise floor."""

# A later gap g is similar to the candidate's if g ** exponent exceeds the candidate's. The first
# gap of a power law is 1.7 times its second on a log scale.
_SIMILARITY_EXPONENT = 2.5
_FIRST_GAP_SIMILARITY_EXPONENT = 4.0  # For a gap after component 1 that is below `STRONG_GAP`.
_SIMILARITY_RANGE = 50  # Similar gaps are searched up to this index, or twice the candidate.

# The gap that ends a group of weaker directions is at least max(3, exp(6 / √tasks)).
_MIN_SECOND_GAP = 3.0
_SECOND_GAP_SAMPLING_COEFFICIENT = 6
_ROUNDING_GAP = 1e6  # The components after a gap of this size are rounding errors.

_MIN_EARLIER_GAP = 100.0  # Any gap of this size before an exact rank competes with it.
_EDGE_WIDTH = 10  # The number of unstable ratios at the end of a square noise matrix's spectrum.


def compute_gaps(spectrum: FloatArray, count: int | None = None) -> FloatArray:
    """Compute the first `count` gaps, or all; eigenvalues below the rounding floor are equal."""
    floor = max(ROUNDING_FLOOR * spectrum[0], np.finfo(float).tiny)
    leading = np.maximum(spectrum if count is None else spectrum[: count + 1], floor)
    return np.asarray(leading[:-1] / leading[1:])


def count_stable_gaps(row_count: int, column_count: int) -> int:
    """Count the gaps before the spectrum of a nearly square noise matrix falls to zero."""
    smaller, larger = sorted((row_count - 1, column_count))
    return max(min(smaller - 1, larger - _EDGE_WIDTH), smaller // 2)


def find_competing_gap(
    gaps: FloatArray, candidate: int, *, task_count: int, column_count: int, min_gap: float
) -> int | None:
    """Find the largest gap that competes with the one after component `candidate`.

    Args:
        gaps: All gaps of the spectrum.
        candidate: The number of components before the candidate's gap.
        task_count: The number of rows.
        column_count: The number of varying columns.
        min_gap: The smallest gap that sampling alone seldom produces with `task_count` rows.

    Returns:
        The number of components before the competing gap, or None if no gap competes.
    """
    gap, indices = gaps[candidate - 1], np.arange(1, len(gaps) + 1)
    is_stable = indices <= count_stable_gaps(task_count, column_count)

    # A smooth decay has later gaps of similar size on a log scale.
    max_index = min(max(_SIMILARITY_RANGE, 2 * candidate), max(task_count, column_count) // 2)
    is_weak_first_gap = candidate == 1 and gap < STRONG_GAP
    exponent = _FIRST_GAP_SIMILARITY_EXPONENT if is_weak_first_gap else _SIMILARITY_EXPONENT
    is_searched = ((indices <= max_index) & is_stable) | (gaps > EXACT_RANK_GAP)
    is_similar = (gaps**exponent > gap) & is_searched

    # Weaker directions end in a gap of their own. A few noise components can too, at either end
    # of the noise, because rounding errors grow with each column's magnitude.
    is_inside_noise = (indices >= candidate + MIN_NOISE_COMPONENTS) & (
        indices <= min(NEARLY_FULL_RANK_FRACTION * len(gaps), len(gaps) - MIN_NOISE_COMPONENTS)
    )
    sampling_gap = np.exp(_SECOND_GAP_SAMPLING_COEFFICIENT / np.sqrt(task_count))
    ends_group = (gaps >= max(_MIN_SECOND_GAP, sampling_gap)) & is_stable & (gap < _ROUNDING_GAP)
    ends_group &= is_inside_noise | (gap < EXACT_RANK_GAP)
    competes = (indices > candidate) & (is_similar | ends_group)

    # Linear constraints on noise, such as tied columns, also give an exact rank.
    precedes_noise_floor = indices <= candidate - MIN_NOISE_COMPONENTS
    if gap > EXACT_RANK_GAP:
        competes |= precedes_noise_floor & (gaps >= min_gap)
        competes |= (indices < candidate) & (gaps >= _MIN_EARLIER_GAP)
    elif candidate >= NEARLY_FULL_RANK_FRACTION * column_count:
        competes |= precedes_noise_floor & (gaps >= STRONG_GAP)
    return int(indices[competes][gaps[competes].argmax()]) if competes.any() else None
