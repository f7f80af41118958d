"""Checks of Theorem 6 and of Hoeffding's inequality against exact and simulated tails."""

import math
from functools import partial

import mpmath as mp
import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from scipy.stats import binom

from paperaudit.faults import Fault, planting
from taskspace.bounds import (
    ChernoffBound,
    FiniteClass,
    NoisyThresholds,
    compute_distribution_of_mean,
)
from taskspace.studies.plotting import create_figure
from tests.claims.bounds.examples import FAIR_COIN, build_memorising_class
from tests.claims.bounds.strategies import chernoff_problems, finite_classes
from tests.claims.bounds.tails import (
    assert_tail_within,
    compute_confidence_interval,
    compute_eq_15_exponent,
    compute_eq_19_exponent,
    compute_phi_distribution,
)
from tests.claims.quoting import quoted
from tests.claims.strategies import reduce_example_count
from tests.oracles.samples import simulate_thresholds

theorem6_bound = pytest.mark.claim("theorem6-bound")
fixed_weight_hoeffding = pytest.mark.claim("fixed-weight-hoeffding")


def trajectories(max_predictors):
    """Generate a class with losses in [0, 1] on its own task, for each of up to 3 checkpoints."""
    unit_range_classes = finite_classes(3, max_predictors).map(
        lambda case: FiniteClass(case[0].losses / case[1], case[0].probabilities)
    )
    return st.lists(unit_range_classes, min_size=1, max_size=3)


@theorem6_bound
@reduce_example_count(2)
@given(chernoff_problems(st.integers(1, 10**6)))
def test_eq_15_is_the_minimum_of_eq_19(evidence, problem):
    r"""For $K \le 10^6$ and $M$ from $10^{-3}$ to $10^3$, mpmath finds the minimum of Eq. 19's
    exponent. Eq. 15 and the engine both give that value."""
    bound, epsilon = problem
    evaluate_eq_19 = partial(compute_eq_19_exponent, bound, epsilon)
    with mp.workdps(40):
        min_exponent = float(
            evaluate_eq_19(-mp.diff(evaluate_eq_19, 0) / mp.diff(evaluate_eq_19, 0, 2))
        )
    for exponent in compute_eq_15_exponent(*problem), bound.compute_log_tail(epsilon):
        evidence.at_most("Against the least exponent", abs(exponent / min_exponent - 1), 1e-12)


@theorem6_bound
@reduce_example_count(2)
@given(trajectories(max_predictors=4), st.integers(1, 4))
@example([FAIR_COIN] * 3, 1)
@example([build_memorising_class(3)] * 3, 1)
def test_eq_15_lies_above_the_exact_tail(evidence, families, sample_size):
    r"""Up to 3 checkpoints, each with its own task and class of up to 4 predictors, and $N \le 4$.
    The mean of the worst gaps, which no weights in those classes exceed, is enumerated."""
    complexity = np.mean([family.rademacher(sample_size) for family in families])
    distribution = compute_distribution_of_mean(
        [compute_phi_distribution(family, sample_size) for family in families]
    )
    bound = ChernoffBound(checkpoints=len(families), complexity=complexity)
    assert_tail_within(evidence, distribution, bound)


@theorem6_bound
def test_eq_15_lies_above_the_simulated_tail(evidence):
    r"""The notes' thresholds, 10,000 runs of real inputs. The 99.9% interval of the tail lies below
    Eq. 15 for $\epsilon$ from 0.2 to 1."""
    parameters, n, k, epsilon = (
        evidence.given[name] for name in ("thresholds", "samples", "checkpoints", "epsilon")
    )
    complexity = NoisyThresholds(**parameters).compute_rademacher(n)
    eq_15, with_n = (ChernoffBound(checkpoints=k, samples=s, complexity=complexity) for s in (1, n))
    gaps, _ = simulate_thresholds(np.random.default_rng(0), 10_000 * k, n, **parameters)
    means = gaps.reshape(k, -1).mean(0)
    for threshold in np.linspace(epsilon, 1, 9):
        max_tail = compute_confidence_interval(means > threshold).high
        evidence.at_most("Tail as a share of Eq. 15", max_tail, eq_15.compute_tail(threshold))
    max_tail = compute_confidence_interval(means > epsilon).high
    assert max_tail < 0.001
    evidence.printed("tail", np.mean(means > epsilon))
    evidence.value("upper end of the tail's interval", max_tail)
    evidence.value("Eq. 15 at ε = 0.2", eq_15.compute_tail(epsilon))
    quoted(evidence, "gap that Eq. 15 certifies at 95%", eq_15.certified_gap(0.05), "0.746")
    quoted(evidence, "95th percentile of the simulated gap", np.quantile(means, 0.95), "0.13")

    trivial_limit = 2 * complexity
    assert all(
        bound.compute_tail(trivial_limit) == 1 > bound.compute_tail(trivial_limit + 1e-6)
        for bound in (eq_15, with_n)
    )
    evidence.printed("trivial_below", trivial_limit)
    evidence.printed(
        "bounds_below_that", min(bound.compute_tail(trivial_limit / 2) for bound in (eq_15, with_n))
    )

    figure, axes = create_figure(size=(6, 3))
    grid = np.linspace(0, 0.9, 300)
    axes.plot(grid, [eq_15.compute_tail(gap) for gap in grid], ":", label="Eq. 15")
    axes.plot(grid, [with_n.compute_tail(gap) for gap in grid], "--", label="with N")
    axes.plot(grid, (means > grid[:, None]).mean(1), label="simulated")
    axes.set(xlabel="ε", ylabel="probability that the mean\nworst gap exceeds ε")
    axes.legend(frameon=False)
    evidence.figure(f"The notes' thresholds, with $N = {n}$ and $K = {k}$.", figure)


