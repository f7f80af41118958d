"""Analyse a set of adapted parameters with PCA and Isomap."""

import hashlib
from functools import partial
from itertools import compress

import numpy as np
from numpy.typing import ArrayLike
from pydantic import Field

from taskspace.analysis.components import PrincipalComponents, convert_to_rows
from taskspace.analysis.dimension import (
    DEFAULT_MAX_DIMENSION,
    MIN_TASKS,
    DimensionEstimate,
    compute_participation_ratio,
    estimate_dimension,
)
from taskspace.analysis.isomap import IsomapCurve, compute_isomap_curve
from taskspace.analysis.outliers import Inliers, remove_outliers
from taskspace.errors import InputError

_MIN_ISOMAP_DIMENSIONS = 50
_MAX_LISTED_ROWS = 10


class Subspace(DimensionEstimate):
    """The result of `analyse`.

    Duplicate rows are ignored. `tasks` counts the outliers, and the estimate, the spectrum and the
    Isomap curve describe the rows that remain without them.

    Attributes:
        dimension: The estimate: `candidate` if its gap is clear, the number of varying columns if
            the rows fill them, and otherwise None.
        doubt: The reason why `dimension` is None, or None if there is an estimate.
        candidate: The k with the largest ratio λₖ / λₖ₊₁ between the PCA's eigenvalues.
        gap: That ratio.
        agreement: The fraction of 40 random halves of the rows that have the same candidate.
        interval: The range that contains `candidate` and the middle 90% of the halves' candidates.
        searched: The largest k that was considered.
        spectrum: Each principal component's fraction of the variance, in descending order.
        participation: The participation ratio (Σλ)² / Σλ², a continuous count of components for a
            spectrum without a gap.
        isomap: Isomap's error curve and its knee.
        tasks: The number of distinct rows.
        repeats: The number of rows that equal an earlier row.
        parameters: The number of columns, including the constant ones.
        outlier_rows: The zero-based indices, in the given rows, of those excluded as outliers.
    """

    spectrum: list[float]
    participation: float
    isomap: IsomapCurve
    tasks: int
    repeats: int
    parameters: int
    outlier_rows: list[int] = Field(default_factory=list)


