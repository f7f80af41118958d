"""Read and write square matrices of distances between tasks."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Final

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from taskspace.data import text
from taskspace.data.file_errors import check_text_format, memory_map_array, translate_file_errors
from taskspace.data.formulas import escape_formulas
from taskspace.data.labels import check_unique_names, match_names
from taskspace.data.limits import MAX_MATRIX_BYTES, check_byte_count, check_task_count
from taskspace.data.matrix_text import read_square
from taskspace.data.triangles import mirror_triangle
from taskspace.errors import InputError

_QUOTE_NONNUMERIC: Final = 2


@dataclass(frozen=True)
class LabelledMatrix:
    """`values[i, j]` leads from task `labels[i]` to task `labels[j]`; a file may have no labels."""

    labels: tuple[str, ...] | None
    values: NDArray[Any]
    is_mirrored: bool = False
    """Whether the file gave each pair in one direction only."""

    def ordered_as(self, labels: tuple[str, ...] | None) -> NDArray[Any]:
        """Return the values in the order of `labels`, or unchanged if either side has none."""
        if labels is None or self.labels is None:
            return self.values
        order = match_names(labels, self.labels)
        return self.values[np.ix_(order, order)]


def read_matrix(path: Path | str, *, asymmetric: bool = False) -> LabelledMatrix:
    """Read a distance matrix from a `.npy` file, or from text in any shape that `mantel` accepts.

    Args:
        path: A square, one triangle, a PHYLIP file or a list of pairs.
        asymmetric: If true, a triangle padded with zeros is not mirrored.

    Returns:
        The task names, if the file has any, and the values. An empty diagonal cell is NaN.

    Raises:
        InputError: If the shape is ambiguous, an entry is invalid, or the file is too large.

    Example:
        >>> import tempfile
        >>> with tempfile.TemporaryDirectory() as directory:
        ...     _ = (file := Path(directory, "pairs.csv")).write_text("a,b,1\\na,c,2\\nb,c,3")
        ...     matrix = read_matrix(file)
        >>> matrix.labels, float(matrix.values[2, 1])
        (('a', 'b', 'c'), 3.0)
    """
    with translate_file_errors(path) as file:
        check_byte_count(file.stat().st_size, MAX_MATRIX_BYTES)
        if file.suffix.lower() != ".npy":
            check_text_format(file)
            return _read_text(file, asymmetric)
        array = memory_map_array(file)
        if array.ndim != 2 or array.shape[0] != array.shape[1]:
            hint = "; scipy's squareform unfolds a condensed matrix" if array.ndim == 1 else ""
            raise InputError(f"its shape {array.shape} is not square{hint}")
        check_task_count(len(array))
        return _make_matrix(None, np.array(array), asymmetric)


def write_matrix(file: Path, labels: Sequence[str], values: ArrayLike) -> None:
    """Write a labelled CSV whose values `read_matrix` reads back exactly.

    White space in names is normalised. An apostrophe is inserted before any =, +, - or @ that a
    spreadsheet could take for the start of a formula.
    """
    names = [escape_formulas(text.normalize_name(label)) for label in labels]
    square = np.asarray(values, dtype=float)
    if len(names) < 2 or not all(names) or square.shape != (len(names), len(names)):
        raise InputError(
            f"the values have shape {square.shape} and {sum(map(bool, names))} names; "
            "give a square of two or more tasks, and a name for each"
        )
    check_task_count(len(names))
    check_unique_names(names)
    for i, j in np.argwhere(np.isinf(square))[:1]:
        raise InputError(f"the entry from {names[i]!r} to {names[j]!r} is {square[i, j]}")
    frame = pd.DataFrame(square, pd.Index(names, name="source"), names)
    frame.to_csv(file, na_rep="nan", quoting=_QUOTE_NONNUMERIC, errors="backslashreplace")
    if file.stat().st_size > MAX_MATRIX_BYTES:
        raise InputError(f"it would be larger than {MAX_MATRIX_BYTES // 2**20} MiB")


def _make_matrix(
    labels: list[str] | None, values: NDArray[Any], asymmetric: bool
) -> LabelledMatrix:
    square = values if asymmetric else mirror_triangle(values)
    return LabelledMatrix(tuple(labels) if labels else None, square, square is not values)


def _read_text(file: Path, asymmetric: bool) -> LabelledMatrix:
    labels, cells, decimal_mark = read_square(file)
    for label in filter(text.SUMMARY.fullmatch, labels):
        raise InputError(f"{label!r} looks like a summary; drop or rename its row and column")
    check_unique_names(labels)
    values = text.parse_numbers(cells, decimal_mark)
    is_invalid = np.isnan(values)
    is_invalid[is_invalid] = ~text.map_distinct(cells[is_invalid], text.MISSING.fullmatch, bool)
    if not is_invalid.any():
        matrix = _make_matrix(labels, values, asymmetric)
        is_invalid = np.isnan(matrix.values) & ~np.eye(len(values), dtype=bool)
    both = is_invalid & is_invalid.T  # In a triangle, only such a pair is at fault.
    for i, j in np.argwhere(both if both.any() else is_invalid)[:1]:
        row, column = (labels[k] if labels else int(k) + 1 for k in (i, j))
        remedy = "give all entries off the diagonal, or one triangle"
        cause = text.describe_invalid_number(cells[i, j], remedy)
        raise InputError(f"row {row!r}, column {column!r}: {cause}")
    if _has_margins(matrix.values):
        raise InputError("the last row and column are the sums or means of the others; drop them")
    return matrix


def _has_margins(square: NDArray[Any]) -> bool:
    """Return whether the last row and column are the sums or the means of the others."""
    if (size := len(square) - 1) < 3 or square[-1, -1] == 0:
        return False
    inner, margins = np.nan_to_num(square[:-1, :-1]), np.r_[square[-1, :-1], square[:-1, -1]]
    with np.errstate(over="ignore", invalid="ignore"):
        sums = np.r_[inner.sum(axis=0), inner.sum(axis=1)]
        rounding = np.minimum(abs(sums) / 100, np.ptp(sums) / 20)
        return any((abs(k * margins - sums) < rounding).all() for k in (1, size - 1, size))
