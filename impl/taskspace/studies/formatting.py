"""Format the numbers that the reasons, tables and figures of both papers show."""

from collections.abc import Collection, Iterable
from typing import Any

type TableRows = list[list[Any]]
"""A header row, followed by the data rows."""


def format_range(values: Iterable[float], format_spec: str = ".2f") -> str:
    """Return "minimum to maximum", or one number if both format alike, or "none" if empty."""
    if not (numbers := list(values)):
        return "none"
    bounds = (format(bound, format_spec) for bound in (min(numbers), max(numbers)))
    return " to ".join(dict.fromkeys(bounds))


def format_list(values: Iterable[object]) -> str:
    """Return `values` separated by commas."""
    return ", ".join(map(str, values))


def format_count(flags: Collection[Any]) -> str:
    """Return the number of true `flags` and the total, as in "3 of 4"."""
    return f"{sum(flags)} of {len(flags)}"


def format_decimal(number: float, decimals: int = 3) -> str:
    """Return `number` in fixed-point notation, with a typographic minus sign."""
    return f"{number:.{decimals}f}".replace("-", "−")
