"""Modules that need more than a functional call: the correct result, or a specific error."""

import copy
from types import MethodType

import pytest
import torch
from torch import nn
from torch.autograd.function import once_differentiable
from torch.nn import functional
from torch.nn.functional import mse_loss
from torch.nn.modules.module import register_module_forward_hook, register_module_forward_pre_hook
from torch.nn.utils import parameters_to_vector
from torch.utils.checkpoint import checkpoint

from taskspace.errors import InputError
from taskspace.meta import MAML, Episodes, meta_train
from taskspace.models.affine import split_affine
from taskspace.models.mlp import mlp
from tests.engine.meta.random_modules import Apply, Checkpointed, build_hook_weight_norm
from tests.oracles import maml as oracle


@pytest.fixture
def episodes():
    torch.manual_seed(0)
    return Episodes(*torch.randn(4, 3, 6, 4).double())


@pytest.fixture
def token_episodes(episodes):
    support, query = torch.randint(3, (2, 3, 6))
    return episodes._replace(support_x=support, query_x=query)


def compute_loss(model, episodes, inner_steps=1):
    learner = MAML(model.double(), mse_loss, inner_rate=0.1, inner_steps=inner_steps)
    return learner.query_losses(episodes).mean().item()


@pytest.mark.parametrize("name", ["", "0", "1"])
def test_an_instance_forward_bypasses_the_relu_fast_path(episodes, name):
    model = mlp([4, 8, 4], seed=0).double()
    layer = model.get_submodule(name)
    layer.forward = MethodType(lambda self, x: 2 * type(self).forward(self, x), layer)
    expected = oracle.compute_meta_loss(model, mse_loss, episodes, 0.1, 1)
    assert compute_loss(model, episodes) == pytest.approx(expected, rel=1e-12)


@pytest.mark.parametrize(
    ("register", "hook"),
    [
        (register_module_forward_hook, lambda layer, inputs, output: output.tanh()),
        (register_module_forward_pre_hook, lambda layer, inputs: inputs[0].tanh()),
    ],
)
def test_a_global_hook_bypasses_the_fast_paths(episodes, register, hook):
    model = mlp([4, 8, 4], seed=0).double()
    with register(hook):
        expected = oracle.compute_meta_loss(model, mse_loss, episodes, 0.1, 1)
        assert compute_loss(model, episodes) == pytest.approx(expected, rel=1e-12)
        assert len(split_affine(model)[0]) == 0


def test_a_forward_that_closes_over_the_original_is_rejected(episodes):
    model = mlp([4, 8, 4], seed=0)
    model.forward = lambda x: 2 * nn.Sequential.forward(model, x)
    with pytest.raises(InputError, match=r"'0\.weight' through a closure"):
        compute_loss(model, episodes)


def test_a_parameter_that_is_read_from_a_list_is_rejected(episodes):
    model = nn.Linear(4, 4)
    model.aliases = [model.bias]
    model.register_forward_hook(lambda layer, _, output: output * torch.stack(layer.aliases))
    with pytest.raises(InputError, match="'bias' through a closure or an unregistered attribute"):
        compute_loss(model, episodes)


def test_a_first_layer_that_works_in_place_leaves_the_episodes_unchanged(episodes):
    linear, before = nn.Linear(4, 4), copy.deepcopy(episodes)
    expected = compute_loss(nn.Sequential(nn.ELU(), linear), episodes, 2)
    assert compute_loss(nn.Sequential(nn.ELU(inplace=True), linear), episodes, 2) == expected
    assert all(map(torch.equal, episodes, before))


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
@pytest.mark.parametrize("norm", [nn.LayerNorm, nn.BatchNorm1d, nn.InstanceNorm1d])
def test_norm_statistics_do_not_overflow_under_autocast(norm, dtype):
    torch.manual_seed(0)
    model, x = nn.Sequential(nn.Linear(8, 8, bias=False), norm(8)), 500 * torch.randn(2, 16, 8, 8)
    rows = parameters_to_vector(model.parameters()).expand(2, -1)
    with torch.autocast("cpu", dtype):
        actual = MAML(model, mse_loss, inner_rate=0.1).query_outputs(rows, Episodes(x, x, x, x))
        expected = torch.stack([model(inputs) for inputs in x])
    assert actual.float().std().item() == pytest.approx(1, abs=0.01)
    torch.testing.assert_close(actual, expected, rtol=0, atol=8 * torch.finfo(dtype).eps)


