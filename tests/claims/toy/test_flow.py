"""Checks of the toy's gradient flow: its asymmetry, and its dependence on the learning speed κ."""

from functools import partial

import numpy as np
import pytest
import torch
from hypothesis import example, given
from hypothesis import strategies as st
from scipy.special import expit

from paperaudit.faults import Fault, planting
from taskspace.fisher import compute_step_lengths
from taskspace.studies.plotting import create_figure
from taskspace.toy.flow import gradient_flow
from taskspace.toy.minimiser import minimiser_lengths
from taskspace.toy.tasks import GaussianTask
from tests.claims.quoting import quoted
from tests.claims.strategies import reduce_example_count
from tests.claims.toy import one_input
from tests.claims.toy.explorers import build_learning_speed_explorer
from tests.claims.toy.flow_cases import compare_with_oracle, interpolations
from tests.claims.toy.task_pairs import (
    INTERPOLATIONS,
    UNEQUAL_VARIANCE_PAIR,
    get_notes_tasks,
    tasks,
)
from tests.oracles.flow import ReferenceFlow
from tests.oracles.one_input import compute_exact_descent_length
from tests.oracles.toy import build_hermite_rule, build_trapezoid_rule, compute_polyline_lengths

flow_asymmetry = pytest.mark.claim("flow-asymmetry")
hyperparameter_free = pytest.mark.claim("hyperparameter-free")


def compute_convergence_orders(errors):
    """Compute the order of convergence between `errors` at tenfold steps of κ, or of 1/κ."""
    errors = np.array(errors)
    return np.log10(errors[:-1] / errors[1:])


def reproduce_notes_limit(evidence):
    """Compute the lengths of the minimiser's path with the notes' Gauss–Hermite rule."""
    rule = build_hermite_rule(evidence.given["notes_hermite_nodes"])
    return compute_polyline_lengths(*get_notes_tasks(evidence), "displacement", rule, 200)


@flow_asymmetry
def test_printed_ratios(evidence):
    """The notes' pair in both directions, against Radau's method and Simpson's rule. That oracle
    gives the notes' digits once it takes 40 Gauss–Hermite nodes."""
    pair, node_count = get_notes_tasks(evidence), evidence.given["notes_hermite_nodes"]
    rows = []
    for kappa in evidence.given["kappas"]:
        lengths, hermite_values = [], []
        for directed_pair in pair, pair[::-1]:
            lengths.append(gradient_flow(*directed_pair, "displacement", kappa).lengths)
            expected = ReferenceFlow(*directed_pair, "displacement", kappa).compute_lengths()
            error = abs(lengths[-1] / expected - 1).max()
            evidence.at_most("Relative difference from the oracle", error, 3e-7)
            hermite_flow = ReferenceFlow(
                *directed_pair, "displacement", kappa, hermite_node_count=node_count
            )
            hermite_values.append(hermite_flow.compute_lengths()[0])
        forward, backward = np.array(lengths)
        ratios = forward / backward
        evidence.printed(
            f"ratio_at_{kappa}", ratios[0], reproduced=hermite_values[0] / hermite_values[1]
        )
        rows.append([kappa, *(f"{v:.6g}" for v in (forward[0], backward[0], *ratios))])
    evidence.printed("forward_at_3000", forward[0], reproduced=hermite_values[0])
    evidence.printed("backward_at_3000", backward[0], reproduced=hermite_values[1])
    limit = minimiser_lengths(*pair, "displacement").a
    evidence.printed("limit", limit, reproduced=reproduce_notes_limit(evidence)[0])
    columns = ["κ", "A forward", "A backward", "ratio of A", "ratio of B", "ratio of TV"]
    evidence.table("Forward against backward, by displacement.", columns, rows)


