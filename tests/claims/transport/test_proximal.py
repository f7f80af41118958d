"""Checks of the proximal step of Eq. 12a against the entropic plan of Eq. 6, on 2 × 2 plans."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy.optimize import brentq

from paperaudit.faults import Fault, planting
from taskspace.transport import entropic_plan
from tests.claims.quoting import quoted
from tests.claims.strategies import bounded_floats, reduce_example_count

pytestmark = pytest.mark.claim("proximal-step")


FEASIBLE_DIRECTION = np.array([[1, -1], [-1, 1]])
"""The only direction in which a 2 × 2 plan can change and keep its marginals."""


def compute_step_bounds(plan):
    """Compute the range of step sizes along `FEASIBLE_DIRECTION` that keep `plan` ≥ 0."""
    return -plan.diagonal().min(), min(plan[0, 1], plan[1, 0])


def compute_proximal_step(previous, cost, epsilon, weight):
    """Solve Eq. 12a for a 2 × 2 plan, by finding the zero of its directional derivative."""

    def compute_derivative(step_size):
        plan = np.maximum(previous + step_size * FEASIBLE_DIRECTION, 1e-300)
        gradient = cost + epsilon * np.log(plan) + 2 * weight * (plan - previous)
        return np.vdot(FEASIBLE_DIRECTION, gradient)

    step_size = brentq(compute_derivative, *compute_step_bounds(previous), xtol=1e-15)
    return previous + step_size * FEASIBLE_DIRECTION


@reduce_example_count(2)
@given(
    arrays(float, 3, elements=st.floats(0.1, 0.9)),
    arrays(float, (2, 2), elements=bounded_floats(2)),
    st.floats(0.5, 10),
    st.floats(0.01, 10),
)
def test_only_eq_6s_plan_is_a_fixed_point(evidence, fractions, cost, epsilon, weight):
    r"""Two points a side with masses from 0.1 to 0.9, costs within ±2, $\epsilon$ from 0.5 to 10
    and $\lambda$ from 0.01 to 10. The step, found by Brent's method, is the entropic plan of the
    cost $C + 2\lambda(\Gamma^k - \Gamma^{k-1})$. Eq. 6's plan is a fixed point, and any other
    plan moves towards it without reaching it."""
    *masses, (upper_weight, lower_weight) = np.column_stack([fractions, 1 - fractions])
    independent = np.outer(*masses)
    step_size = np.dot(compute_step_bounds(independent), (lower_weight, upper_weight))
    previous = independent + step_size * FEASIBLE_DIRECTION
    entropic = entropic_plan(*masses, cost, epsilon)
    proximal = compute_proximal_step(previous, cost, epsilon, weight)
    adjusted = entropic_plan(*masses, cost + 2 * weight * (proximal - previous), epsilon)
    evidence.at_most("Against the adjusted cost's plan", abs(proximal - adjusted).max(), 1e-11)
    fixed_point = compute_proximal_step(entropic, cost, epsilon, weight)
    evidence.at_most("Change of Eq. 6's plan", abs(fixed_point - entropic).max(), 1e-11)
    proximal_change, entropic_change = (proximal - previous)[0, 0], (entropic - previous)[0, 0]
    assert abs(entropic_change) < 1e-9 or 0 < proximal_change / entropic_change < 1


def test_the_step_is_not_sinkhorns_plan(evidence):
    r"""From {0, 1} to itself with $\epsilon = \lambda = 1$, starting at independent pairs."""
    cost = 1 - np.eye(2)
    proximal = compute_proximal_step(np.full((2, 2), 0.25), cost, 1, 1)
    for name, plan, quoted_text in (
        ("12a", proximal, "0.337"),
        ("6", entropic_plan([1, 1], [1, 1], cost, 1), "0.269"),
    ):
        quoted(evidence, f"mass sent crosswise by Eq. {name}", np.vdot(plan, cost), quoted_text)


FAULTS = [
    Fault(
        "the entropy has half its weight",
        claims=["proximal-step"],
        file="taskspace/transport/entropic.py",
        right="-slack / epsilon",
        wrong="-2 * slack / epsilon",
    ),
]
test_fault_is_caught = planting(FAULTS)
