from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import torch
from scipy.optimize import linear_sum_assignment
from torch.distributions import Normal, kl_divergence

from paperaudit.faults import Fault, planting
from taskspace.models.mlp import mlp
from taskspace.studies.transfer_distance.matrices import (
    FINE_TUNING,
    PRINTED_MATRICES,
    list_task_sets,
)
from taskspace.studies.transfer_distance.report import matrix_figures, matrix_tables
from taskspace.studies.transfer_distance.rules.correlations import list_baselines
from taskspace.studies.transfer_distance.rules.orderings import (
    SUBSET_TASKS,
    UNCOUPLED_TASKS,
    compute_uncoupled_ratios,
)
from taskspace.studies.transfer_distance.vae import VAE
from taskspace.transfer.training.source_model import train_source_model
from tests.claims.experiments import at_scales, for_claims, make_replay_check, run_smoke_scale
from tests.claims.printed_figures.matrices import format_matrix_name, load_printed_matrices
from tests.claims.transfer_distance.direct_call import make_direct_call_check, select_images
from tests.claims.transfer_distance.records import build_smoke_problem, read_matrices
from tests.claims.transfer_distance.reporting import report_mantel_tests, report_setup
from tests.claims.transfer_distance.synthetic_results import (
    NOISE,
    TRUE_DISTANCES,
    assert_each_tracking_verdict,
    compute_verdict_on_matrices,
)
from tests.oracles import scores, task2vec

test_reference_jobs_replay = make_replay_check(
    "coupled-tracks-finetuning",
    "coupled-beats-task2vec",
    "uncoupled-longer",
    "subset-asymmetry",
    "wasserstein-baselines",
    "vae-transfer",
    "beats-cheap-scores",
)
test_jobs_match_a_direct_call = make_direct_call_check(
    "coupled-tracks-finetuning", "uncoupled-longer", "subset-asymmetry"
)

at_each_scale = at_scales("smoke", "cpu", "gpu", "paper")


def compute_arm_records(evidence, arm):
    """Run the smoke scale, and return the records of `arm` on the tasks of Figure 3."""
    return read_matrices(run_smoke_scale(evidence))[0].list_records("Figure 3", arm)


def select_training_data(name, settings):
    """Return the training images and labels of the smoke task `name`."""
    task = select_images(name, settings)
    return task.x[~task.held_out], task.y[~task.held_out]


def collect_printed_matrices(evidence):
    """Return the claim's printed matrices by (task set, arm)."""
    matrices = {}
    for table in evidence.claim.tables:
        set_name, arm = format_matrix_name(table).split(", ")
        (matrices[set_name, arm],) = load_printed_matrices(evidence, table).matrices
    return matrices


def report_baselines(evidence, experiment, presets):
    """Report the Mantel tests, each arm's scatter plot against fine-tuning, and the set-up."""
    matrices = presets[0]
    report_mantel_tests(evidence, experiment, presets)
    experiment.add_figure(
        f"{matrices.largest_set}: a dot for each ordered pair, at its mean over the seeds.",
        matrix_figures.plot_against_fine_tuning(matrices, ["coupled", *list_baselines(matrices)]),
    )
    report_setup(experiment, presets)


def report_baseline_heat_maps(experiment, matrices, caption_suffix):
    """Report the baselines' matrices, in a figure for each task set."""
    for name in matrices.task_sets:
        figure = matrix_figures.plot_heat_maps(matrices, name, list_baselines(matrices))
        experiment.add_figure(name + caption_suffix, figure)


@pytest.mark.claim("coupled-tracks-finetuning")
@at_each_scale
def test_tracking_decided(evidence, experiment):
    """The rule is applied to the matrices. A repeat must differ from the run that it repeats."""
    given = evidence.given | {PRINTED_MATRICES: collect_printed_matrices(evidence)}
    experiment.results = replace(experiment.results, given=given)
    presets = read_matrices(experiment.results)
    experiment.decide()
    for matrices, name in list_task_sets(presets):
        original, repeat = (matrices.average_seeds(name, arm) for arm in (FINE_TUNING, "repeat"))
        assert not np.array_equal(original, repeat, equal_nan=True)
        experiment.add_figure(
            f"{name} under the {matrices.preset} preset: the means over the seeds. "
            "A row is the source.",
            matrix_figures.plot_heat_maps(matrices, name, ["coupled", "uncoupled", FINE_TUNING]),
        )
    for (name, arm), r in presets[0].correlate_with_printed().items():
        if arm == FINE_TUNING:
            experiment.add_value(f"r of our fine-tuning with that of {name}", r)
    report_mantel_tests(evidence, experiment, presets)
    experiment.add_table(
        "How far our matrices resemble the paper's.",
        matrix_tables.tabulate_printed_agreement(presets),
    )
    report_setup(experiment, presets)


