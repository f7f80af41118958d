"""Exact transport plans from POT's solvers, with each result validated."""

import warnings
from typing import Any

import numpy as np
import ot
from numpy.typing import ArrayLike
from scipy.sparse import coo_matrix

from taskspace.arrays import FloatArray
from taskspace.errors import ConvergenceError, InputError
from taskspace.transport.validation import validate_plan, validate_problem

COST_CAP_FACTOR = 1e3
"""Costs are capped at this multiple of the maximum cost that the plan uses.

The network simplex resolves costs only relative to the largest, so a huge unused cost would
otherwise reduce its precision.
"""

_NEGLIGIBLE_MASS = 1e-15  # A smaller entry of a plan is rounding error.
_MAX_SIMPLEX_ITERATIONS = 10**8
_POT_OPTIMAL_RESULT_CODE = 1


def exact_plan(
    source_mass: ArrayLike,
    target_mass: ArrayLike,
    cost: ArrayLike,
    *,
    max_iterations: int = _MAX_SIMPLEX_ITERATIONS,
) -> FloatArray:
    """Compute the plan Γ ≥ 0 that minimises ⟨Γ, cost⟩ for the given row and column sums.

    Args:
        source_mass: The row sums, of shape (n,). They are scaled to sum to 1.
        target_mass: The column sums, of shape (m,). They are scaled to sum to 1.
        cost: Any finite matrix of shape (n, m).
        max_iterations: The iteration limit of the network simplex.

    Returns:
        Γ, of shape (n, m).

    Raises:
        InputError: If a mass is negative, not finite or all zero, `cost` is not finite or has
            another shape, or `max_iterations` is less than 1.
        ConvergenceError: If the solver stops before the optimum, or its marginals are inaccurate.

    Example:
        >>> exact_plan([1, 1], [1, 1], [[-3, -2], [-2, -3]]).tolist()
        [[0.5, 0.0], [0.0, 0.5]]
    """
    if max_iterations < 1:  # POT would interpret it as no limit.
        raise InputError(f"max_iterations must be 1 or more, not {max_iterations}")
    problem = validate_problem(source_mass, target_mass, cost)
    return compute_plan_and_slack(*problem, max_iterations)[0]


def compute_plan_and_slack(
    row_mass: FloatArray,
    column_mass: FloatArray,
    costs: FloatArray,
    max_iterations: int = _MAX_SIMPLEX_ITERATIONS,
) -> tuple[FloatArray, FloatArray]:
    """Compute an exact plan of a validated problem, and the slack costᵢⱼ − uᵢ − vⱼ of its duals.

    The slack is never negative, and is zero wherever the plan has mass.
    """
    # Subtracting a constant from a row or a column changes no optimum; the solver needs costs ≥ 0.
    costs = costs - costs.min(axis=1, keepdims=True)
    costs = costs - costs.min(axis=0, keepdims=True)
    plan, dual_sums = _solve_dense_problem(row_mass, column_mass, costs, max_iterations)

    # A plan that is optimal for the capped costs and uses no capped entry is optimal for `costs`.
    cost_cap = costs.max()
    while (max_used_cost := costs[plan > 0].max()) < cost_cap / (2 * COST_CAP_FACTOR):
        if max_used_cost == 0:
            return plan, costs
        cost_cap = COST_CAP_FACTOR * max_used_cost
        capped_plan, capped_dual_sums = _solve_dense_problem(
            row_mass, column_mass, np.minimum(costs, cost_cap), max_iterations
        )
        if capped_plan[costs > cost_cap].any():
            break
        plan, dual_sums = capped_plan, capped_dual_sums
    return plan, np.where(plan > 0, 0.0, np.maximum(costs - dual_sums, 0))


def compute_min_cost_1d(
    x: FloatArray, y: FloatArray, row_mass: FloatArray, column_mass: FloatArray
) -> float:
    """Compute min Σ Γᵢⱼ (xᵢ − yⱼ)². The optimal plan is monotone, so no cost matrix is built."""
    solution = ot.emd_1d(x, y, row_mass, column_mass, dense=False)
    plan = validate_plan(solution, row_mass, column_mass, ConvergenceError)
    with np.errstate(over="ignore"):
        costs = (x[plan.row] - y[plan.col]) ** 2
    if not np.isfinite(costs).all():
        raise InputError("the points are so far apart that their squared distance is not finite")
    return float(np.where(plan.data > _NEGLIGIBLE_MASS, plan.data, 0.0) @ costs)


def run_network_simplex(
    row_mass: FloatArray,
    column_mass: FloatArray,
    costs: FloatArray | coo_matrix,
    max_iterations: int,
) -> tuple[Any, dict[str, Any]]:
    """Call `ot.emd`, and raise `ConvergenceError` unless it reaches the optimum.

    Return its plan, which is sparse if `costs` is, and its log, with the duals "u" and "v".
    """
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # The warning is raised below as an error.
        plan, log = ot.emd(row_mass, column_mass, costs, numItermax=max_iterations, log=True)
    if log["result_code"] != _POT_OPTIMAL_RESULT_CODE:
        raise ConvergenceError(f"exact transport stopped early: {log['warning']}")
    return plan, log


def _solve_dense_problem(
    row_mass: FloatArray, column_mass: FloatArray, costs: FloatArray, max_iterations: int
) -> tuple[FloatArray, FloatArray]:
    """Return the optimal plan for `costs` ≥ 0, and the matrix uᵢ + vⱼ of its duals."""
    scale = costs.max() or 1
    scaled_costs = np.ascontiguousarray(costs / scale)
    solution, log = run_network_simplex(row_mass, column_mass, scaled_costs, max_iterations)
    plan = np.where(solution > _NEGLIGIBLE_MASS, solution, 0.0)
    validate_plan(plan, row_mass, column_mass, ConvergenceError)
    return plan, scale * np.add.outer(log["u"], log["v"])
