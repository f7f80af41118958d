"""Exact, entropic and block plans and the interpolations: extreme values and invalid input."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from taskspace.errors import ConvergenceError, InputError
from taskspace.transport import (
    Cloud,
    beta_mixup,
    block_plan,
    displacement,
    encode_one_hot,
    entropic_plan,
    exact_plan,
    join_blocks,
    mixture,
    optimal_plan,
    random_blocks,
    sample_mixing_weights,
    wasserstein,
)
from tests.oracles.transport import compute_minimum_cost, compute_off_diagonal_mass

pytestmark = pytest.mark.filterwarnings("error::UserWarning", "error::RuntimeWarning")

exact_and_entropic = pytest.mark.parametrize("epsilon", [0, 1e-300, 1e-3])


def create_rng():
    return np.random.default_rng(0)


@given(arrays(float, (3, 4), elements=st.integers(-50, 50)), st.integers(-30, 30))
def test_the_exact_plan_is_optimal_for_any_finite_cost_at_any_scale(cost, exponent):
    source, target = [2, 0, 1], [1, 3, 1, 2]
    plan = exact_plan(source, target, cost * 10.0**exponent)
    expected = compute_minimum_cost(source, target, cost)
    assert (plan * cost).sum() == pytest.approx(expected, abs=1e-10)


@pytest.mark.parametrize("huge_cost", [1e6, 1e14, 1e20, 1e300])
def test_a_huge_cost_forbids_its_entries_and_the_rest_is_optimal(huge_cost):
    blocks, ones = create_rng().random((2, 7, 7)), np.ones(7, dtype=int)
    cost = np.full((14, 14), huge_cost)
    cost[:7, :7], cost[7:, 7:] = blocks
    plan = exact_plan(np.ones(14), np.ones(14), cost)
    expected = np.mean([compute_minimum_cost(ones, ones, block) for block in blocks])
    assert (plan * cost).sum() == pytest.approx(expected)


@pytest.mark.parametrize("huge_cost", [1e6, 1e14, 1e20, 1e300])
@pytest.mark.parametrize("epsilon", [0, 1e-12, 0.05, 10])
def test_masking_by_a_huge_cost_equals_solving_each_block_separately(huge_cost, epsilon):
    blocks, costs = random_blocks(12, 12, 5, create_rng()), create_rng().random((12, 12))
    block_indices = [np.ix_(block.rows, block.columns) for block in blocks]
    masked_costs = np.full((12, 12), huge_cost)
    for index in block_indices:
        masked_costs[index] = costs[index]
    blockwise_plan = block_plan(
        blocks, [costs[index] for index in block_indices], epsilon=epsilon
    ).toarray()
    full_plan = entropic_plan(np.ones(12), np.ones(12), masked_costs, epsilon)
    assert full_plan == pytest.approx(blockwise_plan, abs=1e-11)
    assert not full_plan[masked_costs == huge_cost].any()


@exact_and_entropic
def test_negative_costs_are_accepted(epsilon):
    plan = entropic_plan([1, 1], [1, 1], [[-3, -2], [-2, -3]], epsilon)
    assert plan.tolist() == [[0.5, 0], [0, 0.5]]


@exact_and_entropic
def test_a_point_of_zero_mass_has_only_zero_entries(epsilon):
    plan = entropic_plan([1, 0, 1], [0, 1, 1], [[-9, 0, 1], [-9, -9, -9], [-9, 1, 0]], epsilon)
    assert plan.tolist() == [[0, 0.5, 0], [0, 0, 0], [0, 0, 0.5]]


@pytest.mark.parametrize("shift", [100, 10**6])
@pytest.mark.parametrize("epsilon", [1e-300, 1e-3, 0.05, 1, 1e300])
def test_the_entropic_plan_between_distant_clouds_matches_the_closed_form(shift, epsilon):
    source, target = Cloud([0, 1]), Cloud([shift, shift + 1])
    plan, off_diagonal_mass = (
        optimal_plan(source, target, epsilon=epsilon),
        compute_off_diagonal_mass(epsilon),
    )
    assert 2 * plan == pytest.approx(abs(np.eye(2) - off_diagonal_mass), abs=1e-12)
    cost = (plan * (source.points - target.points.T) ** 2).sum()
    assert cost == pytest.approx(shift**2 + off_diagonal_mass, rel=1e-15)
    assert cost >= np.nextafter(float(shift**2), 0)


@given(
    arrays(float, (4, 5), elements=st.integers(-50, 50) | st.just(1e20)),
    arrays(float, 9, elements=st.integers(-30, 0)),
    st.floats(-15, 5),
)
def test_entropic_marginals_hold_for_any_costs_masses_and_epsilon(cost, mass_exponents, exponent):
    source, target = np.split(10**mass_exponents, [4])
    plan = entropic_plan(source, target, cost, 10**exponent)
    assert plan.sum(1) == pytest.approx(source / source.sum(), abs=1e-12)
    assert plan.sum(0) == pytest.approx(target / target.sum(), abs=1e-12)


def test_a_nearly_diagonal_entropic_plan_converges():
    line = Cloud(np.arange(100))
    plan = optimal_plan(line, line, epsilon=0.1)
    assert np.diag(plan, 1) == pytest.approx(np.exp(-10) / 100, rel=1e-3)


def test_reaching_the_entropic_iteration_limit_raises():
    with pytest.raises(ConvergenceError, match="after 1 iterations"):
        entropic_plan(
            np.ones(30), np.ones(30), create_rng().random((30, 30)), 1e-3, max_iterations=1
        )


def test_reaching_the_simplex_iteration_limit_raises():
    cost = create_rng().random((30, 30))
    with pytest.raises(ConvergenceError, match="stopped early"):
        exact_plan(np.ones(30), np.ones(30), cost, max_iterations=5)
    with pytest.raises(InputError, match="1 or more"):
        exact_plan(np.ones(30), np.ones(30), cost, max_iterations=0)


def test_a_plan_with_incorrect_marginals_raises(monkeypatch):
    monkeypatch.setattr("ot.emd", lambda *_, **__: (0.35 * np.eye(2), {"result_code": 1}))
    with pytest.raises(ConvergenceError, match="marginals"):
        exact_plan([1, 1], [1, 1], np.eye(2))


def test_a_one_dimensional_plan_with_incorrect_marginals_raises(monkeypatch):
    monkeypatch.setattr("ot.emd_1d", lambda *_, **__: 0.35 * np.eye(2))
    with pytest.raises(ConvergenceError, match="marginals"):
        wasserstein(Cloud([0, 1]), Cloud([0, 1]))


@given(st.integers(1, 60), st.integers(1, 60), st.integers(1, 70))
def test_blocks_partition_the_mass_of_both_samples(source_count, target_count, size):
    blocks = random_blocks(source_count, target_count, size, create_rng())
    larger_sample_parts = [
        block.rows if source_count >= target_count else block.columns for block in blocks
    ]
    assert sorted(np.concatenate(larger_sample_parts)) == list(
        range(max(source_count, target_count))
    )
    assert all(len(points) == size for points in larger_sample_parts[:-1])
    independent_plans = [
        np.outer(b.source_mass, b.target_mass) / b.source_mass.sum() ** 2 for b in blocks
    ]
    plan = join_blocks(blocks, independent_plans).toarray()
    assert plan.sum(1) == pytest.approx(np.full(source_count, 1 / source_count), abs=1e-14)
    assert plan.sum(0) == pytest.approx(np.full(target_count, 1 / target_count), abs=1e-14)


def test_a_sparse_plan_interpolates_like_a_dense_one():
    source, target = Cloud(create_rng().random(7)), Cloud(create_rng().random(4) + 1)
    blocks = random_blocks(7, 4, 3, create_rng())
    costs = [(source.points[b.rows] - target.points[b.columns].T) ** 2 for b in blocks]
    plan = block_plan(blocks, costs, epsilon=0.1)
    for interpolate in (
        lambda p: displacement(source, target, p, 0.3),
        lambda p: beta_mixup(source, target, p, 0.3, 20, create_rng()),
    ):
        assert repr(interpolate(plan)) == repr(interpolate(plan.toarray()))


def test_labels_may_be_any_numbers_or_strings():
    expected = [[0, 1], [1, 0], [0, 1]]
    assert encode_one_hot([8, 3, 8], [3, 8]).tolist() == expected
    assert encode_one_hot(["dog", "cat", "dog"], ["cat", "dog"]).tolist() == expected


def test_the_distance_is_exact_for_close_points_far_from_the_origin():
    assert wasserstein(Cloud([1e9, 1e9 + 1]), Cloud([1e9 + 1.5, 1e9 + 0.5])) == 0.5


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: exact_plan([1], [1, 1], [[0, np.nan]]), r"not finite at \[0, 1\]"),
        (lambda: exact_plan([1], [1, 1], [[0], [1]]), "shape"),
        (lambda: Cloud([0, 1], [1, -1]), "negative"),
        (lambda: Cloud([0, 1], [1]), "1 masses for 2 points"),
        (lambda: Cloud([]), "non-empty"),
        (lambda: wasserstein(Cloud([0]), Cloud([[0, 0]])), "1 and 2 dimensions"),
        (lambda: displacement(Cloud([0]), Cloud([1]), [[0.5]], 0.5), "marginals"),
        (lambda: displacement(Cloud([0]), Cloud([1]), [[1]], 2), "between 0 and 1"),
        (lambda: displacement(Cloud([0]), Cloud([1]), [[np.nan]], 0.5), "masses ≥ 0"),
        (lambda: displacement(Cloud([0]), Cloud([1]), [[[1]]], 0.5), "1 × 1 matrix"),
        (lambda: displacement(Cloud([0]), Cloud([[0, 0]]), [[1]], 0.5), "1 and 2 dimensions"),
        (lambda: wasserstein(Cloud([0]), Cloud([1e200])), "not finite"),
        (lambda: entropic_plan([1], [1, 1], [[0, np.nan]], 1), r"not finite at \[0, 1\]"),
        (lambda: entropic_plan([1], [1], [[0]], -1), "epsilon"),
        (lambda: entropic_plan([1], [1], [[0]], np.nan), "epsilon"),
        (lambda: mixture(Cloud([0]), Cloud([1]), np.nan), "between 0 and 1"),
        (lambda: mixture(Cloud([0]), Cloud([[0, 0]]), 0.5), "1 and 2 dimensions"),
        (lambda: mixture(Cloud([0], labels=[[1]]), Cloud([1]), 0.5), "only one"),
        (lambda: mixture(Cloud([0], labels=[[1]]), Cloud([1], labels=[[1, 0]]), 0), "1 and 2 cl"),
        (lambda: Cloud([0, 1], labels=["a", "b"]), "encode_one_hot"),
        (lambda: Cloud([0, 1], labels=[[1, 0], [1, 1]]), "row 1"),
        (lambda: encode_one_hot(["a", "c"], ["a", "b"]), "label 'c'"),
        (lambda: encode_one_hot(["1"], [1]), "label '1'"),
        (lambda: encode_one_hot([1], [1, 1]), "not 2 times"),
        (lambda: encode_one_hot([[1]], [1]), "vectors"),
        (lambda: sample_mixing_weights(-0.1, 1, create_rng()), "between 0 and 1"),
        (lambda: sample_mixing_weights(0.5, 0, create_rng()), "at least 1"),
        (lambda: beta_mixup(Cloud([0]), Cloud([1]), [[0.5]], 0.5, 1, create_rng()), "marginals"),
        (lambda: random_blocks(4, 4, 0, create_rng()), "at least 1"),
        (lambda: random_blocks(4, 4, 1.5, create_rng()), "integers"),
        (
            lambda: block_plan(random_blocks(2, 2, 1, create_rng()), [[[0]]]),
            "1 matrices for 2 blocks",
        ),
        (lambda: block_plan(random_blocks(2, 2, 2, create_rng()), [[[0]]]), "shape"),
        (lambda: join_blocks(random_blocks(2, 2, 2, create_rng()), [np.eye(2)]), "marginals"),
        (lambda: join_blocks([], []), "0 blocks"),
    ],
)
def test_invalid_input_raises(call, message):
    with pytest.raises(InputError, match=message):
        call()


@pytest.mark.parametrize(("source_count", "target_count"), [(100_000, 1), (1_000_000, 2)])
def test_the_one_dimensional_distance_is_accurate_for_very_unequal_sizes(
    source_count, target_count
):
    x = np.linspace(0, 1, source_count)
    expected = np.sqrt(
        np.mean((x - np.repeat(np.arange(target_count), source_count // target_count)) ** 2)
    )
    assert wasserstein(Cloud(x), Cloud(np.arange(target_count))) == pytest.approx(
        expected, rel=1e-9
    )