@pytest.mark.claim("coupled-tracks-finetuning")
def test_tracking_rule_on_synthetic_results(evidence):
    """On synthetic results the rule gives each of its verdicts; a figure that disagrees with the
    eight tasks makes it inconclusive."""
    assert_each_tracking_verdict(evidence)
    for sign in 1, -1:

        def get_distance(arm, i, j, _, sign=sign):
            return TRUE_DISTANCES[i, j] * ((sign if i < 4 else -sign) if arm == "coupled" else 1)

        assert compute_verdict_on_matrices(evidence, get_distance) == "inconclusive"


@pytest.mark.claim("coupled-beats-task2vec")
@at_each_scale
def test_task2vec_decided(evidence, experiment):
    """The rule is applied to the matrices. The smoke scale has an untrained probe."""
    presets = read_matrices(experiment.results)
    experiment.decide()
    report_baseline_heat_maps(experiment, presets[0], ": the means over the seeds.")
    report_baselines(evidence, experiment, presets)


@pytest.mark.claim("coupled-beats-task2vec")
@pytest.mark.filterwarnings("ignore:.*[Ll]ine [Ss]earch")  # The oracle's, at rounding error.
def test_task2vec_follows_its_definition(evidence):
    """At the smoke scale, where one pass is exact, against a gradient for each image and class."""
    probe = torch.nn.Sequential(torch.nn.Flatten(), mlp([64, 16, 16], seed=0))
    for record in compute_arm_records(evidence, "Task2Vec")[:2]:
        a, b = (
            task2vec.compute_embedding(probe, *select_training_data(name, record.settings))
            for name in record.settings.pair
        )
        u, v = ((vector / (a + b))[a + b > 0] for vector in (a, b))
        expected = 1 - torch.cosine_similarity(u, v, dim=0)
        evidence.at_most("Relative difference", abs(record.value / expected - 1), 1e-3)


@for_claims("coupled-beats-task2vec", "wasserstein-baselines", "beats-cheap-scores")
def test_baselines_rule_on_synthetic_results(evidence, claim):
    """On synthetic results the rule gives each of its verdicts. One good baseline is enough, and
    one seed that disagrees makes it inconclusive."""
    baseline = evidence.experiment.settings["compared_arms"][-3]

    def get_verdict(noises, **options):
        def get_distance(arm, i, j, seed):
            noise = {"coupled": 0.5, baseline: noises[seed], FINE_TUNING: 0, "repeat": 0}.get(
                arm, 5
            )
            return TRUE_DISTANCES[i, j] + noise * NOISE[i, j]

        return compute_verdict_on_matrices(evidence, get_distance, **options)

    assert [get_verdict([2, 2, 2]), get_verdict([0, 0, 0])] == ["holds", "not-reproduced"]
    assert {get_verdict([2, 2, 0]), get_verdict([2, 2, 2], accuracy=0.25)} == {"inconclusive"}


@pytest.mark.claim("wasserstein-baselines")
@at_each_scale
def test_wasserstein_decided(evidence, experiment):
    """The rule is applied to the matrices. The smoke scale has an untrained probe."""
    presets = read_matrices(experiment.results)
    experiment.decide()
    report_baselines(evidence, experiment, presets)
    report_baseline_heat_maps(experiment, presets[0], ".")


@pytest.mark.claim("wasserstein-baselines")
def test_wasserstein_is_the_best_assignment(evidence):
    """At the smoke scale, against scipy's assignment of the images and of their features."""
    transforms = {
        "pixels": lambda x: x.repeat(1, 16),  # From 8 × 8 pixels to 32 × 32.
        "inputs": lambda x: x,
        "features": mlp([64, 16, 16], seed=0),
    }
    for arm, transform in transforms.items():
        for record in compute_arm_records(evidence, f"W₂² of {arm}"):
            x, y = (
                transform(select_training_data(name, record.settings)[0].flatten(1)).detach()
                for name in record.settings.pair
            )
            costs = (x[:, None] - y).square().sum(2).numpy()
            expected = costs[linear_sum_assignment(costs)].mean()
            evidence.at_most("Relative difference", abs(record.value / expected - 1), 1e-5)


