"""Find the shape of a distance matrix in text: a square, one triangle, PHYLIP or a pair list.

Each shape becomes task names and a square of strings, with "" for each omitted entry. The rules
here only propose a square; `read_matrix` rejects one that has an invalid or missing entry.
`is_entry` marks the cells that are numbers or `NA`, and `is_data` the rows of mostly such cells.
"""

import re
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd

from taskspace.data import text
from taskspace.data.labels import check_unique_names, make_r_name, match_names
from taskspace.data.limits import MAX_MATRIX_BYTES, MAX_TASKS, check_task_count
from taskspace.data.text import Cells, Mask, is_number, is_value, parse_numbers
from taskspace.errors import InputError

Square = tuple[list[str], Cells]

_MAX_CELLS = 8 * MAX_TASKS**2
_PAIR_NAMES = ("(?i)source|from", "(?i)target|to", "(?i)value|distance")
_AMBIGUOUS_DIAGONAL = "the triangle's rows may or may not end on the diagonal; give a square"
_REMEDY = "give a square or one triangle, or list pairs under the header source, target, value"


def read_square(file: Path) -> tuple[list[str], Cells, str]:
    """Return the task names in `file`, if any, its square of entries and its decimal mark."""

    def check_shape(row_count: int, column_count: int) -> None:
        if row_count * column_count > _MAX_CELLS or column_count < 3:
            check_task_count(max(row_count, column_count))

    lines = dict(islice(text.read_lines(file, MAX_MATRIX_BYTES), MAX_TASKS**2 + 100))
    check_task_count(sum(len(line) > 2 * MAX_TASKS for line in lines.values()) - 1)
    separator = text.detect_separator(islice(lines.items(), 100))
    comments = [number for number, line in lines.items() if text.is_comment(line)]
    lines |= {number: lines[number][1:] for number in comments}
    _, grid = text.read_grid(lines.items, separator, check_shape, dtype=object)
    rows = grid.drop(comments, errors="ignore")
    if (rows != "").any(axis=1).sum() < 2:
        raise InputError(f"no table of numbers found; {_REMEDY}")
    header_comment = grid.loc[: rows.index[0] - 1].tail(1)  # numpy.savetxt writes such a header.
    grid = pd.concat([header_comment[~is_value(header_comment).any(axis=1)], rows])
    is_filled = (grid != "").to_numpy()
    cells = grid.to_numpy()[np.ix_(is_filled.any(axis=1), is_filled.any(axis=0))]
    grid = pd.DataFrame(cells, grid.index[is_filled.any(axis=1)], dtype=object)
    cells = np.pad(cells, (0, 1), constant_values="")  # So that each cell has neighbours.
    is_entry = is_value(cells)
    is_data = is_entry.sum(axis=1) > np.maximum(1, (cells != "").sum(axis=1) / 2)
    names, square = (
        _parse_phylip(cells, is_entry, is_data)
        or _parse_pairs(grid)
        or _parse_by_name(cells, is_entry, is_data)
        or _parse_by_position(cells, is_entry, is_data)
    )
    return names, square, text.detect_decimal_mark(square, separator)


