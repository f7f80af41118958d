"""Checks of Remark 1, that the mixture gives a longer path than displacement."""

from functools import partial
from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from paperaudit.faults import Fault, planting
from taskspace.studies.plotting import create_figure
from taskspace.toy import GaussianTask
from taskspace.transport import entropic_plan
from tests.claims.quoting import quoted
from tests.claims.strategies import bounded_floats, reduce_example_count
from tests.claims.toy import one_input
from tests.claims.toy.explorers import build_interpolation_explorer
from tests.claims.toy.task_pairs import (
    INTERPOLATIONS,
    LENGTH_NAMES,
    TV,
    A,
    B,
    compute_length_ratios,
    compute_lengths,
    compute_shift_ratios,
    find_crossing_shift,
    get_given_task,
    verify_lengths,
)
from tests.oracles import toy as oracle
from tests.oracles.one_input import compute_exact_minimiser_length

definition2 = pytest.mark.claim("remark1-definition2")
every_shift = pytest.mark.claim("remark1-every-shift")
riemannian = pytest.mark.claim("remark1-riemannian")


NARROW, WIDE = GaussianTask((-1, 1)), GaussianTask((-2, 2))
SHIFTS = [0.05, 0.1, 0.5, 1, 2, 3, 4, 6, 8, 12, 100]
CROSSING_BRACKETS = {A: (4.905, 4.915), B: (11.135, 11.145), TV: (19.145, 19.155)}
PLANS = list(product([0, 0.1, 0.5, 1], [1, 0, -0.7]))
"""Each is (cross_class_fraction, correlation), as in `oracle.build_displaced_sample`."""


def compute_lengths_under_plan(source, target, cross_class_fraction, correlation):
    rule = oracle.build_trapezoid_rule(301)
    build_sample = partial(
        oracle.build_displaced_sample, source, target, cross_class_fraction, correlation, rule
    )
    return oracle.compute_chord_lengths(build_sample, np.linspace(0, 1, 61))


@definition2
@pytest.mark.auxiliary
@reduce_example_count(5)
@given(
    arrays(float, (3, 5), elements=bounded_floats(1)),
    st.just(0.0) | st.floats(0.01, 1),
    st.floats(0, 1),
)
def test_with_one_input_per_task_the_loss_is_independent_of_the_plan(evidence, cost, epsilon, tau):
    r"""The counterexample's tasks, under the exact or entropic plan of any costs. All the mass
    is at $1 + \tau$, and the marginals fix its mean label. The loss depends on nothing else."""
    plan = entropic_plan(one_input.SOURCE.mass, one_input.TARGET.mass, cost, epsilon)
    task = one_input.build_displacement_path(plan)(tau)
    evidence.at_most("Error of an input", abs(task.points - (1 + tau)).max(), 1e-14)
    mean_label = task.mass @ task.labels[:, 1]
    evidence.at_most("Error of the mean label", abs(mean_label - (10 + 2 * tau) / 15), 1e-11)


@definition2
@pytest.mark.counterexample
def test_with_one_input_per_task_the_mixture_is_shorter(evidence):
    """The counterexample, in 100 steps under two plans, against the integral in mpmath. The mixture
    is also the shorter for gradient descent at a finite rate."""
    expected = compute_exact_minimiser_length()
    quoted(evidence, "B under every plan", expected, "0.0242")
    for plan in one_input.PLANS:
        length = one_input.measure_minimiser_length(one_input.build_displacement_path(plan))
        evidence.at_most("Relative difference from mpmath", abs(length / expected - 1), 2e-4)
    for length in (
        one_input.measure_minimiser_length(one_input.MIXTURE_PATH),
        one_input.measure_descent_length(one_input.MIXTURE_PATH, 0.1),
    ):
        evidence.at_most("The mixture's B", length, 1e-12)
    assert (
        one_input.measure_descent_length(
            one_input.build_displacement_path(one_input.MONOTONE_PLAN), 0.1
        )
        > 0.01
    )


