from functools import partial

import numpy as np
import pytest

from paperaudit.faults import Fault, planting
from taskspace.studies.transfer_distance.report import figures, tables
from taskspace.studies.transfer_distance.rules.loop import compute_toy_lengths, list_toy_sides
from taskspace.toy import GaussianTask
from tests.claims.experiments import at_scales, make_replay_check
from tests.claims.transfer_distance.direct_call import make_direct_call_check
from tests.claims.transfer_distance.records import read_records
from tests.claims.transfer_distance.reporting import report_lengths
from tests.claims.transfer_distance.synthetic_results import compute_verdict_on_records
from tests.oracles import toy

test_reference_jobs_replay = make_replay_check("triangle-inequality", "block-size-bias")
test_jobs_match_a_direct_call = make_direct_call_check("block-size-bias")

at_each_scale = at_scales("smoke", "cpu", "gpu")


@pytest.mark.claim("triangle-inequality")
@at_each_scale
def test_triangle_decided(experiment):
    """The rule is applied to the toy, and to every ordered triple of the image tasks."""
    records = read_records(experiment.results)
    experiment.decide()
    experiment.add_figure(
        "On the images, a dot for each seed. A value over 1 breaks the inequality.",
        figures.plot_detour_ratios(records),
    )
    experiment.add_table(
        "The lengths between the image tasks.", tables.tabulate_lengths(records, "pair")
    )


@pytest.mark.claim("triangle-inequality")
def test_the_toys_indirect_path_is_shorter_under_optimal_transport(evidence):
    """Moving one class and then the other is shorter than moving both; the three lengths match a
    separate quadrature. A plan that partly reverses each class greatly shortens the direct path,
    so this is no counterexample to the minimum over all plans."""
    toy_means = evidence.given["toy_means"]
    sides, lengths = list_toy_sides(toy_means), compute_toy_lengths(toy_means)
    a, b, c = (GaussianTask(tuple(means)) for means in toy_means)
    assert sides == [(a, c), (a, b), (b, c)]
    for name, side, length in zip(
        ["direct", "first leg", "second leg"], sides, lengths, strict=True
    ):
        expected = toy.compute_lengths(*side, "displacement")[1]
        evidence.at_most("Relative difference", abs(length / expected - 1), 1e-5)
        evidence.value(f"B in the toy, {name}", length)
    sample = partial(toy.build_displaced_sample, a, c, 0, -0.5, toy.build_hermite_rule(40))
    reversing_length = toy.compute_chord_lengths(sample, np.linspace(0, 1, 41))[1]
    evidence.value(
        "B in the toy, direct, with a correlation of −0.5 in each class", reversing_length
    )
    assert sum(lengths[1:]) < lengths[0] > 2 * reversing_length


@pytest.mark.claim("triangle-inequality")
def test_triangle_rule_on_synthetic_results(evidence):
    """On synthetic results the rule gives each of its verdicts."""
    collinear = {"toy_means": [[-2, 2], [-2, 4], [-2, 6]]}  # Its detour is the direct path.

    def get_verdict(violating_seed_count, given=collinear, **options):
        def build_measurement(settings, seed):
            is_long = settings.pair == ("cifar100:flowers", "cifar100:vehicles-2")
            return 2.2 if is_long and seed < violating_seed_count else 1

        return compute_verdict_on_records(evidence, build_measurement, given=given, **options)

    assert [get_verdict(2), get_verdict(3), get_verdict(3, accuracy=0.25)] == [
        "holds",
        "refuted",
        "inconclusive",
    ]
    direct, *legs = compute_toy_lengths(evidence.given["toy_means"])
    for factor, expected in (0.99, "refuted"), (1.01, "holds"):
        assert get_verdict(0, evidence.given, max_ratio=factor * direct / sum(legs)) == expected


@pytest.mark.claim("block-size-bias")
@at_each_scale
def test_block_size_decided(experiment):
    """The rule is applied to the three sizes."""
    records = read_records(experiment.results)
    experiment.decide()
    report_lengths(
        experiment, records, "The length at each block size, a dot for each seed.", "block_size"
    )


@pytest.mark.claim("block-size-bias")
def test_block_size_rule_on_synthetic_results(evidence):
    """On synthetic results, whose deviation over the seeds is 1, the rule gives each verdict."""

    def get_verdict(shifts, **options):
        def build_measurement(settings, seed):
            noise = 2 - seed if settings.block_size == 100 else seed
            return 10 + shifts.get(settings.block_size, 0) + noise

        return compute_verdict_on_records(evidence, build_measurement, **options)

    assert [get_verdict({100: 1.9}), get_verdict({100: -2.1})] == ["holds", "refuted"]
    assert {get_verdict({None: 3}), get_verdict({}, accuracy=0.25)} == {"inconclusive"}


FAULTS = [
    Fault(
        "the minimiser moves at half its speed",
        claims=["triangle-inequality"],
        file="taskspace/toy/minimiser.py",
        right="-np.linalg.solve(expansion.compute_hessian(), drift)",
        wrong="-np.linalg.solve(2 * expansion.compute_hessian(), drift)",
    ),
    Fault(
        "the block size is ignored",
        claims=["block-size-bias"],
        file="taskspace/studies/transfer_distance/settings.py",
        right='"first_plan", "block_size",',
        wrong='"first_plan",',
    ),
    Fault(
        "one seed refutes the inequality",
        claims=["triangle-inequality"],
        file="taskspace/studies/transfer_distance/rules/loop.py",
        right="ratios.min(1).max()",
        wrong="ratios.max()",
        only="synthetic",
    ),
]
test_fault_is_caught = planting(FAULTS)
