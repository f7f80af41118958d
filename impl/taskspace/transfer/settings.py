"""Every option that a distance depends on. The defaults are those of the `default` preset."""

from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, NonNegativeFloat, PositiveFloat, ValidationError

from taskspace.errors import InputError

_BoundedCount = Annotated[int, Field(ge=1, le=10**7)]
_CheckpointCount = Annotated[int, Field(ge=1, le=10**5)]
_OpenUnitInterval = Annotated[float, Field(gt=0, lt=1)]


class _ValidatedSettings(BaseModel):
    """An immutable model that reports its first invalid field as an `InputError`."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    def __init__(self, **values: Any) -> None:
        try:
            super().__init__(**values)
        except ValidationError as error:
            details = error.errors()[0]
            raise InputError(f"{details['loc'][0]}: {details['msg'].lower()}") from None

    def replace(self, **changes: Any) -> Self:
        """Return a validated copy in which the fields in `changes` are replaced."""
        return type(self)(**dict(self) | changes)


class MinibatchSettings(_ValidatedSettings):
    """The options of training on random minibatches, with the model in training mode.

    Raises:
        InputError: If a field is missing, unknown or out of range.

    >>> MinibatchSettings(epochs=10, batch=20, rate=0.1).optimiser
    'sgd'
    """

    epochs: Annotated[int, Field(ge=0, le=10**7)]
    steps_per_epoch: _BoundedCount | None = None
    """By default, the number of steps in which each sample is drawn once on average."""
    batch: _BoundedCount
    """The batch size."""
    rate: PositiveFloat
    """The learning rate, before any decay."""
    optimiser: Literal["sgd", "adam"] = "sgd"
    momentum: Annotated[float, Field(ge=0, lt=1)] = 0.0
    """The momentum of "sgd"; "adam" ignores it."""
    weight_decay: NonNegativeFloat = 0.0
    decay: Literal["none", "cosine", "steps"] = "none"
    """The schedule of `rate`. "steps" multiplies it by 0.2 after 30%, 60% and 80% of the epochs."""
    forgets_momentum: bool = False
    """Whether the optimiser's state is reset at the start of each epoch."""
    augment: bool = False
    """Whether images are randomly cropped, with a padding of 4, and flipped."""


class GradientFlowSettings(_ValidatedSettings):
    """The options of the gradient flow ẇ = −κ ∇L_τ(w), on all samples and in evaluation mode.

    Raises:
        InputError: If a field is unknown or out of range.

    >>> GradientFlowSettings(kappa=300).steps
    64
    """

    kappa: Annotated[float, Field(gt=0, le=10**6)] = 100.0
    """κ, which corresponds to the learning rate times the number of SGD steps."""
    steps: _BoundedCount = 64
    """The number of integration steps of the reported path, before refinement."""
    search_steps: _CheckpointCount = 64
    """The number of integration steps, and of checkpoints, of a path in the loop of Eq. 12."""


class Settings(_ValidatedSettings):
    """The options of a distance. Equation numbers are Gao & Chaudhari's.

    Raises:
        InputError: If a field is unknown or out of range.

    >>> Settings().replace(tracking=GradientFlowSettings(kappa=300), rounds=1).tracking.kappa
    300.0
    """

    training: MinibatchSettings = MinibatchSettings(
        epochs=100, batch=100, rate=3e-3, optimiser="adam", decay="cosine"
    )
    """The training on the source task."""
    rest: NonNegativeFloat = 2000.0
    """The κ of a gradient flow that continues `training` towards a stationary point; 0 for none.

    Any learning of the source that remains would be measured as length.
    """
    tracking: GradientFlowSettings | MinibatchSettings = GradientFlowSettings()
    """The training on the interpolated task (Eq. 12c)."""
    checkpoints: _CheckpointCount = 64
    """The number of intervals over which a length is summed."""
    head: Literal["matched", "separate"] = "matched"
    """The assignment of the model's outputs to the target classes.

    With "matched", a target class shares the output of the source class from which the initial plan
    sends it the most mass. With "separate", it gets an output that no source class uses.
    """
    mixing: Literal["linear", "beta", "arcsine"] = "linear"
    """The weight of a training pair's target sample: τ, a Beta(τ, 1 − τ) draw, or sin²(πτ/2)."""

    first_plan: Literal["pixels", "features", "random"] = "pixels"
    """What the initial plan's costs compare: the inputs, the probe's features, or nothing."""
    first_cost: Literal["squared", "cosine"] = "squared"
    """The initial plan's cost: the squared Euclidean distance, or the negated cosine similarity."""
    blocks: Literal["stratified", "random"] = "stratified"
    """Whether each block of the block-diagonal plan has the class proportions of the whole task."""
    block_size: Annotated[int, Field(ge=1, le=5000)] = 25
    """The approximate number of samples on each side of a block."""
    cost_checkpoints: _CheckpointCount = 16
    """The number of intervals over which the cost of a pair is summed (Eq. 12b)."""
    epsilon: NonNegativeFloat = 0.0
    """The weight ε of the plan's entropy (Eqs. 6 and 12a)."""
    proximal: NonNegativeFloat = 8.0
    """The weight λ of the proximal term (Eq. 12a), for each block's plan scaled to mass 1."""
    proximal_growth: PositiveFloat = 1.0
    """The factor by which λ is multiplied after each round."""
    rounds: Annotated[int, Field(ge=1, le=1000)] = 20
    """The maximum number of rounds of Eq. 12. With 1, the initial plan is not updated."""

    tolerance: _OpenUnitInterval | None = 0.03
    """The relative change of the length below which the loop and the refinement have converged.

    With None, every round is run, and the last is returned without refinement.
    """
    refinements: Annotated[int, Field(ge=0, le=12)] = 7
    """The maximum number of times that steps or checkpoints are doubled to meet `tolerance`."""
    following: _OpenUnitInterval | None = 0.75
    """The fraction of direct training's decrease of the target loss that the path must achieve.

    With None, this is not checked.
    """

    def count_outputs(self, source_classes: int, target_classes: int) -> int:
        """Return the number of logits that a model needs for tasks with these class counts.

        Args:
            source_classes: The number of classes of the source.
            target_classes: The number of classes of the target.

        Returns:
            Their sum if `head` is "separate", and otherwise their maximum.

        Example:
            >>> Settings().count_outputs(2, 3), Settings(head="separate").count_outputs(2, 3)
            (3, 5)
        """
        class_counts = source_classes, target_classes
        return sum(class_counts) if self.head == "separate" else max(class_counts)
