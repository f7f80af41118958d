"""Figures of a comparison. `presets` is the result of `build_matrices`."""

from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure

from taskspace.studies.matrix_entries import get_off_diagonal
from taskspace.studies.plotting import create_figure
from taskspace.studies.transfer_distance.formatting import format_setting, shorten_task_name
from taskspace.studies.transfer_distance.matrices import FINE_TUNING, DistanceMatrices
from taskspace.studies.transfer_distance.report.matrix_tables import collect_uncoupled_ratios
from taskspace.studies.transfer_distance.report.plots import plot_dots
from taskspace.studies.transfer_distance.rules import orderings


def plot_heat_maps(matrices: DistanceMatrices, set_name: str, arms: Sequence[str]) -> Figure:
    """Draw each arm's mean over the seeds. A row is the source."""
    labels = list(map(shorten_task_name, matrices.task_sets[set_name]))
    size = 1.2 + len(arms) * (0.3 + 0.36 * len(labels)), 1.5 + 0.3 * len(labels)
    figure, panels = create_figure(1, len(arms), size=size, sharey=True)
    for axes, arm in zip(np.atleast_1d(panels), arms, strict=True):
        values = matrices.average_seeds(set_name, arm)
        image = axes.pcolormesh(values, cmap="Blues")
        for i, j in np.argwhere(np.isfinite(values)):
            color = "white" if image.norm(values[i, j]) > 0.6 else "black"
            text = f"{values[i, j]:#.2g}".rstrip(".").replace("-", "−")
            axes.text(j + 0.5, i + 0.5, text, ha="center", va="center", color=color, size=7)
        tick_positions = np.arange(len(labels)) + 0.5
        axes.set_xticks(tick_positions, labels, rotation=45, ha="right", size=8)
        axes.set_yticks(tick_positions, labels, size=8)
        axes.set_title(arm, size=10)
        axes.set(ylim=(len(labels), 0))
    return figure


def plot_against_fine_tuning(matrices: DistanceMatrices, arms: Sequence[str]) -> Figure:
    """Draw a panel for each arm, with a dot for each ordered pair of the largest task set."""
    figure, panels = create_figure(1, len(arms), size=(min(3.6 * len(arms), 8), 2.8), sharey=True)
    y = get_off_diagonal(matrices.average_seeds(matrices.largest_set, FINE_TUNING))
    for axes, arm in zip(np.atleast_1d(panels), arms, strict=True):
        x = get_off_diagonal(matrices.average_seeds(matrices.largest_set, arm))
        axes.plot(x, y, "C0o", alpha=0.5, ms=4)
        axes.set_xlabel(arm)
    figure.axes[0].set_ylabel(FINE_TUNING)
    return figure


def plot_uncoupled_ratios(presets: Sequence[DistanceMatrices]) -> Figure:
    """Plot a row of dots for each entry of `collect_uncoupled_ratios`."""
    return plot_dots(collect_uncoupled_ratios(presets), "uncoupled over coupled", reference=1)


def plot_subset_ratios(presets: Sequence[DistanceMatrices]) -> Figure:
    """Plot `compute_subset_ratios` for the coupled distance, its control and fine-tuning."""
    cases = [
        ("coupled", orderings.SUPERSET_INDEX),
        ("coupled", orderings.CONTROL_INDEX),
        (FINE_TUNING, orderings.SUPERSET_INDEX),
    ]
    rows = {}
    for matrices in presets:
        tasks = matrices.task_sets[orderings.SUBSET_TASKS]
        for arm, index in cases:
            ratios = orderings.compute_subset_ratios(matrices, arm, index).T
            for subset, values in zip(tasks[orderings.FIRST_SUBSET_INDEX :], ratios, strict=True):
                rows[f"{matrices.preset}, {arm}: {format_setting((tasks[index], subset))}"] = values
    return plot_dots(rows, "length there over length back", reference=1)


def plot_vae_asymmetries(matrices: DistanceMatrices) -> Figure:
    """Plot the VAE's asymmetry against the coupled distance's, with the range over the seeds."""
    x, y = (orderings.compute_asymmetries(matrices, arm) for arm in ("coupled", "VAE"))
    figure, axes = create_figure()
    axes.errorbar(x.mean(1), y.mean(1), np.ptp(y, 1) / 2, np.ptp(x, 1) / 2, "o", ms=4, lw=0.8)
    axes.axhline(color="grey", lw=0.5)
    axes.axvline(color="grey", lw=0.5)
    axes.set(xlabel="coupled: there less back", ylabel="VAE: there less back")
    return figure
