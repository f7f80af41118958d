"""Read a table with a row for each sample or task: find its header, and drop its footnotes."""

import re
from collections.abc import Callable, Collection
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from taskspace.data import text
from taskspace.errors import InputError

_MAX_FOOTNOTES = 50
_INTEGER = re.compile(r"[-+−]?\d+")
_PROSE = re.compile(r"[^\W\d]: |[^\W\d]{2} \S+ \S")


@dataclass(frozen=True, eq=False)
class TextTable:
    """The data rows of a text file. A column is identified by its index in the file."""

    names: list[str]
    """The header's name for each column, or "" if it has none."""
    columns: list[int]
    """The columns that have a name or a non-empty cell."""
    values: NDArray[np.float64]
    """(rows, columns), not finite for each cell that is not a valid number."""
    strings: pd.DataFrame
    """The cells that pandas did not parse as numbers, indexed by line number."""
    has_fractions: NDArray[np.bool_]
    """For each column, whether it holds a number that is not an integer."""
    header_line_number: int
    """0 if there is no header."""
    first_row: list[str]
    """The cells of the first row, as they are written."""
    skipped_lines: dict[int, str]

    def get_name(self, column: int) -> str:
        """Return the name of `column`, or else its number counted from 1."""
        return self.names[column] or str(column + 1)

    def get_cells(self, column: int) -> "pd.Series[str]":
        """Return `column` as strings, indexed by line number."""
        cells = self.strings.reindex(columns=[column])[column].astype(object)
        numbers = self.values[cells.isna(), column].tolist()
        cells[cells.isna()] = [f"{value:.16g}".replace("nan", "") for value in numbers]
        return cells

    def format_location(self, line: object, column: int) -> str:
        """Return the position of a cell, for an error message."""
        return f"line {line}, column {self.names[column] or column + 1!r}"

    def require_numbers(self, column: int, remedy: str) -> None:
        """Raise `InputError` for the first cell of `column` that is not a number."""
        for row in np.flatnonzero(~np.isfinite(self.values[:, column]))[:1].tolist():
            cause = text.describe_invalid_number(self.get_cells(column).iloc[row], remedy)
            raise InputError(f"{self.format_location(self.strings.index[row], column)}: {cause}")


class _Head(NamedTuple):
    """What the first rows of a table tell about the whole."""

    separator: str
    decimal_mark: str
    header: tuple[int, str]
    """Its line number and line, or (0, "")."""
    names: list[str]
    has_row_names: bool
    start: int
    """The line number of `first_row`."""
    first_row: list[str]


