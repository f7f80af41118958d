"""MAML and Meta-Curvature against a reference loop, on modules that are composed at random.

The loop trains a fresh module in place with `backward`, and has no activation checkpointing. Its
meta-gradient is a central difference, so it depends on none of torch's second derivatives.
"""

from functools import reduce

import pytest
import torch
from hypothesis import example, given, settings
from hypothesis import strategies as st
from torch import nn
from torch.nn.functional import cross_entropy, mse_loss

from taskspace.meta import MAML, Episodes, MetaCurvature
from tests.engine.meta.random_modules import (
    LAYERS,
    WIDTH,
    ArchitectureNode,
    Checkpointed,
    architectures,
    build_module,
)

INNER_RATE, STEP_SIZE = 0.05, 1e-6

pytestmark = pytest.mark.filterwarnings("ignore:There is a performance drop")


def build_model(architectures, seed):
    torch.manual_seed(seed)
    layers = nn.Linear(WIDTH, WIDTH), *map(build_module, architectures)
    return nn.Sequential(*layers, nn.Flatten(), nn.Linear(WIDTH**2, 3)).double()


def run_reference_loop(model, values, loss, episodes, inner_steps):
    """Return the query losses and the adapted weights. `values` has the weights and the factors."""
    for layer in model.modules():
        if isinstance(layer, Checkpointed):
            layer.is_enabled = False
        if isinstance(layer, nn.Hardsigmoid):  # torch's own gradient rounds 1/6 to float32.
            layer.forward = lambda x: (x / 6 + 0.5).clamp(0, 1)
    parameters = {name: p for name, p in model.named_parameters() if p.requires_grad}
    losses, rows = [], []
    for support_x, support_y, query_x, query_y in zip(*episodes, strict=True):
        for name, p in parameters.items():
            p.detach().copy_(values[name])
        for _ in range(inner_steps):
            model.zero_grad()
            loss(model(support_x), support_y).backward()
            for name, p in parameters.items():
                if p.grad is not None:
                    factors = [m for key, m in values.items() if key.startswith(f"{name}:")]
                    matrix = reduce(torch.kron, factors or [torch.eye(p.numel()).double()])
                    p.detach().sub_(INNER_RATE * (matrix @ p.grad.to_dense().flatten()).view_as(p))
        losses.append(loss(model(query_x), query_y).detach())
        rows.append(torch.cat([p.detach().flatten() for p in parameters.values()]))
    return torch.stack(losses), torch.stack(rows)


def assert_matches_reference_loop(architectures, method, loss, inner_steps, task_count, seed):
    learner = method(
        build_model(architectures, seed), loss, inner_rate=INNER_RATE, inner_steps=inner_steps
    )
    reference = build_model(architectures, seed)
    x = torch.randn(2, task_count, 5, WIDTH, WIDTH).double()
    y = torch.randn(2, task_count, 5, 3).double()
    y = y.argmax(-1) if loss is cross_entropy else y
    episodes = Episodes(x[0], y[0], x[1], y[1])
    for factor in learner.get_factors().values():
        factor.detach().add_(0.1 * torch.randn_like(factor))
    trainable = learner.parameters() | learner.get_factors()
    direction = {name: torch.randn_like(value) for name, value in trainable.items()}

    def run_reference(distance):
        values = {name: v.detach() + distance * direction[name] for name, v in trainable.items()}
        return run_reference_loop(reference, values, loss, episodes, inner_steps)

    expected_losses, expected_rows = run_reference(0)
    losses = learner.query_losses(episodes)
    torch.testing.assert_close(losses, expected_losses, rtol=1e-9, atol=1e-9)
    rows = learner.adapted_parameters(episodes)
    torch.testing.assert_close(rows, expected_rows, rtol=1e-9, atol=1e-9)
    gradients = torch.autograd.grad(losses.sum(), list(trainable.values()), materialize_grads=True)
    derivative = sum((g * d).sum() for g, d in zip(gradients, direction.values(), strict=True))
    fine, coarse = (
        (run_reference(step)[0] - run_reference(-step)[0]).sum() / (2 * step)
        for step in (STEP_SIZE, 2 * STEP_SIZE)
    )
    expected = (4 * fine - coarse) / 3  # Richardson extrapolation, for sharply curved losses.
    torch.testing.assert_close(derivative, expected, rtol=1e-5, atol=1e-6)


@settings(max_examples=settings().max_examples // 2)
@example(
    architectures=[
        ArchitectureNode("twice", (ArchitectureNode("twice", ("embedding",)),)),
        "attention",
    ],
    method=MAML,
    loss=mse_loss,
    inner_steps=1,
    task_count=2,
    seed=31,
)
@given(
    architectures=st.lists(architectures, min_size=1, max_size=3),
    method=st.sampled_from([MAML, MetaCurvature]),
    loss=st.sampled_from([mse_loss, cross_entropy]),
    inner_steps=st.integers(1, 3),
    task_count=st.integers(1, 3),
    seed=st.integers(0, 2**16),
)
def test_a_random_module_matches_the_reference_loop(
    architectures, method, loss, inner_steps, task_count, seed
):
    assert_matches_reference_loop(architectures, method, loss, inner_steps, task_count, seed)


@pytest.mark.parametrize("layer", LAYERS)
def test_each_layer_matches_the_reference_loop(layer):
    assert_matches_reference_loop([layer], MetaCurvature, mse_loss, 2, 2, seed=0)


@pytest.mark.parametrize("combinator", ["checkpoint", "reentrant checkpoint"])
@pytest.mark.parametrize("inner_steps", [1, 5])
def test_activation_checkpointing_changes_nothing(combinator, inner_steps):
    block = ArchitectureNode(
        combinator,
        (
            ArchitectureNode(
                "sequence", ("tied pair", ArchitectureNode(combinator, ("layer norm",)))
            ),
        ),
    )
    assert_matches_reference_loop([block], MAML, mse_loss, inner_steps, 2, seed=0)


@pytest.mark.skipif(
    not hasattr(torch.jit, "script"), reason="this torch cannot compile TorchScript"
)
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_torchscript_layer_matches_the_reference_loop(monkeypatch):
    monkeypatch.setitem(LAYERS, "scripted", lambda: torch.jit.script(nn.LayerNorm(WIDTH)))
    assert_matches_reference_loop(["scripted", "tanh"], MAML, mse_loss, 2, 2, seed=0)
