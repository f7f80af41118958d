from functools import partial

import numpy as np
import pytest
import torch
from torch import nn

from taskspace.errors import InputError
from taskspace.meta import GridTasks, ImageTasks, PhaseTasks, SineTasks, TiedSines
from taskspace.models.four_layer import four_layer_cnn

# Each example is the pair (class index, index within the class).
INDEXED_CLASSES = [torch.tensor([[k, n] for n in range(8 + k)]) for k in range(6)]


def sample_episodes(family, task_count):
    return family.sample(task_count, torch.Generator().manual_seed(0))


@pytest.mark.parametrize(
    "family",
    [
        partial(SineTasks, sines=3),
        partial(TiedSines, sines=4, tie="linear"),
        partial(TiedSines, sines=4, tie="quadratic"),
        PhaseTasks,
    ],
)
def test_mean_curve_is_the_average_task(family):
    family = family(support=9, query=1, fixed_support=True)
    x, y, _, _ = sample_episodes(family, 20_000)
    assert torch.allclose(family.compute_mean_curve(x[0]), y.mean(0), atol=0.07)


@pytest.mark.parametrize("fixed_support", [False, True])
def test_an_image_task_has_distinct_classes_and_examples(fixed_support):
    family = ImageTasks(
        classes=INDEXED_CLASSES, ways=3, shots=2, queries=4, fixed_support=fixed_support
    )
    episodes = sample_episodes(family, 200)
    assert [t.shape[:2] for t in episodes] == [(200, 6), (200, 6), (200, 12), (200, 12)]
    pairs = set()
    for x, y, query_x, query_y in zip(*(t.tolist() for t in episodes), strict=True):
        assert len(set(map(tuple, x + query_x))) == 18
        task_pairs = {(k, label) for (k, _), label in zip(x + query_x, y + query_y, strict=True)}
        class_indices, labels = map(set, zip(*task_pairs, strict=True))
        assert len(task_pairs) == len(class_indices) == len(labels) == 3
        pairs |= task_pairs
    assert len(pairs) == 6 * 3  # Every class occurs with every label.
    assert len(episodes.support_x[..., 1].unique()) == (2 if fixed_support else 13)


@pytest.mark.parametrize("fixed_support", [False, True])
def test_grid_examples_are_gaussian_about_their_grid_points(fixed_support):
    x, _, query_x, _ = sample_episodes(
        GridTasks(ways=4, shots=3, queries=2, fixed_support=fixed_support), 2000
    )
    centres = query_x.round().view(2000, 4, 2, 2)
    assert (x.round().view(2000, 4, 3, 2) == centres[:, :, :1]).all()
    assert all(len(task.unique(dim=0)) == 4 for task in centres[:50, :, 0])
    assert centres.unique().tolist() == [-2, -1, 0, 1, 2]
    assert (query_x - query_x.round()).std().item() == pytest.approx(0.1, rel=0.02)
    assert len(x.flatten(0, 1).unique(dim=0)) == (25 * 3 if fixed_support else 2000 * 12)


def test_the_cnn_matches_the_standard_architecture():
    model, x = four_layer_cnn((1, 28, 28), 5, seed=0), torch.rand(4, 1, 28, 28)
    assert sum(p.numel() for p in model.parameters()) == 640 + 3 * 36_928 + 4 * 128 + 325
    expected = x
    for k in range(0, 16, 4):
        expected = nn.functional.max_pool2d(model[k + 1](model[k](expected)).relu(), 2)
    assert torch.equal(model(x), model[-1](expected.flatten(1)))
    assert four_layer_cnn((3, 84, 84), 5, seed=0)[-1].in_features == 64 * 5 * 5


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: SineTasks(sines=0), "1 or more"),
        (lambda: TiedSines(sines=3, tie="linear"), "even"),
        (lambda: GridTasks(ways=26), "25 classes"),
        (lambda: ImageTasks(classes=INDEXED_CLASSES), "8 examples"),
        (lambda: ImageTasks(classes=[*INDEXED_CLASSES, np.zeros((9, 3))], shots=1), "same shape"),
        (lambda: four_layer_cnn((1, 8, 8), 5, seed=0), "at least 16 × 16"),
    ],
)
def test_bad_settings_are_rejected(build, message):
    with pytest.raises(InputError, match=message):
        build()
