"""The caller's torch settings change no result, and a measurement changes none of them."""

import pytest
import torch
from torch import nn

from taskspace.data.loading import load_task
from taskspace.fisher import predict_logits
from taskspace.transfer import distance
from tests.devices import on_each_device
from tests.engine.small_settings import SMALL_SETTINGS, build_seeded


def compute_distance(model=None, **options):
    tasks = load_task("digits:0-1"), load_task("digits:2-3")
    return distance(*tasks, model, settings=SMALL_SETTINGS, samples=20, **options).value


@on_each_device
@pytest.mark.parametrize("method", ["coupled", "leep"])
def test_autocast_around_a_distance_changes_nothing(device, method):
    with torch.autocast(device.type):
        autocast_value = compute_distance(method=method, device=device)
    assert autocast_value == compute_distance(method=method, device=device)


def test_a_model_with_its_own_autocast_still_learns():
    class AutocastLinear(nn.Linear):
        uses_autocast = True

        def forward(self, x):
            with torch.autocast("cpu", enabled=self.uses_autocast):
                return super().forward(x.flatten(1)).float()

    model = build_seeded(lambda: AutocastLinear(64, 2))
    mixed_precision_value = compute_distance(model, method="uncoupled")
    model.uses_autocast = False
    expected = compute_distance(model, method="uncoupled")
    assert mixed_precision_value == pytest.approx(expected, rel=0.05)


def test_a_layer_with_two_parents_retains_its_mode():
    shared = nn.Dropout()
    model = nn.Sequential(shared, nn.Sequential(nn.Linear(2, 2), shared).eval())
    shared.train()
    predict_logits(model, torch.ones(1, 2))
    assert [layer.training for layer in model.modules()] == [True, True, False, False]


class RecordingLinear(nn.Linear):
    """Overrides `train`, like a layer that merges weights, and records the state of each call."""

    is_merged = False

    def train(self, mode=True):
        self.is_merged = not mode
        return super().train(mode)

    def forward(self, x):
        kernels = torch.backends.cuda if x.is_cuda else torch.backends.mkldnn
        self.observed = self.is_merged, kernels.matmul.fp32_precision
        return super().forward(x)


def test_each_layers_mode_is_restored_through_its_train_method():
    model = nn.Sequential(RecordingLinear(2, 2), RecordingLinear(2, 2).eval())
    predict_logits(model, torch.ones(1, 2))
    assert [(m.observed[0], m.training, m.is_merged) for m in model] == [
        (True, True, False),
        (True, False, True),
    ]


@on_each_device
def test_an_inherited_precision_is_disabled_inside_and_restored_afterwards(device):
    model, backends = RecordingLinear(2, 2).to(device), torch.backends
    matmul = (backends.cuda if device.type == "cuda" else backends.mkldnn).matmul
    before = matmul.fp32_precision
    with backends.flags(fp32_precision="tf32"):
        predict_logits(model, torch.ones(1, 2))
    assert model.observed[1] != "tf32"
    assert matmul.fp32_precision == before


def test_a_model_may_set_cudnn_flags_in_its_forward():
    class FlagSettingLinear(nn.Linear):
        def forward(self, x):
            with torch.backends.cudnn.flags(enabled=False):
                return super().forward(x)

    model, x = FlagSettingLinear(2, 2), torch.ones(1, 2)
    assert torch.equal(predict_logits(model, x), x @ model.weight.T + model.bias)