@pytest.mark.parametrize(
    ("norm", "shape"), [(nn.BatchNorm1d, (2, 1, 4)), (nn.InstanceNorm1d, (2, 5, 4, 1))]
)
def test_a_norm_over_one_value_is_rejected(norm, shape):
    with pytest.raises(InputError, match="more than 1 value per channel"):
        compute_loss(norm(4, affine=True), Episodes(*torch.ones(4, *shape)))


@pytest.mark.parametrize(
    ("layer", "message"),
    [
        (nn.LazyLinear(4), r"layer '1' \(LazyLinear\) is lazy"),
        (nn.LazyBatchNorm1d(affine=False), r"layer '1' \(LazyBatchNorm1d\) is lazy"),
        (nn.EmbeddingBag(3, 4), r"layer '1' \(EmbeddingBag\) has no second derivative"),
        (nn.Embedding(3, 4, max_norm=1), r"'1\.weight' has max_norm"),
    ],
)
def test_an_unsupported_layer_is_named(token_episodes, layer, message):
    model = nn.Sequential(Apply(lambda tokens: tokens[:, None]), layer, nn.Flatten())
    with pytest.raises(InputError, match=message):
        compute_loss(model, token_episodes)


def test_a_frozen_embedding_may_have_max_norm(token_episodes):
    table = nn.Embedding(3, 4, max_norm=1).requires_grad_(False)
    model = nn.Sequential(table, nn.Linear(4, 4)).double()
    expected = oracle.compute_meta_loss(model, mse_loss, token_episodes, 0.1, 1)
    assert compute_loss(model, token_episodes) == pytest.approx(expected, rel=1e-12)


@pytest.mark.parametrize("options", [{"padding_idx": 1}, {"scale_grad_by_freq": True}])
def test_a_functional_embedding_keeps_its_gradient_options(token_episodes, options):
    def embed_tokens(tokens, table):
        return functional.embedding(tokens, table.weight, **options)

    model = Apply(embed_tokens, nn.Embedding(3, 4)).double()
    expected = oracle.compute_meta_loss(model, mse_loss, token_episodes, 0.1, 3)
    learner = MAML(model, mse_loss, inner_rate=0.1, inner_steps=3)
    assert learner.query_losses(token_episodes).mean().item() == pytest.approx(expected, rel=1e-12)

    def compute_meta_gradient(episodes):
        loss = learner.query_losses(episodes).sum()
        return torch.autograd.grad(loss, learner.model.parameters())[0]

    sequential_gradient = sum(map(compute_meta_gradient, token_episodes.split(1)))
    torch.testing.assert_close(compute_meta_gradient(token_episodes), sequential_gradient)


def test_a_once_differentiable_function_adapts_but_has_no_meta_gradient(episodes):
    class Sine(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.save_for_backward(x)
            return x.sin()

        @staticmethod
        @once_differentiable
        def backward(ctx, gradient):
            return gradient * ctx.saved_tensors[0].cos()

    model = nn.Sequential(nn.Linear(4, 4), Apply(Sine.apply)).double()
    with torch.no_grad():
        actual = compute_loss(model, episodes)
    assert actual == pytest.approx(
        oracle.compute_meta_loss(model, mse_loss, episodes, 0.1, 1), rel=1e-12
    )
    with pytest.raises(InputError, match="once_differentiable"):
        compute_loss(model, episodes)


def test_a_meta_trained_model_with_a_weight_hook_can_start_another_learner(episodes):
    learner = MAML(build_hook_weight_norm().double(), mse_loss, inner_rate=0.1)
    meta_train(learner, lambda: episodes, steps=2, rate=0.01)
    assert compute_loss(learner.model, episodes) == learner.query_losses(episodes).mean().item()


@pytest.mark.parametrize("use_reentrant", [False, True])
def test_activation_checkpointing_works_again_after_an_error(episodes, use_reentrant):
    with pytest.raises(RuntimeError, match="shapes cannot be multiplied"):
        compute_loss(Checkpointed(nn.Linear(5, 4), use_reentrant), episodes)
    calls = []

    def record_call(x):
        calls.append(x)
        return x.sin()

    checkpoint(
        record_call, torch.ones((), requires_grad=True), use_reentrant=use_reentrant
    ).backward()
    assert len(calls) == 2