@flow_asymmetry
def test_the_ratio_falls_below_one_before_it_converges(evidence):
    r"""The same pair from $\kappa = 1$ to $10^5$. Beyond the notes' last value the backward
    path is the longer one, by more at $\kappa = 5000$ than at 3000."""
    pair = get_notes_tasks(evidence)
    kappas = [1, 3, 10, 30, 100, 300, 1000, 3000, 5000, 20_000, 100_000]
    forward, backward = (
        np.array(
            [gradient_flow(*directed_pair, "displacement", kappa).lengths.a for kappa in kappas]
        )
        for directed_pair in (pair, pair[::-1])
    )
    ratio = dict(zip(kappas, forward / backward, strict=True))
    quoted(evidence, "ratio at κ = 5000", ratio[5000], "0.973")
    assert ratio[5000] < ratio[3000] < ratio[100_000] < 1 < ratio[1000]

    figure, axes = create_figure(size=(6, 3))
    axes.loglog(kappas, forward, "o-", label="to the sharper task")
    axes.loglog(kappas, backward, "s-", label="back")
    limit = minimiser_lengths(*pair, "displacement").a
    axes.axhline(limit, color="grey", linestyle=":", label="minimiser's path")
    axes.set(xlabel="speed of learning κ", ylabel="length A")
    axes.legend(frameon=False)
    evidence.figure("The two directions meet as learning gets faster.", figure)


@flow_asymmetry
@pytest.mark.parametrize("interpolation", INTERPOLATIONS)
def test_the_limit_is_reached_at_first_order(evidence, interpolation):
    r"""The notes' pair at $\kappa = 10^7$ and $10^8$: in each direction $A$, $B$ and TV approach
    the minimiser's like $1/\kappa$, and so does their difference between the directions."""
    pair = get_notes_tasks(evidence)
    limit = np.array(minimiser_lengths(*pair, interpolation))
    forward, backward = (
        np.array(
            [gradient_flow(*directed_pair, interpolation, kappa).lengths for kappa in (1e7, 1e8)]
        )
        for directed_pair in (pair, pair[::-1])
    )
    for errors in forward - limit, backward - limit, forward - backward:
        evidence.at_most("Order against 1", abs(compute_convergence_orders(errors) - 1).max(), 0.02)


@flow_asymmetry
@reduce_example_count(20)
@given(tasks(max_centre=1, max_separation=3), tasks(max_centre=1, max_separation=3), interpolations)
def test_random_pairs_approach_the_reversible_limit(evidence, source, target, interpolation):
    r"""Centres within ±1, standard deviations from 0.5 to 2 and classes up to three of them apart.
    From $\kappa = 10^6$ to $10^7$ the flow gets at least eight times closer to the lengths of the
    minimiser's path in the opposite direction."""
    limit = np.array(minimiser_lengths(target, source, interpolation))
    slow_error, fast_error = (
        abs(gradient_flow(source, target, interpolation, kappa).lengths - limit).max()
        for kappa in (1e6, 1e7)
    )
    evidence.at_most(
        "Error at the higher speed", fast_error, slow_error / 8 + 1e-7 * limit.max() + 1e-9
    )


@flow_asymmetry
@pytest.mark.auxiliary
def test_the_asymmetry_depends_on_the_origin(evidence):
    r"""A translation by 4 at $\kappa = 10$. From −2 to 2 the two directions are mirror images and
    equally long. From 0 to 4 they are not, though only the origin of $x$ has changed."""

    def compute_direction_ratios(centre):
        pair = [GaussianTask((c - 2, c + 2)) for c in (centre, centre + 4)]
        forward, backward = (
            gradient_flow(*p, "displacement", 10).lengths for p in (pair, pair[::-1])
        )
        return np.divide(forward, backward)

    evidence.at_most("Mirror images", abs(compute_direction_ratios(-2) - 1).max(), 1e-7)
    evidence.value("ratio of A from 0 to 4", ratio := compute_direction_ratios(0)[0])
    assert abs(ratio - 1) > 0.1


def solve_displacement_flow(source, target, kappa):
    return gradient_flow(source, target, "displacement", kappa)


def build_table_row(flow, lengths):
    """Return A and B from `lengths`, then the worst and the final excess loss of `flow`."""
    return np.array([*lengths[:2], flow.compute_worst_excess_loss(), flow.compute_excess_loss(1)])


@hyperparameter_free
@pytest.mark.counterexample
def test_the_learning_rate_matters_under_every_plan(evidence):
    """The counterexample: 100 steps of Eq. 10 under two plans, against a recursion in mpmath that
    needs no plan."""
    for learning_rate, quoted_text in (0.01, "0.0029"), (1, "0.0239"):
        expected = compute_exact_descent_length(learning_rate, 100)
        quoted(evidence, f"B at a learning rate of {learning_rate}", expected, quoted_text)
        for plan in one_input.PLANS:
            length = one_input.measure_descent_length(
                one_input.build_displacement_path(plan), learning_rate
            )
            evidence.at_most("Relative difference from mpmath", abs(length / expected - 1), 1e-9)


