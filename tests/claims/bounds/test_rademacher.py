"""Checks of the notes' Rademacher complexities, and of the symmetrisation inequality."""

import math
from functools import cache
from itertools import product

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from paperaudit.faults import Fault, planting
from taskspace.bounds import FiniteClass, NoisyThresholds
from tests.claims.bounds.examples import FAIR_COIN, build_memorising_class
from tests.claims.bounds.strategies import finite_classes, unit_losses
from tests.claims.bounds.tails import compute_phi_distribution
from tests.claims.quoting import quoted
from tests.claims.strategies import reduce_example_count
from tests.oracles import samples as oracle

rademacher_values = pytest.mark.claim("rademacher-values")
symmetrisation = pytest.mark.claim("symmetrisation")


unit_floats = st.floats(0, 1) | st.sampled_from([0.0, 0.5, 1.0])
small_threshold_classes = st.builds(
    NoisyThresholds, count=st.integers(2, 4), boundary=unit_floats, noise=unit_floats
)


def build_all_patterns_class(outcome_count, extra_losses=()):
    """Build the class of all 0–1 loss patterns on uniform outcomes, plus `extra_losses`."""
    losses = [*product([0, 1], repeat=outcome_count), *extra_losses]
    return FiniteClass(losses, np.full(outcome_count, 1 / outcome_count))


@cache
def run_simulation(sample_size, **parameters):
    """Return the worst gap and the maximum correlation of each of 40,000 simulated samples."""
    return oracle.simulate_thresholds(np.random.default_rng(0), 40_000, sample_size, **parameters)


def assert_simulation_agrees(evidence, exact, draws, expected_sd):
    """Assert that the mean of `draws` is within 4 standard errors of `exact`.

    `expected_sd` is the standard deviation from which the spec derives its sampling errors.
    """
    evidence.value("simulated mean", draws.mean())
    evidence.value("standard deviation of one draw", draws.std())
    assert draws.std() == pytest.approx(expected_sd, abs=0.001)
    limit = 4 * draws.std() / math.sqrt(draws.size)
    evidence.at_most("Simulation against 4 standard errors", abs(draws.mean() - exact), limit)


@rademacher_values
@reduce_example_count(4)
@given(finite_classes(4, max_predictors=1), st.integers(1, 8))
def test_one_function_has_no_complexity(evidence, case, sample_size):
    r"""One predictor on up to 4 outcomes, with $M$ from 0.01 to 100 and $N \le 8$, enumerated."""
    family, loss_range = case
    evidence.at_most(
        "Distance from 0, as a share of M", family.rademacher(sample_size) / loss_range, 1e-13
    )


@rademacher_values
@reduce_example_count(4)
@given(st.integers(1, 8).flatmap(lambda sample_size: unit_losses((3, sample_size))))
def test_all_patterns_have_complexity_one_half(evidence, extra_losses):
    r"""Every 0–1 pattern on $N \le 8$ distinct points, under every choice of signs. Three more
    predictors with any losses in $[0, 1]$ add nothing."""
    points = range(extra_losses.shape[1])
    for family in (
        build_all_patterns_class(len(points)),
        build_all_patterns_class(len(points), extra_losses),
    ):
        evidence.at_most(
            "Distance from ½", abs(family.compute_empirical_rademacher(points) - 0.5), 1e-13
        )


@rademacher_values
@pytest.mark.auxiliary
def test_repeated_points_lower_the_complexity(evidence):
    r"""Two samples from $m \le 10$ equally likely points coincide with probability $1/m$, and then
    not every pattern exists: the complexity is $1/2 - 1/(4m)$."""
    for m in range(1, 11):
        assert build_all_patterns_class(m).rademacher(2) == pytest.approx(
            1 / 2 - 1 / (4 * m), abs=1e-13
        )
    evidence.printed("one_function", FAIR_COIN.rademacher(8))
    evidence.printed(
        "all_patterns", build_all_patterns_class(8).compute_empirical_rademacher(range(8))
    )


@rademacher_values
@pytest.mark.auxiliary
@reduce_example_count(5)
@given(small_threshold_classes, st.integers(1, 3))
def test_threshold_complexity_matches_brute_force(evidence, thresholds, sample_size):
    r"""The random-walk recursion against enumerating all samples and signs, for up to 4 thresholds,
    $N \le 3$, and any boundary and noise."""
    family = thresholds.build_finite_class()
    expected = oracle.compute_rademacher(family.losses, family.probabilities, sample_size)
    evidence.at_most(
        "Error of the complexity", abs(thresholds.compute_rademacher(sample_size) - expected), 1e-9
    )


