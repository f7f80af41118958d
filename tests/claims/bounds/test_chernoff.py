"""Checks of the λ in the proof of Theorem 6, and of McDiarmid's factor N."""

import math
from dataclasses import replace
from functools import partial

import mpmath as mp
import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from scipy.stats import binom

from paperaudit.faults import Fault, planting
from taskspace.bounds import ChernoffBound, compute_distribution_of_mean
from taskspace.studies.plotting import create_figure
from tests.claims.bounds.examples import FAIR_COIN
from tests.claims.bounds.explorers import build_theorem6_explorer
from tests.claims.bounds.strategies import chernoff_problems, count_vectors, finite_classes
from tests.claims.bounds.tails import (
    assert_tail_within,
    compute_eq_15_exponent,
    compute_eq_19_exponent,
    compute_phi_distribution,
)
from tests.claims.strategies import reduce_example_count
from tests.oracles import samples as oracle

printed_lambda = pytest.mark.claim("printed-lambda")
mcdiarmid_n = pytest.mark.claim("mcdiarmid-n")


def compute_printed_lambda(bound, epsilon):
    """Compute λ = 4K (ε − 2R) / M², as the proof of Theorem 6 prints it."""
    return 4 * bound.checkpoints * (epsilon - 2 * bound.complexity) / bound.loss_range**2


@printed_lambda
@pytest.mark.counterexample
@given(chernoff_problems(st.integers(3, 10**6)))
def test_printed_lambda_makes_the_exponent_positive(evidence, problem):
    r"""For $3 \le K \le 10^6$ and $M$ from $10^{-3}$ to $10^3$ the exponent is positive: it is
    Eq. 15's times $K(2 - K)$."""
    bound, epsilon = problem
    exponent = bound.compute_exponent(epsilon, compute_printed_lambda(bound, epsilon))
    k = bound.checkpoints
    assert exponent > 0
    closed_form = k * (2 - k) * compute_eq_15_exponent(bound, epsilon)
    evidence.at_most("Against the closed form", abs(exponent / closed_form - 1), 1e-12)


@printed_lambda
@pytest.mark.counterexample
def test_two_checkpoints_are_the_smallest_counterexample():
    r"""With $M = \epsilon = 1$ and $\bar{R} = 0$, one checkpoint gives Eq. 15's −2, and two give 0
    where Eq. 15 has −4."""
    bounds = [ChernoffBound(checkpoints=k) for k in (1, 2)]
    exponents = [bound.compute_exponent(1, compute_printed_lambda(bound, 1)) for bound in bounds]
    assert exponents == [-2, 0]
    assert [compute_eq_15_exponent(bound, 1) for bound in bounds] == [-2, -4]


@printed_lambda
@pytest.mark.auxiliary
@given(chernoff_problems(st.integers(1, 10**6)), st.floats(0, 10))
def test_without_the_factor_k_it_is_the_best_lambda(evidence, problem, multiple):
    r"""The repair, for $1 \le K \le 10^6$: it gives Eq. 15, and no other $\lambda$ does better."""
    bound, epsilon = problem
    repaired_rate = compute_printed_lambda(bound, epsilon) / bound.checkpoints
    min_exponent = compute_eq_15_exponent(bound, epsilon)
    assert bound.compute_optimal_rate(epsilon) == pytest.approx(repaired_rate, rel=1e-12)
    exponent = bound.compute_exponent(epsilon, repaired_rate)
    evidence.at_most("Against Eq. 15", abs(exponent / min_exponent - 1), 1e-12)
    assert bound.compute_exponent(epsilon, multiple * repaired_rate) >= min_exponent * (1 + 1e-12)


@printed_lambda
@pytest.mark.counterexample
def test_printed_example(evidence):
    """The notes' example. The best λ also comes from mpmath's root finder on Eq. 19's exponent."""
    k, m, epsilon, r = (
        evidence.given[name] for name in ("checkpoints", "loss_range", "epsilon", "complexity")
    )
    bound = ChernoffBound(checkpoints=k, loss_range=m, complexity=r)
    printed_rate = compute_printed_lambda(bound, epsilon)
    optimal_rate = bound.compute_optimal_rate(epsilon)
    evaluate_eq_19 = partial(compute_eq_19_exponent, bound, epsilon)
    assert optimal_rate == pytest.approx(
        float(mp.findroot(lambda rate: mp.diff(evaluate_eq_19, rate), 1))
    )
    assert [
        bound.compute_exponent(epsilon, rate) for rate in (printed_rate, optimal_rate)
    ] == pytest.approx([evaluate_eq_19(printed_rate), evaluate_eq_19(optimal_rate)])
    evidence.printed(
        "linear_coefficient_A", k * bound.compute_log_moment(1) - bound.compute_exponent(epsilon, 1)
    )
    evidence.printed("printed_lambda", printed_rate)
    evidence.printed("exponent_at_printed_lambda", bound.compute_exponent(epsilon, printed_rate))
    evidence.printed("best_lambda", optimal_rate)
    evidence.printed("exponent_at_optimum", bound.compute_exponent(epsilon, optimal_rate))

    figure, axes = create_figure(size=(6, 3))
    rates = np.linspace(0, 1.1 * printed_rate, 200)
    axes.plot(rates, [bound.compute_exponent(epsilon, rate) for rate in rates])
    axes.axhline(0, color="grey", linewidth=0.8)
    for rate, label, marker in (optimal_rate, "best λ", "o"), (printed_rate, "printed λ", "s"):
        exponent = bound.compute_exponent(epsilon, rate)
        axes.plot(rate, exponent, marker, label=f"{label}: {exponent:+.3g}".replace("-", "−"))
    axes.set(xlabel="λ", ylabel="exponent")
    axes.legend(frameon=False)
    evidence.figure("The exponent in the notes' example. Above zero it bounds nothing.", figure)


