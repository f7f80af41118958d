"""Checks of Theorem 5 and of the corrected bound in terms of the loss variation."""

import math
from functools import partial
from itertools import product

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy.special import expit
from scipy.stats import binom, norm

from paperaudit.faults import Fault, planting
from taskspace.bounds import (
    FiniteClass,
    build_length_bound,
    build_variation_bound,
    select_loss_ball,
)
from taskspace.data.matrices import read_matrix
from taskspace.toy import compute_minimiser_speeds
from tests.claims.bounds.strategies import unit_losses
from tests.claims.bounds.tails import compute_confidence_interval
from tests.claims.quoting import quoted
from tests.claims.strategies import bounded_floats, probability_vectors, reduce_example_count
from tests.claims.toy.task_pairs import get_notes_tasks
from tests.oracles import gaps as oracle
from tests.oracles.toy import build_trapezoid_rule

theorem5 = pytest.mark.claim("theorem5-bound")
corrected = pytest.mark.claim("corrected-theorem")


RISK = 0.05


@st.composite
def logistic_paths(draw):
    """Generate each checkpoint's predictor on its own task, and the path's speed on arrival.

    The outcomes are two inputs with two labels each, and the path is straight between checkpoints.
    """
    checkpoint_count, scale = draw(st.integers(1, 4)), 10 ** draw(st.floats(-4, 0))
    steps = scale * draw(arrays(float, (checkpoint_count, 2), elements=bounded_floats(1)))
    path = draw(arrays(float, 2, elements=bounded_floats(8))) + steps.cumsum(0)
    predictors, speeds = [], []
    for logits, step in zip(path, steps, strict=True):
        mass = draw(probability_vectors(4))
        predictors.append(FiniteClass([np.logaddexp(0, np.r_[logits, -logits])], mass))
        speed = np.sqrt(expit(logits) * expit(-logits)) * abs(step) * checkpoint_count
        speeds.append(mass @ np.tile(speed, 2))
    return predictors, speeds


