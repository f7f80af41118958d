"""The minibatch loop: its agreement with torch's SGD, and its device synchronisations."""

import copy
import warnings
from collections import deque
from contextlib import contextmanager

import numpy as np
import pytest
import torch
from scipy.sparse import coo_array
from torch import nn
from torch.overrides import TorchFunctionMode

from taskspace.models.mlp import mlp
from taskspace.transfer import MinibatchSettings
from taskspace.transfer.samples import Samples
from taskspace.transfer.training.interpolations import Displacement
from taskspace.transfer.training.minibatches import run_minibatch_steps
from tests.devices import on_each_device

PAIR = Samples(torch.arange(4.0).view(2, 2) / 8, torch.arange(2), torch.arange(2))


@on_each_device
@pytest.mark.parametrize("momentum", [0, 0.9])
def test_training_on_one_pair_matches_torch_sgd(device, momentum):
    """The rate decay, the mixing and the momentum reset are those of the released script."""
    model = mlp([2, 3, 2], seed=0, activation=nn.Tanh).double().to(device)
    model.unused = nn.Parameter(torch.ones(1, dtype=torch.float64, device=device))
    pair, expected = PAIR.cast_like(model.unused), copy.deepcopy(model)
    settings = MinibatchSettings(
        epochs=10,
        batch=3,
        rate=0.5,
        momentum=momentum,
        weight_decay=0.1,
        decay="steps",
        forgets_momentum=True,
    )
    interpolation = Displacement(pair, 2, coo_array([[1.0]]), "arcsine")
    deque(run_minibatch_steps(model, interpolation, settings, 4), 0)
    for epoch, rate in enumerate([0.5] * 3 + [0.1] * 3 + [0.02] * 2 + [0.004] * 2):
        optimiser = torch.optim.SGD(expected.parameters(), rate, momentum, weight_decay=0.1)
        for step in range(4 * epoch, 4 * epoch + 4):
            target_weight = (1 - np.cos(np.pi * (step + 0.5) / 40)) / 2
            weights = pair.x.new_tensor([[1 - target_weight, target_weight]])
            optimiser.zero_grad()
            nn.functional.cross_entropy(expected(weights @ pair.x), weights).backward()
            optimiser.step()
    torch.testing.assert_close(model.state_dict(), expected.state_dict(), rtol=1e-6, atol=1e-7)


class HostReadRecorder(TorchFunctionMode):
    def __init__(self):
        self.events = []

    def __torch_function__(self, func, types, args=(), kwargs=None):
        if getattr(func, "__name__", "") in ("item", "tolist", "numpy", "__bool__", "__float__"):
            self.events.append(func)
        return func(*args, **(kwargs or {}))


@contextmanager
def record_synchronisations(device):
    """Collect CUDA's synchronisation warnings or, on the CPU, the calls that would cause them."""
    if device.type == "cpu":
        with HostReadRecorder() as mode:
            yield mode.events
        return
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        torch.cuda.set_sync_debug_mode("warn")
        try:
            yield (events := [])
        finally:
            torch.cuda.set_sync_debug_mode("default")
    events += [entry for entry in caught if "called a synchronizing" in str(entry.message)]


@on_each_device
def test_the_host_does_not_synchronise_at_each_step(device):
    model = nn.Sequential(nn.Flatten(), nn.Linear(64, 2)).to(device)
    images = Samples(torch.rand(2, 1, 8, 8), torch.arange(2), torch.arange(2))
    images = images.cast_like(model[1].bias)
    interpolation = Displacement(images, 2, coo_array([[1.0]]), "beta")
    settings = MinibatchSettings(epochs=2, batch=20, rate=0.01, momentum=0.9, augment=True)
    with record_synchronisations(device) as events:
        deque(run_minibatch_steps(model, interpolation, settings, 250), 0)
    assert 0 < len(events) < 50
