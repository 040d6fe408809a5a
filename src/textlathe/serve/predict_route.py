"""POST /predict, which classifies texts or pairs of texts."""

import json
from dataclasses import replace
from functools import cache, partial
from typing import Any

from pydantic import AliasChoices, BaseModel, Field
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from textlathe.config import Config
from textlathe.data.inputs import InputBatch
from textlathe.data.schema.column_resolution import join_text_columns
from textlathe.data.schema.columns import Columns
from textlathe.errors import InputError
from textlathe.inference.classifier import Classifier
from textlathe.inference.predictions import Predictions
from textlathe.runtime.array_types import FloatArray
from textlathe.runtime.formatting import format_count, format_list
from textlathe.serve.executor import InferenceExecutor
from textlathe.serve.limits import RequestLimits
from textlathe.serve.model_route import ModelRoute
from textlathe.serve.prediction_batcher import PredictionBatcher
from textlathe.serve.responses import build_json_response
from textlathe.tasks.labels import Label
from textlathe.tasks.operating_points import parse_requirement

_MAX_EXPLAINED_TEXTS = 10  # an explanation scores up to 100 variants of its text


class PredictRequest(Config):
    texts: list[str | list[str]] = Field(
        validation_alias=AliasChoices("texts", "pairs"),
        description="Texts, or lists with a text for each of the model's columns. Also `pairs`.",
    )
    probabilities: bool = Field(False, description="Add every label's probability.")
    explain: bool = Field(
        False, description="Add `why`, the words that contribute most to each prediction. Slow."
    )
    min_accuracy: float | None = Field(
        None, description="Add `unsure`, true for the texts to abstain on to reach this accuracy."
    )
    out_of_scope: bool = Field(
        False, description="Add `out_of_scope` and its score, for texts unlike the training data."
    )
    min_recall: float | None = Field(
        None, description="Set the positive label's threshold, so that it reaches this recall."
    )
    min_precision: float | None = Field(
        None, description="Set the positive label's threshold, so that it reaches this precision."
    )
    positive_label: Label | None = Field(
        None, description="The label for min_recall and min_precision. Default: the model's."
    )


class WordAttribution(BaseModel):
    word: str
    weight: float


class Prediction(BaseModel):
    prediction: Label | list[Label]
    confidence: float
    probabilities: dict[str, float] | None = None
    unsure: bool | None = None
    out_of_scope: bool | None = None
    out_of_scope_score: float | None = None
    why: list[WordAttribution] | None = None


class PredictResponse(BaseModel):
    predictions: list[Prediction]


def create_predict_route(
    classifier: Classifier, executor: InferenceExecutor, limits: RequestLimits
) -> ModelRoute[PredictRequest]:
    """Warm up classifier, and return its route."""
    # Most rows leave a cascade early, so its later stages initialize when a row first reaches them.
    first_members = {name: classifier.members[name] for name in classifier.stages[0].members}
    replace(classifier, members=first_members).warm_up()

    @cache
    def get_batcher(*, has_cascade: bool, detect_out_of_scope: bool) -> PredictionBatcher:
        """Requests share a batch only if their options need the same computation."""
        model = classifier if has_cascade else replace(classifier, cascade=())
        predict = partial(model.compute_predictions, detect_out_of_scope=detect_out_of_scope)
        return PredictionBatcher(predict, executor, limits.max_batch)

    async def respond(body: PredictRequest, request: Request) -> Response:
        _validate_text_count(body, limits)
        inputs = _build_inputs(body.texts, classifier.columns)
        model = _apply_options(classifier, body)
        batcher = get_batcher(
            has_cascade=bool(model.cascade),
            detect_out_of_scope=body.out_of_scope or body.min_accuracy is not None,
        )
        try:
            predictions = await batcher.submit(inputs)
        except InputError as error:  # a fault of the model's files, not of this request
            raise HTTPException(500, str(error)) from error

        columns = _build_columns(model, predictions, body)
        if body.explain:
            columns["why"] = await _explain_predictions(
                model, executor, inputs, predictions.probabilities
            )
        return build_json_response({"predictions": _convert_to_records(columns)})

    return ModelRoute(
        name="predict",
        respond=respond,
        description="Return one prediction for each text, in order.",
        body_type=PredictRequest,
        response_type=PredictResponse,
        example_body=_format_example_body(classifier.columns),
        health_fields={
            "kind": "classifier",
            "labels": classifier.task.labels,
            "pairs": classifier.columns.pair is not None,
            "columns": classifier.columns.input_names,
        },
    )