@definition2
@pytest.mark.auxiliary
def test_a_shared_optimum_never_moves_under_the_mixture(evidence):
    """In the toy, Bayes's slope is 2 for classes at ±1 with standard deviation 1, and for classes
    at ±4 with standard deviation 2."""
    pair = NARROW, GaussianTask((-4, 4), (2, 2))
    evidence.at_most("The mixture's lengths", compute_lengths(*pair, "mixture").max(), 1e-12)
    assert compute_lengths(*pair, "displacement").min() > 0.03


@definition2
@pytest.mark.auxiliary
def test_a_far_translation_is_shorter_by_mixture_under_every_plan_tried(evidence):
    """Classes at ±2, shifted by 100. Twelve plans are measured by chords on a grid: none, a tenth,
    half or all of each class goes to the other one, and a pair's endpoints have correlation 1, 0
    or −0.7. That leaves open whether some other plan is shorter."""
    target = WIDE.shift_means(100)
    displacement, mixture = (
        compute_lengths(WIDE, target, interpolation) for interpolation in INTERPOLATIONS
    )
    expected = oracle.compute_lengths(WIDE, target, "mixture", step=0.004)
    assert mixture == pytest.approx(expected, rel=1e-6)
    plan_lengths = np.array([compute_lengths_under_plan(WIDE, target, *plan) for plan in PLANS])
    assert plan_lengths[0] == pytest.approx(displacement, rel=1e-6)
    rows = {
        "mixture": mixture,
        "each class slides": displacement,
        "shortest of twelve plans": plan_lengths.min(axis=0),
    }
    for (name, row), quoted_text in zip(rows.items(), ("2.99", "27.07", "7.0"), strict=True):
        quoted(evidence, f"B at shift 100, {name}", row[B], quoted_text)
    for k in B, TV:
        evidence.at_most(
            "The mixture against the shortest plan", mixture[k], plan_lengths[:, k].min()
        )
    evidence.table(
        "Lengths at shift 100.",
        ["", *LENGTH_NAMES],
        [[name, *x.round(3)] for name, x in rows.items()],
    )


@definition2
@pytest.mark.auxiliary
def test_nearer_counterexamples_depend_on_the_plan(evidence):
    """From ±1 to ±2, and for classes at ±2 shifted by 12, the mixture has a smaller $B$ than
    displacing each class, by an independent integration too. Another plan is shorter than both."""
    cases = [
        ("±1 to ±2", NARROW, WIDE, (0.1, 0.9)),
        ("shift 12", WIDE, WIDE.shift_means(12), (0, 0)),
    ]
    rows = []
    for name, source, target, plan in cases:
        displacement, mixture = (
            verify_lengths(evidence, source, target, interpolation)[B]
            for interpolation in INTERPOLATIONS
        )
        other_plan = compute_lengths_under_plan(source, target, *plan)[B]
        assert other_plan < mixture < displacement
        rows.append([name, *(f"{x:.3f}" for x in (displacement, mixture, other_plan)), *plan])
    columns = ["", "displacement", "mixture", "other plan", "cross-class fraction", "correlation"]
    evidence.table("$B$ under two plans and by mixture.", columns, rows)


@definition2
@pytest.mark.auxiliary
def test_either_path_can_be_the_shorter(evidence):
    """Six pairs, with each class displaced: translations, changes of the gap or of the standard
    deviation, and swapped labels."""
    cases = [
        ("±2, shifted by 1", WIDE, WIDE.shift_means(1), [1, 1]),
        ("±2, labels swapped", WIDE, GaussianTask((2, -2)), [1, 1]),
        ("±2, standard deviations doubled", WIDE, GaussianTask((-2, 2), (2, 2)), [1, 1]),
        ("±1, standard deviations doubled", NARROW, GaussianTask((-1, 1), (2, 2)), [-1, 1]),
        ("±2 to coincident classes", WIDE, GaussianTask((0, 0)), [1, -1]),
        ("±1, shifted by 1", NARROW, NARROW.shift_means(1), [-1, -1]),
    ]
    rows = []
    for name, source, target, signs in cases:
        ratio = compute_length_ratios(source, target)
        assert np.sign(ratio[[B, TV]] - 1).tolist() == signs, name
        rows.append([name, *(f"{r:.4f}" for r in ratio)])
    evidence.table(
        "Mixture over displacement; Remark 1 expects more than 1.", ["", *LENGTH_NAMES], rows
    )


