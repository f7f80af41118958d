"""The rules on the behaviour of the released script."""

import math
from typing import Unpack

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
from taskspace.studies.transfer_distance.rules.questions import compute_self_ratios
from taskspace.studies.transfer_distance.rules.thresholds import (
    compute_fold_change,
    get_checkpoint_index,
)


def decide_presets_differ(
    records: Records, *, min_ratio: float, **thresholds: Unpack[PathThresholds]
) -> RuleResult:
    """Decide whether the script's and the paper's lengths differ by more than `min_ratio`."""
    cases = group_lengths(records, "pair", "seed").values()
    ratios = [released / paper for released, paper in cases]
    votes = [compute_fold_change(ratio) > min_ratio for ratio in ratios]
    reason = (
        f"They differ in {format_count(votes)} cases: the script's length is "
        f"{format_range(ratios)} of the paper's."
    )
    return decide_by_path_vote(records, votes, reason, thresholds)


def decide_script_scale(
    records: Records,
    *,
    max_error: float,
    min_ratio: float,
    fewer: float,
    more: float,
    **thresholds: Unpack[PathThresholds],
) -> RuleResult:
    """Decide whether the script's value is B / (K √2), and so depends on K.

    Args:
        max_error: The maximum relative error of that formula at any K.
        min_ratio: The factor by which the values at `fewer` and `more` checkpoints must differ.
    """
    values, counts = stack_curves(records, "script_values"), records[0].settings.checkpoint_counts
    errors = abs(values / (stack_curves(records, "lengths") / counts / math.sqrt(2)) - 1).max(1)
    ratios = values[:, get_checkpoint_index(records[0], "fewer", fewer)]
    ratios = ratios / values[:, get_checkpoint_index(records[0], "more", more)]
    votes = [
        error <= max_error and compute_fold_change(ratio) > min_ratio
        for error, ratio in zip(errors, ratios, strict=True)
    ]
    reason = (
        f"Both parts hold on {format_count(votes)} paths. At $K = {fewer:.0f}$ the number is "
        f"{format_range(ratios)} times that at $K = {more:.0f}$. It falls more slowly than $1/K$ "
        "where $B$ grows with $K$."
    )
    return decide_by_path_vote(records, votes, reason, thresholds)


def decide_plan_freezes(
    records: Records, *, max_share: float, min_free: float, **thresholds: Unpack[PathThresholds]
) -> RuleResult:
    """Decide whether the growth of λ, rather than convergence, stops the plan from changing.

    Args:
        max_share: The maximum mass that the last update moves, as a share of the mass that it would
            move with the initial λ.
        min_free: The minimum mass that it would move with the initial λ.
    """
    # The script never uses the update after the last round.
    moved_mass = stack_curves(records, "moved_mass")[:, -2]
    moved_mass_at_first_weight = stack_curves(records, "moved_mass_at_first_weight")[:, -2]
    votes = (moved_mass <= max_share * moved_mass_at_first_weight) & (
        moved_mass_at_first_weight >= min_free
    )
    reason = (
        f"The plan is held back in {format_count(votes)} runs: the last update moves "
        f"{format_range(moved_mass, '.0%')} of the mass, and would move "
        f"{format_range(moved_mass_at_first_weight, '.0%')} with the first $\\lambda$."
    )
    return decide_by_path_vote(records, votes, reason, thresholds)


def decide_stale_tau(
    records: Records, *, min_ratio: float, **thresholds: Unpack[PathThresholds]
) -> RuleResult:
    """Decide whether the stale τ multiplies the script's value by at least `min_ratio`."""
    same_input, stale_input, frozen = stack_curves(records, "stale_input_values").T
    ratios = stale_input / same_input
    votes = ratios >= min_ratio
    reason = (
        f"It adds to the number on {format_count(votes)} paths; the change is "
        f"{format_range(ratios - 1, '+.1%')}. With the weights still, the inputs' motion alone "
        f"gives {format_range(frozen / same_input, '.0%')} of the number."
    )
    return decide_by_path_vote(records, votes, reason, thresholds)


def decide_mixture_inputs(
    records: Records, *, min_share: float, **thresholds: Unpack[PathThresholds]
) -> RuleResult:
    """Decide whether new crops add at least `min_share` to the length, even with frozen weights."""
    plain, cropped, frozen = stack_curves(records, "lengths").T
    votes = (cropped >= (1 + min_share) * plain) & (frozen >= min_share * plain)
    reason = (
        f"Crops and flips add length on {format_count(votes)} paths: they multiply it by "
        f"{format_range(cropped / plain, '.1f')}, and give {format_range(frozen / plain, '.1f')} "
        "times the true length with no learning at all."
    )
    return decide_by_path_vote(records, votes, reason, thresholds)


def decide_union_head(
    records: Records, *, min_share: float, max_control: float, **thresholds: Unpack[PathThresholds]
) -> RuleResult:
    """Decide whether separate outputs make `compute_self_ratios` at least `min_share`.

    The paths with shared outputs are the control. For the claim to hold, their ratio must be at
    most `max_control` times that with separate outputs.
    """
    separate, shared, *_ = group_records(records, "preset", "head").values()
    ratios, control = compute_self_ratios(separate), compute_self_ratios(shared)
    votes = ratios >= min_share
    reason = (
        f"With {format_count(votes)} seeds a task is about as far from itself: "
        f"{format_range(ratios)} times as far as from the other. With shared outputs that is "
        f"{format_range(control)}."
    )
    decision = decide_by_path_vote(separate + shared, votes, reason, thresholds)
    if decision.verdict == "holds" and (control > max_control * ratios).any():
        return RuleResult("inconclusive", f"{reason} So the outputs are not shown to be the cause.")
    return decision
