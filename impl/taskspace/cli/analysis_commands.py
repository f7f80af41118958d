"""The commands `dimension` and `mantel`."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from taskspace.cli.exit_status import exit_on_error
from taskspace.cli.options import JsonOption


def analyse_parameters(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="A row for each task.")],
    plot_file: Annotated[
        Path | None,
        typer.Option(
            "--plot",
            metavar="FILE",
            help="A PNG, SVG or PDF; by default a new PNG in the working directory.",
        ),
    ] = None,
    max_dimension: Annotated[
        int | None,
        typer.Option(
            metavar="K", help="The largest candidate; by default half the task count minus 2."
        ),
    ] = None,
    neighbours: Annotated[
        int, typer.Option(metavar="N", help="The number of neighbours in Isomap's graph.")
    ] = 20,
    as_json: JsonOption = False,
) -> None:
    """Estimate the dimension that adapted parameters span, by PCA and Isomap.

    FILE is a .npy array, a .safetensors file with one tensor, or a UTF-8 table. Further axes of an
    array are flattened. In a table, titles, names, a leading index and integer columns named like
    run, episode or seed are ignored, with a note. Other numeric ids count as parameters, unless the
    header calls them id, task or the like.

    The exit status is 0 even if no dimension is clear. With --json, "dimension" is then null, and
    "doubt" gives the reason.
    """
    from taskspace.cli.dimension import print_dimension

    with exit_on_error():
        print_dimension(
            file, plot_file, max_dimension=max_dimension, neighbours=neighbours, as_json=as_json
        )


def compare_matrices(
    x: Annotated[Path, typer.Argument(metavar="X", help="A matrix: CSV, TSV, whitespace or .npy.")],
    y: Annotated[Path, typer.Argument(metavar="Y", help="A second matrix of the same tasks.")],
    method: Annotated[
        Literal["pearson", "spearman"],
        typer.Option(case_sensitive=False, help="The correlation coefficient."),
    ] = "pearson",
    samples: Annotated[
        int, typer.Option(metavar="N", help="Random permutations, if there are too many for all.")
    ] = 9999,
    seed: Annotated[int, typer.Option(metavar="N", help="The seed of the permutations.")] = 0,
    asymmetric: Annotated[
        bool, typer.Option("--asymmetric", help="Never treat one triangle as padding.")
    ] = False,
    as_json: JsonOption = False,
) -> None:
    """Test whether two distance matrices, symmetric or not, are positively correlated."""
    from taskspace.cli.mantel import compare_matrix_files, print_mantel_result

    with exit_on_error():
        result = compare_matrix_files(
            x, y, method=method, samples=samples, seed=seed, asymmetric=asymmetric
        )
    print_mantel_result(result, method=method, samples=samples, seed=seed, as_json=as_json)
