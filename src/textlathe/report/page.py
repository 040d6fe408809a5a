"""Render the Jinja templates in templates/, with the filters and globals that they all share."""

from datetime import UTC, datetime
from functools import cache

from jinja2 import Environment, PackageLoader, StrictUndefined

from textlathe.report import formatting
from textlathe.runs.results import SplitName
from textlathe.runtime.formatting import format_count
from textlathe.tasks.objective_metrics import METRICS

# The name of each split in prose, from the least to the most biased estimate of accuracy.
SPLIT_NAMES: dict[SplitName, str] = {
    "test": "test",
    "validation": "validation",
    "held_out": "held-out",
}


def render_page(template_name: str, **context: object) -> str:
    """Return the HTML of a template. Its `created` time is now, unless context has one."""
    context.setdefault("created", datetime.now(UTC).isoformat(timespec="seconds"))
    return _create_environment().get_template(template_name).render(context)


@cache
def _create_environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("textlathe.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals |= {"METRICS": METRICS, "SPLIT_NAMES": SPLIT_NAMES}
    environment.filters |= {
        "break_long_names": formatting.break_long_names,
        "escape_whitespace": formatting.escape_whitespace,
        "format_count": format_count,
        "format_date": formatting.format_date,
        "format_decimal": formatting.format_decimal,
        "format_duration": formatting.format_duration,
        "format_integer": formatting.format_integer,
        "format_metric": formatting.format_metric,
        "format_metric_title": formatting.format_metric_title,
        "format_percent": formatting.format_percent,
        "format_points": formatting.format_points,
        "render_label": formatting.render_label,
    }
    return environment
