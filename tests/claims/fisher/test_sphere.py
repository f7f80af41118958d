"""Checks of the invariances of the Fisher length, and of the distance on the sphere."""

import copy
import math

import mpmath as mp
import numpy as np
import pytest
import torch
from hypothesis import example, given
from hypothesis import strategies as st
from torch import nn
from torch.nn.utils.parametrize import register_parametrization

from paperaudit.faults import Fault, planting
from taskspace.fisher import (
    compute_curve_length,
    compute_probability_form,
    fisher_form,
    fisher_rao_distance,
    great_circle,
    softmax_form,
)
from tests.claims.fisher.digits_classifier import build_random_step, load_digit_network
from tests.claims.fisher.explorers import build_simplex_explorer
from tests.claims.fisher.strategies import distributions, logit_vectors
from tests.claims.fisher.tensors import build_line, to_tensor
from tests.claims.strategies import reduce_example_count
from tests.oracles import fisher_lengths
from tests.oracles import softmax as oracle

length_coordinate_free = pytest.mark.claim("length-coordinate-free")
chentsov_invariance = pytest.mark.claim("chentsov-invariance")
sphere_distance = pytest.mark.claim("sphere-distance")


@st.composite
def cubic_coefficients(draw):
    """Generate the coefficients of a cubic curve of logits whose speed is never 0.

    One logit increases strictly relative to another.
    """
    class_count = draw(st.integers(2, 5))
    coefficients = torch.stack([draw(logit_vectors(class_count, limit)) for limit in (5, 5, 1, 1)])
    up_class, down_class = draw(st.permutations(range(class_count)))[:2]
    differences = [draw(st.floats(0.5, 5)), draw(st.floats(0, 2)), draw(st.floats(0, 2))]
    coefficients[1:, up_class] = coefficients[1:, down_class] + to_tensor(differences)
    return coefficients


def build_polynomial(coefficients):
    """Build the curve t ↦ Σ tᵏ coefficients[k]."""
    return lambda t: sum(t[:, None] ** k * row for k, row in enumerate(coefficients))


def to_stick_breaking(logits):
    """Compute Pr{class = k | class ≥ k} for each class k except the last."""
    mass = logits.exp()
    return (mass / mass.flip(-1).cumsum(-1).flip(-1))[:, :-1]


def compute_stick_breaking_form(conditionals, step):
    """Compute the Fisher form in stick-breaking coordinates.

    It is a sum of Bernoulli forms, each weighted by the probability that no earlier class was
    drawn.
    """
    survival = (1 - conditionals).cumprod(-1) / (1 - conditionals)
    return (survival * step**2 / (conditionals * (1 - conditionals))).sum(-1)


@length_coordinate_free
@reduce_example_count(10)
@given(cubic_coefficients(), st.floats(1, 4))
def test_length_is_the_same_in_four_charts_and_after_reparametrising_time(
    evidence, coefficients, power
):
    r"""Cubic curves of 2 to 5 logits, each measured with the metric of its chart: logits,
    probabilities, square roots, stick-breaking shares, and logits at time $t^k$ for $k$ up to 4.
    All match scipy's adaptive quadrature."""
    logit_curve = build_polynomial(coefficients)
    charts = [
        (logit_curve, softmax_form),
        (lambda t: logit_curve(t).softmax(-1), compute_probability_form),
        (lambda t: logit_curve(t).softmax(-1).sqrt(), lambda _, step: 4 * step.square().sum(-1)),
        (lambda t: to_stick_breaking(logit_curve(t)), compute_stick_breaking_form),
        (lambda t: logit_curve(t**power), softmax_form),
    ]
    reference = fisher_lengths.compute_polynomial_length(coefficients.numpy())
    for chart in charts:
        evidence.at_most(
            "Difference of lengths", abs(compute_curve_length(*chart) - reference), 1e-8
        )


class SinhParametrisation(nn.Module):
    """The parametrisation w = sinh(v) / 10."""

    def forward(self, coordinates):
        return coordinates.sinh() / 10

    def right_inverse(self, weights):
        return (10 * weights).asinh()


@length_coordinate_free
def test_a_networks_speed_is_the_same_in_other_coordinates(evidence):
    r"""The digit network with its weights written as $w = \sinh(v)/10$: a step has the same Fisher
    form at each image in $v$ as in $w$, though its Euclidean length is over twice as large."""
    model, _, images, _ = load_digit_network()
    reparametrised, step, reparametrised_step = copy.deepcopy(model), build_random_step(model), {}
    for name, change in step.items():
        layer_index, parameter_name = name.split(".")
        register_parametrization(
            reparametrised[int(layer_index)], parameter_name, SinhParametrisation()
        )
        new_name = f"{layer_index}.parametrizations.{parameter_name}.original"
        reparametrised_step[new_name] = (
            10 * change / reparametrised.get_parameter(new_name).detach().cosh()
        )
    ratios = fisher_form(reparametrised, images[:50], reparametrised_step) / fisher_form(
        model, images[:50], step
    )
    evidence.at_most("Relative difference", (ratios - 1).abs().max(), 1e-11)
    old_norm, new_norm = (
        nn.utils.parameters_to_vector(s.values()).norm() for s in (step, reparametrised_step)
    )
    assert new_norm > 2 * old_norm


