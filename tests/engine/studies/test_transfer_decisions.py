from dataclasses import replace

import pytest

from taskspace.errors import InputError
from taskspace.studies.transfer_distance.decisions import decide_claim
from tests.claims.transfer_distance.synthetic_results import build_results

SHARES = {"holds_from": 0.8, "not_reproduced_up_to": 0.5}
THRESHOLDS = SHARES | {"min_accuracy": 0.3, "max_ratio": 1.1, "usual": 10}
COMMON = {"study": "distance", "training_size": 1000, "model": "mlp", "preset": "paper"}
SUBSETS = COMMON | {
    "image_size": 8,
    "task_sets": {"Figure 2": ["control", "whole", "subset"], "Other": ["a", "b"]},
    "secondary_settings": {"preset": "default"},
    "secondary_sets": ["Figure 2"],
}


def build_density_results(thresholds=THRESHOLDS, **measurements):
    settings = COMMON | {"pair": ["a", "b"], "checkpoint_counts": [10, 20]}
    measurements |= {"curves": {"lengths": [1, 3]}}
    return build_results(settings, [7], thresholds, lambda _: measurements, accuracy=0.6)


def decide_subsets(**changes):
    """Decide `subset-asymmetry` on one seed. No length under the secondary preset converges."""

    def build_measurement(job):
        if job.settings.preset == "default":
            return {"value": None, "endpoint_accuracies": None}
        return {"value": 1 if job.settings.pair[0] == "whole" else 2}

    results = build_results(SUBSETS | changes, [7], SHARES | {"times_chance": 2}, build_measurement)
    return decide_claim("subset-asymmetry", results)


def test_the_reason_ends_with_the_network_and_its_accuracy():
    assert decide_claim("sgd-length-converges", build_density_results()) == (
        "refuted",
        "It settles on 0 of 1 paths: at 20 checkpoints the length is 3.0 times that at 10. The "
        "network is mlp, on 1,000 training images a task; held-out accuracy at the deciding paths' "
        "ends is 60% to 90%.",
    )


def test_the_thresholds_of_the_results_decide():
    results = build_density_results(THRESHOLDS | {"max_ratio": 3.5})
    assert decide_claim("sgd-length-converges", results).verdict == "holds"


def test_a_diverged_job_is_inconclusive():
    results = build_density_results()
    record = results.records[0].model_copy(update={"measurements": None, "convergence_error": "x"})
    results = replace(results, records=[record])
    expected = "inconclusive", results.describe_divergence()
    assert decide_claim("sgd-length-converges", results) == expected


def test_an_unconverged_length_is_inconclusive_outside_a_comparison():
    decision = decide_claim("sgd-length-converges", build_density_results(value=None))
    assert decision == ("inconclusive", "1 of 1 lengths did not converge.")


def test_an_unknown_claim_is_rejected():
    with pytest.raises(InputError, match="'no-such-claim'"):
        decide_claim("no-such-claim", build_density_results())


@pytest.mark.parametrize("name", THRESHOLDS)
def test_a_missing_threshold_is_rejected(name):
    thresholds = {key: value for key, value in THRESHOLDS.items() if key != name}
    with pytest.raises(InputError, match=f"'{name}' is missing"):
        decide_claim("sgd-length-converges", build_density_results(thresholds))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"times_chance": 2}, "'times_chance' is unknown"),
        ({"usual": 15}, "'usual' is 15, which is none of the checkpoint_counts 10, 20"),
    ],
)
def test_an_unusable_threshold_is_rejected(change, message):
    with pytest.raises(InputError, match=message):
        decide_claim("sgd-length-converges", build_density_results(THRESHOLDS | change))


def test_a_secondary_preset_without_converged_lengths_leaves_the_verdict():
    verdict, reason = decide_subsets()
    assert verdict == "holds"
    assert "With our default preset the rule would give inconclusive." in reason


def test_a_secondary_preset_without_the_rules_task_set_is_not_mentioned():
    assert decide_subsets(secondary_sets=["Other"]) == decide_subsets(secondary_sets=[])


def test_a_comparison_without_the_rules_task_set_is_rejected():
    with pytest.raises(InputError, match="needs the task set 'Figure 2'"):
        decide_subsets(excluded_sets=["Figure 2"])
