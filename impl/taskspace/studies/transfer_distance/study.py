"""The studies of Gao & Chaudhari's distance. They share their settings and their rules."""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import torch

from taskspace.experiments.records import JobRecord
from taskspace.experiments.study import ExperimentResults, Job, RuleResult
from taskspace.models.pretrained import REVISIONS, load_resnet50
from taskspace.studies.transfer_distance import direct_minimisation, distances, released, vae
from taskspace.studies.transfer_distance.comparison import expand_settings
from taskspace.studies.transfer_distance.decisions import decide_claim
from taskspace.studies.transfer_distance.measurements import (
    MethodResult,
    TransferMeasurements,
    TransferRecord,
)
from taskspace.studies.transfer_distance.problems import build_problem
from taskspace.studies.transfer_distance.reference_jobs import REFERENCE_SETTINGS
from taskspace.studies.transfer_distance.run_time import estimate_seconds
from taskspace.studies.transfer_distance.settings import TransferSettings
from taskspace.studies.transfer_distance.subsets import hash_subsets
from taskspace.studies.versions import STUDY_VERSIONS
from taskspace.transfer.problem import TransferProblem

_REPLICATE_SEED_OFFSET = 10**6
_RESNET_ID = "microsoft/resnet-50"


@dataclass(frozen=True)
class TransferStudy:
    """A `Study` whose job builds a `TransferProblem` and passes it to `measure`."""

    name: str
    measure: Callable[[TransferSettings, TransferProblem], MethodResult]
    build_synthetic_problem: Callable[[TransferSettings, int], TransferProblem] | None = None
    """Builds the problem from the seed alone, for a study that reads no data."""
    unrepeatable_fields = ("method_seconds",)

    @property
    def version(self) -> int:
        return STUDY_VERSIONS[self.name]

    @property
    def reference_settings(self) -> Sequence[Mapping[str, Any]]:
        return [settings | {"study": self.name} for settings in REFERENCE_SETTINGS[self.name]]

    def expand_jobs(self, settings: Mapping[str, Any], seeds: Sequence[int]) -> list[Job]:
        """Return the jobs. An arm of a comparison may name a study other than the experiment's."""
        return [
            Job(TRANSFER_STUDIES[case.study], label, case, seed)
            for label, case in expand_settings(settings)
            for seed in seeds
        ]

    def hash_data(self, settings: TransferSettings) -> dict[str, str]:
        if self.build_synthetic_problem:
            return {}
        return hash_subsets(settings) | (
            {_RESNET_ID: REVISIONS[_RESNET_ID]} if _uses_resnet(settings) else {}
        )

    def require_models(self, settings: TransferSettings) -> None:
        if not self.build_synthetic_problem and _uses_resnet(settings):
            _require_resnet()

    def run_job(
        self, settings: TransferSettings, seed: int, device: torch.device
    ) -> TransferMeasurements:
        seed += _REPLICATE_SEED_OFFSET * settings.replicate
        if self.build_synthetic_problem:
            problem = self.build_synthetic_problem(settings, seed)
        else:
            problem = build_problem(settings, seed, device)
        start_time = time.perf_counter()
        result = self.measure(settings, problem)
        source, target = problem.source, problem.target
        return TransferMeasurements(
            **dict(result),
            training_sizes=problem.sample_counts,
            held_out_sizes=(len(source.held_out), len(target.held_out)),
            class_counts=(len(source.classes), len(target.classes)),
            method_seconds=time.perf_counter() - start_time,
        )

    def estimate_seconds(self, settings: TransferSettings, speed: float) -> float:
        return estimate_seconds(settings, speed)

    def summarize_record(self, record: JobRecord) -> dict[str, str]:
        parsed = record.parse_as(TransferRecord)
        return {
            "value": "not converged" if parsed.value is None else f"{parsed.value:.4g}",
            "accuracy": " to ".join(
                f"{accuracy:.0%}" for accuracy in parsed.endpoint_accuracies or ()
            ),
        }

    def decide(self, claim_id: str, results: ExperimentResults) -> RuleResult:
        return decide_claim(claim_id, results)


def _uses_resnet(settings: TransferSettings) -> bool:
    """Return whether the job's method needs ResNet-50 as its probe."""
    uses_probe = bool(settings.prerequisites & {"features", "embedding"})
    return uses_probe and settings.probe == "resnet-50"


@cache
def _require_resnet() -> None:
    """Load ResNet-50 once per process, to raise `MissingData` if it is unavailable."""
    load_resnet50()


TRANSFER_STUDIES = {
    study.name: study
    for study in [
        TransferStudy("distance", distances.measure_distance),
        TransferStudy("checkpoint-density", distances.measure_at_checkpoint_counts),
        TransferStudy("released-script", released.measure_script_values),
        TransferStudy("augmented-mixture", released.measure_augmented_mixture),
        TransferStudy("proximal-growth", released.measure_proximal_growth),
        TransferStudy(
            "direct-minimisation",
            direct_minimisation.compare_with_direct_minimum,
            direct_minimisation.build_synthetic_problem,
        ),
        TransferStudy("vae", vae.measure_vae_transfer),
    ]
}
