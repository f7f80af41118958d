"""Checks of Theorem 6 when the weights depend on the samples, or the samples overlap."""

import math
from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from scipy.stats import binom

from paperaudit.faults import Fault, planting
from taskspace.bounds import (
    ChernoffBound,
    FiniteClass,
    FiniteDistribution,
    NoisyThresholds,
    build_shared_sample_bound,
    compute_adaptive_tail,
    compute_distribution_of_mean,
    compute_excess_gaps,
    compute_union_bound_gap,
)
from tests.claims.bounds.examples import FAIR_COIN, build_memorising_class
from tests.claims.bounds.strategies import finite_classes
from tests.claims.bounds.tails import (
    assert_tail_within,
    compute_confidence_interval,
    compute_max_tail_ratio,
    compute_phi_distribution,
)
from tests.claims.quoting import quoted
from tests.claims.strategies import reduce_example_count
from tests.oracles import samples as oracle

data_dependent_radius = pytest.mark.claim("data-dependent-radius")
checkpoint_independence = pytest.mark.claim("checkpoint-independence")
weights_from_the_past = pytest.mark.claim("weights-from-the-past")


def compute_worst_excess_distribution(family, norms, sample_size):
    """Compute the distribution of the gap minus 2R of the predictor's own ball.

    On each sample, the learner selects the predictor that maximises this excess.
    """
    excesses = [compute_excess_gaps(family, norms, h, sample_size) for h in range(len(norms))]
    return FiniteDistribution(np.max(excesses, axis=0), family.enumerate_samples(sample_size)[1])


@data_dependent_radius
@pytest.mark.counterexample
def test_a_memorising_class_violates_the_bound_at_two_checkpoints(evidence):
    r"""Predictor $j$ of $m$ has norm $j$, so its ball has $2R = j/m$, or 0 for the first. The tail
    is enumerated, and recounted in integers. With $m < 14$ the bound holds."""
    bound = ChernoffBound(checkpoints=2)
    for m in range(2, 15):
        family = build_memorising_class(m)
        counts, probabilities = family.enumerate_samples(1)
        fitted_indices = counts.argmax(1)
        excess = [
            compute_excess_gaps(family, range(m), h, 1)[sample_index]
            for sample_index, h in enumerate(fitted_indices)
        ]
        distribution = compute_distribution_of_mean([FiniteDistribution(excess, probabilities)] * 2)
        assert (compute_max_tail_ratio(distribution, bound) > 1) == (m == 14)
    tail = distribution.probabilities @ (distribution.values > 0.357)
    excess_numerators = [13, *(13 - j for j in range(2, 15))]
    assert tail == pytest.approx(
        np.mean(np.add.outer(excess_numerators, excess_numerators) / 28 > 0.357)
    )
    assert tail > bound.compute_tail(0.357)
    quoted(evidence, "exact tail", tail, "0.6020")
    quoted(evidence, "bound", bound.compute_tail(0.357), "0.6006")


