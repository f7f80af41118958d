"""Permutations of the tasks, and the inner product of two matrices under each."""

from collections.abc import Iterable, Iterator
from itertools import islice, permutations
from typing import Any

import numpy as np
from numpy.typing import NDArray

from taskspace.arrays import FloatArray, IndexArray

_BLOCK_SIZE = 2**15  # The number of entries that are gathered at once. They fit in the CPU cache.


def enumerate_permutations(task_count: int) -> Iterator[IndexArray]:
    """Yield all permutations, in batches with one permutation in each row."""
    remaining, batch_size = permutations(range(task_count)), _BLOCK_SIZE // task_count
    while len(batch := np.fromiter(islice(remaining, batch_size), (np.intp, task_count))):
        yield batch


def sample_permutations(task_count: int, sample_count: int, seed: int) -> Iterator[IndexArray]:
    """Yield `sample_count` random permutations, in batches with one permutation in each row."""
    rng, batch_size = np.random.default_rng(seed), max(_BLOCK_SIZE // task_count, 1)
    for start in range(0, sample_count, batch_size):
        identities = np.tile(np.arange(task_count), (min(batch_size, sample_count - start), 1))
        yield rng.permuted(identities, axis=1)


def count_products_in_tail(
    x: FloatArray, y: FloatArray, batches: Iterable[IndexArray], threshold: float
) -> int:
    """Count the permutations π in `batches` with Σ x[i, j] y[π[i], π[j]] ≥ `threshold`.

    `x` and `y` have norm 1 and zero diagonals. Each sum is first computed in float32, and again in
    float64 if it is within its rounding error of `threshold`.
    """
    if is_triangular := np.array_equal(y, y.T):
        x = np.triu(x + x.T)  # This halves the work.
    x_single, y_single = x.astype(np.float32), y.astype(np.float32)
    # Only the terms of one row are added in float32, and the sum of all |terms| is at most 1.
    max_error = (len(x) + 2) * float(np.finfo(np.float32).eps)
    count = 0
    for batch in batches:
        products = _compute_permuted_products(x_single, y_single, batch, is_triangular)
        if (is_uncertain := abs(products - threshold) <= max_error).any():
            uncertain = batch[is_uncertain]
            products[is_uncertain] = _compute_permuted_products(x, y, uncertain, is_triangular)
        count += int(np.count_nonzero(products >= threshold))
    return count


def _compute_permuted_products(
    x: NDArray[Any], y: NDArray[Any], batch: IndexArray, is_triangular: bool
) -> FloatArray:
    """Compute Σ x[i, j] y[π[i], π[j]] for each permutation π in the rows of `batch`.

    If `is_triangular`, the entries of `x` with j < i are zero, and most of them are skipped. All
    indices are valid, so the mode "clip" only saves a bounds check.
    """
    task_count, totals = len(x), np.zeros(len(batch))
    if task_count**2 < _BLOCK_SIZE:  # Gather one row of `y` for all permutations at once.
        indices = np.ascontiguousarray(batch.T)
        for row in range(task_count):
            columns = slice(row if is_triangular else 0, None)
            flat_indices = indices[row] * task_count + indices[columns]
            totals += x[row, columns] @ y.take(flat_indices, mode="clip")
        return totals
    row_count = max(_BLOCK_SIZE // task_count, 1)
    for start in range(0, task_count, row_count):  # Gather a block for one permutation at once.
        rows, columns = slice(start, start + row_count), slice(start if is_triangular else 0, None)
        weights = np.ascontiguousarray(x[rows, columns])
        blocks = (y.take(p[rows], 0).take(p[columns], 1, mode="clip") for p in batch)
        # Products of single rows are too short for BLAS to start threads, which would busy-wait.
        totals += np.sum([np.vecdot(weights, block) for block in blocks], axis=1, dtype=float)
    return totals
