"""The results of an export, as `export_model` returns them and `export --json` prints them."""

from typing import Literal, TypedDict

from textlathe.tasks.objective_metrics import MetricName

MemberFormat = Literal["arrays", "float32", "int8"]  # "arrays" is a member without a network


class BeforeAndAfter[T](TypedDict):
    """One measurement of both models."""

    original: T
    exported: T


class CascadeResult(TypedDict):
    """How the cascade performs on the out-of-fold rows, before int8 quantization."""

    rows: int
    reached: dict[str, float]  # by member, the fraction of the rows that it scores
    tolerance: float  # the user's, or the default that was chosen
    metric: MetricName
    scores: BeforeAndAfter[float]  # the values of metric


class ParityResult(TypedDict):
    """The agreement and the throughput of both models on the same texts."""

    texts: int
    synthetic: bool  # True if the texts were generated, so that agreement is an estimate
    agreement: float  # the fraction of the texts with equal predictions
    texts_per_second: BeforeAndAfter[float]


class ExportResult(TypedDict):
    """The size, throughput and accuracy of an export, compared with its original."""

    members: dict[str, MemberFormat]
    bytes: BeforeAndAfter[int]  # of the members' files
    cascade: CascadeResult | None  # None if no cascade was fitted
    trial: ParityResult | None  # None without both texts and out-of-fold predictions
    notes: list[str]  # the warnings of the export


class ScoreComparison(BeforeAndAfter[float]):
    """The values of one metric for both models."""

    metric: MetricName
    rows: int  # on which the compact model was scored


class Agreement(TypedDict):
    """How often both models predict the same, whether or not that is correct."""

    rows: int
    fraction: float


class CompactResult(TypedDict):
    """The size, throughput and accuracy of a compact model, compared with its original."""

    encoder: str | None  # the static table that it started from, if any
    texts: int  # the user's texts that it trained on
    variants: int  # the generated texts that it trained on
    bytes: BeforeAndAfter[int]  # of the members' files
    texts_per_second: BeforeAndAfter[float]
    scores: ScoreComparison | None  # on labeled rows that neither model trained on
    # Only without scores: each model on its own held-out rows of the original's training data.
    estimated_scores: ScoreComparison | None
    agreement: Agreement | None  # on rows that neither model trained on
    notes: list[str]  # the warnings of the export
