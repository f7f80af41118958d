"""Rerun a study's short reference jobs, and compare the results with their records.

A match shows that the code which those jobs execute is unchanged in behaviour. They do not cover
ResNet-50, the Adam descent of the study `direct-minimisation`, the thresholds of the dimension
estimator, or an effect that appears only in a long run.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import torch

from taskspace.errors import InputError
from taskspace.experiments.cache import use_temporary_cache
from taskspace.experiments.records import JobRecord, RecordStore
from taskspace.experiments.running import (
    RunPlan,
    find_records,
    hash_job_data,
    run_from_scratch,
    run_missing_jobs,
)
from taskspace.experiments.study import Job, Study

RELATIVE_TOLERANCE = 1e-4
"""Relative to a number's magnitude, or for an item of a list to the list's largest magnitude."""
ABSOLUTE_TOLERANCE = 1e-7

_MISMATCH_ERROR = 1e9
"""The error of a difference that has no tolerance. It is finite, so that JSON can hold it."""


@dataclass(frozen=True)
class Replay:
    """The comparison of one study's reference jobs with their records."""

    study: str
    version: int
    job_count: int
    largest_error: float
    """The largest difference, divided by its tolerance."""
    mismatches: list[str]
    """A line for each job that has no record or that differs from it."""


def list_reference_jobs(study: Study[Any]) -> list[Job]:
    """Return the jobs of `study.reference_settings`, with seed 0."""
    return [
        job for settings in study.reference_settings for job in study.expand_jobs(settings, [0])
    ]


def record_reference_jobs(study: Study[Any], store: RecordStore, commit: str | None) -> None:
    """Run the reference jobs of `study` that have no record in `store`, and store their records.

    A record with other data hashes counts too, so a change of the reference data still fails a
    replay.

    Raises:
        InputError: If a job fails.
    """
    jobs = list_reference_jobs(study)
    plan = RunPlan(jobs, find_records(jobs, store), hash_job_data(jobs))
    with use_temporary_cache():
        _, failures = run_missing_jobs(plan, store, device=torch.device("cpu"), commit=commit)
    if failures:
        raise InputError(f"a reference job of the study {study.name} failed: {failures[0]}")


def replay_study(study: Study[Any], store: RecordStore) -> Replay:
    """Rerun the reference jobs of `study` on the CPU, and compare them with the records in `store`.

    The jobs bypass `store` and the cache. An exception in a job is reported as a mismatch.
    """
    jobs, largest_error, mismatches = list_reference_jobs(study), 0.0, []
    try:
        replayed = run_from_scratch(jobs, torch.device("cpu"))
    except Exception as exception:  # The settings and the data are fixed, so it is an engine bug.
        failure = f"a reference job of the study {study.name} raised {exception!r}"
        return Replay(study.name, study.version, len(jobs), _MISMATCH_ERROR, [failure] * len(jobs))
    for job, record, replay in zip(jobs, find_records(jobs, store), replayed, strict=True):
        if record is None:
            mismatches.append(f"{job.id} has no record; run `taskspace verify --record`")
            continue
        expected, actual = (_select_compared_fields(item, study) for item in (record, replay))
        errors = _compare_values("record", expected, actual)
        error, description = max(errors, default=(0.0, ""))
        largest_error = max(largest_error, error)
        if error > 1:
            mismatches.append(
                f"{job.id} differs from its record: {description}; undo the change of behaviour, "
                f"or increment the version of the study {study.name}"
            )
    return Replay(study.name, study.version, len(jobs), largest_error, mismatches)


def _select_compared_fields(record: JobRecord, study: Study[Any]) -> dict[str, Any]:
    """Return the data hashes and the measurements, without `study.unrepeatable_fields`."""

    def filter_fields(value: Any) -> Any:
        if not isinstance(value, dict):
            return value
        return {k: filter_fields(v) for k, v in value.items() if k not in study.unrepeatable_fields}

    return {"data_hashes": record.data_hashes, "measurements": filter_fields(record.measurements)}


def _compare_values(
    path: str, recorded: Any, replayed: Any, magnitude: float = 0.0
) -> Iterator[tuple[float, str]]:
    """Yield an error and a description for each float in two JSON values, and each other change.

    Args:
        path: The location of the values in the record, for the description.
        magnitude: The largest magnitude in the list that contains `recorded`.
    """
    if isinstance(recorded, dict) and isinstance(replayed, dict):
        for name in recorded.keys() | replayed.keys():
            yield from _compare_values(f"{path}.{name}", recorded.get(name), replayed.get(name))
    elif isinstance(recorded, list) and isinstance(replayed, list):
        if len(recorded) != len(replayed):
            yield _MISMATCH_ERROR, f"{path} had {len(recorded)} values, and has {len(replayed)}"
        magnitude = max((abs(item) for item in recorded if isinstance(item, float)), default=0.0)
        for index, pair in enumerate(zip(recorded, replayed, strict=False)):
            yield from _compare_values(f"{path}[{index}]", pair[0], pair[1], magnitude)
    elif isinstance(recorded, float) and isinstance(replayed, float):
        tolerance = RELATIVE_TOLERANCE * max(magnitude, abs(recorded)) + ABSOLUTE_TOLERANCE
        yield abs(replayed - recorded) / tolerance, f"{path} was {recorded!r}, and is {replayed!r}"
    elif recorded != replayed:
        yield _MISMATCH_ERROR, f"{path} was {recorded!r:.80}, and is {replayed!r:.80}"
