"""Limits on the size of a request and on the number of concurrent requests."""

from pydantic import PositiveInt
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from textlathe.config import Config
from textlathe.serve.responses import build_error_response


class RequestLimits(Config):
    """The limits that `create_app` takes as keywords and /health reports."""

    max_bytes: PositiveInt = 1_000_000  # of a request's body
    max_texts: PositiveInt = 1000  # in one request
    max_queue: PositiveInt = 256  # requests that are waiting or running
    max_batch: PositiveInt = 256  # texts of several requests that are scored together


class RequestLimitMiddleware:
    """Enforce max_queue and max_bytes on POST requests.

    A request counts toward max_queue from before its body is read until its response has ended.
    """

    def __init__(self, app: ASGIApp, limits: RequestLimits) -> None:
        self._app = app
        self._limits = limits
        self._active_count = 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope.get("method") != "POST":
            await self._app(scope, receive, send)
        elif self._active_count >= self._limits.max_queue:
            response = build_error_response(
                503, f"The queue is full ({self._active_count} requests). Try again shortly."
            )
            response.headers["Retry-After"] = "1"
            await response(scope, receive, send)
        else:
            self._active_count += 1
            try:
                await self._app(scope, _limit_body_size(receive, self._limits.max_bytes), send)
            finally:
                self._active_count -= 1


def _limit_body_size(receive: Receive, max_bytes: int) -> Receive:
    """Wrap receive to count the bytes as they arrive, since a chunked body declares no length."""
    byte_count = 0

    async def receive_within_limit() -> Message:
        nonlocal byte_count
        message = await receive()
        byte_count += len(message.get("body", b""))
        if byte_count > max_bytes:
            raise HTTPException(413, f"The body exceeds the limit of {max_bytes:,} bytes.")
        return message

    return receive_within_limit
