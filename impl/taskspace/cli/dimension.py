"""The implementation of `taskspace dimension`."""

import json
from itertools import count
from pathlib import Path

import typer

from taskspace.analysis.dimension import MIN_GAP
from taskspace.analysis.isomap import MAX_POINTS
from taskspace.analysis.subspace import Subspace, analyse, format_row_indices
from taskspace.analysis.subspace_plot import subspace_plot
from taskspace.atomic_write import write_atomically
from taskspace.data.parameter_rows import read_parameter_rows
from taskspace.errors import InputError

_PLOT_SUFFIXES = ".png", ".svg", ".pdf"
_MAX_LISTED_VALUES = 10


def print_dimension(
    file: Path, plot_file: Path | None, *, max_dimension: int | None, neighbours: int, as_json: bool
) -> None:
    """Analyse the rows of `file`, print the result, and plot it in `plot_file` or in a new PNG."""
    if plot_file and plot_file.suffix.lower() not in _PLOT_SUFFIXES:
        suffixes = ", ".join(_PLOT_SUFFIXES)
        raise InputError(f"{plot_file}: --plot needs a file name that ends in one of {suffixes}")
    if plot_file and not plot_file.parent.is_dir():
        raise InputError(f"{plot_file}: the directory {plot_file.parent} does not exist")
    values, notes = read_parameter_rows(file)
    try:
        subspace = analyse(values, max_dimension=max_dimension, neighbours=neighbours)
    except InputError as error:
        raise InputError(f"{file}: {error}") from error
    for note in notes:
        typer.echo(note, err=True)
    plot_file = plot_file or _find_unused_plot_path(f"{file.stem}-dimension")
    if as_json:
        typer.echo(json.dumps(subspace.model_dump() | {"plot": str(plot_file)}))
    else:
        typer.echo(_describe_subspace(subspace))
    # The result is printed first, so that it is not lost if the plot cannot be written.
    with write_atomically(plot_file) as temporary_file:
        subspace_plot(subspace).savefig(temporary_file, dpi=150)
    if not as_json:
        typer.echo(f"plot: {plot_file}")


def _find_unused_plot_path(stem: str) -> Path:
    """Return the first of `STEM.png`, `STEM-2.png`, … that does not exist."""
    paths = (Path(f"{stem}{f'-{k}' if k > 1 else ''}.png") for k in count(1))
    return next(path for path in paths if not path.exists())


def _describe_subspace(subspace: Subspace) -> str:
    isomap, (low, high) = subspace.isomap, subspace.interval
    lines = [
        f"dimension: {subspace.dimension}"
        if subspace.dimension
        else f"no clear dimension up to {subspace.searched}: {subspace.doubt}",
        f"the rows fill every column that varies, {subspace.dimension} in all"
        if subspace.dimension == len(subspace.spectrum)
        else f"largest gap: after component {subspace.candidate}, a factor of {subspace.gap:.3g}; "
        f"{subspace.agreement:.0%} of random halves of the tasks agree"
        + (f" (range {low} to {high})" if low < high else ""),
        f"shares of the variance: {_format_leading_values(subspace.spectrum)}",
        f"participation ratio: {subspace.participation:.1f}",
        f"Isomap's error, with {isomap.neighbours} neighbours: "
        f"{_format_leading_values(isomap.errors)}",
        f"Isomap's sharpest bend: at {isomap.knee}, a factor of {isomap.bend:.3g}"
        if isomap.bend >= MIN_GAP
        else "Isomap's curve has no bend",
        f"{subspace.tasks:,} tasks of {subspace.parameters:,} parameters",
    ]
    if subspace.repeats:
        lines.append(f"repeated rows left out: {subspace.repeats:,}")
    if subspace.outlier_rows:
        lines.append(f"outliers left out: {format_row_indices(subspace.outlier_rows)}")
    if isomap.points == MAX_POINTS < subspace.tasks:
        lines.append(f"Isomap used a random {isomap.points:,} of the tasks")
    if isomap.pieces > 1:
        lines.append(f"Isomap's graph had {isomap.pieces} components, joined by shortest links")
    return "\n".join(lines)


def _format_leading_values(values: list[float]) -> str:
    suffix = " …" if len(values) > _MAX_LISTED_VALUES else ""
    return " ".join(f"{value:.3f}" for value in values[:_MAX_LISTED_VALUES]) + suffix