def analyse(
    rows: ArrayLike,
    *,
    max_dimension: int | None = None,
    neighbours: int = 20,
    exclude_outliers: bool = True,
) -> Subspace:
    """Estimate the dimension of `rows`, and compute their PCA spectrum and Isomap's error curve.

    PCA and Isomap are the methods of §4 of "On the Subspace Structure of Gradient-Based
    Meta-Learning"; the rule that turns the spectrum into a dimension is this package's. The
    dimension is the k with the largest ratio λₖ / λₖ₊₁ between the PCA's eigenvalues, if that gap
    is clear. It counts linear directions, so a curved set gets the dimension of its span, and
    Isomap's knee may then be lower. Columns are not rescaled, so parameters that vary little have
    little influence. Standardise columns that have different units.

    Conditions for a clear gap:
        - The ratio is at least 2, and at least exp(10 / √tasks), which sampling alone seldom
          reaches. If most of the variance lies beyond k, the ratio is at least 10.
        - No other gap competes with it, even beyond `max_dimension`. A later gap competes if it is
          more than 0.4 times as large on a log scale, as in a power law, or if it ends a group of
          weaker directions with a ratio of 3 or more. If the ratio exceeds 1,000, as for an exact
          rank, an earlier gap competes too: one that reaches the minimum above with five components
          in between, or any gap of 100. `doubt` then names both gaps.
        - If the ratio exceeds 1,000 and k exceeds 5, k is below 80% of the number of distinct
          columns, because noise with tied columns or a few constraints has such a rank too.
        - With at most 30 varying columns, the components after k look like noise. The ratio is at
          least 10, or 50 if fewer than five components remain. Below 100,000, they must not have
          the low kurtosis of a box. If standardising the columns reduces the ratio below 10, the
          gap may only reflect their units, so five or more components of about equal variance must
          remain, without that low kurtosis.
        - Of 40 random halves of the rows, at most 1,000 each, 80% have the same largest gap.

    Constraints:
        A duplicated column, centred rows or a softmax head's fixed sum make the last eigenvalues
        zero. They are ignored if they remove at most a fifth of the rank, and an earlier gap is
        clear without them. So are the last two eigenvalues of a nearly square matrix.

    Rows that fill their columns:
        These have no gap. With at most 10 varying columns and at least 10 rows for each, the
        dimension is the number of those columns if the rows are bounded like a box. With at most
        three columns, it is sufficient that no ratio reaches 10. Noise in more columns has no clear
        dimension, unless other columns are constant; it then has the number of varying columns.

    Outliers:
        A few rows can create a component by themselves, so rows are excluded if their robust
        Mahalanobis distance on the components before the gap is extreme: 7 standard deviations for
        one component. At most a tenth of the rows, or three, are excluded. A larger group counts as
        structure.

    Accuracy:
        On 1,400 simulated inputs that it was not tuned on, the estimator answered 59% and was wrong
        on 12, which is 0.86% of the inputs (95% interval 0.4% to 1.5%) and 1.4% of the answers.
        Five errors took the one short side of a box for noise, and one missed a weak direction. In
        the other six, at least five Gaussian columns had the same small scale, which is also the
        distribution of a few adapted parameters among noisy ones.
        `python -m benchmarks dimension-accuracy` repeats the measurement.

    Args:
        rows: An array or tensor of shape (tasks, parameters), such as the result of
            `MAML.adapted_parameters`. Duplicate rows are ignored.
        max_dimension: The largest dimension to return, by default 998. The search never exceeds
            half of the number of rows minus 2, which is what a random half can confirm.
        neighbours: The number of neighbours of each row in Isomap's graph.
        exclude_outliers: If false, every field of the result describes all distinct rows.

    Returns:
        The `dimension`, or None and the `doubt` that prevents an estimate, with both curves.

    Raises:
        InputError: If `rows` is not a finite real matrix with at least 12 distinct rows and at most
            10,000 rows, or if `max_dimension` or `neighbours` is below 1.

    >>> rng = np.random.default_rng(0)
    >>> noise = rng.normal(size=(200, 500))
    >>> signal = rng.normal(size=(200, 3)) @ rng.normal(size=(3, 500))
    >>> analyse(signal + noise).dimension
    3
    >>> result = analyse(noise)
    >>> result.dimension, result.doubt
    (None, 'no eigenvalue is 2 times the next')
    """
    search_limit = DEFAULT_MAX_DIMENSION if max_dimension is None else max_dimension
    if min(search_limit, neighbours) < 1:
        raise InputError("max_dimension and neighbours must be 1 or more")
    data = convert_to_rows(rows)
    # Adding 0 turns −0.0 into 0.0.
    digests = [hashlib.sha256((row + 0).tobytes()).digest() for row in data]
    indices = list({digest: index for index, digest in enumerate(digests)}.values())
    if len(indices) == 2:
        raise InputError(f"2 distinct rows are too few; the minimum is {MIN_TASKS}")
    distinct = data[indices] if 1 < len(indices) < len(data) else data

    all_components = PrincipalComponents(distinct)
    inliers = Inliers(all_components, np.zeros(len(distinct), dtype=bool), is_truncated=False)
    if exclude_outliers:
        inliers = remove_outliers(distinct, all_components, search_limit)
    outlier_digests = {digests[index] for index in compress(indices, inliers.outlier_mask)}
    outlier_rows = [index for index, digest in enumerate(digests) if digest in outlier_digests]

    components = inliers.components
    compute_estimate = partial(
        estimate_dimension, max_dimension=search_limit, parameter_count=data.shape[1]
    )
    estimate = compute_estimate(components)
    is_ambiguous = estimate.dimension and outlier_rows and inliers.is_truncated
    if is_ambiguous and compute_estimate(all_components).dimension != estimate.dimension:
        estimate.dimension = None
        estimate.doubt = "the result depends on which rows count as outliers, and too many do"
    if estimate.doubt and outlier_rows:
        estimate.doubt += f", without the outliers at {format_row_indices(outlier_rows)}"
    isomap_dimensions = max_dimension or max(_MIN_ISOMAP_DIMENSIONS, 2 * (estimate.dimension or 0))
    return Subspace(
        **estimate.model_dump(),
        spectrum=components.spectrum.tolist(),
        participation=compute_participation_ratio(components.spectrum),
        isomap=compute_isomap_curve(
            components.scores, neighbours=neighbours, max_dimension=isomap_dimensions
        ),
        tasks=len(distinct),
        repeats=len(data) - len(distinct),
        parameters=data.shape[1],
        outlier_rows=outlier_rows,
    )


def format_row_indices(indices: list[int]) -> str:
    """Format the zero-based row `indices` for a message, with a count for any beyond the tenth.

    >>> format_row_indices([0, 7])
    'rows 0, 7 (counted from 0)'
    """
    listed = ", ".join(map(str, indices[:_MAX_LISTED_ROWS]))
    if len(indices) > _MAX_LISTED_ROWS:
        listed += f" and {len(indices) - _MAX_LISTED_ROWS} more"
    return f"{'rows' if len(indices) > 1 else 'row'} {listed} (counted from 0)"
