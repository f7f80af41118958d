"""The figures that are specific to one or two claims."""

from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator

from taskspace.studies.plotting import create_figure
from taskspace.studies.subspace.formatting import LABELS, format_setting
from taskspace.studies.subspace.measurements import MetaTrainingRecord
from taskspace.studies.subspace.metrics import SubspaceMetrics
from taskspace.studies.subspace.networks import (
    TRAINED,
    UNTRAINED,
    Condition,
    Networks,
    group_networks,
)
from taskspace.studies.subspace.report.panels import (
    METHOD_STYLES,
    UNTRAINED_STYLE,
    add_method_legend,
    enumerate_leading,
)
from taskspace.studies.subspace.statistics import build_training_curve, compute_sine_gap

type _ValuesGetter = Callable[[SubspaceMetrics], Sequence[float]]

_MAX_PLOTTED_TASKS = 250
_TRAINING_CONDITIONS = {"trained": TRAINED, "untrained": UNTRAINED}


def plot_polar_embedding(network: MetaTrainingRecord) -> Figure:
    """Scatter the first two components, with the phase as color and the amplitude as size."""
    figure, grid = create_figure(1, 2, size=(8, 3.8))
    for axes, (title, condition) in zip(grid, _TRAINING_CONDITIONS.items(), strict=True):
        amplitude, phase, u, v = np.transpose(condition(network).polar_points[:_MAX_PLOTTED_TASKS])
        scatter = axes.scatter(u, v, 2 + 6 * amplitude, phase, cmap="hsv", vmin=0, vmax=2 * np.pi)
        axes.set(title=title, xlabel="component 1", ylabel="component 2", aspect="equal")
        axes.set(xticks=[], yticks=[])
    figure.colorbar(scatter, ax=grid, label="phase")
    return figure


def plot_sine_gaps(networks: Networks) -> Figure:
    """Plot the gap at N against N, with a line for each support size and seed."""
    figure, grid = create_figure(1, 2, sharey=True)
    for axes, (title, condition) in zip(grid, _TRAINING_CONDITIONS.items(), strict=True):
        for support_size, group, color in _group_with_colors(networks, "support_size"):
            for index, series in enumerate(group_networks(group, "seed").values()):
                sine_counts = [n.settings.sines for n in series]
                gaps = [compute_sine_gap(condition(n), n.settings) for n in series]
                label = None if index else support_size
                axes.semilogy(sine_counts, gaps, ".-", color=color, label=label)
        axes.set(title=title, xlabel="N", xticks=sine_counts)
    grid[0].set_ylabel("gap after component N")
    grid[1].legend(title="support points", frameon=False)
    return figure


def plot_spectra_by_class_count(networks: Networks) -> Figure:
    """Plot the mean spectrum and the mean Isomap error for each number of classes."""
    columns = _split_by_method(networks)
    figure, grid = create_figure(2, len(columns), size=(9, 5.2), sharex=True, sharey="row")
    for (upper, lower), (title, group, condition) in zip(grid.T, columns, strict=True):
        _draw_class_means(upper, group, condition, lambda metrics: metrics.spectrum[:15])
        _draw_class_means(lower, group, condition, lambda metrics: metrics.isomap.errors[:15])
        upper.set_title(title)
        lower.set(xlabel="component", xticks=[1, 5, 10, 15])
    grid[0, 0].set_ylabel("share of the variance")
    grid[1, 0].set_ylabel("Isomap's error")
    grid[0, -1].legend(title="classes", frameon=False)
    return figure


def plot_participation_by_width(networks: Networks) -> Figure:
    """Plot the participation ratio against the width, for each number of classes and seed."""
    columns = _split_by_method(networks)
    figure, grid = create_figure(1, len(columns), size=(9, 3.4), sharey=True)
    for axes, (title, group, condition) in zip(grid, columns, strict=True):
        for ways, subgroup, color in _group_with_colors(group, "ways"):
            for index, series in enumerate(group_networks(subgroup, "seed").values()):
                widths = [format_setting(n.settings.hidden_sizes) for n in series]
                ratios = [condition(n).participation for n in series]
                label = None if index else ways
                axes.semilogy(widths, ratios, ".-", color=color, linewidth=0.8, label=label)
        axes.set(title=title, xlabel="width")
    grid[0].set_ylabel("participation ratio")
    grid[0].set_yticks(ticks := [4, 8, 16, 32, 64], map(str, ticks))
    grid[0].yaxis.set_minor_locator(NullLocator())
    _add_side_legend(figure, "classes")
    return figure


def plot_layer_changes(networks: Networks) -> Figure:
    """Plot each layer's mean difference between tasks, for each number of classes."""
    columns = _split_by_method(networks)
    figure, grid = create_figure(1, len(columns), size=(9, 3.4), sharey=True)
    for axes, (title, group, condition) in zip(grid, columns, strict=True):
        _draw_class_means(axes, group, condition, lambda m: list(m.layer_change.layers.values()))
        axes.set(title=title, xlabel="layer", xticks=[1, 2, 3], yscale="log")
    grid[0].set_ylabel("mean absolute difference")
    _add_side_legend(figure, "classes")
    return figure


