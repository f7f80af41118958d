"""Reproducible weight initialisation."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch


@contextmanager
def use_cpu_seed(seed: int) -> Iterator[None]:
    """Seed torch's CPU generator within the block, and restore its state afterwards."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        yield
