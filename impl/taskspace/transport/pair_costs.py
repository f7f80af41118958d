"""The squared distances between two samples, stored or computed on demand."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.spatial.distance import cdist

from taskspace.arrays import FloatArray, IndexArray

_BATCH_SIZE = 128
_CANCELLATION_THRESHOLD = 1e-3
_MAX_STORED_COSTS = 2**26
_MAX_STORED_COSTS_PER_COORDINATE = 8


@dataclass(frozen=True, eq=False)
class PairCosts:
    """The matrix of ‖xᵢ − yⱼ‖², which is stored in `matrix` or else computed from `x` and `y`."""

    x: FloatArray
    y: FloatArray
    matrix: FloatArray | None

    @classmethod
    def from_points(cls, x: FloatArray, y: FloatArray) -> Self:
        """Store the matrix if it is small, and at most a few times as large as the points."""
        max_size = min(_MAX_STORED_COSTS, _MAX_STORED_COSTS_PER_COORDINATE * (x.size + y.size))
        if len(x) * len(y) > max_size:
            return cls(x, y, None)
        return cls(x, y, next(_generate_cost_batches(x, y, batch_size=len(x))))

    def transpose(self) -> Self:
        """Return the costs with `x` and `y` exchanged."""
        return type(self)(self.y, self.x, None if self.matrix is None else self.matrix.T)

    def select(self, rows: slice, columns: slice) -> Self:
        """Return the costs between `x[rows]` and `y[columns]`."""
        matrix = None if self.matrix is None else self.matrix[rows, columns]
        return type(self)(self.x[rows], self.y[columns], matrix)

    def generate_batches(self) -> Iterator[FloatArray]:
        """Yield the matrix in batches of rows, which the caller may overwrite."""
        if self.matrix is None:
            return _generate_cost_batches(self.x, self.y, _BATCH_SIZE)
        return (batch.copy() for batch in _split_rows(self.matrix, _BATCH_SIZE))

    def get_entries(self, rows: IndexArray, columns: IndexArray) -> FloatArray:
        """Return the cost of each pair (`rows[k]`, `columns[k]`)."""
        if self.matrix is not None:
            return self.matrix[rows, columns]
        batches = _split_rows(np.column_stack([rows, columns]), _BATCH_SIZE)
        differences = (self.x[batch[:, 0]] - self.y[batch[:, 1]] for batch in batches)
        return np.concatenate([np.vecdot(delta, delta) for delta in differences])


def _split_rows[Array: (FloatArray, IndexArray)](array: Array, batch_size: int) -> Iterator[Array]:
    return (array[start : start + batch_size] for start in range(0, len(array), batch_size))


def _generate_cost_batches(x: FloatArray, y: FloatArray, batch_size: int) -> Iterator[FloatArray]:
    """Expand the square for speed, and recompute the entries that cancellation makes imprecise."""
    centre = y.mean(axis=0)
    centred_y = y - centre
    y_squared_norms = np.vecdot(centred_y, centred_y)
    for points in _split_rows(x, batch_size):
        centred_x = points - centre
        x_squared_norms = np.vecdot(centred_x, centred_x)[:, None]
        batch = centred_x @ centred_y.T
        batch *= -2
        batch += x_squared_norms
        batch += y_squared_norms
        is_imprecise = batch < _CANCELLATION_THRESHOLD * x_squared_norms
        for row in np.flatnonzero(is_imprecise.any(axis=1)):
            column_mask = is_imprecise[row]
            batch[row, column_mask] = cdist(points[[row]], y[column_mask], "sqeuclidean")[0]
        yield batch
