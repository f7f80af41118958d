"""An explorer of the printed matrices' correlation under every permutation of their tasks."""

from itertools import permutations

import numpy as np

from paperaudit.explorers import Axis, Explorer, Frame, Panel, Series
from taskspace.analysis.mantel import mantel
from taskspace.studies.formatting import format_decimal
from tests.claims.printed_figures.matrices import (
    COMPARISONS,
    format_matrix_name,
    load_comparison,
)
from tests.oracles.mantel import compute_null_distribution

_BIN_EDGES = np.linspace(-1, 1, 21)


def build_mantel_explorer(evidence):
    """Build the histogram of each null distribution, and check it against exact arithmetic."""
    names_by_label = {format_matrix_name(name): name for name in COMPARISONS}

    def build_frame(label, statistic):
        (x, y), method = (
            load_comparison(evidence, names_by_label[label]).matrices,
            statistic.lower(),
        )
        orders = permutations(range(len(x)))
        null = [mantel(x, y[np.ix_(order, order)], method=method).r for order in orders]
        numerators, denominator = compute_null_distribution(x, y, method)
        error = abs(np.array([value / denominator for value in numerators]) - null).max()
        evidence.at_most("Against exact arithmetic", error, 1e-12)
        frequencies = np.histogram(null, _BIN_EDGES)[0] / len(null)
        result = mantel(x, y, method=method)
        series = [
            Series.of("all relabellings", _BIN_EDGES.repeat(2), np.r_[0, frequencies.repeat(2), 0]),
            Series.of("the true labelling", [result.r] * 2, [0, 0.4]),
        ]
        readout = {
            "r": format_decimal(result.r),
            "As high or higher": f"{round(result.p * len(null))} of {len(null)}",
            "p": f"{result.p:.3f}",
        }
        return Frame(series=series, readout=readout)

    x_axis = Axis(label="correlation with fine-tuning", ticks=[-1, -0.5, 0, 0.5, 1])
    return Explorer.over(
        build_frame,
        {
            "Printed matrix": (list(names_by_label), "Figure 3, coupled"),
            "Correlation": (["Pearson", "Spearman"], "Pearson"),
        },
        id="mantel",
        title="The Mantel test's null distributions",
        caption="The test relabels one matrix's tasks in every possible way, and asks how often "
        "that correlates as well as the true labelling. Four tasks have only 24 relabellings.",
        panels=[Panel(x=x_axis, y=Axis(label="share", ticks=[0, 0.1, 0.2, 0.3, 0.4]))],
    )
