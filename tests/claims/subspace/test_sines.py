import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn.functional import mse_loss
from torch.nn.utils import parameters_to_vector

from paperaudit.faults import Fault, planting
from taskspace.analysis.dimension import eigengap_dimension, pca_spectrum
from taskspace.experiments.seeding import create_generator
from taskspace.meta import MAML, SineTasks, meta_train
from taskspace.models.mlp import mlp
from taskspace.studies.subspace.networks import TRAINED, UNTRAINED, UNTRAINED_FIXED_SUPPORT
from taskspace.studies.subspace.report.panels import CUMULATIVE_SPECTRUM, SPECTRUM, plot_panels
from taskspace.studies.subspace.report.tables import tabulate_dimensions, tabulate_ranges
from taskspace.studies.subspace.statistics import compute_sine_match_rate
from tests.claims.experiments import at_scales, make_replay_check, run_smoke_scale
from tests.claims.precision import assert_close_to_reference
from tests.claims.strategies import reduce_example_count
from tests.claims.subspace.explorers import build_spectrum_explorer
from tests.claims.subspace.networks import load_networks
from tests.claims.subspace.synthetic_records import assert_each_verdict, compute_verdict
from tests.devices import on_each_device
from tests.oracles.sines import run_reference_experiment
from tests.oracles.subspace import find_largest_gap

pytestmark = pytest.mark.claim("sine-pca")
test_reference_jobs_replay = make_replay_check("sine-pca")


def create_seeded_generator(seed):
    return torch.Generator().manual_seed(seed)


def compute_meta_gradient(learner, episodes):
    """Return the gradient of the mean query loss, flattened and on the CPU."""
    gradient = torch.autograd.grad(
        learner.query_losses(episodes).mean(), learner.model.parameters()
    )
    return torch.cat([part.flatten() for part in gradient]).cpu()


@at_scales("quick", "cpu", "gpu")
def test_the_rank_exceeds_the_maximum_dimension(experiment):
    """With fresh support inputs the adapted weights span more directions than the estimator
    searches, so no answer is forced by their rank."""
    for network in load_networks(experiment.results):
        for metrics in network.trained, network.untrained:
            assert metrics.spectrum[network.settings.max_dimension] > 1e-10


@at_scales("smoke", "quick", "cpu", "gpu")
def test_rule_decides(experiment):
    """The rule is applied to every network. The check passes whatever the verdict, provided that
    each dimension is the largest gap of the recorded spectrum."""
    networks = load_networks(experiment.results)
    for metrics in (m for n in networks for m in (n.trained, n.untrained)):
        assert metrics.candidate == find_largest_gap(metrics.spectrum, metrics.searched)
    experiment.decide()
    experiment.add_explorer(build_spectrum_explorer(networks))
    for name, condition in [
        ("share of trained networks that give N", TRAINED),
        ("share of untrained networks that give N", UNTRAINED),
        ("share of untrained networks that give N on fixed inputs", UNTRAINED_FIXED_SUPPORT),
    ]:
        experiment.add_value(name, compute_sine_match_rate(networks, condition))
    experiment.add_figure(
        "Our Figure 3. Explained variance, a line for each seed: each component's share (above) "
        "and their running total (below). The vertical line marks $N$.",
        plot_panels(networks, ["sines"], SPECTRUM, CUMULATIVE_SPECTRUM, x_label="component"),
    )
    experiment.add_table(
        "The index of the largest gap for each seed, with ? if the gap is not clear. The error is "
        "relative to that of the best predictor that ignores the task.",
        tabulate_dimensions(networks, ["sines"]),
    )
    experiment.add_table(
        "The share of the variance in the first $N$ components, over the seeds.",
        tabulate_ranges(networks, ["sines"], lambda m, s: sum(m.spectrum[: s.sines]), ".1%"),
    )


def test_rule_on_synthetic_records(evidence):
    """On synthetic records the rule gives each of its verdicts; one bad $N$ is inconclusive."""

    def build_case(*match_counts):
        return lambda s, seed_index, _: {
            "candidate": s.sines if seed_index < match_counts[s.sines - 2] else 1
        }

    mixed = build_case(4, 4, 4, 3)
    assert_each_verdict(evidence, build_case(5, 5, 3, 3), build_case(5, 5, 0, 0), mixed=mixed)
    assert compute_verdict(evidence, build_case(5, 5, 5, 2)) == "inconclusive"


@reduce_example_count(10)
@given(st.integers(2, 5), st.integers(0, 2**31))
def test_fixed_inputs_would_make_the_claim_trivial(evidence, sine_count, seed):
    """The control. With one set of support inputs for all tasks, a step is affine in amplitude:
    any untrained network has rank $N$, by numpy's SVD, and the estimator returns it."""
    learner = MAML(mlp([1, 40, 40, 1], seed=seed).double(), mse_loss, inner_rate=0.01)
    episodes = SineTasks(sines=sine_count, fixed_support=True).sample(
        60, create_seeded_generator(seed)
    )
    rows = learner.adapted_parameters(episodes).numpy()
    singular = np.linalg.svd(rows - rows.mean(0), compute_uv=False)
    evidence.at_most("Singular value N + 1", singular[sine_count], 1e-9 * singular[sine_count - 1])
    spectrum = pca_spectrum(rows)
    assert spectrum[:sine_count] == pytest.approx(singular[:sine_count] ** 2 / (singular**2).sum())
    assert eigengap_dimension(spectrum)[0] == sine_count


