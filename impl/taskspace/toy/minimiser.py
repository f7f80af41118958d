"""The path w*(τ) of the classifier that minimises the loss at each time τ, and its lengths."""

from typing import NamedTuple

import numpy as np
from scipy.integrate import quad_vec
from scipy.special import expit

from taskspace.arrays import FloatArray
from taskspace.errors import ConvergenceError
from taskspace.toy.logistic import compute_gradient_drift, expand_loss, fit_classifier
from taskspace.toy.tasks import (
    GaussianTask,
    Interpolation,
    MixtureComponents,
    interpolate_tasks,
)
from taskspace.validation import check_tau

# Lengths are integrated over a variable u. For the mixture τ = σ(u), which resolves both ends,
# where a tiny weight on the other task already changes the minimiser. The breakpoints are
# asymmetric so that a path and its reverse share no node: comparing them is then a real test.
_MIXTURE_BREAKPOINTS = (-60.0, -21.0, -7.0, 0.5, 8.0, 23.0, 62.0)
# Displacement needs no rescaling. There u = τ near the source and u = τ − 1 near the target,
# so that both ends lie at zero, where floats are dense.
_DISPLACEMENT_BREAKPOINTS = (-0.6, 0.0, 0.4)
_RELATIVE_TOLERANCE = 1e-9
_ABSOLUTE_TOLERANCE = 1e-13
_ZERO_CLASSIFIER_LOSS = np.log(2)


class ToyLengths(NamedTuple):
    """The three lengths of a path of classifiers, or their integrands (the speeds) at one time.

    E is the expectation over the task at time τ, p is the predicted probability of label 1, and ż
    is the derivative in τ of the logit at a fixed input.

    Example:
        >>> ToyLengths(a=2.0, b=1.0, tv=0.5).b
        1.0
    """

    a: float
    """A = ∫ √(E p(1−p) ż²) dτ, the Riemannian length."""
    b: float
    """B = ∫ E √(p(1−p)) |ż| dτ, the length in Gao & Chaudhari's Definition 2."""
    tv: float
    """TV = ∫ E |p − y| |ż| dτ, the total variation of the loss."""


def compute_minimiser(
    source: GaussianTask, target: GaussianTask, interpolation: Interpolation, tau: float
) -> tuple[float, float]:
    """Compute w*(τ), the logistic classifier with the minimum loss on the task at time τ.

    Args:
        source: The task at τ = 0.
        target: The task at τ = 1.
        interpolation: "displacement" or "mixture".
        tau: The time τ, between 0 and 1.

    Returns:
        The (slope, bias) of the classifier σ(slope·x + bias).

    Raises:
        InputError: If `interpolation` is unknown, or `tau` is outside [0, 1].
        ConvergenceError: If Newton's method does not converge.

    Example:
        >>> task = GaussianTask((-1.0, 3.0))
        >>> [round(w, 9) for w in compute_minimiser(task, task, "mixture", 0.0)]
        [4.0, -4.0]
    """
    slope, bias = fit_classifier(_interpolate_centred_tasks(source, target, interpolation, tau))
    return float(slope), float(bias - slope * _compute_centre(source, target))


def compute_minimiser_speeds(
    source: GaussianTask, target: GaussianTask, interpolation: Interpolation, tau: float
) -> ToyLengths:
    """Compute the speeds of w*(τ), which are the integrands of `minimiser_lengths`, at time τ.

    Args:
        source: The task at τ = 0.
        target: The task at τ = 1.
        interpolation: "displacement" or "mixture".
        tau: The time τ, between 0 and 1.

    Returns:
        The derivatives of A, B and TV in τ.

    Raises:
        InputError: If `interpolation` is unknown, or `tau` is outside [0, 1].
        ConvergenceError: If Newton's method does not converge.

    Example:
        >>> task = GaussianTask((-2, 2))
        >>> round(compute_minimiser_speeds(task, task.shift_means(4), "displacement", 0.5).b, 6)
        1.082682
    """
    task = _interpolate_centred_tasks(source, target, interpolation, tau)
    return ToyLengths(*_compute_speeds(task, fit_classifier(task)).tolist())


