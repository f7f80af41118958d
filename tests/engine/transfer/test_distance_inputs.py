"""`distance` with users' own models and data, with each method, and with invalid input."""

import copy

import numpy as np
import pytest
import torch
from torch import nn
from torch.utils.data import TensorDataset

from taskspace.data.loading import load_task
from taskspace.data.task import as_task
from taskspace.errors import ConvergenceError, InputError
from taskspace.models.catalogue import build_model
from taskspace.transfer import (
    METHODS,
    PRESETS,
    GradientFlowSettings,
    MinibatchSettings,
    Settings,
    distance,
    scores,
)
from tests.devices import on_each_device
from tests.engine.small_settings import SMALL_SETTINGS, build_probe, build_seeded
from tests.oracles.transport import compute_minimum_cost, compute_squared_distances

SOURCE, TARGET = load_task("digits:0-2"), load_task("digits:3,8")
NO_SOURCE_TRAINING = SMALL_SETTINGS.replace(training=SMALL_SETTINGS.training.replace(epochs=0))


def compute_distance(
    model=None, source=SOURCE, target=TARGET, settings=SMALL_SETTINGS, samples=30, **options
):
    return distance(source, target, model, settings=settings, samples=samples, **options)


def build_irregular_model():
    """Build a model with batch norm, dropout, a frozen and an unused weight, and extra logits."""
    layers = [nn.Conv2d(1, 4, 3), nn.BatchNorm2d(4), nn.Tanh(), nn.Dropout(0.2), nn.Flatten()]
    model = nn.Sequential(*layers, nn.Linear(144, 7))
    model[0].bias.requires_grad_(False)
    model.unused = nn.Parameter(torch.ones(2))
    return model


class RecurrentClassifier(nn.Module):
    def __init__(self):
        super().__init__()
        self.lstm, self.head = nn.LSTM(8, 6, batch_first=True), nn.Linear(6, 3)

    def forward(self, x):
        return self.head(self.lstm(x[:, 0])[0][:, -1])


def shorten_preset(preset):
    settings = PRESETS[preset].settings
    return settings.replace(
        training=settings.training.replace(epochs=2, rate=0.01),
        tracking=settings.tracking.replace(epochs=2, steps_per_epoch=4),
        checkpoints=4,
        cost_checkpoints=2,
    )


@on_each_device
@pytest.mark.parametrize("build", [build_irregular_model, RecurrentClassifier])
def test_the_users_model_and_random_state_are_unchanged(device, build):
    model = build_seeded(build).to(device)
    before, state = copy.deepcopy(model.state_dict()), torch.get_rng_state()
    first_result = compute_distance(model)
    assert torch.equal(torch.get_rng_state(), state)
    torch.testing.assert_close(model.state_dict(), before, rtol=0, atol=0)
    assert all(layer.training for layer in model.modules())
    assert all(weight.grad is None for weight in model.parameters())
    torch.rand(1)
    with torch.no_grad():
        assert compute_distance(model).value == first_result.value > 0


@on_each_device
@pytest.mark.parametrize("case", [*METHODS, "paper", "released", "mixup", "features", "random"])
def test_each_method_and_preset_gives_the_same_value_on_every_device(device, case):
    settings = {
        "paper": shorten_preset("paper"),
        "released": shorten_preset("released"),
        "mixup": SMALL_SETTINGS.replace(mixing="beta"),
        "features": SMALL_SETTINGS.replace(first_plan="features"),
        "random": SMALL_SETTINGS.replace(first_plan="random"),
    }.get(case, SMALL_SETTINGS)
    options = {"method": case if case in METHODS else "coupled", "settings": settings}
    model = build_model("small-cnn", SOURCE.x, 5).double()
    expected = compute_distance(model, probe=build_probe(), **options)
    result = compute_distance(model, probe=build_probe().to(device), device=device, **options)
    assert result.value == pytest.approx(expected.value, rel=1e-5)
    assert case in METHODS or result.rounds[0] != pytest.approx(
        compute_distance(model).rounds[0], rel=1e-3
    )


