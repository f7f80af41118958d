"""Select and group the meta-trained networks of an experiment."""

from collections.abc import Callable, Sequence
from operator import attrgetter
from typing import Any

from taskspace.experiments.study import ExperimentResults
from taskspace.studies.grouping import group_by_key
from taskspace.studies.subspace.measurements import MetaTrainingRecord
from taskspace.studies.subspace.metrics import SubspaceMetrics

type Networks = Sequence[MetaTrainingRecord]
type Condition = Callable[[MetaTrainingRecord], SubspaceMetrics]
"""Selects the metrics of the trained network, or those of one of its controls."""

TRAINED: Condition = attrgetter("trained")
UNTRAINED: Condition = attrgetter("untrained")
TRAINED_FIXED_SUPPORT: Condition = attrgetter("trained_fixed_support")
UNTRAINED_FIXED_SUPPORT: Condition = attrgetter("untrained_fixed_support")
CONDITIONS = {
    "Trained": TRAINED,
    "Untrained": UNTRAINED,
    "Trained, fixed inputs": TRAINED_FIXED_SUPPORT,
    "Untrained, fixed inputs": UNTRAINED_FIXED_SUPPORT,
}


def parse_networks(results: ExperimentResults) -> list[MetaTrainingRecord]:
    """Return the records of the jobs that converged, in job order."""
    converged = (record for record in results.records if not record.convergence_error)
    return [record.parse_as(MetaTrainingRecord) for record in converged]


def group_networks(
    networks: Networks, *setting_names: str
) -> dict[tuple[Any, ...], list[MetaTrainingRecord]]:
    """Group by the values of `setting_names`, which may include `seed`, in order of appearance."""

    def get_key(network: MetaTrainingRecord) -> tuple[Any, ...]:
        values = dict(network.settings, seed=network.seed)
        return tuple(values[name] for name in setting_names)

    return group_by_key((get_key(network), network) for network in networks)


def get_trained_history(network: MetaTrainingRecord) -> list[SubspaceMetrics]:
    """Return the metrics at each measured epoch after epoch 0."""
    return list(network.history.values())[1:]
