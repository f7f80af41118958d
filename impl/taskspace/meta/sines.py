"""Regression tasks that are sums of sines."""

import math
from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor

from taskspace.errors import InputError
from taskspace.meta.episodes import Episodes


@dataclass(frozen=True, kw_only=True)
class CurveTaskFamily:
    """The base class of the regression families, whose tasks are curves with a few free parameters.

    Each free parameter and each input is sampled uniformly from its range.

    Args:
        support: The number of support points of a task.
        query: The number of query points of a task.
        amplitudes: The minimum and maximum of each amplitude.
        inputs: The minimum and maximum of x.
        fixed_support: If true, all tasks have the same evenly spaced support inputs. By default
            each task samples its own.

    Raises:
        InputError: If `support`, `query` or the number of free parameters is below 1, or if a
            range's minimum exceeds its maximum.
    """

    support: int = 100
    query: int = 25
    amplitudes: tuple[float, float] = (0.1, 5.0)
    inputs: tuple[float, float] = (-5.0, 5.0)
    fixed_support: bool = False

    def __post_init__(self) -> None:
        if min(self.support, self.query, len(self.get_parameter_ranges())) < 1:
            raise InputError("sines, support and query must be 1 or more")
        if not all(low <= high for low, high in (self.amplitudes, self.inputs)):
            raise InputError(
                "amplitudes and inputs must each be (minimum, maximum), "
                f"not {self.amplitudes} and {self.inputs}"
            )

    def get_parameter_ranges(self) -> list[tuple[float, float]]:
        """Return the ranges from which the free parameters are sampled.

        Returns:
            One pair (minimum, maximum) for each free parameter.

        Example:
            >>> SineTasks(sines=2).get_parameter_ranges()
            [(0.1, 5.0), (0.1, 5.0)]
        """
        raise NotImplementedError

    def compute_curve(self, parameters: Tensor, x: Tensor) -> Tensor:
        """Evaluate each task's curve at its inputs.

        Args:
            parameters: The free parameters, with shape (tasks, free parameters).
            x: The inputs, with shape (tasks, points, 1).

        Returns:
            The targets y, with the shape of `x`.

        Example:
            >>> x = torch.full((1, 1, 1), math.pi / 2)
            >>> SineTasks(sines=1).compute_curve(torch.tensor([[3.0]]), x).tolist()
            [[[3.0]]]
        """
        raise NotImplementedError

    def compute_mean_curve(self, x: Tensor) -> Tensor:
        """Compute the best prediction that ignores the support set.

        Args:
            x: The inputs, with shape (tasks, points, 1).

        Returns:
            E[y | x] over all tasks, with the shape of `x`.

        Example:
            >>> x = torch.full((1, 1, 1), math.pi / 2)
            >>> SineTasks(sines=1, amplitudes=(1, 3)).compute_mean_curve(x).tolist()
            [[[2.0]]]
        """
        raise NotImplementedError

    def sample_with_parameters(
        self, count: int, generator: torch.Generator
    ) -> tuple[Episodes, Tensor]:
        """Sample `count` tasks, and return their free parameters too.

        Args:
            count: The number of tasks.
            generator: A CPU generator, which is the only source of randomness.

        Returns:
            The tasks, and their free parameters with shape (tasks, free parameters). Both are in
            float64 on the CPU.

        Example:
            >>> SineTasks(sines=2).sample_with_parameters(3, torch.Generator())[1].shape
            torch.Size([3, 2])
        """

        def sample_uniform(*shape: int) -> Tensor:
            return torch.rand(shape, dtype=torch.float64, generator=generator)

        low, high = torch.tensor(self.get_parameter_ranges(), dtype=torch.float64).T
        parameters = low + (high - low) * sample_uniform(count, len(low))
        x_min, x_max = self.inputs
        x = x_min + (x_max - x_min) * sample_uniform(count, self.support + self.query, 1)
        support, query = slice(self.support), slice(self.support, None)
        if self.fixed_support:
            x[:, support, 0] = torch.linspace(x_min, x_max, self.support)
        y = self.compute_curve(parameters, x)
        return Episodes(x[:, support], y[:, support], x[:, query], y[:, query]), parameters

    def sample(self, count: int, generator: torch.Generator) -> Episodes:
        """Sample `count` tasks.

        Args:
            count: The number of tasks.
            generator: A CPU generator, which is the only source of randomness.

        Returns:
            The tasks, in float64 on the CPU.

        Example:
            >>> SineTasks(sines=2, query=5).sample(3, torch.Generator()).query_x.shape
            torch.Size([3, 5, 1])
        """
        return self.sample_with_parameters(count, generator)[0]


