"""Convert an explorer's data to SVG coordinates, paths, tick labels and styles."""

import math

from paperaudit.digits import format_number
from paperaudit.explorers import Axis, Explorer, Panel, Series

# The size of a panel, and the edges of its plot area, in SVG units.
WIDTH, HEIGHT = 360, 260
LEFT, RIGHT, TOP, BOTTOM = 56, 344, 10, 216

_MAX_NORMALIZED_COORDINATE = 10
_SERIES_STYLE_COUNT = 5  # page.css defines `.series-0` to `.series-4`.
_SUPERSCRIPTS = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")


def scale_x(axis: Axis, value: float) -> float:
    """Return the SVG x coordinate of `value` on the horizontal `axis`."""
    return round(LEFT + (RIGHT - LEFT) * _normalize_value(axis, value), 1)


def scale_y(axis: Axis, value: float) -> float:
    """Return the SVG y coordinate of `value` on the vertical `axis`."""
    return round(BOTTOM + (TOP - BOTTOM) * _normalize_value(axis, value), 1)


def build_path(panel: Panel, series: Series) -> str:
    """Return the SVG path data of `series`. A dot is a zero-length stroke with round caps."""
    data_points = (map(float, point.split(",")) for point in series.points.split())
    svg_points = [f"{scale_x(panel.x, x):g} {scale_y(panel.y, y):g}" for x, y in data_points]
    if series.kind == "dots":
        return "".join(f"M{point}h0" for point in svg_points)
    return "M" + " ".join(svg_points)


def format_tick(axis: Axis, value: float) -> str:
    """Return the label of a tick. A log axis shows powers of ten beyond 10^±3 with an exponent."""
    exponent = math.log10(value) if axis.log else 0
    if abs(exponent) > 3 and exponent == round(exponent):
        return "10" + str(round(exponent)).translate(_SUPERSCRIPTS)
    return format_number(value)


def assign_series_classes(explorer: Explorer) -> dict[str, str]:
    """Return the CSS classes of each named series of `explorer`, by name."""
    kinds_by_name = {
        series.name: series.kind
        for frame in explorer.frames
        for series in frame.series
        if series.name
    }
    return {
        name: f"series-{index % _SERIES_STYLE_COUNT} {kind}"
        for index, (name, kind) in enumerate(kinds_by_name.items())
    }


def _normalize_value(axis: Axis, value: float) -> float:
    """Map the limits of `axis` to 0 and 1, and clamp values that are far outside them."""
    low, high = axis.ticks[0], axis.ticks[-1]
    if axis.log:
        low, high, value = (math.log(x) if x > 0 else -math.inf for x in (low, high, value))
    normalized = (value - low) / (high - low)
    return min(max(normalized, -_MAX_NORMALIZED_COORDINATE), _MAX_NORMALIZED_COORDINATE)
