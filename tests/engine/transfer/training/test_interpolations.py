"""The examples, the mixing weights and the checkpoints of the interpolated tasks."""

import numpy as np
import pytest
import torch
from scipy.sparse import coo_array
from scipy.stats import beta, kstest

from taskspace.transfer.samples import Samples
from taskspace.transfer.training.interpolations import Displacement, FixedTask, Mixture

POINTS = Samples(torch.arange(8.0).view(4, 2) / 8, torch.tensor([0, 1, 1, 0]), torch.arange(4))


def test_examples_are_drawn_by_their_mass():
    rng, times = np.random.default_rng(0), np.full(40_000, 0.25)
    indices, _ = Mixture(POINTS, 2, 3).sample_examples(times, rng)
    assert np.bincount(indices[:, 0]) / 40_000 == pytest.approx([0.25] * 4, abs=0.01)
    plan = np.array([[0.1, 0.4], [0.5, 0]])
    pairs, _ = Displacement(POINTS, 2, coo_array(plan), "linear").sample_examples(times, rng)
    frequencies = coo_array((np.full(40_000, 1 / 40_000), (pairs[:, 0], pairs[:, 1] - 2)))
    assert frequencies.toarray() == pytest.approx(plan, abs=0.01)


def test_beta_mixup_blends_inputs_and_labels_by_one_weight_in_training_only():
    pair = Samples(torch.tensor([[0.0], [1.0]]), torch.arange(2), torch.arange(2))
    interpolation, distribution = Displacement(pair, 2, coo_array([[1.0]]), "beta"), beta(0.3, 0.7)
    for quantiles, weight in (np.array([0.8]), distribution.ppf(0.8)), (None, 0.3):
        ((x,),) = interpolation.iterate_logits(torch.nn.Identity(), [0.3], quantiles)
        y = interpolation.compute_labels(0.3, quantiles)[0, 1]
        assert (x.item(), y.item()) == pytest.approx((weight, weight))
    indices, weights = interpolation.sample_examples(np.full(2000, 0.3), np.random.default_rng(0))
    x, y = interpolation.blend_examples(torch.tensor(indices), torch.tensor(weights).float())
    assert torch.equal(x[:, 0], y[:, 1])
    assert kstest(x[:, 0], distribution.cdf).pvalue > 1e-3


@pytest.mark.parametrize(
    ("step_count", "checkpoint_count"), [(100, 100), (101, 100), (4200, 100), (42_000, 7)]
)
def test_fine_tuning_is_measured_most_often_at_its_start(step_count, checkpoint_count):
    steps = FixedTask(POINTS, 2).select_checkpoint_steps(step_count, checkpoint_count)
    assert (len(steps), steps[0], steps[-1]) == (checkpoint_count + 1, 0, step_count)
    assert 0 < min(np.diff(steps)) == steps[1] <= max(step_count / 2000, 1)
