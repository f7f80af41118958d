import numpy as np
import pytest
import torch

from paperaudit.faults import Fault, planting
from taskspace.analysis.reconstruction import compute_classification_errors
from taskspace.studies.subspace.report import figures, tables
from taskspace.studies.subspace.statistics import compute_layer_ratio, find_plateau_size
from tests.claims.experiments import at_scales, for_claims, make_replay_check
from tests.claims.subspace.definitions import make_definition_check
from tests.claims.subspace.networks import load_networks
from tests.claims.subspace.synthetic_records import (
    assert_each_verdict,
    build_isomap,
    build_layer_change,
)

test_reference_jobs_replay = make_replay_check(
    "classes-raise-dimension",
    "two-classes-one-dimension",
    "width-independent",
    "meta-curvature-classes",
    "later-layers-adapt",
    "two-classes-few-parameters",
    "classification-reconstruction",
)
test_metrics_match_their_definitions = make_definition_check(
    "classes-raise-dimension",
    "two-classes-one-dimension",
    "width-independent",
    "meta-curvature-classes",
    "later-layers-adapt",
    "two-classes-few-parameters",
)

at_each_scale = at_scales("smoke", "cpu", "gpu")
GROUP_BY = ["ways", "method"]
ERROR_BAR_CAPTION = "Lines are means over the widths and seeds, and bars their range."


def report_participation(experiment, networks, group_by, pooled_settings):
    """Report the participation ratios. The caption names the `pooled_settings` of a group."""
    table = tables.tabulate_ranges(networks, group_by, lambda m, _: m.participation, ".1f")
    experiment.add_table(f"The participation ratio, over the {pooled_settings}.", table)


def build_dimension_case(get_dimension):
    """Return synthetic metrics of the dimension `get_dimension(settings)`."""

    def get_metrics(settings, *_):
        d = get_dimension(settings)
        return {"participation": d, "spectrum": [1 / d], "isomap": build_isomap(area=d)}

    return get_metrics


@pytest.mark.claim("classes-raise-dimension")
@at_each_scale
def test_classes_decided(experiment):
    """The rule is applied to every series."""
    networks = load_networks(experiment.results)
    experiment.decide()
    experiment.add_figure(
        f"Our Figure 2: PCA above, Isomap below. {ERROR_BAR_CAPTION}",
        figures.plot_spectra_by_class_count(networks),
    )
    report_participation(experiment, networks, GROUP_BY, "widths and seeds")
    experiment.add_table(
        "The area under Isomap's curve, over the widths and seeds.",
        tables.tabulate_isomap_areas(networks, GROUP_BY),
    )


@pytest.mark.claim("classes-raise-dimension")
def test_classes_rule_on_synthetic_records(evidence):
    """On synthetic records the rule gives each of its verdicts; it allows one swap, and not two."""
    orders = [3, 2, 4, 8, 16], [3, 2, 4, 16, 8], [16, 8, 4, 3, 2]
    cases = (
        build_dimension_case(lambda s, order=order: 2 + order.index(s.ways)) for order in orders
    )
    assert_each_verdict(evidence, *cases)


@pytest.mark.claim("two-classes-one-dimension")
@at_each_scale
def test_two_classes_decided(experiment):
    """The rule is applied to every network."""
    networks, group_by = load_networks(experiment.results), ["method", "hidden_sizes"]
    experiment.decide()
    experiment.add_table(
        "The first component's share of the variance, over the seeds.",
        tables.tabulate_ranges(networks, group_by, lambda m, _: m.spectrum[0], ".0%"),
    )
    report_participation(experiment, networks, ["method"], "widths and seeds")
    experiment.add_table(
        "Outside the rule: the index of the largest gap for each seed, with ? if it is not clear. "
        "A task's gradient is a sum of one term for each of its prototypes, and the grid has 25.",
        tables.tabulate_dimensions(networks, group_by),
    )


