"""The training settings of one job. A checkpoint's key depends on this module's imports."""

from typing import Literal, Self

import torch
from pydantic import (
    BaseModel,
    ConfigDict,
    PositiveFloat,
    PositiveInt,
    model_validator,
)
from torch.nn.functional import cross_entropy, mse_loss

from taskspace.experiments.seeding import create_generator
from taskspace.meta import MAML, GridTasks, ImageTasks, PhaseTasks, SineTasks, TiedSines
from taskspace.meta.classification import FewShotTaskFamily
from taskspace.meta.curvature import LEARNER_CLASSES
from taskspace.meta.sines import CurveTaskFamily
from taskspace.models.four_layer import four_layer_cnn
from taskspace.models.mlp import mlp

type TaskFamily = CurveTaskFamily | FewShotTaskFamily

_CURVE_SETTINGS = {"amplitude_range", "input_range", "support_size", "query_size", "hidden_sizes"}
_FEW_SHOT_SETTINGS = {"ways", "shots", "queries"}
_FAMILY_SETTINGS = {
    "sines": _CURVE_SETTINGS | {"sines"},
    "tied-sines": _CURVE_SETTINGS | {"sines", "tie"},
    "phase": _CURVE_SETTINGS,
    "grid": _FEW_SHOT_SETTINGS | {"grid_size", "noise", "hidden_sizes"},
    "digits": _FEW_SHOT_SETTINGS | {"filters"},
    "omniglot": _FEW_SHOT_SETTINGS | {"filters"},
    "mini-imagenet": _FEW_SHOT_SETTINGS | {"filters"},
}
_SYNTHETIC_FAMILIES: dict[str, type[TaskFamily]] = {
    "sines": SineTasks,
    "tied-sines": TiedSines,
    "phase": PhaseTasks,
    "grid": GridTasks,
}
_FAMILY_PARAMETERS = {
    "amplitude_range": "amplitudes",
    "input_range": "inputs",
    "support_size": "support",
    "query_size": "query",
    "grid_size": "side",
}
"""The families' parameters whose names differ from those of the settings."""


class TrainingSettings(BaseModel):
    """A task family, a network and a learner.

    A setting that defaults to None belongs to some families: they require it, and the others
    reject it.
    """

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    family: Literal[
        "sines", "tied-sines", "phase", "grid", "digits", "omniglot", "mini-imagenet"
    ] = "sines"
    sines: PositiveInt | None = None
    tie: Literal["linear", "quadratic"] | None = None
    amplitude_range: tuple[float, float] | None = None
    input_range: tuple[float, float] | None = None
    support_size: PositiveInt | None = None
    query_size: PositiveInt | None = None
    ways: PositiveInt | None = None
    shots: PositiveInt | None = None
    queries: PositiveInt | None = None
    """A task has `ways` classes, each with `shots` support and `queries` query examples."""
    grid_size: PositiveInt | None = None
    noise: PositiveFloat | None = None
    hidden_sizes: tuple[PositiveInt, ...] | None = None
    filters: PositiveInt | None = None

    method: Literal["maml", "meta-curvature"] = "maml"
    inner_rate: PositiveFloat
    inner_steps: PositiveInt
    meta_rate: PositiveFloat
    factor_rate: PositiveFloat = 1e-3
    """The learning rate of Meta-Curvature's matrices."""
    meta_batch_size: PositiveInt
    max_gradient_norm: PositiveFloat

    @model_validator(mode="after")
    def _validate_family_settings(self) -> Self:
        for name in sorted(set().union(*_FAMILY_SETTINGS.values())):
            required = name in _FAMILY_SETTINGS[self.family]
            if required == (getattr(self, name) is None):
                raise ValueError(
                    f"the family {self.family} {'needs' if required else 'has no'} {name}"
                )
        return self

    def build_family(
        self, image_classes: list[torch.Tensor] | None, *, fixed_support: bool = False
    ) -> TaskFamily:
        """Return the task family. `image_classes` holds the images of each class, if it has any."""
        names = _FAMILY_SETTINGS[self.family] - {"hidden_sizes", "filters"}
        parameters = {_FAMILY_PARAMETERS.get(name, name): getattr(self, name) for name in names}
        if image_classes is None:
            return _SYNTHETIC_FAMILIES[self.family](**parameters, fixed_support=fixed_support)
        return ImageTasks(classes=image_classes, **parameters, fixed_support=fixed_support)

    def build_learner(self, family: TaskFamily, seed: int, device: torch.device | str) -> MAML:
        """Return an untrained learner for `family`, whose initial weights depend only on `seed`."""
        input_shape = tuple(family.sample(1, torch.Generator()).support_x.shape[2:])
        output_count, seed = self.ways or 1, create_generator(seed, "network").initial_seed()
        if self.filters:
            model = four_layer_cnn(input_shape, output_count, filters=self.filters, seed=seed)
        else:
            model = mlp([*input_shape, *(self.hidden_sizes or ()), output_count], seed=seed)
        return LEARNER_CLASSES[self.method](
            model.to(device),
            cross_entropy if self.ways else mse_loss,
            inner_rate=self.inner_rate,
            inner_steps=self.inner_steps,
        )
