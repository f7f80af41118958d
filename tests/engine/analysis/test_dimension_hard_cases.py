"""Inputs on which the largest gap of the spectrum is not the dimension."""

import json

import numpy as np
import pytest
import torch

from taskspace.analysis.subspace import analyse
from tests.oracles import subspace as oracle


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def sample_scaled_subspace(rng, scales, shape=(200, 40), noise=0.0):
    """Sample rows of a random subspace whose latent variables have the given `scales`."""
    latents = rng.normal(size=(shape[0], len(scales))) * scales
    return latents @ rng.normal(size=(len(scales), shape[1])) + noise * rng.normal(size=shape)


@pytest.mark.parametrize(
    "sides", [[1, 1], [6, 1], [2.4, 1, 1], [3, 2, 1], [10, 1, 1], [4, 4, 1, 1, 1], [1] * 6]
)
@pytest.mark.parametrize("constant_count", [0, 7])
def test_a_rotated_box_fills_its_columns(rng, sides, constant_count):
    rotation = np.linalg.qr(rng.normal(size=(len(sides),) * 2))[0]
    rows = np.c_[rng.random((300, len(sides))) * sides @ rotation, np.ones((300, constant_count))]
    result = analyse(np.r_[rows, rows[:50]])
    assert (result.dimension, result.repeats, result.outlier_rows) == (len(sides), 50, [])


@pytest.mark.parametrize("scales", [[5, 1, 1], [3, 3, 1, 1], [2.5] * 2 + [1] * 10])
def test_a_narrow_gap_in_few_columns_is_not_a_dimension(rng, scales):
    result = analyse(rng.normal(size=(400, len(scales))) * scales)
    assert result.dimension is None
    assert f"may fill all {len(scales)} varying columns" in result.doubt


@pytest.mark.parametrize(("dimension", "column_count"), [(1, 2), (1, 3), (2, 3), (3, 8)])
@pytest.mark.parametrize("noise", [0, 0.01])
def test_a_subspace_of_few_columns_does_not_fill_them(rng, dimension, column_count, noise):
    rows = sample_scaled_subspace(rng, [1] * dimension, (300, column_count), noise)
    assert analyse(rows).dimension == dimension


def test_an_exact_rank_above_fifty_is_recovered(rng):
    result = analyse(sample_scaled_subspace(rng, [1] * 60, (200, 100)))
    assert result.dimension == 60
    assert len(result.isomap.errors) > 60


@pytest.mark.parametrize(
    ("shape", "noise", "max_dimension"),
    [((200, 100), 0, 50), ((90, 150), 0, None), ((200, 300), 0.01, None), ((200, 100), 0, None)],
    ids=["beyond max_dimension", "beyond half of the rows", "a small second gap", "an exact rank"],
)
def test_an_ambiguous_dimension_reports_both_gaps(rng, shape, noise, max_dimension):
    rows = sample_scaled_subspace(rng, [1] * 3 + [0.005] * 57, shape, noise)
    result = analyse(rows, max_dimension=max_dimension)
    assert result.dimension is None
    assert "after component 3 " in result.doubt
    assert "after component 60 " in result.doubt


@pytest.mark.parametrize("shape", [(200, 70), (66, 70)])
def test_weak_directions_in_most_columns_are_not_constrained_noise(rng, shape):
    result = analyse(sample_scaled_subspace(rng, [1] * 3 + [0.05] * 57, shape))
    assert result.dimension is None
    assert "after component 60 " in result.doubt


def centre_five_classes(rows):
    classes = rows.reshape(len(rows), 5, -1)
    return (classes - classes.mean(1, keepdims=True)).reshape(rows.shape)


@pytest.mark.parametrize(
    "constrain",
    [
        lambda rows: np.c_[rows, rows[:, 0]],
        lambda rows: rows - rows.mean(1, keepdims=True),
        lambda rows: (rows - rows.mean(1, keepdims=True)).round(4),
        centre_five_classes,
    ],
    ids=["a duplicated column", "centred rows", "centred and rounded rows", "a softmax head"],
)
@pytest.mark.parametrize("shape", [(200, 20), (200, 40), (70, 60)])
def test_a_few_constraints_on_the_noise_do_not_change_the_dimension(rng, constrain, shape):
    assert analyse(constrain(sample_scaled_subspace(rng, [1] * 3, shape, noise=0.1))).dimension == 3


def test_the_smallest_eigenvalue_of_nearly_square_noise_causes_no_doubt(rng):
    samples = (sample_scaled_subspace(rng, [1] * 3, (30, 29), noise=0.1) for _ in range(60))
    assert {analyse(rows).dimension for rows in samples} == {3}


@pytest.mark.parametrize(("column_count", "noise"), [(5, 0.01), (20, 0.05), (20, 1.5)])
@pytest.mark.parametrize("sign", [1, -1])
def test_tied_columns_do_not_turn_noise_into_signal(rng, column_count, noise, sign):
    rows = sample_scaled_subspace(rng, [1] * 3, (200, column_count), noise)
    result = analyse(np.c_[rows, sign * rows])
    assert result.dimension is None
    assert "after component 3 " in result.doubt
    assert f"after component {column_count} " in result.doubt


@pytest.mark.parametrize("copy_count", [1, 20])
def test_noise_with_tied_columns_has_no_dimension(rng, copy_count):
    rows = rng.normal(size=(200, 20))
    result = analyse(np.c_[rows, 1 - rows[:, :copy_count]].astype(np.float32))
    assert result.dimension is None
    assert "rank 20 may come from tied columns" in result.doubt


