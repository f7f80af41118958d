"""A finite class of predictors on finitely many outcomes, where expectations are finite sums."""

from itertools import product

import numpy as np
from numpy.typing import ArrayLike

from taskspace.arrays import FloatArray, IndexArray, convert_array
from taskspace.bounds.enumeration import (
    check_probabilities,
    check_term_count,
    enumerate_multinomial,
)
from taskspace.errors import InputError


class FiniteClass:
    """A finite class of predictors, defined by their losses on finitely many outcomes.

    Its methods enumerate all samples exactly. They raise `InputError` if that needs more than two
    million terms (`MAX_TERMS`).

    Args:
        losses: A matrix whose entry [h, z] is the loss of predictor h on outcome z.
        probabilities: The probability of each outcome.

    Raises:
        InputError: If `losses` is not a non-empty finite matrix, or `probabilities` is not a
            distribution over its columns.

    Example:
        >>> family = FiniteClass(losses=[[0, 1], [1, 0]], probabilities=[0.5, 0.5])
        >>> family.compute_worst_gap([3, 1]).item()
        0.25
    """

    def __init__(self, losses: ArrayLike, probabilities: ArrayLike) -> None:
        self.losses: FloatArray = convert_array(losses, "losses").copy(order="K")
        self.probabilities: FloatArray = convert_array(probabilities, "probabilities").copy(
            order="K"
        )
        if self.losses.ndim != 2 or self.losses.size == 0 or not np.isfinite(self.losses).all():
            raise InputError("losses must be a finite matrix of shape (predictors, outcomes)")
        if self.probabilities.shape != self.losses.shape[1:]:
            raise InputError("probabilities must have one entry for each column of losses")
        check_probabilities(self.probabilities)

    def __repr__(self) -> str:
        return f"FiniteClass({self.losses.tolist()}, {self.probabilities.tolist()})"

    def select_predictors(self, indices: ArrayLike) -> "FiniteClass":
        """Return the class of the predictors at `indices`.

        Args:
            indices: Row indices of `losses`.

        Returns:
            A class with those rows of `losses`, and the same `probabilities`.

        Raises:
            InputError: If `indices` is not a non-empty vector of valid row indices.

        Example:
            >>> family = FiniteClass([[0, 1], [1, 0]], [0.5, 0.5])
            >>> family.select_predictors([1])
            FiniteClass([[1.0, 0.0]], [0.5, 0.5])
        """
        losses = self.losses[_validate_indices(indices, len(self.losses))]
        return FiniteClass(losses, self.probabilities)

    def enumerate_samples(self, sample_size: int) -> tuple[FloatArray, FloatArray]:
        """Enumerate every sample of `sample_size` points, ignoring the order of the points.

        Args:
            sample_size: The sample size N.

        Returns:
            The count of each outcome, with shape (samples, outcomes), and the probability of each
            sample.

        Raises:
            InputError: If `sample_size` is below 1 or too large to enumerate.

        Example:
            >>> family = FiniteClass([[0, 1], [1, 0]], [0.5, 0.5])
            >>> counts, probabilities = family.enumerate_samples(2)
            >>> counts.tolist(), probabilities.round(9).tolist()
            ([[0.0, 2.0], [1.0, 1.0], [2.0, 0.0]], [0.25, 0.5, 0.25])
        """
        return enumerate_multinomial(sample_size, self.probabilities)

    def compute_worst_gap(self, counts: ArrayLike) -> FloatArray:
        """Compute φ, the maximum over the predictors of the true minus the empirical risk.

        Args:
            counts: Samples as counts of each outcome, with shape (..., outcomes).

        Returns:
            One value per sample.

        Raises:
            InputError: If `counts` has the wrong shape or a negative entry, or a sample is empty.

        Example:
            >>> family = FiniteClass([[0, 1], [1, 0]], [0.5, 0.5])
            >>> family.compute_worst_gap([[2, 2], [4, 0]]).tolist()
            [0.0, 0.5]
        """
        counts = convert_array(counts, "counts")
        if counts.shape[-1:] != self.probabilities.shape:
            raise InputError("counts must have one entry for each outcome")
        if not ((counts >= 0).all() and (counts.sum(-1) > 0).all()):
            raise InputError("counts must not be negative, nor all zero")
        frequencies = counts / counts.sum(-1, keepdims=True)
        return np.asarray(((self.probabilities - frequencies) @ self.losses.T).max(-1))

    def enumerate_worst_gaps(self, sample_size: int) -> tuple[FloatArray, FloatArray]:
        """Compute the worst gap φ of every sample of `sample_size` points.

        Args:
            sample_size: The sample size N.

        Returns:
            φ and the probability of each sample, in the order of `enumerate_samples`.

        Raises:
            InputError: If `sample_size` is below 1 or too large to enumerate.

        Example:
            >>> family = FiniteClass([[0, 1], [1, 0]], [0.5, 0.5])
            >>> gaps, probabilities = family.enumerate_worst_gaps(2)
            >>> gaps.tolist(), probabilities.round(9).tolist()
            ([0.5, 0.0, 0.5], [0.25, 0.5, 0.25])
        """
        counts, probabilities = self.enumerate_samples(sample_size)
        return self.compute_worst_gap(counts), probabilities

    def rademacher(self, samples: int) -> float:
        """Compute the Rademacher complexity exactly (Gao & Chaudhari, Eq. 13).

        Args:
            samples: The sample size N.

        Returns:
            E max over h of Σ σᵢ ℓ(h, zᵢ) / N, over the sample z and the random signs σ.

        Raises:
            InputError: If `samples` is below 1 or too large to enumerate.

        Example:
            >>> round(FiniteClass([[0], [1]], [1]).rademacher(1), 12)
            0.5
        """
        counts, probabilities = enumerate_multinomial(samples, np.tile(self.probabilities / 2, 2))
        correlations = counts @ np.hstack([self.losses, -self.losses]).T / samples
        return max(float(probabilities @ correlations.max(-1)), 0.0)

    def compute_empirical_rademacher(self, outcomes: ArrayLike) -> float:
        """Compute the Rademacher complexity on one fixed sample.

        Args:
            outcomes: The outcome index of each point of the sample.

        Returns:
            The expectation that `rademacher` defines, over the signs only.

        Raises:
            InputError: If `outcomes` is not a list of valid indices, or is too long to enumerate.

        Example:
            >>> FiniteClass([[0, 1], [1, 0]], [0.5, 0.5]).compute_empirical_rademacher([0, 1])
            0.25
        """
        sample_losses = self.losses[:, _validate_indices(outcomes, len(self.probabilities))]
        predictor_count, sample_size = sample_losses.shape
        check_term_count(2**sample_size * predictor_count, f"the signs of {sample_size} points")
        signs = np.array(list(product([-1, 1], repeat=sample_size)))
        return float((signs @ sample_losses.T).max(1).mean() / sample_size)


def _validate_indices(indices: ArrayLike, length: int) -> IndexArray:
    """Check that `indices` is a non-empty vector of integers in [0, `length`), and return it."""
    indices = convert_array(indices, "indices", dtype=None)
    if indices.ndim != 1 or indices.size == 0 or indices.dtype.kind not in "iu":
        raise InputError("indices must be a list of one integer or more")
    if indices.min() < 0 or indices.max() >= length:
        raise InputError(f"indices must lie between 0 and {length - 1}")
    return indices.astype(np.intp)
