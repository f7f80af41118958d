"""Prepare the columns of tabular tasks: rounding noise, outliers and units."""

import logging
import re
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from taskspace.data.task import Task
from taskspace.errors import InputError

_MAX_ROUNDING_LEVELS = 16
_MIN_INLIER_COUNT = 10
_DENSE_GAP, _DISCRETE_GAP, _SENTINEL_GAP = 4, 50, 1000
"""The gaps that isolate an outlier or a sentinel, as multiples of the inliers' range."""
_CLIP_MARGIN = 0.1
_MAX_NAMED_CELLS = 5
_MISSING_VALUE_CODES = [sign * (10**digits - 1) for sign in (1, -1) for digits in range(1, 8)]
_MAX_CODE_FRACTION = 0.2


def find_constant_columns(x: NDArray[Any]) -> NDArray[np.bool_]:
    """Return, for each column of `x`, whether its values differ by rounding errors alone.

    A small relative range is not enough, because timestamps have one too. Rounding errors also
    take only a few distinct values, and do not occur in integers.

    >>> find_constant_columns(np.array([[0.3, 1.7e9], [np.float32(0.3), 1.7e9 + 1]])).tolist()
    [True, False]
    """
    low, high = x.min(axis=0).astype(float), x.max(axis=0).astype(float)
    with np.errstate(over="ignore"):
        span, magnitude = high - low, np.maximum(-low, high)
    is_constant: NDArray[np.bool_] = span == 0
    for column in np.flatnonzero(~is_constant & ((span <= 5e-3 * magnitude) | (magnitude < 1e-6))):
        values = x[:, column].astype(float)
        is_constant[column] = _is_rounding_noise(values, span[column], magnitude[column])
    return is_constant


def _is_rounding_noise(values: NDArray[Any], span: float, magnitude: float) -> bool:
    """Return whether a column with range `span` and maximum `magnitude` varies by rounding only."""
    if not (values % 1).any():
        return False
    if span <= 64 * np.finfo(float).eps * magnitude:
        return True
    if len(np.unique(np.round((values - values.min()) / span, 3))) > _MAX_ROUNDING_LEVELS:
        return False
    if span > 5e-3 * magnitude:  # Cancellation near zero leaves small multiples of a power of two.
        exponent = np.log2(np.diff(np.unique(values)).min())
        return bool(exponent > -64 and abs(exponent - round(exponent)) < 1e-4)
    is_single_precision = magnitude < 1e38 and (values.astype(np.float32) == values).all()
    return bool(
        span <= min(1e-5 * magnitude, 0.01)
        or (is_single_precision and span <= 4 * np.finfo(np.float32).eps * magnitude)
        # The sum of rounded proportions or percentages.
        or (np.median(values) in (1, 100) and len(values) >= _MIN_INLIER_COUNT)
    )


def remove_rounding_noise(source: Task, target: Task) -> tuple[Task, Task]:
    """Make each column that is constant up to rounding exactly constant.

    If the two tasks' constants differ by rounding alone, the target gets the source's. The returned
    source does not depend on `target`, so that its trained model can be reused.
    """
    source_x, target_x = source.x.numpy().copy(), target.x.numpy().copy()
    is_source_constant = find_constant_columns(source_x)
    is_target_constant = find_constant_columns(target_x)
    source_x[:, is_source_constant] = np.median(source_x[:, is_source_constant], axis=0)
    target_x[:, is_target_constant] = np.median(target_x[:, is_target_constant], axis=0)
    is_equal = find_constant_columns(np.stack([source_x[0], target_x[0]]))
    is_shared = is_source_constant & is_target_constant & is_equal
    if (source_x[0] != target_x[0])[is_shared].any():
        target_x = target_x.astype(np.result_type(source_x, target_x))
        target_x[:, is_shared] = source_x[0, is_shared]
    return (
        replace(source, x=torch.from_numpy(source_x)),
        replace(target, x=torch.from_numpy(target_x)),
    )


