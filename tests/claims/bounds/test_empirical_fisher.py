"""Checks of the empirical Fisher of Eq. 21 against the true Fisher metric."""

import math

import mpmath as mp
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import brentq

from paperaudit.faults import Fault, planting
from taskspace.fisher import softmax_form
from taskspace.fisher.empirical import compute_empirical_form
from taskspace.studies.plotting import create_figure
from taskspace.toy import compute_minimiser, compute_minimiser_speeds
from tests.claims.fisher.explorers import build_empirical_fisher_explorer
from tests.claims.quoting import quoted
from tests.claims.strategies import bounded_floats, reduce_example_count
from tests.claims.toy.task_pairs import get_notes_tasks

empirical_fisher = pytest.mark.claim("empirical-fisher")
calibration = pytest.mark.claim("empirical-fisher-calibration")


def compute_squared_speeds(logits, step):
    """Return the empirical form for each possible label, and the true Fisher form."""
    logits, step = (torch.tensor(values, dtype=torch.float64) for values in (logits, step))
    class_count = len(logits)
    empirical_forms = compute_empirical_form(
        logits.expand(class_count, -1), step.expand(class_count, -1), torch.arange(class_count)
    )
    return empirical_forms.numpy(), softmax_form(logits, step).item()


def compute_speed_factors(p):
    """Return empirical / true speed for the label of probability `p`, and for the other label."""
    empirical_forms, true_form = compute_squared_speeds([math.log(p), math.log1p(-p)], [1, 0])
    return np.sqrt(empirical_forms / true_form)


def compute_softmax(logits):
    """Compute the softmax of `logits` in mpmath."""
    weights = [mp.exp(z) for z in logits]
    return [weight / mp.fsum(weights) for weight in weights]


@st.composite
def logit_steps(draw):
    """Generate logits of 2 to 6 classes, and a step whose entries are multiples of 1/1024."""
    class_count = draw(st.integers(2, 6))
    strategies = bounded_floats(30), st.integers(-4096, 4096).map(lambda n: n / 1024)
    return [
        draw(st.lists(strategy, min_size=class_count, max_size=class_count))
        for strategy in strategies
    ]


@empirical_fisher
@given(
    bounded_floats(100),
    bounded_floats(100),
    bounded_floats(10),
    st.floats(-6, 3),
    st.sampled_from([-1, 1]),
)
def test_factor_for_two_classes(
    evidence, first_logit, second_logit, common_shift, log_step_size, sign
):
    r"""Both labels, with logits within ±100, so $p_y$ down to $10^{-86}$, and steps of either sign
    from $10^{-6}$ to $10^3$. The factor comes from mpmath."""
    empirical_forms, true_form = compute_squared_speeds(
        [first_logit, second_logit], [common_shift, common_shift + sign * 10**log_step_size]
    )
    p = compute_softmax([first_logit, second_logit])
    for y in 0, 1:
        error = math.sqrt(empirical_forms[y] / true_form) / mp.sqrt(p[1 - y] / p[y]) - 1
        evidence.at_most("Relative error of the factor", abs(error), 1e-12)


@empirical_fisher
@pytest.mark.auxiliary
@reduce_example_count(2)
@given(logit_steps())
def test_factor_is_an_upper_limit_for_more_classes(evidence, case):
    """Every label of up to 6 classes, with logits within ±30. The empirical speed is mpmath's
    derivative of the cross-entropy, and is at most the factor times the true speed."""
    logits, step = case
    empirical_forms, true_form = compute_squared_speeds(logits, step)
    with mp.workdps(50):
        for y, p in enumerate(compute_softmax(logits)):

            def compute_loss(t, y=y):
                return -mp.log(compute_softmax(np.add(logits, np.multiply(step, t)))[y])

            derivative, limit = abs(mp.diff(compute_loss, 0)), mp.sqrt((1 - p) / p * true_form)
            speed = math.sqrt(empirical_forms[y])
            evidence.at_most("Against the derivative", abs(speed - derivative), 1e-12 * (1 - p))
            evidence.at_most("Speed as a share of the limit", speed, limit * (1 + 1e-12))


@empirical_fisher
@pytest.mark.auxiliary
def test_the_empirical_form_can_vanish_for_a_nonzero_step():
    """Three equal logits, where those of the two incorrect classes move apart."""
    empirical_forms, true_form = compute_squared_speeds([0, 0, 0], [0, 1, -1])
    assert (empirical_forms[0], true_form) == pytest.approx((0, 2 / 3))