@pytest.mark.claim("two-classes-one-dimension")
def test_two_classes_rule_on_synthetic_records(evidence):
    """On synthetic records the rule gives each of its verdicts."""
    assert_each_verdict(evidence, *(build_dimension_case(lambda _, d=d: d) for d in (2, 2.1)))


@pytest.mark.claim("width-independent")
@at_each_scale
def test_width_decided(experiment):
    """The rule is applied to every method and number of classes."""
    networks = load_networks(experiment.results)
    experiment.decide()
    experiment.add_figure(
        "The dimension against the width, a line for each seed.",
        figures.plot_participation_by_width(networks),
    )
    report_participation(experiment, networks, ["ways", "hidden_sizes"], "methods and seeds")


@pytest.mark.claim("meta-curvature-classes")
@at_each_scale
def test_method_decided(experiment):
    """The rule is applied to every width and number of classes."""
    networks = load_networks(experiment.results)
    experiment.decide()
    report_participation(experiment, networks, GROUP_BY, "widths and seeds")


@for_claims("width-independent", "meta-curvature-classes")
def test_independence_rule_on_synthetic_records(evidence, claim):
    """On synthetic records the rule gives each of its verdicts."""

    def is_outlier(settings):
        if claim == "width-independent":
            return settings.hidden_sizes[-1] == 64
        return settings.method == "maml"

    cases = (build_dimension_case(lambda s, k=k: s.ways * k ** is_outlier(s)) for k in (1.24, 1.26))
    mixed = build_dimension_case(lambda s: s.ways * 2 ** (is_outlier(s) and s.ways < 4))
    assert_each_verdict(evidence, *cases, mixed=mixed)


@pytest.mark.claim("later-layers-adapt")
@at_each_scale
def test_layers_decided(experiment):
    """The rule is applied to every network."""
    networks = load_networks(experiment.results)
    experiment.decide()
    experiment.add_figure(
        f"Our Figure 6, by layer: how much a weight differs between two tasks. {ERROR_BAR_CAPTION}",
        figures.plot_layer_changes(networks),
    )
    experiment.add_table(
        "The last layer's mean difference over the first's, over the widths and seeds.",
        tables.tabulate_ranges(networks, GROUP_BY, lambda m, _: compute_layer_ratio(m), ".2g"),
    )


@pytest.mark.claim("later-layers-adapt")
def test_layers_rule_on_synthetic_records(evidence):
    """On synthetic records the rule gives each of its verdicts."""

    def build_case(last_layer):
        return lambda *_: {"layer_change": build_layer_change(layers=[1, 5, last_layer])}

    assert_each_verdict(evidence, build_case(1.1), build_case(0.9))


@pytest.mark.claim("two-classes-few-parameters")
@at_each_scale
def test_few_parameters_decided(experiment):
    """The rule is applied to every series."""
    networks = load_networks(experiment.results)
    experiment.decide()
    experiment.add_table(
        "The share of the weights that has 90% of the change, over widths and seeds.",
        tables.tabulate_ranges(networks, GROUP_BY, lambda m, _: m.layer_change.carriers, ".0%"),
    )


@pytest.mark.claim("two-classes-few-parameters")
def test_few_parameters_rule_on_synthetic_records(evidence):
    """On synthetic records the rule gives each of its verdicts."""

    def build_case(two_classes, three_classes):
        shares = {2: two_classes, 3: three_classes}
        return lambda s, *_: {"layer_change": build_layer_change(carriers=shares.get(s.ways, 0.9))}

    assert_each_verdict(evidence, build_case(0.5, 0.6), build_case(0.6, 0.7), build_case(0.2, 0.1))


@pytest.mark.claim("classification-reconstruction")
@at_each_scale
def test_classifier_decided(experiment):
    """The rule is applied to every network."""
    networks, remaining = load_networks(experiment.results), experiment.thresholds["remaining"]
    experiment.decide()
    experiment.add_figure(
        "Our Figure 10, a line for each seed.", figures.plot_decoder_accuracy(networks)
    )
    experiment.add_table(
        "Where the accuracy levels off, for each seed; at the largest size it still rises.",
        tables.tabulate_values(
            networks,
            ["ways"],
            lambda m, s: find_plateau_size(m.reconstruction_errors, s, remaining),
        ),
    )
    experiment.add_table(
        "The classifier's best accuracy. The last column is the adapted network's own.",
        tables.tabulate_ranges(
            networks, ["ways"], lambda m, _: 1 - min(m.reconstruction_errors), ".1%"
        ),
    )


