"""A block-diagonal transport plan: its initial value (Eq. 6) and its update (Eq. 12a)."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from scipy.sparse import coo_array
from scipy.spatial.distance import cdist
from torch import Tensor

from taskspace.arrays import FloatArray
from taskspace.transfer.samples import Samples
from taskspace.transfer.settings import Settings
from taskspace.transport import (
    Block,
    entropic_plan,
    proximal_plan,
    random_blocks,
    stratified_blocks,
)


@dataclass(frozen=True, eq=False)
class Coupling:
    """A transport plan Γ that moves mass only within blocks, so its size is linear in the samples.

    >>> samples = Samples(torch.tensor([[0.0], [1.0]]), torch.arange(2), torch.arange(2))
    >>> rng = np.random.default_rng(0)
    >>> coupling = Coupling.solve_initial_plan(samples, samples, Settings(), rng)
    >>> coupling.build_sparse_plan().toarray().tolist()
    [[0.5, 0.0], [0.0, 0.5]]
    """

    blocks: list[Block]
    """The source samples (rows) and the target samples (columns) of each block."""
    plans: list[FloatArray]
    """The dense plan of each block, scaled to a total mass of 1."""

    @classmethod
    def solve_initial_plan(
        cls, source: Samples, target: Samples, settings: Settings, rng: np.random.Generator
    ) -> Self:
        """Divide the samples into blocks, and solve Eq. 6 in each block.

        Args:
            source, target: The samples, whose `x` holds either the inputs or their features.
            settings: The block structure, the cost and the entropy weight ε.
            rng: The generator of random blocks and random costs.
        """
        blocks = (
            stratified_blocks(source.y.numpy(), target.y.numpy(), settings.block_size)
            if settings.blocks == "stratified"
            else random_blocks(len(source), len(target), settings.block_size, rng)
        )
        plans = []
        for block in blocks:
            source_x, target_x = source.x[block.rows], target.x[block.columns]
            cost = _compute_initial_costs(source_x, target_x, settings, rng)
            plans.append(
                entropic_plan(block.source_mass, block.target_mass, cost, settings.epsilon)
            )
        return cls(blocks, plans)

    def build_sparse_plan(self, *, include_zero_mass: bool = False) -> coo_array:
        """Return the whole plan, of total mass 1, with its entries ordered block by block.

        Args:
            include_zero_mass: Whether to list a block's pairs of mass 0 as explicit entries.
        """
        rows = np.concatenate([block.rows.repeat(len(block.columns)) for block in self.blocks])
        columns = np.concatenate([np.tile(block.columns, len(block.rows)) for block in self.blocks])
        masses = np.concatenate(
            [
                block.source_mass.sum() * plan.ravel()
                for block, plan in zip(self.blocks, self.plans, strict=True)
            ]
        )
        is_included = (masses > 0) | include_zero_mass
        return coo_array((masses[is_included], (rows[is_included], columns[is_included])))

    def update_plans(self, costs: FloatArray, *, epsilon: float, weight: float) -> Self:
        """Return the coupling that minimises ⟨Γ′, C⟩ − ε H(Γ′) + λ ‖Γ′ − Γ‖² per block (Eq. 12a).

        Args:
            costs: C, with one value for each entry of `build_sparse_plan(include_zero_mass=True)`.
            epsilon: The entropy weight ε.
            weight: The proximal weight λ.
        """
        block_costs = np.split(costs, np.cumsum([plan.size for plan in self.plans[:-1]], dtype=int))
        plans = [
            proximal_plan(
                block.source_mass,
                block.target_mass,
                cost.reshape(plan.shape),
                plan,
                epsilon=epsilon,
                weight=weight,
            )
            for block, cost, plan in zip(self.blocks, block_costs, self.plans, strict=True)
        ]
        return type(self)(self.blocks, plans)


def _compute_initial_costs(
    source_x: Tensor, target_x: Tensor, settings: Settings, rng: np.random.Generator
) -> FloatArray:
    """Return one block's cost matrix, as `settings.first_plan` and `first_cost` define it."""
    if settings.first_plan == "random":
        return rng.random((len(source_x), len(target_x)))
    source_x, target_x = source_x.flatten(1).double(), target_x.flatten(1).double()
    if settings.first_cost == "cosine":
        source_x, target_x = (torch.nn.functional.normalize(x) for x in (source_x, target_x))
        return (-source_x @ target_x.T).numpy()
    return np.asarray(cdist(source_x.numpy(), target_x.numpy(), "sqeuclidean"))
