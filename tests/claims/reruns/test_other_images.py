from paperaudit.faults import Fault, planting
from taskspace.studies.transfer_distance.matrices import FINE_TUNING
from taskspace.studies.transfer_distance.report import matrix_figures
from tests.claims.experiments import at_scales, for_claims, make_replay_check
from tests.claims.transfer_distance.direct_call import make_direct_call_check
from tests.claims.transfer_distance.records import read_matrices
from tests.claims.transfer_distance.reporting import report_mantel_tests, report_setup
from tests.claims.transfer_distance.synthetic_results import assert_each_tracking_verdict

CLAIMS = "mnist-subsets", "deepfashion-subsets"

test_reference_jobs_replay = make_replay_check("mnist-subsets", "deepfashion-subsets")
test_jobs_match_a_direct_call = make_direct_call_check(*CLAIMS)

for_each_claim = for_claims(*CLAIMS)


@for_each_claim
@at_scales("smoke", "cpu", "gpu")
def test_tracking_decided(evidence, experiment, claim):
    """The rule is applied to the matrices."""
    presets = read_matrices(experiment.results)
    experiment.decide()
    for matrices in presets:
        experiment.add_figure(
            f"The {matrices.preset} preset's means over the seeds. A row is the source.",
            matrix_figures.plot_heat_maps(matrices, matrices.largest_set, ["coupled", FINE_TUNING]),
        )
    report_mantel_tests(evidence, experiment, presets)
    report_setup(experiment, presets)


@for_each_claim
def test_rule_on_synthetic_results(evidence, claim):
    """On synthetic results the rule gives each of its verdicts."""
    assert_each_tracking_verdict(evidence)


FAULTS = [
    Fault(
        "images shrink to their brightest pixels",
        claims=["mnist-subsets", "deepfashion-subsets"],
        file="taskspace/studies/transfer_distance/problems.py",
        right="adaptive_avg_pool2d",
        wrong="adaptive_max_pool2d",
    ),
    Fault(
        "the repeat's ceiling is ignored",
        claims=["mnist-subsets"],
        file="taskspace/studies/transfer_distance/rules/correlations.py",
        right=".r < min_ceiling",
        wrong=".r < -1",
        only="synthetic",
    ),
]
test_fault_is_caught = planting(FAULTS)
