"""Optimal transport between weighted point clouds, and interpolation between labelled clouds.

The marginals of every plan are validated to 1e-12, or beyond 4,500 points to 2.2e-16 per point.
"""

from taskspace.transport.blocks import (
    Block,
    block_plan,
    join_blocks,
    random_blocks,
    stratified_blocks,
)
from taskspace.transport.clouds import Cloud, encode_one_hot, optimal_plan, wasserstein
from taskspace.transport.entropic import entropic_plan
from taskspace.transport.exact import exact_plan
from taskspace.transport.interpolation import (
    beta_mixup,
    displacement,
    mixture,
    sample_mixing_weights,
)
from taskspace.transport.proximal import proximal_plan

__all__ = [
    "Block",
    "Cloud",
    "beta_mixup",
    "block_plan",
    "displacement",
    "encode_one_hot",
    "entropic_plan",
    "exact_plan",
    "join_blocks",
    "mixture",
    "optimal_plan",
    "proximal_plan",
    "random_blocks",
    "sample_mixing_weights",
    "stratified_blocks",
    "wasserstein",
]
