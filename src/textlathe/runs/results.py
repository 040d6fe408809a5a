"""The schema of metrics.json, for a classifier and for a language model.

docs/reference/model-directory.md describes the same keys for users. The saved file contains no
user text: inference/text_redaction.py removes the keys that are marked "private" here.
"""

from typing import Literal, NotRequired, TypedDict

from textlathe.runs.next_steps import DataGain, NextStep
from textlathe.runs.run_state import RunFingerprint
from textlathe.storage.manifest import ColumnsRecord
from textlathe.tasks.objective_metrics import MetricName
from textlathe.tasks.results import EvaluationResult
from textlathe.training.history import TrainingCurves

# "held_out" is a part of the training data; the other two are data that the user supplied.
type SplitName = Literal["held_out", "validation", "test"]


class RunMetadata(TypedDict):
    identity: RunFingerprint | None  # None for a run without an output directory
    notes: list[str]  # the warnings that the run logged
    device: str
    versions: dict[str, str]  # by distribution name
    created: str  # ISO 8601, in UTC
    budget_seconds: float | None
    seconds: float


class RunResults(RunMetadata):
    """The keys that the results of every run have."""

    title: str


# Classifiers


class RowLocation(TypedDict):
    row: int  # the row's number in its source
    place: str  # such as "line 7"


class Example(RowLocation):
    """One row with its prediction. Multiple labels are joined by commas."""

    text: NotRequired[str]  # private
    pair: NotRequired[str | None]  # private
    label: str
    prediction: str
    confidence: float
    why: NotRequired[list[str]]  # private; the words with the highest attribution
    target_to_explain: NotRequired[int | list[int]]  # private; encoded, until why replaces it


class ClassifierEvaluation(EvaluationResult):
    """The metrics on one split, with its most confident wrong and correct predictions."""

    mistakes: list[Example]
    correct: list[Example]
    out_of_scope_fraction: NotRequired[float | None]  # absent in earlier releases


class LengthHistogram(TypedDict):
    unit: Literal["characters", "tokens"]
    edges: list[int]  # one more than counts
    counts: list[int]
    median: int
    p95: int


class DatasetSummary(TypedDict):
    rows: int
    unlabelled: int  # rows that were skipped because they have no label
    empty: int  # rows without text
    labels: dict[str, int]  # the row count of each label
    columns: ColumnsRecord
    auxiliary_columns: NotRequired[dict[str, str]]  # by role; absent in earlier releases
    multilingual: bool
    lengths: LengthHistogram


class SplitSummary(TypedDict):
    """How the held-out or validation rows were chosen."""

    scheme: Literal["random", "latest", "validation"]
    held_out_rows: int  # the rows behind the metrics
    effective_rows: int  # the number of independent rows that would be as informative
    near_duplicate_rows: int  # training rows that have a duplicate or a near-duplicate
    near_duplicate_groups: int
    user_groups: int | None  # the distinct values of --group-column
    groups: int  # of the training rows, after both kinds are merged
    cutoff_date: str | None  # ISO 8601; of the earliest held-out row, if scheme is "latest"
    leaked_validation_rows: int  # validation rows that are near-duplicates of training rows
    rows_excluded_by_corrections: int  # corrected rows and their groups, which are not held out


class MemberSummary(TypedDict):
    """One trained member, whether or not the ensemble kept it."""

    name: str
    kind: str
    encoder: str | None
    reason: NotRequired[str]  # why the planner chose it; absent in earlier releases
    rows: int  # that it trained on
    seconds: float
    kept: bool
    weight: float  # in the ensemble
    max_tokens: int | None
    truncated: float | None  # the fraction of the texts that exceed max_tokens
    scores: dict[SplitName, dict[str, float]]  # summary metrics; "test" only if kept
    # "seconds" since the run started, and the summary metrics of the members up to this one.
    stack_so_far: dict[str, float]
    curve: TrainingCurves | None
    parameters: dict[str, int] | None  # the count for each component of a network
    lengths: LengthHistogram | None


class LabelErrorSummary(TypedDict):
    checked: int  # training rows with an out-of-fold prediction
    doubted: int  # rows that were flagged
    examples: list[Example]  # the least probable labels first
    weak_model_reason: NotRequired[str | None]  # why no row was flagged; absent in earlier releases


class ClassifierResults(RunResults):
    data: DatasetSummary
    split: NotRequired[SplitSummary]  # absent in earlier releases
    members: list[MemberSummary]
    evaluations: dict[SplitName, ClassifierEvaluation]
    label_errors: LabelErrorSummary
    stack_curve: TrainingCurves | None  # None unless the stacker is a meta-network
    metric: MetricName
    # Both are absent in earlier releases.
    data_gain: NotRequired[DataGain | None]
    next_steps: NotRequired[list[NextStep]]  # the most important first


# Language models


class PerplexityResult(TypedDict):
    """How well a language model predicts a corpus."""

    tokens: int  # the number of tokens that were predicted
    loss: float  # the mean cross-entropy per token, in nats
    perplexity: float  # exp(loss)
    bits_per_byte: float  # of UTF-8 text; comparable between models with different tokenizers


class HoldoutSummary(TypedDict):
    """The part of a corpus that a run withheld from training to validate on."""

    unit: Literal["document", "section"]  # what was withheld as a whole
    count: int  # the units that the validation text comes from
    bytes: int  # of the validation text
    withheld_bytes: int  # of the text that it was sampled from


class CorpusSummary(TypedDict):
    documents: int
    bytes: int
    tokens: int  # in the training split
    bytes_per_token: float
    tokenizer: str | None  # None if it came with a base model
    vocabulary: int  # the vocabulary size
    protocol: str  # the name of the sequence packing
    # None with --validation, and absent in earlier releases.
    holdout: NotRequired[HoldoutSummary | None]


class DecoderSummary(TypedDict):
    base: str | None
    layers: int
    width: int  # the hidden size
    context: int  # the context length
    parameters: dict[str, int]  # the count for each component


class TrainingSummary(TypedDict):
    steps: int
    tokens: float
    epochs: float
    tokens_per_second: float
    sampled_softmax: bool


class GeneratedSample(TypedDict):
    prompt: str
    continuation: str


class LanguageModelResults(RunResults):
    evaluations: dict[SplitName, PerplexityResult]
    data: CorpusSummary
    model: DecoderSummary
    training: TrainingSummary
    curve: TrainingCurves
    samples: list[GeneratedSample]
