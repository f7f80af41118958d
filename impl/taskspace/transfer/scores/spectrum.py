"""Factorisations of a Gram matrix, for LogME and the H-score."""

import numpy as np
from scipy.linalg import lapack

from taskspace.arrays import FloatArray

_MIN_RECIPROCAL_CONDITION = 1e-7


def compute_cholesky_factor(gram: FloatArray) -> FloatArray | None:
    """Return the lower Cholesky factor, or None if a solve with it would lose over 7 digits."""
    factor, status = lapack.dpotrf(gram, lower=True)
    if status != 0:
        return None
    reciprocal_condition, _ = lapack.dpocon(factor, np.linalg.norm(gram, 1), uplo="L")
    return np.asarray(factor) if reciprocal_condition >= _MIN_RECIPROCAL_CONDITION else None


def decompose_gram_matrix(matrix: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return the eigenvectors (rows, rank) of M Mᵀ, and its eigenvalues divided by the largest."""
    if matrix.size == 0:
        return matrix, np.zeros(0)
    eigenvectors, singular_values, _ = np.linalg.svd(
        matrix / abs(matrix).max(), full_matrices=False
    )
    threshold = singular_values[0] * max(matrix.shape) * np.finfo(float).eps
    rank = np.count_nonzero(singular_values > threshold)
    return eigenvectors[:, :rank], (singular_values[:rank] / singular_values[0]) ** 2
