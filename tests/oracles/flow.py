"""The toy's gradient flow, without the engine's panels, solver or equation for the velocity."""

import numpy as np
from scipy.integrate import quad_vec, solve_ivp
from scipy.optimize import brentq, minimize_scalar, root
from scipy.special import expit

from tests.oracles.toy import build_hermite_rule, build_trapezoid_rule

_GRID_INDICES = np.arange(-1000, 1001)
_GRID_SPACING = 0.01
_SIMPSON_WEIGHTS = np.where(_GRID_INDICES % 2, 4, 2) * _GRID_SPACING / 3


class ReferenceFlow:
    """Radau's method on the model's own weights θ, with (slope, bias) = w*(0) + θ · `directions`.

    With `hermite_node_count`, every integral over x uses that many Gauss–Hermite nodes per class.
    `compute_classifier`, `compute_excess_loss` and `compute_worst_excess_loss` have the interface
    of `FlowSolution`.
    """

    def __init__(
        self,
        source,
        target,
        interpolation,
        kappa,
        *,
        directions=((1, 0), (0, 1)),
        hermite_node_count=None,
    ):
        self.tasks, self.interpolation, self.kappa = (source, target), interpolation, kappa
        self.uses_hermite = bool(hermite_node_count)
        if self.uses_hermite:
            self.rule = build_hermite_rule(hermite_node_count)
        else:
            self.rule = build_trapezoid_rule(601)
        self.directions = np.array(directions, dtype=float)
        self.initial_classifier = self._compute_minimiser(0)
        solution = solve_ivp(
            self._compute_derivative,
            (0, 1),
            np.zeros(len(directions)),
            method="Radau",
            jac=self._compute_jacobian,
            rtol=1e-7 if self.uses_hermite else 1e-9,
            atol=1e-8 if self.uses_hermite else 1e-11,
            dense_output=True,
        )
        assert solution.success
        self.dense_output = solution.sol

    def compute_classifier(self, tau):
        return self._build_classifier(self.dense_output(tau))

    def compute_excess_loss(self, tau):
        min_loss = self._compute_loss(self._compute_minimiser(tau), tau)
        return self._compute_loss(self.compute_classifier(tau), tau) - min_loss

    def compute_worst_excess_loss(self):
        times = np.linspace(0, 1, 21)
        losses = [self.compute_excess_loss(tau) for tau in times]
        bounds = np.clip(times[np.argmax(losses)] + np.array([-0.05, 0.05]), 0, 1)
        return max(
            *losses, -minimize_scalar(lambda tau: -self.compute_excess_loss(tau), bounds=bounds).fun
        )

    def compute_lengths(self):
        """Compute A, B and TV by adaptive Gauss–Kronrod quadrature, split at the kinks in τ."""
        rtol = 1e-5 if self.uses_hermite else 1e-7
        points = [*10.0 ** np.arange(-4, 0), *self._find_turning_points()]
        return quad_vec(self._compute_speeds, 0, 1, epsrel=rtol, epsabs=1e-11, points=points)[0]

    def _find_turning_points(self):
        """Yield each τ at which the slope or the bias changes direction.

        The quadrature cannot detect a kink between the edge of a panel and its outermost node.
        """
        times = self.dense_output.ts
        velocities = np.array([self._compute_velocity(tau) for tau in times])
        for step, axis in np.argwhere(velocities[:-1] * velocities[1:] < -1e-20):
            bracket = times[step : step + 2]
            yield brentq(lambda tau, k: self._compute_velocity(tau)[k], *bracket, (axis,))

    def _build_classifier(self, weights):
        return self.initial_classifier + weights @ self.directions

    def _compute_minimiser(self, tau):
        w = root(
            self._compute_gradient, np.zeros(2), (tau,), "lm", self._compute_hessian, tol=1e-15
        ).x
        assert abs(self._compute_gradient(w, tau)).max() < 1e-13
        return w

    def _compute_velocity(self, tau):
        return self._compute_derivative(tau, self.dense_output(tau)) @ self.directions

    def _build_components(self, tau):
        """Return column vectors of the Gaussians' means, standard deviations, labels and masses."""
        source, target = (np.array([task.means, task.sds, (0, 1)]) for task in self.tasks)
        if self.interpolation == "displacement":
            return *((1 - tau) * source + tau * target)[..., None], np.full((2, 1), 0.5)
        mass = np.array([[1 - tau], [1 - tau], [tau], [tau]]) / 2
        return *np.hstack([source, target])[..., None], mass

    def _build_sample(self, tau):
        mean, sd, y, mass = self._build_components(tau)
        return mean + sd * self.rule[0], y, mass * self.rule[1]

    def _compute_loss(self, w, tau):
        x, y, mass = self._build_sample(tau)
        return np.vdot(mass, np.logaddexp(0, (1 - 2 * y) * (w[0] * x + w[1])))

    def _compute_gradient(self, w, tau):
        x, y, mass = self._build_sample(tau)
        residual = mass * (expit(w[0] * x + w[1]) - y)
        return np.array([np.vdot(residual, x), residual.sum()])

    def _compute_hessian(self, w, tau):
        x, _, mass = self._build_sample(tau)
        p = expit(w[0] * x + w[1])
        moments = [np.vdot(mass * p * (1 - p), f) for f in (x * x, x, x, np.ones_like(x))]
        return np.reshape(moments, (2, 2))

    def _compute_derivative(self, tau, weights):
        gradient = self._compute_gradient(self._build_classifier(weights), tau)
        return -self.kappa * self.directions @ gradient

    def _compute_jacobian(self, tau, weights):
        hessian = self._compute_hessian(self._build_classifier(weights), tau)
        return -self.kappa * self.directions @ hessian @ self.directions.T

    def _compute_speeds(self, tau):
        w, velocity = self.compute_classifier(tau), self._compute_velocity(tau)
        if self.uses_hermite:
            x, y, mass = self._build_sample(tau)
        else:  # Simpson's rule, shifted so that two of its panels meet at the kink in x.
            mean, sd, y, mass = self._build_components(tau)
            with np.errstate(all="ignore"):
                z_kink = (-velocity[1] / velocity[0] - mean) / sd
                offset = np.nan_to_num(z_kink % (2 * _GRID_SPACING))
            z = offset + _GRID_SPACING * _GRID_INDICES
            x = mean + sd * z
            mass = mass * _SIMPSON_WEIGHTS * np.exp(-(z**2) / 2) / np.sqrt(2 * np.pi)
        p, logit_rate = expit(w[0] * x + w[1]), abs(velocity[0] * x + velocity[1])
        speed = np.sqrt(p * (1 - p)) * logit_rate
        a_squared, b, tv = (np.vdot(mass, f) for f in (speed**2, speed, abs(p - y) * logit_rate))
        return np.array([np.sqrt(a_squared), b, tv])


def compute_arc_length(first_logit, second_logit):
    """Compute twice the angle between the square roots of two binary predictions."""
    angles = [
        np.arctan2(np.sqrt(expit(z)), np.sqrt(expit(-z))) for z in (first_logit, second_logit)
    ]
    return 2 * abs(angles[1] - angles[0])


def compute_discrete_ground_cost(classifier, source_input, target_input, step_count):
    """Compute Eq. 12b as a sum over steps, with both predictions of a step made at one input."""
    times = np.linspace(0, 1, step_count + 1)
    slope, bias = classifier(times)
    x = source_input + (target_input - source_input) * (times[:-1] + times[1:]) / 2
    return compute_arc_length(slope[:-1] * x + bias[:-1], slope[1:] * x + bias[1:]).sum()
