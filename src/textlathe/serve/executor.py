"""The single thread on which a server runs its model."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any


class InferenceExecutor:
    """Run functions one at a time, outside the event loop.

    One thread suffices because a model already uses every core, and its tokenizers are not
    thread-safe.
    """

    def __init__(self) -> None:
        self._pool = ThreadPoolExecutor(max_workers=1)

    def submit[T](self, function: Callable[..., T], *arguments: Any) -> asyncio.Future[T]:
        return asyncio.get_running_loop().run_in_executor(self._pool, function, *arguments)

    async def wait_for_pending_calls(self) -> None:
        """Return when every function that was submitted earlier has finished."""
        await self.submit(lambda: None)
