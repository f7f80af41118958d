"""The two kinds of plot that most of the figures use."""

from collections.abc import Mapping, Sequence
from typing import Any

from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator

from taskspace.arrays import FloatArray
from taskspace.studies.plotting import create_figure


def plot_dots(
    groups: Mapping[str, FloatArray], x_label: str = "length B", *, reference: float | None = None
) -> Figure:
    """Draw a row of dots for each named group of values, and a vertical line at `reference`."""
    figure, axes = create_figure(size=(7, 0.9 + 0.33 * len(groups)))
    for row, values in enumerate(groups.values()):
        axes.plot(values, [row] * len(values), "C0o", alpha=0.6, clip_on=False)
    if reference is not None:
        axes.axvline(reference, color="grey", linewidth=0.8)
    axes.set_yticks(range(len(groups)), list(groups))
    axes.set(xlabel=x_label, xlim=(0, None), ylim=(len(groups) - 0.5, -0.5))
    axes.grid(axis="y", linewidth=0.3)
    return figure


def plot_lines(
    x: Sequence[float],
    groups: Mapping[str, FloatArray],
    x_label: str,
    y_label: str,
    **axes_options: Any,
) -> Figure:
    """Draw each named group of curves in one color. A group has the shape (curves, len(x))."""
    figure, axes = create_figure()
    for color_index, (name, curves) in enumerate(groups.items()):
        axes.plot(x, curves.T, f"C{color_index}.-", linewidth=0.9)[0].set_label(name)
    axes.set(xlabel=x_label, ylabel=y_label, **axes_options)
    axes.set_xticks(x, [f"{value:,.0f}" for value in x])
    axes.xaxis.set_minor_locator(NullLocator())
    if len(groups) > 1:
        figure.legend(frameon=False, loc="outside right upper")
    return figure
