import numpy as np
import pytest
import torch
from scipy.sparse import coo_array
from scipy.special import expit, rel_entr

from paperaudit.faults import Fault, planting
from taskspace.models.catalogue import build_logistic_model
from taskspace.studies.transfer_distance.grouping import stack_curves
from taskspace.studies.transfer_distance.released import compute_script_value, get_epoch_start
from taskspace.studies.transfer_distance.report import figures, tables
from taskspace.transfer.paths.coupled import compute_coupled_distance
from taskspace.transfer.samples import Samples
from taskspace.transfer.training.interpolations import Displacement
from tests.claims.experiments import at_scales, make_replay_check
from tests.claims.transfer_distance.direct_call import make_direct_call_check
from tests.claims.transfer_distance.records import (
    build_smoke_problem,
    compute_smoke_records,
    read_records,
)
from tests.claims.transfer_distance.reporting import report_lengths
from tests.claims.transfer_distance.synthetic_results import (
    assert_each_verdict,
    compute_verdict_on_records,
)

test_reference_jobs_replay = make_replay_check(
    "released-settings",
    "released-scale",
    "released-convergence",
    "released-stale-tau",
    "released-mixture-inputs",
    "released-union-head",
)
test_jobs_match_a_direct_call = make_direct_call_check("released-settings", "released-union-head")

at_each_scale = at_scales("smoke", "cpu", "gpu")


def build_moving_input(slopes):
    """Return logistic models `slope` · x at even times, and an input that moves from 0 to 2."""
    samples = Samples(torch.tensor([[0.0], [2.0]]).double(), torch.tensor([0, 1]), torch.arange(2))
    models = {}
    for tau, slope in zip(np.linspace(0, 1, len(slopes)), slopes, strict=True):
        models[tau] = build_logistic_model(1, 2).double()
        torch.nn.utils.vector_to_parameters(
            torch.tensor([slope, 0.0]).double(), models[tau].parameters()
        )
    return models, Displacement(samples, 2, coo_array([[1.0]]), "linear")


def compute_mean_root_kl(before, after):
    """Return the mean √KL between the Bernoulli distributions with these logits."""
    return np.sqrt(sum(rel_entr(expit(s * before), expit(s * after)) for s in (1, -1))).mean()


@pytest.mark.claim("released-settings")
@at_each_scale
def test_presets_decided(experiment):
    """The rule is applied to every pair and seed."""
    records = read_records(experiment.results)
    experiment.decide()
    experiment.add_table(
        "Both presets, measured as Definition 2 has it.",
        tables.tabulate_lengths(records, "pair", "preset"),
    )


@pytest.mark.claim("released-settings")
def test_presets_rule_on_synthetic_results(evidence):
    """On synthetic results the rule gives each of its verdicts."""
    cases = (lambda settings, _, k=k: k ** (settings.preset == "paper") for k in (1.11, 1.09, 0.92))
    assert_each_verdict(evidence, *cases)


@pytest.mark.claim("released-scale")
@at_each_scale
def test_scale_decided(experiment):
    """The rule is applied to every path."""
    records = read_records(experiment.results)
    experiment.decide()
    curve_names = {"B": "lengths", "the script's number": "script_values"}
    figure = figures.plot_against_checkpoint_counts(records, curve_names, "checkpoints K", "length")
    experiment.add_figure("One path at each $K$, a line for each seed.", figure)


@pytest.mark.claim("released-scale")
def test_scale_rule_on_synthetic_results(evidence):
    """On synthetic results the rule gives each of its verdicts, and needs both of its parts."""

    def build_case(growth, divisor):
        def build_measurement(settings, _):
            counts = np.array(settings.checkpoint_counts)
            return {"lengths": counts**growth, "script_values": counts**growth / counts / divisor}

        return build_measurement

    assert_each_verdict(
        evidence, build_case(0.5, 2**0.5), build_case(0.5, 1), build_case(1.0, 2**0.5)
    )


