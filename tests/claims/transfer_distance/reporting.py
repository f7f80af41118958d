"""The evidence that several checks report. `presets` is the result of `read_matrices`."""

from taskspace.studies.transfer_distance.matrices import FINE_TUNING, list_task_sets
from taskspace.studies.transfer_distance.report import figures, matrix_tables, tables
from tests.oracles.mantel import compute_exact_mantel

_MAX_BRUTE_FORCE_TASKS = 6


def report_lengths(experiment, records, caption, *setting_names):
    """Report a figure with `caption`, and a table, of the lengths grouped by `setting_names`."""
    experiment.add_figure(caption, figures.plot_lengths(records, *setting_names))
    experiment.add_table(
        "The same, with the networks' accuracy.", tables.tabulate_lengths(records, *setting_names)
    )


def report_mantel_tests(evidence, experiment, presets):
    """Report the Mantel tests, after checking those of small task sets in exact arithmetic."""
    for matrices, name in list_task_sets(presets):
        if len(matrices.task_sets[name]) > _MAX_BRUTE_FORCE_TASKS:
            continue
        for arm in matrices.arms:
            if (test := matrices.run_mantel_test(name, arm)).exact:
                r, p = compute_exact_mantel(
                    matrices.average_seeds(name, arm), matrices.average_seeds(name, FINE_TUNING)
                )
                evidence.at_most("Against brute force", abs(test.r - r) + abs(test.p - p), 1e-9)
    for name, r in matrix_tables.collect_correlations(presets).items():
        experiment.add_value(name, r)
    experiment.add_table(
        "Mantel tests against fine-tuning, on the means over the seeds. The repeat is the "
        "ceiling. Within targets, each target's mean is first taken off both matrices.",
        matrix_tables.tabulate_mantel_tests(presets),
    )


def report_setup(experiment, presets):
    """Report the variation within each matrix, and the tasks with their accuracies."""
    experiment.add_table(
        "The range of each matrix, its standard deviations, the share of its variance that the "
        "target alone explains, and how many of its lengths did not converge.",
        matrix_tables.tabulate_variation(presets),
    )
    experiment.add_table(
        "The tasks, and the networks' mean held-out accuracy under each method.",
        matrix_tables.tabulate_tasks(presets),
    )
