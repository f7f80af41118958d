"""Named settings: ours, the paper's as the notes report them, and the released script's.

`paper` and `released` are for the audit. They need images, check no convergence, and return the
last round. Both report the length B of Definition 2, which the released script itself does not.
Neither has run at full scale with the paper's networks.
"""

from dataclasses import dataclass

from taskspace.transfer.settings import MinibatchSettings, Settings


@dataclass(frozen=True)
class Preset:
    """Settings, with a record of which of their values come from a published source.

    >>> "block_size" in PRESETS["paper"].our_choices, "epsilon" in PRESETS["paper"].our_choices
    (False, True)
    """

    settings: Settings
    reported: str = ""
    """The names of the settings that the source specifies, separated by spaces."""

    @property
    def our_choices(self) -> list[str]:
        """The names of all the other settings, whose values this project chose."""
        names = []
        for name, value in self.settings.model_dump().items():
            names += [f"{name}.{key}" for key in value] if isinstance(value, dict) else [name]
        return [name for name in names if name not in self.reported.split()]


_RELEASED = Settings(
    training=MinibatchSettings(
        epochs=600,
        batch=100,
        rate=0.1,
        momentum=0.9,
        weight_decay=5e-4,
        decay="steps",
        augment=True,
    ),
    tracking=MinibatchSettings(
        epochs=160,
        steps_per_epoch=125,
        batch=20,
        rate=8e-4,
        momentum=0.9,
        weight_decay=5e-4,
        forgets_momentum=True,
        augment=True,
    ),
    rest=0.0,
    checkpoints=100,
    cost_checkpoints=100,
    head="separate",
    mixing="arcsine",
    first_plan="features",
    first_cost="cosine",
    blocks="random",
    block_size=25,
    epsilon=0.0,
    # The script's λ is ½ · 0.05, and its costs are ours divided by √2 K, with K = 100 checkpoints.
    proximal=0.025 * 2**0.5 * 100,
    proximal_growth=5.0,
    rounds=4,
    tolerance=None,
    following=None,
)

# A setting that the notes do not specify takes the released script's value, if it has one.
_PAPER = _RELEASED.replace(
    tracking=_RELEASED.tracking.replace(epochs=60, steps_per_epoch=700),
    mixing="beta",
    block_size=30,
    epsilon=0.05,
    proximal=8.0,
    proximal_growth=1.0,
    rounds=5,
)

PRESETS = {
    "default": Preset(Settings()),
    "paper": Preset(
        _PAPER,
        """tracking.optimiser tracking.epochs tracking.steps_per_epoch mixing first_plan blocks
        block_size""",
    ),
    "released": Preset(
        _RELEASED,
        """training.epochs training.batch training.rate training.optimiser training.momentum
        training.weight_decay training.decay training.augment rest tracking.epochs
        tracking.steps_per_epoch tracking.batch tracking.rate tracking.optimiser tracking.momentum
        tracking.weight_decay tracking.decay tracking.forgets_momentum checkpoints cost_checkpoints
        head first_plan first_cost block_size epsilon proximal_growth rounds""",
    ),
}
