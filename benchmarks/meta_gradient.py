"""Time MAML's meta-gradient on 32 sine tasks against the libraries higher and torchopt.

The network is timed as it is, and in a wrapper that hides it from the engine's fast path for ReLU
networks. A time is the median of 15 interleaved repeats, and a speed-up is relative to the faster
library. Both libraries adapt one task at a time, and need the extra `benchmarks`.
"""

import copy
from collections.abc import Callable
from statistics import median

import torch
from torch import Tensor, nn
from torch.nn.functional import mse_loss

from benchmarks.common import BenchmarkRows, time_call
from taskspace.meta import MAML, Episodes, SineTasks
from taskspace.models.mlp import mlp

TASK_COUNT, INNER_RATE, CALL_COUNT, REPEAT_COUNT = 32, 0.01, 20, 15

GradientFunction = Callable[[Episodes], tuple[Tensor, ...]]


class _OpaqueWrapper(nn.Module):
    """Hides the type of `network`, so that the engine's fast path for ReLU networks is not used."""

    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, x: Tensor) -> Tensor:
        return self.network(x)


def run_benchmark(device: torch.device) -> BenchmarkRows:
    """Yield each implementation's time, after checking that all give the same gradient."""
    model = mlp([1, 40, 40, 1], seed=0).to(device)
    implementations = {
        "higher": _build_higher_gradient(copy.deepcopy(model)),
        "torchopt": _build_torchopt_gradient(copy.deepcopy(model)),
        "any module": _build_engine_gradient(_OpaqueWrapper(model)),
        "ReLU network": _build_engine_gradient(model),
    }
    for support_size in 10, 100:
        tasks = SineTasks(sines=3, support=support_size).sample(
            TASK_COUNT, torch.Generator().manual_seed(0)
        )
        tasks = tasks.to(device, torch.float32)
        expected = implementations["higher"](tasks)
        for compute_gradient in implementations.values():
            torch.testing.assert_close(compute_gradient(tasks), expected, rtol=1e-4, atol=1e-5)

        timings: dict[str, list[float]] = {name: [] for name in implementations}
        for _ in range(REPEAT_COUNT):  # Interleaved, so that a change of load affects all equally.
            for name, compute_gradient in implementations.items():
                timings[name].append(_time_gradient(compute_gradient, tasks, device))
        medians = {name: median(samples) for name, samples in timings.items()}
        baseline_seconds = min(medians["higher"], medians["torchopt"])
        for name, seconds in medians.items():
            speed_up = baseline_seconds / seconds
            yield {
                "support": support_size,
                "side": name,
                "ms": 1000 * seconds,
                "speed_up": speed_up,
            }


def _time_gradient(
    compute_gradient: GradientFunction, tasks: Episodes, device: torch.device
) -> float:
    """Return the mean seconds for one call."""
    _, seconds = time_call(lambda: [compute_gradient(tasks) for _ in range(CALL_COUNT)], device)
    return seconds / CALL_COUNT


def _build_engine_gradient(model: nn.Module) -> GradientFunction:
    learner = MAML(model, mse_loss, inner_rate=INNER_RATE)
    parameters = list(learner.parameters().values())
    return lambda tasks: torch.autograd.grad(learner.query_losses(tasks).mean(), parameters)


def _build_higher_gradient(model: nn.Module) -> GradientFunction:
    import higher

    parameters = list(model.parameters())
    sgd = torch.optim.SGD(parameters, lr=INNER_RATE)

    def compute_gradient(tasks: Episodes) -> tuple[Tensor, ...]:
        losses = []
        for x, y, query_x, query_y in zip(*tasks, strict=True):
            with higher.innerloop_ctx(model, sgd, copy_initial_weights=False) as (
                task_model,
                inner_optimiser,
            ):
                inner_optimiser.step(mse_loss(task_model(x), y))
                losses.append(mse_loss(task_model(query_x), query_y))
        return torch.autograd.grad(torch.stack(losses).mean(), parameters)

    return compute_gradient


def _build_torchopt_gradient(model: nn.Module) -> GradientFunction:
    import torchopt

    parameters, inner_optimiser = list(model.parameters()), torchopt.MetaSGD(model, lr=INNER_RATE)

    def compute_gradient(tasks: Episodes) -> tuple[Tensor, ...]:
        state, losses = torchopt.extract_state_dict(model, by="reference"), []
        for x, y, query_x, query_y in zip(*tasks, strict=True):
            inner_optimiser.step(mse_loss(model(x), y))
            losses.append(mse_loss(model(query_x), query_y))
            torchopt.recover_state_dict(model, state)
        return torch.autograd.grad(torch.stack(losses).mean(), parameters)

    return compute_gradient
