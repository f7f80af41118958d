"""The implementation of `taskspace mantel`."""

import json
from dataclasses import asdict
from pathlib import Path

import typer

from taskspace.analysis.mantel import CorrelationMethod, MantelResult, mantel
from taskspace.data.matrices import read_matrix
from taskspace.data.triangles import ASYMMETRIC_HINT
from taskspace.errors import InputError


def compare_matrix_files(
    x: Path, y: Path, *, method: CorrelationMethod, samples: int, seed: int, asymmetric: bool
) -> MantelResult:
    """Run the Mantel test on the files `x` and `y`, aligned by task name if both have names."""
    x_matrix, y_matrix = (read_matrix(path, asymmetric=asymmetric) for path in (x, y))
    try:
        aligned_values = y_matrix.ordered_as(x_matrix.labels)
        result = mantel(
            x_matrix.values,
            aligned_values,
            method=method,
            samples=samples,
            seed=seed,
            asymmetric=True,
        )
    except InputError as error:
        raise InputError(f"x = {x}, y = {y}: {error}") from error
    for path, matrix in (x, x_matrix), (y, y_matrix):
        if matrix.is_mirrored:
            typer.echo(
                f"{path} holds one triangle, so it is read as symmetric; {ASYMMETRIC_HINT}.",
                err=True,
            )
    if (x_matrix.labels is None) != (y_matrix.labels is None):
        unlabelled = x if x_matrix.labels is None else y
        typer.echo(f"{unlabelled} has no task names, so tasks are matched by position.", err=True)
    return result


def print_mantel_result(
    result: MantelResult, *, method: CorrelationMethod, samples: int, seed: int, as_json: bool
) -> None:
    """Print r and p. The other arguments are those that produced `result`."""
    if as_json:
        typer.echo(json.dumps({"method": method, **asdict(result)}))
        return
    basis = "exact" if result.exact else f"from {samples:,} random permutations, seed {seed}"
    typer.echo(f"r = {result.r:.4f} ({method.title()})\np = {result.p:.4g} (upper tail, {basis})")
