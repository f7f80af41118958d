"""Turn delimited text into a grid of cells with pandas. All readers of text start here."""

import re
import unicodedata
import warnings
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from io import TextIOBase
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.lib import NumpyVersion
from numpy.typing import NDArray

from taskspace.errors import InputError

Lines = Iterable[tuple[int, str]]
"""Pairs of a line number and the line."""
Cells = NDArray[Any]
"""Strings, with "" for an empty cell."""
Mask = NDArray[np.bool_]

UNKNOWN_MARK = "\x01"
"""A decimal mark that no number has, for files whose marks could all be thousands separators."""
MISSING = re.compile(r"|-{1,2}|[–—?.]|#?n/?a|<na>|nan|null|[-+]?inf|#[a-z/0]+[!?]", re.I)
SUMMARY = re.compile(r"((\S+ )?(sub)?totals?|sums?|means?|average|median|overall|std)[:.]?", re.I)

_THOUSANDS = re.compile(r"[-+−]?[1-9]\d{0,2}[.,]\d{3}")
_SPACED_NUMBERS = re.compile(r"([^,]*,)?([^,]* )?-?[\d.]+ +-?[\d.]+,")  # As in `0,5 1,5`.
_SEPARATOR_WEIGHTS = {"\t": 3, ";": 3, ",": 2, " ": 1}  # Commas and spaces also occur in cells.
_CHUNK_CELLS = 1_000_000
_MIN_CHUNK_ROWS = 256  # pandas has a cost for each column of each chunk.
_MAX_PANDAS_WIDTH = 5000  # Beyond this, NumPy is tried first.
_OPTIONS: dict[str, Any] = {"keep_default_na": False, "na_values": [""], "low_memory": False}
_OPTIONS |= {"index_col": False, "skipinitialspace": True, "skip_blank_lines": False}
if NumpyVersion(pd.__version__) < "3.1.0":  # Its default parser could be off in the last digit.
    _OPTIONS["float_precision"] = "round_trip"


class _LineStream(TextIOBase):
    """A file object over `lines`, so that pandas can read a filtered file without a copy."""

    def __init__(self, lines: Lines) -> None:
        self._lines = (line for _, line in lines)

    def read(self, size: int | None = -1) -> str:
        return next(self._lines, "")


def read_lines(file: Path, max_length: int) -> Lines:
    """Yield the lines of a UTF-8 file, except empty rows. Raise for one over `max_length`."""
    with file.open(encoding="utf-8-sig") as stream:
        for number, line in enumerate(iter(partial(stream.readline, max_length + 1), ""), start=1):
            if len(line) > max_length:
                raise InputError(f"line {number} is longer than {max_length:,} characters")
            if line.strip(',;"# \t\n\0') or line.count('"') % 2:
                yield number, line.replace("\0", "")


def is_comment(line: str) -> bool:
    """Return whether `line` starts with `# `, and cannot be the end of a quoted cell."""
    return line.startswith("# ") and not line.count('"') % 2


def detect_separator(lines: Lines) -> str:
    """Return the separator that yields the most numbers. " " stands for any run of white space."""
    samples = [re.sub('"[^"]*"', "0", line[:2000]) for _, line in lines if not is_comment(line)]

    def score_line(line: str, separator: str) -> int:
        cells = line.strip().split(separator.strip(" ") or None)
        if len(cells) < 2 or (separator == "," and _SPACED_NUMBERS.match(line)):
            return 0
        numbers = [cell for cell in cells if re.fullmatch(r" *[-+−]?[\d.,][-+\d.,eE]* *", cell)]
        return (1 + len(numbers)) * _SEPARATOR_WEIGHTS[separator]

    return max(_SEPARATOR_WEIGHTS, key=lambda sep: sum(score_line(line, sep) for line in samples))


def count_cells(line: str, separator: str) -> int:
    """Return an upper bound on the number of cells in `line`."""
    return len(line.split()) if separator == " " else line.count(separator) + 1


