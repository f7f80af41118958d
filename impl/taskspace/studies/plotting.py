"""Create figures in the report's style."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def create_figure(
    row_count: int = 1,
    column_count: int = 1,
    *,
    size: tuple[float, float] = (7, 3.2),
    **subplot_options: Any,
) -> tuple["Figure", Any]:
    """Return a figure of `size` inches, and the axes that `Figure.subplots` returns."""
    from matplotlib.figure import Figure  # A slow import, deferred until a figure is needed.

    figure = Figure(figsize=size, layout="constrained")
    axes = figure.subplots(row_count, column_count, **subplot_options)
    for panel in figure.axes:
        panel.spines[["top", "right"]].set_visible(False)
    return figure, axes
