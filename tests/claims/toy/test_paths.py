"""Checks of the shape of the minimiser's path under displacement and under the mixture."""

import math

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from scipy.special import expit

from paperaudit.faults import Fault, planting
from taskspace.studies.plotting import create_figure
from taskspace.toy import (
    GaussianTask,
    compute_minimiser,
    compute_minimiser_speeds,
    minimiser_lengths,
)
from tests.claims.quoting import quoted
from tests.claims.strategies import bounded_floats, reduce_example_count
from tests.claims.toy.task_pairs import (
    A,
    B,
    compute_lengths,
    compute_shift_ratios,
    get_given_task,
    verify_lengths,
)
from tests.oracles import toy as oracle

displacement_line = pytest.mark.claim("displacement-line")
mixture_flattens = pytest.mark.claim("mixture-flattens")


times = st.floats(0, 1) | st.sampled_from([0.0, 1.0])


@displacement_line
@reduce_example_count(2)
@given(
    bounded_floats(8),
    bounded_floats(4.9),
    st.floats(0.2, 3),
    st.floats(0.2, 3),
    bounded_floats(100),
    times,
)
def test_a_translation_moves_only_the_bias(
    evidence, centre, relative_half_gap, sd0, sd1, shift, tau
):
    r"""Centres within ±8, unequal standard deviations from 0.2 to 3, classes from coincident to ten
    of them apart, and shifts within ±100. At any $\tau$ the slope and the three speeds are the
    source's, and the bias has moved by $-\mathrm{slope} \cdot s\tau$."""
    half_gap = relative_half_gap * (sd0 + sd1) / 2
    source = GaussianTask((centre - half_gap, centre + half_gap), (sd0, sd1))
    problem = source, source.shift_means(shift), "displacement"
    slope, bias = compute_minimiser(source, source, "displacement", 0)
    error = np.subtract(compute_minimiser(*problem, tau), (slope, bias - slope * shift * tau))
    scale = (1 + abs(slope)) * (1 + abs(centre) + abs(shift))
    evidence.at_most("Distance from the line", abs(error).max(), 1e-9 * scale)
    initial_speeds, speeds = (np.array(compute_minimiser_speeds(*problem, t)) for t in (0, tau))
    evidence.at_most(
        "Change of speed", abs(speeds - initial_speeds).max(), 1e-8 * (1 + initial_speeds.max())
    )


@displacement_line
@reduce_example_count(20)
@given(st.floats(0.01, 4.9), st.floats(0.2, 3), bounded_floats(100))
def test_lengths_have_a_closed_form(evidence, relative_half_gap, sd, shift):
    r"""Classes at $\pm r$ standard deviations for $r$ from 0.01 to 4.9, and shifts within ±100. The
    slope is Bayes's, $A$ is $|\mathrm{slope} \cdot s| \sqrt{E\,p(1-p)}$ with the mean by mpmath,
    and $B$ is $|\mathrm{slope} \cdot s|\, e^{-r^2/2} / 2$."""
    source = GaussianTask((-relative_half_gap * sd, relative_half_gap * sd), (sd, sd))
    problem = source, source.shift_means(shift), "displacement"
    slope, _ = compute_minimiser(*problem, 1)
    evidence.at_most("Error of the slope", abs(slope * sd / relative_half_gap / 2 - 1), 1e-9)
    expected = oracle.compute_translation_lengths(relative_half_gap * sd, sd, shift)
    error = abs(minimiser_lengths(*problem) - expected).max()
    evidence.at_most("Against the closed form", error, 1e-8 * expected.max() + 1e-12)


@displacement_line
def test_printed_line(evidence):
    r"""The notes' task at shift 4: the line at 101 times, and the lengths against mpmath. The same
    steps with 40 Gauss–Hermite nodes give the notes' digits."""
    source, shift = get_given_task(evidence), evidence.given["shift"]
    problem = source, source.shift_means(shift), "displacement"
    classifiers = np.array([compute_minimiser(*problem, tau) for tau in np.linspace(0, 1, 101)])
    slope, lengths = classifiers[0, 0], compute_lengths(*problem)
    expected = oracle.compute_translation_lengths(source.means[1], source.sds[1], shift)
    evidence.at_most("Against the closed form", abs(lengths / expected - 1).max(), 1e-9)
    assert lengths[B] == pytest.approx(2 * shift / math.e**2, rel=1e-9)

    z, weight = rule = oracle.build_hermite_rule(evidence.given["notes_hermite_nodes"])
    start, end = (oracle.compute_minimiser(*problem, tau, rule) for tau in (0, 1))
    p = expit(start[0] * (source.means[1] + source.sds[1] * z))
    hermite_variance = weight @ (p * (1 - p))
    hermite_length = start[0] * shift * np.sqrt(hermite_variance)

    evidence.printed("slope", slope, reproduced=start[0])
    evidence.printed(
        "bias_move", classifiers[-1, 1] - classifiers[0, 1], reproduced=end[1] - start[1]
    )
    line = np.linspace(classifiers[0], classifiers[-1], len(classifiers))
    evidence.printed("deviation_from_the_line", abs(classifiers - line).max())
    evidence.printed(
        "mean_variance", (lengths[A] / (slope * shift)) ** 2, reproduced=hermite_variance
    )
    evidence.printed("A", lengths[A], reproduced=hermite_length)
    evidence.printed("A_per_shift", lengths[A] / shift, reproduced=hermite_length / shift)
    evidence.printed("B_over_A", lengths[B] / lengths[A])


