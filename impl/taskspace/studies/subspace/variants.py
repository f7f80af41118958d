"""Partition the jobs of `sine-settings` by the setting that each of them varies."""

from collections import defaultdict
from dataclasses import dataclass, field

from taskspace.experiments.study import ExperimentResults
from taskspace.studies.subspace.measurements import MetaTrainingRecord

_VARIED_SETTINGS = {
    "support_size": "support",
    "inner_steps": "inner steps",
    "inner_rate": "inner rate",
    "meta_steps": "meta steps",
}


@dataclass
class Variant:
    """The jobs of one variant: the networks that converged, and the number that diverged."""

    networks: list[MetaTrainingRecord] = field(default_factory=list)
    diverged_count: int = 0


def group_variants(results: ExperimentResults) -> dict[str, Variant]:
    """Return the variants, each named for the settings in which it differs from the first job."""
    baseline = results.records[0].settings
    variants: dict[str, Variant] = defaultdict(Variant)
    for record in results.records:
        changes = (
            f"{label} {record.settings[name]}"
            for name, label in _VARIED_SETTINGS.items()
            if record.settings[name] != baseline[name]
        )
        variant = variants[", ".join(changes) or "sine-pca's own"]
        if record.convergence_error:
            variant.diverged_count += 1
        else:
            variant.networks.append(record.parse_as(MetaTrainingRecord))
    return dict(variants)
