"""Exact W₂² between large samples by column generation, in memory that is linear in their sizes.

The network simplex solves the problem on a small set of candidate pairs. Its duals then give the
reduced cost of every pair, one batch of rows at a time, and the pairs that could lower the cost
become candidates. The iteration ends when the duals prove that no plan is cheaper.

The pair (xᵢ, yⱼ) is identified by its key i × m + j, where m = len(y).
"""

from itertools import pairwise

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import coo_array, coo_matrix

from taskspace.arrays import FloatArray, IndexArray
from taskspace.errors import ConvergenceError, InputError
from taskspace.transport.clouds import Cloud, check_same_dimension
from taskspace.transport.exact import COST_CAP_FACTOR, run_network_simplex
from taskspace.transport.pair_costs import PairCosts
from taskspace.transport.validation import validate_plan

_RELATIVE_TOLERANCE = 1e-9
_NEW_PAIRS_PER_POINT = 8  # In each round.
_RETAINED_PAIRS_PER_POINT = 16
_MAX_COLD_START_SIZE = 200
_MAX_ROUNDS = 500
_MAX_SIMPLEX_ITERATIONS = 10**9


def compute_squared_wasserstein(x: ArrayLike, y: ArrayLike) -> float:
    """Compute W₂² = min Σ Γᵢⱼ ‖xᵢ − yⱼ‖² over plans Γ with row sums 1/n and column sums 1/m.

    Each round of column generation takes O(n·m·dimensions) time, or O(n·m) if the points are so
    wide that their cost matrix is stored.

    Args:
        x: The source points, of shape (n, dimensions).
        y: The target points, of shape (m, dimensions).

    Returns:
        W₂², which a dual bound certifies to a relative tolerance of 1e-9.

    Raises:
        InputError: If a sample is empty or not finite, the dimensions differ, or the squared
            distances overflow.
        ConvergenceError: If the duality gap does not reach that tolerance.

    Example:
        >>> compute_squared_wasserstein([[0, 0], [2, 0]], [[0, 1], [1, 1], [2, 1], [2, 1]])
        1.25
    """
    source, target = Cloud(x), Cloud(y)
    check_same_dimension(source, target)
    xs, x_counts = _count_unique_points(source.points)
    ys, y_counts = _count_unique_points(target.points)
    del source, target
    with np.errstate(over="ignore"):
        extent = np.maximum(xs.max(0), ys.max(0)) - np.minimum(xs.min(0), ys.min(0))
        if not np.isfinite(np.square(extent).sum() * x_counts.sum() * y_counts.sum()):
            raise InputError("the points are too far apart to square their distance; rescale them")
    return _run_column_generation(PairCosts.from_points(xs, ys), x_counts, y_counts)[0]


def _count_unique_points(points: FloatArray) -> tuple[FloatArray, IndexArray]:
    """Return the unique points in a fixed order, with their counts. Ties would slow the search."""
    row_bytes = np.ascontiguousarray(points).view(f"V{points[0].nbytes}").ravel()
    order = row_bytes.argsort()  # `np.unique` would copy the rows several times.
    is_first = [True, *(not np.array_equal(points[i], points[j]) for i, j in pairwise(order))]
    starts = np.flatnonzero(is_first)
    return points[order[starts]], np.diff(starts, append=len(points))