@displacement_line
def test_b_over_a_depends_on_the_task_and_not_on_the_shift(evidence):
    """The ratio is the same at each of the notes' shifts. It differs for classes at ±1, and for
    the displacement to the sharper target of their Remark 3."""
    source, narrow = get_given_task(evidence), GaussianTask((-1, 1))

    def compute_b_over_a(source, target):
        lengths = compute_lengths(source, target, "displacement")
        return lengths[B] / lengths[A]

    ratios = [
        compute_b_over_a(source, source.shift_means(shift)) for shift in evidence.given["shifts"]
    ]
    evidence.at_most("Range of B/A over the shifts", np.ptp(ratios), 1e-9)
    translated, sharper = narrow.shift_means(1), GaussianTask((-1, 1), (0.5, 0.5))
    quoted(
        evidence,
        "B/A for a translation of classes at ±1",
        compute_b_over_a(narrow, translated),
        "0.905",
    )
    quoted(evidence, "B/A towards the sharper target", compute_b_over_a(source, sharper), "0.734")


@mixture_flattens
@reduce_example_count(2)
@given(st.floats(0.01, 1000) | st.floats(0.01, 10), times)
@example(8.0, 1e-6)
def test_the_slope_is_minimal_halfway_and_falls_with_the_shift(evidence, shift, tau):
    r"""Shifts from 0.01 to 1,000 and any $\tau$. The slope lies between its value halfway and the
    source's, and is lower halfway at a larger shift. Both weights agree with scipy's root finder
    on a grid."""
    source = get_given_task(evidence)
    problem = source, source.shift_means(shift), "mixture"
    slope, bias = compute_minimiser(*problem, tau)
    source_slope, halfway_slope = (compute_minimiser(*problem, t)[0] for t in (0, 0.5))
    evidence.at_most("Halfway against any time", halfway_slope, slope * (1 + 1e-10))
    evidence.at_most("Any time against the source", slope, source_slope * (1 + 1e-10))
    larger_shift_slope = compute_minimiser(source, source.shift_means(1.1 * shift), "mixture", 0.5)[
        0
    ]
    assert 0 < larger_shift_slope < halfway_slope < source_slope
    error = oracle.compute_minimiser(*problem, tau, oracle.build_trapezoid_rule(161)) - (
        slope,
        bias,
    )
    evidence.at_most("Against the root finder", abs(error / (slope, 1 + abs(bias))).max(), 1e-7)


@mixture_flattens
@pytest.mark.auxiliary
def test_the_minimum_slope_falls_like_the_inverse_square(evidence):
    r"""A flat classifier's slope is 4 times the covariance of $x$ and $y$ over the variance of $x$,
    which gives $16/s^2$ halfway. From $s = 100$ to 200 the relative error falls at second order."""
    source = get_given_task(evidence)
    coarse, fine = (
        compute_minimiser(source, source.shift_means(s), "mixture", 0.5)[0] * s**2 / 16 - 1
        for s in (100, 200)
    )
    evidence.at_most("The order's distance from 2", abs(np.log2(abs(coarse / fine)) - 2), 0.01)


@mixture_flattens
def test_printed_slopes(evidence):
    r"""The minimum slope over 81 times, which are densest near both ends."""
    source, taus = get_given_task(evidence), (1 - np.cos(np.linspace(0, np.pi, 81))) / 2
    figure, axes = create_figure(size=(6, 3))
    for shift in 1, 2, 4, 8:
        slopes = [
            compute_minimiser(source, source.shift_means(shift), "mixture", tau)[0] for tau in taus
        ]
        axes.plot(taus, slopes, label=f"shift {shift}")
        if (name := f"least_slope_at_shift_{shift}") in evidence.claim.printed:
            evidence.printed(name, min(slopes))
    evidence.printed("first_slope", slopes[0])
    axes.set(xlabel="τ", ylabel="slope", ylim=0)
    axes.legend(frameon=False, loc="center left", bbox_to_anchor=(1, 0.5))
    evidence.figure("The mixture's slope. At large shifts most of its fall is at the ends.", figure)


@mixture_flattens
def test_b_over_a_rises_with_the_shift(evidence):
    """The notes' seven shifts, with each length confirmed by an independent integration. At the
    last, $A$ and $B$ disagree on whether the mixture or displacement is the longer."""
    source, shifts = get_given_task(evidence), evidence.given["shifts"]
    lengths = np.array(
        [verify_lengths(evidence, source, source.shift_means(s), "mixture") for s in shifts]
    )
    ratios = lengths[:, B] / lengths[:, A]
    assert (np.diff(ratios) > 0).all()
    last_ratios = compute_shift_ratios(source, shifts[-1])
    assert last_ratios[A] < 1 < last_ratios[B]
    evidence.printed("least_B_over_A", ratios.min())
    evidence.printed("greatest_B_over_A", ratios.max())
    evidence.table("$B/A$ by mixture.", ["shift", *map(str, shifts)], [["B/A", *ratios.round(4)]])


FAULTS = [
    Fault(
        "the chain rule loses the slope when the inputs move",
        claims=["displacement-line"],
        file="taskspace/toy/logistic.py",
        right="flux * expansion.variance * slope",
        wrong="flux * expansion.variance",
    ),
    Fault(
        "source and target exchange their shares of the mixture",
        claims=["mixture-flattens"],
        file="taskspace/toy/tasks.py",
        right="mass=weights.repeat(2) / 2",
        wrong="mass=weights[::-1].repeat(2) / 2",
        only="not b_over_a",
    ),
]
test_fault_is_caught = planting(FAULTS)
