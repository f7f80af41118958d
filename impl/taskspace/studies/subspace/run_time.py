"""A rough model of a meta-training job's run time."""

import math
from itertools import pairwise

from taskspace.studies.subspace.settings import SubspaceSettings

_PIXEL_COUNTS = {"digits": 16**2, "omniglot": 28**2, "mini-imagenet": 84**2}
_SECONDS_PER_STEP = 1.5e-3
_SECONDS_PER_MULTIPLICATION = 5e-10
"""For each multiplication of a forward pass: the time of its share of a second-order step."""


def estimate_seconds(settings: SubspaceSettings, speed: float) -> float:
    """Estimate the run time from the multiplication count, at `speed` times a CPU core's."""
    if settings.filters:  # The layers after the first see a third of its pixels in all.
        multiplications = 3 * _PIXEL_COUNTS[settings.family] * settings.filters**2
    else:
        multiplications = sum(map(math.prod, pairwise([2, *(settings.hidden_sizes or ())])))
    example_count = (settings.support_size or 0) + (settings.query_size or 0)
    example_count += (settings.ways or 0) * ((settings.shots or 0) + (settings.queries or 0))
    task_seconds = example_count * multiplications * _SECONDS_PER_MULTIPLICATION / speed
    step_seconds = _SECONDS_PER_STEP + settings.meta_batch_size * task_seconds
    measurement_seconds = 0.5 + settings.test_tasks * task_seconds / 2
    return (
        settings.meta_steps * settings.inner_steps * step_seconds
        + (4 + len(settings.measured_epochs)) * measurement_seconds
    )
