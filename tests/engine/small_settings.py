"""Settings and a probe that make a distance fast to compute."""

import torch
from torch import nn

from taskspace.transfer import GradientFlowSettings, Settings

SMALL_SETTINGS = Settings(
    training=Settings().training.replace(epochs=2, batch=20),
    rest=0,
    tracking=GradientFlowSettings(kappa=1, steps=4, search_steps=4),
    checkpoints=4,
    cost_checkpoints=2,
    block_size=10,
    rounds=2,
    tolerance=None,
    following=None,
)


def build_seeded(build):
    """Return `build()`, called with seed 0. The global random state is left unchanged."""
    with torch.random.fork_rng([]):
        torch.manual_seed(0)
        return build()


def build_probe():
    """Build a small float64 feature extractor for one-channel images."""
    return build_seeded(lambda: nn.Sequential(nn.Conv2d(1, 3, 3), nn.Tanh(), nn.Flatten()).double())
