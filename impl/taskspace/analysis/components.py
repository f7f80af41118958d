"""Principal components of a matrix with one row for each task and any number of columns."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from taskspace.arrays import FloatArray
from taskspace.errors import InputError

MAX_TASKS = 10_000
ROUNDING_FLOOR = 1e-12
"""An eigenvalue below this fraction of the largest one is rounding error."""

_MAX_VALUES_PER_BLOCK = 2**23
_FLOAT32_ROUNDING = 1e-6
_CORRELATION_TOLERANCE = 1e-4


def convert_to_rows(rows: ArrayLike) -> NDArray[Any]:
    """Convert an array, or a tensor on any device, to a NumPy matrix, without a copy if possible.

    Raises:
        InputError: If `rows` is not a real matrix with 3 to `MAX_TASKS` rows.
    """
    try:
        data = np.asarray(rows.numpy(force=True) if hasattr(rows, "numpy") else rows)
    except (TypeError, ValueError) as error:
        raise InputError("the parameters must be equally long rows of real numbers") from error
    if data.ndim != 2 or data.dtype.kind not in "fiub" or len(data) < 3 or not data.size:
        raise InputError("PCA needs a real matrix with a row for each of 3 or more tasks")
    if len(data) > MAX_TASKS:
        raise InputError(f"{len(data):,} tasks exceed the limit of {MAX_TASKS:,}; use fewer")
    return data


def iterate_column_blocks(rows: NDArray[Any]) -> Iterator[slice]:
    """Yield consecutive slices of the columns of `rows`, each small enough to copy."""
    width = max(_MAX_VALUES_PER_BLOCK // len(rows), 1)
    return (slice(start, start + width) for start in range(0, rows.shape[1], width))


class PrincipalComponents:
    """The PCA of a matrix, computed in float64 from the smaller of its two Gram matrices.

    Centring leaves at most tasks − 1 components, and constant columns add none. The eigenvalues
    that are zero for these reasons are omitted, because the drop to them would look like a gap.

    Args:
        rows: An array or tensor of shape (tasks, parameters).

    Raises:
        InputError: If `rows` is not a finite real matrix with 3 to `MAX_TASKS` rows, or if all its
            rows are equal.

    >>> PrincipalComponents([[2, 0], [-2, 0], [0, 1], [0, -1]]).spectrum.round(9).tolist()
    [0.8, 0.2]
    """

    def __init__(self, rows: ArrayLike) -> None:
        self._rows = data = convert_to_rows(rows)
        self._column_ranges = ranges = data.max(0).astype(float) - data.min(0)
        if not np.isfinite(ranges).all():
            raise InputError("PCA needs finite numbers, and some are NaN or infinite")
        if not ranges.any():
            raise InputError("all rows are the same, so there is no variance to explain")
        self._scale, self._mean = ranges.max(), data.mean(0, dtype=float)
        self.varying_count = int(np.count_nonzero(ranges))
        """The number of columns that are not constant."""
        if self.varying_count < len(data):
            centred = self._centre_columns(data, ranges > 0)
            values, vectors = np.linalg.eigh(centred.T @ centred)
            scores = centred @ vectors
        else:
            gram = np.zeros((len(data), len(data)))
            for columns in iterate_column_blocks(data):
                centred = self._centre_columns(data, columns)
                gram += centred @ centred.T
            values, vectors = np.linalg.eigh(gram)
            values, scores = values[1:], (vectors * np.sqrt(values.clip(0)))[:, 1:]
        self.spectrum: FloatArray = values[::-1].clip(0) / values.clip(0).sum()
        """Each component's fraction of the variance, in descending order."""
        self.scores: FloatArray = np.ascontiguousarray(scores[:, ::-1])
        """The rows' coordinates on the components, all with the same arbitrary scale."""

    def compute_correlation_spectrum(self) -> FloatArray:
        """Compute the descending eigenvalues of the varying columns' correlation matrix.

        A column that is constant up to rounding adds the eigenvalue 0. The columns must be few.
        """
        is_varying = self._column_ranges > np.maximum(
            _FLOAT32_ROUNDING * abs(self._mean), ROUNDING_FLOOR * self._scale
        )
        centred = self._centre_columns(self._rows, is_varying)
        values = np.linalg.svd(centred / np.linalg.norm(centred, axis=0), compute_uv=False) ** 2
        return np.pad(values, (0, self.varying_count - len(values)))

    def count_distinct_columns(self) -> int:
        """Count the varying columns; copies that differ by sign, scale or offset count once.

        Copies have the same absolute correlation with a random vector. Other columns do too by
        chance, so the count is too low if it exceeds ten thousand.
        """
        vector = np.random.default_rng(0).normal(size=len(self._rows))
        correlations = []
        for columns in iterate_column_blocks(self._rows):
            centred = self._centre_columns(self._rows, columns)
            norms = np.linalg.norm(centred, axis=0)
            is_varying = norms > ROUNDING_FLOOR
            correlations.append(abs(vector @ centred)[is_varying] / norms[is_varying])
        buckets = np.concatenate(correlations) / _CORRELATION_TOLERANCE
        return len(np.unique(buckets.round()))

    def compute_leverages(self, count: int) -> FloatArray:
        """Compute each varying column's squared loadings, summed over `count` components."""
        blocks = iterate_column_blocks(self._rows)
        sums = [(self._compute_axes(count, columns) ** 2).sum(0) for columns in blocks]
        return np.asarray(np.concatenate(sums)[self._rows.max(0) > self._rows.min(0)])

    def project_rows(self, rows: ArrayLike, count: int) -> FloatArray:
        """Compute the coordinates of `rows` on the first `count` components.

        The coordinate on a component without variance is 0.

        Raises:
            InputError: If `rows` is not a real matrix with 3 to `MAX_TASKS` rows and with as many
                columns as the fitted matrix.
        """
        data = convert_to_rows(rows)
        if data.shape[1] != len(self._mean):
            raise InputError(f"the rows have {data.shape[1]} parameters, not {len(self._mean)}")
        products = (
            self._centre_columns(data, columns) @ self._compute_axes(count, columns).T
            for columns in iterate_column_blocks(max(data, self._rows, key=len))
        )
        return np.asarray(sum(products))

    def reconstruct_rows(self, coordinates: FloatArray) -> FloatArray:
        """Compute the rows that have `coordinates` on the first components, and 0 on the others."""
        count, blocks = coordinates.shape[1], iterate_column_blocks(self._rows)
        offsets = [coordinates @ self._compute_axes(count, columns) for columns in blocks]
        return np.asarray(self._mean + self._scale * np.hstack(offsets))

    def _compute_axes(self, count: int, columns: slice) -> FloatArray:
        """Compute `columns` of the first `count` principal axes; one without variance is 0."""
        scores = self.scores[:, : min(count, (self.spectrum > ROUNDING_FLOOR).sum())]
        axes = (scores / (scores**2).sum(0)).T @ self._centre_columns(self._rows, columns)
        return np.pad(axes, [(0, count - len(axes)), (0, 0)])

    def _centre_columns(self, rows: NDArray[Any], columns: slice | NDArray[np.bool_]) -> FloatArray:
        """Subtract the fitted mean from `columns` of `rows`, and divide by the common scale."""
        return np.asarray((rows[:, columns] - self._mean[columns]) / self._scale)
