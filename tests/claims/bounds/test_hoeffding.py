"""Checks of Hoeffding's lemma and of the range of the worst gap φ."""

import math

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from paperaudit.faults import Fault, planting
from taskspace.bounds import ChernoffBound, FiniteClass, FiniteDistribution
from taskspace.studies.plotting import create_figure
from tests.claims.bounds.examples import FAIR_COIN
from tests.claims.bounds.strategies import count_vectors, finite_classes, unit_losses
from tests.claims.bounds.tails import compute_phi_distribution
from tests.claims.quoting import quoted
from tests.claims.strategies import bounded_floats, probability_vectors, reduce_example_count
from tests.oracles import moments

hoeffding_lemma = pytest.mark.claim("hoeffding-lemma")
fair_coin_dominates = pytest.mark.claim("fair-coin-dominates")
phi_range = pytest.mark.claim("phi-range")
phi_range_doubled = pytest.mark.claim("phi-range-doubled")


signs = st.sampled_from([-1, 1])
loss_ranges = st.floats(-3, 3).map(lambda power: 10**power)
unit_rates = st.builds(lambda sign, power: sign * 10**power, signs, st.floats(-4, 3))


@st.composite
def bounded_distributions(draw):
    """Generate a distribution, the length M of an interval that contains it, and a rate λ."""
    value_count, loss_range = draw(st.integers(1, 6)), draw(loss_ranges)
    values = loss_range * (draw(bounded_floats(100)) + draw(unit_losses(value_count)))
    distribution = FiniteDistribution(values, draw(probability_vectors(value_count)))
    return distribution, loss_range, draw(unit_rates) / loss_range


def build_coin(probability, value=1):
    """Build the distribution that is `value` with `probability`, and 0 otherwise."""
    return FiniteDistribution([0, value], [1 - probability, probability])


def compute_lemma_bound(loss_range, rate):
    """Compute the bound λ²M² / 8 of Hoeffding's lemma at λ = `rate` and M = `loss_range`."""
    return ChernoffBound(checkpoints=1, loss_range=loss_range).compute_log_moment(rate)


@hoeffding_lemma
@reduce_example_count(2)
@given(bounded_distributions())
@example((build_coin(0.5), 1, 1e-3))
def test_moment_is_within_the_lemma(evidence, case):
    r"""Distributions of up to 6 values, with masses down to $10^{-9}$, $M$ from $10^{-3}$ to $10^3$
    and $|\lambda| M$ from $10^{-4}$ to $10^3$. Each moment is also computed to 60 digits."""
    distribution, loss_range, rate = case
    log_moment, limit = distribution.compute_log_moment(rate), compute_lemma_bound(loss_range, rate)
    evidence.at_most("Log moment as a share of the lemma's", log_moment, limit * (1 + 1e-10))
    expected = moments.compute_log_moment(
        distribution.values.tolist(), distribution.probabilities.tolist(), rate
    )
    evidence.at_most("Error against mpmath", abs(log_moment - expected), 1e-10 * limit)


@hoeffding_lemma
@pytest.mark.auxiliary
def test_the_constant_cannot_be_lowered(evidence):
    r"""A fair coin's log moment falls short of the lemma's by a fraction $\lambda^2 M^2/24$: the
    order is fitted for $\lambda M$ from 0.002 to 0.1."""
    rates = np.geomspace(0.002, 0.1, 8)
    relative_deficits = [
        1 - build_coin(0.5).compute_log_moment(rate) / compute_lemma_bound(1, rate)
        for rate in rates
    ]
    assert relative_deficits == pytest.approx(rates**2 / 24, rel=1e-3)
    order = np.polyfit(np.log(rates), np.log(relative_deficits), 1)[0]
    evidence.value("order of the shortfall", order)
    assert order == pytest.approx(2, abs=1e-3)


