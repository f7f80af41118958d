"""Time the minibatch training loop with the small CNN against plain forward and backward passes.

The loop's relative throughput is lower at a batch of 100: the network is so small that reading and
cropping the images then take a significant share of the time.
"""

from collections import deque
from collections.abc import Callable
from statistics import median

import numpy as np
import torch
from scipy.sparse import coo_array
from torch import nn

from benchmarks.common import CLASS_COUNT, BenchmarkRows, generate_image_task, time_call
from taskspace.fisher.predictions import use_full_precision_eval
from taskspace.models.catalogue import build_model
from taskspace.models.copying import clone_module
from taskspace.transfer import PRESETS, MinibatchSettings
from taskspace.transfer.samples import Samples
from taskspace.transfer.training.interpolations import Displacement
from taskspace.transfer.training.minibatches import count_steps_per_epoch, run_minibatch_steps

IMAGE_COUNT, EPOCH_COUNT, REPEAT_COUNT = 2500, 4, 7


def run_benchmark(device: torch.device) -> BenchmarkRows:
    """Yield the loop's throughput at the released batch size and at 100."""
    source, target = generate_image_task(IMAGE_COUNT, 0), generate_image_task(IMAGE_COUNT, 1)
    model = build_model("small-cnn", source.x, CLASS_COUNT).to(device)
    x, y = torch.cat([source.x, target.x]), torch.cat([source.y, target.y])
    samples = Samples(x, y, torch.arange(len(y))).cast_like(next(model.parameters()))
    plan = coo_array(np.eye(len(source.y)) / len(source.y))
    interpolation = Displacement(samples, CLASS_COUNT, plan, "linear")
    _check_step_matches_gradient(model, samples)

    released = PRESETS["released"].settings.tracking.replace(epochs=EPOCH_COUNT)
    steps_per_epoch = count_steps_per_epoch(released, IMAGE_COUNT)
    step_count = EPOCH_COUNT * steps_per_epoch
    for name, sgd in ("released", released), ("released, batch 100", released.replace(batch=100)):
        inputs, labels = samples.x[: sgd.batch], interpolation.compute_labels(0.5)[: sgd.batch]

        def run_loop(sgd: MinibatchSettings = sgd) -> None:
            deque(run_minibatch_steps(clone_module(model), interpolation, sgd, steps_per_epoch), 0)

        def run_baseline(x: torch.Tensor = inputs, y: torch.Tensor = labels) -> None:
            for _ in range(step_count):
                _compute_gradient(model, x, y)

        yield {
            "loop": name,
            **_compare_throughput(run_loop, run_baseline, step_count * sgd.batch, device),
        }


def _compute_gradient(model: nn.Module, x: torch.Tensor, y: torch.Tensor) -> None:
    model.zero_grad()
    nn.functional.cross_entropy(model(x), y).backward()


def _compare_throughput(
    run_loop: Callable[[], None],
    run_baseline: Callable[[], None],
    image_count: int,
    device: torch.device,
) -> dict[str, float]:
    timings = [
        (time_call(run_loop, device)[1], time_call(run_baseline, device)[1])
        for _ in range(REPEAT_COUNT)
    ]
    return {
        "share_of_bare": median(baseline / loop for loop, baseline in timings),
        "images_a_second": image_count / median(loop for loop, _ in timings),
    }


def _check_step_matches_gradient(model: nn.Module, samples: Samples) -> None:
    """Check that, for a single pair, the loop's one step equals the plain gradient at τ = ½."""
    pair, updated_model = samples[:2], clone_module(model)
    interpolation = Displacement(pair, CLASS_COUNT, coo_array([[1.0]]), "linear")
    sgd = MinibatchSettings(epochs=1, batch=20, rate=1)
    with use_full_precision_eval(model):
        deque(run_minibatch_steps(updated_model, interpolation, sgd, 1), maxlen=0)
        _compute_gradient(model, pair.x.mean(0, keepdim=True), interpolation.compute_labels(0.5))
    for before, after in zip(model.parameters(), updated_model.parameters(), strict=True):
        torch.testing.assert_close(before - after, before.grad, atol=1e-5, rtol=1e-3)
