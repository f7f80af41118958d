import numpy as np
import pytest

from paperaudit.faults import Fault, planting
from taskspace.experiments.seeding import create_generator
from taskspace.studies.subspace.report import panels, tables
from taskspace.studies.subspace.statistics import compute_isomap_decrease, find_plateau_size
from tests.claims.experiments import at_scales, make_replay_check
from tests.claims.subspace.definitions import ReferenceJob, make_definition_check
from tests.claims.subspace.networks import load_networks
from tests.claims.subspace.synthetic_records import (
    assert_each_verdict,
    build_isomap,
    compute_verdict,
)
from tests.oracles import subspace as oracle

test_reference_jobs_replay = make_replay_check(
    "sine-needs-meta-training",
    "sine-isomap",
    "sine-reconstruction",
    "subspace-minimal",
    "meta-curvature-same",
)
test_metrics_match_their_definitions = make_definition_check(
    "sine-needs-meta-training", "sine-isomap", "meta-curvature-same"
)

at_each_scale = at_scales("smoke", "cpu", "gpu")
GROUP_BY = ["sines", "method"]
GAP_CAPTION = "The index of the largest gap for each seed, with ? if the gap is not clear."


def build_decreasing_errors(field, offset):
    """Return synthetic errors that decrease linearly until N + `offset` components."""
    return lambda s, *_: {field: [max(1 - k / (s.sines + offset), 0) for k in s.embedding_sizes]}


def recompute_decoder_inputs(job):
    """Return the learner, the PCA's mean and axes, and two splits of (tasks, amplitudes, rows)."""
    settings, family = job.settings, job.build_test_family()
    learner = job.train_learner(settings.epochs)
    basis = job.adapt_parameters(learner, job.sample_test_tasks())
    generator = create_generator(job.network.seed, "readers")
    samples = [
        family.sample_with_parameters(n, generator)
        for n in (settings.decoder_tasks, settings.test_tasks)
    ]
    splits = [
        (tasks, amplitudes.numpy(), job.adapt_parameters(learner, tasks))
        for tasks, amplitudes in samples
    ]
    return (
        learner,
        basis.mean(0),
        oracle.compute_principal_axes(basis, max(settings.embedding_sizes)),
        *splits,
    )


@pytest.mark.claim("sine-needs-meta-training")
@at_each_scale
def test_meta_training_decided(experiment):
    """The rule is applied to each network before and after training."""
    networks = load_networks(experiment.results)
    experiment.decide()
    experiment.add_table(GAP_CAPTION, tables.tabulate_dimensions(networks, ["sines"]))


@pytest.mark.claim("sine-needs-meta-training")
def test_meta_training_rule_on_synthetic_records(evidence):
    """On synthetic records the rule gives each of its verdicts."""

    def get_verdict(*match_counts, **options):
        trained, untrained, fixed = (
            lambda s, seed_index, _, count=count: {"candidate": s.sines * (seed_index < count)}
            for count in match_counts
        )
        return compute_verdict(evidence, trained, untrained=untrained, fixed=fixed, **options)

    assert get_verdict(4, 2, 3) == "holds"
    assert get_verdict(4, 2, 4) == "conditional"
    assert get_verdict(5, 4, 5) == "refuted"
    assert {get_verdict(3, 0, 0), get_verdict(5, 3, 0), get_verdict(5, 0, 0, error=0.6)} == {
        "inconclusive"
    }


@pytest.mark.claim("sine-isomap")
@at_each_scale
def test_isomap_decided(experiment):
    """The rule is applied to every network."""
    networks = load_networks(experiment.results)
    experiment.decide()
    experiment.add_figure(
        "Our Figure 7. Isomap's error over its first value, a line for each seed. The vertical "
        "line marks $N$.",
        panels.plot_panels(networks, ["sines"], panels.ISOMAP_ERROR, x_label="dimensions"),
    )
    experiment.add_table(
        "Where the curve bends most, for each seed.",
        tables.tabulate_isomap_knees(networks, GROUP_BY),
    )
    experiment.add_table(
        "How much of the curve's fall, up to 20 dimensions, is over by $N$.",
        tables.tabulate_ranges(networks, GROUP_BY, compute_isomap_decrease, ".0%"),
    )


@pytest.mark.claim("sine-isomap")
def test_isomap_rule_on_synthetic_records(evidence):
    """On synthetic records the rule gives each of its verdicts."""
    cases = (lambda s, *_, k=k: {"isomap": build_isomap(knee=s.sines + k)} for k in (0, 1))
    assert_each_verdict(evidence, *cases)


@pytest.mark.claim("sine-isomap")
def test_the_knee_is_the_kernels_largest_gap(evidence):
    """On one network of the smoke scale, against the eigenvalues of a plain Isomap kernel."""
    job = ReferenceJob(evidence)
    rows = job.adapt_parameters(job.train_learner(1), job.sample_test_tasks())
    values = np.linalg.eigvalsh(oracle.compute_isomap_kernel(rows, job.settings.neighbours))[::-1]
    assert job.network.trained.isomap.knee == oracle.find_largest_gap(values.clip(-values[-1]), 15)


def report_error_curves(experiment, row, caption):
    """Report the error curves of the `PanelRow` `row`, and the size at which each plateaus."""

    def find_size(metrics, settings):
        _, errors = row.get_curve(metrics, settings)
        return find_plateau_size(errors, settings, experiment.thresholds["remaining"])

    networks = load_networks(experiment.results)
    experiment.add_figure(
        f"{caption} A line for each seed; the vertical line marks $N$.",
        panels.plot_panels(networks, ["sines"], row, x_label="components"),
    )
    experiment.add_table(
        "Where the error levels off, for each seed.",
        tables.tabulate_values(networks, GROUP_BY, find_size),
    )