@rademacher_values
def test_complexity_of_the_notes_thresholds(evidence):
    """The recursion on the notes' class, and 40,000 simulated samples of real inputs."""
    parameters, sample_size = evidence.given["thresholds"], evidence.given["samples"]
    exact = NoisyThresholds(**parameters).compute_rademacher(sample_size)
    assert_simulation_agrees(evidence, exact, run_simulation(sample_size, **parameters)[1], 0.067)
    quoted(evidence, "exact complexity", exact, "0.09936")
    evidence.printed("thresholds", exact)


@symmetrisation
@given(finite_classes(4, max_predictors=8), st.integers(1, 7))
@example((FAIR_COIN, 1.0), 1)
@example((build_memorising_class(4), 1.0), 1)
def test_mean_worst_gap_is_at_most_twice_the_complexity(evidence, case, sample_size):
    r"""Up to 8 predictors on up to 4 outcomes, some nearly or wholly impossible, with $M$ from
    0.01 to 100 and $N \le 7$. Both sides are enumerated."""
    family, loss_range = case
    limit = 2 * family.rademacher(sample_size) + 1e-12 * loss_range
    evidence.at_most(
        "Mean worst gap as a share of 2R", compute_phi_distribution(family, sample_size).mean, limit
    )


@symmetrisation
@pytest.mark.auxiliary
def test_the_factor_two_is_needed(evidence):
    r"""One sample from $m$ points, each with a predictor that is correct only there: the complexity
    is ½ and the worst gap $1 - 1/m$."""
    for m in 2, 3, 10, 100:
        complexity = build_memorising_class(m).rademacher(1)
        gap = compute_phi_distribution(build_memorising_class(m), 1).mean
        assert (complexity, gap) == pytest.approx((1 / 2, 1 - 1 / m), abs=1e-12)
    quoted(evidence, "mean worst gap over R, 100 points", gap / complexity, "1.98")


@symmetrisation
@pytest.mark.auxiliary
@reduce_example_count(5)
@given(small_threshold_classes, st.integers(1, 8))
def test_threshold_gap_matches_enumeration(evidence, thresholds, sample_size):
    r"""The random-walk recursion against every sample, for up to 4 thresholds, $N \le 8$, and any
    boundary and noise."""
    expected = compute_phi_distribution(thresholds.build_finite_class(), sample_size).mean
    error = thresholds.compute_mean_worst_gap(sample_size) - expected
    evidence.at_most("Error of the mean worst gap", abs(error), 1e-9)


@symmetrisation
def test_symmetrisation_holds_on_the_notes_thresholds(evidence):
    """The recursion on the notes' class, and 40,000 simulated samples of real inputs."""
    parameters, sample_size = evidence.given["thresholds"], evidence.given["samples"]
    thresholds = NoisyThresholds(**parameters)
    gap = thresholds.compute_mean_worst_gap(sample_size)
    limit = 2 * thresholds.compute_rademacher(sample_size)
    assert_simulation_agrees(evidence, gap, run_simulation(sample_size, **parameters)[0], 0.041)
    quoted(evidence, "exact mean worst gap", gap, "0.09560")
    quoted(evidence, "exact 2R", limit, "0.19872")
    evidence.printed("mean_worst_gap", gap)
    evidence.printed("twice_the_complexity", limit)
    evidence.printed("factor_to_spare", limit / gap)


FAULTS = [
    Fault(
        "the alignment with the signs is taken in absolute value",
        claims=["rademacher-values"],
        file="taskspace/bounds/finite_class.py",
        right="probabilities @ correlations.max(-1)",
        wrong="probabilities @ abs(correlations).max(-1)",
    ),
    Fault(
        "the first threshold is left out of the maximum",
        claims=["rademacher-values"],
        file="taskspace/bounds/thresholds.py",
        right="np.maximum(np.add.outer(centred_steps, maxima), 0)",
        wrong="np.add.outer(centred_steps, np.maximum(maxima, 0))",
    ),
    Fault(
        "the worst gap is two-sided",
        claims=["symmetrisation"],
        file="taskspace/bounds/finite_class.py",
        right="((self.probabilities - frequencies) @ self.losses.T).max(-1)",
        wrong="abs((self.probabilities - frequencies) @ self.losses.T).max(-1)",
    ),
    Fault(
        "the thresholds' gap is empirical less true risk",
        claims=["symmetrisation"],
        file="taskspace/bounds/thresholds.py",
        right="_compute_expected_maximum(label_0_mass, label_1_mass, sample_size)",
        wrong="_compute_expected_maximum(label_1_mass, label_0_mass, sample_size)",
    ),
]
test_fault_is_caught = planting(FAULTS)
