"""The rules on how well a distance matrix correlates with fine-tuning's."""

import numpy as np

from taskspace.arrays import FloatArray
from taskspace.experiments.study import RuleResult, RuleVerdict
from taskspace.studies.formatting import format_count, format_list
from taskspace.studies.transfer_distance.formatting import format_correlation
from taskspace.studies.transfer_distance.matrices import (
    FINE_TUNING,
    DistanceMatrices,
    correlate_matrices,
)
from taskspace.studies.transfer_distance.rules.accuracy_floors import describe_low_set_accuracy

_SIGNIFICANCE_LEVEL = 0.05


def list_baselines(matrices: DistanceMatrices) -> list[str]:
    """Return the arms that compete with the coupled distance."""
    return [arm for arm in matrices.arms if arm not in ("coupled", FINE_TUNING, "repeat")]


def _select_eligible_sets(
    matrices: DistanceMatrices, times_chance: float, min_ceiling: float
) -> tuple[list[str], str]:
    """Return the task sets that can decide, and sentences on why the others cannot.

    Args:
        times_chance: The floor on each task's mean held-out accuracy, as a multiple of chance.
        min_ceiling: The minimum r between fine-tuning and its repeat with other random numbers.
    """
    objections = {}
    for name in matrices.task_sets:
        objections[name] = describe_low_set_accuracy(matrices.select_set(name), times_chance)
        if any(np.isnan(matrices.run_mantel_test(name, arm).r) for arm in matrices.arms):
            objections[name] += f" A matrix of {name} is constant or has a gap."
        elif matrices.run_mantel_test(name, "repeat").r < min_ceiling:
            objections[name] += f" Fine-tuning repeats itself too poorly on {name} to decide."
    return [name for name, objection in objections.items() if not objection], "".join(
        objections.values()
    )


def decide_tracks_fine_tuning(
    matrices: DistanceMatrices,
    *,
    times_chance: float,
    min_ceiling: float,
    max_p: float,
    weak: float,
) -> RuleResult:
    """Decide whether the coupled distance correlates with fine-tuning's length.

    The largest task set decides, unless another eligible set contradicts it. See
    `_select_eligible_sets` for `times_chance` and `min_ceiling`.

    Args:
        max_p: The significance level of the Mantel test.
        weak: The claim is not reproduced only if the largest set's r is below this value.
    """
    tests = {name: matrices.run_mantel_test(name, "coupled") for name in matrices.task_sets}
    eligible, objections = _select_eligible_sets(matrices, times_chance, min_ceiling)
    reason = " ".join(
        f"{name}: $r$ = {format_correlation(test.r)}, $p$ = {test.p:.2g}, beside a ceiling of "
        f"{format_correlation(matrices.run_mantel_test(name, 'repeat').r)}."
        for name, test in tests.items()
    )
    verdict: RuleVerdict = "inconclusive"
    if matrices.largest_set in eligible:
        deciding_test = tests[matrices.largest_set]
        if deciding_test.p <= max_p and all(tests[name].r > 0 for name in eligible):
            verdict = "holds"
        elif deciding_test.r < weak and all(tests[name].p > max_p for name in eligible):
            verdict = "not-reproduced"
    return RuleResult(verdict, reason + objections)


def _resample_correlations(matrices: DistanceMatrices, set_name: str, arm: str) -> FloatArray:
    """Return r with fine-tuning: for the means, for each seed, and with each task left out."""
    x, y = matrices.average_seeds(set_name, arm), matrices.average_seeds(set_name, FINE_TUNING)
    leave_one_out = (
        correlate_matrices(x[np.ix_(is_included, is_included)], y[np.ix_(is_included, is_included)])
        for is_included in ~np.eye(len(x), dtype=bool)
    )
    by_seed = matrices.correlate_by_seed(set_name, arm)
    return np.array([correlate_matrices(x, y), *by_seed, *leave_one_out])


def decide_beats_baselines(
    matrices: DistanceMatrices, *, times_chance: float, min_ceiling: float
) -> RuleResult:
    """Decide whether the coupled distance correlates with fine-tuning better than its baselines.

    Its r must exceed every baseline's in every resample of the largest task set. See
    `_select_eligible_sets` for the thresholds.
    """
    arms = ["coupled", *list_baselines(matrices)]
    eligible, objections = _select_eligible_sets(matrices, times_chance, min_ceiling)
    correlations = {  # Each has the shape (arms, resamples).
        name: np.array([_resample_correlations(matrices, name, arm) for arm in arms])
        for name in matrices.task_sets
    }
    margins = {name: r[0] - r[1:] for name, r in correlations.items()}
    deciding_margins = margins[matrices.largest_set]
    means = zip(arms, correlations[matrices.largest_set][:, 0], strict=True)
    reason = (
        f"{matrices.largest_set}, $r$ with fine-tuning: "
        f"{format_list(f'{arm} {format_correlation(r)}' for arm, r in means)}. The coupled "
        f"distance is ahead in {format_count((deciding_margins > 0).all(0))} comparisons."
    )
    verdict: RuleVerdict = "inconclusive"
    if matrices.largest_set in eligible:
        if (deciding_margins > 0).all() and all(
            (margins[name][:, 0] > 0).all() for name in eligible
        ):
            verdict = "holds"
        elif (deciding_margins <= 0).all(1).any():
            verdict = "not-reproduced"
    return RuleResult(verdict, reason + objections)


def describe_printed_agreement(matrices: DistanceMatrices) -> str:
    """Return a sentence on the paper's fine-tuning matrices, or "" if they are not given."""
    correlations = matrices.correlate_with_printed().items()
    values = " and ".join(
        format_correlation(r) for (_, arm), r in correlations if arm == FINE_TUNING
    )
    return values and f"Our fine-tuning matrices correlate with the two printed ones at {values}."


def describe_error_prediction(matrices: DistanceMatrices) -> str:
    """Return a sentence on each arm's correlation with the error after fine-tuning."""
    name = matrices.largest_set
    correlations = format_list(
        f"{arm} {format_correlation(matrices.correlate_with_error(name, arm))}"
        for arm in ["coupled", *list_baselines(matrices)]
    )
    remark = f"As predictors of the error after fine-tuning they have: {correlations}."
    if matrices.run_mantel_test(name, "coupled").p > _SIGNIFICANCE_LEVEL:
        return f"A lead says little here: its own correlation could be chance. {remark}"
    return remark
