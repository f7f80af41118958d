"""The commands `run`, `results` and `verify`, which compute, export and verify job records."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from paperaudit.records import Scale
from taskspace.cli.exit_status import exit_on_error, exit_with_failures
from taskspace.cli.options import (
    AssignmentsOption,
    ClaimIdsOption,
    JsonOption,
    SchedulerOption,
    SpecDirectoryOption,
    SpecSeedCountOption,
    WorkersOption,
)
from taskspace.cli.project import ROOT, SPEC, get_record_store
from taskspace.errors import InputError

ClaimIdArgument = Annotated[
    str, typer.Argument(metavar="CLAIM", help="A claim with an experiment, such as sine-pca.")
]


def compute_records(
    claim_id: ClaimIdArgument,
    scale: Annotated[
        Scale | None, typer.Option(help="By default quick, or else the deciding scale.")
    ] = None,
    time_limit: Annotated[
        float | None,
        typer.Option(metavar="MINUTES", help="Stop after this long; 0 only lists the jobs."),
    ] = None,
    seed_count: SpecSeedCountOption = None,
    assignments: AssignmentsOption = None,
    spec_directory: SpecDirectoryOption = SPEC,
    worker_count: WorkersOption = None,
    scheduler: SchedulerOption = None,
    as_json: JsonOption = False,
) -> None:
    """Compute an experiment's missing records and print its results, without a verdict.

    Each record is written to TASKSPACE_RESULTS, by default results/, as its job ends, so the same
    command resumes. Reaching --time-limit gives exit status 0. A job that diverges gets a record
    that says so, and gives exit status 1.
    """
    from paperaudit.protocols import Overrides
    from paperaudit.spec import load_spec
    from taskspace.cli.protocols import select_experiment
    from taskspace.cli.run import print_results_json, print_results_table, run_experiment
    from taskspace.cli.workers import WorkerConfig

    with exit_on_error():
        spec = load_spec(spec_directory)
        spec.require_claims([claim_id])
        if (declared := spec.entries[claim_id].claim.experiment) and "quick" in declared.scales:
            scale = scale or "quick"
        overrides = Overrides.parse(assignments or [], seed_count)
        experiment = select_experiment(spec, claim_id, scale, overrides)
        workers = WorkerConfig(worker_count, scheduler)
        plan, failures = run_experiment(spec, experiment, workers, time_limit)
        if as_json:
            print_results_json(experiment, plan)
        else:
            print_results_table(plan)
    exit_with_failures(failures)


def export_records(
    claim_id: ClaimIdArgument,
    output_file: Annotated[
        Path, typer.Option("--out", metavar="FILE.csv", help="The table to write.")
    ],
    scale: Annotated[Scale | None, typer.Option(help="By default the deciding scale.")] = None,
    seed_count: SpecSeedCountOption = None,
    assignments: AssignmentsOption = None,
    spec_directory: SpecDirectoryOption = SPEC,
    as_json: JsonOption = False,
) -> None:
    """Export an experiment's records as a table, with a row for each job.

    The columns are the settings that vary, the seed, the measurements at full precision, and then
    all settings and the provenance. A nested measurement has a dotted name, such as
    trained.candidate, and a curve is one field of JSON.
    """
    from paperaudit.protocols import Overrides
    from paperaudit.spec import load_spec
    from taskspace.cli.protocols import select_experiment
    from taskspace.experiments.export import write_results_csv
    from taskspace.experiments.running import find_records

    with exit_on_error():
        if output_file.suffix.lower() != ".csv":
            raise InputError(f"--out must name a .csv file, not {output_file}")
        overrides, store = Overrides.parse(assignments or [], seed_count), get_record_store()
        experiment = select_experiment(load_spec(spec_directory), claim_id, scale, overrides)
        pairs = zip(experiment.jobs, find_records(experiment.jobs, store), strict=True)
        rows = [(job, record) for job, record in pairs if record]
        if missing_count := len(experiment.jobs) - len(rows):
            message = (
                f"{missing_count} of the {len(experiment.jobs)} jobs of {claim_id} have no record; "
                f"run `{experiment.format_run_command(store)}`"
            )
            if not rows:
                raise InputError(message)
            typer.echo(message, err=True)
        write_results_csv(output_file, rows)
    summary = {"file": str(output_file), "scale": experiment.scale, "rows": len(rows)}
    typer.echo(json.dumps(summary | {"missing": missing_count}) if as_json else str(output_file))


def verify_records(
    claim_ids: ClaimIdsOption = None,
    should_record: Annotated[
        bool, typer.Option("--record", help="First record the reference jobs of a new version.")
    ] = False,
    spec_directory: SpecDirectoryOption = SPEC,
    as_json: JsonOption = False,
) -> None:
    """Replay each study's reference jobs, and compare them with their records.

    The jobs run on the CPU, without the cache. Integers must be equal, and real numbers must agree
    within 1e-7 plus 0.01%. Other records are not checked; to check one, delete it and run its job
    again.
    """
    from paperaudit.protocols import Overrides
    from paperaudit.provenance import get_commit
    from paperaudit.spec import load_spec
    from taskspace.cli.protocols import select_experiment
    from taskspace.experiments.replay import record_reference_jobs, replay_study
    from taskspace.studies.registry import STUDIES

    with exit_on_error():
        spec, store = load_spec(spec_directory), get_record_store()
        study_names = {
            job.study.name
            for claim_id in claim_ids or []
            for job in select_experiment(spec, claim_id, None, Overrides()).jobs
        }
        studies = [
            study for study in STUDIES.values() if not claim_ids or study.name in study_names
        ]
        if should_record:
            for study in studies:
                record_reference_jobs(study, store, get_commit(ROOT))
        replays = [replay_study(study, store) for study in studies]
    if as_json:
        typer.echo(json.dumps({"studies": [asdict(replay) for replay in replays]}))
    else:
        for replay in replays:
            matching_count = replay.job_count - len(replay.mismatches)
            typer.echo(
                f"{replay.study}, version {replay.version}: {matching_count} of {replay.job_count} "
                "reference jobs match their records"
            )
    mismatches = (line for replay in replays for line in replay.mismatches)
    exit_with_failures(list(dict.fromkeys(mismatches)))
