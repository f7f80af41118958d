"""Complete a square matrix that holds each pair of tasks in one direction only."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from taskspace.errors import InputError

ASYMMETRIC_HINT = "--asymmetric (asymmetric=True) uses the entries as they are"


def mirror_triangle(values: NDArray[Any]) -> NDArray[Any]:
    """Return the symmetric matrix if each pair has NaN or 0 in one direction, or else `values`.

    Raises:
        InputError: If one triangle holds another constant, which may be padding or data.

    >>> mirror_triangle(np.array([[0, 0, 0], [1, 0, 3], [2, 0, 0]])).tolist()
    [[0, 1, 2], [1, 0, 3], [2, 3, 0]]
    """
    if len(values) < 3 or np.array_equal(values, values.T, equal_nan=True):
        return values
    lower = np.tri(len(values), k=-1, dtype=bool)
    for is_padding in np.isnan(values), np.isnan(values) | (values == 0):
        if (is_padding | is_padding.T)[lower].all():
            return np.where(is_padding, values.T, values)
    for triangle in values[lower], values[lower.T]:
        if (triangle == triangle[0]).all():
            raise InputError(
                f"one triangle holds only {triangle[0]}; if that is padding, replace it with 0, "
                f"and otherwise {ASYMMETRIC_HINT}"
            )
    return values
