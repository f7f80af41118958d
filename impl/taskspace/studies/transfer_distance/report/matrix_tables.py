"""Tables of a comparison. `presets` is the result of `build_matrices`."""

from collections.abc import Sequence

import numpy as np

from taskspace.arrays import FloatArray
from taskspace.studies.formatting import TableRows, format_count, format_list, format_range
from taskspace.studies.matrix_entries import get_off_diagonal
from taskspace.studies.transfer_distance.formatting import format_correlation
from taskspace.studies.transfer_distance.matrices import (
    FINE_TUNING,
    DistanceMatrices,
    correlate_matrices,
    list_task_sets,
)
from taskspace.studies.transfer_distance.rules.orderings import compute_uncoupled_ratios


def tabulate_mantel_tests(presets: Sequence[DistanceMatrices]) -> TableRows:
    """Tabulate each arm's Mantel test and other correlations with fine-tuning."""
    rows = [["Preset", "Tasks", "Method", "r", "Exact p", "Spearman", "r for each seed"]]
    rows[0] += ["r with the repeat", "r within targets"]
    for matrices, name in list_task_sets(presets):
        repeat = matrices.average_seeds(name, "repeat")
        for arm in (arm for arm in matrices.arms if arm != FINE_TUNING):
            test = matrices.run_mantel_test(name, arm)
            with_repeat = correlate_matrices(matrices.average_seeds(name, arm), repeat)
            statistics = [
                format_correlation(test.r),
                f"{test.p:.2g}",
                format_correlation(matrices.run_mantel_test(name, arm, "spearman").r),
                format_list(map(format_correlation, matrices.correlate_by_seed(name, arm))),
                "" if arm == "repeat" else format_correlation(with_repeat),
                format_correlation(matrices.correlate_within_targets(name, arm)),
            ]
            rows.append([matrices.preset, name, arm, *statistics])
    return rows


def collect_correlations(presets: Sequence[DistanceMatrices]) -> dict[str, float]:
    """Return the defined correlations with fine-tuning, by their names in the report."""
    deciding, *secondary = presets
    values = {
        f"r of {arm}": deciding.run_mantel_test(deciding.largest_set, arm).r
        for arm in deciding.arms
        if arm != FINE_TUNING
    }
    for matrices, name in list_task_sets(secondary):
        r = matrices.run_mantel_test(name, "coupled").r
        values[f"r of coupled, {name}, {matrices.preset} preset"] = r
    return {name: r for name, r in values.items() if np.isfinite(r)}


def tabulate_printed_agreement(presets: Sequence[DistanceMatrices]) -> TableRows:
    """Tabulate the correlation of each printed matrix with ours under each preset."""
    correlations = [(matrices.preset, matrices.correlate_with_printed()) for matrices in presets]
    rows = [
        [format_list(key), preset, format_correlation(by_key[key])]
        for key in presets[0].printed
        for preset, by_key in correlations
        if key in by_key
    ]
    return [["Printed matrix", "Preset", "r with ours"], *rows]


def tabulate_variation(presets: Sequence[DistanceMatrices]) -> TableRows:
    """Tabulate each matrix's range and standard deviations, and its unconverged lengths.

    The column Target is the share of the variance that the target alone explains.
    """
    rows: TableRows = [["Preset", "Tasks", "Method", "Means", "Over pairs", "Over seeds"]]
    rows[0] += ["Target", "Not converged"]
    for matrices, name in list_task_sets(presets):
        for arm in matrices.arms:
            entries = list(map(get_off_diagonal, matrices.stack_seeds(name, arm)))
            values = np.ma.masked_invalid(entries)
            means = values.mean(0).compressed()
            matrix = np.ma.masked_invalid(matrices.average_seeds(name, arm))
            seed_deviation = np.sqrt(values.var(0, ddof=1).mean()) if len(values) > 1 else np.nan
            target_share = 1 - (matrix - matrix.mean(0)).var() / means.var() if means.var() else 0
            statistics = [
                format_range(means, ".3g"),
                f"{means.std():.2g}",
                f"{seed_deviation:.2g}",
                f"{target_share:.0%}",
                np.ma.count_masked(values),
            ]
            rows.append([matrices.preset, name, arm, *statistics])
    return rows


def tabulate_tasks(presets: Sequence[DistanceMatrices]) -> TableRows:
    """Tabulate each task's sizes and accuracies. For a task in two sets, the later set is used."""
    rows = {}
    for matrices, name in list_task_sets(presets):
        accuracies = matrices.average_accuracies(name).items()
        records = [record for arm in matrices.arms for record in matrices.list_records(name, arm)]
        for task in matrices.task_sets[name]:
            as_source = [record for record in records if record.settings.pair[0] == task]
            row = [matrices.preset, task, as_source[0].class_counts[0]]
            row.append(as_source[0].training_sizes[0])
            row.append(format_range((record.held_out_sizes[0] for record in as_source), "d"))
            for endpoint in 0, 1:
                values = [mean for key, (mean, _) in accuracies if key[:2] == (task, endpoint)]
                row.append(format_range(values, ".0%"))
            rows[matrices.preset, task] = row
    header = ["Preset", "Task", "Classes", "Training", "Test", "As source", "As target"]
    return [header, *rows.values()]


def tabulate_error_prediction(presets: Sequence[DistanceMatrices]) -> TableRows:
    """Tabulate each arm's correlation with the error after fine-tuning, and its median time."""
    rows = [["Preset", "Tasks", "Method", "r with the error after fine-tuning", "Seconds a pair"]]
    for matrices, name in list_task_sets(presets):
        for arm in (arm for arm in matrices.arms if arm != "repeat"):
            r = format_correlation(matrices.correlate_with_error(name, arm))
            times = [record.method_seconds for record in matrices.list_records(name, arm)]
            rows.append([matrices.preset, name, arm, r, f"{np.median(times):.2g}"])
    return rows


def collect_uncoupled_ratios(presets: Sequence[DistanceMatrices]) -> dict[str, FloatArray]:
    """Return `compute_uncoupled_ratios` by a label of the preset, the task set and the length."""
    return {
        f"{m.preset} preset, {name}, {length}": compute_uncoupled_ratios(m, name, length)
        for m, name in list_task_sets(presets)
        for length in "BA"
    }


def tabulate_uncoupled_ratios(presets: Sequence[DistanceMatrices]) -> TableRows:
    """Tabulate how often the uncoupled path is the longer, and the median ratio."""
    rows = [
        [label, format_count(ratios > 1), f"{np.median(ratios):.2f}"]
        for label, ratios in collect_uncoupled_ratios(presets).items()
    ]
    return [["Tasks and length", "Uncoupled is longer", "Median ratio"], *rows]
