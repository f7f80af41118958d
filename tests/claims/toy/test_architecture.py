"""Checks of whether the length of a path depends on the architecture of the model."""

import math

import numpy as np
import pytest
import torch
from hypothesis import example, given
from hypothesis import strategies as st
from torch import nn

from paperaudit.faults import Fault, planting
from taskspace.fisher import path_lengths
from taskspace.toy.flow import gradient_flow
from taskspace.toy.ground_cost import compute_endpoint_distance, compute_ground_cost
from taskspace.toy.tasks import GaussianTask
from tests.claims.quoting import quoted
from tests.claims.strategies import bounded_floats, reduce_example_count
from tests.claims.toy import one_input
from tests.claims.toy.flow_cases import (
    build_quadratic_path,
    classifiers,
    compare_with_oracle,
    interpolations,
)
from tests.claims.toy.task_pairs import get_notes_tasks, tasks
from tests.oracles.flow import ReferenceFlow
from tests.oracles.one_input import compute_exact_minimiser_length

architecture_independent = pytest.mark.claim("architecture-independent")

SLOPE_AND_BIAS = [(1, 0), (0, 1)]
MODELS = {
    "slope and bias": SLOPE_AND_BIAS,
    "two copies of each, added": 2 * SLOPE_AND_BIAS,
    "bias alone": SLOPE_AND_BIAS[1:],
    "slope alone": SLOPE_AND_BIAS[:1],
}


def build_linear_state(slope, bias):
    """Build the state dict of `nn.Linear(1, 2)` with the logits (0, slope·x + bias)."""
    return {"weight": torch.tensor([[0], [slope]]), "bias": torch.tensor([0, bias])}


def build_network_state(slope, bias, scales):
    """Build the state dict of a ReLU network with the same logit z.

    Each c in `scales` gives a pair of hidden units, with z = (relu(cz) − relu(−cz)) / c.
    """
    gains = torch.tensor(np.r_[scales, -scales])
    return {
        "0.weight": gains[:, None] * slope,
        "0.bias": gains * bias,
        "2.weight": torch.stack([0 * gains, 1 / gains / len(scales)]),
    }


@architecture_independent
@reduce_example_count(10)
@given(
    st.tuples(classifiers(3), classifiers(3), classifiers(3)),
    st.lists(bounded_floats(3), min_size=1, max_size=8),
    st.lists(bounded_floats(3), min_size=1, max_size=32),
)
def test_one_curve_of_predictions_has_one_length(evidence, path, inputs, log_scales):
    """A quadratic path in 16 steps, for logistic regression and for a ReLU network of 2 to 64
    hidden units whose scales change up to a thousandfold along it: $A$, $B$ and TV are the same."""
    classifier, times = build_quadratic_path(*path)[0], np.linspace(0, 1, 17)
    x, labels = torch.tensor(inputs).double()[:, None], torch.arange(len(inputs)) % 2
    width = 2 * len(log_scales)
    network = nn.Sequential(nn.Linear(1, width), nn.ReLU(), nn.Linear(width, 2, bias=False))
    models = [
        (nn.Linear(1, 2), [build_linear_state(*classifier(t)) for t in times]),
        (
            network,
            [build_network_state(*classifier(t), 10 ** (t * np.array(log_scales))) for t in times],
        ),
    ]
    linear, relu = (path_lengths(m.double(), states, x, labels=labels) for m, states in models)
    for linear_length, network_length in (
        (linear.a, relu.a),
        (linear.b, relu.b),
        (linear.tv, relu.tv),
    ):
        evidence.at_most(
            "Difference of the lengths",
            abs(linear_length - network_length),
            1e-10 * linear_length + 1e-12,
        )


@architecture_independent
@pytest.mark.auxiliary
@reduce_example_count(20)
@given(
    tasks(max_centre=2, max_separation=4),
    tasks(max_centre=2, max_separation=4),
    interpolations,
    st.floats(-1, 1),
    st.lists(classifiers(2), min_size=1, max_size=6),
)
@example(GaussianTask((-2, 2)), GaussianTask((0, 1)), "mixture", 0, [(1, 2), (0, -1), (1, 0)])
@example(  # The bias changes direction very near the edge of a quadrature panel.
    GaussianTask((2.006969451904297, -3.124156951904297), (0.83203125, 1.865234375)),
    GaussianTask((-0.810546875, 0.810546875), (1.0, 0.62109375)),
    "displacement",
    0,
    [(0, 1.1875), (0, 2)],
)
def test_the_flow_matches_the_oracle_for_any_weights(
    evidence, source, target, interpolation, log_kappa, directions
):
    r"""Models of one to six weights, each adding its own multiples (within ±2) to the slope and the
    bias, on random pairs with $\kappa$ from 0.1 to 10. The oracle trains each weight."""
    problem = source, target, interpolation, 10**log_kappa
    flow, reference_flow = (
        solve(*problem, directions=directions) for solve in (gradient_flow, ReferenceFlow)
    )
    compare_with_oracle(evidence, flow, reference_flow)