@mcdiarmid_n
@given(finite_classes(6), st.data())
def test_one_sample_changes_the_worst_gap_by_at_most_m_over_n(evidence, case, data):
    r"""Up to 5 predictors on up to 6 outcomes, some of probability zero, with up to 6,001 samples:
    every replacement of one sample is tried."""
    family, loss_range = case
    outcome_count = len(family.probabilities)
    other_counts = data.draw(count_vectors(outcome_count))
    gaps = family.compute_worst_gap(other_counts + np.eye(outcome_count))
    limit = loss_range / (other_counts.sum() + 1) + 1e-14 * loss_range
    evidence.at_most("Move as a share of M/N", np.ptp(gaps), limit)


@mcdiarmid_n
@pytest.mark.auxiliary
@reduce_example_count(4)
@given(finite_classes(3), st.integers(1, 5))
def test_enumeration_matches_brute_force(evidence, case, sample_size):
    r"""The engine's distribution of $\varphi$ and its $\bar{R}$, which the next check relies on,
    against every sequence of up to 5 outcomes and signs."""
    family, loss_range = case
    arguments = family.losses, family.probabilities, sample_size
    expected_gaps, expected_probabilities = np.array(list(oracle.iterate_worst_gaps(*arguments))).T
    gaps, probabilities = family.enumerate_worst_gaps(sample_size)
    errors = [
        probabilities @ (gaps / loss_range) ** k
        - expected_probabilities @ (expected_gaps / loss_range) ** k
        for k in range(5)
    ]
    errors.append(
        (family.rademacher(sample_size) - oracle.compute_rademacher(*arguments)) / loss_range
    )
    evidence.at_most("Error of four moments and of the complexity", np.abs(errors).max(), 1e-12)


@mcdiarmid_n
@given(finite_classes(3), st.integers(1, 10), st.integers(1, 3), st.floats(-50, 50))
@example((FAIR_COIN, 1.0), 10, 3, 0.5)
def test_bound_lies_above_the_exact_tail(evidence, case, sample_size, checkpoint_count, rate):
    r"""For $N \le 10$ and $K \le 3$ the mean of the worst gaps is enumerated, and its tail is
    compared at its jumps above $2\bar{R}$, where the bound is below 1. So is its moment bound."""
    family, loss_range = case
    bound = ChernoffBound(
        checkpoints=checkpoint_count,
        samples=sample_size,
        loss_range=loss_range,
        complexity=family.rademacher(sample_size),
    )
    distribution = compute_phi_distribution(family, sample_size)
    log_moment = distribution.compute_log_moment(rate / loss_range)
    evidence.at_most("Log moment", log_moment, bound.compute_log_moment(rate / loss_range) + 1e-11)
    assert_tail_within(
        evidence, compute_distribution_of_mean([distribution] * checkpoint_count), bound
    )


@mcdiarmid_n
@given(chernoff_problems(st.integers(1, 20)), st.integers(2, 10**6))
def test_bound_is_eq_15_to_the_power_n(evidence, problem, sample_size):
    r"""For $2 \le N \le 10^6$ the bound is below Eq. 15, and its exponent is $N$ times as large."""
    without_n, epsilon = problem
    with_n = replace(without_n, samples=sample_size)
    assert with_n.compute_tail(epsilon) < without_n.compute_tail(epsilon) < 1
    factor = with_n.compute_log_tail(epsilon) / compute_eq_15_exponent(*problem)
    evidence.at_most("The factor against N", abs(factor / sample_size - 1), 1e-12)