def test_scores_and_wasserstein_use_the_trained_model_and_the_training_samples():
    """This tests only their arguments; `test_scores` compares the scores with oracles."""
    (x, y), (u, v) = ((t.x[:12].flatten(1).double(), t.y[:12]) for t in (SOURCE, TARGET))
    source = as_task((x, y), held_out=np.arange(12) >= 6)
    target = as_task((u, v), held_out=np.arange(12) >= 9)
    model = build_seeded(
        lambda: nn.Sequential(nn.Linear(64, 2), nn.Tanh(), nn.Linear(2, 3)).double()
    )
    with torch.no_grad():
        hidden = [model[:2](x[:6]).numpy(), model[:2](u[:9]).numpy()]
        expected = {
            "leep": scores.leep(model(u[:9]).softmax(1), v[:9]),
            "logme": scores.logme(hidden[1], v[:9]),
            "h-score": scores.h_score(hidden[1], v[:9]),
            "w2-pixels": compute_minimum_cost(
                [1] * 6, [1] * 9, compute_squared_distances(x[:6], u[:9])
            ),
            "w2-features": compute_minimum_cost(
                [1] * 6, [1] * 9, compute_squared_distances(*hidden)
            ),
        }
    for method, value in expected.items():
        result = compute_distance(
            model, source, target, NO_SOURCE_TRAINING, method=method, probe=model[:2]
        )
        assert result.value == pytest.approx(value, rel=1e-6)
    assert compute_distance(model, source, target, method="leep").value != pytest.approx(
        expected["leep"]
    )


def test_a_dataset_a_lazy_layer_and_a_class_of_one_sample_are_accepted():
    x, y = SOURCE.x[:40], torch.cat([SOURCE.y[:39], torch.tensor([9])])
    model = nn.Sequential(nn.Flatten(), nn.LazyLinear(4))
    assert (
        compute_distance(model, TensorDataset(x, y)).value
        == compute_distance(model, (x.numpy(), y.tolist())).value
    )
    tiny = compute_distance("logistic", ([[0], [1]], [3, 8]), ([[0], [1], [2], [3]], list("abbb")))
    assert (tiny.samples, tiny.path.held_out_loss) == ((2, 3), [])


def build_cnn():
    layers = [nn.LeakyReLU(), nn.Conv2d(1, 2, 3), nn.Conv2d(2, 2, 3), nn.Tanh(), nn.Flatten()]
    return nn.Sequential(*layers, nn.Linear(32, 3)).double()


@pytest.mark.filterwarnings("ignore::FutureWarning", "ignore::DeprecationWarning")
def test_equivalent_forms_of_a_model_give_the_same_value():
    source, target = ((task.x - 0.5, task.y) for task in (SOURCE, TARGET))
    in_place, hooked = build_seeded(build_cnn), build_seeded(build_cnn)[1:]
    in_place[0].inplace = True
    hooked[0].register_forward_hook(lambda *_: None)  # It disables the affine fast path.
    expected = compute_distance(build_seeded(build_cnn), source, target).value
    for model in (
        in_place,
        torch.fx.symbolic_trace(build_seeded(build_cnn)),
        build_seeded(build_cnn).to(memory_format=torch.channels_last),
    ):
        with torch.inference_mode():
            assert compute_distance(model, source, target).value == pytest.approx(expected)
    assert compute_distance(hooked).value == pytest.approx(
        compute_distance(build_seeded(build_cnn)[1:]).value
    )


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_both_forms_of_weight_norm_give_the_same_value():
    by_hook, by_parametrisation = build_seeded(build_cnn), build_seeded(build_cnn)
    nn.utils.weight_norm(by_hook[1])
    nn.utils.parametrizations.weight_norm(by_parametrisation[1])
    assert compute_distance(by_hook).value == pytest.approx(
        compute_distance(by_parametrisation).value
    )


def test_a_tables_units_and_the_order_of_its_equal_rows_do_not_matter():
    rng = np.random.default_rng(0)
    x, y = rng.integers(2, size=(2, 60, 3)), rng.integers(2, size=(2, 60))
    expected, order = compute_distance(None, *zip(x, y, strict=True)).value, rng.permutation(60)
    rescaled = x[:, order] * [1, 1000, 1e-3] + [1.7e9, 0, 0]
    assert compute_distance(None, *zip(rescaled, y[:, order], strict=True)).value == pytest.approx(
        expected
    )
    with pytest.raises(InputError, match="centre and scale"):
        compute_distance(nn.Linear(3, 2), *zip(rescaled, y, strict=True))


