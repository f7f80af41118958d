"""The rules on the length of a minibatch path: self-distance, convergence and mixup."""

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
from taskspace.studies.transfer_distance.rules.thresholds import (
    compute_fold_change,
    get_checkpoint_index,
)


def compute_self_ratios(records: Records) -> FloatArray:
    """Return each d(task, task) / d(task, other task), where both have the same seed."""
    other_task_lengths = {r.seed: r.length for r in records if len({*r.settings.pair}) == 2}
    return np.array(
        [r.length / other_task_lengths[r.seed] for r in records if len({*r.settings.pair}) == 1]
    )


def decide_self_distance(
    records: Records, *, max_share: float, **thresholds: Unpack[PathThresholds]
) -> RuleResult:
    """Decide whether `compute_self_ratios` is at most `max_share` under the paper's preset."""
    deciding = group_records(records, "preset")["paper",]
    ratios = compute_self_ratios(deciding)
    votes = ratios <= max_share
    reason = (
        f"Under the paper preset it is negligible in {format_count(votes)} cases: it is "
        f"{format_range(ratios)} times the distance to another task."
    )
    return decide_by_path_vote(deciding, votes, reason, thresholds, negative_verdict="refuted")


def compute_length_growth(records: Records, baseline_count: float) -> FloatArray:
    """Return each path's length at the last checkpoint count, over that at `baseline_count`."""
    lengths = stack_curves(records, "lengths")
    return lengths[:, -1] / lengths[:, get_checkpoint_index(records[0], "usual", baseline_count)]


def decide_length_converges(
    records: Records, *, max_ratio: float, usual: float, **thresholds: Unpack[PathThresholds]
) -> RuleResult:
    """Decide whether more checkpoints than `usual` change the length by at most `max_ratio`."""
    ratios = compute_length_growth(records, usual)
    votes = [compute_fold_change(ratio) <= max_ratio for ratio in ratios]
    reason = (
        f"It settles on {format_count(votes)} paths: at "
        f"{records[0].settings.checkpoint_counts[-1]:,} checkpoints the length is "
        f"{format_range(ratios, '.1f')} times that at {usual:.0f}."
    )
    return decide_by_path_vote(records, votes, reason, thresholds, negative_verdict="refuted")


def decide_mixup_lengthens(records: Records, **thresholds: Unpack[PathThresholds]) -> RuleResult:
    """Decide whether Beta mixup gives a longer path than linear mixing."""
    mixed, uncoupled, plain = np.transpose([*group_lengths(records, "pair", "seed").values()])
    votes = mixed > plain
    reason = (
        f"Mixup lengthens the path in {format_count(votes)} cases; it multiplies the length by "
        f"{format_range(mixed / plain)}. The uncoupled path is {format_range(uncoupled / plain)} "
        "times as long as the one without mixup."
    )
    if (uncoupled < plain).all():
        reason += " So by $B$, on this plan, there is no advantage to take away."
    return decide_by_path_vote(records, votes, reason, thresholds)
