"""Format the numbers, durations, dates and tokens of a report."""

import re
from datetime import datetime

from markupsafe import Markup

from textlathe.tasks.objective_metrics import METRICS

_UNDEFINED = "–"
_MIN_DISPLAYED_FRACTION = 0.0005  # a smaller one would round to 0.0%
_FLOAT_EPSILON = 1e-12
_MAX_FRACTIONAL_SECONDS = 9.95  # a longer duration would round to 10.0 s
_WHITESPACE_SYMBOLS = str.maketrans(" \n\t", "·↵→")
_LONG_WORD = re.compile(r"(\S{16,})")  # a shorter one fits a table column on a phone
_AFTER_UNDERSCORE = re.compile(r"(?<=_)(?=[^_])")
_MAX_QUOTED_LENGTH = 80


def format_percent(fraction: float | None) -> str:
    """Return "12.3%", without rounding a fraction between 0 and 1 to "0.0%" or "100.0%"."""
    if fraction is None:
        return _UNDEFINED
    if 0 < fraction < _MIN_DISPLAYED_FRACTION:
        return "<0.1%"
    if 1 - _MIN_DISPLAYED_FRACTION <= fraction < 1 - _FLOAT_EPSILON:
        return ">99.9%"
    return f"{fraction:.1%}"


def format_points(difference: float) -> str:
    """Return a difference between two fractions in signed percentage points."""
    return f"{100 * difference:+z.1f}".replace("-", "−").replace("+0.0", "±0.0")


def is_percent_metric(metric: str) -> bool:
    """Return whether metric is a key of METRICS whose values are shown as percentages."""
    return metric in METRICS and METRICS[metric].format_spec.endswith("%")


def format_metric(value: float | None, metric: str) -> str:
    """Return value in the format of metric, a key of METRICS."""
    if value is None or is_percent_metric(metric):
        return format_percent(value)
    return METRICS[metric].format_value(value)


def format_metric_title(metric: str) -> str:
    """Return the name of metric for a heading, such as "Macro F1"."""
    name = METRICS[metric].display_name
    return name[0].upper() + name[1:]


def format_decimal(value: float | None) -> str:
    return _UNDEFINED if value is None else f"{value:.4f}"


def format_integer(value: float) -> str:
    return f"{value:,.0f}"


def format_duration(seconds: float) -> str:
    """Return at most two units, such as "0.4 s", "2 min 5 s" or "1 h"."""
    if seconds < _MAX_FRACTIONAL_SECONDS:
        return f"{seconds:.1f} s"
    if round(seconds) < 3600:
        amounts = divmod(round(seconds), 60)
        units = ("min", "s")
    else:
        amounts = divmod(round(seconds / 60), 60)
        units = ("h", "min")
    return " ".join(
        f"{amount} {unit}" for amount, unit in zip(amounts, units, strict=True) if amount
    )


def format_date(iso_time: str) -> str:
    timestamp = datetime.fromisoformat(iso_time)
    return f"{timestamp.day} {timestamp:%B %Y, %H:%M %Z}".strip()


def quote_name(name: str) -> str:
    """Return a label or column name in quotes, with escapes for control characters."""
    return repr(name if len(name) <= _MAX_QUOTED_LENGTH else name[:_MAX_QUOTED_LENGTH] + "…")


def break_long_names(text: str) -> Markup:
    """Return text as HTML in which a long snake_case name can wrap after each underscore."""
    return Markup().join(
        Markup("<wbr>").join(_AFTER_UNDERSCORE.split(part)) if _LONG_WORD.fullmatch(part) else part
        for part in _LONG_WORD.split(text)
    )


def render_label(label: str) -> Markup:
    """Return label as HTML that can wrap, and whose text direction does not affect its context."""
    return Markup("<bdi>{}</bdi>").format(break_long_names(label))


def escape_whitespace(token: str) -> str:
    """Return token with visible symbols for white space, and escapes for control characters."""
    return "".join(
        character if character.isprintable() else ascii(character)[1:-1]
        for character in token.translate(_WHITESPACE_SYMBOLS)
    )
