import numpy as np
import pytest
import torch

from paperaudit.faults import Fault, planting
from taskspace.meta import TiedSines
from taskspace.studies.subspace.report import tables
from taskspace.studies.subspace.report.figures import plot_polar_embedding
from taskspace.studies.subspace.report.panels import ISOMAP_ERROR, SPECTRUM, plot_panels
from taskspace.studies.subspace.statistics import compute_polar_agreement
from tests.claims.experiments import at_scales, make_replay_check
from tests.claims.subspace.definitions import ReferenceJob, make_definition_check
from tests.claims.subspace.networks import load_networks
from tests.claims.subspace.synthetic_records import assert_each_verdict, compute_verdict
from tests.oracles import subspace as oracle

test_reference_jobs_replay = make_replay_check("dimension-redundant-tasks", "sine-polar")
test_metrics_match_their_definitions = make_definition_check("dimension-redundant-tasks")

at_each_scale = at_scales("smoke", "cpu", "gpu")


@pytest.mark.claim("dimension-redundant-tasks")
@at_each_scale
def test_ties_decided(experiment):
    """The rule is applied to both kinds of tie."""
    networks, group_by = load_networks(experiment.results), ["sines", "tie"]
    experiment.decide()
    experiment.add_figure(
        "Sums of $N$ sines, a line for each seed. The vertical line marks the $N/2$ free ones.",
        plot_panels(networks, group_by, SPECTRUM, ISOMAP_ERROR, x_label="dimensions"),
    )
    experiment.add_table(
        "PCA's largest gap for each seed, with ? if it is not clear. $N/2$ amplitudes are free.",
        tables.tabulate_dimensions(networks, group_by),
    )
    experiment.add_table(
        "Where Isomap's curve bends most, for each seed.",
        tables.tabulate_isomap_knees(networks, group_by),
    )


@pytest.mark.claim("dimension-redundant-tasks")
def test_ties_rule_on_synthetic_records(evidence):
    """On synthetic records the rule gives each of its verdicts."""

    def get_verdict(linear_count, quadratic_count, **options):
        def get_metrics(settings, seed_index, _):
            is_match = seed_index < (linear_count if settings.tie == "linear" else quadratic_count)
            return {"candidate": settings.sines // 2 if is_match else settings.sines}

        return compute_verdict(evidence, get_metrics, **options)

    assert [get_verdict(4, 4), get_verdict(5, 2), get_verdict(2, 0)] == [
        "holds",
        "conditional",
        "refuted",
    ]
    assert {get_verdict(5, 3), get_verdict(5, 5, error=0.6)} == {"inconclusive"}


@pytest.mark.claim("dimension-redundant-tasks")
@pytest.mark.parametrize(
    ("tie", "compute_partner"),
    [("linear", lambda a: 5.1 - a), ("quadratic", lambda a: 0.1 + (2 * a - 5.1) ** 2 / 4.9)],
    ids=["linear", "quadratic"],
)
def test_the_amplitudes_are_tied(evidence, tie, compute_partner):
    """Least squares on each task's support points gives two free amplitudes and their partners."""
    tasks, free = TiedSines(sines=4, tie=tie).sample_with_parameters(
        50, torch.Generator().manual_seed(0)
    )
    for x, y, free_amplitudes in zip(*(t.numpy() for t in (*tasks[:2], free)), strict=True):
        fitted = np.linalg.lstsq(np.sin(x * [1, 2, 3, 4]), y)[0].ravel()
        evidence.at_most(
            "Amplitudes",
            abs(fitted - np.r_[free_amplitudes, compute_partner(free_amplitudes)]).max(),
            1e-10,
        )


@pytest.mark.claim("sine-polar")
@at_each_scale
def test_polar_decided(experiment):
    """The rule is applied to every network."""
    networks = load_networks(experiment.results)
    experiment.decide()
    experiment.add_figure(
        "Our Figure 1, for the first seed. A dot is a task's adapted weights, and its area grows "
        "with the amplitude.",
        plot_polar_embedding(networks[0]),
    )
    experiment.add_table(
        "The radius's rank correlation with the amplitude.",
        tables.tabulate_ranges(networks, [], lambda m, _: compute_polar_agreement(m)[0], ".3f"),
    )
    experiment.add_table(
        "The angle's mean cosine with the phase.",
        tables.tabulate_ranges(networks, [], lambda m, _: compute_polar_agreement(m)[1], ".3f"),
    )


@pytest.mark.claim("sine-polar")
def test_polar_rule_on_synthetic_records(evidence):
    """A rotated and reflected disc counts; a ring, and a disc with twice the angle, do not."""
    amplitude, phase = np.random.default_rng(0).uniform([0.1, 0], [5, 2 * np.pi], (200, 2)).T

    def build_case(radius, angle):
        points = np.c_[amplitude, phase, radius * np.cos(angle), radius * np.sin(angle)]
        return lambda *_: {"polar_points": points.tolist()}

    opposing = build_case(1 + phase / 100, phase), build_case(amplitude, 2 * phase)
    assert_each_verdict(evidence, build_case(amplitude**2, 1 - phase), *opposing)


@pytest.mark.claim("sine-polar")
def test_the_plane_is_the_first_two_components(evidence):
    """On one network of the smoke scale: the recorded amplitudes and phases give the tasks' curves,
    and the coordinates are those of numpy's SVD, up to their signs and a common scale."""
    job = ReferenceJob(evidence)
    tasks = job.sample_test_tasks()
    amplitude, phase, *recorded = np.transpose(job.network.trained.polar_points)
    curves = amplitude[:, None] * np.sin(tasks.query_x[..., 0].numpy() + phase[:, None])
    evidence.at_most("Curves", abs(curves - tasks.query_y[..., 0].numpy()).max(), 1e-12)
    assert set(phase // (np.pi / 2)) == {0, 1, 2, 3}
    rows = job.adapt_parameters(job.train_learner(1), tasks)
    expected = oracle.compute_principal_axes(rows, 2) @ (rows - rows.mean(0)).T
    recorded, expected = (
        np.array(z) * np.sign(z)[:, :1] / np.linalg.norm(z) for z in (recorded, expected)
    )
    evidence.at_most("Coordinates", abs(recorded - expected).max(), 1e-4)


FAULTS = [
    Fault(
        "the quadratic tie is another parabola",
        claims=["dimension-redundant-tasks"],
        file="taskspace/meta/sines.py",
        right="(2 * u - 1) ** 2",
        wrong="u**2",
    ),
    Fault(
        "the phases cover half of the circle",
        claims=["sine-polar"],
        file="taskspace/meta/sines.py",
        right="(0, 2 * math.pi)",
        wrong="(0, math.pi)",
    ),
    Fault(
        "either the radius or the angle suffices",
        claims=["sine-polar"],
        file="taskspace/studies/subspace/rules/sines.py",
        right="min(compute_polar_agreement",
        wrong="max(compute_polar_agreement",
    ),
]
test_fault_is_caught = planting(FAULTS)
