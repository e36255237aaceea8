"""Run experts' functions from asyncio."""

import asyncio
import inspect
from collections.abc import Callable, Mapping
from typing import Any


class ConcurrentCalls:
    """The calls for one item. Each runs once, from when it is first started or awaited."""

    def __init__(self, functions: Mapping[str, Any]) -> None:
        self._functions = functions
        self._tasks: dict[str, asyncio.Task[Any]] = {}

    def start(self, expert: str) -> asyncio.Task[Any]:
        """The task gives what the function returned, or the exception that it raised."""
        if expert not in self._tasks:
            self._tasks[expert] = asyncio.create_task(_outcome_of(self._functions[expert]))
        return self._tasks[expert]

    def cancel(self) -> None:
        """Stop those that still run. A plain function's thread cannot be stopped, and runs out."""
        for task in self._tasks.values():
            task.cancel()


async def _outcome_of(function: Callable[[], Any]) -> Any:
    try:
        if inspect.iscoroutinefunction(function):
            return await function()
        # A plain function may block. A lambda may also hand back something to await.
        result = await asyncio.to_thread(function)
        return await result if inspect.isawaitable(result) else result
    except Exception as error:  # users' code may raise anything
        return error
