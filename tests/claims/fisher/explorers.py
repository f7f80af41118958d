"""The report's interactive figures for steps, geodesics, averages and the empirical Fisher."""

import math
from itertools import pairwise

import numpy as np
import torch
from scipy.special import expit, logit, rel_entr
from scipy.stats import norm

from paperaudit.explorers import Axis, Explorer, Frame, Panel, Series
from taskspace.fisher import (
    compute_kl_divergence,
    compute_step_lengths,
    fisher_rao_distance,
    great_circle,
    softmax_form,
)
from taskspace.fisher.empirical import compute_empirical_form
from tests.claims.fisher.tensors import build_binary_logits


def build_step_cost_explorer(evidence):
    """Build the explorer that compares 2 KL with its quadratic approximation."""
    steps = np.linspace(-3, 3, 25)

    def build_frame(p, step):
        start = build_binary_logits(np.full(len(steps), logit(p)))
        twice_kl = 2 * compute_kl_divergence(start, start + build_binary_logits(steps)).numpy()
        quadratic = softmax_form(start, build_binary_logits(steps)).numpy()
        new_p = expit(logit(p) + steps)
        errors = twice_kl - 2 * (rel_entr(p, new_p) + rel_entr(1 - p, 1 - new_p))
        errors = abs(errors) + abs(quadratic - p * (1 - p) * steps**2)
        evidence.at_most("Against the closed forms", errors.max(), 1e-12)
        index = list(steps).index(step)
        series = [
            Series.of("2 KL", steps, twice_kl),
            Series.of("its quadratic, by the Fisher metric", steps, quadratic),
            Series.of("this step", [step] * 2, [twice_kl[index], quadratic[index]], kind="dots"),
        ]
        readout = {
            "New probability": f"{new_p[index]:.3f}",
            "2 KL": f"{twice_kl[index]:.3f}",
            "By the Fisher metric": f"{quadratic[index]:.3f}",
        }
        return Frame(series=series, readout=readout)

    x_axis = Axis(label="change of the logit", ticks=[-3, -2, -1, 0, 1, 2, 3])
    return Explorer.over(
        build_frame,
        {
            "Probability before the step": ([0.5, 0.7, 0.8, 0.9, 0.95, 0.99], 0.9),
            "Change of the logit": ([-3, -2, -1, -0.25, 0.25, 1, 2, 3], -2),
        },
        id="step-cost",
        title="The cost of one step",
        caption="A classifier with two classes changes its logit. For a small step, twice the KL "
        "divergence is the squared Fisher length, and a confident classifier is cheap to move.",
        panels=[Panel(x=x_axis, y=Axis(label="cost", ticks=[0, 0.5, 1, 1.5, 2, 2.5]))],
    )


def build_simplex_explorer(evidence):
    """Build the explorer of geodesics and balls on the simplex of three classes."""
    start_options = ["0.34, 0.33, 0.33", "0.6, 0.3, 0.1", "0.9, 0.05, 0.05"]
    end_options = ["0.05, 0.9, 0.05", "0.02, 0.49, 0.49", "0.1, 0.1, 0.8"]
    corners = torch.tensor([[0, 0], [1, 0], [0.5, 0.75**0.5]]).double()
    triangle, times = torch.eye(3).double()[[0, 1, 2, 0]], torch.linspace(0, 1, 21).double()
    # Cosine spacing puts more boundary points near the corners.
    edge_times = (1 - (math.pi * times[:-1, None]).cos()) / 2
    boundary = torch.cat(
        [*(torch.lerp(a, b, edge_times) for a, b in pairwise(triangle)), triangle[:1]]
    )

    def build_series(name, points, **options):
        return Series.of(name, *(points @ corners).T, **options)

    def build_frame(start, end, radius):
        p, q = (torch.tensor(np.array(text.split(","), float)) for text in (start, end))
        geodesic, distance = great_circle(p, q, times), fisher_rao_distance(p, q)
        boundary_distances = fisher_rao_distance(p.expand_as(boundary), boundary)
        ball_times = (radius / boundary_distances).clamp(max=1)[:, None]
        ball = torch.cat([great_circle(p, b, t) for b, t in zip(boundary, ball_times, strict=True)])
        for points, expected in (
            (ball, boundary_distances.clamp(max=radius)),
            (geodesic, times * distance),
        ):
            error = ((points * p).sqrt().sum(1) - (expected / 2).cos()).abs().max()
            evidence.at_most("Against the angle on the sphere", error, 1e-12)
        line_points = torch.lerp(p, q, torch.linspace(0, 1, 1001).double()[:, None])
        series = [
            build_series("", triangle),
            build_series("geodesic", geodesic),
            build_series("straight line", line_points[::1000]),
            build_series("ball", ball),
            build_series("predictions", line_points[::1000], kind="dots"),
        ]
        line_length = fisher_rao_distance(line_points[:-1], line_points[1:]).sum()
        return Frame(
            series=series,
            readout={"Geodesic": f"{distance:.3f}", "Straight line": f"{line_length:.3f}"},
        )

    return Explorer.over(
        build_frame,
        {
            "First prediction": (start_options, start_options[1]),
            "Second prediction": (end_options, end_options[1]),
            "Radius of the ball": ([0.2, 0.4, 0.6, 0.9, 1.2], 0.6),
        },
        id="simplex",
        title="Geodesics and balls among three classes",
        caption="Each point of the triangle is a prediction; its corners, from the left "
        "anticlockwise, are certainty in each class. The geodesic bends towards the middle, "
        "and a ball flattens near an edge, where a small change of probability is a long step.",
        panels=[Panel(x=Axis(ticks=[-0.12, 1.12]), y=Axis(ticks=[-0.01, 0.877]))],
    )


