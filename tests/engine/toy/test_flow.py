"""The toy's gradient flow and ground cost: edge cases, convergence failures and invalid input."""

import math

import numpy as np
import pytest

from taskspace.errors import ConvergenceError, InputError
from taskspace.toy import flow as flow_module
from taskspace.toy.flow import gradient_flow
from taskspace.toy.ground_cost import compute_endpoint_distance, compute_ground_cost
from taskspace.toy.tasks import GaussianTask
from tests.oracles.flow import ReferenceFlow, compute_discrete_ground_cost

PAIR = GaussianTask((-1.5, 0.5), (1.2, 0.7)), GaussianTask((0, 3), (0.8, 1.5))


@pytest.mark.parametrize(("target", "kappa"), [(PAIR[0], 100), (PAIR[1], 0)])
def test_the_lengths_are_zero_for_equal_tasks_or_zero_kappa(target, kappa):
    assert max(gradient_flow(PAIR[0], target, "mixture", kappa).lengths) < 1e-12


def test_the_worst_excess_loss_of_a_mixture_matches_the_oracle():
    flow, reference_flow = (
        solve(*PAIR, "mixture", 100) for solve in (gradient_flow, ReferenceFlow)
    )
    assert flow.compute_worst_excess_loss() == pytest.approx(
        reference_flow.compute_worst_excess_loss(), rel=1e-6
    )


def test_the_ground_cost_of_a_flow_matches_the_oracle():
    flow = gradient_flow(*PAIR, "displacement", 100)
    expected = compute_discrete_ground_cost(
        lambda times: np.transpose([flow.compute_classifier(t) for t in times]), -1, 2, 4000
    )
    assert compute_ground_cost(
        flow.compute_classifier, flow.compute_velocity, -1, 2
    ) == pytest.approx(expected, rel=1e-5)


def test_a_flow_that_exceeds_the_evaluation_limit_raises(monkeypatch):
    monkeypatch.setattr(flow_module, "_MAX_EVALUATIONS", 20)
    with pytest.raises(ConvergenceError, match="in 20 evaluations"):
        gradient_flow(*PAIR, "mixture", 100)


def get_constant_classifier(tau):
    return np.array([1.0, 0.0])


def test_the_ground_cost_of_a_rapidly_oscillating_curve_raises():
    with pytest.raises(ConvergenceError, match="did not converge"):
        compute_ground_cost(
            get_constant_classifier, lambda tau: np.array([0, math.sin(1e6 * tau)]), 0, 1
        )


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: gradient_flow(*PAIR, "mixture", -1), "kappa"),
        (lambda: gradient_flow(*PAIR, "mixture", math.inf), "kappa"),
        (lambda: gradient_flow(*PAIR, "mixture", math.nan), "kappa"),
        (lambda: gradient_flow(*PAIR, "mixup", 1), "'mixup'"),
        (lambda: gradient_flow(*PAIR, "mixture", 1, directions=[0, 1]), "directions"),
        (lambda: gradient_flow(*PAIR, "mixture", 1, directions=[(0, math.nan)]), "directions"),
        (lambda: gradient_flow(*PAIR, "mixture", 1).compute_excess_loss(2), "between 0 and 1"),
        (
            lambda: compute_ground_cost(
                get_constant_classifier, get_constant_classifier, 0, math.nan
            ),
            "finite",
        ),
        (lambda: compute_endpoint_distance(get_constant_classifier, math.inf, 0), "finite"),
    ],
)
def test_invalid_input_raises(call, message):
    with pytest.raises(InputError, match=message):
        call()
