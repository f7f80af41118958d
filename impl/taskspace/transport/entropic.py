"""Entropic transport plans, with marginals as accurate as an exact plan's at any ε.

Sinkhorn's algorithm alone underflows or converges slowly when ε is small relative to the costs.
Here it starts from the duals of the exact plan, which solve the limit ε → 0, and alternates with
damped Newton steps on the dual, which converge in tens of iterations.
"""

import numpy as np
from numpy.typing import ArrayLike

from taskspace.arrays import FloatArray
from taskspace.errors import ConvergenceError, InputError
from taskspace.transport.exact import compute_plan_and_slack, exact_plan
from taskspace.transport.validation import MARGINAL_TOLERANCE, validate_plan, validate_problem

_MAX_STEP = 500.0  # Its exponential does not overflow.
_MAX_STEP_HALVINGS = 30
_ROUNDING_TOLERANCE = 1e-17


def entropic_plan(
    source_mass: ArrayLike,
    target_mass: ArrayLike,
    cost: ArrayLike,
    epsilon: float,
    *,
    max_iterations: int = 1000,
) -> FloatArray:
    """Compute the plan Γ that minimises ⟨Γ, cost⟩ − ε H(Γ) (Gao & Chaudhari, Eq. 6).

    The entropy is H(Γ) = −Σ Γ log Γ. An iteration takes O(n·m·min(n, m)) time, so use `block_plan`
    for large problems.

    Args:
        source_mass: The row sums, of shape (n,). They are scaled to sum to 1.
        target_mass: The column sums, of shape (m,). They are scaled to sum to 1.
        cost: Any finite matrix of shape (n, m).
        epsilon: The weight ε of the entropy. For 0, the result is that of `exact_plan`.
        max_iterations: The maximum number of Sinkhorn–Newton iterations.

    Returns:
        Γ, of shape (n, m).

    Raises:
        InputError: If `epsilon` is negative or not finite, or `exact_plan` would reject the masses
            or `cost`.
        ConvergenceError: If the marginals do not converge within `max_iterations`.

    Example:
        >>> entropic_plan([1, 1], [1, 1], [[0, 1], [1, 0]], 1.0).round(4).tolist()
        [[0.3655, 0.1345], [0.1345, 0.3655]]
    """
    if not 0 <= epsilon < np.inf:
        raise InputError(f"epsilon must be finite and not negative, not {epsilon}")
    if epsilon == 0:
        return exact_plan(source_mass, target_mass, cost)
    row_mass, column_mass, costs = validate_problem(source_mass, target_mass, cost)
    support = np.ix_(row_mass > 0, column_mass > 0)
    a, b = row_mass[row_mass > 0], column_mass[column_mass > 0]
    _, slack = compute_plan_and_slack(a, b, costs[support])
    with np.errstate(over="ignore"):
        log_kernel = np.maximum(-slack / epsilon, -1e300)
    plan = np.zeros_like(costs)
    if len(b) <= len(a):  # The Newton system has one unknown for each column.
        plan[support] = _scale_to_marginals(log_kernel, a, b, max_iterations)
    else:
        plan[support] = _scale_to_marginals(log_kernel.T, b, a, max_iterations).T
    validate_plan(plan, row_mass, column_mass, ConvergenceError)
    return plan


def _scale_to_marginals(
    log_plan: FloatArray, row_mass: FloatArray, column_mass: FloatArray, max_iterations: int
) -> FloatArray:
    """Scale the rows and columns of exp(`log_plan`) until they have the given sums."""
    best_plan, min_error = np.zeros_like(log_plan), np.inf
    for _ in range(max_iterations):
        log_plan = _compute_log_softmax(log_plan, axis=1) + np.log(row_mass)[:, None]
        log_plan = _compute_log_softmax(log_plan, axis=0) + np.log(column_mass)
        log_conditional = _compute_log_softmax(log_plan, axis=1)
        conditional = np.exp(log_conditional)
        residual = column_mass - row_mass @ conditional
        error = abs(residual).max()
        has_stalled = error > min_error / 2
        if error < min_error:
            best_plan, min_error = row_mass[:, None] * conditional, error
        # Continue to rounding error: a slightly infeasible plan can cost less than the optimum.
        if min_error <= (MARGINAL_TOLERANCE / 10 if has_stalled else _ROUNDING_TOLERANCE):
            return best_plan
        log_plan = log_conditional + _compute_newton_step(conditional, row_mass, residual)
    raise ConvergenceError(
        f"the entropic plan's marginals have not converged after {max_iterations} iterations; "
        "increase max_iterations or epsilon"
    )


def _compute_log_softmax(logits: FloatArray, *, axis: int) -> FloatArray:
    """Shift `logits` so that their exponentials sum to 1 along `axis`."""
    logits = logits - logits.max(axis=axis, keepdims=True)
    return np.asarray(logits - np.log(np.exp(logits).sum(axis=axis, keepdims=True)))


def _compute_newton_step(
    conditional: FloatArray, row_mass: FloatArray, residual: FloatArray
) -> FloatArray:
    """Compute a damped Newton step for the logarithms of the column scales.

    Args:
        conditional: The current plan, with each row scaled to sum to 1.
        row_mass: The row sums of the plan.
        residual: The required column sums minus the current ones.
    """
    # The Hessian is a graph Laplacian. Computing its diagonal as the sum of the edge weights avoids
    # a cancellation that would lose the small ones.
    edge_weights = conditional.T @ (row_mass[:, None] * conditional)
    np.fill_diagonal(edge_weights, 0)
    damping = abs(residual).max() / _MAX_STEP  # This bounds the step even if every weight is 0.
    hessian = np.diag((1 + 1e-14) * edge_weights.sum(axis=1) + damping) - edge_weights
    step = np.linalg.solve(hessian, residual)
    step *= _MAX_STEP / max(np.ptp(step), _MAX_STEP)
    for _ in range(_MAX_STEP_HALVINGS):
        # The dual increases by ⟨residual, step⟩ − curvature. This form avoids cancellation.
        centred_step = step - (conditional @ step)[:, None]
        remainder = np.expm1(centred_step) - centred_step
        curvature = row_mass @ np.log1p((conditional * remainder).sum(axis=1))
        if curvature <= 0.75 * residual @ step:
            break
        step /= 2
    return np.asarray(step)
