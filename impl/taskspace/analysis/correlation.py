"""Pearson's correlation of two matrices' off-diagonal entries: its operands and its bounds."""

import math
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from taskspace.arrays import FloatArray
from taskspace.errors import InputError


def enclose_correlation(
    x: ArrayLike, y: ArrayLike, x_radius: ArrayLike, y_radius: ArrayLike
) -> tuple[float, float]:
    """Bound Pearson's r over all matrices within the given radii of `x` and `y`.

    r is the cosine of the angle between the centred entries. Centring does not lengthen a
    perturbation, and one of length e rotates a vector of length v by at most arcsin(e / v).

    Args:
        x: A square matrix. Its diagonal is ignored.
        y: A matrix of the same shape.
        x_radius: The maximum absolute perturbation of each entry of `x`.
        y_radius: The same for `y`.

    Returns:
        The lower and the upper bound. They contain the range of r, and are usually wider.

    Raises:
        InputError: If the arguments are not square matrices of the same size, 3 or more, with
            finite off-diagonal entries, or if those of `x` or `y` are constant.

    >>> x, radius = [[0, 1, 2], [3, 0, 4], [5, 7, 0]], np.full((3, 3), 0.1)
    >>> [round(bound, 3) for bound in enclose_correlation(x, x, radius, radius)]
    [0.995, 1.0]
    """
    pair = extract_entry_pair(x, y)
    radii = extract_off_diagonal(x_radius, "x_radius"), extract_off_diagonal(y_radius, "y_radius")
    if any(len(radius) != len(pair[0]) for radius in radii):
        raise InputError("x_radius and y_radius must have the same shape as x and y")
    normalised, relative_radii = zip(*map(normalise_entries, pair, radii), strict=True)
    angle = math.acos(np.clip(np.vdot(*normalised), -1, 1))
    max_rotation = sum(math.asin(radius) if radius < 1 else math.pi for radius in relative_radii)
    return math.cos(min(angle + max_rotation, math.pi)), math.cos(max(angle - max_rotation, 0))


def convert_to_square(matrix: ArrayLike, name: str) -> NDArray[Any]:
    """Convert `matrix` to a square real array, with NaN for masked entries. Errors use `name`."""
    try:
        square = np.asarray(matrix)
        if square.dtype == object and all(isinstance(entry, Real) for entry in square.flat):
            square = square.astype(float)
    except (ValueError, TypeError, OverflowError, RuntimeError) as error:
        raise InputError(f"{name} must be equally long rows of real numbers: {error}") from error
    if square.dtype.kind not in "biuf":
        raise InputError(f"{name} must hold real numbers only, not {square.dtype.name}")
    if square.ndim != 2 or square.shape[0] != square.shape[1] or len(square) < 3:
        raise InputError(f"{name} must be square with 3 tasks or more, not {square.shape}")
    if np.ma.is_masked(matrix):
        return np.where(np.ma.getmaskarray(matrix), np.nan, square)
    return square


def extract_off_diagonal(matrix: ArrayLike, name: str) -> NDArray[Any]:
    """Validate `matrix`, and return its off-diagonal entries in row-major order. Errors use `name`.

    The entries keep their dtype, which determines their precision.
    """
    square = convert_to_square(matrix, name)
    is_off_diagonal = ~np.eye(len(square), dtype=bool)
    if (is_missing := is_off_diagonal & ~np.isfinite(square)).any():
        row, column = np.argwhere(is_missing)[0] + 1
        raise InputError(f"{name} has no finite number in row {row}, column {column}")
    return square[is_off_diagonal]


def extract_entry_pair(x: ArrayLike, y: ArrayLike) -> list[NDArray[Any]]:
    """Return the off-diagonal entries of `x` and of `y`, if their correlation is defined."""
    pair = [extract_off_diagonal(x, "x"), extract_off_diagonal(y, "y")]
    if len(pair[0]) != len(pair[1]):
        raise InputError(f"x has {_count_tasks(pair[0])} tasks and y has {_count_tasks(pair[1])}")
    for name, entries in zip("xy", pair, strict=True):
        if entries.min() == entries.max():
            raise InputError(f"{name} is constant off the diagonal, so it has no correlation")
    return pair


def normalise_entries(entries: NDArray[Any], radius: NDArray[Any]) -> tuple[FloatArray, float]:
    """Centre the off-diagonal `entries`, and scale them to norm 1.

    Returns:
        The square matrix of the result, with a zero diagonal, and the norm of `radius`, the
        entries' uncertainty, on the same scale.
    """
    if entries.dtype.kind != "f":  # An integer difference is exact where a float would lose digits.
        entries = entries.astype(np.uint64) - entries.min(keepdims=True).astype(np.uint64)
    dtype = np.result_type(entries, radius, float)
    entries, radius = entries.astype(dtype), radius.astype(dtype)
    # The scaling by a power of two and the removal of an offset both precede any rounding.
    _, exponent = np.frexp(np.abs(entries).max())
    centred = np.ldexp(entries, -exponent)
    centred -= centred.min()
    centred -= centred.mean()
    norm = np.linalg.norm(centred)
    square = np.zeros((_count_tasks(entries),) * 2)
    square[~np.eye(len(square), dtype=bool)] = centred / norm
    with np.errstate(over="ignore"):
        return square, float(np.linalg.norm(np.ldexp(radius, -exponent)) / norm)


def _count_tasks(entries: NDArray[Any]) -> int:
    """Return n, given the n (n − 1) off-diagonal `entries`."""
    return math.isqrt(len(entries)) + 1