def build_averages_explorer(evidence):
    """Build the explorer that compares the lengths A and B of a logistic classifier."""

    def build_frame(spread, slope):
        x = spread * norm.ppf((np.arange(400) + 0.5) / 400)
        logits = [build_binary_logits(w * x) for w in np.linspace(1, slope, 41)]
        a, b = np.sum(
            [(step.a, step.b) for step in map(compute_step_lengths, logits, logits[1:])], axis=0
        )
        input_lengths = fisher_rao_distance(logits[0].softmax(1), logits[-1].softmax(1)).numpy()
        arcs = 2 * abs(np.arcsin(expit(slope * x) ** 0.5) - np.arcsin(expit(x) ** 0.5))
        evidence.at_most("B against the mean arc", abs(b / arcs.mean() - 1), 0.03)
        evidence.at_most("Each input against its arc", abs(input_lengths - arcs).max(), 1e-7)
        assert b < a
        plotted_indices = np.r_[0:40:4, 40:160:10, 160:240:4, 240:360:10, 360:400:4, 399]
        series = [
            Series.of("each input's length", x[plotted_indices], input_lengths[plotted_indices]),
            Series.of("A", [-12, 12], [a, a]),
            Series.of("B, their mean", [-12, 12], [b, b]),
        ]
        readout = {"A": f"{a:.3f}", "B": f"{b:.3f}", "B / A": f"{b / a:.3f}"}
        return Frame(series=series, readout=readout)

    x_axis = Axis(label="input", ticks=[-12, -8, -4, 0, 4, 8, 12])
    return Explorer.over(
        build_frame,
        {"Spread of the inputs": ([0.5, 1, 2, 4, 8], 4), "Final slope": ([1.5, 2, 3, 4], 3)},
        id="averages",
        title="A against B",
        caption="A logistic classifier steepens from a slope of 1, on Gaussian inputs. The "
        "Riemannian length $A$ averages over the inputs inside the square root, and Definition 2's "
        "$B$ outside it. They diverge as more predictions stay almost constant.",
        panels=[Panel(x=x_axis, y=Axis(label="length", ticks=[0, 0.2, 0.4, 0.6, 0.8, 1]))],
    )


def build_empirical_fisher_explorer(evidence):
    """Build the explorer that compares the empirical Fisher with the true one."""
    p_options = [0.01, 0.05, 0.1, 0.2, 0.35, 0.5, 0.65, 0.8, 0.9, 0.95, 0.99, 0.999]
    p = np.union1d(p_options, expit(np.linspace(-7, 7, 28)))
    logits, step = build_binary_logits(logit(p)), build_binary_logits(np.ones_like(p))
    true_speeds = softmax_form(logits, step).sqrt().numpy()
    labels = torch.ones(len(p), dtype=torch.long)
    empirical_speeds = compute_empirical_form(logits, step, labels).sqrt().numpy()
    ratios = empirical_speeds / true_speeds
    evidence.at_most("Against the closed form", abs(ratios / np.sqrt(1 / p - 1) - 1).max(), 1e-9)

    def build_frame(selected_p):
        index = list(p).index(selected_p)
        true_speed, empirical_speed = true_speeds[index], empirical_speeds[index]
        series = [
            Series.of("Fisher", p, true_speeds),
            Series.of("empirical Fisher", p, empirical_speeds),
            Series.of("this input", [selected_p] * 2, [true_speed, empirical_speed], kind="dots"),
        ]
        readout = {
            "Fisher": f"{true_speed:.3g}",
            "Empirical": f"{empirical_speed:.3g}",
            "Empirical / Fisher": f"{ratios[index]:.3g}",
        }
        return Frame(series=series, readout=readout)

    quarters = [0, 0.25, 0.5, 0.75, 1]
    x_axis = Axis(label="probability of the observed label", ticks=quarters)
    return Explorer.over(
        build_frame,
        {"Probability of the label": (p_options, 0.9)},
        id="empirical-fisher",
        title="The empirical Fisher",
        caption="Eq. 21 takes the observed label in place of the model's own distribution. That "
        "undercounts inputs which the model gets right, and overcounts those which it gets wrong.",
        panels=[Panel(x=x_axis, y=Axis(label="length of one unit of logit", ticks=quarters))],
    )
