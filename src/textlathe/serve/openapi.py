"""The OpenAPI document of the application."""

from typing import Any

from pydantic import BaseModel
from pydantic.json_schema import models_json_schema

from textlathe.serve.model_route import ModelRoute

_SCHEMA_REFERENCE = "#/components/schemas/{model}"
_SUCCESS_DESCRIPTION = "Successful Response"
_ERROR_DESCRIPTIONS = {
    "400": "The body is not JSON",
    "413": "The body is too large, or has too many texts",
    "415": "The content type is not JSON",
    "422": "The request is invalid for this model",
    "503": "The queue is full",
}


class ErrorResponse(BaseModel):
    detail: str


def build_openapi_document(route: ModelRoute[Any]) -> dict[str, Any]:
    """Describe route and /health. Generated clients depend on the operation ids."""
    models = (route.body_type, route.response_type, ErrorResponse)
    references, definitions = models_json_schema(
        [(model, "validation") for model in models], ref_template=_SCHEMA_REFERENCE
    )
    body, response, error = (_build_content(references[model, "validation"]) for model in models)
    errors = {code: {"description": text, **error} for code, text in _ERROR_DESCRIPTIONS.items()}
    model_operation = {
        "summary": route.name.capitalize(),
        "description": route.description,
        "operationId": f"{route.name}_{route.name}_post",
        "requestBody": {**body, "required": True},
        "responses": {"200": {"description": _SUCCESS_DESCRIPTION, **response}, **errors},
    }
    health = _build_content({"type": "object", "additionalProperties": True})
    health_operation = {
        "summary": "Health",
        "description": "Describe the model and the limits, even when the queue is full.",
        "operationId": "health_health_get",
        "responses": {"200": {"description": _SUCCESS_DESCRIPTION, **health}},
    }
    return {
        "openapi": "3.1.0",
        "info": {"title": "textlathe", "version": "1"},
        "paths": {route.path: {"post": model_operation}, "/health": {"get": health_operation}},
        "components": {"schemas": definitions["$defs"]},
    }


def _build_content(schema: dict[str, Any]) -> dict[str, Any]:
    return {"content": {"application/json": {"schema": schema}}}