def minimiser_lengths(
    source: GaussianTask, target: GaussianTask, interpolation: Interpolation
) -> ToyLengths:
    """Compute the lengths of the path w*(τ) = argmin L_τ(w), from τ = 0 to τ = 1.

    This path is the limit of Gao & Chaudhari's Eq. 10 for infinitely fast learning. `ToyLengths`
    gives the formulas, which adaptive quadrature integrates to 1e-9 of the largest length.

    Args:
        source: The task at τ = 0.
        target: The task at τ = 1.
        interpolation: "displacement" moves each class by optimal transport, and "mixture" is
            (1 − τ) source + τ target (Eq. 9).

    Returns:
        The lengths A, B and TV.

    Raises:
        InputError: If `interpolation` is unknown.
        ConvergenceError: If Newton's method or the quadrature does not converge.

    Example:
        >>> lengths = minimiser_lengths(GaussianTask((-2, 2)), GaussianTask((2, 6)), "displacement")
        >>> round(lengths.a, 6), round(lengths.b, 6)
        (2.095289, 1.082682)
    """
    source, target = _centre_tasks(source, target)
    # Newton's method is warm-started from the minimiser at the nearest u in this dictionary.
    minimisers = {0.0: fit_classifier(interpolate_tasks(source, target, interpolation, 0.5, 0.5))}

    def compute_integrand(u: float) -> FloatArray:
        if interpolation == "mixture":
            source_weight, target_weight = float(expit(-u)), float(expit(u))
            dtau_du = source_weight * target_weight
        else:
            source_weight, target_weight = (1 - u, u) if u > 0 else (-u, 1 + u)
            dtau_du = 1.0
        task = interpolate_tasks(source, target, interpolation, source_weight, target_weight)
        nearest = minimisers[min(minimisers, key=lambda node: abs(node - u))]
        is_better_than_zero = expand_loss(task, nearest).loss < _ZERO_CLASSIFIER_LOSS
        minimisers[u] = fit_classifier(task, nearest if is_better_than_zero else None)
        return _compute_speeds(task, minimisers[u]) * dtau_du

    breakpoints = _MIXTURE_BREAKPOINTS if interpolation == "mixture" else _DISPLACEMENT_BREAKPOINTS
    lengths, error, info = quad_vec(
        compute_integrand,
        breakpoints[0],
        breakpoints[-1],
        points=breakpoints[1:-1],
        epsrel=_RELATIVE_TOLERANCE,
        epsabs=_ABSOLUTE_TOLERANCE,
        norm="max",
        limit=500,
        full_output=True,
    )
    if not info.success:
        raise ConvergenceError(
            f"the lengths did not converge (estimated error {error:.1e}): {info.message}"
        )
    return ToyLengths(*lengths.tolist())


def _interpolate_centred_tasks(
    source: GaussianTask, target: GaussianTask, interpolation: Interpolation, tau: float
) -> MixtureComponents:
    """Build the task at `tau`, in the coordinates of `_centre_tasks`."""
    check_tau(tau)
    source, target = _centre_tasks(source, target)
    return interpolate_tasks(source, target, interpolation, 1 - tau, tau)


def _compute_centre(*tasks: GaussianTask) -> float:
    """Compute the average of all class means."""
    return float(np.mean([task.means for task in tasks]))


def _centre_tasks(*tasks: GaussianTask) -> list[GaussianTask]:
    """Shift `tasks` so that their class means average to zero.

    A common shift changes no length, and far from the origin the Hessian is ill-conditioned.
    """
    centre = _compute_centre(*tasks)
    return [task.shift_means(-centre) for task in tasks]


def _compute_speeds(task: MixtureComponents, classifier: FloatArray) -> FloatArray:
    """Compute the integrands of A, B and TV, where `classifier` minimises the loss on `task`."""
    # ∇L stays zero along the path, so H ẇ = −∂∇L/∂τ.
    expansion = expand_loss(task, classifier)
    drift = compute_gradient_drift(task, expansion, classifier[0])
    velocity = np.asarray(-np.linalg.solve(expansion.compute_hessian(), drift))
    expansion = expand_loss(task, classifier, kink=velocity)
    logit_rate = abs(velocity[0] * expansion.x + velocity[1])
    return np.array(
        [
            np.sqrt(np.vdot(expansion.mass, expansion.variance * logit_rate**2)),
            np.vdot(expansion.mass, np.sqrt(expansion.variance) * logit_rate),
            np.vdot(expansion.mass, abs(expansion.residual) * logit_rate),
        ]
    )
