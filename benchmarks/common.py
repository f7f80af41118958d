"""The synthetic data and the timers that the benchmarks share."""

import time
from collections.abc import Callable, Iterator
from typing import Any

import torch

from taskspace.data.task import Task, as_task

type BenchmarkRows = Iterator[dict[str, Any]]
"""A benchmark's results. Each is printed as one line of JSON."""

CLASS_COUNT = 5


def generate_image_task(training_count: int, seed: int) -> Task:
    """Return a task of synthetic 3 × 32 × 32 images: a 4 × 4 pattern for each class, plus noise.

    One extra image of each class is held out, so that the engine trains on all `training_count`.
    """
    generator = torch.Generator().manual_seed(seed)
    patterns = torch.randn(CLASS_COUNT, 3, 4, 4, generator=generator)
    y = torch.arange(training_count + CLASS_COUNT) % CLASS_COUNT
    low_resolution = patterns[y] + torch.randn(len(y), 3, 4, 4, generator=generator)
    x = torch.nn.functional.interpolate(low_resolution, size=32)
    x = 0.2 * (x + torch.randn(x.shape, generator=generator))
    return as_task((x, y), held_out=torch.arange(len(y)) >= training_count)


def read_clock(device: torch.device) -> float:
    """Return `time.perf_counter()`, after the queued kernels of `device` have finished."""
    if device.type == "cuda":
        torch.cuda.synchronize(device)
    return time.perf_counter()


def time_call[Result](function: Callable[[], Result], device: torch.device) -> tuple[Result, float]:
    """Return the result of `function` and its run time in seconds."""
    start = read_clock(device)
    return function(), read_clock(device) - start