@fixed_weight_hoeffding
@reduce_example_count(2)
@given(trajectories(max_predictors=1), st.integers(1, 5))
@example([FAIR_COIN], 5)
def test_hoeffding_lies_above_the_exact_tail(evidence, families, sample_size):
    r"""One fixed predictor at each of up to 3 checkpoints, with up to 3 losses in $[0, 1]$ and
    $N \le 5$. The mean gap is enumerated, and the bound has no complexity term."""
    distribution = compute_distribution_of_mean(
        [compute_phi_distribution(family, sample_size) for family in families]
    )
    assert_tail_within(
        evidence, distribution, ChernoffBound(checkpoints=len(families), samples=sample_size)
    )


@fixed_weight_hoeffding
@reduce_example_count(2)
@given(st.integers(1, 10**6), st.floats(1e-6, 1 - 1e-6), st.floats(0.01, 8), st.floats(-3, 3))
def test_hoeffding_lies_above_the_binomial_tail(
    evidence, sample_size, risk, z_score, log_loss_range
):
    r"""A loss of 0 or $M$, with $M$ from $10^{-3}$ to $10^3$, any error rate, $N \le 10^6$, and
    bounds down to $10^{-14}$."""
    loss_range = 10**log_loss_range
    error_count = max(math.floor(sample_size * risk - z_score * math.sqrt(sample_size) / 2), 0)
    bound = ChernoffBound(checkpoints=1, samples=sample_size, loss_range=loss_range)
    gap = loss_range * (risk - error_count / sample_size)
    formula = -2 * sample_size * (gap / loss_range) ** 2
    assert bound.compute_log_tail(gap) == pytest.approx(formula, rel=1e-12, abs=0)
    limit = bound.compute_tail(gap)
    evidence.at_most(
        "Tail as a share of the bound", binom.cdf(error_count, sample_size, risk), limit
    )


@fixed_weight_hoeffding
def test_hoeffding_bounds_the_tail_of_the_notes_fixed_threshold(evidence):
    """The threshold on the true boundary errs on the flipped labels alone. Its exact tail comes
    from the engine, and from the binomial distribution of all 250 samples."""
    parameters, n, k, epsilon, threshold = (
        evidence.given[name]
        for name in ("thresholds", "samples", "checkpoints", "epsilon", "threshold")
    )
    family = NoisyThresholds(**parameters).build_finite_class()
    risk = family.losses[round(threshold * (parameters["count"] - 1))] @ family.probabilities
    distribution = compute_distribution_of_mean(
        [compute_phi_distribution(FiniteClass([[0, 1]], [1 - risk, risk]), n)] * k
    )
    tail = distribution.probabilities @ (distribution.values > epsilon)
    assert tail == pytest.approx(
        binom.cdf(n * k * (parameters["noise"] - epsilon), n * k, parameters["noise"]), rel=1e-9
    )
    evidence.printed("tail", tail)
    quoted(evidence, "exact tail", tail, "0.00213")

    single_checkpoint_bound, pooled_bound = (
        ChernoffBound(checkpoints=c, samples=n).compute_tail(epsilon) for c in (1, k)
    )
    assert [single_checkpoint_bound, pooled_bound] == pytest.approx(
        [math.exp(-2 * c * n * epsilon**2) for c in (1, k)]
    )
    quoted(evidence, "the formula with one checkpoint's N", single_checkpoint_bound, "0.779")
    evidence.printed("hoeffding_bound", pooled_bound)


FAULTS = [
    Fault(
        "the complexity loses its factor 2",
        claims=["theorem6-bound"],
        file="taskspace/bounds/chernoff.py",
        right="epsilon - 2 * self.complexity",
        wrong="epsilon - self.complexity",
    ),
    Fault(
        "the checkpoints' gaps are summed, not averaged",
        claims=["theorem6-bound", "fixed-weight-hoeffding"],
        file="taskspace/bounds/distributions.py",
        right="total.values / len(distributions)",
        wrong="total.values",
    ),
    Fault(
        "M is not squared in the moment bound",
        claims=["fixed-weight-hoeffding"],
        file="taskspace/bounds/chernoff.py",
        right="(rate * self.loss_range) ** 2",
        wrong="rate**2 * self.loss_range",
    ),
]
test_fault_is_caught = planting(FAULTS)
