"""Eq. 12a's solver, and the blocks that it is solved in."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import linprog

from taskspace.errors import InputError
from taskspace.transport import exact_plan, proximal_plan, stratified_blocks

sizes, seeds = st.integers(1, 30), st.integers(0, 2**32)


def build_problem(n, m, seed, mass_exponent=1):
    """Build random masses, costs and a previous plan. A larger exponent gives less even masses."""
    rng = np.random.default_rng(seed)
    a, b = (mass / mass.sum() for mass in (rng.random(k) ** mass_exponent for k in (n, m)))
    return a, b, rng.random((n, m)), exact_plan(a, b, rng.random((n, m)))


@pytest.mark.parametrize("epsilon", [0, 0.02, 1])
@pytest.mark.parametrize("weight", [0, 0.3, 30])
def test_the_plan_matches_a_general_convex_solver(epsilon, weight):
    pytest.importorskip("cvxpy")
    from tests.oracles.coupled import solve_convex_plan

    a, b, cost, previous = build_problem(7, 5, 0)
    plan = proximal_plan(a, b, cost, previous, epsilon=epsilon, weight=weight)
    expected = solve_convex_plan(a, b, cost, previous, epsilon, weight)
    assert plan == pytest.approx(expected, abs=2e-6)


@given(
    st.builds(build_problem, sizes, sizes, seeds, st.sampled_from([0, 1, 8])),
    st.integers(-3, 3),
    st.none() | st.integers(-8, 2),
    st.integers(-8, 6),
)
def test_the_plan_is_first_order_optimal_at_any_scale(problem, log_scale, log_epsilon, log_weight):
    """The minimiser Γ* of a convex f also minimises ⟨∇f(Γ*), Γ⟩, which is a linear programme."""
    a, b, cost, previous = problem
    cost, epsilon, weight = (
        cost * 10.0**log_scale,
        0 if log_epsilon is None else 10.0**log_epsilon,
        10.0**log_weight,
    )
    plan = proximal_plan(a, b, cost, previous, epsilon=epsilon, weight=weight)
    assert plan.sum(1) == pytest.approx(a, abs=1e-12)
    assert plan.sum(0) == pytest.approx(b, abs=1e-12)
    gradient = cost + 2 * weight * (plan - previous) + epsilon * np.log(np.maximum(plan, 1e-300))
    gradient /= abs(gradient).max()
    marginal_constraints = np.vstack(
        [np.kron(np.eye(len(a)), b * 0 + 1), np.kron(a * 0 + 1, np.eye(len(b)))]
    )
    min_value = linprog(
        gradient.ravel(), A_eq=marginal_constraints, b_eq=np.r_[a, b], options={"presolve": False}
    ).fun
    assert (gradient * plan).sum() - min_value < 1e-5


@pytest.mark.parametrize("size", [7, 23, 29])
def test_a_single_column_gives_the_only_feasible_plan(size):
    only_plan = np.full((size, 1), 1 / size)
    for cost in 100 * np.random.default_rng(0).random((40, size, 1)):
        plan = proximal_plan(only_plan[:, 0], [1], cost, only_plan, epsilon=1e-3, weight=10)
        assert plan == pytest.approx(only_plan)


def test_zero_masses_are_accepted_and_invalid_arguments_raise():
    previous, cost = [[0, 0], [0.5, 0.5]], [[0, 1], [1, 0]]
    plan = proximal_plan([0, 1], [1, 1], cost, previous, epsilon=1, weight=1)
    assert plan == pytest.approx(np.array(previous))
    with pytest.raises(InputError, match="marginals"):
        proximal_plan([1, 1], [1, 1], cost, previous, weight=1)
    with pytest.raises(InputError, match="finite"):
        proximal_plan([0, 1], [1, 1], cost, previous, weight=-1)


label_arrays = st.lists(st.integers(0, 4), min_size=1, max_size=60).map(np.array)


@given(label_arrays, label_arrays, sizes)
def test_every_stratified_block_has_the_class_proportions_of_the_sample(source, target, size):
    blocks = stratified_blocks(source, target, size)
    sides = [(b.rows, b.source_mass) for b in blocks], [(b.columns, b.target_mass) for b in blocks]
    for y, parts in zip((source, target), sides, strict=True):
        for points, mass in parts:
            assert len(set(points)) == len(points) <= size + 2 * len(set(y))
            proportions = np.bincount(y[points], mass) * len(blocks)
            assert proportions == pytest.approx(np.bincount(y) / len(y))
        point_masses = np.bincount(*map(np.concatenate, zip(*parts, strict=True)))
        assert point_masses == pytest.approx(1 / len(y))