def _apply_options(classifier: Classifier, body: PredictRequest) -> Classifier:
    """Return classifier with the request's decision threshold, or raise InputError."""
    requirement = parse_requirement(
        min_recall=body.min_recall,
        min_precision=body.min_precision,
        min_accuracy=body.min_accuracy,
    )
    if body.min_accuracy is not None:  # An invalid value fails before it enters the queue.
        classifier.risk_coverage.require_threshold(body.min_accuracy)
    return classifier.replace_positive_label(body.positive_label).apply_requirement(requirement)


def _build_columns(
    classifier: Classifier, predictions: Predictions, body: PredictRequest
) -> dict[str, list[Any]]:
    """Return the values of each field of Prediction that body requests, except for `why`."""
    columns = classifier.task.build_output_columns(predictions.probabilities)
    if body.probabilities:
        names = classifier.task.label_names
        columns["probabilities"] = [
            dict(zip(names, row, strict=True)) for row in predictions.probabilities.tolist()
        ]
    if body.min_accuracy is not None:
        columns["unsure"] = classifier.find_unsure(predictions, body.min_accuracy).tolist()
    if body.out_of_scope:
        columns["out_of_scope"] = predictions.is_out_of_scope.tolist()
        columns["out_of_scope_score"] = predictions.require_out_of_scope_scores().tolist()
    return columns


def _validate_text_count(body: PredictRequest, limits: RequestLimits) -> None:
    max_count = min(limits.max_texts, _MAX_EXPLAINED_TEXTS) if body.explain else limits.max_texts
    if len(body.texts) > max_count:
        noun = "texts to explain" if body.explain else "texts"
        raise HTTPException(413, f"A request can have up to {max_count:,} {noun}.")


def _build_inputs(rows: list[str | list[str]], columns: Columns) -> InputBatch:
    """Convert the rows of a request, joining several text columns as training did.

    A row has either one text for each of the model's columns, or one for each text field.
    """
    has_pairs = columns.pair is not None
    field_count = 2 if has_pairs else 1
    texts = []
    pair_texts = []
    for row_index, row in enumerate(rows):
        cells = [row] if isinstance(row, str) else row
        if len(cells) not in (field_count, len(columns.input_names)):
            raise InputError(
                f"Row {row_index} has {format_count(len(cells), 'text')}, but the model reads "
                f"{format_list(columns.input_names)}. Send {_format_example_body(columns)}."
            )
        if has_pairs:
            pair_texts.append(cells[-1])
            cells = cells[:-1]
        texts.append(join_text_columns(cells))
    return InputBatch(texts, pair_texts if has_pairs else None)


def _format_example_body(columns: Columns) -> str:
    key = "texts" if columns.pair is None else "pairs"
    row = list(columns.input_names) if len(columns.input_names) > 1 else "a text"
    return json.dumps({key: [row]})


async def _explain_predictions(
    classifier: Classifier,
    executor: InferenceExecutor,
    inputs: InputBatch,
    probabilities: FloatArray,
) -> list[list[dict[str, object]]]:
    """Return each row's word attributions. Other requests can run between two rows."""
    predictions = classifier.task.predict_targets(probabilities)
    explanations: list[list[dict[str, object]]] = []
    for row_index in range(len(inputs)):
        (attributions,) = await executor.submit(
            classifier.explain_inputs, inputs.take([row_index]), predictions[[row_index]]
        )
        explanations.append([{"word": word, "weight": weight} for word, weight in attributions])
    return explanations


def _convert_to_records(columns: dict[str, list[Any]]) -> list[dict[str, Any]]:
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
