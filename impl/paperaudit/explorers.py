"""Interactive figures. A check computes every frame, and the page's controls only select one."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import product
from typing import Any, Literal, Self, SupportsFloat

from pydantic import BaseModel, ConfigDict, Field, FiniteFloat, model_validator

from paperaudit.digits import format_number

MAX_FRAMES = 1000


class _ExplorerModel(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class Axis(_ExplorerModel):
    """A linear or logarithmic axis of a panel."""

    label: str = ""
    """An axis without a label is not drawn."""
    ticks: list[FiniteFloat] = Field(min_length=2)
    """The tick values in increasing order. The first and the last are the limits of the axis."""
    log: bool = False

    @model_validator(mode="after")
    def _validate_ticks(self) -> Self:
        if self.ticks != sorted(set(self.ticks)) or (self.log and self.ticks[0] <= 0):
            raise ValueError("`ticks` must be strictly increasing, and positive on a log axis")
        return self


class Panel(_ExplorerModel):
    """One plot area of an explorer."""

    x: Axis
    y: Axis


class Series(_ExplorerModel):
    """A line or a set of dots in one panel of one frame."""

    name: str = ""
    """Series with the same name share a style and a legend entry. An unnamed one is a guide."""
    kind: Literal["line", "dots"] = "line"
    panel: int = 0
    """An index into `Explorer.panels`."""
    points: str = Field(pattern=r"^(-?\d+(\.\d+)?(e[-+]\d+)?[, ]?)*$")
    """The data coordinates in SVG notation: `x,y x,y`."""

    @classmethod
    def of(
        cls, name: str, x: Iterable[SupportsFloat], y: Iterable[SupportsFloat], **fields: Any
    ) -> Self:
        """Build a series from coordinates, which are rounded to four significant digits.

        Args:
            name: The legend entry, or "" for a guide.
            x: The horizontal coordinates.
            y: The vertical coordinates.
            **fields: `kind` and `panel`.

        Raises:
            ValueError: If `x` and `y` differ in length, or a coordinate is not finite.

        Example:
            >>> Series.of("thirds", [1, 2], [1 / 3, 2 / 3], kind="dots").points
            '1,0.3333 2,0.6667'
        """
        points = (f"{float(x_i):.4g},{float(y_i):.4g}" for x_i, y_i in zip(x, y, strict=True))
        return cls(name=name, points=" ".join(points), **fields)


class Frame(_ExplorerModel):
    """What an explorer shows for one setting of its controls."""

    series: list[Series]
    readout: dict[str, str]
    """The formatted values that are shown beside the panels, by label."""


class Control(_ExplorerModel):
    """A slider or a menu of an explorer."""

    name: str
    values: list[str] = Field(min_length=1)
    start: int = 0
    """The index of the initial value."""
    slides: bool = True
    """True for a slider, and False for a menu."""


class Explorer(_ExplorerModel):
    """An interactive figure with at most `MAX_FRAMES` frames. Build it with `Explorer.over`.

    Example:
        >>> def draw_frame(power):
        ...     series = Series.of("power", [0, 1, 2], [0, 1, 2**power])
        ...     return Frame(series=[series], readout={"At 2": str(2**power)})
        >>> explorer = Explorer.over(
        ...     draw_frame,
        ...     {"Power": ([1, 2, 3], 2)},
        ...     id="powers",
        ...     title="Powers",
        ...     caption="The graph of $x^n$.",
        ...     panels=[Panel(x=Axis(label="x", ticks=[0, 2]), y=Axis(label="y", ticks=[0, 8]))],
        ... )
        >>> explorer.frames[explorer.initial_frame_index].readout
        {'At 2': '4'}
    """

    id: str = Field(pattern=r"^[a-z0-9]+(-[a-z0-9]+)*$")
    title: str
    caption: str
    panels: list[Panel]
    controls: list[Control]
    frames: list[Frame] = Field(max_length=MAX_FRAMES)
    """One frame for each combination of the controls' values; the last control varies fastest."""

    @model_validator(mode="after")
    def _validate_frames(self) -> Self:
        if len(self.frames) != math.prod(len(control.values) for control in self.controls):
            raise ValueError("there must be a frame for each combination of the controls")
        panel_indices = (series.panel for frame in self.frames for series in frame.series)
        if any(not 0 <= index < len(self.panels) for index in panel_indices):
            raise ValueError("the `panel` of a series is not an index into `panels`")
        return self

    @classmethod
    def over(
        cls,
        draw: Callable[..., Frame],
        controls: Mapping[str, tuple[Sequence[Any], Any]],
        **fields: Any,
    ) -> Self:
        """Build an explorer by calling `draw` on every combination of the controls' values.

        Args:
            draw: Takes one value of each control, in order, and returns the frame.
            controls: For each control's label, its values and its initial value. Numbers give a
                slider, and strings give a menu.
            **fields: `id`, `title`, `caption` and `panels`.

        Raises:
            ValueError: If an initial value is not among its control's values, there are more than
                `MAX_FRAMES` combinations, or a field is invalid.
        """
        control_models = [
            Control(
                name=name,
                values=[
                    value if isinstance(value, str) else format_number(value) for value in values
                ],
                start=list(values).index(initial_value),
                slides=not isinstance(initial_value, str),
            )
            for name, (values, initial_value) in controls.items()
        ]
        combinations = product(*(values for values, _ in controls.values()))
        frames = [draw(*combination) for combination in combinations]
        return cls(controls=control_models, frames=frames, **fields)

    @property
    def initial_frame_index(self) -> int:
        """The index of the frame for the controls' initial values."""
        index = 0
        for control in self.controls:
            index = index * len(control.values) + control.start
        return index
