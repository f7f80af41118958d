from dataclasses import replace

import numpy as np
import pytest
import torch

from paperaudit.faults import Fault, planting
from taskspace.studies.transfer_distance.direct_minimisation import (
    build_synthetic_problem,
    convert_problem,
    round_to_feasible,
)
from taskspace.studies.transfer_distance.report import figures, tables
from taskspace.transfer.paths.coupled import compute_coupled_distance
from tests.claims.experiments import at_scales, make_replay_check
from tests.claims.transfer_distance.direct_call import make_direct_call_check
from tests.claims.transfer_distance.records import compute_smoke_records, read_records
from tests.claims.transfer_distance.synthetic_results import (
    assert_each_verdict,
    compute_verdict_on_records,
)

test_reference_jobs_replay = make_replay_check("fixed-point-is-minimum", "asymmetry-source")
test_jobs_match_a_direct_call = make_direct_call_check("asymmetry-source")

at_each_scale = at_scales("smoke", "cpu")


@pytest.mark.claim("fixed-point-is-minimum")
@at_each_scale
def test_fixed_point_decided(experiment):
    """The rule is applied to every problem."""
    records = read_records(experiment.results)
    experiment.decide()
    experiment.add_figure("A dot for each problem.", figures.plot_optimiser_lengths(records))
    table = tables.tabulate_optimiser_lengths(records, experiment.thresholds["max_moved"])
    experiment.add_table("The length of each optimiser's plan.", table)


@pytest.mark.claim("fixed-point-is-minimum")
def test_the_direct_loop_matches_the_engine(evidence):
    """At the smoke scale, with the engine's flow in 256 steps: each round's length agrees, and so
    does the last plan."""
    problem = build_synthetic_problem(compute_smoke_records(evidence)[0].settings, 0)
    flow = problem.settings.tracking.replace(steps=256, search_steps=256)
    fine_settings = problem.settings.replace(
        tracking=flow, checkpoints=256, cost_checkpoints=256, tolerance=None
    )
    logistic_problem, first_plan = convert_problem(problem)
    expected = compute_coupled_distance(replace(problem, settings=fine_settings))
    plans = logistic_problem.run_proximal_loop(first_plan, problem.settings)
    evidence.at_most(
        "Lengths",
        abs(logistic_problem.compute_lengths(plans).numpy() / expected.rounds - 1).max(),
        0.02,
    )
    order = np.ix_(problem.source.training.rows, problem.target.training.rows)
    difference = abs(expected.plan.toarray()[order] - plans[-1].numpy()).sum()
    evidence.at_most("Plans", difference, 0.05 * (plans[-1] - first_plan).abs().sum())


@pytest.mark.claim("fixed-point-is-minimum")
def test_descent_has_the_true_gradient_and_stays_feasible(evidence):
    """The gradient through the path matches finite differences, and whatever matrix descent
    reaches is turned into a plan with exact marginals."""
    logistic_problem, first_plan = convert_problem(
        build_synthetic_problem(compute_smoke_records(evidence)[0].settings, 0)
    )
    generator = torch.Generator().manual_seed(0)
    plans = round_to_feasible(
        (8 * torch.randn(50, *first_plan.shape, generator=generator).double()).exp()
    )
    assert plans.min() >= 0
    for axis in 1, 2:
        evidence.at_most("Marginals", (plans.sum(axis) - 1 / len(first_plan)).abs().max(), 1e-9)
    step, plan = 1e-6 * (plans[:1] - first_plan), first_plan[None].clone().requires_grad_()
    (slope,) = torch.autograd.grad(logistic_problem.compute_lengths(plan).sum(), plan)
    above, below = logistic_problem.compute_lengths(
        torch.cat([first_plan + step, first_plan - step])
    )
    evidence.at_most("Gradient", abs(2 * (slope * step).sum() / (above - below) - 1), 1e-4)


@pytest.mark.claim("fixed-point-is-minimum")
def test_descent_reaches_the_minimum_length_on_a_grid(evidence):
    """With two points a task, all plans lie on a line. Descent starts at the longest of 51."""
    settings = compute_smoke_records(evidence)[0].settings.model_copy(update={"training_size": 2})
    logistic_problem, _ = convert_problem(build_synthetic_problem(settings, 0))
    identity_plan = torch.eye(2).double() / 2
    plans = torch.lerp(
        identity_plan, identity_plan.flip(0), torch.linspace(0, 1, 51).double()[:, None, None]
    )
    grid_lengths = logistic_problem.compute_lengths(plans)
    observed = logistic_problem.minimise_length(plans[grid_lengths.argmax()][None], 30)[0]
    evidence.at_most(
        "Excess",
        abs(observed - grid_lengths.min()),
        0.05 * (grid_lengths.max() - grid_lengths.min()),
    )


@pytest.mark.claim("fixed-point-is-minimum")
def test_fixed_point_rule_on_synthetic_results(evidence):
    """On synthetic results the rule gives each of its verdicts; one counterexample is enough."""

    def get_verdict(longer_count, unconverged_count):
        def build_measurement(_, seed):
            return {
                "lengths": [3, 1.09 + (seed < longer_count), 2, 1],
                "moved_mass": [0.002 * (seed < unconverged_count)],
            }

        return compute_verdict_on_records(evidence, build_measurement)

    assert [get_verdict(2, 2), get_verdict(1, 0), get_verdict(3, 3)] == [
        "holds",
        "refuted",
        "inconclusive",
    ]


@pytest.mark.claim("asymmetry-source")
@at_each_scale
def test_asymmetry_decided(experiment):
    """The rule is applied to every pair and seed."""
    records = read_records(experiment.results)
    experiment.decide()
    experiment.add_figure(
        "A line for each seed. At 1 the two directions are equally long.",
        figures.plot_asymmetry_against_kappa(records),
    )
    experiment.add_table("The lengths.", tables.tabulate_lengths(records, "pair", "kappa"))


@pytest.mark.claim("asymmetry-source")
def test_asymmetry_rule_on_synthetic_results(evidence):
    """On synthetic results the rule gives each of its verdicts."""

    def build_case(at_min_kappa, at_max_kappa):
        return lambda settings, _: np.exp(
            (settings.pair[0] > settings.pair[1])
            * (at_max_kappa if settings.kappa == 3000 else at_min_kappa)
        )

    cases = build_case(0.4, -0.19), build_case(0.4, 0.21), build_case(0.01, -0.06)
    assert_each_verdict(evidence, *cases, negative_verdict="refuted")
    assert compute_verdict_on_records(evidence, build_case(0.01, 0.04)) == "holds"


FAULTS = [
    Fault(
        "descent does not go through the path",
        claims=["fixed-point-is-minimum"],
        file="taskspace/studies/transfer_distance/direct_minimisation.py",
        right="weights + change",
        wrong="weights + change.detach()",
    ),
    Fault(
        "the speed of learning is ignored",
        claims=["asymmetry-source"],
        file="taskspace/studies/transfer_distance/settings.py",
        right="self.kappa or tracking.kappa",
        wrong="tracking.kappa",
    ),
    Fault(
        "a loop that has not converged is a counterexample",
        claims=["fixed-point-is-minimum"],
        file="taskspace/studies/transfer_distance/rules/flow.py",
        right=" if has_loop_converged(r, max_moved)",
        wrong="",
        only="synthetic",
    ),
]
test_fault_is_caught = planting(FAULTS)
