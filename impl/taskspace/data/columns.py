"""Tell a table's identifiers and text from its measurements, and refuse rows of totals."""

import re
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from taskspace.data.text import MISSING, SUMMARY, is_counter
from taskspace.data.text_table import TextTable
from taskspace.errors import InputError

_INDEX_NAME = re.compile(r"id|index|unnamed: [\d.]+|\.\.\.1|level_\d", re.I)
_SUBJECT_NAME = re.compile(
    r"(sample|record|row|image|patient|subject|participant|user|customer|passenger)"
    r"([ _.-]?(id|n[or]\.?|number|code)){1,2}|subject|participant|[fie]id|seqn|mrn",
    re.I,
)
_ID_NAME = re.compile(r"(?i:.*[ _.-]id|id[ _.-].*)|.*[a-z]I[Dd]")
_COUNTER_NAME = re.compile(r"#|(sample|row|obs)?[ _.-]?(idx|index|n[or]\.?|number)?", re.I)
_ORDINAL_NAME = re.compile(r"(.*[ _.-])?(rank|year|week|day|age)s?", re.I)
_REMARK_NAME = re.compile(r"(remark|note|comment)s?|file|path|(file[ _]?)?name", re.I)
_FORMATTED_NUMBER = re.compile(
    r"([\w.]+\()?(\W*\d*[.,'’]\d[\d.,'’]*([de][-+]?\d+)?\D{0,6}|[$€£] ?\d+"
    r"|-?\d+( ?[]%$€£°)]| \w{1,3}))"
    r"|\w+\(\[* *-?\d*\.\d.*|\[+ *-?\d*\.\d[^)]*"  # A printed tensor or list.
)
_MAX_CODE_COUNT = 10
_MIN_EXPECTED_TIES = 10


def is_identifier(table: TextTable, column: int) -> bool:
    """Return whether `column` holds row names, row numbers, identifiers or remarks.

    Raises:
        InputError: If the header marks the column as an index, but it holds measurements.
    """
    name, values = table.names[column], table.values[:, column]
    is_unnamed = table.header_line_number and not name and not any(table.names[:column])
    if is_unnamed or _INDEX_NAME.fullmatch(name):
        check_no_summary_name(table, column)
        # R names the copies of a resampled row 7 as 7.1, 7.2 and so on.
        integers = np.floor(values)
        for value in values[(values > integers) & ~(np.isin(integers, values) & (values > 1))]:
            raise InputError(
                f"column {name or column + 1!r} seems to be an index, but holds {value:g}; "
                "give it a feature's name, or drop it"
            )
        return True
    if table.has_fractions[column]:
        return False
    is_subject = _SUBJECT_NAME.fullmatch(name) is not None
    if not np.isfinite(values).all():
        is_remark = _REMARK_NAME.fullmatch(name) and np.isfinite(values).mean() < 0.5
        return bool(is_remark or is_subject or _ID_NAME.fullmatch(name))
    row_count, distinct_count = len(values), len(pd.unique(values))
    if name == "X" and column == 0 and "y" not in map(str.casefold, table.names):
        return distinct_count == row_count or is_counter(values)  # R's name for saved row names.
    if distinct_count < row_count or row_count < 2:
        return is_subject and distinct_count > _MAX_CODE_COUNT
    is_consecutive = np.ptp(values) == row_count - 1
    is_numbering = name and _COUNTER_NAME.fullmatch(name) and (is_consecutive or column == 0)
    is_key = name.casefold() in ("accession", "case", "key")
    if is_subject or is_numbering or is_key or _ID_NAME.fullmatch(name):
        return True
    is_permutation = is_consecutive and values.min() in (0, 1) and row_count >= _MAX_CODE_COUNT
    # Independent measurements in this range would have about n² / (2 × range) ties.
    is_dense = row_count**2 > 2 * _MIN_EXPECTED_TIES * np.ptp(values)
    return bool(is_permutation or is_dense) and not _ORDINAL_NAME.fullmatch(name)


def is_text(table: TextTable, column: int) -> bool:
    """Return whether `column` holds names, as opposed to numbers with some invalid cells."""
    is_finite = np.isfinite(values := table.values[:, column])
    words = table.get_cells(column)[~is_finite].value_counts()
    words = words[[not MISSING.fullmatch(word) for word in words.index]]
    formatted = words[[bool(_FORMATTED_NUMBER.fullmatch(w[:99].lower())) for w in words.index]]
    if table.has_fractions[column] or formatted.sum() * 2 >= words.sum():
        return False
    # Integers beside a frequent word are categories, as in 2, 3, 4 and "5more".
    is_coded = len(pd.unique(values[is_finite])) <= 5 and words.max() > max(2, len(values) / 10)
    return bool(is_coded or words.sum() > 2 * is_finite.sum())


def check_no_total_row(table: TextTable, values: NDArray[Any]) -> None:
    """Raise if, in most columns of `values`, the last row is the sum of three or more others."""
    with np.errstate(over="ignore", invalid="ignore"):
        sums = values[:-1].sum(axis=0, dtype=float)
        if len(values) > 3 and (abs(values[-1] - sums) < abs(sums) / 200).mean() > 0.5:
            raise InputError(
                f"line {table.strings.index[-1]} is the sum of the rows above it; drop it"
            )


def check_no_summary_name(table: TextTable, column: int) -> None:
    """Raise if a rare cell of `column` is a word such as `Total`."""
    counts = table.strings.get(column, pd.Series()).value_counts()
    for name in filter(
        SUMMARY.fullmatch, counts.index[(counts == 1) | (counts <= counts.max() / 2)]
    ):
        if counts[name] == 1 or "total" in name.casefold():
            location = table.format_location((table.strings[column] == name).idxmax(), column)
            raise InputError(f"{location}: {name!r} looks like a summary; drop or rename the row")
