import copy

import pytest
import torch
from torch import nn
from torch.nn.functional import cross_entropy, mse_loss
from torch.nn.utils import parameters_to_vector

from taskspace.errors import ConvergenceError, InputError
from taskspace.meta import MAML, Episodes, MetaCurvature, SineTasks, meta_train
from taskspace.models.mlp import mlp
from tests.devices import on_each_device
from tests.oracles import maml as oracle


def build_sampler(family, task_count):
    generator = torch.Generator().manual_seed(0)
    return lambda: family.sample(task_count, generator)


def build_classifier(*layers):
    """Build a classifier of 2 × 4 inputs, with `layers` between its first layer and its head."""
    head = nn.Tanh(), nn.Flatten(), nn.Linear(8, 3)
    return nn.Sequential(nn.Linear(4, 4), nn.Tanh(), *layers, *head).double()


class Recurrent(nn.GRU):
    def forward(self, x):
        return super().forward(x)[0]


class Branching(nn.Linear):
    """`vmap` cannot run it. Its second layer is never used."""

    def __init__(self):
        super().__init__(4, 4)
        self.unused = nn.Linear(1, 1)

    def forward(self, x):
        return super().forward(x) if x.sum() > 0 else x


MODELS = {
    "recurrent": lambda: build_classifier(Recurrent(4, 4, batch_first=True)),
    "branching on its input": lambda: build_classifier(Branching()),
    "batch norm without convolution": lambda: build_classifier(nn.BatchNorm1d(2)),
    "batch norm": lambda: build_classifier(nn.Conv1d(2, 2, 1), nn.BatchNorm1d(2)),
    "layer norm": lambda: build_classifier(nn.LayerNorm(4)),
    "instance norm": lambda: build_classifier(nn.InstanceNorm1d(2, affine=True)),
    "group norm": lambda: build_classifier(nn.GroupNorm(1, 2)),
    "weight norm": lambda: build_classifier(nn.utils.parametrizations.weight_norm(nn.Linear(4, 4))),
    "attention": lambda: build_classifier(
        nn.TransformerEncoderLayer(4, 2, 2, 0.0, "gelu", batch_first=True)
    ),
    "a layer used twice": lambda: build_classifier(*2 * [nn.Linear(4, 4)]),
}


@on_each_device
@pytest.mark.parametrize("name", MODELS)
def test_loss_and_meta_gradient_match_a_loop_over_tasks(device, name):
    torch.manual_seed(0)
    model = MODELS[name]()
    x, y = torch.randn(2, 2, 6, 2, 4).double(), torch.randint(3, (2, 2, 6))
    episodes = Episodes(x[0], y[0], x[1], y[1])
    expected_loss = oracle.compute_meta_loss(model, cross_entropy, episodes, 0.4, 2)
    expected = oracle.compute_meta_gradient(model, cross_entropy, episodes, 0.4, 2)
    learner = MAML(model.to(device), cross_entropy, inner_rate=0.4, inner_steps=2)
    loss = learner.query_losses(episodes).mean()
    gradients = torch.autograd.grad(loss, list(learner.model.parameters()), materialize_grads=True)
    gradient = torch.cat([g.flatten() for g in gradients])
    assert loss.item() == pytest.approx(expected_loss, rel=1e-10)
    assert (gradient.cpu() - expected).norm() < 1e-6 * expected.norm()


@pytest.mark.parametrize("steps", [1, 3])
def test_maml_is_second_order_in_every_coordinate(steps):
    model = mlp([1, 5, 1], seed=0, activation=nn.Tanh).double()
    episodes = build_sampler(SineTasks(sines=3, support=7, query=5), 3)()
    learner = MAML(model, mse_loss, inner_rate=0.05, inner_steps=steps)
    for row, x, y in zip(learner.adapted_parameters(episodes), *episodes[:2], strict=True):
        adapted = oracle.adapt_model(model, mse_loss, x, y, 0.05, steps)
        assert (row - parameters_to_vector(adapted.parameters())).abs().max() <= 1e-12
    expected = oracle.compute_meta_gradient(model, mse_loss, episodes, 0.05, steps)
    actual = torch.autograd.grad(learner.query_losses(episodes).mean(), learner.model.parameters())
    assert (parameters_to_vector(actual) - expected).norm() <= 1e-7 * expected.norm()


def test_the_first_step_updates_weights_and_factors_at_their_own_rates():
    """Adam's first update is −rate × sign(gradient). The gradient is from finite differences."""
    model = mlp([1, 3, 1], seed=0, activation=nn.Tanh).double()
    episodes = build_sampler(SineTasks(sines=2, support=7, query=5), 3)()
    learner = MetaCurvature(model, mse_loss, inner_rate=0.05)
    trainable = [*learner.parameters().values(), *learner.get_factors().values()]
    before = parameters_to_vector(trainable).detach()
    factors = {
        name: [torch.eye(n).double() for n in p.shape] for name, p in model.named_parameters()
    }
    axes = torch.eye(len(before)).double()
    gradients = torch.tensor(
        [
            oracle.compute_directional_derivative(a, model, mse_loss, episodes, 0.05, 1, factors)
            for a in axes
        ]
    )
    meta_train(learner, lambda: episodes, steps=1, rate=0.01, factor_rate=0.002)
    rates = torch.where(torch.arange(len(before)) < 10, 0.01, 0.002)
    update = parameters_to_vector(trainable).detach() - before
    torch.testing.assert_close(update, -(rates * gradients.sign()).double(), rtol=1e-2, atol=0)


