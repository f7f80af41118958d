"""The interface between the job runner and an experiment."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, Protocol

import torch
from pydantic import BaseModel

from taskspace.experiments.records import JobRecord, compute_job_id

type JobLabel = dict[str, Any]
"""The settings that distinguish one job of an experiment from the others."""
type RuleVerdict = Literal["holds", "conditional", "refuted", "not-reproduced", "inconclusive"]


class RuleResult(NamedTuple):
    """The outcome of a decision rule."""

    verdict: RuleVerdict
    reason: str


@dataclass(frozen=True)
class Job:
    """One run of a study, with one value for each setting and one seed. It yields one record."""

    study: "Study[Any]"
    label: JobLabel
    settings: BaseModel
    seed: int
    on_gpu: bool = False

    @property
    def name(self) -> str:
        """The label and the seed, for messages."""
        items = (self.label | {"seed": self.seed}).items()
        return ", ".join(f"{setting} {value}" for setting, value in items)

    @property
    def id(self) -> str:
        """The prefix of its records' keys. It differs on a GPU, so no CPU record can match."""
        job_id = compute_job_id(self.study.name, self.study.version, self.settings, self.seed)
        return f"{job_id}.cuda" if self.on_gpu else job_id


@dataclass(frozen=True)
class ExperimentResults:
    """The input of a decision rule: an experiment at one scale, with a record for each job."""

    settings: Mapping[str, Any]
    seeds: Sequence[int]
    thresholds: Mapping[str, float]
    jobs: Sequence[Job]
    records: Sequence[JobRecord]
    given: Mapping[str, Any] = field(default_factory=dict)
    """The parameters that the claim's source document specifies."""

    def describe_divergence(self) -> str:
        """Return a sentence on the jobs that did not converge, or "" if all did."""
        pairs = zip(self.jobs, self.records, strict=True)
        names = [job.name for job, record in pairs if record.convergence_error]
        if not names:
            return ""
        return (
            f"{len(names)} of {len(self.jobs)} jobs did not converge, so the rule cannot be "
            f"applied. The first has {names[0]}."
        )


class Study[JobSettings: BaseModel](Protocol):
    """One kind of experiment: its settings, its job and its decision rules.

    An instance must be picklable, because workers receive it with each job.
    """

    @property
    def name(self) -> str:
        """The value of the setting `study`, and the name of the directory of its records."""

    @property
    def version(self) -> int:
        """Increment it whenever `run_job` returns other measurements for the same arguments."""

    @property
    def reference_settings(self) -> Sequence[Mapping[str, Any]]:
        """The settings of short jobs, which a replay reruns. They need no download."""

    @property
    def unrepeatable_fields(self) -> Collection[str]:
        """The names of the measurements that depend on the machine, which a replay ignores."""

    def expand_jobs(self, settings: Mapping[str, Any], seeds: Sequence[int]) -> list[Job]:
        """Return an experiment's jobs, without reading data.

        Raises:
            InputError: If `settings` are invalid.
        """

    def hash_data(self, settings: JobSettings) -> dict[str, str]:
        """Return a hash of each input that the job reads, by name.

        Raises:
            MissingData: If an input is missing on this machine.
        """

    def require_models(self, settings: JobSettings) -> None:
        """Raise `MissingData` if the job needs a pretrained model that cannot be loaded."""

    def run_job(self, settings: JobSettings, seed: int, device: torch.device) -> BaseModel:
        """Return the job's measurements."""

    def estimate_seconds(self, settings: JobSettings, speed: float) -> float:
        """Return the job's approximate run time, with arithmetic `speed` times a CPU core's."""

    def summarize_record(self, record: JobRecord) -> dict[str, str]:
        """Return the main measurements of a converged job as text, by column name."""

    def decide(self, claim_id: str, results: ExperimentResults) -> RuleResult:
        """Apply the decision rule of the claim `claim_id` to `results`."""