@pytest.mark.claim("released-scale")
def test_the_script_value_is_the_mean_root_of_the_kl(evidence):
    """For one moving input and a logistic model, against the KL of two Bernoulli distributions."""
    slopes, midpoints = np.array([0, 1, -1, 3.0, 2]), np.arange(1, 8, 2) / 4
    observed = compute_script_value(
        *build_moving_input(slopes), lambda before, after: ((before + after) / 2,) * 2
    )
    expected = compute_mean_root_kl(slopes[:-1] * midpoints, slopes[1:] * midpoints)
    evidence.at_most("Relative difference", abs(observed / expected - 1), 1e-12)


@pytest.mark.claim("released-stale-tau")
@at_each_scale
def test_stale_tau_decided(experiment):
    """The rule is applied to every path."""
    records = read_records(experiment.results)
    experiment.decide()
    experiment.add_figure(
        "The same path under three measurements, a dot for each seed.",
        figures.plot_stale_inputs(records),
    )


@pytest.mark.claim("released-stale-tau")
def test_stale_tau_rule_on_synthetic_results(evidence):
    """On synthetic results the rule gives each of its verdicts."""
    cases = (lambda *_, k=k: {"stale_input_values": [1, k, 0.1]} for k in (1.02, 1.005, 0.9))
    assert_each_verdict(evidence, *cases)


@pytest.mark.claim("released-stale-tau")
def test_frozen_weights_have_a_positive_value_on_different_inputs(evidence):
    """A logistic model that never changes: on one input the script's value is 0, and on different
    inputs it is that of the input's own motion."""
    frozen, x = build_moving_input([1.5] * 5), np.linspace(0, 2, 5)
    assert compute_script_value(*frozen, lambda _, after: (after, after)) == 0
    observed = compute_script_value(*frozen, lambda before, after: (before, after))
    evidence.at_most(
        "Relative difference",
        abs(observed / compute_mean_root_kl(1.5 * x[:-1], 1.5 * x[1:]) - 1),
        1e-12,
    )


@pytest.mark.claim("released-stale-tau")
def test_a_checkpoint_gets_the_time_of_its_epochs_first_step():
    """With the script's 160 epochs of 125 steps and 100 checkpoints, in integer arithmetic."""
    for step in range(0, 20_001, 200):
        assert get_epoch_start(step / 20_000, 160) == step // 125 / 160


@pytest.mark.claim("released-mixture-inputs")
@at_each_scale
def test_mixture_decided(evidence, experiment):
    """The rule is applied to every path. On the plain images our re-creation is the engine's $B$,
    and only new crops can give frozen weights a length."""
    records = read_records(experiment.results)
    plain, cropped, frozen = stack_curves(records, "lengths").T
    expected = [record.value for record in records]
    evidence.at_most("Relative difference", abs(plain / expected - 1).max(), 1e-3)
    assert frozen.min() > 0
    experiment.decide()
    experiment.add_value("length on new crops over that on the images", np.mean(cropped / plain))
    experiment.add_figure(
        "The same path under three measurements, a dot for each seed.",
        figures.plot_mixture_inputs(records),
    )


@pytest.mark.claim("released-mixture-inputs")
def test_mixture_rule_on_synthetic_results(evidence):
    """On synthetic results the rule gives each of its verdicts."""
    cases = (
        lambda *_, k=k: {"lengths": k} for k in ([1, 1.2, 0.2], [1, 1.05, 0.2], [1, 1.2, 0.05])
    )
    assert_each_verdict(evidence, *cases)


@pytest.mark.claim("released-convergence")
@at_each_scale
def test_freezing_decided(experiment):
    """The rule is applied to every run."""
    records = read_records(experiment.results)
    experiment.decide()
    experiment.add_figure(
        "A line for each seed. The script stops before the last of these updates.",
        figures.plot_moved_mass(records),
    )
    experiment.add_table("$B$ in each round.", tables.tabulate_round_lengths(records))


