"""The vote by which most decision rules of both papers turn an experiment's cases into a verdict.

Each study adds its own condition: an error limit in `subspace.rules.network_votes`, and an accuracy
floor in `transfer_distance.rules.accuracy_floors`.
"""

from collections.abc import Hashable, Sequence
from typing import TypedDict

import numpy as np

from taskspace.experiments.study import RuleResult, RuleVerdict
from taskspace.studies.grouping import group_by_key

type Votes = Sequence[tuple[Hashable, bool]]
"""For each case, its group and whether it supports the claim."""


class VoteThresholds(TypedDict):
    """The shares of supporting votes that separate the verdicts."""

    holds_from: float
    not_reproduced_up_to: float


def count_supporting(votes: Votes) -> int:
    """Return the number of `votes` that support the claim."""
    return sum(bool(supports) for _, supports in votes)


def decide_by_vote(
    votes: Votes,
    reason: str,
    thresholds: VoteThresholds,
    *,
    floor_violation: str = "",
    negative_verdict: RuleVerdict = "not-reproduced",
) -> RuleResult:
    """Return the verdict on `votes`, with `reason`.

    The claim holds if the supporting share is at least `holds_from` and every group has a
    supporting majority. It gets `negative_verdict` if the share is at most `not_reproduced_up_to`.
    Otherwise, or if there are no votes, it is inconclusive.

    Args:
        floor_violation: A sentence on the networks that miss the accuracy floor or exceed the
            error limit. If it is not empty, it is appended to `reason` and the verdict is
            inconclusive.
    """
    if floor_violation or not votes:
        return RuleResult("inconclusive", reason + floor_violation)
    share = count_supporting(votes) / len(votes)
    has_majorities = all(np.mean(group) > 0.5 for group in group_by_key(votes).values())
    if share >= thresholds["holds_from"] and has_majorities:
        return RuleResult("holds", reason)
    if share <= thresholds["not_reproduced_up_to"]:
        return RuleResult(negative_verdict, reason)
    return RuleResult("inconclusive", reason)
