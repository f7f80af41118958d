"""Detect the few rows that create a principal component by themselves."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import chdtri

from taskspace.analysis.components import PrincipalComponents
from taskspace.analysis.dimension import MIN_TASKS, count_leading_components
from taskspace.arrays import FloatArray

_MAX_OUTLIER_FRACTION = 0.1
_MAX_PASSES = 5

# The settings of the robust Mahalanobis distance in `find_outliers`.
_TRIMMED_FRACTION = 0.2
_MAX_CONCENTRATION_STEPS = 20
_TAIL_PROBABILITY = 1e-6
_RIDGE = 1e-10


class Inliers(NamedTuple):
    """The result of `remove_outliers`."""

    components: PrincipalComponents
    """The PCA of the rows that are not outliers."""
    outlier_mask: NDArray[np.bool_]
    """Whether each row is an outlier."""
    is_truncated: bool
    """Whether the search stopped because the outliers would have exceeded a tenth of the rows."""


def remove_outliers(
    rows: NDArray[Any], components: PrincipalComponents, max_dimension: int
) -> Inliers:
    """Refit the PCA without its outliers until it has none, since a large one masks smaller ones.

    Args:
        rows: Distinct rows, of shape (tasks, parameters).
        components: The PCA of all `rows`.
        max_dimension: The largest dimension that is searched.
    """
    max_count = min(max(int(_MAX_OUTLIER_FRACTION * len(rows)), 3), len(rows) - MIN_TASKS)
    outlier_mask = np.zeros(len(rows), dtype=bool)
    for _ in range(_MAX_PASSES):
        leading = components.scores[:, : count_leading_components(components, max_dimension)]
        if not leading.size:
            break
        indices = np.flatnonzero(~outlier_mask)[_find_outliers_on_any_component(leading)]
        if not indices.size:
            break
        if outlier_mask.sum() + indices.size > max_count:
            return Inliers(components, outlier_mask, is_truncated=True)
        outlier_mask[indices] = True
        components = PrincipalComponents(rows[~outlier_mask])
    return Inliers(components, outlier_mask, is_truncated=False)


def _find_outliers_on_any_component(scores: FloatArray) -> NDArray[np.bool_]:
    """Test each component alone too: among many components, a cluster of outliers masks itself."""
    marginal_masks = (find_outliers(column[:, None]) for column in scores.T)
    return np.asarray(np.any([find_outliers(scores), *marginal_masks], axis=0))


def find_outliers(scores: FloatArray) -> NDArray[np.bool_]:
    """Flag the rows of `scores` (tasks, components) whose robust Mahalanobis distance is extreme.

    The mean and covariance are those of the closest 80% of the rows, found by the concentration
    steps of the minimum covariance determinant estimator. The cutoff is twice the χ² quantile at
    10⁻⁶, which is 7 standard deviations for one component.

    >>> scores = np.random.default_rng(0).normal(size=(100, 2))
    >>> scores[[4, 7], 1] += 30
    >>> np.flatnonzero(find_outliers(scores)).tolist()
    [4, 7]
    """
    row_count, dimension = scores.shape
    subset_size = row_count - int(_TRIMMED_FRACTION * row_count)
    standardised, subset = scores / scores.std(0), np.arange(row_count)
    for _ in range(_MAX_CONCENTRATION_STEPS):
        centred = standardised - standardised[subset].mean(0)
        covariance = centred[subset].T @ centred[subset] / len(subset) + _RIDGE * np.eye(dimension)
        distances = (centred @ np.linalg.inv(covariance) * centred).sum(1)
        previous, subset = subset, np.sort(distances.argsort()[:subset_size])
        if np.array_equal(previous, subset):
            break
    # Trimming shrinks the covariance, and a small subset overfits it.
    consistency = max(np.median(distances) / chdtri(dimension, 0.5), 1)
    overfit = ((subset_size + 10) / (subset_size - dimension)) ** 2
    return np.asarray(distances > 2 * chdtri(dimension, _TAIL_PROBABILITY) * consistency * overfit)
