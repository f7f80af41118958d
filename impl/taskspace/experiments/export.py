"""Write job records as one table."""

import csv
import json
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from taskspace.atomic_write import write_atomically
from taskspace.data.formulas import escape_formulas
from taskspace.experiments.records import JobRecord
from taskspace.experiments.study import Job


def write_results_csv(path: Path, results: Sequence[tuple[Job, JobRecord]]) -> None:
    """Write a row for each job: its label, seed, measurements, settings and provenance.

    A nested measurement has a dotted column name, such as `trained.candidate`, and a list is one
    CSV field of JSON. Numbers keep their full precision.
    """
    rows = [dict(_flatten_fields(_collect_fields(job, record))) for job, record in results]
    labels = [name for job, _ in results for name in job.label]
    columns = list(dict.fromkeys([*labels, *(name for row in rows for name in row)]))
    with (
        write_atomically(path) as temporary_file,
        temporary_file.open("w", encoding="utf-8", newline="") as stream,
    ):
        writer = csv.DictWriter(stream, columns)
        writer.writeheader()
        writer.writerows(rows)


def _collect_fields(job: Job, record: JobRecord) -> dict[str, Any]:
    """Return the job's label, seed, measurements and provenance, in column order."""
    provenance = record.model_dump(mode="json", exclude={"format", "measurements"})
    provenance["data_hashes"] = json.dumps(record.data_hashes, ensure_ascii=False)
    return job.label | {"seed": job.seed} | (record.measurements or {}) | provenance


def _flatten_fields(fields: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Yield a column name and a value for each leaf of `fields`, with formulas escaped."""
    for name, value in fields.items():
        if isinstance(value, Mapping):
            yield from _flatten_fields(value, f"{prefix}{name}.")
        elif isinstance(value, list):
            yield prefix + name, escape_formulas(json.dumps(value, ensure_ascii=False))
        elif isinstance(value, str):
            yield prefix + name, escape_formulas(value)
        else:
            yield prefix + name, value
