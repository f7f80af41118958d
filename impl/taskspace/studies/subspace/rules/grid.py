"""The decision rules of the toy classification experiments."""

from collections.abc import Callable
from operator import attrgetter
from typing import Unpack

import numpy as np
from scipy.stats import spearmanr

from taskspace.experiments.study import RuleResult
from taskspace.studies.formatting import format_range
from taskspace.studies.subspace.metrics import SubspaceMetrics
from taskspace.studies.subspace.networks import TRAINED, Condition, Networks, group_networks
from taskspace.studies.subspace.rules.network_votes import (
    NetworkThresholds,
    decide_by_network_vote,
    decide_per_network,
    decide_with_controls,
    get_trained_errors,
)
from taskspace.studies.subspace.settings import SubspaceSettings
from taskspace.studies.subspace.statistics import (
    compute_isomap_area,
    compute_layer_ratio,
    find_plateau_size,
)
from taskspace.studies.voting import Votes

type _Measure = Callable[[SubspaceMetrics], float]

_PARTICIPATION: _Measure = attrgetter("participation")
_DIMENSION_MEASURES: dict[str, _Measure] = {
    "participation ratio": _PARTICIPATION,
    "variance outside the first component": lambda metrics: 1 - metrics.spectrum[0],
    "area under Isomap's curve": compute_isomap_area,
}


def decide_dimension_growth(
    networks: Networks, *, min_correlation: float, **thresholds: Unpack[NetworkThresholds]
) -> RuleResult:
    """Decide whether each measure of dimension increases with the number of classes.

    A series supports the claim if its rank correlation is at least `min_correlation`.
    """

    def is_increasing(series: Networks, condition: Condition, measure: _Measure) -> bool:
        class_counts = [n.settings.ways for n in series]
        values = [measure(condition(n)) for n in series]
        return bool(spearmanr(class_counts, values).statistic >= min_correlation)

    def collect_votes(condition: Condition) -> Votes:
        return [
            (name, is_increasing(series, condition, measure))
            for name, measure in _DIMENSION_MEASURES.items()
            for series in group_networks(networks, "method", "hidden_sizes", "seed").values()
        ]

    template = "The measure rises with the number of classes in {} series."
    return decide_with_controls(networks, collect_votes, template, thresholds)


def decide_single_dimension(
    networks: Networks, *, min_share: float, **thresholds: Unpack[NetworkThresholds]
) -> RuleResult:
    """Decide whether the first component explains at least `min_share` of the variance."""
    shares = [n.trained.spectrum[0] for n in networks]
    template = (
        f"The first component has at least {min_share:.0%} of the variance in {{}} networks; its "
        f"share runs from {min(shares):.0%} to {max(shares):.0%}."
    )
    return decide_per_network(
        networks, lambda metrics, _: metrics.spectrum[0] >= min_share, template, thresholds
    )


def decide_width_independence(
    networks: Networks, *, max_ratio: float, **thresholds: Unpack[NetworkThresholds]
) -> RuleResult:
    """Decide whether the participation ratios of all widths agree within `max_ratio`."""
    return _decide_independence(networks, thresholds, "hidden_sizes", "method", max_ratio)


def decide_method_independence(
    networks: Networks, *, max_ratio: float, **thresholds: Unpack[NetworkThresholds]
) -> RuleResult:
    """Decide whether the participation ratios of both methods agree within `max_ratio`."""
    return _decide_independence(networks, thresholds, "method", "hidden_sizes", max_ratio)


