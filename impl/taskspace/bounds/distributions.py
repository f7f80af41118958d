"""Random variables with finitely many values, whose moments and tails are finite sums."""

import math
from collections.abc import Sequence
from functools import reduce

import numpy as np
from numpy.typing import ArrayLike

from taskspace.arrays import FloatArray, convert_array
from taskspace.bounds.enumeration import check_probabilities, check_term_count
from taskspace.errors import InputError


class FiniteDistribution:
    """The distribution of a real random variable X with finitely many values.

    The attributes `values` and `probabilities` contain each value of positive probability once, in
    increasing order.

    Args:
        values: The values of X, in any order and possibly repeated.
        probabilities: The probability of each entry of `values`.

    Raises:
        InputError: If `values` is not a finite vector, or `probabilities` is not a distribution of
            the same shape.

    Example:
        >>> x = FiniteDistribution([1, 0, 1, 7], [0.25, 0.5, 0.25, 0])
        >>> x.values.tolist(), x.compute_tails().tolist(), x.mean, x.width
        ([0.0, 1.0], [1.0, 0.5], 0.5, 1.0)
    """

    def __init__(self, values: ArrayLike, probabilities: ArrayLike) -> None:
        points, mass = (
            convert_array(values, "values"),
            convert_array(probabilities, "probabilities"),
        )
        if points.ndim != 1 or points.shape != mass.shape or not np.isfinite(points).all():
            raise InputError("values must be a finite vector, with one probability for each")
        check_probabilities(mass)
        support, support_indices = np.unique(points[mass > 0], return_inverse=True)
        self.values: FloatArray = support
        self.probabilities: FloatArray = np.bincount(support_indices, mass[mass > 0]) / mass.sum()

    def __repr__(self) -> str:
        return f"FiniteDistribution({self.values.tolist()}, {self.probabilities.tolist()})"

    @property
    def mean(self) -> float:
        """The expectation of X."""
        return float(self.probabilities @ self.values)

    @property
    def width(self) -> float:
        """The length of the shortest interval that contains X."""
        return float(self.values[-1] - self.values[0])

    def compute_tails(self) -> FloatArray:
        """Compute the upper tail probabilities of X.

        Returns:
            Pr{X ≥ v} for each v in `values`.

        Example:
            >>> FiniteDistribution([0, 1], [0.75, 0.25]).compute_tails().tolist()
            [1.0, 0.25]
        """
        return np.cumsum(self.probabilities[::-1])[::-1]

    def compute_log_moment(self, rate: float) -> float:
        """Compute the centred log moment of X, which Hoeffding's lemma bounds.

        Args:
            rate: The parameter λ of the moment generating function.

        Returns:
            log E exp(λ (X − E X)).

        Raises:
            InputError: If `rate` times `width` is not finite.

        Example:
            >>> log_moment = FiniteDistribution([0, 2], [0.5, 0.5]).compute_log_moment(1)
            >>> math.isclose(log_moment, math.log(math.cosh(1)))
            True
        """
        if not math.isfinite(rate * self.width):
            raise InputError(f"rate, and rate times the width, must be finite; rate is {rate}")
        offsets = self.values - self.values[0]
        exponents = rate * (offsets - self.probabilities @ offsets)
        if exponents.max() < 1:  # The moment is near 1, so compute its difference from 1 directly.
            return math.log1p(self.probabilities @ np.expm1(exponents))
        return float(np.logaddexp.reduce(exponents + np.log(self.probabilities)))


def compute_distribution_of_mean(distributions: Sequence[FiniteDistribution]) -> FiniteDistribution:
    """Compute the distribution of (X₁ + … + X_K) / K for independent X₁, …, X_K.

    Args:
        distributions: The distribution of each variable.

    Returns:
        The exact distribution of their mean.

    Raises:
        InputError: If `distributions` is empty, or the enumeration needs more than `MAX_TERMS`
            terms.

    Example:
        >>> compute_distribution_of_mean([FiniteDistribution([0, 1], [0.5, 0.5])] * 2)
        FiniteDistribution([0.0, 0.5, 1.0], [0.25, 0.5, 0.25])
    """
    if not distributions:
        raise InputError("distributions must not be empty")
    total = reduce(_convolve_distributions, distributions)
    return FiniteDistribution(total.values / len(distributions), total.probabilities)


def _convolve_distributions(
    first: FiniteDistribution, second: FiniteDistribution
) -> FiniteDistribution:
    """Return the distribution of the sum of two independent variables."""
    check_term_count(first.values.size * second.values.size, "the values of the mean")
    sums = np.add.outer(first.values, second.values)
    probabilities = np.outer(first.probabilities, second.probabilities)
    return FiniteDistribution(sums.ravel(), probabilities.ravel())
