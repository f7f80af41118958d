"""The minimiser's path at extreme scales, and invalid tasks."""

import math

import pytest

from taskspace.errors import InputError
from taskspace.toy import GaussianTask, compute_minimiser, minimiser_lengths
from tests.oracles import toy as oracle


@pytest.mark.parametrize(("origin", "unit"), [(0, 1), (1e9, 1), (0, 1e-6), (0, 1e6)])
def test_a_translation_has_a_closed_form_in_any_coordinates(origin, unit):
    source, target = (
        GaussianTask((origin + (shift - 2) * unit, origin + (shift + 2) * unit), (unit, unit))
        for shift in (0, 4)
    )
    assert minimiser_lengths(source, target, "displacement").b == pytest.approx(8 / math.e**2, 1e-9)
    expected = 4 / unit, -4 * origin / unit - 8
    assert compute_minimiser(source, target, "displacement", 0.5) == pytest.approx(
        expected, rel=1e-9
    )


@pytest.mark.parametrize("half_gap", [0.01, 1, 5])
def test_a_rescaling_matches_mpmath_from_overlapping_to_saturated_classes(half_gap):
    source, target = (GaussianTask((-half_gap * s, half_gap * s), (s, s)) for s in (1, 8))
    lengths = minimiser_lengths(source, target, "displacement")
    assert lengths == pytest.approx(
        oracle.compute_rescaling_lengths(half_gap, 1, 8), rel=1e-8, abs=0
    )


def test_a_mixture_that_moves_fast_near_its_ends_matches_the_sum_of_chords():
    source, target = GaussianTask((-2, 2)), GaussianTask((6, 10))
    expected = oracle.compute_polyline_lengths(
        source, target, "mixture", oracle.build_trapezoid_rule(1001), 1500
    )
    assert minimiser_lengths(source, target, "mixture") == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("factor", [1e-12, 1e12])
def test_a_displacement_that_moves_fast_near_either_end_matches_mpmath(factor):
    source, target = (GaussianTask((-2 * s, 2 * s), (s, s)) for s in (1, factor))
    lengths = minimiser_lengths(source, target, "displacement")
    assert lengths == pytest.approx(oracle.compute_rescaling_lengths(2, 1, factor), rel=1e-8)


TASK = GaussianTask((0, 1))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: GaussianTask((0, 1), (1, 0)), "positive"),
        (lambda: GaussianTask((0, math.nan)), "finite"),
        (lambda: GaussianTask((0, 11)), "apart"),
        (lambda: TASK.shift_means(math.inf), "finite"),
        (lambda: minimiser_lengths(TASK, TASK, "mixup"), "'mixup'"),
        (lambda: compute_minimiser(TASK, TASK, "mixup", 0), "'mixup'"),
        (lambda: compute_minimiser(TASK, TASK, "mixture", 2), "between 0 and 1"),
    ],
)
def test_invalid_input_raises(call, message):
    with pytest.raises(InputError, match=message):
        call()