@length_coordinate_free
def test_printed_length_in_both_coordinates(evidence):
    """The notes' line in logits. Summing 4,000 chords with the metric at their midpoints, in place
    of the integrals, leaves the difference that the notes print."""
    logit_curve = build_line(*(to_tensor(evidence.given[end]).log() for end in ("start", "end")))
    length = compute_curve_length(logit_curve, softmax_form)
    probability_length = compute_curve_length(
        lambda t: logit_curve(t).softmax(-1), compute_probability_form
    )
    evidence.printed("length_of_the_logit_line", length)
    evidence.printed("difference_between_coordinates", abs(length - probability_length))

    z = logit_curve(torch.linspace(0, 1, 4001, dtype=torch.float64))
    logit_sum, probability_sum = (
        float(form((points[1:] + points[:-1]) / 2, points.diff(dim=0)).sqrt().sum())
        for points, form in [(z, softmax_form), (z.softmax(-1), compute_probability_form)]
    )
    evidence.value("difference with 4,000 chords", logit_sum - probability_sum)
    printed = evidence.claim.printed["difference_between_coordinates"].value
    assert float(f"{logit_sum - probability_sum:.1e}") == float(printed)


@st.composite
def tangent_cases(draw):
    """Generate two predictions p and q, and the score dp / p of a step from p."""
    class_count = draw(st.integers(2, 5))
    p, q, score = (
        draw(strategy)
        for strategy in [distributions(class_count)] * 2 + [logit_vectors(class_count, 10)]
    )
    return p, q, score - p @ score


@chentsov_invariance
@reduce_example_count(3)
@given(tangent_cases(), st.data())
def test_splitting_and_renaming_classes_changes_no_length(evidence, case, data):
    """2 to 5 classes, some of probability zero. Each is split into up to 3 in any proportions, and
    the parts are shuffled: the metric and the distance are unchanged."""
    p, q, score = case
    parts = [data.draw(st.integers(1, 3).flatmap(distributions)) for _ in p]
    channel = torch.block_diag(*parts)
    channel = channel[:, data.draw(st.permutations(range(channel.shape[1])))]
    before = compute_probability_form(p, p * score)
    after = compute_probability_form(p @ channel, (p * score) @ channel)
    evidence.at_most("Change of the metric", abs(after - before), 1e-13 * before + 1e-290)
    change = fisher_rao_distance(p @ channel, q @ channel) - fisher_rao_distance(p, q)
    evidence.at_most("Change of the distance", abs(change), 1e-14)


@chentsov_invariance
@pytest.mark.auxiliary
@reduce_example_count(3)
@given(tangent_cases(), st.integers(1, 5), st.data())
def test_any_other_map_can_only_shorten(evidence, case, outcome_count, data):
    """Random maps onto 1 to 5 classes, mergers among them: no distance grows, and the metric loses
    the mean variance of the score given the new label."""
    p, q, score = case
    channel = torch.stack([data.draw(distributions(outcome_count)) for _ in p])
    distances = fisher_rao_distance(p @ channel, q @ channel), fisher_rao_distance(p, q)
    evidence.at_most("Distance as a share of the old one", distances[0], distances[1] + 1e-14)

    before = compute_probability_form(p, p * score)
    after = compute_probability_form(p @ channel, (p * score) @ channel)
    squared_differences = (score[:, None] - score) ** 2
    conditional_variance = sum(
        joint @ squared_differences @ joint / (2 * joint.sum())
        for joint in (p[:, None] * channel).T
        if joint.any()
    )
    evidence.at_most(
        "Loss against the variance",
        abs(before - after - conditional_variance),
        1e-12 * before + 1e-28,
    )


@chentsov_invariance
@pytest.mark.auxiliary
def test_no_other_power_of_p_is_invariant():
    r"""Halving every class multiplies $\sum dp^2 / p^\alpha$ by $2^{\alpha - 1}$, for $\alpha$ from
    0 to 2. Only $\alpha = 1$ is invariant, and that is the engine's metric."""
    p, step = to_tensor([0.7, 0.2, 0.1]), to_tensor([-1, 3, -2])
    split_p, split_step = p.repeat(2) / 2, step.repeat(2) / 2
    for power in np.linspace(0, 2, 9):
        before, after = (step**2 / p**power).sum(), (split_step**2 / split_p**power).sum()
        assert float(after / before) == pytest.approx(2 ** (power - 1))
        assert torch.isclose(compute_probability_form(split_p, split_step), before) == (power == 1)


def prediction_tuples(count):
    """Generate `count` predictions over the same classes."""
    return st.integers(2, 6).flatmap(lambda n: st.tuples(*[distributions(n)] * count))