@fair_coin_dominates
@pytest.mark.counterexample
def test_a_coin_of_one_in_four_has_a_larger_moment_than_the_fair_one(evidence):
    """The counterexample against its closed forms; the lemma's own bound still lies above both."""
    skewed, fair = np.exp([build_coin(p).compute_log_moment(4) for p in (0.25, 0.5)])
    limit = np.exp(compute_lemma_bound(1, 4))
    closed_forms = (math.exp(3) + 3 * math.exp(-1)) / 4, math.cosh(2), math.exp(2)
    assert (skewed, fair, limit) == pytest.approx(closed_forms, rel=1e-12)
    assert fair < skewed < limit
    quoted(evidence, "skewed coin", skewed, "5.30")
    quoted(evidence, "fair coin", fair, "3.76")
    quoted(evidence, "Hoeffding's bound", limit, "7.39")

    figure, axes = create_figure(size=(6, 3))
    rates = np.linspace(0, 6, 100)
    axes.plot(rates, [compute_lemma_bound(1, rate) for rate in rates], ":", label="λ²/8")
    axes.plot(
        rates,
        [build_coin(0.25).compute_log_moment(rate) for rate in rates],
        label="1 with probability ¼",
    )
    axes.plot(
        rates, [build_coin(0.5).compute_log_moment(rate) for rate in rates], "--", label="fair coin"
    )
    axes.set(xlabel="λ", ylabel="log moment about the mean")
    axes.legend(frameon=False)
    evidence.figure(
        "A skewed coin exceeds the fair one, and stays below the lemma's bound.", figure
    )


@fair_coin_dominates
@pytest.mark.counterexample
@reduce_example_count(2)
@given(st.floats(1e-9, 0.4999), loss_ranges, signs)
def test_every_unfair_coin_is_a_counterexample(evidence, rare_probability, loss_range, sign):
    r"""A coin whose rarer side has probability $p$ from $10^{-9}$ to 0.4999 exceeds the fair one at
    $|\lambda| M = \ln(1/p)/(1/2 - p)$, for $M$ from $10^{-3}$ to $10^3$."""
    rate = sign * math.log(1 / rare_probability) / (0.5 - rare_probability) / loss_range
    fair, unfair = (
        build_coin(probability, sign * loss_range).compute_log_moment(rate)
        for probability in (0.5, rare_probability)
    )
    evidence.at_most("Fair coin's log moment plus ½, against the other's", fair + 0.5, unfair)


@fair_coin_dominates
@pytest.mark.auxiliary
@reduce_example_count(2)
@given(bounded_distributions())
def test_the_coin_with_the_same_mean_dominates(evidence, case):
    r"""Both repairs, on distributions of up to 6 values with $|\lambda| M$ from $10^{-4}$ to
    $10^3$. The coins' moments come from mpmath."""
    distribution, loss_range, rate = case
    log_moment = distribution.compute_log_moment(rate)
    tolerance = 1e-10 * compute_lemma_bound(loss_range, rate)
    two_point_moment = moments.compute_two_point_log_moment(
        distribution.values.tolist(), distribution.probabilities.tolist(), rate
    )
    evidence.at_most(
        "Against the coin with the same mean", log_moment, two_point_moment + tolerance
    )
    max_deviation = float(abs(distribution.values - distribution.mean).max())
    fair_moment = moments.compute_log_moment([-max_deviation, max_deviation], [1, 1], rate)
    evidence.at_most(
        "Against the fair coin that reaches as far", log_moment, fair_moment + tolerance
    )


@phi_range
@reduce_example_count(2)
@given(finite_classes(6, max_predictors=8), st.data())
def test_phi_stays_within_m_below_the_largest_risk(evidence, case, data):
    r"""Up to 8 predictors on up to 6 outcomes, with $M$ from 0.01 to 100: every sample of one
    point, and each joined to an arbitrary sample of up to 6,000 points."""
    family, loss_range = case
    single_counts = np.eye(len(family.probabilities))
    other_counts = data.draw(count_vectors(len(single_counts)))
    max_risk = (family.losses @ family.probabilities).max()
    differences = max_risk - family.compute_worst_gap(
        np.vstack([single_counts, single_counts + other_counts])
    )
    assert differences.min() >= -1e-13 * loss_range
    evidence.at_most(
        "Depth below the largest risk, against M", differences.max(), loss_range * (1 + 1e-13)
    )


