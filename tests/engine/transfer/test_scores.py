import itertools
import tracemalloc

import numpy as np
import pytest
import torch
from scipy.optimize import brentq
from scipy.special import softmax

from taskspace.errors import InputError
from taskspace.transfer.scores import h_score, leep, logme
from tests.devices import on_each_device
from tests.oracles import scores as oracle

for_each_score = pytest.mark.parametrize("score", [leep, logme, h_score])


def sample_features(sample_count, feature_count, signal=1.0):
    """Return features and labels of three classes, the last of which has one sample."""
    rng = np.random.default_rng(0)
    labels = np.append(np.arange(sample_count - 1) % 2, 2)
    return signal * rng.normal(size=(3, feature_count))[labels] + rng.normal(
        size=(sample_count, feature_count)
    ), labels


def sample_distributions(sample_count=30):
    features, labels = sample_features(sample_count, 4)
    return softmax(features, axis=1), labels


def test_leep_matches_its_definition():
    assert leep(*sample_distributions()) == pytest.approx(
        oracle.compute_leep(*sample_distributions()), rel=1e-12
    )


def test_leep_accepts_a_source_class_that_is_never_predicted():
    assert leep([[0.9, 0.1, 0], [0.2, 0.8, 0]], [0, 1]) == pytest.approx(-0.291055, abs=5e-7)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_leep_accepts_a_half_precision_softmax(dtype):
    rng, labels = np.random.default_rng(0), np.arange(100) % 2
    logits = rng.normal(size=(100, 4)) + 3 * np.outer(labels, [1, 1, 0, 0])
    probabilities = torch.tensor(logits).softmax(1)
    expected = pytest.approx(leep(probabilities, labels), abs=torch.finfo(dtype).eps)
    assert leep(probabilities.to(dtype), labels) == expected
    with pytest.raises(InputError, match="not a distribution"):
        leep((0.9 * probabilities).to(dtype), labels)


@pytest.mark.parametrize("signal", [0, 1])
@pytest.mark.parametrize("shape", [(30, 4), (20, 19), (20, 20), (15, 60)])
def test_logme_is_the_maximum_marginal_likelihood(shape, signal):
    features, labels = sample_features(*shape, signal)
    assert logme(features, labels) == pytest.approx(
        oracle.compute_logme(features, labels), abs=1e-7
    )


def test_logme_of_features_that_are_the_labels_stops_at_the_noise_floor():
    labels = np.arange(12) % 3
    features = np.eye(3)[labels]
    assert logme(features, labels) == pytest.approx(
        oracle.compute_logme(features, labels), abs=1e-6
    )
    assert logme(features, labels) > logme(features + 0.01 * sample_features(12, 3)[0], labels)


def test_all_zero_features_get_the_baseline_score():
    zeros, labels = np.zeros((4, 3)), [0, 0, 1, 1]
    assert logme(zeros, labels) == pytest.approx(-np.log(2 * np.pi * np.e / 2) / 2)
    assert h_score(zeros, labels) == 0


def test_h_score_matches_its_definition_also_for_dependent_features():
    features, labels = sample_features(40, 5)
    features = np.c_[features, features[:, 0] - features[:, 1]]
    assert h_score(features, labels) == pytest.approx(
        oracle.compute_h_score(features, labels), rel=1e-10
    )
    wide, labels = sample_features(20, 12)
    assert h_score(wide, labels, chance=1) == pytest.approx(
        oracle.compute_h_score(wide, labels), rel=1e-9
    )


@pytest.mark.parametrize("noise", [1e-1, 1e-3, 1e-5, 1e-7])
def test_h_score_is_unchanged_by_an_ill_conditioned_mixing_of_the_features(noise):
    features, labels = sample_features(200, 5)
    mixed = features @ (np.ones((5, 5)) + noise * np.eye(5))
    assert h_score(mixed, labels) == pytest.approx(
        oracle.compute_h_score(features, labels), rel=1e-7
    )