@pytest.mark.claim("classification-reconstruction")
def test_classifier_rule_on_synthetic_records(evidence):
    """On synthetic records the rule gives each of its verdicts."""

    def build_case(plateau_size, decrease):
        return lambda s, *_: {
            "reconstruction_errors": [
                1 - decrease * min(k / plateau_size, 1) for k in s.embedding_sizes
            ]
        }

    assert_each_verdict(evidence, build_case(64, 0.6), build_case(128, 0.9), build_case(4, 0.4))


@pytest.mark.claim("classification-reconstruction")
def test_the_classifier_decodes_a_planted_embedding(evidence):
    """A task's second coordinate says whether its two labels are swapped. On new tasks the
    classifier is at chance with fewer than two components, and nearly always right with two."""
    rng = np.random.default_rng(0)
    z, x = rng.choice([-1.0, 1.0], (2, 400, 3)), rng.choice([-1.0, 1.0], (2, 400, 4, 1))
    y = torch.tensor(x[..., 0] * z[..., 1:2] > 0).long()
    training, test = zip(torch.tensor(x).float(), y, strict=True)
    *uninformed, informed = compute_classification_errors(
        z[0], training, z[1], test, [0, 1, 2], steps=60, seed=0
    )
    evidence.at_most("Distance from chance", max(abs(error - 0.5) for error in uninformed), 0.1)
    evidence.at_most("Error with two components", informed, 0.01)


FAULTS = [
    Fault(
        "Isomap's error leaves out the negative eigenvalues",
        claims=["classes-raise-dimension"],
        file="taskspace/analysis/isomap.py",
        right=" + ((values - positive) ** 2).sum()",
        wrong=" + 0",
    ),
    Fault(
        "the spectrum is of standard deviations",
        claims=["two-classes-one-dimension"],
        file="taskspace/analysis/components.py",
        right="values[::-1].clip(0) / values.clip(0).sum()",
        wrong="values[::-1].clip(0) ** 0.5 / (values.clip(0) ** 0.5).sum()",
    ),
    Fault(
        "the participation ratio is the inverse of the first share",
        claims=["width-independent"],
        file="taskspace/analysis/dimension.py",
        right="values.sum() ** 2 / (values**2).sum()",
        wrong="values.sum() / values.max()",
    ),
    Fault(
        "Meta-Curvature's factors learn at the weights' rate",
        claims=["meta-curvature-classes"],
        file="taskspace/studies/subspace/training.py",
        right="factor_rate=settings.factor_rate",
        wrong="factor_rate=settings.meta_rate",
    ),
    Fault(
        "a layer's change is summed, which favours the large ones",
        claims=["later-layers-adapt"],
        file="taskspace/analysis/layer_change.py",
        right="part.mean()",
        wrong="part.sum()",
    ),
    Fault(
        "the weights that change least are counted first",
        claims=["two-classes-few-parameters"],
        file="taskspace/analysis/layer_change.py",
        right="np.sort(change)[::-1]",
        wrong="np.sort(change)",
    ),
    Fault(
        "the classifier is scored on other tasks' embeddings",
        claims=["classification-reconstruction"],
        file="taskspace/analysis/reconstruction.py",
        right="test_z[:, None, :size]",
        wrong="test_z.flip(0)[:, None, :size]",
    ),
    Fault(
        "two classes need not move the fewest weights",
        claims=["two-classes-few-parameters"],
        file="taskspace/studies/subspace/rules/grid.py",
        right="two_classes < min(more_classes)",
        wrong="two_classes < max(more_classes)",
    ),
]
test_fault_is_caught = planting(FAULTS)
