import pytest

from paperaudit.faults import Fault, planting
from taskspace.studies.transfer_distance.report import figures, tables
from tests.claims.experiments import at_scales, make_replay_check
from tests.claims.transfer_distance.direct_call import make_direct_call_check
from tests.claims.transfer_distance.records import read_records
from tests.claims.transfer_distance.synthetic_results import assert_each_verdict

test_reference_jobs_replay = make_replay_check("loop-converges", "initial-plan-insensitive")
test_jobs_match_a_direct_call = make_direct_call_check("loop-converges", "initial-plan-insensitive")

at_each_scale = at_scales("smoke", "cpu", "gpu")


def report_rounds(experiment, records, setting_name):
    """Report the length in each round and in the last, by the values of `setting_name`."""
    experiment.add_figure(
        "The length in each round of Eq. 12, a line for each pair and seed.",
        figures.plot_round_lengths(records, setting_name),
    )
    experiment.add_table("The last round.", tables.tabulate_lengths(records, "pair", setting_name))


@pytest.mark.claim("loop-converges")
@at_each_scale
def test_convergence_decided(experiment):
    """The rule is applied to every run."""
    records = read_records(experiment.results)
    experiment.decide()
    report_rounds(experiment, records, "preset")


@pytest.mark.claim("loop-converges")
def test_convergence_rule_on_synthetic_results(evidence):
    """On synthetic results the rule gives each of its verdicts."""
    cases = (lambda *_, k=k: {"round_lengths": [3, 2, 1.5, 1, k]} for k in (0.96, 0.94, 1.06))
    assert_each_verdict(evidence, *cases)


@pytest.mark.claim("initial-plan-insensitive")
@at_each_scale
def test_first_plan_decided(experiment):
    """The rule is applied to every pair and seed. The smoke scale has an untrained probe."""
    records = read_records(experiment.results)
    experiment.decide()
    report_rounds(experiment, records, "first_plan")


@pytest.mark.claim("initial-plan-insensitive")
def test_first_plan_rule_on_synthetic_results(evidence):
    """On synthetic results the rule gives each of its verdicts."""
    cases = (lambda settings, _, k=k: k if settings.first_plan else 1 for k in (1.09, 1.11, 0.9))
    assert_each_verdict(evidence, *cases)


FAULTS = [
    Fault(
        "the number of rounds is ignored",
        claims=["loop-converges"],
        file="taskspace/studies/transfer_distance/settings.py",
        right='"block_size", "rounds",',
        wrong='"block_size",',
    ),
    Fault(
        "every first plan is from pixels",
        claims=["initial-plan-insensitive"],
        file="taskspace/studies/transfer_distance/settings.py",
        right="include=_ENGINE_SETTINGS, exclude_none=True)",
        wrong='include=_ENGINE_SETTINGS, exclude_none=True) | {"first_plan": "pixels"}',
    ),
    Fault(
        "the accuracy floor reads the best network",
        claims=["loop-converges"],
        file="taskspace/studies/transfer_distance/rules/accuracy_floors.py",
        right="min(list_accuracies(records))",
        wrong="max(list_accuracies(records))",
        only="synthetic",
    ),
]
test_fault_is_caught = planting(FAULTS)
