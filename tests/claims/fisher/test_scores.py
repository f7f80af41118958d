"""Checks of the score identities, the Fisher matrix of a softmax, and weight symmetries."""

import copy
import math

import mpmath as mp
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from torch import nn
from torch.nn.utils import parameters_to_vector

from paperaudit.faults import Fault, planting
from taskspace.fisher import (
    compute_curve_length,
    compute_scores,
    fisher_form,
    fisher_matrix,
    path_lengths,
    predict_logits,
    softmax_form,
)
from taskspace.models.mlp import mlp
from tests.claims.fisher.digits_classifier import load_digit_network
from tests.claims.fisher.explorers import build_step_cost_explorer
from tests.claims.fisher.strategies import logit_vectors, tanh_networks
from tests.claims.fisher.tensors import build_line, group_by_layer, to_tensor
from tests.claims.quoting import quoted
from tests.claims.strategies import bounded_floats, reduce_example_count
from tests.oracles import softmax as oracle

score_identities = pytest.mark.claim("score-identities")
softmax_fisher = pytest.mark.claim("softmax-fisher")
weight_symmetries = pytest.mark.claim("weight-symmetries")

NEGLIGIBLE_EPSILON = 1e-300
"""The ε of an ideal batch norm, because torch rejects an ε of exactly 0."""


@score_identities
@reduce_example_count(5)
@given(tanh_networks())
@mp.workdps(100)
def test_score_has_mean_zero_and_the_curvature_as_covariance(evidence, case):
    r"""Tanh networks of up to three layers, with zero and saturating weights. The engine's scores
    average to zero. Along a drawn direction they match mpmath's differences of $\log p$, and their
    covariance matches its mean second difference."""
    model, step, x = case
    inputs, flat_step = to_tensor(x[None]), parameters_to_vector(step.values())
    scores = compute_scores(model, inputs)[0]
    weights = group_by_layer(model.parameters())
    direction = group_by_layer(step.values())
    h = mp.mpf("1e-30")
    logits = (oracle.evaluate_tanh_network(weights, direction, t, x) for t in (-h, 0, h))
    log_p_before, log_p, log_p_after = (
        np.array(oracle.compute_log_probabilities(z)) for z in logits
    )
    p = np.exp(log_p.astype(float))
    slopes = ((log_p_after - log_p_before) / (2 * h)).astype(float)
    curvature = p @ ((log_p_after - 2 * log_p + log_p_before) / h**2).astype(float)

    scale = 1 + float(scores.abs().max())
    evidence.at_most("Mean score", (to_tensor(p) @ scores).abs().max(), 1e-12 * scale)
    evidence.at_most(
        "Score against mpmath", (scores @ flat_step - to_tensor(slopes)).abs().max(), 1e-10 * scale
    )
    covariance = flat_step @ fisher_matrix(model, inputs) @ flat_step
    evidence.at_most("Covariance plus curvature", abs(covariance + curvature), 1e-10 * scale**2)


@score_identities
def test_whole_matrices_agree_under_the_models_own_labels_only(evidence):
    """A tanh network of 21 weights at 5 inputs: every entry of the Fisher matrix matches torch's
    Hessian of the expected loss. With one fixed label, both identities fail."""
    model = mlp([2, 3, 3], seed=0, activation=nn.Tanh).double()
    x = torch.linspace(-2, 3, 10, dtype=torch.float64).reshape(5, 2)
    w = parameters_to_vector(model.parameters()).detach()

    def compute_loss(w, labels):
        hidden_weight, hidden_bias, output_weight, output_bias = w.split([6, 3, 9, 3])
        logits = (x @ hidden_weight.view(3, 2).T + hidden_bias).tanh() @ output_weight.view(
            3, 3
        ).T + output_bias
        return nn.functional.cross_entropy(logits, labels)

    model_labels, fixed_labels = model(x).softmax(-1).detach(), torch.zeros(5, dtype=torch.int64)
    hessian = torch.autograd.functional.hessian(lambda w: compute_loss(w, model_labels), w)
    evidence.at_most("Largest difference", (fisher_matrix(model, x) - hessian).abs().max(), 1e-13)

    scores = compute_scores(model, x)[:, 0]
    gradient = torch.autograd.functional.jacobian(lambda w: compute_loss(w, fixed_labels), w)
    hessian = torch.autograd.functional.hessian(lambda w: compute_loss(w, fixed_labels), w)
    assert torch.allclose(scores.mean(0), -gradient)
    assert gradient.norm() > 0.1
    assert (scores.T @ scores / len(x) - hessian).norm() > 0.1 * hessian.norm()


