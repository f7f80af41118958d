"""Find the records of an experiment's jobs, and compute those that are missing."""

import time
from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import partial
from statistics import median

import torch

from taskspace.errors import ConvergenceError, InputError, MissingData, RestrictedData
from taskspace.experiments.cache import use_temporary_cache
from taskspace.experiments.gpu_slots import assign_gpu_slot
from taskspace.experiments.provenance import describe_hardware, get_library_versions
from taskspace.experiments.records import JobRecord, RecordStore, compute_record_key
from taskspace.experiments.scheduling import (
    ProgressCallback,
    WorkItem,
    call_on_worker,
    run_work_item,
    run_work_items,
)
from taskspace.experiments.study import Job

type DataHashes = dict[str, str]

_GPU_SPEED = 300.0
"""The arithmetic throughput of a data-centre GPU, relative to that of one CPU core."""


@dataclass(frozen=True)
class RunPlan:
    """An experiment's jobs. `records[k]` is None if `jobs[k]` has no record."""

    jobs: Sequence[Job]
    records: Sequence[JobRecord | None]
    data_hashes: Sequence[DataHashes]

    @property
    def missing_jobs(self) -> list[Job]:
        """The jobs that have no record."""
        return [job for job, record in zip(self.jobs, self.records, strict=True) if not record]

    def estimate_missing_seconds(self, device: torch.device) -> list[float]:
        """Return each missing job's run time: its study's estimate, scaled to fit the records."""
        speed = _GPU_SPEED if device.type == "cuda" else 1.0
        estimates = [job.study.estimate_seconds(job.settings, speed) for job in self.jobs]
        pairs = list(zip(estimates, self.records, strict=True))
        ratios = [record.run_seconds / estimate for estimate, record in pairs if record]
        return [estimate * median(ratios or [1]) for estimate, record in pairs if not record]


def find_records(jobs: Sequence[Job], store: RecordStore) -> list[JobRecord | None]:
    """Return each job's record, or None, without reading any data set.

    A job can have records from several copies of a data set. The chosen records agree on the hash
    of every input. The newest copy is preferred, unless the oldest has more records.

    Raises:
        InputError: If a record is damaged, or does not have the settings and seed of its key.
    """
    candidates = [_load_job_records(job, store) for job in jobs]
    selections = (
        _select_consistent_records(candidates, newest_first=order) for order in (True, False)
    )
    return min(selections, key=lambda records: sum(record is None for record in records))


def _load_job_records(job: Job, store: RecordStore) -> list[JobRecord]:
    """Return the records of `job` for every copy of its data, oldest first."""
    records = store.load_records(f"{job.id}-*")
    settings = job.settings.model_dump(mode="json")
    for record in records:
        if record.seed != job.seed or not record.settings.items() <= settings.items():
            raise InputError(
                f"the record {compute_record_key(job.id, record.data_hashes)} does not have the "
                "settings and seed of its key; restore it, or if a default setting changed, "
                f"increment the version of the study {job.study.name}"
            )
    return records


def _select_consistent_records(
    candidates: Sequence[Sequence[JobRecord]], *, newest_first: bool
) -> list[JobRecord | None]:
    """Select one record for each job greedily by date, so that all their data hashes agree."""
    indexed = [(record, index) for index, records in enumerate(candidates) for record in records]
    selected: list[JobRecord | None] = [None] * len(candidates)
    hashes: DataHashes = {}
    for record, index in sorted(indexed, key=lambda pair: pair[0].date, reverse=newest_first):
        items = record.data_hashes.items()
        is_consistent = all(hashes.get(name, value) == value for name, value in items)
        if is_consistent and selected[index] is None:
            selected[index] = record
            hashes |= record.data_hashes
    return selected


def plan_run(
    jobs: Sequence[Job], store: RecordStore, *, cluster: Executor | None = None
) -> RunPlan:
    """Match each of `jobs` with the record in `store` that has the hashes of the available data.

    If the data is missing but every job has a record, the records of any one copy of it are used.

    Args:
        cluster: If given, the data is hashed on one of its workers and not in this process.

    Raises:
        MissingData: If a job has no record, and its data is missing.
    """
    try:
        data_hashes = call_on_worker(cluster, partial(hash_job_data, jobs))
    except MissingData:
        records = [record for record in find_records(jobs, store) if record]
        if len(records) < len(jobs):
            raise
        return RunPlan(jobs, records, [record.data_hashes for record in records])
    matches = [
        next((r for r in _load_job_records(job, store) if r.data_hashes == hashes), None)
        for job, hashes in zip(jobs, data_hashes, strict=True)
    ]
    return RunPlan(jobs, matches, data_hashes)