@dataclass(frozen=True, kw_only=True)
class SineTasks(CurveTaskFamily):
    """Tasks y = Σₖ Aₖ sin(kx) for k = 1, …, N, whose amplitudes Aₖ are the free parameters.

    This is Eq. 3 of "On the Subspace Structure of Gradient-Based Meta-Learning". `CurveTaskFamily`
    describes the other arguments and the errors.

    Args:
        sines: The number N of sines.

    >>> SineTasks(sines=2, support=10).sample(4, torch.Generator()).support_y.shape
    torch.Size([4, 10, 1])
    """

    sines: int

    def get_parameter_ranges(self) -> list[tuple[float, float]]:
        return [self.amplitudes] * self.sines

    def compute_curve(self, parameters: Tensor, x: Tensor) -> Tensor:
        return self._compute_basis(x) @ parameters[..., None]

    def compute_mean_curve(self, x: Tensor) -> Tensor:
        return self._compute_basis(x).sum(-1, keepdim=True) * sum(self.amplitudes) / 2

    def _compute_basis(self, x: Tensor) -> Tensor:
        """Compute sin(kx), with k along the last axis."""
        return torch.sin(x * torch.arange(1, self.sines + 1, device=x.device))


@dataclass(frozen=True, kw_only=True)
class TiedSines(SineTasks):
    """`SineTasks` in which the first half of the amplitudes is free and determines the second half.

    Args:
        tie: If Aₖ is u when its range is rescaled to [0, 1], then amplitude k + N / 2 is 1 − u
            (`"linear"`) or (2u − 1)² (`"quadratic"`) on that scale.

    Raises:
        InputError: If `sines` is odd, if `tie` is unknown, or if the range `amplitudes` has zero
            width. `CurveTaskFamily` lists the other cases.

    >>> family = TiedSines(sines=4, tie="linear")
    >>> family.sample_with_parameters(3, torch.Generator())[1].shape
    torch.Size([3, 2])
    """

    tie: Literal["linear", "quadratic"]

    def __post_init__(self) -> None:
        if self.sines % 2 or self.tie not in ("linear", "quadratic"):
            raise InputError(
                "sines must be even and tie 'linear' or 'quadratic', "
                f"not {self.sines} and {self.tie!r}"
            )
        if self.amplitudes[0] == self.amplitudes[1]:
            raise InputError("the minimum and maximum of amplitudes must differ for tied sines")
        super().__post_init__()

    def get_parameter_ranges(self) -> list[tuple[float, float]]:
        return [self.amplitudes] * (self.sines // 2)

    def compute_curve(self, parameters: Tensor, x: Tensor) -> Tensor:
        low, high = self.amplitudes
        u = (parameters - low) / (high - low)
        tied_fractions = 1 - u if self.tie == "linear" else (2 * u - 1) ** 2
        amplitudes = torch.cat([parameters, low + (high - low) * tied_fractions], dim=1)
        return super().compute_curve(amplitudes, x)

    def compute_mean_curve(self, x: Tensor) -> Tensor:
        low, high = self.amplitudes
        fractions = x.new_tensor([[1 / 2], [1 / 2 if self.tie == "linear" else 1 / 3]])
        means: Tensor = (fractions * (high - low) + low).repeat_interleave(self.sines // 2, dim=0)
        return self._compute_basis(x) @ means


@dataclass(frozen=True, kw_only=True)
class PhaseTasks(CurveTaskFamily):
    """Tasks y = A sin(x + φ), whose free parameters are the amplitude A and the phase φ in [0, 2π).

    `CurveTaskFamily` describes the arguments and the errors.

    >>> PhaseTasks().sample_with_parameters(3, torch.Generator())[1].shape
    torch.Size([3, 2])
    """

    def get_parameter_ranges(self) -> list[tuple[float, float]]:
        return [self.amplitudes, (0, 2 * math.pi)]

    def compute_curve(self, parameters: Tensor, x: Tensor) -> Tensor:
        amplitude, phase = parameters[..., None, None].unbind(1)
        return amplitude * torch.sin(x + phase)

    def compute_mean_curve(self, x: Tensor) -> Tensor:
        return torch.zeros_like(x)
