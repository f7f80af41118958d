"""Checks of how the lengths A and B average over the inputs."""

import math

import numpy as np
import pytest
import torch
from hypothesis import example, given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from torch import nn

from paperaudit.faults import Fault, planting
from taskspace.fisher import (
    compute_step_lengths,
    compute_tangent_lengths,
    fisher_matrix,
    predict_logits,
)
from taskspace.studies.plotting import create_figure
from tests.claims.fisher.explorers import build_averages_explorer
from tests.claims.fisher.tensors import build_binary_logits, build_line, to_tensor
from tests.claims.strategies import bounded_floats, probability_vectors, reduce_example_count
from tests.oracles import fisher_lengths

b_over_a = pytest.mark.claim("b-over-a")
definition_2 = pytest.mark.claim("definition2-riemannian")


def compute_logistic_logits(inputs, weights):
    """Compute the logits (0, slope · x + bias) for `weights` = (slope, bias)."""
    slope, bias = weights
    return build_binary_logits(slope * to_tensor(inputs) + bias)


def sum_step_lengths(inputs, start, end, step_count):
    """Sum A and B over equal steps of the line of (slope, bias) from `start` to `end`."""
    weights = build_line(to_tensor(start), to_tensor(end))(
        torch.linspace(0, 1, step_count + 1, dtype=torch.float64)
    )
    logits = [compute_logistic_logits(inputs, w) for w in weights]
    steps = map(compute_step_lengths, logits, logits[1:])
    return np.sum([(step.a, step.b) for step in steps], axis=0)


@st.composite
def binary_speed_cases(draw):
    """Generate a binary logit, a speed (0, or 1e-6 to 1e3) and a mass for each of up to 6
    inputs."""
    input_count = draw(st.integers(1, 6))
    logits = draw(arrays(float, input_count, elements=bounded_floats(3) | bounded_floats(200)))
    speeds = draw(arrays(float, input_count, elements=st.just(0.0) | st.floats(1e-6, 1e3)))
    mass = draw(probability_vectors(input_count))
    speeds[mass.argmax()] = draw(st.floats(1e-6, 1e3))
    return logits, speeds, mass


def compute_ratio_at_speeds(logits, speeds, mass):
    """Compute B / A for binary `logits` that move at the Fisher speeds `speeds`."""
    velocity = 2 * np.cosh(logits / 2) * speeds
    lengths = compute_tangent_lengths(
        build_binary_logits(logits), build_binary_logits(velocity), mass=to_tensor(mass)
    )
    return lengths.b / lengths.a


@b_over_a
@reduce_example_count(2)
@given(binary_speed_cases())
@example((np.array([0.0, 6.0, -1.0]), np.array([1.0, 3.0, 0.0]), np.array([0.5, 0.2, 0.3])))
def test_ratio_is_root_f_only_at_equal_speeds(evidence, case):
    r"""Up to 6 binary inputs of any mass, with logits up to ±200 and speeds from $10^{-6}$ to
    $10^3$ or none. The ratio is $\sqrt{f / (1 + c^2)}$, and $\sqrt{f}$ at equal speeds."""
    logits, speeds, mass = case
    is_moving = speeds > 0
    moving_mass = mass[is_moving].sum()
    mean_speed = np.average(speeds[is_moving], weights=mass[is_moving])
    relative_variance = np.average(
        (speeds[is_moving] / mean_speed - 1) ** 2, weights=mass[is_moving]
    )
    ratio = compute_ratio_at_speeds(logits, speeds, mass)
    evidence.at_most("Ratio as a share of the root", ratio, math.sqrt(moving_mass) * (1 + 1e-13))
    expected = math.sqrt(moving_mass / (1 + relative_variance))
    evidence.at_most("Against the repair", abs(ratio / expected - 1), 1e-11)
    equal_speed_ratio = compute_ratio_at_speeds(logits, mean_speed * is_moving, mass)
    error = abs(equal_speed_ratio / math.sqrt(moving_mass) - 1)
    evidence.at_most("At equal speeds, against the root", error, 1e-11)


@b_over_a
@pytest.mark.counterexample
def test_two_unequal_speeds_are_the_smallest_counterexample():
    """Inputs 1 and 3 of a logistic model whose slope starts at 0. Either alone has a ratio of 1."""

    def compute_ratio(inputs):
        lengths = compute_step_lengths(
            compute_logistic_logits(inputs, (0, 0)), compute_logistic_logits(inputs, (1e-7, 0))
        )
        return lengths.b / lengths.a

    assert [compute_ratio([1]), compute_ratio([3]), compute_ratio([1, 3])] == pytest.approx(
        [1, 1, 2 / math.sqrt(5)]
    )


