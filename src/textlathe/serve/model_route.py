"""The POST route of a model, and the parsing of its JSON body.

The server uses Starlette directly, because importing FastAPI would be a third of its start-up.
"""

import json
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from pydantic import BaseModel, ValidationError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response


@dataclass(frozen=True, kw_only=True)
class ModelRoute[BodyT: BaseModel]:
    """What the application needs to serve and describe one kind of model."""

    name: str  # the path without its slash
    respond: Callable[[BodyT, Request], Awaitable[Response]]
    description: str
    body_type: type[BodyT]
    response_type: type[BaseModel]
    example_body: str  # for error messages
    health_fields: dict[str, object]  # describe the model in /health

    @property
    def path(self) -> str:
        return f"/{self.name}"

    async def handle_request(self, request: Request) -> Response:
        """Respond to request, or raise HTTPException with one sentence on its invalid body."""
        values = await _read_json(request)
        try:
            body = self.body_type.model_validate(values)
        except ValidationError as error:
            raise HTTPException(422, self._describe_failure(error)) from None
        return await self.respond(body, request)

    def _describe_failure(self, error: ValidationError) -> str:
        """Report one failure. pydantic's own message would quote the whole body."""
        failures = error.errors()
        if failures[0]["type"] in ("missing", "model_type"):
            return f"Send a JSON object, such as {self.example_body}."
        deepest_failure = max(failures, key=lambda failure: len(failure["loc"]))
        # A location is a field, followed by list indices and the names of union members.
        field_name, *path = deepest_failure["loc"] or ["The body"]
        subscripts = "".join(f"[{index}]" for index in path if isinstance(index, int))
        return f"{field_name}{subscripts}: {deepest_failure['msg']}."


async def _read_json(request: Request) -> object:
    """Return the parsed body of request, or None if it is empty."""
    try:
        content = await request.body()
    except ClientDisconnect:
        raise HTTPException(400, "The body is incomplete.") from None
    if not content:
        return None
    # A page of another site can send the other content types without a CORS preflight.
    if not _is_json_type(request.headers.get("content-type", "")):
        raise HTTPException(415, "Send JSON, with the header Content-Type: application/json.")
    try:
        return json.loads(content)
    except json.JSONDecodeError as error:
        raise HTTPException(400, f"The body is not JSON: {error.msg}.") from None
    except ValueError, RecursionError:
        raise HTTPException(400, "The body is not JSON in UTF-8.") from None


def _is_json_type(content_type: str) -> bool:
    main_type, _, subtype = content_type.partition(";")[0].strip().lower().partition("/")
    return main_type == "application" and (subtype == "json" or subtype.endswith("+json"))