@data_dependent_radius
@pytest.mark.counterexample
def test_a_logistic_model_violates_the_bound_in_its_fisher_rao_ball(evidence):
    r"""$p = \sigma(w)$ with $|w| \le 1$, cross-entropy, fair labels and $N = 10$. The learner takes
    $w = \pm 1$ if 8 labels agree, and otherwise 0. Complexities are enumerated on 2,001 weights and
    raised by half their spacing, which covers the weights between. Each row has 2,000 runs."""
    n, risk, weights = 10, 0.05, np.arange(-1000, 1001) / 1000
    family = FiniteClass(np.logaddexp(0, np.outer(weights, [1, -1])), [0.5, 0.5])
    norms = abs(weights) / (2 * np.cosh(weights / 2))
    counts, probabilities = family.enumerate_samples(n)

    def compute_excess(selected_weights):
        indices = np.rint(1000 * selected_weights + 1000).astype(int)
        excess_by_index = {h: compute_excess_gaps(family, norms, h, n) for h in set(indices)}
        return np.array(
            [excess_by_index[h][sample_index] for sample_index, h in enumerate(indices)]
        )

    count_difference = counts[:, 1] - counts[:, 0]
    selected_weights = np.sign(count_difference) * (counts.max(1) >= 8)
    excess_lower_bound = compute_excess(selected_weights) - 0.001 * abs(selected_weights)
    max_likelihood_excess = compute_excess(
        2 * np.arctanh(np.clip(count_difference / n, -math.tanh(0.5), math.tanh(0.5)))
    )
    assert probabilities @ max_likelihood_excess < 0 < probabilities @ excess_lower_bound
    quoted(evidence, "mean excess", probabilities @ compute_excess(selected_weights), "0.0074")
    evidence.value("mean excess under maximum likelihood", probabilities @ max_likelihood_excess)

    rng, rows = np.random.default_rng(0), []
    for k in 10**3, 10**4, 10**5, 10**6:
        bound = ChernoffBound(checkpoints=k, samples=n, loss_range=family.losses.max())
        limits = [
            replace(bound, samples=1).certified_gap(risk),
            bound.certified_gap(risk),
            bound.certified_gap(risk / 2),
            compute_union_bound_gap(bound, risk, radius_count=2),
        ]
        means = rng.multinomial(k, probabilities, size=2000) @ excess_lower_bound / k
        *unrepaired, repaired = failures = [means > limit for limit in limits]
        evidence.at_most(
            "Failures of the repair, against 5%", compute_confidence_interval(repaired).high, risk
        )
        if k >= 10**5:
            assert all(compute_confidence_interval(failed).low > 0.99 for failed in unrepaired)
        rows.append([f"{k:,}", *(f"{failed.mean():.1%}" for failed in failures)])
    columns = ["K", "Eq. 15", "with N", "with N, one union", "with N, a union at each checkpoint"]
    caption = "How often the mean gap exceeds a limit whose stated probability is at most 5%."
    evidence.table(caption, columns, rows)


@data_dependent_radius
@pytest.mark.auxiliary
@reduce_example_count(3)
@given(
    finite_classes(3, max_predictors=4),
    st.lists(st.integers(0, 3), min_size=4, max_size=4),
    st.integers(1, 6),
    st.integers(1, 2),
)
@example((FiniteClass([[1, 1], [0, 1]], [0.25, 0.75]), 1.0), [0, 1], 1, 2)
def test_a_union_at_each_checkpoint_repairs_the_bound(
    evidence, case, norms, sample_size, checkpoint_count
):
    r"""Up to 4 predictors in up to 4 nested balls, $N \le 6$, and the worst possible learner. For
    $K \le 2$ the tail is compared at each jump; for $K = 10^{12}$, where it is a step, the mean."""
    (family, loss_range), norms = case, norms[: len(case[0].losses)]
    single_excess = compute_worst_excess_distribution(family, norms, sample_size)
    radius_count = len(set(norms))
    bound = ChernoffBound(checkpoints=checkpoint_count, samples=sample_size, loss_range=loss_range)
    distribution = compute_distribution_of_mean([single_excess] * checkpoint_count)
    for value, tail in zip(distribution.values, distribution.compute_tails(), strict=True):
        if tail < 1 - 1e-9:
            limit = compute_union_bound_gap(bound, tail, radius_count)
            evidence.at_most("Excess against the repair", value, limit)
    limit = compute_union_bound_gap(replace(bound, checkpoints=10**12), 0.05, radius_count)
    evidence.at_most("Mean excess against the repair", single_excess.mean, limit)


@checkpoint_independence
@pytest.mark.counterexample
def test_two_checkpoints_that_share_one_sample_violate_the_bound(evidence):
    r"""The smallest counterexample, where $N = 1$ makes the two bounds the same."""
    distribution = compute_phi_distribution(FAIR_COIN, 1)
    limit = ChernoffBound(checkpoints=2).compute_tail(0.45)
    assert distribution.probabilities @ (distribution.values > 0.45) == pytest.approx(0.5)
    assert limit == pytest.approx(math.exp(-0.81))
    assert limit < 0.5
    quoted(evidence, "bound", limit, "0.445")


