"""Time one round with the `released` preset: WRN-16-4, 2,500 images and 20,000 steps, for a GPU.

The source is trained for one epoch, and the first plan is on pixels. The whole path is timed. The
pair costs, which the next round needs, are timed on a path of 2 checkpoints and scaled to 100.
"""

from collections import Counter

import torch

from benchmarks.common import BenchmarkRows, generate_image_task, read_clock
from taskspace.transfer import PRESETS, Settings, distance

# The names that the engine passes to its progress callback.
_PAIR_COST_STAGE, _PATH_STAGE = "computing pair costs", "round 1"


def run_benchmark(device: torch.device) -> BenchmarkRows:
    """Yield the seconds for the pair costs, and then for the path."""
    released = PRESETS["released"].settings
    path_settings = released.replace(
        training=released.training.replace(epochs=1, rate=0.01), first_plan="pixels", rounds=1
    )
    short_tracking = path_settings.tracking.replace(epochs=1, steps_per_epoch=2)
    cost_settings = path_settings.replace(
        tracking=short_tracking, checkpoints=2, cost_checkpoints=2, rounds=2
    )
    snapshot_ratio = (path_settings.cost_checkpoints + 1) / (cost_settings.cost_checkpoints + 1)
    seconds = _time_stage(_PAIR_COST_STAGE, cost_settings, device)
    yield {"stage": "pricing", "timed_seconds": seconds, "scaled_seconds": snapshot_ratio * seconds}
    yield {"stage": "path", "seconds": _time_stage(_PATH_STAGE, path_settings, device)}


def _time_stage(stage: str, settings: Settings, device: torch.device) -> float:
    """Compute a distance with `settings`, and return the seconds spent in `stage`."""
    seconds_by_stage, previous_time = Counter[str](), read_clock(device)

    def record_time(name: str, fraction: float) -> None:
        nonlocal previous_time
        if fraction in (
            0,
            1,
        ):  # Reading the clock synchronizes the GPU, which would slow each step.
            current_time = read_clock(device)
            seconds_by_stage[name] += current_time - previous_time
            previous_time = current_time

    tasks = generate_image_task(2500, 0), generate_image_task(2500, 1)
    distance(*tasks, "wrn-16-4", settings=settings, device=device, progress=record_time)
    if stage not in seconds_by_stage:
        raise SystemExit(f"The engine has no stage {stage!r}, only {list(seconds_by_stage)}.")
    return seconds_by_stage[stage]
