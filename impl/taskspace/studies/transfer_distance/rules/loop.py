"""The rules on the loop of Eq. 12."""

import math
from collections.abc import Sequence
from itertools import permutations
from typing import TypedDict, Unpack

import numpy as np

from taskspace.arrays import FloatArray
from taskspace.experiments.study import RuleResult
from taskspace.studies.formatting import format_count, format_list, format_range
from taskspace.studies.transfer_distance.grouping import Records, group_lengths, group_records
from taskspace.studies.transfer_distance.measurements import TransferRecord
from taskspace.studies.transfer_distance.rules.accuracy_floors import (
    PathThresholds,
    decide_by_path_vote,
    describe_low_accuracy,
)
from taskspace.studies.transfer_distance.rules.thresholds import compute_fold_change
from taskspace.toy import GaussianTask, minimiser_lengths


class _UnusedVoteThresholds(TypedDict, total=False):
    """Thresholds that a claim inherits from its spec file, even if its rule has no vote."""

    holds_from: float
    not_reproduced_up_to: float


def decide_loop_converges(
    records: Records, *, max_change: float, **thresholds: Unpack[PathThresholds]
) -> RuleResult:
    """Decide whether the last round changes the length by a share of at most `max_change`."""
    curves = [record.curves["round_lengths"] for record in records]
    changes = [abs(lengths[-1] / lengths[-2] - 1) for lengths in curves]
    votes = [change <= max_change for change in changes]
    reason = (
        f"The length is steady in {format_count(votes)} runs: the last round changes it by "
        f"{format_range(changes, '.1%')}. It ends at "
        f"{format_range(lengths[-1] / lengths[0] for lengths in curves)} times the first round's."
    )
    return decide_by_path_vote(records, votes, reason, thresholds)


def _pair_with_baseline(records: Records) -> list[tuple[TransferRecord, TransferRecord]]:
    """Pair the first record of each task pair and seed with each of the others."""
    cases = group_records(records, "pair", "seed").values()
    return [(baseline, other) for baseline, *others in cases for other in others]


def decide_first_plan(
    records: Records, *, max_ratio: float, **thresholds: Unpack[PathThresholds]
) -> RuleResult:
    """Decide whether all first plans give the same final length, within a factor `max_ratio`."""
    ratios = [other.length / baseline.length for baseline, other in _pair_with_baseline(records)]
    votes = [compute_fold_change(ratio) <= max_ratio for ratio in ratios]
    reason = (
        f"They agree in {format_count(votes)} cases: the other starts give "
        f"{format_range(ratios)} times the length."
    )
    return decide_by_path_vote(records, votes, reason, thresholds)


def describe_first_round(records: Records) -> str:
    """Return a sentence on the ratio of the first plans' lengths before any update."""
    ratios = (
        other.curves["round_lengths"][0] / baseline.curves["round_lengths"][0]
        for baseline, other in _pair_with_baseline(records)
    )
    return f"In the first round, before any update, they give {format_range(ratios)} times."


def compute_detour_ratios(records: Records) -> dict[tuple[str, str, str], FloatArray]:
    """Return d(a, c) / (d(a, b) + d(b, c)) for each seed, by the ordered triple (a, b, c)."""
    lengths = {pair: values for (pair,), values in group_lengths(records, "pair").items()}
    triples = permutations(dict.fromkeys(source for source, _ in lengths), 3)
    return {(a, b, c): lengths[a, c] / (lengths[a, b] + lengths[b, c]) for a, b, c in triples}


def list_toy_sides(toy_means: Sequence[Sequence[float]]) -> list[tuple[GaussianTask, GaussianTask]]:
    """Return the pairs (a, c), (a, b) and (b, c) of the three tasks with these class means."""
    a, b, c = (GaussianTask((first, second)) for first, second in toy_means)
    return [(a, c), (a, b), (b, c)]


def compute_toy_lengths(toy_means: Sequence[Sequence[float]]) -> list[float]:
    """Return B for each pair of `list_toy_sides`."""
    return [minimiser_lengths(*side, "displacement").b for side in list_toy_sides(toy_means)]


def decide_triangle_inequality(
    records: Records,
    toy_means: Sequence[Sequence[float]],
    *,
    max_ratio: float,
    min_accuracy: float,
    **_: Unpack[_UnusedVoteThresholds],
) -> RuleResult:
    """Decide whether d(a, c) is at most `max_ratio` times d(a, b) + d(b, c).

    A counterexample is the toy with the class means `toy_means`, or a triple of image tasks that
    violates the inequality with every seed.
    """
    direct, *legs = compute_toy_lengths(toy_means)
    toy_ratio, ratios = direct / sum(legs), np.array([*compute_detour_ratios(records).values()])
    reason = (
        f"In the toy the direct way is {toy_ratio:.1f} times as long as a detour. On the images it "
        f"is {format_range(ratios.ravel())} times. Neither is the minimum over all plans, which "
        "stays open."
    )
    low_accuracy = describe_low_accuracy(records, min_accuracy)
    if toy_ratio > max_ratio or (ratios.min(1).max() > max_ratio and not low_accuracy):
        return RuleResult("refuted", reason)
    return RuleResult("inconclusive" if low_accuracy else "holds", reason + low_accuracy)


def decide_block_size(
    records: Records, *, deviations: float, min_accuracy: float, **_: Unpack[_UnusedVoteThresholds]
) -> RuleResult:
    """Decide whether the mean length is independent of the block size.

    The means may differ by `deviations` times the pooled standard deviation over the seeds.
    """
    groups = group_lengths(records, "block_size")
    lengths = np.array([*groups.values()])
    if lengths.shape[1] < 2:
        return RuleResult("inconclusive", "One seed shows no spread.")
    deviation = math.sqrt(lengths.var(1, ddof=1).mean())
    means = format_list(f"{values.mean():.2f} at {size}" for (size,), values in groups.items())
    reason = (
        f"The mean length is {means}; the standard deviation over the seeds is {deviation:.2f}."
    )
    if low_accuracy := describe_low_accuracy(records, min_accuracy):
        return RuleResult("inconclusive", reason + low_accuracy)
    if np.ptp(lengths.mean(1)) <= deviations * deviation:
        return RuleResult("holds", reason)
    seeds_agree = len(set(np.sign(lengths[-1] - lengths[0]))) == 1
    return RuleResult("refuted" if seeds_agree else "inconclusive", reason)
