"""The implementation of `taskspace run`."""

import json
import time
from functools import partial

import typer

from paperaudit.protocols import format_rerun_options
from paperaudit.provenance import get_commit
from paperaudit.spec import Spec
from taskspace.cli.project import ROOT, get_record_store
from taskspace.cli.protocols import ScaledExperiment, register_new_protocols
from taskspace.cli.tables import print_table
from taskspace.cli.workers import WorkerConfig
from taskspace.errors import InputError, MissingData
from taskspace.experiments.running import (
    RunPlan,
    find_records,
    plan_run,
    require_resources,
    run_missing_jobs,
)
from taskspace.experiments.scheduling import call_on_worker

_MAX_LISTED_JOBS = 40


def run_experiment(
    spec: Spec, experiment: ScaledExperiment, workers: WorkerConfig, time_limit: float | None
) -> tuple[RunPlan, list[str]]:
    """List the jobs that lack a record, and run them for up to `time_limit` minutes.

    Returns:
        The jobs with their records, and a line for each job that failed or did not converge.
    """
    if time_limit is not None and not time_limit >= 0:
        raise InputError(f"--time-limit must be 0 or more minutes, not {time_limit}")
    deadline = None if time_limit is None else time.monotonic() + 60 * time_limit
    store, device, failures = get_record_store(), experiment.device, list[str]()
    uses_gpu, has_deadline = device.type == "cuda", deadline is not None
    with workers.start_workers(gpu=uses_gpu, interruptible=has_deadline) as (executor, progress):
        cluster = executor if workers.scheduler else None
        try:
            plan = plan_run(experiment.jobs, store, cluster=cluster)
        except MissingData:
            if time_limit != 0:
                raise
            plan = RunPlan(experiment.jobs, find_records(experiment.jobs, store), data_hashes=[])
        should_run_jobs = bool(plan.missing_jobs) and time_limit != 0
        if should_run_jobs:
            call_on_worker(cluster, partial(require_resources, plan.missing_jobs, device))
        _print_missing_jobs(plan, experiment)
        if should_run_jobs:
            register_new_protocols(spec, store)
            plan, failures = run_missing_jobs(
                plan,
                store,
                device=device,
                commit=get_commit(ROOT),
                executor=executor,
                progress=progress,
                deadline=deadline,
            )
            if executor and deadline is not None and time.monotonic() >= deadline:
                executor.shutdown(cancel_futures=True)
    _print_next_step(plan, experiment)
    for job, record in zip(plan.jobs, plan.records, strict=True):
        if record and record.convergence_error:
            failures.append(f"{job.name}: {record.convergence_error}")
    return plan, failures


def _print_missing_jobs(plan: RunPlan, experiment: ScaledExperiment) -> None:
    """Print the jobs that have no record, with their estimated run times, on standard error."""
    if not (jobs := plan.missing_jobs):
        return
    seconds = plan.estimate_missing_seconds(experiment.device)
    total = _format_duration(sum(seconds))
    lines = [
        f"{len(jobs)} of {len(plan.jobs)} jobs of {experiment.claim.id} at scale "
        f"{experiment.scale} have no record. One worker needs about {total}."
    ]
    for job, job_seconds in zip(jobs[:_MAX_LISTED_JOBS], seconds, strict=False):
        lines.append(f"  {job.name}: about {_format_duration(job_seconds)}")
    if len(jobs) > _MAX_LISTED_JOBS:
        lines.append(f"  and {len(jobs) - _MAX_LISTED_JOBS} more; --json lists all")
    typer.echo("\n".join(lines), err=True)


def _format_duration(seconds: float) -> str:
    if seconds < 100:
        return f"{max(seconds, 1):.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 6000 else f"{seconds / 3600:,.1f} h"


def _print_next_step(plan: RunPlan, experiment: ScaledExperiment) -> None:
    """Print how to resume the run, or how to apply the decision rule to its records."""
    if missing_count := len(plan.missing_jobs):
        typer.echo(f"Jobs that remain: {missing_count}. Run the command again to resume.", err=True)
    elif experiment.scale != "smoke":
        options = format_rerun_options(experiment.list_changes(get_record_store()))
        typer.echo(
            f"To apply the rule: taskspace audit --claim {experiment.claim.id}{options}", err=True
        )


def print_results_json(experiment: ScaledExperiment, plan: RunPlan) -> None:
    """Print the measurements of each job that converged, and the jobs that have no record."""
    results = [
        job.label | {"seed": job.seed, "settings": record.settings} | record.measurements
        for job, record in zip(plan.jobs, plan.records, strict=True)
        if record and record.measurements
    ]
    estimates = zip(
        plan.missing_jobs, plan.estimate_missing_seconds(experiment.device), strict=True
    )
    missing = [
        job.label | {"seed": job.seed, "estimated_seconds": seconds} for job, seconds in estimates
    ]
    header = {"experiment": experiment.claim.id, "scale": experiment.scale}
    typer.echo(json.dumps(header | {"results": results, "missing": missing}))


def print_results_table(plan: RunPlan) -> None:
    """Print a row for each job that converged."""
    label_names = list(dict.fromkeys(name for job in plan.jobs for name in job.label))
    rows = [
        {name: (record.settings | job.label).get(name) for name in label_names}
        | {"seed": job.seed}
        | job.study.summarize_record(record)
        for job, record in zip(plan.jobs, plan.records, strict=True)
        if record and record.measurements
    ]
    if rows:
        print_table([rows[0].keys(), *(row.values() for row in rows)], justify="right")
