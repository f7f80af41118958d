"""Eq. 12 for softmax regression, densely and in float64: an ODE solver, and cvxpy for the plan.

A task is a pair (inputs, one-hot labels). An interpolation is a function from τ to the inputs, the
labels and the masses of its examples.
"""

import cvxpy as cp
import numpy as np
from scipy.integrate import simpson, solve_ivp
from scipy.special import log_softmax, softmax


def solve_convex_plan(a, b, cost, previous=0, epsilon=0, weight=0):
    """Minimise ⟨Γ, cost⟩ − epsilon H(Γ) + weight ‖Γ − previous‖² with the marginals `a` and `b`."""
    plan = cp.Variable(cost.shape, nonneg=True)
    objective = cp.sum(cp.multiply(plan, cost))
    if epsilon:
        objective -= epsilon * cp.sum(cp.entr(plan))
    if weight:
        objective += weight * cp.sum_squares(plan - previous)
    marginals = [cp.sum(plan, axis=1) == a, cp.sum(plan, axis=0) == b]
    tolerances = dict.fromkeys(["tol_gap_abs", "tol_gap_rel", "tol_feas"], 1e-10)
    cp.Problem(cp.Minimize(objective), marginals).solve(solver=cp.CLARABEL, **tolerances)
    return np.maximum(plan.value, 0)


def append_bias_column(x):
    return np.concatenate([x, np.ones((*x.shape[:-1], 1))], axis=-1)


def build_displacement(source, target, plan):
    """Return the interpolation of Eqs. 7 and 8, with an example for every entry of `plan`."""

    def interpolate(tau):
        x, y = ((1 - tau) * s[:, None] + tau * t for s, t in zip(source, target, strict=True))
        return x.reshape(plan.size, -1), y.reshape(plan.size, -1), plan.ravel()

    return interpolate


def build_mixture(source, target):
    """Return the interpolation of Eq. 9."""
    x, y = map(np.vstack, zip(source, target, strict=True))
    n, m = len(source[0]), len(target[0])
    return lambda tau: (x, y, np.r_[np.full(n, (1 - tau) / n), np.full(m, tau / m)])


class GradientFlow:
    """The solution of ẇ = −κ ∇L_τ(w).

    `initial_weights` has a column for each class, with the biases in its last row.
    """

    def __init__(self, initial_weights, interpolation, kappa):
        self.interpolation, self.kappa, self.shape = interpolation, kappa, initial_weights.shape
        w = initial_weights.ravel()
        result = solve_ivp(
            self.compute_velocity, (0, 1), w, rtol=1e-9, atol=1e-11, dense_output=True
        )
        assert result.success, result.message
        self.solution = result.sol

    def compute_velocity(self, tau, w):
        x, y, mass = self.interpolation(tau)
        x = append_bias_column(x)
        residuals = softmax(x @ w.reshape(self.shape), axis=1) - y
        return -self.kappa * (x.T @ (mass[:, None] * residuals)).ravel()

    def compute_logits(self, tau, x):
        return append_bias_column(x) @ self.solution(tau).reshape(self.shape)

    def compute_loss(self, tau, interpolation=None):
        x, y, mass = (interpolation or self.interpolation)(tau)
        return -mass @ (y * log_softmax(self.compute_logits(tau, x), axis=1)).sum(1)

    def compute_speeds(self, tau):
        """Return each example's Fisher speed, and the absolute rate of change of its loss."""
        x, y, _ = self.interpolation(tau)
        p = softmax(self.compute_logits(tau, x), axis=1)
        velocity = self.compute_velocity(tau, self.solution(tau)).reshape(self.shape)
        dz = append_bias_column(x) @ velocity
        dz -= (p * dz).sum(1, keepdims=True)
        return np.sqrt((p * dz**2).sum(1)), abs((y * dz).sum(1))

    def compute_lengths(self, end_time=1):
        """Return A, B, TV and each example's own length, from τ = 0 to `end_time`."""
        times = np.linspace(0, end_time, 401)
        speed, rate = np.moveaxis([self.compute_speeds(tau) for tau in times], 1, 0)
        mass = np.array([self.interpolation(tau)[2] for tau in times])
        integrands = np.sqrt((mass * speed**2).sum(1)), (mass * speed).sum(1), (mass * rate).sum(1)
        return *(simpson(f, x=times) for f in integrands), simpson(speed, x=times, axis=0)
