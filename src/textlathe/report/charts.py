"""Compute the geometry of the charts that templates/charts.html draws as inline SVG.

Positions are percentages of the plot area from its top left corner, so a chart stretches to any
width while its text keeps its size.
"""

import math
from collections.abc import Mapping, Sequence
from itertools import batched
from typing import NamedTuple

type Point = tuple[float, float]

_MAX_POINT_COUNT = 150  # in one line
_TARGET_INTERVAL_COUNT = 5  # between the ticks of an axis
_MAX_BIN_LABEL_COUNT = 7
_MIN_PERCENT_STEP = 0.5
_MIN_VALUE_STEP = 0.01  # unless all values are small, as learning rates are


class Tick(NamedTuple):
    position: float
    label: str


class Bar(NamedTuple):
    left: float
    width: float
    top: float
    label: str  # its tooltip


class Chart(NamedTuple):
    x_ticks: list[Tick]
    y_ticks: list[Tick]
    lines: Mapping[str, list[Point]]  # by the name in the legend
    bars: Sequence[Bar] = ()
    marker: float | None = None  # the position of a vertical line


class _Axis:
    """A linear scale over values, with ticks at multiples of 1, 2 or 5 times a power of 10."""

    def __init__(
        self, values: Sequence[float], min_step: float, *, is_vertical: bool = False
    ) -> None:
        self._is_vertical = is_vertical
        raw_step = max((max(values) - min(values)) / _TARGET_INTERVAL_COUNT, min_step)
        magnitude = 10.0 ** math.floor(math.log10(raw_step))
        round_steps = (multiple * magnitude for multiple in (1, 2, 5, 10))
        # The factor 0.999 and the rounding absorb floating-point error at exact multiples.
        self._step = next(step for step in round_steps if step >= raw_step * 0.999)
        self._first_index = math.floor(round(min(values) / self._step, 6))
        self._last_index = math.ceil(round(max(values) / self._step, 6))
        if self._first_index == self._last_index:
            if self._first_index != 0:  # Extend downward, because a metric may be at 100%.
                self._first_index -= 1
            self._last_index = self._first_index + 1

    def to_position(self, value: float) -> float:
        step_count = self._last_index - self._first_index
        position = round(100 * (value / self._step - self._first_index) / step_count, 2)
        return round(100 - position, 2) if self._is_vertical else position

    def build_ticks(self, unit: str = "") -> list[Tick]:
        values = (index * self._step for index in range(self._first_index, self._last_index + 1))
        return [Tick(self.to_position(value), _format_tick(value) + unit) for value in values]


def build_line_chart(
    series: Mapping[str, Sequence[Point]],
    *,
    x_unit: str = "",
    is_percent: bool = False,
    marker_x: float | None = None,
) -> Chart | None:
    """Return a chart of named series of (x, y), or None if no point is finite.

    The x axis starts at 0. is_percent shows y, a fraction, as a percentage. marker_x adds a
    vertical line.
    """
    y_scale = 100 if is_percent else 1
    plotted_series = {
        name: _downsample_points([(x, y_scale * y) for x, y in points if math.isfinite(y)])
        for name, points in series.items()
    }
    x_values = [x for points in plotted_series.values() for x, _ in points]
    y_values = [y for points in plotted_series.values() for _, y in points]
    if not x_values:
        return None
    min_y_step = _MIN_PERCENT_STEP if is_percent else min(max(y_values) / 10 or 1, _MIN_VALUE_STEP)
    x_axis = _Axis([0, marker_x or 0, *x_values], min_step=1)
    y_axis = _Axis(y_values, min_y_step, is_vertical=True)
    return Chart(
        x_ticks=x_axis.build_ticks(x_unit),
        y_ticks=y_axis.build_ticks("%" if is_percent else ""),
        lines={
            name: [(x_axis.to_position(x), y_axis.to_position(y)) for x, y in points]
            for name, points in plotted_series.items()
        },
        marker=None if marker_x is None else x_axis.to_position(marker_x),
    )


def build_histogram(edges: Sequence[int], counts: Sequence[int], unit: str) -> Chart | None:
    """Return a chart with a bar of equal width for each bin, or None if all counts are 0.

    Empty bins at either end are omitted.
    """
    nonempty_indices = [index for index, count in enumerate(counts) if count]
    if not nonempty_indices:
        return None
    start = nonempty_indices[0]
    stop = nonempty_indices[-1] + 1
    counts = counts[start:stop]
    edges = edges[start : stop + 1]

    y_axis = _Axis([0, *counts], min_step=1, is_vertical=True)
    width = round(100 / len(counts), 3)
    x_ticks = [
        Tick(round(index * width, 2), _format_tick(edge)) for index, edge in enumerate(edges)
    ]
    bars = [
        Bar(
            left=x_ticks[index].position,
            width=width,
            top=y_axis.to_position(count),
            label=f"{edges[index]:,} to {edges[index + 1]:,} {unit}: {count:,}",
        )
        for index, count in enumerate(counts)
    ]
    stride = math.ceil(len(edges) / _MAX_BIN_LABEL_COUNT)
    return Chart(x_ticks=x_ticks[::stride], y_ticks=y_axis.build_ticks(), lines={}, bars=bars)


def _downsample_points(points: list[Point]) -> list[Point]:
    """Average consecutive points, which limits both the noise and the size of a long curve."""
    group_size = math.ceil(len(points) / _MAX_POINT_COUNT) or 1
    return [
        (group[-1][0], sum(y for _, y in group) / len(group))
        for group in batched(points, group_size, strict=False)
    ]


def _format_tick(value: float) -> str:
    for scale, suffix in ((1e6, "M"), (1e3, "k")):
        if value >= 10 * scale:
            return f"{value / scale:.3g}{suffix}"
    return f"{value:,g}"
