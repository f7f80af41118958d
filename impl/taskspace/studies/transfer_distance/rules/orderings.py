"""The rules on which of two entries of the distance matrices is the larger."""

from itertools import combinations
from typing import Unpack

import numpy as np

from taskspace.arrays import FloatArray
from taskspace.experiments.study import RuleResult
from taskspace.studies.formatting import format_count, format_range
from taskspace.studies.transfer_distance.matrices import DistanceMatrices
from taskspace.studies.transfer_distance.measurements import TransferRecord
from taskspace.studies.transfer_distance.rules.accuracy_floors import (
    MatrixThresholds,
    decide_by_matrix_vote,
)

SUBSET_TASKS = "Figure 2"
"""Its tasks are a control, a whole data set, and then subsets of that data set."""
CONTROL_INDEX, SUPERSET_INDEX, FIRST_SUBSET_INDEX = range(3)
UNCOUPLED_TASKS = "Figure 3"


def _select_finite(values: FloatArray) -> FloatArray:
    """Return the finite entries of `values` as a flat array."""
    return values[np.isfinite(values)]


def compute_uncoupled_ratios(
    matrices: DistanceMatrices, set_name: str, length_name: str
) -> FloatArray:
    """Return uncoupled / coupled length for each converged pair and seed.

    Args:
        length_name: "A" or "B".
    """

    def get_length(record: TransferRecord) -> float:
        return record.curves[f"length_{length_name.lower()}"][-1]

    uncoupled = matrices.stack_seeds(set_name, "uncoupled", get_length)
    return _select_finite(uncoupled / matrices.stack_seeds(set_name, "coupled", get_length))


def decide_uncoupled_longer(
    matrices: DistanceMatrices, **thresholds: Unpack[MatrixThresholds]
) -> RuleResult:
    """Decide whether the uncoupled path is longer than the coupled one, by B."""
    b_ratios, a_ratios = (
        compute_uncoupled_ratios(matrices, UNCOUPLED_TASKS, name) for name in "BA"
    )
    votes = b_ratios > 1
    reason = (
        f"By $B$ the uncoupled path is the longer in {format_count(votes)} cases: it is "
        f"{format_range(b_ratios)} times the coupled one. By the Riemannian length $A$ it is "
        f"the longer in {(a_ratios > 1).sum()}, at {format_range(a_ratios)}."
    )
    return decide_by_matrix_vote(matrices.select_set(UNCOUPLED_TASKS), votes, reason, thresholds)


def compute_subset_ratios(matrices: DistanceMatrices, arm: str, task_index: int) -> FloatArray:
    """Return [seed, subset]: d(task, subset) / d(subset, task), for the task at `task_index`."""
    lengths, subsets = matrices.stack_seeds(SUBSET_TASKS, arm), slice(FIRST_SUBSET_INDEX, None)
    with np.errstate(divide="ignore", invalid="ignore"):  # Fine-tuning's length can be 0.
        return lengths[:, task_index, subsets] / lengths[:, subsets, task_index]


def decide_subset_shorter(
    matrices: DistanceMatrices, **thresholds: Unpack[MatrixThresholds]
) -> RuleResult:
    """Decide whether the distance from a data set to its subset is less than the reverse."""
    ratios = _select_finite(compute_subset_ratios(matrices, "coupled", SUPERSET_INDEX))
    control = _select_finite(compute_subset_ratios(matrices, "coupled", CONTROL_INDEX))
    votes = ratios < 1
    reason = (
        f"The way to the subset is the shorter in {format_count(votes)} cases: it is "
        f"{format_range(ratios)} times the way back. From ten classes that do not contain "
        f"the subset it is the shorter in {format_count(control < 1)}, at "
        f"{format_range(control)}."
    )
    return decide_by_matrix_vote(matrices.select_set(SUBSET_TASKS), votes, reason, thresholds)


def compute_asymmetries(matrices: DistanceMatrices, arm: str) -> FloatArray:
    """Return [pair, seed]: d(a, b) − d(b, a), for each unordered pair of any task set."""
    differences = {}
    for name, tasks in matrices.task_sets.items():
        values = matrices.stack_seeds(name, arm)
        for i, j in combinations(range(len(tasks)), 2):
            differences[tasks[i], tasks[j]] = values[:, i, j] - values[:, j, i]
    return np.array([*differences.values()])


def decide_vae_agrees(
    matrices: DistanceMatrices, *, min_clear: float, **thresholds: Unpack[MatrixThresholds]
) -> RuleResult:
    """Decide whether the asymmetries of the coupled distance and the VAE have the same sign.

    A pair votes if, under each method, its asymmetry has one sign for all seeds. The verdict is
    inconclusive if fewer than `min_clear` pairs vote.
    """
    signs = np.sign([compute_asymmetries(matrices, arm) for arm in ("coupled", "VAE")])
    is_clear = (abs(signs.sum(2)) == len(matrices.seeds)).all(0)
    votes = (signs[0] == signs[1])[is_clear, 0]
    reason = (
        f"Both have a clear direction in {format_count(is_clear)} pairs, and it is the same in "
        f"{votes.sum()} of those."
    )
    records = (r for name in matrices.task_sets for r in matrices.list_records(name, "VAE"))
    if any(r.curves["baseline_loss"][-1] >= r.curves["independent_pixel_loss"][0] for r in records):
        return RuleResult(
            "inconclusive", f"{reason} But a VAE does no better than independent pixels."
        )
    if is_clear.sum() < min_clear:
        return RuleResult("inconclusive", f"{reason} That is too few.")
    return decide_by_matrix_vote(matrices, votes, reason, thresholds)
