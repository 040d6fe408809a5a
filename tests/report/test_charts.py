"""The geometry of line charts and histograms."""

from textlathe.report.charts import Bar, Tick, build_histogram, build_line_chart


def test_line_chart_has_round_ticks_and_omits_non_finite_points():
    points = [(10, 0.72), (40, 0.8), (50, float("nan"))]
    chart = build_line_chart({"a": points}, is_percent=True, marker_x=20)
    assert [tick.label for tick in chart.y_ticks] == ["72%", "74%", "76%", "78%", "80%"]
    assert chart.lines["a"] == [(25, 100), (100, 0)]
    assert chart.marker == 50


def test_axis_of_a_constant_metric_does_not_exceed_100_percent():
    chart = build_line_chart({"a": [(0, 1.0)]}, is_percent=True)
    assert chart.y_ticks[-1] == Tick(position=0, label="100%")


def test_long_series_is_downsampled():
    chart = build_line_chart({"a": [(step, 1.0) for step in range(30_000)]})
    assert len(chart.lines["a"]) == 150


def test_empty_series_has_no_chart():
    assert build_line_chart({"a": []}) is None


def test_histogram_omits_empty_outer_bins():
    chart = build_histogram(edges=[0, 1, 2, 4, 8], counts=[0, 10, 5, 0], unit="words")
    assert chart.bars == [
        Bar(left=0, width=50, top=0, label="1 to 2 words: 10"),
        Bar(left=50, width=50, top=50, label="2 to 4 words: 5"),
    ]