def test_the_experiment_follows_its_protocol(evidence):
    """With five meta-steps and 30 held-out tasks, the experiment gives the spectra and errors of
    a plain float64 loop over the same tasks, before training and after."""
    network = load_networks(run_smoke_scale(evidence, sines=3, meta_steps=5, test_tasks=30))[0]
    settings, seed = network.settings, network.seed
    model_seed = create_generator(seed, "network").initial_seed()
    model = mlp([1, *settings.hidden_sizes, 1], seed=model_seed)
    family = SineTasks(
        sines=3,
        support=settings.support_size,
        query=settings.query_size,
        amplitudes=settings.amplitude_range,
        inputs=settings.input_range,
    )
    test_tasks = family.sample(30, create_generator(seed, "test"))
    generator = create_generator(seed, "training")
    batches = [family.sample(settings.meta_batch_size, generator) for _ in range(5)]
    assert test_tasks.support_x.shape == (30, settings.support_size, 1)
    assert not torch.isin(test_tasks.support_x, batches[0].support_x).any()
    expected = run_reference_experiment(model.parameters(), test_tasks, batches, settings)
    for metrics, (spectrum, error) in zip(network.history.values(), expected, strict=True):
        ratios = np.r_[metrics.spectrum[:10] / spectrum[:10], metrics.relative_error / error]
        evidence.at_most("Relative difference", abs(ratios - 1).max(), 1e-3)


def test_tasks_follow_eq_3(evidence):
    """Least squares on a task's support points recovers amplitudes that fill the stated range and
    predict its query points exactly."""
    low, high = evidence.experiment.settings["amplitude_range"]
    episodes = SineTasks(sines=5, amplitudes=(low, high)).sample(400, create_seeded_generator(0))
    amplitudes = []
    for x, y, query_x, query_y in zip(*(t.numpy() for t in episodes), strict=True):
        amplitudes.append(np.linalg.lstsq(np.sin(x * [1, 2, 3, 4, 5]), y)[0])
        error = abs(np.sin(query_x * [1, 2, 3, 4, 5]) @ amplitudes[-1] - query_y).max()
        evidence.at_most("Error at the query points", error, 1e-10)
    assert low < np.min(amplitudes) < low + 0.05
    assert high > np.max(amplitudes) > high - 0.05
    assert np.linalg.eigvalsh(np.corrcoef(np.hstack(amplitudes))).min() > 0.7


@on_each_device
def test_maml_on_each_device(evidence, device):
    """Adapted weights, the meta-gradient and the weights after 20 meta-steps on the device match
    the CPU's float64 values from a float64 model; the first two also from a float32 one."""
    family = SineTasks(sines=3)

    def compute_outputs(run_device, dtype):
        network = mlp([1, 40, 40, 1], seed=0).to(run_device, dtype)
        learner, generator = MAML(network, mse_loss, inner_rate=0.01), create_seeded_generator(0)
        episodes = family.sample(32, generator)
        adapted = learner.adapted_parameters(episodes)
        assert adapted.device.type == torch.device(run_device).type
        gradient = compute_meta_gradient(learner, episodes)
        meta_train(learner, lambda: family.sample(32, generator), steps=20, rate=0.01)
        trained = parameters_to_vector(learner.model.parameters()).detach()
        return [adapted.cpu(), gradient, trained.cpu()]

    reference = compute_outputs("cpu", torch.float64)
    for dtype, tolerance, compared_count in (torch.float64, 1e-9, 3), (torch.float32, 1e-4, 2):
        for observed, expected in zip(
            compute_outputs(device, dtype)[:compared_count], reference[:compared_count], strict=True
        ):
            error = (observed - expected).norm() / expected.norm()
            assert_close_to_reference(evidence, device, dtype, error, tolerance)


FAULTS = [
    Fault(
        "the estimate is off by one",
        claims=["sine-pca"],
        file="taskspace/analysis/dimension.py",
        right="int(ratios.argmax()) + 1",
        wrong="int(ratios.argmax())",
    ),
    Fault(
        "all tasks share their support inputs",
        claims=["sine-pca"],
        file="taskspace/meta/sines.py",
        right="if self.fixed_support:",
        wrong="if True:",
    ),
    Fault(
        "the test tasks are the first training tasks",
        claims=["sine-pca"],
        file="taskspace/studies/subspace/metrics.py",
        right='create_generator(seed, "test")',
        wrong='create_generator(seed, "training")',
    ),
    Fault(
        "a NaN error passes the accuracy floor",
        claims=["sine-pca"],
        file="taskspace/studies/subspace/rules/network_votes.py",
        right="if not error <= limit",
        wrong="if error > limit",
    ),
]
test_fault_is_caught = planting(FAULTS)
