"""Turn the statistics of new rows into a verdict, with its reasons in plain sentences."""

from collections.abc import Sequence

import numpy as np

from textlathe.inference.drift.accuracy import estimate_accuracy
from textlathe.inference.drift.checks import FALSE_ALARM_RATE, DriftEvidence, run_checks
from textlathe.inference.drift.profile import DriftProfile, RowStatistics
from textlathe.runs.drift_results import DriftKind, DriftResult, LabelShift
from textlathe.runtime.array_types import BoolArray, FloatArray
from textlathe.runtime.formatting import format_count
from textlathe.tasks.labels import Label, format_label

_SUMMARIES: dict[DriftKind, str] = {
    "unfamiliar_texts": "some texts are unlike the training data",
    "low_confidence": "the model is less confident",
    "label_shift": "the mix of predicted labels has changed",
}
_MAX_NAMED_LABELS = 3
_MIN_SENSITIVE_GROUP_COUNT = 100
_MIN_NOTED_FRACTION = 0.1  # of the rows, for a note about duplicates or overlap


def build_verdict(
    rows: RowStatistics,
    profile: DriftProfile,
    labels: Sequence[Label],
    *,
    total_row_count: int,
    overlap_count: int | None = None,
) -> DriftResult:
    """Compare rows, which are a sample of total_row_count rows, with profile."""
    reference = profile.rows
    evidence = run_checks(rows, reference)
    kinds = evidence.detected_kinds
    label_shifts = _list_label_shifts(rows, reference, labels, evidence)
    reasons: dict[DriftKind, str] = {
        "unfamiliar_texts": _describe_unfamiliar_texts(rows, reference, evidence),
        "low_confidence": _describe_confidence(rows, reference, evidence),
        "label_shift": _describe_label_shift(label_shifts, evidence),
    }
    return {
        "drift_detected": bool(kinds),
        "kinds": kinds,
        "verdict": _summarize_kinds(kinds),
        "reasons": [reasons[kind] for kind in sorted(reasons, key=lambda kind: kind not in kinds)],
        "false_alarm_rate": FALSE_ALARM_RATE,
        "checks": list(evidence.checks.values()),
        "rows": total_row_count,
        "scored_rows": len(rows),
        "groups": rows.group_count,
        "overlap_rows": overlap_count,
        "held_out_rows": len(reference),
        "out_of_scope_fraction": float(rows.is_out_of_scope.mean()),
        "expected_out_of_scope_fraction": _get_expected_mean(reference.is_out_of_scope, evidence),
        "mean_confidence": float(rows.confidence.mean()),
        "expected_mean_confidence": _get_expected_mean(reference.confidence, evidence),
        "labels": label_shifts,
        "accuracy": estimate_accuracy(rows, profile, evidence),
        "notes": _list_notes(rows, reference, total_row_count, overlap_count or 0),
    }


def _get_expected_mean(values: BoolArray | FloatArray, evidence: DriftEvidence) -> float:
    return float(np.average(values, weights=evidence.reference_weights))


def _list_label_shifts(
    rows: RowStatistics, reference: RowStatistics, labels: Sequence[Label], evidence: DriftEvidence
) -> list[LabelShift]:
    fractions = rows.label_fractions
    expected_fractions = reference.label_fractions
    return [
        {
            "label": labels[index],
            "fraction": float(fractions[index]),
            "expected_fraction": float(expected_fractions[index]),
            "shifted": bool(evidence.is_label_shifted[index]),
        }
        for index in np.argsort(-abs(fractions - expected_fractions), kind="stable")
    ]


def _summarize_kinds(kinds: list[DriftKind]) -> str:
    if not kinds:
        return "No drift detected."
    if kinds == ["label_shift"]:
        return f"Drift detected: {_SUMMARIES['label_shift']}, but the texts look familiar."
    *first_summaries, last_summary = (_SUMMARIES[kind] for kind in kinds)
    if not first_summaries:
        return f"Drift detected: {last_summary}."
    return f"Drift detected: {', '.join(first_summaries)}, and {last_summary}."


def _describe_unfamiliar_texts(
    rows: RowStatistics, reference: RowStatistics, evidence: DriftEvidence
) -> str:
    comparison = (
        f"{rows.is_out_of_scope.mean():.1%} of the texts are out of scope, where "
        f"{_get_expected_mean(reference.is_out_of_scope, evidence):.1%} are expected"
    )
    if not evidence.checks["unfamiliar_texts"]["detected"]:
        return f"There is no significant rise in unfamiliar texts: {comparison}."
    # The check weighs all high scores, so the flagged texts alone may not show why it fired.
    return (
        f"Significantly more texts are unusual or hard to classify: {comparison}. They may be "
        "about new topics, or in a new style or language."
    )


def _describe_confidence(
    rows: RowStatistics, reference: RowStatistics, evidence: DriftEvidence
) -> str:
    comparison = (
        f"its mean is {rows.confidence.mean():.1%}, where "
        f"{_get_expected_mean(reference.confidence, evidence):.1%} is expected"
    )
    if not evidence.checks["low_confidence"]["detected"]:
        return f"There is no significant fall in confidence: {comparison}."
    return f"The model's confidence fell: {comparison}."


def _describe_label_shift(label_shifts: list[LabelShift], evidence: DriftEvidence) -> str:
    if not evidence.checks["label_shift"]["detected"]:
        return "There is no significant shift in the predicted labels."
    significant_shifts = [shift for shift in label_shifts if shift["shifted"]]
    changes = ", ".join(
        f"{format_label(shift['label'])!r} from {shift['expected_fraction']:.1%} to "
        f"{shift['fraction']:.1%}"
        for shift in (significant_shifts or label_shifts)[:_MAX_NAMED_LABELS]
    )
    return (
        f"The predicted labels shifted, most of all {changes}. The other expected values allow "
        "for this shift."
    )


def _list_notes(
    rows: RowStatistics, reference: RowStatistics, total_row_count: int, overlap_count: int
) -> list[str]:
    """Return what limits the verdict."""
    notes = []
    if len(rows) < total_row_count:
        notes.append(
            f"The figures come from a random sample of {len(rows):,} of the "
            f"{total_row_count:,} rows."
        )
    if rows.group_count <= (1 - _MIN_NOTED_FRACTION) * len(rows):
        notes.append(
            f"The {len(rows):,} rows form {format_count(rows.group_count, 'group')} of "
            "near-duplicate or related rows. The checks do not count the rows of a group as "
            "independent evidence."
        )
    if overlap_count >= _MIN_NOTED_FRACTION * len(rows):
        notes.append(
            f"{overlap_count / len(rows):.0%} of the texts are also in the training or validation "
            "data. They look familiar to the model, and can hide drift in the others."
        )
    for name, statistics in (("new", rows), ("held-out", reference)):
        if statistics.group_count < _MIN_SENSITIVE_GROUP_COUNT:
            notes.append(
                f"With {format_count(statistics.group_count, f'independent {name} text')}, only "
                "a large change can be detected."
            )
    return notes