@b_over_a
def test_printed_ratio_with_two_inputs(evidence):
    r"""The notes' first example, for each of its three ends: the ratio is $1/\sqrt{2}$, and the
    input on the boundary has length 0."""
    inputs, start = evidence.given["two_inputs"], evidence.given["start"]
    for end in evidence.given["two_inputs_ends"]:
        a, b = sum_step_lengths(inputs, start, end, 10)
        evidence.at_most("Against the closed form", abs(b / a - math.sqrt(0.5)), 1e-14)
        evidence.printed("ratio_with_two_inputs", b / a)
        boundary_length, saturated_length = (
            sum_step_lengths([x], start, end, 1)[0] for x in inputs
        )
        assert boundary_length == 0 < saturated_length


@b_over_a
@pytest.mark.auxiliary
def test_printed_lengths_with_400_draws(evidence):
    """The notes' second example, on their own draws: the engine's speeds by Gauss–Legendre, against
    scipy's quadrature for A and a closed form for B. Sums over steps give the notes' digits."""
    setup = evidence.given
    x = np.random.default_rng(setup["draws_seed"]).normal(
        0, setup["draws_deviation"], setup["draws"]
    )
    start, end = to_tensor(setup["start"]), to_tensor(setup["draws_end"])
    nodes, weights = np.polynomial.legendre.leggauss(30)
    velocity = compute_logistic_logits(x, end - start)
    speeds = [
        compute_tangent_lengths(compute_logistic_logits(x, w), velocity)
        for w in build_line(start, end)(to_tensor(nodes + 1) / 2)
    ]
    a, b = weights / 2 @ [(speed.a, speed.b) for speed in speeds]
    reference = fisher_lengths.compute_logistic_line_lengths(x, setup["start"], setup["draws_end"])
    evidence.at_most("Against the oracle", abs(np.subtract((a, b), reference)).max(), 1e-10)
    evidence.printed("A_with_400_draws", a)
    evidence.printed("ratio_with_400_draws", b / a)
    for step_count in 200, 400, 1000:
        summed_a, summed_b = sum_step_lengths(x, setup["start"], setup["draws_end"], step_count)
        evidence.printed("B_with_400_draws", b, reproduced=summed_b)
        assert (round(summed_a, 3), round(summed_b / summed_a, 3)) == (round(a, 3), round(b / a, 3))


def compute_speeds_at_zero(inputs, step, step_size=1e-7):
    """Compute A and B per unit of `step` from zero weights, by the KL of a step of `step_size`."""
    lengths = compute_step_lengths(
        compute_logistic_logits(inputs, (0, 0)), step_size * compute_logistic_logits(inputs, step)
    )
    return np.array([lengths.a, lengths.b]) / step_size


@definition_2
@pytest.mark.counterexample
def test_two_inputs_violate_the_parallelogram_law(evidence):
    """The counterexample, from the KL itself. A and B match their closed forms in 72 directions. A
    obeys the law and B does not, and they rank the steps (1, 1) and (1.2, 0) in opposite orders."""
    angles = np.linspace(0, 2 * math.pi, 73)
    circle = np.stack([np.cos(angles), np.sin(angles)], 1)
    a, b = np.array([compute_speeds_at_zero([-1, 1], step) for step in circle]).T
    errors = a - 0.5, b - abs(circle).max(1) / 2
    evidence.at_most("Against the closed forms", np.abs(errors).max(), 1e-12)

    sides = 2 * sum(compute_speeds_at_zero([-1, 1], step) ** 2 for step in [(1, 0), (0, 1)])
    diagonals = sum(compute_speeds_at_zero([-1, 1], step) ** 2 for step in [(1, 1), (1, -1)])
    assert [*sides, *diagonals] == pytest.approx([1, 1, 1, 0.5])
    evidence.value("squares of B on the diagonals, over the law's value", diagonals[1] / sides[1])
    ranking = np.sign(
        compute_speeds_at_zero([-1, 1], (1, 1)) - compute_speeds_at_zero([-1, 1], (1.2, 0))
    )
    assert ranking.tolist() == [1, -1]
    assert compute_speeds_at_zero([1], (1, 1)) == pytest.approx([1, 1])

    figure, axes = create_figure(size=(5, 3.2))
    axes.plot(*circle.T / a, label="A = 1")
    axes.plot(*circle.T / b, "--", label="B = 1")
    axes.set(xlabel="step of the slope", ylabel="step of the bias", aspect="equal")
    axes.legend(frameon=False, loc="center")
    evidence.figure("Steps of unit speed. In a Riemannian metric they form an ellipse.", figure)


