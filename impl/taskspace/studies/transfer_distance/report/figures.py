"""Figures of an experiment's records."""

from collections.abc import Mapping

import numpy as np
from matplotlib.figure import Figure

from taskspace.studies.formatting import format_list
from taskspace.studies.grouping import group_by_key
from taskspace.studies.plotting import create_figure
from taskspace.studies.transfer_distance.formatting import format_setting
from taskspace.studies.transfer_distance.grouping import (
    Records,
    group_lengths,
    group_records,
    stack_curves,
)
from taskspace.studies.transfer_distance.report.plots import plot_dots, plot_lines
from taskspace.studies.transfer_distance.report.tables import (
    OPTIMISER_NAMES,
    stack_optimiser_lengths,
)
from taskspace.studies.transfer_distance.rules.flow import compute_log_asymmetries
from taskspace.studies.transfer_distance.rules.loop import compute_detour_ratios


def plot_lengths(records: Records, *setting_names: str) -> Figure:
    """Plot a row of lengths for each combination of values of `setting_names`."""
    groups = group_lengths(records, *setting_names).items()
    return plot_dots({format_list(map(format_setting, key)): lengths for key, lengths in groups})


def plot_mixup_lengths(records: Records) -> Figure:
    """Plot a row of lengths for each pair and mixing, and for the uncoupled path."""
    groups = group_lengths(records, "pair", "method", "mixing").items()
    rows = {
        f"{format_setting(pair)}, {mixing if method == 'coupled' else method}": lengths
        for (pair, method, mixing), lengths in groups
    }
    return plot_dots(rows)


def plot_against_checkpoint_counts(
    records: Records, curve_names: Mapping[str, str], x_label: str, y_label: str
) -> Figure:
    """Draw the curves that `curve_names` gives for each legend entry, on logarithmic axes."""
    groups = {label: stack_curves(records, name) for label, name in curve_names.items()}
    counts = records[0].settings.checkpoint_counts
    return plot_lines(counts, groups, x_label, y_label, xscale="log", yscale="log")


def plot_stale_inputs(records: Records) -> Figure:
    """Plot the three `stale_input_values` of `released-script`."""
    labels = "both on one input", "inputs apart, as released", "inputs apart, weights frozen"
    values = stack_curves(records, "stale_input_values").T
    return plot_dots(dict(zip(labels, values, strict=True)), "the script's number")


def plot_mixture_inputs(records: Records) -> Figure:
    """Plot the three `lengths` of `augmented-mixture`."""
    labels = "on the images", "on new crops, as released", "on new crops, weights frozen"
    return plot_dots(dict(zip(labels, stack_curves(records, "lengths").T, strict=True)))


def plot_moved_mass(records: Records) -> Figure:
    """Plot the mass that each round's update moves, with the growing and the initial λ."""
    groups = {
        "growing λ": stack_curves(records, "moved_mass"),
        "the first λ": stack_curves(records, "moved_mass_at_first_weight"),
    }
    rounds = _get_round_numbers(records)
    return plot_lines(rounds, groups, "update after round", "share of the mass moved", ylim=(0, 1))


def plot_round_lengths(records: Records, setting_name: str) -> Figure:
    """Plot B against the round, with a color for each value of `setting_name`."""
    groups = {
        format_setting(value): stack_curves(group, "round_lengths")
        for (value,), group in group_records(records, setting_name).items()
    }
    return plot_lines(_get_round_numbers(records), groups, "round", "length B", ylim=(0, None))


def _get_round_numbers(records: Records) -> range:
    """Return the numbers of the rounds, from 1."""
    return range(1, len(records[0].curves["round_lengths"]) + 1)


def plot_detour_ratios(records: Records) -> Figure:
    """Plot `compute_detour_ratios` for each ordered triple of tasks."""
    rows = {format_setting(tasks): r for tasks, r in compute_detour_ratios(records).items()}
    return plot_dots(rows, "direct length over the detour's", reference=1)


def plot_optimiser_lengths(records: Records) -> Figure:
    """Plot each optimiser's length, divided by the minimum for the same problem."""
    lengths = stack_optimiser_lengths(records)
    ratios = dict(zip(OPTIMISER_NAMES, lengths.T / lengths.min(1), strict=True))
    return plot_dots(ratios, "length over the minimum")


def plot_asymmetry_against_kappa(records: Records) -> Figure:
    """Plot d(a, b) / d(b, a) against κ, with a line for each pair and seed."""
    asymmetries = compute_log_asymmetries(records).items()
    log_ratios = group_by_key((format_setting(pair), curve) for (pair, _), curve in asymmetries)
    groups = {label: np.exp(curves) for label, curves in log_ratios.items()}
    kappas = [kappa for (kappa,) in group_records(records, "kappa")]
    return plot_lines(kappas, groups, "κ", "length there over length back", xscale="log")


def plot_losses(records: Records) -> Figure:
    """Draw the training and held-out losses along the path, in a panel for each pair."""
    groups = group_records(records, "pair")
    figure, panels = create_figure(1, len(groups), sharey=True, squeeze=False)
    for axes, ((pair,), group) in zip(panels[0], groups.items(), strict=True):
        for color_index, split in enumerate(["training", "held_out"]):
            losses = stack_curves(group, f"{split}_loss").T
            lines = axes.plot(group[0].curves["tau"], losses, f"C{color_index}", linewidth=0.9)
            lines[0].set_label(split.replace("_", " "))
        axes.set(xlabel="τ", title=format_setting(pair))
    panels[0, 0].set(ylabel="loss in nats", ylim=(0, None))
    panels[0, 0].legend(frameon=False)
    return figure
