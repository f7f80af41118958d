import copy

import pytest
import torch
from torch import nn

from taskspace.errors import InputError
from taskspace.transfer.features import compute_embeddings, compute_penultimate_features
from tests.devices import on_each_device


class OutOfOrderModel(nn.Module):
    """The head is declared first and called by keyword, and the last layer declared never runs."""

    def __init__(self):
        super().__init__()
        self.head = nn.Linear(5, 3)
        self.body = nn.Sequential(nn.ReLU(True), nn.Linear(4, 5), nn.BatchNorm1d(5), nn.Dropout())
        self.unused = nn.Linear(2, 2)

    def forward(self, x):
        return self.head(input=self.body(x)).log_softmax(1)


@on_each_device
@pytest.mark.parametrize("batch_size", [1, 4, 256])
def test_features_are_the_input_of_the_head_and_the_model_is_unchanged(device, batch_size):
    torch.manual_seed(0)
    model, x = OutOfOrderModel(), torch.randn(9, 4)
    expected = copy.deepcopy(model.body).double().eval()(x.double()).detach()
    model.to(device).unused.eval()
    state, inputs = copy.deepcopy(model.state_dict()), x.clone()
    modes = [layer.training for layer in model.modules()]
    for function, module in (compute_penultimate_features, model), (compute_embeddings, model.body):
        features = function(module, x, batch_size=batch_size)
        assert features.device.type == device.type
        assert not features.requires_grad
        assert torch.allclose(features.cpu().double(), expected, atol=1e-5)
    assert torch.equal(x, inputs)
    assert [layer.training for layer in model.modules()] == modes
    assert all(torch.equal(value, state[name]) for name, value in model.state_dict().items())
    assert not model.head._forward_pre_hooks


@pytest.mark.parametrize("layer", [nn.Conv1d(2, 3, 4), nn.Linear(4, 3)])
def test_without_a_linear_head_the_features_are_the_logits(layer):
    model, x = nn.Sequential(layer, nn.AdaptiveAvgPool1d(1), nn.Flatten()), torch.randn(5, 2, 4)
    assert torch.allclose(compute_penultimate_features(model, x), model(x))


def test_a_probe_needs_no_weights_and_no_flat_output():
    x = torch.randn(5, 2, 4)
    assert torch.equal(compute_embeddings(nn.Identity(), x, batch_size=2), x.flatten(1))


@pytest.mark.parametrize(
    ("probe", "x", "batch_size", "message"),
    [
        (nn.LSTM(2, 2), torch.ones(3, 2), 2, "not tuple"),
        (nn.Flatten(0), torch.ones(3, 2), 2, "a row for each input"),
        (nn.Linear(1, 2), torch.tensor([[0], [torch.nan]]), 2, "sample 2"),
        (nn.Identity(), torch.ones(0, 2), 2, "no inputs"),
        (nn.Identity(), torch.ones(3, 2), 0, "batch_size"),
    ],
)
def test_invalid_input_raises(probe, x, batch_size, message):
    with pytest.raises(InputError, match=message):
        compute_embeddings(probe, x, batch_size=batch_size)