def _parse_pairs(grid: pd.DataFrame) -> Square | None:
    """Parse rows of a source, a target and a value; return None for other text."""
    pattern = grid.iloc[len(grid) // 2] != ""
    if not 3 <= len(columns := grid.columns[pattern]) <= 30:
        return None
    for line, header in grid.head(50).iterrows():
        source, target, value = (grid.columns[header.str.fullmatch(name)] for name in _PAIR_NAMES)
        value = value if len(value) else grid.columns[header != ""].drop([*source, *target])
        if len(source) == len(target) == len(value) == 1:
            rows = grid.loc[line:].drop_duplicates()[1:]
            if header[target[0]] not in {*rows[0]}:  # Otherwise a square has tasks of these names.
                return _pivot_pairs(rows[[*source, *target, *value]])
    body = grid[((grid != "") == pattern).all(axis=1) & is_value(grid[columns[-1]])]
    tasks, index = body[columns[-3:-1]].to_numpy(), body[columns[0]]
    has_index = len(columns) == 4 and index.is_unique and index.str.isdecimal().all()
    # A square this narrow has few rows, one column of names at most, and a constant diagonal.
    is_list = len(tasks) > len(columns) + 1 or (~is_value(tasks)).sum() > len(tasks) > 2
    if len(tasks) == len({*tasks.flat}) == len({*map(frozenset, tasks)}) == len(columns) == 3:
        is_list = is_list or (is_value(tasks).all() and tasks[0, 0] not in tasks[:2, 1])
    if not is_list or len(columns) != 3 + has_index:
        return None
    cells = grid.loc[:, columns[-1] :].to_numpy()  # A further cell makes the value invalid.
    return _pivot_pairs(grid[columns[-3:-1]].assign(value=[" ".join(row).strip() for row in cells]))


def _pivot_pairs(pairs: pd.DataFrame) -> Square:
    """Pivot three columns. Rows at either end whose names never recur are titles or footnotes."""
    pairs = pairs.set_axis(["source", "target", "value"], axis=1).drop_duplicates()
    names = pd.concat([pairs["source"], pairs["target"]])
    if (lines := names.index[names.duplicated(keep=False) & (names != "")]).empty:
        raise InputError(f"it is not a square, and no task name recurs in it; {_REMEDY}")
    pairs = pairs.loc[lines.min() : lines.max()]
    for line in pairs.index[pairs.duplicated(["source", "target"])]:
        raise InputError(f"line {line} gives its pair a second value; list each pair once")
    tasks = pairs[["source", "target"]].to_numpy().T
    source_count, target_count = (tasks == tasks[:, :1]).sum(axis=1)
    order = pd.unique(np.ravel(tasks[::-1] if target_count > source_count else tasks))
    check_task_count(len(order))
    labels = list(order)
    if np.isfinite(numbers := parse_numbers(order)).all():
        order, labels = order[numbers.argsort()], [f"{k:.15g}" for k in np.sort(numbers)]
    square = pairs.pivot(index="source", columns="target", values="value")
    return labels, square.reindex(index=order, columns=order).to_numpy(object, na_value="")


def _parse_phylip(cells: Cells, is_entry: Mask, is_data: Mask) -> Square | None:
    """Parse a count and that many named rows, which may span lines; return None for other text."""
    start = int(is_entry[:, 0].argmax())
    if not re.fullmatch(r"[1-9]\d{0,8}", count := " ".join(cells[start]).strip()):
        return None
    names, rows = list[str](), list[list[str]]()
    for k in range(start + 1, len(cells) - 1):
        row, is_name = cells[k, cells[k] != ""], ~is_entry[k, cells[k] != ""]
        if rows and not is_name[0] and not names[0].isdecimal():
            rows[-1].extend(row)
        elif len(names) < int(count) or is_data[k]:  # Otherwise it is a footnote.
            word_count = 1 + np.cumprod(is_name[1:]).sum()
            names.append(" ".join(row[:word_count]))
            rows.append(list(row[word_count:]))
    widths = {*map(len, rows)}
    is_unnamed = widths == {len(rows) - 1} or (names[:1] == ["0"] and not _is_sequence(names))
    if len(names) != int(count) or is_unnamed or is_data[:start].any():
        return None
    return _fill_square(names, np.array([r + [""] * (max(widths) - len(r)) for r in rows], object))


def _parse_by_name(cells: Cells, is_entry: Mask, is_data: Mask) -> Square | None:
    """Parse a table whose header and one of whose columns name the same tasks, or return None."""
    if not is_data.any():
        raise InputError(f"no table of numbers found; {_REMEDY}")
    check_task_count(int(is_data.sum()) - 1)
    start, is_word = int(is_data.argmax()), ~is_entry & (cells != "")
    candidates = [
        (len(_make_keys(cells[row]) & _make_keys(cells[row + 1 :, column])), row, column)
        for column in {0, *np.flatnonzero(is_word[is_data][-1])[:30]}
        for row in range(max(0, start - 50), start + _may_be_header(cells[start:]))
    ]
    shared_count, row, column = max(candidates, default=(0, 0, 0))
    is_ambiguous = sum(candidate[:2] == (shared_count, row) for candidate in candidates) > 1
    if is_ambiguous or shared_count < max(2, is_data[row + 1 :].sum() / 2):
        return None
    header = cells[row]
    is_row = (is_data | _is_among(cells[:, column], header)) & (cells != header).any(axis=1)
    is_row[:row] = False
    side, body = cells[is_row, column], cells[is_row]
    width = len(np.trim_zeros(header != "", "b"))
    if header[0] and (is_entry[is_row, width].any() if column else width <= len(side)):
        header = np.roll(header, 1)  # R writes no corner cell.
    is_column = is_entry[is_row].any(axis=0) & ~is_word[is_row].any(axis=0)
    is_column[0] &= not (header[0] == "" or _is_sequence(body[:, 0]))  # An index.
    is_column |= _is_among(header, side)
    is_column[column] = False
    top, entries = header[is_column], body[:, is_column]
    if list(top) == list(side):
        return _fill_square(list(side), entries)
    if _make_keys(top) != _make_keys(side) and (entries == "").any():
        # A triangle without its diagonal may have no row for one task, and no column for another.
        check_unique_names(top, side)
        names = list(dict.fromkeys([*side, *top] if top[0] in side else [*top, *side]))
        frame = pd.DataFrame(entries, side, top, object).reindex(index=names, columns=names)
        return names, frame.to_numpy(object, na_value="")
    ordered = entries[:, match_names(side, top)]
    if not parse_numbers(entries.diagonal()).any() and parse_numbers(ordered.diagonal()).any():
        raise InputError("the names on top put the zeros off the diagonal; check their order")
    return list(side), ordered


def _may_be_header(cells: Cells) -> bool:
    """Return whether a first row of numbers can be names. In a symmetric matrix it is a column."""
    first, second = cells[:2]
    if is_number(first[0]):  # R writes a name for each row below, and no corner cell.
        return bool((first != "").sum() == is_number(cells[1:, 0]).sum())
    has_corner = not text.MISSING.fullmatch(first[0])
    return bool(has_corner or is_number(second[1]) or _is_sequence(first[first != ""]))


def _parse_by_position(cells: Cells, is_entry: Mask, is_data: Mask) -> Square:
    """Parse a table whose columns are in the order of its rows, with one list of names or none."""
    counts, lengths, start = is_entry.sum(axis=1), (cells != "").sum(axis=1), is_data.argmax()
    if _is_sequence(cells[start][cells[start] != ""]) and lengths[start] == is_data.sum() - 1:
        is_data[start] = False  # The default header of pandas.
    if is_data.sum() == 1 or np.ptp(counts[is_data]):  # A triangle has a row of one entry.
        is_data |= (counts == 1) & (lengths <= 2)
    start, end = np.flatnonzero(is_data)[[0, -1]]
    body = cells[is_data][:, (cells[is_data] != "").any(axis=0)]
    has_side = body[:, 0].all() and not (is_number(body[:, 0]).any() or is_value(body[:, 0]).all())
    has_index = _is_sequence(body[:, 0]) and body.shape[1] == len(body) + 1
    names, entries = (list(body[:, 0]), body[:, 1:]) if has_side or has_index else ([], body)
    triangle, step = _orient_triangle(entries)
    may_lack_diagonal = bool(np.nan_to_num(parse_numbers([row[-1] for row in triangle])).any())
    if has_side and may_lack_diagonal:  # One task's row may hold only its name.
        lone = cells[start - 1 if step > 0 else end + 1]
        if any(lone) == (len({row[-1] for row in triangle}) == 1):
            raise InputError(_AMBIGUOUS_DIAGONAL)
        names = [*lone[lone != ""][:1], *names[::step]][::step]
    elif not has_side:
        top = [*filter(None, cells[:start][lengths[:start] > 1][-1:].flat)]
        has_corner = len(top) > len(body) and not triangle and not is_entry[is_data, 0].any()
        top = top[1:] if has_corner or (has_index and len(top) > len(body)) else top
        if len(top) in (len(body), len(body) + may_lack_diagonal) and ": " not in " ".join(top):
            names = top
    names, square = _fill_square(names, entries)
    first, has_diagonal = square[0], is_number(square.diagonal())
    is_header = all(map(str.isdecimal, first[1:])) and list(dict.fromkeys(first)) == [*square[:, 0]]
    if not names and not has_diagonal[0] and (has_diagonal.any() or is_header):
        raise InputError("the first row may hold names or distances; fill its first cell")
    return names, square


def _orient_triangle(entries: Cells) -> tuple[list[Cells], int]:
    """Return the rows of a lower triangle and 1, of a reversed upper one and -1, or no rows."""
    lengths = (entries != "").sum(axis=1)
    steps = {*np.diff(lengths).tolist()}
    step = steps.pop() if steps in ({1}, {-1}) and lengths.min() <= 1 else 0
    return [row[row != ""][::step] for row in entries[::step]] if step else [], step


def _fill_square(names: list[str], entries: Cells) -> Square:
    """Return `entries` as a square. Rows that grow or shrink by one entry are a triangle."""
    rows, step = _orient_triangle(entries)
    if rows and (size := len(names) or len(rows) + _lacks_diagonal(rows)) - len(rows[-1]) in (0, 1):
        entries = np.full((size, size), "", object)
        entries[::step, ::step][np.tri(size, k=len(rows[-1]) - size, dtype=bool)] = np.hstack(rows)
    if len(entries) != entries.shape[1]:
        raise InputError(f"it holds {len(entries)} rows of {entries.shape[1]} entries; {_REMEDY}")
    check_task_count(len(entries))
    return names, entries


def _lacks_diagonal(rows: list[Cells]) -> bool:
    """Return whether the rows of a lower triangle without names end before the diagonal."""
    if len({row[-1] for row in rows}) == 1:
        return False
    ends = parse_numbers([row[-1] for row in rows])
    others = parse_numbers(np.hstack([row[-9:-1] for row in rows]))
    low, high = np.quantile(others, [0.1, 0.9]) if len(others) > 2 else (np.nan, np.nan)
    if ends.min() > high or ends.max() < low:
        raise InputError(_AMBIGUOUS_DIAGONAL)
    return True


def _is_sequence(names: Cells | list[str]) -> bool:
    return any(all(name == str(k) for k, name in enumerate(names, start)) for start in (0, 1))


def _make_keys(names: Cells) -> set[str]:
    return {make_r_name(name) for name in {*names} if name}


def _is_among(names: Cells, others: Cells) -> Mask:
    keys = _make_keys(others)
    return text.map_distinct(names, lambda name: name and make_r_name(name) in keys, bool)
