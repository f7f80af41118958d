"""Tests of `taskspace.fisher` on arbitrary modules, extreme logits and invalid input."""

import copy
import math

import pytest
import torch
from torch import nn

from taskspace.errors import ConvergenceError, InputError
from taskspace.fisher import (
    compute_curve_length,
    compute_kl_divergence,
    compute_probability_form,
    compute_scores,
    compute_step_lengths,
    compute_tangent_lengths,
    fisher_form,
    fisher_matrix,
    fisher_rao_distance,
    great_circle,
    path_lengths,
    predict_logits,
    softmax_form,
)
from taskspace.models.mlp import mlp
from tests.claims.fisher.digits_classifier import build_random_step
from tests.claims.fisher.tensors import build_line, to_tensor
from tests.devices import on_each_device


class TokenClassifier(nn.Module):
    """A classifier of token sequences with tied weights, dropout, an LSTM and attention."""

    def __init__(self):
        super().__init__()
        self.embedding = nn.Embedding(5, 4)
        self.recurrent = nn.LSTM(4, 4, batch_first=True)
        self.attention = nn.TransformerEncoderLayer(4, 2, 8, activation="gelu", batch_first=True)
        self.head = nn.Linear(4, 5)
        self.head.weight = self.embedding.weight

    def forward(self, tokens):
        return self.head(self.attention(self.recurrent(self.embedding(tokens))[0]).mean(1))


def build_logistic_weights(slope):
    """Return the weights of a logistic model with this `slope` and no bias."""
    return {"weight": torch.tensor([[0.0], [slope]])}


@on_each_device
@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float64, 1e-9), (torch.float32, 1e-3)])
def test_fisher_form_is_the_expected_squared_score_of_any_module(device, dtype, tolerance):
    torch.manual_seed(0)
    model, tokens = TokenClassifier().double(), torch.randint(5, (3, 6))
    step, reference = build_random_step(model), copy.deepcopy(model).eval()
    expected = torch.zeros(3, dtype=torch.float64)
    for index, log_p in enumerate(reference(tokens).log_softmax(-1)):
        for entry in log_p:
            score = torch.autograd.grad(entry, reference.parameters(), retain_graph=True)
            derivative = sum((s * d).sum() for s, d in zip(score, step.values(), strict=True))
            expected[index] += entry.detach().exp() * derivative**2
    form = fisher_form(model.to(device, dtype), tokens, step, batch_size=2)
    assert torch.allclose(form.cpu(), expected, rtol=tolerance, atol=0)


@on_each_device
def test_measuring_does_not_modify_the_model_or_torch_settings(device):
    model = nn.Sequential(nn.Linear(2, 3), nn.BatchNorm1d(3), nn.Dropout(), nn.Linear(3, 2))
    model.to(device)[0].eval()
    before, x = copy.deepcopy(model.state_dict()), torch.randn(8, 2)
    flags = torch.backends.cudnn.allow_tf32, torch.get_float32_matmul_precision()
    assert path_lengths(model, [before, before], x).a == 0
    fisher_form(model, x, build_random_step(model))
    assert [layer.training for layer in model] == [False, True, True, True]
    assert all(torch.equal(value, before[name]) for name, value in model.state_dict().items())
    assert (torch.backends.cudnn.allow_tf32, torch.get_float32_matmul_precision()) == flags


def test_checkpoints_with_tied_weights_give_the_same_logits():
    model, tokens = TokenClassifier(), torch.randint(5, (3, 6))
    other = TokenClassifier().eval()
    assert torch.allclose(
        predict_logits(model, tokens, weights=other.state_dict()), other(tokens), atol=1e-5
    )


def test_a_shared_layer_is_measured_and_not_modified():
    layer = nn.Linear(2, 2)
    model, x = nn.Sequential(layer, nn.Tanh(), layer), torch.ones(1, 2)
    parameters, modified = list(model.parameters()), copy.deepcopy(model)
    modified[0].bias.data += 1
    assert torch.equal(predict_logits(model, x, weights=modified.state_dict()), modified(x))
    fisher_form(model, x, build_random_step(model))
    assert all(
        actual is original for actual, original in zip(model.parameters(), parameters, strict=True)
    )