def read_text_table(
    file: Path,
    max_line_length: int,
    check_shape: Callable[[int, int], None],
    header_names: Collection[str] = (),
) -> TextTable:
    """Read a table, without its titles, comments, footnotes and repeats of the header.

    Args:
        file: UTF-8 text with cells separated by commas, semicolons, tabs or spaces.
        max_line_length: The limit on the characters in a line.
        check_shape: Raises if a row count and a column count exceed a limit.
        header_names: Lower-case names that identify the header. Their columns are kept as text.
    """

    def check_bounds(line_count: int, width: int) -> None:
        check_shape(max(1, line_count - _MAX_FOOTNOTES), width - 1)

    head = _read_head(text.read_lines(file, max_line_length), check_bounds, header_names)
    separator, mark, (header, header_line), names, has_row_names, start, first_row = head
    skipped_lines: dict[int, str] = {}

    def read_rows() -> text.Lines:
        for number, line in text.read_lines(file, max_line_length):
            if number < start or text.is_comment(line) or line.rstrip("\n") == header_line:
                skipped_lines[number] = line[:40].rstrip("\n")
                check_bounds(len(skipped_lines), 1)
            else:
                yield number, line

    dtype = {k: object for k, name in enumerate(names) if name.casefold() in header_names}
    values, strings = text.read_grid(
        read_rows, separator, check_bounds, len(names), decimal=mark, dtype=dtype or None
    )
    cells = strings.to_numpy(object, na_value="")
    mark = text.detect_decimal_mark(cells, separator) if mark == text.UNKNOWN_MARK else mark
    parsed = values[:, strings.columns]
    values[:, strings.columns] = np.where(strings.isna(), parsed, text.parse_numbers(cells, mark))
    count = len(values)
    while count > 1 and _is_footnote(cells[count - 1], values[count - 1], len(first_row)):
        count -= 1
        skipped_lines[strings.index[count]] = " ".join(cells[count]).strip()[:40]
    values, names = values[:count], names + [""] * (values.shape[1] - len(names))
    is_used = ~np.isnan(values).all(axis=0) | np.array(names, bool)
    is_used[strings.columns] |= (cells[:count] != "").any(axis=0)
    check_shape(count, len(columns := np.flatnonzero(is_used).tolist()) - 1)
    blocks = np.array_split(values, 1 + values.size // 10_000)  # Keeps the temporaries small.
    has_fractions = np.any([(block > np.floor(block)).any(axis=0) for block in blocks], axis=0)
    table = TextTable(
        names, columns, values, strings[:count], has_fractions, header, first_row, skipped_lines
    )
    if has_row_names and np.isfinite(index := values[:, 0]).all():
        # Unquoted decimal commas also give a row more cells than the header has.
        may_be_split = separator == "," and not has_fractions.any() and np.ptp(index) >= count
        if may_be_split or pd.Series(index[index % 1 == 0]).duplicated().any():
            raise InputError(
                f"line {start} has one cell more than the header, and its first column does not "
                "hold row names; give each column a name"
            )
    first_named = next((k for k in columns if names[k]), len(names))
    for k in (k for k in columns if k > first_named and not names[k]):
        raise InputError(
            f"{table.format_location((table.get_cells(k) != '').idxmax(), k)} has no name in the "
            "header; name the column, or quote any cell that holds a separator"
        )
    return table


def _read_head(
    all_lines: text.Lines, check_shape: Callable[[int, int], None], header_names: Collection[str]
) -> _Head:
    """Find the layout of a table in its first 100 rows, or fewer if they are long."""
    lines, long_count = {}, 0
    for number, line in islice(all_lines, 500):
        lines[number] = line
        if (long_count := long_count + (len(line) > 10_000)) > 2:
            break
    separator = text.detect_separator(islice(lines.items(), 100))
    comments = [number for number, line in lines.items() if text.is_comment(line)]
    lines |= {number: lines[number][1:] for number in comments}  # It may be the header.
    _, head = text.read_grid(lines.items, separator, check_shape, dtype=object, nrows=100)
    is_row, texts = ~head.index.isin(comments), [lines[number] for number in head.index]
    header, start = _find_header(head, texts, is_row, separator, header_names)
    if (rows := head[start:][is_row[start:]]).empty:
        raise InputError("it has no data rows")
    number, first_row = 0 if header is None else int(head.index[header]), _trim_row(rows.iloc[0])
    names, header_line = _trim_row(head.loc[number] if number else []), lines.get(number, "\n")[:-1]
    # R's `write.table` writes no header cell, not even an empty one, for the row names.
    ends_empty = [line.rstrip("\n")[-1:] in ",;\t" for line in (header_line, lines[rows.index[0]])]
    is_shifted = 0 < len(names) == len(first_row) - 1 and ends_empty != [True, False]
    mark = text.detect_decimal_mark(rows.to_numpy(), separator)
    names = [""] * is_shifted + names
    return _Head(
        separator, mark, (number, header_line), names, is_shifted, rows.index[0], first_row
    )


def _find_header(
    head: pd.DataFrame,
    texts: list[str],
    is_row: text.Mask,
    separator: str,
    header_names: Collection[str],
) -> tuple[int | None, int]:
    """Return the position of the header, if there is one, and that at which the data start.

    The header is the first row with one of `header_names`. Otherwise it is a first row of numbers
    like `0,1,2`, or the last row above the numbers that is not a title.
    """
    cells = head.to_numpy()
    counts, is_split = text.is_value(cells).sum(axis=1), (cells != "").sum(axis=1) > 1
    usual_count = pd.Series(counts[is_row & (counts > 0)]).quantile(0.5, "higher")
    is_data = is_row & (counts > usual_count / 2)
    start = int((is_data if is_data.any() else is_row).argmax())
    width, max_width = len(_trim_row(cells[start])), text.count_cells(texts[start], separator)
    has_name = text.map_distinct(cells, lambda cell: cell.casefold() in header_names, bool)
    is_named = has_name.any(axis=1) & is_split
    if len({texts[k] for k in np.flatnonzero(is_named & is_data)}) > 1:  # A class has such a name.
        is_named &= ~is_data
    for k in np.flatnonzero(is_named & ~np.r_[is_named[1:], False]).tolist():
        if start < k and counts[start] >= usual_count and width >= len(_trim_row(cells[k])):
            raise InputError(f"line {head.index[start]} looks like data; move the header up")
        return k, k + 1
    rows = cells[is_row][:, :width]
    if not is_data.any() and len(rows) > 2 and (rows[1:] != rows[0]).all():
        return start, start + 1  # In a table without numbers, the cells of a header never recur.
    above = [
        k
        for k in np.flatnonzero(is_split[:start]).tolist()
        if width - is_row[k] <= len(_trim_row(cells[k])) <= max_width or " " not in texts[k].strip()
    ]
    if _is_numbered_header(head[start:][is_row[start:]][:2], bool(above)):
        return start, start + 1
    if above and separator != " " and (text.parse_numbers(cells[above[-1]]) % 1 > 0).any():
        return None, above[-1]  # A data row with invalid cells.
    return (above[-1], above[-1] + 1) if above else (None, start)


def _trim_row(cells: Any) -> list[str]:
    return list(cells)[: len(np.trim_zeros(np.asarray(cells, object) != "", "b"))]


def _is_numbered_header(rows: pd.DataFrame, has_header_above: bool) -> bool:
    """Return whether the first of two rows is a header of integers, as pandas writes by default."""
    is_number, is_integer = text.is_number(rows), text.map_distinct(rows, _INTEGER.fullmatch, bool)
    labels = text.parse_numbers(rows.to_numpy()[:1][is_number[:1]])
    if len(rows) < 2 or len(labels) < 2 or (is_number[0] != is_integer[0]).any():
        return False
    is_counting, decimal_count = text.is_counter(labels), (is_number[1] & ~is_integer[1]).sum()
    is_increasing = decimal_count >= max(3, len(labels)) and (np.diff(labels) > 0).all()
    if not (is_counting or is_increasing):
        return False
    has_names = (is_number[1] & ~is_number[0]).any() or rows.iloc[0, 0] == "" != rows.iloc[1, 0]
    if has_names or (is_counting and decimal_count and not has_header_above):
        return True
    if has_header_above and not (is_counting and decimal_count >= len(labels)):
        return False
    raise InputError(
        f"line {rows.index[0]} may number the columns or be data; "
        "put a letter before each name, or write a decimal point in the row"
    )


def _is_footnote(cells: NDArray[Any], values: NDArray[Any], width: int) -> bool:
    """Return whether a row is prose in one cell, or a note like `Source: x` of another `width`."""
    words = [cell for cell in cells if cell and not text.is_number(cell)]
    prose, count = " ".join(words) + " ", len(words) + np.isfinite(values).sum()
    is_note = count == 1 or (": " in prose and count != width and 2 * len(words) > count)
    return bool(is_note and _PROSE.search(prose))
