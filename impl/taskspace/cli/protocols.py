"""Expand a claim's entry in the spec into jobs, and compare it with its registered protocol."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch

from paperaudit.claims import Claim
from paperaudit.protocols import (
    FlatProtocol,
    Overrides,
    format_rerun_options,
    get_settings,
    get_thresholds,
    list_changes,
)
from paperaudit.records import Change, Scale
from paperaudit.spec import Spec
from taskspace.cli.registration import build_protocol, read_registration, write_registration
from taskspace.errors import InputError
from taskspace.experiments.records import JobRecord, RecordStore
from taskspace.experiments.running import find_records
from taskspace.experiments.study import ExperimentResults, Job
from taskspace.studies.migration import migrate_settings
from taskspace.studies.registry import get_study
from taskspace.studies.versions import get_study_name

MAX_JOBS = 100_000

_GPU_SCALES = ("gpu", "paper")


@dataclass(frozen=True)
class ScaledExperiment:
    """A claim's experiment at one scale, with the user's overrides applied."""

    claim: Claim
    scale: Scale
    protocol: FlatProtocol
    jobs: list[Job]

    @property
    def device(self) -> torch.device:
        return torch.device("cuda" if self.scale in _GPU_SCALES else "cpu")

    def build_results(self, records: Sequence[JobRecord]) -> ExperimentResults:
        """Return the input of the decision rule. `records` has one record for each job."""
        settings, thresholds = get_settings(self.protocol), get_thresholds(self.protocol)
        seeds = self.protocol["seeds"]
        return ExperimentResults(settings, seeds, thresholds, self.jobs, records, self.claim.given)

    def list_changes(self, store: RecordStore) -> list[Change]:
        """Return how the protocol differs from the one that is registered in `store`."""
        return list_changes(read_registration(self.claim.id, store).get(self.scale), self.protocol)

    def format_run_command(self, store: RecordStore) -> str:
        """Return the command that computes this experiment's records."""
        options = format_rerun_options(self.list_changes(store))
        return f"taskspace run {self.claim.id} --scale {self.scale}{options}"


def resolve_experiment(
    claim: Claim, scale: Scale, overrides: Overrides | None = None
) -> ScaledExperiment:
    """Expand the experiment of `claim` into jobs, without reading data.

    Raises:
        InputError: If the experiment does not have `scale`, or its settings are invalid.
    """
    if claim.experiment is None or scale not in claim.experiment.scales:
        scales = ", ".join(claim.experiment.scales if claim.experiment else ["none"])
        raise InputError(f"{claim.id} has no scale {scale}; it has {scales}")
    protocol = build_protocol(claim, scale)
    if overrides:
        values = migrate_settings(overrides.values, study=get_study_name(protocol))
        protocol = replace(overrides, values=values).apply(protocol)
    settings, seeds = get_settings(protocol), protocol["seeds"]
    study = get_study(settings)
    if len(study.expand_jobs(settings, seeds[:1])) * len(seeds) > MAX_JOBS:
        raise InputError(f"its settings and seeds expand to more than {MAX_JOBS:,} jobs")
    jobs = [replace(job, on_gpu=scale in _GPU_SCALES) for job in study.expand_jobs(settings, seeds)]
    return ScaledExperiment(claim, scale, protocol, jobs)


def select_experiment(
    spec: Spec, claim_id: str, scale: Scale | None, overrides: Overrides
) -> ScaledExperiment:
    """Resolve the experiment of `claim_id` at `scale`, or if that is None at the deciding scale.

    Raises:
        InputError: If the claim has no experiment, or the experiment is invalid. The message says
            whether the cause is in the spec file or in `overrides`.
    """
    spec.require_claims([claim_id])
    entry = spec.entries[claim_id]
    if entry.claim.experiment is None:
        raise InputError(f"{claim_id} has no experiment; `taskspace audit` checks it")
    scale = scale or entry.claim.experiment.decided_at
    try:
        experiment = resolve_experiment(entry.claim, scale)
    except InputError as error:
        if scale not in entry.claim.experiment.scales:
            raise
        raise InputError(f"{entry.relative_path}: claim {claim_id!r}: {error}") from None
    try:
        return resolve_experiment(entry.claim, scale, overrides) if overrides else experiment
    except InputError as error:
        raise InputError(f"{claim_id} with --set or --seeds: {error}") from None


def register_new_protocols(spec: Spec, store: RecordStore) -> None:
    """Register each experiment of `spec` that has no registration and no deciding record yet.

    A rule that is written after its records exist is never registered, so the report labels its
    result as modified.
    """
    for claim in (entry.claim for entry in spec.entries.values()):
        if claim.experiment is None or read_registration(claim.id, store):
            continue
        try:
            jobs = resolve_experiment(claim, claim.experiment.decided_at).jobs
        except InputError:
            continue  # The error is reported when that claim is run.
        if not any(find_records(jobs, store)):
            write_registration(claim, store)