@checkpoint_independence
@pytest.mark.counterexample
@reduce_example_count(2)
@given(st.integers(1, 1000), st.integers(0, 10**6))
def test_both_bounds_are_violated_at_every_sample_size(evidence, sample_size, extra_checkpoints):
    r"""A fair coin's gap is ½ with probability $2^{-N}$. For $N \le 1000$ that is above the bound
    with $N$ for any $K \ge 2$, and above Eq. 15 for any $K > 2N \ln 2$."""
    exact_exponent = -math.log(compute_phi_distribution(FAIR_COIN, sample_size).compute_tails()[-1])
    assert exact_exponent == pytest.approx(sample_size * math.log(2))
    for name, n, k in (
        ("with N", sample_size, 2),
        ("Eq. 15", 1, math.ceil(2 * sample_size * math.log(2))),
    ):
        bound = ChernoffBound(checkpoints=k + extra_checkpoints, samples=n)
        bound_exponent = -bound.compute_log_tail(0.5)
        evidence.at_most(
            f"True exponent as a share of the promised one, {name}", exact_exponent, bound_exponent
        )


@checkpoint_independence
@pytest.mark.counterexample
def test_the_notes_thresholds_violate_both_bounds_for_large_k(evidence):
    r"""The fixed threshold 0.9, which has an error rate of ½, with the complexity of all 51 and one
    sample of 50. Its binomial tail at $\epsilon = 0.21$ is the same for every $K$."""
    parameters, n, epsilon = evidence.given["thresholds"], evidence.given["samples"], 0.21
    thresholds = NoisyThresholds(**parameters)
    family, complexity = thresholds.build_finite_class(), thresholds.compute_rademacher(n)
    risk = family.losses[round(0.9 * (parameters["count"] - 1))] @ family.probabilities
    tail = binom.cdf(n * (risk - epsilon), n, risk)
    evidence.value("exact tail", tail)
    for name, sample_size, text in ("the bound with N", n, "522"), ("Eq. 15", 1, "26,097"):
        min_checkpoints = math.ceil(
            -math.log(tail) / (2 * sample_size * (epsilon - 2 * complexity) ** 2)
        )
        bound = ChernoffBound(
            checkpoints=min_checkpoints, samples=sample_size, complexity=complexity
        )
        previous_bound = replace(bound, checkpoints=min_checkpoints - 1)
        assert bound.compute_tail(epsilon) < tail < previous_bound.compute_tail(epsilon)
        quoted(evidence, f"checkpoints that break {name}", min_checkpoints, text)


@st.composite
def overlapping_indices(draw):
    """Generate, for each checkpoint, the indices of its N points in one common pool."""
    pool_size = draw(st.integers(1, 5))
    sample_size = draw(st.integers(1, pool_size))
    index_lists = st.permutations(range(pool_size)).map(lambda order: order[:sample_size])
    return draw(st.lists(index_lists, min_size=1, max_size=6))


@checkpoint_independence
@pytest.mark.auxiliary
@reduce_example_count(2)
@given(finite_classes(3, max_predictors=3), overlapping_indices())
@example((FAIR_COIN, 1.0), [[0], [0]])
@example((FAIR_COIN, 1.0), [[0, 1, 2]] * 3)
def test_without_k_the_bound_holds_for_any_overlap(evidence, case, pool_indices):
    r"""Up to 6 checkpoints each take any $N$ points of a common pool of up to 5, and every pool is
    enumerated. The repair is tried on each case, and Eq. 15 where $K \le N$."""
    (family, loss_range), (checkpoint_count, sample_size) = case, np.shape(pool_indices)
    outcome_count = len(family.probabilities)
    pools = np.array(list(product(range(outcome_count), repeat=np.max(pool_indices) + 1)))
    gaps = family.compute_worst_gap(np.eye(outcome_count)[pools[:, pool_indices]].sum(2))
    distribution = FiniteDistribution(gaps.mean(1), family.probabilities[pools].prod(1))
    complexity = family.rademacher(sample_size)
    eq_15 = ChernoffBound(
        checkpoints=checkpoint_count, loss_range=loss_range, complexity=complexity
    )
    repair = build_shared_sample_bound(replace(eq_15, samples=sample_size))
    assert_tail_within(evidence, distribution, repair, "Tail as a share of the repair")
    if checkpoint_count <= sample_size:
        assert_tail_within(evidence, distribution, eq_15, "Tail as a share of Eq. 15")


