"""The Mantel test between two distance matrices, which need not be symmetric."""

import logging
import math
from dataclasses import dataclass
from numbers import Integral
from typing import Any, Literal, get_args

import numpy as np
from numpy.typing import ArrayLike, NDArray

from taskspace.analysis.correlation import convert_to_square, extract_entry_pair, normalise_entries
from taskspace.analysis.permutations import (
    count_products_in_tail,
    enumerate_permutations,
    sample_permutations,
)
from taskspace.arrays import FloatArray
from taskspace.data.triangles import ASYMMETRIC_HINT, mirror_triangle
from taskspace.errors import InputError

CorrelationMethod = Literal["pearson", "spearman"]

MAX_EXACT_TASKS = 9
MAX_SAMPLES = 10**7

_TIE_TOLERANCE = 1e-12


@dataclass(frozen=True)
class MantelResult:
    """The result of `mantel`.

    Attributes:
        r: The correlation of the two matrices over all off-diagonal entries, from −1 to 1.
        p: The upper-tail p-value: the fraction of the evaluated permutations whose correlation is
            at least `r`. They include the identity, so `p` is never 0.
        exact: Whether all permutations were evaluated, and not a random sample.
    """

    r: float
    p: float
    exact: bool


def mantel(
    x: ArrayLike,
    y: ArrayLike,
    *,
    method: CorrelationMethod = "pearson",
    samples: int = 9999,
    seed: int = 0,
    asymmetric: bool = False,
) -> MantelResult:
    """Test whether two distance matrices over the same tasks are correlated (Mantel, 1967).

    For a permutation π of the tasks, r(π) is the correlation of x[i, j] with y[π(i), π(j)] over all
    i ≠ j. The statistic is r = r(identity), and p is the fraction of permutations with r(π) ≥ r.
    A permutation counts as a tie, and so towards p, if r(π) and r differ only by the rounding of
    the given floats. Up to 9 tasks, all permutations are evaluated.

    Args:
        x: A square matrix of real numbers for 3 or more tasks. It need not be symmetric, and its
            diagonal is ignored.
        y: A matrix of the same shape, with the tasks in the same order.
        method: `"pearson"` correlates the entries. `"spearman"` correlates their ranks, and gives
            equal entries their average rank.
        samples: The number of random permutations that are evaluated, in addition to the identity,
            if there are more than 9 tasks. It is at most 10⁷.
        seed: The seed of the random permutations, 0 or more.
        asymmetric: If true, the entries are used unchanged. By default, a matrix with 0 or NaN in
            one direction of each pair, such as a padded triangle, is mirrored with a logged
            warning.

    Returns:
        The correlation `r`, its upper-tail p-value `p`, and whether `p` is `exact`.

    Raises:
        InputError: If `method`, `samples` or `seed` is invalid; if `x` and `y` are not square real
            matrices of the same size, 3 or more; or if the off-diagonal entries of either are
            constant or not all finite. Without `asymmetric`, also if one triangle of an asymmetric
            matrix holds a constant other than 0, which may be padding or data.

    >>> x = np.array([[0, 1, 2], [3, 0, 4], [5, 7, 0]])
    >>> result = mantel(x, x**3, method="spearman")
    >>> round(result.r, 4), round(result.p, 4), result.exact
    (1.0, 0.1667, True)
    """
    if not isinstance(method, str) or method not in get_args(CorrelationMethod):
        raise InputError(f"method must be 'pearson' or 'spearman', not {method!r}")
    if not _is_integer(samples) or not 1 <= samples <= MAX_SAMPLES:
        raise InputError(f"samples must be an integer from 1 to {MAX_SAMPLES:,}, not {samples!r}")
    if not _is_integer(seed) or seed < 0:
        raise InputError(f"seed must be an integer, 0 or more, not {seed!r}")
    if not asymmetric:
        x, y = _mirror_if_triangular(x, "x"), _mirror_if_triangular(y, "y")
    pair = extract_entry_pair(x, y)
    if method == "spearman":
        pair = [_compute_average_ranks(entries) for entries in pair]
    (x_normalised, x_rounding), (y_normalised, y_rounding) = (
        normalise_entries(entries, _compute_float_spacing(entries)) for entries in pair
    )
    r = float(np.clip(np.vdot(x_normalised, y_normalised), -1, 1))
    task_count = len(x_normalised)
    # The entries' rounding errors mostly cancel: this is seven standard deviations of their effect.
    threshold = r - _TIE_TOLERANCE - (x_rounding + y_rounding) * 4 / task_count

    if task_count <= MAX_EXACT_TASKS:
        batches = enumerate_permutations(task_count)
        tail_count = count_products_in_tail(x_normalised, y_normalised, batches, threshold)
        return MantelResult(r=r, p=tail_count / math.factorial(task_count), exact=True)
    batches = sample_permutations(task_count, int(samples), int(seed))
    tail_count = count_products_in_tail(x_normalised, y_normalised, batches, threshold)
    # The identity is added to a random sample.
    return MantelResult(r=r, p=(tail_count + 1) / (int(samples) + 1), exact=False)


def _is_integer(value: object) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool)


def _mirror_if_triangular(matrix: ArrayLike, name: str) -> NDArray[Any]:
    """Apply `mirror_triangle`, and log a warning with `name` if it changes `matrix`."""
    square = convert_to_square(matrix, name)
    try:
        mirrored = mirror_triangle(square)
    except InputError as error:
        raise InputError(f"{name}: {error}") from error
    if mirrored is not square:
        message = f"{name} holds one direction of each pair, so it is mirrored; {ASYMMETRIC_HINT}."
        logging.getLogger(__name__).warning(message)
    return mirrored


def _compute_average_ranks(entries: NDArray[Any]) -> FloatArray:
    """Rank `entries` from 1, and give equal entries their average rank."""
    _, indices, counts = np.unique(entries, return_inverse=True, return_counts=True)
    return np.asarray(np.cumsum(counts) - (counts - 1) / 2)[indices]


def _compute_float_spacing(entries: NDArray[Any]) -> NDArray[Any]:
    """Approximate the spacing of floats at each entry; it is 0 if all are exact integers."""
    if entries.dtype.kind != "f":
        return np.zeros(len(entries))
    spacing = np.abs(entries) - np.nextafter(np.abs(entries), 0)
    return np.where(spacing.max() <= 1 and not (entries % 1).any(), 0, spacing)
