"""The rules on paths that follow the gradient flow."""

from typing import Unpack

import numpy as np

from taskspace.arrays import FloatArray
from taskspace.experiments.study import RuleResult
from taskspace.studies.formatting import format_count, format_range
from taskspace.studies.transfer_distance.grouping import Records, group_lengths, group_records
from taskspace.studies.transfer_distance.measurements import TransferRecord
from taskspace.studies.transfer_distance.rules.accuracy_floors import (
    PathThresholds,
    decide_by_path_vote,
)


def has_loop_converged(record: TransferRecord, max_moved: float) -> bool:
    """Return whether the last rounds of the loop moved less than `max_moved` of the mass."""
    return record.curves["moved_mass"][0] < max_moved


def decide_fixed_point(
    records: Records, *, max_ratio: float, max_moved: float, min_settled: float
) -> RuleResult:
    """Decide whether the fixed point of Eq. 12 minimises Eq. 11.

    Args:
        max_ratio: A converged loop is a counterexample if its length exceeds the minimum over all
            optimisers by more than this factor.
        max_moved: See `has_loop_converged`.
        min_settled: The share of the loops that must converge for the claim to hold.
    """
    curves = [r.curves["lengths"] for r in records if has_loop_converged(r, max_moved)]
    ratios = [lengths[1] / min(lengths) for lengths in curves]
    counterexample_count = sum(ratio > max_ratio for ratio in ratios)
    reason = f"The loop settles in {len(ratios)} of {len(records)} problems."
    if not ratios:
        return RuleResult("inconclusive", reason)
    reason += (
        f" In {counterexample_count} of those another plan is clearly shorter; the loop's is "
        f"{format_range(ratios)} times the shortest found."
    )
    if counterexample_count:
        return RuleResult("refuted", reason)
    return RuleResult(
        "holds" if len(ratios) >= min_settled * len(records) else "inconclusive", reason
    )


def compute_log_asymmetries(records: Records) -> dict[tuple[tuple[str, str], int], FloatArray]:
    """Return log(d(a, b) / d(b, a)) at each κ, by ((a, b), seed), for a < b."""
    lengths = group_lengths(records, "pair", "seed")
    return {
        (pair, seed): np.log(forward / lengths[pair[::-1], seed])
        for (pair, seed), forward in lengths.items()
        if pair < pair[::-1]
    }


def decide_asymmetry_fades(
    records: Records, *, negligible: float, max_share: float, **thresholds: Unpack[PathThresholds]
) -> RuleResult:
    """Decide whether the asymmetry, |log(d(a, b) / d(b, a))|, vanishes as κ increases.

    Only the paths at the largest κ must reach the accuracy floor.

    Args:
        negligible: A case supports the claim if its asymmetry at the largest κ is below this value.
        max_share: It also does if that asymmetry is at most this share of the one at the smallest
            κ.
    """
    at_min_kappa, *_, at_max_kappa = abs(np.transpose([*compute_log_asymmetries(records).values()]))
    *_, previous_lengths, last_lengths = group_lengths(records, "kappa").values()
    votes = (at_max_kappa < negligible) | (at_max_kappa <= max_share * at_min_kappa)
    reason = (
        f"It fades in {format_count(votes)} cases: the asymmetry is {format_range(at_min_kappa)} "
        f"at the smallest $\\kappa$, and {format_range(at_max_kappa)} at the largest. The last "
        "step in $\\kappa$ multiplies the lengths by "
        f"{format_range(last_lengths / previous_lengths)}; nothing is shown about a limit beyond "
        "it."
    )
    max_kappa_records = list(group_records(records, "kappa").values())[-1]
    return decide_by_path_vote(
        max_kappa_records, votes, reason, thresholds, negative_verdict="refuted"
    )