@sphere_distance
@reduce_example_count(2)
@given(prediction_tuples(3), st.floats(-14, 0))
@example((to_tensor([1, 0, 0]), to_tensor([0, 0.3, 0.7]), to_tensor([0.5, 0.5, 0])), -9.0)
@mp.workdps(60)
def test_distance_is_a_metric_of_diameter_pi(evidence, case, exponent):
    r"""Triples of 2 to 6 classes, with zeros, and pairs as close as $10^{-14}$ of a segment.
    The distance matches the arccos in mpmath, is symmetric, obeys the triangle inequality, and is
    $\pi$ exactly when the supports are disjoint."""
    p, q, r = case
    for other in q, p + 10**exponent * (q - p):
        reference = oracle.compute_sphere_distance(p.tolist(), other.tolist())
        error = abs(float(fisher_rao_distance(p, other)) - reference)
        evidence.at_most("Against mpmath", error, 1e-14 * reference + 1e-15)
    distance = float(fisher_rao_distance(p, q))
    assert fisher_rao_distance(q, p) == distance
    assert fisher_rao_distance(p, p) == 0
    assert distance > 0 or torch.allclose(p, q, rtol=1e-15, atol=0)
    assert (distance > math.pi - 1e-14) == (p @ q == 0)
    distance_via_r = fisher_rao_distance(p, r) + fisher_rao_distance(r, q)
    evidence.at_most("Distance as a share of a detour", distance, distance_via_r + 1e-14)


@sphere_distance
@reduce_example_count(4)
@given(prediction_tuples(2), st.floats(0, 1))
@example((to_tensor([1, 0]), to_tensor([0, 1])), 0.25)
def test_great_circle_attains_the_distance(evidence, case, time):
    """2 to 6 classes, with zeros: the great circle joins its ends at constant speed, and the
    integral of the metric along it is the distance."""
    p, q = case
    distance = float(fisher_rao_distance(p, q))
    start, point, end = great_circle(p, q, to_tensor([0, time, 1]))
    evidence.at_most(
        "Error of the ends", max((start - p).abs().max(), (end - q).abs().max()), 1e-14
    )
    partial_distance = fisher_rao_distance(p, point)
    evidence.at_most(
        "Error of the distance covered", abs(partial_distance - time * distance), 1e-13
    )
    length = compute_curve_length(lambda t: great_circle(p, q, t), compute_probability_form)
    evidence.at_most("Length against the distance", abs(length - distance), 1e-9)


@sphere_distance
@reduce_example_count(6)
@given(cubic_coefficients())
def test_no_other_curve_is_shorter(evidence, coefficients):
    """Cubic curves of 2 to 5 logits are no shorter than the distance between their endpoints."""
    logit_curve = build_polynomial(coefficients)
    distance = fisher_rao_distance(*logit_curve(to_tensor([0, 1])).softmax(-1))
    length = compute_curve_length(logit_curve, softmax_form)
    evidence.at_most("Distance as a share of the length", distance, length + 1e-9)


@sphere_distance
@pytest.mark.auxiliary
def test_close_predictions_keep_their_distance(evidence):
    r"""A fair coin and one with a bias of $10^{-9}$: the engine gives the true
    $2 \times 10^{-9}$. In float64 the formula gives either 0 or over ten times as much."""
    p, q = to_tensor([0.5, 0.5]), to_tensor([0.5 + 1e-9, 0.5 - 1e-9])
    assert not 0 < 2 * (p * q).sqrt().sum().clamp(max=1).arccos() < 2e-8
    evidence.at_most("Relative error", abs(fisher_rao_distance(p, q) / 2e-9 - 1), 1e-6)


@sphere_distance
def test_printed_distance(evidence):
    """The notes' pair, by the formula and by integrating along the great circle."""
    p, q = (to_tensor(evidence.given[end]) for end in ("start", "end"))
    length = compute_curve_length(lambda t: great_circle(p, q, t), compute_probability_form)
    evidence.printed("distance", fisher_rao_distance(p, q))
    evidence.printed("length_of_the_great_circle", length)
    evidence.printed("percent_of_pi", 100 * fisher_rao_distance(p, q) / math.pi)


@sphere_distance
@pytest.mark.auxiliary
def test_the_explorers_values(evidence):
    """Every point of the explorer's geodesics and balls lies at its angle on the sphere."""
    evidence.explorer(build_simplex_explorer(evidence))


FAULTS = [
    Fault(
        "the metric in probabilities divides by the root of p",
        claims=["length-coordinate-free", "chentsov-invariance"],
        file="taskspace/fisher/simplex.py",
        right="torch.where(p > 0, p, 1)",
        wrong="torch.where(p > 0, p.sqrt(), 1)",
        only="four_charts or splitting",
    ),
    Fault(
        "the chord stands for the arc",
        claims=["sphere-distance"],
        file="taskspace/fisher/simplex.py",
        right="4 * torch.atan2(root_difference.norm(dim=-1), root_sum.norm(dim=-1))",
        wrong="2 * root_difference.norm(dim=-1)",
        only="diameter",
    ),
]
test_fault_is_caught = planting(FAULTS)