def plot_decoder_accuracy(networks: Networks) -> Figure:
    """Plot the decoder's accuracy against the embedding size, for each number of classes."""
    groups = group_networks(networks, "ways")
    figure, (grid,) = create_figure(1, len(groups), size=(9, 3), sharey=True, squeeze=False)
    for axes, ((ways,), group) in zip(grid, groups.items(), strict=True):
        for n in group:
            sizes = list(map(str, n.settings.embedding_sizes))
            trained_style = METHOD_STYLES[n.settings.method]
            for metrics, style in (n.untrained, UNTRAINED_STYLE), (n.trained, trained_style):
                axes.plot(sizes, 1 - np.array(metrics.reconstruction_errors), style, linewidth=0.8)
        axes.set(title=f"{ways} classes", xlabel="components", ylim=(0, 1.03))
    grid[0].set_ylabel("accuracy on new tasks")
    add_method_legend(figure, networks)
    return figure


def plot_isomap_errors_by_epoch(networks: Networks) -> Figure:
    """Plot Isomap's error curve at each measured epoch."""
    return _plot_by_epoch(networks, "Isomap's error", lambda m: m.isomap.errors, 100)


def plot_explained_variance_by_epoch(networks: Networks) -> Figure:
    """Plot the cumulative explained variance at each measured epoch."""
    return _plot_by_epoch(networks, "variance explained", lambda m: [*accumulate(m.spectrum)], 200)


def plot_training_curves(networks: Networks) -> Figure:
    """Plot each network's test accuracy and Isomap area against the epoch."""
    figure, (left, right) = create_figure(1, 2, size=(9, 3.2))
    for network in networks:
        epochs, dimension, accuracy = build_training_curve(network)
        style = METHOD_STYLES[network.settings.method]
        left.plot(epochs, accuracy, style, linewidth=0.8)
        right.plot(epochs, dimension, style, linewidth=0.8)
    left.set(xlabel="epoch", ylabel="test accuracy")
    right.set(xlabel="epoch", ylabel="area under Isomap's curve")
    add_method_legend(figure, networks, include_untrained=False)
    return figure


def _plot_by_epoch(
    networks: Networks, y_label: str, get_values: _ValuesGetter, max_length: int
) -> Figure:
    """Plot a panel for each data set and method, with the mean over the seeds at each epoch."""
    groups = group_networks(networks, "family", "method")
    figure, (grid,) = create_figure(1, len(groups), size=(9, 3.4), sharey=True, squeeze=False)
    for axes, (key, group) in zip(grid, groups.items(), strict=True):
        epochs = list(group[0].history)
        for epoch, color in zip(epochs, _sample_colors(len(epochs)), strict=True):
            curves = [get_values(n.history[epoch]) for n in group]
            mean = np.mean([curve[: min(map(len, curves))] for curve in curves], axis=0)
            style = "-" if epoch else "--"
            axes.plot(
                *enumerate_leading(mean.tolist(), max_length), style, color=color, label=epoch
            )
        axes.set(title=", ".join(map(format_setting, key)), xlabel="dimensions")
    grid[0].set_ylabel(y_label)
    _add_side_legend(figure, "epoch", column_count=1 + len(epochs) // 11)
    return figure


def _split_by_method(networks: Networks) -> list[tuple[str, Networks, Condition]]:
    """Return the title, networks and condition of a panel for each method, and one untrained."""
    groups = group_networks(networks, "method")
    trained = [(LABELS[method], group, TRAINED) for (method,), group in groups.items()]
    return [*trained, ("untrained", groups.popitem()[1], UNTRAINED)]


def _draw_class_means(
    axes: Axes, networks: Networks, condition: Condition, get_values: _ValuesGetter
) -> None:
    """Draw the mean for each number of classes, with bars from the minimum to the maximum."""
    for ways, group, color in _group_with_colors(networks, "ways"):
        values = np.array([get_values(condition(n)) for n in group])
        mean, x = values.mean(0), np.arange(values.shape[1]) + 1
        bars = abs(np.array([values.min(0), values.max(0)]) - mean)
        axes.errorbar(x, mean, bars, color=color, label=ways, linewidth=1, elinewidth=0.5)


def _group_with_colors(
    networks: Networks, setting_name: str
) -> Iterator[tuple[Any, Networks, Any]]:
    """Yield each value of the setting, its networks and its color."""
    groups = group_networks(networks, setting_name)
    for ((value,), group), color in zip(groups.items(), _sample_colors(len(groups)), strict=True):
        yield value, group, color


def _sample_colors(count: int) -> list[Any]:
    """Return `count` evenly spaced colors of the viridis colormap."""
    return list(colormaps["viridis"](np.linspace(0, 0.9, count)))


def _add_side_legend(figure: Figure, title: str, *, column_count: int = 1) -> None:
    """Add the legend of the last panel at the right of `figure`."""
    handles, labels = figure.axes[-1].get_legend_handles_labels()
    figure.legend(
        handles, labels, title=title, frameon=False, loc="outside right center", ncols=column_count
    )