@architecture_independent
@pytest.mark.counterexample
def test_two_models_that_fit_every_task_have_different_lengths(evidence):
    """The counterexample, in 100 steps under two plans. The slope's length is an integral in
    mpmath, and the bias's is the arc from a probability of 2/3 to 4/5."""
    arc_length = 2 * (math.asin(math.sqrt(4 / 5)) - math.asin(math.sqrt(2 / 3)))
    for name, power, expected, quoted_text in (
        ("slope", 1, compute_exact_minimiser_length(), "0.024"),
        ("bias", 0, arc_length, "0.304"),
    ):
        quoted(evidence, f"B with a {name} alone", expected, quoted_text)
        for plan in one_input.PLANS:
            length = one_input.measure_minimiser_length(
                one_input.build_displacement_path(plan), power=power
            )
            evidence.at_most("Relative difference", abs(length / expected - 1), 1e-3)


@architecture_independent
@pytest.mark.counterexample
def test_training_gives_each_model_a_different_path(evidence):
    """Four models start from one classifier on the translated task. Doubling the weights lengthens
    the path at one speed and shortens it at another; the bias alone has a shorter one than both."""
    pair, kappas = get_notes_tasks(evidence), (1, 30, 1000)
    lengths_by_model = {}
    for name, directions in MODELS.items():
        problems = [(*pair, "displacement", kappa) for kappa in kappas]
        flows = [gradient_flow(*problem, directions=directions) for problem in problems]
        compare_with_oracle(evidence, flows[0], ReferenceFlow(*problems[0], directions=directions))
        lengths_by_model[name] = [flow.lengths.b for flow in flows]
    slope_and_bias, doubled, bias_alone, _ = lengths_by_model.values()
    quoted(evidence, "B at κ = 1", slope_and_bias[0], "0.0316")
    quoted(evidence, "B at κ = 1 with two copies of each weight", doubled[0], "0.0688")
    assert bias_alone[1] < doubled[1] < slope_and_bias[1]
    evidence.table(
        "The length $B$ of the translated task, by the weights that are trained.",
        ["weights", *(f"κ = {kappa}" for kappa in kappas)],
        [[name, *(f"{length:.4f}" for length in row)] for name, row in lengths_by_model.items()],
    )


@architecture_independent
@pytest.mark.auxiliary
def test_a_one_weight_model_has_a_longer_path_than_the_geodesic(evidence):
    r"""The model $\sigma(\theta x + 8\theta(1 - \theta))$ has one weight, and so one path from
    $\theta = 0$ to 1. At each of 41 inputs within ±10 that path is no shorter than the geodesic,
    which the model with a free slope and bias attains. At $x = 0$ it is 1.732 against 0."""
    one_weight_path = build_quadratic_path((0, 0), (1, 0), (0, 2))
    straight_path = build_quadratic_path((0, 0), (1, 0))
    for x in np.linspace(-10, 10, 41):
        geodesic = compute_endpoint_distance(one_weight_path[0], x, x)
        assert compute_ground_cost(*straight_path, x, x) == pytest.approx(geodesic, rel=1e-8)
        cost = compute_ground_cost(*one_weight_path, x, x)
        evidence.at_most("Geodesic against the one-weight path", geodesic, cost + 1e-8)
    cost_at_zero = compute_ground_cost(*one_weight_path, 0, 0)
    evidence.value("the thin model's way at x = 0", cost_at_zero)
    assert cost_at_zero == pytest.approx(2 * math.atan(math.sinh(1)), rel=1e-8)


FAULTS = [
    Fault(
        "the learning rate is divided among the weights",
        claims=["architecture-independent"],
        file="taskspace/toy/flow.py",
        right="kappa * rows.T @ rows",
        wrong="kappa * rows.T @ rows * 2 / len(rows)",
        only="any_weights",
    ),
]
test_fault_is_caught = planting(FAULTS)