def _run_column_generation(
    pairs: PairCosts, x_counts: IndexArray, y_counts: IndexArray
) -> tuple[float, FloatArray]:
    """Return the minimum cost and the row duals u, for masses proportional to the counts."""
    # Integer masses with equal sums keep the solver's flows exact.
    supply, demand = x_counts * y_counts.sum(), y_counts * x_counts.sum()
    n, m = len(supply), len(demand)
    u, transposed = np.zeros(n), pairs.transpose()
    if min(n, m) > _MAX_COLD_START_SIZE:  # Warm-start from a quarter of the points.
        quarter = slice(None, None, 4)
        coarse_pairs = pairs.select(quarter, quarter)
        _, coarse_u = _run_column_generation(coarse_pairs, x_counts[quarter], y_counts[quarter])
        v, _ = _compute_c_transform(transposed.select(slice(None), quarter), coarse_u)
        u, _ = _compute_c_transform(pairs, v)
    v, best_rows = _compute_c_transform(transposed, u)
    _, best_columns = _compute_c_transform(pairs, v)
    keys = np.union1d(
        _compute_northwest_corner_keys(supply, demand), _encode_pairs(best_columns, best_rows)
    )
    costs = pairs.get_entries(*divmod(keys, m))
    cost_cap, cap_factor, previous_value = np.inf, COST_CAP_FACTOR, np.inf

    for _ in range(_MAX_ROUNDS):
        plan, u, v = _solve_restricted_problem(keys, np.minimum(costs, cost_cap), supply, demand)
        used_indices = np.searchsorted(keys, plan.row.astype(np.intp) * m + plan.col)
        value, max_used_cost = float(plan.data @ costs[used_indices]), costs[used_indices].max()
        if value == 0:
            return value, u

        # Solve again if the plan uses a capped cost, or if a much lower cap would add precision.
        uses_capped_cost = max_used_cost > cost_cap
        if uses_capped_cost:
            cap_factor *= 4
        if uses_capped_cost or 2 * cap_factor * max_used_cost < min(cost_cap, costs.max()):
            cost_cap = cap_factor * max_used_cost
            continue

        feasible_u, best_columns = _compute_c_transform(pairs, v)
        lower_bound = (supply @ feasible_u + demand @ v) / supply.sum()
        if value - lower_bound <= _RELATIVE_TOLERANCE * value:
            return value, u

        # Pairs are dropped only after the value has decreased, so the iteration cannot cycle.
        if value < previous_value * (1 - _RELATIVE_TOLERANCE):
            slack = costs - u[keys // m] - v[keys % m]
            retained_count = _RETAINED_PAIRS_PER_POINT * (n + m)
            retained_indices = np.union1d(used_indices, slack.argsort()[:retained_count])
            keys, costs, previous_value = keys[retained_indices], costs[retained_indices], value

        _, best_rows = _compute_c_transform(transposed, u)
        new_keys = np.setdiff1d(_encode_pairs(best_columns, best_rows), keys)
        if len(new_keys) == 0:
            break
        keys = np.append(keys, new_keys)
        costs = np.append(costs, pairs.get_entries(*divmod(new_keys, m)))
        keys, costs = np.sort(keys), costs[keys.argsort()]
    raise ConvergenceError(
        f"exact transport did not reach a relative duality gap of {_RELATIVE_TOLERANCE:g}"
    )


def _compute_northwest_corner_keys(supply: IndexArray, demand: IndexArray) -> IndexArray:
    """Compute the keys of one feasible plan, which fills the rows and the columns in order."""
    row_ends, column_ends = supply.cumsum(), demand.cumsum()
    ends = np.union1d(row_ends, column_ends)
    i, j = np.searchsorted(row_ends, ends), np.searchsorted(column_ends, ends)
    return np.asarray(i * len(demand) + j)


def _encode_pairs(best_columns: IndexArray, best_rows: IndexArray) -> IndexArray:
    """Return the sorted keys of all pairs (i, `best_columns`[i, k]) and (`best_rows`[j, k], j)."""
    n, m = len(best_columns), len(best_rows)
    return np.union1d(np.arange(n)[:, None] * m + best_columns, best_rows * m + np.c_[:m])


def _compute_c_transform(pairs: PairCosts, duals: FloatArray) -> tuple[FloatArray, IndexArray]:
    """Compute minⱼ ‖xᵢ − yⱼ‖² − `duals`[j] for each i, and the few j with the lowest values."""
    pair_count = min(_NEW_PAIRS_PER_POINT, len(duals))
    minima, best_indices = [], []
    for batch in pairs.generate_batches():
        batch -= duals
        minima.append(batch.min(axis=1))
        best_indices.append(batch.argpartition(pair_count - 1, axis=1)[:, :pair_count].copy())
    return np.concatenate(minima), np.concatenate(best_indices)


def _solve_restricted_problem(
    keys: IndexArray, costs: FloatArray, supply: IndexArray, demand: IndexArray
) -> tuple[coo_array, FloatArray, FloatArray]:
    """Return the optimal plan of total mass 1 on the pairs in `keys`, and its duals u and v."""
    scale, total = costs.max() or 1, supply.sum()
    pairs = coo_matrix((costs / scale, divmod(keys, len(demand))), (len(supply), len(demand)))
    unit = 2.0 ** int(total).bit_length()  # Division by a power of two is exact.
    flow, log = run_network_simplex(supply / unit, demand / unit, pairs, _MAX_SIMPLEX_ITERATIONS)
    plan = validate_plan(flow * (unit / total), supply / total, demand / total, ConvergenceError)
    return plan, scale * log["u"], scale * log["v"]