@softmax_fisher
@reduce_example_count(3)
@given(st.integers(2, 8).flatmap(lambda n: st.tuples(logit_vectors(n, 200), logit_vectors(n, 3))))
@mp.workdps(oracle.DIGITS)
def test_fisher_matrix_of_a_softmax(evidence, case):
    r"""2 to 8 classes, with logits up to ±200 as the only weights. Differentiation gives the scores
    $e_y - p$, Eq. 3 gives $\mathrm{diag}(p) - pp^\top$, and the engine's quadratic form is that
    matrix's, as computed by mpmath."""
    logits, step = case
    model, inputs = nn.Linear(1, len(logits), bias=False).double(), to_tensor([[1.0]])
    model.weight.data = logits[:, None]
    p = mp.matrix([mp.exp(v) for v in oracle.compute_log_probabilities(logits.tolist())])
    g, dz = mp.diag(p) - p * p.T, mp.matrix(step.tolist())
    expected_scores = torch.eye(len(p)) - to_tensor([float(v) for v in p])
    evidence.at_most(
        "Error of a score", (compute_scores(model, inputs)[0] - expected_scores).abs().max(), 1e-13
    )
    error = fisher_matrix(model, inputs) - to_tensor(np.array(g.tolist(), dtype=float))
    evidence.at_most("Error of an entry", error.abs().max(), 1e-13)
    speed = mp.sqrt(abs((dz.T * g * dz)[0]))
    error = abs(math.sqrt(softmax_form(logits, step)) - speed)
    evidence.at_most("Error of the speed", error, 1e-11 * speed + 1e-150)


def compute_logit_cost(logit):
    """Compute the Fisher length per unit of logit of a binary prediction at `logit`."""
    return math.sqrt(softmax_form(to_tensor([0, logit]), to_tensor([0, 1])))


@softmax_fisher
@reduce_example_count(2)
@given(bounded_floats(3) | bounded_floats(200), st.floats(1e-3, 10))
def test_cost_of_a_logit_decreases_with_confidence(evidence, logit, increase):
    r"""For logits $z$ up to ±200 the cost is $\sqrt{p(1-p)} = 1 / (2 \cosh(z/2))$, and it falls as
    $|z|$ grows."""
    cost = compute_logit_cost(logit)
    evidence.at_most("Against the closed form", abs(2 * math.cosh(logit / 2) * cost - 1), 1e-12)
    assert compute_logit_cost(abs(logit) + increase) < cost


@softmax_fisher
def test_printed_costs(evidence):
    """The notes' two coins, and the length of a whole unit of logit from a fair one."""
    probabilities = (evidence.given[name] for name in ("undecided", "confident"))
    undecided, confident = (compute_logit_cost(math.log(p / (1 - p))) for p in probabilities)
    evidence.printed("cost_when_undecided", undecided)
    evidence.printed("cost_when_confident", confident)
    evidence.printed("times_cheaper", undecided / confident)
    unit_length = compute_curve_length(
        build_line(to_tensor([0, 0]), to_tensor([0, 1])), softmax_form
    )
    assert unit_length == pytest.approx(2 * math.atan(math.exp(0.5)) - math.pi / 2)
    quoted(evidence, "length of a whole unit from a fair coin", unit_length, "0.480")


@st.composite
def normalised_networks(draw):
    """Generate a network (linear, batch norm, ReLU, linear) with running statistics, and inputs."""
    feature_count, unit_count = draw(st.integers(1, 3)), draw(st.integers(2, 4))
    hidden_layer, activation, output_layer = mlp([feature_count, unit_count, 3], seed=0)
    model = nn.Sequential(
        hidden_layer, nn.BatchNorm1d(unit_count, eps=NEGLIGIBLE_EPSILON), activation, output_layer
    ).double()
    for value in [*model.parameters(), model[1].running_mean]:
        value.data = to_tensor(draw(arrays(float, value.shape, elements=bounded_floats(3))))
    model[1].running_var = to_tensor(draw(arrays(float, unit_count, elements=st.floats(0.01, 100))))
    return model, to_tensor(draw(arrays(float, (3, feature_count), elements=bounded_floats(3))))


def permute_units(weights, order):
    """Return `weights` with the first layer's units and their batch norm permuted by `order`."""
    hidden = {name: w[order] for name, w in weights.items() if name[:2] in ("0.", "1.") and w.ndim}
    return weights | hidden | {"3.weight": weights["3.weight"][:, order]}


def rescale_units(weights, factors):
    """Return `weights` with the first layer's units and running statistics scaled by `factors`."""
    powers = {"0.weight": 1, "0.bias": 1, "1.running_mean": 1, "1.running_var": 2}
    return weights | {
        name: torch.einsum("i...,i->i...", weights[name], factors**power)
        for name, power in powers.items()
    }


@weight_symmetries
@reduce_example_count(5)
@given(normalised_networks(), st.data())
def test_symmetries_have_no_length(evidence, case, data):
    r"""ReLU networks with ideal batch norm on 2 to 4 units: a path through any permutation, and
    then through a factor from $10^{-6}$ to $10^6$ for each unit, has no Fisher length."""
    model, x = case
    weights, unit_count = model.state_dict(), model[1].num_features
    permuted = permute_units(weights, data.draw(st.permutations(range(unit_count))))
    factors = 10 ** data.draw(logit_vectors(unit_count, 6))
    lengths = path_lengths(model, [weights, permuted, rescale_units(permuted, factors)], x)
    evidence.at_most("Fisher length", lengths.a, 1e-11)


