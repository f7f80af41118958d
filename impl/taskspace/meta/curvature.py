"""Meta-Curvature (Park & Oliva, 2019): MAML with a learned linear map on each gradient."""

import math

import torch
from torch import Tensor, nn

from taskspace.errors import InputError
from taskspace.meta.batching import Loss
from taskspace.meta.maml import MAML

MAX_FACTOR_SIZE = 8192


class MetaCurvature(MAML):
    """A learner that adapts by θ′ = θ − α G ∇L, with a learned preconditioner G.

    G has one block M_output ⊗ M_input ⊗ M_filter for each parameter tensor (Park & Oliva, 2019).
    The tensor's axes are interpreted as (outputs, inputs, filter positions), so a matrix has two
    factors and a vector has one. Each factor starts as the identity, which gives MAML, and
    `meta_train` updates it at `factor_rate`. The arguments and the supported modules are `MAML`'s.

    Raises:
        InputError: If `MAML` raises it, or if a factor would have more than 8,192 rows.

    >>> learner = MetaCurvature(nn.Linear(3, 2), nn.functional.mse_loss, inner_rate=0.1)
    >>> {name: len(factor) for name, factor in learner.get_factors().items()}
    {'weight:output': 2, 'weight:input': 3, 'bias:output': 2}
    """

    def __init__(
        self, model: nn.Module, loss: Loss, *, inner_rate: float, inner_steps: int = 1
    ) -> None:
        super().__init__(model, loss, inner_rate=inner_rate, inner_steps=inner_steps)
        self._factors: dict[str, dict[str, Tensor]] = {}
        for name, parameter in self.parameters().items():
            sizes = list(parameter.shape[:2]) or [1]
            if parameter.ndim > 2:
                sizes.append(math.prod(parameter.shape[2:]))
            if max(sizes) > MAX_FACTOR_SIZE:
                raise InputError(
                    f"{name} needs a factor of {max(sizes):,} rows, and Meta-Curvature allows "
                    f"{MAX_FACTOR_SIZE:,}; freeze that parameter, or use MAML"
                )
            self._factors[name] = {
                axis: torch.eye(
                    size, dtype=parameter.dtype, device=parameter.device, requires_grad=True
                )
                for axis, size in zip(("output", "input", "filter"), sizes, strict=False)
            }

    def get_factors(self) -> dict[str, Tensor]:
        """Return the Kronecker factors of G.

        Returns:
            The square factors, under names such as `0.weight:input`.

        Example:
            >>> learner = MetaCurvature(nn.Linear(1, 2), nn.functional.mse_loss, inner_rate=0.1)
            >>> learner.get_factors()["bias:output"].tolist()
            [[1.0, 0.0], [0.0, 1.0]]
        """
        return {
            f"{name}:{axis}": factor
            for name, factors_by_axis in self._factors.items()
            for axis, factor in factors_by_axis.items()
        }

    def _precondition_gradient(self, name: str, gradient: Tensor) -> Tensor:
        factors = self._factors[name].values()
        direction = gradient.reshape(len(gradient), *map(len, factors))
        for factor in factors:  # Each factor multiplies axis 1, which then becomes the last axis.
            direction = direction.movedim(1, -1) @ factor.mT
        return direction.reshape(gradient.shape)


LEARNER_CLASSES: dict[str, type[MAML]] = {"maml": MAML, "meta-curvature": MetaCurvature}
