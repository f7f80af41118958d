"""The study of the subspace paper: each job meta-trains one network and measures it."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch

from taskspace.experiments.records import JobRecord
from taskspace.experiments.study import ExperimentResults, Job, RuleResult
from taskspace.studies.subspace.decisions import decide_claim
from taskspace.studies.subspace.formatting import format_dimension
from taskspace.studies.subspace.images import load_image_classes
from taskspace.studies.subspace.measurements import MetaTrainingMeasurements, MetaTrainingRecord
from taskspace.studies.subspace.metrics import measure_learner
from taskspace.studies.subspace.reference_jobs import REFERENCE_SETTINGS
from taskspace.studies.subspace.run_time import estimate_seconds
from taskspace.studies.subspace.settings import SubspaceSettings, expand_settings
from taskspace.studies.subspace.training import train_in_stages
from taskspace.studies.versions import STUDY_VERSIONS


class SubspaceStudy:
    """The `Study` of adapted parameters, before and after meta-training, with their controls."""

    name = "subspace"
    reference_settings = REFERENCE_SETTINGS
    unrepeatable_fields = ("gap", "doubt")
    """After an exact rank the next eigenvalue is rounding error. `gap` divides by it, and `doubt`
    quotes the quotient. Both follow from `spectrum`, which is compared."""

    @property
    def version(self) -> int:
        return STUDY_VERSIONS[self.name]

    def expand_jobs(self, settings: Mapping[str, Any], seeds: Sequence[int]) -> list[Job]:
        cases = expand_settings(settings)
        return [Job(self, label, case, seed) for label, case in cases for seed in seeds]

    def hash_data(self, settings: SubspaceSettings) -> dict[str, str]:
        splits, data_hashes = load_image_classes(settings.family)
        for image_classes in splits or [None]:
            settings.build_family(image_classes)  # Rejects invalid settings before any job runs.
        return data_hashes

    def require_models(self, settings: SubspaceSettings) -> None:
        """No job of this study needs a pretrained model."""

    def run_job(
        self, settings: SubspaceSettings, seed: int, device: torch.device
    ) -> MetaTrainingMeasurements:
        """Meta-train one network, and measure it at each measured epoch and under the controls."""
        splits, data_hashes = load_image_classes(settings.family)
        training_classes, test_classes = splits or (None, None)
        test_family = settings.build_family(test_classes)
        fixed_family = settings.build_family(test_classes, fixed_support=True)
        epochs = sorted({0, *settings.measured_epochs, settings.epochs})
        step_counts = [epoch * settings.meta_steps // settings.epochs for epoch in epochs]
        training_family = settings.build_family(training_classes)
        learners = train_in_stages(
            settings, training_family, data_hashes, seed, device, step_counts
        )
        metrics_by_epoch, fixed_support = {}, {}
        for epoch, learner in zip(epochs, learners, strict=True):
            metrics_by_epoch[epoch] = measure_learner(learner, test_family, settings, seed)
            if epoch in (0, settings.epochs):
                fixed_support[epoch] = measure_learner(learner, fixed_family, settings, seed)
        return MetaTrainingMeasurements(
            untrained=metrics_by_epoch.pop(0),
            trained=metrics_by_epoch.pop(settings.epochs),
            untrained_fixed_support=fixed_support[0],
            trained_fixed_support=fixed_support[settings.epochs],
            intermediate_epochs=metrics_by_epoch,
        )

    def estimate_seconds(self, settings: SubspaceSettings, speed: float) -> float:
        return estimate_seconds(settings, speed)

    def summarize_record(self, record: JobRecord) -> dict[str, str]:
        parsed = record.parse_as(MetaTrainingRecord)
        trained, untrained = parsed.trained, parsed.untrained
        return {
            "dimension": format_dimension(trained),
            "untrained": format_dimension(untrained),
            "participation": f"{trained.participation:.1f}",
            "relative error": f"{trained.relative_error:.3f}",
        }

    def decide(self, claim_id: str, results: ExperimentResults) -> RuleResult:
        return decide_claim(claim_id, results)