def test_loss_changes_of_opposite_sign_do_not_cancel():
    after = torch.tensor([[0, math.log(3)]] * 2)
    tv = compute_step_lengths(torch.zeros(2, 2), after, labels=torch.tensor([0, 1])).tv
    assert tv == pytest.approx((math.log(2) + math.log(1.5)) / 2)


def test_lengths_of_a_logistic_path_have_closed_forms():
    """One input has a constant logit of 0, and the other's logit increases from 1 to 3."""
    path = (build_logistic_weights(slope) for slope in torch.linspace(1, 3, 2001).tolist())
    x, y = torch.tensor([[0.0], [1.0]]), torch.tensor([0, 1])
    lengths = path_lengths(
        nn.Linear(1, 2, bias=False), path, x, labels=y, mass=torch.tensor([3, 1])
    )
    arc = 2 * (math.atan(math.exp(1.5)) - math.atan(math.exp(0.5)))
    assert (lengths.a, lengths.b) == pytest.approx((arc / 2, arc / 4), rel=2e-4)
    assert lengths.tv == pytest.approx((math.log1p(math.exp(-1)) - math.log1p(math.exp(-3))) / 4)


def test_length_of_a_tiny_float32_path_is_independent_of_checkpoint_count():
    model, x = nn.Linear(1, 2, bias=False), torch.linspace(-1, 1, 20)[:, None]
    coarse_length, fine_length = (
        path_lengths(
            model,
            map(build_logistic_weights, torch.linspace(1, 1.01, checkpoint_count).tolist()),
            x,
        ).b
        for checkpoint_count in (2, 1001)
    )
    assert fine_length == pytest.approx(coarse_length, rel=0.01)


def test_kl_is_accurate_for_saturated_and_masked_logits():
    logits = torch.tensor([0.0, -2000.0])
    assert compute_kl_divergence(logits, logits) == 0
    assert compute_kl_divergence(logits, logits.flip(0)) == pytest.approx(2000)
    masked = torch.tensor([0, 0, torch.finfo(torch.float32).min])
    assert compute_kl_divergence(masked, torch.zeros(3)) == pytest.approx(math.log(1.5))


def test_a_generator_may_train_the_model_but_a_list_must_hold_copies():
    def iterate_checkpoints(model):
        for _ in range(3):
            model[0].weight.data[0] += 1
            yield model.state_dict()

    x = torch.ones(1, 1)
    streamed_model, copied_model, aliased_model = (mlp([1, 2], seed=0) for _ in range(3))
    copies = [copy.deepcopy(weights) for weights in iterate_checkpoints(copied_model)]
    assert (
        path_lengths(streamed_model, iterate_checkpoints(streamed_model), x).a
        == path_lengths(copied_model, copies, x).a
        > 0
    )
    with pytest.raises(InputError, match="deepcopy"):
        path_lengths(copied_model, list(iterate_checkpoints(aliased_model)), x)


@on_each_device
def test_dense_fisher_matrix_of_any_module_gives_its_form(device):
    torch.manual_seed(0)
    model, tokens = TokenClassifier().double(), torch.randint(5, (3, 6))
    step = build_random_step(model)
    expected = fisher_form(model, tokens, step).mean()
    flat_step = nn.utils.parameters_to_vector(step.values())
    matrix = fisher_matrix(model.to(device), tokens)
    assert matrix.device.type == device.type
    assert torch.allclose(flat_step @ matrix.cpu() @ flat_step, expected, rtol=1e-9, atol=0)
    assert model.training


@on_each_device
def test_simplex_functions_accept_batches_of_float32_predictions(device):
    logits = torch.arange(24.0).sin().reshape(2, 4, 3)
    p, q = logits.softmax(-1)
    expected = 2 * (p * q).double().sqrt().sum(-1).arccos()
    speeds = compute_tangent_lengths(*logits)
    p, q = p.to(device), q.to(device)
    halfway = great_circle(p, q, torch.tensor([0.5]))[0]
    assert halfway.device.type == device.type
    assert torch.allclose(fisher_rao_distance(p, halfway).cpu(), expected / 2, atol=1e-5)
    length = compute_curve_length(lambda t: great_circle(p[0], q[0], t), compute_probability_form)
    assert length == pytest.approx(float(expected[0]), abs=1e-5)
    device_speeds = compute_tangent_lengths(*logits.to(device))
    assert (device_speeds.a, device_speeds.b) == pytest.approx((speeds.a, speeds.b), rel=1e-12)