def test_h_score_does_not_modify_its_input():
    features, labels = sample_features(40, 5)
    original = features.copy()
    h_score(features, labels)
    assert np.array_equal(features, original)


def test_shrunk_h_score_matches_a_dense_ridge():
    features, labels = sample_features(15, 40)
    correlation = np.corrcoef(features.T)

    def compute_effective_rank(ridge):
        return np.trace(np.linalg.solve(correlation + ridge * np.eye(40), correlation))

    ridge = brentq(lambda ridge: compute_effective_rank(ridge) - 14 / 4, 1e-3, 1e3)
    expected = oracle.compute_h_score(features / features.std(axis=0), labels, ridge)
    assert h_score(features, labels) == pytest.approx(expected, rel=1e-9)


def test_shuffled_labels_get_a_quarter_of_the_maximum_h_score():
    features = sample_features(7, 30)[0]
    splits = [np.isin(range(7), members) for members in itertools.combinations(range(7), 3)]
    assert np.mean([h_score(features, split) for split in splits]) == pytest.approx(0.25)


@pytest.mark.parametrize("score", [logme, h_score])
@pytest.mark.parametrize("feature_count", [38, 40, 200, 2000])
@pytest.mark.parametrize("shared", [0, 1])
def test_wide_noise_scores_below_informative_features(score, feature_count, shared):
    rng, labels = np.random.default_rng(1), np.arange(40) % 4
    noise = rng.normal(size=(40, feature_count)) + shared * rng.normal(size=(40, 1))
    narrow = np.eye(4)[labels] + 0.3 * rng.normal(size=(40, 4))
    wide = noise + rng.normal(size=(4, feature_count))[labels]
    assert score(noise, labels) < min(score(narrow, labels), score(wide, labels)) - 0.1


@for_each_score
@pytest.mark.parametrize("sample_count", [6, 30])
def test_zero_columns_and_class_names_change_nothing(score, sample_count):
    rows, labels = sample_distributions(sample_count)
    expected = pytest.approx(score(rows, labels), rel=1e-9)
    assert score(np.c_[rows, np.zeros((sample_count, 50))], labels) == expected
    for names in [8, 3, -1], ["dog", "cat", "ant"]:
        assert score(rows, [names[label] for label in labels]) == expected


@pytest.mark.parametrize("score", [logme, h_score])
def test_integer_and_rescaled_features_score_as_floats(score):
    features, labels = sample_features(30, 4)
    integers = (20 * features + 128).astype(np.uint8)
    for floats in integers * 1.0, integers * 1e-200, integers * 1e200:
        assert score(floats, labels) == pytest.approx(score(integers, labels), rel=1e-9)


@on_each_device
@for_each_score
def test_tensors_score_as_arrays(device, score):
    rows, labels = sample_distributions()
    tensors = torch.tensor(rows, device=device, requires_grad=True), torch.tensor(labels).to(device)
    assert score(*tensors) == pytest.approx(score(rows, labels), rel=1e-12)


@for_each_score
def test_memory_is_linear_in_the_samples(score):
    rows, labels = sample_distributions(5000)
    tracemalloc.start()
    try:
        score(rows, labels)
        assert tracemalloc.get_traced_memory()[1] < 20 * rows.nbytes
    finally:
        tracemalloc.stop()


@for_each_score
@pytest.mark.parametrize(
    ("rows", "labels", "message"),
    [
        ([[1, 0], [np.nan, 1]], [0, 1], "sample 2 holds NaN"),
        ([[1, 0], [0, 1]], [0, 1, 1], "one label for each"),
        ([[1, 0], [0, 1]], [3, 3], "two or more"),
    ],
)
def test_invalid_input_raises(score, rows, labels, message):
    with pytest.raises(InputError, match=message):
        score(rows, labels)


def test_logits_and_an_invalid_chance_raise():
    with pytest.raises(InputError, match="softmax"):
        leep([[2, -1], [0, 1]], [0, 1])
    with pytest.raises(InputError, match="chance"):
        h_score([[2], [0]], [0, 1], chance=0)
