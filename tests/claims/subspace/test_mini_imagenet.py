import numpy as np
import pytest

from paperaudit.faults import Fault, planting
from taskspace.studies.subspace.report import figures, tables
from tests.claims.experiments import at_scales, for_claims, make_replay_check
from tests.claims.subspace.definitions import make_definition_check
from tests.claims.subspace.networks import load_networks
from tests.claims.subspace.synthetic_records import assert_each_verdict, build_isomap

test_reference_jobs_replay = make_replay_check(
    "miniimagenet-lower", "dimension-over-training", "meta-curvature-overfits"
)
test_metrics_match_their_definitions = make_definition_check(
    "miniimagenet-lower", "dimension-over-training", "meta-curvature-overfits"
)

at_each_scale = at_scales("smoke", "gpu", "paper")
RISING_ACCURACY = [0.2, 0.5, 0.6, 0.62]


def report_isomap_areas(experiment, networks):
    """Report the areas under the Isomap curves, by data set and method."""
    experiment.add_table(
        "The area under Isomap's curve at the two ends of training, over the seeds.",
        tables.tabulate_isomap_areas(networks, ["family", "method"]),
    )


def build_curve_case(areas, accuracies=RISING_ACCURACY):
    """Return synthetic metrics that interpolate these values at epochs 0, 10, 60 and 100."""

    def get_metrics(settings, seed_index, epoch):
        area, accuracy = (np.interp(epoch, [0, 10, 60, 100], v) for v in (areas, accuracies))
        return {"isomap": build_isomap(area=area), "accuracy": accuracy}

    return get_metrics


@pytest.mark.claim("miniimagenet-lower")
@at_each_scale
def test_comparison_decided(experiment):
    """The rule is applied to every pair of networks. The smoke scale has synthetic images."""
    networks = load_networks(experiment.results)
    experiment.decide()
    report_isomap_areas(experiment, networks)
    experiment.add_figure(
        "Our Figure 4. Lines are means over the seeds, and epoch 0 is the untrained network.",
        figures.plot_isomap_errors_by_epoch(networks),
    )


@pytest.mark.claim("miniimagenet-lower")
def test_comparison_rule_on_synthetic_records(evidence):
    """On synthetic records the rule gives each of its verdicts, and needs both conditions."""

    def build_case(mini_imagenet_areas):
        areas = {"omniglot": [9, 9, 10, 9], "mini-imagenet": mini_imagenet_areas}
        return lambda s, *arguments: build_curve_case(areas[s.family])(s, *arguments)

    assert_each_verdict(evidence, *map(build_case, [[5, 5, 8, 5], [5, 5, 5, 5], [10, 10, 16, 10]]))


@for_claims("dimension-over-training", "meta-curvature-overfits")
@at_each_scale
def test_course_decided(experiment, claim):
    """The rule is applied to every network. The smoke scale has synthetic images."""
    networks = load_networks(experiment.results)
    experiment.decide()
    report_isomap_areas(experiment, networks)
    experiment.add_figure(
        "Our Figure 9 for this method, a line for each seed.",
        figures.plot_training_curves(networks),
    )


@pytest.mark.claim("dimension-over-training")
def test_peak_rule_on_synthetic_records(evidence):
    """On synthetic records the rule gives each of its verdicts, and needs each condition."""
    early_peak = [5, 9, 7, 6]
    opposing = [build_curve_case(areas) for areas in ([9, 9, 7, 6], [5, 9, 9, 8.9], [5, 6, 9, 6])]
    opposing.append(build_curve_case(early_peak, [0.2, 0.6, 0.5, 0.5]))
    assert_each_verdict(evidence, build_curve_case(early_peak), *opposing)


@pytest.mark.claim("meta-curvature-overfits")
def test_overfitting_rule_on_synthetic_records(evidence):
    """On synthetic records the rule gives each of its verdicts, and needs each condition."""
    falling_areas, early_peak = [9, 9, 7, 6], [0.2, 0.6, 0.55, 0.5]
    accuracies = RISING_ACCURACY, [0.2, 0.6, 0.59, 0.59], [0.2, 0.5, 0.6, 0.5]
    opposing = [build_curve_case(falling_areas, accuracy) for accuracy in accuracies]
    opposing.append(build_curve_case([5, 6, 7, 8], early_peak))
    assert_each_verdict(evidence, build_curve_case(falling_areas, early_peak), *opposing)


FAULTS = [
    Fault(
        "Isomap's error is not normalised",
        claims=["miniimagenet-lower", "dimension-over-training"],
        file="taskspace/analysis/isomap.py",
        right="errors / (errors[0] or 1)",
        wrong="errors",
    ),
    Fault(
        "the accuracy is taken for the error",
        claims=["meta-curvature-overfits"],
        file="taskspace/studies/subspace/metrics.py",
        right="outputs.argmax(-1) != y",
        wrong="outputs.argmax(-1) == y",
    ),
    Fault(
        "any decrease in accuracy counts as overfitting",
        claims=["meta-curvature-overfits"],
        file="taskspace/studies/subspace/rules/images.py",
        right="accuracy[peak] - min_drop",
        wrong="accuracy[peak]",
    ),
]
test_fault_is_caught = planting(FAULTS)
