"""Minimise Eq. 11 directly, for logistic regression on a few points."""

from dataclasses import dataclass
from itertools import permutations

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils import parameters_to_vector

from taskspace.data.task import Task
from taskspace.errors import InputError
from taskspace.models.catalogue import build_logistic_model
from taskspace.models.seeding import use_cpu_seed
from taskspace.studies.transfer_distance.measurements import MethodResult
from taskspace.studies.transfer_distance.settings import TransferSettings
from taskspace.transfer import GradientFlowSettings, Ruler, Settings
from taskspace.transfer.paths.initialization import build_initial_state
from taskspace.transfer.problem import TransferProblem
from taskspace.transport import proximal_plan

MAX_POINTS = 7

_MIN_EULER_STEPS = 500
_SINKHORN_ITERATIONS = 30
_LEARNING_RATE = 0.3


@dataclass(frozen=True)
class LogisticProblem:
    """A transfer between two small sets of points. Their last coordinate is 1, for the bias."""

    source: Tensor
    source_labels: Tensor
    target: Tensor
    target_labels: Tensor
    initial_weights: Tensor
    kappa: float

    def compute_lengths(self, plans: Tensor) -> Tensor:
        """Return Eq. 11 for `plans` of shape (plans, sources, targets).

        The result is differentiable through the path.
        """
        return (plans * self.compute_costs(plans)).sum((1, 2))

    def compute_costs(self, plans: Tensor) -> Tensor:
        """Return Eq. 12b for every pair, along the path that each plan induces.

        The flow takes explicit Euler steps, short enough for the largest possible curvature.
        """
        curvature = float(torch.cat([self.source, self.target]).square().sum(1).max()) / 4
        step_count = max(_MIN_EULER_STEPS, round(self.kappa * curvature))
        mass, weights = plans.flatten(1), self.initial_weights.expand(len(plans), -1)
        costs = torch.zeros_like(mass)
        for step in range(step_count):
            tau = (step + 0.5) / step_count
            x = torch.lerp(self.source[:, None], self.target[None], tau).flatten(0, 1)
            y = torch.lerp(self.source_labels[:, None], self.target_labels[None], tau).flatten()
            logits = weights @ x.T
            change = -self.kappa / step_count * (mass * (logits.sigmoid() - y)) @ x
            logit_change = change @ x.T
            speed = 1 / (2 * torch.cosh((logits + logit_change / 2) / 2))  # √(p(1 − p))
            costs, weights = costs + speed * logit_change.abs(), weights + change
        return costs.view_as(plans)

    def run_proximal_loop(self, plan: Tensor, settings: Settings) -> Tensor:
        """Run Eq. 12 from `plan`, without backtracking, and return the plan of each round."""
        plans, ones = [plan], np.ones(len(plan))
        options = {"epsilon": settings.epsilon, "weight": settings.proximal}
        for _ in range(settings.rounds - 1):
            costs, previous_plan = self.compute_costs(plans[-1][None])[0].numpy(), plans[-1].numpy()
            plans.append(
                torch.from_numpy(proximal_plan(ones, ones, costs, previous_plan, **options))
            )
        return torch.stack(plans)

    def minimise_length(self, plans: Tensor, steps: int) -> Tensor:
        """Return the minimum length over `steps` of Adam on the log-entries of each plan."""
        log_plans = (plans + 0.05 / plans[0].numel()).log().requires_grad_()
        min_lengths = self.compute_lengths(plans)
        optimizer = torch.optim.Adam([log_plans], lr=_LEARNING_RATE)
        for _ in range(steps):
            optimizer.zero_grad()
            feasible = round_to_feasible(log_plans.exp())
            (lengths := self.compute_lengths(feasible)).sum().backward()
            min_lengths = torch.minimum(min_lengths, lengths.detach())
            optimizer.step()
        return min_lengths


