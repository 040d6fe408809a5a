"""The result of inspecting a language model, as `inspect` returns it. This imports no torch."""

from typing import TypedDict


class Neighbor(TypedDict):
    token: str
    cosine: float  # the similarity of its output embedding to the word's


class NearestTokens(TypedDict):
    word: str
    tokens: list[str]  # the tokens of word
    neighbours: list[Neighbor]  # the most similar first


class TokenProbability(TypedDict):
    token: str
    probability: float


class AttentionSummary(TypedDict):
    """What the model attends to as it predicts the last token of a text."""

    tokens: list[str]  # the context
    layers: list[list[float]]  # [layers, tokens], attention weights averaged over the heads
    next: TokenProbability  # the text's last token
    guess: TokenProbability  # the most probable token


class InspectionResult(TypedDict):
    nearest: list[NearestTokens]
    attention: AttentionSummary | None  # None for a model without attention
    gradients: dict[str, float]  # the L2 norm of the loss gradient, by layer
