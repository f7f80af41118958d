"""The implementation of `taskspace matrix`."""

import json
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import typer

from taskspace.analysis.heat_map import plot_heat_map
from taskspace.atomic_write import FileWriter, check_writable, write_together
from taskspace.cli.distance_request import DistanceRequest, describe_columns, serialize_schemas
from taskspace.cli.workers import WorkerConfig
from taskspace.data.matrices import write_matrix
from taskspace.errors import InputError
from taskspace.experiments.matrix import Matrix, distance_matrix


class _MatrixFiles(NamedTuple):
    table: Path
    heat_map: Path
    spread: Path


def save_matrix(
    references: list[str],
    output_file: Path,
    request: DistanceRequest,
    workers: WorkerConfig,
    as_json: bool,
) -> list[str]:
    """Compute the matrix of the tasks `references`, and write it with its heat map and spread.

    Returns:
        A line for each job that failed. If all pairs failed, no file is written.
    """
    files = _resolve_output_files(output_file, references)
    tasks = request.load_tasks(references)
    for file in files:
        check_writable(file)
    uses_gpu = str(request.ruler.device).startswith("cuda")
    with workers.start_workers(gpu=uses_gpu) as (executor, progress):
        matrix = distance_matrix(
            tasks, request.ruler, seeds=request.seeds, executor=executor, progress=progress
        )
    if np.isnan(matrix.by_seed).all():
        return matrix.failures
    written_files = list(map(str, _write_output_files(matrix, files, title=request.ruler.method)))
    if as_json:
        summary = request.serialize_options() | _serialize_matrix(matrix)
        summary |= {"columns": serialize_schemas(tasks), "files": written_files}
        typer.echo(json.dumps(summary))
    else:
        for line in describe_columns(tasks):
            typer.echo(line, err=True)
        typer.echo("\n".join(written_files))
    return matrix.failures


def _resolve_output_files(output_file: Path, references: list[str]) -> _MatrixFiles:
    """Return the paths to write, after checking that none is the file of a task."""
    if output_file.is_dir() or output_file.suffix.lower() != ".csv":
        raise InputError(f"--out must name a .csv file, not {output_file}")
    files = _MatrixFiles(
        output_file, output_file.with_suffix(".heatmap.png"), output_file.with_suffix(".spread.csv")
    )
    for file in files:
        if file.resolve() in (Path(reference).resolve() for reference in references):
            raise InputError(f"{file} is one of the tasks; choose another name for --out")
    return files


def _write_output_files(matrix: Matrix, files: _MatrixFiles, *, title: str) -> list[Path]:
    """Replace `files` together, and return those written. With one seed, the spread is deleted."""
    figure = plot_heat_map(matrix.labels, matrix.values, title=title)
    write_table = partial(write_matrix, labels=matrix.labels)
    writers: dict[Path, FileWriter | None] = {
        files.table: partial(write_table, values=matrix.values),
        files.heat_map: partial(figure.savefig, dpi=150, format="png"),
        files.spread: None if matrix.spread is None else partial(write_table, values=matrix.spread),
    }
    write_together(writers)
    return [file for file, writer in writers.items() if writer]


def _serialize_matrix(matrix: Matrix) -> dict[str, Any]:
    """Return the fields of `matrix` for `--json`, with None in place of NaN."""
    return {
        "labels": matrix.labels,
        "values": np.ma.masked_invalid(matrix.values).tolist(),
        "spread": None if matrix.spread is None else np.ma.masked_invalid(matrix.spread).tolist(),
        "failures": matrix.failures,
    }
