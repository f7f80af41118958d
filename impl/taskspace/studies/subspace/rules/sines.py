"""The decision rules of the sine regression experiments. N is the number of sines."""

from collections.abc import Mapping
from typing import Unpack

from taskspace.experiments.study import RuleResult, RuleVerdict
from taskspace.studies.formatting import format_range
from taskspace.studies.subspace.networks import (
    CONDITIONS,
    TRAINED,
    UNTRAINED,
    Condition,
    Networks,
    group_networks,
)
from taskspace.studies.subspace.rules.network_votes import (
    NetworkThresholds,
    decide_by_network_vote,
    decide_per_network,
    describe_error_limit_violation,
    get_trained_errors,
)
from taskspace.studies.subspace.statistics import (
    compute_isomap_decrease,
    compute_polar_agreement,
    compute_sine_gap,
    compute_sine_match_rate,
    count_clear_sine_matches,
    count_sine_matches,
    find_plateau_size,
)
from taskspace.studies.subspace.variants import Variant
from taskspace.studies.voting import Votes, count_supporting


class _VariantThresholds(NetworkThresholds):
    """The thresholds of `sine-settings`."""

    sine_pca_floor: float
    """The `max_relative_error` of `sine-pca`. Only `tabulate_variants` reads it."""


def decide_pca(networks: Networks, **thresholds: Unpack[NetworkThresholds]) -> RuleResult:
    """Decide whether the largest eigenvalue ratio of the trained networks is at N."""
    return decide_per_network(
        networks,
        lambda metrics, settings: metrics.candidate == settings.sines,
        "The estimator found $N$ in {} meta-trained networks.",
        thresholds,
    )


def decide_meta_training(networks: Networks, **thresholds: Unpack[NetworkThresholds]) -> RuleResult:
    """Decide whether PCA gives N for trained networks and not for untrained ones.

    The verdict is conditional if untrained networks give N when all tasks share their support
    inputs.
    """
    holds_from, not_reproduced_up_to = thresholds["holds_from"], thresholds["not_reproduced_up_to"]
    trained_rate, untrained_rate, _, fixed_support_rate = (
        compute_sine_match_rate(networks, condition) for condition in CONDITIONS.values()
    )
    violation = describe_error_limit_violation(get_trained_errors(networks), thresholds)
    reason = (
        f"Of {len(networks)} networks, {trained_rate:.0%} give $N$ when trained and "
        f"{untrained_rate:.0%} untrained. With the same support inputs for all tasks, "
        f"{fixed_support_rate:.0%} do untrained.{violation}"
    )
    if violation or trained_rate < holds_from or not_reproduced_up_to < untrained_rate < holds_from:
        return RuleResult("inconclusive", reason)
    if untrained_rate >= holds_from:
        return RuleResult("refuted", reason)
    return RuleResult("conditional" if fixed_support_rate >= holds_from else "holds", reason)


def decide_isomap(networks: Networks, **thresholds: Unpack[NetworkThresholds]) -> RuleResult:
    """Decide whether the knee of Isomap's error curve is at N."""
    verdict, reason = decide_per_network(
        networks,
        lambda metrics, settings: metrics.isomap.knee == settings.sines,
        "The curve bends most at $N$ in {} networks.",
        thresholds,
    )
    trained, untrained = (
        format_range((compute_isomap_decrease(condition(n), n.settings) for n in networks), ".0%")
        for condition in (TRAINED, UNTRAINED)
    )
    return RuleResult(
        verdict,
        f"{reason} Outside the rule: {trained} of a curve's fall is over by $N$, and {untrained} "
        "if untrained.",
    )


def decide_reconstruction(
    networks: Networks, *, remaining: float, **thresholds: Unpack[NetworkThresholds]
) -> RuleResult:
    """Decide whether the reconstruction error plateaus at N; see `find_plateau_size`."""
    return decide_per_network(
        networks,
        lambda metrics, settings: (
            find_plateau_size(metrics.reconstruction_errors, settings, remaining) == settings.sines
        ),
        "The error levels off at $N$ in {} networks.",
        thresholds,
    )


def decide_minimality(
    networks: Networks, *, remaining: float, **thresholds: Unpack[NetworkThresholds]
) -> RuleResult:
    """Decide whether the projection error plateaus at N; see `find_plateau_size`."""
    return decide_per_network(
        networks,
        lambda metrics, settings: (
            find_plateau_size(metrics.projection_errors, settings, remaining) == settings.sines
        ),
        "$N$ components suffice, and fewer do not, in {} networks.",
        thresholds,
    )


def decide_method_agreement(
    networks: Networks, **thresholds: Unpack[NetworkThresholds]
) -> RuleResult:
    """Decide whether MAML and Meta-Curvature give the same dimension for each N and seed."""
    votes = [
        (sine_count, len({n.trained.candidate for n in pair}) == 1)
        for (sine_count, _), pair in group_networks(networks, "sines", "seed").items()
    ]
    methods = group_networks(networks, "method")
    maml, curvature = methods["maml",], methods["meta-curvature",]
    template = (
        "The two methods give the same dimension in {} pairs. MAML's largest gap is at $N$ in "
        f"{count_sine_matches(maml, TRAINED)} networks, and clear in "
        f"{count_clear_sine_matches(maml)}; Meta-Curvature's in "
        f"{count_sine_matches(curvature, TRAINED)}, and clear in "
        f"{count_clear_sine_matches(curvature)}. Untrained, the methods are the same."
    )
    return decide_by_network_vote(votes, template, get_trained_errors(networks), thresholds)


