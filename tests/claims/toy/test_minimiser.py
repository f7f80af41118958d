"""Checks that the minimiser's path has the same lengths in both directions."""

import numpy as np
import pytest
from hypothesis import example, given

from paperaudit.faults import Fault, planting
from taskspace.studies.plotting import create_figure
from taskspace.toy import GaussianTask, compute_minimiser_speeds, minimiser_lengths
from tests.claims.strategies import reduce_example_count
from tests.claims.toy.task_pairs import (
    INTERPOLATIONS,
    LENGTH_NAMES,
    UNEQUAL_VARIANCE_PAIR,
    get_notes_tasks,
    tasks,
    verify_lengths,
)
from tests.oracles import toy as oracle

pytestmark = pytest.mark.claim("minimiser-reversible")


wide_tasks = tasks(max_centre=8, max_separation=9.8, sd_range=(0.2, 3))


@pytest.mark.parametrize("interpolation", INTERPOLATIONS)
@reduce_example_count(20)
@given(wide_tasks, wide_tasks)
@example(GaussianTask((-2, 2)), GaussianTask((2, -2)))
@example(GaussianTask((0, 0)), GaussianTask((1, 3), (0.2, 3)))
@example(GaussianTask((-5, 5)), GaussianTask((7, 9), (0.2, 0.2)))
def test_both_directions_have_the_same_lengths(evidence, interpolation, source, target):
    """Random pairs with centres within ±8, standard deviations from 0.2 to 3, and classes from
    coincident to ten of them apart, in either order. The directions share no quadrature node."""
    forward = np.array(minimiser_lengths(source, target, interpolation))
    backward = np.array(minimiser_lengths(target, source, interpolation))
    tolerance = 1e-8 * forward.max() + 1e-12
    evidence.at_most("Forward against backward", abs(forward - backward).max(), tolerance)


@pytest.mark.parametrize("interpolation", INTERPOLATIONS)
@pytest.mark.auxiliary
def test_an_asymmetric_pair_matches_the_oracle(evidence, interpolation):
    """A pair with no symmetry, in each direction, against a path that scipy's root finder traces
    on a grid, with its velocity by finite differences."""
    for source, target in UNEQUAL_VARIANCE_PAIR, UNEQUAL_VARIANCE_PAIR[::-1]:
        verify_lengths(evidence, source, target, interpolation)


@pytest.mark.parametrize("interpolation", INTERPOLATIONS)
def test_printed_lengths(evidence, interpolation):
    """The notes' pair in both directions, against mpmath (displacement) or an independent
    integration (mixture). Chords of the path with 40 Gauss–Hermite nodes give the notes' digits."""
    source, target = get_notes_tasks(evidence)
    if interpolation == "displacement":
        factor = target.sds[1] / source.sds[1]
        expected = oracle.compute_rescaling_lengths(source.means[1], source.sds[1], factor)
    else:
        expected = oracle.compute_lengths(source, target, interpolation)
    forward = minimiser_lengths(source, target, interpolation)
    for lengths in forward, minimiser_lengths(target, source, interpolation):
        evidence.at_most("Relative difference", abs(lengths / expected - 1).max(), 1e-8)

    rule = oracle.build_hermite_rule(evidence.given["notes_hermite_nodes"])
    hermite_lengths = oracle.compute_polyline_lengths(source, target, interpolation, rule, 600)
    for name, length, reproduced in zip(LENGTH_NAMES, forward, hermite_lengths, strict=True):
        evidence.printed(f"{interpolation}_{name}", length, reproduced=reproduced)


def test_the_backward_path_has_the_forward_speeds_in_reverse(evidence):
    r"""The reason: the backward speed at $1 - \tau$ equals the forward speed at $\tau$."""
    source, target = get_notes_tasks(evidence)
    times = np.linspace(0, 1, 21)
    figure, panels = create_figure(1, 2, size=(8, 3), sharey=True)
    for axes, interpolation in zip(panels, INTERPOLATIONS, strict=True):
        forward = np.array(
            [compute_minimiser_speeds(source, target, interpolation, tau) for tau in times]
        )
        backward = np.array(
            [compute_minimiser_speeds(target, source, interpolation, 1 - tau) for tau in times]
        )
        evidence.at_most("Difference of the speeds", abs(forward - backward).max(), 1e-10)
        for k, name in enumerate(LENGTH_NAMES):
            axes.plot(times, forward[:, k], color=f"C{k}")
            axes.plot(times, backward[:, k], "o", color=f"C{k}", markersize=3)
            axes.annotate(name, (1, forward[-1, k]), (5, -3), textcoords="offset points")
        axes.set(title=interpolation, xlabel="position between source (0) and target (1)")
    panels[0].set(ylabel="speed", ylim=0)
    evidence.figure("Speeds forward (lines) and backward (dots); a length is an area.", figure)


FAULTS = [
    Fault(
        "the classes keep the source's spread while they slide",
        claims=["minimiser-reversible"],
        file="taskspace/toy/tasks.py",
        right="sd=weights @ sds,",
        wrong="sd=sds[0],",
        only="not mixture",
    ),
    Fault(
        "the mixture's path stops short of its target",
        claims=["minimiser-reversible"],
        file="taskspace/toy/minimiser.py",
        right="0.5, 8.0, 23.0, 62.0)",
        wrong="0.5, 8.0)",
        only="both_directions and mixture",
    ),
]
test_fault_is_caught = planting(FAULTS)
