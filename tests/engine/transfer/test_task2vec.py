import copy

import pytest
import torch
from scipy.spatial.distance import cosine
from torch import nn

from taskspace.data.task import as_task
from taskspace.errors import InputError
from taskspace.transfer.baselines.task2vec import (
    compute_embedding_distance,
    compute_task2vec_embedding,
)
from tests.devices import on_each_device
from tests.oracles import task2vec as oracle


@pytest.fixture
def probe():
    """A smooth probe, so that no device's rounding can switch a unit on or off."""
    torch.manual_seed(0)
    body = nn.Conv2d(1, 4, 3), nn.BatchNorm2d(4), nn.Tanh(), nn.Dropout(), nn.Flatten()
    return nn.Sequential(*body, nn.Linear(16, 6), nn.Tanh())


def sample_images(sample_count, class_count, seed=0):
    generator = torch.Generator().manual_seed(seed)
    means, noise = (
        torch.randn(n, 1, 4, 4, generator=generator) for n in (class_count, sample_count)
    )
    y = torch.arange(sample_count) % class_count
    return means[y] + noise, y


def is_close(a, b, tolerance):
    return torch.allclose(a, b, rtol=tolerance, atol=0)


@on_each_device
@pytest.mark.parametrize("class_count", [2, 4])
@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float64, 1e-5), (torch.float32, 1e-3)])
def test_the_embedding_matches_its_definition(device, probe, class_count, dtype, tolerance):
    x, y = sample_images(21, class_count)
    expected = oracle.compute_embedding(probe, x, y)
    assert is_close(
        compute_task2vec_embedding(as_task((x, y)), probe.to(device, dtype)), expected, tolerance
    )


@on_each_device
def test_batch_size_and_earlier_calls_do_not_matter_and_the_probe_is_unchanged(device, probe):
    probe.to(device)[0].requires_grad_(False).eval()
    a, b = as_task(sample_images(30, 3)), as_task(sample_images(20, 2, 1))
    state = copy.deepcopy(probe.state_dict())

    def get_flags():
        modes = [layer.training for layer in probe.modules()]
        return modes, [(w.requires_grad, w.grad) for w in probe.parameters()]

    before, expected = get_flags(), compute_task2vec_embedding(a, probe)
    assert compute_embedding_distance(expected, compute_task2vec_embedding(b, probe)) > 1e-3
    for size in 1, 7, 64:
        assert is_close(compute_task2vec_embedding(a, probe, batch_size=size), expected, 1e-4)
    with torch.inference_mode():
        assert is_close(compute_task2vec_embedding(a, probe), expected, 1e-4)
    assert get_flags() == before
    assert all(torch.equal(value, state[name]) for name, value in probe.state_dict().items())


@pytest.mark.parametrize("options", [{}, {"max_samples": 9, "max_passes": 1}])
def test_class_names_and_held_out_samples_do_not_matter(probe, options):
    x, y = sample_images(30, 4)
    held_out = torch.arange(30) % 5 == 1
    renamed = as_task((x, ["dbca"[label] for label in y]), held_out=held_out.numpy())
    training = as_task((x[~held_out], y[~held_out]))
    assert torch.equal(
        compute_task2vec_embedding(renamed, probe, **options),
        compute_task2vec_embedding(training, probe, **options),
    )


def test_the_subsample_is_seeded_and_stratified():
    y = torch.tensor([0] * 60 + [1] * 30 + [2])
    task, probe, batches = as_task((torch.arange(91.0), y)), nn.Linear(1, 2), []
    probe.register_forward_pre_hook(lambda _, args: batches.append(args[0].flatten().long()))

    def select_rows(seed):
        batches.clear()
        calls = []
        compute_task2vec_embedding(
            task, probe, max_samples=10, seed=seed, progress=lambda *args: calls.append(args)
        )
        assert calls == [(completed, 10) for completed in range(1, 11)]
        return batches[0].tolist()

    assert y[select_rows(0)].bincount().tolist() == [6, 3, 1]
    assert select_rows(0) == select_rows(0) != select_rows(1)


@on_each_device
def test_fewer_passes_estimate_the_same_embedding(device, probe):
    x, y = sample_images(12, 4)
    task, expected = as_task((x, y)), oracle.compute_embedding(probe, x, y)
    probe.to(device)
    draws = torch.stack(
        [compute_task2vec_embedding(task, probe, max_passes=2, seed=seed) for seed in range(25)]
    )
    standard_error = draws.std(0) / 5
    assert ((draws.mean(0) - expected).abs() < 4 * standard_error).all()
    assert (standard_error < 0.1 * expected).all()


def test_the_distance_is_a_cosine_of_normalised_embeddings():
    a, b = torch.tensor([[1e-9, 2, 3e4, 0], [4e-9, 1, 1e4, 5]], dtype=torch.float64)
    expected = pytest.approx(cosine(a / (a + b), b / (a + b)), rel=1e-12)
    assert compute_embedding_distance(a, b) == compute_embedding_distance(b, a) == expected
    assert compute_embedding_distance(*(nn.functional.pad(v, (0, 2)) for v in (a, b))) == expected
    assert compute_embedding_distance(a, a) == 0
    for other in a[:2], -a, 0 * a, a / 0:
        with pytest.raises(InputError, match="embedding"):
            compute_embedding_distance(a, other)


def test_unusable_probes_and_limits_raise(probe):
    task = as_task(sample_images(9, 3))
    for unusable, options, message in [
        (nn.Flatten(), {}, "no filters"),
        (nn.Sequential(probe, nn.Threshold(2, 0)), {}, "same features"),
        (probe, {"max_samples": 2}, "raise max_samples"),
        (probe, {"max_passes": 0}, "max_passes"),
    ]:
        with pytest.raises(InputError, match=message):
            compute_task2vec_embedding(task, unusable, **options)
