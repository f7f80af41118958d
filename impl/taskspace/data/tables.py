"""Read a task from a table: choose the label column, and encode the features."""

import logging
from collections import Counter
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from taskspace.data.columns import check_no_summary_name, check_no_total_row, is_identifier, is_text
from taskspace.data.file_errors import check_text_format, translate_file_errors
from taskspace.data.labels import check_class_names
from taskspace.data.limits import check_byte_count, check_task_shape
from taskspace.data.task import TableSchema, Task, as_task
from taskspace.data.text import normalize_name
from taskspace.data.text_table import TextTable, read_text_table
from taskspace.errors import InputError

MAX_LINE_LENGTH = 4_000_000
MAX_CATEGORIES = 1000

_LABEL_NAMES = ("label", "class", "target")
_BOOLEANS = {"true": 1.0, "false": 0.0}
_REMEDY = "write a number, drop the row, or exclude the column with --ignore"


def read_table(
    path: Path, name: str, *, label: str | None, ignore: Collection[str], keep: Collection[str]
) -> Task:
    """Read the task in `path`. `load_task` describes the options; absent columns are skipped."""
    with translate_file_errors(name):
        check_text_format(path)
        check_byte_count(path.stat().st_size)
        header_names = {
            *_LABEL_NAMES,
            *([fold_name(label)] if label and not label.isdecimal() else []),
        }
        table = read_text_table(path, MAX_LINE_LENGTH, check_task_shape, header_names)
        for repeated, count in Counter(filter(None, map(str.casefold, table.names))).most_common(1):
            if count > 1:
                raise InputError(f"{count} columns are named {repeated!r}; rename one")
        columns = table.columns
        excluded, included = _find_columns(table, ignore), _find_columns(table, keep)
        label_column = _choose_label(table, [k for k in columns if k not in excluded], label)
        labels = _parse_labels(table, label_column)
        candidates = [k for k in columns if k != label_column and k not in excluded]
        features = [k for k in candidates if k in included or not is_identifier(table, k)]
        x, names, numeric, categorical = _encode_features(table, features, included)
        features = sorted(numeric + categorical)
        if labels.count(labels[-1]) == 1:
            check_no_total_row(table, x)
    comments = (k for k, line in table.skipped_lines.items() if line.startswith("# "))
    if lines := [k for k in comments if k > table.header_line_number]:
        logging.getLogger(__name__).warning(
            f"{name}: skipped comments, {len(lines):,} in all, first line {lines[0]}."
        )
    schema = TableSchema(
        label=table.get_name(label_column),
        features=tuple(map(table.get_name, features)),
        categorical=tuple(map(table.get_name, categorical)),
        ignored=tuple(map(table.get_name, sorted({*columns} - {label_column, *features}))),
        has_header=table.header_line_number > 0,
    )
    return replace(as_task((x, labels), name), columns=tuple(names), schema=schema)


def fold_name(name: str) -> str:
    """Return the key by which a column name is matched."""
    return normalize_name(name).casefold()


def _find_columns(table: TextTable, references: Collection[str]) -> list[int]:
    """Return the index for each name, or number counted from 1, that the table has."""
    indices = {str(k + 1): k for k in range(len(table.names))}
    indices |= {name.casefold(): k for k, name in enumerate(table.names) if name}
    return [indices[key] for key in map(fold_name, references) if key in indices]


def _choose_label(table: TextTable, columns: list[int], label: str | None) -> int:
    for names in [] if label is None else [label], _LABEL_NAMES[:1], _LABEL_NAMES[1:]:
        if len(found := [k for k in _find_columns(table, names) if k in columns]) == 1:
            return found[0]
    discrete = [k for k in columns if not table.has_fractions[k] and not is_identifier(table, k)]
    usual = [columns[-1:]] if table.header_line_number else [columns[-1:], columns[:1]]
    is_obvious = discrete and discrete in usual and np.isnan(table.values[:, discrete]).all()
    if label is None and is_obvious:
        return discrete[0]
    cause = "no column is named 'label'" if label is None else f"it has no column {label!r}"
    choices = ", ".join(map(table.get_name, (discrete or columns)[:12]))
    raise InputError(f"{cause}; give --label with the column of classes, such as one of {choices}")


def _parse_labels(table: TextTable, column: int) -> list[int | str]:
    """Return each row's class. `1`, `01` and `1.0` are one class."""
    cells = table.get_cells(column)
    is_first, counts = ~cells.duplicated(), cells.value_counts()
    classes: dict[str, int | str] = {}
    names: dict[str, str] = {}
    for (line, cell), value in zip(
        cells[is_first].items(), table.values[is_first, column], strict=True
    ):
        if not np.isfinite(value):
            names[cell] = f"line {line}"
        elif value % 1:
            raise InputError(f"line {line}: the label is {cell}; a class is an integer or a name")
        classes[cell] = cell if cell in names else int(cell if cell.isdecimal() else value)
    check_class_names(names)
    check_no_summary_name(table, column)
    for name in (name for name in names if counts[name] == 1):
        if name == cells.iloc[0] and not table.header_line_number and len(cells) > 2 * len(counts):
            raise InputError(
                f"{names[name]} is the only one with the label {name!r}; if it is the header, give "
                f"--label {name}, and otherwise put a header above it"
            )
        if len(classes) - len(names) > 1:
            raise InputError(f"{names[name]}: the label {name!r} is not a number like the rest")
        if name == cells.iloc[-1] and sum(other.startswith(name) for other in names) > 1:
            raise InputError(f"{names[name]}: the label {name!r} looks truncated; complete it")
    return [classes[cell] for cell in cells]


def _encode_features(
    table: TextTable, columns: list[int], included: list[int]
) -> tuple[NDArray[Any], list[str], list[int], list[int]]:
    """Return the inputs, their names, the numeric columns and the categorical columns.

    A categorical column becomes an indicator `name=category` for each category, after the numbers.
    """
    categorical: dict[int, Any] = {}
    free_text, is_numeric = set(), np.isfinite(table.values).all(axis=0)
    for column in (k for k in columns if not is_numeric[k]):
        cells = table.get_cells(column).str.casefold()
        is_boolean = cells.isin(list(_BOOLEANS)).to_numpy()
        table.values[is_boolean, column] = cells[is_boolean].map(_BOOLEANS)
        count = cells.nunique()
        if not is_text(table, column):
            table.require_numbers(column, _REMEDY)
        elif column not in included and (count == len(cells) or count > max(20, len(cells) / 2)):
            free_text.add(column)
        elif count > MAX_CATEGORIES:
            name = table.get_name(column)
            raise InputError(
                f"column {name!r} has over {MAX_CATEGORIES:,} categories; use --ignore"
            )
        else:
            distinct = table.get_cells(column).drop_duplicates().items()
            check_class_names(
                {c: table.format_location(k, column) for k, c in distinct}, "category"
            )
            categorical[column] = pd.Categorical(cells)
    numeric = [k for k in columns if k not in categorical and k not in free_text]
    names = [table.get_name(k) for k in numeric]
    names += [f"{table.get_name(k)}={c}" for k, v in categorical.items() for c in v.categories]
    if not names:
        raise InputError("it has no feature column; add one, or give an identifier to --keep")
    check_task_shape(len(table.values), len(names))
    x = np.hstack([table.values[:, numeric], *map(pd.get_dummies, categorical.values())])
    with np.errstate(over="ignore"):
        narrow = x.astype(np.float32)
    return narrow if (narrow == x).all() else x, names, numeric, list(categorical)
