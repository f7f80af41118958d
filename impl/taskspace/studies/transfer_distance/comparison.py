"""Expand an experiment's settings, which may compare methods over sets of tasks."""

from collections.abc import Iterable, Mapping
from itertools import permutations
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, model_validator

from taskspace.experiments.grids import expand_grid, validate_settings
from taskspace.experiments.study import JobLabel
from taskspace.studies.transfer_distance.settings import TransferSettings

_SEQUENCE_SETTINGS = {"pair", "checkpoint_counts"}


class Comparison(BaseModel):
    """Each arm in `compared_arms`, on all ordered pairs of each task set in `included_sets`."""

    model_config = ConfigDict(frozen=True, extra="ignore")

    task_sets: dict[str, list[str]]
    included_sets: list[str] = []
    """By default, all the sets."""
    excluded_sets: list[str] = []
    """The sets that a scale excludes."""
    arms: dict[str, dict[str, Any]] = {"coupled": {}}
    """An arm is a named group of changes to the other settings, usually to the method."""
    compared_arms: list[str] = ["coupled"]
    secondary_settings: dict[str, Any] = {}
    """Changes with which the arms run a second time, on the sets that are in `secondary_sets` too.
    An arm that names its own preset is excluded. These runs do not enter the rule."""
    secondary_sets: list[str] = []

    @model_validator(mode="after")
    def _validate_names(self) -> Self:
        unknown_sets = {*self.included_sets, *self.excluded_sets} - {*self.task_sets}
        if unknown := unknown_sets | {*self.compared_arms} - {*self.arms}:
            raise ValueError(f"there is no task set or arm {min(unknown)!r}")
        task_sets = self.task_sets.values()
        if not task_sets or any(not 2 <= len({*tasks}) == len(tasks) <= 50 for tasks in task_sets):
            raise ValueError(
                "task_sets must not be empty, and each set needs 2 to 50 different tasks"
            )
        return self

    def select_sets(self, *, secondary: bool = False) -> dict[str, list[str]]:
        """Return the task sets of the deciding runs, or with `secondary` those of the others."""
        return {
            name: self.task_sets[name]
            for name in self.included_sets or self.task_sets
            if name not in self.excluded_sets and (not secondary or name in self.secondary_sets)
        }


def expand_settings(settings: Mapping[str, Any]) -> list[tuple[JobLabel, TransferSettings]]:
    """Return the settings of the jobs of one seed, each with its `JobLabel`."""
    if "task_sets" not in settings:
        return expand_grid(settings, TransferSettings, _SEQUENCE_SETTINGS)
    comparison = validate_settings(Comparison, settings)
    common = {name: value for name, value in settings.items() if name not in vars(comparison)}
    cases = []
    for secondary in False, True:
        pairs = _list_pairs(comparison.select_sets(secondary=secondary).values())
        changes = comparison.secondary_settings if secondary else {}
        for arm in comparison.compared_arms:
            if pairs and not (secondary and "preset" in comparison.arms[arm]):
                arm_settings = common | comparison.arms[arm] | changes | {"pair": pairs}
                for label, case in expand_grid(arm_settings, TransferSettings, _SEQUENCE_SETTINGS):
                    cases.append(({"arm": arm, "preset": case.preset} | label, case))
    return cases


def _list_pairs(task_sets: Iterable[list[str]]) -> list[list[str]]:
    """Return the ordered pairs of each set. A pair that is in two sets appears once."""
    pairs = (pair for tasks in task_sets for pair in permutations(tasks, 2))
    return list(map(list, dict.fromkeys(pairs)))
