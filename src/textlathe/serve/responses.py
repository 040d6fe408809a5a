"""JSON responses."""

import json

from starlette.responses import Response


def build_json_response(content: object, status_code: int = 200) -> Response:
    """Return content as ASCII JSON. Starlette's UTF-8 encoding fails on a lone surrogate."""
    return Response(json.dumps(content), status_code, media_type="application/json")


def build_error_response(status_code: int, detail: str) -> Response:
    return build_json_response({"detail": detail}, status_code)
