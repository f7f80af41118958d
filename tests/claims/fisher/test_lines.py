"""Checks of straight lines in logits and in probabilities against the geodesic."""

import math

import numpy as np
import pytest
import torch
from hypothesis import example, given
from hypothesis import strategies as st

from paperaudit.faults import Fault, planting
from taskspace.fisher import (
    compute_curve_length,
    compute_probability_form,
    fisher_rao_distance,
    great_circle,
    softmax_form,
)
from taskspace.studies.plotting import create_figure
from tests.claims.fisher.strategies import logit_vectors
from tests.claims.fisher.tensors import build_line, to_tensor
from tests.claims.quoting import quoted
from tests.claims.strategies import reduce_example_count
from tests.oracles import fisher_lengths

lines_longer = pytest.mark.claim("straight-lines-longer")
nearly_geodesic = pytest.mark.claim("straight-lines-nearly-geodesic")

TOLERANCE = 1e-7
"""The absolute tolerance of a length. An endpoint with a probability near 0 allows little less."""
COUNTEREXAMPLE_LOGITS = to_tensor([0, -5, -20]), to_tensor([-20, -5, 0])


def compute_three_lengths(start, end):
    """Compute the lengths of the geodesic, the line in probabilities and the line in logits.

    `start` and `end` are vectors of logits.
    """
    p, q = start.softmax(-1), end.softmax(-1)
    return (
        float(fisher_rao_distance(p, q)),
        compute_curve_length(build_line(p, q), compute_probability_form, tolerance=TOLERANCE),
        compute_curve_length(build_line(start, end), softmax_form, tolerance=TOLERANCE),
    )


def logit_pairs(class_counts):
    """Generate two vectors of logits, with a length from the strategy `class_counts`."""
    return class_counts.flatmap(lambda n: st.tuples(logit_vectors(n, 20), logit_vectors(n, 20)))


@lines_longer
@reduce_example_count(4)
@given(logit_pairs(st.integers(2, 6)))
@example((to_tensor([0, 20]), to_tensor([20, -20])))
@example(COUNTEREXAMPLE_LOGITS)
def test_neither_line_is_shorter_than_the_geodesic(evidence, case):
    """Endpoints of 2 to 6 classes with logits up to ±20. The three lengths are ordered as in the
    notes' example, and with two classes they are equal."""
    distance, *line_lengths = compute_three_lengths(*case)
    evidence.at_most(
        "Geodesic as a share of the shorter line", distance, min(line_lengths) + TOLERANCE
    )
    evidence.at_most(
        "Line in probabilities over that in logits",
        line_lengths[0],
        line_lengths[1] + 2 * TOLERANCE,
    )
    if len(case[0]) == 2:
        evidence.at_most("Excess with two classes", max(line_lengths) - distance, TOLERANCE)


@lines_longer
def test_printed_lines(evidence):
    """The notes' example, by the engine and by scipy's adaptive quadrature."""
    p, q = (to_tensor(evidence.given[end]) for end in ("start", "end"))
    distance, probability_length, logit_length = compute_three_lengths(p.log(), q.log())
    assert distance < probability_length < logit_length
    errors = [
        probability_length - fisher_lengths.compute_probability_line_length(p.numpy(), q.numpy()),
        logit_length
        - fisher_lengths.compute_polynomial_length([p.log().numpy(), (q / p).log().numpy()]),
    ]
    evidence.at_most("Against scipy", np.abs(errors).max(), TOLERANCE)
    evidence.printed("length_of_the_probability_line", probability_length)
    evidence.printed("percent_excess_of_the_logit_line", 100 * (logit_length / distance - 1))


@nearly_geodesic
@pytest.mark.counterexample
def test_a_line_in_logits_can_be_much_longer_than_the_geodesic(evidence):
    r"""The counterexample, also by scipy's quadrature. With its logits ten times as large, the line
    runs along two edges of the simplex, each of length $\pi$."""
    start, end = COUNTEREXAMPLE_LOGITS
    distance, _, logit_length = compute_three_lengths(start, end)
    reference = fisher_lengths.compute_polynomial_length([start.numpy(), (end - start).numpy()])
    evidence.at_most("Against scipy", abs(logit_length - reference), TOLERANCE)
    quoted(evidence, "line in logits over the geodesic", logit_length / distance, "1.82")
    first, halfway, last = build_line(start, end)(to_tensor([0, 0.5, 1])).softmax(-1)[:, 1].tolist()
    assert max(first, last) < 0.01
    quoted(evidence, "probability of the middle class halfway", halfway, "0.99")
    assert compute_curve_length(build_line(10 * start, 10 * end), softmax_form) == pytest.approx(
        2 * math.pi
    )

    figure, panels = create_figure(1, 2, size=(7, 3.4))
    examples = {
        "the notes' example": to_tensor([[18, 1, 1], [1, 1, 18]]).log(),
        "ours": COUNTEREXAMPLE_LOGITS,
    }
    for axes, (title, logits) in zip(panels, examples.items(), strict=True):
        plot_curves(axes, *logits)
        axes.set_title(title)
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=3)
    evidence.figure("Three curves between two predictions. Each corner is one class.", figure)


