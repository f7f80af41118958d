"""The H-score (Bao et al., 2019), with a ridge for features of high rank."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import solve_triangular
from scipy.optimize import brentq
from torch import Tensor

from taskspace.arrays import FloatArray
from taskspace.errors import InputError
from taskspace.transfer.preprocessing import find_constant_columns
from taskspace.transfer.scores.spectrum import compute_cholesky_factor, decompose_gram_matrix
from taskspace.transfer.scores.validation import validate_score_inputs


def h_score(
    features: ArrayLike | Tensor, labels: ArrayLike | Tensor, *, chance: float = 0.25
) -> float:
    """Compute tr((cov f + λI)⁺ cov E[f | y]) of the standardised features f.

    With λ = 0 this is the H-score (Bao et al., 2019), which gives any n − 1 independent features
    the maximum score. So λ is the minimum ridge at which shuffled labels get, on average, at most
    the fraction `chance` of the maximum score.

    Args:
        features: One row for each of the n target samples.
        labels: The target label y of each sample, an integer or a string.
        chance: That fraction. λ is 0 if the features' rank is at most `chance` × (n − 1), and
            therefore always for `chance=1`.

    Returns:
        The score, from 0 to classes − 1. Higher is better.

    Raises:
        InputError: If `chance` is not in (0, 1], a feature is not finite, or the labels do not
            match the rows or have fewer than two classes.

    >>> round(h_score([[0], [1], [2], [3], [4], [5]], list("aaabbb")), 6)  # 2.25 / (35 / 12)
    0.771429
    """
    if not 0 < chance <= 1:
        raise InputError(f"chance must be above 0 and at most 1, not {chance}")
    matrix, indicators = validate_score_inputs(features, labels, "H-score")
    if (is_constant := find_constant_columns(matrix)).any():
        matrix = matrix[:, ~is_constant]
    _standardise_columns(matrix)
    class_weights = 1 / indicators.sum(axis=1)

    # Under shuffled labels, each direction has the mean between-class fraction
    # (classes − 1) / (n − 1), so the effective rank is limited.
    max_effective_rank, ridge = chance * (len(matrix) - 1), 0.0
    if 0 < matrix.shape[1] <= max_effective_rank:
        factor = compute_cholesky_factor(matrix.T @ matrix)
        if factor is not None:
            whitened_sums = solve_triangular(factor, (indicators @ matrix).T, lower=True)
            return float(np.square(whitened_sums).sum(axis=0) @ class_weights)

    eigenvectors, eigenvalues = decompose_gram_matrix(matrix)
    between_class_fractions = class_weights @ np.square(indicators @ eigenvectors)
    if len(eigenvalues) > max_effective_rank and chance < 1:
        ridge = brentq(
            lambda ridge: (eigenvalues / (eigenvalues + ridge)).sum() - max_effective_rank,
            0,
            2 * eigenvalues.sum() / max_effective_rank,
            xtol=1e-14 * eigenvalues.min(),
            maxiter=1000,
        )
    return float(between_class_fractions @ (eigenvalues / (eigenvalues + ridge)))


def _standardise_columns(matrix: FloatArray) -> None:
    """Centre each column and scale it to norm 1, in place and without overflow or underflow."""
    matrix -= matrix[0].copy()
    matrix /= np.maximum(matrix.max(axis=0), -matrix.min(axis=0))
    matrix -= matrix.mean(axis=0)
    matrix /= np.sqrt(np.einsum("ij,ij->j", matrix, matrix))
