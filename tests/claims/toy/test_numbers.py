"""Checks of the notes' two tables of toy lengths, which they call exact."""

from functools import cache, partial

import pytest

from paperaudit.digits import rounds_to
from paperaudit.faults import Fault, planting
from tests.claims.toy.task_pairs import (
    INTERPOLATIONS,
    LENGTH_NAMES,
    A,
    compute_lengths,
    get_given_task,
    verify_lengths,
)
from tests.oracles import toy as oracle

pytestmark = pytest.mark.claim("toy-numbers-exact")


def build_table_entries(evidence, measure_lengths):
    """Compute both tables, keyed by the spec's names.

    `measure_lengths(source, target, interpolation)` returns A, B and TV.
    """
    source, entries = get_given_task(evidence), {}
    for shift in evidence.given["shifts_of_ratios"]:
        rows = {
            interpolation: measure_lengths(source, source.shift_means(shift), interpolation)
            for interpolation in INTERPOLATIONS
        }
        ratio = {"ratio": rows["mixture"] / rows["displacement"]}
        printed_rows = rows | ratio if shift in evidence.given["shifts_of_lengths"] else ratio
        for kind, row in printed_rows.items():
            entries |= {f"{kind}_{n}_at_{shift}": x for n, x in zip(LENGTH_NAMES, row, strict=True)}
    return entries


@cache
def compute_hermite_lengths(source, target, interpolation, *, node_count, step_count, uniform):
    # A translation has constant speed, so 8 chords give the same sum as any other number.
    step_count = step_count if interpolation == "mixture" else 8
    rule = oracle.build_hermite_rule(node_count)
    return oracle.compute_polyline_lengths(
        source, target, interpolation, rule, step_count, uniform=uniform
    )


def reproduce_table_entries(evidence, *, uniform):
    """Compute both tables with the notes' Gauss–Hermite rule; `uniform` makes the steps equal."""
    measure_lengths = partial(
        compute_hermite_lengths,
        node_count=evidence.given["notes_hermite_nodes"],
        step_count=evidence.given["inferred_steps"],
        uniform=uniform,
    )
    return build_table_entries(evidence, measure_lengths)


@pytest.mark.auxiliary
def test_the_engine_is_accurate_to_seven_digits(evidence):
    """All seven shifts: displacement against a closed form in mpmath, and the mixture against an
    integration that shares neither the engine's nodes, nor its solver, nor its derivative."""
    source = get_given_task(evidence)
    for shift in evidence.given["shifts_of_ratios"]:
        target = source.shift_means(shift)
        expected = oracle.compute_translation_lengths(source.means[1], source.sds[1], shift)
        error = abs(compute_lengths(source, target, "displacement") / expected - 1).max()
        evidence.at_most("Relative difference from the closed form", error, 1e-9)
        verify_lengths(evidence, source, target, "mixture")


@pytest.mark.counterexample
def test_printed_tables(evidence):
    r"""All 51 entries. With 40 Gauss–Hermite nodes and 600 equal steps in $\tau$, each matches its
    printed value. An erratum is attributed to the steps only if the same nodes, with shorter steps
    near both ends, do not reproduce it."""
    hermite_entries = reproduce_table_entries(evidence, uniform=False)
    uniform_step_entries = reproduce_table_entries(evidence, uniform=True)
    for name, computed in build_table_entries(evidence, compute_lengths).items():
        printed = evidence.claim.printed[name]
        assert rounds_to(uniform_step_entries[name], printed.value), name
        if printed.cause and "equal steps" in printed.cause:
            assert not rounds_to(hermite_entries[name], printed.value), name
            evidence.printed(name, computed, reproduced=uniform_step_entries[name])
        else:
            evidence.printed(name, computed, reproduced=hermite_entries[name])
    causes = [printed.cause for printed in evidence.claim.printed.values() if printed.cause]
    step_erratum_count = sum("equal steps" in cause for cause in causes)
    assert (len(uniform_step_entries), len(causes), step_erratum_count) == (51, 15, 6)


@pytest.mark.auxiliary
def test_the_errors_change_no_comparison(evidence):
    """The repair: each printed length is within 0.3% of the true one, and each printed ratio lies
    on the same side of 1."""
    for name, computed in build_table_entries(evidence, compute_lengths).items():
        printed = float(evidence.claim.printed[name].value)
        if name.startswith("ratio"):
            assert (printed > 1) == (computed > 1)
        else:
            evidence.at_most("Relative error of a length", abs(printed / computed - 1), 0.003)


@pytest.mark.counterexample
def test_gauss_hermite_is_not_exact(evidence):
    """The counterexample, displacement by 2, with 20 to 320 nodes against the closed form. The rule
    is exact for polynomials, and the logistic function has poles near the real line."""
    source = get_given_task(evidence)
    problem = source, source.shift_means(2), "displacement"
    expected = oracle.compute_translation_lengths(source.means[1], source.sds[1], 2)
    rules = {
        node_count: oracle.build_hermite_rule(node_count) for node_count in (20, 40, 80, 160, 320)
    }
    errors = {
        node_count: oracle.compute_polyline_lengths(*problem, rule, 8) / expected - 1
        for node_count, rule in rules.items()
    }
    assert abs(errors[40][A]) > 4e-4
    evidence.at_most("Relative error with 320 nodes", abs(errors[320]).max(), 1e-8)
    evidence.table(
        "Relative errors of Gauss–Hermite quadrature, for displacement.",
        ["nodes", *LENGTH_NAMES],
        [[node_count, *(f"{e:.1e}" for e in row)] for node_count, row in errors.items()],
    )


FAULTS = [
    Fault(
        "the quadrature ignores the kink of the absolute value",
        claims=["toy-numbers-exact"],
        file="taskspace/toy/minimiser.py",
        right="expand_loss(task, classifier, kink=velocity)",
        wrong="expand_loss(task, classifier)",
        only="seven_digits",
    ),
]
test_fault_is_caught = planting(FAULTS)