def plot_curves(axes, start, end):
    """Plot the three curves between the logits `start` and `end` on the simplex."""
    p, q, t = start.softmax(-1), end.softmax(-1), torch.linspace(0, 1, 100, dtype=torch.float64)
    corners = to_tensor([[0, 0], [0.5, math.sqrt(0.75)], [1, 0]])
    axes.fill(*corners.T, color="0.93")
    axes.plot(*(great_circle(p, q, t) @ corners).T, label="geodesic")
    axes.plot(*(build_line(p, q)(t) @ corners).T, ":", label="line in probabilities")
    axes.plot(*(build_line(start, end)(t).softmax(-1) @ corners).T, "--", label="line in logits")
    axes.set_aspect("equal")
    axes.set_axis_off()


def compute_max_length_ratio(log_factor):
    """Bound line length / distance, if no log probability changes by more than `log_factor`.

    Both squared line lengths are at most Σ (p − q) log(p/q), by Cauchy–Schwarz. The squared
    distance is at least 4 Σ (√p − √q)². The result is the root of the maximum ratio of their terms.
    """
    quarter = max(log_factor / 4, 1e-100)
    return math.sqrt(quarter / math.tanh(quarter))


@nearly_geodesic
@reduce_example_count(4)
@given(logit_pairs(st.just(3) | st.integers(3, 6)), st.floats(0, 1) | st.just(1.0))
@example((to_tensor([0, -2, -3]), to_tensor([0, -3, -2])), 0.5)
def test_lines_are_nearly_geodesic_where_probabilities_change_little(evidence, case, fraction):
    r"""The repair, for 3 to 6 classes, logits up to ±20, and endpoints from equal to far apart:
    both lines obey the bound in $r$, and the line in probabilities also $\pi / \sqrt{8}$."""
    start, end = case[0], torch.lerp(*case, fraction)
    distance, probability_length, logit_length = compute_three_lengths(start, end)
    bound = compute_max_length_ratio(
        float((start.log_softmax(-1) - end.log_softmax(-1)).abs().max())
    )
    excess = max(probability_length, logit_length) - distance
    evidence.at_most("Excess of the longer line", excess, (bound - 1) * distance + TOLERANCE)
    limit = (math.pi / math.sqrt(8) - 1) * distance + TOLERANCE
    evidence.at_most("Excess of the line in probabilities", probability_length - distance, limit)


@nearly_geodesic
@pytest.mark.auxiliary
def test_the_bound_for_probabilities_is_approached(evidence):
    r"""A mass $m$ moves between two rare classes. The line's ratio to the geodesic rises to $\pi /
    \sqrt{8}$, at first order in $m$."""
    masses, limit = np.logspace(-3, -1.5, 4), math.pi / math.sqrt(8)
    ratios = []
    for m in masses:
        p, q = to_tensor([m, 0, 1 - m]), to_tensor([0, m, 1 - m])
        length = compute_curve_length(
            build_line(p, q), compute_probability_form, tolerance=TOLERANCE
        )
        ratios.append(length / float(fisher_rao_distance(p, q)))
    assert max(ratios) < limit
    order = np.polyfit(np.log(masses), np.log(limit - np.array(ratios)), 1)[0]
    evidence.at_most("Distance from first order", abs(order - 1), 0.01)
    evidence.value("largest excess found for probabilities, in percent", 100 * (max(ratios) - 1))


@nearly_geodesic
def test_a_factor_of_two_adds_under_half_a_percent_of_length(evidence):
    """From (1/2, 1/4, 1/4) to (1/4, 1/4, 1/2), both lines exceed the geodesic, by under 0.5%."""
    distance, *line_lengths = compute_three_lengths(*to_tensor([[2, 1, 1], [1, 1, 2]]).log())
    bound = compute_max_length_ratio(math.log(2))
    assert distance < min(line_lengths) <= max(line_lengths) < bound * distance < 1.005 * distance
    evidence.value("bound for a factor of 2, in percent", 100 * (bound - 1))


FAULTS = [
    Fault(
        "a curve's energy stands for its length",
        claims=["straight-lines-longer", "straight-lines-nearly-geodesic"],
        file="taskspace/fisher/curves.py",
        right="squared_speeds.sqrt().cpu()",
        wrong="squared_speeds.cpu()",
    ),
]
test_fault_is_caught = planting(FAULTS)