@hyperparameter_free
@pytest.mark.counterexample
def test_printed_table(evidence):
    """Every entry, against Radau's method and Simpson's rule. Where the notes differ, that oracle
    gives their digits once it takes 40 Gauss–Hermite nodes."""
    pair, node_count = get_notes_tasks(evidence), evidence.given["notes_hermite_nodes"]
    rows = {}
    for kappa in evidence.given["kappas"]:
        flow, reference_flow = (
            solve_displacement_flow(*pair, kappa),
            ReferenceFlow(*pair, "displacement", kappa),
        )
        rows[kappa] = build_table_row(flow, flow.lengths)
        expected = build_table_row(reference_flow, reference_flow.compute_lengths())
        error = abs(rows[kappa] / expected - 1).max()
        evidence.at_most("Relative difference from the oracle", error, 3e-7)
        names = [f"{name}_at_{kappa}" for name in ("A", "B", "worst_excess", "final_excess")]
        hermite_values = [None] * len(names)
        if any(evidence.claim.printed[name].correct for name in names):
            reference_flow = ReferenceFlow(
                *pair, "displacement", kappa, hermite_node_count=node_count
            )
            hermite_values = build_table_row(reference_flow, reference_flow.compute_lengths())
        for name, value, reproduced in zip(names, rows[kappa], hermite_values, strict=True):
            evidence.printed(name, value, reproduced=reproduced)
    evidence.table(
        "The translated task, by displacement.",
        ["κ", "A", "B", "worst excess loss", "excess loss at τ = 1"],
        [[kappa, *(f"{value:#.6g}" for value in row)] for kappa, row in rows.items()],
    )


@hyperparameter_free
@pytest.mark.counterexample
def test_printed_comparisons_with_the_limit(evidence):
    """The numbers in the notes' text; and $B$ first rises, then falls."""
    pair = get_notes_tasks(evidence)
    limit = minimiser_lengths(*pair, "displacement")
    slow, middle, fast = (solve_displacement_flow(*pair, kappa) for kappa in (1, 30, 3000))
    evidence.printed("times_shorter_at_1", limit.a / slow.lengths.a)
    evidence.printed("nats_worse_at_1", slow.compute_excess_loss(1))
    evidence.printed("A_percent_short_at_3000", 100 * (1 - fast.lengths.a / limit.a))
    evidence.printed("B_percent_over_at_3000", 100 * (fast.lengths.b / limit.b - 1))
    evidence.printed("A_at_30_in_question_5", middle.lengths.a)
    evidence.printed("A_at_3000_in_question_5", fast.lengths.a)
    evidence.printed("A_in_the_limit", limit.a, reproduced=reproduce_notes_limit(evidence)[0])
    evidence.value("B in the limit", limit.b)
    assert 40 * slow.lengths.b < middle.lengths.b > fast.lengths.b > limit.b


@hyperparameter_free
@pytest.mark.auxiliary
@reduce_example_count(20)
@given(
    tasks(max_centre=4, max_separation=6),
    tasks(max_centre=4, max_separation=6),
    interpolations,
    st.floats(-2, 3),
)
@example(*UNEQUAL_VARIANCE_PAIR, "mixture", 1.5)
def test_random_flows_match_the_oracle(evidence, source, target, interpolation, log_kappa):
    r"""Both interpolations, $\kappa$ from 0.01 to 1000, centres within ±4, standard deviations
    from 0.5 to 2 and classes up to six of them apart: the lengths, and the excess loss halfway and
    at the end."""
    problem = source, target, interpolation, 10**log_kappa
    flow, reference_flow = gradient_flow(*problem), ReferenceFlow(*problem)
    compare_with_oracle(evidence, flow, reference_flow)
    for tau in 0.5, 1:
        expected = reference_flow.compute_excess_loss(tau)
        error = abs(flow.compute_excess_loss(tau) - expected)
        evidence.at_most("Excess loss against the oracle", error, 1e-6 * abs(expected) + 1e-9)


