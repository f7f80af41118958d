"""The documented properties of the default method, on handwritten digits."""

from functools import cache, partial
from itertools import pairwise

import numpy as np
import pytest
import torch

from taskspace.data.loading import load_task
from taskspace.errors import ConvergenceError
from taskspace.transfer import GradientFlowSettings, Settings, StopReason, distance

SOURCE, TARGET = load_task("digits:0-4"), load_task("digits:5-9")
DEFAULT = Settings()


for_each_sample_count = pytest.mark.parametrize(
    "samples", [200, pytest.param(None, marks=pytest.mark.slow)]
)


@cache
def compute_default_distance(samples):
    return distance(SOURCE, TARGET, samples=samples)


@for_each_sample_count
def test_the_result_holds_the_rounds_the_plan_and_the_losses(samples):
    result = compute_default_distance(samples)
    assert result.value == result.lengths.b == min(result.rounds) < result.rounds[0]
    assert result.lengths.tv < result.lengths.b < result.lengths.a
    assert result.stop in (StopReason.CONVERGED, StopReason.NO_SHORTER)
    assert len(result.path.training_loss) == len(result.path.held_out_loss) == len(result.path.tau)
    assert result.path.held_out_accuracy[-1] > 0.9
    for axis, task, sample_count in (1, SOURCE, result.samples[0]), (0, TARGET, result.samples[1]):
        mass = result.plan.sum(axis=axis)
        assert len(mass) == len(task.y)
        assert mass[mass > 0] == pytest.approx(np.full(sample_count, 1 / sample_count))
    # The plan is indexed by the tasks' own rows, so it sends most mass between the matched classes.
    source_classes = np.array(SOURCE.classes)[SOURCE.y[result.plan.row]]
    matches = np.array([result.matching[name] for name in TARGET.classes])
    matched_classes = matches[TARGET.y[result.plan.col]]
    assert result.plan.data[source_classes == matched_classes].sum() > 0.8


@for_each_sample_count
@pytest.mark.parametrize(
    "finer",
    [
        {"checkpoints": 2 * DEFAULT.checkpoints, "cost_checkpoints": 2 * DEFAULT.cost_checkpoints},
        {
            "tracking": GradientFlowSettings(
                steps=2 * GradientFlowSettings().steps,
                search_steps=2 * GradientFlowSettings().search_steps,
            )
        },
    ],
    ids=["checkpoints", "steps"],
)
def test_doubling_moves_the_value_by_under_5_percent(finer, samples):
    """The grids of the search are doubled too, so the plan may differ."""
    result = distance(SOURCE, TARGET, settings=DEFAULT.replace(**finer), samples=samples)
    assert result.settings != compute_default_distance(samples).settings
    assert result.value == pytest.approx(compute_default_distance(samples).value, rel=0.05)


def test_coarse_settings_are_refined_or_raise():
    compute_distance = partial(distance, SOURCE, TARGET, samples=200)
    coarse = DEFAULT.replace(checkpoints=2, tracking=GradientFlowSettings(steps=2), rounds=1)
    result = compute_distance(settings=coarse)
    assert result.settings.checkpoints > 2
    assert result.value == pytest.approx(compute_default_distance(200).rounds[0], rel=0.05)
    with pytest.raises(ConvergenceError, match="did not converge"):
        compute_distance(settings=coarse.replace(refinements=0))


@pytest.mark.parametrize("method", ["coupled", "uncoupled", "fine-tuning"])
def test_a_model_that_learns_too_slowly_raises(method):
    slow = DEFAULT.replace(tracking=GradientFlowSettings(kappa=0.1))
    with pytest.raises(ConvergenceError, match=r"did not follow.*raise kappa"):
        distance(SOURCE, TARGET, method=method, settings=slow, samples=200)


@for_each_sample_count
def test_a_task_is_near_itself_under_other_class_names(samples):
    renamed = SOURCE.x.flip(0), (SOURCE.y.flip(0) + 2) % 5
    assert (
        distance(SOURCE, renamed, samples=samples).value
        < 0.05 * compute_default_distance(samples).value
    )


@pytest.mark.parametrize("model", ["logistic", "mlp"])
def test_a_task_with_overlapping_classes_is_near_itself(model):
    y = np.arange(200) % 2
    x = np.random.default_rng(0).normal(size=(200, 2)) + 1.5 * y[:, None]
    near, far = (distance((x, y), (x + shift, y), model).value for shift in (0, 2))
    assert near < 0.05 * far


def test_class_names_and_row_order_do_not_matter_and_the_seed_does():
    def compute_value(source_labels, target_labels, order_rows, seed=0):
        source_rows, target_rows = order_rows(len(SOURCE.y)), order_rows(len(TARGET.y))
        source = SOURCE.x[source_rows], np.array(source_labels)[SOURCE.y[source_rows]]
        target = TARGET.x[target_rows], np.array(target_labels)[TARGET.y[target_rows]]
        return distance(source, target, samples=100, seed=seed).value

    def shuffle_rows(count):
        return np.random.default_rng(0).permutation(count)

    expected = compute_value(range(5), range(5), np.arange)
    assert compute_value(list("edcab"), [8, 3, 70, -1, 5], shuffle_rows) == expected
    assert compute_value(range(5), range(5), np.arange, seed=1) != expected


def test_the_distance_increases_with_the_noise():
    noise = torch.randn(SOURCE.x.shape, generator=torch.Generator().manual_seed(0))
    values = [
        distance(SOURCE, (SOURCE.x + s * noise, SOURCE.y), samples=250).value
        for s in (0.1, 0.2, 0.4)
    ]
    assert all(lower < higher for lower, higher in pairwise(values))