@phi_range
@pytest.mark.auxiliary
def test_the_length_is_attained_and_needs_a_loss_of_one_sign():
    r"""A coin with losses 0 and 1 fills the interval at each $N \le 10$. With losses ±1 the length
    is 2, and with one sample the gap is 1 half the time, where Eq. 15 allows $e^{-2}$."""
    signed = FiniteClass([[-1, 1]], [0.5, 0.5])
    for sample_size in range(1, 11):
        assert [
            compute_phi_distribution(family, sample_size).width for family in (FAIR_COIN, signed)
        ] == [1, 2]
    assert compute_phi_distribution(signed, 1).compute_tails()[-1] > ChernoffBound(
        checkpoints=1
    ).compute_tail(1)


@phi_range_doubled
@pytest.mark.counterexample
@reduce_example_count(2)
@given(finite_classes(4, max_predictors=8), st.integers(1, 6), unit_rates)
@example((FAIR_COIN, 1.0), 1, 1.0)
def test_the_lemma_alone_gives_eq_18(evidence, case, sample_size, unit_rate):
    r"""Up to 8 predictors on up to 4 outcomes, $N \le 6$: the enumerated distribution of $\varphi$
    is no wider than $M$, so its moment is within Eq. 18 for $|\lambda| M$ from $10^{-4}$ to
    $10^3$."""
    family, loss_range = case
    distribution, rate = compute_phi_distribution(family, sample_size), unit_rate / loss_range
    evidence.at_most("Range of φ as a share of M", distribution.width, loss_range * (1 + 1e-13))
    limit = compute_lemma_bound(loss_range, rate) * (1 + 1e-10)
    evidence.at_most("Against Eq. 18", distribution.compute_log_moment(rate), limit)


@phi_range_doubled
@pytest.mark.counterexample
def test_the_two_extremes_belong_to_different_classes(evidence):
    r"""A predictor that is nearly always correct approaches $-M$, one that is nearly always wrong
    approaches $M$, and each has a range of $M$. Pooling the two gives the notes' numbers, and so
    does one predictor with the losses $\pm M$."""
    distributions = [
        compute_phi_distribution(FiniteClass([row], [1 - 1e-6, 1e-6]), 1)
        for row in ([0, 1], [1, 0])
    ]
    max_width = max(distribution.width for distribution in distributions)
    pooled_width = np.ptp([distribution.values for distribution in distributions])
    assert compute_phi_distribution(FiniteClass([[-1, 1]], [0.5, 0.5]), 1).width == 2
    evidence.printed("range_over_M", max_width, reproduced=pooled_width)
    ratios = [
        compute_lemma_bound(width, 1) / compute_lemma_bound(1, 1)
        for width in (max_width, pooled_width)
    ]
    evidence.printed("constant_over_eq_18", ratios[0], reproduced=ratios[1])


FAULTS = [
    Fault(
        "the lemma takes M for half the interval",
        claims=["hoeffding-lemma", "phi-range-doubled"],
        file="taskspace/bounds/chernoff.py",
        right="(rate * self.loss_range) ** 2",
        wrong="(rate * self.loss_range / 2) ** 2",
    ),
    Fault(
        "the law is centred on its midpoint, not its mean",
        claims=["hoeffding-lemma", "fair-coin-dominates"],
        file="taskspace/bounds/distributions.py",
        right="offsets - self.probabilities @ offsets",
        wrong="offsets - self.width / 2",
    ),
    Fault(
        "the empirical risk loses its 1/N",
        claims=["phi-range", "phi-range-doubled"],
        file="taskspace/bounds/finite_class.py",
        right="counts / counts.sum(-1, keepdims=True)",
        wrong="counts",
    ),
    Fault(
        "the gap is empirical less true risk",
        claims=["phi-range"],
        file="taskspace/bounds/finite_class.py",
        right="(self.probabilities - frequencies)",
        wrong="(frequencies - self.probabilities)",
    ),
]
test_fault_is_caught = planting(FAULTS)