def hash_job_data(jobs: Sequence[Job]) -> list[DataHashes]:
    """Return the hashes of each job's data.

    Raises:
        MissingData: If any data is missing. The one exception names all of it.
    """
    data_hashes, errors = [], []
    for job in jobs:
        try:
            data_hashes.append(job.study.hash_data(job.settings))
        except MissingData as error:
            errors.append(error)
    if errors:
        is_restricted = any(isinstance(error, RestrictedData) for error in errors)
        causes = dict.fromkeys(cause for error in errors for cause in error.causes)
        raise (RestrictedData if is_restricted else MissingData)(*causes)
    return data_hashes


def run_missing_jobs(
    plan: RunPlan,
    store: RecordStore,
    *,
    device: torch.device,
    commit: str | None = None,
    executor: Executor | None = None,
    progress: ProgressCallback | None = None,
    deadline: float | None = None,
) -> tuple[RunPlan, list[str]]:
    """Run the jobs of `plan` that lack a record, and store each record as its job ends.

    Args:
        commit: The revision of the code, for the records.
        executor: Runs the jobs. By default they run sequentially in this process.
        deadline: A value of `time.monotonic()`, at which the unfinished jobs are abandoned.

    Returns:
        The plan with the new records, and a line for each job that failed and so has no record.

    Raises:
        InputError: If the cache or `store` cannot be used.
    """
    items = {}
    for index, (job, hashes) in enumerate(zip(plan.jobs, plan.data_hashes, strict=True)):
        if plan.records[index] is None:
            compute = partial(_compute_record, job, hashes, device, commit)
            items[index] = assign_gpu_slot(
                WorkItem(job.name, compute, compute_record_key(job.id, hashes)), device
            )
    outcomes = run_work_items(
        list(items.values()), executor=executor, progress=progress, store=store, deadline=deadline
    )
    records, failures = list(plan.records), []
    for (index, item), outcome in zip(items.items(), outcomes, strict=True):
        if isinstance(outcome, bytes):
            records[index] = JobRecord.model_validate_json(outcome)
        elif outcome is not None:
            failures.append(item.describe_failure(outcome))
    return replace(plan, records=records), failures


def run_from_scratch(jobs: Sequence[Job], device: torch.device) -> list[JobRecord]:
    """Run `jobs` in this process, bypassing both the stored records and the cache."""
    with use_temporary_cache():
        items = (
            WorkItem(job.name, partial(_compute_record, job, hashes, device, None), key=None)
            for job, hashes in zip(jobs, hash_job_data(jobs), strict=True)
        )
        return [JobRecord.model_validate_json(run_work_item(item)) for item in items]


def require_resources(jobs: Sequence[Job], device: torch.device) -> None:
    """Raise `InputError` unless this machine has the device and the models that `jobs` need."""
    if jobs and device.type == "cuda" and not torch.cuda.is_available():
        raise InputError("this scale needs a CUDA device, and torch finds none")
    for job in jobs:
        job.study.require_models(job.settings)


def _compute_record(
    job: Job, data_hashes: DataHashes, device: torch.device, commit: str | None
) -> bytes:
    """Run `job`, and return its serialized record. The worker's data must have `data_hashes`."""
    if job.study.hash_data(job.settings) != data_hashes:
        raise InputError("the workers' copies of the data differ; give them all the same one")
    start, measurements, convergence_error = time.perf_counter(), None, None
    try:
        measurements = job.study.run_job(job.settings, job.seed, device).model_dump()
    except ConvergenceError as error:  # It is recorded, because a rerun would diverge again.
        convergence_error = str(error)
    record = JobRecord(
        study=job.study.name,
        study_version=job.study.version,
        settings=job.settings.model_dump(mode="json"),
        seed=job.seed,
        data_hashes=data_hashes,
        commit=commit,
        date=datetime.now(UTC),
        device="cuda" if device.type == "cuda" else "cpu",
        hardware=describe_hardware(device),
        library_versions=get_library_versions(),
        run_seconds=time.perf_counter() - start,
        convergence_error=convergence_error,
        measurements=measurements,
    )
    return record.serialize()