def test_the_chunk_size_does_not_change_the_results(monkeypatch):
    def train_and_adapt():
        learner = MAML(mlp([1, 8, 1], seed=0).double(), mse_loss, inner_rate=0.01)
        sample = build_sampler(SineTasks(sines=2, support=6, query=4), 7)
        losses = meta_train(learner, sample, steps=3, rate=0.01)
        rows = learner.adapted_parameters(episodes := sample())
        results = torch.tensor(losses), rows, learner.query_outputs(rows, episodes)
        return len(list(learner.split_episodes(episodes))), results

    default_chunk_count, expected = train_and_adapt()
    monkeypatch.setattr("taskspace.meta.maml._MAX_INPUTS_PER_CHUNK", 30)
    chunk_count, actual = train_and_adapt()
    assert (default_chunk_count, chunk_count) == (1, 3)
    torch.testing.assert_close(actual, expected, rtol=1e-10, atol=1e-12)


def test_a_hook_on_a_relu_network_is_called():
    model = mlp([1, 8, 1], seed=0).double()
    model[1].register_forward_hook(lambda layer, inputs, output: 2 * output)
    episodes = build_sampler(SineTasks(sines=2), 3)()
    actual = MAML(model, mse_loss, inner_rate=0.01).query_losses(episodes).mean().item()
    assert actual == pytest.approx(oracle.compute_meta_loss(model, mse_loss, episodes, 0.01, 1))


class DictionaryOutput(nn.Conv1d):
    def forward(self, x):
        return {"output": super().forward(x), "nothing": None}


@pytest.mark.parametrize(
    ("build_model", "loss", "convert_inputs"),
    [
        (lambda: nn.Embedding(3, 2, padding_idx=0), mse_loss, lambda x: (x[..., 0] > 0).long()),
        (lambda: nn.LSTM(2, 2), lambda out, y: mse_loss(out[0], y), lambda x: x),
        (lambda: DictionaryOutput(6, 6, 1), lambda out, y: mse_loss(out["output"], y), lambda x: x),
        (lambda: mlp([2, 4, 2], seed=0), lambda out, y: out.sub_(y).square().mean(), lambda x: x),
        (lambda: mlp([2, 4, 2], seed=0), mse_loss, lambda x: x),
    ],
    ids=["padded embedding", "tuple", "dictionary", "loss in place", "ReLU network"],
)
def test_unusual_models_match_autograd_on_one_task_at_a_time(build_model, loss, convert_inputs):
    torch.manual_seed(0)
    model, (x, y) = build_model().double(), torch.randn(2, 2, 3, 6, 2).double()
    episodes = Episodes(convert_inputs(x[0]), y[0], convert_inputs(x[1]), y[1])
    initial, total = dict(model.named_parameters()), 0
    for support_x, support_y, query_x, query_y in zip(*episodes, strict=True):
        gradients = torch.autograd.grad(
            loss(model(support_x), support_y), model.parameters(), create_graph=True
        )
        adapted = {
            name: p - 0.1 * g for (name, p), g in zip(initial.items(), gradients, strict=True)
        }
        total += loss(torch.func.functional_call(model, adapted, query_x), query_y)
    learner = MAML(model, loss, inner_rate=0.1)
    actual = torch.autograd.grad(learner.query_losses(episodes).sum(), learner.model.parameters())
    torch.testing.assert_close(actual, torch.autograd.grad(total, list(initial.values())))
    with torch.inference_mode():
        last_row = learner.adapted_parameters(Episodes(*(t.clone() for t in episodes)))[-1]
    torch.testing.assert_close(last_row, torch.cat([p.flatten() for p in adapted.values()]))


def test_the_query_loss_is_differentiable_in_the_support_data():
    learner = MAML(mlp([1, 4, 1], seed=0).double(), mse_loss, inner_rate=0.01)
    x, y, *query = build_sampler(SineTasks(sines=2, support=3, query=2), 2)()
    support = [t.clone().requires_grad_() for t in (x, y)]
    assert torch.autograd.gradcheck(lambda *s: learner.query_losses(Episodes(*s, *query)), support)


def test_bad_arguments_are_rejected():
    unreduced_learner = MAML(nn.Linear(1, 1), nn.MSELoss(reduction="none"), inner_rate=0.1)
    with pytest.raises(InputError, match="must return a scalar"):
        unreduced_learner.query_losses(build_sampler(SineTasks(sines=2), 3)())
    with pytest.raises(InputError, match="factor of 9,000 rows"):
        MetaCurvature(nn.Embedding(9000, 1), mse_loss, inner_rate=0.1)
    x, y, *query = build_sampler(SineTasks(sines=2), 3)()
    with pytest.raises(InputError, match="four tensors"):
        MAML(nn.Linear(1, 1), mse_loss, inner_rate=0.1).query_losses(Episodes(x, y[:2], *query))


def test_training_lowers_the_loss_and_changes_neither_frozen_parameters_nor_the_original():
    model = mlp([1, 20, 20, 1], seed=0)
    model[0].requires_grad_(False)
    before = copy.deepcopy(model.state_dict())
    learner = MAML(model, mse_loss, inner_rate=0.01)
    losses = meta_train(learner, build_sampler(SineTasks(sines=1), 16), steps=200, rate=0.01)
    assert sum(losses[-20:]) < sum(losses[:20]) / 2
    assert torch.equal(learner.model[0].weight, before["0.weight"])
    assert all(torch.equal(value, before[name]) for name, value in model.state_dict().items())


def test_a_diverging_run_raises():
    learner = MAML(mlp([1, 8, 1], seed=0), mse_loss, inner_rate=1e6, inner_steps=5)
    with pytest.raises(ConvergenceError, match="diverged at step 1"):
        meta_train(learner, build_sampler(SineTasks(sines=2), 4), steps=3, rate=0.01)
