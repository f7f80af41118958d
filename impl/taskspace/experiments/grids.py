"""Expand an experiment's settings in the spec into the settings of each of its jobs."""

from collections.abc import Collection, Mapping
from itertools import product
from typing import Any

from pydantic import BaseModel, ValidationError

from taskspace.errors import InputError
from taskspace.experiments.study import JobLabel

MAX_GRID_POINTS = 10_000


def expand_grid[JobSettings: BaseModel](
    settings: Mapping[str, Any], settings_type: type[JobSettings], sequence_names: Collection[str]
) -> list[tuple[JobLabel, JobSettings]]:
    """Expand the list-valued `settings` into their Cartesian product.

    Args:
        settings: A list is an axis of the grid. The optional key `variants` is a list of tables of
            overrides; the grid is expanded once for each.
        settings_type: The model that validates each grid point.
        sequence_names: The settings whose single value is a list. Their axis is a list of lists.

    Returns:
        For each grid point, the settings that distinguish it from the others, and all its settings.

    Raises:
        InputError: If a setting is invalid, or the grid has more than `MAX_GRID_POINTS` points.

    >>> class Layers(BaseModel):
    ...     rate: float
    ...     sizes: list[int]
    >>> expand_grid({"rate": [0.1, 0.2], "sizes": [4, 4]}, Layers, ["sizes"])[1]
    ({'rate': 0.2}, Layers(rate=0.2, sizes=[4, 4]))
    """

    def is_axis(name: str, value: Any) -> bool:
        is_nonempty_list = isinstance(value, list) and len(value) > 0
        return is_nonempty_list and (name not in sequence_names or isinstance(value[0], list))

    base_settings, points = dict(settings), []
    variants = base_settings.pop("variants", [{}])
    if not (variants and isinstance(variants, list) and all(type(v) is dict for v in variants)):
        raise InputError("field 'experiment.settings.variants': give a list of tables")
    for variant in variants:
        merged = base_settings | variant
        axes = {name: value for name, value in merged.items() if is_axis(name, value)}
        for values in product(*axes.values()):
            label = variant | dict(zip(axes, values, strict=True))
            points.append((label, validate_settings(settings_type, merged | label)))
            if len(points) > MAX_GRID_POINTS:
                raise InputError(f"its settings expand to more than {MAX_GRID_POINTS:,} cases")
    return points


def validate_settings[JobSettings: BaseModel](
    settings_type: type[JobSettings], settings: Mapping[str, Any]
) -> JobSettings:
    """Return `settings` as an instance of `settings_type`.

    Raises:
        InputError: If a setting is invalid. The message names its field in the spec.
    """
    try:
        return settings_type.model_validate(settings)
    except ValidationError as error:
        first_error = error.errors()[0]
        field = ".".join(["experiment.settings", *map(str, first_error["loc"][:1])])
        cause = first_error["msg"].removeprefix("Value error, ")
        raise InputError(f"field {field!r}: {cause}") from None
