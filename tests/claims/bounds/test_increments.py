"""Checks of Theorem 7's sum of loss increments against the length of the path."""

import math
from functools import partial

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from paperaudit.faults import Fault, planting
from taskspace.bounds import compute_riemann_sum
from taskspace.studies.plotting import create_figure
from taskspace.toy import GaussianTask, compute_minimiser_speeds, minimiser_lengths
from taskspace.toy.increments import compute_loss_increments, compute_minimiser_path
from tests.claims.quoting import quoted
from tests.claims.strategies import bounded_floats, reduce_example_count
from tests.claims.toy.task_pairs import UNEQUAL_VARIANCE_PAIR
from tests.oracles import increments as oracle
from tests.oracles.toy import build_hermite_rule

pytestmark = pytest.mark.claim("complexity-is-length")


classifiers = st.tuples(bounded_floats(20), bounded_floats(40))
tasks = st.builds(
    lambda centre, half_gap, sds: GaussianTask(
        (centre - half_gap * np.mean(sds), centre + half_gap * np.mean(sds)), sds
    ),
    bounded_floats(8),
    bounded_floats(4.9),
    st.tuples(st.floats(0.2, 3), st.floats(0.2, 3)),
)


def build_translation(half_gap, shift):
    """Return the source, target and interpolation for two classes translated by `shift`."""
    source, target = (GaussianTask((c - half_gap, c + half_gap)) for c in (0, shift))
    return source, target, "displacement"


@reduce_example_count(3)
@pytest.mark.auxiliary
@given(tasks, tasks, classifiers, classifiers)
@example(GaussianTask((0, 0)), GaussianTask((-2, 2)), (1.0, 0.5), (3.0, -1.0))
def test_an_increment_matches_adaptive_quadrature(evidence, source, target, before, after):
    r"""One step between any two classifiers with slopes within ±20 and biases within ±40, on tasks
    with spreads from 0.2 to 3. Where the slopes differ, $|\Delta\ell|$ has a kink."""
    (increment,) = compute_loss_increments(source, target, "displacement", [before, after])
    expected = oracle.compute_increment(target, before, after)
    evidence.at_most("Error of the increment", abs(increment - expected), 1e-9 * (1 + expected))


@reduce_example_count(5)
@pytest.mark.counterexample
@given(st.floats(0.1, 4.5), st.floats(0.01, 1), st.sampled_from([-1, 1]), st.integers(1, 16))
def test_the_sum_is_the_loss_variation_over_k(evidence, half_gap, logit_step, sign, step_count):
    r"""Translations of either sign, of classes 0.2 to 9 standard deviations apart, in up to 16
    steps that each move the logit by $d \le 1$. Since $|\sigma''| \le \sigma$, the relative
    difference of $K S_K$ from $\mathrm{TV}$ is at most $\sinh(d)/d - 1$, which is of order
    $K^{-2}$."""
    problem = build_translation(half_gap, sign * logit_step * step_count / (2 * half_gap))
    increment_sum = compute_riemann_sum(
        compute_loss_increments(*problem, compute_minimiser_path(*problem, step_count))
    )
    error = abs(step_count * increment_sum / compute_minimiser_speeds(*problem, 0.5).tv - 1)
    evidence.at_most("K times the sum against TV", error, math.sinh(logit_step) / logit_step - 1)


@pytest.mark.parametrize("interpolation", ["displacement", "mixture"])
@pytest.mark.counterexample
def test_orders_of_convergence(evidence, interpolation):
    r"""A pair with no symmetry, at $K = 64$ and 128. The errors of $S_K$ from 0, of $T_K$ from
    $\mathrm{TV}$ and of the sum of speeds from $B$ all fall as $1/K$."""
    problem = *UNEQUAL_VARIANCE_PAIR, interpolation
    lengths, path = minimiser_lengths(*problem), compute_minimiser_path(*problem, 128)
    speeds = [compute_minimiser_speeds(*problem, k / 128).b for k in range(1, 129)]

    def compute_errors(stride):
        increments = compute_loss_increments(*problem, path[::stride])
        speed_sum = compute_riemann_sum(speeds[stride - 1 :: stride])
        return np.array(
            [compute_riemann_sum(increments), increments.sum() - lengths.tv, speed_sum - lengths.b]
        )

    orders = np.log2(abs(compute_errors(2) / compute_errors(1)))
    evidence.at_most("Distance of the orders from 1", abs(orders - 1).max(), 0.05)


@pytest.mark.counterexample
def test_printed_table(evidence):
    """The notes' example, each value against mpmath. With 40 Gauss–Hermite nodes, for the slope and
    for the means, the same sums give the notes' digits."""
    half_gap, shift, step_counts = (evidence.given[name] for name in ("half_gap", "shift", "steps"))
    problem = build_translation(half_gap, shift)
    rule = build_hermite_rule(evidence.given["notes_hermite_nodes"])
    path, lengths = compute_minimiser_path(*problem, max(step_counts)), minimiser_lengths(*problem)
    totals, sums = [], []
    for step_count in step_counts:
        increments = compute_loss_increments(*problem, path[:: max(step_counts) // step_count])
        totals.append(increments.sum())
        sums.append(compute_riemann_sum(increments))
        error = abs(totals[-1] / oracle.compute_translation_total(half_gap, shift, step_count) - 1)
        evidence.at_most("Relative difference from mpmath", error, 1e-10)
        notes_total = oracle.approximate_translation_total(half_gap, shift, step_count, rule)
        evidence.printed(f"T_{step_count}", totals[-1], reproduced=notes_total)
    evidence.printed("TV", lengths.tv)
    quoted(evidence, "B", lengths.b, "1.083")
    quoted(evidence, "B over TV", lengths.b / lengths.tv, "1.97")
    quoted(evidence, "the sum at the least K", sums[0], "0.875")
    quoted(evidence, "the sum at the greatest K", sums[-1], "0.000536")
    assert math.log(sums[-1] / sums[-2], step_counts[-1] / step_counts[-2]) == pytest.approx(
        -1, abs=1e-3
    )

    rows = [(k, f"{t:.8f}", f"{s:.6g}") for k, t, s in zip(step_counts, totals, sums, strict=True)]
    evidence.table("The two sums in the toy shifted by 4.", ["K", "$T_K$", "$S_K$"], rows)
    figure, axes = create_figure(size=(6, 3))
    axes.axhline(lengths.b, color="grey", linestyle="--", label="length B")
    axes.loglog(step_counts, totals, "o-", label="sum of the increments")
    axes.loglog(step_counts, sums, "s-", label="Theorem 7's sum")
    axes.set(xlabel="K", ylabel="value")
    axes.legend(frameon=False)
    evidence.figure("Neither sum of increments tends to the length.", figure)


fault = partial(Fault, claims=["complexity-is-length"], file="taskspace/toy/increments.py")

FAULTS = [
    fault(
        "the quadrature ignores the kink of the absolute value",
        right="rule(task, classifier, kink=step)",
        wrong="rule(task, classifier)",
    ),
    fault(
        "a step is averaged over the task at its start",
        right="np.linspace(0, 1, len(weights))[1:]",
        wrong="np.linspace(0, 1, len(weights))[:-1]",
    ),
]
test_fault_is_caught = planting(FAULTS)
