"""Rounding noise, outliers and labels that do not define classes."""

import numpy as np
import pytest
import torch

from taskspace.data.task import as_task
from taskspace.errors import InputError
from taskspace.transfer import distance
from taskspace.transfer.preprocessing import find_constant_columns, replace_outliers
from taskspace.transfer.scores import h_score
from tests.engine.small_settings import SMALL_SETTINGS

RNG = np.random.default_rng(0)
Y = np.arange(100) % 2
SOURCE = RNG.normal(size=(100, 4)) + 3 * np.outer(Y, [1, 1, 0, 0])
TARGET = RNG.normal(size=(100, 4)) + 3 * np.outer(Y, [0, 0, 1, 1])
PROPORTIONS = RNG.dirichlet([1, 1, 1], 100)
NOISY_CONSTANTS = {
    "float64": PROPORTIONS.sum(1),
    "float32": PROPORTIONS.astype("f4").sum(1),
    "six decimals": PROPORTIONS.round(6).sum(1),
    "percentages": (100 * PROPORTIONS).round(1).sum(1),
    "residual": PROPORTIONS.sum(1) - 1,
    "float32 residual": PROPORTIONS.astype("f4").sum(1) - 1,
    "two precisions": np.where(Y, 0.3, float(np.float32(0.3))),
}


def compute_distance(source, target, **options):
    return distance((source, Y), (target, Y), "logistic", settings=SMALL_SETTINGS, **options).value


@pytest.mark.parametrize("column", NOISY_CONSTANTS.values(), ids=NOISY_CONSTANTS)
def test_a_column_that_is_constant_up_to_rounding_is_constant(column):
    assert np.ptp(column) > 0
    assert h_score(np.c_[SOURCE, column], Y) == pytest.approx(h_score(SOURCE, Y), rel=1e-12)
    exact = np.full(100, np.median(column).round(4))
    expected = compute_distance(np.c_[SOURCE, exact], np.c_[TARGET, exact])
    for first, second in (column, exact), (exact, column):
        actual = compute_distance(np.c_[SOURCE, first], np.c_[TARGET, second])
        assert actual == pytest.approx(expected, rel=1e-5)


def test_a_constant_in_two_precisions_is_one_constant():
    first, second = (np.c_[SOURCE, np.full(100, c)] for c in (0.3, float(np.float32(0.3))))
    assert compute_distance(first, second) == compute_distance(first, first)


def test_small_real_variation_is_not_rounding():
    z = SOURCE[:, 0]
    columns = np.c_[
        1.7e9 + Y, 1.7e9 + Y / 2, 52.52 + 1e-6 * z, 1e-15 * z, 1e-7 * Y, 1000.1 + Y / 10
    ]
    assert not find_constant_columns(columns).any()


@pytest.mark.parametrize("method", ["coupled", "w2-pixels"])
@pytest.mark.parametrize("sentinels", [(9999, 9999), (-999, 99), (1e30, -1e30)])
@pytest.mark.parametrize("task_index", [0, 1])
def test_sentinels_are_named_and_count_as_their_columns_median(
    caplog, method, sentinels, task_index
):
    tasks = [SOURCE.copy(), TARGET.copy()]
    x, indices = tasks[task_index], ([4, 9], [2 * task_index, 2 * task_index + 1])
    x[indices] = np.nan
    x[indices] = np.nanmedian(x, axis=0)[indices[1]]
    expected = compute_distance(*tasks, method=method)
    assert not caplog.text
    x[indices] = sentinels
    assert compute_distance(*tasks, method=method) == expected
    assert f"sample 5, column {2 * task_index + 1} is {sentinels[0]:g}; sample 10" in caplog.text


@pytest.mark.parametrize("inliers", [SOURCE[:, 0], Y * 1.0, np.arange(100.0) % 5])
@pytest.mark.parametrize("sentinels", [[999], [-999] * 15, [-999, 9999, 999, 99999]])
def test_only_the_sentinels_are_replaced(inliers, sentinels):
    count = len(sentinels)
    x = replace_outliers(as_task((np.r_[sentinels, inliers[count:]], Y))).x[:, 0].numpy()
    assert np.array_equal(x[count:], inliers[count:])
    assert (x[:count] == np.median(inliers[count:])).all()


@pytest.mark.parametrize(
    ("inliers", "code"),
    [
        (np.zeros(100), -999),
        (np.zeros(100), 999),
        (1 + np.arange(100.0) % 5, 99),
        (Y * 1.0, -9),
        (Y * 1.0, 9),
        (np.linspace(2, 8, 100), -9),
    ],
)
def test_a_missing_value_code_is_replaced_in_a_discrete_or_narrow_column(caplog, inliers, code):
    x = replace_outliers(as_task((np.r_[[code] * 3, inliers[3:]], Y))).x[:, 0].numpy()
    assert np.array_equal(x, np.r_[[np.median(inliers[3:])] * 3, inliers[3:]])
    assert f"sample 3, column 1 is {code}" in caplog.text


def test_a_nine_that_fits_its_column_is_unchanged():
    columns = (
        np.arange(100.0),
        np.arange(100.0) % 10,
        np.r_[99, np.zeros(99)],
        np.r_[-9, 2 * Y[1:] - 1] + 0.0,
    )
    task = as_task((np.column_stack(columns), Y))
    assert torch.equal(replace_outliers(task).x, task.x)


def test_an_outlier_that_is_not_a_sentinel_remains_the_largest_value():
    x = replace_outliers(as_task((np.r_[1234, np.arange(99.0)], Y))).x[:, 0]
    assert x.tolist() == pytest.approx([1.1 * 98, *range(99)])


def test_skewed_sparse_and_bimodal_columns_are_not_clipped():
    sparse = np.r_[np.zeros(97), 1, 3, 255]
    columns = RNG.lognormal(size=100), sparse, 1000 * Y + SOURCE[:, 0], np.arange(100) == 7
    task = as_task((np.column_stack(columns), Y))
    assert torch.equal(replace_outliers(task).x, task.x)


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        (np.arange(100), "100 of 100 samples have a different label"),
        (np.arange(100).clip(max=90), "90 of 100 samples have a different label"),
        (np.arange(100) // 2, "no held-out samples"),
    ],
)
def test_a_target_without_usable_classes_raises(labels, message):
    with pytest.raises(InputError, match=f"the target.*{message}"):
        distance((SOURCE, Y), (TARGET, labels))
