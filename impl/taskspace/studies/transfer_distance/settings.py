"""The settings of one transfer job."""

from typing import Literal, Self

from pydantic import BaseModel, ConfigDict, Field, PositiveFloat, PositiveInt, model_validator

from taskspace.transfer import METHODS, PRESETS, GradientFlowSettings, Settings
from taskspace.transfer.methods import Prerequisite, get_prerequisites

_ENGINE_SETTINGS = {"head", "mixing", "first_plan", "block_size", "rounds", "epsilon"}
_ENGINE_SETTINGS |= {"checkpoints", "cost_checkpoints"}


class TransferSettings(BaseModel):
    """One ordered pair of tasks under one method. A setting that is None has the preset's value."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    study: Literal[
        "distance",
        "checkpoint-density",
        "released-script",
        "augmented-mixture",
        "proximal-growth",
        "direct-minimisation",
        "vae",
    ]
    pair: tuple[str, str]
    """The names of the source and the target. `direct-minimisation` draws its points from the
    seed, and uses the names only as labels."""
    training_size: PositiveInt
    """The training images of each task, rounded down to a multiple of its class count."""
    held_out_size: PositiveInt = 100
    """The maximum number of test images of each task."""
    disjoint_target: bool = False
    """The target takes the next `training_size` images, which the source has not seen."""
    replicate: bool = False
    """Use different random numbers throughout, to measure a method's repeatability."""
    model: str
    image_size: PositiveInt | None = None
    """The height and width to which the images are downsampled by averaging."""
    method: str = "coupled"
    preset: Literal["default", "paper", "released"]
    step_divisor: PositiveInt = 1
    """Divides a minibatch path's epochs and multiplies its learning rate, which preserves κ."""
    batch_size: PositiveInt | None = None
    """The path's batch size. The preset's, times `step_divisor`, preserves the gradient noise."""
    augment: bool = True
    """False turns the preset's crops and flips off."""
    source_epochs: PositiveInt | None = None
    source_rate: PositiveFloat | None = None
    """SGD's learning rate on the source. The default preset keeps its own, which is for Adam."""
    kappa: PositiveFloat | None = None
    checkpoint_counts: tuple[PositiveInt, ...] = ()
    """One path is measured once for each of these numbers of checkpoints."""
    descent_steps: PositiveInt = 60
    """The steps of gradient descent on Eq. 11, for `direct-minimisation`."""
    vae_steps: int = Field(default=1000, ge=5)
    """The VAE's steps on the first task. A fifth as many follow on the second."""
    allow_nonconvergence: bool = False
    """A length that does not converge is the measurement None, and the job counts as converged."""

    probe: Literal["resnet-50", "untrained"] = "resnet-50"
    probe_image_size: PositiveInt | None = None
    """The height and width of ResNet-50's input, instead of its own 224."""
    task2vec_samples: PositiveInt = 1000
    """The maximum number of images in a Task2Vec embedding."""

    head: str | None = None
    mixing: str | None = None
    first_plan: str | None = None
    block_size: int | None = None
    rounds: int | None = None
    epsilon: float | None = None
    checkpoints: int | None = None
    cost_checkpoints: int | None = None

    @model_validator(mode="after")
    def _validate_against_preset(self) -> Self:
        if self.method not in METHODS:
            raise ValueError(f"there is no method {self.method!r}")
        tracking = PRESETS[self.preset].settings.tracking
        if not isinstance(tracking, GradientFlowSettings) and (
            self.kappa or tracking.epochs % self.step_divisor
        ):
            raise ValueError(f"{self.preset} has no kappa, and step_divisor must divide its epochs")
        self.build_engine_settings()
        return self

    def build_engine_settings(self) -> Settings:
        """Return the preset with these settings applied.

        The engine's check that the model fits the target is off: the rules have accuracy floors.
        """
        preset = PRESETS[self.preset].settings
        tracking, training = preset.tracking, preset.training
        if isinstance(tracking, GradientFlowSettings):
            tracking = tracking.replace(kappa=self.kappa or tracking.kappa)
        else:
            tracking = tracking.replace(
                epochs=tracking.epochs // self.step_divisor,
                rate=tracking.rate * self.step_divisor,
                batch=self.batch_size or tracking.batch,
                augment=self.augment,
            )
            training = training.replace(augment=self.augment)
        if self.source_rate and self.preset != "default":
            training = training.replace(rate=self.source_rate)
        return preset.replace(
            training=training.replace(epochs=self.source_epochs or training.epochs),
            tracking=tracking,
            following=None,
            **self.model_dump(include=_ENGINE_SETTINGS, exclude_none=True),
        )

    @property
    def prerequisites(self) -> set[Prerequisite]:
        """The per-task results that the job's method needs, such as a trained source model."""
        return get_prerequisites(self.method, self.build_engine_settings())