@pytest.mark.claim("beats-cheap-scores")
@at_each_scale
def test_cheap_scores_decided(evidence, experiment):
    """The rule is applied to the matrices, with each score negated."""
    presets = read_matrices(experiment.results)
    experiment.decide()
    report_baselines(evidence, experiment, presets)
    experiment.add_table(
        "The scores were made to predict accuracy, so each method is also set against the final "
        "error. Times leave out the source's training and ResNet-50's features.",
        matrix_tables.tabulate_error_prediction(presets),
    )
    report_baseline_heat_maps(experiment, presets[0], ": the negated scores.")


@pytest.mark.claim("beats-cheap-scores")
def test_the_scores_are_the_source_networks_on_the_target(evidence):
    """At the smoke scale, LEEP and LogME against their definitions."""
    leep, logme = (compute_arm_records(evidence, arm)[0] for arm in ("LEEP", "LogME"))
    problem = build_smoke_problem(leep.settings)
    network = train_source_model(problem, min_output_count=2).model.double().requires_grad_(False)
    x, y = select_training_data(leep.settings.pair[1], leep.settings)
    features = network[1][:-1](network[0](x.double()))
    expected = scores.compute_leep(network[1][-1](features).softmax(1).numpy(), y.tolist())
    evidence.at_most("LEEP", abs(leep.value - expected), 1e-5)
    evidence.at_most(
        "LogME", abs(logme.value - scores.compute_logme(features.numpy(), y.numpy())), 1e-3
    )


@pytest.mark.claim("uncoupled-longer")
@at_each_scale
def test_uncoupled_decided(experiment):
    """The rule is applied to every ordered pair and seed."""
    presets = read_matrices(experiment.results)
    experiment.decide()
    for length in "BA":
        is_longer = compute_uncoupled_ratios(presets[0], UNCOUPLED_TASKS, length) > 1
        experiment.add_value(
            f"share of Figure 3's cases with a longer uncoupled {length}", is_longer.mean()
        )
    experiment.add_figure(
        "A dot for each ordered pair and seed: by Definition 2's $B$, and by the Riemannian $A$. "
        "Only the first row for Figure 3 enters the rule.",
        matrix_figures.plot_uncoupled_ratios(presets),
    )
    experiment.add_table("The same, counted.", matrix_tables.tabulate_uncoupled_ratios(presets))
    report_setup(experiment, presets)


@pytest.mark.claim("subset-asymmetry")
@at_each_scale
def test_subsets_decided(experiment):
    """The rule is applied to both subsets and every seed."""
    presets = [m for m in read_matrices(experiment.results) if SUBSET_TASKS in m.task_sets]
    experiment.decide()
    experiment.add_figure("A dot for each seed.", matrix_figures.plot_subset_ratios(presets))
    report_setup(experiment, presets)


@pytest.mark.parametrize(
    "is_shorter",
    [
        pytest.param(is_shorter, id=claim, marks=pytest.mark.claim(claim))
        for claim, is_shorter in [
            ("uncoupled-longer", lambda arm, i: arm == "coupled"),
            ("subset-asymmetry", lambda arm, i: i == 1),
        ]
    ],
)
def test_voting_rule_on_synthetic_results(evidence, is_shorter):
    """On synthetic results the rule gives each of its verdicts."""

    def get_verdict(seed_count, **options):
        def get_distance(arm, i, _, seed):
            return (1 if seed < seed_count else 3) if is_shorter(arm, i) else 2

        return compute_verdict_on_matrices(evidence, get_distance, **options)

    assert [get_verdict(3), get_verdict(2), get_verdict(1)] == [
        "holds",
        "inconclusive",
        "not-reproduced",
    ]
    assert get_verdict(3, accuracy=0.25) == "inconclusive"


@pytest.mark.claim("vae-transfer")
@at_each_scale
def test_vae_decided(experiment):
    """The rule is applied to every pair. A target's own VAE cannot depend on the source."""
    presets, baselines = read_matrices(experiment.results), {}
    for name in presets[0].task_sets:
        for record in presets[0].list_records(name, "VAE"):
            baseline = record.curves["baseline_loss"]
            expected = baselines.setdefault((record.settings.pair[1], record.seed), baseline)
            assert record.curves["transferred_loss"] != baseline
            assert baseline == pytest.approx(expected, abs=1e-3)
    experiment.decide()
    experiment.add_figure(
        "A dot for each pair; its bars are as long as the range over the seeds.",
        matrix_figures.plot_vae_asymmetries(presets[0]),
    )
    report_setup(experiment, presets)


