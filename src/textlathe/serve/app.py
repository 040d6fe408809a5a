"""Assemble the ASGI application of a loaded model: its routes, demo page and middleware."""

from collections.abc import Sequence
from importlib.resources import files
from typing import TYPE_CHECKING, Any, Protocol, runtime_checkable

from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from textlathe.inference.classifier import Classifier
from textlathe.serve.error_handlers import build_error_handlers
from textlathe.serve.executor import InferenceExecutor
from textlathe.serve.limits import RequestLimitMiddleware, RequestLimits
from textlathe.serve.model_route import ModelRoute
from textlathe.serve.openapi import build_openapi_document
from textlathe.serve.predict_route import create_predict_route
from textlathe.serve.responses import build_json_response

if TYPE_CHECKING:
    from textlathe.generation.model import TrainedLanguageModel

# Evaluated lazily, so that serving a classifier imports no torch.
type ServedModel = FittedEstimator | Classifier | TrainedLanguageModel

LOOPBACK_HOSTS = ("localhost", "127.0.0.1", "[::1]")

# URL path -> (path in the package, media type)
_PAGE_FILES = {
    "/": ("serve/page/index.html", "text/html"),
    "/page.js": ("serve/page/page.js", "text/javascript"),
    "/page.css": ("serve/page/page.css", "text/css"),
    "/base.css": ("report/templates/base.css", "text/css"),
}
_PAGE_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src data:; frame-ancestors 'none'"
}


@runtime_checkable
class FittedEstimator(Protocol):
    """A fitted TextClassifier. The server does not import that class, which needs scikit-learn."""

    classifier_: Classifier


def create_app(
    model: ServedModel,
    *,
    hosts: Sequence[str] = LOOPBACK_HOSTS,
    **limits: int,
) -> Starlette:
    """Create the ASGI application that `textlathe serve` runs.

    It has POST /predict for a classifier or POST /generate for a language model, GET /health,
    GET /openapi.json and a demo page at /. It has no authentication. The model runs once during
    this call, so that the first request is not slow; the later stages of a cascade are initialized
    when a text first reaches them.

    Args:
        model: A classifier or a language model, as `load` returns it.
        hosts: The accepted values of the Host header; `["*"]` accepts any. The default accepts
            only loopback names, which protects a local server from DNS rebinding.
        **limits: Any of these positive integers:
            `max_bytes`, the size of a request's body (default 1,000,000; status 413 above it);
            `max_texts`, the texts in one request (default 1,000; status 413 above it);
            `max_queue`, the requests waiting or running (default 256; status 503 above it);
            `max_batch`, the texts of several requests that are scored together (default 256).

    Returns:
        A Starlette application, to run on an ASGI server or to mount in another application.

    Raises:
        InputError: A limit has an unknown name, or is not a positive integer.
    """
    request_limits = RequestLimits.parse(limits)
    model_route = _create_model_route(model, request_limits)

    async def send_health(request: Request) -> Response:
        fields = {**model_route.health_fields, "limits": request_limits.model_dump()}
        return build_json_response({"status": "ok", **fields})

    async def send_openapi_document(request: Request) -> Response:
        document = build_openapi_document(model_route)
        if root_path := request.scope.get("root_path"):  # set if the application is mounted
            document["servers"] = [{"url": root_path}]
        return build_json_response(document)

    return Starlette(
        routes=[
            Route(model_route.path, model_route.handle_request, methods=["POST"]),
            Route("/health", send_health),
            Route("/openapi.json", send_openapi_document),
            *(_create_static_route(url_path, *file) for url_path, file in _PAGE_FILES.items()),
        ],
        middleware=[
            Middleware(TrustedHostMiddleware, allowed_hosts=hosts, www_redirect=False),
            Middleware(RequestLimitMiddleware, limits=request_limits),
        ],
        exception_handlers=build_error_handlers(model_route.path),
    )


def _create_model_route(model: ServedModel, limits: RequestLimits) -> ModelRoute[Any]:
    executor = InferenceExecutor()
    if isinstance(model, FittedEstimator):
        model = model.classifier_
    if isinstance(model, Classifier):
        return create_predict_route(model, executor, limits)

    from textlathe.serve.generate_route import create_generate_route  # imports torch

    return create_generate_route(model, executor)


def _create_static_route(url_path: str, package_path: str, media_type: str) -> Route:
    content = files("textlathe").joinpath(package_path).read_bytes()

    async def send_file(request: Request) -> Response:
        return Response(content, media_type=media_type, headers=_PAGE_HEADERS)

    return Route(url_path, send_file)