@pytest.mark.claim("released-convergence")
def test_freezing_rule_on_synthetic_results(evidence):
    """On synthetic results the rule gives each of its verdicts; a converged plan does not count."""
    last_updates = (0.1, 0.3), (0.2, 0.3), (0.01, 0.05)
    cases = (
        lambda *_, a=a, b=b: {"moved_mass": [1, a, 0], "moved_mass_at_first_weight": [1, b, 1]}
        for a, b in last_updates
    )
    assert_each_verdict(evidence, *cases)


@pytest.mark.claim("released-convergence")
def test_the_loop_matches_the_released_preset(evidence):
    """At the smoke scale its rounds are those of the released preset in the engine, and a larger
    $\\lambda$ moves less mass."""
    (record,) = compute_smoke_records(evidence)
    rounds, moved, moved_at_first_weight = (
        record.curves[name]
        for name in ("round_lengths", "moved_mass", "moved_mass_at_first_weight")
    )
    assert rounds == pytest.approx(
        compute_coupled_distance(build_smoke_problem(record.settings)).rounds
    )
    assert 0 < moved[0] == moved_at_first_weight[0] < 1
    assert np.less(moved[1:], moved_at_first_weight[1:]).all()


@pytest.mark.claim("released-union-head")
@at_each_scale
def test_union_head_decided(experiment):
    """The rule is applied to every seed."""
    records = read_records(experiment.results)
    experiment.decide()
    setting_names = "preset", "head", "pair"
    report_lengths(
        experiment, records, "Separate and shared outputs, a dot for each seed.", *setting_names
    )


@pytest.mark.claim("released-union-head")
def test_union_head_rule_on_synthetic_results(evidence):
    """On synthetic results the rule gives each of its verdicts, and needs its control."""

    def build_case(separate, shared):
        def build_measurement(settings, _):
            share = separate if settings.head == "separate" else shared
            return (
                share
                if settings.pair[0] == settings.pair[1] and settings.preset == "released"
                else 1
            )

        return build_measurement

    assert_each_verdict(evidence, build_case(0.8, 0.6), build_case(0.7, 0.1))
    assert compute_verdict_on_records(evidence, build_case(0.8, 0.7)) == "inconclusive"


FAULTS = [
    Fault(
        "the shorter path keeps its rate",
        claims=["released-settings"],
        file="taskspace/studies/transfer_distance/settings.py",
        right="tracking.rate * self.step_divisor",
        wrong="tracking.rate",
    ),
    Fault(
        "the sum is not divided by K",
        claims=["released-scale"],
        file="taskspace/studies/transfer_distance/released.py",
        right=" / (len(snapshots) - 1)",
        wrong=" / 1",
    ),
    Fault(
        "the weight does not grow",
        claims=["released-convergence"],
        file="taskspace/studies/transfer_distance/released.py",
        right="settings.proximal_growth**round_index",
        wrong="1",
    ),
    Fault(
        "both models see the later input",
        claims=["released-stale-tau"],
        file="taskspace/studies/transfer_distance/released.py",
        right="compute_logits(start_model, interpolation, [start_input_tau])",
        wrong="compute_logits(start_model, interpolation, [end_input_tau])",
    ),
    Fault(
        "every checkpoint gets the same crops",
        claims=["released-mixture-inputs"],
        file="taskspace/studies/transfer_distance/released.py",
        right="generator=generator",
        wrong="generator=generator.manual_seed(0)",
    ),
    Fault(
        "the choice of outputs is ignored",
        claims=["released-union-head"],
        file="taskspace/studies/transfer_distance/settings.py",
        right='{"head", "mixing",',
        wrong='{"mixing",',
    ),
    Fault(
        "the update after the last round decides",
        claims=["released-convergence"],
        file="taskspace/studies/transfer_distance/rules/released.py",
        right='"moved_mass")[:, -2]',
        wrong='"moved_mass")[:, -1]',
        only="synthetic",
    ),
]
test_fault_is_caught = planting(FAULTS)
