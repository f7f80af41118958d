"""The floors on held-out accuracy, under which a vote on paths or matrices is inconclusive."""

from collections.abc import Iterable
from typing import Any

from taskspace.experiments.study import RuleResult, RuleVerdict
from taskspace.studies.transfer_distance.grouping import Records, list_accuracies
from taskspace.studies.transfer_distance.matrices import DistanceMatrices
from taskspace.studies.voting import Votes, VoteThresholds, decide_by_vote


class PathThresholds(VoteThresholds):
    """The thresholds of a rule that votes on individual paths."""

    min_accuracy: float
    """The floor on the held-out accuracy at both endpoints of every path."""


class MatrixThresholds(VoteThresholds):
    """The thresholds of a rule that votes on the entries of distance matrices."""

    times_chance: float
    """The floor on each task's mean held-out accuracy, as a multiple of its chance level."""


def describe_low_accuracy(records: Records, min_accuracy: float) -> str:
    """Return a sentence with a leading space if an accuracy is under `min_accuracy`, or ""."""
    if (worst := min(list_accuracies(records))) >= min_accuracy:
        return ""
    return f" But an accuracy of {worst:.0%} misses the rule's floor."


def describe_low_set_accuracy(matrices: DistanceMatrices, times_chance: float) -> str:
    """Return a sentence with a leading space on the task sets under the accuracy floor, or ""."""
    set_names = " and ".join(
        set_name
        for set_name in matrices.task_sets
        if any(
            accuracy / chance < times_chance
            for accuracy, chance in matrices.average_accuracies(set_name).values()
        )
    )
    return set_names and f" The networks miss the accuracy floor on {set_names}."


def decide_by_path_vote(
    records: Records,
    votes: Iterable[Any],
    reason: str,
    thresholds: PathThresholds,
    *,
    negative_verdict: RuleVerdict = "not-reproduced",
) -> RuleResult:
    """Apply `decide_by_vote`, with the accuracy floor on each of `records`.

    Args:
        votes: For each case, whether it supports the claim.
    """
    return decide_by_vote(
        _build_single_group(votes),
        reason,
        thresholds,
        floor_violation=describe_low_accuracy(records, thresholds["min_accuracy"]),
        negative_verdict=negative_verdict,
    )


def decide_by_matrix_vote(
    matrices: DistanceMatrices, votes: Iterable[Any], reason: str, thresholds: MatrixThresholds
) -> RuleResult:
    """Apply `decide_by_vote`, with the accuracy floor on each task set of `matrices`."""
    violation = describe_low_set_accuracy(matrices, thresholds["times_chance"])
    return decide_by_vote(_build_single_group(votes), reason, thresholds, floor_violation=violation)


def _build_single_group(votes: Iterable[Any]) -> Votes:
    """Return the boolean `votes` as `Votes` that are all in one group."""
    return [(None, bool(vote)) for vote in votes]