@pytest.mark.claim("sine-reconstruction")
@at_each_scale
def test_reconstruction_decided(experiment):
    """The rule is applied to every network."""
    experiment.decide()
    caption = "Our Figure 5. The error in new tasks' amplitudes, over that of guessing their mean."
    report_error_curves(experiment, panels.RECONSTRUCTION_ERROR, caption)


@pytest.mark.claim("sine-reconstruction")
def test_reconstruction_rule_on_synthetic_records(evidence):
    """On synthetic records the rule gives each of its verdicts."""
    cases = (build_decreasing_errors("reconstruction_errors", offset) for offset in (0, 1, -1))
    assert_each_verdict(evidence, *cases)


@pytest.mark.claim("sine-reconstruction")
def test_reconstruction_is_least_squares_on_new_tasks(evidence):
    """On one network of the smoke scale, against numpy's SVD and least squares."""
    job = ReferenceJob(evidence)
    _, mean, axes, (_, training_amplitudes, training_rows), (_, test_amplitudes, test_rows) = (
        recompute_decoder_inputs(job)
    )
    errors = []
    for size in job.settings.embedding_sizes:
        training, test = (
            np.c_[np.ones(len(rows)), (rows - mean) @ axes[:size].T]
            for rows in (training_rows, test_rows)
        )
        predictions = test @ np.linalg.lstsq(training, training_amplitudes)[0]
        errors.append(((predictions - test_amplitudes) ** 2).mean())
    recorded = np.array(job.network.trained.reconstruction_errors)
    evidence.at_most("Relative difference", abs(recorded * errors[0] / errors - 1).max(), 1e-3)


@pytest.mark.claim("subspace-minimal")
@at_each_scale
def test_minimality_decided(experiment):
    """The rule is applied to every network."""
    experiment.decide()
    caption = "The query error on new tasks, when their adapted weights keep so many components."
    report_error_curves(experiment, panels.PROJECTION_ERROR, caption)


@pytest.mark.claim("subspace-minimal")
def test_minimality_rule_on_synthetic_records(evidence):
    """On synthetic records the rule gives each of its verdicts."""
    cases = (build_decreasing_errors("projection_errors", offset) for offset in (0, 1, -1))
    assert_each_verdict(evidence, *cases)


@pytest.mark.claim("subspace-minimal")
def test_projected_weights_give_the_recorded_errors(evidence):
    """On one network of the smoke scale: project by numpy's SVD, and run each task's own module."""
    job = ReferenceJob(evidence)
    learner, mean, axes, _, (tasks, _, rows) = recompute_decoder_inputs(job)
    errors = job.network.trained.projection_errors
    for size, recorded in zip(job.settings.embedding_sizes, errors, strict=True):
        projected = mean + (rows - mean) @ axes[:size].T @ axes[:size]
        expected = job.compute_relative_error(learner, projected, tasks)
        evidence.at_most("Relative difference", abs(recorded / expected - 1), 1e-4)


@pytest.mark.claim("meta-curvature-same")
@at_each_scale
def test_both_methods_decided(experiment):
    """The rule is applied to every pair of networks."""
    networks = load_networks(experiment.results)
    experiment.decide()
    experiment.add_figure(
        "The spectrum under each method, a line for each seed. The vertical line marks $N$.",
        panels.plot_panels(networks, ["sines"], panels.SPECTRUM, x_label="component"),
    )
    experiment.add_table(GAP_CAPTION, tables.tabulate_dimensions(networks, GROUP_BY))


@pytest.mark.claim("meta-curvature-same")
def test_both_methods_rule_on_synthetic_records(evidence):
    """On synthetic records the rule gives each of its verdicts."""
    cases = (lambda s, *_, k=k: {"candidate": s.sines + k * (s.method == "maml")} for k in (0, 1))
    assert_each_verdict(evidence, *cases)


FAULTS = [
    Fault(
        "the untrained network has had an epoch",
        claims=["sine-needs-meta-training"],
        file="taskspace/studies/subspace/study.py",
        right="epoch * settings.meta_steps // settings.epochs",
        wrong="max(epoch * settings.meta_steps // settings.epochs, 1)",
    ),
    Fault(
        "the geodesic distances are not squared",
        claims=["sine-isomap"],
        file="taskspace/analysis/isomap.py",
        right="fitted.dist_matrix_**2",
        wrong="fitted.dist_matrix_",
    ),
    Fault(
        "the regression is fitted on the tasks that score it",
        claims=["sine-reconstruction"],
        file="taskspace/analysis/reconstruction.py",
        right="fit(training_embeddings[:, :size], training_targets)",
        wrong="fit(test_embeddings[:, :size], test_targets)",
    ),
    Fault(
        "the projection keeps one component too many",
        claims=["subspace-minimal"],
        file="taskspace/studies/subspace/metrics.py",
        right="test_embeddings[:, :size]",
        wrong="test_embeddings[:, : size + 1]",
    ),
    Fault(
        "Meta-Curvature is MAML",
        claims=["meta-curvature-same"],
        file="taskspace/meta/curvature.py",
        right='"meta-curvature": MetaCurvature',
        wrong='"meta-curvature": MAML',
    ),
    Fault(
        "the claim is mapped to the rule for PCA",
        claims=["sine-isomap"],
        file="taskspace/studies/subspace/decisions.py",
        right="_NetworkRule(sines.decide_isomap)",
        wrong="_NetworkRule(sines.decide_pca)",
    ),
]
test_fault_is_caught = planting(FAULTS)
