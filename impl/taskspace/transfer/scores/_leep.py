"""LEEP, the log expected empirical prediction (Nguyen et al., 2020)."""

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from taskspace.arrays import FloatArray
from taskspace.errors import InputError
from taskspace.transfer.scores.validation import validate_score_inputs

_SUM_TOLERANCE = 1e-4  # It is wide enough for a softmax in single precision.


def leep(probabilities: ArrayLike | Tensor, labels: ArrayLike | Tensor) -> float:
    """Compute LEEP, the mean over samples i of log Σ_z P(yᵢ | z) θᵢz (Nguyen et al., 2020).

    The joint distribution P(y, z) is the mean of θᵢz [yᵢ = y] over the samples.

    Args:
        probabilities: θ, of shape (samples, source classes). Row i is the source model's predicted
            distribution for target sample i.
        labels: The target label y of each sample, an integer or a string.

    Returns:
        The score, which is at most 0. Higher is better.

    Raises:
        InputError: If a row is not a distribution, or the labels do not match the rows or have
            fewer than two classes.

    >>> round(leep([[0.9, 0.1, 0], [0.2, 0.8, 0]], ["cat", "dog"]), 6)
    -0.291055
    """
    theta, indicators = validate_score_inputs(probabilities, labels, "LEEP")
    is_valid = (theta >= 0).all(axis=1) & (abs(theta.sum(axis=1) - 1) <= _get_sum_tolerance(theta))
    if not is_valid.all():
        raise InputError(
            f"LEEP: sample {is_valid.argmin() + 1} is not a distribution; apply a softmax to logits"
        )
    theta = theta[:, theta.any(axis=0)] / theta.sum(axis=1, keepdims=True)
    conditional = indicators @ theta / theta.sum(axis=0)
    return float(np.log((indicators.T @ conditional * theta).sum(axis=1)).mean())


def _get_sum_tolerance(probabilities: FloatArray) -> float:
    """Return how far a row's sum may be from 1, given the precision that the values are in."""
    values = torch.from_numpy(probabilities)
    for dtype in torch.bfloat16, torch.float16:
        if torch.equal(values.to(dtype).double(), values):
            return 2 * torch.finfo(dtype).eps
    return _SUM_TOLERANCE
