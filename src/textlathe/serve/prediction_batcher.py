"""Dynamic batching of concurrent /predict requests."""

import asyncio
from collections import deque
from collections.abc import Callable
from typing import NamedTuple

from textlathe.data.inputs import InputBatch
from textlathe.inference.predictions import Predictions
from textlathe.serve.executor import InferenceExecutor


class _PendingRequest(NamedTuple):
    inputs: InputBatch
    future: asyncio.Future[Predictions]


class PredictionBatcher:
    """Score together the requests that arrived while the previous batch ran.

    There is no batching delay, so a request to an idle server starts at once.
    """

    def __init__(
        self,
        predict: Callable[[InputBatch], Predictions],
        executor: InferenceExecutor,
        max_batch_size: int,
    ) -> None:
        self._predict = predict
        self._executor = executor
        self._max_batch_size = max_batch_size
        self._queue: deque[_PendingRequest] = deque()
        self._drain_task: asyncio.Task[None] | None = None

    def submit(self, inputs: InputBatch) -> asyncio.Future[Predictions]:
        """Enqueue inputs, and return the future of their predictions."""
        future: asyncio.Future[Predictions] = asyncio.get_running_loop().create_future()
        self._queue.append(_PendingRequest(inputs, future))
        if self._drain_task is None or self._drain_task.done():
            self._drain_task = asyncio.create_task(self._drain_queue())
        return future

    async def _drain_queue(self) -> None:
        while self._queue:
            await self._run_batch(self._dequeue_batch())

    def _dequeue_batch(self) -> list[_PendingRequest]:
        """Remove the first request, whatever its size, and the following ones that fit."""
        requests = [self._queue.popleft()]
        row_count = len(requests[0].inputs)
        while self._queue and row_count + len(self._queue[0].inputs) <= self._max_batch_size:
            row_count += len(self._queue[0].inputs)
            requests.append(self._queue.popleft())
        return requests

    async def _run_batch(self, requests: list[_PendingRequest]) -> None:
        """Resolve each request's future with its own rows, or with the batch's exception."""
        inputs = InputBatch.concatenate([request.inputs for request in requests])
        batch_future = self._executor.submit(self._predict, inputs)
        await asyncio.wait([batch_future])
        stop = 0
        for request in requests:
            start = stop
            stop += len(request.inputs)
            if request.future.cancelled():
                continue
            if error := batch_future.exception():
                request.future.set_exception(error)
            else:
                request.future.set_result(batch_future.result().slice_rows(start, stop))
