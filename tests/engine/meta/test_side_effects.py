"""Modules whose forward pass has side effects, against a loop with a copy for each task."""

import copy

import pytest
import torch
from torch import nn
from torch.nn.functional import mse_loss
from torch.nn.utils import parametrizations

from taskspace.errors import InputError
from taskspace.experiments.own_tasks import task_dimension
from taskspace.meta import MAML, Episodes, MetaCurvature, meta_train
from taskspace.models.copying import clone_module
from tests.oracles import maml as oracle

INNER_RATE, INNER_STEPS = 0.1, 2


class SideEffectNetwork(nn.Module):
    """Two linear layers with `function(self, hidden)` between them."""

    def __init__(self, function):
        super().__init__()
        self.first, self.last, self.function = nn.Linear(4, 4), nn.Linear(4, 4), function
        self.mean = nn.Buffer(torch.zeros(4))
        self.frozen = nn.Parameter(torch.zeros(4), requires_grad=False)
        self.history = []

    def forward(self, x):
        return self.last(self.function(self, self.first(x).tanh()))


def update_buffer(model, hidden):
    model.mean.lerp_(hidden.detach().mean(0), 0.5)
    return hidden - model.mean


def assign_buffer(model, hidden):
    model.mean = model.mean + hidden.detach().mean(0)
    return hidden - model.mean


def update_buffer_after_first_pass(model, hidden):
    """Update the buffer unless all inputs are equal, as the first support set in `episodes` is."""
    return hidden if (hidden == hidden[0]).all() else update_buffer(model, hidden)


def update_frozen_parameter(model, hidden):
    model.frozen.data.add_(hidden.detach().mean(0))
    return hidden - model.frozen


def append_to_list(model, hidden):
    model.history.append(hidden.detach())
    return hidden + sum(model.history)


def register_hook(model, hidden):
    hidden.register_hook(lambda gradient: gradient / 2)
    return hidden


def register_guarded_hook(model, hidden):
    return register_hook(model, hidden) if model.training and hidden.requires_grad else hidden


def assign_weight_data(model, hidden):
    model.last.weight.data = torch.renorm(model.last.weight.data, 2, 0, 0.3)
    return hidden


def clamp_weight(model, hidden):
    with torch.no_grad():
        model.last.weight.clamp_(-0.2, 0.2)
    return hidden


SIDE_EFFECTS = [
    update_buffer,
    assign_buffer,
    update_buffer_after_first_pass,
    update_frozen_parameter,
    append_to_list,
    register_hook,
    register_guarded_hook,
    assign_weight_data,
    clamp_weight,
]
MODELS = {f.__name__: lambda f=f: SideEffectNetwork(f) for f in SIDE_EFFECTS} | {
    "spectral norm": lambda: parametrizations.spectral_norm(nn.Linear(4, 4)),
    "spectral norm hook": lambda: nn.utils.spectral_norm(nn.Linear(4, 4)),
}


@pytest.fixture
def episodes():
    torch.manual_seed(0)
    tensors = torch.randn(4, 3, 6, 4).double()
    tensors[0, 0] = 0
    return Episodes(*tensors)


def run_reference_task(model, support_x, support_y, query_x, query_y):
    """Return the query loss and its meta-gradient, for a copy of `model` that holds the weights."""
    model = clone_module(model)
    slots = [
        (layer._parameters, name)
        for layer in model.modules()
        for name, parameter in layer.named_parameters(recurse=False)
        if parameter.requires_grad
    ]
    initial = [parameters[name] for parameters, name in slots]
    weights = initial
    for _ in range(INNER_STEPS):
        gradients = torch.autograd.grad(
            mse_loss(model(support_x), support_y), weights, create_graph=True
        )
        weights = [w - INNER_RATE * g for w, g in zip(weights, gradients, strict=True)]
        for (parameters, name), weight in zip(slots, weights, strict=True):
            parameters[name] = weight
    loss = mse_loss(model(query_x), query_y)
    return loss.detach(), torch.cat([g.flatten() for g in torch.autograd.grad(loss, initial)])


def assert_matches_reference_loop(learner, model, episodes):
    results = [run_reference_task(model, *task) for task in zip(*episodes, strict=True)]
    expected_losses, expected_gradients = map(torch.stack, zip(*results, strict=True))
    losses = learner.query_losses(episodes)
    gradients = torch.autograd.grad(losses.sum(), list(learner.parameters().values()))
    torch.testing.assert_close(losses, expected_losses)
    torch.testing.assert_close(
        torch.cat([g.flatten() for g in gradients]), expected_gradients.sum(0)
    )
    with torch.inference_mode():
        outputs = learner.query_outputs(learner.adapted_parameters(episodes), episodes)
    torch.testing.assert_close((outputs - episodes.query_y).square().mean((1, 2)), expected_losses)


