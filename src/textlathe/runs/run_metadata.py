"""Collect the part of metrics.json that describes the run and not the model."""

from datetime import UTC, datetime
from functools import cache
from importlib.metadata import distributions

from textlathe.runs.context import RunContext
from textlathe.runs.results import RunMetadata

_RECORDED_DISTRIBUTIONS = (
    "textlathe",
    "onnxruntime",
    "torch",
    "transformers",
    "tokenizers",
    "scikit-learn",
)


def collect_run_metadata(device: str, context: RunContext) -> RunMetadata:
    return {
        "identity": context.run_state.fingerprint,
        "notes": context.logger.warnings,
        "device": device,
        "versions": dict(_read_versions()),
        "created": datetime.now(UTC).isoformat(timespec="seconds"),
        "budget_seconds": context.budget.total_seconds,
        "seconds": context.budget.elapsed_seconds,
    }


@cache
def _read_versions() -> dict[str, str]:
    return {
        name: distribution.version
        for name in _RECORDED_DISTRIBUTIONS
        for distribution in distributions(name=name)  # none if it is not installed
    }
