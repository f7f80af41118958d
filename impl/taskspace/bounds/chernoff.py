"""The Chernoff bound on a gap averaged over independent checkpoints."""

import math
from dataclasses import dataclass

from taskspace.errors import InputError


@dataclass(frozen=True, kw_only=True)
class ChernoffBound:
    """An upper bound on Pr{mean of K independent gaps > ε}.

    It assumes that each gap satisfies log E exp(λ·gap) ≤ 2λR + λ²M² / (8N), which McDiarmid's
    inequality gives for N samples of a loss with range M.

    Args:
        checkpoints: The number of checkpoints K.
        samples: The sample size N at each checkpoint. The default gives the bound without N,
            Eq. 15 of Gao & Chaudhari.
        loss_range: The range M of the loss.
        complexity: The Rademacher complexity R, averaged over the checkpoints.

    Raises:
        InputError: If `checkpoints` or `samples` is below 1, `loss_range` is not finite and
            positive, or `complexity` is not finite and non-negative.

    Example:
        >>> bound = ChernoffBound(checkpoints=2, samples=25)
        >>> round(bound.compute_tail(0.1), 4), round(bound.certified_gap(risk=0.05), 3)
        (0.3679, 0.173)
    """

    checkpoints: int
    samples: int = 1
    loss_range: float = 1.0
    complexity: float = 0.0

    def __post_init__(self) -> None:
        if not (self.checkpoints >= 1 and self.samples >= 1):
            raise InputError("checkpoints and samples must be 1 or more")
        if not (0 < self.loss_range < math.inf and 0 <= self.complexity < math.inf):
            raise InputError("loss_range must be positive, complexity 0 or more, and both finite")

    def compute_log_moment(self, rate: float) -> float:
        """Compute the upper bound on log E exp(λ (gap − E gap)) for one checkpoint.

        Args:
            rate: The parameter λ of the moment generating function.

        Returns:
            λ²M² / (8N).

        Example:
            >>> bound = ChernoffBound(checkpoints=2, samples=4)
            >>> bound.compute_log_moment(4)
            0.5
        """
        return (rate * self.loss_range) ** 2 / (8 * self.samples)

    def compute_exponent(self, epsilon: float, rate: float) -> float:
        """Compute the logarithm of the bound that Markov's inequality gives at λ = `rate`.

        Args:
            epsilon: The threshold ε of the mean gap.
            rate: The parameter λ of the moment generating function.

        Returns:
            K (λ²M² / (8N) − λ (ε − 2R)).

        Raises:
            InputError: If `epsilon` is not finite.

        Example:
            >>> bound = ChernoffBound(checkpoints=2, samples=4)
            >>> bound.compute_exponent(0.5, rate=4)
            -3.0
        """
        excess = self._compute_excess(epsilon)
        return self.checkpoints * (self.compute_log_moment(rate) - rate * excess)

    def compute_optimal_rate(self, epsilon: float) -> float:
        """Compute the λ ≥ 0 that minimises the exponent at `epsilon`.

        Args:
            epsilon: The threshold ε of the mean gap.

        Returns:
            4N (ε − 2R) / M², or 0 if ε ≤ 2R.

        Raises:
            InputError: If `epsilon` is not finite.

        Example:
            >>> bound = ChernoffBound(checkpoints=2, samples=4)
            >>> bound.compute_optimal_rate(0.5)
            8.0
        """
        return 4 * self.samples * max(self._compute_excess(epsilon), 0) / self.loss_range**2

    def compute_log_tail(self, epsilon: float) -> float:
        """Compute the minimum of the exponent over λ, which is the logarithm of the tail bound.

        Args:
            epsilon: The threshold ε of the mean gap.

        Returns:
            −2NK (ε − 2R)² / M², or 0 if ε ≤ 2R.

        Raises:
            InputError: If `epsilon` is not finite.

        Example:
            >>> bound = ChernoffBound(checkpoints=2, samples=4)
            >>> bound.compute_log_tail(0.5)
            -4.0
        """
        return self.compute_exponent(epsilon, self.compute_optimal_rate(epsilon))

    def compute_tail(self, epsilon: float) -> float:
        """Compute the upper bound on Pr{mean gap > ε}.

        Args:
            epsilon: The threshold ε of the mean gap.

        Returns:
            exp(−2NK (ε − 2R)² / M²), or 1 if ε ≤ 2R.

        Raises:
            InputError: If `epsilon` is not finite.

        Example:
            >>> bound = ChernoffBound(checkpoints=2, samples=4)
            >>> round(bound.compute_tail(0.5), 4)
            0.0183
        """
        return math.exp(self.compute_log_tail(epsilon))

    def certified_gap(self, risk: float) -> float:
        """Compute the ε at which the tail bound equals `risk`.

        Args:
            risk: The allowed probability δ that the mean gap exceeds the result.

        Returns:
            2R + M √(ln(1/δ) / (2NK)).

        Raises:
            InputError: If `risk` is not strictly between 0 and 1.

        Example:
            >>> bound = ChernoffBound(checkpoints=2, samples=4)
            >>> round(bound.certified_gap(risk=math.exp(-4)), 9)
            0.5
        """
        if not 0 < risk < 1:
            raise InputError(f"risk must lie strictly between 0 and 1, not {risk}")
        deviation = math.sqrt(-math.log(risk) / (2 * self.samples * self.checkpoints))
        return 2 * self.complexity + self.loss_range * deviation

    def _compute_excess(self, epsilon: float) -> float:
        """Validate `epsilon` and return ε − 2R."""
        if not math.isfinite(epsilon):
            raise InputError(f"epsilon must be finite, not {epsilon}")
        return epsilon - 2 * self.complexity