def create_learner(model, method=MAML):
    return method(model, mse_loss, inner_rate=INNER_RATE, inner_steps=INNER_STEPS)


@pytest.mark.parametrize("method", [MAML, MetaCurvature])
@pytest.mark.parametrize("name", MODELS)
def test_each_task_runs_as_on_a_fresh_copy(episodes, name, method):
    model = MODELS[name]().double()
    learner = create_learner(model, method)
    assert_matches_reference_loop(learner, model, episodes)
    torch.testing.assert_close(learner.model.state_dict(), model.state_dict(), rtol=0, atol=0)


def test_side_effects_are_detected_again_after_a_change_of_mode(episodes):
    model = SideEffectNetwork(register_guarded_hook).double().eval()
    learner = create_learner(model)
    assert_matches_reference_loop(learner, model, episodes)
    learner.model.train()
    assert_matches_reference_loop(learner, model.train(), episodes)


def test_the_detection_does_not_advance_the_random_state(episodes):
    learner = create_learner(nn.Sequential(nn.Linear(4, 4), nn.Dropout()).double())
    losses = []
    for _ in range(2):
        torch.manual_seed(1)
        losses.append(learner.query_losses(episodes))
    assert torch.equal(*losses)


def test_a_replaced_parameter_is_named(episodes):
    def replace_bias(model, hidden):
        model.last.bias = nn.Parameter(model.last.bias.clamp(min=0))
        return hidden

    with pytest.raises(InputError, match=r"replaces the parameter 'last\.bias'"):
        create_learner(SideEffectNetwork(replace_bias).double()).query_losses(episodes)


def test_a_complex_parameter_is_named():
    with pytest.raises(InputError, match=r"layer '0' \(Linear\) has the complex parameter"):
        create_learner(nn.Sequential(nn.Linear(4, 4, dtype=torch.cfloat)))


def build_backbone_model(*, affine=True):
    norm = nn.BatchNorm1d(4, affine=affine)
    norm.running_mean.normal_()
    norm.running_var.uniform_(0.5, 2)
    backbone = nn.Sequential(nn.Linear(4, 4), norm).requires_grad_(False).eval()
    return nn.Sequential(nn.Linear(4, 4), backbone, nn.Tanh(), nn.Linear(4, 4)).double()


@pytest.mark.parametrize("affine", [True, False])
def test_a_frozen_batch_norm_in_evaluation_mode_keeps_its_statistics(episodes, affine):
    model = build_backbone_model(affine=affine)
    assert_matches_reference_loop(create_learner(model), model, episodes)


def test_task_dimension_keeps_a_frozen_batch_norm_in_evaluation_mode(episodes):
    def sample_episodes(count, generator):
        return Episodes(*torch.randn(4, count, 6, 4, generator=generator).double())

    model = build_backbone_model()
    result = task_dimension(
        model, mse_loss, sample_episodes, inner_rate=0.1, steps=2, batch=2, tasks=12
    )
    norm = copy.deepcopy(result.learner.model).train()[1][1]
    assert not norm.training
    assert torch.equal(norm.running_mean, model[1][1].running_mean)


@pytest.mark.parametrize(("is_frozen", "is_training"), [(True, True), (False, False)])
def test_any_other_batch_norm_uses_the_statistics_of_each_task(episodes, is_frozen, is_training):
    model = build_backbone_model()
    model[1].requires_grad_(not is_frozen).train(is_training)
    actual = create_learner(model).query_losses(episodes).mean().item()
    expected = oracle.compute_meta_loss(model.train(), mse_loss, episodes, INNER_RATE, INNER_STEPS)
    assert actual == pytest.approx(expected)


def test_a_checkpoint_without_the_running_statistics_is_rejected(episodes, tmp_path):
    model, path = build_backbone_model(), tmp_path / "run.npz"
    with_statistics, without_statistics = create_learner(model), create_learner(model.train())
    meta_train(without_statistics, lambda: episodes, steps=1, rate=0.01, checkpoint=path)
    with pytest.raises(InputError, match=r"no '1\.1\.running_mean'"):
        meta_train(with_statistics, lambda: episodes, steps=2, rate=0.01, checkpoint=path)
