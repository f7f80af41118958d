"""Entropic transport with a proximal penalty towards a previous plan (Gao & Chaudhari, Eq. 12a).

At the optimum, ε log Γ + 2λΓ = uᵢ + vⱼ − cost + 2λΓ′ wherever Γ has mass, with Γ′ the previous
plan. This determines each entry from the duals u and v, which Newton's method updates until the
marginals converge.
"""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import brentq
from scipy.special import wrightomega

from taskspace.arrays import FloatArray
from taskspace.errors import ConvergenceError, InputError
from taskspace.transport.entropic import entropic_plan
from taskspace.transport.exact import compute_plan_and_slack
from taskspace.transport.validation import MARGINAL_TOLERANCE, validate_plan, validate_problem

_MAX_ITERATIONS = 2000


def proximal_plan(
    source_mass: ArrayLike,
    target_mass: ArrayLike,
    cost: ArrayLike,
    previous: ArrayLike,
    *,
    epsilon: float = 0.0,
    weight: float = 0.0,
) -> FloatArray:
    """Compute the plan Γ that minimises ⟨Γ, cost⟩ − ε H(Γ) + λ ‖Γ − Γ′‖².

    This is Gao & Chaudhari's Eq. 12a, with the entropy H(Γ) = −Σ Γ log Γ.

    Args:
        source_mass: The row sums, of shape (n,). They are scaled to sum to 1.
        target_mass: The column sums, of shape (m,). They are scaled to sum to 1.
        cost: Any finite matrix of shape (n, m).
        previous: The previous plan Γ′, with the same marginals and a total mass of 1.
        epsilon: The weight ε of the entropy.
        weight: The weight λ of the proximal penalty. For 0, the result is that of `entropic_plan`.

    Returns:
        Γ, of shape (n, m) and with a total mass of 1.

    Raises:
        InputError: If `epsilon` or `weight` is negative or not finite, `previous` is not a plan
            with these marginals, or `exact_plan` would reject the masses or `cost`.
        ConvergenceError: If the marginals do not converge.

    Example:
        >>> previous = [[0.0, 0.5], [0.5, 0.0]]
        >>> proximal_plan([1, 1], [1, 1], [[0, 1], [1, 0]], previous, weight=1).round(9).tolist()
        [[0.25, 0.25], [0.25, 0.25]]
    """
    if not (0 <= epsilon < np.inf and 0 <= weight < np.inf):
        raise InputError(f"epsilon and weight must be finite and ≥ 0, not {epsilon} and {weight}")
    row_mass, column_mass, costs = validate_problem(source_mass, target_mass, cost)
    previous_plan = validate_plan(previous, row_mass, column_mass, InputError).toarray()
    if weight == 0:
        return entropic_plan(row_mass, column_mass, costs, epsilon)
    support = np.ix_(row_mass > 0, column_mass > 0)
    a, b = row_mass[row_mass > 0], column_mass[column_mass > 0]
    # Start from the duals of the exact plan, which cancel the large part of the costs.
    _, slack = compute_plan_and_slack(a, b, costs[support] - 2 * weight * previous_plan[support])
    plan = np.zeros_like(costs)
    plan[support] = _maximise_dual(-slack / (2 * weight), epsilon / (2 * weight), a, b)
    validate_plan(plan, row_mass, column_mass, ConvergenceError)
    return plan


def _compute_primal_plan(z: FloatArray, scaled_epsilon: float) -> FloatArray:
    """Solve Γ + `scaled_epsilon` · log Γ = `z` for Γ ≥ 0, entry by entry."""
    if scaled_epsilon < 1e-30:
        return np.maximum(z, 0)
    return np.asarray(scaled_epsilon * wrightomega(z / scaled_epsilon - np.log(scaled_epsilon)))


def _maximise_dual(
    z: FloatArray, scaled_epsilon: float, row_mass: FloatArray, column_mass: FloatArray
) -> FloatArray:
    """Run damped Newton steps on the duals (u, v), and return the plan at the optimum.

    Args:
        z: The initial value of (uᵢ + vⱼ − cost + 2λΓ′) / 2λ.
        scaled_epsilon: ε / 2λ.
        row_mass: The required row sums, all positive.
        column_mass: The required column sums, all positive.
    """

    def compute_residual(plan: FloatArray) -> FloatArray:
        return np.concatenate([row_mass - plan.sum(axis=1), column_mass - plan.sum(axis=0)])

    def build_slope_function(
        z: FloatArray, z_step: FloatArray, step: FloatArray
    ) -> Callable[[float], float]:
        """Return the dual's derivative along `step`, a decreasing function of the step size."""
        return lambda step_size: float(
            compute_residual(_compute_primal_plan(z + step_size * z_step, scaled_epsilon)) @ step
        )

    # Adding a constant to u and subtracting it from v leaves the plan unchanged.
    null_vector = np.r_[np.ones(len(row_mass)), -np.ones(len(column_mass))]
    for _ in range(_MAX_ITERATIONS):
        plan = _compute_primal_plan(z, scaled_epsilon)
        residual = compute_residual(plan)
        if (error := abs(residual).max()) <= MARGINAL_TOLERANCE / 10:
            return plan
        dplan_dz = np.divide(plan, plan + scaled_epsilon, out=np.zeros_like(plan), where=plan > 0)
        hessian = np.block(
            [[np.diag(dplan_dz.sum(axis=1)), dplan_dz], [dplan_dz.T, np.diag(dplan_dz.sum(axis=0))]]
        )
        # The damping also determines the step between disconnected components of the support.
        damping = error / (1 + 10 * scaled_epsilon) + 1e-14 * hessian.max()
        hessian += np.outer(null_vector, null_vector) * hessian.max() / len(null_vector)
        step = np.linalg.solve(hessian + damping * np.eye(len(residual)), residual)
        z_step = np.add.outer(step[: len(row_mass)], step[len(row_mass) :])
        compute_slope, step_size = build_slope_function(z, z_step, step), 1.0
        while compute_slope(step_size) > compute_slope(0) / 2:
            step_size *= 4
        if compute_slope(step_size) < 0 < compute_slope(0):
            step_size = brentq(compute_slope, 0, step_size, xtol=1e-300, rtol=1e-3, disp=False)
        z = z + step_size * z_step
    raise ConvergenceError(
        f"the proximal plan's marginals (Eq. 12a) have not converged after {_MAX_ITERATIONS} "
        "iterations; increase epsilon or the proximal weight"
    )
