"""The column-generation solver for W₂²: accuracy, memory use and failures."""

import subprocess
import sys

import numpy as np
import pytest
from scipy.optimize import linear_sum_assignment, linprog

from taskspace.errors import ConvergenceError, InputError
from taskspace.transport import large
from taskspace.transport.large import compute_squared_wasserstein
from tests.oracles.transport import compute_quantile_cost, compute_squared_distances

TRANSFORMS = {
    "plain": lambda points: points,
    "far from the origin": lambda points: 1e9 + 1e-3 * points,
    "two distant clusters": lambda points: points + 1e8 * (np.arange(len(points)) % 2)[:, None],
    "repeated points": np.round,
    "heavy tails": lambda points: 1 / points,
    "tiny": lambda points: 1e-100 * points,
}


def sample_normal(*shape):
    return np.random.default_rng(shape).normal(size=shape)


@pytest.mark.parametrize("transform", TRANSFORMS.values(), ids=TRANSFORMS)
@pytest.mark.parametrize("dimensions", [2, 10, 40])  # With 40, the cost matrix is stored.
def test_the_value_is_that_of_an_assignment_solver(transform, dimensions):
    x, y = (
        transform(sample_normal(220, dimensions)),
        transform(1.5 * sample_normal(440, dimensions) + 0.5),
    )
    costs = compute_squared_distances(x.repeat(2, axis=0), y)
    expected = costs[linear_sum_assignment(costs)].mean()
    assert compute_squared_wasserstein(x, y) == pytest.approx(expected, rel=1e-9, abs=0)


@pytest.mark.parametrize(("n", "m"), [(1, 1), (1, 5), (7, 2), (53, 40)])
def test_sizes_with_no_common_factor_match_a_linear_program(n, m):
    x, y = sample_normal(n, 3), 2 * sample_normal(m, 3) + 1
    marginal_constraints = np.r_[np.kron(np.eye(n), np.ones(m)), np.kron(np.ones(n), np.eye(m))]
    solution = linprog(
        compute_squared_distances(x, y).ravel(), A_eq=marginal_constraints, b_eq=[m] * n + [n] * m
    )
    assert compute_squared_wasserstein(x, y) == pytest.approx(solution.fun / (n * m), rel=1e-9)


def test_in_one_dimension_the_value_is_the_quantile_integral():
    x, y = sample_normal(900), sample_normal(811) ** 3
    expected = compute_quantile_cost(x, np.full(900, 1 / 900), y, np.full(811, 1 / 811))
    assert compute_squared_wasserstein(x, y) == pytest.approx(expected, rel=1e-9)


def test_many_unit_costs_are_preferred_to_one_capped_cost():
    x = np.arange(1200.0)
    assert compute_squared_wasserstein(x, x + 1) == pytest.approx(1, rel=1e-9)


def test_the_value_is_accurate_for_an_exact_copy_and_a_near_copy():
    x = sample_normal(300, 5)
    assert compute_squared_wasserstein(x, np.r_[x[::-1], x]) == 0
    y = x + 1e-10 * x[::-1]
    expected = np.square(x - y).sum(axis=1).mean()
    assert compute_squared_wasserstein(x, y) == pytest.approx(expected, rel=1e-9, abs=0)


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak memory from /proc")
def test_memory_stays_below_a_float32_matrix_also_inside_the_solver():
    script = """
from pathlib import Path
import numpy as np
from taskspace.transport import large
def read_peak_memory():
    return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])
x, y = np.split(np.random.default_rng(0).normal(size=(6000, 20)), 2)
large.compute_squared_wasserstein(x[:300], y[:300])
baseline = read_peak_memory()
large.compute_squared_wasserstein(x, y)
print(read_peak_memory() - baseline)
"""
    kilobytes = int(subprocess.check_output([sys.executable, "-c", script]))
    assert 1024 * kilobytes < 4 * 3000**2


@pytest.mark.parametrize("limit_name", ["_MAX_ROUNDS", "_MAX_SIMPLEX_ITERATIONS"])
def test_reaching_an_iteration_limit_raises(monkeypatch, limit_name):
    monkeypatch.setattr(large, limit_name, 1)
    with pytest.raises(ConvergenceError):
        compute_squared_wasserstein(sample_normal(150, 2), 3 * sample_normal(101, 2))


@pytest.mark.parametrize(
    ("y", "message"),
    [
        ([[0, np.nan]], "finite"),
        ([], "non-empty"),
        ([[0]], "dimensions"),
        ([[1e200, 0]], "rescale"),
    ],
)
def test_invalid_points_raise(y, message):
    with pytest.raises(InputError, match=message):
        compute_squared_wasserstein([[0, 0]], y)