@hyperparameter_free
@pytest.mark.auxiliary
def test_the_length_tends_to_zero_and_to_the_minimisers_length(evidence):
    r"""The translated task. Slow learning makes all three lengths vanish like $\kappa$. With fast
    learning they approach the minimiser's like $1/\kappa$, and the excess loss falls like
    $1/\kappa^2$: the repair."""
    pair = get_notes_tasks(evidence)
    limit = np.array(minimiser_lengths(*pair, "displacement"))
    slow = [solve_displacement_flow(*pair, kappa) for kappa in (1e-2, 1e-3, 1e-4)]
    fast = [solve_displacement_flow(*pair, kappa) for kappa in (1e6, 1e7, 1e8)]
    for name, errors, order in [
        ("slow learning", [flow.lengths for flow in slow], 1),
        ("fast learning", [flow.lengths - limit for flow in fast], 1),
        ("the excess loss", [flow.compute_excess_loss(1) for flow in fast], 2),
    ]:
        order_error = abs(compute_convergence_orders(errors) - order).max()
        evidence.at_most(f"Order of {name} against {order}", order_error, 0.02)


def measure_descent_lengths(shift, learning_rate, step_count):
    """Run Eq. 10 with full batches on the translated task; measure its path like a network's."""
    z, mass = build_trapezoid_rule(601)
    source_inputs, y, mass = np.r_[z - 2, z + 2], np.repeat([0, 1], len(z)), np.r_[mass, mass] / 2
    weights, total_lengths = np.array([4.0, 0.0]), np.zeros(3)
    for step in range(step_count):
        features = np.array(
            [source_inputs + shift * (step + 0.5) / step_count, np.ones_like(source_inputs)]
        )
        previous_logits = weights @ features
        weights = weights - learning_rate * features @ (mass * (expit(previous_logits) - y))
        logits = [
            torch.tensor(np.c_[0 * y, logit]) for logit in (previous_logits, weights @ features)
        ]
        lengths = compute_step_lengths(*logits, mass=torch.tensor(mass), labels=torch.tensor(y))
        total_lengths += lengths.a, lengths.b, lengths.tv
    return total_lengths


@hyperparameter_free
@pytest.mark.auxiliary
def test_kappa_is_the_learning_rate_times_the_steps(evidence):
    r"""Plain gradient descent in 100, 200 and 400 steps, with rate × steps = 10, measured by the KL
    between successive classifiers. Its lengths approach the flow's at first order in the step."""
    source, target = get_notes_tasks(evidence)
    shift, flow = target.means[0] - source.means[0], solve_displacement_flow(source, target, 10)
    errors = [
        abs(measure_descent_lengths(shift, 10 / n, n) - flow.lengths).max() for n in (100, 200, 400)
    ]
    evidence.at_most(
        "Order against 1", abs(compute_convergence_orders(errors) / np.log10(2) - 1).max(), 0.05
    )


@flow_asymmetry
@pytest.mark.auxiliary
def test_the_explorers_values(evidence):
    """The explorer shows the notes' pair. At one speed its lengths match Radau's method."""
    evidence.explorer(build_learning_speed_explorer(evidence, get_notes_tasks(evidence)))


build_fault = partial(Fault, file="taskspace/toy/flow.py")

FAULTS = [
    build_fault(
        "the mean over inputs leaves the root of A",
        claims=["flow-asymmetry"],
        right="np.sqrt(np.vdot(expansion.mass, speed**2))",
        wrong="np.vdot(expansion.mass, np.sqrt(speed**2))",
        only="limit",
    ),
    build_fault(
        "the quadrature ignores the kink in x",
        claims=["hyperparameter-free"],
        right="expand_loss(task, classifier, kink=velocity)",
        wrong="expand_loss(task, classifier)",
        only="random_flows",
    ),
    build_fault(
        "the excess loss is measured from the first classifier's loss on the source",
        claims=["hyperparameter-free"],
        right="expand_loss(task, fit_classifier(task)).loss",
        wrong="expand_loss("
        "interpolate_tasks(self.source, self.target, self.interpolation, 1, 0), "
        "self.compute_classifier(0)).loss",
        only="random_flows",
    ),
]
test_fault_is_caught = planting(FAULTS)