@definition2
def test_the_remark_holds_for_moderate_shifts_of_the_notes_task(evidence):
    """The repair: classes at ±2, translated by ten amounts from 0.05 to 11.135."""
    for shift in [*(s for s in SHIFTS if s < 11), CROSSING_BRACKETS[B][0]]:
        evidence.at_most(
            "Displacement over mixture", 1 / compute_shift_ratios(WIDE, shift)[[B, TV]].min(), 1
        )


@every_shift
@pytest.mark.counterexample
@pytest.mark.parametrize("length_index", [B, TV], ids=["B", "TV"])
def test_the_mixture_is_longer_only_up_to_a_crossing(evidence, length_index):
    """The crossing is bracketed to 0.01. At eleven shifts from 0.05 to 100, the mixture is the
    longer path below it and the shorter one above it."""
    source = get_given_task(evidence)
    crossing_shift = find_crossing_shift(
        evidence, source, length_index, *CROSSING_BRACKETS[length_index]
    )
    evidence.value(f"crossing for {LENGTH_NAMES[length_index]}", crossing_shift)
    assert crossing_shift > {B: 11.14, TV: 19.15}[length_index]
    for shift in SHIFTS:
        assert (compute_shift_ratios(source, shift)[length_index] > 1) == (shift < crossing_shift)


@every_shift
@pytest.mark.counterexample
def test_displacement_length_grows_faster_than_mixture_length(evidence):
    """The reason: at those shifts displacement's lengths are proportional to the shift, by a closed
    form, and the mixture's stay below 4."""
    source = get_given_task(evidence)
    shifts = sorted([*SHIFTS, *(low for low, _ in CROSSING_BRACKETS.values())])
    displacement, mixture = (
        np.array(
            [compute_lengths(source, source.shift_means(shift), interpolation) for shift in shifts]
        )
        for interpolation in INTERPOLATIONS
    )
    expected = np.outer(
        shifts, oracle.compute_translation_lengths(source.means[1], source.sds[1], 1)
    )
    evidence.at_most("Displacement against a line", abs(displacement / expected - 1).max(), 1e-8)
    evidence.at_most("The mixture's longest length", mixture.max(), 4)
    for interpolation, lengths, quoted_text in zip(
        INTERPOLATIONS, (displacement, mixture), ("3.248", "3.044"), strict=True
    ):
        quoted(
            evidence, f"B by {interpolation} at shift 12", lengths[shifts.index(12), B], quoted_text
        )

    figure, panels = create_figure(1, 3, size=(8, 3), sharey=True)
    for k, axes in enumerate(panels):
        axes.loglog(shifts, displacement[:, k], "--", label="displacement")
        axes.loglog(shifts, mixture[:, k], ".-", label="mixture")
        axes.axvline(np.mean(CROSSING_BRACKETS[k]), color="grey", linewidth=0.8)
        axes.set(title=LENGTH_NAMES[k], xlabel="shift", xlim=(0.4, 120), ylim=(0.05, 60))
    panels[0].set(ylabel="length")
    panels[0].legend(frameon=False, loc="lower right")
    evidence.figure("Right of each grey line, the mixture is the shorter path.", figure)


@every_shift
def test_the_mixture_is_longer_at_the_tabulated_shifts(evidence):
    r"""Under the condition: at each of the notes' shifts from 1 to 8, by $B$ and $\mathrm{TV}$."""
    source = get_given_task(evidence)
    for shift in (shift for shift in evidence.given["shifts"] if shift >= 1):
        assert compute_shift_ratios(source, shift)[[B, TV]].min() > 1