@mcdiarmid_n
def test_a_fair_coin_approaches_the_bound(evidence):
    r"""One predictor whose loss is a fair coin has a binomial tail. The bound lies above it at
    every jump. For $N$ from $4^6$ to $4^{10}$ and $\epsilon$ near $N^{-1/4}/2$, the exact exponent
    exceeds the bound's $E$ by only $\ln(4 \pi E)/2$, within 2%, so that their ratio tends to 1."""
    checkpoint_count = evidence.given["checkpoints"]
    sample_size = evidence.given["samples_for_bound"]
    trial_count = checkpoint_count * sample_size
    success_counts = np.arange(trial_count // 2 + 1, int(trial_count * 0.62))
    gaps, tails = success_counts / trial_count - 0.5, binom.sf(success_counts - 1, trial_count, 0.5)
    with_n, without_n = (
        ChernoffBound(checkpoints=checkpoint_count, samples=n) for n in (sample_size, 1)
    )
    for gap, tail in zip(gaps, tails, strict=True):
        evidence.at_most("Tail as a share of the bound", tail, with_n.compute_tail(gap))

    for n in 4**6, 4**8, 4**10:
        success_count = math.ceil((n + n**0.75) / 2)
        bound_exponent = -math.log(
            ChernoffBound(checkpoints=1, samples=n).compute_tail(success_count / n - 0.5)
        )
        exact_exponent = -math.log(binom.sf(success_count - 1, n, 0.5))
        assert exact_exponent - bound_exponent == pytest.approx(
            math.log(4 * math.pi * bound_exponent) / 2, rel=0.02
        )
    evidence.value(
        "exact exponent over the bound's, a million samples", exact_exponent / bound_exponent
    )

    figure, axes = create_figure(size=(6, 3))
    axes.semilogy(
        gaps, [without_n.compute_tail(gap) for gap in gaps], ":", label="Eq. 15, without N"
    )
    axes.semilogy(gaps, [with_n.compute_tail(gap) for gap in gaps], "--", label="with N")
    axes.semilogy(gaps, tails, label="exact tail")
    axes.set(xlabel="ε", ylabel="probability that the gap reaches ε")
    axes.legend(frameon=False)
    evidence.figure(f"A fair coin, with $N = {sample_size}$ and $K = {checkpoint_count}$.", figure)


@mcdiarmid_n
@pytest.mark.auxiliary
def test_printed_bounds(evidence):
    """The notes' four numbers, by the engine and by mpmath; the gaps by bisecting the bound."""
    given = evidence.given
    k, m, epsilon, risk = (given[name] for name in ("checkpoints", "loss_range", "epsilon", "risk"))
    for name, n in ("without_N", 1), ("with_N", given["samples_for_bound"]):
        tail = ChernoffBound(checkpoints=k, samples=n, loss_range=m).compute_tail(epsilon)
        assert tail == pytest.approx(
            float(mp.exp(-2 * n * k * (epsilon / m) ** 2)), abs=0, rel=1e-12
        )
        evidence.printed(f"bound_{name}", tail)
    for name, n in ("without_N", 1), ("with_N", given["samples_for_gap"]):
        gap = ChernoffBound(checkpoints=k, samples=n, loss_range=m).certified_gap(risk)
        root = mp.findroot(
            lambda e, n=n: mp.exp(-2 * n * k * (e / m) ** 2) - risk, (0, m), "bisect"
        )
        assert gap == pytest.approx(float(root), rel=1e-9)
        evidence.printed(f"certified_gap_{name}", gap)


@mcdiarmid_n
@pytest.mark.auxiliary
def test_the_explorers_values(evidence):
    """Every value of the explorer, against the closed form of the bound."""
    evidence.explorer(build_theorem6_explorer(evidence))


FAULTS = [
    Fault(
        "the best λ has the paper's extra factor K",
        claims=["printed-lambda"],
        file="taskspace/bounds/chernoff.py",
        right="4 * self.samples * max(",
        wrong="4 * self.checkpoints * self.samples * max(",
    ),
    Fault(
        "the exponent counts one checkpoint's moment only",
        claims=["printed-lambda"],
        file="taskspace/bounds/chernoff.py",
        right="self.checkpoints * (self.compute_log_moment(rate) - rate * excess)",
        wrong="self.compute_log_moment(rate) - self.checkpoints * rate * excess",
    ),
    Fault(
        "the N bounded differences are not summed",
        claims=["mcdiarmid-n"],
        file="taskspace/bounds/chernoff.py",
        right="(8 * self.samples)",
        wrong="(8 * self.samples**2)",
    ),
    Fault(
        "the empirical risk divides by N + 1",
        claims=["mcdiarmid-n"],
        file="taskspace/bounds/finite_class.py",
        right="counts / counts.sum(-1, keepdims=True)",
        wrong="counts / (counts.sum(-1, keepdims=True) + 1)",
    ),
]
test_fault_is_caught = planting(FAULTS)
