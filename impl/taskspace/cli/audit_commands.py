"""The commands `audit` and `report`."""

from collections.abc import Collection
from pathlib import Path
from typing import Annotated, NoReturn

import typer

from paperaudit.records import VERDICT_FLAGS, Audit, Tier
from taskspace.cli.exit_status import exit_on_error, print_errors
from taskspace.cli.options import (
    AssignmentsOption,
    ClaimIdsOption,
    JsonOption,
    SpecDirectoryOption,
    SpecSeedCountOption,
)
from taskspace.cli.project import SPEC

OutputDirectoryOption = Annotated[
    Path, typer.Option("--out", metavar="DIR", help="The directory of the published audit.")
]


def audit_claims(
    output_directory: OutputDirectoryOption = Path("reports"),
    spec_directory: SpecDirectoryOption = SPEC,
    claim_ids: ClaimIdsOption = None,
    tier: Annotated[Tier, typer.Option(help="The tier of checks to run.")] = "quick",
    seed_count: SpecSeedCountOption = None,
    assignments: AssignmentsOption = None,
    as_json: JsonOption = False,
) -> None:
    """Test the claims, and publish the report.

    Checks that do not run keep their published evidence. A check that only reads records runs in
    every tier once they are complete. The claims about miniImageNet and DeepFashion are skipped
    without a copy of that data. With --claim, only the selected claims and any broken ones are
    listed; the report and --json contain all claims.

    A result with --set or --seeds is labelled as modified, and the next audit of the registered
    protocol removes it. A hand-written README.md in the output directory is kept, and a directory
    with an unrelated index.html is refused.
    """
    from paperaudit.protocols import Overrides
    from taskspace.cli.publishing import run_audit

    with exit_on_error():
        overrides = Overrides.parse(assignments or [], seed_count)
        audit = run_audit(output_directory, spec_directory, claim_ids or [], tier, overrides)
    _print_audit_and_exit(audit, output_directory, as_json, claim_ids or (), tier)


def publish_report(
    run_directories: Annotated[
        list[Path], typer.Argument(metavar="RUN...", help="Directories of finished runs.")
    ],
    output_directory: OutputDirectoryOption = Path("reports"),
    spec_directory: SpecDirectoryOption = SPEC,
    as_json: JsonOption = False,
) -> None:
    """Publish finished runs, such as a GPU runner's reports/runs/gpu."""
    from taskspace.cli.publishing import publish_runs

    with exit_on_error():
        audit = publish_runs(run_directories, output_directory, spec_directory)
    _print_audit_and_exit(audit, output_directory, as_json)


def _print_audit_and_exit(
    audit: Audit,
    output_directory: Path,
    as_json: bool,
    claim_ids: Collection[str] = (),
    tier: Tier | None = None,
) -> NoReturn:
    """Print each claim's verdict and flags, and exit with status 1 if the audit failed.

    Args:
        claim_ids: If it is not empty, the table has only these claims and the broken ones.
        tier: The tier that ran. For "faults", the number of caught faults follows the table.
    """
    from taskspace.cli.tables import print_table

    if as_json:
        typer.echo(audit.model_dump_json(exclude_none=True))
    else:
        rows = []
        for claim in audit.claims:
            if claim_ids and claim.id not in claim_ids and claim.verdict != "broken":
                continue
            flags = [flag for flag in (*VERDICT_FLAGS, "recorded") if getattr(claim, flag)]
            rows.append([claim.id, ", ".join([claim.verdict, *flags])])
        print_table(rows, justify="left")
        if tier == "faults":
            typer.echo(f"\n{_describe_caught_faults(audit)}")
        typer.echo(f"\n{output_directory / 'index.html'}")
    print_errors(audit.errors)
    raise typer.Exit(int(audit.failed))


def _describe_caught_faults(audit: Audit) -> str:
    """Count the planted faults of the latest run, once for each claim that must catch them."""
    outcomes = [
        check.outcome
        for claim in audit.claims
        for check in claim.checks
        if check.tier == "faults" and check.outcome != "not-run" and not check.recorded
    ]
    return f"Planted faults caught: {outcomes.count('passed')} of {len(outcomes)} that ran."
