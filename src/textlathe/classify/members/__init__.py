"""The members of an ensemble, and the API for adding a kind of your own.

A new kind is one file: a `Member` subclass, a scorer, and a call of `register`. The planner needs
no change, because each member declares its capabilities and its own stages.

    class KeywordMember(Member):
        kind = "keyword"
        keyword: str = "refund"  # a recipe key, and --set keyword.keyword=...

        def cost(self, facts):
            return 0.0

        def fit(self, context):
            scorer = KeywordScorer(self.keyword)
            row_indices = context.splits.holdout
            logits = scorer.scores(context.texts.take(row_indices))
            return Fitted(self, scorer, row_indices, logits, 0)

    register(KeywordMember, KeywordScorer)
"""

from collections.abc import Collection, Mapping
from typing import Any

from textlathe.classify.members.base import FitContext, Fitted, Member
from textlathe.classify.members.bilstm import BiLSTMMember
from textlathe.classify.members.capabilities import Capabilities
from textlathe.classify.members.encoder import EncoderMember
from textlathe.classify.members.gpt import GPTMember
from textlathe.classify.members.ngram import NgramMember
from textlathe.classify.members.probe import ProbeMember
from textlathe.classify.planning.context import PlanningContext
from textlathe.classify.planning.stages import Choice, PlanRequest, PlanStage
from textlathe.errors import InputError
from textlathe.inference.scorers.base import Scorer
from textlathe.inference.scorers.registry import register_scorer

__all__ = [
    "MEMBER_CLASSES",
    "Capabilities",
    "Choice",
    "FitContext",
    "Fitted",
    "Member",
    "PlanRequest",
    "PlanStage",
    "PlanningContext",
    "get_member_class",
    "parse_member",
    "register",
    "select_member_classes",
]

# By kind. A plan follows this order, which is that of gain per second; registered kinds come last.
MEMBER_CLASSES: dict[str, type[Member]] = {
    member_class.kind: member_class
    for member_class in (NgramMember, ProbeMember, EncoderMember, BiLSTMMember, GPTMember)
}


def register(member: type[Member], scorer: type[Scorer]) -> None:
    """Add a kind of member, so that `model=`, recipes and model directories can name it.

    Call this before `load` as well as before training: a model directory contains no code.

    Args:
        member: A subclass of `Member`. It replaces any class with the same `kind`.
        scorer: The class of the scorer that its `fit` returns. It needs `scores(texts)`,
            `save(directory)` and the class method `load(directory, open_network)`.
    """
    MEMBER_CLASSES[member.kind] = member
    register_scorer(member.kind, scorer)


def get_member_class(kind: object) -> type[Member]:
    """Return the class that is registered for kind, or raise InputError."""
    if not isinstance(kind, str) or kind not in MEMBER_CLASSES:
        raise InputError(f"There is no model {kind!r}. Choose from: {', '.join(MEMBER_CLASSES)}.")
    return MEMBER_CLASSES[kind]


def select_member_classes(kinds: Collection[str]) -> list[type[Member]]:
    """Return the classes of kinds in plan order, or the default classes if kinds is empty."""
    requested_classes = [get_member_class(kind) for kind in kinds]
    if requested_classes:
        return [each for each in MEMBER_CLASSES.values() if each in requested_classes]
    return [each for each in MEMBER_CLASSES.values() if each.capabilities.is_default]


def parse_member(table: Mapping[str, Any]) -> Member:
    """Return the member that a recipe's [[members]] table describes. This inverts `to_dict`."""
    member_class = get_member_class(table.get("kind"))
    settings = {key: value for key, value in table.items() if key != "kind"}
    return member_class.parse(settings, f"{member_class.kind}.")
