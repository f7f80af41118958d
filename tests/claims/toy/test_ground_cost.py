"""Checks of whether Eq. 12b's ground cost is the Fisher–Rao distance between the endpoints."""

import math
from functools import partial

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from paperaudit.faults import Fault, planting
from taskspace.toy.ground_cost import compute_endpoint_distance, compute_ground_cost
from taskspace.toy.minimiser import compute_minimiser, minimiser_lengths
from taskspace.toy.tasks import GaussianTask
from tests.claims.quoting import quoted
from tests.claims.strategies import bounded_floats, reduce_example_count
from tests.claims.toy.flow_cases import build_quadratic_path, classifiers
from tests.oracles import flow as oracle
from tests.oracles.toy import build_trapezoid_rule

ground_cost_endpoint = pytest.mark.claim("ground-cost-endpoint")


def build_tracking_path(slope, shift):
    """Build the path whose logit stays constant at an input that moves by `shift`."""
    return build_quadratic_path((slope, 0), (slope, -slope * shift))


@ground_cost_endpoint
@pytest.mark.counterexample
def test_printed_example(evidence):
    r"""The notes' tracking model, also by the closed form $a s \sqrt{p(1-p)}$."""
    slope, shift, x = (evidence.given[name] for name in ("slope", "shift", "source_input"))
    classifier, velocity = build_tracking_path(slope, shift)
    cost = compute_ground_cost(classifier, velocity, x, x + shift)
    assert cost == pytest.approx(slope * shift / (2 * math.cosh(slope * x / 2)), rel=1e-9)
    evidence.printed("endpoint_distance", compute_endpoint_distance(classifier, x, x + shift))
    evidence.printed("ground_cost", cost)
    evidence.printed("ground_cost_in_the_summary", cost)


@ground_cost_endpoint
@pytest.mark.counterexample
def test_a_constant_classifier_has_zero_cost(evidence):
    r"""The converse: the classifier $\sigma(x)$ is fixed while the input goes from −2 to 2."""
    classifier, velocity = build_quadratic_path((1, 0), (1, 0))
    distance = compute_endpoint_distance(classifier, -2, 2)
    quoted(evidence, "end-point distance at rest", distance, "1.732")
    assert compute_ground_cost(classifier, velocity, -2, 2) == 0
    assert distance == pytest.approx(2 * math.acos(1 / math.cosh(1)), rel=1e-12)


@ground_cost_endpoint
@pytest.mark.counterexample
@reduce_example_count(4)
@given(st.floats(0.01, 5), st.floats(0.01, 100), bounded_floats(5))
def test_every_tracking_model_is_a_counterexample(evidence, slope, shift, x):
    """Slopes from 0.01 to 5, shifts from 0.01 to 100 and inputs within ±5: the distance is zero,
    and the cost is its positive closed form."""
    classifier, velocity = build_tracking_path(slope, shift)
    closed_form = slope * shift / (2 * math.cosh(slope * x / 2))
    error = abs(compute_ground_cost(classifier, velocity, x, x + shift) / closed_form - 1)
    evidence.at_most("Cost against the closed form", error, 1e-9)
    evidence.at_most(
        "End-point distance", compute_endpoint_distance(classifier, x, x + shift), 1e-12
    )


@ground_cost_endpoint
@pytest.mark.auxiliary
@reduce_example_count(4)
@given(classifiers(5), classifiers(5), classifiers(5), bounded_floats(5), bounded_floats(5))
@example((5, 0), (-5, 0), (5, -5), -5, 5)
def test_both_quantities_match_their_definitions(
    evidence, start, end, offset, source_input, target_input
):
    """Quadratic weight paths and moving inputs, with all coefficients within ±5, against 40,000
    steps that are each measured on the sphere of predictions."""
    classifier, velocity = build_quadratic_path(start, end, offset)
    discrete_cost = oracle.compute_discrete_ground_cost(
        classifier, source_input, target_input, 40_000
    )
    error = abs(
        compute_ground_cost(classifier, velocity, source_input, target_input) - discrete_cost
    )
    evidence.at_most("Cost against the sum of steps", error, 1e-5 * discrete_cost + 1e-7)
    arc_length = oracle.compute_arc_length(
        np.dot(start, (source_input, 1)), np.dot(end, (target_input, 1))
    )
    error = abs(compute_endpoint_distance(classifier, source_input, target_input) - arc_length)
    evidence.at_most("Distance against the angle", error, 1e-12)


@ground_cost_endpoint
@pytest.mark.auxiliary
@reduce_example_count(4)
@given(classifiers(10), classifiers(10), classifiers(10), bounded_floats(10))
def test_both_agree_at_a_fixed_input_with_a_monotone_logit(evidence, start, end, offset, x):
    """The repair, for weights and inputs within ±10: equality on a straight weight path, and a cost
    at least as large on a quadratic one."""
    straight, curved = build_quadratic_path(start, end), build_quadratic_path(start, end, offset)
    distance = compute_endpoint_distance(straight[0], x, x)
    error = abs(compute_ground_cost(*straight, x, x) - distance)
    evidence.at_most("Straight path against the distance", error, 1e-8 * distance + 1e-11)
    cost = compute_ground_cost(*curved, x, x)
    evidence.at_most("Distance against a quadratic path", distance, cost * (1 + 1e-8) + 1e-11)


@ground_cost_endpoint
@pytest.mark.counterexample
def test_a_translated_task_has_end_point_distance_zero(evidence):
    """The toy's classes at ±2 move by 4, with the classifier at its optimum. Over the matched pairs
    of a class, every end-point distance vanishes, and the mean cost is $B = 8/e^2$."""
    shift = evidence.given["shift"]
    pair = GaussianTask((-2, 2)), GaussianTask((shift - 2, shift + 2))
    classifier, velocity = build_quadratic_path(
        *(compute_minimiser(*pair, "displacement", tau) for tau in (0, 1))
    )
    z, mass = build_trapezoid_rule(73)
    distances = [compute_endpoint_distance(classifier, x, x + shift) for x in 2 + z]
    mean_cost = mass @ [compute_ground_cost(classifier, velocity, x, x + shift) for x in 2 + z]
    evidence.at_most("End-point distance", max(distances), 1e-10)
    evidence.value("mean cost of the translation", mean_cost)
    for length in 8 / math.e**2, minimiser_lengths(*pair, "displacement").b:
        evidence.at_most("Mean cost against B", abs(mean_cost / length - 1), 1e-7)


build_fault = partial(Fault, claims=["ground-cost-endpoint"], file="taskspace/toy/ground_cost.py")

FAULTS = [
    build_fault(
        "the input stays at the source",
        right="((1 - tau) * source_input + tau * target_input)",
        wrong="source_input",
    ),
    build_fault(
        "the sphere of predictions has radius 1",
        right="2 * math.atan(",
        wrong="math.atan(",
    ),
]
test_fault_is_caught = planting(FAULTS)
