"""The quantities that the rules, the tables and the figures derive from recorded metrics."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.stats import spearmanr

from taskspace.analysis.components import ROUNDING_FLOOR
from taskspace.analysis.reconstruction import find_plateau_index
from taskspace.arrays import FloatArray
from taskspace.errors import InputError
from taskspace.studies.subspace.measurements import MetaTrainingRecord
from taskspace.studies.subspace.metrics import SubspaceMetrics
from taskspace.studies.subspace.networks import Condition, Networks, get_trained_history
from taskspace.studies.subspace.settings import SubspaceSettings


class TrainingCurve(NamedTuple):
    """The area under Isomap's curve, and the test accuracy, at each measured epoch."""

    epochs: FloatArray
    dimension: FloatArray
    accuracy: FloatArray


class Compression(NamedTuple):
    """The explained variance and Isomap's error at one embedding size."""

    variance: float
    isomap_error: float


def get_sine_count(settings: SubspaceSettings) -> int:
    """Return the number of sines N, or raise `InputError` if the task family has none."""
    if settings.sines is None:
        raise InputError(f"this claim needs the setting sines; {settings.family} tasks have none")
    return settings.sines


def get_accuracy(metrics: SubspaceMetrics) -> float:
    """Return the test accuracy, or raise `InputError` for regression tasks."""
    if metrics.accuracy is None:
        raise InputError("this claim needs a test accuracy; regression tasks have none")
    return metrics.accuracy


def count_sine_matches(networks: Networks, condition: Condition) -> int:
    """Return the number of networks whose largest eigenvalue ratio is at the number of sines."""
    return sum(condition(n).candidate == n.settings.sines for n in networks)


def compute_sine_match_rate(networks: Networks, condition: Condition) -> float:
    """Return `count_sine_matches` as a share of `networks`."""
    return count_sine_matches(networks, condition) / len(networks)


def count_clear_sine_matches(networks: Networks) -> int:
    """Return the number of trained networks with a clear gap at the number of sines."""
    return sum(n.trained.dimension == n.settings.sines for n in networks)


def compute_sine_gap(metrics: SubspaceMetrics, settings: SubspaceSettings) -> float:
    """Return λ_N / λ_{N+1} for N sines."""
    sine_count = get_sine_count(settings)
    return metrics.spectrum[sine_count - 1] / max(metrics.spectrum[sine_count], ROUNDING_FLOOR)


def compute_isomap_decrease(metrics: SubspaceMetrics, settings: SubspaceSettings) -> float:
    """Return the fraction of the total decrease of Isomap's error that N dimensions achieve."""
    errors = metrics.isomap.errors
    return (1 - errors[get_sine_count(settings) - 1]) / (1 - errors[-1])


def compute_isomap_area(metrics: SubspaceMetrics) -> float:
    """Return the area under the normalised curve up to 20 dimensions; a steeper curve has less."""
    return sum(metrics.isomap.errors[:20])


def find_plateau_size(errors: Sequence[float], settings: SubspaceSettings, remaining: float) -> int:
    """Return the first embedding size that leaves at most `remaining` of the total decrease."""
    return settings.embedding_sizes[find_plateau_index(errors, remaining=remaining)]


def compute_polar_agreement(metrics: SubspaceMetrics) -> tuple[float, float]:
    """Return the radius's rank correlation with amplitude, and the angle's mean cosine with phase.

    The cosine is maximised over rotations and reflections.
    """
    amplitude, phase, u, v = np.transpose(metrics.polar_points)
    cosines = (abs(np.exp(1j * (np.arctan2(v, u) + sign * phase)).mean()) for sign in (1, -1))
    return spearmanr(np.hypot(u, v), amplitude).statistic, max(cosines)


def compute_layer_ratio(metrics: SubspaceMetrics) -> float:
    """Return the last layer's mean difference between tasks, divided by the first layer's."""
    first, *_, last = metrics.layer_change.layers.values()
    return last / first


def compute_compression_size(settings: SubspaceSettings, size_share: float) -> int:
    """Return the embedding size that is `size_share` of the test task count, and at least 1."""
    return max(round(size_share * settings.test_tasks), 1)


def is_compression_recorded(networks: Networks, size_share: float) -> bool:
    """Return whether `compute_compression_size` is within every network's `max_dimension`."""
    return all(
        compute_compression_size(n.settings, size_share) <= n.settings.max_dimension
        for n in networks
    )


def compute_compression(
    metrics: SubspaceMetrics, settings: SubspaceSettings, size_share: float
) -> Compression:
    """Return the compression into `size_share` times as many dimensions as there are test tasks."""
    size = compute_compression_size(settings, size_share)
    return Compression(sum(metrics.spectrum[:size]), metrics.isomap.errors[:size][-1])


def compute_worst_compression(network: MetaTrainingRecord, size_share: float) -> Compression:
    """Return the minimum variance and the maximum error over the epochs after epoch 0."""
    epochs = [
        compute_compression(metrics, network.settings, size_share)
        for metrics in get_trained_history(network)
    ]
    return Compression(min(e.variance for e in epochs), max(e.isomap_error for e in epochs))


def build_training_curve(
    network: MetaTrainingRecord, *, include_untrained: bool = False
) -> TrainingCurve:
    """Return the curve over the measured epochs, with epoch 0 only if `include_untrained`."""
    points = [
        (epoch, compute_isomap_area(metrics), get_accuracy(metrics))
        for epoch, metrics in network.history.items()
        if epoch or include_untrained
    ]
    return TrainingCurve(*np.transpose(points))


def correlate_dimension_with_accuracy(network: MetaTrainingRecord) -> float:
    """Return the rank correlation over the epochs after epoch 0, or 0 if either is constant."""
    _, dimension, accuracy = build_training_curve(network)
    if not (np.ptp(accuracy) and np.ptp(dimension)):
        return 0.0
    return float(spearmanr(dimension, accuracy).statistic)