def _decide_independence(
    networks: Networks,
    thresholds: NetworkThresholds,
    varied_setting: str,
    fixed_setting: str,
    max_ratio: float,
) -> RuleResult:
    """Compare the values of `varied_setting`, for each value of `fixed_setting` and of `ways`."""
    groups = group_networks(networks, fixed_setting, "ways")

    def compute_ratios(condition: Condition, measure: _Measure) -> list[float]:
        """Return each group's maximum mean over the seeds, divided by its minimum one."""
        ratios = []
        for group in groups.values():
            replicates = group_networks(group, varied_setting).values()
            means = [float(np.mean([measure(condition(n)) for n in seeds])) for seeds in replicates]
            ratios.append(max(means) / min(means))
        return ratios

    def collect_votes(condition: Condition) -> Votes:
        pairs = zip(groups, compute_ratios(condition, _PARTICIPATION), strict=True)
        return [(fixed_value, ratio <= max_ratio) for (fixed_value, _), ratio in pairs]

    ratios, compares_methods = compute_ratios(TRAINED, _PARTICIPATION), varied_setting == "method"
    template = (
        f"The {'methods' if compares_methods else 'widths'}' participation ratios agree within a "
        f"factor of {max_ratio} in {{}} cases; the factor runs from {min(ratios):.2f} to "
        f"{max(ratios):.2f}."
    )
    verdict, reason = (
        decide_by_network_vote(
            collect_votes(TRAINED), template, get_trained_errors(networks), thresholds
        )
        if compares_methods  # The untrained methods are identical: there is no control.
        else decide_with_controls(networks, collect_votes, template, thresholds)
    )
    area_count = sum(ratio <= max_ratio for ratio in compute_ratios(TRAINED, compute_isomap_area))
    return RuleResult(
        verdict,
        f"{reason} Outside the rule, the areas under Isomap's curve, which the paper plots, agree "
        f"in {area_count} of {len(groups)}; they cannot pass 20, and so differ less.",
    )


def decide_later_layers(networks: Networks, **thresholds: Unpack[NetworkThresholds]) -> RuleResult:
    """Decide whether the last layer differs more between tasks than the first layer does."""

    def collect_votes(condition: Condition) -> Votes:
        return [(n.settings.ways, compute_layer_ratio(condition(n)) > 1) for n in networks]

    changes = (list(n.trained.layer_change.layers.values()) for n in networks)
    template = (
        "The last layer's weights differ more than the first's in {} networks; the middle layer's "
        f"do in {sum(layers[len(layers) // 2] > layers[0] for layers in changes)}."
    )
    return decide_with_controls(networks, collect_votes, template, thresholds)


def decide_sparse_adaptation(
    networks: Networks, *, max_share: float, **thresholds: Unpack[NetworkThresholds]
) -> RuleResult:
    """Decide whether two-class tasks adapt the smallest share of weights, at most `max_share`."""

    def is_sparsest_for_two_classes(series: Networks, condition: Condition) -> bool:
        ordered = sorted(series, key=attrgetter("settings.ways"))
        two_classes, *more_classes = (condition(n).layer_change.carriers for n in ordered)
        return two_classes <= max_share and two_classes < min(more_classes)

    def collect_votes(condition: Condition) -> Votes:
        groups = group_networks(networks, "method", "hidden_sizes", "seed")
        return [
            (method, is_sparsest_for_two_classes(series, condition))
            for (method, *_), series in groups.items()
        ]

    template = "Two classes move few weights, and fewer than any other number does, in {} series."
    return decide_with_controls(networks, collect_votes, template, thresholds)


def decide_reconstruction(
    networks: Networks,
    *,
    max_best_error: float,
    remaining: float,
    **thresholds: Unpack[NetworkThresholds],
) -> RuleResult:
    """Decide whether the decoder's error decreases and then plateaus.

    Args:
        max_best_error: The limit on the minimum error, as a share of the error at the first size.
        remaining: See `find_plateau_size`. The plateau must start within half of the largest size.
    """

    def supports_claim(metrics: SubspaceMetrics, settings: SubspaceSettings) -> bool:
        errors = metrics.reconstruction_errors
        has_learned = min(errors) <= max_best_error * errors[0]
        size = find_plateau_size(errors, settings, remaining)
        return has_learned and 2 * size <= max(settings.embedding_sizes)

    size_ranges = []
    for (ways,), group in group_networks(networks, "ways").items():
        sizes = [
            find_plateau_size(n.trained.reconstruction_errors, n.settings, remaining) for n in group
        ]
        suffix = " or more" if max(sizes) == max(group[0].settings.embedding_sizes) else ""
        size_ranges.append(f"{format_range(sizes, 'd')}{suffix} for {ways}")
    template = (
        "The classifier's accuracy rises and then levels off in {} networks. The components that "
        f"this takes are {', '.join(size_ranges)} classes."
    )
    return decide_per_network(networks, supports_claim, template, thresholds)
