"""Records of jobs that were never run, for testing decision rules."""

from datetime import UTC, datetime

from taskspace.experiments.records import JobRecord


def build_synthetic_record(job, measurements):
    """Return a record of `job` with `measurements`, or of a diverged job if they are None."""
    return JobRecord(
        study=job.study.name,
        study_version=job.study.version,
        settings=job.settings.model_dump(mode="json"),
        seed=job.seed,
        data_hashes={},
        commit=None,
        date=datetime(2000, 1, 1, tzinfo=UTC),
        device="cpu",
        hardware="synthetic",
        library_versions={},
        run_seconds=0,
        convergence_error="the loss is NaN" if measurements is None else None,
        measurements=measurements,
    )