def test_length_of_a_reversing_curve_includes_both_directions():
    def evaluate_curve(t):
        return torch.stack([0 * t, 9 * (t - 1 / 3) ** 2], -1)

    start, turn, end = (2 * math.atan(math.exp(z / 2)) for z in (1, 0, 4))
    length = compute_curve_length(evaluate_curve, softmax_form, tolerance=1e-6)
    assert length == pytest.approx(start + end - 2 * turn, abs=1e-6)


def test_an_endpoint_with_infinite_speed_needs_a_larger_tolerance():
    edge = build_line(to_tensor([1, 0]), to_tensor([0, 1]))
    assert compute_curve_length(edge, compute_probability_form, tolerance=1e-6) == pytest.approx(
        math.pi, abs=1e-6
    )
    with pytest.raises(ConvergenceError, match="tolerance"):
        compute_curve_length(edge, compute_probability_form)


LOGITS, INPUTS, MODEL = torch.zeros(2, 2), torch.ones(2, 1), mlp([1, 2], seed=0)
ONE_HOT = torch.eye(2)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: compute_kl_divergence(LOGITS, LOGITS[0]), "shape"),
        (lambda: compute_kl_divergence(INPUTS, INPUTS), "two classes"),
        (lambda: compute_kl_divergence(LOGITS, LOGITS / 0), "finite"),
        (lambda: compute_step_lengths(LOGITS, LOGITS, mass=torch.tensor([1, -1])), "negative"),
        (
            lambda: compute_step_lengths(LOGITS, LOGITS, labels=torch.tensor([0, 2])),
            "between 0 and 1",
        ),
        (lambda: path_lengths(MODEL, [{}], INPUTS), "two checkpoints"),
        (
            lambda: predict_logits(MODEL, INPUTS, weights={"module.0.bias": LOGITS[0]}),
            "module.0.bias",
        ),
        (lambda: predict_logits(MODEL, INPUTS, weights={"0.bias": LOGITS}), "shape"),
        (lambda: predict_logits(MODEL, INPUTS[:0]), "no inputs"),
        (lambda: predict_logits(mlp([1, 2], seed=0).half(), INPUTS), "too coarse"),
        (
            lambda: predict_logits(MODEL, INPUTS, weights={"0.bias": LOGITS[0].bfloat16()}),
            "too coarse",
        ),
        (lambda: fisher_form(MODEL, INPUTS, {"0.bias": None}), "must be a tensor"),
        (lambda: fisher_form(MODEL, INPUTS, {}), "one or more"),
        (lambda: compute_scores(MODEL, INPUTS[:0]), "no inputs"),
        (lambda: compute_tangent_lengths(LOGITS[0], LOGITS[0]), "inputs, classes"),
        (lambda: fisher_rao_distance(ONE_HOT, ONE_HOT[0]), "differ in shape"),
        (lambda: fisher_rao_distance(ONE_HOT, LOGITS), "sum to 1"),
        (lambda: fisher_rao_distance(ONE_HOT, 3 * ONE_HOT - 1), "negative"),
        (lambda: fisher_rao_distance(ONE_HOT, LOGITS / 0), "sum to 1"),
        (lambda: great_circle(ONE_HOT, ONE_HOT, torch.tensor([1.5])), "from 0 to 1"),
        (lambda: compute_probability_form(ONE_HOT, LOGITS[0]), "shape"),
        (lambda: compute_probability_form(ONE_HOT, ONE_HOT), "sum to 0"),
        (lambda: compute_probability_form(ONE_HOT, 1 - 2 * ONE_HOT), "infinite"),
        (lambda: compute_curve_length(build_line(*ONE_HOT), softmax_form, tolerance=0), "positive"),
        (
            lambda: compute_curve_length(build_line(*ONE_HOT), lambda point, step: step),
            "one finite number",
        ),
    ],
)
def test_invalid_input_raises_input_error(call, message):
    with pytest.raises(InputError, match=message):
        call()
