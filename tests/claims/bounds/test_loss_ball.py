"""Checks of the Rademacher complexity of the loss ball Ω."""

import math
from fractions import Fraction
from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from paperaudit.faults import Fault, planting
from taskspace.bounds import (
    FiniteClass,
    compute_independent_error_rademacher,
    compute_loss_distances,
    select_loss_ball,
)
from taskspace.studies.plotting import create_figure
from tests.claims.bounds.strategies import unit_losses
from tests.claims.strategies import probability_vectors, reduce_example_count
from tests.oracles import samples as oracle

pytestmark = pytest.mark.claim("omega-complexity")


BASE = 4
"""The counterexample's weights are powers of `BASE`, and its increment is 1 / `BASE`."""


def compute_loss(weight, x):
    """Return the counterexample's loss: 1 if `weight` · `x` mod 1 lies in (0, 1 / `BASE`)."""
    return int(0 < weight * x % 1 < Fraction(1, BASE))


@st.composite
def loss_balls(draw, max_outcomes):
    """Generate a class with losses in [0, 1], a centre, and a radius that reaches a predictor."""
    shape = draw(st.integers(2, 6)), draw(st.integers(2, max_outcomes))
    losses = draw(unit_losses(shape))
    family = FiniteClass(losses, draw(probability_vectors(shape[1])))
    centre_index, next_index = (draw(st.integers(0, shape[0] - 1)) for _ in range(2))
    return family, centre_index, compute_loss_distances(family, centre_index)[next_index]


@reduce_example_count(2)
@pytest.mark.auxiliary
@given(loss_balls(3), st.integers(1, 4))
def test_the_ball_obeys_the_first_inequality(evidence, case, sample_size):
    r"""Up to 6 predictors on up to 3 outcomes, with every sequence of $N \le 4$ samples enumerated.
    $\Omega$ has the members that its definition requires, and obeys the first inequality."""
    family, centre_index, radius = case
    ball, probabilities = select_loss_ball(family, centre_index, radius), family.probabilities
    for row in family.losses:
        distance = math.fsum(probabilities * abs(row - family.losses[centre_index]))
        if abs(distance - radius) > 1e-14:
            assert (row.tolist() in ball.losses.tolist()) == (distance < radius)

    differences = abs(ball.losses - family.losses[centre_index])
    expected_maximum = sum(
        probability * differences[:, sequence].mean(1).max()
        for sequence, probability in oracle.iterate_sequences(probabilities, sample_size)
    )
    evidence.at_most(
        "Complexity against its limit", ball.rademacher(sample_size), expected_maximum + 1e-14
    )


@reduce_example_count(2)
@given(loss_balls(2), st.integers(1, 30))
def test_a_finite_ball_has_vanishing_complexity(evidence, case, sample_size):
    r"""The repair. For $H \le 6$ predictors on 2 outcomes and $N \le 30$, the exact complexity is
    below Massart's $\sqrt{2 \ln H / N}$ times half the range of the losses, which tends to 0."""
    ball = select_loss_ball(*case)
    limit = math.sqrt(2 * math.log(len(ball.losses)) / sample_size) / 2
    evidence.at_most(
        "Complexity against Massart's bound", ball.rademacher(sample_size), limit + 1e-13
    )


@pytest.mark.auxiliary
def test_complexity_exceeds_the_radius_for_one_sample():
    """Three equally likely outcomes, a weight with no loss, and three that each err on one."""
    family = FiniteClass(np.eye(4, 3, -1), [1 / 3] * 3)
    assert compute_loss_distances(family, 0) == pytest.approx([0, 1 / 3, 1 / 3, 1 / 3])
    assert select_loss_ball(family, 0, 1 / 3).rademacher(1) == pytest.approx(1 / 2)


@pytest.mark.auxiliary
def test_the_counterexample_has_independent_errors(evidence):
    r"""The weights 0, 1, 4 and 16, on the 64 intervals on which their losses are constant. All are
    in $\Omega$, the errors are independent, and enumerating every sample of up to 4 points and
    its signs gives the engine's formula for the complexity."""
    points = [Fraction(2 * k + 1, 2 * BASE**3) for k in range(BASE**3)]
    table = [[compute_loss(weight, x) for x in points] for weight in (0, 1, BASE, BASE**2)]
    patterns, counts = np.unique(table, axis=1, return_counts=True)
    family = FiniteClass(patterns, counts / len(points))
    assert compute_loss_distances(family, 0).tolist() == [0] + [1 / BASE] * 3
    assert len(select_loss_ball(family, 0, 1 / BASE).losses) == 4
    assert counts.tolist() == [(BASE - 1) ** (3 - error_count) for error_count in patterns.sum(0)]
    for sample_size in range(1, 5):
        expected = oracle.compute_rademacher(family.losses, family.probabilities, sample_size)
        actual = compute_independent_error_rademacher(
            1 / BASE, predictor_count=3, sample_size=sample_size
        )
        evidence.at_most("Error of the formula", abs(actual - expected), 1e-12)


@pytest.mark.counterexample
def test_complexity_of_an_infinite_ball_does_not_vanish(evidence):
    r"""Exact complexities for $N$ up to 256. A supremum over all weights is at least that over the
    first $20 \cdot 4^N$ powers of 4, which is 1/2 to nine digits: twice the increment. With 16 of
    them it falls as $N^{-1/2}$."""
    sample_sizes = 2 ** np.arange(9)
    compute_complexity = partial(compute_independent_error_rademacher, 1 / BASE)
    full_complexities = np.array(
        [
            compute_complexity(predictor_count=20 * float(BASE) ** n, sample_size=n)
            for n in sample_sizes
        ]
    )
    finite_complexities = [
        compute_complexity(predictor_count=16, sample_size=n) for n in sample_sizes
    ]
    evidence.at_most(
        "Distance of the rich ball's complexity from 1/2", abs(full_complexities - 0.5).max(), 5e-10
    )
    order = math.log2(finite_complexities[-1] / finite_complexities[-2])
    evidence.value("order in N of the finite ball's complexity", order)
    assert order == pytest.approx(-0.5, abs=0.005)

    figure, axes = create_figure(size=(6, 3))
    axes.loglog(sample_sizes, full_complexities, "s-", label="all weights")
    axes.loglog(sample_sizes, finite_complexities, "o-", label="0 and the first 16 powers of 4")
    axes.axhline(1 / BASE, color="grey", linestyle="--", label="loss increment")
    axes.set(xlabel="N", ylabel="Rademacher complexity")
    axes.legend(frameon=False)
    evidence.figure("Two classes with the same increment. Neither complexity tends to it.", figure)


fault = partial(Fault, claims=["omega-complexity"], file="taskspace/bounds/loss_ball.py")

FAULTS = [
    fault(
        "the absolute value is taken outside the expectation",
        right="abs(family.losses - family.losses[centre_index]) @ family.probabilities",
        wrong="abs((family.losses - family.losses[centre_index]) @ family.probabilities)",
    ),
    fault(
        "errors under a minus sign are added, not subtracted",
        right="error_pmf[minus_count, minus_count::-1]",
        wrong="error_pmf[minus_count, : minus_count + 1]",
    ),
]
test_fault_is_caught = planting(FAULTS)
