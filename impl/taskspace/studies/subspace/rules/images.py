"""The decision rules of the Omniglot and miniImageNet experiments."""

from typing import Unpack

import numpy as np

from taskspace.experiments.study import RuleResult
from taskspace.studies.subspace.formatting import format_test_performance
from taskspace.studies.subspace.measurements import MetaTrainingRecord
from taskspace.studies.subspace.networks import (
    TRAINED,
    Condition,
    Networks,
    get_trained_history,
    group_networks,
)
from taskspace.studies.subspace.rules.network_votes import (
    NetworkThresholds,
    decide_by_network_vote,
    decide_with_controls,
    get_trained_errors,
)
from taskspace.studies.subspace.statistics import (
    build_training_curve,
    compute_compression,
    compute_worst_compression,
    correlate_dimension_with_accuracy,
    is_compression_recorded,
)
from taskspace.studies.voting import Votes


def describe_training(networks: Networks) -> str:
    """Return sentences that compare the training with the paper's, and give the test accuracy."""
    settings = networks[0].settings
    return (
        f"The networks have {settings.filters} filters and took {settings.epochs} epochs, or "
        f"{settings.meta_steps:,} steps of {settings.meta_batch_size} tasks; the paper has 64 "
        "filters, 100 epochs and 32 tasks a step. "
        f"Test accuracy is {format_test_performance(networks)}."
    )


def decide_low_dimension(
    networks: Networks,
    *,
    size_share: float,
    min_variance: float,
    max_isomap_error: float,
    **thresholds: Unpack[NetworkThresholds],
) -> RuleResult:
    """Decide whether the adapted parameters compress well at every epoch after epoch 0.

    Args:
        size_share: The embedding size, as a share of the number of test tasks.
        min_variance: The minimum share of the variance that this size must explain.
        max_isomap_error: The maximum normalised Isomap error at this size.
    """
    if not is_compression_recorded(networks, size_share):
        return RuleResult(
            "inconclusive",
            f"A size_share of {size_share} asks for more dimensions than the records hold; raise "
            "max_dimension.",
        )

    def supports_claim(network: MetaTrainingRecord, condition: Condition) -> bool:
        variance, error = (
            compute_worst_compression(network, size_share)
            if condition is TRAINED
            else compute_compression(condition(network), network.settings, size_share)
        )
        return variance >= min_variance and error <= max_isomap_error

    def collect_votes(condition: Condition) -> Votes:
        return [(n.settings.method, supports_claim(n, condition)) for n in networks]

    variances, errors = np.transpose([compute_worst_compression(n, size_share) for n in networks])
    template = (
        f"The variance never falls below {variances.min():.2f} (the rule asks {min_variance}), and "
        f"Isomap's error reaches {errors.max():.2f} (it allows {max_isomap_error}). Both limits "
        "are ours, and are met at every epoch in {} networks; a control has only one epoch to pass."
    )
    return decide_with_controls(networks, collect_votes, template, thresholds)


def decide_clear_dimension(
    networks: Networks, *, max_ratio: float, **thresholds: Unpack[NetworkThresholds]
) -> RuleResult:
    """Decide whether the networks have a clear gap, within a factor `max_ratio` of the median."""

    def collect_votes(condition: Condition) -> Votes:
        dimensions = [condition(n).dimension for n in networks]
        median = float(np.median([d for d in dimensions if d] or [0]))
        return [
            (n.settings.method, d is not None and max(d / median, median / d) <= max_ratio)
            for n, d in zip(networks, dimensions, strict=True)
        ]

    template = "There is a clear gap, at a consistent index, in {} networks."
    return decide_with_controls(networks, collect_votes, template, thresholds)


def decide_accuracy_correlation(
    networks: Networks, *, min_correlation: float, **thresholds: Unpack[NetworkThresholds]
) -> RuleResult:
    """Decide whether dimension and accuracy correlate by `min_correlation`, with one sign."""
    correlations = np.array([correlate_dimension_with_accuracy(n) for n in networks])
    aligned = correlations * np.sign(correlations.mean())
    votes = [
        (network.settings.method, bool(correlation >= min_correlation))
        for network, correlation in zip(networks, aligned, strict=True)
    ]
    template = (
        "Dimension and accuracy go together, in one direction, in {} networks; the rank "
        f"correlation runs from ${correlations.min():+.2f}$ to ${correlations.max():+.2f}$."
    )
    return decide_by_network_vote(votes, template, get_trained_errors(networks), thresholds)


def decide_lower_than_omniglot(
    networks: Networks, **thresholds: Unpack[NetworkThresholds]
) -> RuleResult:
    """Decide whether miniImageNet's dimension has the lower mean and higher relative deviation."""
    votes = []
    for (method, _), pair in group_networks(networks, "method", "seed").items():
        dimensions = {n.settings.family: build_training_curve(n).dimension for n in pair}
        mini, omniglot = dimensions["mini-imagenet"], dimensions["omniglot"]
        varies_more = mini.std() / mini.mean() > omniglot.std() / omniglot.mean()
        votes.append((method, bool(varies_more and mini.mean() < omniglot.mean())))
    template = "miniImageNet's dimension is lower, and varies more, in {} pairs."
    return decide_by_network_vote(votes, template, _get_best_epoch_errors(networks), thresholds)


def decide_dimension_peak(
    networks: Networks, *, min_ratio: float, peak_by: float, **thresholds: Unpack[NetworkThresholds]
) -> RuleResult:
    """Decide whether the dimension peaks early, after which the accuracy improves.

    Args:
        min_ratio: The minimum ratio of the peak to the first and to the last dimension.
        peak_by: The latest epoch of the peak, as a share of the last epoch.
    """

    def supports_claim(network: MetaTrainingRecord) -> bool:
        epochs, dimension, accuracy = build_training_curve(network, include_untrained=True)
        peak = dimension.argmax()
        is_prominent = dimension[peak] >= min_ratio * dimension[[0, -1]].max()
        is_early = epochs[peak] <= peak_by * epochs[-1]
        return bool(is_prominent and is_early and accuracy[-1] > accuracy[peak])

    votes = [(None, supports_claim(n)) for n in networks]
    template = "The dimension rises and comes down again, as accuracy improves, in {} networks."
    return decide_by_network_vote(votes, template, _get_best_epoch_errors(networks), thresholds)


def decide_overfitting(
    networks: Networks, *, min_drop: float, peak_by: float, **thresholds: Unpack[NetworkThresholds]
) -> RuleResult:
    """Decide whether the accuracy peaks early, and then decreases together with the dimension.

    Args:
        min_drop: The minimum decrease of the accuracy from its peak to the last epoch.
        peak_by: The latest epoch of the peak, as a share of the last epoch.
    """

    def supports_claim(network: MetaTrainingRecord) -> bool:
        epochs, dimension, accuracy = build_training_curve(network)
        peak = accuracy.argmax()
        declines = accuracy[-1] <= accuracy[peak] - min_drop and dimension[-1] < dimension[peak]
        return bool(declines and epochs[peak] <= peak_by * epochs[-1])

    votes = [(None, supports_claim(n)) for n in networks]
    template = "Accuracy peaks early, and then falls with the dimension, in {} networks."
    return decide_by_network_vote(votes, template, _get_best_epoch_errors(networks), thresholds)


def _get_best_epoch_errors(networks: Networks) -> list[float]:
    """Return each network's minimum error over the epochs, since the networks may overfit."""
    return [min(metrics.relative_error for metrics in get_trained_history(n)) for n in networks]
