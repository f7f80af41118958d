"""Two costs of matching a source input with a target input, under σ(slope·x + bias)."""

import math
from collections.abc import Callable

import numpy as np
from scipy.integrate import quad
from scipy.optimize import brentq
from scipy.special import expit

from taskspace.arrays import FloatArray
from taskspace.errors import ConvergenceError, InputError

type ClassifierCurve = Callable[[float], FloatArray]
"""A function from τ in [0, 1] to (slope, bias), or to its derivative in τ."""

_PANEL_EDGES = (1 - np.cos(np.linspace(0, np.pi, 17))) / 2


def compute_ground_cost(
    classifier: ClassifierCurve, velocity: ClassifierCurve, source_input: float, target_input: float
) -> float:
    """Compute the ground cost ∫ √(p(1−p)) |ẇ·(x, 1)| dτ of Gao & Chaudhari's Eq. 12b.

    The input is x = (1 − τ) `source_input` + τ `target_input`. Only the change of the weights
    contributes, because both predictions in each KL divergence are made at the same input.

    Args:
        classifier: w(τ), which must be smooth over intervals of τ of length 0.1.
        velocity: ẇ(τ).
        source_input: x at τ = 0.
        target_input: x at τ = 1.

    Returns:
        The cost, to a relative tolerance of 1e-9.

    Raises:
        InputError: If an input, a weight or a velocity is not finite.
        ConvergenceError: If the quadrature does not converge.

    Example:
        >>> classifier, velocity = lambda t: np.array([1, -4 * t]), lambda t: np.array([0, -4])
        >>> round(compute_ground_cost(classifier, velocity, 0, 4), 9)
        2.0
    """

    def compute_logit(curve: ClassifierCurve, tau: float) -> float:
        slope, bias = curve(tau)
        return _validate_logit(slope * ((1 - tau) * source_input + tau * target_input) + bias)

    def compute_speed(tau: float) -> float:
        logit = compute_logit(classifier, tau)
        return math.sqrt(expit(logit) * expit(-logit)) * abs(compute_logit(velocity, tau))

    # The speed has a kink where ẇ·(x, 1) changes sign, and a peak where the logit does.
    roots = [
        *_find_roots(lambda tau: compute_logit(velocity, tau)),
        *_find_roots(lambda tau: compute_logit(classifier, tau)),
    ]
    points = np.unique(np.round([*_PANEL_EDGES, *roots], 9))
    cost, error, _, *failure_message = quad(
        compute_speed, 0, 1, points=points, epsabs=1e-12, epsrel=1e-9, limit=500, full_output=True
    )
    if failure_message:
        raise ConvergenceError(f"the ground cost did not converge (estimated error {error:.1e})")
    return float(cost)


def compute_endpoint_distance(
    classifier: ClassifierCurve, source_input: float, target_input: float
) -> float:
    """Compute the Fisher–Rao distance between the predictions at τ = 0 and at τ = 1.

    A prediction with logit z lies at the signed arc length 2 arctan(tanh(z/4)) from p = ½.

    Args:
        classifier: w(τ). Only w(0) and w(1) are used.
        source_input: The input of w(0).
        target_input: The input of w(1).

    Returns:
        The distance, between 0 and π.

    Raises:
        InputError: If an input or a weight is not finite.

    Example:
        >>> round(compute_endpoint_distance(lambda t: np.array([1, 0]), -100, 100), 9)
        3.141592654
    """
    logits = (
        _validate_logit(np.dot(classifier(0), (source_input, 1))),
        _validate_logit(np.dot(classifier(1), (target_input, 1))),
    )
    source_arc, target_arc = (2 * math.atan(math.tanh(logit / 4)) for logit in logits)
    return abs(target_arc - source_arc)


def _find_roots(function: Callable[[float], float]) -> list[float]:
    """Find a root of `function` in each panel over which it changes sign."""
    signs = np.sign([function(tau) for tau in _PANEL_EDGES])
    panel_indices = np.flatnonzero(signs[:-1] * signs[1:] < 0)
    return [brentq(function, *_PANEL_EDGES[k : k + 2]) for k in panel_indices]


def _validate_logit(logit: float) -> float:
    """Return `logit` as a float, or raise `InputError` if it is not finite."""
    if not math.isfinite(logit):
        raise InputError("the inputs, the classifier and its velocity must be finite")
    return float(logit)
