"""The report's interactive figure for Theorem 6, with and without the sample size."""

import numpy as np

from paperaudit.explorers import Axis, Explorer, Frame, Panel, Series
from taskspace.bounds import ChernoffBound


def build_theorem6_explorer(evidence):
    """Build the explorer that compares the printed tail bound with the bound that depends on N."""

    def build_frame(checkpoint_count, sample_size, complexity):
        series, readout = [], {}
        for name, n in ("as printed", 1), ("with N", sample_size):
            bound = ChernoffBound(checkpoints=checkpoint_count, samples=n, complexity=complexity)
            gaps = np.r_[0, np.linspace(2 * complexity, bound.certified_gap(1e-5), 20)]
            tails = np.array([bound.compute_tail(gap) for gap in gaps])
            expected = np.exp(-2 * n * checkpoint_count * (gaps - 2 * complexity).clip(0) ** 2)
            evidence.at_most("Against the closed form", abs(tails / expected - 1).max(), 1e-9)
            series += [Series.of(name, gaps, tails)]
            readout[f"Gap at 95%, {name}"] = f"{bound.certified_gap(0.05):.3f}"
        return Frame(series=[*series, Series.of("", [0, 1], [0.05, 0.05])], readout=readout)

    x_axis = Axis(label="mean generalisation gap ε", ticks=[0, 0.25, 0.5, 0.75, 1])
    y_axis = Axis(
        label="chance of a larger gap, at most", ticks=[1e-4, 1e-3, 0.01, 0.1, 1], log=True
    )
    return Explorer.over(
        build_frame,
        {
            "Checkpoints K": ([5, 10, 20, 100], 20),
            "Samples N": ([1, 10, 100, 1000, 10_000], 100),
            "Complexity R": ([0, 0.05, 0.1], 0),
        },
        id="theorem6",
        title="Theorem 6 with and without N",
        caption="For a loss between 0 and 1. At a given complexity the printed bound does not "
        "improve with more samples; McDiarmid's inequality gives one that does. The "
        "grey line is a chance of 5%.",
        panels=[Panel(x=x_axis, y=y_axis)],
    )
