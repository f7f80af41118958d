"""Tests of `taskspace.bounds` on edge cases and invalid input."""

import numpy as np
import pytest

from taskspace.bounds import (
    ChernoffBound,
    FiniteClass,
    FiniteDistribution,
    NoisyThresholds,
    compute_adaptive_tail,
    compute_distribution_of_mean,
    compute_excess_gaps,
    compute_independent_error_rademacher,
    compute_max_cross_entropy,
    compute_union_bound_gap,
)
from taskspace.errors import InputError
from tests.claims.bounds.examples import FAIR_COIN


def test_the_bound_is_one_up_to_twice_the_complexity():
    bound = ChernoffBound(checkpoints=5, samples=50, complexity=0.1, loss_range=3)
    assert bound.compute_tail(-1) == bound.compute_tail(0.2) == 1
    assert bound.compute_tail(bound.certified_gap(0.01)) == pytest.approx(0.01)


def test_the_union_bound_covers_every_selection_of_radii():
    bound = ChernoffBound(checkpoints=5, samples=50, complexity=0.1, loss_range=3)
    for radius_count in 1, 7:
        assert radius_count**5 * bound.compute_tail(
            compute_union_bound_gap(bound, 0.01, radius_count)
        ) == pytest.approx(0.01)


def test_thresholds_have_the_risks_of_their_definition():
    family = NoisyThresholds(count=8, boundary=0.3, noise=0.2).build_finite_class()
    risks = 0.2 + 0.6 * abs(np.linspace(0, 1, 8) - 0.3)
    assert family.losses @ family.probabilities == pytest.approx(risks)


def test_the_recursion_is_accurate_at_the_maximum_sample_size():
    thresholds = NoisyThresholds(count=2, boundary=0.37, noise=0.1)
    gaps, probabilities = thresholds.build_finite_class().enumerate_worst_gaps(200)
    assert thresholds.compute_mean_worst_gap(200) == pytest.approx(gaps @ probabilities, rel=1e-9)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ChernoffBound(checkpoints=0), "1 or more"),
        (lambda: ChernoffBound(checkpoints=1, loss_range=0), "positive"),
        (lambda: ChernoffBound(checkpoints=1).compute_tail(np.nan), "finite"),
        (lambda: ChernoffBound(checkpoints=1).certified_gap(95), "between 0 and 1"),
        (lambda: FiniteClass([[0, 1]], [0.5, 0.6]), "sum to 1"),
        (lambda: FiniteClass([[0, 1]], [0.5, 0.5]).compute_worst_gap([0, 0]), "all zero"),
        (lambda: FiniteClass(np.eye(10), [0.1] * 10).rademacher(100), "terms"),
        (
            lambda: (
                NoisyThresholds(count=51, boundary=0.4, noise=0.1)
                .build_finite_class()
                .rademacher(3)
            ),
            "terms",
        ),
        (lambda: FAIR_COIN.select_predictors([1]), "between 0 and 0"),
        (lambda: FAIR_COIN.select_predictors([]), "one integer or more"),
        (lambda: FAIR_COIN.compute_empirical_rademacher([0.5]), "one integer or more"),
        (lambda: FAIR_COIN.compute_empirical_rademacher([0] * 70), "terms"),
        (lambda: FiniteDistribution([0, np.inf], [0.5, 0.5]), "finite vector"),
        (lambda: FiniteDistribution([0, 1], [1]), "one probability for each"),
        (lambda: FiniteDistribution([0, 1], [1.5, -0.5]), "not be negative"),
        (lambda: FiniteDistribution([0], [1]).compute_log_moment(np.inf), "finite"),
        (lambda: compute_distribution_of_mean([]), "not be empty"),
        (
            lambda: compute_distribution_of_mean(
                [FiniteDistribution(range(2000), [1 / 2000] * 2000)] * 2
            ),
            "terms",
        ),
        (lambda: NoisyThresholds(count=1, boundary=0.5, noise=0), "count must be 2 or more"),
        (lambda: NoisyThresholds(count=2, boundary=np.nan, noise=0), "between 0 and 1"),
        (
            lambda: NoisyThresholds(count=2, boundary=0.5, noise=0).compute_rademacher(201),
            "1 and 200",
        ),
        (lambda: compute_excess_gaps(FAIR_COIN, [0, 1], 0, 1), "one finite norm"),
        (lambda: compute_excess_gaps(FAIR_COIN, [0], -1, 1), "between 0 and 0"),
        (
            lambda: compute_union_bound_gap(ChernoffBound(checkpoints=1), 0.05, 0),
            "radius_count must be 1 or more",
        ),
        (
            lambda: compute_adaptive_tail(FAIR_COIN, np.nan, sample_size=1, checkpoint_count=1),
            "finite",
        ),
        (lambda: compute_adaptive_tail(FAIR_COIN, 0.1, sample_size=9, checkpoint_count=7), "terms"),
        (
            lambda: compute_independent_error_rademacher(1e-305, predictor_count=1, sample_size=1),
            "underflow",
        ),
        (lambda: compute_max_cross_entropy(1, 1), "class_count must be 2 or more"),
        (lambda: compute_max_cross_entropy(2, np.inf), "finite"),
    ],
)
def test_invalid_input_raises_input_error(call, message):
    with pytest.raises(InputError, match=message):
        call()
