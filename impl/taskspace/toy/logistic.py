"""The cross-entropy loss L of p = σ(slope·x + bias) on a task, its derivatives and its minimiser.

Throughout this package, a `classifier` is the array (slope, bias).
"""

from typing import NamedTuple

import numpy as np
from scipy.special import expit

from taskspace.arrays import FloatArray
from taskspace.errors import ConvergenceError
from taskspace.toy.quadrature import build_quadrature_rule
from taskspace.toy.tasks import MixtureComponents

_MAX_NEWTON_STEPS = 200
_NEWTON_DECREMENT_TOLERANCE = 1e-22


class LossExpansion(NamedTuple):
    """The loss of a classifier, and the integrands of its derivatives at the quadrature nodes.

    `x`, `z_score` and `weight` are those of the `QuadratureRule`.
    """

    x: FloatArray
    z_score: FloatArray
    weight: FloatArray
    mass: FloatArray
    """`weight` times the mass of the component: the probability of each node under the task."""
    residual: FloatArray
    """p − y, the first derivative of the loss in the logit."""
    variance: FloatArray
    """p (1 − p), the second derivative of the loss in the logit."""
    loss: float

    def compute_moments(self, density: FloatArray) -> FloatArray:
        """Compute Σ `density` · (x, 1) over the nodes."""
        return np.array([np.vdot(density, self.x), density.sum()])

    def compute_gradient(self) -> FloatArray:
        """Compute the gradient of the loss in (slope, bias)."""
        return self.compute_moments(self.mass * self.residual)

    def compute_hessian(self) -> FloatArray:
        """Compute the Hessian of the loss, which for this model equals the Fisher matrix."""
        density = self.mass * self.variance
        return np.array([self.compute_moments(density * self.x), self.compute_moments(density)])


def expand_loss(
    task: MixtureComponents, classifier: FloatArray, *, kink: FloatArray | None = None
) -> LossExpansion:
    """Evaluate the loss of `classifier` on `task`. `kink` is passed to `build_quadrature_rule`."""
    x, z_score, weight = build_quadrature_rule(task, classifier, kink=kink)
    sign = 1 - 2 * task.label[:, None]
    error_logit = sign * (classifier[0] * x + classifier[1])  # The logit of the incorrect label.
    error_probability = expit(error_logit)
    mass = task.mass[:, None] * weight
    return LossExpansion(
        x=x,
        z_score=z_score,
        weight=weight,
        mass=mass,
        residual=sign * error_probability,
        variance=error_probability * expit(-error_logit),
        loss=float(np.vdot(mass, np.logaddexp(0, error_logit))),
    )


def fit_classifier(task: MixtureComponents, initial_guess: FloatArray | None = None) -> FloatArray:
    """Minimise the loss by Newton's method with backtracking, from `initial_guess` or from zero."""
    classifier = np.zeros(2) if initial_guess is None else initial_guess
    current = expand_loss(task, classifier)
    for _ in range(_MAX_NEWTON_STEPS):
        gradient = current.compute_gradient()
        step = np.linalg.solve(current.compute_hessian(), gradient)
        if gradient @ step < _NEWTON_DECREMENT_TOLERANCE * current.loss:
            return classifier - step
        # The tolerance accepts the last steps, whose gain is below the rounding error of the loss.
        while (candidate := expand_loss(task, classifier - step)).loss > current.loss * (1 + 1e-12):
            step = step / 2
        classifier, current = classifier - step, candidate
    raise ConvergenceError(f"Newton's method did not converge in {_MAX_NEWTON_STEPS} steps")


def compute_gradient_drift(
    task: MixtureComponents, expansion: LossExpansion, slope: float
) -> FloatArray:
    """Compute ∂∇L/∂τ at the fixed classifier that has this `expansion` and `slope`.

    It has terms for the change of the components' masses and for the motion of x = mean + sd·z.
    """
    x_rate = task.mean_rate[:, None] + task.sd_rate[:, None] * expansion.z_score
    flux = expansion.mass * x_rate
    mass_term = task.mass_rate[:, None] * expansion.weight * expansion.residual
    drift = expansion.compute_moments(mass_term + flux * expansion.variance * slope)
    drift[0] += np.vdot(flux, expansion.residual)
    return drift