@pytest.mark.parametrize("sides", [[40, 1, 1], [100, 1, 1], [1e4, 1], [500, 500, 1, 1, 1]])
def test_a_box_with_unequal_units_fills_its_columns(rng, sides):
    assert analyse(rng.random((300, len(sides))) * sides).dimension == len(sides)


@pytest.mark.parametrize("length", [40, 100])
def test_the_short_sides_of_a_rotated_box_are_not_noise(rng, length):
    rotation = np.linalg.qr(rng.normal(size=(3, 3)))[0]
    result = analyse(rng.random((300, 3)) * [length, 1, 1] @ rotation)
    assert "may fill all 3 varying columns" in result.doubt


@pytest.mark.parametrize(
    "scales",
    [[9, 1], [9, 1, 1], [100, 1, 1, 1], [10, 10, 1], [1e8, 1, 1], [1e3, 4, 3, 2, 1, 1, 0.7, 0.5]],
)
def test_a_gap_that_reflects_units_is_not_a_dimension(rng, scales):
    result = analyse(rng.normal(size=(200, len(scales))) * scales)
    assert result.dimension is None
    assert f"may fill all {len(scales)} varying columns" in result.doubt


def test_single_columns_above_a_noise_floor_are_a_subspace(rng):
    assert analyse(rng.normal(size=(200, 12)) * np.r_[[10] * 3, [1] * 9]).dimension == 3


def test_a_column_that_is_constant_up_to_rounding_adds_no_dimension(rng):
    rows = rng.normal(size=(200, 3))
    constant = (rows[:, 0] + 0.3) - rows[:, 0]
    assert constant.std() > 0
    assert analyse(np.c_[rows, constant]).dimension == 3


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, torch.float32])
def test_rounding_errors_add_no_dimension_and_no_outlier(rng, dtype):
    result = analyse(torch.tensor(sample_scaled_subspace(rng, [1] * 3)).to(dtype).float())
    assert (result.dimension, result.outlier_rows) == (3, [])


@pytest.mark.parametrize("offset", [10, 1e4, 1e30])
@pytest.mark.parametrize("column_count", [8, 100])
def test_noise_with_outliers_has_no_dimension(rng, offset, column_count):
    rows = rng.normal(size=(200, column_count))
    rows[[3, 50, 199]] += offset
    result = analyse(rows)
    assert (result.dimension, result.outlier_rows) == (None, [3, 50, 199])
    assert "rows 3, 50, 199" in result.doubt


@pytest.mark.parametrize("count", [1, 3, 15])
@pytest.mark.parametrize("is_shared", [True, False])
@pytest.mark.parametrize("size", [2, 1000])
def test_outliers_are_excluded_from_a_subspace(rng, count, is_shared, size):
    rows = sample_scaled_subspace(rng, [1] * 3, noise=0.01)
    rows[:count] += size * rng.normal(size=(1 if is_shared else count, 40))
    result = analyse(rows)
    assert (result.dimension, result.outlier_rows, result.tasks) == (3, list(range(count)), 200)
    assert result.spectrum == pytest.approx(oracle.compute_variance_fractions(rows[count:]))


def test_a_large_outlier_does_not_mask_a_small_one(rng):
    rows = sample_scaled_subspace(rng, [1] * 3, noise=0.01)
    rows[[5, 9]] += [[1e12], [10]] * rng.normal(size=(2, 40))
    result = analyse(rows)
    assert (result.dimension, result.outlier_rows) == (3, [5, 9])


def test_outlier_indices_count_duplicate_rows(rng):
    rows = sample_scaled_subspace(rng, [1] * 3, noise=0.01)
    rows[7] += 100
    assert analyse(rows.repeat(2, axis=0)).outlier_rows == [14, 15]


@pytest.mark.parametrize("cluster_count", [4, 12, 25])
def test_small_clusters_are_not_outliers(rng, cluster_count):
    rows = rng.normal(size=(cluster_count, 60))[rng.integers(cluster_count, size=400)]
    assert analyse(rows + 0.01 * rng.normal(size=rows.shape)).dimension == cluster_count - 1


def test_all_rows_are_analysed_without_exclude_outliers(rng):
    rows = sample_scaled_subspace(rng, [1] * 3, noise=0.01)
    rows[0] += 100
    result = analyse(rows, exclude_outliers=False)
    assert (result.outlier_rows, result.isomap.points) == ([], 200)
    assert result.spectrum == pytest.approx(oracle.compute_variance_fractions(rows))


def test_the_command_reports_outliers_and_filled_columns(taskspace, rng):
    rows = sample_scaled_subspace(rng, [1] * 55, (150, 80))
    rows[0] += 100
    np.save("outlier.npy", rows)
    np.save("box.npy", rng.random((200, 3)) * [2.4, 1, 1])
    result = json.loads(taskspace("dimension outlier.npy --json").stdout)
    assert (result["dimension"], result["outlier_rows"]) == (55, [0])
    output = taskspace("dimension outlier.npy").stdout
    assert "outliers left out: row 0 (counted from 0)" in output
    assert "Isomap used a random" not in output
    assert taskspace("dimension box.npy").stdout.startswith("dimension: 3\nthe rows fill every")
