"""The report's interactive plot of spectra. The check that reports it tests those spectra."""

from paperaudit.explorers import Axis, Explorer, Frame, Panel, Series
from taskspace.studies.subspace.formatting import format_dimension
from taskspace.studies.subspace.networks import group_networks
from taskspace.studies.subspace.report.panels import enumerate_leading

_FIELD_SUFFIXES = {"fresh for each task": "", "the same for all tasks": "_fixed_support"}


def build_spectrum_explorer(networks):
    """Return an explorer of the spectrum, by sine count, seed and kind of support inputs."""
    networks_by_case = group_networks(networks, "sines", "seed")
    sine_counts, seeds = (
        list(dict.fromkeys(values)) for values in zip(*networks_by_case, strict=True)
    )

    def draw_frame(sines, seed, inputs):
        (network,), readout = networks_by_case[sines, seed], {}
        series = [Series.of("", [sines + 0.5] * 2, [1e-6, 1])]
        for name in "trained", "untrained":
            metrics = getattr(network, name + _FIELD_SUFFIXES[inputs])
            series += [Series.of(name, *enumerate_leading(metrics.spectrum, 12))]
            readout[f"Largest gap, {name}"] = f"after {format_dimension(metrics)}"
        return Frame(series=series, readout=readout)

    y = Axis(label="share of the variance", ticks=[1e-6, 1e-4, 0.01, 1], log=True)
    return Explorer.over(
        draw_frame,
        {
            "Sines N": (sine_counts, sine_counts[len(sine_counts) // 2]),
            "Seed": (seeds, seeds[0]),
            "Support inputs": (list(_FIELD_SUFFIXES), "fresh for each task"),
        },
        id="sine-spectrum",
        title="The sine spectrum, trained and untrained",
        caption="Principal components of the weights after adapting to sums of $N$ sines. The "
        "paper expects a drop after $N$, at the grey line. With the same inputs for all tasks an "
        "untrained network has it too. A question mark says that the gap is not clear.",
        panels=[Panel(x=Axis(label="component", ticks=[1, 2, 4, 6, 8, 10, 12]), y=y)],
    )