def replace_outliers(task: Task) -> Task:
    """Replace sentinels such as 9999 by their column's median, and clip other isolated cells.

    A logged warning names the table cells that were changed.

    A few cells are isolated if a gap of over 4 times the range of the rest separates them from
    their column, or 50 times in a discrete or sparse column. An isolated cell is a sentinel if it
    is all nines or over 1,000 ranges away. Any other is clipped to a tenth of the range beyond the
    rest.

    A missing-value code (±9, ±99 and so on) in at most a fifth of a column becomes the median too,
    if it lies over 4 ranges from the rest, or one range below non-negative values. A 9 or 99 in an
    almost constant column is kept.

    Args:
        task: A task with inputs of shape (samples, columns). Any other is returned unchanged.

    Returns:
        The task with the outliers replaced.

    >>> from taskspace.data.task import as_task
    >>> task = as_task((np.r_[9999.0, 1:20], np.arange(20) % 2))
    >>> replace_outliers(task).x[0].item()
    10.0
    """
    if task.x.ndim != 2:
        return task
    original = task.x.numpy()
    x = original.copy()
    for column in np.flatnonzero(~find_constant_columns(original)).tolist():
        values = original[:, column]
        if bounds := _find_inlier_bounds(values.astype(float)):
            low, high = bounds
            margin = _CLIP_MARGIN * (high - low)  # It preserves the order of the values.
            is_outlier = (values < low) | (values > high)
            x[:, column] = values.clip(low - margin, high + margin)
            sentinels = [v for v in np.unique(values[is_outlier]) if _is_sentinel(v, low, high)]
            x[np.isin(values, sentinels), column] = np.median(values[~is_outlier])
        elif (is_code := _find_missing_value_codes(values)).any():
            x[is_code, column] = np.median(values[~is_code])
    changed_indices = np.argwhere(x != original).tolist()
    if not changed_indices:
        return task
    descriptions = [
        f"sample {row + 1}, column {task.columns[column] if task.columns else column + 1!r} "
        f"is {original[row, column]:g}"
        for row, column in changed_indices[:_MAX_NAMED_CELLS]
    ]
    logging.getLogger(__name__).warning(
        f"{task.name}: replaced outliers by values in range, {len(changed_indices):,} in all "
        f"(counting from 1): {'; '.join(descriptions)}."
    )
    return replace(task, x=torch.from_numpy(x))


def _is_sentinel(value: float, low: float, high: float) -> bool:
    """Return whether an outlier is a code for a missing value: all nines, or extremely far out."""
    is_all_nines = re.fullmatch(r"9{2,}(\.9+)?", f"{abs(value):.7g}") is not None
    return is_all_nines or max(value - high, low - value) > _SENTINEL_GAP * (high - low)


def _find_missing_value_codes(values: NDArray[Any]) -> NDArray[np.bool_]:
    """Return which cells hold a rare code such as −9 or 99 that lies outside the other values.

    The form of such a code is evidence by itself, so it needs a narrower gap than other outliers.
    """
    is_code: NDArray[np.bool_] = np.isin(values, _MISSING_VALUE_CODES)
    if not 0 < is_code.sum() <= _MAX_CODE_FRACTION * len(values):
        return np.zeros_like(is_code)
    other_values = values[~is_code].astype(float)
    low, high = other_values.min(), other_values.max()
    varying_count = len(other_values) - np.unique(other_values, return_counts=True)[1].max()
    is_below = values < low - (1 if low >= 0 else _DENSE_GAP) * (high - low)
    is_above = values > high + _DENSE_GAP * (high - low)
    if varying_count < _MIN_INLIER_COUNT:  # In a sparse column, 9 or 99 can be a count or a pixel.
        is_above &= values > 99
    return np.asarray(is_code & (is_below | is_above))


def _find_inlier_bounds(values: NDArray[Any]) -> tuple[float, float] | None:
    """Return the range without the extreme values that a wide gap separates from it, if any.

    The gap is measured in units of that range. It must be wider in a discrete or sparse column.
    """
    levels, counts = np.unique(values, return_counts=True)
    depth = min(max(3, len(levels) // 10), len(levels) - 2)
    if depth < 1:
        return None
    gaps, cumulative = np.diff(levels), np.r_[0, counts.cumsum()]
    min_gap = _DENSE_GAP * max(levels[-1 - depth] - levels[depth], 0)
    starts = [*(np.flatnonzero(gaps[:depth] > min_gap) + 1)[::-1].tolist(), 0]
    ends = (np.flatnonzero(gaps[-depth:] > min_gap) + len(gaps) - depth).tolist()
    candidates = [(start, end) for start in starts for end in [*ends, len(gaps)] if start < end]
    for start, end in sorted(candidates, key=lambda pair: pair[1] - pair[0]):
        inlier_count = cumulative[end + 1] - cumulative[start]
        outlier_count = len(values) - inlier_count
        varying_count = inlier_count - counts[start : end + 1].max()
        if not outlier_count or varying_count < max(_MIN_INLIER_COUNT, 2 * outlier_count):
            continue
        is_dense = end - start >= _MIN_INLIER_COUNT and 2 * varying_count > inlier_count
        threshold = (_DENSE_GAP if is_dense else _DISCRETE_GAP) * (levels[end] - levels[start])
        if min([*gaps[:start][-1:], *gaps[end:][:1]]) > threshold:
            return levels[start], levels[end]
    return None


def min_max_scale_tasks(source: Task, target: Task) -> tuple[Task, Task]:
    """Return both tasks on the scale on which each of the source's columns runs from 0 to 1.

    The unit of one column then cannot decide the first plan, nor its offset be lost in float32.
    """
    low, high = source.x.double().aminmax(dim=0)
    target_span = (target.x - low).abs().amax(0)
    span = torch.where(high > low, high - low, torch.where(target_span > 0, target_span, 1))
    source_x, target_x = (((task.x - low) / span).float() for task in (source, target))
    if not target_x.abs().max() < 1e9:
        raise InputError(f"{target.name} is on another scale than {source.name}; check its units")
    return replace(source, x=source_x), replace(target, x=target_x)