@weight_symmetries
@pytest.mark.auxiliary
def test_rescaling_needs_whole_units_a_positive_factor_and_zero_epsilon(evidence):
    r"""With the batch's own statistics, growing a unit's weights is a null direction of the Fisher
    matrix, and growing one weight is not. With $\epsilon = 10^{-5}$, a factor $c$ changes the
    predictions just as $\epsilon / c^2$ does. A factor of −1 changes them too."""
    hidden_layer, activation, output_layer = mlp([2, 3, 3], seed=0, activation=nn.Tanh)
    batch_norm = nn.BatchNorm1d(3, eps=NEGLIGIBLE_EPSILON, track_running_stats=False)
    model = nn.Sequential(hidden_layer, batch_norm, activation, output_layer).double()
    x, weight = torch.arange(16.0).sin().reshape(8, 2), hidden_layer.weight.detach()

    def compute_speed(step):
        return fisher_form(model, x, {"0.weight": step}).mean().sqrt()

    def compute_logits(factor, epsilon):
        batch_norm.eps = epsilon
        return predict_logits(model, x, weights={"0.weight": factor * weight})

    evidence.at_most(
        "Speed along a rescaling", compute_speed(weight * to_tensor([[1], [2], [-3]])), 1e-13
    )
    assert compute_speed(weight * to_tensor([[1, 0], [0, 0], [0, 0]])) > 1e-3
    assert torch.allclose(
        compute_logits(0.01, 1e-5), compute_logits(1, 1e-5 / 0.01**2), rtol=0, atol=1e-12
    )
    for factor in 0.01, -1:
        assert (compute_logits(factor, 1e-5) - compute_logits(1, 1e-5)).abs().max() > 0.01


@weight_symmetries
def test_weight_distance_and_fisher_length_disagree_on_a_trained_network(evidence):
    """The convolutional network trained on digits, with ideal batch norm. Reversing its channels or
    scaling them moves the weights by over a tenth of their norm. Once they are scaled down,
    negating them moves the weights by under a millionth, and most predictions change."""
    model, _, images, _ = load_digit_network()
    model[1].eps = NEGLIGIBLE_EPSILON
    weights, ones = copy.deepcopy(model.state_dict()), torch.ones(16, dtype=torch.float64)

    def compare_weights(before, after):
        checkpoints = before, after
        start, end = (
            parameters_to_vector(w[name] for name, _ in model.named_parameters())
            for w in checkpoints
        )
        labels_before, labels_after = (
            predict_logits(model, images, weights=w).argmax(1) for w in checkpoints
        )
        length = path_lengths(model, checkpoints, images).a
        return (
            (end - start).norm() / start.norm(),
            length,
            (labels_before != labels_after).double().mean(),
        )

    rows = {
        "channels reversed": compare_weights(
            weights, permute_units(weights, list(range(16))[::-1])
        ),
        "channels times 10": compare_weights(weights, rescale_units(weights, 10 * ones)),
        "tiny channels negated": compare_weights(
            rescale_units(weights, 1e-7 * ones), rescale_units(weights, -1e-7 * ones)
        ),
    }
    *symmetries, (distance, _, changed_fraction) = rows.values()
    assert distance < 1e-6
    assert changed_fraction > 0.5
    for distance, length, changed_fraction in symmetries:
        assert distance > 0.1
        assert changed_fraction == 0
        evidence.at_most("Fisher length of a symmetry", length, 1e-12)
    evidence.table(
        "Three changes of a trained network, measured in the weights and in the predictions.",
        ["change", "distance over the weights' norm", "A, in one step", "digits changed"],
        [(name, f"{d:.2g}", f"{a:.3f}", f"{f:.0%}") for name, (d, a, f) in rows.items()],
    )


@softmax_fisher
@pytest.mark.auxiliary
def test_the_explorers_values(evidence):
    """Every value of the explorer, against the KL of two coins and against $p(1-p)$."""
    evidence.explorer(build_step_cost_explorer(evidence))


FAULTS = [
    Fault(
        "the score leaves out the softmax's normaliser",
        claims=["score-identities"],
        file="taskspace/fisher/information.py",
        right="logits[0].double().log_softmax(-1)",
        wrong="logits[0].double()",
        only="mean_zero",
    ),
    Fault(
        "the metric lacks its term in ppᵀ",
        claims=["softmax-fisher"],
        file="taskspace/fisher/metric.py",
        right="centred(step, log_p) ** 2",
        wrong="step**2",
        only="not printed",
    ),
    Fault(
        "a checkpoint's batch norm statistics are ignored",
        claims=["weight-symmetries"],
        file="taskspace/fisher/predictions.py",
        right="cast_weights_to_model(model, weights or {})",
        wrong="cast_weights_to_model(model, "
        '{k: v for k, v in (weights or {}).items() if "running" not in k})',
        only="no_length",
    ),
]
test_fault_is_caught = planting(FAULTS)
