"""Dynamic batching of concurrent /generate requests."""

import asyncio
from collections.abc import AsyncGenerator
from dataclasses import dataclass, field
from typing import NamedTuple

from textlathe.generation.decoding import create_prompt_rngs
from textlathe.generation.model import TrainedLanguageModel
from textlathe.generation.sampling import SamplingConfig
from textlathe.serve.executor import InferenceExecutor


@dataclass
class _PendingRequest:
    prompt: str
    seed: int | None
    chunks: asyncio.Queue[str | None] = field(default_factory=asyncio.Queue)  # None ends the text
    is_closed: bool = False  # its consumer has stopped reading


class _Batch(NamedTuple):
    requests: list[_PendingRequest]
    task: asyncio.Task[None]


class GenerationBatcher:
    """Generate in one batch for prompts that arrive together and differ at most in their seed.

    Concurrent batches are interleaved on the executor, one chunk of text at a time.
    """

    def __init__(self, model: TrainedLanguageModel, executor: InferenceExecutor) -> None:
        self._model = model
        self._executor = executor
        self._open_batches: dict[SamplingConfig, _Batch] = {}  # those that have not started

    async def stream_text(self, prompt: str, config: SamplingConfig) -> AsyncGenerator[str]:
        """Yield the continuation of prompt in chunks."""
        batch_config = config.replace(seed=None)
        if batch_config not in self._open_batches:
            task = asyncio.create_task(self._run_batch(batch_config))
            self._open_batches[batch_config] = _Batch([], task)
        batch = self._open_batches[batch_config]
        request = _PendingRequest(prompt, config.seed)
        batch.requests.append(request)
        try:
            while (chunk := await request.chunks.get()) is not None:
                yield chunk
            await batch.task  # raises the batch's exception, if any
        finally:
            request.is_closed = True

    async def _run_batch(self, config: SamplingConfig) -> None:
        await self._executor.wait_for_pending_calls()  # More requests can join until then.
        requests = self._open_batches.pop(config).requests
        try:
            prompts = [request.prompt for request in requests]
            # One generator for each request makes its text independent of the rest of the batch.
            rngs = [create_prompt_rngs([request.prompt], request.seed)[0] for request in requests]
            stream = self._model.stream_batch(prompts, config, rngs)
            while not all(request.is_closed for request in requests):
                item = await self._executor.submit(next, stream, None)
                if item is None:
                    break
                request_index, chunk = item
                requests[request_index].chunks.put_nowait(chunk)
        finally:
            for request in requests:
                request.chunks.put_nowait(None)
