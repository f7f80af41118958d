"""Select entries of a square matrix."""

import numpy as np

from taskspace.arrays import FloatArray


def get_off_diagonal(matrix: FloatArray) -> FloatArray:
    """Return the off-diagonal entries of `matrix` in row-major order."""
    return matrix[~np.eye(len(matrix), dtype=bool)]