@weights_from_the_past
@reduce_example_count(2)
@given(finite_classes(3, 3), st.integers(1, 4), st.integers(1, 3), st.floats(1e-3, 1))
@example((build_memorising_class(2), 1.0), 1, 3, 0.49)
def test_no_rule_on_earlier_samples_violates_the_bound(
    evidence, case, sample_size, checkpoint_count, unit_epsilon
):
    r"""Up to 3 predictors on up to 3 outcomes, $N \le 4$, $K \le 3$ and $\epsilon$ from $M/1000$ to
    $M$. The tail is maximised over every rule that selects a predictor from earlier samples."""
    family, loss_range = case
    epsilon = unit_epsilon * loss_range
    tail = compute_adaptive_tail(
        family, epsilon, sample_size=sample_size, checkpoint_count=checkpoint_count
    )
    bound = ChernoffBound(checkpoints=checkpoint_count, samples=sample_size, loss_range=loss_range)
    evidence.at_most("Worst rule's tail as a share of the bound", tail, bound.compute_tail(epsilon))


@weights_from_the_past
@pytest.mark.auxiliary
@reduce_example_count(4)
@given(finite_classes(2, 3), st.integers(1, 2), st.floats(1e-3, 0.5))
@example((FiniteClass([[0, 0], [0, 1]], [0.5, 0.5]), 1.0), 1, 0.2)
def test_backward_induction_matches_enumeration_of_all_rules(
    evidence, case, sample_size, unit_epsilon
):
    r"""Two checkpoints, up to 3 predictors on 2 outcomes and $N \le 2$. All rules are enumerated at
    $\epsilon \pm 10^{-12} M$, so that rounding at a jump cannot affect the comparison."""
    family, loss_range = case
    tail = compute_adaptive_tail(
        family, unit_epsilon * loss_range, sample_size=sample_size, checkpoint_count=2
    )
    low, high = (
        oracle.compute_two_step_tail(
            family.losses, family.probabilities, sample_size, loss_range * shifted_epsilon
        )
        for shifted_epsilon in (unit_epsilon + 1e-12, unit_epsilon - 1e-12)
    )
    evidence.at_most("Error against the list", max(low - tail, tail - high), 1e-12)


FAULTS = [
    Fault(
        "the union is paid once, not at each checkpoint",
        claims=["data-dependent-radius"],
        file="taskspace/bounds/dependence.py",
        right="math.log(radius_count) / (2 * bound.samples)",
        wrong="math.log(radius_count) / (2 * bound.samples * bound.checkpoints)",
    ),
    Fault(
        "the ball is the whole class, whatever the radius",
        claims=["data-dependent-radius"],
        file="taskspace/bounds/dependence.py",
        right="radii <= radii[predictor_index]",
        wrong="radii <= radii.max()",
    ),
    Fault(
        "the bound for shared samples drops N and keeps K",
        claims=["checkpoint-independence"],
        file="taskspace/bounds/dependence.py",
        right="replace(bound, checkpoints=1)",
        wrong="replace(bound, samples=1)",
    ),
    Fault(
        "the predictor is picked after its own sample is seen",
        claims=["weights-from-the-past"],
        file="taskspace/bounds/dependence.py",
        right="(tail @ probabilities).max(-1)",
        wrong="tail.max(-2) @ probabilities",
    ),
    Fault(
        "the predictor is picked at random, not by the worst rule",
        claims=["weights-from-the-past"],
        file="taskspace/bounds/dependence.py",
        right="(tail @ probabilities).max(-1)",
        wrong="(tail @ probabilities).mean(-1)",
    ),
]
test_fault_is_caught = planting(FAULTS)
