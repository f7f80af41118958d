import numpy as np
import pytest

from paperaudit.faults import Fault, planting
from taskspace.studies.transfer_distance.grouping import group_records
from taskspace.studies.transfer_distance.report import figures
from taskspace.studies.transfer_distance.rules.questions import (
    compute_length_growth,
    compute_self_ratios,
)
from taskspace.transfer.paths.coupled import compute_coupled_distance
from tests.claims.experiments import at_scales, make_replay_check
from tests.claims.transfer_distance.direct_call import make_direct_call_check
from tests.claims.transfer_distance.records import (
    build_smoke_problem,
    compute_smoke_records,
    read_records,
)
from tests.claims.transfer_distance.reporting import report_lengths
from tests.claims.transfer_distance.synthetic_results import assert_each_verdict

test_reference_jobs_replay = make_replay_check(
    "sgd-length-converges", "self-distance-zero", "beta-mixup-lengthens"
)
test_jobs_match_a_direct_call = make_direct_call_check("self-distance-zero", "beta-mixup-lengthens")

at_each_scale = at_scales("smoke", "cpu", "gpu")


@pytest.mark.claim("sgd-length-converges")
@at_each_scale
def test_densities_decided(experiment):
    """The rule is applied to every path."""
    records = read_records(experiment.results)
    experiment.decide()
    growth = compute_length_growth(records, experiment.thresholds["usual"])
    experiment.add_value(
        "length at the most checkpoints over that at the usual number", growth.mean()
    )
    figure = figures.plot_against_checkpoint_counts(
        records, {"B": "lengths"}, "checkpoints", "length B"
    )
    experiment.add_figure("One path at increasing checkpoint counts, a line for each seed.", figure)


@pytest.mark.claim("sgd-length-converges")
def test_densities_rule_on_synthetic_results(evidence):
    """On synthetic results the rule gives each of its verdicts."""
    cases = (
        lambda settings, _, k=k: {"lengths": np.minimum(settings.checkpoint_counts, k)}
        for k in (109, 111)
    )
    assert_each_verdict(evidence, *cases, negative_verdict="refuted")


@pytest.mark.claim("sgd-length-converges")
def test_a_sample_of_pairs_gives_the_whole_plans_length(evidence):
    """At the smoke scale, against the engine's length on every pair."""
    (record,) = compute_smoke_records(evidence)
    for count, observed in zip(
        record.settings.checkpoint_counts[:2], record.curves["lengths"], strict=False
    ):
        settings = record.settings.model_copy(update={"rounds": 1, "checkpoints": count})
        expected = compute_coupled_distance(build_smoke_problem(settings)).value
        evidence.at_most("Relative difference", abs(observed / expected - 1), 0.1)


@pytest.mark.claim("self-distance-zero")
@at_each_scale
def test_self_distance_decided(experiment):
    """The rule is applied to every seed."""
    records = read_records(experiment.results)
    experiment.decide()
    for (preset,), group in group_records(records, "preset").items():
        disjoint = [r for r in group if r.settings.disjoint_target or len({*r.settings.pair}) == 2]
        experiment.add_value(
            f"distance to fresh images over that to another task, {preset}",
            compute_self_ratios(disjoint).mean(),
        )
    setting_names = "preset", "head", "pair", "disjoint_target"
    report_lengths(
        experiment, records, "A task to itself and to another, a dot for each seed.", *setting_names
    )


@pytest.mark.claim("self-distance-zero")
def test_self_distance_rule_on_synthetic_results(evidence):
    """On synthetic results the rule gives each of its verdicts, and needs fresh images too."""

    def build_case(same, disjoint):
        def build_measurement(settings, _):
            if settings.pair[0] != settings.pair[1] or settings.preset == "default":
                return 1
            return disjoint if settings.disjoint_target else same

        return build_measurement

    cases = build_case(0, 0.09), build_case(0.11, 0.11), build_case(0, 0.11)
    assert_each_verdict(evidence, *cases, negative_verdict="refuted")


@pytest.mark.claim("beta-mixup-lengthens")
@at_each_scale
def test_mixup_decided(experiment):
    """The rule is applied to every pair and seed. The uncoupled path does not mix its inputs."""
    records = read_records(experiment.results)
    experiment.decide()
    experiment.add_figure(
        "With Beta mixup, uncoupled, and with the linear weight; a dot for each seed.",
        figures.plot_mixup_lengths(records),
    )


@pytest.mark.claim("beta-mixup-lengthens")
def test_mixup_rule_on_synthetic_results(evidence):
    """On synthetic results the rule gives each of its verdicts."""
    cases = (
        lambda settings, _, k=k: k if settings.mixing else 1 + (settings.method == "uncoupled")
        for k in (0.9, 1.1)
    )
    assert_each_verdict(evidence, *cases)


FAULTS = [
    Fault(
        "the checkpoints crowd at the start",
        claims=["sgd-length-converges"],
        file="taskspace/studies/transfer_distance/distances.py",
        right="step * count % step_count == 0",
        wrong="step <= count",
    ),
    Fault(
        "the fresh images are the same ones",
        claims=["self-distance-zero"],
        file="taskspace/studies/transfer_distance/subsets.py",
        right="training_rows[training_count * disjoint :]",
        wrong="training_rows[0:]",
    ),
    Fault(
        "the choice of mixing is ignored",
        claims=["beta-mixup-lengthens"],
        file="taskspace/studies/transfer_distance/settings.py",
        right='"head", "mixing",',
        wrong='"head",',
    ),
    Fault(
        "the default preset votes",
        claims=["self-distance-zero"],
        file="taskspace/studies/transfer_distance/rules/questions.py",
        right='["paper",]',
        wrong='["default",]',
        only="synthetic",
    ),
]
test_fault_is_caught = planting(FAULTS)
