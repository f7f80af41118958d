"""The conventions for r = Σ (x − x̄)(y − ȳ) / (divisor σx σy) between two square matrices.

A source that gives this formula may not say which entries the means, the σ and the sum include. If
those sets differ, r is not a correlation: it can exceed 1, and r(x, x) need not be 1.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from typing import Literal, NamedTuple, get_args

import numpy as np
from numpy.typing import ArrayLike

from taskspace.analysis.correlation import extract_off_diagonal
from taskspace.arrays import FloatArray
from taskspace.errors import InputError

EntrySubset = Literal["all", "off-diagonal", "lower", "upper"]
Divisor = Literal["n²−n−1", "n²−1", "n²−n", "n²", "terms−1"]

_CHOICES = {
    "mean": get_args(EntrySubset),
    "sigma": get_args(EntrySubset),
    "terms": get_args(EntrySubset),
    "divisor": get_args(Divisor),
    "ddof": (0, 1),
}


@dataclass(frozen=True, kw_only=True)
class Convention:
    """One interpretation of the formula. The defaults give Pearson's r of the off-diagonal entries.

    Args:
        mean: The entries of the means x̄ and ȳ.
        sigma: The entries of σ, which is their standard deviation about their own mean.
        terms: The entries of the sum.
        divisor: The divisor of the sum, for n × n matrices.
        ddof: The divisor of σ² is its number of entries minus `ddof`.

    Raises:
        InputError: If a field is not one of its choices.
    """

    mean: EntrySubset = "off-diagonal"
    sigma: EntrySubset = "off-diagonal"
    terms: EntrySubset = "off-diagonal"
    divisor: Divisor = "n²−n−1"
    ddof: int = 1

    def __post_init__(self) -> None:
        for field, choices in _CHOICES.items():
            if getattr(self, field) not in choices:
                raise InputError(f"{field} must be one of {choices}, not {getattr(self, field)!r}")


def list_conventions() -> list[Convention]:
    """List all combinations of the choices. Some of them give the same r.

    >>> len(list_conventions())
    640
    """
    combinations = product(*_CHOICES.values())
    return [Convention(**dict(zip(_CHOICES, values, strict=True))) for values in combinations]


def compute_correlations(
    x: ArrayLike, y: ArrayLike, conventions: Sequence[Convention]
) -> FloatArray:
    """Compute r between the square matrices `x` and `y` under each of `conventions`.

    Returns:
        One r for each convention.

    Raises:
        InputError: If `x` and `y` are not finite square matrices of the same size, 3 or more, if
            `conventions` is empty, or if a σ is 0 or overflows.

    >>> x = [[0, 1, 2], [3, 0, 4], [5, 7, 0]]
    >>> conventions = [Convention(), Convention(mean="all", sigma="all")]
    >>> compute_correlations(x, x, conventions).round(3).tolist()
    [1.0, 1.029]
    """
    size, (x, y) = _flatten_matrices(x=x, y=y)
    batch = _build_convention_batch(conventions, size)
    total = (batch.compute_deviations(x) * batch.compute_deviations(y)).sum(axis=1)
    return np.asarray(total / (batch.divisors * batch.compute_sigma(x) * batch.compute_sigma(y)))


def enclose_correlations(
    x: ArrayLike,
    y: ArrayLike,
    x_radius: ArrayLike,
    y_radius: ArrayLike,
    conventions: Sequence[Convention],
) -> tuple[FloatArray, FloatArray]:
    """Bound r under each convention, over all matrices within the given radii of `x` and `y`.

    The sum is bilinear, so it changes by at most its two gradients times the radii, plus the
    product of the two perturbations. σ is a seminorm, so it changes by at most the σ of the
    perturbation.

    Args:
        x: A square matrix.
        y: A matrix of the same shape.
        x_radius: The maximum absolute perturbation of each entry of `x`.
        y_radius: The same for `y`.
        conventions: The conventions under which r is bounded.

    Returns:
        The lower and the upper bound for each convention. They are infinite if a σ could be 0.

    Raises:
        InputError: In the same cases as `compute_correlations`, for any of the four matrices.

    >>> x, radius = [[0, 1, 2], [3, 0, 4], [5, 7, 0]], np.full((3, 3), 0.01)
    >>> low, high = enclose_correlations(x, x, radius, radius, [Convention()])
    >>> bool(0.9 < low[0] < 1 < high[0] < 1.1)
    True
    """
    size, (x, y, x_radius, y_radius) = _flatten_matrices(
        x=x, y=y, x_radius=x_radius, y_radius=y_radius
    )
    batch = _build_convention_batch(conventions, size)
    x_radius, y_radius = np.abs(x_radius), np.abs(y_radius)
    x_deviations, y_deviations = batch.compute_deviations(x), batch.compute_deviations(y)
    total_radius = (
        np.abs(batch.compute_sum_gradient(y_deviations)) @ x_radius
        + np.abs(batch.compute_sum_gradient(x_deviations)) @ y_radius
        + (batch.bound_deviations(x_radius) * batch.bound_deviations(y_radius)).sum(axis=1)
    )
    totals = (x_deviations * y_deviations).sum(axis=1) + np.array([-total_radius, total_radius])

    sigmas = np.array([batch.compute_sigma(x), batch.compute_sigma(y)])
    sigma_radii = np.array([batch.bound_sigma(x_radius), batch.bound_sigma(y_radius)])
    is_bounded = (sigma_radii < sigmas).all(axis=0)
    products = np.prod([sigmas - sigma_radii, sigmas + sigma_radii], axis=1)
    corners = (totals[:, None] / (batch.divisors * np.where(is_bounded, products, 1))).reshape(
        4, -1
    )
    low, high = corners.min(0), corners.max(0)
    return np.where(is_bounded, low, -np.inf), np.where(is_bounded, high, np.inf)


class _ConventionBatch(NamedTuple):
    """Conventions as arrays, with a row for each convention and a column for each matrix entry."""

    mean_weights: FloatArray
    sigma_mask: FloatArray
    sum_mask: FloatArray
    divisors: FloatArray
    degrees_of_freedom: FloatArray

    def compute_deviations(self, entries: FloatArray) -> FloatArray:
        """Subtract the mean from `entries`, and zero those that are not in the sum."""
        return np.asarray(self.sum_mask * (entries - (self.mean_weights @ entries)[:, None]))

    def compute_sum_gradient(self, other_deviations: FloatArray) -> FloatArray:
        """Differentiate the sum in one matrix's entries, given the other matrix's deviations."""
        return np.asarray(other_deviations - self.mean_weights * other_deviations.sum(1)[:, None])

    def bound_deviations(self, radius: FloatArray) -> FloatArray:
        """Bound the absolute deviations of any perturbation within `radius`."""
        return np.asarray(self.sum_mask * (radius + (self.mean_weights @ radius)[:, None]))

    def compute_sigma(self, entries: FloatArray) -> FloatArray:
        shifted = self.sigma_mask * (entries - entries[self.sigma_mask.argmax(axis=1), None])
        mean = shifted.sum(axis=1) / self.sigma_mask.sum(axis=1)
        squares = (self.sigma_mask * (shifted - mean[:, None]) ** 2).sum(axis=1)
        if not (np.isfinite(squares) & (squares > 0)).all():
            raise InputError("σ is 0 or overflows: its entries are constant, or need rescaling")
        return np.asarray(np.sqrt(squares / self.degrees_of_freedom))

    def bound_sigma(self, radius: FloatArray) -> FloatArray:
        """Bound the σ of any perturbation within `radius`."""
        return np.asarray(np.sqrt(self.sigma_mask @ radius**2 / self.degrees_of_freedom))


def _build_convention_batch(conventions: Sequence[Convention], n: int) -> _ConventionBatch:
    """Convert `conventions` to arrays for flattened `n` × `n` matrices."""
    if not conventions:
        raise InputError("conventions must not be empty")
    row, column = np.indices((n, n)).reshape(2, -1)
    masks = {
        "all": row >= 0,
        "off-diagonal": row != column,
        "lower": row > column,
        "upper": row < column,
    }
    mean_mask = np.array([masks[c.mean] for c in conventions], dtype=float)
    sigma_mask = np.array([masks[c.sigma] for c in conventions], dtype=float)
    sum_mask = np.array([masks[c.terms] for c in conventions], dtype=float)
    fixed_divisors = {"n²−n−1": n * n - n - 1, "n²−1": n * n - 1, "n²−n": n * n - n, "n²": n * n}
    term_counts = zip(conventions, sum_mask.sum(axis=1).tolist(), strict=True)
    return _ConventionBatch(
        mean_weights=mean_mask / mean_mask.sum(axis=1)[:, None],
        sigma_mask=sigma_mask,
        sum_mask=sum_mask,
        divisors=np.array([fixed_divisors.get(c.divisor, count - 1) for c, count in term_counts]),
        degrees_of_freedom=sigma_mask.sum(axis=1) - [c.ddof for c in conventions],
    )


def _flatten_matrices(**matrices: ArrayLike) -> tuple[int, list[FloatArray]]:
    """Validate `matrices`, and return their number of tasks and each one in row-major order."""
    if len({len(extract_off_diagonal(matrix, name)) for name, matrix in matrices.items()}) > 1:
        raise InputError(f"{', '.join(matrices)} must have the same number of tasks")
    stacked = np.array(list(matrices.values()), dtype=float)
    if not np.isfinite(stacked).all():
        raise InputError("the diagonals must be finite, because some conventions include them")
    return stacked.shape[-1], list(stacked.reshape(len(stacked), -1))
