"""Time Eq. 12 with the `released` preset against `reference_distance`, with an MLP on images.

The numbers of images and steps are both a tenth of the preset's, which preserves each stage's share
of the work. Both implementations start from one trained source model and a first plan on pixels.

The engine is faster because it builds many batches at once, measures a length only on the plan's
support, and computes no pair costs in the last round. For a plain `nn.Sequential`, it also applies
the leading affine layers to each sample once, before pairs are blended. No implementation can skip
the SGD steps, so `bare_sgd_seconds` is the baseline for its time.
"""

from collections import Counter
from collections.abc import Callable
from functools import partial
from statistics import fmean, stdev

import numpy as np
import torch
from torch import nn

from benchmarks.common import CLASS_COUNT, BenchmarkRows, generate_image_task, read_clock, time_call
from benchmarks.reference_distance import compute_reference_distance
from taskspace.models.mlp import mlp
from taskspace.transfer import PRESETS, distance

IMAGE_COUNT, EPOCH_COUNT, SEEDS = 250, 16, (0, 1, 2)


def run_benchmark(device: torch.device) -> BenchmarkRows:
    """Yield the speed-up, after checking that the two distances agree within their ranges."""
    released = PRESETS["released"].settings
    settings = released.replace(
        training=released.training.replace(epochs=0),
        tracking=released.tracking.replace(epochs=EPOCH_COUNT),
        first_plan="pixels",
    )
    source, target = generate_image_task(IMAGE_COUNT, 0), generate_image_task(IMAGE_COUNT, 1)
    xs, ys, xt, yt = (t[:IMAGE_COUNT].to(device) for t in (source.x, source.y, target.x, target.y))
    model = nn.Sequential(nn.Flatten(), mlp([3072, 64, 2 * CLASS_COUNT], seed=0)).to(device)
    # With a zero output layer, the order of the target's classes does not matter.
    for weight in model[1][-1].parameters():
        nn.init.zeros_(weight)
    _run_sgd_steps(model, xs, ys, step_count=200)

    run_engine = partial(distance, source, target, model, settings=settings)
    run_reference = partial(
        compute_reference_distance, (xs, ys), (xt, yt + CLASS_COUNT), model, settings
    )
    engine_runs, reference_runs = [], []
    for seed in SEEDS:
        engine_runs.append(time_call(lambda seed=seed: run_engine(seed=seed).value, device))
        reference_runs.append(time_call(partial(run_reference, seed), device))
    actual, expected = ([value for value, _ in runs] for runs in (engine_runs, reference_runs))
    if abs(fmean(actual) - fmean(expected)) > max(np.ptp(actual), np.ptp(expected)):
        raise SystemExit(f"The engine's distances {actual} differ from the reference's {expected}.")

    engine, reference = _summarize_runs(engine_runs), _summarize_runs(reference_runs)
    seconds_by_stage = _time_stages(run_engine, device)
    step_count = settings.rounds * EPOCH_COUNT * released.tracking.steps_per_epoch
    run_sgd = partial(_run_sgd_steps, model, xs[:20], ys[:20], step_count=step_count)
    yield {
        "speed_up": reference["seconds"] / engine["seconds"],
        "engine": engine,
        "plain": reference,
        "engine_seconds_by_stage": seconds_by_stage,
        "bare_sgd_seconds": time_call(run_sgd, device)[1],
    }


def _summarize_runs(runs: list[tuple[float, float]]) -> dict[str, float]:
    values, seconds = zip(*runs, strict=True)
    return {"value": fmean(values), "sd": stdev(values), "seconds": fmean(seconds)}


def _time_stages(run_engine: Callable[..., object], device: torch.device) -> Counter[str]:
    """Return the seconds spent in each stage. Numbered stages, such as the rounds, are summed."""
    seconds_by_stage, previous_time = Counter[str](), read_clock(device)

    def record_time(stage: str, fraction: float) -> None:
        nonlocal previous_time
        current_time = read_clock(device)
        seconds_by_stage[stage.rstrip(" 0123456789")] += current_time - previous_time
        previous_time = current_time

    run_engine(progress=record_time)
    return seconds_by_stage


def _run_sgd_steps(model: nn.Module, x: torch.Tensor, y: torch.Tensor, *, step_count: int) -> None:
    optimiser = torch.optim.SGD(model.parameters(), 1e-3, 0.9, weight_decay=5e-4, fused=True)
    for _ in range(step_count):
        optimiser.zero_grad()
        nn.functional.cross_entropy(model(x), y).backward()
        optimiser.step()
