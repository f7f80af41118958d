"""Figures with a panel for each group of networks, and a line for each network."""

from collections.abc import Callable, Sequence
from itertools import accumulate
from typing import NamedTuple

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from taskspace.studies.plotting import create_figure
from taskspace.studies.subspace.formatting import LABELS, format_setting
from taskspace.studies.subspace.metrics import SubspaceMetrics
from taskspace.studies.subspace.networks import Networks, group_networks
from taskspace.studies.subspace.settings import SubspaceSettings
from taskspace.studies.subspace.statistics import get_sine_count

METHOD_STYLES = {"maml": "C0.-", "meta-curvature": "C2x-"}
UNTRAINED_STYLE = "C1--"

type Curve = tuple[Sequence[float], Sequence[float]]
"""The x values and the y values of a line."""


class PanelRow(NamedTuple):
    """One row of panels: its y axis, and the x and y values of a network's line."""

    y_label: str
    y_scale: str
    get_curve: Callable[[SubspaceMetrics, SubspaceSettings], Curve]


def enumerate_leading(values: Sequence[float], count: int = 10) -> Curve:
    """Return the indices from 1, and the values, of the first `count` of `values`."""
    return range(1, len(values[:count]) + 1), values[:count]


SPECTRUM = PanelRow("share of the variance", "log", lambda m, _: enumerate_leading(m.spectrum))
CUMULATIVE_SPECTRUM = PanelRow(
    "running total", "linear", lambda m, _: enumerate_leading(list(accumulate(m.spectrum)))
)
ISOMAP_ERROR = PanelRow("Isomap's error", "linear", lambda m, _: enumerate_leading(m.isomap.errors))
RECONSTRUCTION_ERROR = PanelRow(
    "error in the amplitudes", "log", lambda m, s: (s.embedding_sizes, m.reconstruction_errors)
)
PROJECTION_ERROR = PanelRow(
    "relative error", "log", lambda m, s: (s.embedding_sizes, m.projection_errors)
)


def plot_panels(
    networks: Networks, group_by: Sequence[str], *rows: PanelRow, x_label: str
) -> Figure:
    """Plot a column for each group. A vertical line marks the number of free amplitudes."""
    groups = group_networks(networks, *group_by)
    size = 9, 0.7 + 2.1 * len(rows)
    figure, grid = create_figure(
        len(rows), len(groups), size=size, sharex=True, sharey="row", squeeze=False
    )
    for column, (key, group) in zip(grid.T, groups.items(), strict=True):
        settings = group[0].settings
        free_count = get_sine_count(settings) / (2 if settings.tie else 1)
        for axes, row in zip(column, rows, strict=True):
            _draw_networks(axes, group, row)
            axes.set(yscale=row.y_scale, ylabel=row.y_label)
            axes.axvline(free_count, color="grey", linewidth=0.8, zorder=0)
            axes.set_xlabel(x_label)
            axes.label_outer()
        title_parts = (
            f"{LABELS[name]} = {value}" if isinstance(value, int) else format_setting(value)
            for name, value in zip(group_by, key, strict=True)
        )
        column[0].set_title(", ".join(title_parts))
    add_method_legend(figure, networks)
    return figure


def _draw_networks(axes: Axes, networks: Networks, row: PanelRow) -> None:
    """Draw the curve of `row` for each network, untrained and trained."""
    # The untrained methods are identical, so only one of them is drawn.
    for n in group_networks(networks, "method").popitem()[1]:
        axes.plot(*row.get_curve(n.untrained, n.settings), UNTRAINED_STYLE, linewidth=0.8)
    for n in networks:
        style = METHOD_STYLES[n.settings.method]
        axes.plot(*row.get_curve(n.trained, n.settings), style, linewidth=0.8, markersize=3)
    axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))


def add_method_legend(
    figure: Figure, networks: Networks, *, include_untrained: bool = True
) -> None:
    """Add a legend with the line style of each method that `networks` use."""
    styles = {LABELS[m]: METHOD_STYLES[m] for (m,) in group_networks(networks, "method")}
    styles |= {"untrained": UNTRAINED_STYLE} if include_untrained else {}
    lines = [
        Line2D([], [], color=s[:2], marker=s[2:].strip("-"), linestyle="--" if "--" in s else "-")
        for s in styles.values()
    ]
    figure.legend(lines, list(styles), loc="outside upper right", ncols=3, frameon=False)
