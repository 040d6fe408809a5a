"""POST /generate, which continues a prompt with a language model."""

import asyncio
import json
from collections.abc import AsyncIterator
from contextlib import aclosing

from pydantic import BaseModel, Field
from starlette.requests import Request
from starlette.responses import Response, StreamingResponse

from textlathe.generation.model import TrainedLanguageModel
from textlathe.generation.sampling import SamplingConfig
from textlathe.serve.executor import InferenceExecutor
from textlathe.serve.generation_batcher import GenerationBatcher
from textlathe.serve.model_route import ModelRoute
from textlathe.serve.responses import build_json_response

_MAX_TOKENS = 2048
_MAX_CONCURRENT_GENERATIONS = 8  # bounds the memory of their KV caches


class GenerateRequest(SamplingConfig):
    prompt: str = ""
    max_tokens: int = Field(default=SamplingConfig().max_tokens, ge=0, le=_MAX_TOKENS)
    stream: bool = Field(False, description="Send each chunk of text as a server-sent event.")


class GenerateResponse(BaseModel):
    text: str


def create_generate_route(
    model: TrainedLanguageModel, executor: InferenceExecutor
) -> ModelRoute[GenerateRequest]:
    """Warm up model, and return its route."""
    model.generate(max_tokens=2)  # prepacks the weights
    semaphore = asyncio.Semaphore(_MAX_CONCURRENT_GENERATIONS)
    batcher = GenerationBatcher(model, executor)

    async def stream_chunks(body: GenerateRequest, request: Request) -> AsyncIterator[str]:
        config = SamplingConfig(**body.model_dump(exclude={"prompt", "stream"}))
        async with semaphore, aclosing(batcher.stream_text(body.prompt, config)) as chunks:
            async for chunk in chunks:
                yield chunk
                # A StreamingResponse detects the disconnection itself.
                if not body.stream and await request.is_disconnected():
                    return

    async def stream_events(body: GenerateRequest, request: Request) -> AsyncIterator[str]:
        async for chunk in stream_chunks(body, request):
            yield f"data: {json.dumps({'text': chunk})}\n\n"
        yield "data: [DONE]\n\n"

    async def respond(body: GenerateRequest, request: Request) -> Response:
        if body.stream:
            return StreamingResponse(stream_events(body, request), media_type="text/event-stream")
        chunks = [chunk async for chunk in stream_chunks(body, request)]
        return build_json_response({"text": "".join(chunks)})

    return ModelRoute(
        name="generate",
        respond=respond,
        description="Return the continuation, without the prompt. A stream ends with `[DONE]`.",
        body_type=GenerateRequest,
        response_type=GenerateResponse,
        example_body='{"prompt": "The start of a text"}',
        health_fields={"kind": "language_model"},
    )
