import pytest

from textlathe.runtime.time_budget import TimeBudget


@pytest.mark.parametrize(
    ("duration", "seconds"),
    [("90s", 90), ("1.5 min", 90), ("1h30m", 5400), ("2 Hours", 7200), (7, 7)],
)
def test_duration_is_parsed_to_seconds(duration, seconds):
    assert TimeBudget(duration).total_seconds == seconds