@st.composite
def linear_classifiers(draw):
    """Generate a softmax regression, its inputs, and two steps of its weights."""
    feature_count, class_count = draw(st.integers(1, 3)), draw(st.integers(2, 4))
    model = nn.Linear(feature_count, class_count, bias=False).double()
    model.weight.data = to_tensor(
        draw(arrays(float, (class_count, feature_count), elements=bounded_floats(8)))
    )
    x = draw(arrays(float, (draw(st.integers(1, 4)), feature_count), elements=bounded_floats(3)))
    shape = 2, class_count, feature_count
    steps = draw(arrays(float, shape, elements=bounded_floats(1), fill=st.nothing()))
    return model, to_tensor(x), *to_tensor(steps)


@definition_2
@pytest.mark.auxiliary
@reduce_example_count(3)
@given(linear_classifiers(), bounded_floats(100))
def test_a_is_riemannian_and_b_is_a_seminorm(evidence, case, factor):
    r"""Softmax regression with up to 4 classes and 4 inputs. The repair: $A^2$ is $dw^\top g\,dw$
    for the dense matrix of Eq. 3, and obeys the parallelogram law. $B$ is homogeneous and
    subadditive, hence convex. A step of size $10^{-5}$, measured by its KL, agrees with both."""
    model, x, u, v = case
    logits = predict_logits(model, x)
    u_lengths, v_lengths, sum_lengths, difference_lengths, scaled_lengths = (
        compute_tangent_lengths(logits, x @ step.T) for step in (u, v, u + v, u - v, factor * u)
    )
    quadratic = u.flatten() @ fisher_matrix(model, x) @ u.flatten()
    evidence.at_most("A against Eq. 3", abs(u_lengths.a**2 - quadratic), 1e-11)
    defect = sum_lengths.a**2 + difference_lengths.a**2 - 2 * u_lengths.a**2 - 2 * v_lengths.a**2
    evidence.at_most("Defect of A's parallelogram", abs(defect), 1e-11)
    evidence.at_most(
        "B of a sum as a share of the sum of Bs", sum_lengths.b, u_lengths.b + v_lengths.b + 1e-13
    )
    evidence.at_most("B's homogeneity", abs(scaled_lengths.b - abs(factor) * u_lengths.b), 1e-11)

    step_size, velocity = 1e-5, x @ u.T
    step_lengths = compute_step_lengths(logits, logits + step_size * velocity)
    tolerance = step_size * np.ptp(velocity.numpy()) * u_lengths.a + 1e-8
    errors = step_lengths.a / step_size - u_lengths.a, step_lengths.b / step_size - u_lengths.b
    evidence.at_most("A small step against the limit", np.abs(errors).max(), tolerance)


@definition_2
@pytest.mark.auxiliary
def test_b_is_the_mean_of_each_inputs_own_length(evidence):
    """Logistic regression at 9 fixed inputs, along a line of weights. As the steps shrink, B tends
    at first order to the mean of the inputs' Fisher–Rao arcs, and A to a larger integral."""
    problem, step_counts = (np.linspace(-4, 4, 9), (1, 0), (3, 1)), np.array([20, 40, 80])
    limits = fisher_lengths.compute_logistic_line_lengths(*problem)
    errors = [abs(sum_step_lengths(*problem, step_count) - limits) for step_count in step_counts]
    orders = np.polyfit(-np.log(step_counts), np.log(errors), 1)[0]
    evidence.at_most("Distance from first order", abs(orders - 1).max(), 0.02)
    assert limits[1] < limits[0]


@b_over_a
@pytest.mark.auxiliary
def test_the_explorers_values(evidence):
    """In the explorer each input's length is its arc, and $B$, from 40 steps, is their mean."""
    evidence.explorer(build_averages_explorer(evidence))


FAULTS = [
    Fault(
        "the inputs' masses are ignored",
        claims=["b-over-a"],
        file="taskspace/fisher/lengths.py",
        right="return mass / mass.sum()",
        wrong="return torch.ones_like(mass) / len(mass)",
        only="not printed",
    ),
    Fault(
        "B takes its root after the mean",
        claims=["definition2-riemannian"],
        file="taskspace/fisher/lengths.py",
        right="b=float(mass @ (2 * kl).sqrt())",
        wrong="b=float((mass @ (2 * kl)).sqrt())",
    ),
]
test_fault_is_caught = planting(FAULTS)
