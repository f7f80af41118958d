"""Plot the PCA spectrum and Isomap's error curve."""

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from taskspace.analysis.components import ROUNDING_FLOOR
from taskspace.analysis.subspace import Subspace


def subspace_plot(subspace: Subspace, *, control: Subspace | None = None) -> Figure:
    """Plot the PCA spectrum, with a line at the estimated dimension, and Isomap's error curve.

    Args:
        subspace: The result of `analyse`.
        control: A second result, such as the untrained network's. It is drawn with dashed lines.

    Returns:
        A figure with two axes. It is not registered with pyplot; save it with `savefig`.

    >>> from taskspace.analysis.subspace import analyse
    >>> subspace_plot(analyse(np.outer(range(20), [1, 2, 3]))).get_suptitle()
    'Dimension 1'
    """
    figure = Figure(figsize=(8, 3.4), layout="constrained")
    pca_axes, isomap_axes = figure.subplots(1, 2)
    for result, style, label in (subspace, "C0.-", "adapted"), (control, "C1--", "control"):
        if result:
            errors = result.isomap.errors
            component_count = min(result.searched, max(len(errors), result.candidate)) + 1
            spectrum = np.maximum(result.spectrum[:component_count], ROUNDING_FLOOR)
            pca_axes.semilogy(np.arange(len(spectrum)) + 1, spectrum, style, label=label)
            isomap_axes.plot(np.arange(len(errors)) + 1, errors, style)
    dimension = subspace.dimension
    if dimension:
        pca_axes.axvline(dimension + 0.5, color="grey", linewidth=0.8)
    if control:
        pca_axes.legend(frameon=False)
    pca_axes.set(title="PCA", xlabel="component", ylabel="fraction of the variance")
    isomap_axes.set(
        title="Isomap", xlabel="dimensions", ylabel="relative error", ylim=(-0.05, 1.05)
    )
    for axes in pca_axes, isomap_axes:
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        axes.spines[["top", "right"]].set_visible(False)
    figure.suptitle(f"Dimension {dimension}" if dimension else "No clear dimension")
    return figure