@every_shift
@pytest.mark.auxiliary
def test_printed_ratios(evidence):
    """The largest ratios over the shifts that the notes tabulate, and TV's at a shift of 4.5."""
    source = get_given_task(evidence)
    max_ratios = np.max(
        [compute_shift_ratios(source, shift) for shift in evidence.given["shifts"]], axis=0
    )
    evidence.printed("largest_B_ratio", max_ratios[B])
    evidence.printed("largest_TV_ratio", max_ratios[TV])
    quoted(evidence, "ratio of TV at shift 4.5", compute_shift_ratios(source, 4.5)[TV], "2.22")


@riemannian
@reduce_example_count(20)
@given(st.floats(0.01, CROSSING_BRACKETS[A][0]) | st.floats(CROSSING_BRACKETS[A][1], 50))
def test_the_mixture_is_longer_before_the_crossing_and_shorter_after(evidence, shift):
    """Random shifts from 0.01 to 50, on either side of the crossing's bracket."""
    ratio = compute_shift_ratios(get_given_task(evidence), shift)[A]
    if shift <= CROSSING_BRACKETS[A][0]:
        evidence.at_most("Displacement over mixture, small shifts", 1 / ratio, 1)
    else:
        evidence.at_most("Mixture over displacement, large shifts", ratio, 1)


@riemannian
def test_the_crossing(evidence):
    """The crossing is bracketed to 0.01, and eleven shifts from 0.05 to 100 fall on the expected
    sides. The notes print the last of their own shifts before it."""
    source = get_given_task(evidence)
    crossing_shift = find_crossing_shift(evidence, source, A, *CROSSING_BRACKETS[A])
    for shift in SHIFTS:
        assert (compute_shift_ratios(source, shift)[A] > 1) == (shift < crossing_shift)
    last_given_shift = max(
        shift for shift in evidence.given["shifts"] if compute_shift_ratios(source, shift)[A] > 1
    )
    evidence.printed("crossing", crossing_shift, reproduced=last_given_shift)


@riemannian
@pytest.mark.auxiliary
def test_the_excess_vanishes_at_second_order(evidence):
    """From shift 0.1 to 0.05, the mixture's relative excess falls by a factor of four."""
    coarse, fine = (
        compute_shift_ratios(get_given_task(evidence), shift)[A] - 1 for shift in (0.1, 0.05)
    )
    assert fine > 0
    evidence.at_most("The order's distance from 2", abs(np.log2(coarse / fine) - 2), 0.01)


@every_shift
@pytest.mark.auxiliary
def test_the_explorers_values(evidence):
    """The explorer's classifiers against the oracle, and its displacement against a closed form."""
    evidence.explorer(build_interpolation_explorer(evidence))


FAULTS = [
    Fault(
        "B weighs each input by p(1 − p), without the root",
        claims=["remark1-definition2"],
        file="taskspace/toy/minimiser.py",
        right="np.sqrt(expansion.variance) * logit_rate",
        wrong="expansion.variance * logit_rate",
        only="far_translation",
    ),
    Fault(
        "a displaced sample keeps its source's label",
        claims=["remark1-definition2"],
        file="taskspace/transport/interpolation.py",
        right="(1 - weight) * labels[0][i] + weight * labels[1][j]",
        wrong="labels[0][i]",
        only="one_input",
    ),
    Fault(
        "the mixture's fast motion within 0.001 of either end is left out",
        claims=["remark1-every-shift"],
        file="taskspace/toy/minimiser.py",
        right="(-60.0, -21.0, -7.0, 0.5, 8.0, 23.0, 62.0)",
        wrong="(-7.0, 0.5, 8.0)",
        only="crossing",
    ),
    Fault(
        "A takes the root before the mean over inputs",
        claims=["remark1-riemannian"],
        file="taskspace/toy/minimiser.py",
        right="np.sqrt(np.vdot(expansion.mass, expansion.variance * logit_rate**2))",
        wrong="np.vdot(expansion.mass, np.sqrt(expansion.variance * logit_rate**2))",
    ),
]
test_fault_is_caught = planting(FAULTS)
