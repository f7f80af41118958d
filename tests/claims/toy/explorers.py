"""Interactive figures of the toy: the two interpolations, and the learning speed κ."""

import numpy as np
from scipy.special import expit
from scipy.stats import norm

from paperaudit.explorers import Axis, Explorer, Frame, Panel, Series
from taskspace.toy import GaussianTask, compute_minimiser, minimiser_lengths
from taskspace.toy.flow import gradient_flow
from taskspace.toy.tasks import interpolate_tasks
from tests.claims.toy.task_pairs import INTERPOLATIONS
from tests.oracles import toy as oracle
from tests.oracles.flow import ReferenceFlow


def build_interpolation_explorer(evidence):
    """Build the figure that compares displacement with the mixture, and check its values."""
    source, shifts, x = GaussianTask((-2, 2)), [1, 2, 4, 8, 12], np.linspace(-6, 18, 73)
    rule = oracle.build_trapezoid_rule(801)
    lengths = {
        shift: [minimiser_lengths(source, source.shift_means(shift), i) for i in INTERPOLATIONS]
        for shift in shifts
    }
    for shift, (displacement, _) in lengths.items():
        error = abs(displacement.b / (2 * shift / np.e**2) - 1)
        evidence.at_most("B against its closed form", error, 1e-7)

    def build_frame(shift, tau):
        series = []
        for interpolation in INTERPOLATIONS:
            problem = source, source.shift_means(shift), interpolation
            task = interpolate_tasks(*problem, 1 - tau, tau)
            classifier = compute_minimiser(*problem, tau)
            expected = oracle.compute_minimiser(*problem, tau, rule)
            evidence.at_most("Weights against the oracle", abs(classifier - expected).max(), 1e-5)
            density = norm.pdf(x[:, None], task.mean, task.sd) @ task.mass
            prediction = expit(np.polyval(classifier, x))
            series += [Series.of(interpolation, x, density.round(4))]
            series += [Series.of(interpolation, x, prediction.round(3), panel=1)]
        displacement, mixture = lengths[shift]
        readout = {
            "B, displacement": f"{displacement.b:.3f}",
            "B, mixture": f"{mixture.b:.3f}",
            "Mixture's B, relative": f"{mixture.b / displacement.b:.2f}×",
            "Mixture's A, relative": f"{mixture.a / displacement.a:.2f}×",
        }
        return Frame(series=series, readout=readout)

    input_axis = Axis(label="input", ticks=[-6, 0, 6, 12, 18])
    return Explorer.over(
        build_frame,
        {"Shift of the task": (shifts, 8), "Time τ": ([0, 0.05, 0.25, 0.5, 0.75, 0.95, 1], 0.5)},
        id="two-ways",
        title="Displacement against mixture",
        caption="Two Gaussian classes are shifted. Displacement translates them; the mixture moves "
        "weight from the source to the target. Remark 1 expects the optimal classifier to have a "
        "longer path under the mixture. $B$ is the whole path's length by Definition 2, and $A$ "
        "its Riemannian length; a ratio under 1 contradicts the remark.",
        panels=[
            Panel(x=input_axis, y=Axis(label="density of the inputs", ticks=[0, 0.1, 0.2, 0.3])),
            Panel(x=input_axis, y=Axis(label="best classifier's prediction", ticks=[0, 0.5, 1])),
        ],
    )


def build_learning_speed_explorer(evidence, pair):
    """Build the figure of the gradient flow in both directions of `pair`, and check its values."""
    kappas, times = [1, 3, 10, 30, 100, 300, 1000, 3000], np.linspace(0, 1, 33)
    pairs = {"forward": pair, "backward": pair[::-1]}
    positions = {"forward": times, "backward": 1 - times}
    flows = {
        direction: [gradient_flow(*tasks, "displacement", kappa) for kappa in kappas]
        for direction, tasks in pairs.items()
    }
    optimal_slopes = [compute_minimiser(*pair, "displacement", tau)[0] for tau in times]
    for direction, tasks in pairs.items():
        expected = ReferenceFlow(*tasks, "displacement", kappas[2]).compute_lengths()
        error = flows[direction][2].lengths / expected - 1
        evidence.at_most("Relative difference from the oracle", abs(error).max(), 3e-7)

    def build_frame(kappa):
        index, series = kappas.index(kappa), []
        for direction in pairs:
            slopes = [flows[direction][index].compute_classifier(tau)[0] for tau in times]
            lengths = [flow.lengths.b for flow in flows[direction]]
            series += [Series.of(direction, positions[direction], slopes)]
            series += [Series.of(direction, kappas, lengths, panel=1)]
        forward, backward = (flows[direction][index].lengths.b for direction in pairs)
        series += [Series.of("best classifier", times, optimal_slopes)]
        series += [Series.of("this κ", [kappa] * 2, [forward, backward], kind="dots", panel=1)]
        readout = {
            "B forward": f"{forward:.3g}",
            "B backward": f"{backward:.3g}",
            "Forward / backward": f"{forward / backward:.3g}",
        }
        return Frame(series=series, readout=readout)

    position_axis = Axis(label="from the source (0) to the target (1)", ticks=[0, 0.5, 1])
    kappa_axis = Axis(label="κ", ticks=[1, 10, 100, 1000, 10_000], log=True)
    return Explorer.over(
        build_frame,
        {"Speed of learning κ": (kappas, 300)},
        id="speed",
        title="The speed of learning, forward and backward",
        caption="The classes get closer and narrower, so the optimal slope doubles. At a finite "
        r"learning speed $\kappa$ the classifier lags behind it, differently in each direction. A "
        r"small $\kappa$ gives a short path because the weights barely change.",
        panels=[
            Panel(x=position_axis, y=Axis(label="the classifier's slope", ticks=[4, 5, 6, 7, 8])),
            Panel(x=kappa_axis, y=Axis(label="length B", ticks=[0, 0.05, 0.1, 0.15, 0.2])),
        ],
    )
