"""Translate exceptions into JSON error responses of one sentence."""

from collections.abc import Callable
from functools import partial
from typing import Any

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from textlathe.errors import InputError
from textlathe.serve.responses import build_error_response


def build_error_handlers(model_path: str) -> dict[Any, Callable[..., Any]]:
    """Return the handlers by status code or exception class."""
    return {
        404: partial(_handle_unknown_route, model_path),
        HTTPException: _handle_http_error,
        InputError: _handle_input_error,
    }


async def _handle_unknown_route(model_path: str, request: Request, error: Exception) -> Response:
    detail = f"There is no such route. This model has {model_path}, /health."
    return build_error_response(404, detail)


async def _handle_http_error(request: Request, error: HTTPException) -> Response:
    response = build_error_response(error.status_code, error.detail)
    response.headers.update(error.headers or {})
    return response


async def _handle_input_error(request: Request, error: InputError) -> Response:
    return build_error_response(422, str(error))
