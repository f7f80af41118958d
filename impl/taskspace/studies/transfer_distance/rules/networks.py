"""The rules on a network's generalisation gap and architecture."""

from typing import Unpack

import numpy as np

from taskspace.arrays import FloatArray
from taskspace.experiments.study import RuleResult
from taskspace.studies.formatting import format_count, format_range
from taskspace.studies.transfer_distance.grouping import (
    Records,
    group_lengths,
    group_records,
    stack_curves,
)
from taskspace.studies.transfer_distance.rules.accuracy_floors import (
    PathThresholds,
    decide_by_path_vote,
)


def _compute_gaps(records: Records) -> FloatArray:
    """Return the generalisation gap, with the shape (records, checkpoints)."""
    return stack_curves(records, "held_out_loss") - stack_curves(records, "training_loss")


def decide_gap_stays_small(
    records: Records, *, max_gap: float, max_start: float, **thresholds: Unpack[PathThresholds]
) -> RuleResult:
    """Decide whether the generalisation gap is at most `max_gap` along the whole path.

    Only a path whose gap starts at `max_gap` or less counts against the claim. The verdict is
    inconclusive if a path's initial training loss exceeds `max_start`.
    """
    gaps = _compute_gaps(records)
    middle, votes = gaps.shape[1] // 2, gaps.max(1) <= max_gap
    reason = f"The gap stays small on {format_count(votes)} paths."
    for (pair,), group in group_records(records, "pair").items():
        pair_gaps, losses = _compute_gaps(group), stack_curves(group, "training_loss")
        reason += (
            f" For {' to '.join(pair)} it is {format_range(pair_gaps[:, 0])} nats at the start, "
            f"{format_range(pair_gaps[:, middle])} halfway and {format_range(pair_gaps.max(1))} at "
            f"most, and the training loss halfway is {format_range(losses[:, middle])}."
        )
    verdict, reason = decide_by_path_vote(records, votes, reason, thresholds)
    if stack_curves(records, "training_loss")[:, 0].max() > max_start:
        return RuleResult("inconclusive", f"{reason} But a network has not fitted its source.")
    if verdict == "holds":
        return RuleResult(verdict, reason)
    verdict = decide_by_path_vote(records, votes[gaps[:, 0] <= max_gap], "", thresholds).verdict
    return RuleResult(verdict if verdict == "not-reproduced" else "inconclusive", reason)


def decide_wider_is_shorter(records: Records, **thresholds: Unpack[PathThresholds]) -> RuleResult:
    """Decide whether the residual network's path is shorter than the CNN's."""
    cases = group_lengths(records, "pair", "seed").values()
    ratios = np.array([residual / plain for plain, residual in cases])
    votes = ratios < 1
    reason = (
        f"The residual network's path is the shorter in {format_count(votes)} cases: it is "
        f"{format_range(ratios)} times the CNN's."
    )
    return decide_by_path_vote(records, votes, reason, thresholds)


def describe_loop_progress(records: Records) -> str:
    """Return a sentence on each model's last length divided by its first round's."""
    ratios = " and ".join(
        f"{format_range(r.length / r.curves['round_lengths'][0] for r in group)} for {model}"
        for (model,), group in group_records(records, "model").items()
    )
    return f"The loop is not run until it settles: its last length over its first is {ratios}."