@pytest.mark.claim("vae-transfer")
def test_the_vaes_loss_is_the_negative_lower_bound(evidence):
    """Against torch's Gaussian densities and their KL divergence."""
    model = VAE(12, seed=0).requires_grad_(False)
    reset_generator = partial(torch.Generator().manual_seed, 0)
    x = torch.rand(5, 12, generator=reset_generator())
    mean, log_variance = model.encoder(x).chunk(2, dim=1)
    code = Normal(mean, log_variance.exp().sqrt())
    decoded = model.decoder(
        mean + code.scale * torch.randn(mean.shape, generator=reset_generator())
    )
    bound = Normal(decoded, model.log_variance.exp().sqrt()).log_prob(x).sum()
    bound -= kl_divergence(code, Normal(0, 1)).sum()
    evidence.at_most(
        "Relative difference", abs(model(x, reset_generator()) * x.numel() / bound + 1), 1e-5
    )


@pytest.mark.claim("vae-transfer")
def test_vae_rule_on_synthetic_results(evidence):
    """On synthetic results the rule gives each of its verdicts."""

    def get_verdict(signs, baseline_loss=0):
        def get_distance(arm, i, j, seed):
            return TRUE_DISTANCES[i, j] * (signs[seed] if arm == "VAE" else 1)

        curves = {"baseline_loss": [baseline_loss], "independent_pixel_loss": [1]}
        return compute_verdict_on_matrices(evidence, get_distance, curves=curves)

    assert [get_verdict([1, 1, 1]), get_verdict([-1, -1, -1])] == ["holds", "not-reproduced"]
    assert {get_verdict([1, 1, -1]), get_verdict([1, 1, 1], baseline_loss=2)} == {"inconclusive"}


FAULTS = [
    Fault(
        "the repeat has the same random numbers",
        claims=["coupled-tracks-finetuning"],
        file="taskspace/studies/transfer_distance/study.py",
        right="_REPLICATE_SEED_OFFSET * settings.replicate",
        wrong="0",
    ),
    Fault(
        "both tasks get the source's embedding",
        claims=["coupled-beats-task2vec"],
        file="taskspace/studies/transfer_distance/problems.py",
        right="_compute_embedding(settings, task, seed, device))",
        wrong="_compute_embedding(settings, tasks[0], seed, device))",
    ),
    Fault(
        "every path is the coupled one",
        claims=["uncoupled-longer"],
        file="taskspace/studies/transfer_distance/distances.py",
        right="METHODS[job_settings.method]",
        wrong='METHODS["coupled"]',
    ),
    Fault(
        "source and target are swapped",
        claims=["subset-asymmetry"],
        file="taskspace/studies/transfer_distance/subsets.py",
        right="source, target = (_load_subset",
        wrong="target, source = (_load_subset",
    ),
    Fault(
        "features reach the wrong images",
        claims=["wasserstein-baselines"],
        file="taskspace/studies/transfer_distance/problems.py",
        right="features[getattr(split, part).rows]",
        wrong="features[: len(getattr(split, part))]",
    ),
    Fault(
        "the code's variance costs nothing",
        claims=["vae-transfer"],
        file="taskspace/studies/transfer_distance/vae.py",
        right=" + log_variance.exp() - log_variance - 1",
        wrong="",
    ),
    Fault(
        "a score is taken on the source",
        claims=["beats-cheap-scores"],
        file="taskspace/transfer/scores/evaluation.py",
        right="target = problem.target.training",
        wrong="target = problem.source.training",
    ),
    Fault(
        "a lead is a deficit",
        claims=["coupled-beats-task2vec"],
        file="taskspace/studies/transfer_distance/rules/correlations.py",
        right="r[0] - r[1:]",
        wrong="r[1:] - r[0]",
        only="synthetic",
    ),
    Fault(
        "a score keeps its sign",
        claims=["beats-cheap-scores"],
        file="taskspace/studies/transfer_distance/matrices.py",
        right="return -record.length if",
        wrong="return record.length if",
        only="synthetic",
    ),
    Fault(
        "the control decides",
        claims=["subset-asymmetry"],
        file="taskspace/studies/transfer_distance/rules/orderings.py",
        right="votes = ratios < 1",
        wrong="votes = control < 1",
        only="synthetic",
    ),
]
test_fault_is_caught = planting(FAULTS)