def decide_gap_decline(networks: Networks, **thresholds: Unpack[NetworkThresholds]) -> RuleResult:
    """Decide whether the gap at N narrows with more sines and with a smaller support set."""

    def compute_extreme_gaps(
        condition: Condition, varied_setting: str, fixed_setting: str
    ) -> list[tuple[float, float]]:
        """Return, for each series, the gaps at the minimum and maximum of `varied_setting`."""
        gaps = []
        for series in group_networks(networks, fixed_setting, "seed").values():
            ordered = sorted(series, key=lambda n: getattr(n.settings, varied_setting))
            first, *_, last = (compute_sine_gap(condition(n), n.settings) for n in ordered)
            gaps.append((first, last))
        return gaps

    def collect_votes(condition: Condition) -> tuple[Votes, Votes]:
        by_sines = compute_extreme_gaps(condition, "sines", "support_size")
        by_support = compute_extreme_gaps(condition, "support_size", "sines")
        return (
            [("sines", at_max < at_min) for at_min, at_max in by_sines],
            [("support", at_min < at_max) for at_min, at_max in by_support],
        )

    sine_votes, support_votes = collect_votes(TRAINED)
    template = (
        "The harder case has the narrower gap in {} comparisons: "
        f"{count_supporting(sine_votes)} of {len(sine_votes)} with more sines, and "
        f"{count_supporting(support_votes)} of {len(support_votes)} with less support. "
        f"Untrained it does in {sum(map(count_supporting, collect_votes(UNTRAINED)))}. With fixed "
        "support inputs the rank is at most $N$, so there is no gap to compare."
    )
    votes = [*sine_votes, *support_votes]
    return decide_by_network_vote(votes, template, get_trained_errors(networks), thresholds)


def decide_settings_independence(
    variants: Mapping[str, Variant], **thresholds: Unpack[_VariantThresholds]
) -> RuleResult:
    """Decide whether PCA gives N in every variant.

    A variant is excluded if one of its networks exceeds the error limit or diverged.
    """
    excluded = [
        name
        for name, variant in variants.items()
        if describe_error_limit_violation(get_trained_errors(variant.networks), thresholds)
    ]
    excluded += [name for name, v in variants.items() if v.diverged_count and name not in excluded]
    rates = {
        name: compute_sine_match_rate(variant.networks, TRAINED)
        for name, variant in variants.items()
        if name not in excluded
    }
    passed = [name for name, rate in rates.items() if rate >= thresholds["holds_from"]]
    failed = [name for name, rate in rates.items() if rate <= thresholds["not_reproduced_up_to"]]
    undecided = [name for name in rates if name not in passed + failed]
    reason = f"{len(passed)} of {len(variants)} variants find $N$."
    for label, names in [
        ("Missed with", failed),
        ("Undecided", undecided),
        ("Left out, since a network diverged or did not learn", excluded),
    ]:
        reason += f" {label}: {'; '.join(names)}." if names else ""
    if failed:
        return RuleResult("conditional" if passed else "refuted", reason)
    return RuleResult("inconclusive" if undecided or excluded else "holds", reason)


def decide_free_amplitudes(
    networks: Networks, **thresholds: Unpack[NetworkThresholds]
) -> RuleResult:
    """Decide whether PCA gives the N/2 free amplitudes under both kinds of tie, one or neither."""
    rates, sentences = [], []
    for (tie,), group in group_networks(networks, "tie").items():
        pca_count = sum(2 * n.trained.candidate == n.settings.sines for n in group)
        isomap_count = sum(2 * n.trained.isomap.knee == n.settings.sines for n in group)
        rates.append(pca_count / len(group))
        sentences.append(
            f"With {tie} ties, PCA counts the free amplitudes in {pca_count} of {len(group)} "
            f"networks, and Isomap in {isomap_count}."
        )
    violation = describe_error_limit_violation(get_trained_errors(networks), thresholds)
    reason = " ".join(sentences) + violation
    holds_from, not_reproduced_up_to = thresholds["holds_from"], thresholds["not_reproduced_up_to"]
    if violation or any(not_reproduced_up_to < rate < holds_from for rate in rates):
        return RuleResult("inconclusive", reason)
    verdicts: list[RuleVerdict] = ["refuted", "conditional", "holds"]
    return RuleResult(verdicts[sum(rate >= holds_from for rate in rates)], reason)


def decide_polar_coordinates(
    networks: Networks, *, min_agreement: float, **thresholds: Unpack[NetworkThresholds]
) -> RuleResult:
    """Decide whether both values of `compute_polar_agreement` are at least `min_agreement`."""
    return decide_per_network(
        networks,
        lambda metrics, _: min(compute_polar_agreement(metrics)) >= min_agreement,
        "Radius and angle follow amplitude and phase in {} networks.",
        thresholds,
    )
