"""Meta-learning under the caller's cuDNN and autocast settings, and without free memory."""

import pytest
import torch
from torch import nn
from torch.backends import cudnn
from torch.nn.functional import mse_loss

from taskspace.meta import MAML, SineTasks, meta_train
from taskspace.models.mlp import mlp
from tests.devices import on_each_device
from tests.oracles import maml as oracle

EPISODES = SineTasks(sines=2).sample(3, torch.Generator().manual_seed(0))


@pytest.mark.parametrize(
    "use_learner",
    [
        lambda learner: meta_train(learner, lambda: EPISODES, steps=1, rate=0.01),
        lambda learner: learner.adapted_parameters(EPISODES),
        lambda learner: learner.query_losses(EPISODES),
        lambda learner: learner.query_outputs(torch.ones(3, 2), EPISODES),
    ],
    ids=["training", "adapting", "losses", "outputs"],
)
def test_cudnn_is_deterministic_in_both_passes_and_its_flags_are_restored(use_learner, monkeypatch):
    monkeypatch.setattr(cudnn, "deterministic", False)
    monkeypatch.setattr(cudnn, "benchmark", True)
    learner, observed = MAML(nn.Linear(1, 1), mse_loss, inner_rate=0.01), set()

    def record_flags(*_):
        observed.add((cudnn.deterministic, cudnn.benchmark))

    learner.model.register_forward_hook(record_flags)
    learner.model.weight.register_hook(record_flags)
    use_learner(learner)
    assert observed == {(True, False)}
    assert (cudnn.deterministic, cudnn.benchmark) == (False, True)


def test_an_out_of_memory_error_does_not_disable_vmap():
    learner, errors = MAML(nn.Linear(1, 1), mse_loss, inner_rate=0.01), [torch.OutOfMemoryError()]

    def raise_once(*_):
        if errors:
            raise errors.pop()

    learner.model.register_forward_hook(raise_once)
    with pytest.raises(torch.OutOfMemoryError):
        learner.query_losses(EPISODES)
    assert len(learner.query_losses(EPISODES)) == 3
    assert len(list(learner.split_episodes(EPISODES))) == 1


@on_each_device
def test_a_relu_network_under_autocast_matches_a_float64_loop(device):
    """The tolerances allow for the 8 significant bits of bfloat16, over a few layers."""
    model = mlp([1, 8, 1], seed=0)
    learner = MAML(model.to(device), mse_loss, inner_rate=0.01)
    with torch.autocast(device.type, torch.bfloat16):
        (loss,) = meta_train(learner, lambda: EPISODES, steps=1, rate=0.01, clip=1e9)
    arguments = model.cpu().double(), mse_loss, EPISODES, 0.01, 1
    actual = torch.cat([p.grad.flatten() for p in learner.model.parameters()]).cpu()
    expected = oracle.compute_meta_gradient(*arguments)
    assert loss == pytest.approx(oracle.compute_meta_loss(*arguments), rel=0.02)
    assert (actual - expected).norm() < 0.05 * expected.norm()
