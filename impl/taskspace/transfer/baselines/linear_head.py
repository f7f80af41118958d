"""The linear classifier that Task2Vec fits to a probe's features."""

import numpy as np
import torch
from scipy.optimize import minimize
from scipy.special import log_softmax
from torch import Tensor

from taskspace.arrays import FloatArray
from taskspace.errors import ConvergenceError, InputError

_L2_PENALTY = 1e-3
_GRADIENT_TOLERANCE = 1e-7


def fit_linear_head(features: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
    """Fit a multinomial logistic regression of `labels` on `features`.

    It minimises the mean cross-entropy plus `_L2_PENALTY` ‖W‖² / 2, on features that are centred
    and scaled to a mean squared norm of 1. Without a penalty, separable classes have no minimum.

    Returns:
        The weights (classes, features), and the predicted probabilities (samples, classes).
    """
    # Classes are numbered in order of appearance, so that their names cannot affect the result.
    class_indices: dict[int, int] = {}
    y = np.array([class_indices.setdefault(label, len(class_indices)) for label in labels.tolist()])
    class_count = len(class_indices)
    x = features.cpu().double().numpy()
    if (x == x[0]).all():
        raise InputError("the probe gives every sample the same features; use another probe")
    x = x - x.mean(axis=0)
    scale = np.sqrt(np.square(x).sum(axis=1).mean())
    x = np.c_[x / scale, np.ones(len(x))]
    penalty = np.append(np.full(x.shape[1] - 1, _L2_PENALTY), 0)  # The bias is not penalised.
    label_entries = np.arange(len(y)), y

    def compute_loss_and_gradient(flat_weights: FloatArray) -> tuple[float, FloatArray]:
        w = flat_weights.reshape(class_count, -1)
        log_p = log_softmax(x @ w.T, axis=1)
        residuals = np.exp(log_p)
        residuals[label_entries] -= 1
        gradient = residuals.T @ x / len(x) + penalty * w
        return (penalty * w**2).sum() / 2 - log_p[label_entries].mean(), gradient.ravel()

    result = minimize(
        compute_loss_and_gradient,
        np.zeros(class_count * x.shape[1]),
        jac=True,
        method="L-BFGS-B",
        options={"ftol": 0, "gtol": 1e-11},
    )
    if not (max_gradient := abs(result.jac).max()) <= _GRADIENT_TOLERANCE:
        raise ConvergenceError(
            f"Task2Vec's linear head did not converge: its gradient is {max_gradient:.1e}, "
            f"above {_GRADIENT_TOLERANCE:.0e}"
        )
    w = torch.from_numpy(result.x.reshape(class_count, -1))
    return w[:, :-1] / float(scale), (torch.from_numpy(x) @ w.T).softmax(1)
