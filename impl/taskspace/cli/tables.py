"""Print plain-text tables."""

import sys
from collections.abc import Iterable, Sequence
from typing import Literal

import typer
from rich.console import Console
from rich.table import Column, Table


def print_table(rows: Sequence[Iterable[object]], *, justify: Literal["left", "right"]) -> None:
    """Print each of `rows` on one line, in aligned columns. None is printed as an empty field.

    >>> print_table([["seed", "[loss]"], [101, 0.5], [None, 12]], justify="right")
    seed  [loss]
     101     0.5
              12
    """
    text_rows = [["" if value is None else str(value) for value in row] for row in rows]
    column_count = max(map(len, text_rows), default=0)
    table = Table.grid(*(Column(justify=justify) for _ in range(column_count)), padding=(0, 2))
    for row in text_rows:
        table.add_row(*row)
    # An unlimited width stops Rich from wrapping or truncating a row to fit the terminal.
    console = Console(width=sys.maxsize, color_system=None, markup=False, emoji=False)
    with console.capture() as capture:
        console.print(table)
    for line in capture.get().splitlines():
        typer.echo(line.rstrip())
