"""The typed records of a drift analysis. The field names of DriftResult are the keys of --json."""

from typing import Literal, NamedTuple, TypedDict

from textlathe.tasks.labels import Label

type DriftKind = Literal["unfamiliar_texts", "low_confidence", "label_shift"]


class DriftCheck(TypedDict):
    """The test for one kind of drift."""

    kind: DriftKind
    detected: bool  # the change is significant, and too large to be negligible
    p_value: float
    significance_level: float


class LabelShift(TypedDict):
    """How often one label is predicted."""

    label: Label
    fraction: float  # of the new rows
    expected_fraction: float  # of the held-out rows
    shifted: bool  # the change is significant for this label alone


class AccuracyEstimate(TypedDict):
    estimate: float
    interval: list[float]
    held_out: float  # the accuracy that was measured at training
    assumption: str


class DriftResult(TypedDict):
    """The verdict and its evidence. It quotes no text."""

    drift_detected: bool
    kinds: list[DriftKind]  # those that were detected
    verdict: str
    reasons: list[str]  # one for each check, those that detected drift first
    false_alarm_rate: float
    checks: list[DriftCheck]
    rows: int
    scored_rows: int  # less than rows if a large input was sampled
    groups: int  # of the scored rows, after merging near-duplicates
    overlap_rows: int | None  # scored rows that the model trained on; None without row hashes
    held_out_rows: int
    out_of_scope_fraction: float
    expected_out_of_scope_fraction: float
    mean_confidence: float
    expected_mean_confidence: float
    labels: list[LabelShift]  # the largest change first
    accuracy: AccuracyEstimate
    notes: list[str]


class NewWord(NamedTuple):
    word: str
    group_count: int  # near-duplicate rows count once
    example: str  # an excerpt around the word


class DriftExample(NamedTuple):
    location: str  # such as "a.csv, line 7"
    texts: tuple[str, ...]  # two for a pair
    similar_row_count: int  # the other rows of its group
    predicted_labels: list[str]
    confidence: float


class DriftExcerpts(NamedTuple):
    """What the page quotes from the new texts."""

    new_words: list[NewWord]
    out_of_scope: list[DriftExample]  # a random sample
    by_label: dict[str, list[DriftExample]]  # for the labels that became more frequent