def test_the_target_fit_is_measured_from_the_source_models_loss():
    y = np.arange(400) % 2
    x = np.random.default_rng(0).normal(size=400) + 4 * y
    slow = Settings(tracking=GradientFlowSettings(kappa=1e-3), rounds=1)
    with pytest.raises(ConvergenceError, match=r"did not follow.*goes from 0\.1"):
        distance((x, y), (x + 0.9, y), "logistic", settings=slow)


def test_a_pretrained_head_retains_its_class_assignment():
    x, y = np.tile(np.eye(3), (5, 1)), np.tile([2, 0, 1], 5)
    model = nn.Linear(3, 3)
    model.load_state_dict({"weight": 9 * torch.eye(3), "bias": torch.zeros(3)})
    assert compute_distance(model, (x, y), (x, y), NO_SOURCE_TRAINING).path.training_loss[0] < 1e-3


def test_separate_outputs_put_a_task_about_pi_from_itself():
    settings = Settings(head="separate", rounds=1)
    result = distance(TARGET, TARGET, settings=settings, samples=50)
    assert result.value == pytest.approx(np.pi, rel=0.1)
    assert result.matching == {"3": None, "8": None}


def test_the_number_of_forward_rows_is_linear_in_the_samples():
    row_counts = []

    class CountingLinear(nn.Linear):
        def forward(self, x):
            row_counts[-1] += len(x)
            return super().forward(x)

    for size in 200, 2000:
        row_counts.append(0)
        x = np.random.default_rng(0).normal(size=(size, 2))
        model = build_seeded(lambda: CountingLinear(2, 2))
        compute_distance(model, (x, x[:, 0] > 0), (x, x[:, 1] > 0), samples=None)
    assert 5 < row_counts[1] / row_counts[0] < 12


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"model": nn.Sequential(nn.Flatten(), nn.Linear(64, 2))}, "2 outputs.*need 3"),
        ({"model": nn.Linear(5, 3)}, r"cannot be run on inputs of shape \(1, 8, 8\)"),
        ({"model": nn.Linear(8, 3)}, "logits of shape"),
        ({"model": nn.Linear(8, 3).requires_grad_(False)}, "cannot learn"),
        ({"model": nn.Sequential(nn.Flatten(), nn.Linear(64, 3), nn.Softmax(1))}, "softmax"),
        ({"model": nn.BatchNorm3d(1)}, "cannot be run"),
        ({"device": "meta"}, "cannot use the device"),
        ({"model": print}, "must be a torch.nn.Module"),
        ({"model": "vgg"}, "no model 'vgg'; choose from logistic"),
        ({"method": "near"}, "no method 'near'; choose from coupled"),
        ({"target": ([[0], [1]], [0, 1])}, "shape"),
        ({"target": (TARGET.x, TARGET.y * 0)}, "the target: every sample is of class"),
        ({"target": (TARGET.x / 0, TARGET.y)}, "the target: sample 1 holds NaN"),
        ({"device": "cuda:99"}, "cannot use the device"),
        ({"seed": -1}, "seed"),
        (
            {"settings": shorten_preset("paper").replace(checkpoints=9), "probe": build_probe()},
            "8 steps",
        ),
    ],
)
def test_invalid_input_raises_a_one_line_error(options, message):
    with pytest.raises(InputError, match=message) as caught:
        compute_distance(**options)
    assert "\n" not in str(caught.value)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"tracking": MinibatchSettings(epochs=4, batch=8, rate=1e30)}, "diverged"),
        ({"training": MinibatchSettings(epochs=4, batch=8, rate=1e30)}, "diverged"),
        (
            {
                "tolerance": 0.02,
                "first_plan": "random",
                "tracking": GradientFlowSettings(steps=8),
                "rest": 100,
            },
            "the plan did not converge",
        ),
    ],
)
def test_a_run_that_does_not_converge_raises(changes, message):
    with pytest.raises(ConvergenceError, match=message):
        compute_distance(settings=SMALL_SETTINGS.replace(**changes))


def test_a_target_that_the_model_cannot_learn_raises():
    x = np.tile([[0, 0], [0, 1], [1, 0], [1, 1]], (5, 1))
    with pytest.raises(ConvergenceError, match="cannot learn the target"):
        distance((x, x[:, 0]), (x, x[:, 0] ^ x[:, 1]), "logistic")
