"""Votes on meta-trained networks: their error limit, and the counts of their controls."""

from collections.abc import Callable, Sequence

from taskspace.experiments.study import RuleResult
from taskspace.studies.formatting import format_count
from taskspace.studies.subspace.metrics import SubspaceMetrics
from taskspace.studies.subspace.networks import CONDITIONS, TRAINED, Condition, Networks
from taskspace.studies.subspace.settings import SubspaceSettings
from taskspace.studies.voting import Votes, VoteThresholds, count_supporting, decide_by_vote


class NetworkThresholds(VoteThresholds):
    """The thresholds that every rule of the subspace study has."""

    max_relative_error: float
    """The error limit: the maximum `relative_error` of a trained network."""


def describe_error_limit_violation(errors: Sequence[float], thresholds: NetworkThresholds) -> str:
    """Return a sentence if a relative error is NaN or exceeds `max_relative_error`, or else ""."""
    limit = thresholds["max_relative_error"]
    if excessive := [error for error in errors if not error <= limit]:
        return (
            f" But the rule's accuracy floor is missed by {len(excessive)} of the trained "
            f"networks: the relative error reaches {max(excessive):.2f}, and it allows {limit}."
        )
    return ""


def get_trained_errors(networks: Networks) -> list[float]:
    """Return the relative error of each network after meta-training."""
    return [network.trained.relative_error for network in networks]


def decide_by_network_vote(
    votes: Votes,
    template: str,
    errors: Sequence[float],
    thresholds: NetworkThresholds,
    *,
    control_summary: str = "",
) -> RuleResult:
    """Apply `decide_by_vote`, with the error limit on the relative `errors`.

    Args:
        template: The start of the reason. Its `{}` is replaced by a count such as "3 of 4".
        control_summary: A sentence on the controls, which is appended to the reason.
    """
    reason = template.replace("{}", format_count([supports for _, supports in votes]))
    reason += _describe_method_difference(votes) + control_summary
    violation = describe_error_limit_violation(errors, thresholds)
    return decide_by_vote(votes, reason, thresholds, floor_violation=violation)


def decide_with_controls(
    networks: Networks,
    collect_votes: Callable[[Condition], Votes],
    template: str,
    thresholds: NetworkThresholds,
) -> RuleResult:
    """Apply `decide_by_network_vote` to the trained networks, and report the controls' counts."""
    _, untrained, fixed_trained, fixed_untrained = (
        count_supporting(collect_votes(condition)) for condition in CONDITIONS.values()
    )
    summary = (
        f" The controls give {untrained} untrained, and with fixed support inputs {fixed_trained} "
        f"trained and {fixed_untrained} untrained."
    )
    votes, errors = collect_votes(TRAINED), get_trained_errors(networks)
    return decide_by_network_vote(votes, template, errors, thresholds, control_summary=summary)


def decide_per_network(
    networks: Networks,
    supports_claim: Callable[[SubspaceMetrics, SubspaceSettings], bool],
    template: str,
    thresholds: NetworkThresholds,
) -> RuleResult:
    """Apply `decide_with_controls` with one vote for each network, grouped by its settings."""

    def collect_votes(condition: Condition) -> Votes:
        return [(n.settings, supports_claim(condition(n), n.settings)) for n in networks]

    return decide_with_controls(networks, collect_votes, template, thresholds)


def _describe_method_difference(votes: Votes) -> str:
    """Return a sentence if the groups are methods or settings, and the methods' counts differ."""
    maml, curvature = (
        [bool(supports) for group, supports in votes if getattr(group, "method", group) == method]
        for method in ("maml", "meta-curvature")
    )
    if not (maml and curvature) or sum(maml) == sum(curvature):
        return ""
    return f" Of those, MAML has {format_count(maml)} and Meta-Curvature {sum(curvature)}."