def read_grid(
    get_lines: Callable[[], Lines],
    separator: str,
    check_shape: Callable[[int, int], None],
    width: int = 1,
    **options: Any,
) -> tuple[NDArray[np.float64], pd.DataFrame]:
    """Parse lines with `pandas.read_csv`, a chunk at a time. Short rows get empty cells.

    Args:
        get_lines: Returns the lines. It is called to measure them, and again to parse them.
        check_shape: Raises if a row count and a column count exceed a limit, before any parsing.
        width: The minimum number of columns.
        options: Passed to `read_csv`. With `dtype=object`, all cells are returned as strings.

    Returns:
        The cells that pandas parsed as numbers, and the columns that have any other cell, as
        strings indexed by line number. The first is valid only where the second is NaN or absent.
    """
    line_numbers, cell_counts = [], []
    for number, line in get_lines():
        line_numbers.append(number)
        cell_counts.append(count_cells(line, separator))
        check_shape(len(line_numbers), width := max(width, cell_counts[-1]))
    if not line_numbers:
        raise InputError("it has no data rows")
    if min(cell_counts) > _MAX_PANDAS_WIDTH:
        with suppress(ValueError):
            return _read_wide_grid(get_lines(), line_numbers, separator, width, options)
    numbers, chunks = np.empty((len(line_numbers), width)), []
    options |= _OPTIONS | {"sep": r"\s+" if separator == " " else separator, "names": range(width)}
    chunk_size = max(_MIN_CHUNK_ROWS, _CHUNK_CELLS // width)
    try:
        with warnings.catch_warnings(action="error", category=pd.errors.ParserWarning):
            for chunk in pd.read_csv(_LineStream(get_lines()), chunksize=chunk_size, **options):
                chunks.append(_split_chunk(chunk, numbers))
    except (pd.errors.ParserError, pd.errors.ParserWarning) as error:
        number = max((k for k, line in get_lines() if line.count('"') % 2), default=1)
        raise InputError(f"line {number} has an unclosed quote; close or remove it") from error
    strings = pd.concat(chunks).sort_index(axis=1)
    starts = np.arange(len(strings) + 1)
    if len(strings) < len(line_numbers):  # A quoted cell may span lines, but not two whole rows.
        starts[1:] += map_distinct(strings, lambda c: str(c).count("\n"), int).sum(1).cumsum()
        whole_counts = np.r_[0, np.cumsum(cell_counts >= np.median(cell_counts))][starts]
        for number in np.take(line_numbers, starts[:-1])[np.diff(whole_counts) > 1]:
            raise InputError(f"line {number} has an unclosed quote; close or remove it")
    cells = map_distinct(strings, lambda c: normalize_name(c) if isinstance(c, str) else c)
    index = np.take(line_numbers, starts[:-1])
    return numbers[: len(index)], pd.DataFrame(cells, index, strings.columns, object)


def _read_wide_grid(
    lines: Lines, index: list[int], separator: str, width: int, options: dict[str, Any]
) -> tuple[NDArray[np.float64], pd.DataFrame]:
    """Parse only strings or only finite numbers with NumPy, or raise `ValueError`."""
    stream, delimiter = (line for _, line in lines), separator.strip(" ") or None
    load = partial(np.loadtxt, stream, delimiter=delimiter, comments=None, quotechar='"', ndmin=2)
    if options["dtype"] is object:
        cells = map_distinct(load(dtype=object), normalize_name)
        return np.empty(cells.shape), pd.DataFrame(cells, index, range(width), object)
    if options == {"dtype": None, "decimal": "."} and np.isfinite(numbers := load()).all():
        return numbers.reshape(len(index), width), pd.DataFrame(index=index, columns=range(0))
    raise ValueError("the grid mixes numbers and text")


def _split_chunk(chunk: pd.DataFrame, numbers: NDArray[np.float64]) -> pd.DataFrame:
    """Copy the numeric columns of `chunk` into `numbers`, and return the others as strings."""
    is_text = np.array([dtype.kind not in "iuf" for dtype in chunk.dtypes])
    numeric, other = (chunk if mask.all() else chunk.loc[:, mask] for mask in (~is_text, is_text))
    numbers[chunk.index[0] : chunk.index[-1] + 1, ~is_text] = numeric.to_numpy(float)
    cells = map_distinct(other, lambda cell: "" if pd.isna(cell) else str(cell))
    return pd.DataFrame(cells, other.index, other.columns, object)


def map_distinct(cells: Any, function: Callable[[Any], Any], dtype: type = object) -> NDArray[Any]:
    """Return `function` of each of `cells`, with one call for each distinct cell."""
    codes, distinct = pd.factorize(np.asarray(cells, object).ravel(), use_na_sentinel=False)
    return np.array([function(cell) for cell in distinct], dtype)[codes].reshape(np.shape(cells))


def parse_numbers(cells: Any, decimal_marks: str = ".,") -> NDArray[np.float64]:
    """Return the value of each cell, or NaN if it is no finite number with `decimal_marks`."""
    table = str.maketrans("−.,", "-" + "".join("." if m in decimal_marks else "?" for m in ".,"))
    codes, distinct = pd.factorize(np.asarray(cells, object).ravel())
    plain = np.array([cell.translate(table) for cell in distinct], object)
    is_valid = np.isfinite(pd.to_numeric(plain, errors="coerce").astype(float))
    values = np.where(is_valid, plain, np.nan).astype(float)  # Exact before pandas 3.1 too.
    return values[codes].reshape(np.shape(cells))


def is_number(cells: Any) -> Mask:
    """Return for each cell whether it is a finite number, with either decimal mark."""
    return np.isfinite(parse_numbers(cells))


def is_value(cells: Any) -> Mask:
    """Return for each cell whether it is a number, or a marker of a missing one such as `NA`."""
    cells, result = np.asarray(cells, object), is_number(cells)
    result[~result] = map_distinct(cells[~result], lambda c: c and MISSING.fullmatch(c), bool)
    return result


def detect_decimal_mark(cells: Cells, separator: str) -> str:
    """Return the commoner mark among the first numbers in which it cannot separate thousands."""
    distinct = (cell for cell in pd.unique(cells.ravel()) if not _THOUSANDS.fullmatch(cell))
    decimals = (cell for cell in distinct if re.fullmatch(r"[-+−]?\d*[.,]\d+([eE].?\d+)?", cell))
    if sample := "".join(islice(decimals, 1000)):
        return max(".,", key=sample.count)
    return "." if separator in ", " else UNKNOWN_MARK


def describe_invalid_number(cell: str, remedy: str) -> str:
    """Return why `parse_numbers` rejected `cell`, with `remedy` unless a specific one applies."""
    if _THOUSANDS.fullmatch(cell):
        remedy = "write a fourth decimal, or no thousands separator"
        return f"the mark in {cell!r} may be for decimals or thousands; {remedy}"
    if is_number(cell):
        return f"{cell!r} has another decimal mark; use decimal points or decimal commas throughout"
    return f"{f'{cell[:40]!r} is not a plain number' if cell else 'the cell is empty'}; {remedy}"


def is_counter(values: NDArray[Any]) -> bool:
    """Return whether `values` count up from 0 or 1, perhaps anew for each concatenated table."""
    is_step = np.diff(values) == 1
    is_valid = is_step | (values[1:] == values[0])
    return bool(values[0] in (0, 1) and is_valid.all() and 2 * is_step.sum() >= len(values))


def normalize_name(text: str) -> str:
    """Return `text` in Unicode NFC, with single spaces and none at either end."""
    return unicodedata.normalize("NFC", " ".join(text.split()))
