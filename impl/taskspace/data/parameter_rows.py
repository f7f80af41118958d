"""Read parameters, a row for each task, from `.npy`, `.safetensors` or a text table."""

import math
import re
from itertools import takewhile
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open

from taskspace.data.columns import check_no_summary_name, check_no_total_row, is_identifier, is_text
from taskspace.data.file_errors import check_text_format, memory_map_array, translate_file_errors
from taskspace.data.limits import check_byte_count, check_rows_shape
from taskspace.data.text import is_counter
from taskspace.data.text_table import TextTable, read_text_table
from taskspace.errors import InputError

MAX_FILE_BYTES = 4 * 2**30
MAX_LINE_LENGTH = 64_000_000

_METADATA_NAME = re.compile(
    r"(task|run|episode|epoch|step|trial|fold|seed|label|level|name)s?[ _.]?(id|idx|index|no)?"
    r"|(task|row)[ _.]?(name|number)",
    re.I,
)
_MAX_INDEX_LEVELS = 4


class ParameterRows(NamedTuple):
    """Finite floats of shape (tasks, parameters), and a note on each part that was skipped."""

    values: NDArray[Any]
    notes: list[str]


def read_parameter_rows(path: Path | str) -> ParameterRows:
    """Read the rows as float64, or as float32 from an array whose type fits in that.

    The values may be a read-only memory map of the file.
    """
    with translate_file_errors(path) as file:
        check_byte_count(file.stat().st_size, MAX_FILE_BYTES)
        if not file.is_file():
            raise InputError("it is a directory or a pipe; give a .npy or CSV file")
        if file.suffix.lower() == ".npy":
            return _flatten_array(memory_map_array(file))
        if file.suffix.lower() == ".safetensors":
            return _flatten_array(_load_safetensors(file))
        check_text_format(file)
        return _select_parameters(read_text_table(file, MAX_LINE_LENGTH, check_rows_shape))


def _load_safetensors(file: Path) -> NDArray[Any]:
    try:
        with safe_open(file, framework="pt") as tensors:  # NumPy has no bfloat16.
            if len(keys := tensors.keys()) != 1:
                raise InputError(
                    f"it holds {len(keys)} tensors; save one, with a row for each task"
                )
            shape = tensors.get_slice(keys[0]).get_shape()
            check_rows_shape(math.prod(shape[:1]), math.prod(shape[1:]))
            tensor = tensors.get_tensor(keys[0])
    except SafetensorError as error:
        raise InputError("it is not a valid .safetensors file") from error
    if tensor.is_complex():
        raise InputError(f"it holds {tensor.dtype}, and not real numbers")
    return np.asarray(tensor.float() if tensor.element_size() < 4 else tensor)


def _flatten_array(array: NDArray[Any]) -> ParameterRows:
    if array.ndim < 2 or not array.size:
        raise InputError(f"its shape is {array.shape}; save a row of parameters for each task")
    tasks, width = len(array), math.prod(array.shape[1:])
    check_rows_shape(tasks, width)
    dtype = np.float32 if np.can_cast(array.dtype, np.float32) else np.float64
    values = np.asarray(array, dtype, order="C" if array.ndim > 2 else "K").reshape(tasks, width)
    if not np.isfinite([values.min(), values.max()]).all():
        row, column = divmod(int(np.isfinite(values).argmin()), width)
        raise InputError(
            f"row {row + 1}, column {column + 1} (counting from 1) is {values[row, column]}; "
            "drop that task, or adapt to it again"
        )
    flattened = f"Flattened the shape {array.shape} to {tasks:,} rows of {width:,} values."
    return ParameterRows(values, [flattened] if array.ndim > 2 else [])


def _select_parameters(table: TextTable) -> ParameterRows:
    metadata = {column for column in table.columns if _is_metadata(table, column)}
    index_count = _count_index_levels(table, metadata)
    parameters = [k for k in table.columns[index_count:] if k not in metadata]
    if len(parameters) < 2:
        raise InputError(
            f"line {table.strings.index[0]} has fewer than two values; give a row of parameters "
            "for each task, and separate the cells by commas, semicolons, tabs or spaces"
        )
    check_rows_shape(len(table.values), len(parameters))
    is_contiguous = parameters[-1] - parameters[0] == len(parameters) - 1
    selection = slice(parameters[0], parameters[-1] + 1) if is_contiguous else parameters
    check_no_total_row(table, values := table.values[:, selection])
    notes = [f"Skipped line {k}: {line!r}." for k, line in sorted(table.skipped_lines.items())]
    notes += [
        f"Skipped column {table.names[column] or column + 1!r}, which identifies the rows."
        for column in sorted({*table.columns} - {*parameters})
    ]
    return ParameterRows(values, notes)


def _is_metadata(table: TextTable, column: int) -> bool:
    """Return whether `column` holds names or identifiers; raise if it holds invalid numbers."""
    is_named = _METADATA_NAME.fullmatch(table.names[column]) and not table.has_fractions[column]
    if not (is_identifier(table, column) or is_named):
        if (is_finite := np.isfinite(table.values[:, column])).all():
            return False
        if is_finite.mean() >= 0.5 or not is_text(table, column):
            table.require_numbers(column, "write a number, or drop the row or the column")
    check_no_summary_name(table, column)
    return True


def _count_index_levels(table: TextTable, metadata: set[int]) -> int:
    """Return how many leading columns of integers form an index, such as a `MultiIndex`."""

    def is_level(column: int) -> bool:
        is_integer = (
            "".join(table.first_row[column : column + 1]).isdecimal()
            and not table.has_fractions[column]
        )
        return column in metadata or is_integer or is_counter(table.values[:, column])

    def is_key(columns: list[int]) -> bool:
        cells = pd.DataFrame({k: table.get_cells(k) for k in columns})
        return bool(columns) and len(cells) > 1 and not cells.duplicated().any()

    levels = list(takewhile(is_level, table.columns[:_MAX_INDEX_LEVELS]))
    count, has_fractions = 0, table.has_fractions.any()
    for index, k in enumerate(levels):
        is_counting = is_counter(table.values[:, k])
        is_known = k in metadata or table.names[k + 1 : k + 3] == ["0", "1"]
        completes_key = not is_key(levels[:index]) and is_key(levels[: index + 1])
        if is_known or (has_fractions and (is_counting or (completes_key and count))):
            count = index + 1
        elif completes_key and (has_fractions or (is_counting and not table.names[k])):
            raise InputError(
                f"column {table.names[k] or k + 1!r} may hold ids or a parameter; drop it, "
                "call it `id` in a header, or write its values with a decimal point"
            )
    return count
