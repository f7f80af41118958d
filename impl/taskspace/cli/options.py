"""The options that several groups of commands share."""

from pathlib import Path
from typing import Annotated

import typer

JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON.")]
WorkersOption = Annotated[
    int | None,
    typer.Option(
        "--workers",
        metavar="N",
        help="Worker processes; by default one for each core, up to 8, or one for a GPU.",
    ),
]
SchedulerOption = Annotated[
    str | None, typer.Option(metavar="ADDRESS", help="Run the jobs on this Dask scheduler.")
]
SpecDirectoryOption = Annotated[
    Path,
    typer.Option(
        "--spec", metavar="DIR", help="Read the spec from this directory.", show_default=False
    ),
]
ClaimIdsOption = Annotated[
    list[str] | None,
    typer.Option("--claim", metavar="ID", help="Only this claim; may be repeated."),
]
AssignmentsOption = Annotated[
    list[str] | None,
    typer.Option(
        "--set",
        metavar="KEY=VALUE",
        help="Override a setting, thresholds.NAME or seeds. VALUE is JSON or plain text, and "
        "null removes a setting.",
    ),
]
SpecSeedCountOption = Annotated[
    int | None,
    typer.Option(
        "--seeds", metavar="N", help="Use N seeds: the spec's first, then new ones if needed."
    ),
]
