"""The formats of the numbers in a report."""

import pytest

from textlathe.report.formatting import (
    format_duration,
    format_metric,
    format_percent,
    format_points,
)


@pytest.mark.parametrize(
    ("fraction", "expected"), [(None, "–"), (1e-4, "<0.1%"), (0.9999, ">99.9%"), (1, "100.0%")]
)
def test_percent_is_not_rounded_to_0_or_100(fraction, expected):
    assert format_percent(fraction) == expected
    assert format_metric(fraction, "accuracy") == expected


def test_loss_is_not_a_percentage():
    assert format_metric(0.25, "loss") == "0.250"


@pytest.mark.parametrize(
    ("difference", "expected"), [(-0.012, "−1.2"), (-1e-5, "±0.0"), (0.1, "+10.0")]
)
def test_points_are_signed(difference, expected):
    assert format_points(difference) == expected


@pytest.mark.parametrize(
    ("seconds", "expected"),
    [(0.42, "0.4 s"), (59.7, "1 min"), (3599.9, "1 h"), (5400, "1 h 30 min")],
)
def test_duration_is_rounded_before_its_units_are_chosen(seconds, expected):
    assert format_duration(seconds) == expected
