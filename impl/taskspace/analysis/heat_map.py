"""Plot a matrix of distances between tasks."""

from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

_MAX_ANNOTATED_TASKS = 15
_MAX_LABEL_LENGTH = 40


def plot_heat_map(labels: Sequence[str], values: ArrayLike, *, title: str = "") -> Figure:
    """Plot a distance matrix as a heat map, annotated with its values for up to 15 tasks.

    Args:
        labels: The task names. A long name is truncated at its start.
        values: A square matrix, with sources as rows and targets as columns. A NaN is left blank.
        title: The title of the axes.

    Returns:
        A figure that is not registered with pyplot.

    >>> plot_heat_map(["a", "b"], [[0, 1], [2, 0]]).axes[0].get_ylabel()
    'source'
    """
    matrix, task_count = np.asarray(values, dtype=float), len(labels)
    tick_labels = [
        label if len(label) <= _MAX_LABEL_LENGTH else f"…{label[1 - _MAX_LABEL_LENGTH :]}"
        for label in labels
    ]
    height = min(2.5 + 0.5 * task_count + 0.07 * max(map(len, tick_labels)), 24)
    figure = Figure(figsize=(height + 1, height), layout="compressed")
    axes = figure.subplots()
    image = axes.imshow(matrix, cmap="viridis")
    figure.colorbar(image)
    axes.set_xticks(range(task_count), tick_labels, rotation=45, ha="right", parse_math=False)
    axes.set_yticks(range(task_count), tick_labels, parse_math=False)
    axes.set(xlabel="target", ylabel="source")
    axes.set_title(title, parse_math=False)
    if task_count <= _MAX_ANNOTATED_TASKS:
        for i, j in np.argwhere(np.isfinite(matrix)).tolist():
            colour = "black" if np.asarray(image.norm(matrix[i, j])) > 0.6 else "white"
            axes.text(j, i, f"{matrix[i, j]:.3g}", ha="center", va="center", color=colour, size=8)
    return figure
