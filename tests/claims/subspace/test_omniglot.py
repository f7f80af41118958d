import numpy as np
import pytest

from paperaudit.faults import Fault, planting
from taskspace.analysis.subspace import analyse
from taskspace.studies.subspace.formatting import format_setting
from taskspace.studies.subspace.networks import group_networks
from taskspace.studies.subspace.report import figures, tables
from taskspace.studies.subspace.statistics import compute_compression, is_compression_recorded
from tests.claims.experiments import at_scales, make_replay_check
from tests.claims.subspace.definitions import make_definition_check
from tests.claims.subspace.networks import load_networks
from tests.claims.subspace.synthetic_records import assert_each_verdict, build_isomap

test_reference_jobs_replay = make_replay_check(
    "omniglot-subspace", "omniglot-dimension", "dimension-tracks-performance"
)
test_metrics_match_their_definitions = make_definition_check(
    "omniglot-subspace", "dimension-tracks-performance"
)

at_each_scale = at_scales("smoke", "cpu", "gpu", "paper")
GROUP_BY = ["method"]
EPOCH_CAPTION = "Lines are means over the seeds, and epoch 0 is the untrained network."


def report_compression(experiment, networks, size_share):
    """Report the compression at the last epoch, and at the worst epoch of each network."""
    for index, name in enumerate(["The variance within", "Isomap's error at"]):
        experiment.add_table(
            f"{name} the rule's number of dimensions, at the last epoch, over the seeds.",
            tables.tabulate_ranges(
                networks,
                GROUP_BY,
                lambda m, s, k=index: compute_compression(m, s, size_share)[k],
                ".2f",
            ),
        )
    experiment.add_table(
        "Each network's worst epoch on either measure, which the rule uses.",
        tables.tabulate_worst_compression(networks, size_share),
    )


@pytest.mark.claim("omniglot-subspace")
@at_each_scale
def test_subspace_decided(experiment):
    """The rule is applied to every network. The smoke scale has synthetic images."""
    networks, size_share = load_networks(experiment.results), experiment.thresholds["size_share"]
    experiment.decide()
    for (method,), group in group_networks(networks, "method").items():
        accuracy = np.mean([network.trained.accuracy for network in group])
        experiment.add_value(f"test accuracy of {format_setting(method)}", accuracy)
    experiment.add_figure(
        f"Our Figure 4 for Omniglot, and the Isomap half of Figure 8. {EPOCH_CAPTION}",
        figures.plot_isomap_errors_by_epoch(networks),
    )
    experiment.add_figure(
        f"The PCA half of our Figure 8. {EPOCH_CAPTION}",
        figures.plot_explained_variance_by_epoch(networks),
    )
    if is_compression_recorded(networks, size_share):
        report_compression(experiment, networks, size_share)
    table = tables.tabulate_ranges(networks, GROUP_BY, lambda m, _: m.accuracy, ".1%")
    experiment.add_table(
        "Test accuracy, over the seeds. Chance is 20%.", [row[:-1] for row in table]
    )


@pytest.mark.claim("omniglot-subspace")
def test_subspace_rule_on_synthetic_records(evidence):
    """On synthetic records the rule gives each of its verdicts; one bad epoch is enough."""

    def build_case(*values_at_epoch_3):
        def get_metrics(settings, seed_index, epoch):
            variance, error = values_at_epoch_3 if epoch == 3 else (0.9, 0.1)
            isomap = build_isomap(errors=[1] * 49 + [error, 0])
            return {"spectrum": [variance / 50] * 51, "isomap": isomap}

        return get_metrics

    opposing = build_case(0.495, 0.6), build_case(0.6, 0.66)
    assert_each_verdict(evidence, build_case(0.51, 0.64), *opposing)


@pytest.mark.claim("omniglot-subspace")
def test_the_rule_separates_50_dimensions_from_5000(evidence):
    """Gaussian clouds of 500 points: the rule's limits pass one in 50 dimensions, and each of them
    fails one in 5,000. The errors that the rule quotes are these."""
    thresholds, rng = evidence.experiment.thresholds, np.random.default_rng(0)
    low, middle, high = (analyse(rng.normal(size=(500, count))) for count in (50, 100, 5000))
    errors = [cloud.isomap.errors[49] for cloud in (low, middle, high)]
    assert errors == pytest.approx([0.65, 0.69, 0.75], abs=0.02)
    evidence.at_most(
        "Isomap's error in 50 dimensions", low.isomap.errors[49], thresholds["max_isomap_error"]
    )
    assert high.isomap.errors[49] > thresholds["max_isomap_error"]
    assert sum(high.spectrum[:50]) < thresholds["min_variance"] < sum(low.spectrum[:50])


