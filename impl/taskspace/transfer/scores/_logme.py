"""LogME, the logarithm of the maximum evidence (You et al., 2021)."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import minimize_scalar
from torch import Tensor

from taskspace.arrays import FloatArray
from taskspace.transfer.scores.spectrum import decompose_gram_matrix
from taskspace.transfer.scores.validation import validate_score_inputs

_MIN_NOISE_VARIANCE = 1e-8
_GRID_STEP = 0.25
_MAX_REFINED_MINIMA = 3


def logme(features: ArrayLike | Tensor, labels: ArrayLike | Tensor) -> float:
    """Compute LogME, the mean over classes of max log N(y; 0, F Fᵀ/α + I/β) / n (You et al., 2021).

    y is the class's 0/1 indicator, the regression has no intercept, and the maximum over α and β is
    the global one. It is finite for n independent rows of features, although they fit any labels.
    It is unbounded if fewer than n directions fit the labels exactly, so the noise variance 1/β is
    limited to 1e-8 or more.

    Args:
        features: F, with one row for each of the n target samples.
        labels: The target label of each sample, an integer or a string.

    Returns:
        The score. Higher is better.

    Raises:
        InputError: If a feature is not finite, or the labels do not match the rows or have fewer
            than two classes.

    >>> round(logme(np.zeros((4, 3)), list("aabb")), 6)  # −log(πe) / 2, from noise alone
    -1.072365
    """
    matrix, indicators = validate_score_inputs(features, labels, "LogME")
    eigenvectors, eigenvalues = decompose_gram_matrix(matrix[:, matrix.any(axis=0)])
    log_evidences = []
    for label in range(indicators.shape[0]):
        y = indicators[[label]].toarray()[0]
        projections = y @ eigenvectors
        residual = float(np.square(y - eigenvectors @ projections).sum())
        log_evidences.append(_maximise_log_evidence(eigenvalues, projections**2, residual, len(y)))
    return float(np.mean(log_evidences))


def _maximise_log_evidence(
    eigenvalues: FloatArray, squared_projections: FloatArray, residual: float, sample_count: int
) -> float:
    """Return the maximum over α and β of one class's log evidence per sample.

    The best β for each ratio β/α has a closed form, so the search is one-dimensional. There may be
    two local maxima, so a grid search precedes the local optimisation.

    Args:
        eigenvalues: The nonzero eigenvalues of F Fᵀ.
        squared_projections: The squared components of y along their eigenvectors.
        residual: The squared norm of the component of y that is orthogonal to those.
        sample_count: The length n of y.
    """

    def compute_loss(log_ratio: float) -> float:
        gains = np.exp(log_ratio) * eigenvalues
        misfit = ((squared_projections / (1 + gains)).sum() + residual) / sample_count
        variance = max(misfit, _MIN_NOISE_VARIANCE)
        log_determinant = np.log1p(gains).sum() / sample_count
        return float(np.log(2 * np.pi * variance) + misfit / variance + log_determinant) / 2

    max_log_ratio = np.log(sample_count / _MIN_NOISE_VARIANCE / eigenvalues.min(initial=1))
    grid = np.arange(-30, max_log_ratio + 1, _GRID_STEP)
    losses = np.array([compute_loss(point) for point in grid])
    padded = np.pad(losses, 1, constant_values=np.inf)
    minima = np.flatnonzero((losses <= padded[:-2]) & (losses <= padded[2:]))
    results = [
        minimize_scalar(
            compute_loss, bounds=(point - _GRID_STEP, point + _GRID_STEP), options={"xatol": 1e-8}
        )
        for point in grid[minima[losses[minima].argsort()[:_MAX_REFINED_MINIMA]]]
    ]
    return -float(min(losses.min(), *(result.fun for result in results)))