def round_to_feasible(matrices: Tensor) -> Tensor:
    """Return plans with exactly uniform marginals: Sinkhorn's scaling, plus the residual mass."""
    marginal = 1 / matrices.shape[1]
    for _ in range(_SINKHORN_ITERATIONS):
        matrices = matrices * marginal / matrices.sum(2, keepdim=True)
        matrices = matrices * marginal / matrices.sum(1, keepdim=True)
    matrices = matrices * (marginal / matrices.sum(2, keepdim=True)).clamp(max=1)
    row_deficits, column_deficits = (marginal - matrices.sum(axis, keepdim=True) for axis in (2, 1))
    residual = row_deficits.relu().sum(1, keepdim=True).clamp(min=1e-12)
    return matrices + row_deficits.relu() * column_deficits.relu() / residual


def build_synthetic_problem(job_settings: TransferSettings, seed: int) -> TransferProblem:
    """Draw a source and a target, each of two Gaussian classes in the plane with random means."""
    point_count, is_logistic = job_settings.training_size, job_settings.model == "logistic"
    if point_count > MAX_POINTS or not is_logistic or job_settings.preset != "default":
        raise InputError(
            "this study needs model 'logistic', preset 'default' and a training_size of at most "
            f"{MAX_POINTS}"
        )
    y = torch.arange(point_count) % 2
    is_held_out = torch.zeros(point_count, dtype=torch.bool)
    with use_cpu_seed(seed):
        points = torch.randn(2, 2, 2)[:, y] + torch.randn(2, point_count, 2)
        model = build_logistic_model(2, 2).double()
    source, target = (
        Task(name, x, y, ("0", "1"), is_held_out)
        for name, x in zip(job_settings.pair, points.double(), strict=True)
    )
    estimator = Ruler("coupled", model, job_settings.build_engine_settings())
    return estimator.build_problem(source, target, seed)


def convert_problem(problem: TransferProblem) -> tuple[LogisticProblem, Tensor]:
    """Return the `LogisticProblem` at the engine's initial state, and the engine's first plan."""
    initial_state, tracking = build_initial_state(problem), problem.settings.tracking
    samples, source_count = (
        initial_state.partitions[0].combined,
        initial_state.partitions[0].source_count,
    )
    x, y = torch.nn.functional.pad(samples.x, [0, 1], value=1), samples.y.double()
    weights = parameters_to_vector(initial_state.source_model.model.parameters()).detach()
    kappa = tracking.kappa if isinstance(tracking, GradientFlowSettings) else 0
    first_plan = torch.from_numpy(initial_state.couplings[0].build_sparse_plan().toarray())
    source, target = slice(source_count), slice(source_count, None)
    return LogisticProblem(x[source], y[source], x[target], y[target], weights, kappa), first_plan


def compare_with_direct_minimum(
    job_settings: TransferSettings, problem: TransferProblem
) -> MethodResult:
    """Compare the plan that the loop of Eq. 12 reaches with other minimisers of Eq. 11.

    Returns:
        The curve `lengths`, with those of the first plan, the loop's last plan and the best
        one-to-one plan, followed by the minimum of gradient descent from each of the three.
        `moved_mass` is the mass that the loop's last 20 rounds move. `value` is the loop's length.
    """
    logistic_problem, first_plan = convert_problem(problem)
    plans = logistic_problem.run_proximal_loop(first_plan, problem.settings)
    point_count = len(first_plan)
    orders = torch.tensor(list(permutations(range(point_count))))
    vertices = torch.eye(point_count, dtype=first_plan.dtype)[orders] / point_count
    best_vertex = vertices[logistic_problem.compute_lengths(vertices).argmin()]
    candidates = torch.stack([first_plan, plans[-1], best_vertex])
    lengths = logistic_problem.compute_lengths(candidates).tolist()
    lengths += logistic_problem.minimise_length(candidates, job_settings.descent_steps).tolist()
    moved_mass = float(plans[-21:].diff(dim=0).abs().sum() / 2)
    return MethodResult(value=lengths[1], curves={"lengths": lengths, "moved_mass": [moved_mass]})