@empirical_fisher
def test_printed_factors(evidence):
    """The notes' four probabilities, and the range in which the factor is within 10% of 1."""
    for name in "very_confident", "undecided", "wrong":
        evidence.printed(f"factor_{name}", compute_speed_factors(evidence.given[name])[0])
    p = evidence.given["confident"]
    evidence.printed("factor_confident", compute_speed_factors(p)[0])
    evidence.printed("factor_confident_in_question_10", compute_speed_factors(p)[0])

    for name, factor, text in ("least", 1.1, "0.452"), ("greatest", 0.9, "0.552"):
        probability = brentq(
            lambda p, factor=factor: compute_speed_factors(p)[0] - factor, 0.01, 0.99
        )
        assert probability == pytest.approx(1 / (1 + factor**2))
        quoted(evidence, f"{name} probability with a factor within 10% of 1", probability, text)

    grid = np.linspace(0.005, 0.995, 100)
    label_factors, other_label_factors = np.array([compute_speed_factors(p) for p in grid]).T
    figure, axes = create_figure(size=(6, 3))
    axes.semilogy(grid, label_factors, label="label of probability p")
    mean_factors = grid * label_factors + (1 - grid) * other_label_factors
    axes.semilogy(grid, mean_factors, "--", label="mean over calibrated labels")
    axes.axhspan(0.9, 1.1, color="0.9")
    axes.set(xlabel="p", ylabel="empirical over true speed")
    axes.legend(frameon=False)
    evidence.figure("The factor for two classes. In the grey band it is within 10% of 1.", figure)


@calibration
@pytest.mark.counterexample
def test_tv_is_closer_to_b_for_an_overconfident_model_than_a_calibrated_one(evidence):
    """One input and two classes, with the label's frequency equal to the prediction, then below."""
    p = evidence.given["prediction"]
    calibrated = compute_speed_factors(p) @ [p, 1 - p]
    frequency = (p - math.sqrt(p * (1 - p))) / (2 * p - 1)
    assert compute_speed_factors(p) @ [frequency, 1 - frequency] == pytest.approx(1)
    quoted(evidence, "TV over B when calibrated", calibrated, "0.199")
    quoted(evidence, "frequency at which TV is B", frequency, "0.909")


@calibration
@pytest.mark.counterexample
def test_tv_is_half_of_b_in_the_calibrated_toy(evidence):
    """In the translated toy the minimiser's logit is the true log-odds, and the speeds are
    constant. Their ratio is compared with mpmath's integrals of the calibrated formula."""
    pair = get_notes_tasks(evidence)
    half_gap = pair[0].means[1]
    assert compute_minimiser(*pair, "displacement", 0) == pytest.approx((2 * half_gap, 0))

    def compute_variance_moment(power):
        def evaluate_integrand(x):
            return mp.npdf(x, half_gap) * (2 * mp.cosh(half_gap * x)) ** (-2 * power)

        return mp.quad(evaluate_integrand, [-10, -1, 0, 1, 10])

    speeds = compute_minimiser_speeds(*pair, "displacement", 0.5)
    ratio = speeds.tv / speeds.b
    assert ratio == pytest.approx(
        float(2 * compute_variance_moment(1) / compute_variance_moment(0.5))
    )
    quoted(evidence, "TV over B in the toy", ratio, "0.507")


@calibration
@pytest.mark.auxiliary
def test_calibration_on_average_does_not_give_the_repair(evidence):
    """Two inputs, with masses 1 : 3, are both predicted with 0.9, and their labels' frequencies
    are 0.6 and 1. Only the first input's logit moves, so the ratios are that input's."""
    p, masses, frequencies = 0.9, np.array([0.25, 0.75]), np.array([0.6, 1])
    assert masses @ frequencies == pytest.approx(p)
    label_probabilities = [frequencies[0], 1 - frequencies[0]]
    assert compute_speed_factors(p) ** 2 @ label_probabilities == pytest.approx(0.6 / 9 + 0.4 * 9)
    ratio = compute_speed_factors(p) @ label_probabilities
    quoted(evidence, "TV over B when calibrated only on average", ratio, "1.4")


@calibration
@pytest.mark.auxiliary
@given(logit_steps())
def test_calibration_makes_the_mean_squares_agree(evidence, case):
    """The repair, for up to 6 classes with logits within ±30 and labels drawn from the model."""
    empirical_forms, true_form = compute_squared_speeds(*case)
    p = np.array(compute_softmax(case[0]), dtype=float)
    evidence.at_most(
        "Difference of the mean squares", abs(p @ empirical_forms - true_form), 1e-12 * true_form
    )
    evidence.at_most(
        "TV as a share of B", p @ np.sqrt(empirical_forms), math.sqrt(true_form) * (1 + 1e-12)
    )
    if len(p) == 2:
        expected = 2 * math.sqrt(p.prod() * true_form)
        assert p @ np.sqrt(empirical_forms) == pytest.approx(expected, rel=1e-12, abs=0)


@empirical_fisher
@pytest.mark.auxiliary
def test_the_explorers_values(evidence):
    """The ratio of the explorer's two curves, against its closed form."""
    evidence.explorer(build_empirical_fisher_explorer(evidence))


FAULTS = [
    Fault(
        "the softmax's normaliser is left out of the loss's rate",
        claims=["empirical-fisher", "empirical-fisher-calibration"],
        file="taskspace/fisher/empirical.py",
        right="derivatives = centred(step, logits.log_softmax(-1))",
        wrong="derivatives = step",
    ),
]
test_fault_is_caught = planting(FAULTS)