@pytest.mark.claim("omniglot-dimension")
@at_each_scale
def test_dimension_decided(experiment):
    """The rule is applied to every network. The smoke scale has synthetic images."""
    networks = load_networks(experiment.results)
    experiment.decide()
    experiment.add_table(
        "The index of the largest gap for each seed, with ? if it is not clear.",
        tables.tabulate_dimensions(networks, GROUP_BY),
    )
    experiment.add_table(
        "The ratio of the eigenvalues across that gap.",
        tables.tabulate_ranges(networks, GROUP_BY, lambda m, _: m.gap, ".2f"),
    )
    experiment.add_table(
        "The participation ratio.",
        tables.tabulate_ranges(networks, GROUP_BY, lambda m, _: m.participation, ".0f"),
    )


@pytest.mark.claim("omniglot-dimension")
def test_dimension_rule_on_synthetic_records(evidence):
    """On synthetic records the rule gives each of its verdicts."""

    def build_case(*dimensions):
        return lambda settings, seed_index, _: {"dimension": dimensions[seed_index]}

    opposing = build_case(None, None, None), build_case(10, 40, 160)
    assert_each_verdict(evidence, build_case(33, 40, 49), *opposing)


@pytest.mark.claim("omniglot-dimension")
def test_the_estimator_detects_a_planted_gap_at_128(evidence):
    """Among 500 tasks it finds a planted subspace of 128 dimensions, under noise that has a fifth
    of the variance. In the noise alone it finds none."""
    rng, settings = np.random.default_rng(0), evidence.experiment.settings
    noise = rng.normal(size=(settings["test_tasks"], 3000)) * np.sqrt(128 / 4)
    planted = rng.normal(size=(len(noise), 128)) @ rng.normal(size=(128, 3000))
    subspaces = [
        analyse(rows, max_dimension=settings["max_dimension"]) for rows in (planted + noise, noise)
    ]
    assert [subspace.dimension for subspace in subspaces] == [128, None]


@pytest.mark.claim("dimension-tracks-performance")
@at_each_scale
def test_tracking_decided(experiment):
    """The rule is applied to every network. The smoke scale has synthetic images."""
    networks = load_networks(experiment.results)
    experiment.decide()
    experiment.add_figure(
        "What Figure 9 shows for miniImageNet, here for Omniglot. A line for each seed.",
        figures.plot_training_curves(networks),
    )
    experiment.add_table(
        "The area under Isomap's curve at the two ends, and its correlation with accuracy.",
        tables.tabulate_accuracy_correlations(networks),
    )


@pytest.mark.claim("dimension-tracks-performance")
def test_tracking_rule_on_synthetic_records(evidence):
    """On synthetic records the rule gives each of its verdicts; the methods must agree in sign."""

    def build_case(get_area):
        return lambda s, _, e: {"accuracy": e, "isomap": build_isomap(area=get_area(s, e))}

    uncorrelated = build_case(lambda _, epoch: abs(epoch - 4.4))
    opposite_signs = build_case(lambda s, epoch: epoch if s.method == "maml" else -epoch)
    assert_each_verdict(
        evidence, build_case(lambda _, epoch: 9 - epoch), uncorrelated, opposite_signs
    )


FAULTS = [
    Fault(
        "the networks are tested on their training characters",
        claims=["omniglot-subspace"],
        file="taskspace/studies/subspace/study.py",
        right="measure_learner(learner, test_family, settings, seed)",
        wrong="measure_learner(learner, training_family, settings, seed)",
    ),
    Fault(
        "every largest gap counts as clear",
        claims=["omniglot-dimension"],
        file="taskspace/analysis/dimension.py",
        right="None if doubt else candidate",
        wrong="candidate",
    ),
    Fault(
        "every epoch is the last",
        claims=["dimension-tracks-performance"],
        file="taskspace/studies/subspace/study.py",
        right="epoch * settings.meta_steps // settings.epochs",
        wrong="bool(epoch) * settings.meta_steps",
    ),
    Fault(
        "the best epoch decides instead of the worst",
        claims=["omniglot-subspace"],
        file="taskspace/studies/subspace/statistics.py",
        right="min(e.variance for e in epochs)",
        wrong="max(e.variance for e in epochs)",
    ),
]
test_fault_is_caught = planting(FAULTS)