@theorem5
@given(logistic_paths(), st.integers(1, 2))
@example(([FiniteClass([np.logaddexp(0, [8, -8])], [0.5, 0.5])] * 4, [0.01] * 4), 1)
def test_bound_lies_above_the_exact_tail(evidence, path, sample_size):
    r"""Logistic paths on two inputs, with logits up to 12, steps from $10^{-4}$ to 1, any task at
    each of $K \le 4$ checkpoints, and $N \le 2$. The exact tail is compared at up to 200 of its
    jumps above $2L$, where the bound is below 1; and likewise with $L = 0$."""
    predictors, speeds = path
    loss_range = max(predictor.losses.max() for predictor in predictors)
    means, tails = oracle.compute_tails_of_mean(
        [p.enumerate_worst_gaps(sample_size) for p in predictors]
    )
    for name, path_speeds in ("Eq. 14", speeds), ("Eq. 14 with no length", np.zeros_like(speeds)):
        bound = build_length_bound(path_speeds, loss_range=loss_range)
        jump_indices = np.flatnonzero(
            (means > 2 * np.mean(path_speeds) + 1e-4 * loss_range) & (tails > 0)
        )
        if ratios := [
            tails[k] / bound.compute_tail(means[k])
            for k in jump_indices[:: 1 + len(jump_indices) // 200]
        ]:
            evidence.at_most(f"Tail as a share of {name}", max(ratios), 1)


@theorem5
@pytest.mark.auxiliary
def test_a_fitted_weight_violates_the_bound():
    """Outside the theorem's assumptions. One fair label is drawn, and the model is constant at the
    logit ±4 that favours it. The gap is always 2, but Eq. 14 bounds its probability below 0.61."""
    logit, labels = 4, np.eye(2)
    for sample, sign in zip(labels, (-1, 1), strict=True):
        fitted = FiniteClass([np.logaddexp(0, [sign * logit, -sign * logit])], [0.5, 0.5])
        assert fitted.compute_worst_gap(sample) == pytest.approx(2)
        assert build_length_bound([0], loss_range=fitted.losses.max()).compute_tail(1.999) < 0.61


@theorem5
@pytest.mark.auxiliary
def test_in_the_toy_the_bound_starts_above_every_possible_gap(evidence):
    r"""The toy shifted by 4, whose speed and true loss are constant. The bound is 1 up to $2L$,
    here $16/e^2$, and a gap is at most the true loss. The choice of $M$ does not matter."""
    source, target = get_notes_tasks(evidence)
    speeds = [
        compute_minimiser_speeds(source, target, "displacement", k / 4).b for k in range(1, 5)
    ]
    bound = build_length_bound(speeds, loss_range=1)
    (nodes, weights), mean = build_trapezoid_rule(2001), source.means[1]
    true_loss = weights @ np.logaddexp(0, -2 * mean * (mean + nodes))
    assert 2 * bound.complexity == pytest.approx(16 / math.e**2)
    assert bound.compute_tail(true_loss) == 1
    quoted(evidence, "2L in the toy", 2 * bound.complexity, "2.17")
    quoted(evidence, "true loss in the toy", true_loss, "0.060")


@theorem5
@pytest.mark.auxiliary
def test_thresholds_for_the_printed_distances(evidence):
    """The minimum and maximum off-diagonal entries of Figure 2a, as lengths of paths of constant
    speed. The certified gaps take $M = 1$ and $K = 20$ from the notes' example for Theorem 6."""
    matrix = read_matrix(evidence.table_path("figure2_coupled")).values
    distances = matrix[~np.eye(len(matrix), dtype=bool)]
    for name, length, text in (
        ("least", min(distances), "0.44"),
        ("greatest", max(distances), "0.89"),
    ):
        bound = build_length_bound([length] * 20, loss_range=1)
        evidence.printed(f"{name}_threshold", 2 * bound.complexity)
        gap = bound.certified_gap(RISK)
        assert math.exp(-2 * 20 * (gap - 2 * length) ** 2) == pytest.approx(RISK)
        quoted(evidence, f"{name} gap certified at 95%", gap, text)


def compute_second_term(checkpoint_count, sample_size, risk, loss_range=1):
    """Compute the corrected bound without its first term, which makes the bound stricter."""
    bound = build_variation_bound(
        np.zeros(checkpoint_count), sample_size=sample_size, loss_range=loss_range
    )
    return bound.certified_gap(risk)


@corrected
@given(
    st.floats(0.001, 0.999),
    st.integers(1, 1000),
    st.integers(1, 1000),
    st.floats(-12, -0.001),
    st.floats(-3, 3),
)
@example(0.5, 20, 100, -1.3, 0.0)
def test_a_coin_needs_no_first_term(
    evidence, probability, checkpoint_count, sample_size, log_risk, log_loss_range
):
    r"""A fixed weight whose loss is 0 or $M$, by a coin of any bias, against the binomial tail.
    $N$ and $K$ run to 1,000, $\delta$ down to $10^{-12}$, and $M$ from $10^{-3}$ to $10^3$."""
    risk, loss_range, trial_count = 10**log_risk, 10**log_loss_range, checkpoint_count * sample_size
    epsilon = compute_second_term(checkpoint_count, sample_size, risk, loss_range) / loss_range
    failure_probability = binom.cdf(
        math.ceil(trial_count * (probability - epsilon)) - 1, trial_count, probability
    )
    evidence.at_most("Chance of failure as a share of δ", failure_probability, risk)


@corrected
@reduce_example_count(2)
@given(st.data(), st.integers(1, 4), st.integers(1, 3), st.floats(0.01, 0.99))
def test_no_use_of_earlier_samples_violates_the_corrected_bound(
    evidence, data, checkpoint_count, sample_size, risk
):
    r"""An adversary sees the earlier samples, and selects each checkpoint's predictor and task from
    3 drawn pairs on two outcomes. Its maximum failure probability, for $K \le 4$ and $N \le 3$, is
    computed exactly, for the bound without its first term."""
    losses = unit_losses((1, 2))
    families = st.builds(lambda loss, p: FiniteClass(loss, [p, 1 - p]), losses, st.floats(0, 1))
    distributions = [data.draw(families).enumerate_worst_gaps(sample_size) for _ in range(3)]
    failure_probability = oracle.compute_adversarial_tail(
        distributions, checkpoint_count, compute_second_term(checkpoint_count, sample_size, risk)
    )
    evidence.at_most("Chance of failure as a share of δ", failure_probability, risk)


@corrected
def test_a_simulated_learner_satisfies_the_corrected_bound(evidence):
    r"""4,000 runs with $N = 50$ and $K = 5$. Inputs are uniform, a tenth of the labels are flipped,
    and the boundary moves from 0.4 to 0.6. Each checkpoint uses the best of 51 thresholds on the
    sample before. The upper end of a 99.9% Clopper–Pearson interval for the failure probability is
    below $\delta$, with the first term and without."""
    run_count, sample_size, checkpoint_count, bin_count = 4000, 50, 5, 50
    rng = np.random.default_rng(0)
    predicts_one = np.arange(bin_count) >= np.arange(bin_count + 1)[:, None]
    losses = np.hstack([predicts_one, ~predicts_one]).astype(
        float
    )  # Each bin with label 0, then with label 1.
    path, gaps = [], []
    for boundary in np.linspace(20, 30, checkpoint_count + 1).astype(int):
        probabilities = np.where(losses[boundary], 0.1, 0.9) / bin_count
        errors = rng.multinomial(sample_size, probabilities, run_count) @ losses.T / sample_size
        if path:
            gaps.append((losses @ probabilities)[path[-1]] - errors[np.arange(run_count), path[-1]])
        path.append(errors.argmin(1))
    # The path starts at the first fit, and two thresholds differ on the bins between them.
    increments = abs(np.diff(path[:-1], axis=0, prepend=path[:1])).T / bin_count
    bounds = [
        build_variation_bound(run, sample_size=sample_size, loss_range=1) for run in increments
    ]
    rows = []
    for risk in 0.5, 0.2, RISK, 0.01:
        epsilons = (
            [bound.certified_gap(risk) for bound in bounds],
            compute_second_term(checkpoint_count, sample_size, risk),
        )
        failures = [np.mean(gaps, 0) > epsilon for epsilon in epsilons]
        for failed in failures:
            max_probability = compute_confidence_interval(failed).high
            evidence.at_most("Upper confidence limit as a share of δ", max_probability, risk)
        rows.append([risk, *map(np.count_nonzero, failures)])
    columns = ["δ", "with the first term", "without it"]
    evidence.table(
        f"Runs out of {run_count:,} in which the mean gap exceeds the bound.", columns, rows
    )


@corrected
@pytest.mark.auxiliary
def test_the_second_term_has_the_optimal_order(evidence):
    r"""A fair coin's exact 95% quantile, for $NK$ from $10^4$ to $10^8$ and $K$ from 1 to $10^4$.
    Its ratio to the second term is the central limit theorem's, to within $1/\sqrt{NK}$."""
    limit = norm.isf(RISK) / math.sqrt(-2 * math.log(RISK))
    for trial_count, checkpoint_count in product([10**4, 10**6, 10**8], [1, 100, 10**4]):
        quantile = binom.isf(RISK, trial_count, 0.5) / trial_count - 0.5
        ratio = quantile / compute_second_term(
            checkpoint_count, trial_count // checkpoint_count, RISK
        )
        evidence.at_most("Distance from the limit", abs(ratio - limit), trial_count**-0.5)
    quoted(evidence, "limit of the quantile over the second term", limit, "0.67")


@corrected
@pytest.mark.auxiliary
def test_selecting_from_omega_on_the_sample_violates_the_corrected_bound():
    r"""Outside the proviso. There are 8 equally likely outcomes; one weight has loss 1 on all, and
    each of 8 others has loss 0 on one. With increments of 1/8 all are in $\Omega$, and with $N = 1$
    the best one always has gap 7/8. For $K = 20$ the bound at 95% is lower."""
    omega = select_loss_ball(FiniteClass(1 - np.eye(9, 8, -1), [1 / 8] * 8), 0, 1 / 8)
    gaps, _ = omega.enumerate_worst_gaps(1)
    assert gaps.tolist() == [7 / 8] * 8
    assert (
        build_variation_bound([1 / 8] * 20, sample_size=1, loss_range=1).certified_gap(RISK) < 7 / 8
    )


fault = partial(Fault, file="taskspace/bounds/along_path.py")

FAULTS = [
    fault(
        "the range of the loss is taken to be 1",
        claims=["theorem5-bound"],
        right="loss_range=loss_range, complexity=length",
        wrong="complexity=length",
    ),
    fault(
        "a distance is mistyped",
        claims=["theorem5-bound"],
        file="spec/printed/figure2-coupled.csv",
        right="0.081",
        wrong="0.81",
    ),
    fault(
        "the samples of all checkpoints are counted at each one",
        claims=["corrected-theorem"],
        right="samples=sample_size,",
        wrong="samples=sample_size * np.size(increments),",
    ),
    fault(
        "the loss variation is not divided by K",
        claims=["corrected-theorem"],
        right="complexity=compute_riemann_sum(increments),",
        wrong="complexity=float(np.sum(increments)),",
    ),
]
test_fault_is_caught = planting(FAULTS)
